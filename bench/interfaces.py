"""The ways to run a feature on an input, for features.py. Each gives no rate where it does not offer the feature."""

import argparse
import collections
import contextlib
import functools
import gc
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import http_load
from media_inputs import CAMERAS, Source

BENCH = Path(__file__).resolve().parent
WARM_UP_SECONDS = 0.3
SECONDS_TO_END = 1
COMPARED_FRAMES = 1000
FASTAPI_CLIENTS = 8
RAY_STRETCH = 4
"""Its job is so much longer than another row, since its first and last blocks leave the device partly idle."""
EXPORT_NAMES = {"csv": "results.csv", "coco": "coco.json"}
"""The others are folders."""

Frames = Generator[tuple[str, int], None, None]
"""For each frame, its file and the number of its results."""
Counts = dict[tuple[str, int], int]
"""Of results, by the name of a file and the number of a frame."""


@dataclass(frozen=True)
class Feature:
    task: str
    model: str
    options: dict[str, Any]
    """The task's, by the command's flags."""
    counts: bool = False
    """Whether it tracks, and counts at a line and in a zone."""
    exports: tuple[str, ...] = ()
    script: str | None = None
    """The function of usual_scripts.py that does the same."""


@dataclass(frozen=True)
class Rate:
    per_second: float
    start: float
    counts: Counts
    remark: str = ""


@dataclass
class Case:
    feature: Feature
    source: Source
    options: argparse.Namespace
    scratch: Path
    kept: contextlib.ExitStack
    """Until the benchmark ends."""
    likely_rate: float = field(init=False)

    @property
    def model(self) -> Path:
        return self.options.data / "models" / self.feature.model

    @property
    def task_options(self) -> dict[str, Any]:
        options = self.feature.options.items()
        return {key: self.model.with_name(value) if str(value).endswith(".onnx") else value for key, value in options}

    @property
    def models(self) -> list[Path]:
        return [self.model, *(value for value in self.task_options.values() if isinstance(value, Path))]

    @property
    def shapes(self) -> dict[str, dict[str, list[tuple[int, int]]]]:
        if not self.feature.counts or self.source.size is None:
            return {}
        right, bottom = self.source.size
        half = [(0, 0), (right // 2, 0), (right // 2, bottom), (0, bottom)]
        return {"lines": {"door": [(0, 2 * bottom // 3), (right, 2 * bottom // 3)]}, "zones": {"queue": half}}

    @property
    def is_plain_pictures(self) -> bool:
        return not self.source.is_video and not self.feature.exports

    def exports(self) -> dict[str, Path]:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        return {name: folder / EXPORT_NAMES.get(name, name) for name in self.feature.exports}

    def flags(self) -> list[str]:
        values = {"device": self.options.device} | self.task_options | self.exports()
        for kind, shapes in self.shapes.items():
            for name, points in shapes.items():
                values[kind.removesuffix("s")] = f"{name}={','.join(map(str, itertools.chain(*points)))}"
        return [f"--{key}={value}" for key, value in values.items()]

    def task_class(self) -> Any:
        import saccade

        return {"detect": saccade.Detector, "pose": saccade.Pose}[self.feature.task]

    @functools.cached_property
    def task(self) -> Any:
        return self.task_class()(self.model, self.options.device, **self.task_options)

    def steady_rate(self, frames: Frames, sources: int | None = None) -> Rate:
        """It stops the frames once it has timed enough of them."""
        # With the peers' libraries loaded, one full collection would take a good part of the time.
        gc.freeze()
        is_whole = sources is None and self.source.is_timed_whole
        sources = sources or min(len(self.source.names), CAMERAS)
        seen: collections.Counter[str] = collections.Counter()
        counts: Counts = {}
        began, warm, start, timed = time.perf_counter(), None, None, 0
        with contextlib.closing(frames):
            for file, found in frames:
                now = time.perf_counter()
                if seen[file] < COMPARED_FRAMES // CAMERAS and len(counts) < COMPARED_FRAMES:
                    counts[os.path.basename(file), seen[file]] = found
                seen[file] += 1
                if start is not None:
                    timed += 1
                    if not is_whole and now - start >= self.options.seconds:
                        break
                elif is_whole:
                    warm = start = now
                elif warm is None and len(seen) >= sources:
                    warm = now
                elif warm is not None and now - warm >= WARM_UP_SECONDS:
                    start = now
        if warm is None or start is None or timed == 0:
            return Rate(seen.total() / (now - began), 0, counts, "too short: the start is in the rate")
        return Rate(timed / (now - start), warm - began, counts)


@contextlib.contextmanager
def running(command: list[Any], said: IO[str] | None = None, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """What it says goes to `said`, and is shown only if it fails."""
    with (
        contextlib.nullcontext(said) if said else tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, **options) as process,
    ):
        try:
            yield process
        finally:
            has_failed = process.poll() not in (None, 0, -signal.SIGINT)
            process.kill()
            if has_failed:
                errors.seek(0)
                raise RuntimeError(errors.read())


def lines_of(command: list[Any]) -> Iterator[str]:
    with running(command) as process:
        yield from process.stdout or ()
        process.wait()


def through_command(case: Case) -> Iterator[Rate]:
    """Its remark is from the summary that it prints after Ctrl-C."""
    command = [case.options.build / "saccade", case.feature.task, *case.source.names, "--model", case.model]
    with tempfile.TemporaryFile("w+") as said:
        with running([*command, *case.flags(), "--json=-"], said) as process:
            # Parsing the JSON would take a good part of a core from the command.
            rate = case.steady_rate((line.split('"', 4)[3], line.count('"score":')) for line in process.stdout or ())
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=SECONDS_TO_END)
        said.seek(0)
        loads = re.search(r"\(busy: (.*)\)", said.read())
    yield replace(rate, remark=rate.remark or (loads[1] if loads else ""))


def through_cpp(case: Case) -> Iterator[Rate]:
    lines = lines_of(
        [case.options.build / "count_results", case.feature.task, case.model, *case.flags(), *case.source.names]
    )
    yield case.steady_rate((file, int(found)) for file, found in (line.rsplit(" ", 1) for line in lines))


def through_stream(case: Case) -> Iterator[Rate]:
    def frames() -> Frames:
        with case.task.stream(case.source.names, **case.shapes, exports=case.exports()) as stream:
            yield from ((frame.source, len(frame.results.boxes)) for frame in stream)

    yield case.steady_rate(frames())


def in_batches(case: Case, pictures: list[Any], size: int) -> Rate:
    """Only the calls are timed, and not the first. Other interfaces have their results read beside their work."""
    gc.freeze()
    named = itertools.cycle(zip((file.name for file in case.source.files), pictures, strict=False))
    counts: Counts = {}
    times: list[float] = []
    while sum(times[1:]) < case.options.seconds:
        names, part = zip(*itertools.islice(named, size), strict=True)
        began = time.perf_counter()
        found = case.task.batch(part)
        times.append(time.perf_counter() - began)
        counts |= {(name, 0): len(results) for name, results in zip(names, found, strict=True)}
        del found
    return Rate(size * len(times[1:]) / sum(times[1:]), times[0], counts)


def long_list(case: Case) -> int:
    """So many that a few calls fill the time."""
    return max(round(case.likely_rate * case.options.seconds / 4), 8)


def through_batch(case: Case) -> Iterator[Rate]:
    if case.is_plain_pictures:
        yield in_batches(case, case.source.files, long_list(case))


def through_arrays(case: Case) -> Iterator[Rate]:
    import saccade

    if case.is_plain_pictures:
        arrays = [saccade.read_image(file) for file in case.source.files[: case.source.distinct]]
        for size in 32, long_list(case):
            yield replace(in_batches(case, arrays, size), remark=f"{size} in a call")


def through_ray(case: Case) -> Iterator[Rate]:
    """An actor works on several blocks at once, and gives each at its end. So a whole job is timed, from the moment
    when the actor has its engines."""
    if case.feature.exports or (case.source.is_video and not case.source.is_timed_whole):
        return
    import local_ray

    if "ray" not in sys.modules:
        case.kept.enter_context(local_ray.cluster(case.scratch, {}, num_gpus=int(case.options.device != "cpu")))
    import saccade.ray

    files = case.source.files
    if not case.source.is_video:
        files = files[: max(round(RAY_STRETCH * case.options.seconds * case.likely_rate), case.source.distinct)]
    ready, is_video, first_files = case.scratch / "ready", case.source.is_video, files[:CAMERAS]
    track = case.feature.counts

    class Warmed(case.task_class()):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            if is_video:
                with self.stream(first_files, track=track) as frames:
                    next(frames)
            else:
                self.batch(first_files)
            ready.write_text(str(time.time()))

    began = time.time()
    rows = saccade.ray.apply(Warmed, files, model=case.model, track=track, **case.task_options)
    tables = list(rows.iter_batches(batch_format="pyarrow", batch_size=None))
    end, start = time.time(), float(ready.read_text())
    counts: Counts = {}
    for table in tables:
        found = table["objects" if case.feature.task == "detect" else "people"].combine_chunks()
        frames = zip(map(os.path.basename, table["path"].to_pylist()), table["frame"].to_pylist(), strict=True)
        counts.update(zip(frames, found.value_lengths().to_pylist(), strict=True))
    yield Rate(len(counts) / (end - start), start - began, counts)


def under_load(case: Case, port: int, clients: list[int], began: float) -> Iterator[Rate]:
    files = case.source.files[: case.source.distinct]
    client = http_load.Client(port)
    replies = [client.ask(request) for request in http_load.requests_for(case.model.stem, files)]
    counts = {(file.name, 0): reply.count(b'"score":') for file, reply in zip(files, replies, strict=True)}
    start = time.perf_counter() - began
    for count in clients:
        numbers = f"--port={port}", f"--clients={count}", f"--seconds={case.options.seconds}"
        # Its clients are forks, which this process is too large for.
        load = json.loads(
            subprocess.check_output([sys.executable, "-S", http_load.__file__, *numbers, case.model.stem, *files])
        )
        remark = "{} clients on {cores:.1f} cores: median {median:.1f} ms, p99 {p99:.1f} ms".format(count, **load)
        yield Rate(load["rate"], start, counts, remark)


def through_server(case: Case) -> Iterator[Rate]:
    if case.is_plain_pictures:
        began = time.perf_counter()
        with running([case.options.build / "saccade", "serve", case.model, "--port=0", *case.flags()]) as process:
            port = int(next(process.stdout or iter("")).rpartition(":")[2])
            yield from under_load(case, port, case.options.clients, began)


def through_script(case: Case) -> Iterator[Rate]:
    """It is no faster for more sources, so it gets the first."""
    if case.feature.script is None:
        return
    import usual_outputs
    import usual_scripts

    def frames() -> Frames:
        find = usual_scripts.finder(str(case.feature.script), case.options.device, *case.models)
        # cuDNN tries its kernels for each new number of crops.
        for _, frame in itertools.islice(usual_scripts.frames_of(case.source.names[0]), case.source.distinct):
            find(frame)
        with usual_outputs.all_of(case.source.size, case.shapes, case.exports()) as write:
            for file, frame in usual_scripts.frames_of(case.source.names[0]):
                write(frame, results := find(frame))
                yield str(file), len(results)

    yield case.steady_rate(frames(), sources=1)


def through_fastapi(case: Case) -> Iterator[Rate]:
    if not case.is_plain_pictures or case.feature.script is None:
        return
    began = time.perf_counter()
    served = {"SERVED_SCRIPT": case.feature.script, "SERVED_DEVICE": case.options.device}
    served["SERVED_MODELS"] = os.pathsep.join(map(str, case.models))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-m", "uvicorn", "usual_server:app", "--app-dir", BENCH, f"--fd={listener.fileno()}"]
        with running([*command, "--log-level=warning"], env=os.environ | served, pass_fds=[listener.fileno()]):
            port = listener.getsockname()[1]
            listener.close()
            yield from under_load(case, port, [FASTAPI_CLIENTS], began)


ALL: dict[str, Callable[[Case], Iterator[Rate]]] = {
    "command": through_command,
    "cpp": through_cpp,
    "stream": through_stream,
    "batch": through_batch,
    "arrays": through_arrays,
    "ray": through_ray,
    "server": through_server,
    "script": through_script,
    "fastapi": through_fastapi,
}
