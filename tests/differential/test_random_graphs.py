"""Random graphs against ONNX Runtime. `python -m differential` runs any range of seeds."""

import functools

import numpy as np
import pytest

from differential.generator import generate_case, generate_guarded_case
from differential.guarded import run_guarded
from differential.oracle import find_failure, format_report, shrink_case
from differential.worker import run_lithe

pytestmark = pytest.mark.slow

SHARD_COUNT = 4


def check_cases(cases, runner):
    for seed, case in cases:
        assert not find_failure(case, runner), (
            f"seed {seed}: {format_report(shrink_case(case, runner), runner)}"
        )


@pytest.mark.parametrize("shard", range(SHARD_COUNT))
def test_random_graphs_match_onnxruntime(shard, full):
    seeds = range(shard, 20_000 if full else 200, SHARD_COUNT)
    check_cases(((seed, generate_case(seed)) for seed in seeds), run_lithe)


@pytest.mark.parametrize("shard", range(SHARD_COUNT))
def test_kernels_access_only_their_buffers(shard, full, build_dir):
    seeds = range(100_000 + shard, 100_000 + (1000 if full else 100), SHARD_COUNT)
    runner = functools.partial(run_guarded, build_dir / "tests" / "guarded_run")
    check_cases(((seed, generate_guarded_case(seed)) for seed in seeds), runner)


def test_shrinking_isolates_incorrect_operator():
    def run_with_incorrect_softmax(case):
        is_wrong = any(node.op_type == "Softmax" for node in case.find_live_nodes())
        return [[y + np.ones_like(y) * is_wrong for y in outputs] for outputs in run_lithe(case)]

    cases = map(generate_case, range(1000))
    case = next(c for c in cases if "Softmax" in [n.op_type for n in c.find_live_nodes()[2:-2]])
    assert find_failure(case, run_with_incorrect_softmax)
    assert [
        node.op_type for node in shrink_case(case, run_with_incorrect_softmax).find_live_nodes()
    ] == ["Softmax"]
