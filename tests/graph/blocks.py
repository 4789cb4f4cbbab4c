"""Blocks that a fusion can take, for a `Maker`."""

import numpy as np

from layers import conv, silu


def entered(m, batch, channels, height, width):
    """A map as a network's middle has it: channels last, in 16 bits."""
    return conv(m, m.input(batch, 8, height, width), 8, channels)


def bottleneck(m, x, channels, narrow):
    y = m.Relu(conv(m, m.Relu(conv(m, x, channels, narrow)), narrow, narrow, 3))
    return m.Relu(m.Add(conv(m, y, narrow, channels), x))


def linear(m, x, inputs, outputs):
    return m.Add(m.MatMul(x, m.normal(inputs, outputs, scale=inputs**-0.5)), m.normal(outputs, scale=0.3))


def layer_norm(m, x, channels, spelled_out=False):
    scale, offset = 1 + m.normal(channels, scale=0.3), m.normal(channels, scale=0.3)
    if not spelled_out:
        return m.LayerNormalization(x, scale, offset)
    deviation = m.Sub(x, m.ReduceMean(x, axes=[-1]))
    root = m.Sqrt(m.Add(m.ReduceMean(m.Pow(deviation, 2.0), axes=[-1]), 1e-5))
    return m.Add(m.Mul(m.Div(deviation, root), scale), offset)


def gelu(m, x):
    return m.Mul(m.Mul(x, m.Add(m.Erf(m.Div(x, np.float32(2**0.5))), 1.0)), 0.5)


def convnext(m, x, channels, hidden, spelled_out=False):
    y = m.Transpose(conv(m, x, channels, channels, 7, group=channels), perm=[0, 2, 3, 1])
    y = linear(m, gelu(m, linear(m, layer_norm(m, y, channels, spelled_out), channels, hidden)), hidden, channels)
    return m.Add(m.Mul(m.normal(channels, 1, 1, scale=0.3), m.Transpose(y, perm=[0, 3, 1, 2])), x)


def excited(m, x, channels):
    squeezed = silu(m, conv(m, m.GlobalAveragePool(x), channels, 4))
    return m.Mul(m.Sigmoid(conv(m, squeezed, 4, channels)), x)


def inverted_residual(m, x, channels, wide, size=3, stride=1, excites=False):
    y = conv(m, silu(m, conv(m, x, channels, wide)), wide, wide, size, group=wide, strides=[stride] * 2)
    y = conv(m, excited(m, silu(m, y), wide) if excites else silu(m, y), wide, channels)
    return m.Add(y, x) if stride == 1 else y


def dense_layer(m, x, channels, filters):
    scale, shift = 1 + m.normal(channels, scale=0.2), m.normal(channels, scale=0.3)
    return conv(m, m.Relu(m.BatchNormalization(x, scale, shift, shift, scale**2)), channels, filters)


def max_pool(m, x, size, stride=2):
    return m.MaxPool(x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[(size - 1) // 2] * 4)


def pyramid(m, x, sizes, chained=True):
    """YOLO's spatial pyramid: each pool takes the one before it, or all take x."""
    parts = [x]
    for size in sizes:
        parts.append(max_pool(m, parts[-1] if chained else x, size, 1))
    return m.Concat(*parts, axis=1)


def pixel_attention(m, x, shape, heads, features, value_features, order=(0, 1, 3, 2)):
    """As in the YOLOs from version 10 on, where features come before positions. `order` transposes the weights."""
    batch, channels, height, width = shape
    packed = m.Reshape(
        conv(m, x, channels, heads * (2 * features + value_features)), [batch, heads, -1, height * width]
    )
    query, key, value = m.Split(packed, [features, features, value_features], axis=2, outputs=3)
    weights = m.Softmax(m.Mul(m.MatMul(m.Transpose(query, perm=[0, 1, 3, 2]), key), features**-0.5))
    return m.Reshape(m.MatMul(value, m.Transpose(weights, perm=order)), [batch, -1, height, width])
