"""On a GPU, a folder's photographs share a few input sizes."""

import json

import numpy as np
from PIL import Image

from small_models import FLOAT, node, port, save_model
from stage_models import PLAIN_PIXELS, card

WIDTHS = [48, 32, 64, 96] * 4


def stick_finder(path, normalises=False):
    """Bottom-up pose: a red spot and a green one are joined where blue lies between them. Grey is nothing."""
    nodes = [
        node("Conv", ["x", "gains", "biases"], ["levels"]),
        node("Relu", ["levels"], ["fine"]),
        node("AveragePool", ["fine"], ["y"], kernel_shape=[2, 2], strides=[2, 2]),
    ]
    if normalises:
        nodes[-1].output[0] = "maps"
        nodes += [node("GlobalAveragePool", ["maps"], ["mean"]), node("Sub", ["maps", "mean"], ["y"])]
    constants = {"gains": np.float32(2.5 * np.eye(4, 3)[..., None, None]), "biases": np.full(4, -1.5, np.float32)}
    skeleton = {"parts": ["from", "to"], "limbs": [[0, 1, 0, 1]]}
    metadata = card(family="openpose", size="0x64", skeleton=skeleton, channel_order="rgb", **PLAIN_PIXELS)
    ports = [port("x", FLOAT, ["N", 3, "H", "W"])], [port("y", FLOAT, ["N", 4, "h", "w"])]
    return save_model(path, nodes, *ports, constants, metadata)


def sticks_and_engines(saccade, env, folder, model):
    for index, width in enumerate(WIDTHS):
        ys, xs = np.mgrid[:128, : 2 * width]
        spots = [np.exp(-((xs - x) ** 2 + (ys - 60) ** 2) / 200) for x in (20, 2 * width - 20)]
        Image.fromarray(np.uint8(255 * np.dstack([*spots, abs(ys - 60) < 12]))).save(folder / f"{index}.png")
    flags = "--model", model, "--device", "cuda", "--precision", "fp32", "--json", "-", "--trace", "t.json"
    env = env | {"SACCADE_EMULATOR_RUN_TIMED": "1"}
    lines = saccade("pose", ".", *flags, env=env, cwd=folder).stdout.splitlines()
    names = [span["name"] for span in json.loads((folder / "t.json").read_text())["traceEvents"]]
    return [json.loads(line)["people"] for line in lines], names.count("build engine") + names.count("restore engine")


def test_pictures_keep_their_scale_and_place(saccade, cuda_env, tmp_path):
    found, engines = sticks_and_engines(saccade, cuda_env, tmp_path, stick_finder(tmp_path / "m.onnx"))
    assert engines == 2
    for (stick,), width in zip(found, WIDTHS, strict=True):
        np.testing.assert_allclose(np.array(stick["keypoints"])[:, :2], [(20, 60), (2 * width - 20, 60)], atol=1)


def test_a_network_that_averages_over_its_input_gets_no_padding(saccade, cuda_env, tmp_path):
    _, engines = sticks_and_engines(saccade, cuda_env, tmp_path, stick_finder(tmp_path / "m.onnx", normalises=True))
    assert engines == len(set(WIDTHS))
