"""How much of what a detector finds in photographs one by one `--tile` finds in a 4K mosaic of them."""

import argparse
import os
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("SACCADE_TEST_DATA", ROOT.parent / "shared"))
CELL_HEIGHT, CELL_WIDTH, ROWS, COLUMNS = 432, 640, 5, 6
SHIFT = 5


def overlaps(boxes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each pair: their IoU, and the share of the first that lies in the second."""
    a, b = boxes[:, None], others[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    own, other = ((box[..., 2:] - box[..., :2]).prod(-1) for box in (a, b))
    return shared / (own + other - shared), shared / own


def mosaic_of(cells: list[np.ndarray]) -> np.ndarray:
    canvas = np.zeros((ROWS * CELL_HEIGHT, COLUMNS * CELL_WIDTH, 3), np.uint8)
    for (row, column), cell in zip(np.ndindex(ROWS, COLUMNS), cells, strict=True):
        part = cell[:CELL_HEIGHT, :CELL_WIDTH]
        canvas[row * CELL_HEIGHT :, column * CELL_WIDTH :][: len(part), : part.shape[1]] = part
    return canvas


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--tile", type=int, default=416)
    options = parser.parse_args()
    sys.path.append(str(ROOT / "build/python"))
    import saccade

    whole, tiled = (
        saccade.Detector(DATA / "models/yolox_nano.onnx", options.device, classes="person", tile=tile)
        for tile in (None, options.tile)
    )
    count = ROWS * COLUMNS
    group, *others = (DATA / f"data/media/{name}.jpg" for name in ("group", "tennis", "snowboarder"))
    coco = sorted((DATA / "data/coco/images").iterdir())
    mosaics = {"a group": [group] * count, "three photographs": [group, *others] * (count // 3), "COCO's": coco[:count]}
    corners = np.tile(np.array([*np.ndindex(ROWS, COLUMNS)])[:, ::-1] * [CELL_WIDTH, CELL_HEIGHT], 2)
    print(f"| mosaic | people | found | of those above 0.5 | one by one, moved by {SHIFT} pixels | doubles | halves |")
    print("|---|---|---|---|---|---|---|")
    for name, files in mosaics.items():
        cells = [saccade.read_image(file)[:CELL_HEIGHT, :CELL_WIDTH] for file in files]
        alone, moved = whole.batch(cells), whole.batch([np.roll(cell, (SHIFT, SHIFT), (0, 1)) for cell in cells])
        expected, again = (
            np.vstack([found.boxes + corner for found, corner in zip(results, corners, strict=True)])
            for results in (alone, moved)
        )
        is_sure = np.hstack([found.scores for found in alone]) > 0.5
        boxes = tiled(mosaic_of(cells)).boxes
        iou, inside = overlaps(boxes, expected)
        is_found, is_found_again = iou.max(0) > 0.5, overlaps(again - SHIFT, expected)[0].max(0) > 0.5
        doubles = np.triu(overlaps(boxes, boxes)[0] > 0.5, 1).sum()
        halves = ((iou.max(1) <= 0.5) & (inside.max(1) > 0.8)).sum()
        shares = (f"{hits.mean():.1%}" for hits in (is_found, is_found[is_sure], is_found_again))
        print("|", " | ".join(map(str, (name, len(expected), *shares, doubles, f"{halves} of {len(boxes)}"))), "|")


if __name__ == "__main__":
    main()
