"""Small and large inputs for features.py, made from the test data."""

import itertools
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

CAMERAS = 16
CPU_SHORTENING = 25
"""A CPU needs so many times fewer frames than a GPU to be busy for some seconds."""


@dataclass(frozen=True)
class Source:
    names: list[Path]
    """As the command is given them."""
    files: list[Path]
    distinct: int
    """After so many, the files repeat."""
    size: tuple[int, int] | None = None
    """Of a video."""

    @property
    def is_video(self) -> bool:
        return self.size is not None

    @property
    def is_timed_whole(self) -> bool:
        """Where videos take turns, opening them is part of the work."""
        return self.is_video and len(self.files) > CAMERAS


class Inputs(dict[str, Source]):
    """Each is made on first use. The short originals are kept in `originals`, and their repeats go to `scratch`."""

    def __init__(self, data: Path, originals: Path, scratch: Path, for_gpu: bool) -> None:
        super().__init__()
        self.data, self.originals, self.scratch = data / "data", originals, scratch
        self.shortening = 1 if for_gpu else CPU_SHORTENING
        originals.mkdir(parents=True, exist_ok=True)

    def __missing__(self, name: str) -> Source:
        (self.scratch / name).mkdir()
        return self.setdefault(name, MAKERS[name](self, self.scratch / name))

    def pictures(self, folder: Path, count: int, distinct: int, width: int | None, quality: int = 0) -> Source:
        """COCO's own files, or else those at that width, with halved chroma as cameras and web sites write them."""
        files = [folder / f"{number:06}.jpg" for number in range(max(count // self.shortening, distinct))]
        for original, file in zip(sorted((self.data / "coco/images").glob("*.jpg")), files[:distinct], strict=False):
            if width is None:
                shutil.copyfile(original, file)
            else:
                cv2.imwrite(str(file), resized(original, width), [cv2.IMWRITE_JPEG_QUALITY, quality])
        for file, first in zip(files[distinct:], itertools.cycle(files[:distinct])):
            file.hardlink_to(first)
        return Source([folder], files, distinct)

    def videos(self, folder: Path, name: str, size: tuple[int, int], copies: int, streams: int) -> Source:
        """Only copies of raw H.264 can be joined. It is BT.601, which some builds of OpenCV take all video for."""
        clip = self.originals / name
        if not clip.exists():
            picture = "-vf", f"scale={size[0]}:{size[1]},setpts=N/30/TB", "-r", "30", "-colorspace", "smpte170m"
            coding = "-an", "-c:v", "libx264", "-preset", "veryfast", "-b:v", str(3 * size[0] * size[1])
            source = self.data / f"media/{clip.stem}.mp4"
            subprocess.run(["ffmpeg", "-v", "error", "-i", source, *picture, *coding, clip], check=True)
        files = [folder / f"{number:03}{clip.suffix}" for number in range(streams)]
        files[0].write_bytes(clip.read_bytes() * max(copies // self.shortening, 1))
        for file in files[1:]:
            file.hardlink_to(files[0])
        return Source(files, files, 1, size)


def resized(file: Path, width: int) -> np.ndarray:
    """An enlarged picture gets a sensor's noise, without which its JPEG would be far smaller than a camera's."""
    original = cv2.imread(str(file))
    assert original is not None
    scale = width / max(original.shape)
    picture = cv2.resize(
        original, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    )
    if scale < 1:
        return picture
    return np.minimum(picture, 246) + np.random.default_rng(0).integers(10, size=picture.shape, dtype=np.uint8)


MAKERS: dict[str, Callable[[Inputs, Path], Source]] = {
    "thumbnails": lambda inputs, folder: inputs.pictures(folder, 60_000, 56, 320, 75),
    "coco": lambda inputs, folder: inputs.pictures(folder, 40_000, 56, None),
    "photographs": lambda inputs, folder: inputs.pictures(folder, 4_000, 6, 4032, 92),
    "clip": lambda inputs, folder: inputs.videos(folder, "one_person.h264", (640, 360), 400, 1),
    "cameras": lambda inputs, folder: inputs.videos(folder, "people_walking.h264", (1920, 1080), 100, CAMERAS),
    "shorts": lambda inputs, folder: inputs.videos(folder, "people_walking.h264", (1920, 1080), 12, 3 * CAMERAS),
    "snippets": lambda inputs, folder: inputs.videos(
        folder, "one_person.mp4", (640, 360), 1, max(200 // inputs.shortening, CAMERAS + 1)
    ),
}
