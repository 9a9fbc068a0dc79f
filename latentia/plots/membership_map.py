"""The probability that each cell lies in a bicluster (Sheng and others 2003, Figs. 2a and 3a)."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from latentia.plots.heat_map import member_order, shown_text
from latentia.plots.style import LEVEL_COLOURMAP, label_ticks, new_figure


def plot_membership(membership: pd.DataFrame, column_membership: pd.DataFrame, threshold: float) -> Figure:
    """The memberships are rows x biclusters and columns x biclusters."""
    rows, columns = (member_order(side.to_numpy(), threshold) for side in (membership, column_membership))
    row_chance, column_chance = membership.to_numpy()[rows], column_membership.to_numpy()[columns]
    outside = np.ones((len(rows), len(columns)), dtype=np.float32)
    for of_rows, of_columns in zip(row_chance.T, column_chance.T, strict=True):
        outside *= 1 - np.outer(of_rows, of_columns)
    figure = new_figure(9, 6)
    axes = figure.add_subplot()
    picture = axes.imshow(
        1 - outside, aspect="auto", cmap=LEVEL_COLOURMAP, vmin=0, vmax=1, interpolation="nearest"
    )
    figure.colorbar(picture, label="probability of lying in a bicluster")
    label_ticks(axes, "y", membership.index[rows])
    label_ticks(axes, "x", column_membership.index[columns], most=60)
    axes.set_ylabel(shown_text("rows", rows, membership.index))
    axes.set_xlabel(shown_text("columns", columns, column_membership.index))
    axes.set_title("Membership of cells" if membership.shape[1] else "No bicluster")
    return figure
