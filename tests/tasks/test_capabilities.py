"""Each kind of result, from trained models, is the same through the command, C++ and Python, and so is its drawing."""

import json

import numpy as np
import pytest
from PIL import Image

from folders import DATA

TENNIS, HANDS = "data/media/tennis.jpg", "data/coco/images/000000386912.jpg"
# The task, the model, the picture, the options, and the fields that they add.
CAPABILITIES = {
    "top-down": (
        "pose",
        "tinypose_256x192",
        HANDS,
        {"hands": True, "face": True, "keypoints": "body25"},
        ["keypoints", "left_hand", "right_hand", "face"],
    ),
    "masks in tiles": ("detect", "yolov8n_seg_320", TENNIS, {"tile": 448}, ["mask"]),
    "turned boxes": ("detect", "yolov8n_obb", "data/media/aerial.jpg", {}, ["corners"]),
    "landmarks and embeddings": (
        "detect",
        "yunet_n_dynamic",
        TENNIS,
        {"embedder": DATA / "models/osnet_x0_25.onnx"},
        ["keypoints", "embedding"],
    ),
}
COLUMNS = {"score": "scores", "box": "boxes", "mask": "encoded_masks", "corners": "corners", "keypoints": "keypoints"}


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_every_interface_agrees(run_program, shared, tmp_path, capability):
    saccade = pytest.importorskip("saccade")
    task, name, picture, options, fields = CAPABILITIES[capability]
    model, picture = shared / f"models/{name}.onnx", shared / picture
    flags = [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]
    flags += "--model", model, "--device", "cpu", "--json", "-", "--output", tmp_path / "drawn.png"
    *_, command = json.loads(run_program("saccade", task, picture, *flags).stdout).values()
    words = (f"{key}={value}" for key, value in options.items())
    cpp = json.loads(run_program("tasks_rows_driver", task, model, picture, *words).stdout)
    python = {"pose": saccade.Pose, "detect": saccade.Detector}[task](model, "cpu", **options)(picture)

    assert len(command) > 0
    for field in "score", "box", *fields:
        expected = [row[field] for row in command]
        for found in [row[field] for row in cpp], getattr(python, COLUMNS.get(field, f"{field}s")):
            if field == "mask":
                assert found == expected
            else:
                assert np.any(expected)
                np.testing.assert_allclose(found, expected, atol=0.01)
    drawing = np.asarray(Image.open(tmp_path / "drawn.png"))
    assert (drawing != saccade.read_image(picture)).any()
    np.testing.assert_array_equal(python.draw(), drawing)
