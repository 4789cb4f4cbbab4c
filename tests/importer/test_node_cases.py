"""No test of ONNX's for an operator that we claim may give a wrong answer. Run with -s for the counts."""

import re
from pathlib import Path

import pytest
from cases import Runner
from node_cases import all_modules, cases_of, modules_for

# Any other refusal is a fault.
KNOWN_LIMITS = re.compile(
    "|".join(
        [
            r"has the element type \w+, which is not supported",
            r"its attribute (to|output_dtype)=\w+ is not supported",
            r"is not a tensor",
            r"Dropout .* training mode is not supported",
            r"Log1p .* float64 is not supported",
            r"AveragePool .* ONNX and ONNX Runtime disagree",
        ]
    )
)
GPU_SHARES = 32


@pytest.fixture(scope="module")
def operators(run_program):
    return run_program("run_cases", "--operators").stdout.split()


def check_node_cases(runner, cases, limits=KNOWN_LIMITS):
    faults, refused = [], 0
    for case, outcome in zip(cases, runner.run(cases), strict=True):
        if limits.search(outcome.refusal):
            refused += 1
        else:
            faults += runner.judge(case, outcome, 1e-4, relative=1e-3)
    assert not faults, "\n".join(faults)
    print(f"\nnode tests: {len(cases) - refused} passed, {refused} refused")
    assert refused < len(cases)


def plain_cases(modules, **options):
    return [case for module in modules for case in cases_of(module, **options) if "_expanded" not in case.name]


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_node_cases(run_program, tmp_path, operators, target):
    check_node_cases(Runner(run_program, tmp_path, target), plain_cases(modules_for(operators)))


def test_the_cpu_takes_parameters_at_run_time(run_program, tmp_path, operators):
    modules = modules_for(operators)
    pairs = zip(plain_cases(modules, fixes_parameters=False), plain_cases(modules), strict=True)
    cases = [case for case, fixed in pairs if len(case.inputs) > len(fixed.inputs) and case.name != "test_col2im_5d"]
    check_node_cases(Runner(run_program, tmp_path, "cpu"), cases)


def test_the_cpu_gets_other_operators_right_or_refuses_them(run_program, tmp_path, operators):
    cases = plain_cases(sorted(set(all_modules()) - set(modules_for(operators))))
    check_node_cases(Runner(run_program, tmp_path, "cpu"), cases, limits=re.compile("."))


def test_operators_spelled_out_by_their_definitions(run_program, tmp_path, operators):
    cases = [
        case
        for module in modules_for(operators)
        for case in cases_of(module)
        if "_expanded" in case.name and all(node.op_type in operators for node in case.model.graph.node)
    ]
    check_node_cases(Runner(run_program, tmp_path), cases)


def test_the_manual_lists_the_operators(operators):
    table = (Path(__file__).parents[2] / "docs/operators.md").read_text().partition("## Limits")[0]
    assert sorted(re.findall(r"(?<=[|,] )(?:com\.microsoft\.)?[A-Z]\w+(?=,| \|)", table)) == sorted(operators)


@pytest.mark.gpu
@pytest.mark.parametrize("share", range(GPU_SHARES))
def test_node_cases_on_a_gpu(run_program, tmp_path, operators, share):
    check_node_cases(Runner(run_program, tmp_path, "cuda"), plain_cases(modules_for(operators)[share::GPU_SHARES]))
