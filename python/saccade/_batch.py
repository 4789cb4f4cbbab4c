"""A task's batch() takes a long list in parts, which bounds its memory and lets Ctrl-C through."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any

from saccade import _core
from saccade._pictures import picture_of

# Many batches of a GPU.
_PART_PICTURES = 512
_PART_BYTES = 128 << 20
# One fills the device while the other starts or ends.
_PARTS_AT_ONCE = 2

Part = tuple[list[_core.Picture], list[Any]]
"""Pictures, and what the caller gave for each."""
Run = Callable[[list[_core.Picture]], list[_core.Table]]


def run_in_parts(
    images: Iterable[Any], bgr: bool, keeps_pictures: bool, run: Run
) -> Iterator[tuple[_core.Table, _core.Picture, Any]]:
    """Each image's table, its picture and itself. Parts run while Python gathers the next and hands out the last."""
    parts = _parts(images, bgr, _copy_for(images, keeps_pictures))
    first = list(itertools.islice(parts, _PARTS_AT_ONCE))
    if len(first) == 1:
        yield from zip(run(first[0][0]), *first[0], strict=True)
        return
    running = deque((_start(run, part[0]), part) for part in first)
    first.clear()
    while running:
        following = next(parts, None)
        future, part = running.popleft()
        tables = future.result()
        if following is not None:
            running.append((_start(run, following[0]), following))
        yield from zip(tables, *part, strict=True)


def _copy_for(images: Iterable[Any], keeps_pictures: bool) -> _core.Copy:
    # Anything else, such as a generator or a data set, may fill one array again and again.
    if not isinstance(images, list | tuple) and not hasattr(images, "shape"):
        return _core.Copy.NOW
    return _core.Copy.IN_BATCH if keeps_pictures else _core.Copy.NEVER


def _parts(images: Iterable[Any], bgr: bool, copy: _core.Copy) -> Iterator[Part]:
    pictures, given, size = [], [], 0
    for image in images:
        pictures.append(picture_of(image, bgr, copy=copy))
        given.append(image)
        size += pictures[-1].nbytes()
        if len(pictures) == _PART_PICTURES or size >= _PART_BYTES:
            yield pictures, given
            pictures, given, size = [], [], 0
    if pictures:
        yield pictures, given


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
