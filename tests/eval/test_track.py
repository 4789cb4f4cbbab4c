"""`saccade eval track`, against TrackEval, which reads the results file that we write."""

import json
from types import SimpleNamespace

import numpy as np
import pytest


def text_of(rows, separator=",", end="\n"):
    return "".join(separator.join(f"{number:.10g}" for number in row) + end for row in rows)


@pytest.fixture
def evaluate(saccade, tmp_path):
    """Takes rows or text, and lays the files out as TrackEval wants them."""
    results = tmp_path / "trackers/ours/data/sequence.txt"

    def run(detections, truth, *flags, status=0):
        for name, content in (("det.txt", detections), ("sequence.txt", truth)):
            (tmp_path / name).write_text(content if isinstance(content, str) else text_of(content), newline="")
        files = "--detections", "det.txt", "--annotations", "sequence.txt", "--results", results
        output = saccade("eval", "track", *files, "--json", *flags, cwd=tmp_path, status=status)
        if status:
            return output.stderr
        rows = np.array([line.split(",") for line in results.read_text().split()], float).reshape(-1, 10)
        return SimpleNamespace(scores=json.loads(output.stdout), rows=rows)

    return run


def assert_as_trackeval(folder, benchmark, frames, ours):
    trackeval = pytest.importorskip("trackeval")
    quiet = {"PRINT_CONFIG": False}
    places = {"GT_FOLDER": folder, "GT_LOC_FORMAT": "{gt_folder}/{seq}.txt", "TRACKERS_FOLDER": folder / "trackers"}
    config = {"BENCHMARK": benchmark, "SKIP_SPLIT_FOL": True, "SEQ_INFO": {"sequence": frames}}
    reader = trackeval.datasets.MotChallenge2DBox(quiet | config | {key: str(place) for key, place in places.items()})
    data = reader.get_preprocessed_seq_data(reader.get_raw_seq_data("ours", "sequence"), "pedestrian")
    theirs = {}
    for metric in (trackeval.metrics.HOTA, trackeval.metrics.CLEAR, trackeval.metrics.Identity):
        theirs |= metric(dict(quiet)).eval_sequence(data)
    names = {"switches": "IDSW", "false_positives": "CLR_FP", "misses": "CLR_FN"}
    for name in ["HOTA", "DetA", "AssA", "MOTA", "IDF1", *names]:
        assert ours[name] == pytest.approx(np.mean(theirs[names.get(name, name)]), abs=1e-6), name


# The best of ByteTrack, SORT and OC-SORT in Roboflow's `trackers` 2.6.1, for each score.
PUBLIC = {"TUD-Campus": ("MOT15", 25, 71, 0.488, 0.579, 0.680), "MOT17-02": ("MOT17", 30, 600, 0.343, 0.325, 0.394)}


@pytest.mark.parametrize("sequence", PUBLIC)
def test_real_sequences(evaluate, shared, tmp_path, sequence):
    benchmark, rate, frames, hota, mota, idf1 = PUBLIC[sequence]
    files = [(shared / "data/mot" / sequence / name).read_text() for name in ("det.txt", "gt.txt")]
    ours = evaluate(*files, "--fps", rate).scores
    assert_as_trackeval(tmp_path, benchmark, frames, ours)
    assert ours["HOTA"] > hota + 0.02 and ours["MOTA"] > mota and ours["IDF1"] > idf1
    assert ours["live_HOTA"] > hota


@pytest.mark.parametrize("change", ["mirrored and small", "backwards", "half the rate", "panning"])
def test_a_changed_sequence_still_beats_their_score_on_the_plain_one(evaluate, shared, change):
    tables = [np.loadtxt(shared / "data/mot/MOT17-02" / name, delimiter=",") for name in ("det.txt", "gt.txt")]
    camera = np.cumsum(np.repeat(np.random.default_rng(0).choice([-40, -12, 0, 12, 40], 41), 15))
    for index, rows in enumerate(tables):
        if change == "mirrored and small":
            rows[:, 2] = 1920 - rows[:, 2] - rows[:, 4]
            rows[:, 2:6] /= 3
        elif change == "backwards":
            rows[:, 0] = 601 - rows[:, 0]
        elif change == "half the rate":
            tables[index] = rows[rows[:, 0] % 2 == 0] / [2, *[1] * (rows.shape[1] - 1)]
        else:
            rows[:, 2] += camera[rows[:, 0].astype(int)]
    ours = evaluate(*tables, "--fps", 15 if change == "half the rate" else 30).scores
    assert ours["HOTA"] > PUBLIC["MOT17-02"][3]


@pytest.mark.parametrize("seed", range(8))
def test_random_scenes(evaluate, tmp_path, seed):
    """People who come, go and cross among distractors, with frames that are empty on either side."""
    rng = np.random.default_rng(seed)
    truth, detections = [], []
    for id_ in rng.permutation(50)[:14]:
        first, category, counted = rng.integers(1, 60), rng.choice([1, 1, 1, 1, 2, 3, 7, 8, 12]), rng.random() > 0.1
        box = np.array([*rng.uniform(0, 150, 2), 40, 90]) + np.outer(range(40), [*rng.normal(0, 3, 2), 0, 0])
        box += np.cumsum(rng.normal(0, 2, box.shape), axis=0) * [1, 1, 0, 0]
        for frame, place in enumerate(box[: rng.integers(5, 40)], first):
            truth += [[frame, id_, *place, counted, *([category, 1] if seed % 2 else [-1] * 3)]] * (frame % 17 > 0)
            if rng.random() > 0.2 and not 40 < frame < 44:
                detections.append([frame, -1, *(place + rng.normal(0, 4, 4)), rng.uniform(0.3, 1)])
    ours = evaluate(rng.permutation(detections), rng.permutation(truth)).scores
    assert 0.1 < ours["HOTA"] < 0.9
    assert_as_trackeval(tmp_path, "MOT17" if seed % 2 else "MOT15", 100, ours)


def walker(frames, id_=-1, top=50, score=1):
    return [[frame, id_, 10.5 + 2 * frame, top, 40, 100, score] for frame in frames]


def test_flashes_are_left_out_and_short_gaps_are_filled(evaluate):
    flashes = walker([5], top=300) + walker([30, 31], top=500)
    ours = evaluate(walker([*range(1, 20), *range(30, 200)]) + flashes, walker(range(1, 200), 1))
    np.testing.assert_allclose(ours.rows[:, :7], walker(range(1, 200), 1))
    assert ours.scores["HOTA"] == 1
    assert ours.scores["live_MOTA"] == pytest.approx(1 - 13 / 199, abs=1e-6)


def test_jitter_is_taken_out_and_a_curve_is_kept(evaluate):
    line = np.array(walker(range(1, 200)))
    shaken, curve = line.copy(), line.copy()
    shaken[:, 2:6] += np.random.default_rng(0).normal(0, 2, (199, 4))
    assert np.std(evaluate(shaken, walker([1], 1)).rows[:, 2:6] - line[:, 2:6]) < 0.8
    curve[:, 3] += 60 * np.sin(curve[:, 0] / 10)
    np.testing.assert_allclose(evaluate(curve, walker([1], 1)).rows[:, 2:6], curve[:, 2:6], atol=1)


@pytest.mark.parametrize("rate", [0.1, 5, 30])
def test_a_faint_track_is_written_whole_beside_a_strong_one(evaluate, rate):
    ours = evaluate(walker(range(1, 200)) + walker(range(9, 99), top=300, score=0.55), walker([1], 1), "--fps", rate)
    assert np.bincount(ours.rows[:, 1].astype(int)).tolist() == [0, 199, 90]


def test_a_small_fast_object_is_confirmed(evaluate):
    truth = [
        [k, 1 + lane, 20 * (15 - k if lane else k), 160 * lane, 12, 12, 1] for k in range(1, 16) for lane in (0, 1)
    ]
    assert evaluate(truth, truth).scores["HOTA"] == 1


def test_frames_far_apart_take_no_time(evaluate):
    truth = [[start + k, start, 0, 0, 9, 9, 1] for start in (1, 900_000_000) for k in range(20)]
    assert evaluate(truth, truth).scores["HOTA"] == 1


ROWS = walker(range(1, 11), 1)
SAVED = {
    "Notepad": "\ufeff" + text_of(ROWS, end="\r\n") + "\r\n",
    "spaces": text_of(ROWS, "  ", " \n"),
    "commas and spaces": text_of(ROWS, ", "),
    "a German spreadsheet": "Ergebnis;;;;;;\nFrame;ID;X;Y;W;H;Conf\n" + text_of(ROWS, ";").replace(".", ",") + ";;;;;;",
    "tabs": "# a comment\n" + text_of(ROWS, "\t", "\t\r"),
    "NumPy": "".join(",".join(f"{number:.18e}" for number in row) + "\n" for row in ROWS),
    "quoted": "frame,id,bb_left,bb_top,bb_width,bb_height\n"
    + "".join(f'"{text_of([row[:6]], chr(34) + "," + chr(34), chr(34))}\n' for row in ROWS),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(evaluate, form):
    ours = evaluate(SAVED[form], SAVED[form])
    np.testing.assert_array_equal(ours.rows[:, :7], ROWS)
    assert ours.scores["HOTA"] == 1


BAD = {
    "sequence.txt has no rows": "",
    "line 2: it has 3 of the six fields": "1,1,0,0,9,9\n2 1 0",
    'line 1: field 5 is "nan"': "1,1,0,0,nan,9",
    'field 1 is "1.5", not a whole number': "1.5,1,0,0,9,9",
    'column 5 is named "x2"': "frame,id,x1,y1,x2,y2\n1,1,0,0,9,9",
    "frame 1 has the id -1 twice (is this a file of detections?)": walker([1, 1]),
    "sequence.txt has a frame 0 and det.txt has none": walker([0, 1], 1),
    "no true box counts": [[1, 1, 0, 0, 9, 9, 1, 3, 1]],
    "no line begins with": '{"images": []}',
    "save it as UTF-8": "1,1,0,0,9,9".encode("utf-16-le").decode(),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_ground_truth(evaluate, cause):
    message = evaluate(ROWS, BAD[cause], status=1)
    assert cause in message and "sequence.txt" in message


def test_the_score_that_starts_a_track(evaluate):
    faint = walker(range(1, 11), score=0.3)
    assert "the best score in det.txt is 0.3" in evaluate(faint, ROWS, status=1)
    assert evaluate(faint, ROWS, "--score", 0.2).scores["HOTA"] == 1
    assert "runs no model" in evaluate(faint, ROWS, "--model", "a.onnx", status=2)
