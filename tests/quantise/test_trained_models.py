"""Trained models keep their results in INT8, on a photograph that they were not calibrated on."""

import json

import numpy as np
import pytest

import saccade


@pytest.fixture
def pictures(shared, tmp_path):
    """A dozen with people."""
    labels = json.loads((shared / "data/coco/person_keypoints.json").read_text())
    with_people = {label["image_id"] for label in labels["annotations"] if label["num_keypoints"] > 8}
    (tmp_path / "pictures").mkdir()
    for name in [image["file_name"] for image in labels["images"] if image["id"] in with_people][:12]:
        (tmp_path / "pictures" / name).symlink_to(shared / "data/coco/images" / name)
    return tmp_path / "pictures"


def test_both_stages_of_a_cascade(shared, pictures, tmp_path):
    models = [shared / "models/yolox_nano.onnx", shared / "models/tinypose_256x192.onnx"]
    engines = [tmp_path / "detector.engine", tmp_path / "pose.engine"]
    options = {"precision": "int8", "calibration": pictures, "agreement": 0}
    first = saccade.build(models[0], engines[0], "cpu", **options).calibration
    second = saccade.build(models[1], engines[1], "cpu", detector=engines[0], **options).calibration
    assert first.calibration_samples + first.held_out_samples == 12
    assert second.calibration_samples + second.held_out_samples > 12
    assert min(first.agreement, second.agreement) > 0.9

    picture = saccade.read_image(shared / "data/media/tennis.jpg")
    exact, rounded = (
        saccade.Pose(pose, device="cpu", detector=finder)(picture)[0] for finder, pose in (models, engines)
    )
    np.testing.assert_allclose(rounded.box, exact.box, atol=6)
    assert np.median(np.abs(rounded.keypoints - exact.keypoints)[:, :2]) < 2
