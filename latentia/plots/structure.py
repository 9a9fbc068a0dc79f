"""The graph of a latent structure model, drawn from left to right so that labels stay level."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from latentia.plots.style import as_text, group_colour, new_figure

MOST_LINES = 300  # More would name more items, in a figure too tall to read.
BEND = 0.4
LINE_HEIGHT, COLUMN_WIDTH, WIDEST_EDGE = 0.2, 1.05, 5.0


def plot_structure(
    states: Mapping[Any, int],
    parents: Mapping[Any, Sequence[Any]],
    strengths: Mapping[tuple[Any, Any], float] | None = None,
) -> Figure:
    """Each item hangs from its strongest parent; arrows from its other parents are orange.

    A latent with one state has no information to give a width, though its items may be correlated, so the arrows
    to them are dashed.
    """
    dashed = {
        (parent, node)
        for node, of in parents.items()
        for parent in of
        if states[parent] == 1 and node not in states
    }
    weight = {arrow: value for arrow, value in (strengths or {}).items() if 1 not in map(states.get, arrow)}
    main = {node: max(of, key=lambda parent: weight.get((parent, node), 0)) for node, of in parents.items()}
    position, labels = _place(states, main, weight)
    n_columns, n_lines = (max(place[axis] for place in position.values()) + 1 for axis in (0, 1))
    height = min(LINE_HEIGHT * n_lines + 0.9, 120)
    figure = new_figure(min(max(COLUMN_WIDTH * n_columns + 1.6, 5.5), 60), max(height, 2))
    axes = figure.add_subplot()

    strongest = max(weight.values(), default=0) or 1
    for is_main, colour in ((True, "0.45"), (False, group_colour(1))):
        arrows = [
            (parent, node)
            for node, of in parents.items()
            for parent in of
            if node in position and (parent == main[node]) == is_main
        ]
        widths = [
            0.3 + WIDEST_EDGE * weight.get(arrow, 0) / strongest if strengths and arrow not in dashed else 1
            for arrow in arrows
        ]
        styles = ["dashed" if arrow in dashed else "solid" for arrow in arrows]
        segments = [_arc(position[parent], position[node], 0 if is_main else BEND) for parent, node in arrows]
        axes.add_collection(
            LineCollection(
                segments,
                linewidths=widths,
                linestyles=styles or "solid",
                colors=colour,
                alpha=0.8,
                capstyle="round",
            )
        )
    for latent, n_states in states.items():
        box: dict[str, Any] = {"boxstyle": "round,pad=0.3", "facecolor": group_colour(0), "edgecolor": "none"}
        text = f"{as_text(latent)} ({n_states})"
        axes.text(*position[latent], text, ha="center", va="center", color="white", fontsize=8, bbox=box)
    for place, text in labels:
        box = {"boxstyle": "square,pad=0.12", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
        axes.text(place[0] + 0.05, place[1], text, va="center", fontsize=8, bbox=box)
    axes.set(xlim=(-0.5, n_columns + 0.3), ylim=(max([n_lines, *(p[1] + 1 for p, _ in labels)]), -1))
    axes.set_axis_off()
    note = f"; width is mutual information, up to {strongest:.2f} nats" if weight else ""
    if dashed:
        note += "\nDashed: no classes, though normal items may be correlated"
    axes.set_title(f"Latents (states) and items{note}", fontsize=9, loc="left")
    return figure


type _Place = tuple[float, float]


def _arc(start: _Place, end: _Place, bend: float) -> np.ndarray:
    """A line that bows to the left, so that it misses the latents that share a column with its ends."""
    along = np.linspace(0, 1, 25)[:, None]
    return (1 - along) * start + along * end - 4 * along * (1 - along) * [bend, 0]


def _place(
    states: Mapping[Any, int], main: Mapping[Any, Any], weight: Mapping[tuple[Any, Any], float]
) -> tuple[dict[Any, _Place], list[tuple[_Place, str]]]:
    """One line for each item that is shown, and each latent level with the middle of its children."""
    children: dict[Any, list[Any]] = {latent: [] for latent in states}
    for node, parent in main.items():
        children[parent].append(node)
    shown = len(main) if len(main) - len(states) < MOST_LINES else max(3, MOST_LINES // len(states))
    position: dict[Any, _Place] = {}
    labels: list[tuple[_Place, str]] = []
    order, line = [], 0.0
    waiting = [(next(latent for latent in states if latent not in main), 0)]
    while waiting:
        latent, depth = waiting.pop()
        order.append(latent)
        position[latent] = depth, line
        items = [node for node in children[latent] if node not in states]
        items.sort(key=lambda item: -weight.get((latent, item), 0))
        for item in items[:shown]:
            position[item] = depth + 1, line
            labels.append((position[item], as_text(item)))
            line += 1
        if len(items) > shown:
            labels.append(((depth + 1, line), f"and {len(items) - shown:,} more"))
            line += 1
        line += 0.6 if children[latent] else 1.4
        waiting += [(node, depth + 1) for node in reversed(children[latent]) if node in states]
    for latent in reversed(order):
        if lines := [position[node][1] for node in children[latent] if node in position]:
            position[latent] = position[latent][0], (min(lines) + max(lines)) / 2
    return position, labels
