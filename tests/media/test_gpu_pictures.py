"""nvJPEG against software decoding. Without a GPU, the emulator's stand-in decodes."""

import json
import random

import cv2
import numpy as np
import pytest
from PIL import Image
from test_pictures import JPEG, PHOTO, PNG, PROGRESSIVE, encoded, exif, pillow_pixels, zeroed_jpegs

import small_models

TURNED = {f"turned {code}": encoded("JPEG", exif=exif(code)) for code in range(1, 9)}


@pytest.fixture
def read_all(run_program, tmp_path):
    """Checks the pixels against Pillow's. Gives the files that came to lie on the GPU, and the lines said."""

    def run(files, env, threads=4, gpu=0):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        result = run_program("reader_driver", gpu, threads, tmp_path, *files, env=env, cwd=tmp_path)
        report = json.loads(result.stdout)
        on_gpu = [name for name, count in zip(files, report["on_gpu"], strict=True) if count]
        for name in (name for name, count in zip(files, report["frames"], strict=True) if count):
            error = np.abs(np.asarray(Image.open(tmp_path / f"{name}.png"), int) - pillow_pixels(files[name]))
            # The engines round, and fill in chroma, in their own way.
            assert error.mean() <= (3 if name in on_gpu else 0), name
        return on_gpu, result.stderr.splitlines()

    return run


def test_plain_files_come_out_upright_on_the_gpu(read_all, cuda_env):
    files = TURNED | {f"chroma {kind}": encoded("JPEG", subsampling=kind) for kind in (0, 1, 2)}
    files["grey"] = encoded("JPEG", PHOTO.convert("L"))
    files["restarts"] = encoded("JPEG", restart_marker_blocks=3)
    files["wide"] = encoded("JPEG", PHOTO.resize((1001, 333)), exif=exif(6))
    assert read_all(files, cuda_env) == (list(files), [])


def test_large_pictures_of_any_shape_among_small_ones(read_all, cuda_env):
    sizes = (64, 48), (1500, 1000), (16000, 90), (90, 16000), (4032, 3024), (80, 60)
    files = {f"{width}x{height}": encoded("JPEG", PHOTO.resize((width, height))) for width, height in sizes}
    assert read_all(files, cuda_env) == (list(files), [])


def test_software_decodes_the_rest_without_a_word(read_all, cuda_env):
    chroma_411 = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411
    files = {
        "plain": JPEG,
        "progressive": PROGRESSIVE,
        "png": PNG,
        "inks": encoded("JPEG", PHOTO.convert("CMYK")),
        "rgb": encoded("JPEG", keep_rgb=True, subsampling=0),
        "4:1:1": cv2.imencode(".jpg", np.asarray(PHOTO), chroma_411)[1].tobytes(),
        "stray bytes": JPEG.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    }
    assert read_all(files, cuda_env) == (["plain"], [])


def test_damage_gives_the_errors_of_software(read_all, cuda_env):
    files = {"cut": JPEG[:-500], "gap": JPEG[:-900] + JPEG[-300:], "header": JPEG[:100], "text": b"words"}
    files |= zeroed_jpegs()
    on_gpu, errors = read_all(files, cuda_env, threads=1)
    assert (on_gpu, len(errors)) == ([], len(files))
    assert errors == read_all(files, {}, threads=1, gpu=-1)[1]


@pytest.mark.parametrize(
    ("failure", "decoded"),
    [
        ("nvjpegCreateEx:0", 0),
        ("nvjpegJpegStateCreate:0", 0),
        ("nvjpegDecodeBatchedInitialize:0", 0),
        ("nvjpegDecodeBatched:3", 3),
    ],
)
def test_a_failure_leaves_software(read_all, emulator_env, failure, decoded):
    on_gpu, (line,) = read_all(TURNED, emulator_env | {"SACCADE_EMULATOR_FAIL": failure}, threads=1 if decoded else 4)
    assert len(on_gpu) == decoded
    assert line.startswith("decoding JPEG in software: ")


def seeded_jpegs(rng, count):
    """A walker that starts amid flat or striped blocks may never fall in with the true codes."""
    for _ in range(count):
        pixels = np.array(PHOTO.resize((rng.choice([8, 9, 101, 400]), rng.choice([8, 17, 75, 300]))))
        if rng.random() < 0.4:
            pixels[rng.choice([0, len(pixels) // 3]) :] = rng.choice(
                [0, 128, np.arange(pixels.shape[1])[:, None] % 2 * 255]
            )
        yield encoded(
            "JPEG",
            Image.fromarray(pixels).convert(rng.choice(["L", "RGB", "RGB"])),
            quality=rng.choice([5, 50, 75, 95, 100]),
            subsampling=rng.randrange(3),
            optimize=rng.random() < 0.3,
            restart_marker_blocks=rng.choice([0, 0, 0, 1, 5, 200]),
        )


def test_the_engines_get_every_whole_file(run_program, emulator_env, tmp_path):
    for index, content in enumerate(seeded_jpegs(random.Random(0), 200)):
        (tmp_path / f"{index}.jpg").write_bytes(content)
    result = run_program("reader_driver", 0, 1, "", *sorted(tmp_path.iterdir()), env=emulator_env)
    assert json.loads(result.stdout)["on_gpu"] == [1] * 200


def test_the_engines_get_no_file_that_libjpeg_would_refuse(run_program, emulator_env, tmp_path):
    rng = random.Random(0)
    for index, original in enumerate(seeded_jpegs(rng, 600)):
        content = bytearray(original)
        content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        (tmp_path / f"{index}.jpg").write_bytes(content)
    files = sorted(tmp_path.iterdir())
    ours, theirs = (run_program("reader_driver", gpu, 1, "", *files, env=emulator_env) for gpu in (0, -1))
    assert ours.stderr == theirs.stderr != ""
    assert sum(json.loads(ours.stdout)["on_gpu"]) > len(files) / 3


def test_spare_cores_take_the_same_share_each_time(read_all, cuda_env):
    files = {f"{quality}": encoded("JPEG", quality=quality) for quality in range(60, 100)}
    on_gpu, _ = read_all(files, cuda_env, threads=32)
    assert 15 < len(on_gpu) < 36
    assert read_all(files, cuda_env, threads=32) == (on_gpu, [])


def test_a_gpu_without_engines_is_no_news(read_all, emulator_env):
    assert read_all(TURNED, emulator_env | {"SACCADE_EMULATOR_CAPABILITY": "86"}) == ([], [])


def test_a_folder_reaches_the_network_without_visiting_the_host(saccade, cuda_env, tmp_path):
    (tmp_path / "folder").mkdir()
    for index in range(40):
        photo = PHOTO.crop((index, 0, 101, 75 - index % 8))
        photo.save(tmp_path / f"folder/{index:02}.jpg", exif=exif(1 + index % 8), progressive=index % 5 == 0)
    model = small_models.colour_classifier(tmp_path / "model.onnx")

    def run(*flags):
        flags += "--model", model, "--device", "cuda", "--json", "-", "--trace", "trace.json"
        env = cuda_env | {"SACCADE_EMULATOR_RUN_TIMED": "1"}
        lines = list(map(json.loads, saccade("classify", "folder", *flags, env=env, cwd=tmp_path).stdout.splitlines()))
        scores = [sorted((each["class"], each["score"]) for each in line.pop("classes")) for line in lines]
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        return lines, scores, {event["name"] for event in events} & {"nvJPEG", "download"}

    (ours, our_scores, our_spans), (theirs, their_scores, their_spans) = run("--gpu-decoding"), run()
    assert (len(ours), ours, our_spans, their_spans) == (40, theirs, {"nvJPEG"}, set())
    np.testing.assert_allclose(our_scores, their_scores, atol=0.01)


@pytest.mark.parametrize(
    ("large_file", "size", "flags", "on_gpu"),
    [
        ("b.JPG", 512 << 20, [], True),
        ("b.JPG", 511 << 20, [], False),
        ("b.png", 512 << 20, [], False),
        ("b.JPG", 512 << 20, ["--software-decoding"], False),
    ],
)
def test_the_engines_start_for_512_mib_of_jpegs(saccade, cuda_env, tmp_path, large_file, size, flags, on_gpu):
    (tmp_path / "a.jpg").write_bytes(JPEG)
    # A hole, which is refused by its first bytes.
    with (tmp_path / large_file).open("wb") as file:
        file.truncate(size)
    model = small_models.colour_classifier(tmp_path / "model.onnx")
    flags = *flags, "--model", model, "--device", "cuda", "--trace", "trace.json"
    env = cuda_env | {"SACCADE_EMULATOR_RUN_TIMED": "1"}
    assert "a.jpg" in saccade("classify", "a.jpg", large_file, *flags, env=env, cwd=tmp_path, status=1).stdout
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any(event["name"] == "nvJPEG" for event in events) == on_gpu
