"""The pictures that results are drawn on. Only the latest stay in memory, however many results do."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from saccade import _core
from saccade._pictures import picture_of

# A few hundred pictures of a data set, twenty frames of 1080p as RGB, or three photographs of 12 megapixels.
_BUDGET_BYTES = 128 << 20

Recovery = Callable[[], _core.Picture | None]


class KeptPicture:
    """Once later pictures have pushed it out, it is still to be had from a file or an array that has not changed."""

    __slots__ = "__weakref__", "_held", "_recover", "_source", "_weak"

    def __init__(self, picture: _core.Picture, source: Any = None, bgr: bool = False) -> None:
        """`source` is what the caller gave, which is not kept alive."""
        self._held: _core.Picture | None = picture
        self._weak = weakref.ref(picture)
        self._source: tuple[weakref.ref[Any], bool] | None = None
        self._recover: Recovery | None = None
        if isinstance(source, str | os.PathLike):
            self._recover = _from_file(os.path.abspath(source))
        elif source is not None and type(source).__weakrefoffset__:
            self._source = weakref.ref(source), bgr
        _latest.add(self, picture)

    def get(self) -> _core.Picture | None:
        return self._weak() or (self._recover() if self._recover else None)

    def let_go(self) -> None:
        if self._held is not None and self._source is not None and self._source[0]() is not None:
            self._recover = _from_array(*self._source, self._held.digest())
        self._held = None


def _from_file(path: str) -> Recovery:
    def version() -> tuple[int, int, int] | None:
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    first = version()
    return lambda: picture_of(path) if first is not None and version() == first else None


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
