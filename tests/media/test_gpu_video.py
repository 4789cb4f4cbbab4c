"""NVDEC against software decoding. Without a GPU, FFmpeg drives the emulator's stand-in."""

import json
import os
import random
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
from stream_servers import rtsp, serving, then_silence
from videos import H264, TONE, exact_rgb, ffmpeg, hdr_patches, make, mean_error, needs_video, probe, read, sound

import small_models

pytestmark = needs_video

SIZE = "180x150"  # NVDEC takes no smaller HEVC. Neither side is a whole number of blocks.
HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=10"
VP9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -g 10 -lag-in-frames 0"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make(tmp_path_factory.mktemp("video") / "clip.mp4", f"{H264} -movflags faststart", SIZE)


def knowing(env, *videos):
    return env | {"SACCADE_EMULATOR_VIDEOS": os.pathsep.join(map(str, videos))}


@pytest.fixture
def compare(tmp_path):
    """Checks that the frames are those of software. Gives where each lay (G on the GPU, . on the host), and the lines
    that only NVDEC's reader said."""

    def run(path, env, error=0, **settings):
        theirs = read(path, planes=tmp_path / "theirs", **settings)
        ours = read(path, planes=tmp_path / "ours", gpu=0, env=env, **settings)
        assert (ours.sizes, list(ours.times)) == (theirs.sizes, list(theirs.times))
        assert mean_error(*(np.fromfile(tmp_path / side, np.uint8) for side in ("ours", "theirs"))) <= error
        assert ours.messages.endswith(theirs.messages)
        return "".join(".G"[frame["gpu"] + 1] for frame in ours.frames), ours.messages.removesuffix(theirs.messages)

    return run


def assert_told_once(said, path, cause):
    (line,) = said.splitlines()
    assert line.startswith(f"decoding {path} in software: ")
    assert cause in line


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("b-frames.ts", f"{TONE} {H264}", 0),
        ("variable rate.mkv", f"-vf setpts=N*N*2 -vsync passthrough {H264}", 0),
        ("interlaced.mp4", f"{H264} -flags ildct -vf crop=180:148", 0),
        ("cropped.h264", f"{H264}:crop-rect=6,2,4,8", 0),
        ("hevc.mp4", f"{HEVC} -pix_fmt yuv420p", 0),
        ("vp8.webm", "-c:v libvpx -deadline realtime -pix_fmt yuv420p", 0),
        ("vp9.webm", f"{VP9} -pix_fmt yuv420p", 0),
        # Its standard leaves the rounding open.
        ("mpeg2.ts", "-c:v mpeg2video -bf 2 -pix_fmt yuv420p", 0.5),
        # Software dithers.
        ("10 bits.mkv", f"{HEVC} -pix_fmt yuv420p10le", 0.5),
    ],
)
def test_frames_are_those_of_software(compare, cuda_env, tmp_path, name, options, error):
    path = make(tmp_path / name, options, SIZE)
    assert compare(path, knowing(cuda_env, path), error) == ("G" * 25, "")


@pytest.mark.parametrize(
    ("options", "size"),
    [
        (f"{H264} -colorspace bt709 -color_range pc", SIZE),
        (f"{HEVC} -pix_fmt yuv420p10le -colorspace bt2020nc", SIZE),
        (f"{HEVC} -pix_fmt yuv444p", "181x151"),
        (f"{HEVC} -pix_fmt yuv444p12le -colorspace smpte240m", SIZE),
    ],
)
def test_colours(cuda_env, tmp_path, options, size):
    path = tmp_path / "colours.mkv"
    # Smooth, so that the place of chroma samples matters little, yet strong enough to tell the matrices apart.
    ffmpeg(
        f"-f lavfi -i color=duration=0.08,format=gbrp,scale={size},setsar=1,geq=r=30+X:g=220-Y:b=200-(X+Y)/2",
        options,
        path,
    )
    read(path, rgb=tmp_path / "theirs")
    reading = read(path, rgb=tmp_path / "ours", gpu=0, env=knowing(cuda_env, path))
    assert [frame["gpu"] for frame in reading.frames] == [0, 0]
    assert mean_error(*(np.fromfile(tmp_path / side, np.uint8) for side in ("ours", "theirs"))) < 1.5


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, -1), (0, 1, 1, 0)])
def test_rotation_and_mirroring_tags(compare, cuda_env, tmp_path, clip, matrix):
    content = bytearray(clip.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    (tmp_path / "turned.mp4").write_bytes(content)
    assert compare(tmp_path / "turned.mp4", knowing(cuda_env, clip), frames=3) == ("GGG", "")


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def test_size_changes(compare, cuda_env, tmp_path):
    parts = [make(tmp_path / f"{size}.h264", size=size, frames=12) for size in ("96x64", "64x80", SIZE)]
    assert compare(joined(tmp_path / "all.h264", *parts), knowing(cuda_env, *parts)) == ("G" * 36, "")


def test_a_change_to_what_nvdec_does_not_take(compare, cuda_env, tmp_path):
    parts = make(tmp_path / "a.h264"), make(tmp_path / "b.h264", f"{H264} -pix_fmt yuv422p")
    places, said = compare(joined(tmp_path / "all.h264", *parts), knowing(cuda_env, parts[0]))
    assert places == "G" * 23 + "." * 27
    assert_told_once(said, tmp_path / "all.h264", "yuv422p")


@pytest.mark.parametrize(
    ("name", "options", "size", "cause"),
    [
        ("10 bits.mp4", f"{H264} -pix_fmt yuv420p10le", SIZE, "h264 High 10"),
        ("grey.mp4", f"{H264} -pix_fmt gray", SIZE, "monochrome"),
        ("grey.ts", f"{H264} -pix_fmt gray", SIZE, "monochrome"),
        ("odd.webm", f"{VP9} -pix_fmt yuv420p", "181x151", "at 181x151"),
        ("narrow.mp4", H264, "16x64", "not within range"),
        ("camera.avi", "-c:v mjpeg", SIZE, "not used for mjpeg"),
    ],
)
def test_software_decodes_the_rest(compare, cuda_env, tmp_path, clip, name, options, size, cause):
    path = make(tmp_path / name, options, size, frames=5)
    places, said = compare(path, knowing(cuda_env, clip))
    assert places == "....."
    assert_told_once(said, path, cause)


def test_av1_goes_to_another_decoder_where_the_gpu_lacks_it(compare, emulator_env, tmp_path, clip):
    path = make(tmp_path / "a.mkv", "-c:v libaom-av1 -usage realtime -cpu-used 8 -pix_fmt yuv420p", frames=5)
    places, said = compare(path, knowing(emulator_env, clip))
    assert places == "....."
    assert_told_once(said, path, "NVDEC does not take av1")


def test_a_missing_library_leaves_software(compare, emulator_env, tmp_path, clip):
    (tmp_path / "libnvcuvid.so.1").touch()
    places, said = compare(clip, emulator_env | {"LD_LIBRARY_PATH": f"{tmp_path}:{emulator_env['LD_LIBRARY_PATH']}"})
    assert places == "." * 25
    assert_told_once(said, clip, "cannot load libnvcuvid.so.1")


def test_a_missing_gpu_leaves_software_and_the_telling_to_the_model(clip):
    reading = read(clip, gpu=99)
    assert ([frame["gpu"] for frame in reading.frames], reading.messages) == ([-1] * 25, "")


@pytest.mark.parametrize("function", ["cuvidGetDecoderCaps", "cuvidCreateDecoder", "cuvidDecodePicture"])
def test_a_failure_to_start_leaves_software(compare, emulator_env, clip, function):
    places, said = compare(clip, knowing(emulator_env, clip) | {"SACCADE_EMULATOR_FAIL": f"{function}:0"})
    assert places == "." * 25
    assert_told_once(said, clip, function)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("no stamps.h264", H264),
        ("open groups.mp4", f"{H264}:open-gop=1"),
        ("open groups.mkv", f"{HEVC} -pix_fmt yuv420p"),
        ("open groups.ts", "-c:v mpeg2video -bf 2 -g 9 -pix_fmt yuv420p"),
    ],
)
def test_software_takes_over_at_any_frame(compare, emulator_env, tmp_path, name, options):
    path = make(tmp_path / name, options, SIZE)
    generator = random.Random(name)
    for calls in [*generator.sample(range(1, 24), int(os.environ.get("SACCADE_DAMAGE_ROUNDS", "2"))), 24]:
        function = generator.choice(["cuvidDecodePicture", "cuvidMapVideoFrame64"])
        env = knowing(emulator_env, path) | {"SACCADE_EMULATOR_FAIL": f"{function}:{calls}"}
        places, said = compare(path, env, threads=generator.choice([1, 4]))
        assert calls - 4 <= places.index(".") == places.count("G") <= calls
        assert_told_once(said, path, "NVDEC could not go on")


def packet_of(path, index):
    """Where it lies in the file."""
    command = ["ffprobe", "-v", "error", "-show_entries", "packet=pos,size", "-of", "json", path]
    packet = json.loads(subprocess.check_output(command))["packets"][index]
    return int(packet["pos"]), int(packet["pos"]) + int(packet["size"])


@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_a_damaged_file_gives_the_same_frames_and_says_so(compare, cuda_env, tmp_path, clip, damage):
    content, (start, end) = clip.read_bytes(), packet_of(clip, 15)
    path = tmp_path / "damaged.mp4"
    path.write_bytes(content[: end - 5] if damage == "cut" else content[:start] + b"\xff" * 9 + content[start + 9 :])
    assert "is damaged" in read(path).messages
    places, said = compare(path, knowing(cuda_env, clip), threads=1)
    assert places.startswith("G" * 13 + ".")
    assert_told_once(said, path, "")


def test_damage_within_a_slice_is_reported(compare, cuda_env, tmp_path, clip):
    content, (start, end) = clip.read_bytes(), packet_of(clip, 10)
    path = tmp_path / "damaged.mp4"
    path.write_bytes(content[: start + 20] + b"\xff" * (end - start - 20) + content[end:])
    assert "is damaged" in read(path).messages
    places, said = compare(path, knowing(cuda_env, clip), threads=1)
    assert places.startswith("G" * 7) and places.endswith("." * 15)
    assert_told_once(said, path, "it is damaged")


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_hdr(compare, cuda_env, tmp_path, transfer):
    path = hdr_patches(tmp_path / "a.mp4", transfer)
    assert compare(path, knowing(cuda_env, path), error=0.5) == ("GG", "")


def test_pixels_that_are_not_square(compare, cuda_env, tmp_path):
    path = make(tmp_path / "a.mp4", f"-vf setsar=4/3 {H264}", frames=3)
    assert compare(path, knowing(cuda_env, path)) == ("GGG", "")
    assert read(path).sizes == [(128, 64)] * 3


LONG = 320
# Noise, so that no two slices are alike.
NOISY = "-vf noise=alls=12:allf=t"


@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        ("closed groups.mp4", f"{TONE} {H264}", "64x48"),
        ("open groups.mp4", f"{H264}:open-gop=1", "64x48"),
        ("open groups.h264", f"{H264}:open-gop=1:keyint=53", "64x48"),
        ("a key at the end.ts", f"{H264}:open-gop=1:keyint={LONG - 2}:scenecut=0", "64x48"),
        ("no stamps.avi", H264, "64x48"),
        ("one key.mkv", f"{H264}:keyint=infinite", "64x48"),
        ("intra refresh.mp4", f"{H264}:intra-refresh=1:bframes=0", "64x48"),
        ("open groups.mkv", f"{HEVC} -pix_fmt yuv420p", "144x144"),
        ("vp9.webm", f"{VP9} -pix_fmt yuv420p", "128x128"),
    ],
)
def test_a_long_file_is_split_and_gives_the_same(compare, cuda_env, tmp_path, name, options, size):
    path = make(tmp_path / name, f"{options} {NOISY}", size, LONG)
    assert compare(path, knowing(cuda_env, path), split=1) == ("G" * LONG, "")


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "long.mp4"
    return make(path, f"{NOISY} {H264}:open-gop=1 -movflags faststart", "64x48", LONG)


@pytest.mark.parametrize("failure", ["cuvidCreateDecoder:1", "cuvidDecodePicture:150", "cuvidMapVideoFrame64:290"])
def test_software_takes_over_from_any_of_the_decoders(compare, emulator_env, long_clip, failure):
    places, said = compare(long_clip, knowing(emulator_env, long_clip) | {"SACCADE_EMULATOR_FAIL": failure}, split=1)
    assert places.endswith(".")  # Which decoder fails, and so where, is open.
    assert_told_once(said, long_clip, "NVDEC")


@pytest.mark.parametrize("others", [0, 1])
def test_a_file_is_split_only_among_idle_engines(run_program, build_dir, emulator_env, tmp_path, long_clip, others):
    """The stand-in has two. It refuses any decoder past one for each video, so a split ends in software."""
    other = make(tmp_path / "other.mp4", H264, "64x48", 250)
    script = f"""
import sys, saccade
task = saccade.Classifier(sys.argv[1], "cuda")
waiting = [task.stream(sys.argv[2], decoding="gpu") for _ in range({others})]
for stream in waiting:
    next(stream)
print(sum(1 for _ in task.stream(sys.argv[3], decoding="gpu")))"""
    env = knowing(emulator_env, other, long_clip) | {"SACCADE_EMULATOR_FAIL": f"cuvidCreateDecoder:{others + 1}"}
    model = small_models.colour_classifier(tmp_path / "model.onnx")
    result = run_program(
        sys.executable, "-c", script, model, other, long_clip, env=env | {"PYTHONPATH": str(build_dir / "python")}
    )
    assert (int(result.stdout), "in software" in result.stderr) == (LONG, others == 0)


@pytest.mark.parametrize("damage", ["cut", "header", "slice"])
def test_a_damaged_long_file_gives_the_same_and_says_so(compare, cuda_env, tmp_path, long_clip, damage):
    content, (start, end) = long_clip.read_bytes(), packet_of(long_clip, 200)
    at = start if damage == "header" else start + 12
    path = tmp_path / "damaged.mp4"
    path.write_bytes(content[: end - 5] if damage == "cut" else content[:at] + b"\xff" * (end - at) + content[end:])
    assert "is damaged" in read(path).messages
    # B-frames that refer to a damaged slice may be shown before it, and so come from NVDEC.
    places, said = compare(path, knowing(cuda_env, long_clip), 0.5 * (damage == "slice"), split=1, threads=1)
    assert places.startswith("G")
    assert_told_once(said, path, "")


@pytest.mark.parametrize(
    ("has_nvenc", "sizes", "by_nvenc"),
    [(True, [SIZE], True), (True, ["182x150", "160x96"], True), (True, ["96x64"], False), (False, [SIZE], False)],
)
def test_nvenc_encodes_where_it_can(emulator_env, tmp_path, has_nvenc, sizes, by_nvenc):
    parts = [make(tmp_path / f"{size}.h264", size=size, frames=12) for size in sizes]
    path = joined(tmp_path / "all.h264", *parts)
    env = knowing(emulator_env, *parts) | {"SACCADE_EMULATOR_NVENC": "1" if has_nvenc else None}
    assert read(path, output=tmp_path / "ours.mp4", gpu=0, env=env).messages == ""
    read(path, output=tmp_path / "theirs.mp4")
    ours, theirs = tmp_path / "ours.mp4", tmp_path / "theirs.mp4"
    assert (b"rc=crf" not in ours.read_bytes()) == by_nvenc  # The stand-in's x264 has a fixed quantiser.
    np.testing.assert_array_equal(probe(ours)["times"], probe(theirs)["times"])
    assert mean_error(exact_rgb(ours), exact_rgb(theirs)) < 4


def test_a_camera_stays_on_nvdec_when_it_comes_back(cuda_env, tmp_path):
    path = make(tmp_path / "camera.h264", "-c:v libx264 -pix_fmt yuv420p -profile:v baseline -g 10", frames=75)
    camera = rtsp(path.read_bytes())
    read(path, planes=tmp_path / "theirs")
    with serving(camera, then_silence(camera)) as address:
        reading = read(f"rtsp://{address}/", frames=80, planes=tmp_path / "ours", gpu=0, env=knowing(cuda_env, path))
    assert ([frame["gpu"] for frame in reading.frames], reading.reconnections) == ([0] * 80, 1)
    assert (tmp_path / "ours").read_bytes() == ((tmp_path / "theirs").read_bytes() * 2)[: 80 * 96 * 64 * 3 // 2]


def test_memory_is_pooled_and_sound_is_kept(cuda_env, tmp_path):
    path = make(tmp_path / "a.mp4", f"{TONE} {H264}")
    read(path, output=tmp_path / "theirs.mp4")
    reading = read(path, output=tmp_path / "ours.mp4", gpu=0, env=knowing(cuda_env, path))
    assert len({(frame["gpu"], frame["address"]) for frame in reading.frames}) == 1
    np.testing.assert_array_equal(sound(tmp_path / "ours.mp4"), sound(tmp_path / "theirs.mp4"))


@pytest.fixture
def classify(saccade, cuda_env, tmp_path):
    """Gives the command's lines, the copies that it made, and its messages."""
    model = small_models.colour_classifier(tmp_path / "model.onnx")

    def run(videos, *flags):
        flags += "--model", model, "--device", "cuda", "--json", "-", "--trace", tmp_path / "trace.json"
        env = knowing(cuda_env, videos[0]) | {"SACCADE_EMULATOR_RUN_TIMED": "1"}
        result = saccade("classify", *videos, *flags, env=env)
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        copies = {event["name"] for event in events} & {"NVDEC copy", "download"}
        return sorted(result.stdout.splitlines()), copies, result.stderr

    return run


def test_frames_reach_the_network_without_visiting_the_host(classify, tmp_path, clip):
    videos = [shutil.copy(clip, tmp_path / f"{name}.mp4") for name in "ab"]
    ours, our_copies, _ = classify(videos, "--gpu-decoding")
    theirs, their_copies, _ = classify(videos, "--software-decoding")
    assert (len(ours), our_copies, their_copies) == (50, {"NVDEC copy"}, set())
    assert ours == theirs


@pytest.mark.parametrize(("name", "copies"), [("short.mp4", set()), ("of no known length.h264", {"NVDEC copy"})])
def test_a_short_file_does_not_start_nvdec(classify, tmp_path, name, copies):
    lines, made, messages = classify([make(tmp_path / name, H264)])
    assert (len(lines), made) == (25, copies)
    assert "software" not in messages
