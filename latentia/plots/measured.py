"""Class profiles where some items are numbers, each of which needs an axis in its own units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from latentia.plots.checks import INTERVAL
from latentia.plots.style import MARKERS, as_text, group_colour, new_figure, panel_grid, state_label

PANELS_PER_ROW = 4


def plot_mixed_profiles(
    items: Sequence[tuple[Any, Sequence[Any], np.ndarray]],
    is_measured: Sequence[bool] | np.ndarray,
    sizes: pd.Series,
) -> Figure:
    """One panel for each item: each state's mean and sd, or its probability of each level.

    Each item is its name, the names of its rows, and their values as rows x states, or as draws of those.
    """
    n_rows, states = -(-len(items) // PANELS_PER_ROW), range(len(sizes))
    figure = new_figure(max(6, 2.6 * min(len(items), PANELS_PER_ROW)), 0.9 + 2.1 * n_rows)
    panels, is_drawn = panel_grid(figure, len(items), PANELS_PER_ROW), items[0][2].ndim == 3
    for axes, (name, levels, values), measured in zip(panels, items, is_measured, strict=True):
        draws = values if is_drawn else values[None]
        middle, (low, high) = draws.mean(axis=0), np.quantile(draws, INTERVAL, axis=0)
        for state in states:
            colour, shown = group_colour(state), slice(1 if measured else None)
            places = (
                [state] if measured else np.arange(len(levels)) + 0.6 * ((state + 0.5) / len(sizes) - 0.5)
            )
            if measured:
                mean, sd = middle[:, state]
                axes.vlines(state, mean - sd, mean + sd, color=colour, lw=7, alpha=0.3)
            axes.vlines(places, low[shown, state], high[shown, state], color=colour)
            label = state_label(sizes, state)
            axes.plot(
                places, middle[shown, state], MARKERS[state % len(MARKERS)], color=colour, ms=5, label=label
            )
        ticks = list(sizes.index) if measured else list(levels)
        axes.set_xticks(
            range(len(ticks)),
            [as_text(tick) for tick in ticks],
            rotation=0 if sum(len(str(tick)) + 2 for tick in ticks) < 30 else 90,
        )
        axes.set_xlim(-0.5, len(ticks) - 0.5)
        axes.set_title(as_text(name), fontsize=9)
        axes.set_ylabel("mean ± sd" if measured else "probability", fontsize=8)
        axes.tick_params(labelsize=8)
        if measured:
            axes.set_xlabel(as_text(sizes.index.name), fontsize=8)
        else:
            axes.set_ylim(-0.04, 1.04)
    keys = panels[0].get_legend_handles_labels()
    title = "Thin lines are 89% intervals" if is_drawn else None
    figure.legend(
        *keys, loc="outside lower center", ncols=4, frameon=False, fontsize=8, title=title, title_fontsize=8
    )
    return figure
