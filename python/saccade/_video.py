"""Frames from videos, and videos from frames."""

import os
import weakref
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Generic, NamedTuple, Self, TypeVar

from saccade import _core
from saccade._pictures import DecodedYuv, Path, Rgb, picture_of
from saccade._results import Results, zone_list
from saccade._tracking import Counts, Zones

Native = TypeVar("Native")


class Closable(Generic[Native]):
    """Something of the library's with threads or open files, which a forked process has no part in."""

    def __init__(self, native: Native) -> None:
        self._open: Native | None = native
        self._process = os.getpid()
        _made_here.add(self)

    @property
    def _native(self) -> Native:
        kind = type(self).__name__
        if self._process != os.getpid():
            raise _core.Error(f"this {kind} was made before a fork: make another in this process")
        if self._open is None:
            raise _core.Error(f"this {kind} is closed")
        return self._open

    def close(self) -> None:
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close()


_made_here: weakref.WeakSet[Closable[Any]] = weakref.WeakSet()


def _disown_after_fork() -> None:
    """To end them would wait for threads that the child does not have, and finish the parent's files."""
    for closable in _made_here:
        _core.never_free(closable._open)
        closable._open = None


os.register_at_fork(after_in_child=_disown_after_fork)


class _FrameFields(NamedTuple):
    image: Any
    """Upright, for a task or ops.preprocess: a Yuv, or an RGB or grey array where the source is such."""
    number: int
    """From 0, in the order of display."""
    time: float
    """Seconds from the start."""
    width: int
    height: int


class Frame(_FrameFields):
    _picture: _core.Picture | None = None

    def rgb(self) -> Rgb:
        """A new [height, width, 3] array."""
        return picture_of(self.image).rgb()

    def __reduce__(self) -> tuple[Any, ...]:
        return Frame, tuple(self)


def _frame_of(picture: _core.Picture) -> Frame:
    planes, (layout, coding) = picture.planes(), picture.yuv_names()
    image = planes[0]
    if layout:
        image = DecodedYuv(tuple(planes), layout, coding)
        image.picture = picture
    frame = Frame(image, *picture.place())
    frame._picture = picture
    return frame


class Video(Closable[_core.Video], Iterator[Frame]):
    """The frames of a file, a camera or a stream. They are read-only, not copied, and may be kept.

    A damaged or truncated video gives the frames that it has, and then raises.
    """

    def __init__(self, source: Path) -> None:
        native = _core.Video(os.fsencode(source))
        super().__init__(native)
        self.name: str = native.name()
        """The source, without its passwords and tokens."""
        self.is_live: bool = native.is_live()
        self.width: int = native.width()
        self.height: int = native.height()
        self.fps: float = native.fps()
        self.damage = ""
        """What iterating has raised."""

    def __next__(self) -> Frame:
        native = self._native
        try:
            picture = native.read()
        except _core.Error as error:
            self.damage = str(error)
            raise
        if picture is None:
            raise StopIteration
        return _frame_of(picture)

    def __len__(self) -> int:
        if (length := self._native.length()) is None:
            raise TypeError(f"{self.name} has no length, since it is no file")
        return length

    def __bool__(self) -> bool:
        return True

    def seek(self, number: int) -> None:
        """Makes that frame of a file the next."""
        self._native.seek(number)

    def seek_time(self, seconds: float) -> None:
        """The same for the frame that is on show at that time."""
        self._native.seek_time(seconds)

    def __repr__(self) -> str:
        return f"<Video {self.name}: {self.width}x{self.height} at {self.fps:g} frames a second>"


class VideoWriter(Closable[_core.VideoWriter]):
    """Writes H.264 in MP4, or Motion JPEG in AVI, as the extension says. The file appears once it is closed.

    Args:
        like: The video, or the file of one, whose rate, time stamps and sound it takes.
        fps: Where it is like no other.
        overwrite: Whether it may replace a file that Saccade did not write.
    """

    def __init__(
        self, path: Path, like: Video | Path | None = None, *, fps: float = 25, overwrite: bool = False
    ) -> None:
        video = like if like is None or isinstance(like, Video) else Video(like)
        super().__init__(_core.VideoWriter(os.fspath(path), video._native if video else None, fps, overwrite))

    def write(
        self,
        frame: Any,
        results: Results[Any] | None = None,
        *,
        zones: Zones | Counts | None = None,
        bgr: bool = False,
    ) -> None:
        """Adds a frame of a Video or a stream at its own time, or any other picture after the last one.

        The results, lines and zones are drawn on it.
        """
        timed = getattr(frame, "_picture", None)
        picture = timed or picture_of(frame.image if isinstance(frame, Frame) else frame, bgr)
        self._native.write(picture, timed is not None, None if results is None else results._table, zone_list(zones))

    def close(self) -> None:
        """Finishes the file and gives it its name."""
        native, self._open = self._open, None
        if native is not None:
            native.close()

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        """After an error, an earlier file of that name stays as it was. Ctrl-C finishes the video."""
        if isinstance(error, Exception) and self._open is not None:
            self._open.discard()
            self._open = None
        self.close()
