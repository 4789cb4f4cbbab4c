"""saccade.ray on clusters that the tests start, on loopback."""

import contextlib
import importlib.util
import ipaddress
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import local_ray
import saccade
import small_models
from poses import COCO18_FIELDS, COCO18_FIGURE, ideal_maps
from task_models import answering

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs Ray: run `make ray-test`")

LONG = 3000


@contextlib.contextmanager
def cluster(folder, gpus, env):
    with local_ray.settings(folder, env):
        importlib.import_module("saccade.ray")
        with pytest.raises(saccade.Error, match=r"call ray\.init"):
            saccade.ray.apply(saccade.Detector, folder)
    with local_ray.cluster(folder, env, num_cpus=2, num_gpus=gpus, object_store_memory=100 << 20) as ray:
        yield ray
        assert all(address.is_loopback for address in addresses_in_use())


def psutil():
    """Ray brings it along."""
    return sys.modules["psutil"]


def processes():
    return psutil().Process().children(recursive=True)


def addresses_in_use():
    hosts = set()
    for process in processes():
        with contextlib.suppress(psutil().NoSuchProcess):
            hosts |= {end.ip for socket in process.net_connections() for end in (socket.laddr, socket.raddr) if end}
    assert hosts
    return [ipaddress.ip_address(host.removeprefix("::ffff:")) for host in hosts]


def level_of(frame):
    return 100 + frame * 7 % 130


def write_video(path, frames):
    """Uncompressed, so that its levels are exact."""
    pictures = np.full((frames, 48, 32), 128, np.uint8)
    pictures[:, :32] = level_of(np.arange(frames))[:, None, None]
    command = shlex.split("ffmpeg -v error -f rawvideo -pix_fmt yuv420p -s 32x32 -r 25 -i - -c copy")
    subprocess.run([*command, path], input=pictures.tobytes(), check=True)
    return path


def detector_that_dies(tombstone):
    """It kills its actor halfway through a long video, once."""

    class Mortal(saccade.Detector):
        @contextlib.contextmanager
        def stream(self, *arguments, **options):
            with super().stream(*arguments, **options) as frames:
                yield map(self.survived, frames)

        def survived(self, frame):
            if frame.number == LONG // 2 and not tombstone.exists():
                tombstone.touch()
                signal.raise_signal(signal.SIGKILL)
            return frame

    return Mortal


def rows_in(folder):
    import pyarrow.parquet

    return pyarrow.parquet.read_table(folder).to_pylist()


def test_a_killed_actor_loses_and_doubles_no_row(tmp_path):
    model = small_models.brightness_detector(tmp_path / "detector.onnx")
    media = tmp_path / "media"
    (media / "deeper").mkdir(parents=True)
    long, short = write_video(media / "long.avi", LONG), write_video(media / "deeper/short.avi", 20)
    (media / "cut.avi").write_bytes(short.read_bytes()[:-16000])
    for number in range(20):
        Image.new("L", (64, 32), 10 * number).save(media / f"{number}.png")
    Image.new("L", (64, 32)).save(media / os.fsdecode(b"latin-\xe5.png"))
    Image.new("L", (64, 32)).save(media / "other.webp")
    (media / "bad.jpg").write_text("no picture")
    (media / "notes.txt").write_text("passed over")
    os.mkfifo(media / "pipe.jpg")
    inputs = [media, short, tmp_path / "absent.mp4", tmp_path / "absent.jpg"]

    with cluster(tmp_path, 0, {}):
        saccade.ray.run(detector_that_dies(tmp_path / "died"), inputs, tmp_path / "out", model=model, score=0.3)
        assert (tmp_path / "died").exists()
        saccade.ray.run(saccade.Detector, short, tmp_path / "tracked", model=model, track=True, classes=["person"])

        for arguments, cause in [
            ({"output": tmp_path / "out"}, "already exists"),
            ({"device": "cuda"}, "has no GPU"),
            ({"device": "cuda:1"}, "Ray gives each actor its GPU"),
            ({"inputs": tmp_path / "absent"}, "there is no file .*absent"),
            ({"inputs": tmp_path / "out"}, "no pictures or videos"),
        ]:
            with pytest.raises(saccade.Error, match=cause):
                saccade.ray.run(saccade.Detector, **{"inputs": media, "output": tmp_path / "new", **arguments})

    tracked = [[(found["id"], found["label"]) for found in row["objects"]] for row in rows_in(tmp_path / "tracked")]
    assert tracked == [[(1, "person")]] * 20

    rows = rows_in(tmp_path / "out")
    errors = {os.path.basename(row["path"]): row["error"] for row in rows if row["error"]}
    assert sorted(errors) == ["absent.jpg", "absent.mp4", "bad.jpg", "cut.avi", "pipe.jpg"]
    assert all(name in text for name, text in errors.items())
    found = sorted((os.path.basename(row["path"]), row["frame"]) for row in rows if not row["error"])
    cut = sum(name == "cut.avi" for name, _ in found)
    counts = {"long.avi": LONG, "short.avi": 20, "cut.avi": cut, "latin-\ufffd.png": 1, "other.webp": 1}
    counts |= {f"{number}.png": 1 for number in range(20)}
    assert found == sorted((name, frame) for name, count in counts.items() for frame in range(count))
    assert 9 <= cut <= 10 and len(rows) == len(found) + len(errors)

    for row in rows:
        if row["path"] == str(long):
            assert (row["time"], row["width"], row["height"]) == (pytest.approx(row["frame"] / 25), 32, 32)
            assert row["objects"][0]["score"] == pytest.approx((level_of(row["frame"]) - 16) / 219, abs=0.005)
    objects = {os.path.basename(row["path"]): row["objects"] for row in rows}
    assert objects["6.png"] == []
    assert objects["14.png"] == [
        {
            "class": 0,
            "label": "person",
            "score": pytest.approx(140 / 255, abs=1e-4),
            "box": pytest.approx([0, 0, 32, 16], abs=1e-3),
        }
    ]


def test_clips_in_one_stream_give_the_rows_that_each_gives_alone(tmp_path):
    model = small_models.brightness_detector(tmp_path / "detector.onnx")
    clips = [write_video(tmp_path / f"{frames}.avi", frames) for frames in range(20, 39)]
    (tmp_path / "cut.avi").write_bytes(clips[0].read_bytes()[:-16000])
    clips = [*clips[:3], clips[0], *clips[3:], tmp_path / "cut.avi"]
    files = [
        {"key": key, "path": str(clip), "bytes": clip.read_bytes() if key in (1, 2, 18) else None}
        for key, clip in enumerate(clips)
    ]

    with cluster(tmp_path, 0, {}) as ray:
        together, alone = (
            saccade.ray.apply(
                saccade.Detector, ray.data.from_items(files, override_num_blocks=blocks), model=model, track=True
            ).take_all()
            for blocks in (1, len(files))
        )

    assert together == sorted(alone, key=lambda row: row["key"])
    assert [row["key"] for row in together if row["error"]] == [len(clips) - 1]
    assert sum(row["key"] < len(clips) - 1 for row in together) == sum(int(clip.stem) for clip in clips[:-1])


def test_data_sets_on_gpu_actors(tmp_path, cuda_env):
    model = small_models.colour_classifier(tmp_path / "classifier.onnx")
    own = onnx.load(model)
    own.doc_string = "No other test has put this one in the cache."
    onnx.save(own, model)
    (tmp_path / "pictures").mkdir()
    for width, colour in enumerate(["red", "blue"], 10):
        Image.new("RGB", (width, 6), colour).save(tmp_path / f"pictures/{colour}.png")
    video = write_video(tmp_path / "video.avi", 3).read_bytes()
    files = [
        {"key": 1, "path": "far/video.avi", "bytes": video, "image": None},
        {"key": 2, "path": "far/bad.png", "bytes": b"no", "image": None},
        {"key": 3, "path": "far/text.png", "bytes": None, "image": 5},
    ]

    figure = COCO18_FIGURE + 3
    maps = dict(zip("ab", (one[None] for one in ideal_maps(figure[None], COCO18_FIELDS, 28, 28)), strict=True))
    pose = answering(tmp_path / "pose.onnx", maps, (1, 3, 224, 224))
    Image.new("RGB", (224, 224)).save(tmp_path / "person.png")

    with cluster(tmp_path, 1, cuda_env) as ray:
        saccade.ray.run(saccade.Pose, tmp_path / "person.png", tmp_path / "people", model=pose, device="cpu")
        cache = Path(os.environ["SACCADE_CACHE"])
        cached = set(cache.glob("engines/*"))
        pictures = ray.data.read_images(str(tmp_path / "pictures"), include_paths=True, override_num_blocks=1)
        results = saccade.ray.apply(saccade.Classifier, pictures, model=model).take_all()
        # Only an engine that was built for a GPU is cached.
        assert set(cache.glob("engines/*")) - cached
        saccade.ray.run(saccade.Classifier, ray.data.from_items(files), tmp_path / "out", model=model)

        with pytest.raises(Exception, match=r"absent\.onnx"):
            saccade.ray.run(saccade.Classifier, tmp_path / "pictures", tmp_path / "failed/out", model="absent.onnx")
        assert not any((tmp_path / "failed").iterdir())

    [person] = rows_in(tmp_path / "people")[0]["people"]
    np.testing.assert_allclose(np.array(person["keypoints"])[:, :2], figure * 8 - 0.5, atol=1)
    found = {os.path.basename(row["path"]): (row["width"], row["classes"][0]["class"]) for row in results}
    assert found == {"red.png": (10, 0), "blue.png": (11, 2)} and "image" not in results[0]
    rows = sorted(rows_in(tmp_path / "out"), key=lambda row: (row["key"], row["frame"]))
    assert [(row["key"], row["frame"]) for row in rows] == [(1, 0), (1, 1), (1, 2), (2, None), (3, None)]
    assert "far/bad.png" in rows[-2]["error"] and "far/text.png" in rows[-1]["error"]


def test_every_column_and_a_gpu_that_saccade_cannot_use(tmp_path, shared):
    """Ray is told of a GPU that the driver does not offer."""
    options = {"model": shared / "models/yolov8n_seg_320.onnx", "embedder": shared / "models/osnet_x0_25.onnx"}
    Image.new("RGB", (50, 70)).save(tmp_path / "empty.png")
    Image.open(shared / "data/media/tennis.jpg").resize((300, 250)).save(tmp_path / "small.png")
    files = [shared / "data/media/tennis.jpg", tmp_path / "empty.png", tmp_path / "absent.png", tmp_path / "small.png"]
    with cluster(tmp_path, 1, {"CUDA_VISIBLE_DEVICES": "99"}) as ray:
        block = ray.data.from_items([{"path": str(file)} for file in files], override_num_blocks=1)
        saccade.ray.run(saccade.Detector, block, tmp_path / "out", **options)
    first, empty, absent, last = rows_in(tmp_path / "out")
    assert (empty["objects"], empty["width"], absent["objects"]) == ([], 50, None)
    assert "absent.png: No such file" in absent["error"]
    detector = saccade.Detector(device="cpu", **options)
    for row in first, last:
        expected = detector(row["path"])
        assert list(row["objects"][0]) == ["class", "label", "score", "box", "mask", "embedding"]
        assert [found["mask"] for found in row["objects"]] == expected.encoded_masks
        np.testing.assert_allclose([found["embedding"] for found in row["objects"]], expected.embeddings, atol=1e-4)
