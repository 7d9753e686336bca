"""The geometry of learning-curve plots. The template `report.html` draws them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_MAX_TICK_INTERVALS = 5
_SCORE_RANGE = 10
"""The points shown below the weakest stage's best score. Early scores would flatten the rest."""


class Tick(NamedTuple):
    """An axis tick. `position` is a fraction of the axis, from 0 at the origin to 1."""

    position: float
    label: str


class Point(NamedTuple):
    """One evaluation. `x` and `y` are fractions of the axes; `y` is negative below the plot."""

    x: float
    y: float
    label: str


class CurvePlot(NamedTuple):
    """One stage's score against the number of words trained on."""

    title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    points: list[Point]


def build_curve_plots(curves: Mapping[str, Sequence[tuple[int, float]]]) -> list[CurvePlot]:
    """Build a plot for each non-empty curve of (words, score). All share one score axis."""
    curves = {name: curve for name, curve in curves.items() if curve}
    if not curves:
        return []
    best_scores = [max(score for _, score in curve) for curve in curves.values()]
    lowest_score = min(score for curve in curves.values() for _, score in curve)
    low = max(lowest_score, min(best_scores) - _SCORE_RANGE)
    y_values = compute_tick_values(max(min(low, max(best_scores) - 1), 0), max(*best_scores, 1))
    y_ticks = [Tick(_get_position(value, y_values), f"{value:g}") for value in y_values]
    plots = []
    for name, curve in curves.items():
        x_values = compute_tick_values(0, max(_MAX_TICK_INTERVALS, *(words for words, _ in curve)))
        x_ticks = [Tick(_get_position(value, x_values), _format_count(value)) for value in x_values]
        points = [
            Point(
                x=_get_position(words, x_values),
                y=_get_position(score, y_values),
                label=f"{score:.2f} after {words:,} words",
            )
            for words, score in curve
        ]
        plots.append(CurvePlot(name, x_ticks, y_ticks, points))
    return plots


def compute_tick_values(low: float, high: float) -> list[float]:
    """Return multiples of 1, 2 or 5 times a power of ten that cover `low < high`."""
    min_step = (high - low) / _MAX_TICK_INTERVALS
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _get_position(value: float, tick_values: Sequence[float]) -> float:
    return (value - tick_values[0]) / (tick_values[-1] - tick_values[0])


def _format_count(count: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:g}{suffix}"
    return f"{count:g}"
