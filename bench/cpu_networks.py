"""Times networks alone on the CPU, at batch 1 and on all cores, beside ONNX Runtime.

    .venv/bin/python bench/cpu_networks.py yolov8n-pose.onnx "$(saccade pull resnet-50)" --side 224

Both sides get the same noise, and take turns. The error is the largest difference in any output, as a share of that
output's range.
"""

import argparse
import functools
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import saccade

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.

TURNS, SECONDS_OF_TURN = 7, 0.5
SPINNING_SECONDS = 0.2
"""The other side's threads keep the cores busy for a while after its last run."""


def milliseconds_of(run: Callable[[], object]) -> float:
    time.sleep(SPINNING_SECONDS)
    times: list[float] = []
    while sum(times) < SECONDS_OF_TURN or len(times) < 3:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def row_of(file: Path, side: int) -> str:
    import onnxruntime

    engine = saccade.Engine(file, device="cpu")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    shapes = [[size if size > 0 else side if axis else 1 for axis, size in enumerate(x.shape)] for x in engine.inputs]
    inputs = {x.name: random.random(shape).astype(x.dtype) for x, shape in zip(engine.inputs, shapes, strict=True)}
    ours, theirs = functools.partial(engine.run, inputs), functools.partial(session.run, None, inputs)
    error = max(np.abs(a - b).max() / (np.ptp(b) or 1) for a, b in zip(ours().values(), theirs(), strict=True))
    turns = [(milliseconds_of(ours), milliseconds_of(theirs)) for _ in range(TURNS)]
    fast, slow = map(statistics.median, zip(*turns, strict=True))
    size = "x".join(map(str, shapes[0][1:]))
    return f"| {file.stem} | {size} | {fast:.1f} | {slow:.1f} | {slow / fast:.2f}x | {error:.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--side", type=int, default=640, help="for sizes that a model leaves open")
    options = parser.parse_args()
    print("| model | input | ours, ms | ONNX Runtime, ms | ratio | error |\n|---|---|--:|--:|--:|--:|")
    for model in options.models:
        print(row_of(model, options.side), flush=True)


if __name__ == "__main__":
    main()
