"""Small objects in large pictures, and embeddings of their boxes."""

import json

import numpy as np
import pytest
from PIL import Image

from stage_models import colour_finder, listing, mean_colour

COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 255, 255), (255, 0, 255)]


def painted(size, boxes):
    picture = np.zeros((size[1], size[0], 3), np.uint8)
    for (left, top, right, bottom), colour in zip(boxes, COLOURS, strict=False):
        picture[top:bottom, left:right] = colour
    return picture


def assert_found_once(objects, boxes, tolerance):
    assert len(objects) == len(boxes)
    for box in boxes:
        assert min(np.abs(np.subtract(item["box"], box)).max() for item in objects) <= tolerance


def test_an_object_on_a_seam_is_whole_and_its_neighbours_stay_apart(on_device, tmp_path):
    boxes = [(60, 20, 76, 30), (52, 40, 56, 48), (57, 40, 61, 48)]
    model = colour_finder(tmp_path / "m.onnx", COLOURS[:3], 64)
    assert_found_once(on_device.run("detect", model, "--tile", 64, picture=painted((116, 64), boxes)), boxes, 1)


@pytest.mark.parametrize("seed", range(12))
def test_objects_of_any_size_are_found_once(on_cpu, tmp_path, seed):
    random = np.random.default_rng(seed)
    size = tuple(random.integers([420, 100], [700, 500]))
    lanes = np.linspace(0, size[0], 7).astype(int)
    boxes = []
    for lane in range(6):
        left, top = random.integers([lanes[lane], 0], [lanes[lane + 1] - 10, size[1] - 10])
        boxes.append((left, top, random.integers(left + 5, lanes[lane + 1] - 3), random.integers(top + 5, size[1] + 1)))
    objects = on_cpu.run(
        "detect", colour_finder(tmp_path / "m.onnx", COLOURS, 64), "--tile", 64, picture=painted(size, boxes)
    )
    assert_found_once(objects, boxes, max(size) / 64)


def test_a_picture_that_goes_up_in_bands_is_seen_whole(on_gpu, tmp_path):
    """Its tiles are two batches, and the first starts before the lower rows are there."""
    boxes = [(10, 4, 30, 20), (200, 150, 230, 260), (60, 380, 160, 398), (215, 385, 225, 400)]
    flags = colour_finder(tmp_path / "m.onnx", COLOURS[:4], 64), "--tile", 64, "--batch", 2
    assert_found_once(on_gpu.run("detect", *flags, picture=painted((240, 400), boxes)), boxes, 2)


def test_a_tile_of_no_use_is_refused(on_cpu, tmp_path):
    on_cpu.run("detect", colour_finder(tmp_path / "m.onnx", COLOURS, 64), "--tile", 8, status=1)
    assert "64" in on_cpu.said


@pytest.mark.parametrize("tiled", [False, True])
def test_each_box_gets_its_own_embedding(on_device, tmp_path, tiled):
    boxes = [(4, 4, 30, 40), (40, 10, 80, 30), (50, 40, 70, 60), (84, 8, 94, 60)]
    model = (
        colour_finder(tmp_path / "m.onnx", COLOURS[:4], 64) if tiled else listing(tmp_path / "m.onnx", boxes, (96, 64))
    )
    flags = "--embedder", mean_colour(tmp_path / "e.onnx"), *(("--tile", 64) if tiled else ())
    objects = sorted(
        on_device.run("detect", model, *flags, picture=painted((96, 64), boxes)), key=lambda item: item["box"]
    )
    expected = COLOURS[:4] / np.linalg.norm(COLOURS[:4], axis=1, keepdims=True)
    np.testing.assert_allclose([item["embedding"] for item in objects], expected, atol=0.01)


@pytest.mark.too_large_to_emulate
def test_osnet_tells_two_people_apart(saccade, shared, device):
    flags = "--model", shared / "models/yolox_nano.onnx", "--embedder", shared / "models/osnet_x0_25.onnx"
    flags += "--classes", "person", "--score", 0.5, "--json", "-", *device.flags
    lines = saccade("detect", shared / "data/media/people_walking.mp4", *flags, env=device.env).stdout.splitlines()
    first, last = (
        np.array([item["embedding"] for item in sorted(json.loads(line)["objects"], key=lambda item: item["box"])])
        for line in (lines[0], lines[-1])
    )
    likeness = first @ last.T
    np.testing.assert_allclose(sorted(np.diag(likeness)), [0.758, 0.878], atol=0.03)
    np.testing.assert_allclose(sorted(np.diag(likeness[::-1])), [0.588, 0.619], atol=0.03)


def overlaps(boxes, others):
    """The IoU of each pair, and the share of the first that lies in the second."""
    a, b = np.array(boxes)[:, None], np.array(others)[None]
    shared = np.clip(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0, None).prod(-1)
    own, other = ((box[..., 2:] - box[..., :2]).prod(-1) for box in (a, b))
    return shared / (own + other - shared), shared / own


@pytest.mark.too_large_to_emulate
def test_a_mosaic_gives_what_its_pictures_give(saccade, shared, device, tmp_path):
    def people(*arguments):
        flags = "--model", shared / "models/yolox_nano.onnx", "--classes", "person", "--json", "-", *device.flags
        lines = saccade("detect", *arguments, *flags, env=device.env).stdout.splitlines()
        return [[item["box"] for item in json.loads(line)["objects"]] for line in lines]

    names = ["group", "tennis", "snowboarder"]
    mosaic, expected = Image.new("RGB", (1920, 1440)), []
    alone = people(*(shared / f"data/media/{name}.jpg" for name in names), "--score", 0.5)
    for cell, which in enumerate([0, 1, 0, 2, 0, 1, 0, 0, 2]):
        corner = cell % 3 * 640, cell // 3 * 480
        mosaic.paste(Image.open(shared / f"data/media/{names[which]}.jpg"), corner)
        expected += [np.add(box, corner * 2) for box in alone[which]]
    mosaic.save(tmp_path / "mosaic.png", compress_level=1)
    (found,) = people(tmp_path / "mosaic.png", "--tile", 416)
    assert (overlaps(expected, found)[0].max(1) > 0.5).mean() >= 0.9
    assert (overlaps(found, found)[0] > 0.6).sum() == len(found)
