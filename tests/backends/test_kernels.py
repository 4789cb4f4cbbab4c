"""Every kernel that the tuner could pick gives ONNX Runtime's answer, on a GPU or else on the emulator."""

import dataclasses
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from cases import Maker, Runner

from layers import attention, conv, silu

TOLERANCES = {"fp32": 1e-4, "fp16": 4e-3, "bf16": 3e-2}


def block(m, batch, channels, filters, height, width, size, **attributes):
    """A convolution whose epilogue reads an operand and writes to two places."""
    x = m.input(batch, channels, height, width)
    y = silu(m, conv(m, x, channels, filters, size, **attributes))
    y = m.Add(y, m.normal(1, filters, 1, 1))
    return [y, m.ReduceMean(y, axes=[2])]


# What to build, and patterns that its recipes must match: with wgmma, and with mma.sync if that differs.
LAYERS = {
    "halo": (lambda m: block(m, 2, 40, 72, 19, 21, 3), "wgmma[^;]* halo", r"by 3x\d+B halo s"),
    "dilated_halo": (
        lambda m: block(m, 1, 16, 32, 30, 33, 5, dilations=[2, 1], pads=[4, 1, 3, 2]),
        "by 5x16 halo",
        r"by 5x\d+B halo padded",
    ),
    "strided": (
        lambda m: block(m, 3, 21, 40, 23, 25, 3, strides=[2, 2], pads=[0, 0, 1, 1]),
        r"by \dx32 rings",
        r"by 1x\d+B",
    ),
    "deep": (lambda m: block(m, 1, 1000, 60, 7, 7, 1), "wgmma[^;]* split", r"B split"),
    "deep_halo": (lambda m: block(m, 1, 256, 32, 7, 7, 3), "wgmma[^;]* halo split", "B halo( padded)? split"),
    "grouped": (lambda m: block(m, 1, 96, 96, 15, 15, 3, group=12), "wgmma", r"\bmma \d+x32 "),
    "depthwise": (lambda m: [conv(m, conv(m, m.input(1, 8, 75, 61), 8, 44), 44, 44, 3, group=44)], "a thread"),
    "attention": (lambda m: [attention(m, 70, 131, 40)], "queries"),
    "teams": (lambda m: [m.Softmax(m.input(3, 5000)), m.ReduceMax(m.input(3000, 24), axes=[0])], "teams of 256"),
    "short_teams": (lambda m: [m.Softmax(m.input(3, 400)), m.ReduceMean(m.input(500, 24), axes=[0])], "teams of 128"),
    "batched": (lambda m: [m.MatMul(m.input(2, 3, 70, 90), m.input(2, 3, 90, 75))], r"\bmma"),
}
# The emulator compiles slowly, so these wait for a GPU.
LARGE_LAYERS = {
    "wide": (lambda m: block(m, 8, 128, 256, 46, 50, 3), "x(128|256) by", "of (48|64)x64"),
    "long": (lambda m: block(m, 8, 64, 192, 90, 90, 1), "kept", r"\bmma (64|128|256)x"),
    "large_window": (lambda m: block(m, 1, 185, 128, 46, 82, 7), "wgmma[^;]* halo", r"by 7x\d+B halo"),
}
# Each is imposed on the GPU; "" is its own. The emulator runs these layers as each, and a GPU runs all.
TARGETS = {
    "": LAYERS,
    "sm_75": ("dilated_halo", "strided", "attention", "batched"),
    "sm_80": ("halo", "deep"),
    "sm_86": ("deep_halo",),
    "sm_89": ("grouped",),
}


@pytest.fixture
def impose(run_program, cuda_env):
    """Gives the variables for a target, and whether it has wgmma."""

    def variables(target):
        own = int(re.search(r"^cuda:0 .*, sm_(\d+)", run_program("saccade", "devices", env=cuda_env).stdout, re.M)[1])
        if target and int(target[3:]) > own:
            pytest.skip(f"the GPU is older than {target}")
        return cuda_env | {"SACCADE_CUDA_TARGET": target}, own == 90 and not target

    return variables


def check_recipes(runner, name, make=None):
    """Gives the recipes' descriptions."""
    m = Maker()
    case = m.case(name, *(make or (LAYERS | LARGE_LAYERS)[name][0])(m))
    (outcome,) = runner.run([case])
    assert not outcome.refusal + outcome.failure
    recipes = (runner.folder / name / "steps.txt").read_text().splitlines()
    count = len(case.expected)
    assert len(outcome.outputs) == count * len(recipes) > 0
    for number, recipe in enumerate(recipes):
        share = dataclasses.replace(outcome, outputs=outcome.outputs[number * count : (number + 1) * count])
        assert not runner.judge(case, share, TOLERANCES[runner.arguments[1]]), recipe
    return "".join(recipes)


@pytest.mark.parametrize(
    ("target", "name"),
    [
        pytest.param(target, name, marks=[] if name in emulated else [pytest.mark.gpu])
        for target, emulated in TARGETS.items()
        for name in LAYERS | LARGE_LAYERS
    ],
)
def test_every_recipe(run_program, tmp_path, impose, target, name):
    env, has_wgmma = impose(target)
    recipes = check_recipes(Runner(run_program, tmp_path, "recipes", "fp16", env), name)
    _, *patterns = (LAYERS | LARGE_LAYERS)[name]
    assert re.search(patterns[0 if has_wgmma else -1], recipes), recipes
    assert has_wgmma or "wgmma" not in recipes


def test_a_block_takes_tile_after_tile(run_program, tmp_path, emulator_env):
    """The emulator has so few multiprocessors that a small layer outnumbers them."""
    runner = Runner(run_program, tmp_path, "recipes", "fp16", emulator_env | {"SACCADE_CUDA_TARGET": "sm_86"})
    assert "persistent" in check_recipes(runner, "many_tiles", lambda m: [conv(m, m.input(2, 40, 40, 41), 40, 128)])


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("target", ["sm_75", "sm_86"])
def test_other_precisions_on_older_gpus(run_program, tmp_path, impose, target, precision):
    m = Maker()
    case = m.case("case", m.Relu(conv(m, m.input(1, 13, 9, 9), 13, 24, 3)))
    Runner(run_program, tmp_path, "cuda", precision, impose(target)[0]).check([case], TOLERANCES[precision])


# racecheck takes many seconds over each launch of a wgmma kernel, so it gets the smallest of each kind.
SMALL_LAYERS = {
    "small_halo": lambda m: [conv(m, m.input(1, 16, 8, 16), 16, 32, 3)],
    "small_strided": lambda m: [conv(m, m.input(1, 16, 16, 16), 16, 32, 3, strides=[2, 2])],
    "small_split": lambda m: [conv(m, m.input(1, 900, 8, 8), 900, 32)],
}


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("tool", "name"),
    [("memcheck", name) for name in LAYERS]
    + [
        (tool, name) for tool in ("racecheck", "synccheck") for name in (*SMALL_LAYERS, "attention", "teams", "batched")
    ],
)
@pytest.mark.parametrize("target", ["", "sm_75", "sm_80"])
def test_compute_sanitizer_finds_nothing(build_dir, tmp_path, impose, target, tool, name):
    if shutil.which("compute-sanitizer") is None:
        pytest.skip("needs compute-sanitizer on the PATH")
    m = Maker()
    outputs = SMALL_LAYERS[name](m) if name in SMALL_LAYERS else LAYERS[name][0](m)
    folder = Runner(None, tmp_path).write(m.unjudged_case(name, *outputs))
    command = ["compute-sanitizer", "--tool", tool, build_dir / "run_cases", "recipes", "fp16", folder]
    env = os.environ | impose(target)[0]
    report = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600, check=True).stdout
    assert re.search("SUMMARY: 0 (errors|hazards)", report), report
    assert (folder / "output_0.npy").exists()


@pytest.mark.parametrize("precision", TOLERANCES)
def test_the_mma_kernels_can_be_forced(run_program, tmp_path, cuda_env, precision):
    runner = Runner(run_program, tmp_path, "recipes", precision, cuda_env | {"SACCADE_CUDA_KERNELS": "mma"})
    recipes = check_recipes(runner, "strided")
    assert "mma" in recipes and "wgmma" not in recipes


def test_bf16(run_program, tmp_path, cuda_env):
    m = Maker()
    case = m.case("case", conv(m, m.input(1, 16, 9, 9), 16, 24, 3), attention(m, 5, 7, 16))
    Runner(run_program, tmp_path, "cuda", "bf16", cuda_env).check([case], TOLERANCES["bf16"])


@pytest.mark.parametrize("decimals", [1, 9], ids=["ties", "no ties"])
def test_a_long_top_k(run_program, tmp_path, cuda_env, decimals):
    m = Maker()
    case = m.case("case", *m.TopK(m.given(np.round(m.normal(2, 3000), decimals)), [1300], outputs=2))
    Runner(run_program, tmp_path, "cuda", "fp32", cuda_env).check([case], 0)


def test_the_rounding_errors_of_a_filter_cancel(run_program, tmp_path, cuda_env):
    m = Maker()
    # The nearest FP16 is too low for each weight of one filter, and too high for each of the next.
    weights = np.outer(np.resize([1.0004, -1.0006], 1024), np.resize([1, -1], 21)).astype(np.float32)
    case = m.case("case", m.MatMul(m.given(np.ones((1, 1024), np.float32)), weights))
    (outcome,) = Runner(run_program, tmp_path, "cuda", "fp16", cuda_env).run([case])
    np.testing.assert_allclose(outcome.outputs[0], case.expected[0], atol=0.01)


def test_a_weight_past_fp16_is_refused(run_program, tmp_path, cuda_env):
    m = Maker()
    case = m.case("case", m.MatMul(m.input(4, 8), np.full((8, 8), 7e4, np.float32)))
    (outcome,) = Runner(run_program, tmp_path, "cuda", "fp16", cuda_env).run([case])
    assert "too large for FP16; use --precision bf16 or fp32" in outcome.failure


@pytest.mark.usefixtures("emulator_env")  # It is there if CUDA is.
def test_nvrtc_compiles_the_kernels_for_every_gpu(run_program, tmp_path):
    m = Maker()
    outputs = (
        conv(m, m.input(1, 256, 7, 7), 256, 32, 3),
        m.TopK(attention(m, 5, 7, 16), [3], outputs=2)[1],
        m.ScatterND(m.input(5), m.given([[1]]), m.input(1)),
    )
    (outcome,) = Runner(run_program, tmp_path, "compile", "fp16").run([m.unjudged_case("case", *outputs)])
    assert outcome.graph and not outcome.failure


@pytest.mark.parametrize(("steps", "elements"), [(2, 4), (150, 1)])
def test_a_long_formula_is_not_unrolled(run_program, tmp_path, cuda_env, steps, elements):
    def make(m):
        x = m.input(3, 64)
        for _ in range(steps):
            x = m.Abs(m.Sub(x, m.normal(1)))
        return [x]

    recipes = check_recipes(Runner(run_program, tmp_path, "recipes", "fp32", cuda_env), "formula", make)
    assert f"1x{elements} a thread" in recipes
