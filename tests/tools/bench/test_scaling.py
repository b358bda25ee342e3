"""The scaling sweep measures memory, and flags disproportionate costs."""

import numpy as np
import pytest

from bench.scaling import GROWTH, SMALL_SIZE, Cost, find_excess_costs, measure_cost
from bench.scaling_patterns import generate_scaling_patterns

LINEAR = [Cost(1e-4, 1, 0.4), Cost(1e-3, 8, 4)]


@pytest.mark.parametrize(
    ("lithe", "ort", "expected"),
    [
        (LINEAR, LINEAR, []),
        ([Cost(1e-5, 1, 0.4), Cost(2.5e-4, 8, 4)], LINEAR, []),
        ([Cost(1e-5, 1, 0.4), Cost(1e-3, 8, 4)], LINEAR, ["time grows 100x"]),
        ([Cost(1e-4, 1, 0.4), Cost(2.5e-3, 8, 4)], LINEAR, ["time grows 25x"]),
        ([Cost(1e-3, 1, 0.4), Cost(1e-2, 8, 4)], LINEAR, ["time is 10.0x"]),
        ([LINEAR[0], Cost(1e-3, 20, 4)], LINEAR, ["peak memory is 20 MB"]),
        ([LINEAR[0], Cost(1e-3, 90, 4)], [LINEAR[0], Cost(1e-3, 90, 4)], ["peak memory is 90 MB"]),
    ],
)
def test_excess_costs_are_flagged(lithe, ort, expected):
    for finding, prefix in zip(find_excess_costs(lithe, ort), expected, strict=True):
        assert finding.startswith(prefix)


def test_peak_memory_includes_freed_temporaries():
    cost = measure_cost(lambda feed: [np.ones(5_000_000)[:1].copy()], {})
    assert 36 < cost.peak_mb < 48


def test_both_sizes_have_the_same_unique_names():
    small, large = (
        [pattern.name for pattern in generate_scaling_patterns(size)]
        for size in (SMALL_SIZE, GROWTH * SMALL_SIZE)
    )
    assert small == large
    assert len(set(small)) == len(small)
