"""`pose`, `detect` and `classify` on .axmodel files."""

import json

import cv2
import numpy as np
import pytest
from axmodels import Group, Input, Output, Tensor, compile, write

from task_models import Commands, assert_boxes, assert_people, semi_planar
from yolo_models import Yolo, blocks, yolox_heads

PICTURE = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
AS_BYTES = "--fit", "stretch", "--quantisation", "y=1,0"
NHWC = 0, 2, 3, 1


@pytest.fixture
def on_npu(npu, tmp_path):
    return Commands(npu.saccade, tmp_path, "axera", {})


def echoing(path, shape, colour=None, layout="NHWC", dtype="uint8", result=None, **options):
    """A classifier whose scores are the bytes of its input."""
    result = result or dtype
    count = np.prod(shape[1:]) * np.dtype(dtype).itemsize // np.dtype(result).itemsize
    group = Group([Tensor("x", dtype, shape, layout, colour)], [Tensor("y", result, (shape[0], int(count)))])
    return write(path, group, **options)


@pytest.mark.parametrize(
    ("colour", "layout", "expected"),
    [
        ("RGB", "NHWC", PICTURE),
        ("BGR", "NHWC", PICTURE[..., ::-1]),
        ("BGR", "NCHW", PICTURE.transpose(2, 0, 1)[::-1]),
        ("GRAY", "NHWC", cv2.cvtColor(PICTURE, cv2.COLOR_RGB2GRAY)[..., None]),
        ("NV12", "NHWC", semi_planar(PICTURE, "nv12").reshape(6, 6, 1)),
        ("NV21", "NHWC", semi_planar(PICTURE, "nv21").reshape(6, 6, 1)),
    ],
)
def test_a_model_gets_its_own_colour_space_and_layout(on_npu, tmp_path, colour, layout, expected):
    model = echoing(tmp_path / "m.axmodel", (1, *expected.shape), colour, layout)
    np.testing.assert_allclose(on_npu.fed(model, *AS_BYTES, picture=PICTURE), expected.ravel(), atol=1)


def test_a_picture_three_rows_high_goes_by_the_recorded_layout(on_npu, tmp_path):
    model = echoing(tmp_path / "m.axmodel", (1, 3, 6, 3), "RGB")
    np.testing.assert_array_equal(on_npu.fed(model, *AS_BYTES, picture=PICTURE[:3]), PICTURE[:3].ravel())


@pytest.mark.parametrize("batches", [(1, 2, 4), (4,)])
def test_a_model_compiled_for_batches(on_npu, tmp_path, batches):
    model = echoing(tmp_path / "m.axmodel", (4, 4, 6, 3), "RGB", batches=batches)
    np.testing.assert_array_equal(on_npu.fed(model, *AS_BYTES, picture=PICTURE), PICTURE.ravel())


def test_the_card_of_the_onnx_file_serves(on_npu, tmp_path):
    model = echoing(tmp_path / "m.axmodel", (1, 4, 6, 3), "BGR")
    (tmp_path / "m.json").write_text('{"channel_order": "rgb", "scale": "1/255", "mean": 0.5, "size": "640x640"}')
    np.testing.assert_array_equal(on_npu.fed(model, *AS_BYTES, picture=PICTURE), PICTURE.ravel())
    assert "is labelled BGR, but gets RGB" in on_npu.said
    (tmp_path / "m.axmodel.json").write_text('{"channel_order": "bgr"}')
    np.testing.assert_array_equal(on_npu.fed(model, *AS_BYTES, picture=PICTURE), PICTURE[..., ::-1].ravel())
    assert "labelled" not in on_npu.said


def test_a_float_input_must_say_who_normalises(on_npu, tmp_path):
    model = echoing(tmp_path / "m.axmodel", (1, 4, 6, 3), "RGB", dtype="float32")
    flags = "--fit", "stretch", "--scale", "0.5"
    assert "--normalisation outside or inside" in on_npu.refusal("classify", model, *flags)
    for where, scale in (("inside", 1), ("outside", 0.5)):
        fed = on_npu.fed(model, *flags, "--normalisation", where, picture=PICTURE)
        np.testing.assert_array_equal(fed, PICTURE.ravel() * scale)


@pytest.mark.parametrize(
    ("shape", "colour", "flags", "words"),
    [
        ((1, 4, 6, 4), "RGBA", (), "a model compiled for RGB, BGR, grey, NV12 or NV21"),
        ((1, 6, 6, 1), "NV12", ("--yuv", "nv21"), "is nv12, not nv21"),
        ((1, 6, 6, 1), None, (), "could be NV12, NV21 or grey"),
        ((1, 4, 6, 3), "RGB", ("--size", "8x8", "--quantisation", "y=1,0"), "fixed input size of 6x4"),
        ((1, 4, 6, 3), "RGB", (), "integers need --quantisation"),
        ((1, 4, 6, 3), "RGB", ("--quantisation", "z=1,0"), "has no output 'z'; it has 'y'"),
    ],
)
def test_refusals(on_npu, tmp_path, shape, colour, flags, words):
    assert words in on_npu.refusal("classify", echoing(tmp_path / "m.axmodel", shape, colour), *flags)


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -3), ("uint16", 40000), ("uint32", 1 << 31)])
def test_quantisation_in_the_card(on_npu, tmp_path, dtype, zero_point):
    model = echoing(tmp_path / "m.axmodel", (1, 4, 6, 3), "RGB", result=dtype)
    card = {"fit": "stretch", "quantisation": {"y": {"scale": 0.25, "zero_point": zero_point}}}
    (tmp_path / "m.axmodel.json").write_text(json.dumps(card))
    expected = (np.int64(PICTURE.ravel().view(dtype)) - zero_point) / 4
    np.testing.assert_allclose(on_npu.fed(model, picture=PICTURE), expected, rtol=1e-6)


def test_a_cut_pose_model_with_integer_outputs(on_npu, tmp_path):
    yolo = Yolo(tmp_path / "m.onnx", "yolov8-pose", classes=1)
    names = np.random.default_rng(0).permutation(np.ravel(yolo.heads)).tolist()
    outputs = {name: Output("int32", 2.0**-20, 7, NHWC) for name in names}
    model = compile(yolo.path, tmp_path / "m.axmodel", {"images": Input("RGB", std=255)}, outputs)
    scales = ",".join(f"{name}={2.0**-20},7" for name in names)
    yolo.assert_found(on_npu.run("pose", model, "--quantisation", scales, "--iou", 1, picture=blocks()), blocks())


def test_anchors_are_assumed_only_where_it_cannot_be_a_yolov7(on_npu, tmp_path):
    yolo = Yolo(tmp_path / "m.onnx", "yolov5", classes=80)
    ports = {"images": Input("RGB", std=255)}, {name: Output() for name in yolo.joined}
    small = compile(yolo.path, tmp_path / "small.axmodel", *ports)
    yolo.assert_found(on_npu.run("detect", small, "--iou", 1, picture=blocks()), blocks())
    large = compile(yolo.path, tmp_path / "large.axmodel", *ports, metadata={"weights": "0" * 37_000_000})
    assert "yolov5 or yolov7" in on_npu.refusal("detect", large)
    yolo.assert_found(on_npu.run("detect", large, "--anchors", "yolov5", "--iou", 1, picture=blocks()), blocks())


@pytest.fixture
def photograph(shared):
    """Runs a task on it. Gives the results, and what ONNX Runtime, OpenCV and NumPy found with the model `name`."""

    def run(npu, task, model, name, *flags):
        media = shared / "data/media"
        frame = json.loads(npu.saccade(task, media / "tennis.jpg", "--model", model, "--json", "-", *flags).stdout)
        assert npu.runs
        return frame, json.loads((media / "reference.json").read_text())["tennis.jpg"][name]

    return run


def test_the_boxes_of_a_photograph(either_npu, photograph, shared, tmp_path):
    """With no card, and no --device."""
    whole = shared / "models/yolox_nano.onnx"
    outputs = {name: Output(perm=NHWC) for name in reversed(yolox_heads(whole)[1])}
    model = compile(whole, tmp_path / "m.axmodel", {"images": Input("BGR")}, outputs)
    assert_boxes(*photograph(either_npu, "detect", model, "yolox_nano", "--score", 0.3))


def test_the_people_of_a_photograph(either_npu, photograph, shared, tmp_path):
    name = "openpose_mobilenet_v2_small"
    model = compile(shared / f"models/{name}.onnx", tmp_path / "m.axmodel", {"image": Input("BGR", size=(368, 544))})
    assert_people(*photograph(either_npu, "pose", model, name, "--fit", "stretch"))


@pytest.mark.parametrize("colour", ["NV12", "NV21"])
def test_a_photograph_as_yuv_with_outputs_of_8_bits(npu, photograph, shared, tmp_path, colour):
    whole = shared / "models/yolox_nano.onnx"
    heads = yolox_heads(whole)[1]
    outputs = {name: Output("uint8", 1 / 32 if k % 3 == 0 else 1 / 16, 128, NHWC) for k, name in enumerate(heads)}
    model = compile(whole, tmp_path / "m.axmodel", {"images": Input(colour, order="BGR")}, outputs)
    scales = {name: {"scale": how.scale, "zero_point": how.zero_point} for name, how in outputs.items()}
    (tmp_path / "m.axmodel.json").write_text(json.dumps({"quantisation": scales}))
    frame, expected = photograph(npu, "detect", model, "yolox_nano")
    sure = [item for item in expected if item["score"] > 0.5]
    assert len(sure) >= 3
    for item in sure:
        found = min(frame["objects"], key=lambda ours: np.abs(np.subtract(ours["box"], item["xyxy"])).max())
        assert found["class"] == item["cls"]
        assert found["score"] == pytest.approx(item["score"], abs=0.05)
        np.testing.assert_allclose(found["box"], item["xyxy"], atol=5)
