"""Results as Python sees them: their columns, selections, and the pictures that they are drawn on."""

import gc
import io
import json
import pickle
import threading
import weakref

import numpy as np
import pycocotools.mask
import pytest
from PIL import Image
from squares import box, png, square

import saccade
from saccade import _batch, _core, _kept


@pytest.fixture
def objects():
    return saccade.Objects([box(0, 0), box(10, 20), box(5, 5)], [0.9, 0.8, 0.7], [1, 0, 7], labels=["person", "car"])


def test_labels_compare_as_a_mask_and_as_a_list(objects):
    assert objects[objects.labels == "person"].boxes.tolist() == [box(10, 20)]
    assert objects[objects.labels != "person"].labels == ["car", "7"]
    assert objects[(objects.labels == "car") | (objects.scores < 0.75)].class_indices.tolist() == [1, 7]
    assert len(objects[np.isin(objects.labels, ["car", "person"])]) == 2
    assert len(objects[:0][objects[:0].labels == "car"]) == 0
    assert json.dumps(objects.labels) == '["car", "person", "7"]'


@pytest.mark.parametrize(
    ("index", "error"),
    [
        (False, TypeError),
        (np.True_, TypeError),
        (None, TypeError),
        (3, IndexError),
        ([True], IndexError),
        ("car", KeyError),
    ],
)
def test_what_selects_nothing_sensible_is_refused(objects, index, error):
    with pytest.raises(error):
        objects[index]


def test_items_are_tuples_with_every_column(objects):
    index, label, score, corners = objects[-1]
    assert (index, label, score, corners) == (7, "7", pytest.approx(0.7), tuple(box(5, 5)))
    assert [objects[0].id, objects[0].mask, objects.masks, objects.corners, objects.embeddings, objects.ids] == [
        None
    ] * 6
    rich = saccade.Objects(boxes=objects.boxes, ids=[4, 5, 6], embeddings=[[3, 4], [0, 2], [1, 0]])
    assert [(found.id, found.score, found.class_index) for found in rich[1:]] == [(5, 1, 0), (6, 1, 0)]
    np.testing.assert_allclose(rich[0].embedding, [0.6, 0.8], rtol=1e-6)
    assert saccade.Objects([]).boxes.shape == (0, 4)


def test_every_column_of_the_library_can_be_read():
    assert all(hasattr(saccade.Objects, name) or hasattr(saccade.People, name) for _, name in _core.column_names())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"boxes": [1, 2, 3, 4]}, r"boxes must be \[N, 4\], not \[4\]"),
        ({"boxes": [[0, 0, np.nan, 1]]}, "boxes must be finite"),
        ({"boxes": [box(0, 0)], "scores": [1, 1]}, "for 2 scores"),
        ({"boxes": [box(0, 0)], "class_indices": [0.5]}, "whole numbers"),
        ({"boxes": [box(0, 0)], "ids": [-1]}, "whole numbers"),
    ],
)
def test_bad_columns_are_refused(arguments, cause):
    with pytest.raises(saccade.Error, match=cause):
        saccade.Objects(**arguments)


def test_masks_are_those_that_pycocotools_reads(shared):
    objects = saccade.Detector(shared / "models/yolov8n_seg_320.onnx", "cpu")(shared / "data/media/tennis.jpg")
    assert objects.masks.any(axis=(1, 2)).all() and len(objects) > 1
    np.testing.assert_array_equal(objects.masks, pycocotools.mask.decode(objects.encoded_masks).transpose(2, 0, 1))
    np.testing.assert_array_equal(objects[1].mask, objects.masks[1])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(objects)).masks, objects.masks)


def test_keypoints_by_name(shared):
    pose = saccade.Pose(shared / "models/openpose_mobilenet_v2_small.onnx", "cpu")
    people = pose(shared / "data/media/snowboarder.jpg")
    knee = pose.skeleton.parts.index("left_knee")
    np.testing.assert_array_equal(people["left_knee"], people.keypoints[:, knee])
    (person,) = pickle.loads(pickle.dumps(people))
    np.testing.assert_array_equal(person["left_knee"], people.keypoints[0, knee])
    with pytest.raises(KeyError, match="left_knee"):
        person["LKnee"]

    leg = "left_hip", "left_knee", "left_ankle"
    for ankle, degrees in ((10, 30, 1), 180), ((0, 20, 1), 90), ((20, 10, 1), 45), ((0, 0, 0), np.nan):
        for name, point in zip(leg, [(10, 10, 1), (10, 20, 1), ankle], strict=True):
            person[name][:] = point
        assert person.angle(*leg) == pytest.approx(degrees, nan_ok=True)


def test_pils_pictures_are_read_as_their_files_are(detector):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = Image.fromarray(np.rot90(square(100, 200))).convert("RGBA")
    picture.putpixel((0, 0), (9, 9, 9, 0))
    file = io.BytesIO()
    picture.save(file, "png", exif=exif)
    objects = detector(Image.open(file))
    np.testing.assert_allclose(objects.boxes, [box(100, 200)], atol=1)
    np.testing.assert_array_equal(objects[:0].draw(), saccade.read_image(file.getvalue()))


def test_a_drawing_is_of_the_picture_as_it_was(detector, tmp_path):
    picture, file = square(100, 200), tmp_path / "a.png"
    file.write_bytes(png(picture))
    buffer = bytearray(png(picture))
    expected = detector(picture).draw()
    results = [detector(picture), detector(file), detector(buffer), *detector.batch([picture, file])]
    picture[:] = 0
    file.unlink()
    buffer.clear()
    for objects in results:
        np.testing.assert_array_equal(objects.draw(), expected)


def test_a_large_picture_is_copied_whole(detector, monkeypatch):
    """Several threads copy it, and it is past the budget."""
    monkeypatch.setattr(_kept, "_BUDGET_BYTES", 1 << 20)
    crop = np.random.default_rng(0).integers(256, size=(2503, 2700, 3), dtype=np.uint8)[:, 50:-50]
    original = crop.copy()
    for run in detector, lambda picture: detector.batch([picture, picture])[-1]:
        objects = run(crop)
        crop[:] = 0
        np.testing.assert_array_equal(objects[:0].draw(), original)
        crop[:] = original


def test_results_keep_only_the_latest_pictures(detector, tmp_path, monkeypatch):
    monkeypatch.setattr(_kept, "_BUDGET_BYTES", 2 * square(0, 0).nbytes)
    held, changed, dropped = (square(100, 200) for _ in range(3))
    files = tmp_path / "same.png", tmp_path / "changed.png"
    for file in files:
        file.write_bytes(png(held))
    expected = detector(held).draw()
    results = [detector(given) for given in (held, files[0], changed, files[1], dropped)]
    gone = weakref.ref(dropped)
    del dropped
    assert gone() is None

    later = [detector(square(0, 0)) for _ in range(20)]
    gc.collect()
    assert sum(objects._repr_jpeg_() is not None for objects in later) == 2
    changed[0, 0] = 1
    files[1].write_bytes(png(square(0, 0)) + b" ")
    for objects in results[:2]:
        np.testing.assert_array_equal(objects.draw(), expected)
    for objects in results[2:]:
        with pytest.raises(saccade.Error, match=r"draw\(image\)"):
            objects.draw()
        np.testing.assert_array_equal(objects.draw(held), expected)
    with pytest.raises(saccade.Error, match="of a picture of 640x480, not 640x100"):
        results[0].draw(held[:100])


@pytest.mark.parametrize("mixed", [False, True])
def test_a_long_batch_keeps_its_order_and_its_pictures(detector, monkeypatch, mixed):
    monkeypatch.setattr(_batch, "_FIRST_PART_PICTURES", 4)
    monkeypatch.setattr(_batch, "_PART_PICTURES", 9)
    monkeypatch.setattr(_kept, "_BUDGET_BYTES", 12 * square(0, 0).nbytes)
    arrays = [square(10 * k, 100) for k in range(40)]
    results = detector.batch([png(array) if mixed and k == 30 else array for k, array in enumerate(arrays)])
    assert [objects.boxes.tolist() for objects in results] == [
        [pytest.approx(box(10 * k, 100), abs=1)] for k in range(40)
    ]
    last = weakref.ref(arrays.pop())
    assert last() is None
    for array in arrays[1:]:
        array[:] = 0
    for k in 0, *range(28, 40):
        np.testing.assert_array_equal(results[k][:0].draw(), square(10 * k, 100))
    with pytest.raises(saccade.Error, match=r"draw\(image\)"):
        results[1].draw()
    with pytest.raises(saccade.Error, match="the picture"):
        detector.batch([*arrays, b"no picture", *arrays])


@pytest.mark.parametrize("keep_pictures", [False, True])
def test_a_batch_from_a_loader_that_fills_one_array(square_model, keep_pictures):
    class Loader:
        def __iter__(self):
            array = square(0, 0)
            for left in 100, 200, 300:
                array[:] = square(left, 100)
                yield array

    results = saccade.Detector(square_model, "cpu", keep_pictures=keep_pictures).batch(Loader())
    assert [objects.boxes[0, 0] for objects in results] == pytest.approx([100, 200, 300], abs=1)


def test_other_threads_do_not_take_a_threads_last_picture(detector, monkeypatch):
    monkeypatch.setattr(_kept, "_BUDGET_BYTES", 0)
    objects = detector(square(100, 200))
    other = threading.Thread(target=detector, args=[square(0, 0)])
    other.start()
    other.join()
    np.testing.assert_array_equal(objects[:0].draw(), square(100, 200))


def test_save_makes_folders_and_replaces_only_its_own(detector, tmp_path):
    objects = detector(square(100, 200))
    for _ in range(2):
        objects.save(tmp_path / "a/b/drawn.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "a/b/drawn.png"), objects.draw())
    original = tmp_path / "original.png"
    original.write_bytes(png(square(0, 0)))
    with pytest.raises(saccade.Error, match="overwrite"):
        objects.save(original)
    assert original.read_bytes() == png(square(0, 0))
    objects.save(original, overwrite=True)
    np.testing.assert_array_equal(Image.open(original), objects.draw())
