"""What other tools have quantised runs on the integer tensor cores with no flags, and agrees with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from cases import Case, Maker, Runner, run_onnx_runtime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from PIL import Image

from layers import conv, silu


def float_network(m):
    """One of each kind of layer that ONNX Runtime has a quantised operator for."""
    x = m.Relu(conv(m, m.input(2, 3, 33, 35), 3, 32, 5, strides=[2, 2]))
    x = m.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = m.Add(x, conv(m, silu(m, conv(m, x, 32, 24, 3)), 24, 32))
    side = m.LeakyRelu(conv(m, conv(m, x, 32, 32, 3, group=32), 32, 64, 3, group=2), alpha=0.1)
    # A quarter of the means of four codes would be halves, which a float's last digit rounds either way.
    x = conv(m, m.AveragePool(m.Concat(x, side, axis=1), kernel_shape=[3, 3]), 96, 40)
    logits = m.Gemm(m.Flatten(m.GlobalAveragePool(x)), m.normal(10, 40, scale=0.2), m.normal(10), transB=1)
    return x, m.Softmax(logits)


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.samples = iter([inputs])

    def get_next(self):
        return next(self.samples, None)


def quantised_case(folder, **options):
    m = Maker(17)
    onnx.save(onnx.shape_inference.infer_shapes(m.model(*float_network(m))), folder / "float.onnx")
    quantization.quantize_static(folder / "float.onnx", folder / "quantised.onnx", OneSample(m.inputs), **options)
    model = onnx.load(folder / "quantised.onnx")
    return Case("foreign", model, list(m.inputs.values()), run_onnx_runtime(model, m.inputs))


SYMMETRIC = {"ActivationSymmetric": True, "AddQDQPairToWeight": True, "DedicatedQDQPair": True, "QuantizeBias": False}
OPTIONS = {
    "signed": {"per_channel": True},
    "unsigned_weights": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    "for_tensorrt": {"per_channel": True, "extra_options": SYMMETRIC},
    # Without VNNI, ONNX Runtime's own sums saturate unless the weights have seven bits.
    "operators": {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8, "reduce_range": True},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_models_from_onnx_runtimes_quantiser(run_program, tmp_path, cuda_env, name):
    case = quantised_case(tmp_path, **OPTIONS[name])
    (outcome,) = Runner(run_program, tmp_path, "cuda", "fp16", cuda_env).run([case])
    assert not outcome.refusal + outcome.failure
    for actual, expected in zip(outcome.outputs, case.expected, strict=True):
        # A float's last digit may move a rounding, and that a few after it.
        steps = np.abs(actual - expected) / np.diff(np.unique(expected)).min()
        assert steps.max() < 2.5
        assert steps.mean() < 0.05 or steps.size < 100

    Runner(run_program, tmp_path, "optimised", "fp16").run_folders([tmp_path / case.name])
    steps = (tmp_path / case.name / "steps.txt").read_text().splitlines()
    gemms = [step for step in steps if "conv" in step or "matmul" in step]
    assert len(gemms) == 6
    assert all("int8" in gemm for gemm in gemms)


@pytest.mark.gpu
def test_a_model_from_tflite_is_as_close_to_onnx_runtime_as_that_is_to_itself(run_program, tmp_path, shared):
    """Over a hundred layers, one rounding that goes the other way soon moves many."""
    path = shared / "models/yolo26n_pose_256_int8.onnx"
    model = onnx.load(path)
    in_integers = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    cases, gaps = [], []
    for picture in sorted((shared / "data/coco/images").iterdir())[:8]:
        pixels = np.asarray(Image.open(picture).convert("RGB").resize((256, 256)), np.float32)
        inputs = {model.graph.input[0].name: np.ascontiguousarray(pixels.transpose(2, 0, 1)[None] / 255)}
        cases.append(Case(picture.stem, model, list(inputs.values()), run_onnx_runtime(model, inputs)))
        gaps.append(np.abs(in_integers.run(None, inputs)[0] - cases[-1].expected[0]).mean())
    outcomes = Runner(run_program, tmp_path, "cuda", "fp16").run(cases)
    ours = [np.abs(got.outputs[0] - case.expected[0]).mean() for case, got in zip(cases, outcomes, strict=True)]
    print(f"mean difference from ONNX Runtime's float path: ours {np.mean(ours):.2e}, its own {np.mean(gaps):.2e}")
    assert np.mean(ours) < 1.25 * np.mean(gaps)
