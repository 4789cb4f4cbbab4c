"""Every feature through every interface, on small and large inputs, beside the usual script.

    python3 bench/features.py                                  # everything, on the GPU
    python3 bench/features.py 'detect:coco:*' 'crops:cameras:command,stream' --device cpu

A case is FEATURE:INPUT:INTERFACE, where each may be a list or a pattern. The command always runs, as the yardstick.
A rate is the steady one: the clock starts a little after every source has given a frame. "Start" is the time to that.
Videos that take turns are timed from the first frame to the last.
"""

import argparse
import collections
import contextlib
import fnmatch
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

import interfaces
import media_inputs
from interfaces import Case, Feature, Rate

ROOT = Path(__file__).resolve().parents[1]
LEAST_AGREEMENT = 0.85
"""FP16, another decoder and another tracker move results that are near the threshold."""
LEAST_AGREEMENTS = {"pose": 0.6, "top-down": 0.6, "tiles": 0.6, "count": 0.5}
"""For the peers, which stretch the picture, choose people by the box's score alone, keep the halves at a seam, or have
no weak boxes that continue a track."""

BOXES = {"score": 0.3, "iou": 0.45}
"""The usual script's."""
TOP_DOWN = {"detector": "yolox_nano.onnx"}
FEATURES = {
    "detect": Feature("detect", "yolox_nano.onnx", BOXES, script="yolox"),
    "count": Feature("detect", "yolox_nano.onnx", BOXES, counts=True, script="yolox"),
    "labels": Feature("detect", "yolox_nano.onnx", BOXES, exports=("csv", "coco", "yolo"), script="yolox"),
    "crops": Feature("detect", "yolox_nano.onnx", BOXES, exports=("crops",), script="yolox"),
    "draw": Feature("detect", "yolox_nano.onnx", BOXES, exports=("output",), script="yolox"),
    "tiles": Feature("detect", "yolox_nano.onnx", BOXES | {"tile": 1280}, script="tiles"),
    "embeddings": Feature("detect", "yolox_nano.onnx", BOXES | {"embedder": "osnet_x0_25.onnx"}, script="embeddings"),
    "masks": Feature("detect", "yolov8n_seg_320.onnx", BOXES, script="yolo_masks"),
    "pose": Feature("pose", "openpose_mobilenet_v2_small.onnx", {"size": "656x368"}, script="openpose"),
    "top-down": Feature("pose", "tinypose_256x192.onnx", TOP_DOWN, script="top_down"),
}

LEAST_SHARES = {"stream": 0.9, "batch": 0.9, "arrays": 0.9, "server": 0.8}
"""Of the command's rate."""
LEAST_SHARE_WITH_OUTPUT = 0.9
"""Of `detect` alone, on the cameras."""


def agreement(ours: interfaces.Counts, theirs: interfaces.Counts) -> float:
    """The share of results that both have, by their number in each frame that both have seen."""
    pairs = [(ours[frame], theirs[frame]) for frame in ours.keys() & theirs.keys()]
    either = sum(map(max, pairs))
    return sum(map(min, pairs)) / either if either else float(bool(pairs))


def matching(patterns: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if any(fnmatch.fnmatchcase(name, one) for one in patterns.split(","))]


def selected(cases: list[str]) -> dict[tuple[str, str], set[str]]:
    """The interfaces for each feature and input."""
    chosen: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
    for case in cases:
        features, inputs, names = (*case.split(":"), "*", "*")[:3]
        found = matching(features, FEATURES), matching(inputs, media_inputs.MAKERS), matching(names, interfaces.ALL)
        if not all(found):
            sys.exit(f"no case matches {case}")
        for feature in found[0]:
            for source in found[1]:
                chosen[feature, source] |= {"command", *found[2]}
    return chosen


class Table:
    def __init__(self) -> None:
        self.commands: dict[tuple[str, str], Rate] = {}
        self.misses: list[tuple[float, str]] = []
        self.has_failed = False
        print("| feature | input | interface | frames/s | of the command | start, s | results that agree | |")
        print("|---|---|---|--:|--:|--:|--:|---|")

    def add(self, feature: str, source: str, interface: str, rates: Iterator[Rate]) -> None:
        """A case that breaks leaves the others to run."""
        try:
            best = max((self._add_row(feature, source, interface, rate) for rate in rates), default=None)
        except Exception:
            traceback.print_exc()
            self.has_failed = True
            print(f"| {feature} | {source} | {interface} | | | | | FAILED |", flush=True)
            return
        if best is not None and best < LEAST_SHARES.get(interface, 0):
            self.misses.append((best, f"{feature}:{source}:{interface} has {best:.0%} of the command's rate"))

    def _add_row(self, feature: str, source: str, interface: str, rate: Rate) -> float:
        command = self.commands.setdefault((feature, source), rate)
        share, agreeing = rate.per_second / command.per_second, agreement(command.counts, rate.counts)
        self.has_failed |= agreeing < (
            LEAST_AGREEMENTS.get(feature, LEAST_AGREEMENT) if interface in ("script", "fastapi") else LEAST_AGREEMENT
        )
        cells = f"{rate.per_second:,.1f}", f"{share:.1%}", f"{rate.start:.1f}", f"{agreeing:.0%}", rate.remark
        print("|", " | ".join((feature, source, interface, *cells)), "|", flush=True)
        return share

    def print_misses(self) -> None:
        plain = self.commands.get(("detect", "cameras"))
        for (name, source), rate in self.commands.items():
            if plain and source == "cameras" and (FEATURES[name].counts or FEATURES[name].exports):
                share = rate.per_second / plain.per_second
                if share < LEAST_SHARE_WITH_OUTPUT:
                    self.misses.append((share, f"{name}:cameras has {share:.0%} of the rate of detect"))
        print("", *(text for _, text in sorted(self.misses)), sep="\n")


def main() -> int:
    lists: dict[str, Iterable[str]] = {
        "features": FEATURES,
        "inputs": media_inputs.MAKERS,
        "interfaces": interfaces.ALL,
    }
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{kind}: {', '.join(names)}" for kind, names in lists.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", default=["*"])
    parser.add_argument("--data", type=Path, default=os.environ.get("SACCADE_TEST_DATA", ROOT.parent / "shared"))
    parser.add_argument("--build", type=Path, default=os.environ.get("SACCADE_BUILD", ROOT / "build"))
    parser.add_argument(
        "--originals", type=Path, help="keeps what the inputs are made of, for a machine without ffmpeg"
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=2, help="for each row")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 16, 48], help="of Saccade's server")
    options = parser.parse_args()
    chosen = selected(options.cases)
    sys.path += str(options.build / "python"), str(ROOT / "tests")

    began, table = time.monotonic(), Table()
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as kept:
        folder = Path(name)
        inputs = media_inputs.Inputs(options.data, options.originals or folder, folder, options.device != "cpu")
        for (feature, source), names in chosen.items():
            case = Case(FEATURES[feature], inputs[source], options, folder, kept)
            if case.feature.counts and not case.source.is_video:
                continue
            for interface in filter(names.__contains__, interfaces.ALL):
                table.add(feature, source, interface, interfaces.ALL[interface](case))
                if (feature, source) not in table.commands:
                    break
                case.likely_rate = table.commands[feature, source].per_second
    table.print_misses()
    print(f"It took {time.monotonic() - began:.0f} s.")
    return int(table.has_failed)


if __name__ == "__main__":
    sys.exit(main())
