"""--yolo, --coco, --csv and --crops, read back by other programs and held against the JSON of the same run."""

import csv
import json
import math

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import small_models
from media.videos import ffmpeg
from pipeline.scenes import lines_of, picture, tree, walk
from task_models import answering

WIDTH, HEIGHT = 192, 128
EXPORTS = "--json", "a.json", "--yolo", "labels", "--coco", "coco.json", "--csv", "a.csv", "--crops", "crops"


def ultralytics(path, task, rows, more=None, **metadata):
    """An export of 96x64 with two classes, whose first candidates are `rows`."""
    table = np.zeros((1, len(rows[0]), 126), np.float32)
    table[0, :4] = np.random.default_rng(0).uniform(10, 50, (4, 126))
    table[0, :, : len(rows)] = np.transpose(rows)
    metadata = {"task": task, "names": "{0: 'cat', 1: 'dog'}"} | metadata
    return answering(path, {"output0": table} | (more or {}), metadata=metadata)


class Exported:
    def __init__(self, saccade, folder, task, model):
        y, x = np.mgrid[:HEIGHT, :WIDTH]
        self.pixels = np.uint8(np.stack([x, y, (x + y) // 2], -1))
        Image.fromarray(self.pixels).save(folder / "a.png")
        saccade(task, "a.png", "--model", model, "--device", "cpu", *EXPORTS, cwd=folder)
        (self.line,) = lines_of(folder / "a.json")
        self.results = self.line.get("objects") or self.line["people"]
        self.yolo = [np.float64(row.split()) for row in (folder / "labels/a.txt").read_text().splitlines()]
        self.names = yaml.safe_load((folder / "labels/names.yaml").read_text())
        self.coco = COCO(folder / "coco.json")
        self.annotations = self.coco.loadAnns(self.coco.getAnnIds())
        self.rows = list(csv.DictReader((folder / "a.csv").read_text().splitlines()))

    def all(self):
        return zip(self.results, self.yolo, self.annotations, self.rows, strict=True)

    def average_precision(self, kind):
        """Of the data set against itself."""
        evaluation = COCOeval(self.coco, self.coco.loadRes([dict(one) for one in self.annotations]), kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return evaluation.stats[0]


def test_boxes(saccade, tmp_path):
    out = Exported(
        saccade,
        tmp_path,
        "detect",
        ultralytics(tmp_path / "m.onnx", "detect", [[30, 20, 21, 11, 0.9, 0], [90, 60, 20, 20, 0, 0.8]]),
    )
    assert out.names == {"names": {0: "cat", 1: "dog"}}
    assert out.coco.loadImgs(1) == [{"id": 1, "file_name": "a.png", "width": WIDTH, "height": HEIGHT}]
    assert [item["box"] for item in out.results] == [[39, 29, 81, 51], [160, 100, 192, 128]]
    for number, (item, yolo, annotation, row) in enumerate(out.all(), 1):
        x1, y1, x2, y2 = item["box"]
        np.testing.assert_allclose(
            yolo * (1, *[WIDTH, HEIGHT] * 2), (item["class"], (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1), atol=0.01
        )
        assert annotation["bbox"] == [x1, y1, x2 - x1, y2 - y1]
        assert out.coco.cats[annotation["category_id"]]["name"] == row["label"] == item["label"]
        assert [float(row[key]) for key in ("x1", "y1", "x2", "y2", "score")] == [*item["box"], item["score"]]
        crop = Image.open(tmp_path / f"crops/{item['label']}/a_{number}.jpg")
        np.testing.assert_allclose(crop, out.pixels[y1:y2, x1:x2], atol=6)
    assert out.average_precision("bbox") == pytest.approx(1)


def test_keypoints(saccade, tmp_path):
    points = np.random.default_rng(1).uniform((20, 10, 0.6), (70, 50, 1), (17, 3))
    points[3:5, 2] = 0
    rows = [[45, 30, 60, 50, 0.9, *points.ravel()]]
    model = ultralytics(tmp_path / "m.onnx", "pose", rows, names="{0: 'person'}", kpt_shape="[17, 3]")
    out = Exported(saccade, tmp_path, "pose", model)
    ((person, yolo, annotation, row),) = out.all()
    assert (out.line["skeleton"], list(person)) == ("coco17", ["score", "box", "keypoints"])
    expected = np.column_stack([np.array(person["keypoints"])[:, :2], np.full(17, 2)])
    expected[3:5] = 0
    np.testing.assert_allclose(yolo[5:].reshape(17, 3) * (WIDTH, HEIGHT, 1), expected, atol=0.01)
    np.testing.assert_allclose(np.reshape(annotation["keypoints"], (17, 3)), expected)
    assert annotation["num_keypoints"] == 15
    assert [float(row[f"right_ankle_{axis}"]) for axis in "xyc"] == person["keypoints"][16]
    assert out.names["kpt_shape"] == [17, 3]
    assert out.names["flip_idx"] == [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]
    assert out.average_precision("keypoints") == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_masks_with_holes_and_islands(saccade, tmp_path, seed):
    prototypes = np.zeros((1, 32, 16, 24), np.float32)
    prototypes[0, 0] = np.random.default_rng(seed).normal(0.5, 1, (16, 24))
    prototypes[0, 1] = 1
    rows = [[48, 32, 96, 64, 0.9, 0, *np.eye(32)[0]], [30, 30, 20, 20, 0, 0.8, *np.eye(32)[1]]]
    out = Exported(
        saccade, tmp_path, "detect", ultralytics(tmp_path / "m.onnx", "segment", rows, {"output1": prototypes})
    )
    for item, yolo, annotation, row in out.all():
        mask = coco_masks.decode(item["mask"])
        assert mask.shape == (HEIGHT, WIDTH)
        np.testing.assert_array_equal(out.coco.annToMask(annotation), mask)
        assert annotation["area"] == int(row["mask_area"]) == mask.sum() > 1000
        # As Ultralytics makes a mask of a row.
        filled = cv2.fillPoly(
            np.zeros((HEIGHT, WIDTH), np.uint8), [np.int32(yolo[1:].reshape(-1, 2) * (WIDTH, HEIGHT))], 1
        )
        assert filled[mask > 0].all()
        assert filled[mask == 0].sum() < 0.02 * mask.sum(), "only the paths to the islands are added"
    assert out.average_precision("segm") == pytest.approx(1)


def test_turned_boxes(saccade, tmp_path):
    out = Exported(
        saccade, tmp_path, "detect", ultralytics(tmp_path / "m.onnx", "obb", [[48, 32, 40, 10, 0, 0.9, math.pi / 6]])
    )
    ((item, yolo, annotation, row),) = out.all()
    corners = np.array(item["corners"])
    np.testing.assert_allclose(corners[1] - corners[0], (80 * math.cos(math.pi / 6), 40), atol=0.02)
    np.testing.assert_allclose(yolo[1:].reshape(4, 2) * (WIDTH, HEIGHT), corners, atol=0.01)
    assert out.coco.annToMask(annotation).sum() == pytest.approx(annotation["area"], rel=0.02)
    assert float(row["corner_3_y"]) == corners[2, 1]
    upright = cv2.getAffineTransform(np.float32(corners[:3] - 0.5), np.float32([(0, 0), (80, 0), (80, 20)]) - 0.5)
    np.testing.assert_allclose(
        Image.open(tmp_path / "crops/dog/a_1.jpg"), cv2.warpAffine(out.pixels, upright, (80, 20)), atol=6
    )


def test_crops_of_a_video_at_even_and_odd_places(saccade, device, tmp_path):
    """A steep slope of grey shows a shift by one pixel."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    pixels = np.uint8(np.stack([abs((12 * x + 20 * y) % 300 - 150)] * 3, -1) + np.stack([x, y, 0 * x], -1) // 2)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    ffmpeg("-i", tmp_path / "a.png", "-c:v libx264 -qp 1 -pix_fmt yuv420p", tmp_path / "a.mp4")
    corners = [(10, 10), (61, 10), (110, 11), (11, 61), (WIDTH - 41, HEIGHT - 33)]
    rows = [[(left + 20.5) / 2, (top + 16.5) / 2, 20.5, 16.5, 0.9 - k / 10, 0] for k, (left, top) in enumerate(corners)]
    model = ultralytics(tmp_path / "m.onnx", "detect", rows)
    saccade("detect", "a.mp4", "-m", model, *device.flags, "--crops", "crops", env=device.env, cwd=tmp_path)
    for number, (left, top) in enumerate(corners, 1):
        crop = np.asarray(Image.open(tmp_path / f"crops/cat/a_000000_{number}.jpg"), int)
        assert np.abs(crop - pixels[top : top + 33, left : left + 41]).mean() < 3


def test_a_picture_with_nothing_is_a_background(detect, tmp_path):
    picture(tmp_path / "a.png")
    detect("a.png", *EXPORTS)
    picture(tmp_path / "a.png", 0)
    detect("a.png", *EXPORTS)
    assert (tmp_path / "labels/a.txt").read_text() == ""
    assert tree(tmp_path / "crops") == {}
    assert (tmp_path / "a.csv").read_text() == "source,frame,time,width,height,class,label,score,x1,y1,x2,y2\n"
    coco = COCO(tmp_path / "coco.json")
    assert (len(coco.imgs), len(coco.anns), len(coco.cats)) == (1, 0, 2)


def test_a_shorter_video_leaves_no_stale_labels(detect, tmp_path):
    picture(tmp_path / "v_2.png")
    for frames in 4, 2:
        detect(walk(tmp_path / "v.y4m", [(20, 20)] * frames), "v_2.png", "--score", 0.03, *EXPORTS)
    assert sorted(tree(tmp_path / "labels")) == ["names.yaml", "v_000000.txt", "v_000001.txt", "v_2.txt"]
    assert sorted(tree(tmp_path / "crops/person")) == ["v_000000_1.jpg", "v_000001_1.jpg", "v_2_1.jpg"]
    assert {image["file_name"] for image in COCO(tmp_path / "coco.json").imgs.values()} == {
        "v_000000.jpg",
        "v_000001.jpg",
        "v_2.png",
    }


def test_names_and_labels_stay_text(detect, detector, tmp_path):
    names = ["=1+1.png", "+a.png", "-b.png", "@c.png", " =d.png", 'e",=f;=g\n.png']
    for name in names:
        picture(tmp_path / name)
    labels = ["../../up", "=HYPERLINK(1): #"]
    card = json.loads(detector.with_suffix(".json").read_text())
    detector.with_suffix(".json").write_text(json.dumps(card | {"labels": labels}))
    (tmp_path / "list.txt").write_text("-b.png")
    detect(*names[:2], *names[3:], "--list", "list.txt", *EXPORTS)
    with (tmp_path / "a.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["source"] for row in rows} == {"'" + name for name in names[:5]} | {names[5]}
    assert {row["label"] for row in rows} == {labels[0], "'" + labels[1]}
    assert {path.name for path in (tmp_path / "crops").iterdir()} == {"_._.._up", labels[1]}
    assert list(yaml.safe_load((tmp_path / "labels/names.yaml").read_text())["names"].values()) == labels
    assert {image["file_name"] for image in COCO(tmp_path / "coco.json").imgs.values()} == set(names)


def test_classes_as_rows(saccade, tmp_path):
    model = small_models.colour_classifier(tmp_path / "m.onnx")
    command = "classify", picture(tmp_path / "a.png"), "--model", model, "--device", "cpu"
    rows = list(csv.DictReader(saccade(*command, "--csv", "-").stdout.splitlines()))
    assert {row["label"]: float(row["score"]) for row in rows} == pytest.approx(
        dict.fromkeys(["red", 'gr"een', "blå"], 1 / 3), abs=1e-4
    )
    saccade(*command, "--yolo", tmp_path, status=2)
    assert "standard output" in saccade(*command, "--csv", "-", "--json", "-", status=2).stderr
