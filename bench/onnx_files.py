"""Between torch modules and ONNX files."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional


def export(network: nn.Module, image: Tensor, path: Path, dynamic_batch: bool = False, dynamo: bool = False) -> None:
    """PyTorch has two exporters, whose graphs differ; both are in wide use."""
    options: dict[str, Any] = {"opset_version": 17, "dynamic_axes": {"image": {0: "batch"}} if dynamic_batch else None}
    if dynamo:
        options = {"opset_version": 20, "external_data": False}
    torch.backends.mha.set_fastpath_enabled(False)  # Its one fused operator cannot be exported.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (image,), path, input_names=["image"], dynamo=dynamo, verbose=False, **options)


def to_float16(model: onnx.ModelProto, height: int, width: int) -> onnx.ModelProto:
    """Makes a network FP16 throughout, its input and outputs too, and fixes the picture's size."""
    graph = model.graph
    scales = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
    scales |= {node.input[0] for node in graph.node if node.op_type == "Identity" and node.output[0] in scales}
    constants = [(tensor.name, tensor) for tensor in graph.initializer]
    constants += [(node.output[0], node.attribute[0].t) for node in graph.node if node.op_type.startswith("Constant")]
    for node in graph.node:
        if node.op_type == "Cast" and node.attribute[0].i == onnx.TensorProto.FLOAT:
            node.attribute[0].i = onnx.TensorProto.FLOAT16
    for name, tensor in constants:
        if tensor.data_type == onnx.TensorProto.FLOAT and name not in scales:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name))
    for port in [*graph.input, *graph.output]:
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    sizes = graph.input[0].type.tensor_type.shape.dim
    sizes[2].dim_value, sizes[3].dim_value = height, width
    del graph.value_info[:]
    return model


def folded(path: Path) -> onnx.ModelProto:
    """A graph that casts its weights has its constants worked out first, by ONNX Runtime."""
    model = onnx.load(path)
    if all(node.op_type != "Cast" for node in model.graph.node):
        return model
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options.optimized_model_filepath = file.name
        onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return onnx.load(file.name)


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    top, left, bottom, right = attributes.get("pads", [0] * 4)
    if (top, left) != (bottom, right):
        x, top, left = functional.pad(x, (left, right, top, bottom)), 0, 0
    strides, dilations = attributes.get("strides", 1), attributes.get("dilations", 1)
    return functional.conv2d(x, weight, bias, strides, (top, left), dilations, attributes.get("group", 1))


def _slice(x: Tensor, starts: list[int], ends: list[int], axes: list[int], steps: list[int] | None = None) -> Tensor:
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps or [1] * len(axes), strict=True):
        index[axis] = slice(start, min(end, x.shape[axis]), step)
    return x[tuple(index)]


def _resize(x: Tensor, _: object, scales: list[float], **attributes: Any) -> Tensor:
    if attributes["coordinate_transformation_mode"] == b"align_corners" and attributes["mode"] == b"linear":
        return functional.interpolate(x, scale_factor=scales[2:], mode="bilinear", align_corners=True)
    if attributes["coordinate_transformation_mode"] == b"asymmetric" and attributes["mode"] == b"nearest":
        return functional.interpolate(x, scale_factor=scales[2:])
    if scales != [1, 1, 2, 2] or attributes["coordinate_transformation_mode"] != b"asymmetric":
        raise NotImplementedError(f"Resize by {scales} with {attributes}")
    # With the last row and column repeated, aligned corners sample at i / 2, as the asymmetric mode does.
    size = (2 * x.shape[2] + 1, 2 * x.shape[3] + 1)
    padded = functional.pad(x, (0, 1, 0, 1), "replicate")
    return functional.interpolate(padded, size, mode="bilinear", align_corners=True)[..., :-1, :-1]


_OPERATORS: dict[str, Any] = {
    "Add": torch.add,
    "AveragePool": lambda x, kernel_shape, pads, strides, ceil_mode, count_include_pad: functional.avg_pool2d(
        x, kernel_shape, strides, pads[:2], bool(ceil_mode), bool(count_include_pad)
    ),
    "BatchNormalization": lambda x, scale, bias, mean, variance, epsilon, momentum: functional.batch_norm(
        x, mean, variance, scale, bias, eps=epsilon
    ),
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": lambda value: torch.tensor(numpy_helper.to_array(value)),
    "Conv": _conv,
    "ConvTranspose": lambda x, weight, bias, strides, pads, **_: functional.conv_transpose2d(
        x, weight, bias, strides, pads[:2]
    ),
    "Div": torch.div,
    "Gather": lambda x, index, axis: x.select(axis, int(index)),
    "Gemm": lambda x, weight, bias, **options: torch.addmm(
        bias, x, weight.T if options.pop("transB") else weight, **options
    ),
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda x, alpha: torch.clamp(alpha * x + 0.5, 0, 1),
    "MatMul": torch.matmul,
    "MaxPool": lambda x, kernel_shape, pads, strides=1, dilations=1, ceil_mode=0, **_: functional.max_pool2d(
        x, kernel_shape, strides, pads[:2], dilations, bool(ceil_mode)
    ),
    "Mul": torch.mul,
    "Relu": torch.relu,
    "ReduceSum": lambda x, axes: x.sum(axes, keepdim=True),
    "Reshape": lambda x, shape, allowzero=0: x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)]),
    "Resize": _resize,
    "Shape": lambda x: torch.tensor(x.shape),
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    "Softmax": lambda x, axis: x.softmax(axis),
    "Split": lambda x, split=None, *, axis: x.split(split, axis) if split else x.chunk(2, axis),
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(axes),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(*axes),
}
_WEIGHTED = "Add", "BatchNormalization", "Conv", "ConvTranspose", "Gemm", "MatMul", "Mul", "Sub"


class OnnxModule(nn.Module):
    """Runs an ONNX graph in PyTorch, so that a model published only as ONNX has a peer. It knows few operators."""

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__()
        graph = model.graph
        arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        weighted = [node for node in graph.node if node.op_type in _WEIGHTED]
        self.weight_names = sorted({name for node in weighted for name in node.input if name in arrays})
        self.weights = nn.ParameterList(nn.Parameter(torch.tensor(arrays[name]), False) for name in self.weight_names)
        self.constants = {name: array.tolist() for name, array in arrays.items() if name not in self.weight_names}
        self.steps = [
            (
                _OPERATORS[node.op_type],
                list(node.input),
                {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute},
                list(node.output),
            )
            for node in graph.node
        ]
        self.input_name = graph.input[0].name
        self.output_names = [output.name for output in graph.output]

    def forward(self, image: Tensor) -> list[Tensor]:
        values = {"": None, self.input_name: image, **self.constants}
        values.update(zip(self.weight_names, self.weights, strict=True))
        for operator, inputs, attributes, outputs in self.steps:
            result = operator(*[values[name] for name in inputs], **attributes)
            values.update(zip(outputs, result if len(outputs) > 1 else [result], strict=True))
        return [values[name] for name in self.output_names]
