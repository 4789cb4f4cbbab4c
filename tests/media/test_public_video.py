"""The public Video and VideoWriter."""

import json
import os
import random

import numpy as np
import pytest
from videos import H264, TONE, ffmpeg, make, needs_video, probe, sound

pytestmark = needs_video


@pytest.fixture
def steps(run_program):
    def run(source, *names, **options):
        lines = run_program("public_video_driver", source, *names, timeout=120, **options).stdout.splitlines()
        return [answer for answer in map(json.loads, lines) if answer is not None]

    return run


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make(tmp_path_factory.mktemp("video") / "clip.mp4", f"{TONE} {H264} -movflags faststart", frames=30)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b-frames.mp4", f"{TONE} {H264}"),
        ("open groups.mp4", f"{H264}:open-gop=1"),
        ("intra refresh.mp4", f"{H264}:intra-refresh=1:bframes=0"),
        ("variable.mkv", f"-vf setpts=N*N*2 -vsync passthrough {H264}"),
        ("late start.ts", f"{TONE} {H264}"),
        ("no stamps.h264", H264),
        ("stamps missing.avi", H264),
        ("camera.avi", "-c:v mjpeg"),
        ("vp8.webm", "-c:v libvpx -g 10 -pix_fmt yuv420p"),
        ("edit list.mp4", H264),
    ],
)
def test_seeking_gives_the_frames_of_reading(steps, tmp_path, name, options):
    path = make(tmp_path / name, options, frames=60)
    if name == "edit list.mp4":
        ffmpeg("-ss 0.52 -i", path, "-c copy", path := tmp_path / "cut.mp4")
    length, frames = steps(path, "length", "read=999")
    assert length == len(frames) > 40
    numbers = [7, 9, 10, 0, length - 1, length, *random.Random(name).sample(range(length), 8)]
    answers = steps(path, *(step for number in numbers for step in (f"seek={number}", "read=2")))
    assert answers == [frames[number : number + 2] for number in numbers]
    assert steps(path, f"time={frames[31][1] + 0.001}", "read=1", "time=0", "read=1") == [[frames[31]], [frames[0]]]


def test_a_frame_that_is_not_there_is_an_error(steps, clip):
    *errors, frames = steps(clip, "seek=31", "seek=-1", "time=5", "time=nan", "read=1")
    assert [str(clip) in error and "no frame" in error for error in errors] == [True] * 4
    assert frames[0][0] == 0


def test_a_pipe_has_no_length(steps, tmp_path):
    content = make(tmp_path / "a.ts", frames=5).read_bytes()
    reader, writer = os.pipe()
    os.write(writer, content)
    os.close(writer)
    with open(reader) as pipe:
        length, error, frames = steps("-", "length", "seek=1", "read=9", stdin=pipe)
    assert (length, "only a file" in error, len(frames)) == (-1, True, 5)


def test_a_truncated_video_gives_its_frames_and_then_throws(steps, tmp_path, clip):
    (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[:-3000])
    length, (*frames, error) = steps(tmp_path / "cut.mp4", "length", "read=99")
    assert 10 < len(frames) == length < 30
    assert error.startswith(f"{tmp_path}/cut.mp4 is damaged")


def test_a_child_of_fork_gets_an_error_and_harms_nothing(steps, tmp_path, clip):
    output = tmp_path / "out.mp4"
    first, (error,), status, rest = steps(clip, f"like={output}", "read=3", "fork", "read=99", "close")
    assert ("before a fork" in error, status) == (True, 0)
    assert [first + rest] == steps(clip, "read=99")
    assert len(probe(output)["times"]) == 30


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_a_writer_like_a_video_has_its_times_and_sound(steps, tmp_path, clip, ending):
    output = tmp_path / "new folder/out.mp4"
    steps(clip, f"like={output}", "read=99", ending)
    np.testing.assert_allclose(probe(output)["times"], probe(clip)["times"], atol=1e-5)
    np.testing.assert_array_equal(sound(output), sound(clip))


def test_a_files_sound_does_not_depend_on_who_reads_it(steps, tmp_path, clip):
    whole, part, again = (tmp_path / f"{name}.mp4" for name in ("whole", "part", "again"))
    steps(clip, f"like={whole}", "copy=30", "close", "read=99", f"like={part}", "copy=10", f"like={again}", "copy=30")
    np.testing.assert_array_equal(sound(whole), sound(clip))
    np.testing.assert_array_equal(sound(again), sound(clip))
    assert len(sound(part)) / len(sound(clip)) == pytest.approx(1 / 3, abs=0.05)


def test_time_goes_on_when_the_source_is_wound_back(steps, tmp_path, clip):
    steps(clip, f"like={tmp_path}/out.mp4", "seek=20", "read=5", "seek=2", "read=5", "close")
    np.testing.assert_allclose(probe(tmp_path / "out.mp4")["times"], np.arange(10) / 25, atol=1e-5)


def test_plain_pictures_follow_the_rate(steps, tmp_path, clip):
    steps(clip, f"new={tmp_path}/out.mp4", "read=5", "close")
    np.testing.assert_allclose(probe(tmp_path / "out.mp4")["times"], np.arange(5) / 10, atol=1e-5)


def test_another_programs_file_is_replaced_only_on_request(steps, tmp_path, clip):
    output = make(tmp_path / "out.mp4")
    before = output.read_bytes()
    error, _ = steps(clip, f"like={output}", f"replace={output}", "read=3", "discard")
    assert ("overwrite" in error, output.read_bytes(), os.listdir(tmp_path)) == (True, before, ["out.mp4"])
    steps(clip, f"replace={output}", "read=3", "close", f"like={output}", "read=4", "close")
    assert len(probe(output)["times"]) == 4
