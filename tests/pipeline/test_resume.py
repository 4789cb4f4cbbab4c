"""--resume after a kill gives the files of a run that was never stopped."""

import collections
import fcntl
import os
import random
import shutil
import subprocess
import time

import pytest

from pipeline.scenes import lines_of, picture, square_detector, tree, walk

OUTPUTS = "--json", "out/a.json", "--coco", "out/coco.json", "--yolo", "out/labels", "--crops", "out/crops"
OUTPUTS += "--output", "out/drawn"


@pytest.fixture
def kill(build_dir, tmp_path, detector):
    """Kills a run when it has printed so many rows. Its pipe is small, so it cannot be much further."""

    def run(rows, *arguments, model=detector, meanwhile=None, pause=0):
        command = [build_dir / "saccade", "detect", *arguments, "--model", model, "--device", "cpu"]
        ours, theirs = os.pipe()
        fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, 4096)
        with subprocess.Popen(command, cwd=tmp_path, stdout=theirs) as process, open(ours, "rb", buffering=0) as pipe:
            os.close(theirs)
            assert all(pipe.readline() for _ in range(rows // 3))
            time.sleep(pause)
            assert all(pipe.readline() for _ in range(rows // 3, rows))
            if meanwhile:
                meanwhile()
            process.kill()

    return run


@pytest.fixture
def photos(tmp_path):
    for number in range(150):
        picture(tmp_path / f"in/{number % 3}/{number}.png", 130 + number % 100, (16, 8))
    return "in", "--recursive", "--csv", "-"


def test_killed_again_and_again(detect, kill, photos, tmp_path):
    detect(*photos, *OUTPUTS)
    whole = tree(tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    seeded = random.Random(0)
    kill(seeded.randrange(10, 30), *photos, *OUTPUTS)
    for torn in b'{"source":"in/', b"":
        with (tmp_path / "out/a.json").open("ab") as file:
            file.write(torn)
        kill(seeded.randrange(5, 20), *photos, *OUTPUTS, "--resume")
    done = len(lines_of(tmp_path / "out/a.json"))
    assert 5 < done < 150
    rest = detect(*photos, *OUTPUTS, "--resume").stdout
    assert rest.count("person") in (150 - done, 151 - done)
    assert tree(tmp_path / "out") == whole
    assert detect(*photos, *OUTPUTS, "--resume").stdout == ""
    assert tree(tmp_path / "out") == whole


def test_only_abandoned_scratch_files_are_removed(detect, tmp_path):
    flags = picture(tmp_path / "a.png"), *OUTPUTS, "--resume"
    detect(*flags)
    beyond_all_processes = 2**22 + 1
    abandoned, locked, in_use = (
        tmp_path / f"out/labels/.saccade-{process}-0.part"
        for process in (beyond_all_processes, beyond_all_processes + 1, os.getpid())
    )
    abandoned.touch()
    in_use.touch()
    with locked.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        detect(*flags)
    assert [path.exists() for path in (abandoned, locked, in_use)] == [False, True, True]


def test_new_and_mended_pictures_are_added(detect, tmp_path):
    picture(tmp_path / "in/b.png")
    (tmp_path / "in/c.png").write_text("not yet")
    assert "no run to resume" in detect("in", *OUTPUTS, "--resume", status=1).stderr
    picture(tmp_path / "in/a.png")
    picture(tmp_path / "in/c.png")
    assert "1 of 3" in detect("in", *OUTPUTS, "--resume").stderr
    assert [line["source"] for line in lines_of(tmp_path / "out/a.json")] == ["in/b.png", "in/a.png", "in/c.png"]
    assert (tmp_path / "out/coco.json").read_text().count("file_name") == 3
    assert sorted(os.listdir(tmp_path / "out")) == ["a.json", "coco.json", "crops", "drawn", "labels"]


@pytest.mark.parametrize("loss", ["a.json", "labels", "crops", "drawn/1", "the end", "the journal's end", "replaced"])
def test_what_was_lost_meanwhile_is_done_again(detect, kill, photos, tmp_path, cache_dir, loss):
    for folder in "0", "2":
        shutil.rmtree(tmp_path / "in" / folder)
    detect(*photos, *OUTPUTS)
    whole = tree(tmp_path / "out")
    if loss == "the end":
        os.truncate(tmp_path / "out/a.json", 1000)
    elif loss == "the journal's end":
        os.truncate(max(cache_dir.glob("journals/*.journal"), key=os.path.getmtime), 1000)
    elif loss == "replaced":
        detect(*[picture(tmp_path / "other.png")] * 60, "--json", "out/a.json")
    else:
        subprocess.run(["rm", "-r", tmp_path / "out" / loss], check=True)
    # A finished file that somebody has cut short is theirs.
    detect(*photos, *OUTPUTS, "--resume", *["--overwrite"] * (loss == "the end"))
    assert tree(tmp_path / "out") == whole


def test_videos_keep_their_ids_and_counts(detect, kill, tmp_path):
    model = square_detector(tmp_path / "square.onnx")
    videos = [
        walk(tmp_path / f"{count}.y4m", [(30, 14 + abs(k % 60 - 30)) for k in range(count)]) for count in (5, 300)
    ]
    flags = *videos, "--line", "door=0,30,64,30", "--json", "out/a.json", "--mot", "out", "--csv", "-", "-o", "out"

    def written():
        by_source = collections.defaultdict(list)
        for line in lines_of(tmp_path / "out/a.json"):
            by_source[line["source"]].append(line)
        return by_source, {name: data for name, data in tree(tmp_path / "out").items() if name != "a.json"}

    detect(*flags, model=model)
    whole = written()
    shutil.rmtree(tmp_path / "out")
    # The journal notes a video's frames once a second, and the short one may end before the long one has any.
    kill(300, *flags, model=model, pause=1.1)
    assert 0 < detect(*flags, "--resume", model=model).stdout.count("person") < 300
    assert written() == whole


def test_refusals(detect, kill, photos, tmp_path):
    def second_run():
        assert "another run" in detect(*photos, *OUTPUTS, "--resume", status=1).stderr

    kill(10, *photos, *OUTPUTS, meanwhile=second_run)
    before = tree(tmp_path / "out")
    assert "other options" in detect(*photos, *OUTPUTS, "--resume", "--score", 0.5, status=2).stderr
    assert tree(tmp_path / "out") == before
    assert "needs a file" in detect(*photos, "--resume", status=2).stderr
    assert "read again" in detect("-", *OUTPUTS, "--resume", status=2, stdin=subprocess.DEVNULL).stderr
