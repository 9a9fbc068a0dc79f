"""Traces of bicluster chains (Sheng and others 2003, Fig. 1)."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from latentia.plots.style import empty_figure, group_colour, new_figure

MOST_CELLS = 4_000_000  # of the labels' windowed means, at a time


def plot_traces(traces: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """One line of panels for each bicluster, and one panel for each of its quantities, given as chains x draws."""
    if not traces:
        return empty_figure("No bicluster, so no trace")
    figure = new_figure(11, 0.8 + 1.7 * len(traces))
    panels = figure.subplots(len(traces), 3, squeeze=False, sharex=True)
    for line, (title, quantities) in zip(panels, traces.items(), strict=True):
        for axes, (name, chains) in zip(line, quantities.items(), strict=True):
            for number, chain in enumerate(chains):
                axes.plot(chain, color=group_colour(number), lw=0.6, alpha=0.7, label=f"chain {number}")
            axes.set_title(f"{title}: {name}", fontsize=9)
            axes.tick_params(labelsize=8)
            axes.ticklabel_format(useOffset=False, style="plain")
            if chains.dtype.kind == "i":
                axes.set_ylim(chains.min() - 1, chains.max() + 1)
                axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    for axes in panels[-1]:
        axes.set_xlabel("draw")
    legend = figure.legend(
        *panels[0, 0].get_legend_handles_labels(),
        loc="outside upper right",
        ncols=8,
        frameon=False,
        fontsize=8,
    )
    for key in legend.get_lines():
        key.set_linewidth(2.5)
    return figure


def plot_label_means(labels: Mapping[str, Mapping[str, np.ndarray]], window: int) -> Figure:
    """For each bicluster, its rows' and columns' labels as chains x draws x labels."""
    if not labels:
        return empty_figure("No bicluster, so no labels")
    figure = new_figure(9.5, 1 + 1.7 * len(labels))
    panels = figure.subplots(len(labels), 2, squeeze=False, sharex=True)
    for line, (title, sides) in zip(panels, labels.items(), strict=True):
        for axes, (name, chains) in zip(line, sides.items(), strict=True):
            spreads = np.array([windowed_spread(chain, window) for chain in chains])
            for number, spread in enumerate(spreads):
                axes.plot(np.column_stack([spread, -spread]), color=group_colour(number), lw=1)
            axes.axhline(0, color="0.6", lw=0.6)
            reach = max(1.15 * spreads.max(), 0.01)
            axes.set_ylim(-reach, reach)
            axes.set_title(f"{title}: {name}{'' if spreads.any() else ' (none changes)'}", fontsize=9)
            axes.tick_params(labelsize=8)
    for axes in panels[-1]:
        axes.set_xlabel(f"first draw of a window of {window}")
    figure.suptitle(
        "Windowed label means about their final level: ± one sd over the labels, by chain", fontsize=10
    )
    return figure


def windowed_spread(labels: np.ndarray, window: int) -> np.ndarray:
    """Of draws x labels: each label's mean in each window, less that of its last windows, and their sd."""
    (draws, count), sums = labels.shape, np.zeros((2, len(labels) - window + 1))
    for part in np.array_split(labels, 1 + labels.size // MOST_CELLS, axis=1):
        running = np.pad(part, ((1, 0), (0, 0))).cumsum(axis=0, dtype=np.int32)
        means = (running[window:] - running[:-window]) / window
        means -= means[-min(2 * window, draws // 4) :].mean(axis=0)
        sums += means.sum(axis=1), (means**2).sum(axis=1)
    return np.sqrt((sums[1] / count - (sums[0] / count) ** 2).clip(0))
