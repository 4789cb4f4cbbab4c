"""Trained models with no flags, against the figures of ONNX Runtime, OpenCV and pycocotools on the same pictures."""

import collections
import json

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

pytestmark = pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture
def run(saccade, shared, where):
    def results(task, name, *arguments):
        flags = "--model", shared / f"models/{name}.onnx", "--device", where, "--json", "-"
        frames = map(json.loads, saccade(task, *arguments, *flags).stdout.splitlines())
        return [frame["people" if task == "pose" else "objects"] for frame in frames]

    return results


def as_coco(item, kind):
    if kind == "segm":
        return {"segmentation": item["mask"]}
    if kind == "keypoints":
        return {"keypoints": np.ravel(item["keypoints"]).tolist()}
    x1, y1, x2, y2 = item["box"]
    return {"bbox": [x1, y1, x2 - x1, y2 - y1]}


@pytest.mark.parametrize(
    ("name", "kind", "ap"),
    [
        ("deimv2_femto", "bbox", 0.342),
        ("rtmdet_nano_person", "bbox", 0.381),
        ("yolo26n", "bbox", 0.414),
        ("yolov8n_seg_320", "segm", 0.231),
        ("yolo26n_pose_256_int8", "keypoints", 0.210),
    ],
)
def test_ap(run, shared, name, kind, ap):
    is_pose = kind == "keypoints"
    truth = COCO(shared / "data/coco" / ("person_keypoints.json" if is_pose else "instances.json"))
    pictures = [shared / "data/coco/images" / image["file_name"] for image in truth.imgs.values()]
    flags = "--score", 0.001, "--max-results", 300 if kind == "bbox" else 100, *["--peak", 0] * is_pose
    categories = sorted(truth.getCatIds())
    results = [
        {"image_id": image, "category_id": categories[item.get("class", 0)], "score": item["score"]}
        | as_coco(item, kind)
        for image, items in zip(truth.imgs, run("pose" if is_pose else "detect", name, *pictures, *flags), strict=True)
        for item in items
    ]
    scorer = COCOeval(truth, truth.loadRes(results), kind)
    if "person" in name:
        scorer.params.catIds = [1]
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    # In a quantised network one flipped rounding spreads, so even ONNX Runtime's own paths differ.
    assert scorer.stats[0] == pytest.approx(ap, abs=0.025 if "int8" in name else 0.01)


def test_turned_boxes_in_a_harbour(run, shared):
    [objects] = run("detect", "yolov8n_obb", shared / "data/media/aerial.jpg", "--iou", 0.45)
    counts = {"ship": 105, "large vehicle": 25, "small vehicle": 20, "harbor": 4, "storage tank": 1}
    assert collections.Counter(item["label"] for item in objects) == pytest.approx(counts, abs=1)
    corners = np.array(objects[0]["corners"])
    along, across = corners[1] - corners[0], corners[3] - corners[0]
    found = [*corners.mean(0), np.hypot(*along), np.hypot(*across), 100 * np.arctan2(*along[::-1])]
    np.testing.assert_allclose(found, [935.9, 1461.5, 265.7, 46.3, 87], atol=1)


def test_the_landmarks_of_faces(run, shared):
    """Against OpenCV's own class for this network."""
    picture = shared / "data/coco/images/000000085329.jpg"
    pixels = cv2.imread(str(picture))
    detector = cv2.FaceDetectorYN.create(str(shared / "models/yunet_n_dynamic.onnx"), "", pixels.shape[1::-1], 0.6)
    [expected] = detector.detect(pixels)[1]
    [[face]] = run("detect", "yunet_n_dynamic", picture)
    np.testing.assert_allclose(np.array(face["keypoints"])[:, :2].ravel(), expected[4:14], atol=1)


def test_a_class_is_asked_for_by_name_where_the_model_has_no_labels(run, shared):
    [objects] = run(
        "detect", "deimv2_femto", shared / "data/media/tennis.jpg", "--classes", "tennis racket", "--score", 0.2
    )
    assert {item["label"] for item in objects} == {"tennis racket"}


def test_a_dynamic_model_of_another_task(saccade, shared, where):
    arguments = shared / "data/media/tennis.jpg", "--model", shared / "models/yunet_n_dynamic.onnx", "--device", where
    assert "looks like a model for `detect`" in saccade("pose", *arguments, status=1).stderr
