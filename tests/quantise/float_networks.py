"""Small seeded networks with samples to calibrate them on."""

import json

import numpy as np
import onnx
from cases import Maker

WIDTH = 32


def conv(m, x, channels, outputs, side=1, **attributes):
    depth = channels // attributes.get("group", 1)
    weights = m.normal(outputs, depth, side, side, scale=1.5 / np.sqrt(depth) / side)
    return m.Conv(x, weights, m.normal(outputs, scale=0.1), pads=[side // 2] * 4, **attributes)


def silu(m, x):
    return m.Mul(x, m.Sigmoid(x))


def convolutional(opset=17):
    """A stem, a residual block with a projection and a batch norm, a depthwise layer, and branches that are joined."""
    m = Maker(opset)
    x = m.MaxPool(m.Relu(conv(m, m.input(1, 3, 16, 16), 3, WIDTH, 3)), kernel_shape=[2, 2], strides=[2, 2])
    norm = [m.random.uniform(0.5, 1.5, WIDTH).astype(np.float32) for _ in range(4)]
    branch = conv(m, m.Relu(m.BatchNormalization(conv(m, x, WIDTH, WIDTH, 3), *norm)), WIDTH, 2 * WIDTH)
    x = m.Relu(m.Add(branch, conv(m, x, WIDTH, 2 * WIDTH)))
    thin = silu(m, conv(m, conv(m, x, 2 * WIDTH, 2 * WIDTH, 3, group=2 * WIDTH), 2 * WIDTH, WIDTH))
    joined = m.Concat(thin, m.MaxPool(thin, kernel_shape=[3, 3], pads=[1] * 4), x, axis=1)
    return m.model(conv(m, joined, 4 * WIDTH, 8, 3, strides=[2, 2]))


def transformer(opset=17, gains=1):
    """Attention and a feed-forward layer, whose input's channels may differ in size by `gains`."""
    m = Maker(opset)
    x = m.input(1, 12, WIDTH)

    def linear(y, inputs, outputs, divisors=1):
        weights = m.normal(inputs, outputs, scale=inputs**-0.5) / np.float32(divisors).reshape(-1, 1)
        return m.Add(m.MatMul(y, weights), m.normal(outputs, scale=0.1))

    scores = m.MatMul(linear(x, WIDTH, 8), m.Transpose(linear(x, WIDTH, 8), perm=[0, 2, 1]))
    x = m.Add(x, m.MatMul(m.Softmax(m.Mul(scores, 0.2), axis=2), m.MatMul(x, m.normal(WIDTH, WIDTH, scale=0.2))))
    sizes = np.geomspace(1, gains, WIDTH).astype(np.float32)
    hidden = m.Relu(linear(m.Mul(x, sizes), WIDTH, 64, sizes))
    return m.model(m.Gemm(m.Reshape(hidden, [12, 64]), m.normal(10, 64, scale=0.2), m.normal(10), transB=1))


def samples_for(model, count, seed=1):
    """Neighbouring values are alike, as in pictures."""
    shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim]
    noise = np.random.default_rng(seed).standard_normal([count, *shape[1:]])
    return np.float32((noise + np.roll(noise, 1, -1) + np.roll(noise, 1, -2)) / 2)


def save_with_samples(folder, model, count=24):
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "samples.npy", samples_for(model, count))
    return folder / "model.onnx", folder / "samples.npy"


def save_classifier(folder):
    m = Maker()
    x = m.Relu(conv(m, m.input(1, 3, 16, 16), 3, WIDTH, 3))
    x = m.Relu(conv(m, m.Relu(conv(m, x, WIDTH, WIDTH, 3)), WIDTH, WIDTH))
    logits = m.Gemm(m.Flatten(m.GlobalAveragePool(x)), m.normal(WIDTH, 6))
    onnx.save(m.model(logits), folder / "classifier.onnx")
    card = {
        "family": "classifier",
        "fit": "stretch",
        "channel_order": "rgb",
        "scale": "1/255",
        "labels": list("abcdef"),
    }
    (folder / "classifier.json").write_text(json.dumps(card))
    return folder / "classifier.onnx"
