"""The items of a batch share each kernel after the network. Each must get what the CPU gives it alone."""

import json

import numpy as np
import pytest
from PIL import Image

from poses import COCO18_FIELDS, COCO18_FIGURE, ideal_maps
from small_models import FLOAT, node, port, save_model
from stage_models import PLAIN_PIXELS, card, mean_colour

SIDE = 128
CELLS = 16**2 + 8**2 + 4**2
PICTURES = 11


def candidates(random, count, more):
    """YOLOv8's rows of two classes, of which so many hold something."""
    boxes = np.hstack([random.uniform(0, SIDE, (count, 2)), random.uniform(8, 60, (count, 2))])
    rows = np.hstack([boxes, random.uniform(0, 1, (count, 2)), random.normal(size=(count, more))])
    return np.pad(rows, ((0, CELLS - count), (0, 0))).T


def masks(random, count):
    return {"output0": candidates(random, count, 3), "output1": random.normal(size=(3, SIDE // 4, SIDE // 4))}


def turned_boxes(random, count):
    return {"output0": candidates(random, 4 * count, 1)}


def people(random, count):
    figures = 0.6 * COCO18_FIGURE + random.uniform([0, 0], [8, 2], (count % 3, 1, 2))
    confidence, affinity = ideal_maps(figures, COCO18_FIELDS, SIDE // 8, SIDE // 8)
    return {"maps": confidence, "fields": affinity}


def classes(random, _count):
    return {"logits": random.normal(size=20)}


def choosing(path, answers, family):
    """Gives answer number k to a picture of grey level 20 k."""
    nodes = [
        node("ReduceMean", ["x"], ["grey"], axes=[1, 2, 3], keepdims=0),
        node("Mul", ["grey", "steps"], ["near"]),
        node("Round", ["near"], ["whole"]),
        node("Min", ["whole", "last"], ["within"]),
        node("Cast", ["within"], ["index"], to=7),
        *(node("Gather", [f"all {name}", "index"], [name]) for name in answers[0]),
    ]
    constants = {f"all {name}": np.float32([answer[name] for answer in answers]) for name in answers[0]}
    constants |= {"steps": np.float32(255 / 20), "last": np.float32(len(answers) - 1)}
    outputs = [port(name, FLOAT, ["N", *values.shape]) for name, values in answers[0].items()]
    inputs = [port("x", FLOAT, ["N", 3, SIDE, SIDE])]
    return save_model(path, nodes, inputs, outputs, constants, card(family=family, **PLAIN_PIXELS))


def assert_alike(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_alike(one, other)
    else:
        assert found == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("task", "family", "answer", "embeds"),
    [
        ("detect", "yolov8-seg", masks, False),
        ("detect", "yolov8-seg", masks, True),
        ("detect", "yolov8-obb", turned_boxes, False),
        ("pose", "openpose", people, False),
        ("classify", "classifier", classes, False),
    ],
)
def test_each_item_gets_its_own_results(saccade, cuda_env, tmp_path, task, family, answer, embeds):
    random = np.random.default_rng(0)
    model = choosing(tmp_path / "m.onnx", [answer(random, count) for count in range(PICTURES)], family)
    for index in range(PICTURES):
        Image.new("RGB", (SIDE + 64 * (index % 2),) * 2, (20 * index,) * 3).save(tmp_path / f"{index}.png")

    def frames(*flags, env=None):
        flags += ("--embedder", mean_colour(tmp_path / "e.onnx")) if embeds else ()
        result = saccade(
            task, ".", "--model", model, "--precision", "fp32", "--json", "-", *flags, env=env, cwd=tmp_path
        )
        assert "one frame at a time" not in result.stderr
        return list(map(json.loads, result.stdout.splitlines()))

    expected = frames("--device", "cpu")
    assert len({json.dumps(list(frame.values())[-1]) for frame in expected}) > PICTURES / 2
    assert_alike(frames("--device", "cuda", "--batch", 3, env=cuda_env), expected)
