"""The pipeline itself, on tiny frames and a tiny model: its memory over a long run, and its cost for a frame."""

import argparse
import contextlib
import os
import re
import resource
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from http_load import Client, request_for

ROOT = Path(__file__).resolve().parents[1]
WIDTH, HEIGHT = 64, 48
CLIP_FRAMES = 250
EARLY, LATE = 10_000, 100_000


def save_detector(path: Path) -> None:
    """A box in each of six cells, scored by its pixels, so that tracks begin and end all the time."""
    weights = np.random.default_rng(0).standard_normal((8, 3, 16, 16), np.float32) / 16
    nodes = [helper.make_node("Conv", ["x", "w"], ["z"], strides=[16, 16]), helper.make_node("Sigmoid", ["z"], ["y"])]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, 32, 48])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 8, 2, 3])
    graph = helper.make_graph(nodes, "tiny", [x], [y], [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"saccade.card": '{"family": "fastestdet", "score": 0.5}'})
    onnx.save(model, path)


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def make_video(path: Path, frames: int) -> Path:
    clip = path.with_name("clip.mp4")
    if not clip.exists():
        pattern = f"gradients=size={WIDTH}x{HEIGHT}:rate=25:speed=0.05:seed=1,hue=H=3*t:b=4*sin(2*t)"
        ffmpeg("-f", "lavfi", "-i", pattern, "-frames:v", CLIP_FRAMES, "-pix_fmt", "yuv420p", clip)
    ffmpeg("-stream_loop", -1, "-i", clip, "-c", "copy", "-frames:v", frames, path)
    return path


def resident_megabytes(process: subprocess.Popen[bytes]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 / 1e6


def memory_at(command: list[str], marks: tuple[int, ...]) -> list[float]:
    """After each of these counts of lines. Until its lines are read, the program cannot end."""
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen([*command, "--json", "-"], stdout=subprocess.PIPE))
        assert process.stdout is not None
        sizes = [resident_megabytes(process) for count, _ in enumerate(process.stdout, 1) if count in marks]
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return sizes


def show_memory(detect: list[str], folder: Path) -> None:
    video = str(make_video(folder / "long.mp4", LATE + 2000))
    streams = [str(make_video(folder / "part.mp4", LATE // 16 + 500))] * 16
    cases = {
        "JSON": [video],
        "JSON, 16 streams": streams,
        "JSON, `--track`": [video, "--track"],
        "JSON, `--track`, a drawn MP4": [video, "--track", "--output", str(folder / "drawn.mp4")],
    }
    print(f"| Output | MB at frame {EARLY:,} | MB at frame {LATE:,} |\n|---|---|---|")
    for title, arguments in cases.items():
        early, late = memory_at([*detect, *arguments], (EARLY, LATE))
        print(f"| {title} | {early:.1f} | {late:.1f} |", flush=True)


def show_files(detect: list[str], folder: Path) -> None:
    """A folder's names are all held, so that they can be sorted and checked before any work."""
    picture = folder / "picture.jpg"
    ffmpeg("-i", make_video(folder / "frame.mp4", 1), picture)
    print("| Files | MB at the 1,000th | MB 1,000 before the last |\n|---|---|---|")
    for count in EARLY, LATE:
        for number in range(count):
            path = folder / f"{count}/images/{number // 1000}/{number:012}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(picture)
        out = folder / str(count)
        flags = "--recursive", "--yolo", out / "labels", "--coco", out / "coco.json", "--csv", out / "objects.csv"
        early, late = memory_at([*detect, *map(str, (out / "images", *flags))], (1000, count - 1000))
        print(f"| {count:,} | {early:.1f} | {late:.1f} |", flush=True)


def show_server(detect: list[str], folder: Path) -> None:
    """Each connection lasts 1,000 requests. Most are JPEGs; the rest are tensors, bad JSON and an unknown model."""
    ffmpeg("-i", make_video(folder / "frame.mp4", 1), picture := folder / "picture.jpg")
    tensor = request_for("tiny", b"\0" * (4 * 3 * 32 * 48), "Inference-Header-Content-Length: 0")
    others = [
        (tensor, 200),
        (request_for("tiny", b"{", "Content-Type: application/json"), 400),
        (request_for("absent", b"x"), 404),
    ]
    mix = ([(request_for("tiny", picture.read_bytes()), 200)] * 7 + others) * 100

    def ask_all(_: int) -> None:
        client = Client(port)
        with client.connection, client.replies:
            for request, status in mix:
                client.ask(request, status)

    saccade, _, _, model, *flags = detect
    print("| Requests | MB |\n|---|---|")
    with subprocess.Popen([saccade, "serve", model, "--port=0", *flags], stdout=subprocess.PIPE) as server:
        try:
            port = int(next(server.stdout or iter([])).rpartition(b":")[2])
            with ThreadPoolExecutor(8) as clients:
                for done in range(LATE, 10 * LATE + 1, LATE):
                    list(clients.map(ask_all, range(LATE // len(mix))))
                    print(f"| {done:,} | {resident_megabytes(server):.1f} |", flush=True)
        finally:
            server.terminate()


def timed(command: list[str]) -> tuple[float, float]:
    """Frames a second by the summary, and seconds of all cores."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    said = subprocess.run([*command, "--json", os.devnull], capture_output=True, text=True, check=True).stderr
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return float(re.findall(r"([\d.]+) frames/s", said)[0]), sum(after[:2]) - sum(before[:2])


def show_cost(detect: list[str], folder: Path) -> None:
    frames = 48_000
    print("| Streams | Frames/s | µs of CPU time a frame |\n|---|---|---|")
    for streams in 1, 16:
        _, start_up = timed([*detect, *[str(make_video(folder / "short.mp4", 1))] * streams])
        rate, seconds = timed([*detect, *[str(make_video(folder / "long.mp4", frames // streams))] * streams])
        print(f"| {streams} | {rate:,.0f} | {(seconds - start_up) / frames * 1e6:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    measures = {"memory": show_memory, "files": show_files, "server": show_server, "cost": show_cost}
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--saccade", default=str(ROOT / "build/saccade"))
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_detector(folder / "tiny.onnx")
        detect = [options.saccade, "detect", "--model", str(folder / "tiny.onnx"), "--device", options.device]
        measures[options.measure](detect, folder)


if __name__ == "__main__":
    main()
