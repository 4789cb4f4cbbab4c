"""Integers stay exact on the CPU where the importer knows no types: in If and Loop, and after OpenVINO's operators."""

import numpy as np
import pytest
from cases import Maker, run_onnx_runtime
from onnx import TensorProto, helper

import saccade

# Past 2^24, and odd, so that a float cannot hold them.
VALUES = [-(2**27) - 3, 7, 46339, 2**24 + 1]
OPERATIONS = {
    "Add": lambda m, x, like: m.Add(x, like([2, 2**25, 4, 2**30])),
    "Sub": lambda m, x, like: m.Sub(x, like([2, 2**25, 4, 2**30])),
    "Mul": lambda m, x, like: m.Mul(x, like([-1, 2**24 + 1, 46339, 3])),
    "Max": lambda m, x, like: m.Max(x, like([2**24] * 4)),
    "Abs": lambda m, x, like: m.Abs(x),
    "CumSum": lambda m, x, like: m.CumSum(x, 0),
    "Where": lambda m, x, like: m.Where(m.Equal(x, like([2**24] * 4)), like([0] * 4), x),
}


def subgraph(m, inputs, body, dtype):
    """Of the nodes that `body` adds."""
    first = len(m.nodes)
    *flags, result = body()
    nodes, m.nodes[first:] = m.nodes[first:], []
    outputs = [helper.make_tensor_value_info(flag, TensorProto.BOOL, []) for flag in flags]
    return helper.make_graph(nodes, "body", inputs, [*outputs, helper.make_tensor_value_info(result, dtype, [4])])


def in_if(m, x, operation, dtype):
    branches = {
        "then_branch": subgraph(m, [], lambda: [operation(x)], dtype),
        "else_branch": subgraph(m, [], lambda: [m.Identity(x)], dtype),
    }
    return m.If(m.given(True), **branches)


def in_loop(m, x, operation, dtype):
    port = helper.make_tensor_value_info
    inputs = [port("trip", TensorProto.INT64, []), port("go", TensorProto.BOOL, []), port("state", dtype, [4])]
    body = subgraph(m, inputs, lambda: [m.Identity("go"), operation("state")], dtype)
    return m.Loop(m.given(np.int64(1)), True, x, body=body)


def after_unique(m, x, operation, _dtype):
    return operation(m.Unique(x))


def run(tmp_path, place, operation, values):
    m = Maker()
    x = m.given(values)
    like = lambda numbers: np.array(numbers, values.dtype)  # noqa: E731
    model = m.model(place(m, x, lambda y: operation(m, y, like), helper.np_dtype_to_tensor_dtype(values.dtype)))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (found,) = saccade.Engine(tmp_path / "model.onnx", device="cpu").run(m.inputs).values()
    return found, run_onnx_runtime(model, m.inputs)[0]


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(
    ("place", "dtype"),
    [(in_if, "int32"), (in_if, "int64"), (in_loop, "int32"), (in_loop, "int64"), (after_unique, "int64")],
)
def test_integers_are_exact(tmp_path, place, dtype, operation):
    found, expected = run(tmp_path, place, OPERATIONS[operation], np.array(VALUES, dtype))
    assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize("place", [in_if, in_loop, after_unique])
@pytest.mark.parametrize(
    ("operation", "values"),
    [
        (lambda m, x, like: m.Mul(x, x), VALUES),
        (lambda m, x, like: m.Add(x, like([1] * 4)), [2**32 + 5, 1, 2, 3]),
        (lambda m, x, like: m.Min(m.Sub(x, like([2**32] * 4)), x), [0, 1, 2, 3]),
    ],
    ids=["result", "input", "constant"],
)
def test_what_32_bits_cannot_hold_is_refused(tmp_path, place, operation, values):
    with pytest.raises(saccade.Error, match="must fit 32 bits"):
        run(tmp_path, place, operation, np.int64(values))
