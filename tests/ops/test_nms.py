"""NMS against ONNX Runtime and torchvision, and on cases that other implementations get wrong."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

import saccade
from saccade import ops
from small_models import FLOAT, node, oracle, port, save_model

LIMIT = "max_output_boxes_per_class"
IMAGE_LIMIT = "max_output_boxes_per_image"
SQUARE = (0, 0, 10, 10)


@pytest.fixture
def run(device, tmp_path):
    """Gives the result of each call: a dict of the arguments of the function `name` of saccade.ops."""

    def run(calls, name="non_max_suppression"):
        if device.name == "cpu":
            return [getattr(ops, name)(**call) for call in calls]
        file = tmp_path / "calls.pickle"
        file.write_bytes(pickle.dumps([(name, call) for call in calls]))
        env = {**os.environ, **device.env, "PYTHONPATH": str(Path(saccade.__file__).parents[1])}
        subprocess.run(
            [sys.executable, Path(__file__).with_name("nms_calls.py"), file], env=env, check=True, timeout=600
        )
        return pickle.loads(file.read_bytes())

    return run


@pytest.fixture(scope="module")
def by_onnx_runtime(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nms")

    def select(call):
        limit = 1 << 30 if call[LIMIT] is None else call[LIMIT]
        constants = {"limit": [limit], "iou": np.float32([call["iou_threshold"]])}
        if "score_threshold" in call:
            constants["score"] = np.float32([call["score_threshold"]])
        centre = call.get("center_point_box", 0)
        nodes = [node("NonMaxSuppression", ["boxes", "scores", *constants], ["rows"], center_point_box=centre)]
        ports = [port("boxes", FLOAT, None), port("scores", FLOAT, None)], [port("rows", TensorProto.INT64, None)]
        model = save_model(folder / "nms.onnx", nodes, *ports, constants)
        return oracle(model, {name: np.float32(call[name]) for name in ("boxes", "scores")})["rows"]

    return select


def assert_all_equal(found, expected):
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        np.testing.assert_array_equal(ours, theirs, f"call {index}")


def random_boxes(rng, *shape):
    """Small integers make empty boxes and overlaps right at the threshold common."""
    corners = rng.integers(0, 3 + min(shape[-1], 2000) ** 0.5 / 2, (*shape, 2))
    return np.float32(np.concatenate([corners, corners + rng.integers(0, 7, corners.shape)], -1))


def random_scores(rng, *shape):
    return np.float32(rng.integers(-20, 100, shape) / 100)


def random_call(rng, images, classes, count, **fixed):
    boxes = random_boxes(rng, images, count)
    centre = int(rng.integers(2))
    if centre:
        boxes[..., 2:] -= boxes[..., :2]
    else:
        boxes = np.where(np.tile(rng.random((images, count, 2)) < 0.2, 2), np.roll(boxes, 2, -1), boxes)
    call = {
        "boxes": (boxes * rng.choice([1, 0.1]) + rng.choice([0, 0, -1000])).astype(rng.choice(["f4", "f4", "f2"])),
        "scores": random_scores(rng, images, classes, count).astype(rng.choice(["f4", "f4", "f2"])),
        "center_point_box": centre,
        "iou_threshold": rng.choice([0, 0.25, 0.3, 0.5, 0.7, 1]),
        LIMIT: int(rng.integers(1, count + 2)) if rng.integers(2) else None,
    }
    if centre:
        call["boxes"][..., 2:] = boxes[..., 2:]
    if rng.integers(2):
        call["score_threshold"] = rng.choice([0, 0.3])
    return call | fixed


def one_class(boxes, scores, dtype=np.float32, **settings):
    arrays = {"boxes": np.array(boxes, dtype).reshape(1, -1, 4), "scores": np.array(scores, dtype).reshape(1, 1, -1)}
    return {**arrays, LIMIT: None, "iou_threshold": 0.5, **settings}


def disjoint(count):
    return [(2 * k, 0, 2 * k + 1, 1) for k in range(count)]


def test_random_boxes(run, by_onnx_runtime):
    rng = np.random.default_rng(1)
    counts = [1, 2, 31, 32, 33, 100, 255, 256, 257, 513, 1024, 1025]
    calls = [random_call(rng, rng.integers(1, 3), rng.integers(1, 4), count) for count in counts * 3]
    assert_all_equal(run(calls), map(by_onnx_runtime, calls))


def test_every_way_of_sharing_the_work(run, by_onnx_runtime):
    rng = np.random.default_rng(2)
    low, high = {"score_threshold": 0, "iou_threshold": 0.3}, {"score_threshold": 0.1, "iou_threshold": 0.3}
    calls = [
        random_call(rng, 1, 1, 7000, **high, **{LIMIT: None}),  # One block, which sorts in global memory.
        random_call(rng, 2, 2, 3072, **low, **{LIMIT: None}),  # Relays.
        random_call(rng, 1, 2, 5000, **low, **{LIMIT: 400}),  # Relays that stop early.
        random_call(rng, 1, 1, 17000, **low, **{LIMIT: None}),  # A relay after two merges.
        random_call(rng, 2, 70, 400, **low),  # Small blocks.
        random_call(rng, 3, 190, 3),  # More segments than blocks that write rows.
    ]
    assert_all_equal(run(calls), map(by_onnx_runtime, calls))


def test_a_limit_per_image_keeps_the_best_of_all_classes(run, by_onnx_runtime):
    def best_of_each_image(call):
        rows = by_onnx_runtime(call)
        rows = rows[np.lexsort((rows[:, 1], rows[:, 2], -call["scores"][tuple(rows.T)], rows[:, 0]))]
        return np.concatenate([rows[rows[:, 0] == image][: call[IMAGE_LIMIT]] for image in range(len(call["boxes"]))])

    rng = np.random.default_rng(3)
    sizes = [(1, 1, 50, 5), (3, 4, 60, 20), (2, 3, 9, 1000), (1, 130, 4, 50), (34, 2, 5, 3), (2, 2, 5, 0)]
    calls = [random_call(rng, *size, **{IMAGE_LIMIT: most}) for *size, most in sizes]
    calls += [random_call(rng, 2, 5, 700, iou_threshold=0.7, **{LIMIT: None, IMAGE_LIMIT: 1500})]
    assert_all_equal(run(calls), map(best_of_each_image, calls))


def test_class_agnostic_mode_takes_the_best_class_of_each_box(run, by_onnx_runtime):
    def with_best_classes(call):
        rows = by_onnx_runtime(call | {"scores": np.nanmax(call["scores"], 1, keepdims=True)})
        rows[:, 1] = np.nanargmax(call["scores"], 1)[rows[:, 0], rows[:, 2]]
        return rows

    rng = np.random.default_rng(4)
    sizes = [(1, 1, 40), (1, 3, 300), (3, 17, 100), (2, 40, 2100)]
    calls = [random_call(rng, *size, class_agnostic=True) for size in sizes]
    calls[2]["scores"][:, ::4] = np.nan
    assert_all_equal(run(calls), map(with_best_classes, calls))


def test_an_offset_makes_boxes_one_larger(run, by_onnx_runtime):
    rng = np.random.default_rng(5)
    calls = [one_class(random_boxes(rng, 400), random_scores(rng, 400), iou_threshold=iou) for iou in (0, 0.25, 0.5)]
    expected = [by_onnx_runtime(call | {"boxes": call["boxes"] + np.float32([0, 0, 1, 1])}) for call in calls]
    both = [call | {"offset": 1, "convention": convention} for convention in ("onnx", "mmcv") for call in calls]
    assert_all_equal(run(both), expected * 2)


def grouped_calls(rng):
    return [
        {
            "boxes": random_boxes(rng, count),
            "scores": np.float32(rng.permutation(count)),
            "idxs": rng.integers(0, 5, count, dtype),
            "iou_threshold": 0.25,
        }
        for count, dtype in ((0, np.int64), (1, np.int32), (600, np.int32), (2500, np.int64))
    ]


def without(call, key):
    return {name: value for name, value in call.items() if name != key}


def test_torchvisions_convention(run, by_onnx_runtime):
    def indices(call, shift):
        boxes = call["boxes"] + shift * call["idxs"][:, None]
        return by_onnx_runtime(one_class(boxes, call["scores"], iou_threshold=call["iou_threshold"]))[:, 2]

    calls = grouped_calls(np.random.default_rng(6))
    plain = run([without(call, "idxs") for call in calls], "nms")
    assert all(kept.dtype == np.int64 for kept in plain)
    assert_all_equal(plain, [indices(call, 0) for call in calls])
    alike_in_32_bits = calls[-1] | {"idxs": (calls[-1]["idxs"] - 2) << 32}
    assert_all_equal(
        run([*calls, alike_in_32_bits], "batched_nms"), [indices(call, 100) for call in calls + calls[-1:]]
    )


def test_against_torchvision_itself(run):
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    calls = grouped_calls(np.random.default_rng(7))
    calls[-1]["boxes"][::7] = calls[-1]["boxes"][::7, [2, 3, 0, 1]]
    for name, each in ("batched_nms", calls), ("nms", [without(call, "idxs") for call in calls]):
        tensors = [[torch.from_numpy(value) for value in without(call, "iou_threshold").values()] for call in each]
        assert_all_equal(run(each, name), [getattr(torchvision.ops, name)(*inputs, 0.25) for inputs in tensors])


def test_hard_cases(run):
    mmcv = {"convention": "mmcv"}
    flipped = [SQUARE, (10, 10, 0, 0)], [0.9, 0.8]
    strange = [
        (0, 0, np.nan, 10),
        (np.nan, 0, 10, 10),
        (0, 0, np.inf, 10),
        (-np.inf, 0, np.inf, 10),
        (0, 0, 1e30, 1e30),
    ]
    nested = [(0, 0, 180, 1), (0, 0, 117, 1)], [0.9, 0.8]
    not_finite = disjoint(4), [np.nan, -np.inf, 0, np.inf]
    # Each call, and what it keeps.
    cases = {
        "ties": (one_class([SQUARE] * 3, [1, 1, 1], iou_threshold=0.2), [0]),
        "zeros of both signs tie": (one_class([SQUARE] * 2, [-0.0, 0.0]), [0]),
        "IoU at the threshold": (one_class([(0, 0, 2, 1), (0, 0, 1, 1)], [0.9, 0.8]), [0, 1]),
        "the same for mmcv": (one_class([(0, 0, 2, 1), (0, 0, 1, 1)], [0.9, 0.8], **mmcv), [0, 1]),
        "ONNX divides": (one_class(*nested, iou_threshold=0.65), [0, 1]),
        "mmcv multiplies, which rounds otherwise": (one_class(*nested, iou_threshold=0.65, **mmcv), [0]),
        "disjoint at IoU 0": (one_class(disjoint(2), [0.9, 0.8], iou_threshold=0), [0, 1]),
        "FP16 range": (one_class([(0, 0, 400, 400), (2, 2, 400, 400)], [0.9, 0.8], np.float16, iou_threshold=0.2), [0]),
        "flipped corners": (one_class(*flipped), [0]),
        "flipped corners for mmcv": (one_class(*flipped, **mmcv), [0, 1]),
        "a negative area for mmcv": (one_class([(90, 50, 0, 60), SQUARE], [0.9, 0.8], **mmcv), [0, 1]),
        "a score at the threshold": (one_class(disjoint(2), [0.5, 0.75], score_threshold=0.5), [1]),
        "mmcv lets it pass": (one_class(disjoint(3), [0.5, 0.75, 0.4], score_threshold=0.5, **mmcv), [1, 0]),
        "mmcv has no threshold of 0": (one_class(disjoint(2), [-1, 0], score_threshold=0, **mmcv), [1, 0]),
        "no cap at 4096": (one_class(disjoint(4097), [1] * 4097), range(4097)),
        "no cap at 5000": (one_class(disjoint(5001), range(1, 5002), score_threshold=0.5), range(5000, -1, -1)),
        "nothing found": (one_class(disjoint(3), [0.01] * 3, score_threshold=0.5), []),
        "nothing found by mmcv": (one_class(disjoint(3), [0.01] * 3, score_threshold=0.5, **mmcv), []),
        "nothing found by a relay": (one_class(disjoint(3000), [0] * 3000, score_threshold=0), []),
        "no boxes": (one_class([], []), []),
        "a limit of zero": (one_class(disjoint(3), [1, 1, 1], **{LIMIT: 0}), []),
        "a limit of zero for mmcv": (one_class(disjoint(3), [1, 1, 1], **{LIMIT: 0}, **mmcv), [0, 1, 2]),
        "scores that are not finite": (one_class(*not_finite), [3, 2, 1]),
        "the same in FP16": (one_class(*not_finite, np.float16), [3, 2, 1]),
        "boxes that are not finite": (one_class([SQUARE, *strange * 2, SQUARE], [1] * 12, iou_threshold=0), range(11)),
        "the same with an offset": (one_class([SQUARE, *strange * 2], [1] * 11, iou_threshold=0, offset=1), range(11)),
        "a union that overflows": (one_class([(0, 0, 1.5e19, 1.5e19)] * 2, [1, 1]), [0, 1]),
        "tiny boxes": (one_class([(0, 0, 1e-20, 1e-20)] * 2, [1, 1]), [0]),
        "a chain": (one_class([(k, 0, k + 3, 1) for k in range(300)], [1] * 300, iou_threshold=0.4), range(0, 300, 2)),
    }
    for (name, (_, kept)), rows in zip(cases.items(), run([call for call, _ in cases.values()]), strict=True):
        assert rows.shape == (len(kept), 3), name
        assert rows[:, 2].tolist() == list(kept), name


def test_equal_images_of_a_batch_give_equal_rows(run):
    call = random_call(np.random.default_rng(8), 1, 2, 5, score_threshold=0, **{LIMIT: 5})
    one, both = run([call, call | {name: call[name].repeat(2, 0) for name in ("boxes", "scores")}])
    assert len(one) > 2
    np.testing.assert_array_equal(both, np.concatenate([one, one + np.array([1, 0, 0])]))


@pytest.mark.parametrize(
    "settings", [{}, {LIMIT: 1}, {IMAGE_LIMIT: 30}, {"class_agnostic": True, LIMIT: 30}, {"convention": "mmcv"}]
)
def test_threads_share_a_large_batch_on_the_cpu(by_onnx_runtime, settings):
    call = random_call(np.random.default_rng(10), 7, 60, 8400, score_threshold=0.985, **{LIMIT: None}) | settings
    call["scores"][3] = 0
    expected = []
    for image in range(7):
        rows = ops.non_max_suppression(**call | {name: call[name][[image]] for name in ("boxes", "scores")})
        expected += [(image, *row[1:]) for row in rows]
    assert {row[0] for row in expected} == {0, 1, 2, 4, 5, 6}
    np.testing.assert_array_equal(ops.non_max_suppression(**call), expected)
    padded = ops.non_max_suppression(**call, padded=True)
    np.testing.assert_array_equal(padded[: len(expected)], expected)
    assert (padded[len(expected) :] == -1).all()
    if not settings:
        np.testing.assert_array_equal(expected, by_onnx_runtime(call))


def test_padded_results_have_a_fixed_size(run):
    rng = np.random.default_rng(9)
    settings = {"score_threshold": 0.3, "iou_threshold": 0.25}
    calls, lengths = zip(
        (random_call(rng, 2, 3, 20, **settings, **{LIMIT: 0}, convention="mmcv"), 2 * 3 * 20),
        (random_call(rng, 2, 3, 20, **settings, **{LIMIT: 18}, convention="mmcv"), 2 * 3 * 18),
        (random_call(rng, 1, 1, 20, **settings, **{LIMIT: None}), 20),
        (random_call(rng, 2, 3, 20, **settings, **{LIMIT: None, IMAGE_LIMIT: 50}), 2 * 50),
        strict=True,
    )
    found = run([call | {"padded": padded} for call in calls for padded in (False, True)])
    for call, length, rows, padded in zip(calls, lengths, found[::2], found[1::2], strict=True):
        assert 0 < len(rows) < length
        assert padded.dtype == (np.int32 if "convention" in call else np.int64)
        np.testing.assert_array_equal(padded, np.concatenate([rows, np.full((length - len(rows), 3), -1)]))


def test_empty_axes(run):
    sizes = [(0, 2, 3), (2, 0, 3), (2, 3, 0)]
    calls = [
        {"boxes": np.zeros((images, count, 4), "f4"), "scores": np.zeros((images, classes, count), "f4"), LIMIT: 5}
        | mode
        for images, classes, count in sizes
        for mode in ({}, {"class_agnostic": True}, {IMAGE_LIMIT: 2})
    ]
    assert {rows.shape for rows in run(calls)} == {(0, 3)}


def test_float64_and_strided_arrays():
    rng = np.random.default_rng(10)
    boxes, scores = random_boxes(rng, 50), random_scores(rng, 50)
    table = np.float64(np.column_stack([boxes, scores]))
    np.testing.assert_array_equal(ops.nms(table[:, :4], table[:, 4], 0.5), ops.nms(boxes, scores, 0.5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"iou_threshold": 1.5}, "from 0 to 1, not 1.5"),
        ({"iou_threshold": np.nan}, "from 0 to 1, not nan"),
        ({"score_threshold": np.nan}, "threshold of NaN"),
        ({"offset": 2}, "offset of 0 or 1, not 2"),
        ({"center_point_box": 2}, "center_point_box of 0 or 1, not 2"),
        ({"convention": "caffe"}, "not 'caffe'"),
        ({IMAGE_LIMIT: -1}, "negative limit per image"),
        ({"scores": np.ones((1, 2, 1))}, r"not \[1,2,4\] and \[1,2,1\]"),
        ({"scores": np.ones((1, 2))}, r"not \[1,2\]"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(saccade.Error, match=message):
        ops.non_max_suppression(**one_class(disjoint(2), [1, 1]) | change)


@pytest.mark.gpu
@pytest.mark.parametrize("count", [500, 20000])
def test_a_captured_call_follows_its_inputs(count):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(11)
    scenes = [(random_boxes(rng, count), random_scores(rng, count)) for _ in range(2)]
    expected = [ops.nms(*scene, 0.5, padded=True) for scene in scenes]
    inputs = [torch.tensor(array, device="cuda") for array in scenes[0]]
    ops.nms(*inputs, 0.5)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kept = ops.nms(*inputs, 0.5, padded=True)
    for turn in range(1000):
        for tensor, array in zip(inputs, scenes[turn % 2], strict=True):
            tensor.copy_(torch.from_numpy(array))
        graph.replay()
        assert np.array_equal(kept.cpu().numpy(), expected[turn % 2])
