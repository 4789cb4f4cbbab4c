"""The CPU interleaves a picture's planes as it copies them, where only convolutions read them."""

import numpy as np
import pytest
from cases import Maker, run_onnx_runtime

import saccade
from layers import conv

READERS = {
    "two convolutions": lambda m, x: m.Add(conv(m, x, 3, 4, 3), conv(m, x, 3, 4)),
    "a shortcut too": lambda m, x: m.Add(conv(m, x, 3, 3, 3), x),
    "as weights": lambda m, x: m.Conv(m.input(1, 3, 9, 9), x),
    "as both": lambda m, x: m.Conv(x, x),
    "the second input": lambda m, x: m.Add(x, conv(m, m.input(2, 3, 5, 7), 3, 3)),
}


@pytest.mark.parametrize("name", READERS)
def test_inputs_give_what_onnx_runtime_gives(tmp_path, name):
    m = Maker()
    model = m.model(READERS[name](m, m.input(2, 3, 5, 7)))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (found,) = saccade.Engine(tmp_path / "model.onnx", device="cpu").run(m.inputs).values()
    np.testing.assert_allclose(found, *run_onnx_runtime(model, m.inputs), atol=1e-4)
