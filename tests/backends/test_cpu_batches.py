"""On the CPU, items of a dynamic batch go through the network one each only where that changes nothing."""

import functools
import json

import numpy as np
import pytest
from cases import Maker, run_onnx_runtime
from onnx import TensorProto

import saccade
from small_models import run_model


def batch_of(m, x):
    return m.Cast(m.Shape(x, end=1), to=TensorProto.FLOAT)


def numbers_of(m, x):
    return m.Cast(m.Range(0, m.Squeeze(m.Shape(x, end=1)), 1), to=TensorProto.FLOAT)


def attended(m, x):
    tokens = m.Reshape(x, [0, 2, 2])
    return m.MatMul(m.MatMul(tokens, m.Transpose(tokens, perm=[0, 2, 1])), tokens)


def queries_for(m, x):
    return m.Expand(m.normal(1, 4), m.Shape(x))


HEADS = {
    "alone": lambda m, x: m.Softmax(x),
    "shape arithmetic": lambda m, x: m.Reshape(x, m.Concat(m.Shape(x, end=1), [2, 2], axis=0)),
    "formulas": lambda m, x: m.Div(m.TopK(x, [3], outputs=2)[1], 2),
    "attention": attended,
    "a constant for each item": lambda m, x: m.Add(x, queries_for(m, x)),
    "a constant for each place": lambda m, x: m.Add(x, m.CumSum(queries_for(m, x), 0)),
    "softmax over items": lambda m, x: m.Softmax(x, axis=0),
    "less the mean": lambda m, x: m.Sub(x, m.ReduceMean(x, axes=[0])),
    "reversed": lambda m, x: m.Slice(x, [-1], [-100], [0], [-1]),
    "sorted over items": lambda m, x: m.LogSoftmax(m.TopK(x, m.Shape(x, end=1), axis=0, outputs=2)[0]),
    "over the batch": lambda m, x: m.Div(x, batch_of(m, x)),
    "only past four": lambda m, x: m.Mul(x, m.Max(batch_of(m, x), 4.0)),
    "numbered": lambda m, x: m.Add(x, m.Unsqueeze(numbers_of(m, x), [1])),
    "reshaped across items": lambda m, x: m.Transpose(m.Reshape(x, [4, -1])),
}
INDEPENDENT = ["alone", "shape arithmetic", "formulas", "attention", "a constant for each item"]


def saved_model(path, head):
    m = Maker()
    x = m.input(1, 3, 6, 6)
    features = m.Flatten(m.GlobalAveragePool(m.Conv(x, m.normal(4, 3, 3, 3))))
    model = m.model(HEADS[head](m, features))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    path.write_bytes(model.SerializeToString())
    return m, x, model


@pytest.mark.parametrize("head", [*INDEPENDENT, "less the mean", "a constant for each place"])
def test_independent_items_are_recognised(run_program, tmp_path, head):
    m, x, _ = saved_model(tmp_path / "model.onnx", head)
    command = functools.partial(run_program, "saccade")
    command("build", tmp_path / "model.onnx", "-o", tmp_path / "model.engine", "--device", "cpu", "--max-batch", 4)
    flags = "--device", "cpu", "--trace", tmp_path / "trace.json"
    run_model(command, tmp_path, tmp_path / "model.engine", {x: m.normal(3, 3, 6, 6)}, *flags)
    spans = {span["name"] for span in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}
    assert ("run items" in spans) == (head in INDEPENDENT)


@pytest.mark.parametrize("head", HEADS)
def test_every_batch_as_onnx_runtime(tmp_path, head):
    m, x, model = saved_model(tmp_path / "model.onnx", head)
    engine = saccade.Engine(tmp_path / "model.onnx", device="cpu", max_batch=9)
    for batch in (9, 1, 2, 5, 9):
        inputs = {x: m.normal(batch, 3, 6, 6)}
        (found,) = engine.run(inputs).values()
        np.testing.assert_allclose(found, *run_onnx_runtime(model, inputs), atol=1e-5)
