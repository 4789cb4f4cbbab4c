"""Times saccade.ops' NMS beside torchvision's, and on the CPU beside ONNX Runtime's, and checks that all agree.

usage: nms.py cuda|cpu
"""

import itertools
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torchvision
from torch import Tensor

from saccade import ops

IOU = 0.5
DETECTOR_IOU = 0.45
DETECTIONS = 300
CORES = len(os.sched_getaffinity(0))


@dataclass
class Case:
    name: str
    ours: Callable[..., Tensor]
    torchvision: Callable[[], object]
    as_ours: Callable[..., Tensor] = lambda kept: kept
    """Restates torchvision's result, outside the timing."""
    onnx_inputs: Sequence[tuple] = ()
    """Boxes and scores, to be taken in turn."""
    onnx_settings: tuple = ()


def clustered(count: int, objects: int) -> tuple[Tensor, Tensor]:
    """Boxes scattered around objects of 16 to 116 pixels in a picture of 640, and the object of each."""
    centres, sizes = torch.rand(objects, 2) * 600 + 20, torch.rand(objects, 2) * 100 + 16
    owners = torch.randint(objects, (count,))
    centre = centres[owners] + torch.randn(count, 2) * sizes[owners] * 0.08
    size = sizes[owners] * (1 + torch.randn(count, 2) * 0.1).abs()
    return torch.cat([centre - size / 2, centre + size / 2], 1), owners


def disjoint(count: int) -> Tensor:
    cells = torch.randperm(count)
    corners = torch.stack([cells % 300, cells // 300], 1) * 10.0
    return torch.cat([corners, corners + 8], 1)


def for_saccade(*arguments: Any) -> list[Any]:
    """On the CPU, Saccade is given NumPy arrays, as ONNX Runtime is."""
    return [value.numpy() if torch.is_tensor(value) and value.is_cpu else value for value in arguments]


def in_turn(function: Callable, inputs: Sequence[Sequence]) -> Callable:
    turns = itertools.cycle(inputs)
    return lambda **options: function(*next(turns), **options)


def one_class(name: str, box_sets: list[Tensor], device: str) -> Case:
    count = len(box_sets[0])
    inputs = [(boxes.to(device), torch.rand(count).to(device), IOU) for boxes in box_sets]
    return Case(
        f"{count:,} boxes, {name}",
        in_turn(ops.nms, [for_saccade(*arguments) for arguments in inputs]),
        in_turn(torchvision.ops.nms, inputs),
        onnx_inputs=[(boxes[None], scores[None, None]) for boxes, scores, _ in inputs],
        onnx_settings=(count, IOU, -1.0),
    )


def detector_output() -> tuple[Tensor, Tensor]:
    boxes, owners = clustered(8400, 40)
    scores = torch.rand(8400, 80) * 0.01
    scores[torch.arange(8400), owners] = torch.rand(8400) ** 8
    return boxes, scores


def detector(batch: int, threshold: float, device: str) -> Case:
    """Each side has the scores in the layout that it takes: [8400,80] for torchvision, [80,8400] for the others."""
    boxes, scores = (
        torch.stack(part).to(device) for part in zip(*(detector_output() for _ in range(batch)), strict=True)
    )
    by_class = scores.transpose(1, 2).contiguous()

    def image_by_image() -> list[tuple]:
        results = []
        for its_boxes, its_scores in zip(boxes, scores, strict=True):
            box, label = (its_scores > threshold).nonzero(as_tuple=True)
            kept = torchvision.ops.batched_nms(its_boxes[box], its_scores[box, label], label, DETECTOR_IOU)
            results.append((box, label, kept))
        return results

    def as_rows(results: list[tuple]) -> Tensor:
        rows = []
        for image, (box, label, kept) in enumerate(results):
            kept = kept.sort().values  # torchvision leaves equal scores of different classes in any order.
            kept = kept[scores[image, box[kept], label[kept]].argsort(descending=True, stable=True)[:DETECTIONS]]
            rows.append(torch.stack([torch.full_like(kept, image), label[kept], box[kept]], 1))
        return torch.cat(rows)

    settings = DETECTIONS, DETECTOR_IOU, threshold
    ours = partial(
        ops.non_max_suppression, *for_saccade(boxes, by_class, *settings), max_output_boxes_per_image=DETECTIONS
    )
    return Case(
        f"[8400,80] x {batch}, score above {threshold}", ours, image_by_image, as_rows, [(boxes, by_class)], settings
    )


def with_labels(device: str) -> Case:
    boxes, owners = clustered(1000, 50)
    arguments = boxes.to(device), torch.rand(1000).to(device), owners.to(device), IOU
    name = "1,000 boxes of 50 classes, batched_nms"
    return Case(
        name, partial(ops.batched_nms, *for_saccade(*arguments)), partial(torchvision.ops.batched_nms, *arguments)
    )


def cases(device: str) -> Iterator[Case]:
    torch.manual_seed(0)
    for count in 1000, 10_000, 100_000:
        yield one_class("clustered", [clustered(count, count // 20)[0]], device)
    yield with_labels(device)
    for batch in 1, 32:
        yield detector(batch, 0.25, device)
    # The CPU peers would take many seconds over the larger hard cases.
    for count in (1000, 10_000, 100_000) if device == "cuda" else (1000, 10_000):
        yield one_class("none overlapping", [disjoint(count)], device)
    for batch in (1, 32) if device == "cuda" else (1,):
        yield detector(batch, 0.001, device)
    if device == "cpu":
        # A branch predictor learns one small input by heart.
        yield one_class("clustered, 32 inputs in turn", [clustered(1000, 50)[0] for _ in range(32)], device)


def microseconds(call: Callable, device: str, seconds: float = 0.15) -> tuple[float, Any]:
    """The median time of a call by the host's clock, in bursts of about a millisecond. Gives the first result too."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None

    def burst(calls: int) -> tuple[float, Any]:
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        wait()
        return (time.perf_counter() - start) / calls, result

    result = burst(1)[1]  # This one may compile kernels.
    once = burst(1)[0]
    if once > 1:
        return once * 1e6, result
    calls = max(1, int(1e-3 / once))
    return statistics.median(burst(calls)[0] for _ in range(max(3, int(seconds / once / calls)))) * 1e6, result


def captured(call: Callable) -> tuple[float, Tensor]:
    """The time of one replay of a CUDA graph, and its result without the padding."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        padded = call(padded=True)
    replay = microseconds(graph.replay, "cuda", 0.03)[0]
    return replay, padded[padded.reshape(len(padded), -1)[:, 0] >= 0]


def by_onnx_runtime(inputs: Sequence[tuple], limit: int, iou: float, threshold: float) -> tuple[float, Tensor]:
    """Its time, and its rows by falling score. Sorting them and cutting each image's short is not timed."""
    import onnxruntime
    from onnx import parser

    model = parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        nms (float[B,N,4] boxes, float[B,C,N] scores) => (int64[K,3] rows)
        <int64[1] limit = {{{limit}}}, float[1] iou = {{{iou}}}, float[1] threshold = {{{threshold}}}>
        {{ rows = NonMaxSuppression(boxes, scores, limit, iou, threshold) }}""")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeds = [(None, {"boxes": boxes.numpy(), "scores": scores.numpy()}) for boxes, scores in inputs]
    spent, (rows,) = microseconds(in_turn(session.run, feeds), "cpu")
    boxes, scores = inputs[0]
    rows = rows[np.lexsort((rows[:, 2], -scores.numpy()[tuple(rows.T)]))]
    return spent, torch.from_numpy(np.concatenate([rows[rows[:, 0] == image][:limit] for image in range(len(boxes))]))


def main(device: str) -> int:
    on_gpu = device == "cuda"
    torch.set_num_threads(1 if on_gpu else CORES)
    hardware = torch.cuda.get_device_name() if on_gpu else f"CPU cores: {CORES}"
    print(f"{hardware}, torchvision {torchvision.__version__}; us\n")
    last_columns = "Saccade in a graph" if on_gpu else "ONNX Runtime | ratio"
    print(f"| case | kept | Saccade | torchvision | ratio | {last_columns} |")
    print("|---" * (6 if on_gpu else 7) + "|")
    differences = []
    for case in cases(device):
        ours, kept = microseconds(case.ours, device)
        kept = torch.as_tensor(kept)
        theirs, their_result = microseconds(case.torchvision, device)
        results = {"torchvision": case.as_ours(their_result)}
        last_columns = "|"
        if on_gpu:
            replay, results["the graph"] = captured(case.ours)
            last_columns = f"{replay:,.1f}"
        elif case.onnx_inputs:
            runtime, rows = by_onnx_runtime(case.onnx_inputs, *case.onnx_settings)
            results["ONNX Runtime"] = rows if kept.ndim == 2 else rows[:, 2]
            last_columns = f"{runtime:,.0f} | {runtime / ours:.1f}x"
        print(f"| {case.name} | {len(kept):,} | {ours:,.1f} | {theirs:,.0f} | {theirs / ours:.1f}x | {last_columns} |")
        differences += [f"{case.name}: {who} differs" for who, rows in results.items() if not torch.equal(rows, kept)]
    print("\n" + ("\n".join(differences) or "All indices are identical."))
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if sys.argv[1:] in (["cuda"], ["cpu"]) else __doc__)
