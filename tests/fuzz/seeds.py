"""Small good inputs for each fuzzer. `seeds.py FOLDER TARGET` writes them there."""

import io
import json
import re
import struct
import sys
import tempfile
from pathlib import Path

import axmodels
import numpy as np
import onnx
from cases import Maker
from node_cases import cases_of, modules_for
from PIL import ExifTags, Image
from random_graphs import random_case

ROOT = Path(__file__).resolve().parents[2]
LARGEST = 4096


def parts(*items):
    """As take_part() reads them."""
    return b"\n--\n".join(item if isinstance(item, bytes) else item.encode() for item in items)


def npy():
    for dtype, shape, order, version in [
        ("<f4", (2, 3), "C", 1),
        (">i8", (2, 1, 2), "F", 2),
        ("<f2", (), "C", 3),
        ("|u1", (0, 4), "C", 1),
        ("|b1", (3, 2), "F", 1),
    ]:
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones(shape, dtype, order), (version, 0))
        yield file.getvalue()


def card():
    skeleton = {"name": "arm", "parts": ["a", "b", "c"], "limbs": [[0, 1, 0, 1]], "extra_limbs": ["1,2,2,3"]}
    for keys in [
        {"version": 1, "family": "yolox", "size": "64x-1", "size_multiple": 32, "fit": "top_left", "pad_value": 114},
        {"scale": "1/255", "mean": [0.4, 0.5, 0.6], "std": "1,2,3", "channel_order": "BGR", "crop_fraction": 0.9},
        {"labels": {"0": "cat", "2": "dog"}, "outputs": "a,b", "score": 0.5, "iou": "0.4", "max_results": 10},
        {"labels": '["a","b"]', "activation": "softmax", "size": 224, "skeleton": "body25"},
        {"skeleton": skeleton, "peak": 0.1, "part_score": 0.2, "labels": "coco91"},
        {"skeleton": json.dumps(skeleton)},
        {"yuv": "nv12", "yuv_coding": "bt709", "normalisation": "inside", "anchors": [[10, 13], "16,30"]},
        {"keypoint_shape": "17,3", "quantisation": "a=0.1,128,b=2,-3"},
        {"quantisation": {"a": {"scale": 0.1, "zero_point": 128}}},
    ]:
        yield parts(json.dumps(keys))
    for labels in [
        *("\ufeffcat\r\ndog\r\n", '["cat", "dog"]', "{0: 'cat', 1: \"dog's\"}", "cat, dog # pets", "'a', 'b'"),
        *("id,name\n1,cat\n3,dog\n", '{"categories": [{"id": 1, "name": "cat"}]}', '{"cat": 0, "dog": 1}'),
        *("path: ..\nnames:\n  0: cat\n  1: dog\n", "a: &x [cat, dog]\nnames: *x\n"),
    ]:
        yield parts("", labels)
    yield parts("", "", r"{0: 'it\'s', 1: '\xe5\U0001f600'}", "32", "[640, 480]", "classify")


def cbor(value):
    def head(kind, number):
        return bytes([kind << 5 | number]) if number < 24 else struct.pack(">BH", kind << 5 | 25, number)

    match value:
        case None | bool():
            return {False: b"\xf4", True: b"\xf5", None: b"\xf6"}[value]
        case int():
            return head(0, value)
        case float():
            return struct.pack(">Bd", 0xFB, value)
        case bytes():
            return head(2, len(value)) + value
        case str():
            return head(3, len(value)) + value.encode()
        case list():
            return head(4, len(value)) + b"".join(map(cbor, value))
    return head(5, len(value)) + b"".join(cbor(key) + cbor(item) for key, item in value.items())


def engine_parts():
    """The description, the blueprint and the model."""
    m = Maker()
    model = m.model(m.Relu(m.input(1, 4)))
    port = {"name": "t0", "dtype": "float32", "shape": [-1, 4]}
    sizes = {"max_batch": 2, "weight_bytes": 0, "arena_bytes": 64}
    description = {"inputs": [port], "outputs": [port], "metadata": {"a": "b"}, "precision": "default", **sizes}
    description |= {"target": "cuda", "program_precision": "fp16", "program_batch": 2}
    tensor = {"name": "t0", "dtype": 0, "shape": [1, 4], "batched": True}
    pointer = {"position": 0, "address": {"space": 3, "port": 0, "offset": 0}}
    call = {"kernel": "k", "grid": [1, 1, 1], "threads": 32, "shared_bytes": 0, "cluster": 1}
    call |= {"arguments": bytes(8), "pointers": [pointer], "maps": [], "starts_early": False}
    recipe = {"description": "", "module": 0, "calls": [call], "nms": None}
    layer = {"name": "", "work": "", "flops": 1e12, "bytes": 0.5, "recipe": recipe, "after": []}
    layer |= {"is_8_bit": False, "is_urgent": False}
    blueprint = {
        "description": {"precision": 2, "inputs": [tensor], "outputs": [tensor], **sizes},
        "ragged": [],
        "plans": [{"batch": 2, "layers": [layer], "microseconds": 1.5, "is_chain": False}],
        "modules": [b"code"],
    }
    return description, blueprint, model.SerializeToString()


def engine():
    description, blueprint, model = engine_parts()
    yield parts(json.dumps(description), cbor(blueprint), model)
    description["inputs"][0]["shape"][0] = 1
    yield parts(json.dumps(description), cbor(blueprint), model)


def plan():
    metadata = {"task": "pose", "stride": 32, "imgsz": [640, 640], "names": {"0": "person"}, "args": {"nms": False}}
    yield json.dumps(metadata).encode()


def axmodel():
    pixels = axmodels.Tensor("x", "uint8", (2, 6, 4, 1), "NHWC", "NV12")
    group = axmodels.Group([pixels], [axmodels.Tensor("y", "float32", (2, 3))])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.axmodel")
        yield axmodels.echo(path).read_bytes()
        yield axmodels.write(path, group, group, chip="AX620E", cores=2, batches=(1, 2)).read_bytes()


def plugin_nodes():
    fields = {"center_point_box": 0, "max_output_boxes_per_class": 2, "score_threshold": 0.1}
    for shape, attributes in [((1, 1), fields), ((), {"domain": "mmcv"})]:
        m = Maker()
        boxes, scores = m.input(*shape[:1], 3, 4), m.input(*shape, 3)
        yield m.model(m.NonMaxSuppression(boxes, scores, iou_threshold=0.5, offset=1, **attributes))
    m = Maker()
    yield m.model(m.UpsamplePlugin(m.input(1, 2, 3, 4), scaleFactor=[2.0, 1.5]))


def own_models():
    yield from (model.SerializeToString() for model in plugin_nodes())
    for seed in range(20):
        yield random_case(seed, 2).model.SerializeToString()
    m = Maker()
    x = m.input(2, 3)
    kept = m.Compress(x, m.Greater(m.ReduceMax(x, axes=[1], keepdims=0), 0.0), axis=0)
    yield m.model(kept, m.Reshape(kept, m.Shape(kept))).SerializeToString()
    m = Maker()
    model = m.model(m.Add(m.input(6), m.normal(6)))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "data", 4, 24)
    model.graph.initializer[0].ClearField("raw_data")
    yield model.SerializeToString()


def onnx_node_tests():
    operators = re.findall(r"\b[A-Z]\w+", (ROOT / "docs/operators.md").read_text())
    for module in modules_for(operators):
        yield from (case.model.SerializeToString() for case in cases_of(module) if "_expanded" not in case.name)


def kserve():
    types = {"float16": "FP16", "bfloat16": "BF16", "float64": "FP64", "bool": "BOOL"}
    types |= {f"{sign}int{bits}": f"{sign}int{bits}".upper() for sign in ("", "u") for bits in (8, 16, 32, 64)}
    inputs = [{"name": name, "datatype": kind, "shape": [2, 1], "data": [[0], [1]]} for name, kind in types.items()]
    inputs.append({"name": "x", "datatype": "FP32", "shape": [1, 2], "parameters": {"binary_data_size": 8}})
    outputs = [{"name": "x", "parameters": {"binary_data": True}}, {"name": "uint64"}, {"name": "float64"}]
    head = json.dumps({"id": "a", "inputs": inputs, "outputs": outputs})
    yield parts(str(len(head)), head + "12345678")
    yield parts("0", bytes(16))
    inputs[-1] = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1.5, -2]}
    yield parts("", json.dumps({"inputs": inputs, "parameters": {"binary_data_output": False}}))


def mot():
    rows = [
        (frame, id_, 30 * id_ + 4 * frame, 5.5, 20, 50, 1, id_, 1) for frame in (1, 2, 3, 4, 9) for id_ in (1, 2, 3)
    ]
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    yield parts(text, text)
    yield parts("frame;id;x;y;w;h\r\n1;-1;0,5;0;9;9", '# truth\n"1" 7 0 0 9 9 1 -1 -1 -1')


def coco():
    truth = {"image_id": "a", "category_id": 1, "bbox": [0, 0, 3, 3], "keypoints": [1, 2, 2] * 17, "iscrowd": 0}
    masks = [[0, 0, 3.5, 0, 3, 4]], {"size": [4, 5], "counts": [3, 9, 8]}, {"size": [4, 5], "counts": "398"}
    lists = {
        "images": [{"id": "a", "file_name": "a.jpg", "width": 5, "height": 4}],
        "categories": [{"id": 1, "name": "b"}],
    }
    yield json.dumps(lists | {"annotations": [truth | {"segmentation": mask} for mask in masks]}).encode()


def lists():
    yield b'# photographs\r\na.jpg\r\n"b c.png"\n{"json":12,"csv":7}\n'


def picture():
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    jpegs = {"subsampling": 0}, {"optimize": True}, {"restart_marker_blocks": 1}, {"progressive": True}
    modes = {"JPEG": "RGB L CMYK", "PNG": "RGB RGBA P I;16", "WEBP": "RGB RGBA", "BMP": "RGB P 1", "TIFF": "RGB CMYK F"}
    cases = [(kind, mode, {}) for kind in modes for mode in modes[kind].split()]
    cases += [(kind, "RGB", {"exif": turned}) for kind in modes] + [("JPEG", "RGB", options) for options in jpegs]
    for kind, mode, options in cases:
        file = io.BytesIO()
        Image.radial_gradient("L").resize((19, 17)).convert(mode).save(file, kind, **options)
        yield file.getvalue()


SEEDS = {"axmodel": axmodel, "card": card, "engine": engine, "npy": npy, "onnx": own_models, "plan": plan}
SEEDS |= {"coco": coco, "kserve": kserve, "list": lists, "mot": mot, "picture": picture}

if __name__ == "__main__":
    folder, target = Path(sys.argv[1]), sys.argv[2]
    seeds = [*SEEDS[target](), *(onnx_node_tests() if target == "onnx" else [])]
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seed for seed in seeds if len(seed) <= LARGEST):
        (folder / f"seed-{number}").write_bytes(seed)
