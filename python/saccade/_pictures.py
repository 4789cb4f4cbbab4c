"""Pictures from files and from other libraries."""

import os
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from saccade import _core

_CHANNEL_COUNTS = 1, 3, 4

Coding = Literal["bt601", "bt601-full", "bt709", "bt709-full"]
Path = str | os.PathLike[str]
Encoded = bytes | bytearray | memoryview
Rgb = NDArray[np.uint8]


class Yuv(NamedTuple):
    """A YUV 4:2:0 picture, as video decoders give it, for the tasks and for ops.preprocess. NumPy reads it as RGB."""

    planes: Any
    """One uint8 array of [H*3/2,W], as in OpenCV; or a tuple of luma and chroma, or for I420 of Y, U and V."""
    format: Literal["nv12", "nv21", "i420"] = "nv12"
    coding: Coding = "bt601"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(picture_of(self).rgb(), dtype)


class DecodedYuv(Yuv):
    """A video's frame. Nobody can change its pixels, so they are never copied."""

    picture: _core.Picture

    def __reduce__(self) -> tuple[Any, ...]:
        return Yuv, tuple(self)


def read_image(file: Path | Encoded) -> Rgb:
    """A picture's file, by its path or as bytes, as [height, width, 3] RGB, turned upright as its EXIF data says."""
    return picture_of(file if isinstance(file, Encoded) else os.fspath(file)).rgb()


def picture_of(image: Any, bgr: bool = False, *, copy: _core.Copy = _core.Copy.NEVER) -> _core.Picture:
    """Whatever a task takes. Once it is copied, what the caller does to its memory does not change the picture."""
    if type(image) is not np.ndarray:
        if isinstance(image, _core.Picture):
            return image
        if isinstance(image, DecodedYuv) and hasattr(image, "picture"):
            return image.picture
        if isinstance(image, str | os.PathLike):
            return _core.Picture.of_file(os.fsencode(image), copy)
        if isinstance(image, Encoded):
            return _core.Picture.of_bytes(bytes(image), "the picture")
        if hasattr(image, "getbands"):
            return _core.Picture(_pil_pixels(image), False, _core.Copy.NEVER)
        if image is None:
            raise TypeError("the picture is None, which is what cv2.imread gives for a file that it cannot read")
    shape: Any = getattr(image, "shape", ())
    if len(shape) == 3 and shape[2] not in _CHANNEL_COUNTS and shape[0] in _CHANNEL_COUNTS:
        image = image.permute(1, 2, 0) if hasattr(image, "permute") else image.transpose(1, 2, 0)
        shape = image.shape
    if len(shape) == 3 and shape[2] == 4 and not bgr and _has_transparency(image):
        return _core.Picture(_on_white(image), False, _core.Copy.NEVER)
    return _core.Picture(image, bgr, copy)


def _has_transparency(image: Any) -> bool:
    """A fourth channel that is 0 throughout is padding, as in a screen's capture."""
    if not str(getattr(image, "dtype", "")).endswith("uint8") or 0 in image.shape:
        return False
    return bool(image[..., 3].min() < 255 and image[..., 3].max() > 0)


def _on_white(rgba: Any) -> Any:
    """By the array's own library, so on its own device."""
    alpha = rgba[..., 3:]
    rgb = rgba[..., :3] * (alpha / 255) + (255.5 - alpha)
    return rgb.astype(rgba.dtype) if hasattr(rgb, "astype") else rgb.to(rgba.dtype)


def _pil_pixels(image: Any) -> Rgb:
    """As read_image() would give its file."""
    from PIL import ImageOps

    if image.mode.startswith(("I", "F")):  # PIL would clip these to 8 bits.
        raise _core.Error(f"a picture has 8 bits a channel, and PIL's mode {image.mode} has more: scale it first")
    image = ImageOps.exif_transpose(image)
    if "transparency" in image.info or (image.mode.endswith(("A", "a")) and image.mode != "LAB"):
        return np.asarray(_on_white(np.asarray(image.convert("RGBA"))))
    return np.asarray(image.convert("RGB"))
