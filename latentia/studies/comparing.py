"""One table over several fits of the same data."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from latentia.bicluster.evidence import bicluster_evidence
from latentia.bicluster.found import FoundBicluster
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.masking import first_round
from latentia.bicluster.result import BiclusterResult
from latentia.bicluster.spec import BiclusterSpec
from latentia.bicluster.trace import last_labels, spec_of_trace
from latentia.core.checks import check_choice, check_count
from latentia.core.result import Result, Summary
from latentia.core.wording import counted
from latentia.data.weights import are_whole
from latentia.latent.em import fit_latent_class
from latentia.latent.result import LatentFit
from latentia.latent.verdicts import judge_fit
from latentia.studies.latent_evidence import latent_evidence
from latentia.studies.latent_loo import latent_loo
from latentia.studies.running import Runner, Task, draw_seeds
from latentia.studies.same_data import check_bicluster_models, check_latent_fits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each criterion's column, that of its error, and its factor to the scale of a log probability.
CRITERIA = {
    "bic": ("bic", None, -0.5),
    "loo": ("elpd_loo", "loo_difference_se", 1),
    "evidence": ("log_evidence", "evidence_error", 1),
}
# In nats, beyond two standard errors. Kass and Raftery (1995) call a smaller lead not worth more than a mention.
LEAST_LEAD = 1.0
LARGE_ERROR = 0.3  # of an importance-sampling estimate: fewer than about ten draws carry it


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """What `compare` and `compare_classes` return.

    Attributes
    ----------
    table : DataFrame
        One row for each fit, in the order given. Lower is better for `bic`; higher for `elpd_loo` and
        `log_evidence`. `loo_difference_se` is the standard error of the difference from the best LOO.
        `compare_classes` adds `aic`, `abic`, `entropy`, `smallest_class` (a share) and `probability`.
    fits : dict
        The results that were compared, by name.
    notes : tuple of str
    criteria : tuple of str
        Those that were asked for; if empty, all that the table has.
    """

    table: pd.DataFrame
    fits: dict[Any, Any]
    notes: tuple[str, ...]
    criteria: tuple[str, ...] = ()

    def __getitem__(self, column: str) -> pd.Series:
        return self.table[column]

    @property
    def best(self) -> dict[str, Any]:
        """The name of the fit that each criterion scores highest, however narrowly; see `ties`."""
        names = self.table.index.tolist()
        return {criterion: names[gaps.argmin()] for criterion, (gaps, _) in self._gaps().items()}

    @property
    def ties(self) -> dict[str, list[Any]]:
        """For each criterion, the fits that it cannot tell from the best, which is among them.

        They trail by at most one nat, or 2 in BIC, plus two standard errors of the difference.
        """
        return {
            criterion: self.table.index[gaps <= LEAST_LEAD + 2 * errors].tolist()
            for criterion, (gaps, errors) in self._gaps().items()
        }

    def summary(self) -> Summary:
        verdicts = "; ".join(f"by {criterion}, {_verdict(names)}" for criterion, names in self.ties.items())
        tables = {"Fits": self.table}
        if "probability" in self.table:
            sampled = self.table.filter(regex="loo|pareto|evidence").columns
            tables = {"Fits": self.table.drop(columns=sampled)}
            tables |= {"From the posterior": self.table[sampled]} if len(sampled) else {}
        return Summary(f"The best of {len(self.table)}: {verdicts}", tables, self.notes)

    def plot(self) -> "Figure":
        """For numbers of classes, the information criteria beside the probabilities.

        Otherwise each criterion's distance from its best fit, with two standard errors.
        """
        from latentia.plots.studies import plot_class_counts, plot_comparison

        return (plot_class_counts if "probability" in self.table else plot_comparison)(self.table)

    def _gaps(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """By criterion, the nats by which each fit trails the best, and their standard errors."""
        gaps = {}
        for criterion in self.criteria or CRITERIA:
            column, error, factor = CRITERIA[criterion]
            if column in self.table:
                scores = factor * self.table[column].to_numpy()
                errors = np.zeros(len(scores)) if error is None else self.table[error].to_numpy()
                if criterion == "evidence":  # Its errors are each estimate's own, and independent.
                    errors = np.hypot(errors, errors[scores.argmax()])
                gaps[criterion] = scores.max() - scores, errors
        return gaps


def _verdict(names: list[Any]) -> str:
    *others, last = map(repr, names)
    return f"a tie between {', '.join(others)} and {last}" if others else last


def compare(
    fits: Mapping[Any, Any] | Sequence[Any],
    criteria: Collection[str] | None = None,
    *,
    prior: float = 1.0,
    effort: int = 1,
    executor: Executor | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> Comparison:
    """Score several models of the same data. Fits to different data, or to different binnings, are refused.

    Parameters
    ----------
    fits : dict or list
        All `LatentFit`, or all bicluster models: results, single biclusters, their DataTrees, or a `pm.Model` of
        labels and one `Bicluster` or `Biclusters`. A `find_biclusters` result stands for the model of its first
        round, one bicluster in the whole table.
    criteria : list of {"bic", "loo", "evidence"}, optional
        By default, all that apply. Bicluster models have only the evidence, or log marginal likelihood.
    prior : float
        For latent fits, the Dirichlet pseudocount under LOO and the evidence.
    effort : int
        Multiplies the work on the evidence. Four times the effort about halves its error.
    executor : concurrent.futures.Executor, optional
        By default, threads on the local cores. One seed gives one result on any executor.
    cores : int, optional
        The most local cores to use. By default, all.

    References
    ----------
    Vehtari, Gelman and Gabry (2017), Practical Bayesian model evaluation using leave-one-out cross-validation and
    WAIC, Statistics and Computing 27.

    Examples
    --------
    >>> import latentia as lt
    >>> fits = {k: lt.fit_latent_class(lt.datasets.carcinoma(), k, random_seed=1) for k in (2, 3)}
    >>> lt.compare(fits, ["bic"]).best
    {'bic': 3}
    """
    if not isinstance(fits, Mapping | list | tuple):
        raise TypeError(f"fits must be a dict from names to fits, or a list; got {type(fits).__name__}.")
    named = dict(fits.items() if isinstance(fits, Mapping) else enumerate(fits))
    if not named:
        raise ValueError("There are no fits to compare.")
    wanted, effort = _check_criteria(criteria), check_count("effort", effort)
    runner, latent = Runner(executor, cores, progressbar), [_is_latent(*entry) for entry in named.items()]

    def run(tasks: list[Task[Any]]) -> list[Any]:
        return runner.run("Comparing", tasks, draw_seeds(random_seed, len(tasks)))

    if all(latent):
        table, notes = _compare_latent(named, wanted, prior, effort, run)
    elif any(latent):
        raise ValueError(
            "Latent fits compare only with latent fits, and bicluster models with their own kind."
        )
    elif wanted not in (None, ["evidence"]):
        raise ValueError("Bicluster models compare by evidence alone: they have no BIC and no pointwise LOO.")
    else:
        table, notes = _compare_biclusters(named, effort, run)
    table.index = pd.Index(list(named), name="fit", tupleize_cols=False)
    kept = {name: fit for name, fit in named.items() if isinstance(fit, Result | FoundBicluster)}
    return Comparison(table, kept, tuple(notes))


def compare_classes(
    table: Any,
    classes: int | Iterable[int] = 5,
    criteria: Collection[str] | None = None,
    *,
    prior: float = 1.0,
    effort: int = 1,
    executor: Executor | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    **options: Any,
) -> Comparison:
    """Fit a latent class model for each number of classes, and compare them.

    The table's `probability` is the posterior of each number, if all that were tried are equally likely beforehand.
    It comes from the evidence or, if that is not among the criteria, from BIC.

    Parameters
    ----------
    table : DataFrame, array, DataArray, sparse matrix or AnnData
    classes : int or list of int
        The numbers to try; a single number means from 1 up to it.
    criteria, prior, effort, executor, cores
        As for `compare`. ``criteria=["bic"]`` needs no sampling.
    **options
        For `fit_latent_class`.

    Examples
    --------
    >>> import latentia as lt
    >>> sweep = lt.compare_classes(lt.datasets.carcinoma(), 4, ["bic"], random_seed=1)
    >>> sweep.fits[sweep.best["bic"]].structure.states
    {'class': 3}
    """
    given = classes if isinstance(classes, Iterable) else range(1, check_count("classes", classes) + 1)
    counts = list(dict.fromkeys(check_count("classes", count) for count in given))
    if not counts:
        raise ValueError("classes holds no number to try.")
    _check_criteria(criteria)
    *seeds, last = draw_seeds(random_seed, len(counts) + 1)
    runner = Runner(executor, cores, progressbar)
    tasks = [partial(_fit_classes, table, count, options) for count in counts]
    fits = dict(zip(counts, runner.run("Fitting", tasks, seeds), strict=True))
    comparison = compare(fits, criteria, prior=prior, effort=effort, random_seed=last, **vars(runner))
    return _with_class_figures(comparison)


def _with_class_figures(comparison: Comparison) -> Comparison:
    """The table that papers print, followed by any scores from the posterior."""
    names = ("log_likelihood", "n_parameters", "aic", "bic", "abic", "entropy")
    lines = [
        {name: getattr(fit, name) for name in names} | {"smallest_class": fit.class_sizes().min()}
        for fit in comparison.fits.values()
    ]
    table, notes = pd.DataFrame(lines, comparison.table.index.rename("classes")), []
    if any(fit.spec.normal_blocks for fit in comparison.fits.values()):
        table.insert(0, "covariance", [fit.covariance for fit in comparison.fits.values()])
    has_evidence = "log_evidence" in comparison.table
    deviance_scale = 2 * min(comparison.fits.values(), key=lambda fit: fit.bic).design_effect
    table["probability"] = softmax(
        comparison["log_evidence"] if has_evidence else -table["bic"] / deviance_scale
    )
    source = "the evidence" if has_evidence else "BIC, which stands in for the evidence"
    notes.append(f"The probabilities come from {source}, with each number tried equally likely beforehand.")
    if (likeliest := table["probability"].idxmax()) == table.index.max() and len(table) > 1:
        notes.append(
            f"The likeliest number, {counted(int(likeliest), 'class', 'es')}, is the largest tried. Try more."
        )
    table = table.join(comparison.table.drop(columns=list(names), errors="ignore"))
    return Comparison(table, comparison.fits, (*notes, *comparison.notes), tuple(comparison.best))


def _check_criteria(criteria: Collection[str] | None) -> list[str] | None:
    if criteria is None:
        return None
    given = [criteria] if isinstance(criteria, str) else list(criteria)
    chosen = {check_choice("criteria", criterion, *CRITERIA) for criterion in given or [""]}
    return [criterion for criterion in CRITERIA if criterion in chosen]


def _is_latent(name: Any, fit: Any) -> bool:
    """The families share no criterion but the evidence, and estimate even that in different ways."""
    is_model = hasattr(fit, "free_RVs")
    if is_model or isinstance(fit, LatentFit | BiclusterResult | FoundBicluster | xr.DataTree):
        return isinstance(fit, LatentFit)
    raise TypeError(f"{name!r} is a {type(fit).__name__}, not a fit or a model.")


def _fit_classes(table: Any, classes: int, options: dict[str, Any], seed: int) -> LatentFit:
    return fit_latent_class(table, classes, random_seed=seed, progressbar=False, **options)


def _compare_latent(
    fits: dict[Any, LatentFit], wanted: list[str] | None, prior: float, effort: int, run: Any
) -> tuple[pd.DataFrame, list[str]]:
    check_latent_fits(fits)
    notes, first = [], next(iter(fits.values()))
    if wanted is None and (first.spec.responses.is_survey or not are_whole(first.frequencies)):
        wanted = ["bic"]
        notes.append(
            "LOO and the evidence need a simple random sample in whole counts, so they are left out."
        )
    if first.spec.responses.is_survey:
        notes.append("The information criteria allow for the survey's sampling weights, strata and clusters.")
    wanted = wanted or list(CRITERIA)
    shown = ["log_likelihood", "n_parameters", *["bic"] * ("bic" in wanted)]
    table = pd.DataFrame([{column: getattr(fit, column) for column in shown} for fit in fits.values()])
    jobs: list[Any] = [
        partial(latent_loo, fit, first.data.rows, prior) for fit in fits.values() if "loo" in wanted
    ]
    jobs += [partial(_latent_evidence, fit, prior, effort) for fit in fits.values() if "evidence" in wanted]
    scores = run(jobs)
    if "loo" in wanted:
        lines, pointwise, doubts = zip(*scores[: len(fits)], strict=True)
        table = table.join(pd.DataFrame(lines))
        differences = np.array(pointwise) - pointwise[table["elpd_loo"].argmax()]
        errors = differences.std(axis=1) * differences.shape[1] ** 0.5
        table.insert(len(shown) + 2, "loo_difference_se", errors)
        notes += [f"{name!r}: {doubt}" for name, own in zip(fits, doubts, strict=True) for doubt in own]
    if "evidence" in wanted:
        table[["log_evidence", "evidence_error"]] = scores[-len(fits) :]
    best = min(fits.values(), key=lambda fit: fit.bic)  # that the others misfit is no news
    for name, fit in fits.items():
        notes += [f"{name!r}: {text}" for text in judge_fit(fit, misfit=fit is best)[0].values()]
    return table, notes


def _latent_evidence(fit: LatentFit, prior: float, effort: int, seed: int) -> tuple[float, float]:
    return latent_evidence(fit, prior=prior, effort=effort, random_seed=seed, progressbar=False)


def _compare_biclusters(fits: dict[Any, Any], effort: int, run: Any) -> tuple[pd.DataFrame, list[str]]:
    weighed = {name: spec_and_starts(fit) for name, fit in fits.items()}
    models = {name: spec for name, (spec, _) in weighed.items()}
    check_bicluster_models(models)
    scores = run([partial(bicluster_evidence, *pair, effort) for pair in weighed.values()])
    table, specs = pd.DataFrame(scores, columns=["log_evidence", "evidence_error"]), list(models.values())
    table.insert(0, "biclusters", [spec.biclusters for spec in specs])
    table["log_bayes_factor"] = table["log_evidence"] - [spec.form.null_log_density for spec in specs]
    notes = ["log_bayes_factor is against the same model with no bicluster."]
    if len({spec.likelihood.keeps_totals for spec in specs}) > 1:
        table["log_evidence"] += [
            spec.likelihood.log_probability_of_totals(spec.observed, *spec.parameters.values())
            for spec in specs
        ]
        notes.append("Under background='totals', the evidence here includes the probability of the totals.")
    results = {name: fit for name, fit in fits.items() if isinstance(fit, BiclusterResult)}
    if any(len(fit) > models[name].biclusters for name, fit in results.items()):
        notes.append(
            "Of find_biclusters, only the first round is weighed; fit_biclusters has a model of several."
        )
    notes += [
        f"{name!r}: a few draws carry the estimate, which may be too low by more than its error. Raise effort."
        for name, error in zip(fits, table["evidence_error"], strict=True)
        if not error <= LARGE_ERROR
    ]
    return table, notes


def spec_and_starts(source: Any) -> tuple[BiclusterSpec, list[Assignment]]:
    """The one model behind a bicluster result, a DataTree or a `pm.Model`, and labels that are known to be good."""
    if isinstance(source, BiclusterResult):
        if (first := first_round(source)) is not None:
            return first
        if not len(source):
            raise ValueError("This result has no bicluster, so it holds no model to weigh.")
        source = source[0]
    tree = source.idata if isinstance(source, FoundBicluster) else source
    if isinstance(tree, xr.DataTree):
        return spec_of_trace(tree), last_labels(tree)
    from latentia.models.bicluster_spec import spec_of_model

    return spec_of_model(source), []
