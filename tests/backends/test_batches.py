"""One engine serves every batch up to its largest, from plans for a few."""

import json

import numpy as np
import pytest

from small_models import FLOAT, node, noise, oracle, port, run_model, save_model, worst_error


@pytest.fixture
def on_gpu(saccade, cuda_env):
    return lambda *arguments, **options: saccade(*arguments, "--device", "cuda", **options | {"env": cuda_env})


def check_batches(on_gpu, tmp_path, model, item, batches):
    """Gives what the build said."""
    engine = tmp_path / "model.engine"
    built = on_gpu("build", model, "-o", engine, "--max-batch", max(batches))
    for batch in batches:
        inputs = {"x": noise(batch, *item, seed=batch)}
        first, again = (run_model(on_gpu, tmp_path, engine, inputs)[0] for _ in range(2))
        assert worst_error(first, oracle(model, inputs)) < 2e-3
        np.testing.assert_equal(first, again)
    return built.stderr


@pytest.mark.parametrize(("axis", "width"), [(1, 4), (1, 3), (0, 4)], ids=["aligned", "unaligned", "items mix"])
def test_batches_between_the_plans(on_gpu, tmp_path, axis, width):
    ports = [port("x", FLOAT, ["N", width])], [port("y", FLOAT, ["N", width])]
    model = save_model(tmp_path / "model.onnx", [node("Softmax", ["x"], ["y"], axis=axis)], *ports)
    said = check_batches(on_gpu, tmp_path, model, [width], [3, 5, 6])
    assert ("depend on the whole batch" in said) == (axis == 0)


def test_two_halves_of_a_batch_run_side_by_side(saccade, tmp_path, emulator_env):
    """The emulator's times are made up, so lanes win for only some of its seeds."""
    nodes = [
        node("Conv", ["x", "wide"], ["map"]),
        node("Relu", ["map"], ["positive"]),
        node("Conv", ["positive", "narrow"], ["z"], pads=[1] * 4),
        node("Add", ["z", "x"], ["y"]),
    ]
    ports = [port("x", FLOAT, ["N", 8, 6, 6])], [port("y", FLOAT, ["N", 8, 6, 6])]
    weights = {"wide": noise(32, 8, 1, 1), "narrow": noise(8, 32, 3, 3)}
    model = save_model(tmp_path / "model.onnx", nodes, *ports, weights)
    env = emulator_env | {"SACCADE_EMULATOR_OVERLAP": "1"}

    def emulated(*arguments, **options):
        return saccade(*arguments, "--device", "cuda", **options | {"env": env})

    for seed in range(20):
        env["SACCADE_EMULATOR_SEED"] = str(seed)
        check_batches(emulated, tmp_path, model, [8, 6, 6], [4])
        table = emulated("bench", tmp_path / "model.engine", "--batch", 4, "--layers", "--runs", 1).stdout
        if table.count("conv 3x3/1 32>8 2x6x6") == 2:
            return
    pytest.fail("no seed made lanes")


@pytest.mark.gpu
def test_a_large_batch_runs_in_pieces_that_share_their_memory(on_gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("SACCADE_CUDA_FUSIONS", "none")
    batch, item_bytes = 64, 512 * 256 * 256 * 2
    nodes = [node("Conv", ["x", "wide"], ["map"]), node("Relu", ["map"], ["z"]), node("Conv", ["z", "narrow"], ["y"])]
    ports = [port("x", FLOAT, ["N", 8, 256, 256])], [port("y", FLOAT, ["N", 8, 256, 256])]
    weights = {"wide": noise(512, 8, 1, 1), "narrow": noise(8, 512, 1, 1)}
    model, engine = save_model(tmp_path / "model.onnx", nodes, *ports, weights), tmp_path / "model.engine"
    on_gpu("build", model, "-o", engine, "--max-batch", batch)
    x = noise(batch, 8, 256, 256)
    outputs, _ = run_model(on_gpu, tmp_path, engine, {"x": x})
    items = [0, batch // 2, batch - 1]
    assert worst_error({"y": outputs["y"][items]}, oracle(model, {"x": x[items]})) < 2e-3
    assert json.loads(on_gpu("bench", engine, "--runs", 1, "--json").stdout)["arena_bytes"] < 0.6 * batch * item_bytes
