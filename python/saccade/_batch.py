"""A task's batch() takes a long list in parts, which bounds its memory and lets Ctrl-C through."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from saccade import _core
from saccade._kept import count_pushed_out
from saccade._pictures import picture_of

# Many batches of a GPU. The first part is smaller, since nothing runs while it is gathered.
_FIRST_PART_PICTURES, _PART_PICTURES = 128, 256
_PART_BYTES = 128 << 20
# One fills the device while one starts and one ends.
_PARTS_AT_ONCE = 3

Run = Callable[[list[_core.Picture]], list[_core.Table]]


class _Part(NamedTuple):
    pictures: list[_core.Picture]
    images: list[Any]
    """What the caller gave for each."""
    is_last: bool


def run_in_parts(
    images: Iterable[Any], bgr: bool, keeps_pictures: bool, run: Run
) -> Iterator[tuple[_core.Table, _core.Picture, Any]]:
    """Each image's table, its picture and itself. Parts run while Python gathers the next and hands out the last."""
    running: deque[tuple[Future[list[_core.Table]], _Part]] = deque()
    for part in _parts(images, bgr, _copies_for(images, keeps_pictures)):
        if part.is_last and not running:  # The only one needs no thread.
            yield from zip(run(part.pictures), part.pictures, part.images, strict=True)
            return
        ended = _await_oldest(running) if len(running) == _PARTS_AT_ONCE else ()
        running.append((_start(run, part.pictures), part))
        yield from ended
    while running:
        yield from _await_oldest(running)


def _await_oldest(running: deque[tuple[Future[list[_core.Table]], _Part]]) -> Iterator[Any]:
    future, part = running.popleft()
    return zip(future.result(), part.pictures, part.images, strict=True)


def _copies_for(images: Any, keeps_pictures: bool) -> Iterator[_core.Copy]:
    """For each of them."""
    # Anything else, such as a generator or a data set, may fill one array again and again.
    if not isinstance(images, list | tuple) and not hasattr(images, "shape"):
        return repeat(_core.Copy.NOW)
    if not keeps_pictures:
        return repeat(_core.Copy.NEVER)
    pushed_out = count_pushed_out(images) if isinstance(images, list | tuple | np.ndarray) else 0
    return chain(repeat(_core.Copy.DIGEST_IN_BATCH, pushed_out), repeat(_core.Copy.IN_BATCH))


def _parts(images: Iterable[Any], bgr: bool, copies: Iterator[_core.Copy]) -> Iterator[_Part]:
    pictures, given, size, most = [], [], 0, _FIRST_PART_PICTURES
    for image, copy in zip(images, copies, strict=False):
        pictures.append(picture_of(image, bgr, copy=copy))
        given.append(image)
        size += pictures[-1].nbytes()
        if len(pictures) == most or size >= _PART_BYTES:
            yield _Part(pictures, given, is_last=False)
            pictures, given, size, most = [], [], 0, _PART_PICTURES
    if pictures:
        yield _Part(pictures, given, is_last=True)


def _start(run: Run, pictures: list[_core.Picture]) -> Future[list[_core.Table]]:
    """Not by an executor, which takes no work once the main thread has ended."""
    future: Future[list[_core.Table]] = Future()

    def work() -> None:
        try:
            future.set_result(run(pictures))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work).start()
    return future
