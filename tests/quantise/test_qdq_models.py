"""The QDQ models that calibration writes, as ONNX's checker and ONNX Runtime find them."""

import collections
import json
import re

import numpy as np
import onnx
import pytest
from cases import Maker, run_onnx_runtime
from float_networks import WIDTH, conv, convolutional, samples_for, save_with_samples, transformer
from onnx import TensorProto, numpy_helper

import saccade as library
from small_models import run_model


def quantise(folder, model, precision="int8", name="quantised.onnx", **options):
    path, samples = save_with_samples(folder, model)
    report = library.build(path, folder / name, "cpu", precision=precision, calibration=samples, **options)
    return report.calibration, onnx.load(folder / name) if name.endswith(".onnx") else folder / name


def outputs_of(model, samples):
    name = model.graph.input[0].name
    return np.float32([run_onnx_runtime(model, {name: sample[None]})[0] for sample in samples])


def error_of(found, expected):
    return np.sqrt(np.mean((found - expected) ** 2)) / expected.std()


def check(model):
    """The checker wants the outputs' types, which the seeded models leave open."""
    model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    output = model.graph.output[0].type.tensor_type
    if not output.HasField("shape"):
        output.shape.dim.extend([onnx.TensorShapeProto.Dimension()] * 4)
    onnx.checker.check_model(model, full_check=True)


@pytest.mark.parametrize(("precision", "most"), [("int8", 0.04), ("fp8", 0.08)])
@pytest.mark.parametrize("network", [convolutional, transformer])
def test_onnx_runtime_agrees_with_the_report_and_the_cpu(tmp_path, network, precision, most):
    model = network()
    report, quantised = quantise(tmp_path, model, precision, agreement=0)
    check(quantised)
    unseen = samples_for(model, 6, seed=2)
    exact, rounded = outputs_of(model, unseen), outputs_of(quantised, unseen)
    error = error_of(rounded, exact)
    assert 0.001 < error < most
    assert 1 - report.agreement == pytest.approx(error, rel=0.35)
    engine = library.Engine(tmp_path / "quantised.onnx", "cpu")
    ours = np.float32([next(iter(engine.run({engine.inputs[0].name: x[None]}).values())) for x in unseen])
    assert error_of(ours, rounded) < error / 2


def test_the_form_is_what_tensorrt_takes(tmp_path):
    report, model = quantise(tmp_path, convolutional(), agreement=0)
    assert collections.Counter(report.float_layers.values()) == {"too few channels": 1, "depthwise or grouped": 1}
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    makers = {node.output[0]: node for node in model.graph.node}
    rounds = lambda name: name in makers and makers[name].op_type == "DequantizeLinear"  # noqa: E731
    layers = [node for node in model.graph.node if node.op_type == "Conv" and rounds(node.input[1])]
    assert len(layers) == report.quantised_layers == 5
    for layer in layers:
        weights, scales, _ = (constants[name] for name in makers[layer.input[1]].input)
        assert rounds(layer.input[0])
        assert (weights.dtype, scales.shape) == (np.int8, weights.shape[:1])
    for node in model.graph.node:
        if node.op_type.endswith("uantizeLinear"):
            assert constants[node.input[2]].dtype == np.int8
            assert not constants[node.input[2]].any()
        if node.op_type == "Concat":
            assert len({float(constants[makers[name].input[1]]) for name in node.input}) == 1
        assert node.op_type != "BatchNormalization"


def test_rounding_by_the_inputs_beats_rounding_to_the_nearest(tmp_path):
    m = Maker()
    model = m.model(conv(m, m.Add(m.AveragePool(m.input(1, WIDTH, 12, 12), kernel_shape=[3, 3]), 2.0), WIDTH, 16, 3))
    _, quantised = quantise(tmp_path, model, "fp8", agreement=0)
    (layer,) = (node for node in quantised.graph.node if node.op_type == "Conv")
    weights, bias = (numpy_helper.to_array(tensor) for tensor in model.graph.initializer[1:])
    scales = np.abs(weights).max(axis=(1, 2, 3), keepdims=True) / 448
    nearest = (weights / scales).astype(onnx.helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN))
    plain = onnx.ModelProto.FromString(model.SerializeToString())
    plain.graph.initializer[1].CopyFrom(
        numpy_helper.from_array(np.float32(nearest) * scales, model.graph.initializer[1].name)
    )
    # Only the weights are compared, so the layer reads its input unrounded.
    makers = {node.output[0]: node for node in quantised.graph.node}
    layer.input[0] = makers[makers[layer.input[0]].input[0]].input[0]
    unseen = samples_for(model, 4, seed=2)
    exact = outputs_of(model, unseen)
    assert bias.any()
    assert error_of(outputs_of(quantised, unseen), exact) < 0.5 * error_of(outputs_of(plain, unseen), exact)


def test_weak_channels_get_their_share_of_the_steps(tmp_path):
    report, _ = quantise(tmp_path, transformer(gains=60), agreement=0)
    assert report.agreement > 0.96


def test_only_the_sensitive_layer_stays_in_floats(tmp_path):
    """One layer's input has a large offset that it takes off again, which leaves few steps for the signal."""
    m = Maker()
    x = conv(m, m.input(1, WIDTH, 8, 8), WIDTH, WIDTH)
    weights = m.normal(WIDTH, WIDTH, 1, 1, scale=0.2)
    delicate = m.Conv(m.Add(x, 300.0), weights, -300 * weights.sum(axis=(1, 2, 3)))
    model = m.model(conv(m, m.Relu(conv(m, m.Relu(delicate), WIDTH, WIDTH)), WIDTH, 8))
    report, quantised = quantise(tmp_path, model)
    assert (report.float_layers, report.quantised_layers) == ({delicate: "sensitive"}, 3)
    unseen = samples_for(model, 4, seed=2)
    assert error_of(outputs_of(quantised, unseen), outputs_of(model, unseen)) < 1 - report.wanted_agreement
    with pytest.raises(library.Error, match="cannot be quantised"):
        quantise(tmp_path, model, agreement=0.99999)


@pytest.mark.parametrize("precision", ["int8", "fp8"])
@pytest.mark.parametrize("opset", [7, 9, 10, 12])
def test_old_opsets_keep_their_meaning(tmp_path, opset, precision):
    m = Maker(opset)

    def old(last, operator, x, **values):
        """Up to that opset the values are attributes, and then inputs."""
        return getattr(m, operator)(x, **values) if opset <= last else getattr(m, operator)(x, *values.values())

    y = conv(m, m.input(1, WIDTH, 6, 6), WIDTH, 8)
    y = old(10, "Pad", old(10, "Clip", y, min=-3.0, max=2.0), pads=[0, 0, 1, 0, 0, 0, 0, 1])
    y = old(9, "Slice", m.Dropout(y), starts=[1], ends=[7], axes=[2])
    if opset <= 10:
        y = old(8, "Upsample" if opset < 10 else "Resize", y, scales=[1.0, 1.0, 2.0, 1.5])
    first, second = m.Split(y, axis=1, outputs=2)
    third, _ = m.Split(second, axis=1, split=[1, 3], outputs=2)
    mean = m.Unsqueeze(m.ReduceMean(m.Squeeze(third, axes=[1]), axes=[1]), axes=[1])
    model = m.model(m.Add(m.Add(m.Mul(m.Softmax(first), 100.0), mean), m.ReduceSum(second, axes=[1])))
    _, quantised = quantise(tmp_path, model, precision, agreement=0)
    check(quantised)
    unseen = samples_for(model, 2, seed=2)
    assert error_of(outputs_of(quantised, unseen), outputs_of(model, unseen)) < 0.1


def test_a_dead_channel_keeps_its_bias_where_that_becomes_an_integer(tmp_path):
    m = Maker()
    weights = m.normal(WIDTH, WIDTH, 1, 1, scale=0.2)
    weights[:8] *= 1e-12
    model = m.model(conv(m, m.Conv(m.input(1, WIDTH, 4, 4), weights, m.normal(WIDTH) + 2), WIDTH, 8))
    _, quantised = quantise(tmp_path, model, agreement=0)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in quantised.graph.initializer}
    scales = {
        node.output[0]: constants[node.input[1]] for node in quantised.graph.node if node.op_type == "DequantizeLinear"
    }
    x, filters, bias = next(node.input for node in quantised.graph.node if node.op_type == "Conv")
    assert np.abs(constants[bias] / scales[x] / scales[filters]).max() < 2**31


def test_a_float_engine_keeps_its_sizes_and_batch(tmp_path):
    model = convolutional()
    path, samples = save_with_samples(tmp_path, model)
    for axis in (0, 2, 3):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"size{axis}"
    onnx.save(model, path)
    library.build(
        path, tmp_path / "floats.engine", "cpu", max_batch=3, shapes={model.graph.input[0].name: (1, 3, 16, 16)}
    )
    report = library.build(
        tmp_path / "floats.engine", tmp_path / "int8.engine", "cpu", precision="int8", calibration=samples
    )
    engine = library.Engine(tmp_path / "int8.engine", "cpu")
    assert (report.precision, engine.max_batch, engine.inputs[0].shape) == ("int8", 3, (1, 3, 16, 16))


def test_a_model_in_float16(tmp_path):
    model = convolutional()
    half = onnx.ModelProto.FromString(model.SerializeToString())
    for tensor in half.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name))
    for port in (half.graph.input[0], half.graph.output[0]):
        port.type.tensor_type.elem_type = TensorProto.FLOAT16
    report, quantised = quantise(tmp_path, half, agreement=0)
    unseen = samples_for(model, 2, seed=2)
    assert report.quantised_layers == 5
    assert error_of(outputs_of(quantised, np.float16(unseen)), outputs_of(model, unseen)) < 0.04


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_an_engine_holds_its_scales(saccade, cuda_env, tmp_path, precision):
    """One that was built for the CPU runs on a GPU without the samples, and gives its QDQ model back."""
    model = transformer() if precision == "fp8" else convolutional()
    _, engine = quantise(tmp_path, model, precision, "model.engine", agreement=0)
    for name in ("model.onnx", "samples.npy"):
        (tmp_path / name).unlink()
    saccade("build", engine, "-o", tmp_path / "back.onnx", "--device", "cpu")
    x = samples_for(model, 1, seed=2)
    found, result = run_model(saccade, tmp_path, engine, {model.graph.input[0].name: x}, env=cuda_env)
    assert re.search(f"running on cuda:0 .* in fp16, quantised to {precision}", result.stderr)
    rounded = outputs_of(onnx.load(tmp_path / "back.onnx"), x)
    assert error_of(*found.values(), rounded) < error_of(rounded, outputs_of(model, x))
    assert precision in saccade("inspect", engine).stdout
    timed = saccade("bench", engine, "--device", "cpu", "--runs", 1, "--json").stdout
    assert json.loads(timed)["quantised"] == precision
