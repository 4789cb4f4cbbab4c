"""race.py's networks with seeded weights, as floats or in QDQ form, with the roundings where calibration puts them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

FLOAT8 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.FLOAT8E4M3FN)


@dataclass(frozen=True)
class Codes:
    scale: float
    zero: int
    dtype: Any


# Activations of about unit size fill these.
AFTER_RELU = Codes(4 / 255, 0, np.uint8)
AFTER_SILU = Codes(4 / 255, 18, np.uint8)
SIGNED = Codes(4 / 127, 0, np.int8)
FP8 = Codes(4 / 448, 0, FLOAT8)


class Network:
    """A graph in the making. Its input is called "image"."""

    def __init__(self, is_quantised: bool) -> None:
        self.is_quantised = is_quantised
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.names = (f"t{number}" for number in itertools.count())

    def normal(self, *shape: int, scale: float = 1) -> np.ndarray:
        return self.random.standard_normal(shape, np.float32) * np.float32(scale)

    def name_of(self, argument: Any) -> str:
        if isinstance(argument, str):
            return argument
        array = np.asarray(argument)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, next(self.names)))
        return str(self.constants[-1].name)

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, [*map(self.name_of, arguments)], [next(self.names)], **attributes))
        return str(self.nodes[-1].output[0])

    def rounded(self, x: str, codes: Codes, is_joined: bool = False) -> str:
        """Scales differ a little, as real ones do, but for those that a concatenation joins."""
        if not self.is_quantised:
            return x
        parameters = codes.scale * (1 if is_joined else 1 + len(self.nodes) * 1e-4), np.array(codes.zero, codes.dtype)
        return self("DequantizeLinear", self("QuantizeLinear", x, *parameters), *parameters)

    def conv(self, x: str, channels: int, filters: int, size: int = 1, stride: int = 1, gain: float = 1.4) -> str:
        deviation = 36
        codes = np.clip(np.rint(self.normal(filters, channels, size, size, scale=deviation)), -127, 127)
        scale = gain / deviation / np.sqrt(channels * size * size)
        weights: Any = codes * scale
        if self.is_quantised and channels > 3:
            weights = self(
                "DequantizeLinear", np.int8(codes), np.full(filters, scale), np.zeros(filters, np.int8), axis=0
            )
        return self("Conv", x, weights, self.normal(filters, scale=0.1), pads=[size // 2] * 4, strides=[stride] * 2)

    def linear(self, x: str, channels: int, filters: int) -> str:
        deviation = 64
        codes = self.normal(channels, filters, scale=deviation).astype(FLOAT8)
        scale = 1 / deviation / np.sqrt(channels)
        weights: Any = codes.astype(np.float32) * scale
        if self.is_quantised:
            weights = self("DequantizeLinear", codes, np.full(filters, scale), np.zeros(filters, FLOAT8), axis=1)
        return self("Add", self("MatMul", self.rounded(x, FP8), weights), self.normal(filters, scale=0.1))

    def pool(self, x: str, size: int, stride: int) -> str:
        return self("MaxPool", x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[(size - 1) // 2] * 4)

    def classes(self, x: str, channels: int) -> str:
        return self("Gemm", x, self.normal(1000, channels, scale=0.02), self.normal(1000), transB=1)


def resnet50(n: Network) -> list[str]:
    def relu(x: str) -> str:
        return n.rounded(n("Relu", x), AFTER_RELU)

    x, channels = n.rounded(n.pool(n("Relu", n.conv("image", 3, 64, 7, 2)), 3, 2), AFTER_RELU), 64
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = relu(n.conv(relu(n.conv(x, channels, width)), width, width, 3, stride))
            shortcut = n.rounded(n.conv(x, channels, 4 * width, 1, stride, 1), SIGNED) if block == 0 else x
            x, channels = relu(n("Add", n.conv(y, width, 4 * width, gain=0.4), shortcut)), 4 * width
    return [n.classes(n("Flatten", n("GlobalAveragePool", x)), channels)]


def openpose(n: Network) -> list[str]:
    def convs(x: str, *shapes: tuple[int, int, int]) -> str:
        """The last is left for the caller to round."""
        for number, shape in enumerate(shapes):
            x = n("Relu", n.conv(n.rounded(x, AFTER_RELU) if number > 0 else x, *shape))
        return x

    x = "image"
    for channels, filters, more in (3, 64, 1), (64, 128, 1), (128, 256, 3):
        x = n.rounded(n.pool(convs(x, (channels, filters, 3), *[(filters, filters, 3)] * more), 2, 2), AFTER_RELU)
    x = features = n.rounded(convs(x, (256, 512, 3), (512, 512, 3), (512, 256, 3), (256, 128, 3)), SIGNED, True)
    first, later = [*[(128, 128, 3)] * 3, (128, 512, 1)], [(185, 128, 7), *[(128, 128, 7)] * 4, (128, 128, 1)]
    for shapes in first, *[later] * 5:
        maps = [n.conv(n.rounded(convs(x, *shapes), AFTER_RELU), shapes[-1][1], count) for count in (38, 19)]
        x = n("Concat", *(n.rounded(part, SIGNED, True) for part in maps), features, axis=1)
    return maps


def yolov8s(n: Network) -> list[str]:
    def silu(x: str, channels: int, filters: int, size: int = 1, stride: int = 1) -> str:
        y = n.conv(x, channels, filters, size, stride, gain=1.6)
        return n("Mul", y, n("Sigmoid", y))

    def conv(x: str, *shape: int, is_joined: bool = False) -> str:
        return n.rounded(silu(x, *shape), AFTER_SILU, is_joined)

    def c2f(inputs: list[str], channels: int, filters: int, blocks: int = 1, adds: bool = False) -> str:
        half = filters // 2
        entered = conv(n("Concat", *inputs, axis=1), channels, filters, is_joined=True)
        parts = [n("Slice", entered, [start], [start + half], [1]) for start in (0, half)]
        for _ in range(blocks):
            y = silu(conv(parts[-1], half, half, 3), half, half, 3)
            parts.append(n.rounded(n("Add", parts[-1], y) if adds else y, AFTER_SILU, True))
        return conv(n("Concat", *parts, axis=1), (2 + blocks) * half, filters, is_joined=True)

    def enlarged(x: str) -> str:
        return n("Resize", x, "", [1.0, 1, 2, 2], coordinate_transformation_mode="asymmetric", nearest_mode="floor")

    levels = [conv("image", 3, 32, 3, 2)]
    for filters, blocks in (64, 1), (128, 2), (256, 2), (512, 1):
        levels.append(c2f([conv(levels[-1], filters // 2, filters, 3, 2)], filters, filters, blocks, True))
    pools = [conv(levels[4], 512, 256)]
    for _ in range(3):
        pools.append(n.pool(pools[-1], 5, 1))
    top = conv(n("Concat", *pools, axis=1), 1024, 512, is_joined=True)
    middle = c2f([enlarged(top), levels[3]], 768, 256)
    fine = c2f([enlarged(middle), levels[2]], 384, 128)
    medium = c2f([conv(fine, 128, 128, 3, 2, is_joined=True), middle], 384, 256)
    coarse = c2f([conv(medium, 256, 256, 3, 2, is_joined=True), top], 768, 512)
    heads = itertools.product([(fine, 128), (medium, 256), (coarse, 512)], [(64, 64), (128, 80)])
    return [n.conv(conv(conv(x, size, wide, 3), wide, wide, 3), wide, results) for (x, size), (wide, results) in heads]


def vit_b_16(n: Network) -> list[str]:
    def norm(x: str) -> str:
        return n("LayerNormalization", x, 1 + n.normal(768, scale=0.1), n.normal(768, scale=0.1))

    x = n("Conv", "image", n.normal(768, 3, 16, 16, scale=0.03), n.normal(768), strides=[16, 16])
    x = n("Pad", n("Transpose", n("Reshape", x, [0, 768, 196]), perm=[0, 2, 1]), [0, 1, 0, 0, 0, 0])
    x = n("Add", x, n.normal(1, 197, 768))
    for _ in range(12):
        heads = n("Transpose", n("Reshape", n.linear(norm(x), 768, 2304), [0, 197, 3, 12, 64]), perm=[2, 0, 3, 1, 4])
        query, key, value = (n("Gather", heads, part) for part in range(3))
        scores = n("Mul", n("MatMul", query, n("Transpose", key, perm=[0, 1, 3, 2])), 0.125)
        mixed = n("Transpose", n("MatMul", n("Softmax", scores), value), perm=[0, 2, 1, 3])
        x = n("Add", x, n.linear(n("Reshape", mixed, [0, 197, 768]), 768, 768))
        y = n.linear(norm(x), 768, 3072)
        gelu = n("Mul", n("Mul", y, n("Add", n("Erf", n("Div", y, 2**0.5)), 1.0)), 0.5)
        x = n("Add", x, n.linear(gelu, 3072, 768))
    return [n.classes(n("Gather", norm(x), 0, axis=1), 768)]


NETWORKS: dict[str, tuple[Callable[[Network], list[str]], tuple[int, int]]] = {
    "resnet50": (resnet50, (224, 224)),
    "yolov8s": (yolov8s, (640, 640)),
    "openpose": (openpose, (368, 656)),
    "vit_b_16": (vit_b_16, (224, 224)),
}


def model_of(name: str, shape: tuple[int, ...], is_quantised: bool) -> onnx.ModelProto:
    network = Network(is_quantised)
    outputs = NETWORKS[name][0](network)
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, shape)
    results = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None) for output in outputs]
    graph = helper.make_graph(network.nodes, name, [image], results, network.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10)
