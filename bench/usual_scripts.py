"""The scripts that people write today, as peers for features.py: OpenCV, a framework and NumPy, a frame at a time."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torchvision

from usual_networks import Find, Network, Results, load
from usual_openpose import openpose

SCORE, IOU = 0.3, 0.45
DETECTOR_SIDE, SEGMENTER_SIDE, TILE = 416, 320, 1280
POSE_CROP, EMBEDDED_CROP = (192, 256), (128, 256)
MEAN, DEVIATION = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], np.float32)


def letterboxed(frame: np.ndarray, side: int) -> tuple[np.ndarray, float]:
    height, width = frame.shape[:2]
    ratio = side / max(height, width)
    small = cv2.resize(frame, (int(width * ratio), int(height * ratio)))
    canvas = np.full((side, side, 3), 114, np.uint8)
    canvas[: small.shape[0], : small.shape[1]] = small
    return canvas, ratio


def yolox(network: Network) -> Find:
    device = network(np.zeros((1, DETECTOR_SIDE, DETECTOR_SIDE, 3), np.uint8))[0].device
    grid = [(x, y, s) for s in (8, 16, 32) for y, x in np.ndindex(DETECTOR_SIDE // s, DETECTOR_SIDE // s)]
    all_cells = torch.tensor(grid, dtype=torch.float32, device=device)

    def find(frame: np.ndarray) -> Results:
        height, width = frame.shape[:2]
        canvas, ratio = letterboxed(frame, DETECTOR_SIDE)
        rows = network(canvas[None])[0][0]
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


def yolo_masks(network: Network) -> Find:
    """Each mask is enlarged to the picture, and only its area is given."""

    def find(frame: np.ndarray) -> Results:
        canvas, ratio = letterboxed(frame, SEGMENTER_SIDE)
        rows, prototypes = (output[0] for output in network(canvas[None, ..., ::-1] / np.float32(255)))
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


def normalised(crops: list[np.ndarray]) -> np.ndarray:
    return (np.stack(crops)[..., ::-1] - MEAN) / DEVIATION


def top_down(network: Network, detector: Network) -> Find:
    """A picture's crops share a batch."""
    detect = yolox(detector)

    def find(frame: np.ndarray) -> Results:
        people = [item for item in detect(frame) if item["class"] == 0]
        if not people:
            return []
        boxes = np.reshape([person["box"] for person in people], (-1, 2, 2))
        scales = 1.25 * ((boxes[:, 1] - boxes[:, 0]) / POSE_CROP).max(1)
        corners = boxes.mean(1) - scales[:, None] * POSE_CROP / 2
        maps = [np.column_stack([scale * np.eye(2), corner]) for scale, corner in zip(scales, corners, strict=True)]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        outputs = network(normalised([cv2.warpAffine(frame, affine, POSE_CROP, flags=flags) for affine in maps]))
        if len(outputs) == 2:
            places = torch.stack([scores.argmax(2) for scores in outputs], 2) / 2
        else:
            cells, columns = outputs[0].flatten(2).argmax(2), outputs[0].shape[3]
            places = POSE_CROP[0] / columns * torch.stack([cells % columns, cells // columns], 2)
        keypoints = places.cpu().numpy() * scales[:, None, None] + corners[:, None]
        return [person | {"keypoints": points} for person, points in zip(people, keypoints.tolist(), strict=True)]

    return find


def embeddings(detector: Network, embedder: Network) -> Find:
    detect = yolox(detector)

    def find(frame: np.ndarray) -> Results:
        objects = detect(frame)
        if not objects:
            return []
        boxes = np.array([item["box"] for item in objects], int)
        crops = [
            cv2.resize(frame[top : bottom + 1, left : right + 1], EMBEDDED_CROP) for left, top, right, bottom in boxes
        ]
        vectors = torch.nn.functional.normalize(embedder(normalised(crops))[0]).tolist()
        return [item | {"embedding": vector} for item, vector in zip(objects, vectors, strict=True)]

    return find


def tiles(network: Network) -> Find:
    import supervision as sv

    detect = yolox(network)
    slicer = sv.InferenceSlicer(
        lambda tile: detections_of(detect(tile)), slice_wh=TILE, overlap_wh=TILE // 5, iou_threshold=IOU
    )

    def find(frame: np.ndarray) -> Results:
        return [
            {"class": int(index), "score": float(score), "box": box.tolist()}
            for box, _, score, index, *_ in slicer(frame)
        ]

    return find


def detections_of(results: Results) -> Any:
    """As supervision holds them."""
    import supervision as sv

    return sv.Detections(
        np.array([result["box"] for result in results]).reshape(-1, 4),
        confidence=np.array([result["score"] for result in results]),
        class_id=np.array([result["class"] for result in results], int),
    )


SCRIPTS: dict[str, Callable[..., Find]] = {
    script.__name__: script for script in (yolox, yolo_masks, top_down, embeddings, tiles, openpose)
}


@functools.cache
def finder(script: str, device: str, *models: Path) -> Find:
    return SCRIPTS[script](*(load(model, device) for model in models))


def frames_of(source: Path) -> Iterator[tuple[Path, np.ndarray]]:
    """Each with its file."""
    if source.is_dir():
        yield from ((path, cv2.imread(str(path))) for path in sorted(source.iterdir()))  # type: ignore[misc]
        return
    capture = cv2.VideoCapture(str(source))
    while (frame := capture.read()[1]) is not None:
        yield source, frame
