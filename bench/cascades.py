"""Times cascades from a decoded photograph to results, and top-down pose beside the usual script.

    python3 bench/cascades.py cuda    # the script runs PyTorch in FP16
    python3 bench/cascades.py cpu     # the script runs ONNX Runtime

The script batches a picture's crops, which OpenCV cuts. RTMPose-m is its makers' graph with seeded weights.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import cv2

import usual_scripts
from tiles import COLUMNS, ROWS, mosaic_of

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("SACCADE_TEST_DATA", ROOT.parent / "shared"))
DETECTOR = DATA / "models/yolox_nano.onnx"
SEGMENTER = DATA / "models/yolov8n_seg_320.onnx"


def script_milliseconds(model: Path, picture: Path, device: str) -> float:
    run = usual_scripts.finder("top_down", device, model, DETECTOR)
    frame = cv2.imread(str(picture))
    assert frame is not None
    times = []
    for _ in range(25):
        start = time.perf_counter()
        run(frame)
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[5:])


def mosaic(path: Path) -> Path:
    """4K, of COCO's photographs at their own size."""
    photographs: list[Any] = [
        cv2.imread(str(DATA / f"data/media/{name}.jpg")) for name in ("group", "tennis", "snowboarder")
    ]
    cv2.imwrite(str(path), mosaic_of([photographs[cell % 7 % 3] for cell in range(ROWS * COLUMNS)]))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("device", choices=["cuda", "cpu"])
    parser.add_argument("--saccade", default=ROOT / "build/saccade")
    parser.add_argument("--only-ours", action="store_true")
    parser.add_argument("--rounds", type=int, default=1, help="the two take so many turns, for a noisy machine")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp())
    tinypose, rtmpose = DATA / "models/tinypose_256x192.onnx", folder / "rtmpose-m.onnx"
    subprocess.run([sys.executable, ROOT / "tests/rtmpose.py", rtmpose], check=True)
    one, group = DATA / "data/media/snowboarder.jpg", DATA / "data/media/group.jpg"
    # With seeded weights a person's confidence means nothing, so only the box's score may decide who is cropped.
    pose = "--task", "pose", "--detector", DETECTOR, "--score", usual_scripts.SCORE
    cases: list[tuple[str, Path, Path, tuple[object, ...]]] = [
        *(
            (f"{model.stem}, {picture.name}", model, picture, pose)
            for model in (tinypose, rtmpose)
            for picture in (one, group)
        ),
        ("with hands and face, one person", tinypose, one, (*pose, "--hands", "--face")),
        ("with hands and faces, group.jpg", tinypose, group, (*pose, "--hands", "--face")),
        ("YOLOv8n-seg, 20 masks", SEGMENTER, group, ("--task", "detect", "--score", 0.05, "--max-results", 20)),
        ("4K in tiles of 416", DETECTOR, mosaic(folder / "mosaic.jpg"), ("--task", "detect", "--tile", 416)),
    ]

    def ours(case: tuple[str, Path, Path, tuple[object, ...]]) -> Any:
        command = options.saccade, "bench", case[1], "--image", case[2], *case[3], "--device", options.device, "--json"
        return json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)

    network = subprocess.check_output([options.saccade, "bench", SEGMENTER, "--device", options.device, "--json"])
    print(f"YOLOv8n-seg alone takes {json.loads(network)['median_us'] / 1e3:.3f} ms.\n")
    print("| work | results | Saccade, ms | the script, ms | ratio |\n|---|---|---|---|---|")
    for case in cases:
        has_peer = case[3] == pose and not options.only_ours
        rounds = [
            (ours(case), script_milliseconds(case[1], case[2], options.device) if has_peer else 0)
            for _ in range(options.rounds)
        ]
        milliseconds = statistics.median(result["median_us"] for result, _ in rounds) / 1e3
        peer = statistics.median(time for _, time in rounds)
        beside = f"{peer:.2f} | {peer / milliseconds:.1f}" if peer else "|"
        print(f"| {case[0]} | {rounds[0][0]['results']} | {milliseconds:.3f} | {beside} |", flush=True)


if __name__ == "__main__":
    main()
