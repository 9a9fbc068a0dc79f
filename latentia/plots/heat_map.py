"""Heat maps of a table, reordered by bicluster (Sheng and others 2003, Figs. 2a and 3a)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from latentia.plots.style import (
    LEVEL_COLOURMAP,
    group_colour,
    label_ticks,
    level_colours,
    level_keys,
    new_figure,
)

LEAST_SHOWN = 80  # rows or columns in no bicluster: enough for contrast, without dwarfing a small one


def bicluster_heat_map(
    codes: pd.DataFrame,
    level_names: Sequence[Any],
    membership: pd.DataFrame,
    column_membership: pd.DataFrame,
    threshold: float,
) -> Figure:
    """`codes` is -1 where missing; the memberships are rows x biclusters and columns x biclusters."""
    values, row_chance, column_chance = codes.to_numpy(), membership.to_numpy(), column_membership.to_numpy()
    in_rows, in_columns, count = row_chance > threshold, column_chance > threshold, membership.shape[1]
    rows = _member_order(row_chance, threshold)
    columns = _member_order(column_chance, threshold, within=_mean_level_inside(values, in_rows, in_columns))

    figure = new_figure(10, 6.5)
    bar = min(0.25, 0.022 * max(count, 1))
    grid = figure.add_gridspec(2, 2, width_ratios=[1, 0.62 * bar], height_ratios=[bar, 1])
    axes = figure.add_subplot(grid[1, 0])
    colours = level_colours(len(level_names))
    picture = np.vstack([colours, [1, 1, 1, 1]]).astype(np.float32)[values[np.ix_(rows, columns)]]
    is_large = max(picture.shape) > 700
    axes.imshow(picture, aspect="auto", interpolation="antialiased" if is_large else "nearest")
    _label_axes(axes, codes.index, rows, codes.columns, columns)
    handles = level_keys(level_names, 12)
    if (values < 0).any():
        handles.append(Patch(facecolor="white", edgecolor="grey", label="missing"))
    figure.legend(handles=handles, title="level", loc="outside right center", frameon=False)
    if not count:
        axes.set_title("No bicluster")
        return figure

    for k in range(count):
        _outline(axes, in_rows[rows, k], in_columns[columns, k], group_colour(k))
    top, side = figure.add_subplot(grid[0, 0]), figure.add_subplot(grid[1, 1])
    top.imshow(_tinted(column_chance[columns]).swapaxes(0, 1), aspect="auto", interpolation="nearest")
    side.imshow(_tinted(row_chance[rows]), aspect="auto", interpolation="nearest")
    label_ticks(top, "y", range(count), most=10)
    label_ticks(side, "x", range(count), most=10)
    top.set(xticks=[], title="Biclusters (bars: probability of membership, from white at 0)")
    side.set(yticks=[])
    side.tick_params(labelrotation=0)
    return figure


def plot_membership(membership: pd.DataFrame, column_membership: pd.DataFrame, threshold: float) -> Figure:
    """Each cell's probability of lying in a bicluster. The memberships are as for `bicluster_heat_map`."""
    rows, columns = (_member_order(side.to_numpy(), threshold) for side in (membership, column_membership))
    row_chance, column_chance = membership.to_numpy()[rows], column_membership.to_numpy()[columns]
    outside = np.ones((len(rows), len(columns)), dtype=np.float32)
    for of_rows, of_columns in zip(row_chance.T, column_chance.T, strict=True):
        outside *= 1 - np.outer(of_rows, of_columns)
    figure = new_figure(9, 6)
    axes = figure.add_subplot()
    inside = 1 - outside
    picture = axes.imshow(inside, LEVEL_COLOURMAP, aspect="auto", vmin=0, vmax=1, interpolation="nearest")
    figure.colorbar(picture, label="probability of lying in a bicluster")
    _label_axes(axes, membership.index, rows, column_membership.index, columns)
    axes.set_title("Membership of cells" if membership.shape[1] else "No bicluster")
    return figure


def _member_order(chance: np.ndarray, threshold: float, within: np.ndarray | None = None) -> np.ndarray:
    """Positions grouped by the biclusters that hold them, then an even sample of the rest, the likeliest first.

    Without that sampling, a small bicluster in a large table would be a line.
    """
    member = chance > threshold
    likeliest = -chance.max(axis=1, initial=0)
    # Reflected binary order puts what two neighbouring biclusters share between them.
    reflected = np.logical_xor.accumulate(member, axis=1)
    order = np.lexsort([likeliest if within is None else within, *~reflected.T[::-1]])
    inside = member.any(axis=1)
    rest = np.flatnonzero(~inside)[np.argsort(likeliest[~inside], kind="stable")]
    shown = min(len(rest), max(LEAST_SHOWN if inside.any() else 600, int(inside.sum())))
    return np.concatenate([order[inside[order]], rest[np.arange(shown) * len(rest) // max(shown, 1)]])


def _mean_level_inside(codes: np.ndarray, in_rows: np.ndarray, in_columns: np.ndarray) -> np.ndarray:
    means = np.zeros(codes.shape[1])
    for rows, columns in zip(in_rows.T[::-1], in_columns.T[::-1], strict=True):
        block = codes[np.ix_(rows, columns)]
        means[columns] = block.clip(0).sum(axis=0) / np.maximum((block >= 0).sum(axis=0), 1)
    return means


def _label_axes(axes: Axes, index: pd.Index, rows: np.ndarray, header: pd.Index, columns: np.ndarray) -> None:
    """Name the rows and columns that are shown, and say how many they are."""

    def shown(name: str, count: int, total: int) -> str:
        if count == total:
            return f"{total:,} {name}"
        return f"{count:,} of {total:,} {name} (of those in no bicluster, a sample)"

    label_ticks(axes, "y", index[rows])
    label_ticks(axes, "x", header[columns], most=60)
    axes.set(ylabel=shown("rows", len(rows), len(index)), xlabel=shown("columns", len(columns), len(header)))


def _tinted(chance: np.ndarray) -> np.ndarray:
    colours = np.array([to_rgb(group_colour(k)) for k in range(chance.shape[1])])
    return 1 - chance.clip(0, 1)[:, :, None] * (1 - colours)


def _outline(axes: Axes, in_rows: np.ndarray, in_columns: np.ndarray, colour: str) -> None:
    """Box the bicluster's longer runs of rows and columns; the bars mark the rest."""
    for top, height in _runs(in_rows):
        for left, width in _runs(in_columns):
            for edge, weight in (("white", 3.0), (colour, 1.6)):
                corner = left - 0.5, top - 0.5
                axes.add_patch(Rectangle(corner, width, height, fill=False, ec=edge, lw=weight))


def _runs(inside: np.ndarray) -> list[tuple[int, int]]:
    ends = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2)
    return [(start, stop - start) for start, stop in ends if stop - start >= 0.15 * inside.sum()]
