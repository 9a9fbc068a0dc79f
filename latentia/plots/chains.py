"""Traces of bicluster chains (Sheng and others 2003, Fig. 1)."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from latentia.plots.style import empty_figure, group_colour, new_figure, panel_grid, shared_legend

MOST_CELLS = 4_000_000  # of the labels' windowed means at a time: fewer save memory, more save calls


def plot_traces(traces: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """One line of panels for each bicluster, and one panel for each of its quantities, given as chains x draws."""
    if not traces:
        return empty_figure("No bicluster, so no trace")
    figure = new_figure(11, 0.8 + 1.7 * len(traces))
    for axes, chains in _panels(figure, traces, "draw"):
        for number, chain in enumerate(chains):
            axes.plot(chain, color=group_colour(number), lw=0.6, alpha=0.7, label=f"chain {number}")
        axes.ticklabel_format(useOffset=False, style="plain")
        if chains.dtype.kind == "i":
            axes.set_ylim(chains.min() - 1, chains.max() + 1)
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    for key in shared_legend(figure, 8, "outside upper right").get_lines():
        key.set_linewidth(2.5)
    return figure


def plot_label_means(labels: Mapping[str, Mapping[str, np.ndarray]], window: int) -> Figure:
    """For each bicluster, its rows' and columns' labels as chains x draws x labels."""
    if not labels:
        return empty_figure("No bicluster, so no labels")
    figure = new_figure(9.5, 1 + 1.7 * len(labels))
    for axes, chains in _panels(figure, labels, f"first draw of a window of {window}"):
        spreads = np.array([windowed_spread(chain, window) for chain in chains])
        for number, spread in enumerate(spreads):
            axes.plot(np.column_stack([spread, -spread]), color=group_colour(number), lw=1)
        axes.axhline(0, color="0.6", lw=0.6)
        reach = max(1.15 * spreads.max(), 0.01)
        axes.set_ylim(-reach, reach)
        if not spreads.any():
            axes.title.set_text(f"{axes.get_title()} (none changes)")
    figure.suptitle(
        "Windowed label means about their final level: ± one sd over the labels, by chain", fontsize=10
    )
    return figure


def _panels(
    figure: Figure, lines: Mapping[str, Mapping[str, np.ndarray]], xlabel: str
) -> Iterator[tuple[Axes, np.ndarray]]:
    """A titled panel for each array, with one line of them for each bicluster."""
    arrays = {f"{title}: {name}": array for title, line in lines.items() for name, array in line.items()}
    panels = panel_grid(figure, len(arrays), len(arrays) // len(lines), sharex=True)
    for axes, (title, array) in zip(panels, arrays.items(), strict=True):
        axes.set_title(title, fontsize=9)
        axes.tick_params(labelsize=8)
        axes.set_xlabel(xlabel, visible=axes in panels[-(len(arrays) // len(lines)) :])
        yield axes, array


def windowed_spread(labels: np.ndarray, window: int) -> np.ndarray:
    """Of draws x labels: each label's mean in each window, less that of its last windows, and their sd."""
    (draws, count), sums = labels.shape, np.zeros((2, len(labels) - window + 1))
    for part in np.array_split(labels, 1 + labels.size // MOST_CELLS, axis=1):
        running = np.pad(part, ((1, 0), (0, 0))).cumsum(axis=0, dtype=np.int32)
        means = (running[window:] - running[:-window]) / window
        means -= means[-min(2 * window, draws // 4) :].mean(axis=0)
        sums += means.sum(axis=1), (means**2).sum(axis=1)
    return np.sqrt((sums[1] / count - (sums[0] / count) ** 2).clip(0))
