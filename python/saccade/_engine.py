"""A model from tensors to tensors."""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

from saccade import _core
from saccade._arrays import Array

Precision = Literal["fp32", "fp16", "bf16", "int8", "fp8"]
Shapes = tuple[tuple[int, ...], ...]

_MOST_BUILDS = 12


class TensorInfo(NamedTuple):
    name: str
    dtype: str
    """NumPy's name, such as "float32"."""
    shape: tuple[int, ...]
    """At the smallest batch. Where a size depends on the data, its upper bound, or -1 if none is known."""
    batched: bool
    """Whether the first size grows with the batch."""


def _described(rows: list[Any]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(*row) for row in rows)


class Engine:
    """A loaded model. Threads may share it, and then run at the same time.

    Without `max_batch` and `shapes` it is built for whatever shapes `run` is given, as far as the model allows. Its
    attributes describe the first build, or until then the model.

    Args:
        model: An ONNX file, an engine file, or a name from the model list.
        device: "auto", "cpu", or "cuda", "tensorrt" or "axera", which may end in ":N". Only "auto" ever falls back.
        precision: By default FP16 on a GPU and FP32 on the CPU.
        max_batch: Runs may have any batch up to this.
        shapes: Fixes the dynamic sizes of inputs, by name.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        device: str = "auto",
        *,
        precision: Precision | None = None,
        max_batch: int = 0,
        shapes: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        file = _core.Model(Path(model))
        self.inputs, self.outputs = _described(file.inputs()), _described(file.outputs())
        self.device = str(device)
        self.precision: str | None = precision
        self.max_batch = max_batch
        self._input_names = dict.fromkeys(info.name for info in self.inputs)
        self._output_names = [info.name for info in self.outputs]
        self._first: _core.Engine | None = None
        if shapes or max_batch or file.has_sizes():
            self._build(file, max_batch, dict(shapes or {}))
        self._file_to_rebuild = None if shapes or max_batch else file
        self._by_shapes: OrderedDict[Shapes, _core.Engine] = OrderedDict()
        self._lock = threading.Lock()

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Gives new arrays of the inputs' framework, on their device. On a GPU it runs on the current stream."""
        if not isinstance(inputs, Mapping):
            raise TypeError(f"run() takes a dict from {list(self._input_names)} to arrays, not {type(inputs).__name__}")
        if inputs.keys() != self._input_names.keys():
            raise _core.Error(f"the model's inputs are {list(self._input_names)}, not {list(inputs)}")
        outputs = self._engine_for(inputs).run([inputs[name] for name in self._input_names])
        return dict(zip(self._output_names, outputs, strict=True))

    def _engine_for(self, inputs: Mapping[str, Any]) -> _core.Engine:
        if self._file_to_rebuild is None:
            assert self._first is not None
            return self._first
        shapes = tuple(_core.shape_of(inputs[name], name) for name in self._input_names)
        with self._lock:
            if self._first is not None and all(map(self._fits_first, self.inputs, shapes)):
                return self._first
            if shapes not in self._by_shapes:
                named = dict(zip(self._input_names, shapes, strict=True))
                self._by_shapes[shapes] = self._build(self._file_to_rebuild, 0, named)
                if len(self._by_shapes) > _MOST_BUILDS:
                    self._by_shapes.popitem(last=False)
            self._by_shapes.move_to_end(shapes)
            return self._by_shapes[shapes]

    def _fits_first(self, info: TensorInfo, shape: tuple[int, ...]) -> bool:
        if info.batched and shape and 1 <= shape[0] <= self.max_batch:
            return shape[1:] == info.shape[1:]
        return shape == info.shape

    def _build(self, file: _core.Model, max_batch: int, shapes: Mapping[str, Sequence[int]]) -> _core.Engine:
        engine = _core.Engine(file, self.device, self.precision, max_batch, shapes)
        if self._first is None:
            self._first = engine
            self.inputs, self.outputs = _described(engine.inputs()), _described(engine.outputs())
            self.device, self.precision, self.max_batch = engine.device(), engine.precision(), engine.max_batch()
        return engine

    def __repr__(self) -> str:
        def listed(tensors: tuple[TensorInfo, ...]) -> str:
            return ", ".join(f"{info.name}: {info.dtype}{list(info.shape)}" for info in tensors)

        return f"<Engine on {self.device}: {listed(self.inputs)} -> {listed(self.outputs)}>"
