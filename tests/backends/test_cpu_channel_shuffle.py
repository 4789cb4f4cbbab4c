"""The CPU fuses a ShuffleNet's Concat, shuffle and Split, and leaves alone what only looks like them."""

import os

from small_models import FLOAT, node, noise, oracle, port, run_model, save_model, worst_error

# The channels of the two halves, the shape in groups, its transposition, and the split's axis and sizes.
UNITS = [
    ((10, 10), [2, 2, 10, 4, 6], [0, 2, 1, 3, 4], 1, [10, 10]),
    ((10, 10), [2, 2, 10, 24], [0, 2, 1, 3], 1, [10, 10]),
    ((2, 2), [2, 2, 2, 4, 6], [0, 2, 1, 3, 4], 1, [2, 2]),
    ((9, 9), [2, 2, 9, 4, 6], [0, 2, 1, 3, 4], 1, [9, 9]),
    ((8, 8), [2, 2, 8, 4, 6], [0, 2, 1, 3, 4], 1, [4, 12]),
    ((8, 8), [2, 2, 8, 4, 6], [0, 2, 1, 3, 4], 2, [2, 2]),
    ((4, 12), [2, 2, 8, 4, 6], [0, 2, 1, 3, 4], 1, [8, 8]),
    ((8, 8), [2, 4, 4, 4, 6], [0, 2, 1, 3, 4], 1, [8, 8]),
    ((8, 8), [2, 2, 8, 4, 6], [0, 2, 1, 4, 3], 1, [8, 8]),
]


def test_units_give_what_onnx_runtime_gives(saccade, tmp_path):
    nodes, constants, names = [], {}, ["shuffled1"]
    for k, (halves, groups, order, axis, sizes) in enumerate(UNITS):
        constants |= {f"w{k}_{side}": noise(halves[side], 3, 1, 1, seed=2 * k + side) for side in range(2)}
        constants |= {f"groups{k}": groups, f"shape{k}": [2, sum(halves), 4, 6], f"sizes{k}": sizes}
        names += [f"first{k}", f"second{k}"]
        nodes += [
            *(node("Conv", ["x", f"w{k}_{side}"], [f"half{k}_{side}"]) for side in range(2)),
            node("Concat", [f"half{k}_0", f"half{k}_1"], [f"both{k}"], axis=1),
            node("Reshape", [f"both{k}", f"groups{k}"], [f"grouped{k}"]),
            node("Transpose", [f"grouped{k}"], [f"turned{k}"], perm=order),
            node("Reshape", [f"turned{k}", f"shape{k}"], [f"shuffled{k}"]),
            node("Split", [f"shuffled{k}", f"sizes{k}"], names[-2:], axis=axis),
        ]
    outputs = [port(name, FLOAT, None) for name in names]
    model = save_model(tmp_path / "m.onnx", nodes, [port("x", FLOAT, [2, 3, 4, 6])], outputs, constants)
    inputs = {"x": noise(2, 3, 4, 6)}
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])  # With many, a single run is not fused.
    try:
        found = run_model(saccade, tmp_path, model, inputs, "--device", "cpu")[0]
    finally:
        os.sched_setaffinity(0, cores)
    assert worst_error(found, oracle(model, inputs)) < 1e-5
