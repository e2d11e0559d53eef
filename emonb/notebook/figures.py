"""The figures of an evaluation's report, drawn from the tables of :mod:`emonb.evaluation.tables`."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from pandas import DataFrame

from emonb.evaluation import RatedResult
from emonb.notebook import plots
from emonb.systems.acoustic.rating import COVERAGE

_MOST_NAMED = 40  # Speakers. More are drawn by rank.


def _grid(count: int, columns: int, height: float, extra: float = 0.6, **sharing: Any) -> tuple[Figure, list[Any]]:
    """Return a figure with so many panels, each of this ``height`` in inches, and ``extra`` for the labels."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(plots.WIDTH, extra + rows * height))
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for ax in axes[count:]:
        ax.remove()
    return figure, axes[:count]


def _parts(table: DataFrame, column: str) -> list[tuple[Any, DataFrame]]:
    return list(table.groupby(column, sort=False)) if column in table else [("", table)]


def _systems(table: DataFrame) -> list[tuple[DataFrame, dict[str, Any]]]:
    """Return each system's rows, and how to draw them."""
    styles = zip(_parts(table, "system"), plots.COLOURS * 9, plots.MARKERS * 9)
    return [(rows, {"label": f" {name}", "color": c, "marker": m, "markersize": 4}) for (name, rows), c, m in styles]


def by_speaker(table: DataFrame) -> Figure:
    """Draw each speaker's UAR or CCC, from the lowest to the highest, with a panel for each scale."""
    measure, scales = "CCC" if "CCC" in table else "UAR", _parts(table, "scale")
    figure, axes = _grid(len(scales), 1, 2.2)
    for ax, (scale, own) in zip(axes, scales):
        order = own.groupby("speaker")[measure].mean().sort_values().index
        for rows, style in _systems(own):
            ax.plot(order.get_indexer(rows.speaker), rows[measure], linestyle="", **style)
        ax.set(title=scale, ylabel=measure + " (%)" * (measure == "UAR"), xlabel="speaker, by rank")
        if len(order) <= _MOST_NAMED:
            turned = 90 * (sum(map(len, order)) + len(order) > 50)
            ax.set_xticks(range(len(order)), [name[:14] for name in order], rotation=turned, size=8)
            ax.set_xlabel("speaker")
        ax.grid(axis="y", alpha=0.3)
    plots.legend(axes[0])
    return figure


def calibration(table: DataFrame) -> Figure:
    """Draw accuracy against top membership, or for each scale the intervals' coverage against the predicted rating."""
    scales = _parts(table, "scale")
    figure, axes = _grid(len(scales), 3, 2.6 if len(scales) == 1 else 1.9, sharey=True)
    for ax, (scale, own) in zip(axes, scales):
        across, up = ("predicted", "coverage") if scale else ("top membership", "accuracy")
        ideal = ((own[across].min(), 100 * COVERAGE), 0) if scale else ((0, 0), 1)
        ax.axline(ideal[0], slope=ideal[1], color=plots.GREY, linestyle=":", linewidth=1)
        for rows, style in _systems(own):
            ax.plot(rows[across], rows[up], clip_on=False, **style)
        ax.set(title=scale, xlabel=across + " (%)" * (not scale), ylim=(0, 100), xlim=None if scale else (0, 100))
        ax.set_ylabel(f"{up} (%)" * ax.get_subplotspec().is_first_col())
    plots.legend(axes[0])
    return figure


def agreement(result: RatedResult) -> Figure:
    """Draw each clip's predicted value against its rating, with a panel for each scale."""
    scales = result.corpus.scales
    figure, axes = _grid(len(scales), 3, min(2.8, 4.8 / min(len(scales), 3)))
    for ax, scale, true, value in zip(axes, scales, result.corpus.truth.T, result.values.T):
        many = len(true) > 3000  # A PDF of so many dots is slow to open.
        ax.scatter(true, value, s=7, alpha=np.clip(200 / len(true), 0.1, 0.7), linewidths=0, rasterized=many)
        ax.axline((value.mean(), value.mean()), slope=1, color=plots.GREY, linestyle=":", linewidth=1)
        ends = min(*ax.get_xlim(), *ax.get_ylim()), max(*ax.get_xlim(), *ax.get_ylim())
        ax.set(title=scale, xlabel="rated", xlim=ends, ylim=ends, aspect="equal")
        ax.set_ylabel("predicted" * ax.get_subplotspec().is_first_col())
    return figure


def effects(table: DataFrame) -> Figure:
    """Draw each feature's effect and its interval, with a panel for each class or scale. A clear one is filled."""
    kind, size = table.columns[1:3]
    features, parts = list(dict.fromkeys(table.feature)), sorted(_parts(table, kind), key=lambda part: part[0])
    columns = 4 if len(parts) in (4, 7, 8) or len(parts) > 9 else 3
    figure, axes = _grid(len(parts), columns, 0.5 + 0.155 * len(features), 0.3, sharex=True, sharey=True)
    for ax, (name, rows), colour in zip(axes, parts, plots.colours([name for name, _ in parts])):
        places, clear = [features.index(each) for each in rows.feature], (rows.low > 0) | (rows.high < 0)
        ax.axvline(0, color=plots.GREY, linewidth=0.6)
        ax.hlines(places, rows.low, rows.high, color=colour)
        ax.scatter(rows[size], places, s=16, c=np.where(clear, colour, "#FFFFFF"), edgecolors=colour, zorder=3)
        ax.set_title(name[:14])
        ax.tick_params(labelbottom=True, labelsize=9)
        ax.grid(axis="y", alpha=0.25)
    reach = 1 if size == "r" else min(table[["low", "high"]].abs().max(axis=None), 2 * table[size].abs().max())
    axes[0].set_yticks(range(len(features)), [name.replace("_", " ") for name in features])
    axes[0].set(ylim=(len(features) - 0.4, -0.6), xlim=(-1.05 * reach, 1.05 * reach))
    figure.supxlabel(f"{'correlation' if size == 'r' else 'Cohen’s d'} within speakers", size=10)
    return figure
