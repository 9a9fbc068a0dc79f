"""Judge an analysis on rows that it has not seen. All that is learned is learned inside the folds."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.bicluster.result import BiclusterResult
from latentia.core.checks import check_count
from latentia.core.result import Result, Summary
from latentia.data.encoding import Encoding
from latentia.data.respondents import by_row
from latentia.data.selecting import labels_by_row, select_genes, top_variable
from latentia.data.table import Table
from latentia.latent.result import LatentFit
from latentia.studies.analyses import Analysis, bind, plain
from latentia.studies.running import run_tasks, seeds

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Result):
    """What `cross_validate` returns.

    Attributes
    ----------
    rows : DataFrame
        For each row with an answer, its `fold` and, from the fit that did not see it, its `log_prob` (latent
        models) or its best fingerprint `score` (biclusters). With labels, also `label` and `predicted`.
    columns : Series
        In how many folds each column was used; those never used are left out.
    notes : tuple of str
    """

    rows: pd.DataFrame
    columns: pd.Series
    notes: tuple[str, ...]

    @property
    def accuracy(self) -> float | None:
        """The share of the labelled rows whose label was predicted; None without labels."""
        return float(self._correct.mean()) if "label" in self.rows else None

    @property
    def log_prob(self) -> float | None:
        """The sum over the rows, for a latent model. It compares only models of the same columns and bins."""
        return float(self.rows["log_prob"].sum()) if "log_prob" in self.rows else None

    @property
    def folds(self) -> pd.DataFrame:
        """Each fold's size and mean scores."""
        scores = self.rows.filter(["log_prob", "score"])
        if "label" in self.rows:
            scores["accuracy"] = self._correct.astype(float)
        groups = scores.groupby(self.rows["fold"])
        return pd.concat([groups.size().rename("rows"), groups.mean()], axis=1)

    @property
    def _correct(self) -> pd.Series:
        known = self.rows[self.rows["label"].notna()]
        return known["label"] == known["predicted"]

    def summary(self) -> Summary:
        tables, figures = {"Folds (means)": self.folds}, []
        if "label" in self.rows:
            figures.append(f"{self._correct.sum():,} of {len(self._correct):,} labels predicted")
            tables["Confusion"] = pd.crosstab(self.rows["label"], self.rows["predicted"])
        if self.log_prob is not None:
            error = self.rows["log_prob"].std() * len(self.rows) ** 0.5
            figures.append(f"log probability {self.log_prob:.1f} ± {error:.1f}")
        return Summary(", ".join([f"{len(self.folds)}-fold cross-validation", *figures]), tables, self.notes)

    def plot(self) -> "Figure":
        """Each fold's mean scores."""
        from latentia.plots.studies import plot_folds

        return plot_folds(self.folds)


def cross_validate(
    table: Any,
    analysis: Callable[..., Any],
    labels: Any = None,
    *,
    folds: int = 5,
    select: int | Callable[..., Any] | None = None,
    executor: Executor | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    **options: Any,
) -> CrossValidation:
    """Select columns, bin and fit on all folds but one, and score the rows of that one, for each fold.

    Parameters
    ----------
    table : DataFrame, 2-D array, DataArray, sparse matrix or AnnData
        Raw values.
    analysis : function
        `fit_latent_class`, `fit_structure`, `learn_structure`, `find_biclusters` or `fit_biclusters`; or your
        own, which passes the keywords `kind`, `random_seed` and `progressbar` on to one of those.
    labels : Series or sequence, optional
        Known classes. The fit never sees them: they balance the folds, steer `select`, and name the groups that
        were found, by the training rows in each. Of several latents, the one that predicts those rows best is used.
    folds : int
        As many as there are rows gives leave-one-out.
    select : int or function, optional
        A number of columns for `select_genes` or, without labels, `top_variable`. A function gets the training
        table, and its labels if there are any, and returns column labels.
    executor : concurrent.futures.Executor, optional
        By default, the local cores. One seed gives one result, and the same folds, on any executor.
    **options
        For `analysis`.

    Examples
    --------
    >>> import latentia as lt
    >>> table, diagnoses = lt.datasets.golub()
    >>> study = lt.cross_validate(table, lt.fit_latent_class, diagnoses, select=20, classes=3, random_seed=1)
    >>> study.rows.columns.tolist()
    ['fold', 'log_prob', 'label', 'predicted']
    """
    bound = bind(analysis, table, options)
    rows = bound.table.rows
    if bound.options.get("weights") is not None:
        raise ValueError(
            "Folds hold respondents, not weighted rows. Repeat each row by its count: "
            "table.loc[table.index.repeat(counts)].reset_index(drop=True)."
        )
    if bound.options.get("sampling_weights") is not None:
        raise ValueError("Cross-validation cannot allow for sampling_weights. Leave them out.")
    if bound.options.get("covariates") is not None:
        bound.options["covariates"] = by_row(bound.options["covariates"], rows, "covariates")
    if labels is not None:
        labels = labels_by_row(labels, rows, isinstance(table, np.ndarray | list) or sparse.issparse(table))
    if blank := int((~bound.answered).sum()):
        kept = np.flatnonzero(bound.answered)
        bound = replace(bound, table=bound.table.take(kept), answered=bound.answered[kept])
        rows, labels = bound.table.rows, None if labels is None else labels.iloc[kept]
    if labels is not None and labels.nunique() < 2:
        raise ValueError("labels must hold at least two classes.")
    folds = check_count("folds", folds, 2, len(rows))
    if select is not None and not callable(select):
        chooser: Any = top_variable if labels is None else select_genes
        select = partial(chooser, n=check_count("select", select), missing=bound.options.get("missing"))
    classes, names = pd.factorize(pd.Series(0, rows) if labels is None else labels, sort=True)
    first, *own = seeds(random_seed, folds + 1)
    fold_of = np.empty(len(rows), dtype=int)
    fold_of[np.lexsort([np.random.default_rng(first).random(len(rows)), classes])] = (
        np.arange(len(rows)) % folds
    )

    task = partial(_hold_out, bound, select, labels, classes, fold_of)
    parts, columns, unseen = zip(
        *run_tasks(task, list(enumerate(own)), executor, "Folds", progressbar), strict=True
    )
    scores = pd.concat(parts).sort_index().set_axis(rows)
    if labels is not None:
        scores["label"], scores["predicted"] = labels, pd.Series(names.take(scores.pop("predicted")), rows)
    used = pd.Series(
        np.bincount(np.concatenate(columns), minlength=len(bound.table.columns)), bound.table.columns
    )
    notes = [
        "Bins were cut inside the folds." if bound.encoding.measured.any() else "No column needed binning."
    ]
    if select is not None:
        notes.append(
            f"Columns were selected inside the folds: {(used > 0).sum():,} in some, {(used == folds).sum():,} in all."
        )
    if blank:
        notes.append(f"Rows with no answer are left out: {blank:,}.")
    if sum(unseen):
        notes.append(f"Cells of a level that their training rows lack count as missing: {sum(unseen):,}.")
    used = used[used > 0].sort_values(ascending=False, kind="stable").rename("folds")
    return CrossValidation(scores, used, tuple(notes))


def _hold_out(
    analysis: Analysis,
    select: Any,
    labels: pd.Series | None,
    classes: np.ndarray,
    fold_of: np.ndarray,
    task: tuple[int, int],
) -> tuple[pd.DataFrame, np.ndarray, int]:
    """The held-out rows' scores by position, the positions of the columns used, and the cells of unseen levels."""
    fold, seed = task
    kept, held = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
    train = analysis.table.take(kept)
    if select is not None:
        chosen = select(plain(train), *([] if labels is None else [labels.iloc[kept]]))
        train = train.select(pd.Index(chosen))
    fit = analysis(train, seed)
    test, unseen = _without_unseen(analysis.table.take(held), analysis.encoding, fit.data.encoding)
    if isinstance(fit, LatentFit):
        scores, groups = _latent_scores(fit, test, analysis.options.get("covariates"))
    else:
        scores, groups = _bicluster_scores(fit, test)
    frame = pd.DataFrame({"fold": fold, **scores}, index=held)
    if labels is not None:
        frame["predicted"] = _predict(groups, classes[kept])
    return frame, analysis.table.columns.get_indexer(train.columns), unseen


type Groups = list[
    tuple[np.ndarray, np.ndarray]
]  # ways to group: training and test rows x groups probabilities


def _latent_scores(fit: LatentFit, test: Any, covariates: Any) -> tuple[dict[str, np.ndarray], Groups]:
    # A row may have no answer in this fold's columns. It then names no group, and is placed by their sizes.
    groups = [
        (
            fit.predict_proba(None, z).fillna(0).to_numpy(),
            fit.predict_proba(test, z, covariates=covariates).fillna(fit.class_sizes(z)).to_numpy(),
        )
        for z in fit.structure.latents
    ]
    return {"log_prob": fit.log_prob(test, covariates=covariates).to_numpy()}, groups


def _bicluster_scores(fit: BiclusterResult, test: Any) -> tuple[dict[str, np.ndarray], Groups]:
    """A new row joins the bicluster with the best posterior odds, or none. The last group is that of none."""
    scores, one_hot = fit.score(test).to_numpy(), np.eye(len(fit) + 1)
    train = one_hot[fit.labels.to_numpy()]
    with np.errstate(divide="ignore"):
        odds = np.column_stack([scores, np.zeros(len(scores))]) + np.log(train.sum(axis=0))
    best = scores.max(axis=1) if len(fit) else np.full(len(scores), np.nan)
    return {"score": best}, [(train, one_hot[odds.argmax(axis=1)])]


def _predict(groups: Groups, classes: np.ndarray) -> np.ndarray:
    known = classes[:, None] == np.arange(max(classes.max(), 0) + 1)

    def classify(train: np.ndarray, rows: np.ndarray) -> np.ndarray:
        counts = train.T @ known + 1e-3 * known.mean(axis=0) + 1e-12
        return (rows @ (counts / counts.sum(axis=1, keepdims=True))).argmax(axis=1)

    return classify(*max(groups, key=lambda pair: (classify(pair[0], pair[0]) == classes).sum()))


def _without_unseen(test: Table, whole: Encoding, fitted: Encoding) -> tuple[Any, int]:
    test = test.select(fitted.columns)
    everywhere = whole.take(whole.columns.get_indexer(fitted.columns)).categories
    lacking = {
        position: list(set(present) - set(seen or ()))
        for position, (present, seen) in enumerate(zip(everywhere, fitted.categories, strict=True))
        if present is not None and present != seen
    }
    if not lacking:
        return test, 0
    values = test.values if isinstance(test.values, pd.DataFrame) else test.values.toarray()
    frame, unseen = pd.DataFrame(values, test.rows, test.columns), np.zeros(test.shape, dtype=bool)
    for position, levels in lacking.items():
        unseen[:, position] = frame.iloc[:, position].isin(levels)
    return frame.mask(unseen), int(unseen.sum())
