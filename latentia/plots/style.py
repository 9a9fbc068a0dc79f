"""What every figure shares: colour-blind-safe palettes, and labels that stay text."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.patches import Patch

# Okabe and Ito's palette.
GROUP_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#000000")
LEVEL_COLOURMAP = "cividis"
MARKERS = "os^Dv"  # so that colour is never the only cue
LONGEST_LABEL = 22  # longer labels say more, but squeeze the panels


def group_colour(group: int) -> str:
    return GROUP_COLOURS[group % len(GROUP_COLOURS)]


def new_figure(width: float, height: float) -> Figure:
    """A figure that a notebook shows once, as a cell's value, and that pyplot does not keep alive."""
    figure = plt.figure(figsize=(width, height), layout="constrained")
    plt.close(figure)
    return figure


def panel_grid(figure: Figure, count: int, across: int, **options: Any) -> list[Axes]:
    """`count` panels, `across` to a line."""
    panels = figure.subplots(math.ceil(count / across), min(count, across), squeeze=False, **options).ravel()
    for axes in panels[count:]:
        axes.set_axis_off()
    return list(panels[:count])


def shared_legend(figure: Figure, columns: int, where: Any = "outside lower center") -> Legend:
    """One legend for the whole figure, from the labels in its first panel."""
    keys = figure.axes[0].get_legend_handles_labels()
    return figure.legend(*keys, loc=where, ncols=columns, frameon=False, fontsize=8)


def level_colours(count: int) -> np.ndarray:
    """One RGBA colour for each level, from dark to light."""
    return plt.colormaps[LEVEL_COLOURMAP](np.linspace(0, 1, count))


def level_keys(names: Sequence[Any], most: int) -> list[Patch]:
    """Legend keys for the levels, skipping evenly where there are more than `most`."""
    pairs = zip(names, level_colours(len(names)), strict=True)
    keys = [Patch(color=colour, label=as_text(name)) for name, colour in pairs]
    return keys[:: math.ceil(len(names) / most)]


def state_label(sizes: Any, state: int) -> str:
    """A state's name, or else its latent's and its number; and its size, from a Series of them."""
    name = sizes.index[state]
    text = (
        as_text(name, 2 * LONGEST_LABEL) if isinstance(name, str) else f"{as_text(sizes.index.name)} = {name}"
    )
    return f"{text} ({sizes.iloc[state]:.0%})"


def as_text(label: Any, longest: int = LONGEST_LABEL) -> str:
    """A user's label, shortened, with nothing that matplotlib would read as mathematics."""
    text = str(label)
    if len(text) > longest:
        text = text[: longest - 1] + "…"
    return text.replace("$", r"\$")


def label_ticks(axes: Axes, axis: Literal["x", "y"], labels: Sequence[Any], most: int = 40) -> None:
    """Name positions 0, 1, ... along an axis, skipping evenly where there are more than `most`."""
    positions = range(0, len(labels), max(1, math.ceil(len(labels) / most)))
    names = [as_text(labels[position]) for position in positions]
    if axis == "x":
        axes.set_xticks(positions, names, rotation=90, fontsize=7)
    else:
        axes.set_yticks(positions, names, fontsize=7)


def empty_figure(message: str) -> Figure:
    """A figure that says why there is nothing to draw."""
    figure = new_figure(5, 1.2)
    axes = figure.add_subplot()
    axes.text(0.5, 0.5, message, ha="center", va="center")
    axes.set_axis_off()
    return figure
