"""QDQ models on the CPU: in integers where those are right, else in floats, and on several streams."""

import json

import numpy as np
import onnx
import pytest
from cases import Maker, run_onnx_runtime
from onnx import numpy_helper

import saccade
from small_models import run_model


class Network:
    """A seeded chain of quantised blocks, with signed or unsigned activations that have zero points."""

    def __init__(self, seed, largest_weight):
        self.m, self.largest_weight = Maker(seed=seed), largest_weight
        self.choose = self.m.random.choice
        self.dtype = np.dtype(["int8", "uint8"][seed % 2])
        self.x = self.m.input(1, 16, 12, 10)
        y, channels = self.pair(self.x), 16
        for block in self.m.random.permutation(["residual", "concat", "depthwise", "pool", "silu"]):
            y, channels = getattr(self, block)(y, channels)
        rows = self.pair(self.m.Transpose(self.m.Reshape(y, [channels, -1])))
        self.model = self.m.model(self.m.MatMul(rows, self.weights((channels, 24), 1)))

    def pair(self, x):
        scale = np.float32(self.m.random.uniform(0.03, 0.05))
        zero = self.dtype.type(np.iinfo(self.dtype).min + self.choose([40, 77, 128, 160]))
        return self.m.DequantizeLinear(self.m.QuantizeLinear(x, scale, zero), scale, zero)

    def weights(self, shape, axis):
        most = self.largest_weight
        integers = self.m.random.integers(-most, most + 1, shape).astype(np.int8)
        scales = self.m.random.uniform(1.5, 2, shape[axis]) / most / np.sqrt(integers.size / shape[axis])
        return self.m.DequantizeLinear(integers, scales.astype(np.float32), np.zeros(shape[axis], np.int8), axis=axis)

    def conv(self, x, channels, outputs, group=1):
        side = int(self.choose([1, 3]))
        weights = self.weights((outputs, channels // group, side, side), 0)
        return self.m.Conv(x, weights, self.m.normal(outputs, scale=0.3), pads=[side // 2] * 4, group=group)

    def residual(self, x, channels):
        return self.pair(self.m.Relu(self.m.Add(x, self.conv(x, channels, channels)))), channels

    def concat(self, x, channels):
        joined = self.pair(self.m.Concat(x, self.pair(self.conv(x, channels, 16)), axis=1))
        return self.pair(self.conv(joined, channels + 16, 32)), 32

    def depthwise(self, x, channels):
        return self.pair(self.conv(x, channels, channels, channels)), channels

    def pool(self, x, channels):
        return self.m.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), channels

    def silu(self, x, channels):
        y = self.conv(x, channels, 24)
        return self.pair(self.m.Mul(y, self.m.Sigmoid(y))), 24


def run_traced(run_program, tmp_path, model, inputs, env=None):
    """The output, what the model was compiled in, and the remarks."""
    onnx.save(model, tmp_path / "model.onnx")
    flags = "--device", "cpu", "--trace", tmp_path / "trace.json"
    command = lambda *arguments: run_program("saccade", *arguments, env=env)  # noqa: E731
    outputs, result = run_model(command, tmp_path, tmp_path / "model.onnx", inputs, *flags)
    spans = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    (compiled,) = (span for span in spans if span["name"] == "compile")
    return *outputs.values(), *compiled["args"].values(), result.stderr


def relative_error(found, expected):
    return np.abs(found - expected).mean() / expected.std()


@pytest.mark.parametrize("seed", range(8))
def test_weights_of_seven_bits_run_in_integers_on_any_processor(run_program, tmp_path, seed):
    network = Network(seed, 64)
    found, arithmetic, _ = run_traced(run_program, tmp_path, network.model, network.m.inputs)
    assert arithmetic == "int8"
    assert relative_error(found, *run_onnx_runtime(network.model, network.m.inputs)) < 0.02


@pytest.mark.parametrize("env", [{}, {"ONEDNN_MAX_CPU_ISA": "AVX2"}], ids=["any", "avx2"])
@pytest.mark.parametrize("seed", range(2))
def test_weights_of_eight_bits_never_saturate(run_program, tmp_path, seed, env):
    network = Network(seed, 127)
    found, arithmetic, remarks = run_traced(run_program, tmp_path, network.model, network.m.inputs, env)
    assert relative_error(found, *run_onnx_runtime(network.model, network.m.inputs)) < 0.02
    assert ("no VNNI" in remarks) == (arithmetic == "floats")
    assert not env or arithmetic == "floats"


def with_halved_filters(model):
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    filters = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}
    for node in (node for node in model.graph.node if node.output[0] in filters):
        integers, scales = (numpy_helper.to_array(tensors[name]) for name in node.input[:2])
        for name, value in zip(node.input, [np.round(integers / 2).astype(np.int8), scales * 2], strict=False):
            tensors[name].CopyFrom(numpy_helper.from_array(np.asarray(value), name))
    return model


@pytest.mark.parametrize("change", [with_halved_filters, lambda model: model], ids=["halved", "published"])
def test_a_published_model_is_right_on_several_streams(shared, tmp_path, change):
    """Its activations are signed with zero points, and the streams once raced to scale its weights."""
    model = change(onnx.load(shared / "models/yolo26n_pose_256_int8.onnx"))
    onnx.save(model, tmp_path / "model.onnx")
    picture = saccade.read_image(shared / "data/media/snowboarder.jpg")[:256, 200:456]
    x = np.float32(picture.transpose(2, 0, 1)[None] / 255)
    (expected,) = run_onnx_runtime(model, {"images": x})
    engine = saccade.Engine(tmp_path / "model.onnx", device="cpu", max_batch=6)
    found = engine.run({"images": np.repeat(x, 6, axis=0)})["output0"]
    assert np.abs(found - expected).mean() < 0.02
