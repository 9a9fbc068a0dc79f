"""The figures of a `BiclusterResult`: here its parts become the plain arrays that the plots take."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.bicluster.correlated.columns import GroupFingerprint
from latentia.bicluster.correlated.trace import spec_of_groups
from latentia.bicluster.found import FoundBicluster
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.markers import contrasts
from latentia.bicluster.trace import drawn_labels
from latentia.bicluster.values import Values, has_values, holds_words
from latentia.core.checks import check_count
from latentia.core.wording import some
from latentia.data.respondents import by_row
from latentia.data.selecting import labels_by_row
from latentia.data.table import lacks_labels, named_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    type Fit = Any  # a BiclusterResult, of which these are the methods


def plot(
    self: "Fit",
    annotations: Any = None,
    *,
    names: Mapping[int, Any] | Sequence[Any] | None = None,
    standardize: bool | None = None,
    figsize: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
    table: Any = None,
) -> "Figure":
    """A heat map of the table, with the rows by bicluster and the best markers named.

    Within a bicluster, like rows lie side by side. The bars at the left and, for up to eight biclusters, at the top
    give the probability of membership, from white at 0.

    Of a large table it shows the best 300 columns, and an even sample of the rows.

    Parameters
    ----------
    annotations : Series, DataFrame, array, or one or more names, optional
        What is known of the rows, such as diagnosis or age. Each column becomes a track beside them. Rows are
        matched by label, and an array by position. Names are columns of `obs`, in the AnnData that was fitted or,
        after `load`, in the one given as `table`.
    names : list, or dict by number, optional
        For the biclusters.
    standardize : bool, optional
        Whether to show each column as z-scores. By default measurements are in the units of `markers`, unless the
        columns differ so much in level or scale that one range of colours would hide the groups.
    figsize : (width, height), optional
        In inches.
    ax : Axes, optional
        Draw there, in a figure of your own. Make that with ``layout="constrained"``, which leaves room for the keys.
    table : table, optional
        As for `markers`. Without it, a result that was saved without its measurements shows their bins.
    """
    from latentia.plots.heat_map import HeatMap

    if ax is not None and figsize is not None:
        raise ValueError("Give figsize or ax, not both: axes have the size of their own figure.")
    data, is_known = self.data, table is not None or has_values(self)
    values = Values.of(self, table) if is_known else Values.of_codes(self)
    is_measured = is_known and (data.encoding.measured.any() or values.numbers.depth is not None)
    if is_measured and standardize is None and holds_words(data.encoding).any():
        standardize = True
    heat_map = HeatMap(
        (values if is_measured else Values.of_codes(self)).take,
        values.units,
        None if is_measured else data.encoding.shared_level_names(),
        self.membership,
        self.column_membership,
        contrasts(self, values)[0].correlation.T,
        self.settings["threshold"],
        _names(names, len(self)),
        _tracks(_looked_up(annotations, self.obs if table is None else named_columns(table)), data.rows),
    )
    return heat_map.draw(ax, figsize, standardize)


def _names(names: Mapping[int, Any] | Sequence[Any] | None, count: int) -> list[Any]:
    if names is None or isinstance(names, Mapping | pd.Series):
        return [({} if names is None else names).get(k, f"Bicluster {k}") for k in range(count)]
    if isinstance(names, str) or len(names) != count:
        raise ValueError(f"names must hold one name for each of the {count} biclusters; got {names!r}.")
    return list(names)


def _looked_up(annotations: Any, obs: pd.DataFrame | None) -> Any:
    """The columns that `annotations` names. A list that holds no column's name has a value for each row instead."""
    names, known = (
        [annotations] if isinstance(annotations, str) else annotations,
        () if obs is None else obs.columns,
    )
    are_words = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if not (isinstance(annotations, str) or (are_words and any(name in known for name in names))):
        return annotations
    if obs is None:
        raise ValueError(
            f"To look up {some(names)} in obs, pass the AnnData as table=. Otherwise give the annotations "
            "themselves, as a Series or a DataFrame."
        )
    if absent := [name for name in names if name not in known]:
        raise ValueError(
            f"annotations names columns that obs lacks: {some(absent)}. It has {some(known) or 'none'}."
        )
    return obs[list(names)]


def _tracks(annotations: Any, rows: pd.Index) -> pd.DataFrame:
    """A row that the annotations lack is missing in them. Where one side is only numbered, rows go by position."""
    if annotations is None:
        return pd.DataFrame(index=rows)
    if not isinstance(annotations, pd.Series | pd.DataFrame | Mapping):
        frame = by_row(annotations, rows, "annotations")
        return frame.set_axis(["annotation"], axis=1) if frame.shape[1] == 1 else frame
    is_unnamed = isinstance(annotations, pd.Series) and annotations.name is None
    frame = pd.DataFrame({"annotation": annotations} if is_unnamed else annotations).infer_objects()
    if rows.isin(frame.index).any():
        if not frame.index.is_unique:
            raise ValueError(f"annotations repeats the rows {some(frame.index[frame.index.duplicated()])}.")
        return frame.reindex(rows)
    if len(frame) == len(rows) and any(own.equals(pd.RangeIndex(len(own))) for own in (rows, frame.index)):
        return frame.set_axis(rows)
    raise ValueError(
        f"annotations has none of the table's rows: it has {some(frame.index, 3)}, and the table {some(rows, 3)}."
    )


def plot_trace(self: "Fit") -> "Figure":
    """Each bicluster's log density, height and width, draw by draw and chain by chain."""
    from latentia.plots.chains import plot_traces

    return plot_traces(
        {
            f"Bicluster {number}": {
                "log density": found.idata["sample_stats"]["lp"].to_numpy(),
                **{
                    size: found.draws[size].to_numpy().astype(int)
                    for size in ("height", "width")
                    if size in found.draws
                },
            }
            for number, found in enumerate(self)
        }
    )


def plot_label_means(self: "Fit", window: int = 50) -> "Figure":
    """How far the labels' means over each `window` draws lie from their final level. Settled chains are flat."""
    from latentia.plots.chains import plot_label_means

    window = min(
        [check_count("window", window), *(found.idata["posterior"].sizes["draw"] // 2 for found in self)]
    )
    labels = {
        f"Bicluster {number}": {
            side: found.draws[side].to_numpy() for side in ("rows", "columns") if side in found.draws
        }
        for number, found in enumerate(self)
    }
    return plot_label_means(labels, window)


def plot_membership(self: "Fit") -> "Figure":
    """Each cell's probability of lying in a bicluster, as the product of its row's and its column's."""
    from latentia.plots.heat_map import plot_membership

    return plot_membership(self.membership, self.column_membership, self.settings["threshold"])


def plot_fingerprints(self: "Fit") -> "Figure":
    """Each bicluster's pattern on its columns, beside their background."""
    from latentia.plots.fingerprints import plot_fingerprints

    pairs = [(found.pattern, found.background) for found in self]
    return plot_fingerprints(pairs, any("score" in pattern for pattern, _ in pairs))


def plot_scores(self: "Fit", train: Any, test: Any = None, labels: Any = None) -> "Figure":
    """Each row's score under each fingerprint.

    Parameters
    ----------
    train, test : table
        Raw values: the rows that were fitted, and any others.
    labels : Series or sequence, optional
        Known classes, by row label, or in order for `train` and then `test`. By default the colours are the
        biclusters of the training rows.
    """
    from latentia.plots.fingerprints import plot_scores

    sets = {"Training rows": self.score(train)} | ({} if test is None else {"Test rows": self.score(test)})
    rows = [scores.index for scores in sets.values()]
    if labels is None:
        names = self.labels.map(lambda number: "in none" if number < 0 else f"bicluster {number}")
        return plot_scores(sets, [names.reindex(rows[0]), *(pd.Series("test", own) for own in rows[1:])])
    classes = labels_by_row(labels, rows[0].append(rows[1:]), lacks_labels(train))
    return plot_scores(sets, [classes.iloc[: len(rows[0])], classes.iloc[len(rows[0]) :]][: len(sets)])


def plot_predictive(self: "Fit", replicates: int = 50, random_seed: Any = None) -> "Figure":
    """A posterior predictive check: the rows' likeness to each fingerprint, in order, against replicates'.

    The model expects a step between members and the rest. Data that slope through it hold a gradient, not a group.
    """
    from latentia.plots.checks import plot_row_checks

    replicates, rng = check_count("replicates", replicates, 2), np.random.default_rng(random_seed)
    return plot_row_checks([row_likeness(found, replicates, rng) for found in self])


def row_likeness(
    found: FoundBicluster, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' scores on the bicluster's columns, highest first, in the data and in `count` replicates.

    The fingerprint was chosen to suit the data, which would always outscore a replicate. So each table's scores
    are scaled to average 1 over as many rows as the bicluster has, and 0 over the rest.
    """
    if isinstance(fingerprint := found.fingerprint, GroupFingerprint):
        scores = fingerprint.classifier.likeness(spec_of_groups(found.idata), fingerprint.group, count, rng)
    else:
        scores = _likeness_of_cells(found, count, rng)
    scores = -np.sort(-scores)
    height = min(len(found.rows), scores.shape[1] - 1)
    high, low = (part.mean(axis=1, keepdims=True) for part in np.split(scores, [height], axis=1))
    scores = (scores - low) / np.maximum(high - low, 1e-12)
    return scores[0], scores[1:]


def _likeness_of_cells(found: FoundBicluster, count: int, rng: np.random.Generator) -> np.ndarray:
    spec, likelihood, sizes = found.spec, found.spec.likelihood, found.draws.sizes
    own = spec.columns.index.get_indexer(found.columns.to_flat_index())
    needed, shown = (slice(None), own) if likelihood.ties_columns else (own, slice(None))
    values, parameters = spec.observed[:, needed], [value[needed] for value in spec.parameters.values()]
    tables = [values]
    for chain, draw in rng.integers((sizes["chain"], sizes["draw"]), size=(count, 2)):
        rows, columns = drawn_labels(found.idata, chain, draw)
        labels = Assignment(rows, columns[:, needed])
        tables.append(likelihood.draw(rng, labels, values, *likelihood.update(labels, values, *parameters)))
    return np.array([found.fingerprint.likeness(table[:, shown]) for table in tables])
