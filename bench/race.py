"""Saccade against torch.compile (freezing) in a CUDA graph: the network alone, FP16 in and out.

A CASE is NETWORK:BATCH, or NETWORK for its usual batches. Each +TARGET after it, as in resnet50:1+sm_80, adds a row
with the GPU held to that target. With --only-ours, exports and the peer's figures from an earlier run in the same
--work folder are used again.
"""

import argparse
import json
import math
import os
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import skimage.data
import torch
import torchvision
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

import networks
import onnx_files
import peer
from jobs import Figures, Job, Turns, run_jobs
from ours import ROOT, Saccade, cell, common_parser, report, worst_error
from weights import alive, random_images


@dataclass(frozen=True)
class Network:
    source: Callable[[], nn.Module] | str
    """Makes it, or names a trained model's file; those take BGR from 0 to 255."""
    height: int
    width: int
    batches: tuple[int, ...]
    largest_error: float
    """Of an output's range: several times PyTorch's own error in FP16."""


NETWORKS = {
    "resnet50": Network(torchvision.models.resnet50, 224, 224, (1, 32, 256), 0.003),
    "yolov8s": Network(networks.Yolov8s, 640, 640, (1, 32), 0.02),
    "openpose": Network(networks.OpenPose, 368, 656, (1, 8), 0.01),
    "efficientnet_b0": Network(torchvision.models.efficientnet_b0, 224, 224, (64,), 0.04),
    "convnext_tiny": Network(torchvision.models.convnext_tiny, 224, 224, (64,), 0.003),
    "vit_b_16": Network(torchvision.models.vit_b_16, 224, 224, (1, 64), 0.005),
    "mobilenet_v2": Network(torchvision.models.mobilenet_v2, 224, 224, (1,), 0.005),
    "openpose_mobilenet": Network("openpose_mobilenet_v2_small.onnx", 368, 432, (1,), 0.04),
    "yolox_nano": Network("yolox_nano.onnx", 416, 416, (1,), 0.1),
}


class Case:
    def __init__(self, name: str, batch: int, targets: list[str], options: argparse.Namespace) -> None:
        self.name, self.batch, self.options = name, batch, options
        self.targets = [os.environ.get("SACCADE_CUDA_TARGET", ""), *targets]
        self.label = f"{name}:{batch}"
        network = NETWORKS[name]
        self.source = network.source
        shrink = options.small and not isinstance(self.source, str) and name != "vit_b_16"  # Its size is fixed.
        self.size = (64, 64) if shrink else (network.height, network.width)
        self.folder = options.work / f"{name}-{batch}x{self.size[0]}x{self.size[1]}{'-fixed' * options.one_plan}"
        self.folder.mkdir(parents=True, exist_ok=True)

    def module(self) -> nn.Module:
        if isinstance(self.source, str):
            return onnx_files.OnnxModule(onnx.load(self.options.models / self.source))
        return alive(self.source, *self.size)

    def images(self) -> Tensor:
        if not isinstance(self.source, str):
            return random_images(self.batch, *self.size)
        # On noise a trained model finds nothing, and its outputs are mostly rounding error.
        photograph = torch.from_numpy(skimage.data.astronaut()).permute(2, 0, 1).flip(0)[None].float()
        return nn.functional.interpolate(photograph, self.size, mode="bilinear").round().repeat(self.batch, 1, 1, 1)

    def export(self) -> None:
        """Writes model.onnx, images.npy, and reference.npz: the FP32 outputs for the last image, and its FLOPs."""
        module, images, model = self.module(), self.images(), self.folder / "model.onnx"
        if isinstance(self.source, str):
            shutil.copyfile(self.options.models / self.source, model)
        else:
            onnx_files.export(module, images[:1], model, dynamic_batch=True)
        half = onnx_files.to_float16(onnx.load(model), *self.size)
        if self.options.one_plan:
            half.graph.input[0].type.tensor_type.shape.dim[0].dim_value = self.batch
        onnx.save(half, model)
        np.save(self.folder / "images.npy", images.half().numpy())
        with FlopCounterMode(display=False) as counter:
            outputs = peer.arrays(module(images[-1:]))
        np.savez(self.folder / "reference.npz", counter.get_total_flops(), *outputs)


def _load_arrays(path: Path) -> list[np.ndarray]:
    with np.load(path) as file:
        return list(file.values())


def build_engine(case: Case, saccade: Saccade, engine: Path, turns: Turns) -> float:
    """Gives its seconds."""
    options = case.options
    if options.warm:
        saccade.share_kernels()
    else:
        shutil.rmtree(saccade.cache, ignore_errors=True)
    batches = [] if options.one_plan else ["--max-batch", case.batch]
    with turns.lock("gpu"):  # Another build's uploads would upset the trials of fusions.
        began = time.perf_counter()
        saccade("build", case.folder / "model.onnx", "-o", engine, "--precision", options.precision, *batches)
        return time.perf_counter() - began


def run_ours(case: Case, turns: Turns, figures: Figures) -> None:
    """The key of a figure starts with its target."""
    folder = case.folder
    if not (case.options.only_ours and (folder / "reference.npz").exists()):
        case.export()
    flops, *reference = _load_arrays(folder / "reference.npz")
    figures["gflop"] = float(flops) * case.batch / 1e9

    built = []
    for target in case.targets:
        saccade, engine = Saccade(case.options, folder / "cache", target), folder / f"model{target}.engine"
        seconds = figures[f"{target}build_s"] = build_engine(case, saccade, engine, turns)
        with turns.lock("gpu"):  # It would upset the timings of another build.
            outputs = saccade.run(engine, folder / "model.onnx", folder / "images.npy")
        error = figures[f"{target}error"] = worst_error([output[-1:] for output in outputs], reference)
        print(f"{case.label} {target} built in {seconds:.1f} s, error {error:.1e}", flush=True)
        built.append((target, saccade, engine, outputs))

    turns.wait_for_quiet()
    for target, saccade, engine, outputs in built:
        timing = saccade.bench(engine, case.batch)
        figures.update({target + key: value for key, value in timing.items()}, device=timing["device"])
        if (folder / "peer.npz").exists():
            figures[f"{target}difference"] = worst_error(outputs, _load_arrays(folder / "peer.npz"))
        saccade.log_layers(engine, case.batch)
    errors = [value for key, value in figures.items() if key.endswith(("error", "difference"))]
    if max(errors) > NETWORKS[case.name].largest_error:
        raise ValueError("the outputs are wrong")


def run_peer(case: Case, padded: bool, turns: Turns, figures: Figures) -> None:
    module = case.module()
    if padded:
        module.pad_concatenations()
    module, images = peer.place(module, case.images())
    with ExitStack() as gpu:
        call = partial(peer.compiled(module, lambda: gpu.enter_context(turns.lock("gpu"))), images)
        outputs = peer.arrays(call())
        figures["least_mib"] = peer.least_mebibytes(module, call)
        replay = peer.graphed(call)
        figures["mib"] = peer.peak_mebibytes()
    if not padded:
        np.savez(case.folder / "peer.npz", *outputs)
    turns.wait_for_quiet()
    figures["us"] = peer.microseconds(replay)


def time_start(options: argparse.Namespace, turns: Turns, figures: Figures) -> None:
    """The load of an engine with next to nothing in it, which is CUDA's own start."""
    model, engine = options.work / "empty.onnx", options.work / "empty.engine"
    text = '<ir_version: 8, opset_import: ["": 17]> empty (float[1,8] x) => (float[1,8] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), model)
    saccade = Saccade(options, options.work / "cache")
    with turns.lock("gpu"):
        saccade("build", model, "-o", engine)
    turns.wait_for_quiet()
    figures["load_ms"] = saccade.bench(engine, 1)["load_ms"]


def table(cases: list[Case], results: dict[str, Figures]) -> list[list[str]]:
    def figures(name: str) -> Figures:
        return defaultdict(lambda: math.nan, results.get(name, {}))

    head = "network|batch|ours, us|peer, us|ratio|TFLOP/s|error|from peer|build, s|load, ms"
    rows = [[*head.split("|"), "ours, MiB", "peer's peak", "peer's least"]]
    for case in cases:
        ours = figures(f"{case.label} ours")
        for target, rival in product(case.targets, ["peer", "padded"] if case.name == "openpose" else ["peer"]):
            theirs = figures(f"{case.label} {rival}")
            rows.append(
                [
                    f"{case.name} {case.size[0]}x{case.size[1]}"
                    + (f" as {target}" if target else "")
                    + (", padded peer" if rival == "padded" else ""),
                    str(case.batch),
                    cell(ours[f"{target}us"], "{:.0f}"),
                    cell(theirs["us"], "{:.0f}"),
                    cell(theirs["us"] / ours[f"{target}us"], "{:.2f}x"),
                    cell(ours["gflop"] / ours[f"{target}us"] * 1e3, "{:.0f}"),
                    cell(ours[f"{target}error"], "{:.1e}"),
                    cell(ours[f"{target}difference"], "{:.1e}"),
                    cell(ours[f"{target}build_s"], "{:.1f}" + (" (warm)" if case.options.warm else "")),
                    cell(ours[f"{target}load_ms"] - figures("start")["load_ms"], "{:.0f}"),
                    cell(ours[f"{target}mib"], "{:.0f}"),
                    cell(theirs["mib"], "{:.0f}"),
                    cell(theirs["least_mib"], "{:.0f}"),
                ]
            )
    return rows


def main() -> int:
    parser = common_parser(__doc__, "saccade-race")
    parser.add_argument("cases", nargs="*", default=list(NETWORKS), metavar="CASE", help=", ".join(NETWORKS))
    data = Path(os.environ.get("SACCADE_TEST_DATA", ROOT.parent / "shared"))
    parser.add_argument("--models", type=Path, default=data / "models", help="holds the two trained models")
    parser.add_argument("--warm", action="store_true", help="keep the compiled kernels")
    parser.add_argument("--one-plan", action="store_true", help="fix the batch in the file, which builds sooner")
    options = parser.parse_args()

    cases = []
    for text, *targets in (case.split("+") for case in options.cases):
        name, _, batch = text.partition(":")
        if name not in NETWORKS or not (batch or "1").isdigit():
            parser.error(f"a case is NETWORK or NETWORK:BATCH, with one of {', '.join(NETWORKS)}")
        batches = [int(batch)] if batch else NETWORKS[name].batches
        cases += [Case(name, size, targets, options) for size in batches]
    jobs: dict[str, Job] = {"start": partial(time_start, options)}
    for case in cases:
        jobs[f"{case.label} ours"] = partial(run_ours, case)
        if not options.only_ours:
            jobs[f"{case.label} peer"] = partial(run_peer, case, False)
            if case.name == "openpose":
                jobs[f"{case.label} padded"] = partial(run_peer, case, True)

    results = run_jobs(jobs, options.work, options.limit)
    record = options.work / "results.json"
    if options.only_ours and record.exists():
        earlier = {name: got for name, got in json.loads(record.read_text()).items() if "failure" not in got}
        results = {name: got for name, got in earlier.items() if name.endswith(("peer", "padded"))} | results
    record.write_text(json.dumps(results, indent=1))
    return report(options, table(cases, results), results)


if __name__ == "__main__":
    sys.exit(main())
