"""Pose on the crops of a detector's people."""

import json

import cv2
import numpy as np
import onnxruntime
import pytest
from PIL import Image

from stage_models import listing, spot_finder, spotted_people
from task_models import answering


def keypoints_of(people):
    return np.array([person["keypoints"] for person in people])


@pytest.mark.parametrize("batch", [1, 2], ids=["crops one by one", "crops in batches"])
@pytest.mark.parametrize(
    ("head", "count"), [("heat-maps", 0), ("heat-maps", 1), ("heat-maps", 37), ("heat-maps", 500), ("simcc", 3)]
)
def test_each_person_gets_their_own_keypoints(on_device, tmp_path, head, count, batch):
    picture, boxes, spots = spotted_people(count)
    detector = listing(tmp_path / "d.onnx", boxes, picture.shape[1::-1])
    flags = "--detector", detector, "--batch", batch
    people = on_device.run("pose", spot_finder(tmp_path / "p.onnx", head), *flags, picture=picture)
    assert len(people) == count
    assert [person["score"] for person in people] == sorted((person["score"] for person in people), reverse=True)
    for person in people:
        own = np.abs(np.subtract(boxes, person["box"])).sum(1).argmin()
        np.testing.assert_allclose(person["box"], boxes[own], atol=0.02)
        np.testing.assert_allclose(keypoints_of([person])[0, :, :2], spots[own], atol=0.8 if head == "simcc" else 0.2)


def test_a_crop_is_widened_and_padded_and_not_clipped(on_device, tmp_path):
    maps = np.zeros((1, 17, 64, 48), np.float32)
    maps[0, 0, 32, 24] = maps[0, 1, 16, 36] = 1
    maps[0, 2:, 40, 30] = 0.5
    pose = answering(tmp_path / "p.onnx", {"y": maps}, (1, 3, 256, 192))
    detector = listing(tmp_path / "d.onnx", [(0, 100, 100, 400)], (640, 480), [0.8])
    (person,) = on_device.run("pose", pose, "--detector", detector, picture=(640, 480))
    np.testing.assert_allclose(person["keypoints"][:2], [(50, 250, 1), (120.31, 156.25, 1)], atol=0.02)
    assert person["score"] == pytest.approx(0.8 * 9.5 / 17, abs=1e-4)


def test_only_people_with_an_area_are_cropped(on_device, tmp_path):
    picture, (box,), spots = spotted_people(1)
    boxes = [(10, 10, 10, 40), box, (60, 0, 90, 40), box]
    detector = listing(tmp_path / "d.onnx", boxes, (48, 48), classes=[0, 1, 0, 0])
    people = on_device.run("pose", spot_finder(tmp_path / "p.onnx"), "--detector", detector, picture=picture)
    np.testing.assert_allclose(keypoints_of(people)[..., :2], spots, atol=0.2)


def test_a_cascade_is_one_graph(on_gpu, tmp_path):
    picture, boxes, _ = spotted_people(3)
    detector = listing(tmp_path / "d.onnx", boxes, picture.shape[1::-1])
    on_gpu.env = on_gpu.env | {"SACCADE_EMULATOR_RUN_TIMED": "1"}
    on_gpu.run("pose", spot_finder(tmp_path / "p.onnx"), "--detector", detector, "--trace", "t.json", picture=picture)
    spans = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    names = [span["name"] for span in spans]
    assert (names.count("record graph"), names.count("upload"), names.count("pre-process")) == (1, 1, 0)


def test_one_photograph_builds_no_engine_for_batches(on_gpu, tmp_path):
    picture, boxes, _ = spotted_people(3)
    flags = spot_finder(tmp_path / "p.onnx"), "--detector", listing(tmp_path / "d.onnx", boxes, picture.shape[1::-1])
    on_gpu.env = on_gpu.env | {"SACCADE_EMULATOR_RUN_TIMED": "1"}
    on_gpu.run("pose", *flags, "--trace", "t.json", picture=picture)
    names = [span["name"] for span in json.loads((tmp_path / "t.json").read_text())["traceEvents"]]
    assert names.count("build engine") + names.count("restore engine") == 2


def test_the_crops_of_a_batch_go_back_to_their_pictures(saccade, device, tmp_path):
    expected = {}
    for seed in range(5):
        picture, _, expected[f"{seed}.png"] = spotted_people(4, seed)
        Image.fromarray(picture).save(tmp_path / f"{seed}.png")
    detector = listing(tmp_path / "d.onnx", spotted_people(4)[1], (96, 96))
    flags = "--model", spot_finder(tmp_path / "p.onnx"), "--detector", detector, "--batch", 4, "--json", "-"
    lines = saccade("pose", *expected, *flags, *device.flags, env=device.env, cwd=tmp_path).stdout.splitlines()
    assert len(lines) == len(expected)
    for frame in map(json.loads, lines):
        people = sorted(frame["people"], key=lambda person: (person["box"][1] // 48, person["box"][0]))
        np.testing.assert_allclose(keypoints_of(people)[..., :2], expected[frame["source"]], atol=0.3)


@pytest.mark.parametrize(("parts", "toe"), [(17, None), (26, 20), (133, 17)])
def test_body25_has_the_feet_of_any_model_that_has_them(on_cpu, tmp_path, parts, toe):
    across, down = np.zeros((1, parts, 384), np.float32), np.zeros((1, parts, 512), np.float32)
    across[0, range(parts), 60 + 2 * np.arange(parts)] = down[0, :, 200] = 0.9
    pose = answering(tmp_path / "p.onnx", {"simcc_x": across, "simcc_y": down}, (1, 3, 256, 192))
    flags = "--detector", listing(tmp_path / "d.onnx", [(100, 40, 400, 440)], (640, 480))
    own = keypoints_of(on_cpu.run("pose", pose, *flags, picture=(640, 480)))[0]
    body25 = keypoints_of(on_cpu.run("pose", pose, *flags, "--keypoints", "body25", picture=(640, 480)))[0]
    assert own.shape == (parts, 3)
    np.testing.assert_allclose(body25[[0, 2, 14]], own[[0, 6, 15]])
    np.testing.assert_allclose(body25[1], own[18] if parts == 26 else own[5:7].mean(0), atol=0.01)
    np.testing.assert_allclose(body25[19], own[toe] if toe else 0)
    if parts == 133:
        (person,) = on_cpu.run("pose", pose, *flags, "--hands", "--face", picture=(640, 480))
        np.testing.assert_allclose(person["face"] + person["left_hand"] + person["right_hand"], own[23:])


def test_a_detector_without_people_is_refused(on_cpu, tmp_path):
    detector = listing(tmp_path / "d.onnx", [(0, 0, 40, 40)], (96, 64))
    (tmp_path / "d.json").write_text('{"labels": ["cat", "dog"]}')
    assert "none of its classes is 'person'" in on_cpu.refusal(
        "pose", spot_finder(tmp_path / "p.onnx"), "--detector", detector
    )


def tinypose(shared):
    return "--model", shared / "models/tinypose_256x192.onnx", "--detector", shared / "models/yolox_nano.onnx"


@pytest.mark.too_large_to_emulate
def test_tinypose_agrees_with_opencv_and_onnx_runtime(saccade, shared, device):
    path = shared / "data/media/tennis.jpg"
    flags = "--precision", "fp32", "--peak", 0, "--json", "-", *device.flags
    person = json.loads(saccade("pose", path, *tinypose(shared), *flags, env=device.env).stdout)["people"][0]
    low, high = np.reshape(person["box"], (2, 2))
    scale = max((high - low) / (192, 256)) * 1.25
    corner = (low + high) / 2 - scale * np.array([96, 128])
    to_picture = np.column_stack([scale * np.eye(2), corner])
    crop = cv2.warpAffine(cv2.imread(str(path)), to_picture, (192, 256), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    image = np.float32((crop[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)
    maps = onnxruntime.InferenceSession(tinypose(shared)[1]).run(None, {"image": image[None]})[0][0].reshape(17, -1)
    found = keypoints_of([person])[0]
    np.testing.assert_allclose(found[:, 2], maps.max(1), atol=0.01)
    cells = np.column_stack(np.divmod(maps.argmax(1), 48)[::-1])
    np.testing.assert_allclose(found[:, :2], np.minimum(corner + 4 * scale * cells, (639, 426)), atol=4 * scale * 0.75)


@pytest.mark.too_large_to_emulate
def test_a_man_keeps_his_id_his_knees_and_his_sides(saccade, shared, device):
    video = shared / "data/media/one_person.mp4"
    lines = saccade("pose", video, *tinypose(shared), "--track", "--json", "-", *device.flags, env=device.env).stdout
    frames = [frame["people"] for frame in map(json.loads, lines.splitlines())]
    assert {person["id"] for people in frames for person in people} == {1}
    found = keypoints_of([people[0] for people in frames if people])
    assert len(found) >= 110
    assert (found[:, 13:15, 2] > 0).all(1).mean() >= 0.85
    # Here he stands with his back to the camera, so his left is the picture's.
    standing = keypoints_of([people[0] for people in frames[40:110]])
    assert (standing[:, 5, 0] < standing[:, 6, 0]).mean() >= 0.95
