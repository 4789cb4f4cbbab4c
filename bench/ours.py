"""Saccade, through its command line, and what the benchmarks of networks do with its results."""

import argparse
import json
import math
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from jobs import Figures, Turns

ROOT = Path(__file__).resolve().parent.parent
TIMED_RUNS = 200


def common_parser(description: str | None, name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--saccade", type=Path, default=ROOT / "build" / "saccade", help="the program")
    parser.add_argument("--device", default="cuda", help="Saccade's device")
    parser.add_argument("--precision", default="fp16", help="of the engine that is timed")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / name, help="for exports and engines")
    parser.add_argument("--only-ours", action="store_true", help="run no peer")
    parser.add_argument("--layers", type=Path, metavar="FILE", help="append our per-layer tables to this file")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write the Markdown table here")
    parser.add_argument("--limit", type=int, default=240, metavar="SECONDS", help="for a case to get ready")
    parser.add_argument("--small", action="store_true", help="small pictures, to rehearse")
    return parser


@dataclass
class Saccade:
    options: argparse.Namespace
    cache: Path
    target: str = os.environ.get("SACCADE_CUDA_TARGET", "")

    def share_kernels(self, turns: Turns | None = None) -> None:
        """With `turns`, its builds can run beside the other jobs': they take the GPU's lock while they time."""
        kernels = self.options.work.resolve() / "kernels"
        kernels.mkdir(exist_ok=True)
        shutil.rmtree(self.cache, ignore_errors=True)
        self.cache.mkdir(parents=True)
        (self.cache / "kernels").symlink_to(kernels)
        if turns:
            (self.cache / "timing-0.lock").symlink_to(turns.lock_file("gpu").resolve())

    def __call__(self, command: str, *arguments: object, device: str = "") -> str:
        line = [
            self.options.saccade.resolve(),
            command,
            *map(str, arguments),
            "--device",
            device or self.options.device,
        ]
        environment = {**os.environ, "SACCADE_CACHE": str(self.cache), "SACCADE_CUDA_TARGET": self.target}
        done = subprocess.run(line, capture_output=True, text=True, env=environment, check=False)
        if done.returncode != 0:
            last_words = done.stderr.strip()[-1500:]
            print(f"{' '.join(map(str, line))}\n{last_words}", flush=True)
            raise RuntimeError(f"saccade {command} gave status {done.returncode}: {last_words[-220:]}")
        return done.stdout

    def run(self, engine: Path, model: Path, image: Path, *flags: str) -> list[np.ndarray]:
        """The engine's outputs, in the order of the model that it was built from."""
        with tempfile.TemporaryDirectory() as folder:
            self("run", engine, "--input", image, "--output-dir", folder, *flags)
            names = [output.name.replace("/", "_") for output in onnx.load(model).graph.output]
            return [np.load(Path(folder) / f"{name}.npy") for name in names]

    def bench(self, engine: Path, batch: int) -> Figures:
        report = json.loads(self("bench", engine, "--batch", batch, "--runs", TIMED_RUNS, "--json"))
        memory = (report["weight_bytes"] + report["arena_bytes"]) / 2**20
        return {"us": report["median_us"], "load_ms": report["load_ms"], "mib": memory, "device": report["device"]}

    def log_layers(self, engine: Path, batch: int) -> None:
        if self.options.layers:
            with self.options.layers.open("a") as file:
                print(self("bench", engine, "--batch", batch, "--runs", 10, "--layers"), file=file)


def worst_error(outputs: Iterable[np.ndarray], expected: Iterable[np.ndarray]) -> float:
    """The largest difference, as a share of its expected output's range. NaN counts as infinite."""
    errors = []
    for output, wanted in zip(outputs, expected, strict=True):
        if output.shape != wanted.shape:
            raise ValueError(f"an output has shape {output.shape}, not {wanted.shape}")
        precise = wanted.astype(np.float32)
        errors.append(float(np.abs(output - precise).max() / np.ptp(precise)))
    return max(math.inf if math.isnan(error) else error for error in errors)


def cell(value: float, form: str) -> str:
    """NaN stands for a figure that was not measured."""
    return "-" if math.isnan(value) else form.format(value)


def report(options: argparse.Namespace, rows: Sequence[Sequence[str]], results: dict[str, Figures]) -> int:
    """Prints a Markdown table, and the failures under it. Gives the exit status."""
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|")
    devices = sorted({figures["device"] for figures in results.values() if "device" in figures})
    failures = [f"- {name} FAILED: {figures['failure']}" for name, figures in results.items() if "failure" in figures]
    text = "\n".join([*lines, "", f"On {', '.join(devices) or 'no device'}.", *failures])
    print(f"\n{text}")
    if options.report:
        options.report.write_text(text + "\n")
    return 1 if failures else 0
