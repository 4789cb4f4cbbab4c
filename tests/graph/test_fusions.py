"""Each fused kernel gives ONNX Runtime's answer, and no fusion is made where it would not."""

import re

import numpy as np
import pytest
from blocks import (
    bottleneck,
    convnext,
    dense_layer,
    entered,
    excited,
    gelu,
    inverted_residual,
    layer_norm,
    linear,
    max_pool,
    pyramid,
)
from cases import Maker, Runner
from onnx import TensorProto
from random_blocks import random_blocks

from layers import conv, silu


def bottlenecks(m, batch, size, channels, narrow):
    x = entered(m, batch, channels, size, size + 1)
    return [conv(m, bottleneck(m, x, channels, narrow), channels, narrow, pads=[0] * 4)]


def stem(m, batch, size, filters, window, stride):
    return m.Relu(conv(m, m.input(batch, 3, size, size + 3), 3, filters, window, strides=[stride] * 2))


def pooled(m, x, channels, size):
    return [conv(m, max_pool(m, x, size), channels, 8, 3, strides=[2, 2])]


def normed(m, rows, channels, filters):
    """The mean is several deviations."""
    x = m.Add(linear(m, m.input(2, rows, 8), 8, channels), 4.0)
    return [gelu(m, linear(m, layer_norm(m, x, channels), channels, filters))]


def dense_block(m):
    x = m.input(2, 8, 9, 9)
    return [dense_layer(m, m.Concat(conv(m, x, 8, 64, 3), conv(m, x, 8, 72), axis=1), 136, 136)]


def separable(m, batch, size, channels, filters, window):
    x = conv(m, m.input(batch, 8, size, size), 8, channels, 3, dilations=[2, 2])
    return [silu(m, conv(m, silu(m, conv(m, x, channels, channels, window, group=channels)), channels, filters))]


def excitation(m, batch, size, channels, window, stride):
    """With its stride, the first convolution cannot join the depthwise one."""
    x = conv(m, m.input(batch, 8, size * 2, size * 2 + 2), 8, channels, strides=[2, 2])
    y = silu(m, conv(m, x, channels, channels, window, group=channels, strides=[stride] * 2))
    return [conv(m, excited(m, y, channels), channels, 24)]


def pools(m, shape, sizes, chained=True):
    return [conv(m, pyramid(m, entered(m, *shape), sizes, chained), shape[1] * (len(sizes) + 1), 24)]


def yolo_stem(m, batch, size, filters):
    x = silu(m, conv(m, stem(m, batch, size, filters, 3, 2), filters, 2 * filters, 3, strides=[2, 2]))
    return [silu(m, conv(m, x, 2 * filters, 2 * filters))]


def thin_pair(m, *shape):
    """The shortcut is the fill's input too, so the sum must not overwrite it."""
    x, channels = m.Relu(conv(m, m.input(shape[0], 8, *shape[2:]), 8, shape[1], 3, dilations=[2, 2])), shape[1]
    y = m.Add(silu(m, conv(m, silu(m, conv(m, x, channels, channels, 3)), channels, channels, 3)), x)
    return [conv(m, y, channels, 8, 3, dilations=[2, 2])]


def pool_of_strips(m, shape, window, pads):
    """The dilation keeps a patch from taking the pool."""
    return [max_pool(m, silu(m, conv(m, m.input(*shape), shape[1], 72, window, dilations=[2, 1], pads=pads)), 2)]


def fp16_planes(m, batch, height, width, window):
    return [m.Cast(silu(m, conv(m, m.input(batch, 16, height, width), 16, 37, window)), to=TensorProto.FLOAT16)]


def three_and_a_pool(m):
    """The second result overwrites the fill, whose 24 channels leave part of an instruction's depth spare."""
    x = m.Relu(conv(m, m.input(2, 24, 45, 38), 24, 24, 3, pads=[0, 1, 2, 0]))
    x = m.Sigmoid(conv(m, x, 24, 16, 2, strides=[1, 2], pads=[1, 0, 0, 1]))
    return pooled(m, m.Relu(conv(m, x, 16, 24, 3, strides=[2, 1])), 24, 3)


# What to build, and a pattern that the recipes must match.
ON_WGMMA = {
    "bottleneck": (lambda m: bottlenecks(m, 3, 13, 200, 40), r"chain \S+ by \S+ (halo )?rings.*2 chunks"),
    "mlp": (lambda m: [convnext(m, entered(m, 2, 40, 11, 9), 40, 200, spelled_out=True)], "chain"),
    "shared_columns": (
        lambda m: [conv(m, silu(m, conv(m, m.input(1, 24, 7, 7), 24, 24, 3, dilations=[2, 2])), 24, 512)],
        "1 chunks.*",
    ),
    "norm": (lambda m: normed(m, 37, 328, 264), "wgmma"),
    "norm_and_relu": (dense_block, r"(?m)^[^;]*(; wgmma[^;]*){3}; $"),
    "pool": (
        lambda m: pooled(m, m.Relu(conv(m, entered(m, 2, 16, 15, 19), 16, 40, 3, dilations=[2, 2])), 40, 2),
        "halo",
    ),
}
ANYWHERE = {
    "stem": (lambda m: [conv(m, stem(m, 2, 37, 24, 3, 2), 24, 8, 3, strides=[2, 2])], "patch"),
    "yolo_stem": (lambda m: yolo_stem(m, 2, 53, 16), r"patch \S+ by \S+ \S+ \S+ on"),
    "thin_pair": (lambda m: thin_pair(m, 2, 24, 29, 35), r"patch \S+ by \S+ \S+ on"),
    "three_and_a_pool": (three_and_a_pool, r"patch \S+ by \S+ \S+ \S+ on"),
    "stem_and_pool": (lambda m: pooled(m, stem(m, 2, 45, 64, 7, 2), 64, 3), "patch"),
    "separable": (lambda m: separable(m, 2, 17, 24, 72, 3), "patch"),
    "inverted_residual": (lambda m: [inverted_residual(m, entered(m, 2, 24, 19, 21), 24, 144, 5, 2)], "patch"),
    "squeeze": (lambda m: excitation(m, 2, 17, 40, 5, 1), "strips"),
    "strided_squeeze": (lambda m: excitation(m, 1, 23, 24, 3, 2), "strips"),
    "chained_pools": (lambda m: pools(m, (3, 32, 17, 23), [5, 3, 5]), "pyramid"),
    "pools_of_one_map": (lambda m: pools(m, (1, 24, 9, 5), [13, 5, 9, 5], chained=False), "pyramid"),
}
# The emulator is slow, so these wait for a GPU.
LARGE = {
    "large_bottleneck": (lambda m: bottlenecks(m, 16, 55, 256, 64), "chain"),
    "deep_bottleneck": (lambda m: bottlenecks(m, 32, 28, 512, 128), "chain"),
    "wide_bottleneck": (lambda m: [bottleneck(m, entered(m, 32, 1024, 14, 14), 1024, 256)], "chain"),
    "large_mlp": (lambda m: [convnext(m, entered(m, 16, 96, 56, 56), 96, 384)], "chain.*strips|strips.*chain"),
    "large_norm": (lambda m: normed(m, 3000, 768, 1536), "in turns"),
    "large_stem": (lambda m: pooled(m, stem(m, 8, 224, 64, 7, 2), 64, 3), "patch"),
    "large_yolo_stem": (lambda m: yolo_stem(m, 4, 640, 32), r"patch \S+ by \S+ \S+ \S+ on"),
    "large_pool": (lambda m: pooled(m, m.Relu(conv(m, entered(m, 4, 64, 120, 130), 64, 128, 3)), 128, 2), "halo"),
    "large_pyramid": (lambda m: pools(m, (32, 256, 20, 20), [5, 5, 5]), "pyramid"),
    "wide_pyramid": (lambda m: pools(m, (1, 64, 68, 120), [5, 5, 5]), "pyramid"),
    "large_squeeze": (lambda m: excitation(m, 32, 28, 240, 5, 1), "strips"),
}


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("name", [*ON_WGMMA, *(pytest.param(name, marks=pytest.mark.gpu) for name in LARGE)])
def test_fusions_on_wgmma(every_recipe, name):
    m = Maker()
    build, pattern = (ON_WGMMA | LARGE)[name]
    assert re.search(pattern, every_recipe(m.case("case", *build(m)), SACCADE_CUDA_FUSIONS="longest"))


@pytest.mark.parametrize("name", ANYWHERE)
def test_fusions_on_any_gpu(every_recipe, name):
    m = Maker()
    build, pattern = ANYWHERE[name]
    assert re.search(pattern, every_recipe(m.case("case", *build(m)), SACCADE_CUDA_FUSIONS="longest"))


@pytest.mark.parametrize(
    ("shape", "window", "pads"),
    [
        ((2, 16, 15, 19), 3, [2, 1, 2, 1]),
        ((1, 40, 14, 12), 2, [0, 0, 1, 0]),
        pytest.param((3, 136, 61, 75), 5, [4, 2, 4, 2], marks=pytest.mark.gpu),
    ],
)
def test_a_pool_without_wgmma(every_recipe, shape, window, pads):
    m = Maker()
    case = m.case("case", *pool_of_strips(m, shape, window, pads))
    recipes = every_recipe(case, SACCADE_CUDA_FUSIONS="longest", SACCADE_CUDA_KERNELS="mma")
    assert all(re.search("mma [^;]*halo[^;]*; $", line) for line in recipes.splitlines()), recipes


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("tool", "name"),
    [("memcheck", name) for name in ON_WGMMA | ANYWHERE]
    + [("synccheck", name) for name in ("bottleneck", "norm_and_relu", "stem_and_pool")]
    + [
        ("racecheck", name)
        for name in (
            "stem_and_pool",
            "three_and_a_pool",
            "thin_pair",
            "yolo_stem",
            "inverted_residual",
            "chained_pools",
        )
    ],
)
def test_compute_sanitizer_finds_nothing(sanitize, tool, name):
    m = Maker()
    sanitize(tool, m.unjudged_case("case", *(ON_WGMMA | ANYWHERE)[name][0](m)))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "build", [lambda m: pool_of_strips(m, (2, 16, 15, 19), 3, [2, 1, 2, 1]), lambda m: fp16_planes(m, 90, 18, 21, 3)]
)
def test_compute_sanitizer_finds_nothing_without_wgmma(sanitize, monkeypatch, build):
    monkeypatch.setenv("SACCADE_CUDA_KERNELS", "mma")
    m = Maker()
    sanitize("memcheck", m.unjudged_case("case", *build(m)))


@pytest.mark.usefixtures("hopper")
def test_warpgroups_take_turns(every_recipe, cuda_env):
    """That needs several tiles for each multiprocessor, of which the emulator has few."""
    m = Maker()
    rows = 900 if cuda_env else 14400
    x = m.input(1, rows, 400)
    recipes = every_recipe(m.case("case", m.Add(linear(m, x, 400, 512), m.input(1, rows, 512))))
    assert "in turns" in recipes


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_pyramid_hands_nan_on(every_recipe, precision):
    m = Maker()
    picture = m.normal(1, 8, 12, 12)
    picture[0, :, 2, 9] = np.nan
    x = conv(m, m.given(picture), 8, 8)
    case = m.case("case", conv(m, pyramid(m, x, [3, 5]), 24, 8))
    # ONNX Runtime passes over some NaNs, so their reach is added to its answer.
    case.expected[0][:, :, :6, 6:] = np.nan
    assert "pyramid" in every_recipe(case, precision, SACCADE_CUDA_FUSIONS="longest")


@pytest.mark.parametrize("kernels", ["", "mma"])
@pytest.mark.parametrize(("height", "width", "window"), [(18, 20, 1), (19, 21, 1), (18, 21, 3), (18, 20, 3)])
def test_large_fp16_planes(every_recipe, cuda_env, kernels, height, width, window):
    """Threads store pairs of pixels, but not where a pair is cut by a line's end or is not aligned."""
    m = Maker()
    case = m.case("case", *fp16_planes(m, 3 if cuda_env else 90, height, width, window))
    every_recipe(case, SACCADE_CUDA_KERNELS=kernels)


def test_an_operand_of_half_the_size(every_recipe):
    m = Maker()
    coarse = m.Resize(entered(m, 2, 24, 5, 6), None, [1.0, 1.0, 2.0, 2.0], mode="nearest")
    recipes = every_recipe(m.case("case", m.Relu(m.Add(entered(m, 2, 24, 10, 12), coarse))))
    assert recipes.splitlines()[0].count(";") == 4  # A copy of each input, and two convolutions.


@pytest.mark.parametrize("setting", ["longest", "shortest"])
@pytest.mark.parametrize("seed", [0, 5, *(pytest.param(seed, marks=pytest.mark.gpu) for seed in range(6, 24))])
def test_random_blocks_keep_their_meaning(every_recipe, seed, setting):
    every_recipe(random_blocks(seed), tolerance=6e-3, SACCADE_CUDA_FUSIONS=setting)


def test_timing_decides_unless_a_known_setting_does(saccade, run_program, tmp_path, cuda_env):
    m = Maker()
    case = m.case("case", *separable(m, 1, 9, 16, 16, 3))
    env = cuda_env | {"SACCADE_CUDA_FUSIONS": ""}
    Runner(run_program, tmp_path, "cuda", "fp16", env).check([case], 4e-3)
    refused = saccade(
        "bench",
        tmp_path / "case/model.onnx",
        "--device",
        "cuda",
        "--precision",
        "bf16",
        env=env | {"SACCADE_CUDA_FUSIONS": "all"},
        status=None,
    )
    assert "SACCADE_CUDA_FUSIONS must be none, longest, shortest or empty, not 'all'" in refused.stderr


@pytest.fixture
def fused_steps(run_program, tmp_path, cuda_env, hopper):
    """What each step does once every possible fusion is made. Nothing is compiled."""

    def run(cases, setting="longest"):
        Runner(run_program, tmp_path, "optimised", "fp16", cuda_env | {"SACCADE_CUDA_FUSIONS": setting}).check(
            cases, 5e-3
        )
        return "".join((tmp_path / case.name / "steps.txt").read_text() for case in cases)

    return run


KINDS = {
    "chain of two": r"(?m)^[^,]*, then [^,]*$",
    "chain of three": "then.*then",
    "norm": "norm, ",
    "prologue or fill": "map, conv 1x1",
    "pool": ", pool",
    "depthwise fill": "reduce (9|25), conv",
    "patch of two": r"(?m)^[^,]*, conv [^,]*, conv [^,]*(, reduce \d+)?$",
    "patch of three": "conv .*, conv .*, conv",
    "drain": r", reduce \d+\n",
    "squeeze": "means",
    "pyramid": "pools of",
}


def test_random_blocks_meet_every_fusion(fused_steps):
    steps = fused_steps([random_blocks(seed) for seed in range(12)])
    steps += fused_steps([random_blocks(seed) for seed in range(12, 24)], "shortest")
    assert [kind for kind, pattern in KINDS.items() if not re.search(pattern, steps)] == []


def strided(m, channels=16, size=12):
    """No fill can join its convolution, and no drain."""
    return conv(m, m.input(2, 8, size * 2, size * 2), 8, channels, strides=[2, 2])


def read_twice(m):
    y = conv(m, strided(m), 16, 16, 3, group=16)
    return [conv(m, y, 16, 16), m.ReduceMax(y, axes=[1])]


def residual_of_itself(m):
    y = m.Relu(strided(m))
    return [m.Add(conv(m, y, 16, 16), y)]


def needed_in_between(m):
    y = m.Relu(strided(m))
    other = m.Sigmoid(conv(m, y, 16, 16, 3))
    return [m.Mul(conv(m, y, 16, 16), other), other]


def two_windows(m, shown=False, **attributes):
    y = m.Relu(conv(m, strided(m), 16, 64, 3))
    return [conv(m, y, 64, 64, 3, **attributes), *[m.ReduceMax(y, axes=[1])] * shown]


def tokens(m):
    return linear(m, m.input(2, 16, 8), 8, 16)


def varying_scale(m):
    x = m.LayerNormalization(tokens(m), m.input(16), m.normal(16))
    return [linear(m, x, 16, 16)]


def other_axis(m):
    x = m.Transpose(layer_norm(m, m.Transpose(tokens(m), perm=[0, 2, 1]), 16), perm=[0, 2, 1])
    return [linear(m, x, 16, 16)]


def pooled_by(m, operator, size=12, **attributes):
    y = conv(m, m.input(1, 16, size, size), 16, 16, 3, dilations=[2, 2])
    return [getattr(m, operator)(y, kernel_shape=[2, 2], strides=[2, 2], **attributes)]


def pools_with(m, operator="MaxPool", **attributes):
    """A plain pool, and one of that with these attributes."""
    first = max_pool(m, strided(m), 3, 1)
    second = getattr(m, operator)(first, **{"kernel_shape": [3, 3], "pads": [1] * 4} | attributes)
    return [conv(m, pooled, 16, 8, 3, strides=[2, 2]) for pooled in (first, second)]


def pools_of_halves(m):
    halves = m.Split(strided(m, 32), outputs=2, axis=1)
    return [conv(m, m.Concat(*(max_pool(m, half, 3, 1) for half in halves), axis=1), 32, 8)]


def pool_needed_in_between(m):
    first = max_pool(m, strided(m), 3, 1)
    other = m.Relu(conv(m, first, 16, 16, 3))
    return [conv(m, y, 16, 8, 3, strides=[2, 2]) for y in (other, max_pool(m, first, 3, 1))]


# What to build, and the fusion that would give a wrong result or lose a tensor.
OBSTACLES = {
    "a depthwise result with two readers": (read_twice, "reduce 9, conv"),
    "an operand that the same kernel stores": (residual_of_itself, "then"),
    "a result that a step in between needs": (needed_in_between, "1x1/2.*then"),
    "a follower with a window": (lambda m: [conv(m, m.Relu(strided(m)), 16, 16, 3)], "then"),
    "a follower with padding": (lambda m: [conv(m, m.Relu(strided(m)), 16, 16, pads=[0, 0, 1, 1])], "then"),
    "a follower with a stride": (lambda m: [conv(m, m.Relu(strided(m)), 16, 16, strides=[2, 2])], "then"),
    "a patch's result with two readers": (lambda m: two_windows(m, shown=True), "conv .*, conv"),
    "a follower with gaps": (lambda m: two_windows(m, dilations=[2, 2]), "conv .*, conv"),
    "a follower with groups": (lambda m: two_windows(m, group=2), "conv .*, conv"),
    "a follower with a long stride": (lambda m: two_windows(m, strides=[3, 3]), "conv .*, conv"),
    "an odd number of channels": (lambda m: [conv(m, m.Relu(strided(m, 15)), 15, 16)], "then"),
    "a norm whose scale is an input": (varying_scale, "norm"),
    "a norm along the rows": (other_axis, "norm"),
    "an average pool": (lambda m: pooled_by(m, "AveragePool"), "pool"),
    "a pool with a last half window": (lambda m: pooled_by(m, "MaxPool", 13, ceil_mode=1), "pool"),
    "a second pool with a stride": (lambda m: pools_with(m, strides=[2, 2]), "pools"),
    "a second pool off its pixel": (lambda m: pools_with(m, pads=[0, 0, 2, 2]), "pools"),
    "a second pool with a short edge": (lambda m: pools_with(m, pads=[1, 1, 0, 1]), "pools"),
    "a second pool that is oblong": (lambda m: pools_with(m, kernel_shape=[3, 5], pads=[1, 2] * 2), "pools"),
    "a second pool with gaps": (lambda m: pools_with(m, dilations=[2, 2], pads=[2] * 4), "pools"),
    "a second pool that averages": (lambda m: pools_with(m, "AveragePool"), "pools"),
    "pools of different channels": (pools_of_halves, "pools"),
    "a pool that a step in between needs": (pool_needed_in_between, "pools"),
    "a greatest element in place of a mean": (
        lambda m: [m.GlobalMaxPool(y := conv(m, strided(m), 16, 16, 3, group=16)), conv(m, y, 16, 8, 3)],
        "means",
    ),
}


@pytest.mark.parametrize("name", OBSTACLES)
def test_no_fusion_is_made_past(fused_steps, name):
    m = Maker()
    build, fusion = OBSTACLES[name]
    assert not re.search(fusion, fused_steps([m.case("case", *build(m))]))


def test_without_an_obstacle_two_windows_are_fused(fused_steps):
    m = Maker()
    assert re.search("conv .*, conv", fused_steps([m.case("case", *two_windows(m))]))


def test_without_an_obstacle_two_pools_are_fused(fused_steps):
    m = Maker()
    assert "2 pools" in fused_steps([m.case("case", *pools_with(m))])
