"""Judge an analysis on rows that it has not seen. All that is learned is learned inside the folds."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from latentia.core.checks import check_count
from latentia.core.result import Result, Summary
from latentia.data.encoding import Encoding
from latentia.data.respondents import by_row
from latentia.data.selecting import labels_by_row, select_genes, top_variable
from latentia.data.table import Table, lacks_labels
from latentia.data.weights import Units, check_units, check_weights, row_frequencies
from latentia.latent.survey.design import SurveyDesign
from latentia.studies.analyses import Analysis, bind, plain
from latentia.studies.running import Runner, draw_seeds

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Result):
    """What `cross_validate` returns.

    Attributes
    ----------
    rows : DataFrame
        For each respondent, its `fold` and, from the fit that did not see it, its `log_prob` (latent
        models) or its best fingerprint `score` (biclusters). With labels, also `label` and `predicted`. For a
        survey, also its `weight`, scaled to a mean of 1, by which every figure weighs it.
    columns : Series
        In how many folds each column was used; those never used are left out.
    notes : tuple of str
    design_error : float or None
        For a survey, the standard error of `log_prob` under its design.
    """

    rows: pd.DataFrame
    columns: pd.Series
    notes: tuple[str, ...]
    design_error: float | None = None

    @property
    def accuracy(self) -> float | None:
        """The share of the labelled rows whose label was predicted; None without labels."""
        if "label" not in self.rows:
            return None
        return float(np.average(self._correct, weights=self._weights[self.rows["label"].notna()]))

    @property
    def log_prob(self) -> float | None:
        """The sum over the rows, for a latent model. It compares only models of the same columns and bins."""
        return float(self.rows["log_prob"] @ self._weights) if "log_prob" in self.rows else None

    @property
    def folds(self) -> pd.DataFrame:
        """Each fold's size and mean scores."""
        scores = self.rows.filter(["log_prob", "score"])
        if "label" in self.rows:
            scores["accuracy"] = self._correct.astype(float)
        totals, weights = (
            own.mul(self._weights, axis=0).groupby(self.rows["fold"]) for own in (scores, scores.notna())
        )
        return pd.concat([totals.size().rename("rows"), totals.sum() / weights.sum()], axis=1)

    @property
    def _weights(self) -> pd.Series:
        return self.rows.get("weight", pd.Series(1.0, self.rows.index))

    @property
    def _correct(self) -> pd.Series:
        known = self.rows[self.rows["label"].notna()]
        return known["label"] == known["predicted"]

    def summary(self) -> Summary:
        tables, figures = {"Folds (means)": self.folds}, []
        if "label" in self.rows:
            figures.append(f"{self._correct.sum():,} of {len(self._correct):,} labels predicted")
            if "weight" in self.rows:
                figures[-1] += f" ({self.accuracy:.0%} by weight)"
            tables["Confusion"] = pd.crosstab(self.rows["label"], self.rows["predicted"])
        if self.log_prob is not None:
            error = self.design_error or self.rows["log_prob"].std() * len(self.rows) ** 0.5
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
    cores: int | None = None,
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
    executor, cores
        As for `compare`.
    **options
        For `analysis`. With `clusters`, a fold holds whole clusters; `strata` are spread over the folds; and
        `sampling_weights` weigh the held-out scores too.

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
    survey = _survey(bound)
    if bound.options.get("covariates") is not None:
        bound.options["covariates"] = by_row(bound.options["covariates"], rows, "covariates")
    if labels is not None:
        labels = labels_by_row(labels, rows, lacks_labels(table))
    counted = bound.answered if survey is None else survey.counted
    blank, unweighted = int((~bound.answered).sum()), int((bound.answered & ~counted).sum())
    if not counted.all():
        kept = np.flatnonzero(counted)
        bound = replace(bound, table=bound.table.take(kept), answered=bound.answered[kept])
        rows, labels = bound.table.rows, None if labels is None else labels.iloc[kept]
    if labels is not None and labels.nunique() < 2:
        raise ValueError("labels must hold at least two classes.")
    strata, units = _sampling_units(survey, len(rows))
    folds = check_count("folds", folds, 2, len(rows))
    if folds > (n_units := int(units.max()) + 1):
        raise ValueError(f"A fold holds whole clusters, and there are only {n_units:,}. Use fewer folds.")
    if select is not None and not callable(select):
        chooser: Any = top_variable if labels is None else select_genes
        select = partial(chooser, n=check_count("select", select), missing=bound.options.get("missing"))
    classes, names = pd.factorize(pd.Series(0, rows) if labels is None else labels, sort=True)
    first, *seeds = draw_seeds(random_seed, folds + 1)
    # The units are dealt out by stratum and by class, so that each fold has its share of each.
    leaders = np.unique(units, return_index=True)[1]
    dealt = np.lexsort([np.random.default_rng(first).random(n_units), classes[leaders], strata[leaders]])
    fold_of = (np.argsort(dealt) % folds)[units]

    tasks = [partial(_hold_out, bound, select, labels, fold_of == fold) for fold in range(folds)]
    outcomes = Runner(executor, cores, progressbar).run("Folds", tasks, seeds)
    parts, columns, unseen = zip(*outcomes, strict=True)
    scores = pd.concat(parts).sort_index().set_axis(rows)
    scores.insert(0, "fold", fold_of)
    if labels is not None:
        scores["label"], scores["predicted"] = labels, pd.Series(names.take(scores.pop("predicted")), rows)
    used = pd.Series(np.sum(columns, axis=0), bound.table.columns)
    is_binned = bound.encoding.binned.any()
    notes = ["Bins were cut inside the folds." if is_binned else "No column needed binning."]
    if select is not None:
        notes.append(
            f"Columns were selected inside the folds: {(used > 0).sum():,} in some, {(used == folds).sum():,} in all."
        )
    if blank:
        notes.append(f"Rows with no answer are left out: {blank:,}.")
    if unweighted:
        notes.append(f"Rows with a weight of 0 are left out: {unweighted:,}.")
    if sum(unseen):
        notes.append(f"Cells of a level that their training rows lack count as missing: {sum(unseen):,}.")
    used = used[used > 0].sort_values(ascending=False, kind="stable").rename("folds")
    if survey is None:
        return CrossValidation(scores, used, tuple(notes))
    scores["weight"] = survey.weights[survey.counted]
    deviations = np.zeros((len(survey.weights), 1))
    deviations[survey.counted, 0] = scores["log_prob"] - np.average(
        scores["log_prob"], weights=scores["weight"]
    )
    error = SurveyDesign(survey.weights, survey.units).covariance(deviations).item() ** 0.5
    notes.append("The folds, the scores and their error follow the survey's design.")
    return CrossValidation(scores, used, tuple(notes), error)


class _Survey(NamedTuple):
    """Over all the rows, with or without an answer."""

    weights: np.ndarray
    units: Units | None

    @property
    def counted(self) -> np.ndarray:
        return self.weights > 0


def _survey(bound: Analysis) -> _Survey | None:
    """Read the design, and label it by row, so that each fold's fit finds its own part."""
    rows, options, answered = bound.table.rows, bound.options, bound.answered
    given = {name: options.get(name) for name in ("sampling_weights", "strata", "clusters")}
    given = {name: by_row(values, rows, name) for name, values in given.items() if values is not None}
    if not given:
        return None
    options |= given
    weights = check_weights(given.get("sampling_weights"), rows, "sampling_weights", answered)
    weights = row_frequencies(answered, None, weights)
    units = check_units(given.get("strata"), given.get("clusters"), rows, weights > 0)
    if units and units.clusters is not None:  # a fold may leave every stratum with one cluster
        options |= {"strata": None, "clusters": pd.Series(units.clusters, rows)}
    return _Survey(weights, units)


def _sampling_units(survey: _Survey | None, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row that counts, its stratum, and its cluster or else its own number."""
    if survey is None or survey.units is None:
        return np.zeros(n_rows, int), np.arange(n_rows)
    strata, clusters = survey.units.as_columns()[survey.counted].T
    return strata, np.arange(n_rows) if survey.units.clusters is None else pd.factorize(clusters)[0]


def _hold_out(
    analysis: Analysis, select: Any, labels: pd.Series | None, is_held: np.ndarray, seed: int
) -> tuple[pd.DataFrame, np.ndarray, int]:
    """The held-out rows' scores by position, which columns were used, and the cells of unseen levels."""
    kept, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    train = analysis.table.take(kept)
    if select is not None:
        chosen = select(plain(train), *([] if labels is None else [labels.iloc[kept]]))
        train = train.select(pd.Index(chosen))
    fit = analysis(train, seed)
    encoding, covariates = getattr(fit, "unsplit_data", fit.data).encoding, analysis.options.get("covariates")
    if analysis.options.get("groups") is not None:
        covariates = pd.concat([analysis.options["groups"], covariates], axis=1)
    test, unseen = _without_unseen(analysis.table.take(held), analysis.encoding, encoding)
    scores, groups = _scores(fit, test, covariates)
    frame = scores.to_frame().set_axis(held)
    if labels is not None:
        frame["predicted"] = _predict(
            groups, pd.factorize(labels, sort=True)[0][kept], getattr(fit, "frequencies", 1)
        )
    return frame, analysis.table.columns.isin(train.columns), unseen


type Groups = list[tuple[np.ndarray, np.ndarray]]  # each way to group: training and test rows' probabilities


def _scores(fit: Any, test: Any, covariates: Any) -> tuple[pd.Series, Groups]:
    """Only a latent model has a density for a new row, and several ways to group; biclusters have scores."""
    if not hasattr(fit, "log_prob"):
        pair = _with_no_group(fit.membership), _with_no_group(fit.predict_proba(test, covariates=covariates))
        return fit.score(test, covariates=covariates).max(axis=1).astype(float).rename("score"), [pair]
    # A row may have no answer in this fold's columns. It then names no group, and is placed by their sizes.
    groups = []
    for latent in fit.structure.latents:
        new = fit.predict_proba(test, latent, covariates=covariates).fillna(fit.class_sizes(latent))
        groups.append((fit.predict_proba(None, latent).fillna(0).to_numpy(), new.to_numpy()))
    return fit.log_prob(test, covariates=covariates).rename("log_prob"), groups


def _with_no_group(chances: pd.DataFrame) -> np.ndarray:
    """With a last column for being in no group."""
    return np.column_stack([chances, (1 - chances.sum(axis=1)).clip(0)])


def _predict(groups: Groups, classes: np.ndarray, weights: Any) -> np.ndarray:
    """Each test row's likeliest class, through the grouping that best predicts the training rows' classes."""
    known = classes[:, None] == np.arange(max(classes.max(), 0) + 1)

    def classify(train: np.ndarray, rows: np.ndarray) -> np.ndarray:
        # The small terms give an empty group the classes' overall shares.
        counts = (train.T * weights) @ known + 1e-3 * known.mean(axis=0) + 1e-12
        return (rows @ (counts / counts.sum(axis=1, keepdims=True))).argmax(axis=1)

    return classify(*max(groups, key=lambda pair: (classify(pair[0], pair[0]) == classes).sum()))


def _without_unseen(test: Table, whole: Encoding, fitted: Encoding) -> tuple[Any, int]:
    """The test rows, with levels that no training row has as missing, and the number of such cells."""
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
