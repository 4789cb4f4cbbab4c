"""Many architectures at batch 1: our outputs against ONNX Runtime's, and our time against plain PyTorch's.

Both sides pick their kernels while other cases share the GPU, unless --quiet-tuning; timing is always done alone.
"""

import argparse
import math
import shutil
import sys
from collections import defaultdict
from functools import partial

import numpy as np

import peer
from architectures import ARCHITECTURES, export
from jobs import Figures, Job, Turns, run_jobs
from ours import Saccade, cell, common_parser, report, worst_error

LARGEST_FP32_ERROR = 1e-3
BUILDS_AT_ONCE = 5
"""Each uses all cores while it compiles, but not while it starts or times."""


def run_case(name: str, options: argparse.Namespace, turns: Turns, figures: Figures) -> None:
    folder = options.work / name
    network, image, expected = export(name, folder, options.small)
    figures["size"] = image.shape[-1]
    saccade = Saccade(options, options.work / "cache")
    failures = []

    def error_of(outputs: list[np.ndarray]) -> float:
        if ARCHITECTURES[name].ranked:
            return worst_error([np.sort(x, 1) for x in outputs], [np.sort(x, 1) for x in expected])
        return worst_error(outputs, expected)

    def check(precision: str) -> None:
        """Only the engine that is timed is tuned in full."""
        model, engine = folder / "model.onnx", folder / f"{precision}.engine"
        is_timed = precision == options.precision
        try:
            with turns.lock(f"build{list(ARCHITECTURES).index(name) % BUILDS_AT_ONCE}"):
                if is_timed:
                    saccade("build", model, "-o", engine, "--precision", precision)
                outputs = saccade.run(
                    engine if is_timed else model, model, folder / "input_0.npy", "--precision", precision
                )
            figures[precision] = error_of(outputs)
            print(f"{name} in {precision}: error {figures[precision]:.1e}", flush=True)
        except (RuntimeError, ValueError) as error:
            failures.append(f"{precision}: {error}")

    if not options.only_ours:
        network, image = peer.place(network, image)
    check("fp32")
    if options.quiet_tuning:
        turns.wait_for_quiet()
    check(options.precision)
    if not options.only_ours:
        figures["peer_error"] = error_of(peer.arrays(network(image)))
    if not options.quiet_tuning:
        turns.wait_for_quiet()

    if options.precision in figures:
        figures.update(saccade.bench(folder / f"{options.precision}.engine", 1))
    if not options.only_ours:
        time_peer(partial(network, image), figures)
    if "us" in figures:
        saccade.log_layers(folder / f"{options.precision}.engine", 1)
    if figures.get("fp32", 0) > LARGEST_FP32_ERROR or figures.get(options.precision) == math.inf:
        failures.append("the outputs are wrong")
    if failures:
        raise RuntimeError("; ".join(failures))


def time_peer(call: peer.Call, figures: Figures) -> None:
    """A network that waits for the GPU as it runs cannot be captured in a graph, so its kernels are added up."""
    figures["eager"] = peer.synchronises(call)
    figures["peer_us"] = peer.busy_microseconds(call) if figures["eager"] else peer.microseconds(peer.graphed(call))


def table(options: argparse.Namespace, results: dict[str, Figures]) -> list[list[str]]:
    errors = ["FP32 error", f"{options.precision.upper()} error", "PyTorch's FP16 error"]
    rows = [["architecture", "from", "input", *errors, "ours, us", "PyTorch, us", "ratio"]]
    for name in options.names:
        got: Figures = defaultdict(lambda: math.nan, results[name])
        rows.append(
            [
                name,
                ARCHITECTURES[name].source,
                cell(got["size"], "{0}x{0}"),
                *(cell(got[key], "{:.1e}") for key in ("fp32", options.precision, "peer_error")),
                cell(got["us"], "{:.0f}"),
                cell(got["peer_us"], "{:.0f}" + (" (kernels)" if got["eager"] else "")),
                cell(got["peer_us"] / got["us"], "{:.2f}x"),
            ]
        )
    return rows


def main() -> int:
    parser = common_parser(__doc__, "saccade-breadth")
    parser.add_argument("names", nargs="*", default=list(ARCHITECTURES), metavar="NAME", help=", ".join(ARCHITECTURES))
    parser.add_argument("--quiet-tuning", action="store_true", help="slower, but kernels are picked on a quiet GPU")
    options = parser.parse_args()
    if unknown := set(options.names) - set(ARCHITECTURES):
        parser.error(f"no such architecture: {', '.join(sorted(unknown))}")
    shutil.rmtree(options.work / "cache" / "engines", ignore_errors=True)
    jobs: dict[str, Job] = {name: partial(run_case, name, options) for name in options.names}
    results = run_jobs(jobs, options.work, options.limit)
    return report(options, table(options, results), results)


if __name__ == "__main__":
    sys.exit(main())
