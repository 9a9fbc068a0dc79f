"""Class profiles, and the path of a structure search."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latentia.plots.style import (
    LEVEL_COLOURMAP,
    LONGEST_LABEL,
    MARKERS,
    as_text,
    group_colour,
    level_keys,
    new_figure,
    panel_grid,
    state_label,
)

DASHES = ("-", "--", "-.", ":")  # so that the lines stay apart in black and white
PANELS_PER_ROW = 6
MOST_LEGEND_ENTRIES = 12  # With more, neighbouring shades look alike, so the bars are labelled instead.


def plot_profiles(items: Sequence[tuple[Any, Sequence[Any], np.ndarray]], sizes: pd.Series) -> Figure:
    """One panel for each state, with one bar for each item.

    Each item is its name, the names of its levels, and their probabilities as levels x states.
    """
    n_columns = min(len(sizes), PANELS_PER_ROW)
    n_rows = -(-len(sizes) // n_columns)
    figure = new_figure(1.6 + 2.1 * max(n_columns, 2), 0.5 + n_rows * (0.9 + 0.24 * len(items)))
    panels = panel_grid(figure, len(sizes), PANELS_PER_ROW, sharey=True)
    first_levels = list(items[0][1])
    shared = len(first_levels) <= MOST_LEGEND_ENTRIES and all(list(item[1]) == first_levels for item in items)

    lines = np.concatenate([np.full(len(levels), line) for line, (_, levels, _) in enumerate(items)])
    shades = np.concatenate([np.linspace(0, 1, len(levels)) for _, levels, _ in items])
    names = [as_text(level) for _, levels, _ in items for level in levels]
    widths = np.vstack([table for _, _, table in items])
    lefts = np.vstack([table.cumsum(axis=0) - table for _, _, table in items])
    colours = colormaps[LEVEL_COLOURMAP](shades)
    for state, axes in enumerate(panels):
        axes.barh(lines, widths[:, state], left=lefts[:, state], color=colours, height=0.85)
        bars = zip(
            lines, names, lefts[:, state] + widths[:, state] / 2, widths[:, state], shades, strict=True
        )
        for line, name, middle, width, shade in bars:
            if not shared and (room := int(width * 28)) >= min(len(name), 6):
                colour = "white" if shade < 0.55 else "black"
                axes.text(middle, line, name[:room], ha="center", va="center", fontsize=6.5, color=colour)
        axes.set_title(state_label(sizes, state), fontsize=9)
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"], fontsize=7)
        axes.set(xlim=(0, 1), xlabel="probability")
        axes.tick_params(axis="y", labelsize=8, length=0)
    panels[0].set_yticks(range(len(items)), [as_text(name) for name, _, _ in items])
    panels[0].set_ylim(len(items) - 0.5, -0.5)
    if shared:
        keys = level_keys(first_levels, MOST_LEGEND_ENTRIES)
        figure.legend(handles=keys, loc="outside lower center", ncols=6, frameon=False, fontsize=8)
    return figure


def plot_estimates(rows: Mapping[str, pd.DataFrame], sizes: pd.Series, level: float) -> Figure:
    """One line for each state, through its lines of `LatentFit.estimates`, in a row of panels under each title.

    Probabilities share a panel, and means get one of their own.
    """
    counts = next(iter(rows.values())).groupby("quantity", sort=False).size()
    widths = (counts // len(sizes)).tolist()
    figure = new_figure(float(np.clip(1.5 + 0.5 * sum(widths), 6.5, 16)), 1.6 + 3 * len(rows))
    grid = figure.subplots(
        len(rows), len(widths), squeeze=False, sharex="col", sharey="col", width_ratios=widths
    )
    for panels, (title, lines) in zip(grid, rows.items(), strict=True):
        panels[0].set_title(as_text(title, 2 * LONGEST_LABEL), fontsize=9, loc="left")
        for axes, quantity in zip(panels, counts.index, strict=True):
            _draw_estimates(axes, lines[lines["quantity"] == quantity], sizes.index, level)
    labels = [state_label(sizes, state) for state in range(len(sizes))]
    across = max(1, int(13 * figure.get_figwidth() / (max(map(len, labels)) + 7)))  # 13 letters to an inch
    across = -(-len(labels) // -(-len(labels) // across))
    figure.legend(
        grid[0, 0].lines, labels, loc="outside upper center", ncols=across, frameon=False, fontsize=9
    )
    return figure


def _draw_estimates(axes: Axes, lines: pd.DataFrame, states: pd.Index, level: float) -> None:
    are_means = lines["quantity"].iloc[0] == "mean"
    offsets = 0.35 * ((np.arange(len(states)) + 0.5) / len(states) - 0.5)
    for number, (state, offset) in enumerate(zip(states, offsets, strict=True)):
        own = lines[lines["state"] == state]
        places, colour = np.arange(len(own)) + offset, group_colour(number)
        marker, dashes = MARKERS[number % len(MARKERS)], DASHES[number % len(DASHES)]
        axes.vlines(places, own["low"], own["high"], color=colour, lw=1)
        axes.plot(places, own["estimate"], color=colour, ms=4.5, lw=1.3, marker=marker, linestyle=dashes)
    names = [
        as_text(item) + ("" if are_means else f": {as_text(answer)}")
        for item, answer in zip(own["item"], own["level"], strict=True)
    ]
    axes.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor", fontsize=8)
    measure = "standardised mean" if are_means else "probability"
    axes.set(xlim=(-0.5, len(names) - 0.5), ylabel=f"{measure}, with {100 * level:g}% interval")
    axes.spines[["top", "right"]].set_visible(False)
    if not are_means:
        axes.set_ylim(-0.02, 1.02)


def plot_search(path: pd.DataFrame) -> Figure:
    """`path` has the columns "move" and "score", with one row for each step."""
    figure = new_figure(7.5, 4)
    axes = figure.add_subplot()
    axes.plot(path.index, path["score"], color="0.7", zorder=1)
    for number, (move, steps) in enumerate(path.groupby("move", sort=False)):
        marker = "os"[number // 7 % 2]
        colour = group_colour(number % 7)
        axes.scatter(steps.index, steps["score"], s=22, color=colour, marker=marker, label=move)
    axes.set(xlabel="step", ylabel="score: log L - (d / 2) ln N")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend(frameon=False, fontsize=8, loc="lower right")
    return figure
