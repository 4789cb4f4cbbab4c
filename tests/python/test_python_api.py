"""The package's engine and tasks, with every kind of array."""

import functools
import gc
import io
import json
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import frameworks
import saccade
import small_models
from small_models import FLOAT, node, noise, oracle, port, save_model


@pytest.fixture(params=frameworks.ALL)
def framework(request):
    return frameworks.framework_named(request.param)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    ports = [port("x", FLOAT, [1, 3])], [port("y", FLOAT, [1, 3])]
    return {
        "double": save_model(folder / "m.onnx", [node("Mul", ["x", "two"], ["y"])], *ports, {"two": np.float32(2)}),
        "convolution": small_models.convolution(folder / "convolution.onnx"),
        "suppression": small_models.suppression(folder / "suppression.onnx"),
        "detector": small_models.brightness_detector(folder / "detector.onnx"),
        "classifier": small_models.colour_classifier(folder / "classifier.onnx"),
    }


@functools.cache
def doubler(model, device):
    return saccade.Engine(model, device, precision="fp32", max_batch=3)


@functools.cache
def suppressor(model, device):
    return saccade.Engine(model, device, precision="fp32", shapes={"boxes": (1, 3, 4), "scores": (1, 1, 3)})


@functools.cache
def classifier(model, device):
    return saccade.Classifier(model, device, precision="fp32")


def test_on_the_emulator(run_program, emulator_env):
    frameworks.rerun_on_emulator(run_program, emulator_env, __file__)


def test_an_engine_answers_in_kind_for_any_layout(models, framework):
    engine = doubler(models["double"], framework.device)
    wide = noise(6, 6)
    views = wide[:1, :3], wide[:3, ::2], wide[1:3, 1:4], wide.T[:3, :3], wide[2::-1, :2:-1], wide.ravel()[None, 1:4]
    given = [*views, np.broadcast_to(wide[0, :3], (2, 3)), np.float64(wide[:3, :3]), np.float16(wide[:2, :3])]
    arrays = [framework.array_of(x) for x in given]
    results = [engine.run({"x": array}) for array in arrays]
    for x, array, result in zip(given, arrays, results, strict=True):
        assert list(result) == ["y"]
        assert type(result["y"]) is type(array)
        assert result["y"].__dlpack_device__() == array.__dlpack_device__()
        np.testing.assert_array_equal(framework.numpy_of(result["y"]), 2 * np.float32(x), strict=True)


def test_an_engine_on_any_device_takes_host_arrays(models, framework):
    engine = doubler(models["double"], framework.device)
    x = noise(2, 3)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(2, 3)
    for given in x, x.tolist(), x.astype(">f4"), unaligned:
        np.testing.assert_array_equal(engine.run({"x": given})["y"], 2 * x, strict=True)


@pytest.mark.parametrize("scores", [[0.9, 0.8, 0.7], [0.01] * 3])
def test_outputs_whose_size_depends_on_the_data(models, framework, scores):
    boxes = np.float32([[[0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]]])
    inputs = {"boxes": boxes, "scores": np.float32([[scores]])}
    engine = suppressor(models["suppression"], framework.device)
    found = engine.run({name: framework.array_of(array) for name, array in inputs.items()})
    for name, expected in oracle(models["suppression"], inputs).items():
        np.testing.assert_array_equal(framework.numpy_of(found[name]), expected, strict=True)


def test_an_engine_describes_itself_and_agrees_with_onnx_runtime(models):
    engine = saccade.Engine(models["convolution"], "cpu", max_batch=4, shapes={"x": (1, 3, 6, 8)})
    assert engine.inputs == (saccade.TensorInfo("x", "float32", (1, 3, 6, 8), batched=True),)
    assert [(info.name, info.shape) for info in engine.outputs] == [("head/map", (1, 5, 6, 8)), ("mean", (1, 5))]
    assert (engine.device, engine.precision, engine.max_batch) == ("cpu", "fp32", 4)
    inputs = {"x": noise(3, 3, 6, 8)}
    found = engine.run(inputs)
    del engine
    gc.collect()
    for name, expected in oracle(models["convolution"], inputs).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-4)


def test_without_shapes_an_engine_follows_its_inputs(models):
    engine = saccade.Engine(models["convolution"], "cpu")
    assert engine.inputs[0].shape == (-1, 3, -1, -1)
    for shape in (2, 3, 4, 5), (1, 3, 4, 5), (1, 3, 6, 2), (2, 3, 4, 5):
        inputs = {"x": noise(*shape)}
        expected = oracle(models["convolution"], inputs)["head/map"]
        np.testing.assert_allclose(engine.run(inputs)["head/map"], expected, atol=1e-4, strict=True)
    with pytest.raises(saccade.Error, match=r"\[\?,3,\?,\?\], not \[1,4,5,5\]"):
        engine.run({"x": noise(1, 4, 5, 5)})

    fixed = saccade.Engine(models["double"], "cpu")
    assert fixed.outputs[0].shape == (1, 3)
    for batch in 1, 5:
        np.testing.assert_array_equal(fixed.run({"x": noise(batch, 3)})["y"], 2 * noise(batch, 3))

    no_boxes = {"boxes": np.zeros((1, 0, 4)), "scores": np.zeros((1, 1, 0))}
    assert saccade.Engine(models["suppression"], "cpu").run(no_boxes)["rows"].shape == (0, 3)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({"image": noise(1, 3)}, saccade.Error, r"inputs are \['x'\], not \['image'\]"),
        ({"x": noise(1, 4)}, saccade.Error, r"'x' has the shape \[1,3\] to \[3,3\], not \[1,4\]"),
        ({"x": noise(0, 3)}, saccade.Error, r"not \[0,3\]"),
        ({"x": np.ones((1, 3), np.uint8)}, saccade.Error, "'x' is float32, not uint8"),
        ({"x": np.ones((1, 3), complex)}, TypeError, "'x' must hold"),
        ({"x": None}, TypeError, "'x' is not an array"),
        (noise(1, 3), TypeError, "takes a dict"),
    ],
)
def test_bad_inputs_are_refused_and_leave_the_engine_usable(models, inputs, error, message):
    engine = doubler(models["double"], "cpu")
    with pytest.raises(error, match=message):
        engine.run(inputs)
    assert engine.run({"x": [[1.0, 2, 3]]})["y"].tolist() == [[2, 4, 6]]


def test_bad_models_and_options_are_refused(models, tmp_path):
    for make, message in [
        (lambda: saccade.Engine(tmp_path / "caf\udce9.onnx"), r"caf.\.onnx"),
        (lambda: saccade.Engine(models["double"], "tpu"), "tpu"),
        (lambda: saccade.Engine(models["double"], precision="fp4"), "fp32, int8 or fp8, not 'fp4'"),
        (lambda: saccade.Detector(models["detector"], "cpu", scroe=0.5), 'unknown key "scroe"'),
        (lambda: saccade.Pose(small_models.colour_classifier(tmp_path / "c.onnx"), "cpu"), "classifier"),
    ]:
        with pytest.raises(saccade.Error, match=message):
            make()


def test_threads_share_an_engine_and_a_task(models, framework):
    engine, classify = doubler(models["double"], framework.device), classifier(models["classifier"], framework.device)

    def work(seed):
        x = noise(1 + seed % 3, 3, seed=seed)
        np.testing.assert_array_equal(framework.numpy_of(engine.run({"x": framework.array_of(x)})["y"]), 2 * x)
        picture = np.zeros((8, 8, 3), np.uint8)
        picture[..., seed % 3] = 255
        assert classify(framework.array_of(picture))[0].class_index == seed % 3

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))


@pytest.mark.parametrize("kind", ["engine", "task"])
def test_other_threads_run_meanwhile(models, kind):
    if kind == "engine":
        engine = saccade.Engine(models["convolution"], "cpu", shapes={"x": (1, 3, 512, 512)})
        call = functools.partial(engine.run, {"x": noise(1, 3, 512, 512)})
    else:
        call = functools.partial(classifier(models["classifier"], "cpu"), np.zeros((8, 8, 3), np.uint8))
    call()
    go, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So that only a call that lets go of the GIL lets the thread go on.
    try:
        thread.start()
        go.set()
        deadline = time.monotonic() + 10
        while not ran and time.monotonic() < deadline:
            call()
        assert ran
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def colour_scores(pixel):
    """What the classifier gives for a picture of one colour."""
    exponentials = np.exp(4 * np.asarray(pixel) / 255)
    return exponentials / exponentials.sum()


def test_pictures_of_any_layout(models, framework):
    classify = classifier(models["classifier"], framework.device)
    rgba = np.zeros((24, 20, 4), np.uint8)
    rgba[2:22, 2:18] = 200, 100, 30, 0
    rgb, planes = rgba[..., :3].copy(), rgba[..., :3].transpose(2, 0, 1).copy()
    bgr = rgb[..., ::-1].copy()
    inside = np.s_[2:22, 2:18]
    views = [rgb[inside].copy(), rgb[inside], rgba[inside], rgba[inside][..., :3], bgr[inside][..., ::-1]]
    views += [rgb[inside][::-1], rgb[inside][::2, ::2], planes.transpose(1, 2, 0)[inside]]
    cases = [(view, False) for view in views] + [(bgr[inside], True), (rgb[inside][..., ::-1], True)]
    if hasattr(framework.array_of(planes), "shape"):
        cases.append((planes[:, 2:22, 2:18], False))
    for view, is_bgr in cases:
        classes = classify(framework.array_of(view), bgr=is_bgr)
        assert classes.labels == ["red", 'gr"een', "blå"]
        np.testing.assert_allclose(classes.scores, colour_scores([200, 100, 30]), atol=1e-4)
        assert (classes[:0].draw() == [200, 100, 30]).all()
    grey = classify(framework.array_of(rgb[inside][..., 0]))
    np.testing.assert_allclose(grey.scores, 1 / 3, atol=1e-4)
    assert (grey[:0].draw() == 200).all()
    luma, chroma = np.full((3, 5), 122, np.uint8), np.tile(np.uint8([184, 76]), (2, 3, 1))
    yuv = classify(saccade.Yuv((framework.array_of(luma), framework.array_of(chroma)), "nv21", "bt601-full"))
    np.testing.assert_allclose(yuv.scores, colour_scores([201, 100, 30]), atol=1e-4)
    assert (yuv[:0].draw() == [201, 100, 30]).all()


def test_a_transparent_array_lies_on_white_as_in_pillow(models, framework):
    rgba = np.random.default_rng(0).integers(0, 256, (24, 20, 4), np.uint8)
    if not hasattr(framework.array_of(rgba), "shape"):
        pytest.skip("a bare buffer has no arithmetic")
    classify = classifier(models["classifier"], framework.device)
    expected = Image.alpha_composite(Image.new("RGBA", (20, 24), "white"), Image.fromarray(rgba)).convert("RGB")
    for array in rgba, rgba.transpose(2, 0, 1):
        classes = classify(framework.array_of(array))
        np.testing.assert_allclose(classes[:0].draw(), expected, atol=1)
        np.testing.assert_allclose(classes.scores, classify(expected).scores, atol=1e-3)


def test_pictures_from_files_and_pil(models, tmp_path):
    classify = classifier(models["classifier"], "cpu")
    picture = Image.new("RGB", (9, 5), (255, 102, 0))
    picture.save(tmp_path / "a.png")
    np.testing.assert_array_equal(saccade.read_image(tmp_path / "a.png"), picture)
    for given in tmp_path / "a.png", str(tmp_path / "a.png"), picture, picture.convert("P"), picture.convert("CMYK"):
        np.testing.assert_allclose(classify(given, bgr=True).scores, colour_scores([255, 102, 0]), atol=1e-4)


@pytest.mark.parametrize(
    ("picture", "error", "message"),
    [
        (np.zeros((8, 8, 3)), saccade.Error, "uint8, not float64: scale it"),
        (np.zeros((0, 8, 3), np.uint8), saccade.Error, r"shape \[0,8,3\]"),
        (np.zeros((1, 8, 8, 3), np.uint8), saccade.Error, r"not \[1,8,8,3\]"),
        (np.zeros((8, 8, 2), np.uint8), saccade.Error, r"not \[8,8,2\]"),
        (Image.new("I;16", (8, 8)), saccade.Error, "mode I;16"),
        ("missing.jpg", saccade.Error, r"missing\.jpg"),
        (None, TypeError, "is None"),
    ],
)
def test_bad_pictures_are_refused(models, picture, error, message):
    with pytest.raises(error, match=message):
        classifier(models["classifier"], "cpu")(picture)


@pytest.mark.parametrize("framework", frameworks.CUDA, indirect=True)
def test_arrays_on_two_devices_are_refused(models, framework):
    engine = suppressor(models["suppression"], framework.device)
    with pytest.raises(saccade.Error, match="'scores' is on cpu, and the arrays before it are on cuda:0"):
        engine.run({"boxes": framework.array_of(noise(1, 3, 4)), "scores": noise(1, 1, 3)})
    with pytest.raises(saccade.Error, match="'scores' is on cuda:0, and the arrays before it are on cpu"):
        engine.run({"boxes": noise(1, 3, 4), "scores": framework.array_of(noise(1, 1, 3))})


@pytest.mark.parametrize("framework", frameworks.CUDA, indirect=True)
def test_a_model_on_the_cpu_refuses_cuda_arrays(models, framework):
    with pytest.raises(saccade.Error, match="the input is on cuda:0, and the model on cpu"):
        doubler(models["double"], "cpu").run({"x": framework.array_of(noise(1, 3))})


def test_objects(models):
    picture = np.full((64, 128, 3), 204, np.uint8)
    objects = saccade.Detector(models["detector"], "cpu")(picture)
    assert list(objects) == [
        saccade.Object(0, "person", pytest.approx(0.8, abs=1e-4), pytest.approx((0, 0, 64, 32), abs=1e-3)),
        saccade.Object(1, "car", pytest.approx(0.4, abs=1e-4), pytest.approx((32, 32, 128, 64), abs=1e-3)),
    ]
    np.testing.assert_allclose(objects.boxes, [[0, 0, 64, 32], [32, 32, 128, 64]], atol=1e-3)
    assert objects[objects.class_indices == 1].labels == objects[1:].labels == [objects[-1].label] == ["car"]

    renamed = saccade.Detector(models["detector"], "cpu", score=np.float32(0.5), labels=["a, b", "c"], size=(32, 32))
    assert (renamed.labels, renamed(picture).labels) == (("a, b", "c"), ["a, b"])
    nothing = renamed(picture * 0)
    assert (len(nothing), nothing.boxes.shape, repr(nothing)) == (0, (0, 4), "Objects([])")


def test_assumptions_are_logged(tmp_path, caplog):
    model = small_models.colour_classifier(tmp_path / "c.onnx")
    model.with_suffix(".json").unlink()
    saccade.Classifier(model, "cpu")
    assert any(record.name == "saccade" and "assuming pixels as" in record.message for record in caplog.records)


@pytest.mark.parametrize(
    ("command", "task", "model"),
    [
        ("pose", saccade.Pose, "openpose_mobilenet_v2_small"),
        ("detect", saccade.Detector, "yolox_nano"),
        ("detect", saccade.Detector, None),
        ("classify", saccade.Classifier, None),
    ],
)
def test_results_and_drawings_are_the_commands(request, run_program, models, tmp_path, command, task, model):
    if model:
        shared = request.getfixturevalue("shared")
        model, picture = shared / f"models/{model}.onnx", shared / "data/media/tennis.jpg"
    else:
        model, picture = models[task.__name__.lower()], tmp_path / "in.png"
        Image.new("RGB", (160, 120), (250, 200, 150)).save(picture)
    flags = "--model", model, "--device", "cpu", "--json", "-", "--output", tmp_path / "theirs.png"
    *_, expected = json.loads(run_program("saccade", command, picture, *flags).stdout).values()

    pixels = saccade.read_image(picture)
    results = task(model, "cpu")(pixels)
    assert len(results) == len(expected) > 0
    np.testing.assert_allclose(results.scores, [item["score"] for item in expected], atol=1e-5)
    if command == "pose":
        np.testing.assert_allclose(results.keypoints, [item["keypoints"] for item in expected], atol=0.01)
        np.testing.assert_array_equal(results[0].keypoints, results.keypoints[0])
        assert results[:0].keypoints.shape == (0, 18, 3)
    else:
        assert results.labels == [item["label"] for item in expected]

    results.save(tmp_path / "ours.png")
    drawing = np.asarray(Image.open(tmp_path / "theirs.png"))
    np.testing.assert_array_equal(Image.open(tmp_path / "ours.png"), drawing)
    np.testing.assert_array_equal(pixels, saccade.read_image(picture))
    shown = np.int16(Image.open(io.BytesIO(results._repr_jpeg_())))
    assert np.abs(shown - drawing).mean() < np.abs(shown - pixels).mean()


def test_operators_answer_in_kind_for_any_layout(framework):
    rows = np.float32([[0, 0, 10, 10, 1], [1, 1, 10, 10, 3], [20, 20, 30, 30, 2]])
    for table, expected in (rows, [1, 2]), (np.float64(rows), [1, 2]), (rows[:0], []):
        boxes, scores = framework.array_of(table[:, :4]), framework.array_of(table[:, 4])
        kept = saccade.ops.nms(boxes, scores, 0.5)
        assert (type(kept), kept.__dlpack_device__()) == (type(boxes), boxes.__dlpack_device__())
        np.testing.assert_array_equal(framework.numpy_of(kept), np.int64(expected), strict=True)


@pytest.mark.parametrize("size", [(24, 20), (7, 50), (160, 100)])
def test_antialiased_preprocessing_is_pillows(framework, size):
    picture = np.random.default_rng(0).integers(0, 256, (75, 131, 3), np.uint8)
    found = saccade.ops.preprocess(framework.array_of(picture), size, channels_last=True, antialias=True)
    # Pillow rounds to bytes after each axis.
    np.testing.assert_allclose(
        framework.numpy_of(found)[0], Image.fromarray(picture).resize(size, Image.BILINEAR), atol=1.1
    )


def test_dense_host_arrays_are_not_copied(models):
    x, picture = noise(1, 3, 256, 256), np.zeros((600, 600, 3), np.uint8)
    engine = saccade.Engine(models["convolution"], "cpu", shapes={"x": x.shape})
    classify = saccade.Classifier(models["classifier"], "cpu", keep_pictures=False)

    def bytes_taken(call, *arguments):
        tracemalloc.start()
        call(*arguments)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    results = x.nbytes * 5 / 3
    assert bytes_taken(engine.run, {"x": x}) < results + 10_000 < bytes_taken(engine.run, {"x": x[..., ::-1]})
    for view in picture, picture[9:500, 9:500], picture[..., ::-1]:
        assert bytes_taken(classify, view) < 10_000 < bytes_taken(classify, view[:, ::2])


def test_pytorchs_own_kinds_of_tensor():
    torch = pytest.importorskip("torch")
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10]], requires_grad=True)
    scores = torch.tensor([1.0, 2])
    with torch.inference_mode():
        assert saccade.ops.nms(boxes, scores, 0.5).tolist() == [1]
    kept = saccade.ops.nms(torch.nn.Parameter(boxes).bfloat16(), scores.numpy(), 0.5)
    assert kept.tolist() == [1] and not kept.is_inference()
    assert saccade.ops.nms(boxes, scores._neg_view(), 0.5).tolist() == [0]
    assert isinstance(saccade.ops.nms(boxes.detach().numpy(), scores, 0.5), np.ndarray)
