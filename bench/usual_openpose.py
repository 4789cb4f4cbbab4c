"""The usual script for OpenPose's maps, in OpenCV and NumPy."""

from collections.abc import Iterator

import cv2
import numpy as np

from usual_networks import Find, Network, Results

POSE_WIDTH, POSE_HEIGHT = 656, 368

ENLARGEMENT = 4
"""Of the pose maps, as in this model's own demo. OpenPose's is 8, which takes four times as long."""
LIMBS = [(1, 2, 6), (1, 5, 10), (2, 3, 7), (3, 4, 8), (5, 6, 11), (6, 7, 12), (1, 8, 0), (8, 9, 1), (9, 10, 2)]
LIMBS += [(1, 11, 3), (11, 12, 4), (12, 13, 5), (1, 0, 14), (0, 14, 15), (14, 16, 17), (0, 15, 16), (15, 17, 18)]
LIMBS += [(2, 16, 9), (5, 17, 13)]
"""Two parts and their affinity field, in the order of assembly."""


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


def openpose(network: Network) -> Find:
    def find(frame: np.ndarray) -> Results:
        small = cv2.resize(frame, (POSE_WIDTH, POSE_HEIGHT))
        confidence, affinity = (maps[0].cpu().numpy() for maps in network(small[None]))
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
