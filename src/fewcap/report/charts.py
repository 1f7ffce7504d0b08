"""Line charts, as SVG."""

import math
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from fewcap.report.rendering import render

LEFT, RIGHT, TOP, BOTTOM = 46, 450, 24, 190
COLOURS = ("#1f63b5", "#c2570c", "#1a7f4b", "#8a3fb0", "#6b6b6b")

Points = Sequence[tuple[float, float]]


def line_chart(title: str, lines: Mapping[str, Points], stages: Mapping[str, float], last: float) -> Markup:
    """A chart against training steps, up to `last`. `stages` gives the step at which each stage began."""
    lines = {name: [(x, y) for x, y in points if math.isfinite(y)] for name, points in lines.items()}
    values = [0.0, *(y for points in lines.values() for _, y in points)]
    rough = (max(values) - min(values) or 1) / 4
    unit = next(size for n in (1, 2, 5, 10) if (size := n * 10.0 ** math.floor(math.log10(rough))) >= rough)
    low = math.floor(min(values) / unit)
    high = max(math.ceil(max(values) / unit), low + 1)

    def place(x: float, y: float) -> tuple[float, float]:
        share = (y / unit - low) / (high - low)
        return round(LEFT + (RIGHT - LEFT) * x / last, 1), round(BOTTOM - (BOTTOM - TOP) * share, 1)

    drawn = [
        (name, COLOURS[n % len(COLOURS)], [place(*point) for point in points])
        for n, (name, points) in enumerate(lines.items())
    ]
    return render(
        "chart.html",
        title=title,
        lines=drawn,
        levels=[(f"{n * unit:g}", place(0, n * unit)[1]) for n in range(low, high + 1)],
        stages=[(name, place(step, 0)[0]) for name, step in stages.items()],
        last=last,
        box=(LEFT, RIGHT, TOP, BOTTOM),
    )
