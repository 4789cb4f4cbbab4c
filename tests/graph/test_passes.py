"""The passes keep a graph's meaning, and leave it with few kernels and little memory."""

import numpy as np
import pytest
from blocks import convnext, entered, linear, pixel_attention
from cases import Maker, Runner
from random_graphs import random_case

from layers import attention, conv, silu


@pytest.fixture
def optimise(run_program, tmp_path):
    """Checks the optimised graph against ONNX Runtime. Gives the arena's bytes, and the kind of each kernel."""

    def run(m, *outputs):
        Runner(run_program, tmp_path, "optimised", "fp16", {"SACCADE_DUMP": str(tmp_path / "dump")}).check(
            [m.case("case", *outputs)], 2e-3
        )
        arena, *steps = (tmp_path / "case/steps.txt").read_text().splitlines()
        return int(arena), [step.split()[0] for step in steps]

    return run


@pytest.mark.parametrize(("precision", "first", "tolerance"), [("fp32", 0, 1e-4), ("fp16", 30, 5e-3)])
def test_random_graphs_keep_their_meaning(run_program, tmp_path, precision, first, tolerance):
    Runner(run_program, tmp_path, "optimised", precision).check(map(random_case, range(first, first + 30)), tolerance)


def test_padding_batch_norm_activation_and_residual_join_their_convolution(optimise):
    m = Maker()
    x = conv(m, m.input(1, 16, 9, 9), 16, 24)
    y = conv(m, m.Pad(x, [0, 0, 1, 1] * 2), 24, 24, 3, pads=[0] * 4)
    y = m.BatchNormalization(y, m.normal(24), m.normal(24), m.normal(24), np.ones(24, np.float32))
    assert optimise(m, m.Add(silu(m, y), x))[1] == ["copy", "conv", "conv"]


def test_split_concat_and_upsampling_are_no_kernels(optimise):
    m = Maker()
    x = conv(m, m.input(1, 16, 8, 8), 16, 32)
    left, right = m.Split(x, outputs=2, axis=1)
    coarse = m.Resize(conv(m, right, 16, 19, 3, strides=[2, 2]), None, [1.0, 1.0, 2.0, 2.0], mode="nearest")
    y = conv(m, m.Concat(left, right, coarse, conv(m, left, 16, 8), axis=1), 59, 8)
    assert optimise(m, y)[1] == ["copy", *["conv"] * 4]


@pytest.mark.parametrize(("second", "kernels"), [("Relu", 3), ("Tanh", 4)])
def test_siblings_merge_if_their_epilogues_are_the_same(optimise, second, kernels):
    m = Maker()
    x = m.input(1, 16, 8, 8)
    a, b = m.Relu(conv(m, x, 16, 16, 3)), getattr(m, second)(conv(m, x, 16, 24, 3))
    assert optimise(m, conv(m, a, 16, 4), conv(m, b, 24, 4))[1].count("conv") == kernels


def test_a_reduction_is_no_epilogue(optimise):
    m = Maker()
    blind = m.Greater(m.ReduceMax(m.input(4, 6), axes=[1]), 1.0)
    kinds = optimise(m, m.Where(blind, 0.0, m.MatMul(m.input(4, 8), m.normal(8, 8))))[1]
    assert kinds[-2:] == ["matmul", "reduce"]


def test_attention_is_one_kernel(optimise):
    m = Maker()
    assert [kind for kind in optimise(m, attention(m, 5, 7, 16))[1] if kind != "copy"] == ["attention"]


@pytest.mark.parametrize(
    ("order", "is_attention"), [((0, 1, 3, 2), True), ((0, 1, 2, 3), False), ((1, 0, 3, 2), False)]
)
def test_attention_among_pixels_is_one_kernel(optimise, order, is_attention):
    m = Maker()
    shape = (2, 16, 5, 7)
    kinds = optimise(m, conv(m, pixel_attention(m, m.input(*shape), shape, 2, 8, 16, order), 32, 8))[1]
    assert kinds == ["copy", "conv", "attention", "conv"] if is_attention else "attention" not in kinds


def test_a_layer_norm_is_one_kernel(optimise):
    m = Maker()
    assert optimise(m, m.LayerNormalization(m.input(1, 5, 48), m.normal(48), m.normal(48)))[1] == ["reduce"]


def test_a_chain_of_residual_blocks_needs_the_memory_of_two_maps(optimise):
    m = Maker()
    x = conv(m, m.input(1, 32, 16, 16), 32, 32)
    for _ in range(5):
        x = m.Add(conv(m, m.Relu(conv(m, x, 32, 32)), 32, 32), x)
    assert optimise(m, x)[0] == 2 * (32 * 16 * 16 * 2)


def test_a_residual_behind_a_transposition_joins_its_matmul(optimise):
    m = Maker()
    y = conv(m, convnext(m, entered(m, 2, 16, 9, 9), 16, 32), 16, 8, 3)
    assert optimise(m, y)[1] == ["copy", "conv", "reduce", "reduce", "matmul", "matmul", "conv"]


def test_sequence_first_projections_need_no_copies(optimise):
    """As PyTorch exports its MultiheadAttention."""
    m = Maker()
    x = linear(m, m.input(3, 5, 8), 8, 16)
    packed = m.Reshape(linear(m, m.Transpose(x, perm=[1, 0, 2]), 16, 48), [5, 3, 3, 2, 8])
    query, key, value = (m.Transpose(m.Gather(packed, i, axis=2), perm=[1, 2, 0, 3]) for i in range(3))
    mixed = m.MatMul(m.Softmax(m.MatMul(query, m.Transpose(key, perm=[0, 1, 3, 2]))), value)
    y = m.Reshape(linear(m, m.Reshape(m.Transpose(mixed, perm=[2, 0, 1, 3]), [15, 16]), 16, 16), [5, 3, 16])
    assert optimise(m, m.Add(m.Transpose(y, perm=[1, 0, 2]), x))[1] == [
        "copy",
        "matmul",
        "matmul",
        "attention",
        "matmul",
    ]


def test_an_activation_with_two_readers_joins_its_depthwise_convolution(optimise, tmp_path):
    m = Maker()
    y = silu(m, conv(m, entered(m, 1, 16, 9, 9), 16, 16, 3, group=16))
    optimise(m, m.GlobalAveragePool(y), m.GlobalMaxPool(y))
    last = next((tmp_path / "dump").glob("*-split_reductions.txt")).read_text()
    assert last.count("sigmoid") == 1


@pytest.mark.parametrize(("terms", "kernels"), [(3, 1), (4, 2)])
def test_a_long_sum_is_not_redone_for_each_tap_of_a_window(optimise, terms, kernels):
    m = Maker()
    total = m.Sum(*(m.input(1, 16, 9, 9) for _ in range(terms)))
    assert len(optimise(m, conv(m, total, 16, 16, 3, group=16))[1]) == kernels


@pytest.mark.parametrize(("size", "stride", "convolutions"), [(256, 1, 3), (256, 2, 3), (64, 1, 4)])
def test_a_large_shortcut_joins_the_convolution_that_it_is_added_to(optimise, size, stride, convolutions):
    m = Maker()
    x = m.Relu(entered(m, 1, 8, size * stride - stride // 2, size * stride))
    branch = conv(m, m.Relu(conv(m, x, 8, 16, strides=[stride] * 2)), 16, 32)
    y = m.Relu(m.Add(branch, conv(m, x, 8, 32, strides=[stride] * 2)))
    assert optimise(m, y)[1].count("conv") == convolutions


@pytest.mark.parametrize(("size", "convolutions"), [(128, 4), (16, 3)])
def test_a_large_upsampling_follows_the_convolution_that_reads_it(optimise, size, convolutions):
    m = Maker()
    coarse = m.Resize(m.Relu(entered(m, 1, 32, size, size)), None, [1.0, 1.0, 2.0, 2.0], mode="nearest")
    fine = m.Relu(entered(m, 1, 8, size * 2, size * 2))
    kinds = optimise(m, silu(m, conv(m, m.Concat(fine, coarse, fine, axis=1), 48, 8)))[1]
    assert kinds == ["copy", "conv", "copy", "conv", *["conv"] * (convolutions - 2)]


def test_the_graph_is_dumped_after_each_pass_by_its_name(optimise, tmp_path):
    m = Maker()
    optimise(m, m.Mul(conv(m, m.input(1, 8, 4, 4), 8, 8), 2.0))
    dumps = {path.name: path.read_text() for path in (tmp_path / "dump").iterdir()}
    assert "mul(" in dumps["1x8x4x4-00-lowered.txt"]
    assert "mul(" not in dumps["1x8x4x4-07-fold_into_weights.txt"]
    assert any(name.endswith(".cu") and "__global__" in text for name, text in dumps.items())
