"""Batches, streams, tracking and counting from Python, and the programs under examples/."""

import ast
import csv
import io
import json
import os
import runpy
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from squares import DOWN, UP, box, png, square

import frameworks
import saccade
from media.stream_servers import motion_jpeg, serving
from stage_models import colour_finder, mean_colour

EXAMPLES = Path(__file__).parents[2] / "examples"
DOOR = {"door": [(0, 200), (640, 200)]}


@pytest.fixture(params=["numpy", *frameworks.CUDA])
def framework(request):
    return frameworks.framework_named(request.param)


def test_on_the_emulator(run_program, emulator_env):
    frameworks.rerun_on_emulator(run_program, emulator_env, __file__)


@pytest.mark.parametrize("count", [0, 3, 41])
def test_a_batch_of_every_kind_of_picture(square_model, framework, tmp_path, count):
    def file(picture):
        (path := tmp_path / f"{len(os.listdir(tmp_path))}.jpg").touch()
        Image.fromarray(picture).save(path, quality=98)
        return path

    detector = saccade.Detector(square_model, framework.device, precision="fp32")
    for kinds in [framework.array_of], [framework.array_of, png, Image.fromarray, file]:
        results = detector.batch(kinds[k % len(kinds)](square(10 * k, 100)) for k in range(count))
        assert [objects.boxes.tolist() for objects in results] == [
            [pytest.approx(box(10 * k, 100), abs=1)] for k in range(count)
        ]


def test_the_tiles_of_several_pictures_share_a_batch(framework, tmp_path):
    colours = [(255, 0, 0), (0, 255, 0)]
    options = {"precision": "fp32", "tile": 64, "embedder": mean_colour(tmp_path / "embedder.onnx")}
    detector = saccade.Detector(colour_finder(tmp_path / "m.onnx", colours, 64), framework.device, **options)
    # The fourth has more tiles than a batch holds.
    pictures = [np.zeros((*size, 3), np.uint8) for size in [(64, 64), (64, 116), (116, 64), (400, 240), (64, 116)]]
    boxes = [(4 * k, len(picture) - 24, 4 * k + 20, len(picture) - 4) for k, picture in enumerate(pictures)]
    for k, (left, top, right, bottom) in enumerate(boxes):
        pictures[k][top:bottom, left:right] = colours[k % 2]
    for k, objects in enumerate(detector.batch(pictures)):
        np.testing.assert_allclose(objects.boxes, [boxes[k]], atol=2)
        np.testing.assert_allclose(objects.embeddings, [np.divide(colours[k % 2], 255)], atol=0.01)


def test_a_batch_names_its_bad_picture(detector, tmp_path):
    with pytest.raises(saccade.Error, match=r"absent\.jpg"):
        detector.batch([square(0, 0), tmp_path / "absent.jpg"])
    with pytest.raises(saccade.Error, match="the picture"):
        detector(b"no picture")
    with pytest.raises(TypeError, match="a list of pictures"):
        detector.batch(square(0, 0))
    assert len(detector.batch(np.stack([square(0, 0)] * 2))) == 2


def test_each_call_has_its_own_thresholds(square_model, framework):
    detector = saccade.Detector(square_model, framework.device, precision="fp32")
    dim = square(100, 100, level=51)
    scores = [0.1, None, np.float32(0.15), 0.3] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda score: len(detector(dim, score=score)), scores)) == [1, 0, 1, 0] * 4
    assert [len(objects) for objects in detector.batch([dim, dim], score=0.1)] == [1, 1]
    with pytest.raises(TypeError, match="scroe"):
        detector(dim, scroe=0.1)
    with pytest.raises(saccade.Error, match="score"):
        detector(dim, score=float("nan"))


def test_a_stream_tracks_counts_and_writes(square_model, framework, walks, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/a.png").write_bytes(png(square(300, 300)))
    detector = saccade.Detector(square_model, framework.device, precision="fp32")
    exports = {"json": tmp_path / "all.json"}
    frames = list(detector.stream([*walks, tmp_path / "photos"], track=True, lines=DOOR, exports=exports))

    for source, left, tops, counts in zip(walks, (100, 400), (UP, DOWN), ((1, 0), (0, 1)), strict=True):
        own = [frame for frame in frames if frame.source == source]
        assert [(frame.number, frame.time) for frame in own] == [(k, pytest.approx(k / 10)) for k in range(len(tops))]
        np.testing.assert_allclose([frame.results.boxes for frame in own], [[box(left, top)] for top in tops], atol=1)
        assert {frame.results[0].id for frame in own} == {1}
        assert own[0].counts == {"door": {"in": 0, "out": 0}}
        assert own[-1].counts == {"door": dict(zip(["in", "out"], counts, strict=True))}
        np.testing.assert_allclose(own[3].image, square(left, tops[3]), atol=2)
    (photo,) = (frame for frame in frames if frame.source.endswith("a.png"))
    np.testing.assert_array_equal(photo.image, square(300, 300))
    assert len(exports["json"].read_text().splitlines()) == len(frames)

    with saccade.VideoWriter(tmp_path / "drawn.mp4", like=walks[1]) as out:
        for frame in own:
            out.write(frame, frame.results, zones=frame.counts)
    drawn = list(saccade.Video(tmp_path / "drawn.mp4"))
    assert [frame.time for frame in drawn] == pytest.approx([frame.time for frame in own])
    expected = np.int16(own[-1].results.draw(zones=own[-1].counts))
    assert np.abs(drawn[-1].rgb() - expected).mean() < np.abs(drawn[-1].rgb() - np.int16(own[-1].image)).mean()


def test_a_failed_source_raises_after_the_others(detector, walks, tmp_path):
    (tmp_path / "bad.mp4").write_text("no video")
    numbers = []
    with pytest.raises(saccade.Error, match=r"bad\.mp4"):
        numbers.extend(frame.number for frame in detector.stream([tmp_path / "bad.mp4", walks[0]]))
    assert numbers == list(range(len(UP)))


def test_files_do_not_keep_a_camera_from_a_slow_loop(detector, walks, tmp_path):
    files = [tmp_path / f"{number}.mp4" for number in range(8)]
    for file in files:
        file.hardlink_to(walks[0])
    Image.fromarray(square(10, 100)).save(jpeg := io.BytesIO(), "jpeg")
    sources = []
    with (
        serving(motion_jpeg(jpeg.getvalue(), 6000, 0.01)) as address,
        detector.stream([*files, f"http://{address}/"]) as stream,
    ):
        while sum(source.endswith(".mp4") for source in sources) < len(files) * len(UP):
            sources.append(next(stream).source)
            time.sleep(0.005)
    assert f"http://{address}/" in sources[len(sources) // 2 : -30]


def test_a_stream_may_be_left_early(detector, walks, tmp_path):
    with detector.stream(walks, exports={"coco": tmp_path / "coco.json"}) as stream:
        frame = next(stream)
    assert list(stream) == []
    assert json.loads((tmp_path / "coco.json").read_text())["images"]
    next(detector.stream(walks))
    assert frame.image.any()


def test_tracking_and_counting_another_detectors_boxes():
    tracker, zones = (
        saccade.Tracker(),
        saccade.Zones(DOOR, {"queue": np.array([(0, 0), (320, 0), (320, 200), (0, 200)])}),
    )
    for k, (up, down) in enumerate(zip(UP, DOWN, strict=True)):
        order = slice(None, None, (-1) ** k)
        objects = tracker.update(saccade.Objects(boxes=[box(100, up), box(400, down)][order]), k / 10)
        assert objects.ids[order].tolist() == [1, 2]
        zones.update(objects)
    assert zones.counts == {"door": {"in": 1, "out": 1}, "queue": {"inside": 1}}
    black = square(0, 0, level=0)
    assert objects.draw(black, zones=zones)[200, 600].any() and not objects.draw(black)[200, 600].any()
    with pytest.raises(saccade.Error, match="list of points"):
        saccade.Zones({"door": (0, 200, 640, 200)})
    with pytest.raises(TypeError, match="Objects or People"):
        tracker.update([box(0, 0)])


@pytest.fixture
def example(run_program, build_dir):
    def run(name, *arguments):
        # On the CPU even where there is a GPU, so that the examples need no option for the device.
        env = {"PYTHONPATH": str(build_dir / "python"), "CUDA_VISIBLE_DEVICES": ""}
        return run_program(sys.executable, EXAMPLES / name, *arguments, env=env).stdout

    return run


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_an_example_is_short(path):
    assert len([line for line in path.read_text().splitlines()[1:] if line]) <= 15


def test_counting_people(example, square_model, walks):
    last = dict(line.split(" ", 2)[::2] for line in example("count_people.py", square_model, *walks).splitlines())
    assert [ast.literal_eval(last[source]) for source in walks] == [
        {"door": {"in": 1, "out": 0}, "queue": {"inside": 0}},
        {"door": {"in": 0, "out": 1}, "queue": {"inside": 0}},
    ]


def test_labelling_a_folder(example, square_model, tmp_path):
    for name, left in ("a/1.png", 40), ("b/1.png", 280):
        (tmp_path / "photos" / name).parent.mkdir(parents=True)
        (tmp_path / "photos" / name).write_bytes(png(square(left, 200)))
    arguments = "label_folder.py", square_model, tmp_path / "photos", tmp_path / "set"
    assert [example(*arguments) for _ in range(2)] == ["{'person': 2}\n", "{}\n"]
    labels = [np.loadtxt(path) for path in sorted((tmp_path / "set/labels").rglob("1.txt"))]
    np.testing.assert_allclose(labels, [[0, x, 0.5, 1 / 8, 1 / 6] for x in (1 / 8, 1 / 2)], atol=0.003)
    assert len(json.loads((tmp_path / "set/coco.json").read_text())["annotations"]) == 2


def test_a_web_back_end(square_model, monkeypatch):
    monkeypatch.setenv("MODEL", str(square_model))
    application = runpy.run_path(str(EXAMPLES / "web_back_end.py"))["application"]

    def post(body, query=""):
        statuses = []
        request = {"QUERY_STRING": query, "CONTENT_LENGTH": str(len(body)), "wsgi.input": io.BytesIO(body)}
        (answer,) = application(request, lambda status, _: statuses.append(status[:3]))
        return *statuses, json.loads(answer)

    picture = png(square(100, 200, level=128))
    status, (found,) = post(picture)
    assert (status, found["label"], found["box"]) == ("200", "person", pytest.approx(box(100, 200), abs=2))
    assert post(picture, "score=0.6") == ("200", [])
    assert post(b"")[0] == post(picture, "score=high")[0] == "400"


def test_joint_angles(example, shared, tmp_path):
    clip = tmp_path / "clip.mp4"
    with saccade.Video(shared / "data/media/one_person.mp4") as video, saccade.VideoWriter(clip, like=video) as out:
        video.seek(40)
        for _ in range(12):
            out.write(next(video))
    model = shared / "models/tinypose_256x192.onnx"
    rows = list(csv.DictReader(example("joint_angles.py", clip, tmp_path / "drawn.mp4", model).splitlines()))
    assert [(row["frame"], row["id"]) for row in rows] == [(str(number), "1") for number in range(12)]
    knees = np.array([[row["left_knee"], row["right_knee"]] for row in rows], float)
    assert np.isfinite(knees).mean() > 0.8 and 120 < np.nanmedian(knees) <= 180
    assert len(saccade.Video(tmp_path / "drawn.mp4")) == 12
