"""What the usual script does with its results: supervision counts, draws and writes, and `trackers` has ByteTrack."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from usual_networks import Results
from usual_scripts import detections_of

Write = Callable[[np.ndarray, Results], None]
Shapes = dict[str, dict[str, list[tuple[int, int]]]]


@contextlib.contextmanager
def all_of(video_size: tuple[int, int] | None, shapes: Shapes, exports: dict[str, Path]) -> Iterator[Write]:
    """It always writes a line of JSON for each frame, as the command does."""
    with contextlib.ExitStack() as files:
        lines = files.enter_context(open(os.devnull, "w"))
        more = by_supervision(files, video_size, shapes, exports) if shapes or exports else None

        def write(frame: np.ndarray, results: Results) -> None:
            print(json.dumps(results), file=lines)
            if more:
                more(frame, results)

        yield write


def by_supervision(
    files: contextlib.ExitStack, video_size: tuple[int, int] | None, shapes: Shapes, exports: dict[str, Path]
) -> Write:
    import supervision as sv
    import trackers

    tracker = trackers.ByteTrackTracker()
    lines = [sv.LineZone(sv.Point(*start), sv.Point(*end)) for start, end in shapes.get("lines", {}).values()]
    zones = [sv.PolygonZone(np.array(points)) for points in shapes.get("zones", {}).values()]
    annotators = sv.BoxAnnotator(), sv.LabelAnnotator()

    def pictures_in(folder: Path) -> Callable[[np.ndarray], None]:
        return files.enter_context(sv.ImageSink(str(folder), image_name_pattern="{:06}.jpg")).save_image

    # It has no writer of COCO's or YOLO's labels that takes a frame at a time.
    tables = [files.enter_context(sv.CSVSink(str(exports["csv"])))] if "csv" in exports else []
    tables += [files.enter_context(sv.JSONSink(str(exports["coco"])))] if "coco" in exports else []
    save_crop = pictures_in(exports["crops"]) if "crops" in exports else None
    save_drawing = None
    if "output" in exports and video_size:
        video = sv.VideoSink(f"{exports['output']}.mp4", sv.VideoInfo(*video_size, fps=30))
        save_drawing = files.enter_context(video).write_frame
    elif "output" in exports:
        save_drawing = pictures_in(exports["output"])

    def write(frame: np.ndarray, results: Results) -> None:
        found = detections_of(results)
        if shapes:
            found = tracker.update(found)
        for zone in *lines, *zones:
            zone.trigger(found)
        for table in tables:
            table.append(found)
        if save_crop:
            for box in found.xyxy:
                save_crop(sv.crop_image(frame, box))
        if save_drawing:
            for annotator in annotators:
                frame = annotator.annotate(frame, found)
            save_drawing(frame)

    return write
