"""The CPU gives wide 3x3 convolutions to Winograd's algorithm, and leaves alone what only looks like one."""

import json
from pathlib import Path

import numpy as np
import pytest
from cases import Maker, run_onnx_runtime
from onnx import TensorProto

from layers import conv, silu
from small_models import run_model

WIDE = 64


def residual(m, x):
    for _ in range(2):
        x = m.Relu(m.Add(conv(m, m.Relu(conv(m, x, WIDE, WIDE, 3)), WIDE, WIDE, 3), x))
    return x


def split_and_joined(m, x):
    kept, y = m.Split(x, [WIDE // 2] * 2, axis=1, outputs=2)
    return m.Concat(kept, y, m.Add(y, silu(m, conv(m, y, WIDE // 2, WIDE // 2, 3))), axis=1)


def with_weights(m, x, weights):
    return m.Conv(x, weights, pads=[1, 1, 1, 1])


def weights_of(m):
    return m.normal(WIDE, WIDE, 3, 3, scale=0.04)


def stored_in_halves(m, x):
    return with_weights(m, x, m.Cast(weights_of(m).astype(np.float16), to=TensorProto.FLOAT))


def quantised(m, x):
    rounded = m.DequantizeLinear(m.given(m.random.integers(-99, 99, (1, WIDE, 30, 37), np.int8)), 0.02)
    return m.Add(x, with_weights(m, rounded, weights_of(m)))


# With the number of layers that Winograd's algorithm takes.
NETWORKS = {
    "shortcuts": (residual, 4),
    "split and joined": (split_and_joined, 1),
    "two of one input": (lambda m, x: m.Sub(conv(m, x, WIDE, WIDE, 3), conv(m, x, WIDE, WIDE, 3)), 2),
    "odd filters": (lambda m, x: conv(m, conv(m, x, WIDE, 51, 3), 51, 17, 3), 2),
    "uneven pads": (lambda m, x: conv(m, x, WIDE, WIDE, 3, pads=[0, 2, 3, 0]), 1),
    "automatic pads": (lambda m, x: m.Conv(x, weights_of(m), auto_pad="SAME_LOWER"), 1),
    "stride 2": (lambda m, x: conv(m, conv(m, x, WIDE, 192), 192, 192, 3, strides=[2, 2]), 1),
    "weights in FP16": (stored_in_halves, 1),
    "weights that are an input": (lambda m, x: with_weights(m, x, m.given(weights_of(m))), 0),
    "unequal strides": (lambda m, x: conv(m, x, WIDE, WIDE, 3, strides=[1, 2]), 0),
    "stride 3": (lambda m, x: conv(m, x, WIDE, WIDE, 3, strides=[3, 3]), 0),
    "dilated": (lambda m, x: conv(m, x, WIDE, WIDE, 3, dilations=[2, 2]), 0),
    "groups": (lambda m, x: conv(m, x, WIDE, WIDE, 3, group=2), 0),
    "5x5": (lambda m, x: conv(m, x, WIDE, WIDE, 5), 0),
    "few filters": (lambda m, x: conv(m, x, WIDE, 7, 3), 0),
    "one row": (lambda m, x: m.Conv(m.Reshape(x, [1, WIDE, -1]), m.normal(WIDE, WIDE, 3, scale=0.1)), 0),
    "quantised": (quantised, 0),
}


def run_traced(saccade, folder, model, inputs):
    """The output, and how many layers Winograd's algorithm computed."""
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    flags = "--device", "cpu", "--trace", folder / "trace.json"
    (found,) = run_model(saccade, folder, folder / "model.onnx", inputs, *flags)[0].values()
    return found, sum(
        span["name"] == "winograd" for span in json.loads((folder / "trace.json").read_text())["traceEvents"]
    )


def with_avx2(layers):
    return layers if "avx2" in Path("/proc/cpuinfo").read_text().split() else 0


@pytest.mark.parametrize("name", NETWORKS)
def test_networks_give_what_onnx_runtime_gives(saccade, tmp_path, name):
    make, layers = NETWORKS[name]
    m = Maker()
    model = m.model(make(m, m.Relu(conv(m, m.input(1, 3, 30, 37), 3, WIDE, 3))))
    found, count = run_traced(saccade, tmp_path, model, m.inputs)
    (expected,) = run_onnx_runtime(model, m.inputs)
    np.testing.assert_allclose(found, expected, atol=5e-6 * np.ptp(expected))
    assert count == with_avx2(layers)


def test_a_model_in_fp16_is_computed_in_fp32(saccade, tmp_path):
    """Its first layer's results are beyond FP16."""

    def network(dtype):
        m = Maker()
        arrays = 1024 * m.normal(2, WIDE, 20, 20), 1024 * weights_of(m), weights_of(m) / 1024
        picture, first, second = (array.astype(np.float16).astype(dtype) for array in arrays)
        return m.model(with_weights(m, with_weights(m, m.given(picture), first), second)), m.inputs

    found, count = run_traced(saccade, tmp_path, *network(np.float16))
    (expected,) = run_onnx_runtime(*network(np.float32))
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())
    assert (found.dtype, count) == (np.float16, with_avx2(2))
