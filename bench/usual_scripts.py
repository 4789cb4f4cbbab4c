"""The scripts that people write today, as peers for features.py: OpenCV, a framework and NumPy, a frame at a time."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import torch
import torchvision

import onnx_files

Network = Callable[[np.ndarray], list[torch.Tensor]]
"""From a picture of the network's size, as OpenCV holds it, to the outputs."""
Results = list[dict[str, Any]]

SCORE, IOU = 0.3, 0.45
DETECTOR_SIDE, SEGMENTER_SIDE = 416, 320
POSE_WIDTH, POSE_HEIGHT = 656, 368

ENLARGEMENT = 4
"""Of the pose maps, as in this model's own demo. OpenPose's is 8, which takes four times as long."""
LIMBS = [(1, 2, 6), (1, 5, 10), (2, 3, 7), (3, 4, 8), (5, 6, 11), (6, 7, 12), (1, 8, 0), (8, 9, 1), (9, 10, 2)]
LIMBS += [(1, 11, 3), (11, 12, 4), (12, 13, 5), (1, 0, 14), (0, 14, 15), (14, 16, 17), (0, 15, 16), (15, 17, 18)]
LIMBS += [(2, 16, 9), (5, 17, 13)]
"""Two parts and their affinity field, in the order of assembly."""


def in_onnx_runtime(model: Path) -> Network:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    torch.set_num_threads(1)  # Its idle threads would spin on the cores that ONNX Runtime needs.

    def run(picture: np.ndarray) -> list[torch.Tensor]:
        image = np.ascontiguousarray(picture.transpose(2, 0, 1)[None], np.float32)
        return [torch.from_numpy(output) for output in session.run(None, {name: image})]

    return run


def in_pytorch(model: Path, device: str) -> Network:
    """FP16 on a GPU. The CPU, in FP32, serves to rehearse."""
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    dtype = torch.float32 if device == "cpu" else torch.float16
    module = onnx_files.OnnxModule(onnx.load(model)).to(device, dtype, memory_format=torch.channels_last)

    def run(picture: np.ndarray) -> list[torch.Tensor]:
        image = torch.from_numpy(picture).to(device)[None].permute(0, 3, 1, 2).to(dtype)
        return [output.float() for output in module(image)]

    return run


def letterboxed(frame: np.ndarray, side: int) -> tuple[np.ndarray, float]:
    height, width = frame.shape[:2]
    ratio = side / max(height, width)
    small = cv2.resize(frame, (int(width * ratio), int(height * ratio)))
    canvas = np.full((side, side, 3), 114, np.uint8)
    canvas[: small.shape[0], : small.shape[1]] = small
    return canvas, ratio


def yolox(network: Network) -> Callable[[np.ndarray], Results]:
    device = network(np.zeros((DETECTOR_SIDE, DETECTOR_SIDE, 3), np.uint8))[0].device
    grid = [(x, y, s) for s in (8, 16, 32) for y, x in np.ndindex(DETECTOR_SIDE // s, DETECTOR_SIDE // s)]
    all_cells = torch.tensor(grid, dtype=torch.float32, device=device)

    def find(frame: np.ndarray) -> Results:
        height, width = frame.shape[:2]
        canvas, ratio = letterboxed(frame, DETECTOR_SIDE)
        rows = network(canvas)[0][0]
        likely = (rows[:, 4] > SCORE).nonzero()[:, 0]
        rows, cells = rows[likely], all_cells[likely]
        scores, classes = (rows[:, 4:5] * rows[:, 5:]).max(1)
        centres, sizes = (rows[:, :2] + cells[:, :2]) * cells[:, 2:], rows[:, 2:4].exp() * cells[:, 2:]
        boxes = torch.hstack([centres - sizes / 2, centres + sizes / 2]) / ratio
        boxes = torchvision.ops.clip_boxes_to_image(boxes, (height, width))
        kept = torchvision.ops.batched_nms(boxes, scores, classes, IOU)
        found = zip(classes[kept].tolist(), scores[kept].tolist(), boxes[kept].tolist(), strict=True)
        return [{"class": index, "score": score, "box": box} for index, score, box in found if score > SCORE]

    return find


def yolo_masks(network: Network) -> Callable[[np.ndarray], Results]:
    """Each mask is enlarged to the picture, and only its area is given."""

    def find(frame: np.ndarray) -> Results:
        canvas, ratio = letterboxed(frame, SEGMENTER_SIDE)
        rows, prototypes = (output[0] for output in network(canvas[..., ::-1] / np.float32(255)))
        scores, classes = rows[4 : -len(prototypes)].max(0)
        rows, classes, scores = rows.T[scores > SCORE], classes[scores > SCORE], scores[scores > SCORE]
        boxes = torchvision.ops.box_convert(rows[:, :4], "cxcywh", "xyxy") / ratio
        kept = torchvision.ops.batched_nms(boxes, scores, classes, IOU)
        logits = torch.einsum("nc,chw->nhw", rows[kept, -len(prototypes) :], prototypes)
        results = []
        for logit, index, score, box in zip(logits, *(x[kept].tolist() for x in (classes, scores, boxes)), strict=True):
            whole = torch.nn.functional.interpolate(logit[None, None], max(frame.shape), mode="bilinear")[0, 0]
            left, top, right, bottom = (max(round(side), 0) for side in box)
            mask = (whole[top:bottom, left:right] > 0).cpu().numpy()
            results.append({"class": index, "score": score, "box": box, "area": int(mask.sum())})
        return results

    return find


def enlarged(plane: np.ndarray) -> np.ndarray:
    return cv2.resize(plane, None, fx=ENLARGEMENT, fy=ENLARGEMENT, interpolation=cv2.INTER_CUBIC)


def peaks_of(confidence: np.ndarray) -> np.ndarray:
    """Rows of x, y and confidence."""
    plane = enlarged(confidence)
    smooth = cv2.GaussianBlur(plane, (0, 0), 3 * ENLARGEMENT / 8)
    ys, xs = np.nonzero((smooth == cv2.dilate(smooth, np.ones((3, 3), np.uint8))) & (smooth > 0.1))
    return np.column_stack([xs, ys, plane[ys, xs]])


def limbs_between(starts: np.ndarray, ends: np.ndarray, field: np.ndarray) -> Iterator[tuple[int, int, float]]:
    """Scores all pairs of peaks at once, and matches them greedily."""
    if len(starts) == 0 or len(ends) == 0:
        return
    x_field, y_field = map(enlarged, field)
    steps = ends[None, :, :2] - starts[:, None, :2]
    lengths = np.maximum(np.linalg.norm(steps, axis=2), 1e-6)
    samples = starts[:, None, :2, None] + steps[..., None] * np.linspace(0, 1, 10)
    xs, ys = np.rint(samples).astype(int).transpose(2, 0, 1, 3)
    alignment = (x_field[ys, xs] * steps[..., :1] + y_field[ys, xs] * steps[..., 1:]) / lengths[..., None]
    scores = alignment.mean(2) + np.minimum(0, len(x_field) / 2 / lengths - 1)
    scores[(alignment > 0.05).sum(2) < 8] = 0
    while scores.max() > 0:
        start, end = divmod(int(scores.argmax()), len(ends))
        yield start, end, scores[start, end]
        scores[start] = scores[:, end] = 0


def assemble(peaks: list[np.ndarray], affinity: np.ndarray) -> list[tuple[float, dict[int, int]]]:
    """For each person a score, and which peak each part is."""
    people = [(peak[2], {part: index}) for part, found in enumerate(peaks) for index, peak in enumerate(found)]
    for limb, (first, second, field) in enumerate(LIMBS):
        for start, end, score in limbs_between(peaks[first], peaks[second], affinity[2 * field : 2 * field + 2]):
            one = next(person for person in people if person[1].get(first) == start)
            other = next(person for person in people if person[1].get(second) == end)
            may_start_person = limb < len(LIMBS) - 2
            if not one[1].keys() & other[1].keys() and (may_start_person or len(one[1]) + len(other[1]) > 2):
                people.remove(one)
                people.remove(other)
                people.append((one[0] + other[0] + score, one[1] | other[1]))
    return [(score, parts) for score, parts in people if len(parts) >= 4 and score / len(parts) > 0.3]


def openpose(network: Network) -> Callable[[np.ndarray], Results]:
    def find(frame: np.ndarray) -> Results:
        confidence, affinity = (maps[0].cpu().numpy() for maps in network(cv2.resize(frame, (POSE_WIDTH, POSE_HEIGHT))))
        peaks = [peaks_of(plane) for plane in confidence[:18]]
        scale = np.divide(frame.shape[1::-1], confidence.shape[:0:-1]) / ENLARGEMENT
        results = []
        for score, parts in assemble(peaks, affinity):
            keypoints = np.zeros((18, 3))
            for part, index in parts.items():
                keypoints[part] = *((peaks[part][index, :2] + 0.5) * scale), peaks[part][index, 2]
            results.append({"score": float(score), "keypoints": keypoints.tolist()})
        return results

    return find


@functools.cache
def finder(script: str, model: Path, device: str) -> Callable[[np.ndarray], Results]:
    network = in_onnx_runtime(model) if device == "cpu" else in_pytorch(model, device)
    return {"yolox": yolox, "yolo_masks": yolo_masks, "openpose": openpose}[script](network)


def frames_of(source: Path) -> Iterator[tuple[Path, np.ndarray]]:
    """Each with its file."""
    if source.is_dir():
        yield from ((path, cv2.imread(str(path))) for path in sorted(source.iterdir()))  # type: ignore[misc]
        return
    capture = cv2.VideoCapture(str(source))
    while (frame := capture.read()[1]) is not None:
        yield source, frame
