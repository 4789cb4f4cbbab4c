"""The jobs under examples/, as they stand, and the C++ Stream."""

import json
import os
import subprocess

from folders import ROOT
from media.stream_servers import mock_camera
from pipeline.scenes import lines_of, picture, square_detector, tree, walk


def script_env(build_dir, model):
    return os.environ | {"PATH": f"{build_dir}{os.pathsep}{os.environ['PATH']}", "MODEL": str(model)}


def run_script(name, build_dir, folder, model, *arguments):
    env = script_env(build_dir, model)
    subprocess.run([ROOT / "examples" / name, *arguments, "--device", "cpu"], cwd=folder, env=env, check=True)


def test_count(build_dir, tmp_path):
    video = walk(tmp_path / "a.y4m", [(160, y) for y in range(130, 330, 20)], (640, 480))
    for number in range(16):
        os.link(tmp_path / video, tmp_path / f"{number}.y4m")
    (tmp_path / "cameras.txt").write_text("".join(f"{number}.y4m\n" for number in range(16)))
    run_script("count.sh", build_dir, tmp_path, square_detector(tmp_path / "m.onnx"), "cameras.txt")
    last = {line["source"]: line["counts"] for line in lines_of(tmp_path / "counts.json")}
    assert list(last.values()) == [{"door": {"in": 0, "out": 1}, "queue": {"inside": 1}}] * 16


def test_label(build_dir, tmp_path, detector):
    picture(tmp_path / "set/images/train/a.jpg")
    run_script("label.sh", build_dir, tmp_path, detector, "set")
    assert sorted(tree(tmp_path / "set")) == [
        "coco.json",
        "crops/car/train/a_2.jpg",
        "crops/person/train/a_1.jpg",
        "images/train/a.jpg",
        "labels/names.yaml",
        "labels/train/a.txt",
        "objects.csv",
    ]


def test_serve(build_dir, tmp_path, detector):
    command = [ROOT / "examples/serve.sh", "--port", "0", "--device", "cpu"]
    with subprocess.Popen(command, env=script_env(build_dir, detector), stdout=subprocess.PIPE, text=True) as server:
        try:
            url = f"{server.stdout.readline().strip()}/v2/models/detector/infer?score=0.1"
            curl = ["curl", "-sf", "--noproxy", "*", "--data-binary", f"@{picture(tmp_path / 'a.jpg')}", url]
            reply = json.loads(subprocess.check_output(curl))
        finally:
            server.terminate()
    assert ([found["label"] for found in reply["objects"]], server.returncode) == (["person"], 0)


def test_camera(run_program, build_dir, tmp_path):
    model = square_detector(tmp_path / "m.onnx")
    video = walk(tmp_path / "a.y4m", [(30, 20), (30, 22)])
    printed = run_program("example_camera", video, model, cwd=tmp_path).stdout.replace(",", "")
    assert [(words[0], words[2], round(float(words[5]))) for words in map(str.split, printed.splitlines())] == [
        ("0", "#1", 8),
        ("0.04", "#1", 10),
    ]
    assert "gone.mp4" in run_program("example_camera", "gone.mp4", model, status=1).stderr


def test_camera_runs_until_it_is_stopped(build_dir, detector):
    command = [build_dir / "example_camera", "/dev/zero", detector]
    with subprocess.Popen(command, env=os.environ | mock_camera(build_dir), stdout=subprocess.PIPE) as process:
        lines = [process.stdout.readline() for _ in range(3)]
        process.terminate()
    assert all(b" s: #" in line for line in lines)


def test_the_stream_and_the_batcher(run_program, tmp_path, device):
    walk(tmp_path / "a.y4m", [(30, y) for y in range(14, 46)])
    walk(tmp_path / "long.y4m", [(30, 20)] * 500)
    walk(tmp_path / "large.y4m", [(700, 500)] * 30, (1480, 1110))
    picture(tmp_path / "a.png", 0, (64, 48))
    square_detector(tmp_path / "m.onnx")
    run_program("stream_checks", cwd=tmp_path, env=device.env | {"DEVICE": device.name})
