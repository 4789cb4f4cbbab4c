"""The 8-bit kernels beside our own FP16: the time of the network alone, and the error of the same engine.

A CASE is NETWORK:BATCH. Each +TARGET after it, as in resnet50:32+sm_80, adds a row with the GPU held to that target.
The weights are seeded and nothing is calibrated, so the error is from ONNX Runtime's result for the same file.
quantisation.py measures trained models against their labels.
"""

import argparse
import math
import sys
from collections import defaultdict
from functools import partial

import numpy as np
import onnx
import onnxruntime

from jobs import Figures, Job, Turns, run_jobs
from ours import Saccade, cell, common_parser, report
from quantised_networks import NETWORKS, model_of

CASES = ["resnet50:1", "resnet50:32", "resnet50:256", "yolov8s:32", "openpose:8", "vit_b_16:64"]


def measure(
    name: str,
    batch: int,
    targets: list[str],
    is_quantised: bool,
    options: argparse.Namespace,
    turns: Turns,
    figures: Figures,
) -> None:
    """The key of a figure starts with its target."""
    size = (32, 32) if options.small and name != "vit_b_16" else NETWORKS[name][1]  # Its size is fixed.
    image = np.random.default_rng(1).standard_normal((1, 3, *size), np.float32)
    model = model_of(name, image.shape, is_quantised)
    as_written = onnxruntime.SessionOptions()
    as_written.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    as_written.intra_op_num_threads = 2
    expected = onnxruntime.InferenceSession(model.SerializeToString(), as_written).run(None, {"image": image})

    # With its batch fixed, a model has one plan to build.
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    folder = options.work / f"{name}-{batch}-{'quantised' if is_quantised else 'floats'}"
    folder.mkdir(exist_ok=True)
    path, images = folder / "model.onnx", folder / "images.npy"
    onnx.save(model, path)
    np.save(images, image.repeat(batch, 0))
    built = [(Saccade(options, folder / "cache", target), folder / f"model{target}.engine") for target in targets]
    for saccade, engine in built:
        saccade.share_kernels(turns)
        saccade("build", path, "-o", engine)
        pairs = zip(saccade.run(engine, path, images), expected, strict=True)
        errors = (np.sqrt(np.mean((ours[-1:] - theirs) ** 2)) / theirs.std() for ours, theirs in pairs)
        figures[f"{saccade.target}error"] = float(max(errors))

    turns.wait_for_quiet()
    for saccade, engine in built:
        timing = saccade.bench(engine, 1)
        figures.update({f"{saccade.target}us": timing["us"]}, device=timing["device"])
        saccade.log_layers(engine, 1)


def main() -> int:
    parser = common_parser(__doc__, "saccade-race")
    parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE", help=", ".join(CASES))
    options = parser.parse_args()
    cases = {}
    jobs: dict[str, Job] = {}
    for label, *targets in (case.split("+") for case in options.cases):
        name, _, count = label.partition(":")
        if name not in NETWORKS or not count.isdigit():
            parser.error(f"a case is NETWORK:BATCH, with one of {', '.join(NETWORKS)}")
        cases[label] = name, int(count), ["", *targets]
        for kind in "quantised", "floats":
            jobs[f"{label} {kind}"] = partial(measure, *cases[label], kind == "quantised", options)
    results = run_jobs(jobs, options.work, options.limit)

    rows = [["network", "batch", "8 bits, us", "pictures/s", "FP16, us", "ratio", "RMS error", "FP16's"]]
    for label, (name, batch, targets) in cases.items():
        ours, floats = (defaultdict(lambda: math.nan, results[f"{label} {kind}"]) for kind in ("quantised", "floats"))
        for target in targets:
            fast, slow = ours[f"{target}us"], floats[f"{target}us"]
            times = (
                cell(fast, "{:.0f}"),
                cell(batch * 1e6 / fast, "{:,.0f}"),
                cell(slow, "{:.0f}"),
                cell(slow / fast, "{:.2f}x"),
            )
            errors = (cell(figures[f"{target}error"], "{:.1e}") for figures in (ours, floats))
            rows.append([name + (f" as {target}" if target else ""), str(batch), *times, *errors])
    return report(options, rows, results)


if __name__ == "__main__":
    sys.exit(main())
