"""What `saccade build --calibration` takes, says and refuses."""

import json
import shutil

import cv2
import numpy as np
import onnx
import pytest
from cases import Maker
from float_networks import WIDTH, conv, convolutional, save_classifier, save_with_samples

import saccade as library


def picture(seed):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (3, 3, 3), np.uint8), (48, 32))


def folder_of(path, pictures):
    path.mkdir()
    for number, pixels in enumerate(pictures):
        cv2.imwrite(str(path / f"{number}.png"), pixels)
    return path


@pytest.fixture
def classifier(tmp_path):
    return save_classifier(tmp_path)


@pytest.fixture
def pictures(tmp_path):
    return folder_of(tmp_path / "pictures", map(picture, range(12)))


@pytest.fixture
def build(saccade, tmp_path):
    def run(model, source, *flags, **options):
        quantising = "--precision", "int8", "--calibration", source, "--device", "cpu"
        result = saccade("build", model, "-o", tmp_path / "model.engine", *quantising, *flags, **options)
        assert (tmp_path / "model.engine").exists() == (result.returncode == 0)
        return result

    return run


def test_pictures_are_fed_as_the_card_says(build, classifier, pictures, tmp_path):
    cv2.imwrite(str(pictures / "grey.png"), np.full((32, 48, 3), 90, np.uint8))
    shutil.copy(pictures / "0.png", pictures / "copy.png")
    (pictures / "notes.txt").write_text("no picture")
    result = build(classifier, pictures)
    assert "1 blank, 1 repeated" in result.stderr
    for text in ("for cpu in int8", "on 4 samples held out; calibrated on 8 others", "speed-up", "2 of 4 layers"):
        assert text in result.stdout
    exact, rounded = (library.Classifier(path, device="cpu") for path in (classifier, tmp_path / "model.engine"))
    for seed in range(20, 24):
        expected, found = ({row.label: row.score for row in task(picture(seed))} for task in (exact, rounded))
        best = max(expected, key=expected.get)
        assert found[best] == pytest.approx(expected[best], abs=0.03)


@pytest.mark.parametrize("in_folder", [False, True])
def test_a_video(build, classifier, tmp_path, in_folder):
    (tmp_path / "videos").mkdir()
    with library.VideoWriter(tmp_path / "videos/clip.avi") as video:
        for seed in range(15):
            video.write(picture(seed))
    report = json.loads(build(classifier, tmp_path / ("videos" if in_folder else "videos/clip.avi"), "--json").stdout)
    assert (report["calibration"]["calibration_samples"], report["calibration"]["held_out_samples"]) == (10, 5)


def test_too_few_blank_or_broken_pictures(build, classifier, pictures, tmp_path):
    refusal = lambda source: build(classifier, source, status=1).stderr  # noqa: E731
    assert "at least 8 different pictures" in refusal(folder_of(tmp_path / "few", map(picture, range(3))))
    blanks = (np.full((32, 48, 3), (level, 0, 200), np.uint8) for level in range(0, 200, 20))
    assert "has 0, besides 10 blank" in refusal(folder_of(tmp_path / "blank", blanks))
    assert "has 1, besides 9 repeated" in refusal(folder_of(tmp_path / "same", [picture(0)] * 10))
    assert "holds no pictures, videos or .npy files" in refusal(folder_of(tmp_path / "empty", []))
    assert "cannot read" in refusal(tmp_path / "absent")
    (pictures / "5.png").write_bytes((pictures / "5.png").read_bytes()[:200])
    assert "5.png" in refusal(pictures)


def test_arrays_for_several_inputs_of_dynamic_sizes(build, tmp_path):
    m = Maker()
    first, second = m.input(1, WIDTH, 4, 4), m.input(1, WIDTH, 1, 1)
    model = m.model(conv(m, m.Mul(first, second), WIDTH, 8))
    for axis in (0, 2, 3):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"size{axis}"
    onnx.save(model, tmp_path / "model.onnx")
    for name, shape in ((first, (WIDTH, 6, 5)), (second, (1, WIDTH, 1, 1))):
        (tmp_path / "arrays" / name).mkdir(parents=True)
        for number in range(9):
            np.save(tmp_path / "arrays" / name / f"{number}.npy", m.random.uniform(-1, 1, shape))
    build(tmp_path / "model.onnx", tmp_path / "arrays")
    assert library.Engine(tmp_path / "model.engine", "cpu").inputs[0].shape == (1, WIDTH, 6, 5)
    (tmp_path / "model.engine").unlink()
    (tmp_path / "arrays" / second / "3.npy").unlink()
    assert "needs a folder for each" in build(tmp_path / "model.onnx", tmp_path / "arrays", status=1).stderr


def test_bad_arrays_and_models(build, saccade, pictures, tmp_path):
    model, samples = save_with_samples(tmp_path, convolutional())
    assert "calibrate on .npy files, or write a card" in build(model, pictures, status=1).stderr
    saccade(
        "build", model, "-o", tmp_path / "q.onnx", "--precision", "int8", "--calibration", samples, "--device", "cpu"
    )
    assert "quantised already" in build(tmp_path / "q.onnx", samples, status=1).stderr
    good = np.load(samples)
    for bad, text in [
        (good[:, :, :8], "samples.npy holds [24,3,8,16], and input"),
        (np.where(good > 2, np.nan, good), "not finite"),
        (np.zeros_like(good), "24 blank"),
        (good.astype(np.uint8), "convert it as the model expects"),
    ]:
        np.save(samples, bad)
        assert text in build(model, samples, status=1).stderr
    m = Maker()
    model, samples = save_with_samples(tmp_path, m.model(conv(m, m.input(1, 3, 4, 4), 3, 8)))
    assert "no layer that would be faster" in build(model, samples, status=1).stderr


def test_nothing_is_quantised_unasked_and_no_file_is_lost(saccade, classifier, pictures, tmp_path):
    def refusal(output, *flags, status):
        return saccade("build", classifier, "-o", output, "--device", "cpu", *flags, status=status).stderr

    engine = tmp_path / "model.engine"
    assert "--calibration DIR" in refusal(engine, "--precision", "int8", status=1)
    assert "needs --precision int8 or fp8" in refusal(engine, "--calibration", pictures, status=2)
    assert "need --calibration" in refusal(engine, "--agreement", 0.9, status=2)
    flags = "--precision", "int8", "--calibration", pictures
    assert "below 1" in refusal(engine, *flags, "--agreement", 95, status=2)
    assert "takes whole pictures" in refusal(engine, *flags, "--detector", classifier, status=1)
    for kept in (classifier, pictures / "0.png"):
        before = kept.read_bytes()
        refusal(kept, *flags, "--overwrite", status=2)
        assert kept.read_bytes() == before
    assert not engine.exists()
    with pytest.raises(library.Error, match="not quantised to fp8"):
        library.Engine(classifier, "cpu", precision="fp8")


def test_python_tells_progress_and_may_cancel(classifier, pictures, tmp_path):
    def build(progress):
        options = {"precision": "int8", "calibration": pictures, "progress": progress}
        return library.build(classifier, tmp_path / "model.engine", "cpu", **options)

    def cancel(step, _done, _total):
        if step == "calibrating":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build(cancel)
    assert not (tmp_path / "model.engine").exists()
    steps = []
    report = build(lambda *step: steps.append(step))
    assert ("calibrating", 7, 8) in steps
    assert (report.device, report.precision, report.calibration.quantised_layers) == ("cpu", "int8", 2)
    assert library.build(classifier, tmp_path / "floats.engine", "cpu") == ("cpu", "fp32", 1, None)


def test_a_detector_that_finds_nothing_cannot_be_measured(build, pictures, tmp_path):
    m = Maker()
    features = m.GlobalAveragePool(conv(m, m.Relu(conv(m, m.input(1, 3, 32, 32), 3, WIDTH)), WIDTH, 60))
    rows = np.tile(np.float32([4, 4, 20, 20, 0.01, 0]), (1, 10, 1))
    found = m.Add(m.Mul(m.Tanh(m.Reshape(features, [1, 10, 6])), np.float32([2, 2, 2, 2, 0.01, 0])), rows)
    onnx.save(m.model(found), tmp_path / "detector.onnx")
    (tmp_path / "detector.json").write_text('{"family": "end-to-end", "scale": "1/255", "labels": ["thing"]}')
    assert "finds next to nothing" in build(tmp_path / "detector.onnx", pictures, status=1).stderr
    assert "1 of 2 layers" in build(tmp_path / "detector.onnx", pictures, "--agreement", 0.9).stdout


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_the_report_is_of_the_gpu_that_was_built_for(saccade, cuda_env, tmp_path, precision):
    m = Maker()
    model = m.model(conv(m, m.Relu(conv(m, m.input(1, WIDTH, 4, 4), WIDTH, WIDTH)), WIDTH, WIDTH))
    model, samples = save_with_samples(tmp_path, model, 9)
    flags = "--precision", precision, "--calibration", samples, "--agreement", 0.9, "--device", "cuda", "--json"
    report = json.loads(saccade("build", model, "-o", tmp_path / "model.engine", *flags, env=cuda_env).stdout)
    assert (report["device"], report["precision"]) == ("cuda:0", precision)
    measured = report["calibration"]
    assert 0.9 < measured["agreement"] < 0.999
    assert [layer["reason"] for layer in measured["float_layers"]] in ([], ["faster in floats"])
    assert measured["quantised_layers"] + len(measured["float_layers"]) == 2


def test_layers_stay_in_floats_while_the_engine_is_slower(saccade, emulator_env, tmp_path):
    """The emulator's times go by its seed, so under about every second one 8 bits are slower."""
    m = Maker()
    x = m.input(1, 8, WIDTH)
    for _ in range(4):
        x = m.Add(x, m.Relu(m.MatMul(x, m.normal(WIDTH, WIDTH) / WIDTH)))
    model, samples = save_with_samples(tmp_path, m.model(x), 9)
    flags = "--precision", "int8", "--calibration", samples, "--agreement", 0, "--device", "cuda", "--json"

    def build(name, seed):
        env = emulator_env | {"SACCADE_EMULATOR_SEED": str(seed)}
        return json.loads(saccade("build", model, "-o", tmp_path / name, *flags, env=env).stdout)["calibration"]

    reports = ((seed, build("model.engine", seed)) for seed in range(24))
    seed, report = next((seed, report) for seed, report in reports if report["float_layers"])
    assert 1 <= report["quantised_layers"] <= 2
    assert {layer["reason"] for layer in report["float_layers"]} == {"faster in floats"}
    assert build("for others.onnx", seed)["quantised_layers"] == 4


def test_the_engine_itself_must_agree_where_its_floats_are_coarser(saccade, cuda_env, tmp_path):
    """The stem's results lie around 100, where FP16 has steps of a sixteenth. The search runs in FP32."""
    m = Maker()
    stem = m.Conv(m.input(1, 8, 4, 4), m.normal(WIDTH, 8, 1, 1) / 3, np.full(WIDTH, 100, np.float32))
    x = m.Sub(m.MaxPool(stem, kernel_shape=[3, 3], pads=[1] * 4), np.float32(101))
    for _ in range(4):
        x = conv(m, m.Tanh(x), WIDTH, WIDTH)
    model, samples = save_with_samples(tmp_path, m.model(x), 12)

    def build(device, agreement, name="model.engine", **options):
        flags = "--precision", "int8", "--calibration", samples, "--agreement", agreement, "--device", device, "--json"
        return saccade("build", model, "-o", tmp_path / name, *flags, env=cuda_env, **options)

    # For other runtimes, no layer stays in floats for its speed.
    simulated, real = (
        json.loads(build(device, 0, f"{device}.onnx").stdout)["calibration"] for device in ("cpu", "cuda")
    )
    wanted = real["agreement"] + 0.001
    assert wanted < simulated["agreement"]
    report = json.loads(build("cuda", wanted, "more.onnx").stdout)["calibration"]
    assert report["agreement"] >= wanted
    assert 0 < report["quantised_layers"] < real["quantised_layers"]
    assert "even in floats there" in build("cuda", simulated["agreement"] - 0.001, status=1).stderr
    assert not (tmp_path / "model.engine").exists()
