"""`saccade run` against ONNX Runtime, and its refusals."""

import json
import os

import numpy as np
import onnx
import pytest
from cases import Maker
from onnx import TensorProto

import small_models
from small_models import FLOAT, node, noise, oracle, port, run_model, save_model, worst_error


@pytest.fixture
def convolution(tmp_path):
    return small_models.convolution(tmp_path / "model.onnx")


@pytest.fixture
def on_cpu(saccade, tmp_path):
    def run(model, inputs, *flags, **options):
        return run_model(saccade, tmp_path, model, inputs, "--device", "cpu", *flags, **options)

    return run


@pytest.mark.parametrize(("declared", "batch"), [("N", 1), ("N", 3), (1, 3), (3, 3)])
def test_batches_match_onnx_runtime(saccade, tmp_path, device, declared, batch):
    inputs = {"x": noise(batch, 3, 7, 9)}
    expected = oracle(small_models.convolution(tmp_path / "any.onnx"), inputs)
    model = small_models.convolution(tmp_path / "model.onnx", (declared, 3, "H", "W"))
    found, _ = run_model(saccade, tmp_path, model, inputs, *device.flags, "--precision", "fp32", env=device.env)
    assert worst_error(found, expected) < 1e-5


@pytest.mark.parametrize("highest_score", [1.0, 0.4])
def test_output_sizes_may_depend_on_the_data(saccade, tmp_path, device, highest_score):
    random = np.random.default_rng(2)
    corners = random.uniform(0, 20, (1, 30, 2))
    inputs = {
        "boxes": np.concatenate([corners, corners + 9], axis=2).astype(np.float32),
        "scores": random.uniform(0, highest_score, (1, 1, 30)).astype(np.float32),
    }
    model = small_models.suppression(tmp_path / "model.onnx")
    found, _ = run_model(saccade, tmp_path, model, inputs, *device.flags, "--precision", "fp32", env=device.env)
    assert (len(found["rows"]) > 0) == (highest_score > 0.5)
    assert worst_error(found, oracle(model, inputs)) == 0


def test_an_output_with_no_bound_runs_on_the_cpu(on_cpu, tmp_path):
    ports = [port("n", TensorProto.INT64, [])], [port("y", TensorProto.INT64, ["K"])]
    model = save_model(tmp_path / "m.onnx", [node("Range", ["a", "n", "b"], ["y"])], *ports, {"a": 0, "b": 1})
    assert on_cpu(model, {"n": np.int64(5)})[0]["y"].tolist() == [0, 1, 2, 3, 4]


def test_unused_inputs_and_outputs_with_one_file_name(on_cpu, tmp_path):
    nodes = [node("Neg", ["x=1"], ["a/b"]), node("Abs", ["x=1"], ["a_b"])]
    inputs = [port("unused", FLOAT, [2]), port("x=1", FLOAT, [3])]
    model = save_model(tmp_path / "m.onnx", nodes, inputs, [port("a/b", FLOAT, [3]), port("a_b", FLOAT, [3])])
    found, result = on_cpu(model, {"unused": noise(2), "x=1": np.float32([1, -2, 3])})
    assert {name: value.tolist() for name, value in found.items()} == {"a_b": [-1, 2, -3], "a_b-2": [1, 2, 3]}
    assert "a_b-2.npy" in result.stderr


def test_the_cpu_takes_bf16_only_when_asked(on_cpu, tmp_path):
    model = small_models.convolution(tmp_path / "model.onnx", channels=32)
    inputs = {"x": noise(1, 3, 16, 16)}
    expected = oracle(model, inputs)
    assert worst_error(on_cpu(model, inputs)[0], expected) < 1e-5
    found, result = on_cpu(model, inputs, "--precision", "bf16")
    assert worst_error(found, expected) < 0.02
    assert (worst_error(found, expected) < 1e-5) == ("no bf16" in result.stderr)
    found, result = on_cpu(model, inputs, "--precision", "fp16")
    assert worst_error(found, expected) < 1e-5
    assert "computes in fp32" in result.stderr


@pytest.mark.parametrize(
    ("dtype", "order", "version"),
    [("<f4", "F", (1, 0)), (">f4", "C", (2, 0)), (">f8", "F", (3, 0)), ("<f2", "C", None)],
)
def test_npy_files_as_numpy_saves_them(saccade, tmp_path, dtype, order, version):
    values = np.arange(24).reshape(2, 3, 4) - 7.5
    with open(tmp_path / "a=b.npy", "wb") as file:
        np.lib.format.write_array(file, np.array(values, dtype, order=order), version)
    model = small_models.identity(tmp_path / "model.onnx")
    saccade("run", model, "--input", tmp_path / "a=b.npy", "--output-dir", tmp_path, "--device", "cpu")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), values.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    "value", [np.float32(2.5), np.uint8([[0, 255]]), np.int64([-3]), np.array([True, False]), np.float16([1.5])]
)
def test_dtypes_and_ranks_round_trip(on_cpu, tmp_path, value):
    found, _ = on_cpu(small_models.identity(tmp_path / "model.onnx", value.dtype), {"x": value})
    np.testing.assert_array_equal(found["y"], value, strict=True)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: None, "empty"),
        (lambda file: file.write(b"1,2,3\n"), "not a NumPy file"),
        (lambda file: np.savez(file, x=noise(2)), ".npz"),
        (lambda file: np.save(file, np.array([{}])), "dtype"),
        (lambda file: np.save(file, np.zeros(2, np.complex64)), "dtype"),
        (lambda file: np.save(file, np.zeros(2, [("shape", "f4")])), "records"),
        (lambda file: (np.save(file, noise(9)), file.truncate(140)), "cut off"),
        (lambda file: (np.save(file, noise(9)), file.truncate(40)), "cut off"),
        (lambda file: (np.save(file, noise(9)), np.save(file, noise(9))), "one array"),
        (
            lambda file: np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
            ),
            "cut off",
        ),
    ],
)
def test_bad_npy_files(saccade, tmp_path, convolution, write, cause):
    with open(tmp_path / "bad.npy", "wb") as file:
        write(file)
    result = saccade("run", convolution, "--input", f"x={tmp_path}/bad.npy", "--output-dir", tmp_path, status=1)
    assert "bad.npy" in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"x": noise(1, 3, 9, 9)}, "[1,3,8,8], not [1,3,9,9]"),
        ({"x": noise(3, 8, 8)}, "[1,3,8,8], not [3,8,8]"),
        ({"x": noise(0, 3, 8, 8)}, "not [0,3,8,8]"),
        ({"x": np.zeros((1, 3, 8, 8), np.uint8)}, "holds uint8 and input 'x' is float32"),
        ({"y": noise(1, 3, 8, 8)}, "no input 'y'; it has 'x'"),
        ({}, "--input x=FILE.npy"),
    ],
)
def test_wrong_tensors(on_cpu, tmp_path, inputs, cause):
    found, result = on_cpu(small_models.convolution(tmp_path / "model.onnx", (1, 3, 8, 8)), inputs, status=1)
    assert cause in result.stderr
    assert not found


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.onnx", None, "No such file"),
        ("empty.onnx", lambda good: b"", "empty"),
        ("cut.onnx", lambda good: good[: len(good) // 2], "truncated"),
        ("notes.onnx", lambda good: b"These are not the weights.\n", "ONNX"),
        ("pose.uff", lambda good: b"\x08\x01\x10\x01\x1a\x16\n\x14tensorflow_extension", "tf2onnx"),
    ],
)
def test_bad_models(on_cpu, tmp_path, convolution, name, content, cause):
    if content:
        (tmp_path / name).write_bytes(content(convolution.read_bytes()))
    _, result = on_cpu(tmp_path / name, {"x": noise(1, 3, 8, 8)}, status=1)
    assert name in result.stderr
    assert cause in result.stderr.replace(str(tmp_path / name), "")


def test_external_data(on_cpu, tmp_path, convolution):
    inputs = {"x": noise(1, 3, 8, 8)}
    (tmp_path / "inner").mkdir()
    model = tmp_path / "inner" / "m.onnx"
    onnx.save(onnx.load(convolution), model, save_as_external_data=True, location="w.bin", size_threshold=100)
    assert worst_error(on_cpu(model, inputs)[0], oracle(convolution, inputs)) < 1e-5

    (tmp_path / "w.bin").write_bytes((model.parent / "w.bin").read_bytes())
    os.truncate(model.parent / "w.bin", 100)
    assert "w.bin" in on_cpu(model, inputs, status=1)[1].stderr

    outside = onnx.load(model, load_external_data=False)
    outside.graph.initializer[0].external_data[0].value = "../w.bin"
    model.write_bytes(outside.SerializeToString())
    assert "outside" in on_cpu(model, inputs, status=1)[1].stderr


def test_an_unknown_operator_is_named(saccade, tmp_path, device):
    ports = [port("x", FLOAT, [2])], [port("y", FLOAT, [2])]
    model = save_model(tmp_path / "m.onnx", [node("Frobnicate", ["x"], ["y"])], *ports)
    _, result = run_model(saccade, tmp_path, model, {"x": noise(2)}, *device.flags, env=device.env, status=1)
    assert "Frobnicate" in result.stderr


def test_an_output_never_replaces_an_input(saccade, tmp_path):
    np.save(tmp_path / "y.npy", noise(2))
    model = small_models.identity(tmp_path / "model.onnx")
    result = saccade("run", model, "--input", "x=y.npy", "--output-dir", ".", cwd=tmp_path, status=2)
    assert "overwritten" in result.stderr


def test_trace(on_cpu, tmp_path, convolution):
    on_cpu(convolution, {"x": noise(1, 3, 8, 8)}, "--trace", tmp_path / "trace.json")
    spans = {span["name"]: span for span in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}
    assert spans["open model"]["args"]["detail"] == str(convolution)
    assert spans["build engine"]["ts"] + spans["build engine"]["dur"] <= spans["run"]["ts"]


def test_a_fixed_batch_counts_once_against_the_limit(saccade, tmp_path):
    m = Maker()
    onnx.save(m.model(m.Relu(m.input(2048, 4096))), tmp_path / "model.onnx")
    timed = saccade("bench", tmp_path / "model.onnx", "--batch", 2048, "--runs", 1, "--device", "cpu", "--json")
    assert json.loads(timed.stdout)["batch"] == 2048
