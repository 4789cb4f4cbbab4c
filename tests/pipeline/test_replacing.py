"""Which files a run may replace, and what a run that fails leaves behind."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest

from pipeline.scenes import lines_of, picture, tree, walk

ALL_OUTPUTS = {
    "--json": "out/a.json",
    "--csv": "out/a.csv",
    "--coco": "out/coco.json",
    "--mot": "out/tracks",
    "--yolo": "out/labels",
    "--crops": "out/crops",
    "--output": "out/drawn",
    "--trace": "out/trace.json",
}
ALL_FLAGS = [word for pair in ALL_OUTPUTS.items() for word in pair] + ["--score", 0.01]


@pytest.fixture
def inputs(tmp_path):
    picture(tmp_path / "g/a.jpg")
    picture(tmp_path / "g/b.png")
    return "g", walk(tmp_path / "v.y4m", [(20, 20)] * 3)


def size_limit(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_users_file_is_refused_before_any_work(detect, inputs, tmp_path):
    detect(*inputs, *ALL_FLAGS)
    ours = tree(tmp_path / "out")
    kinds = {(name.split("/")[0], name.rsplit(".")[-1], "v_" in name): name for name in ours}
    assert len(kinds) == 13
    for name in kinds.values():
        shutil.rmtree(tmp_path / "out")
        (tmp_path / "out" / name).parent.mkdir(parents=True)
        (tmp_path / "out" / name).write_text("precious")
        assert f"{name} exists" in detect(*inputs, *ALL_FLAGS, status=2).stderr
        assert tree(tmp_path / "out") == {name: b"precious"}
    detect(*inputs, *ALL_FLAGS, "--overwrite")
    assert tree(tmp_path / "out").keys() == ours.keys()
    assert b"precious" not in tree(tmp_path / "out").values()


def test_our_own_files_are_replaced_and_keep_their_permissions(detect, inputs, tmp_path):
    detect(*inputs, *ALL_FLAGS)
    paths = [tmp_path / "out" / name for name in tree(tmp_path / "out")]
    for path in paths:
        path.chmod(0o640)
        os.utime(path, (0, 0))
    detect(*inputs, *ALL_FLAGS)
    assert len(tree(tmp_path / "out")) == len(paths)
    assert {(path.stat().st_mode & 0o777, path.stat().st_mtime > 0) for path in paths} == {(0o640, True)}


def test_copies_are_known_where_the_format_has_room(detect, inputs, tmp_path):
    flags = [
        word for flag in ("--json", "--csv", "--coco", "--output", "--trace") for word in (flag, ALL_OUTPUTS[flag])
    ]
    detect(*inputs, *flags)
    (tmp_path / "out").rename(tmp_path / "first")
    shutil.copytree(tmp_path / "first", tmp_path / "out", copy_function=shutil.copyfile)
    detect(*inputs, *flags)


@pytest.mark.parametrize("name", ["labels/a.txt", "a.json", "drawn/a.jpg"])
def test_a_file_that_somebody_has_corrected_is_theirs(detect, inputs, tmp_path, name):
    detect(*inputs, *ALL_FLAGS)
    with (tmp_path / "out" / name).open("ab") as file:
        file.write(b"0 0.5 0.5 0.1 0.1\n")
    with contextlib.suppress(OSError):
        if os.listxattr(tmp_path / "out" / name) or name.endswith(".txt"):
            assert name in detect(*inputs, *ALL_FLAGS, status=2).stderr
            return
    pytest.skip("needs a file system with extended attributes")


def test_without_extended_attributes(detect, inputs, tmp_path, build_dir):
    env = {"LD_PRELOAD": str(build_dir / "libno_attributes.so")}
    detect(*inputs, *ALL_FLAGS, env=env)
    detect(*inputs, *ALL_FLAGS, env=env)
    (tmp_path / "out/labels/a.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    detect(*inputs, *ALL_FLAGS, env=env, status=2)


def test_the_usual_slips(detect, saccade, inputs, tmp_path, detector):
    picture(tmp_path / "other/a.jpg", 10)
    shutil.copy(tmp_path / "v.y4m", tmp_path / "v.mp4")
    shutil.copy(detector, tmp_path / "b.onnx")
    (tmp_path / "labels.txt").write_text("person\ncar\n")
    os.link(tmp_path / "v.y4m", tmp_path / "link.json")
    before = tree(tmp_path)
    detect("--output", "g/a.jpg", "g/b.png", status=2)
    detect("v.y4m", "--output", ".", status=2)
    detect("g", "--output", "other", status=2)
    detect("g", "--labels", "labels.txt", "--json", "labels.txt", status=2)
    saccade("build", detector, "-o", "b.onnx", "--device", "cpu", cwd=tmp_path, status=2)
    # An input is safe even from --overwrite.
    detect("g", "--labels", "labels.txt", "--json", "labels.txt", "--overwrite", status=2)
    detect("v.y4m", "--json", "link.json", "--overwrite", status=2)
    with (tmp_path / "link.json").open() as video:
        detect("-", "--json", "link.json", "--overwrite", stdin=video, status=2)
    assert tree(tmp_path) == before


def test_a_log_that_the_shell_has_opened_is_added_to(build_dir, tmp_path, detector):
    (tmp_path / "log").write_text("earlier\n")
    command = [build_dir / "saccade", "detect", picture(tmp_path / "a.png"), "--model", detector, "--device", "cpu"]
    with (tmp_path / "log").open("a") as log:
        subprocess.run([*command, "--json", "/dev/stdout"], stdout=log, check=True)
    assert (tmp_path / "log").read_text().startswith('earlier\n{"source":')


def test_engines_and_tensors_are_ours_too(saccade, tmp_path, detector):
    np.save(tmp_path / "x.npy", np.zeros((1, 3, 32, 32), np.float32))
    for _ in range(2):
        saccade("build", detector, "-o", "a.engine", "--device", "cpu", cwd=tmp_path)
        saccade("run", detector, "--input", "x.npy", "--output-dir", ".", "--device", "cpu", cwd=tmp_path)
    np.save(tmp_path / "found.npy", [1])
    saccade("run", detector, "--input", "x.npy", "--output-dir", ".", "--device", "cpu", cwd=tmp_path, status=2)


def test_killed_runs_leave_the_last_whole_json(detect, build_dir, tmp_path, detector):
    detect(walk(tmp_path / "v.y4m", [(20, 20)] * 30), "--json", "a.json", "--output", "a.mp4", "--mot", "a.txt")
    whole = tree(tmp_path)
    for frames in 3, 4, 5:
        flags = (
            "--json",
            "a.json",
            "--output",
            "a.mp4",
            "--mot",
            "a.txt",
            "--csv",
            "-",
            "--score",
            "0.01",
            "--device",
            "cpu",
        )
        command = [build_dir / "saccade", "detect", "-", "--model", detector, *flags]
        with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdin.write((tmp_path / walk(tmp_path / "short.y4m", [(20, 20)] * 2 * frames)).read_bytes())
            process.stdin.flush()
            while not process.stdout.readline().startswith(b'"\'-",%d,' % frames):
                assert process.poll() is None
            assert len(lines_of(tmp_path / "a.json")) >= frames, "a reader follows the new file"
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert (tmp_path / "a.json.previous").read_bytes() == whole["a.json"]
    assert (tmp_path / "a.mp4").read_bytes() == whole["a.mp4"]
    detect("v.y4m", "--json", "a.json", "--mot", "a.txt")
    assert not list(tmp_path.glob("*.previous*"))


def test_a_run_that_fails_keeps_what_was_there(detect, tmp_path):
    flags = "v.y4m", "--json", "a.json", "--output", "a.mp4", "--coco", "coco.json"
    walk(tmp_path / "v.y4m", [(20, 20)] * 30)
    detect(*flags)
    whole = tree(tmp_path)
    said = detect(*flags, "missing.jpg", status=1).stderr
    assert "a.json.previous" in said
    assert [(tmp_path / f"{name}.previous").read_bytes() for name in ("a.json", "coco.json")] == [
        whole["a.json"],
        whole["coco.json"],
    ]
    detect(*flags)
    assert tree(tmp_path).keys() == whole.keys()
    os.truncate(tmp_path / "v.y4m", 10_000)
    with (tmp_path / "v.y4m").open("ab") as video:
        video.write(b"damage" * 2000)
    detect(*flags, status=1)
    assert (tmp_path / "a.mp4.previous").read_bytes() == whole["a.mp4"]


def test_a_size_limit_leaves_no_scratch_file(saccade, tmp_path, detector):
    before = tree(tmp_path)
    result = saccade(
        "build", detector, "-o", "a.engine", "--device", "cpu", cwd=tmp_path, preexec_fn=size_limit(200), status=1
    )
    assert "a.engine" in result.stderr
    assert tree(tmp_path) == before
