"""Markdown tables that print each row as soon as it is measured."""

import math
import statistics
import sys
from collections.abc import Iterable, Sequence

# None if the engine was not selected or failed.
Measurement = float | None


def print_warning(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def compute_ratio(numerator: Measurement, denominator: Measurement) -> Measurement:
    return numerator / denominator if numerator and denominator else None


def find_minimum(measurements: Iterable[Measurement]) -> Measurement:
    return min(
        (measurement for measurement in measurements if measurement is not None), default=None
    )


def format_measurement(measurement: Measurement) -> str:
    """Three significant digits, without an exponent."""
    if measurement is None:
        return "-"
    decimals = 2 - math.floor(math.log10(abs(measurement))) if measurement else 0
    return f"{measurement:.{max(decimals, 0)}f}"


class Table:
    """Rows of a label, measurements and ratios. `close` prints the ratios' geometric means.

    With `has_baseline`, two more columns show the baseline build's measurement, and the ratio of
    the first column to it.
    """

    def __init__(
        self,
        title: str,
        columns: Sequence[str],
        ratios: Sequence[str] = (),
        has_baseline: bool = False,
    ) -> None:
        self.has_baseline = has_baseline
        if has_baseline:
            columns, ratios = [*columns, "Baseline"], [*ratios, "Lithe / baseline"]
        self.column_count = len(columns)
        self.ratios: list[list[float]] = [[] for _ in ratios]
        print(f"\n### {title}\n")
        self.print_cells(["Case", *columns, *ratios])
        self.print_cells(["---", *["---:"] * (len(columns) + len(ratios))])

    def print_cells(self, cells: Sequence[str]) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    def add_row(
        self,
        label: str,
        measurements: Sequence[Measurement],
        ratios: Sequence[Measurement] = (),
        baseline: Measurement = None,
    ) -> None:
        if self.has_baseline:
            ratios = [*ratios, compute_ratio(measurements[0], baseline)]
            measurements = [*measurements, baseline]
        for column, value in zip(self.ratios, ratios, strict=True):
            if value is not None and value > 0:
                column.append(value)
        self.print_cells([label, *map(format_measurement, [*measurements, *ratios])])

    def close(self) -> None:
        if any(len(column) > 1 for column in self.ratios):
            means = [statistics.geometric_mean(c) if c else None for c in self.ratios]
            blanks = [""] * self.column_count
            self.print_cells(["Geometric mean", *blanks, *map(format_measurement, means)])
