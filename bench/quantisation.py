"""The accuracy of quantised engines on pictures that they were not calibrated on, and the speed of the same engines.

    python3 bench/quantisation.py detect:yolox-nano classify:vit.onnx:fp8:64

A CASE is TASK:MODEL, and may go on with the precision and the largest batch. The pictures are split in two. An engine
is calibrated on each half and run on the other, and COCO's AP is taken over both. A classifier has no labels here, so
its best class is compared with FP32's, on the pictures and on crops of them.
"""

import argparse
import contextlib
import io
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from jobs import Figures, Turns, run_jobs
from ours import ROOT, Saccade, common_parser, report

CONFIDENT = 0.5
LABELS = {"detect": ("instances.json", "bbox"), "pose": ("person_keypoints.json", "keypoints")}


@dataclass(frozen=True)
class Case:
    options: argparse.Namespace
    task: str
    model: str
    precision: str = "int8"
    batch: str = "1"


def run_on_half(saccade: Saccade, task: str, model: object, half: Path, device: str = "") -> list[Any]:
    """COCO's results, or for a classifier the best class and its score for each crop."""
    if task == "classify":
        lines = saccade("classify", half / "crops", "-m", model, "--json", "-", device=device).splitlines()
        return [json.loads(line)["classes"][0] for line in lines]
    data = "--images", half / "pictures", "--annotations", half / "labels.json"
    saccade("eval", task, "-m", model, *data, "--results", half / "results.json", "--overwrite", device=device)
    return list(json.loads((half / "results.json").read_text()))


def prepare_half(case: Case, half: Path, pictures: list[Path]) -> None:
    for folder in ("pictures", "crops"):
        (half / folder).mkdir(parents=True)
    for picture in pictures:
        (half / "pictures" / picture.name).symlink_to(picture.resolve())
    labels = json.loads((case.options.data / LABELS.get(case.task, LABELS["detect"])[0]).read_text())
    labels["images"] = [image for image in labels["images"] if (half / "pictures" / image["file_name"]).exists()]
    names = {image["id"]: image["file_name"] for image in labels["images"]}
    labels["annotations"] = [label for label in labels["annotations"] if label["image_id"] in names]
    (half / "labels.json").write_text(json.dumps(labels))
    for label in labels["annotations"] if case.task == "classify" else []:
        x, y, width, height = map(int, label["bbox"])
        if min(width, height) >= 48:
            whole = cv2.imread(str(half / "pictures" / names[label["image_id"]]))
            assert whole is not None
            cv2.imwrite(str(half / "crops" / f"{label['id']}.png"), whole[y : y + height, x : x + width])
    for picture in pictures if case.task == "classify" else []:
        (half / "crops" / picture.name).symlink_to(picture.resolve())


def average_precision(case: Case, results: list[Any]) -> float:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    file, kind = LABELS[case.task]
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO(case.options.data / file)
        scoring = COCOeval(labels, labels.loadRes(results), kind)
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return float(scoring.stats[0])


def measure(case: Case, turns: Turns, figures: Figures) -> None:
    folder = Path(tempfile.mkdtemp(dir=case.options.work))
    saccade = Saccade(case.options, folder / "cache")
    saccade.share_kernels(turns)
    pictures = sorted((case.options.data / "images").iterdir())
    halves = [folder / name for name in ("even", "odd")]
    for number, half in enumerate(halves):
        prepare_half(case, half, pictures[number::2])

    def build(engine: Path, *flags: object) -> Any:
        return json.loads(saccade("build", case.model, "-o", engine, "--max-batch", case.batch, "--json", *flags))

    exact, rounded, reports = [], [], []
    for half, other in halves, halves[::-1]:
        built = build(half / "model.engine", "--precision", case.precision, "--calibration", half / "pictures")
        reports.append(built["calibration"])
        exact += run_on_half(saccade, case.task, case.model, other, "cpu")
        rounded += run_on_half(saccade, case.task, half / "model.engine", other)
        print(f"{case.model} is calibrated on the {half.name} half in {built['seconds']:.0f} s", flush=True)
    if case.task == "classify":
        same = [a["class"] == b["class"] for a, b in zip(exact, rounded, strict=True) if a["score"] > CONFIDENT]
        figures["accuracy"] = f"FP32's best class on {sum(same)} of {len(same)}"
    else:
        figures["accuracy"] = f"AP {average_precision(case, rounded):.3f}; FP32 {average_precision(case, exact):.3f}"
    figures["share"] = ", ".join(f"{one['quantised_share']:.0%}" for one in reports)
    build(folder / "floats.engine")

    turns.wait_for_quiet()
    figures |= saccade.bench(halves[0] / "model.engine", int(case.batch))
    figures["floats_us"] = saccade.bench(folder / "floats.engine", int(case.batch))["us"]
    saccade.log_layers(halves[0] / "model.engine", int(case.batch))


def main() -> int:
    parser = common_parser(__doc__, "saccade-race")
    parser.add_argument("cases", nargs="+", metavar="CASE")
    coco = Path(os.environ.get("SACCADE_TEST_DATA", ROOT.parent / "shared")) / "data/coco"
    parser.add_argument("--data", type=Path, default=coco, help="holds images/ and COCO's two files of labels")
    options = parser.parse_args()
    if any(not 1 <= text.count(":") <= 3 or text.split(":")[0] not in ("classify", *LABELS) for text in options.cases):
        parser.error("a case is TASK:MODEL[:PRECISION[:BATCH]], where TASK is detect, pose or classify")
    cases = {text: Case(options, *text.split(":")) for text in options.cases}
    results = run_jobs({text: partial(measure, case) for text, case in cases.items()}, options.work, options.limit)

    rows = [["model", "type", "work in 8 bits", "accuracy", "batch", "us", "pictures/s", "in floats, us", "ratio"]]
    for text, case in cases.items():
        if "failure" not in (got := results[text]):
            fast, slow = got["us"], got["floats_us"]
            times = f"{fast:.0f}", f"{int(case.batch) * 1e6 / fast:,.0f}", f"{slow:.0f}", f"{slow / fast:.2f}x"
            rows.append([Path(case.model).stem, case.precision, got["share"], got["accuracy"], case.batch, *times])
    return report(options, rows, results)


if __name__ == "__main__":
    sys.exit(main())
