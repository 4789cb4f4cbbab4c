"""The pictures that results are drawn on. Only the latest stay in memory, however many results do."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saccade import _core
from saccade._pictures import picture_of

# A few hundred pictures of a data set, twenty frames of 1080p as RGB, or three photographs of 12 megapixels.
_BUDGET_BYTES = 128 << 20

Recovery = Callable[[], _core.Picture | None]


def count_pushed_out(images: Sequence[Any] | NDArray[Any]) -> int:
    """So many of the first are sure to be pushed out by the rest, and so are not worth a copy."""
    room = _BUDGET_BYTES
    for count in range(len(images), 0, -1):
        room -= image.nbytes if isinstance(image := images[count - 1], np.ndarray) else 0
        if room < 0:
            return min(count, len(images) - 1)  # A thread keeps its last, however large.
    return 0


class KeptPicture:
    """Once later pictures have pushed it out, it is still to be had from a file or an array that has not changed."""

    __slots__ = "__weakref__", "_held", "_recover", "_source", "_weak"

    def __init__(self, picture: _core.Picture, source: Any = None, bgr: bool = False) -> None:
        """`source` is what the caller gave, which is not kept alive."""
        self._held: _core.Picture | None = picture
        self._weak: Recovery = weakref.ref(picture)
        self._recover: Recovery | None = None
        self._source = (weakref.ref(source), bgr) if source is not None and type(source).__weakrefoffset__ else None
        if picture.has_only_digest():
            self._weak = lambda: None
            self.let_go()
        else:
            _latest.add(self, picture)

    def get(self) -> _core.Picture | None:
        return self._weak() or (self._recover() if self._recover else None)

    def let_go(self) -> None:
        if self._held is None:
            return
        if origin := self._held.origin():
            self._recover = _from_file(*origin)
        elif self._source is not None and self._source[0]() is not None:
            self._recover = _from_array(*self._source, self._held.digest())
        self._held = None


def _from_file(path: bytes, version: list[int]) -> Recovery:
    return lambda: _core.Picture.of_file(path, _core.Copy.NEVER) if _core.file_version(path) == version else None


def _from_array(array: weakref.ref[Any], bgr: bool, digest: str) -> Recovery:
    def recover() -> _core.Picture | None:
        if not digest or (image := array()) is None:
            return None
        picture = picture_of(image, bgr, copy=_core.Copy.NOW)
        return picture if picture.digest() == digest else None

    return recover


class _Latest:
    def __init__(self) -> None:
        self._sizes: OrderedDict[weakref.ref[KeptPicture], int] = OrderedDict()
        self._total = 0
        # The collector may run within add(), so it only notes what it has freed.
        self._freed: list[weakref.ref[KeptPicture]] = []
        self._lock = threading.Lock()
        self._thread = threading.local()
        os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))

    def add(self, kept: KeptPicture, picture: _core.Picture) -> None:
        # A thread can draw its last results, whatever other threads have pushed out meanwhile.
        self._thread.last = picture
        with self._lock:
            while self._freed:
                self._total -= self._sizes.pop(self._freed.pop(), 0)
            self._sizes[weakref.ref(kept, self._freed.append)] = size = picture.nbytes()
            self._total += size
            while self._total > _BUDGET_BYTES:
                oldest, size = self._sizes.popitem(last=False)
                self._total -= size
                if (pushed_out := oldest()) is not None:
                    pushed_out.let_go()


_latest = _Latest()
