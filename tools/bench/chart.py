"""Draws the inference tables as SVG: `tools/bench.sh inference | python chart.py > chart.svg`."""

import re
import sys
from html import escape

COLORS = ["#8ab4e8", "#1f5fae"]
LEFT, TOP, ROW_HEIGHT, UNIT = 170, 50, 30, 100  # pixels; UNIT is the length of a bar at 1x


def read_speedups(report: str) -> dict[str, dict[str, float]]:
    """Returns the ORT / Lithe ratios, indexed by thread count and then by case."""
    tables = re.findall(r"### Inference, ms, (threads: \d+)\n\n((?:\|.*\n)+)", report)
    speedups = {}
    for title, text in tables:
        header, _, *rows = ([cell.strip() for cell in row.split("|")] for row in text.splitlines())
        speedups[title] = {cells[1]: float(cells[header.index("ORT / Lithe")]) for cells in rows}
    return speedups


def draw_chart(series: dict[str, dict[str, float]]) -> str:
    cases = list(next(iter(series.values())))
    max_speedup = int(max(max(speedups.values()) for speedups in series.values())) + 1
    width, bottom = LEFT + max_speedup * UNIT + 30, TOP + ROW_HEIGHT * len(cases)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 25}" '
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="18" font-size="14">Speed, as a multiple of ONNX Runtime\'s</text>',
    ]
    for speedup in range(1, max_speedup + 1):
        x = LEFT + speedup * UNIT
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x - 6}" y="{bottom + 15}">{speedup}x</text>')
    for row, case in enumerate(cases):
        y = TOP + ROW_HEIGHT * row + 16
        parts.append(f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{escape(case)}</text>')
    for k, ((title, speedups), color) in enumerate(zip(series.items(), COLORS, strict=False)):
        parts.append(f'<text x="{LEFT + k * UNIT}" y="36" fill="{color}">■ {title}</text>')
        for row, case in enumerate(cases):
            y, length = TOP + ROW_HEIGHT * row + 12 * k, round(speedups[case] * UNIT)
            parts.append(f'<path d="M{LEFT} {y}h{length}v11h-{length}z" fill="{color}"/>')
            label = f'x="{LEFT + length + 4}" y="{y + 9}" font-size="10"'
            parts.append(f"<text {label}>{speedups[case]:.2f}</text>")
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    print(draw_chart(read_speedups(sys.stdin.read())))
