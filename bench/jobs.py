"""Jobs that prepare side by side, in a process each, and then take turns to time on a quiet machine."""

import fcntl
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import IO, Any

Figures = dict[str, Any]
POLL_SECONDS = 0.5
"""Saccade's builds poll the GPU's lock for their short turns, and a queue of long ones would shut them out."""


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Turns:
    """Built on file locks, which a job that dies lets go of."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit
        self._busy = (folder / "busy.lock").open("w")
        fcntl.flock(self._busy, fcntl.LOCK_SH)
        signal.alarm(limit)

    def lock_file(self, name: str) -> Path:
        return self._folder / f"{name}.lock"

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with self.lock_file(name).open("w") as file:
            seconds_left = signal.alarm(0)  # Waiting for others does not count.
            while not _try_lock(file):
                time.sleep(POLL_SECONDS)
            signal.alarm(seconds_left)
            yield

    def wait_for_quiet(self) -> None:
        """Returns when every other job has ended or is waiting here. The turn lasts until this job ends."""
        signal.alarm(0)
        fcntl.flock(self._busy, fcntl.LOCK_UN)
        fcntl.flock(self._busy, fcntl.LOCK_EX)
        signal.alarm(self._limit)


Job = Callable[[Turns, Figures], None]
"""Adds to the figures as it goes, so that they outlast a failure."""


def _work(job: Job, folder: Path, limit: int, started: Barrier, pipe: Connection) -> None:
    def give_up(*_: object) -> None:
        raise TimeoutError(f"not done in {limit} s")

    signal.signal(signal.SIGALRM, give_up)
    turns = Turns(folder, limit)
    started.wait()
    figures: Figures = {}
    try:
        job(turns, figures)
    except Exception as error:
        traceback.print_exc(limit=-3)
        figures["failure"] = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    pipe.send(figures)
    sys.stdout.flush()
    os._exit(0)  # The interpreter's slow shutdown would hold up the next turn.


def run_jobs(jobs: dict[str, Job], folder: Path, limit: int) -> dict[str, Figures]:
    """Prints each job's figures as they come. A job has `limit` seconds to prepare, and as many for its turn."""
    folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(OMP_NUM_THREADS="2", TORCHINDUCTOR_COMPILE_THREADS="1", HF_HUB_OFFLINE="1")
    context = multiprocessing.get_context("spawn")
    started = context.Barrier(len(jobs))
    running: dict[Any, tuple[str, Any]] = {}
    for name, job in jobs.items():
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=_work, args=(job, folder, limit, started, sender), daemon=True)
        process.start()
        sender.close()
        running[receiver] = name, process

    results = {}
    while running:
        for pipe in wait(list(running)):
            name, process = running.pop(pipe)
            results[name] = _collect(pipe, name, process)
    return results


def _collect(pipe: Any, name: str, process: Any) -> Figures:
    try:
        figures = pipe.recv()
    except EOFError:
        process.join()
        figures = {"failure": f"the process ended with status {process.exitcode}"}
    shown = (f"{key}={value:.5g}" if isinstance(value, float) else f"{key}={value}" for key, value in figures.items())
    print(f"{name}:", *shown, flush=True)
    return figures
