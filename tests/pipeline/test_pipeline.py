"""Videos, pipes and streams through `detect`, `pose` and `classify`. Each frame's grey level tells which one it is."""

import collections
import contextlib
import io
import itertools
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import threading
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from media.stream_servers import mock_camera, motion_jpeg, serving, then_silence
from small_models import FLOAT, node, noise, port, save_model

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")

HEADER = b"YUV4MPEG2 W64 H48 F25:1 Cmono XCOLORRANGE=FULL\n"


def level(frame, source=0):
    return 80 + (frame * 7 + source * 53) % 170


def raw_frames(indices, source=0):
    return b"".join(b"FRAME\n" + bytes([level(index, source)]) * (64 * 48) for index in indices)


def raw_video(path, count, source=0):
    path.write_bytes(HEADER + raw_frames(range(count), source))
    return path.name


def grey_jpeg(grey):
    jpeg = io.BytesIO()
    Image.new("RGB", (64, 48), (grey,) * 3).save(jpeg, "JPEG")
    return jpeg.getvalue()


def ffmpeg(*arguments):
    return subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], capture_output=True, check=True).stdout


def decoded(path):
    """By the ffmpeg program."""
    pixels = ffmpeg("-xerror", "-i", path, "-vsync", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(pixels, np.uint8).reshape(-1, 48, 64, 3)


def by_source(text):
    assert text.endswith("\n")
    sources = collections.defaultdict(list)
    for line in map(json.loads, text.splitlines()):
        sources[line["source"]].append(line)
    return sources


def assert_whole(lines, count, source=0, tolerance=0.3):
    assert [line["frame"] for line in lines] == list(range(count))
    np.testing.assert_allclose([line["time"] for line in lines], np.arange(count) / 25, atol=1e-6)
    levels = [255 * line["objects"][0]["score"] for line in lines]
    np.testing.assert_allclose(levels, [level(index, source) for index in range(count)], atol=tolerance)


def spans_of(path):
    """The spans, by the names of their process and their lane."""
    events = json.loads(path.read_text())["traceEvents"]
    processes = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    lanes = collections.defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            lanes[processes[event["pid"]], threads.get(event["tid"], "main")].append(event)
    return lanes


@pytest.fixture
def start(build_dir, tmp_path, detector):
    """Starts `detect` with pipes for all three standard streams."""
    with contextlib.ExitStack() as stack:

        def run(*arguments, env=None):
            process = subprocess.Popen(
                [build_dir / "saccade", "detect", *arguments, "--model", detector, "--device", "cpu"],
                cwd=tmp_path,
                env=os.environ | (env or {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # The children of a background job, or of nohup, would ignore these.
                preexec_fn=lambda: [signal.signal(how, signal.SIG_DFL) for how in (signal.SIGINT, signal.SIGHUP)],
            )
            watchdog = threading.Timer(120, process.kill)
            watchdog.start()
            stack.callback(watchdog.cancel)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        yield run


def feed_endlessly(process):
    def feed():
        with contextlib.suppress(OSError), process.stdin:
            process.stdin.write(HEADER)
            for first in itertools.count(0, 20):
                process.stdin.write(raw_frames(range(first, first + 20)))

    threading.Thread(target=feed, daemon=True).start()


def test_a_video_with_b_frames_is_read_drawn_and_summed_up(detect, tmp_path):
    raw_video(tmp_path / "a.y4m", 50)
    ffmpeg("-i", tmp_path / "a.y4m", "-pix_fmt", "yuv420p", "-bf", 3, "-crf", 5, tmp_path / "a.mp4")
    said = detect("a.mp4", "--json", "a.json", "--output", "drawn.mp4").stderr
    assert_whole(by_source((tmp_path / "a.json").read_text())["a.mp4"], 50, tolerance=2.5)
    drawn = decoded(tmp_path / "drawn.mp4").astype(int)
    np.testing.assert_allclose(np.median(drawn[:, 36:, :8], axis=(1, 2, 3)), [level(k) for k in range(50)], atol=5)
    assert (np.ptp(drawn, axis=3).max(axis=(1, 2)) > 50).all(), "boxes are coloured"
    assert re.search(r"50 frames in [\d.]+ s, [\d.]+ frames/s; latency p50 [\d.]+ ms, p99 [\d.]+ ms", said)
    assert "a.mp4, frame 49: " in detect("a.mp4").stdout


def test_a_drawn_video_keeps_the_stamps_and_the_audio(detect, tmp_path):
    def packets(name, kind):
        listing = ffmpeg("-copyts", "-i", tmp_path / name, "-map", f"0:{kind}", "-c", "copy", "-f", "framecrc", "-")
        unit = Fraction(re.search(rb"#tb 0: (.*)", listing)[1].decode())
        rows = [row.split(b",") for row in listing.splitlines() if not row.startswith(b"#")]
        return sorted((int(row[2]) * unit, row[5]) for row in rows)

    uneven = "-vf", "select='mod(n,4)-1'", "-vsync", "vfr", "-pix_fmt", "yuv420p"
    tone = "-f", "lavfi", "-i", "sine=duration=1"
    ffmpeg("-i", tmp_path / raw_video(tmp_path / "a.y4m", 25), *tone, *uneven, tmp_path / "a.mp4")
    (lines,) = by_source(detect("a.mp4", "--json", "-", "--output", "drawn.mp4").stdout).values()
    times = [Fraction(index, 25) for index in range(25) if index % 4 != 1]
    assert [line["time"] for line in lines] == pytest.approx(times)
    assert [time for time, _ in packets("drawn.mp4", "v")] == times
    assert packets("drawn.mp4", "a") == packets("a.mp4", "a")


@pytest.fixture(scope="module")
def awkward_videos(tmp_path_factory):
    """For each, the size of each frame."""
    folder = tmp_path_factory.mktemp("awkward")

    def coded(name, first, count, *options):
        (folder / "a.y4m").write_bytes(HEADER + raw_frames(range(first, first + count)))
        ffmpeg("-i", folder / "a.y4m", "-pix_fmt", "yuv420p", "-crf", 1, "-bf", 3, *options, folder / name)
        return folder / name

    parts = coded("a.h264", 0, 5), coded("b.h264", 5, 6, "-s", "32x80")
    (folder / "resized.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    ffmpeg("-i", coded("a.mp4", 0, 7), "-c", "copy", "-metadata:s:v", "rotate=90", folder / "rotated.mp4")
    return {
        folder / "resized.h264": [(64, 48)] * 5 + [(32, 80)] * 6,
        folder / "rotated.mp4": [(48, 64)] * 7,
        coded("deep.mkv", 0, 13, "-s", "33x21", "-pix_fmt", "yuv444p10le"): [(33, 21)] * 13,
        coded("single.mp4", 0, 1): [(64, 48)],
    }


@pytest.mark.parametrize("batch", [1, 4, 64])
def test_no_frame_is_lost_at_any_batch(saccade, tmp_path, cuda_env, awkward_videos, batch):
    nodes = [node("ReduceMean", ["x"], ["y"], axes=[2, 3], keepdims=0)]
    ports = [port("x", FLOAT, ["N" if batch < 64 else 1, 3, 8, 8])], [port("y", FLOAT, [None, 3])]
    card = '{"family": "classifier", "activation": "none", "scale": 1, "mean": 0, "std": 1}'
    model = save_model(tmp_path / "m.onnx", nodes, *ports, metadata={"saccade.card": card})
    flags = "--model", model, "--device", "cuda", "--batch", batch, "--json", "-"
    sources = by_source(saccade("classify", *awkward_videos, *flags, env=cuda_env).stdout)
    for path, sizes in awkward_videos.items():
        lines = sources[str(path)]
        assert [(line["frame"], (line["width"], line["height"])) for line in lines] == list(enumerate(sizes))
        levels = [line["classes"][0]["score"] for line in lines]
        np.testing.assert_allclose(levels, [level(index) for index in range(len(sizes))], atol=3)


def test_more_sources_than_are_open_at_once(detect, tmp_path):
    counts = {raw_video(tmp_path / f"{k}.y4m", 1 + 5 * k, k): 1 + 5 * k for k in range(20)}
    Image.new("RGB", (8, 8), (204,) * 3).save(tmp_path / "a.png")
    sources = by_source(detect(*counts, "a.png", "--json", "-", device="cpu,cpu").stdout)
    for source, (name, count) in enumerate(counts.items()):
        assert_whole(sources[name], count, source)
    assert [line["objects"][0]["score"] for line in sources["a.png"]] == pytest.approx([0.8], abs=1e-4)


def test_each_source_gets_its_own_drawing(detect, tmp_path):
    (tmp_path / "other").mkdir()
    raw_video(tmp_path / "a.y4m", 3)
    raw_video(tmp_path / "other" / "a.y4m", 5)
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    with (tmp_path / raw_video(tmp_path / "piped.y4m", 7)).open() as piped:
        detect("a.y4m", "other/a.y4m", "a.png", "-", "--output", "drawn", stdin=piped)
    assert sorted(os.listdir(tmp_path / "drawn")) == ["a-2.mp4", "a.mp4", "a.png", "stdin.mp4"]
    assert [len(decoded(tmp_path / "drawn" / name)) for name in ("a.mp4", "a-2.mp4", "stdin.mp4")] == [3, 5, 7]


@pytest.mark.parametrize(
    "arguments",
    [
        "a.mp4 -o a.mp4",
        "a.mp4 -o .",
        "a.mp4 -o b.png",
        "a.mp4 a.mp4 -o b.mp4",
        "a.mp4 -o b.mkv",
        "- -",
        "a.mp4 --batch 0",
        "a.mp4 --gpu-decoding --software-decoding",
        "a.mp4 --show 8080",
        "--show localhost:80 a.mp4",
        "--show window a.mp4",
        "a.mp4 --show=abc",
        "a.mp4 --show=65536",
        "a.mp4 --camera-size 720p",
        "--json b.ts a.mp4",
        "--trace b.h264 a.mp4",
    ],
)
def test_wrong_usage(detect, tmp_path, arguments):
    (tmp_path / "a.mp4").write_text("precious")
    detect(*arguments.split(), status=2)
    assert (tmp_path / "a.mp4").read_text() == "precious"


def test_bad_sources_lose_no_other_frame(detect, tmp_path):
    raw_video(tmp_path / "good.y4m", 60)
    ffmpeg("-i", tmp_path / "good.y4m", "-pix_fmt", "yuv420p", "-qp", 0, "-movflags", "faststart", tmp_path / "cut.mp4")
    os.truncate(tmp_path / "cut.mp4", (tmp_path / "cut.mp4").stat().st_size - 200)
    (tmp_path / "empty.mp4").touch()
    result = detect("empty.mp4", "cut.mp4", "good.y4m", "--json", "-", status=1)
    sources = by_source(result.stdout)
    assert_whole(sources["good.y4m"], 60)
    assert 20 < len(sources["cut.mp4"]) < 60
    assert all(re.search(f"error: .*{name}", result.stderr) for name in ("empty.mp4", "cut.mp4"))


def test_a_bad_model_ends_a_run_that_waits_for_input(start, detector):
    detector.write_text("no model")
    process = start("-")
    process.stdin.write(HEADER + raw_frames(range(3)))
    process.stdin.flush()
    assert process.wait() == 1
    assert b"detector.onnx" in process.stderr.read()


def patch_model(path, task, batch):
    """Every output depends on the pixels."""
    channels, side, card = {
        "detect": (8, 16, '{"score": 0.4}'),
        "pose": (57, 8, '{"mean": 0.5, "std": 0.5}'),
        "classify": (5, 32, '{"family": "classifier", "activation": "none"}'),
    }[task]
    nodes = [node("Conv", ["x", "w"], ["sums"], strides=[side, side]), node("Sigmoid", ["sums"], ["y"])]
    ports = [port("x", FLOAT, [batch, 3, 32, 48])], [port("y", FLOAT, [batch, channels, None, None])]
    return save_model(path, nodes, *ports, {"w": noise(channels, 3, side, side) / side}, {"saccade.card": card})


@pytest.mark.parametrize(("task", "batch"), [("detect", "N"), ("detect", 1), ("pose", "N"), ("classify", 1)])
def test_batches_across_streams_give_each_frame_its_own_result(saccade, tmp_path, cuda_env, task, batch):
    random = np.random.default_rng(0)
    counts = {"a.y4m": 7, "b.y4m": 4, "c.y4m": 5}
    for width, (name, count) in zip((64, 50, 33), counts.items(), strict=True):
        frames = (b"FRAME\n" + random.bytes(width * 48) for _ in range(count))
        (tmp_path / name).write_bytes(HEADER.replace(b"W64", b"W%d" % width) + b"".join(frames))
    command = task, *counts, "--model", patch_model(tmp_path / "m.onnx", task, batch), "--json", "-"
    expected = by_source(saccade(*command, "--device", "cpu", cwd=tmp_path).stdout)
    flags = "--device", "cuda", "--precision", "fp32", "--batch", 3, "--trace", "trace.json"
    found = by_source(
        saccade(*command, *flags, cwd=tmp_path, env=cuda_env | {"SACCADE_EMULATOR_RUN_TIMED": "1"}).stdout
    )

    for name, count in counts.items():
        assert [line["frame"] for line in found[name]] == list(range(count))
        ours, theirs = ([float(n) for n in re.findall(r"\d+\.?\d*", json.dumps(s[name]))] for s in (found, expected))
        assert len(theirs) > 10 * count
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=0.011)
    lanes = spans_of(tmp_path / "trace.json")
    sizes = [int(span["args"]["detail"]) for (process, _), spans in lanes.items() if process == "GPU" for span in spans]
    assert (sum(sizes), max(sizes)) == (16, 3)


def test_devices_share_the_frames(detect, tmp_path, cuda_env):
    name = raw_video(tmp_path / "a.y4m", 300)
    env = cuda_env | {"SACCADE_EMULATOR_RUN_TIMED": "1"}
    result = detect(name, "--json", "-", "--trace", "trace.json", device="cuda:0,cpu", env=env)
    assert_whole(by_source(result.stdout)[name], 300)
    lanes = spans_of(tmp_path / "trace.json")
    assert {"upload", "graph"} <= {span["name"] for span in lanes["CPU", "infer cuda:0"]}
    assert {"pre-process", "network", "post-process"} <= {span["name"] for span in lanes["CPU", "infer cpu"]}
    assert "cuda:99" in detect(name, device="cpu,cuda:99", env=env, status=1).stderr


@pytest.fixture
def on_two_gpus(detect, tmp_path, emulator_env):
    """Checks that each frame ran once and both GPUs had some. Gives the lines and the names of all spans."""

    def run(*inputs):
        env = emulator_env | {"SACCADE_EMULATOR_DEVICES": "2", "SACCADE_EMULATOR_RUN_TIMED": "1"}
        env["SACCADE_EMULATOR_VIDEOS"] = os.pathsep.join(map(str, tmp_path.glob("*.mp4")))
        flags = "--json", "-", "--trace", "trace.json", "--precision", "fp32"
        text = detect(*inputs, *flags, device="cuda:0,cuda:1", env=env).stdout
        lanes = spans_of(tmp_path / "trace.json")
        frames_on = collections.Counter()
        for (process, lane), spans in lanes.items():
            if process == "GPU":
                frames_on[lane.split()[0]] += sum(int(span["args"]["detail"]) for span in spans)
        assert (sorted(frames_on), frames_on.total()) == (["cuda:0", "cuda:1"], text.count("\n"))
        return by_source(text), {span["name"] for spans in lanes.values() for span in spans}

    return run


def test_two_gpus_share_one_video(on_two_gpus, tmp_path):
    sources, _ = on_two_gpus(raw_video(tmp_path / "a.y4m", 200))
    assert_whole(sources["a.y4m"], 200)


def test_each_of_two_gpus_decodes_the_videos_that_it_runs(on_two_gpus, tmp_path):
    names = [f"{source}.mp4" for source in range(5)]
    for source, name in enumerate(names):
        raw_video(tmp_path / "a.y4m", 12, source)
        # The emulator knows a picture by its slice, and between flat frames all differences look alike.
        ffmpeg("-i", tmp_path / "a.y4m", "-pix_fmt", "yuv420p", "-crf", 5, "-g", 1, tmp_path / name)
    sources, spans = on_two_gpus(*names, "--gpu-decoding")
    for source, name in enumerate(names):
        assert_whole(sources[name], 12, source, tolerance=2.5)
    assert "upload" not in spans


def test_each_of_two_gpus_decodes_the_pictures_that_it_runs(on_two_gpus, tmp_path):
    (tmp_path / "in").mkdir()
    for index in range(40):
        (tmp_path / f"in/{index}.jpg").write_bytes(grey_jpeg(level(index)))
    sources, spans = on_two_gpus("in", "--gpu-decoding")
    assert list(sources) == [f"in/{index}.jpg" for index in range(40)]
    levels = [255 * line["objects"][0]["score"] for (line,) in sources.values()]
    np.testing.assert_allclose(levels, [level(index) for index in range(40)], atol=1)
    assert "upload" not in spans


def test_a_live_source_drops_its_oldest_frames_and_counts_them(start):
    count, all_decoded = 1500, threading.Event()

    def second_connection(reader, _):
        all_decoded.set()
        reader.read()

    with serving(motion_jpeg(grey_jpeg(204), count, 0), second_connection) as address:
        process = start(f"http://{address}/camera", "--json", "-")
        # Nobody reads stdout meanwhile, so its pipe fills.
        assert all_decoded.wait(100)
        frames = []
        while count - 1 not in frames[-1:]:
            frames.append(json.loads(process.stdout.readline())["frame"])
        process.send_signal(signal.SIGINT)
        said = process.stderr.read().decode()
    assert frames == sorted(set(frames))
    assert len(frames) < count / 2
    assert f"/camera dropped {count - len(frames)} frames" in said


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_a_playable_video_and_whole_lines(start, tmp_path, how):
    process = start("-", "--json", "-", "--output", "drawn.mp4")
    feed_endlessly(process)
    text = b"".join(process.stdout.readline() for _ in range(30))
    process.send_signal(how)
    (lines,) = by_source((text + process.stdout.read()).decode()).values()
    assert process.wait() == -how
    assert_whole(lines, len(lines))
    assert len(decoded(tmp_path / "drawn.mp4")) == len(lines)
    assert b"%d frames in" % len(lines) in process.stderr.read()


def test_a_lost_camera_holds_up_no_other_source_and_comes_back(start, tmp_path):
    comes_back = threading.Event()

    def later(reader, writer):
        comes_back.wait(60)
        then_silence(motion_jpeg(grey_jpeg(70), 3, 0.02))(reader, writer)

    with serving(motion_jpeg(grey_jpeg(204), 3, 0.02), later) as address:
        process = start(f"http://me:secret@{address}/a", raw_video(tmp_path / "a.y4m", 30), "--json", "-", "-o", "out")
        text = b""
        while b'"person","score":0.2' not in text:
            line = process.stdout.readline()
            assert line
            text += line
            if b'"frame":29' in line:
                comes_back.set()
        process.send_signal(signal.SIGINT)
        rest, said = process.stdout.read(), process.stderr.read().decode()
    sources = by_source((text + rest).decode())
    assert_whole(sources["a.y4m"], 30)
    assert len(decoded(tmp_path / "out/stream-1.mp4")) == len(sources[f"http://me@{address}/a"])
    assert re.search(r"/a dropped \d frames?, and was reconnected 1 time\n", said)
    assert "secret" not in said


@pytest.mark.parametrize(("flags", "size"), [((), (64, 48)), (("--camera-size", "800x400"), (800, 400))])
def test_a_camera_takes_a_size(start, build_dir, flags, size):
    line = json.loads(start("/dev/zero", *flags, "--json", "-", env=mock_camera(build_dir)).stdout.readline())
    assert (line["width"], line["height"]) == size


def test_a_reader_that_leaves_ends_the_run_quietly(start):
    process = start("-", "--json", "-")
    feed_endlessly(process)
    process.stdout.readline()
    process.stdout.close()
    assert process.wait() == -signal.SIGPIPE
    assert b"error" not in process.stderr.read()


def test_a_full_disk_is_an_error(detect, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    names = raw_video(tmp_path / "a.y4m", 400), raw_video(tmp_path / "b.y4m", 400)
    assert "No space left" in detect(*names, "--json", "/dev/full", "--trace", "trace.json", status=1).stderr
    assert ("CPU", "decode 0") in spans_of(tmp_path / "trace.json")
    assert "cannot write a.json" in detect(*names, "--json", "a.json", status=1, preexec_fn=small_disk).stderr
    for lines in by_source((tmp_path / "a.json").read_text()).values():
        assert_whole(lines, len(lines))
    assert "out/a.mp4" in detect(names[0], "--output", "out", status=1, preexec_fn=small_disk).stderr
    assert os.listdir(tmp_path / "out") == []


def test_memory_is_flat(start, no_quarantine):
    def kilobytes_after(frames):
        for _ in range(frames):
            assert process.stdout.readline()
        return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])

    process = start("-", "--json", "-", env=no_quarantine)
    feed_endlessly(process)
    early = kilobytes_after(3000)
    assert kilobytes_after(12_000) - early < 500


def test_the_summary_has_each_stages_load(detect, tmp_path):
    said = detect(raw_video(tmp_path / "a.y4m", 200), "--output", "drawn.avi").stderr
    limit, loads = re.search(r"limited by (\w+) \(busy: (.*)\)", said).groups()
    shares = {stage: int(share) for stage, share in re.findall(r"(\w+) (\d+)%", loads)}
    assert list(shares) == ["decoding", "inference", "output"]
    assert 0 < shares[limit] == max(shares.values()) <= 100


def test_every_stage_has_a_span_for_every_frame(detect, tmp_path):
    detect(raw_video(tmp_path / "a.y4m", 9), "--output", "drawn.mp4", "--trace", "trace.json")
    lanes = spans_of(tmp_path / "trace.json")
    counts = collections.Counter((lane, span["name"]) for (_, lane), spans in lanes.items() for span in spans)
    assert counts["decode 0", "decode"] >= 9
    assert counts["infer cpu", "infer"] == counts["output 0", "draw"] == counts["output 0", "encode video"] == 9


def test_spans_are_nvtx_ranges(detect, build_dir, tmp_path):
    listener = build_dir / "libnvtx_listener.so"
    if not listener.exists():
        pytest.skip("needs a build with SACCADE_CUDA")
    said = detect(raw_video(tmp_path / "a.y4m", 9), env={"NVTX_INJECTION64_PATH": str(listener)}).stderr
    assert said.count("push infer\n") == said.count("push write\n") == 9
    pushes, pops = (collections.Counter(re.findall(rf"nvtx (\d+) {kind}", said)) for kind in ("push", "pop"))
    assert pushes == pops


def test_a_traces_starts_and_lengths_have_one_unit(detect, tmp_path):
    Image.new("RGB", (128, 64)).save(tmp_path / "a.png")
    detect("a.png", "--trace", "trace.json")
    spans = {span["name"]: span for span in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}
    outer, inner = spans["infer"], spans["post-process"]
    assert outer["ts"] < inner["ts"] < inner["ts"] + inner["dur"] < outer["ts"] + outer["dur"]
