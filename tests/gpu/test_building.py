"""What a build compiles, and what it takes from earlier ones. The emulator's seed decides which kernel is fastest."""

import json
import os
import re
import shutil

import numpy as np
import onnx
import pytest
from cases import Maker

from layers import conv
from small_models import noise, oracle, run_model, worst_error


def save_chain(path, side):
    m = Maker()
    x = m.input(1, 32, side, side)
    for channels, filters in [(32, 64), (64, 96), (96, 32)]:
        x = m.Relu(conv(m, x, channels, filters))
    onnx.save(m.model(x), path)
    return path, {name: noise(*array.shape) for name, array in m.inputs.items()}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def kernels_in(cache):
    return {path.name for path in (cache / "kernels").iterdir() if b"EMULATE1" in path.read_bytes()[:40]}


def tile_of(layer):
    return re.search(r"mma (\S+ by \S+)", layer)[1]


def test_later_builds_reuse_kernels_and_timings(saccade, tmp_path, cache, emulator_env):
    def run(side, seed):
        shutil.rmtree(cache / "engines", ignore_errors=True)
        model, inputs = save_chain(tmp_path / "model.onnx", side)
        env = emulator_env | {"SACCADE_CACHE": str(cache), "SACCADE_EMULATOR_SEED": str(seed)}
        outputs, _ = run_model(saccade, tmp_path, model, inputs, "--device", "cuda", env=env)
        table = saccade("bench", model, "--device", "cuda", "--layers", "--runs", 1, env=env).stdout
        return outputs, [line[line.index("conv") :] for line in table.splitlines() if " conv " in line]

    outputs, layers = run(40, seed=1)
    kernels = kernels_in(cache)
    assert len(layers) == 3

    again, same_layers = run(40, seed=2)
    assert (same_layers, kernels_in(cache)) == (layers, kernels)
    np.testing.assert_equal(again, outputs)

    # A similar size takes over what won, whatever its own times would say.
    _, similar_layers = run(44, seed=3)
    assert [tile_of(layer) for layer in similar_layers] == [tile_of(layer) for layer in layers]
    assert len(kernels_in(cache) - kernels) <= 1  # The copy of the input holds its size.


def test_a_first_use_on_one_core_compiles_less_than_a_build(saccade, tmp_path, cache, emulator_env):
    model, inputs = save_chain(tmp_path / "model.onnx", 40)
    env = emulator_env | {"SACCADE_CACHE": str(cache)}

    def on_one_core():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    run_model(saccade, tmp_path, model, inputs, "--device", "cuda", env=env, preexec_fn=on_one_core)
    few = kernels_in(cache)
    saccade("build", model, "-o", tmp_path / "model.engine", "--device", "cuda", env=env)
    assert few < kernels_in(cache)


@pytest.mark.parametrize(("branches", "tunings"), [(1, 1), (4, 3)])
def test_short_fusions_beside_other_branches_are_timed_in_the_whole_network(
    saccade, tmp_path, cache, emulator_env, branches, tunings
):
    m = Maker()
    x = conv(m, m.input(1, 16, 16, 16), 16, 16, 3, strides=[2, 2])
    # They differ, so that chance lets at least one fusion win.
    ends = [conv(m, conv(m, x, 16, 16, 3, group=16), 16, 16 * (k + 1)) for k in range(branches)]
    model, engine, trace = (tmp_path / name for name in ("model.onnx", "model.engine", "trace.json"))
    onnx.save(m.model(*ends), model)
    env = emulator_env | {"SACCADE_CACHE": str(cache), "SACCADE_CUDA_FUSIONS": ""}
    saccade("build", model, "-o", engine, "--device", "cuda", "--trace", trace, env=env)
    assert [event["name"] for event in json.loads(trace.read_text())["traceEvents"]].count("time kernels") == tunings
    inputs = {name: noise(*array.shape) for name, array in m.inputs.items()}
    outputs, _ = run_model(saccade, tmp_path, engine, inputs, "--device", "cuda", env=env)
    assert worst_error(outputs, oracle(model, inputs)) < 4e-3
