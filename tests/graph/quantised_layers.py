"""Pieces of QDQ networks, for a `Maker`. Scales and biases are short binary fractions, so no rounding is in doubt."""

import itertools
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper

FLOAT8 = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)


@dataclass(frozen=True)
class Type:
    scale: float = 1 / 32
    zero: int = 0
    dtype: type = np.int8

    @property
    def parameters(self):
        return np.float32(self.scale), np.array(self.zero, self.dtype)

    def steps(self, x):
        """The codes of x, less the zero point."""
        limits = np.iinfo(self.dtype)
        return np.clip(np.rint(x / self.scale), limits.min - self.zero, limits.max - self.zero).astype(np.int64)


SIGNED = Type()
UNSIGNED = Type(1 / 64, 0, np.uint8)
SHIFTED = Type(1 / 32, 77, np.uint8)
SIGNED_SHIFTED = Type(1 / 16, -45)
FP8 = Type(1 / 4, 0, FLOAT8)


def rounded(m, x, to):
    return m.DequantizeLinear(m.QuantizeLinear(x, *to.parameters), *to.parameters)


def random_weights(m, shape, axis=0, dtype=np.int8):
    """Codes, and for each filter a scale that keeps a result about as large as its input."""
    filters = shape[axis]
    deviation = 2 if dtype == FLOAT8 else 48
    codes = np.clip(np.rint(m.normal(*shape, scale=deviation)), -128, 127).astype(dtype)
    exponent = np.ceil(np.log2(deviation * np.sqrt(np.prod(shape) / filters)))
    return codes, np.float32(2.0 ** -(exponent + m.random.integers(-1, 1, filters)))


def random_bias(m, filters):
    return np.float32(m.random.integers(-32, 32, filters) / 64)


def weights_of(m, codes, scales, axis=0):
    return m.DequantizeLinear(codes, scales, np.zeros(len(scales), codes.dtype), axis=axis)


def conv(m, x, channels, filters, size=1, group=1, dtype=np.int8, **attributes):
    attributes.setdefault("pads", [size // 2] * 4)
    weights = weights_of(m, *random_weights(m, (filters, channels // group, size, size), dtype=dtype))
    return m.Conv(x, weights, random_bias(m, filters), group=group, **attributes)


def linear(m, x, channels, filters, dtype=np.int8):
    weights = weights_of(m, *random_weights(m, (channels, filters), 1, dtype), axis=1)
    return m.Add(m.MatMul(x, weights), random_bias(m, filters))


def bottleneck(m, x, channels, narrow, inner, outer, dtype=np.int8):
    y = rounded(m, m.Relu(conv(m, x, channels, narrow, dtype=dtype)), inner)
    y = rounded(m, m.Relu(conv(m, y, narrow, narrow, 3, dtype=dtype)), inner)
    return rounded(m, m.Relu(m.Add(conv(m, y, narrow, channels, dtype=dtype), x)), outer)


def integer_convolution(steps, codes, strides, dilations, pads, group):
    """In 64-bit integers, with zeros in the padding."""
    padded = np.pad(steps, [(0, 0), (0, 0), pads[0::2], pads[1::2]])
    filters, members, *window = codes.shape
    sizes = [(padded.shape[2 + i] - (window[i] - 1) * dilations[i] - 1) // strides[i] + 1 for i in range(2)]
    sums = np.zeros((len(steps), group, filters // group, *sizes), np.int64)
    for y, x in itertools.product(*map(range, window)):
        pixels = padded[:, :, y * dilations[0] :: strides[0], x * dilations[1] :: strides[1]][
            ..., : sizes[0], : sizes[1]
        ]
        taps = codes[:, :, y, x].astype(np.int64).reshape(group, -1, members)
        sums += np.einsum("ngchw,gkc->ngkhw", pixels.reshape(len(steps), group, members, *sizes), taps)
    return sums.reshape(len(steps), filters, *sizes)
