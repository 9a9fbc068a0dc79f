"""What stands around a heat map: strips, names and keys. Sizes are in inches, so they hold in a panel of any size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product, takewhile
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, to_rgba_array
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation, Transform, blended_transform_factory
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import cdist

from latentia.plots.style import as_text

FONT, LETTER, LINE = 7, 0.06, 0.125  # points; and at that size, the inches that a letter and a line take
STRIP, GAP, LEADER = 0.14, 0.04, 0.2
MOST_KEYS = 20  # categories in a track's key; more colours cannot be told apart
# Paul Tol's muted palette, unlike that of the groups, so that no category seems to be a group.
TRACK_COLOURS = (
    "#332288",
    "#DDCC77",
    "#882255",
    "#44AA99",
    "#CC6677",
    "#117733",
    "#88CCEE",
    "#999933",
    "#AA4499",
)
MOST_COLOURS = 100  # over all the tracks; further ones would only look like repeats
EYE_WEIGHTS = 3, 4, 2, 0  # of red, green, blue and opacity, in how far apart two colours look
TRACK_COLOURMAPS = "Greens", "Purples", "Oranges", "Greys"


@dataclass
class Margins:
    """The inches that are taken on each side of `axes`, and how far down the keys have come."""

    axes: Axes
    left: float = GAP
    right: float = GAP
    keys: float = 0.0
    widest_key: float = 0.0
    colours: int = 0
    colourmaps: int = 0

    def strip(self, side: Literal["left", "right", "top"], picture: np.ndarray, size: float = STRIP) -> Axes:
        """A picture that lines up with the rows or, at the top, with the columns."""
        whole = self.axes.transAxes
        if side == "top":
            bounds, frame = (0.0, GAP, 1.0, size), (whole, self._inches(0, 1))
        else:
            start = self.right if side == "right" else -self.left - size
            bounds, frame = (start, 0.0, size, 1.0), (self._inches(side == "right", 0), whole)
            setattr(self, side, getattr(self, side) + size + GAP)
        strip = self.axes.inset_axes(bounds, transform=blended_transform_factory(*frame))
        strip.imshow(picture, aspect="auto", interpolation="nearest")
        strip.set(xticks=[], yticks=[])
        strip.spines[:].set_linewidth(0.4)
        return strip

    def track(self, name: Any, values: pd.Series) -> tuple[str, Any]:
        """A strip for one annotation, white where that is missing. It returns the arguments for `key`."""
        if values.dtype.kind == "M" and values.nunique() > len(TRACK_COLOURS):
            values = values.dt.year + (values.dt.day_of_year - 1) / 366
        if values.dtype.kind in "iuf" and (values.nunique() > len(TRACK_COLOURS) or (values % 1 > 0).any()):
            numbers = np.ma.masked_invalid(values.to_numpy(float, na_value=np.nan))
            shades = colormaps[TRACK_COLOURMAPS[self.colourmaps % len(TRACK_COLOURMAPS)]]
            key: Any = ScalarMappable(cmap=ListedColormap(shades(np.linspace(0.2, 1, 200))))
            picture, self.colourmaps = key.to_rgba(numbers), self.colourmaps + 1
        else:
            categories = pd.Categorical(values).remove_unused_categories()
            colours = self._next_colours(len(names := categories.categories))
            picture = np.vstack([colours, np.ones(4)])[categories.codes]
            key = [
                Patch(color=c, label=text)
                for text, c in zip(_apart(names[:MOST_KEYS]), colours, strict=False)
            ]
            if len(names) > MOST_KEYS:
                key.append(Patch(color="white", label=f"and {len(names) - MOST_KEYS:,} more"))
            key += [missing_key()] * bool(values.isna().any())
        strip = self.strip("right", picture[:, None])
        strip.set_xticks([0], [as_text(name)], rotation=90, fontsize=FONT)
        strip.tick_params(length=0)
        return as_text(name), key

    def key(self, title: str, key: ScalarMappable | list[Patch], room: float) -> None:
        """A colour bar or a legend, below the last or, with no `room` left there, in a new column."""
        height = 1.0 if isinstance(key, ScalarMappable) else 1.25 * LINE * len(key) + GAP
        if self.keys and self.keys + height + LINE > room:
            self.right, self.keys, self.widest_key = self.right + self.widest_key, 0.0, 0.0
        labels = ["0" * 6] if isinstance(key, ScalarMappable) else [str(patch.get_label()) for patch in key]
        self.widest_key = max(self.widest_key, width_of(title.split("\n")), 3 * STRIP + width_of(labels))
        corner, left, top = self._inches(1, 1), self.right + 0.1, -self.keys - 1.5 * LINE
        self.axes.text(left, top + GAP, title, transform=corner, fontsize=FONT, va="bottom")
        if isinstance(key, ScalarMappable):
            bar = self.axes.inset_axes((left, top - 0.9, STRIP, 0.85), transform=corner)
            self.axes.figure.colorbar(key, cax=bar).formatter.set_useOffset(False)  # type: ignore[attr-defined]
            bar.tick_params(labelsize=FONT)
        else:
            place = {"loc": "upper left", "bbox_to_anchor": (left, top), "bbox_transform": corner}
            look = {
                "frameon": False,
                "fontsize": FONT,
                "borderpad": 0,
                "borderaxespad": 0,
                "labelspacing": 0.4,
            }
            legend = Legend(self.axes, key, labels, **place, **look)  # type: ignore[arg-type]
            self.axes.add_artist(legend).set_clip_on(False)
        self.keys += height + 1.5 * LINE

    def names(
        self, side: Literal["left", "bottom"], places: np.ndarray, names: Sequence[str], room: float
    ) -> None:
        """Names at places from 0 to 1 along a side of `room` inches, moved apart as little as will do."""
        step = min(LINE / room, 1 / max(len(names), 1))
        lanes = step * np.arange(len(names))
        spread = (
            isotonic_regression(places - lanes).x.clip(step / 2, 1 + step / 2 - step * len(names)) + lanes
        )
        whole, inches = self.axes.transAxes, self._inches(0, 0)
        is_left, start = side == "left", -self.left if side == "left" else 0.0
        frame = blended_transform_factory(*((inches, whole) if is_left else (whole, inches)))
        line = {
            "arrowstyle": "-",
            "lw": 0.4,
            "shrinkA": 1,
            "shrinkB": 0,
            "relpos": (1, 0.5) if is_left else (0.5, 1),
        }
        look: dict[str, Any] = (
            {"ha": "right", "va": "center"} if is_left else {"ha": "center", "va": "top", "rotation": 90}
        )
        size = FONT * min(1, 1.15 * step * room / LINE)
        for name, place, moved in zip(names, places, spread, strict=True):
            ends = (
                [(start, 1 - place), (start - LEADER, 1 - moved)]
                if is_left
                else [(place, 0), (moved, -LEADER)]
            )
            self.axes.annotate(
                name, ends[0], ends[1], frame, frame, line, annotation_clip=False, fontsize=size, **look
            )
        if is_left:
            self.left += LEADER + width_of(names)

    def laid_out_width(self) -> float:
        """The inches that the map keeps, once the figure has made room for what stands beside it."""
        if (figure := self.axes.get_figure(root=True)) and (engine := figure.get_layout_engine()):
            engine.execute(figure)
        return self.axes.bbox.width / self.axes.figure.dpi

    def _inches(self, x: float, y: float) -> Transform:
        return self.axes.figure.dpi_scale_trans + ScaledTranslation(x, y, self.axes.transAxes)  # type: ignore[arg-type]

    def _next_colours(self, count: int) -> np.ndarray:
        first, self.colours = self.colours, self.colours + count
        return np.take(_distinct_colours(), range(first, first + count), axis=0, mode="wrap")


@cache
def _distinct_colours() -> np.ndarray:
    """The palette and then, from a grid, each next colour as far as can be from white and from those before it."""
    grid = to_rgba_array(np.array(list(product(np.linspace(0.1, 0.95, 7), repeat=3))))
    colours = [*to_rgba_array(["white", *TRACK_COLOURS])]
    for _ in range(MOST_COLOURS - len(TRACK_COLOURS)):
        colours.append(grid[cdist(grid, colours, w=EYE_WEIGHTS).min(axis=1).argmax()])
    return np.array(colours[1:])


def _apart(labels: Sequence[Any]) -> list[str]:
    """Labels as text. Where shortening would make two alike, they lose their common start instead of their ends."""
    if len(set(texts := [as_text(label) for label in labels])) == len(texts):
        return texts
    start = len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*map(str, labels), strict=False))))
    return [as_text(f"…{str(label)[start:]}") for label in labels]


def width_of(names: Sequence[str]) -> float:
    return LETTER * max(map(len, names), default=0) + 2 * GAP


def missing_key() -> Patch:
    return Patch(facecolor="white", edgecolor="grey", label="missing")
