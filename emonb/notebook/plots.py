"""The book's style, and the figures that several chapters or a command draw."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emonb._runtime.files import replacing
from emonb.core import Array

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY, YELLOW = COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00"),
    *("#CC79A7", "#56B4E9", "#555555", "#F0E442"),
)
_EMOTIONS = ("sadness", "happiness", "disgust", "anger", "fear", "boredom", "neutral", "surprise")
MARKERS = "osD^vPX*<>"
WIDTH = 5.4
"""Of every figure, in inches. On a phone, ten-point text then comes to nine pixels."""


def use_style() -> None:
    """Set matplotlib's defaults to the book's."""
    settings: dict[Any, Any] = {
        "figure.constrained_layout.use": True,
        "savefig.dpi": 165,
        "font.size": 10,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": plt.cycler(color=COLOURS),
        "legend.frameon": False,
        "legend.columnspacing": 1.0,
        "legend.handletextpad": 0.4,
        "legend.handlelength": 1.5,
        "image.cmap": "magma",
        "text.parse_math": False,  # A class may be called $5.
    }
    plt.rcParams.update(settings)


def panels(rows: int = 1, columns: int = 1, height: float = 2.8, **options: Any) -> tuple[Figure, Any]:
    """Return a figure as wide as the page and ``height`` inches high, and its axes."""
    return plt.subplots(rows, columns, figsize=(WIDTH, height), **options)


def colours(classes: Sequence[str]) -> list[str]:
    """Return a colour for each class. An emotion has the same one in every corpus."""
    fixed = dict(zip(_EMOTIONS, COLOURS))
    spare = [colour for emotion, colour in fixed.items() if emotion not in classes] or list(COLOURS)
    others = [name for name in classes if name not in fixed]
    return [fixed.get(name) or spare[others.index(name) % len(spare)] for name in classes]


def image(ax: Axes, values: Array, title: str, label: str, seconds: float, signed: bool = False) -> None:
    """Draw ``(frames, dims)`` against time, with a colour bar; ``signed`` values are white at zero."""
    limit = np.percentile(np.abs(values), 97)
    scale: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit} if signed else {}
    extent = (0, seconds, 0.5, values.shape[1] + 0.5)
    ax.figure.colorbar(ax.imshow(values.T, origin="lower", aspect="auto", extent=extent, **scale), pad=0.01)
    ax.set(title=title, ylabel=label)


def confusions(matrices: Mapping[str, Array], classes: Sequence[str], columns: int = 2) -> Figure:
    """Draw confusion matrices ``(k, k)`` by title, each row scaled to 100%."""
    columns = min(columns, len(matrices))
    rows, side = -(-len(matrices) // columns), min(4.4 / columns, 3.0)
    figure, axes = panels(rows, columns, 0.9 + rows * (side + 0.2), squeeze=False)
    names = [name[:14] for name in classes]
    for i, (ax, (title, counts)) in enumerate(zip(axes.flat, matrices.items())):
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (r, c), share in np.ndenumerate(shares if len(classes) * columns <= 16 else np.zeros((0, 0))):
            if share >= 0.05:
                colour = "w" if share > 0.55 else "k"
                ax.text(c, r, f"{100 * share:.0f}", ha="center", va="center", size=9, color=colour)
        bottom, left = i + columns >= len(matrices), i % columns == 0
        ax.set_xticks(range(len(names)), names if bottom else [], rotation=90)
        ax.set_yticks(range(len(names)), names if left else [])
        ax.set(title=title, xlabel="predicted" * bottom, ylabel="true" * left)
    for ax in axes.flat[len(matrices) :]:
        ax.set_axis_off()
    return figure


def principal_plane(points: Array) -> Array:
    """Return the first two principal components ``(n, 2)`` of ``(n, dims)``."""
    from sklearn.decomposition import PCA

    return PCA(2, random_state=0).fit_transform(np.pad(points, ((0, 0), (0, 1))))


def scatter(ax: Axes, plane: Array, labels: Array, classes: Sequence[str], title: str = "") -> None:
    """Draw ``(n, 2)`` points by class number ``(n,)``, in colour and by shape. A class of -1 is left out."""
    for c, (name, colour) in enumerate(zip(classes, colours(classes))):
        x, y = plane[labels == c].T
        ax.scatter(x, y, s=13, color=colour, marker=MARKERS[c % len(MARKERS)], linewidths=0, label=f" {name}")
    ax.set(title=title, xlabel="first component")
    if ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
        ax.set_ylabel("second component")


def legend(ax: Axes, columns: int = 4) -> None:
    """Put the legend of one panel under the whole figure."""
    ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=columns, markerscale=1.4)


def bars(ax: Axes, groups: Sequence[str], series: Mapping[str, Sequence[float]], label: str) -> None:
    """Draw a bar for each series, from shares of one, in each group; the axis is in percent."""
    width = 0.8 / len(series)
    for i, (name, values) in enumerate(series.items()):
        ax.bar(np.arange(len(groups)) + (i + 0.5) * width - 0.4, 100 * np.array(values), width, label=name)
    ax.set_xticks(range(len(groups)), groups)
    ax.set(ylabel=f"{label} (%)")


def ranking(scores: Mapping[str, Sequence[float]], series: Sequence[str] = ("",), label: str = "UAR") -> Figure:
    """Draw named ``scores``, as shares of one, in horizontal bars: each name has one for each of the ``series``."""
    figure, ax = panels(height=0.8 + len(scores) * (0.12 + 0.18 * len(series)) + 0.3 * (len(series) > 1))
    height, values = 0.8 / len(series), 100 * np.reshape(list(scores.values()), (len(scores), -1))
    for i, name in enumerate(series):
        drawn = ax.barh(np.arange(len(scores)) + (i + 0.5) * height - 0.4, values[:, i], 0.95 * height, label=name)
        ax.bar_label(drawn, fmt="%.1f", padding=2)
    ax.set_yticks(range(len(scores)), list(scores))
    ax.set(xlabel=f"{label} (%)", xlim=(0, 112), xticks=range(0, 101, 20))
    ax.invert_yaxis()
    if len(series) > 1:
        legend(ax)
    return figure


def diagram(boxes: Mapping[str, tuple[float, float]], arrows: Sequence[tuple[str, str]], height: float) -> Figure:
    """Draw ``boxes`` of text at places from 0 to 1, rightwards and downwards, with ``arrows`` between them by text."""
    figure, ax = panels(height=height)
    style = {"boxstyle": "round,pad=0.4", "facecolor": "#E3F1FA", "edgecolor": BLUE}
    drawn = {text: ax.text(*place, text, ha="center", va="center", bbox=style) for text, place in boxes.items()}
    for tail, head in arrows:
        ends = {"patchA": drawn[tail].get_bbox_patch(), "patchB": drawn[head].get_bbox_patch()}
        ax.annotate("", boxes[head], boxes[tail], arrowprops={"arrowstyle": "-|>", "color": GREY} | ends)
    ax.set(xlim=(0, 1), ylim=(1, 0))
    ax.set_axis_off()
    return figure


def band(ax: Axes, x: Array, runs: Array, label: str, colour: str) -> None:
    """Draw the mean of ``(seeds, len(x))`` shares in percent, with a band from the lowest to the highest."""
    ax.plot(x, 100 * runs.mean(axis=0), color=colour, label=label)
    ax.fill_between(x, 100 * runs.min(axis=0), 100 * runs.max(axis=0), color=colour, alpha=0.18, linewidth=0)


def write_timeline(path: Path, names: Sequence[str], timeline: Sequence[Any]) -> None:
    """Plot a timeline's memberships of the classes with these ``names``, or its ratings, in the path's format."""
    use_style()
    draw = _rated_timeline if any(each.ratings for each in timeline) else _stacked_timeline
    figure = draw(np.array([0, *(each.clip.end for each in timeline)]), names, timeline)
    figure.axes[-1].set(xlabel="time (s)", xlim=(0, timeline[-1].clip.end))
    with replacing(path) as draft:
        figure.savefig(draft)


def _stacked_timeline(edges: Array, classes: Sequence[str], steps: Sequence[Any]) -> Figure:
    memberships = [[each.memberships.get(name, 0) for each in (*steps, steps[-1])] for name in classes]
    figure = Figure(figsize=(WIDTH, 3))
    ax = figure.subplots()
    ax.stackplot(edges, memberships, labels=[f" {name}" for name in classes], colors=colours(classes), step="post")
    ax.set(ylabel="membership", ylim=(0, 1))
    legend(ax)
    return figure


def _rated_timeline(edges: Array, scales: Sequence[str], steps: Sequence[Any]) -> Figure:
    figure = Figure(figsize=(WIDTH, 0.9 + 1.5 * len(scales)))
    for ax, scale in zip(figure.subplots(len(scales), sharex=True, squeeze=False).flat, scales):
        value, low, high = np.transpose([each.ratings.get(scale, [np.nan] * 3) for each in steps])
        ax.bar(edges[:-1], high - low, np.diff(edges), low, align="edge", color=SKY, alpha=0.4, label="90% interval")
        ax.hlines(value, edges[:-1], edges[1:], color=BLUE, label="predicted")
        ax.set_ylabel(scale)
        ax.use_sticky_edges = False  # A value at the end of the scale would hide in the axis.
    legend(ax)
    return figure
