"""Runs a model over a Ray Data set of pictures or videos. It needs the extra: `pip install "saccade[ray]"`."""

import contextlib
import functools
import gc
import itertools
import math
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from saccade import _core
from saccade._core import Error
from saccade._pictures import picture_of
from saccade._results import COLUMNS
from saccade._tasks import Classifier, Detector, Pose, Task

try:
    import pyarrow as pa
    import ray
    import ray.data
except ImportError as error:
    raise ImportError(f'saccade.ray needs Ray Data: pip install "saccade[ray]" ({error})') from error

__all__ = ["apply", "run"]

_Path = str | os.PathLike[str]
_Cells = dict[str, Any]
"""Those of a row of the input that are not null, by their columns."""

# The bytes of a file's name. Arrow's text, and so the column "path", must be UTF-8.
_RAW_PATH = "saccade_raw_path"
_CONSUMED_COLUMNS = "image", "bytes", _RAW_PATH
_ROWS_PER_TABLE = 1024
# It fills a GPU, and bounds the files' bytes that are copied from a block.
_PICTURES_PER_CALL = 1024
# Decoding takes longer than the network on a GPU, so an actor decodes several blocks at once.
_BLOCKS_PER_ACTOR = 4
# Ray takes some tenths of a second to replace a finished block, in which a GPU can finish several more.
_BLOCKS_AHEAD_PER_GPU = 24
# A GPU has up to eight decoders, and some videos are always being opened.
_VIDEOS_PER_GPU = 12
# Ray takes some milliseconds over a block. A second call would queue behind the other blocks, so that all end at once
# and leave the device idle.
_PICTURES_PER_BLOCK = _PICTURES_PER_CALL
# A video of fewer bytes is a clip, which is over too soon to repay a block and a stream of its own.
_CLIP_BYTES = 4 << 20
# As many as a stream opens at once. Fewer would each take several threads, and more processor time.
_CLIPS_PER_BLOCK = 16

_TASKS = Classifier, Detector, Pose
_PLACE = [("frame", pa.int64()), ("time", pa.float64()), ("width", pa.int32()), ("height", pa.int32())]


class _Row(NamedTuple):
    source: int
    """The row of the input."""
    frame: int | None = None
    time: float | None = None
    table: _core.Table | None = None
    error: str | None = None


def _nested(values: NDArray[Any]) -> pa.Array:
    """A list of lists for each of the first axis, and so on."""
    array = pa.array(values.ravel(), pa.float32() if values.dtype.kind == "f" else pa.int32())
    for axis in range(values.ndim - 1, 0, -1):
        array = pa.ListArray.from_arrays(np.arange(math.prod(values.shape[:axis]) + 1) * values.shape[axis], array)
    return array


def _masks_of(tables: list[_core.Table], joined: _core.Table) -> pa.Array:
    sizes = np.repeat([(table.height, table.width) for table in tables], [*map(len, tables)], axis=0)
    return pa.StructArray.from_arrays([_nested(sizes), pa.array(joined.mask_counts(), pa.string())], ["size", "counts"])


def _cells_of(block: pa.Table) -> list[_Cells]:
    """Names become Python's own at once, which is quicker. Pixels and files stay Arrow's until they are needed."""
    rows: list[_Cells] = [{} for _ in range(len(block))]
    for name in {*_CONSUMED_COLUMNS, "path"}.intersection(block.column_names):
        is_name = name in ("path", _RAW_PATH)
        for row, cell in zip(rows, block[name].to_pylist() if is_name else block[name], strict=True):
            if cell is not None and (is_name or cell.is_valid):
                row[name] = cell
    return rows


def _packed(block: pa.Table) -> pa.Table:
    """As one row of lists. Ray gives an actor on a GPU only batches of a fixed number of rows, for which it would join
    blocks, and so give that many videos to one actor."""
    lists = [pa.ListArray.from_arrays([0, len(block)], column.combine_chunks()) for column in block.columns]
    return pa.table(lists, names=block.column_names)


class _Worker:
    """An actor. Its rows follow from its input alone, so Ray can replay a lost actor's work on another."""

    def __init__(self, task: Any, model: _Path | None, device: str, track: bool, options: dict[str, Any]) -> None:
        self._task = task(model, device, keep_pictures=False, **options)
        self._track = track
        self._column = task._results._nouns[1]
        # A full collection among Ray's modules stops every block for a tenth of a second.
        gc.freeze()

    def __call__(self, packed: pa.Table) -> Iterator[pa.Table]:
        block = pa.table([column[0].values for column in packed.columns], names=packed.column_names)
        names = set(block.column_names)
        if not names & {"image", "path"}:
            raise Error(f'the data set needs a column "image" or "path", and has {block.column_names}')
        if clashes := sorted(names & {*dict(_PLACE), self._column, "error"}):
            raise Error(f"the data set's columns {clashes} have the names of results: rename them")
        carried = block.drop_columns([name for name in _CONSUMED_COLUMNS if name in names])
        for is_video, alike in itertools.groupby(enumerate(_cells_of(block)), lambda numbered: _is_video(numbered[1])):
            rows = (self._rows_of_videos if is_video else self._rows_of_pictures)(alike)
            while some := list(itertools.islice(rows, _ROWS_PER_TABLE)):
                yield self._table(carried, some)

    def _table(self, carried: pa.Table, rows: list[_Row]) -> pa.Table:
        sources, frames, times, found, errors = zip(*rows, strict=True)
        sizes = ([getattr(table, side, None) for table in found] for side in ("width", "height"))
        place = zip(_PLACE, (frames, times, *sizes), strict=True)
        columns = {name: pa.array(values, kind) for (name, kind), values in place}
        columns |= {self._column: self._lists(found), "error": pa.array(errors, pa.string())}
        carried = carried.take(list(sources)) if carried.num_columns else carried
        return pa.table([*carried.columns, *columns.values()], names=[*carried.column_names, *columns])

    def _lists(self, found: Sequence[_core.Table | None]) -> pa.Array:
        ends = np.cumsum([0, *(len(table or ()) for table in found)])
        fields = dict(self._fields_of([*filter(None, found)] or [self._task._native.columns()]))
        if self._track:  # Pictures have no ids.
            fields = {"id": pa.nulls(ends[-1], pa.int32())} | fields
        values = pa.StructArray.from_arrays(fields.values(), names=list(fields))
        return pa.ListArray.from_arrays(ends, values, mask=pa.array([table is None for table in found]))

    def _fields_of(self, tables: list[_core.Table]) -> Iterator[tuple[str, pa.Array]]:
        """Each field that the command's JSON gives a result, for those of all the tables, which have the same ones."""
        joined = tables[0].joined(tables[1:])
        results = self._task._results._of(joined, None)
        for field, name in COLUMNS.items():
            if joined.has(name):
                yield field, _masks_of(tables, joined) if field == "mask" else _nested(getattr(results, name))
                if field == "class":
                    yield "label", pa.array(joined.row_labels(), pa.string())

    def _rows_of_pictures(self, inputs: Iterator[tuple[int, _Cells]]) -> Iterator[_Row]:
        while some := list(itertools.islice(inputs, _PICTURES_PER_CALL)):
            opened = [_picture_or_cause(cells) for _, cells in some]
            answers = iter(self._task._native.run_each([one for one in opened if not isinstance(one, str)]))
            for (source, cells), one in zip(some, opened, strict=True):
                answer = one if isinstance(one, str) else next(answers)
                yield self._failure(source, cells, answer) if isinstance(answer, str) else _Row(source, 0, 0.0, answer)

    def _rows_of_videos(self, inputs: Iterator[tuple[int, _Cells]]) -> Iterator[_Row]:
        for are_clips, alike in itertools.groupby(inputs, lambda numbered: _holds_clip(numbered[1])):
            while some := list(itertools.islice(alike, _CLIPS_PER_BLOCK if are_clips else 1)):
                yield from self._stream_together(some) if len(some) > 1 else self._stream_each(some)

    def _stream_together(self, inputs: list[tuple[int, _Cells]]) -> Iterator[_Row]:
        """Their frames share batches, and are put back in order. If one is bad, each runs again alone."""
        try:
            with contextlib.ExitStack() as kept:
                files = {source: kept.enter_context(_video_in(cells)) for source, cells in inputs}
                found: dict[str, list[tuple[int, float, _core.Table]]] = {file: [] for file in files.values()}
                for frame in kept.enter_context(self._task.stream(list(found), track=self._track)):
                    found[frame.source].append((frame.number, frame.time, frame.results._table))
        except Error:
            return self._stream_each(inputs)
        return (_Row(source, *frame) for source, file in files.items() for frame in found[file])

    def _stream_each(self, inputs: list[tuple[int, _Cells]]) -> Iterator[_Row]:
        for source, cells in inputs:
            try:
                with _video_in(cells) as file, self._task.stream(file, track=self._track) as frames:
                    yield from (_Row(source, frame.number, frame.time, frame.results._table) for frame in frames)
            except Error as error:
                yield self._failure(source, cells, str(error))

    def _failure(self, source: int, cells: _Cells, cause: str) -> _Row:
        # If it fails on a plain picture too, then the device is at fault, and the job must stop.
        self._task(np.zeros((480, 640, 3), np.uint8))
        path = cells.get("path", "")
        return _Row(source, error=cause if path in cause else f"{path}: {cause}")


def _extension_in(cells: _Cells) -> str:
    """os.path.splitext() would take a good part of a small picture's time."""
    extension = cells["path"].rpartition(".")[2]
    return "" if "/" in extension or extension == cells["path"] else "." + extension[:8]


@functools.lru_cache
def _is_of_video(extension: str) -> bool:
    return _core.names_video("file" + extension)


def _is_video(cells: _Cells) -> bool:
    return "image" not in cells and "path" in cells and _is_of_video(_extension_in(cells))


def _path_in(cells: _Cells) -> str:
    return os.fsdecode(cells[_RAW_PATH if _RAW_PATH in cells else "path"])


def _is_clip(video: _Path) -> bool:
    return os.path.isfile(video) and os.path.getsize(video) < _CLIP_BYTES


def _holds_clip(cells: _Cells) -> bool:
    return len(cells["bytes"].as_buffer()) < _CLIP_BYTES if "bytes" in cells else _is_clip(_path_in(cells))


def _file_in(cells: _Cells) -> str:
    path = _path_in(cells)
    # A camera, a pipe or a stream cannot be read again after a failure.
    if not os.path.isfile(path):
        raise Error(f"cannot read {_as_text(path)}: there is no such file on the actor's machine")
    return path if os.path.isabs(path) else os.path.abspath(path)


def _picture_or_cause(cells: _Cells) -> _core.Picture | str:
    """A file is not touched here, but by the threads that decode."""
    if _RAW_PATH in cells:
        return _core.Picture.of_file(cells[_RAW_PATH], _core.Copy.NEVER)
    try:
        if (image := cells.get("image")) is not None:
            return picture_of(image.to_numpy() if hasattr(image, "to_numpy") else image.as_py())
        if "path" not in cells:
            return "the row has neither an image nor a path"
        return picture_of(cells["bytes"].as_py() if "bytes" in cells else cells["path"])
    except (Error, TypeError) as error:
        return str(error)


@contextlib.contextmanager
def _video_in(cells: _Cells) -> Iterator[str]:
    if "bytes" not in cells:
        yield _file_in(cells)
        return
    with tempfile.NamedTemporaryFile(suffix=_extension_in(cells)) as file:
        file.write(cells["bytes"].as_buffer())
        file.flush()
        try:
            yield file.name
        except Error as error:
            raise Error(str(error).replace(file.name, cells["path"])) from None


def _from_anywhere(model: _Path | None) -> _Path | None:
    return os.path.abspath(model) if model is not None and os.path.isfile(model) else model


def _as_text(path: _Path) -> str:
    return os.fsencode(path).decode(errors="replace")


def _files_in(inputs: _Path | Iterable[_Path]) -> Iterator[Path]:
    """A file that is named, or a subfolder that cannot be read, is always among them, and so gets its row."""
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        if "://" in os.fspath(given):
            raise Error("the inputs are files and folders; for a URL, pass a data set from ray.data.read_binary_files")
        path = Path(given).absolute()
        if not path.is_dir():
            yield path
            continue
        unreadable: list[OSError] = []
        for folder, subfolders, names in os.walk(path, onerror=unreadable.append):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
            yield from (file for file in files if _core.names_media(file))
        yield from (Path(error.filename) for error in unreadable)


def _dataset_of(inputs: _Path | Iterable[_Path]) -> tuple[ray.data.Dataset, int, int]:
    """With the numbers of its blocks, which are packed, and of its videos that are no clips."""
    paths = list(dict.fromkeys(_files_in(inputs)))
    if not any(map(os.path.isfile, paths)):
        raise Error(f"there is no file {_as_text(paths[0])}" if paths else "the inputs hold no pictures or videos")
    # Ray shares out and replays whole blocks. Long videos come first, so that each gets its own as far as is practical.
    videos = [path for path in paths if _core.names_video(path)]
    clips = dict.fromkeys(filter(_is_clip, videos))
    long = [path for path in videos if path not in clips]
    paths = [*long, *clips, *(path for path in paths if not _core.names_video(path))]
    for_videos = len(long) + math.ceil(len(clips) / _CLIPS_PER_BLOCK)
    count = min(len(paths), max(for_videos, math.ceil(len(paths) / _PICTURES_PER_BLOCK), 16), 4096)
    blocks = [paths[first::count] for first in range(count)]
    tables = (pa.table({"path": [*map(_as_text, block)], _RAW_PATH: [*map(os.fsencode, block)]}) for block in blocks)
    dataset = ray.data.from_arrow([*map(_packed, tables)])
    # A block's results then leave the actor whole or not at all. Ray would cut them by their size, and a replay on
    # another GPU, which rounds otherwise, could cut them elsewhere and so lose or double rows.
    dataset.context.target_max_block_size = None
    return dataset, count, len(long)


def apply(
    task: type[Task[Any]],
    inputs: ray.data.Dataset | _Path | Iterable[_Path],
    *,
    model: _Path | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    actors: int | None = None,
    track: bool = False,
    **options: Any,
) -> ray.data.Dataset:
    """A lazy data set with a row for each frame, and one with an "error" for each input that is bad or damaged.

    Args:
        task: saccade.Pose, Detector or Classifier.
        inputs: Files and folders, or a data set with a column "image", or "path" with or without "bytes".
        model: A name from the model list, or a file that every machine has at that path.
        device: "auto" takes the cluster's GPUs if it has any now, and else its CPUs. An actor whose GPU Saccade
            cannot use says so, and takes its machine's CPU.
        actors: By default one for each GPU, or one for each machine, where it uses all cores.
        track: Gives the people or objects of each video their ids.
        options: Whatever else the task takes, such as `precision`, `hands` or the keys of a model card.
    """
    if not (isinstance(task, type) and issubclass(task, _TASKS)):
        raise TypeError(f"the task is the class saccade.Pose, Detector or Classifier, not {task!r}")
    if device not in ("auto", "cpu", "cuda"):
        raise Error(f'device is "auto", "cpu" or "cuda", not {device!r}: Ray gives each actor its GPU')
    if track and issubclass(task, Classifier):
        raise Error("a Classifier gives nothing to track")
    if actors is not None and actors < 1:
        raise Error(f"there must be at least one actor, not {actors}")
    if not ray.is_initialized():
        raise Error("call ray.init() first, to join a cluster or to start one")
    gpus = int(ray.cluster_resources().get("GPU", 0))
    on_gpus = device == "cuda" or (device == "auto" and gpus > 0)
    if on_gpus and gpus == 0 and actors is None:
        raise Error("the Ray cluster has no GPU; if it adds them on demand, say how many with actors=N")
    machines = sum(node["Alive"] and node["Resources"].get("CPU", 0) > 0 for node in ray.nodes())
    model = _from_anywhere(model)
    options |= {name: _from_anywhere(options[name]) for name in ("detector", "embedder") if name in options}
    if isinstance(inputs, ray.data.Dataset):
        dataset, blocks, videos = inputs.map_batches(_packed, batch_size=None, batch_format="pyarrow"), 0, 0
    else:
        dataset, blocks, videos = _dataset_of(inputs)
    actors = actors or max(gpus if on_gpus else machines, 1)
    blocks_at_once = max(_BLOCKS_PER_ACTOR, min(videos // actors, _VIDEOS_PER_GPU) if on_gpus else 0)
    # The first actor to start is given all that it may hold, so that is no more than its share of the long work.
    share = (videos if videos > _BLOCKS_PER_ACTOR else blocks) // actors
    blocks_ahead = max(blocks_at_once, min(share, _BLOCKS_AHEAD_PER_GPU) if on_gpus else 0)
    return dataset.map_batches(
        _Worker,
        fn_constructor_args=(task, model, device if on_gpus else "cpu", track, options),
        compute=ray.data.ActorPoolStrategy(
            size=actors,
            max_tasks_in_flight_per_actor=blocks_ahead,
            max_concurrent_calls_per_actor=blocks_at_once,
            enable_true_multi_threading=True,
        ),
        batch_format="pyarrow",
        batch_size=1,
        num_gpus=1 if on_gpus else 0,
        # A sliver keeps actors off machines that offer no CPUs, and leaves room for reading and writing.
        num_cpus=0 if on_gpus else 0.01,
    )


def run(
    task: type[Task[Any]], inputs: ray.data.Dataset | _Path | Iterable[_Path], output: _Path, **arguments: Any
) -> None:
    """Writes the rows of `apply(task, inputs, **arguments)` as Parquet, in a folder that appears once it is whole."""
    if "://" in os.fspath(output):
        raise Error("the output is a folder; for a URL, call apply(...).write_parquet(url)")
    folder = Path(output).absolute()
    if os.path.lexists(folder):
        raise Error(f"{folder} already exists")
    rows = apply(task, inputs, **arguments)
    scratch = folder.with_name(f".saccade-{uuid.uuid4().hex}.part")
    scratch.mkdir(parents=True)
    try:
        rows.write_parquet(str(scratch))
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    scratch.rename(folder)
