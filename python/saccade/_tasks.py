"""Pictures in, results out."""

import functools
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Generic, Literal, TypedDict, Unpack

import numpy as np

from saccade import _core
from saccade._batch import run_in_parts
from saccade._engine import Precision
from saccade._kept import KeptPicture
from saccade._pictures import Encoded, Path, picture_of
from saccade._results import Classes, Objects, People, Skeleton
from saccade._stream import Found, Stream
from saccade._tracking import Shapes, shapes_of


class Thresholds(TypedDict, total=False):
    """For one call, in place of the model card's keys of these names."""

    score: float | None
    iou: float | None
    part_score: float | None
    peak: float | None
    max_results: int | None


def _card_text(key: str, value: Any) -> str:
    """As on the command line."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if key == "size" and np.ndim(value) == 1:
        return "x".join(map(str, value))
    return json.dumps(value, default=lambda array: np.asarray(array).tolist())


def _thresholds(given: Any) -> _core.Thresholds | None:
    if unknown := given.keys() - Thresholds.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}; the thresholds are {list(Thresholds.__annotations__)}")
    numbers = {name: np.asarray(value).item() for name, value in given.items() if value is not None}
    return _core.Thresholds(**numbers) if numbers else None


_batching_processes: set[int] = set()


def _begin_batching() -> None:
    """The CPU's runtime runs batches on threads of its own, and in a forked process would wait for them for ever."""
    if _batching_processes - {os.getpid()}:
        raise _core.Error(
            "this process was forked after a stream() or a batch(), and can run neither: fork before them, or start it "
            'with multiprocessing\'s "spawn"'
        )
    _batching_processes.add(os.getpid())


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike | int) else list(given)


class Task(Generic[Found]):
    """Threads may share a task, and then run at the same time."""

    _name: ClassVar[str]
    _results: type[Found]
    _own_options: Mapping[str, Any] = {}

    def __init__(
        self,
        model: Path | None = None,
        device: str = "auto",
        *,
        precision: Precision | None = None,
        keep_pictures: bool = True,
        **card: Any,
    ) -> None:
        """Loads a model.

        Args:
            model: An ONNX file, an engine file, or a name from the model list. Each task has a default.
            device: "auto", "cpu", or "cuda", "tensorrt" or "axera", which may end in ":N". Only "auto" ever falls back.
            precision: By default FP16 on a GPU and FP32 on the CPU.
            keep_pictures: Whether results can draw() without being given their picture. It costs a copy of an array.
            card: Keys of the model card that override the model's own, such as `score=0.5` or `size=(640, 480)`.
        """
        if device != "cpu":
            # With the driver's 8 queues, many videos' decoders wait for each other. It reads this once, at its start.
            os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
        options = _core.TaskOptions(
            str(device), precision, {key: _card_text(key, value) for key, value in card.items() if value is not None}
        )
        for name, value in self._own_options.items():
            setattr(options, name, value)
        self._model = _core.default_model(self._name) if model is None else os.fspath(model)
        self._native = _core.Task(self._name, self._model, options)
        self._keeps_pictures = keep_pictures
        self._copy = _core.Copy.NOW if keep_pictures else _core.Copy.NEVER
        self.device: str = self._native.device()

    def __call__(self, image: Any, *, bgr: bool = False, **thresholds: Unpack[Thresholds]) -> Found:
        """`image` is a uint8 array on any device, a PIL picture, or a file by its path or as bytes.

        Pass `bgr=True` for OpenCV's arrays.
        """
        picture = picture_of(image, bgr, copy=self._copy)
        return self._found(
            self._native.run(picture, _thresholds(thresholds) if thresholds else None), picture, image, bgr
        )

    def batch(self, images: Iterable[Any], *, bgr: bool = False, **thresholds: Unpack[Thresholds]) -> list[Found]:
        """The results for each of the pictures, which may differ in size and kind. Files are decoded side by side."""
        if isinstance(images, str | os.PathLike | Encoded) or len(getattr(images, "shape", "NHWC")) != 4:
            raise TypeError("batch() takes a list of pictures, or one array of four dimensions")
        _begin_batching()
        limits = _thresholds(thresholds)
        tables = run_in_parts(images, bgr, self._keeps_pictures, lambda part: self._native.run_batch(part, limits))
        return [self._found(table, picture, image, bgr) for table, picture, image in tables]

    def _found(self, table: _core.Table, picture: _core.Picture, image: Any, bgr: bool) -> Found:
        return self._results._of(table, KeptPicture(picture, image, bgr) if self._keeps_pictures else None)

    def stream(
        self,
        sources: Path | Iterable[Path],
        *,
        track: bool = False,
        smooth: bool = False,
        lines: Shapes | None = None,
        zones: Shapes | None = None,
        recursive: bool = False,
        batch: int = 0,
        decoding: Literal["auto", "software", "gpu"] = "auto",
        exports: Mapping[str, Path] | None = None,
        overwrite: bool = False,
        resume: bool = False,
        **thresholds: Unpack[Thresholds],
    ) -> Stream[Found]:
        """Runs the command's pipeline over videos, cameras, pictures and folders, all at once.

        Each option is the command's flag of that name. `exports` are the files to write meanwhile, by their flags:
        `{"json": "all.json", "yolo": "labels"}`.
        """
        _begin_batching()
        options = _core.StreamOptions(
            shapes_of(lines),
            shapes_of(zones),
            _thresholds(thresholds),
            decoding,
            {name: os.fspath(path) for name, path in (exports or {}).items()},
        )
        options.track, options.smooth, options.recursive = track, smooth, recursive
        options.batch, options.overwrite, options.resume = batch, overwrite, resume
        native = _core.Stream(self._native, [os.fsencode(source) for source in _listed(sources)], options)
        return Stream(native, self._results, self._keeps_pictures)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._model} on {self.device}>"


class _Labelling(Task[Found]):
    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """By class index. A class without a name has its number."""
        return self._native.columns().labels()


class Pose(Task[People]):
    """Finds people and their keypoints. It takes the arguments of every task, and:

    Args:
        detector: Finds the people for a model that takes one at a time; by default "yolox-nano".
        hands: Also finds 21 points of each hand.
        face: Also finds the points of each face.
        keypoints: By default the model's own.
    """

    _name, _results = "pose", People

    def __init__(
        self,
        model: Path | None = None,
        device: str = "auto",
        *,
        detector: Path | None = None,
        hands: bool = False,
        face: bool = False,
        keypoints: Literal["coco17", "coco18", "body25"] | None = None,
        **others: Any,
    ) -> None:
        own = {"detector": os.fspath(detector or ""), "hands": hands, "face": face, "keypoints": keypoints or ""}
        self._own_options = own
        super().__init__(model, device, **others)

    @functools.cached_property
    def skeleton(self) -> Skeleton:
        return Skeleton(*self._native.columns().skeleton())


class Detector(_Labelling[Objects]):
    """Finds objects and their boxes. It takes the arguments of every task, and:

    Args:
        classes: The labels or indices of those to keep.
        tile: Also looks at the picture in overlapping tiles of this many pixels a side.
        embedder: A model that gives each box a vector.
    """

    _name, _results = "detect", Objects

    def __init__(
        self,
        model: Path | None = None,
        device: str = "auto",
        *,
        classes: str | int | Iterable[str | int] | None = None,
        tile: int | None = None,
        embedder: Path | None = None,
        **others: Any,
    ) -> None:
        names = [] if classes is None else [str(name) for name in _listed(classes)]
        if classes is not None and not names:
            raise _core.Error("classes is empty, so nothing could be found; None keeps all")
        self._own_options = {"classes": names, "tile": tile or 0, "embedder": os.fspath(embedder or "")}
        super().__init__(model, device, **others)


class Classifier(_Labelling[Classes]):
    """Says what a whole picture shows."""

    _name, _results = "classify", Classes
