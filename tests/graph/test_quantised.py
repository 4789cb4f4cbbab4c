"""Quantised models run on 8-bit tensor cores, and give exactly what integers give."""

import re

import numpy as np
import onnx
import pytest
from blocks import max_pool, pyramid
from cases import Case, Maker, Runner
from quantised_layers import (
    FLOAT8,
    FP8,
    SHIFTED,
    SIGNED,
    SIGNED_SHIFTED,
    UNSIGNED,
    Type,
    bottleneck,
    conv,
    integer_convolution,
    linear,
    random_bias,
    random_weights,
    rounded,
    weights_of,
)

import layers

TYPES = [SIGNED, SHIFTED, UNSIGNED, SIGNED_SHIFTED]


def awkward_layer(seed):
    """One convolution of seeded sizes and types. What is expected comes from integers alone."""
    m = Maker(19, seed)

    def pick(*options):
        return int(m.random.choice(options))

    before, after = TYPES[seed % 4], TYPES[seed // 4 % 4]
    group = pick(1, 1, 1, 2, 3)
    members, filters = pick(3, 7, 16, 33, 48, 130), group * pick(5, 24, 33, 64, 100)
    window = [pick(1, 2, 3, 3, 5) for _ in range(2)]
    geometry = {
        "strides": [pick(1, 1, 1, 2, 3) for _ in range(2)],
        "dilations": [pick(1, 1, 2) for _ in range(2)],
        "pads": [pick(0, 1, 2, 4) for _ in range(4)],
        "group": group,
    }
    x = m.normal(pick(1, 2, 3), members * group, pick(9, 10, 13), pick(9, 12, 17))
    codes, scales = random_weights(m, (filters, members, *window))
    bias = random_bias(m, filters)
    y = m.Conv(rounded(m, m.given(x), before), weights_of(m, codes, scales), bias, **geometry)
    sums = integer_convolution(before.steps(x), codes, **geometry)
    real = sums * (before.scale * scales.astype(np.float64))[:, None, None] + bias[:, None, None]
    # The sums themselves show an error that a rounding could hide.
    if seed % 3 == 0:
        return Case(f"layer{seed}", m.model(y), [x], [np.float32(real)])
    return Case(f"layer{seed}", m.model(rounded(m, y, after)), [x], [np.float32(after.steps(real) * after.scale)])


def entered(m, to, *shape):
    return rounded(m, m.input(*shape), to)


def bottlenecks(m, shape, narrow, inner, outer, dtype=np.int8):
    x = bottleneck(m, entered(m, outer, *shape), shape[1], narrow, inner, outer, dtype)
    return [
        rounded(
            m, conv(m, rounded(m, conv(m, x, shape[1], narrow, dtype=dtype), inner), narrow, 8, 3, dtype=dtype), outer
        )
    ]


def stem_and_pool(m, size):
    x = rounded(m, conv(m, entered(m, SHIFTED, 2, 3, 37, 41), 3, 40, size, strides=[2, 2]), SIGNED_SHIFTED)
    return [conv(m, rounded(m, max_pool(m, x, 3), SIGNED_SHIFTED), 40, 8, 3, strides=[2, 2])]


def pool_after(m):
    x = m.Relu(conv(m, entered(m, SHIFTED, 2, 16, 15, 19), 16, 48, 3, dilations=[2, 2], pads=[2] * 4))
    return [conv(m, rounded(m, max_pool(m, x, 2), UNSIGNED), 48, 8, 3, strides=[2, 2])]


def pools(m, to):
    x = rounded(m, conv(m, entered(m, SIGNED, 2, 16, 9, 11), 16, 32), to)
    return [conv(m, rounded(m, pyramid(m, x, [3, 3, 5]), to), 128, 8)]


def separable(m):
    x = rounded(m, conv(m, entered(m, SIGNED, 2, 8, 33, 33), 8, 48, 3, strides=[2, 2]), SHIFTED)
    x = rounded(m, m.Clip(conv(m, x, 48, 48, 3, group=48), 0.0, 1.5), SIGNED_SHIFTED)
    x = rounded(m, conv(m, x, 48, 32, 3), SHIFTED)
    return [rounded(m, conv(m, x, 32, 32, 3, group=32), SIGNED)]


def depthwise(m):
    """Large enough for the strips of the emulator's four multiprocessors."""
    x = rounded(m, conv(m, entered(m, SIGNED, 2, 8, 46, 50), 8, 32, strides=[2, 2]), SHIFTED)
    x = rounded(m, m.Relu(conv(m, x, 32, 32, 3, group=32)), SIGNED_SHIFTED)
    return [conv(m, x, 32, 8, strides=[2, 2])]


def neck(m):
    """The parts of the concatenation have other types than the whole, as TFLite leaves them."""
    x = rounded(m, conv(m, entered(m, SIGNED, 1, 16, 8, 10), 16, 32), SHIFTED)
    left, right = (rounded(m, half, SHIFTED) for half in m.Split(x, outputs=2, axis=1, num_outputs=2))
    small = rounded(m, conv(m, right, 16, 19, 3, strides=[2, 2]), UNSIGNED)
    enlarged = rounded(m, m.Resize(small, None, [1.0, 1.0, 2.0, 2.0], mode="nearest"), UNSIGNED)
    added = rounded(m, m.Add(right, rounded(m, conv(m, right, 16, 16, 3), SIGNED)), SHIFTED)
    return [conv(m, rounded(m, m.Concat(left, right, enlarged, added, axis=1), SIGNED_SHIFTED), 67, 8, 3)]


def mlp(m, to=SHIFTED, dtype=np.int8):
    """The shortcut stays a float."""
    x = m.given(np.float32(m.random.integers(-64, 64, (2, 37, 72)) / 32))
    y = rounded(m, m.Relu(linear(m, rounded(m, x, to), 72, 200, dtype)), to)
    return [m.Add(linear(m, y, 200, 72, dtype), x)]


def operators(m):
    """Integers all the way, with a pool and a padding between the layers.

    The weights have seven bits, since without VNNI ONNX Runtime saturates its sums of pairs.
    """
    before, middle = Type(1 / 32, 120, np.uint8), Type(1 / 16, 99, np.uint8)
    codes, scales = random_weights(m, (24, 20, 3, 3))
    x = m.given(m.random.integers(0, 256, (2, 20, 9, 11), np.uint8))
    bias = m.random.integers(-5000, 5000, 24, np.int32)
    y = m.QLinearConv(
        x, *before.parameters, codes // 2, scales, np.zeros(24, np.int8), *middle.parameters, bias, pads=[1] * 4
    )
    y = m.Pad(m.MaxPool(y, kernel_shape=[2, 2]), [0, 0, 0, 3] * 2, np.uint8(7))
    codes, scales = random_weights(m, (16, 40), 1)
    return [m.QLinearMatMul(y, *middle.parameters, codes // 2, scales[0], np.int8(0), *before.parameters)]


# What to build, and a pattern that its recipes must match on Hopper with every fusion made.
NETWORKS = {
    "bottlenecks": (lambda m: bottlenecks(m, (2, 200, 9, 10), 40, SHIFTED, SIGNED_SHIFTED), "chain"),
    "wide_bottlenecks": (lambda m: bottlenecks(m, (2, 128, 16, 17), 64, UNSIGNED, UNSIGNED), "chain"),
    "stem_and_pool": (lambda m: stem_and_pool(m, 5), "patch"),
    "large_stem": (lambda m: stem_and_pool(m, 7), "halo"),
    "pool_after": (pool_after, "halo|patch"),
    "signed_pools": (lambda m: pools(m, SIGNED_SHIFTED), "pyramid"),
    "unsigned_pools": (lambda m: pools(m, SHIFTED), "pyramid"),
    "separable": (separable, "patch"),
    "neck": (neck, "wgmma"),
    "mlp": (mlp, "chain"),
    "operators": (operators, "wgmma|patch"),
}


def network(name):
    m = Maker(19)
    return m.case(name, *NETWORKS[name][0](m))


@pytest.fixture
def kernels_of(run_program, tmp_path):
    """Checks the optimised graph against ONNX Runtime. Gives what each kernel does, less its sizes."""

    def run(case, tolerance=0):
        Runner(run_program, tmp_path, "optimised", "fp16").check([case], tolerance)
        steps = (tmp_path / case.name / "steps.txt").read_text().splitlines()[1:]
        return [re.match(r"\D*(8 \D*)?", step)[0].strip() for step in steps]

    return run


@pytest.fixture(params=[90, 80, 75])
def target(request, run_program, cuda_env):
    """Variables that make the GPU one of this capability."""
    if cuda_env:
        return {"SACCADE_EMULATOR_CAPABILITY": str(request.param)}
    if not any(f", sm_{capability}" in run_program("saccade", "devices").stdout for capability in {90, request.param}):
        pytest.skip(f"needs sm_{request.param} or sm_90")
    return {"SACCADE_CUDA_TARGET": f"sm_{request.param}"}


def test_awkward_layers_match_integers_bit_for_bit(run_program, tmp_path, cuda_env, target):
    first = int(target.get("SACCADE_EMULATOR_CAPABILITY", 0))
    seeds = range(first, first + 5) if cuda_env else range(16)
    Runner(run_program, tmp_path, "cuda", "fp16", cuda_env | target).check(map(awkward_layer, seeds), 0)


def test_every_recipe_of_a_padded_layer_with_a_zero_point(every_recipe, target):
    m = Maker(19)
    y = conv(m, entered(m, SHIFTED, 1, 200, 9, 11), 200, 72, 3)
    assert "split" in every_recipe(m.case("padded", rounded(m, y, SIGNED_SHIFTED)), tolerance=0, **target)


@pytest.mark.parametrize("name", NETWORKS)
def test_fused_networks_match_bit_for_bit(every_recipe, hopper, name):
    assert re.search(NETWORKS[name][1], every_recipe(network(name), tolerance=0, SACCADE_CUDA_FUSIONS="longest"))


def test_strips_of_a_depthwise_layer(every_recipe, emulator_env):
    m = Maker(19)
    assert "strips" in every_recipe(m.case("depthwise", *depthwise(m)), tolerance=0, **emulator_env)


def test_a_layer_whose_sums_no_float_holds(run_program, tmp_path, cuda_env):
    """Only with the zero point taken off do they fit into 24 bits."""
    m = Maker(19)
    to = Type(1, 201, np.uint8)
    x = np.float32(m.random.integers(-20, 20, (1, 160, 5, 6)))
    codes = m.random.integers(100, 128, (8, 160, 3, 3), np.int8)
    y = m.Conv(rounded(m, m.given(x), to), weights_of(m, codes, np.ones(8, np.float32)), pads=[1] * 4)
    sums = integer_convolution(to.steps(x), codes, [1, 1], [1, 1], [1] * 4, 1)
    Runner(run_program, tmp_path, "cuda", "fp16", cuda_env).check(
        [Case("deep", m.model(y), [x], [np.float32(sums)])], 0
    )


def test_a_silu_in_an_epilogue_is_within_a_step(run_program, tmp_path, cuda_env):
    m = Maker(19)
    x = entered(m, SHIFTED, 1, 32, 9, 9)
    y = rounded(m, m.Add(layers.silu(m, conv(m, x, 32, 32, 3)), x), SHIFTED)
    case = m.case("silu", m.Conv(y, weights_of(m, np.eye(32, dtype=np.int8)[..., None, None], np.ones(32, np.float32))))
    (outcome,) = Runner(run_program, tmp_path, "cuda", "fp16", cuda_env).run([case])
    steps = np.abs(outcome.outputs[0] - case.expected[0]) / SHIFTED.scale
    assert steps.max() <= 1
    assert steps.mean() < 0.02


def test_a_wide_layer_and_a_patch_without_wgmma(run_program, tmp_path, cuda_env):
    env = cuda_env | {"SACCADE_CUDA_KERNELS": "mma", "SACCADE_CUDA_FUSIONS": "longest"}
    Runner(run_program, tmp_path, "cuda", "fp16", env).check([network("wide_bottlenecks"), network("pool_after")], 0)


def test_a_model_that_fixes_its_batch_stays_quantised_in_a_wider_one(run_program, tmp_path, cuda_env):
    m = Maker(19)
    x = rounded(m, conv(m, entered(m, SHIFTED, 1, 16, 6, 6), 16, 16, 3), SHIFTED)
    onnx.save(m.model(conv(m, m.Concat(x, x, axis=1), 32, 16)), tmp_path / "model.onnx")
    flags = "--device", "cuda", "--batch", 2, "--runs", 1, "--layers"
    layers_run = run_program(
        "saccade", "bench", tmp_path / "model.onnx", *flags, env=cuda_env | {"SACCADE_CUDA_FUSIONS": "none"}
    ).stdout
    assert len(re.findall(r"uint8 conv \S+ \S+ 2x6x6", layers_run)) == 2


def test_fp32_takes_a_quantised_model_as_floats(run_program, tmp_path, cuda_env):
    Runner(run_program, tmp_path, "cuda", "fp32", cuda_env).check([network("mlp")], 0)


def test_splits_concats_and_upsampling_of_other_types_are_no_kernels(kernels_of):
    assert kernels_of(network("neck")) == ["map", "int8 conv", *["uint8 conv"] * 3]


def test_integer_operators_use_tensor_cores(kernels_of):
    assert [kind for kind in kernels_of(network("operators")) if "8" in kind] == ["uint8 conv", "uint8 matmul"]


def test_only_what_the_model_quantises_is_quantised(kernels_of):
    m = Maker(19)
    x = layers.conv(m, entered(m, SIGNED, 1, 16, 8, 8), 16, 16)
    y = conv(m, rounded(m, conv(m, x, 16, 16), SIGNED), 16, 16)
    assert kernels_of(m.case("mixed", y), 1e-2) == ["map", "conv", "conv", "int8 conv"]


def test_weights_that_are_rounded_in_the_graph_and_followed_by_a_batch_norm(kernels_of):
    """As TensorRT's tools leave them. A negative factor turns -128 into 128."""
    m = Maker(19)
    parameters = np.float32(m.random.uniform(0.002, 0.004, 24)), np.zeros(24, np.int8)
    weights = m.DequantizeLinear(
        m.QuantizeLinear(m.normal(24, 16, 3, 3, scale=0.2), *parameters, axis=0), *parameters, axis=0
    )
    y = m.Conv(entered(m, Type(0.03), 1, 16, 8, 8), weights)
    y = m.BatchNormalization(y, m.normal(24), m.normal(24), m.normal(24), np.ones(24, np.float32))
    assert kernels_of(m.case("normed", y), 1e-5) == ["map", "int8 conv"]


@pytest.mark.parametrize("sign", [1, -1])
def test_positive_factors_after_a_relu_join_the_weights(run_program, tmp_path, sign):
    m = Maker(19)
    factors = np.float32(2.0 ** m.random.integers(-2, 2, (1, 16, 1, 1)))
    factors[0, 3] *= sign
    y = rounded(m, m.Mul(m.Relu(conv(m, entered(m, SIGNED, 1, 16, 5, 5), 16, 16)), factors), SIGNED)
    Runner(run_program, tmp_path, "optimised", "fp16").check([m.case("smoothed", conv(m, y, 16, 16))], 0)
    assert ("+" in (tmp_path / "smoothed/steps.txt").read_text()) == (sign < 0)


def test_a_silu_between_roundings_is_right_for_every_code(run_program, tmp_path, cuda_env):
    m = Maker(19)
    codes = np.arange(-128, 128).reshape(1, 16, 4, 4)
    identity = weights_of(m, np.eye(16, dtype=np.int8)[..., None, None], np.ones(16, np.float32))
    before = Type(0.0471)
    x = rounded(m, m.Conv(rounded(m, m.given(np.float32(codes * before.scale)), before), identity), before)
    y = rounded(m, m.Mul(x, rounded(m, m.Sigmoid(x), Type(1 / 255, -128))), Type(0.0247, -117))
    Runner(run_program, tmp_path, "cuda", "fp16", cuda_env).check([m.case("silu", conv(m, y, 16, 16))], 1e-5)


FLOAT8_NETWORKS = {
    "mlp": lambda m: mlp(m, FP8, FLOAT8),
    "odd": lambda m: [conv(m, entered(m, FP8, 2, 19, 7, 9), 19, 21, 3, dtype=FLOAT8)],
    "padded": lambda m: [conv(m, entered(m, FP8, 2, 48, 7, 9), 48, 40, 3, dtype=FLOAT8)],
}


def float8_network(name):
    m = Maker(19)
    return m.case(name, *FLOAT8_NETWORKS[name](m))


@pytest.mark.parametrize("name", FLOAT8_NETWORKS)
def test_float8(every_recipe, hopper, name):
    """Its tensor cores add with about 14 bits, which now and then moves a rounding after them by a step."""
    every_recipe(float8_network(name), tolerance=2e-2 if name == "mlp" else 1e-3, SACCADE_CUDA_FUSIONS="longest")


@pytest.mark.parametrize(("to", "dtype"), [(FP8, FLOAT8), (SIGNED, np.int8)])
def test_attention_stores_codes(every_recipe, hopper, to, dtype):
    m = Maker(19)
    heads = m.Reshape(m.Transpose(layers.attention(m, 40, 50, 32), perm=[0, 2, 1, 3]), [1, 40, 64])
    recipes = every_recipe(m.case("attention", linear(m, rounded(m, heads, to), 64, 16, dtype)), tolerance=2e-2)
    assert re.search(r"queries[^;]*; wgmma[^;]*; $", recipes.splitlines()[0])


def test_float8_uses_its_tensor_cores(kernels_of):
    assert kernels_of(float8_network("mlp")) == ["map", "fp8 matmul", "fp8 matmul"]


def test_a_gpu_without_float8_says_so(run_program, tmp_path, emulator_env):
    runner = Runner(run_program, tmp_path, "cuda", "fp16", emulator_env | {"SACCADE_EMULATOR_CAPABILITY": "86"})
    assert "FP8, which needs sm_89 or later, and this GPU is sm_86" in runner.run([float8_network("mlp")])[0].failure


def test_kernels_compile_for_every_gpu(run_program, tmp_path):
    m = Maker(19)
    case = m.unjudged_case("layer", rounded(m, conv(m, entered(m, SHIFTED, 1, 32, 8, 8), 32, 32, 3), SIGNED))
    (outcome,) = Runner(run_program, tmp_path, "compile", "fp16").run([case])
    assert not outcome.refusal + outcome.failure


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["bottlenecks", "stem_and_pool", "neck"])
def test_compute_sanitizer_finds_nothing(sanitize, name):
    sanitize("memcheck", network(name))
