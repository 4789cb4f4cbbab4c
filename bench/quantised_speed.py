"""The 8-bit kernels beside our own FP16: the time of the network alone, and the error of the same engine.

A CASE is NETWORK:BATCH. The weights are seeded and nothing is calibrated, so the error is from ONNX Runtime's result
for the same file. quantisation.py measures trained models against their labels.
"""

import argparse
import sys

import numpy as np
import onnx
import onnxruntime

from jobs import Figures
from ours import Saccade, common_parser, report
from quantised_networks import NETWORKS, model_of

CASES = ["resnet50:1", "resnet50:32", "resnet50:256", "yolov8s:32", "openpose:8", "vit_b_16:64"]


def measure(name: str, batch: int, is_quantised: bool, options: argparse.Namespace) -> Figures:
    size = (32, 32) if options.small and name != "vit_b_16" else NETWORKS[name][1]  # Its size is fixed.
    image = np.random.default_rng(1).standard_normal((1, 3, *size), np.float32)
    model = model_of(name, image.shape, is_quantised)
    as_written = onnxruntime.SessionOptions()
    as_written.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(model.SerializeToString(), as_written).run(None, {"image": image})

    # With its batch fixed, a model has one plan to build.
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    path, engine, images = (options.work / file for file in ("model.onnx", "model.engine", "images.npy"))
    onnx.save(model, path)
    np.save(images, image.repeat(batch, 0))
    saccade = Saccade(options, options.work / "cache")
    saccade("build", path, "-o", engine)
    pairs = zip(saccade.run(engine, path, images), expected, strict=True)
    error = max(np.sqrt(np.mean((ours[-1:] - theirs) ** 2)) / theirs.std() for ours, theirs in pairs)
    saccade.log_layers(engine, 1)
    return saccade.bench(engine, 1) | {"error": error}


def main() -> int:
    parser = common_parser(__doc__, "saccade-quantised")
    parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE", help=", ".join(CASES))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    rows = [["network", "batch", "8 bits, us", "pictures/s", "FP16, us", "ratio", "RMS error", "FP16's"]]
    results = {}
    for case in options.cases:
        name, _, batch = case.partition(":")
        if name not in NETWORKS or not batch.isdigit():
            parser.error(f"a case is NETWORK:BATCH, with one of {', '.join(NETWORKS)}")
        ours, floats = (measure(name, int(batch), is_quantised, options) for is_quantised in (True, False))
        results[case] = ours
        rate, ratio = int(batch) * 1e6 / ours["us"], floats["us"] / ours["us"]
        times = [f"{ours['us']:.0f}", f"{rate:,.0f}", f"{floats['us']:.0f}", f"{ratio:.2f}x"]
        rows.append([name, batch, *times, f"{ours['error']:.1e}", f"{floats['error']:.1e}"])
    return report(options, rows, results)


if __name__ == "__main__":
    sys.exit(main())
