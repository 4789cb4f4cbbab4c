"""The attention and selection kernels give ONNX Runtime's answer, on a GPU or else on the emulator."""

import numpy as np
import pytest
from blocks import pixel_attention
from cases import Maker, Runner

from layers import attention


def plain_attention(m, images, heads, queries, keys, features, value_features, scale):
    """The heads lie side by side, as after a projection."""
    query, key, value = (
        m.Transpose(m.input(images, count, heads, width), perm=order)
        for count, width, order in (
            (queries, features, [0, 2, 1, 3]),
            (keys, features, [0, 2, 3, 1]),
            (keys, value_features, [0, 2, 1, 3]),
        )
    )
    return m.MatMul(m.Softmax(m.Mul(m.MatMul(query, key), scale)), value)


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize(
    "sizes",
    [
        (2, 3, 197, 197, 64, 64, 0.125),
        (1, 2, 40, 300, 72, 88, -0.1),
        *(
            pytest.param(sizes, marks=pytest.mark.gpu)
            for sizes in [
                (3, 50, 197, 197, 64, 64, 0.125),
                (2, 8, 1370, 1370, 64, 64, 0.125),
                (4, 16, 300, 500, 128, 128, 0.09),
                (4, 16, 300, 49, 32, 32, 0.2),
                (4, 16, 257, 257, 80, 80, 0.1),
                (4, 16, 257, 400, 8, 16, 0.3),
            ]
        ),
    ],
    ids=str,
)
def test_attention_on_wgmma(every_recipe, sizes):
    m = Maker()
    assert "wgmma" in every_recipe(m.case("case", plain_attention(m, *sizes)))


@pytest.mark.usefixtures("hopper")
def test_masked_attention_on_wgmma(every_recipe):
    m = Maker()
    assert "wgmma" in every_recipe(m.case("case", attention(m, 40, 131, 24)), "bf16")


@pytest.mark.parametrize("shape", [(2, 16, 7, 11), pytest.param((16, 64, 20, 20), marks=pytest.mark.gpu)], ids=str)
def test_attention_among_pixels(every_recipe, shape):
    m = Maker()
    assert "queries" in every_recipe(m.case("case", pixel_attention(m, m.input(*shape), shape, 3, 32, 64)))


@pytest.mark.parametrize(
    ("rows", "length", "wanted", "largest"), [(2, 8400, 300, 1), (3, 20, 20, 0), (2, 1500, 1024, 0), (1, 40001, 70, 1)]
)
@pytest.mark.parametrize("decimals", [-1, 1, 9], ids=["all alike", "ties", "no ties"])
def test_top_k(every_recipe, rows, length, wanted, largest, decimals):
    m = Maker()
    keys = m.given(np.round(m.normal(rows, length), decimals))
    case = m.case("case", *m.TopK(keys, [wanted], largest=largest, outputs=2))
    assert "in registers" in every_recipe(case, "fp32", 0)


@pytest.mark.parametrize(("largest", "key"), [(1, -np.inf), (0, np.inf)])
def test_the_padding_of_a_split_top_k_wins_no_tie(run_program, tmp_path, largest, key):
    m = Maker()
    keys = np.full((1, 40001), key, np.float32)
    keys[0, -3:] = 1
    case = m.case("case", m.TopK(m.given(keys), [9], largest=largest, outputs=2)[1])
    Runner(run_program, tmp_path, "optimised").check([case])
    assert (tmp_path / "case/steps.txt").read_text().count("top 9") == 2


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "synccheck", "racecheck"])
def test_compute_sanitizer_finds_nothing(sanitize, tool):
    m = Maker()
    ties = m.given(np.round(m.normal(2, 3000)))
    outputs = [m.TopK(keys, [100], outputs=2)[1] for keys in (ties, m.input(2, 3000))]
    sanitize(tool, m.unjudged_case("case", plain_attention(m, 1, 2, 70, 150, 32, 32, 0.2), *outputs))
