"""Posterior predictive checks, and class profiles with intervals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from latentia.plots.style import (
    MARKERS,
    as_text,
    empty_figure,
    group_colour,
    label_ticks,
    new_figure,
    panel_grid,
    shared_legend,
    state_label,
)

INTERVAL = 0.055, 0.945  # ArviZ's 89%
MOST_PAIRS = 30  # about as many lines as stay legible on a page


def plot_row_checks(checks: Sequence[tuple[np.ndarray, np.ndarray]]) -> Figure:
    """For each bicluster, the rows' scores in falling order: in the data, and in replicates x rows."""
    if not checks:
        return empty_figure("No bicluster, so nothing to replicate")
    figure = new_figure(max(6, 3.7 * min(len(checks), 3)), 0.6 + 2.9 * math.ceil(len(checks) / 3))
    panels = panel_grid(figure, len(checks), 3)
    for number, (axes, (observed, replicates)) in enumerate(zip(panels, checks, strict=True)):
        ranks, band = 1 + np.arange(len(observed)), np.quantile(replicates, INTERVAL, axis=0)
        axes.fill_between(ranks, *band, color=group_colour(5), lw=0, label="replicates, 89%")
        axes.plot(ranks, observed, color="black", lw=1, marker="." * (len(ranks) < 40), label="data")
        if len(ranks) > 500:
            axes.set_xscale("log")
        else:
            axes.locator_params(axis="x", integer=True)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.set(title=f"Bicluster {number}", xlabel="rank of the row", ylabel="likeness to the fingerprint")
    shared_legend(figure, 2)
    return figure


def plot_pair_checks(observed: pd.Series, replicates: np.ndarray) -> Figure:
    """A measure of dependence for pairs of items, in the data and in replicates x pairs."""
    if observed.empty:
        return empty_figure("There is no pair of items to check")
    values, (low, high) = observed.to_numpy(), np.quantile(replicates, INTERVAL, axis=0)
    surprise = np.abs(values - replicates.mean(axis=0)) / (replicates.std(axis=0) + 1e-9)
    shown, outside = np.argsort(-surprise, kind="stable")[:MOST_PAIRS], (values < low) | (values > high)
    figure = new_figure(8, 1.7 + 0.2 * len(shown))
    axes, lines = figure.add_subplot(), np.arange(len(shown))
    axes.hlines(lines, low[shown], high[shown], color=group_colour(5), lw=5, label="replicates, 89%")
    styles = (~outside, "o", "black", "data"), (outside, "D", group_colour(3), "data, outside")
    for chosen, marker, colour, name in styles:
        axes.plot(values[shown][chosen[shown]], lines[chosen[shown]], marker, ms=4, color=colour, label=name)
    axes.set_yticks(lines, [" and ".join(map(as_text, pair)) for pair in observed.index[shown]], fontsize=7)
    axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel="dependence (Cramér's V)")
    axes.set_title(
        f"{outside.sum():,} of {len(values):,} pairs lie outside; the worst come first", fontsize=10
    )
    shared_legend(figure, 3)
    return figure


def plot_profile_intervals(
    items: Sequence[tuple[Any, Sequence[Any], np.ndarray]], sizes: pd.Series
) -> Figure:
    """Each item is its name, the names of its levels, and their probabilities as draws x levels x states."""
    figure = new_figure(max(5, 2.6 * min(len(items), 4)), 1 + 1.75 * math.ceil(len(items) / 4))
    panels = panel_grid(figure, len(items), 4, sharey=True)
    offsets = 0.6 * ((np.arange(len(sizes)) + 0.5) / len(sizes) - 0.5)
    for axes, (name, levels, draws) in zip(panels, items, strict=True):
        (low, high), mean = np.quantile(draws, INTERVAL, axis=0), draws.mean(axis=0)
        for state, offset in enumerate(offsets):
            places, colour = np.arange(len(levels)) + offset, group_colour(state)
            label = state_label(sizes, state)
            axes.vlines(places, low[:, state], high[:, state], color=colour, lw=1.2)
            axes.plot(places, mean[:, state], MARKERS[state % 5], ms=3.5, color=colour, label=label)
        label_ticks(axes, "x", levels, most=12)
        fits = sum(len(str(level)) + 1 for level in levels) < 32
        for text in axes.get_xticklabels():
            text.set(rotation=0 if fits else 25, ha="center" if fits else "right")
        axes.tick_params(axis="y", labelsize=7)
        axes.set(ylim=(-0.03, 1.03), xlim=(-0.5, len(levels) - 0.5))
        axes.set_title(as_text(name), fontsize=9)
    figure.supylabel("probability, with 89% interval", fontsize=9)
    shared_legend(figure, 4)
    return figure
