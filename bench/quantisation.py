"""The accuracy of quantised engines on pictures that they were not calibrated on, with their speed.

    python bench/quantisation.py detect yolox-nano --data ../shared/data/coco [-- FLAGS OF `saccade build`]

The pictures are split in two. An engine is calibrated on each half and run on the other, and COCO's AP is taken over
both. A classifier has no labels here, so its best class is compared with FP32's, on crops of the pictures.
"""

import argparse
import contextlib
import io
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import cv2

CONFIDENT = 0.5
LABELS = {"detect": ("instances.json", "bbox"), "pose": ("person_keypoints.json", "keypoints")}


def saccade(arguments: argparse.Namespace, *words: object) -> str:
    return subprocess.run(
        [arguments.saccade, *map(str, words), "-q"], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def run_on_half(arguments: argparse.Namespace, model: object, half: Path, *flags: str) -> list[Any]:
    """COCO's results, or for a classifier the best class and its score for each crop."""
    if arguments.task == "classify":
        lines = saccade(arguments, "classify", half / "crops", "-m", model, "--json", "-", *flags).splitlines()
        return [json.loads(line)["classes"][0] for line in lines]
    data = "--images", half / "pictures", "--annotations", half / "labels.json"
    saccade(arguments, "eval", arguments.task, "-m", model, *data, "--results", half / "results.json", *flags)
    return list(json.loads((half / "results.json").read_text()))


def prepare_half(arguments: argparse.Namespace, half: Path, pictures: list[Path]) -> None:
    for folder in ("pictures", "crops"):
        (half / folder).mkdir(parents=True)
    for picture in pictures:
        (half / "pictures" / picture.name).symlink_to(picture.resolve())
    labels = json.loads((arguments.data / LABELS.get(arguments.task, LABELS["detect"])[0]).read_text())
    labels["images"] = [image for image in labels["images"] if (half / "pictures" / image["file_name"]).exists()]
    names = {image["id"]: image["file_name"] for image in labels["images"]}
    labels["annotations"] = [label for label in labels["annotations"] if label["image_id"] in names]
    (half / "labels.json").write_text(json.dumps(labels))
    for label in labels["annotations"] if arguments.task == "classify" else []:
        x, y, width, height = map(int, label["bbox"])
        if min(width, height) >= 48:
            whole = cv2.imread(str(half / "pictures" / names[label["image_id"]]))
            assert whole is not None
            cv2.imwrite(str(half / "crops" / f"{label['id']}.png"), whole[y : y + height, x : x + width])
    for picture in pictures if arguments.task == "classify" else []:
        (half / "crops" / picture.name).symlink_to(picture.resolve())


def average_precision(arguments: argparse.Namespace, results: list[Any], names: set[str]) -> float:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    file, kind = LABELS[arguments.task]
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO(arguments.data / file)
        scoring = COCOeval(labels, labels.loadRes(results), kind)
        scoring.params.imgIds = [image["id"] for image in labels.dataset["images"] if image["file_name"] in names]
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return float(scoring.stats[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["detect", "pose", "classify"])
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, required=True, help="holds images/ and COCO's two files of labels")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--halves", type=int, default=2, choices=[1, 2], help="1 calibrates on the first half only")
    parser.add_argument("--saccade", default="build/saccade")
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_intermixed_args()

    pictures = sorted((arguments.data / "images").iterdir())
    exact, rounded = [], []
    with tempfile.TemporaryDirectory() as scratch:
        halves = [Path(scratch) / name for name in ("even", "odd")]
        for number, half in enumerate(halves):
            prepare_half(arguments, half, pictures[number::2])
        for half, other in [halves, halves[::-1]][: arguments.halves]:
            engine = half / "model.engine"
            flags = "--precision", arguments.precision, "--calibration", half / "pictures", "--device", arguments.device
            report = json.loads(
                saccade(arguments, "build", arguments.model, "-o", engine, *flags, "--json", *arguments.flags)
            )
            kept = report["calibration"].pop("float_layers")
            print(
                json.dumps({**report, "sensitive": sum(layer["reason"] == "sensitive" for layer in kept)}), flush=True
            )
            exact += run_on_half(arguments, arguments.model, other, "--device", "cpu")
            rounded += run_on_half(arguments, engine, other, "--device", arguments.device)
    if arguments.task == "classify":
        same = [a["class"] == b["class"] for a, b in zip(exact, rounded, strict=True) if a["score"] > CONFIDENT]
        print(f"{arguments.model}: FP32's best class on {sum(same)} of {len(same)} confident crops")
    else:
        names = {picture.name for picture in (pictures if arguments.halves == 2 else pictures[1::2])}
        before, after = (average_precision(arguments, results, names) for results in (exact, rounded))
        print(f"{arguments.model}: AP {before:.4f} in fp32, {after:.4f} in {arguments.precision}")


if __name__ == "__main__":
    main()
