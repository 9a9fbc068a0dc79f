"""Biclusters' fingerprints, and the scores that they give to rows (Sheng and others 2003, Figs. 2, 3 and 5)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latentia.plots.style import (
    GROUP_COLOURS,
    MARKERS,
    as_text,
    empty_figure,
    label_ticks,
    level_colours,
    level_keys,
    new_figure,
)

BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}  # of a legend
MOST_NAMED_CLASSES = 14  # a longer legend would outgrow a figure of one bicluster


def plot_fingerprints(pairs: Sequence[tuple[pd.DataFrame, pd.DataFrame]], is_normal: bool) -> Figure:
    """Each bicluster's pattern and background: columns x levels, or for measurements a column "score"."""
    if not pairs:
        return empty_figure("No bicluster, so no fingerprint")
    figure = new_figure(10, 0.6 + 2.9 * len(pairs))
    grid = figure.add_gridspec(2 * len(pairs), height_ratios=[3, 1] * len(pairs))
    for number, pair in enumerate(pairs):
        first = figure.add_subplot(grid[2 * number : 2 * number + 1 + is_normal])
        first.set_title(f"Bicluster {number}: {len(pair[0]):,} columns", fontsize=10)
        if is_normal:
            _shifts(first, *pair)
            continue
        pattern = pair[0]
        order = np.argsort(pattern.to_numpy() @ np.arange(pattern.shape[1]), kind="stable")
        colours = level_colours(pattern.shape[1])
        panels = first, figure.add_subplot(grid[2 * number + 1])
        for axes, shares, name in zip(panels, pair, ("inside", "outside"), strict=True):
            tops = shares.to_numpy()[order].cumsum(axis=1)
            for top, colour in zip(tops.T[::-1], colours[::-1], strict=True):
                axes.stairs(top, np.arange(len(order) + 1) - 0.5, fill=True, color=colour)
            if len(order) <= 60:
                axes.vlines(np.arange(len(order)) + 0.5, 0, 1, color="white", lw=1)
            axes.set(xlim=(-0.5, len(order) - 0.5), ylim=(0, 1), xticks=[], yticks=[0, 1])
            axes.set_ylabel(name, fontsize=8)
            axes.tick_params(labelsize=7)
        label_ticks(panels[1], "x", pattern.index[order], most=60)
        keys = level_keys(pattern.columns, 6)[::-1]
        panels[0].legend(handles=keys, title="share of level", fontsize=7, title_fontsize=8, **BESIDE)
    return figure


def _shifts(axes: Axes, pattern: pd.DataFrame, background: pd.DataFrame) -> None:
    inside = pattern["score"].sort_values(kind="stable")
    size = 5 if len(inside) < 100 else 1.5
    axes.plot(background["score"].loc[inside.index].to_numpy(), "s", ms=size, color="0.6", label="outside")
    axes.plot(inside.to_numpy(), "o", ms=size, color=GROUP_COLOURS[0], label="inside")
    axes.set_ylabel("mean, on the normal scale", fontsize=8)
    axes.legend(fontsize=8, markerscale=5 / size, **BESIDE)
    label_ticks(axes, "x", inside.index, most=60)


def plot_scores(sets: dict[str, pd.DataFrame], classes: Sequence[pd.Series]) -> Figure:
    """For each set of rows, their scores as rows x biclusters, and their classes."""
    count = next(iter(sets.values())).shape[1]
    if not count:
        return empty_figure("No bicluster, so no scores")
    figure = new_figure(10, 0.9 + 1.9 * count)
    sizes = np.array([len(scores) for scores in sets.values()])
    ratios = np.maximum(sizes, sizes.sum() / 4)
    panels = figure.subplots(count, len(sets), squeeze=False, sharey="row", sharex="col", width_ratios=ratios)
    codes, names = pd.factorize(pd.concat(classes), sort=True, use_na_sentinel=False)
    keys = {}
    codes_by_set = np.split(codes, sizes.cumsum()[:-1])
    for line, (title, scores), own in zip(panels.T, sets.items(), codes_by_set, strict=True):
        order = np.argsort(own, kind="stable")
        size = float(np.clip(60 / np.sqrt(len(own)), 1.2, 5))
        for number, axes in enumerate(line):
            axes.axhline(0, color="0.6", lw=0.6)
            for code in np.unique(own):
                places = np.flatnonzero(own[order] == code)
                style = {"color": GROUP_COLOURS[code % 7], "ms": size, "rasterized": len(own) > 2000}
                heights = scores.to_numpy()[order[places], number]
                (keys[code],) = axes.plot(places, heights, MARKERS[code % 5], **style)
            axes.tick_params(labelsize=8)
        line[0].set_title(f"{title} ({len(own):,})", fontsize=10)
        if len(own) <= 80:
            label_ticks(line[-1], "x", scores.index[order], most=80 if len(own) == sizes.max() else 20)
    for number, axes in enumerate(panels[:, 0]):
        axes.set_ylabel(f"bicluster {number}\nlog likelihood ratio", fontsize=8)
    shown = sorted(keys)[:MOST_NAMED_CLASSES]
    texts = ["unlabelled" if pd.isna(name) else as_text(name) for name in names[shown]]
    handles = [keys[code] for code in shown]
    legend = figure.legend(handles, texts, loc="outside right upper", frameon=False, fontsize=8)
    for key in legend.get_lines():
        key.set_markersize(5)
    return figure
