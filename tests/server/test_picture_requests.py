"""A picture's bytes in, the command's JSON out."""

import io
import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from serving import serve

from small_models import brightness_detector, colour_classifier
from task_models import answering


def encoded(picture, kind="PNG"):
    picture.save(file := io.BytesIO(), kind)
    return file.getvalue()


def of_the_command(saccade, task, picture, model, *flags, **options):
    return json.loads(saccade(task, picture, "-m", model, "--json", "-", *flags, **options).stdout) | {"source": "-"}


def test_each_model_does_its_own_task(saccade, device, tmp_path):
    models = {
        "classify": colour_classifier(tmp_path / "colours.onnx"),
        "detect": brightness_detector(tmp_path / "b.onnx"),
    }
    picture = tmp_path / "picture.png"
    Image.new("RGB", (96, 64), (250, 240, 200)).save(picture)
    with serve(*models.values(), *device.flags, "--batch", 1, env=device.env) as server:
        for task, model in models.items():
            expected = of_the_command(saccade, task, picture, model, *device.flags, env=device.env)
            assert server.infer(model.stem, picture.read_bytes()) == expected
            assert expected["classes" if task == "classify" else "objects"]


def test_on_the_cpu_a_lone_request_gets_all_cores(tmp_path, shared):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    picture = (shared / "data/media/group.jpg").read_bytes()
    with serve(shared / "models/yolox_nano.onnx", "--device", "cpu", "--trace", tmp_path / "trace.json") as server:
        with ThreadPoolExecutor(8) as clients:
            replies = list(clients.map(lambda _: server.infer("yolox_nano", picture), range(40)))
        replies += [server.infer("yolox_nano", picture) for _ in range(8)]
    boxes = np.array([[found["box"] for found in reply["objects"]] for reply in replies])
    assert boxes.size and np.ptp(boxes, axis=0).max() < 0.02
    spans = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    runs = sorted((span for span in spans if span["name"] == "run"), key=lambda span: span["ts"])
    are_alone = ["all cores" in str(span) for span in runs]
    assert all(are_alone[-4:]) and not all(are_alone)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(colour_classifier(tmp_path_factory.mktemp("models") / "colours.onnx"), "--device", "cpu") as server:
        yield server


def test_clients_at_once_with_broken_pictures_among_them(server):
    def ask(number):
        picture = encoded(Image.new("RGB", (20 + number, 30), tuple(255 * np.eye(3, dtype=int)[number % 3])))
        if number % 5 == 0:
            assert "the request's body" in server.infer("colours", picture[:50], status=400)["error"]
            return
        found = server.infer("colours", picture, query=f"?max_results={1 + number % 2}&score=0")
        assert (found["width"], found["classes"][0]["class"]) == (20 + number, number % 3)
        assert len(found["classes"]) == 1 + number % 2

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(ask, range(100)))
    assert server.metric("batched_requests_total", input="picture") == 80


def test_the_gpus_engines_decode_the_jpegs_of_many_clients(cuda_env, tmp_path):
    def ask(number):
        picture = encoded(Image.new("RGB", (70 + number, 80), tuple(255 * np.eye(3, dtype=int)[number % 3])), "JPEG")
        if number % 5 == 0:
            assert "truncated" in server.infer("colours", picture[:-30], status=400)["error"]
            return
        found = server.infer("colours", picture)
        assert (found["width"], found["classes"][0]["class"]) == (70 + number, number % 3)

    flags = "--device", "cuda", "--batch", 2, "--trace", tmp_path / "trace.json"
    env = cuda_env | {"SACCADE_EMULATOR_RUN_TIMED": "1"}
    with serve(colour_classifier(tmp_path / "colours.onnx"), *flags, env=env) as server, ThreadPoolExecutor(10) as pool:
        list(pool.map(ask, range(30)))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(int(event["args"]["detail"]) for event in events if event["name"] == "nvJPEG") == 24


def test_a_low_threshold_waits_for_no_compiler(cuda_env, tmp_path):
    """Among so many candidates it takes other kernels for NMS."""
    head = np.zeros((1, 6, 2100), np.float32)
    head[0, :5, 0] = 50, 50, 20, 20, 0.01
    model = answering(tmp_path / "crowded.onnx", {"head": head}, (1, 3, 320, 320))
    picture, kernels = encoded(Image.new("RGB", (320, 320))), tmp_path / "cache/kernels"
    env = cuda_env | {"SACCADE_CACHE": str(kernels.parent)}
    with serve(model, "--device", "cuda", "--batch", 1, env=env) as server:
        assert server.infer("crowded", picture)["objects"] == []
        compiled = set(kernels.iterdir())
        assert len(server.infer("crowded", picture, query="?score=0.001")["objects"]) == 1
        assert compiled and set(kernels.iterdir()) == compiled


def test_too_many_pixels(server):
    before = server.resident_bytes()
    assert "pixels" in server.infer("colours", encoded(Image.new("1", (9000, 9000))), status=413)["error"]
    assert server.resident_bytes() - before < 50e6


@pytest.mark.parametrize(
    ("query", "cause"),
    [("?score=high", "must be a number"), ("?score=7", "score"), ("?file=a.jpg", "no parameter 'file'")],
)
def test_bad_thresholds(server, query, cause):
    assert cause in server.infer("colours", encoded(Image.new("RGB", (9, 9))), status=400, query=query)["error"]


def test_a_path_is_no_picture(server, tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    assert "the request's body" in server.infer("colours", bytes(tmp_path / "a.png"), status=400)["error"]
    error = server.infer("colours", b"--", {"Content-Type": "multipart/form-data; boundary=a"}, status=400)["error"]
    assert "--data-binary" in error


def test_trained_models(saccade, shared):
    picture, people = shared / "data/media/tennis.jpg", shared / "models/yolov8n_pose.onnx"
    with serve(shared / "models/yolox_nano.onnx", people, "--device", "cpu", "--classes", "person") as server:
        ours = server.infer("yolox_nano", picture.read_bytes())["objects"]
        flags = "--device", "cpu", "--classes", "person"
        theirs = of_the_command(saccade, "detect", picture, shared / "models/yolox_nano.onnx", *flags)["objects"]
        assert len(ours) == len(theirs) >= 4
        np.testing.assert_allclose([item["box"] for item in ours], [item["box"] for item in theirs], atol=0.2)
        assert len(server.infer("yolox_nano", picture.read_bytes(), query="?max_results=1")["objects"]) == 1
        assert len(server.infer("yolov8n_pose", picture.read_bytes())["people"][0]["keypoints"]) == 17
