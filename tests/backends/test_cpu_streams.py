"""OpenVINO's streams start at once, and must not take each other's kernels."""

import os
import subprocess

import numpy as np
import onnx
from cases import Maker, run_onnx_runtime

import saccade as library
from small_models import run_model, worst_error


def wide_layers():
    """With AVX-512, the weights of such layers lie otherwise for one thread than for two."""
    m = Maker()
    x = m.input(1, 197, 768)
    for rows in range(197, 173, -1):
        x = m.Tanh(m.MatMul(m.Slice(x, [0], [rows], [1]), m.normal(768, 768, scale=768**-0.5)))
    return m.model(x)


def test_every_stream_is_right_in_every_new_process(saccade, tmp_path):
    model = wide_layers()
    onnx.save(model, tmp_path / "model.onnx")
    name, x = model.graph.input[0].name, np.random.default_rng(0).standard_normal((1, 197, 768), np.float32)
    (expected,) = run_onnx_runtime(model, {name: x})
    for _ in range(6):
        inputs, verbose = {name: x.repeat(8, 0)}, {"ONEDNN_VERBOSE": "profile_create"}
        found, process = run_model(saccade, tmp_path, tmp_path / "model.onnx", inputs, "--device", "cpu", env=verbose)
        assert worst_error(found, {model.graph.output[0].name: expected.repeat(8, 0)}) < 1e-4
    # The race is a matter of chance, and this is not.
    assert "cache_miss" in process.stderr and "cache_hit" not in process.stderr


def test_the_setting_reaches_no_other_program(tmp_path):
    m = Maker()
    onnx.save(m.model(m.Relu(m.input(1, 4))), tmp_path / "model.onnx")
    library.Engine(tmp_path / "model.onnx", device="cpu")
    inherited = subprocess.run(
        ["printenv", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"], capture_output=True, text=True, check=False
    )
    assert inherited.stdout.strip() == os.environ.get("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "")
