"""Writing engine files and quantised models."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from saccade import _core
from saccade._engine import Precision


class CalibrationReport(NamedTuple):
    """The agreement and both times are measured on the device that was built for."""

    agreement: float
    """With FP32's results on the samples that were held out, from 0 to 1."""
    wanted_agreement: float
    speed_up: float
    microseconds: float
    """For the largest batch."""
    float_microseconds: float
    calibration_samples: int
    held_out_samples: int
    quantised_layers: int
    quantised_share: float
    """Of the multiplications by weights."""
    float_layers: dict[str, str]
    """The layers that were not quantised, each with "sensitive" or why 8 bits would not be faster."""


class BuildReport(NamedTuple):
    device: str
    precision: str
    max_batch: int
    calibration: CalibrationReport | None


def build(
    model: str | PathLike[str],
    output: str | PathLike[str],
    device: str = "auto",
    *,
    precision: Precision | None = None,
    calibration: str | PathLike[str] | None = None,
    detector: str | PathLike[str] | None = None,
    agreement: float | None = None,
    max_batch: int = 0,
    shapes: Mapping[str, Sequence[int]] | None = None,
    overwrite: bool = False,
    progress: Callable[[str, int, int], object] | None = None,
) -> BuildReport:
    """Writes an engine file, as `saccade build` does. For a quantised model, a name ending in .onnx gets a QDQ model.

    Args:
        model: An ONNX file, an engine file, or a name from the model list.
        precision: "int8" and "fp8" need `calibration`, unless the model is quantised already.
        calibration: A folder of pictures or videos, a video, or .npy files, like what the model will see.
        detector: For a model that takes crops: the one that finds them.
        agreement: Layers stay in floats until the results agree this well with FP32's, from 0 to 1.
        overwrite: Whether it may replace a file that Saccade did not write.
        progress: Is called with a step's name, how much of it is done, and its total or 0. It may raise to cancel.
    """
    source, before = (None if path is None else Path(path) for path in (calibration, detector))
    sizes = dict(shapes or {})
    device, built, max_batch, fields = _core.build(
        Path(model), Path(output), device, precision, max_batch, sizes, source, before, agreement, overwrite, progress
    )
    return BuildReport(device, built, max_batch, fields and CalibrationReport(*fields))
