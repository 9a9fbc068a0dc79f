"""The posterior of a fit's tables, as a DataTree for ArviZ."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.special import softmax

from latentia.core.checks import check_count
from latentia.core.limits import check_trace
from latentia.core.progress import progress_bar
from latentia.core.threads import available_cores, thread_map
from latentia.data.weights import has_answer
from latentia.diagnostics.diagnosis import Diagnosis, diagnose_draws
from latentia.diagnostics.mixing import LEAST_DRAWS
from latentia.diagnostics.roles import Roles
from latentia.diagnostics.verdicts import GOOD_RHAT, falls_short
from latentia.latent.posterior.gibbs import LARGEST_BLOCK, most_sweeps, sample_gibbs
from latentia.latent.posterior.relabelling import Relabeller
from latentia.latent.spec import ITEM, RESPONDENT, ROW, TERM, BayesianFit

if TYPE_CHECKING:
    from latentia.latent.result import LatentFit

SAMPLE = ("chain", "draw")
MORE_SWEEPS, CAREFUL_ACCEPT = 6, 0.95


def sample_checked(
    fit: "LatentFit",
    draws: int = 1000,
    chains: int = 4,
    tune: int = 500,
    prior: float = 1.0,
    sweeps: int | None = None,
    init: str = "fit",
    target_accept: float = 0.8,
    log_likelihood: bool = True,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> tuple[xr.DataTree, Diagnosis]:
    """Sample, and diagnose. Where more work for each draw would help, sample once more with it."""
    rest = log_likelihood, cores, np.random.default_rng(random_seed), progressbar
    idata = sample_posterior(fit, draws, chains, tune, prior, sweeps, init, target_accept, *rest)
    if draws < LEAST_DRAWS:
        return idata, Diagnosis({"too few draws": "There are too few draws to check."}, ())
    first, settings = diagnose_draws(idata), idata["posterior"].attrs
    table = first.quantities
    short = falls_short(
        table["r_hat"].clip(upper=GOOD_RHAT) if first.ok else np.inf, table["ess"], chains * draws
    )
    if not short or "different modes" in first.problems or sweeps is not None:
        return idata, first
    if settings["sampler"] == "gibbs":
        sweeps = min(
            MORE_SWEEPS * settings["sweeps"], MORE_SWEEPS * most_sweeps(BayesianFit(fit, prior)) // 2
        )
    elif "divergences" in first.problems and target_accept < CAREFUL_ACCEPT:
        target_accept = CAREFUL_ACCEPT
    else:
        return idata, first
    del idata
    idata = sample_posterior(fit, draws, chains, tune, prior, sweeps, init, target_accept, *rest)
    return idata, diagnose_draws(idata)


def sample_posterior(
    fit: "LatentFit",
    draws: int,
    chains: int,
    tune: int,
    prior: float,
    sweeps: int | None,
    init: str,
    target_accept: float,
    log_likelihood: bool,
    cores: int | None,
    random_seed: Any,
    progressbar: bool,
) -> xr.DataTree:
    """See `LatentFit.sample`."""
    draws, chains, tune = (
        check_count("draws", draws),
        check_count("chains", chains),
        check_count("tune", tune, 0),
    )
    sweeps = None if sweeps is None else check_count("sweeps", sweeps)
    cores = available_cores() if cores is None else check_count("cores", cores)
    if init not in ("fit", "search"):
        raise ValueError(f"init must be 'fit' or 'search'; got {init!r}.")
    if not 0 < target_accept < 1:
        raise ValueError(f"target_accept must lie between 0 and 1; got {target_accept!r}.")
    bayes, rng = BayesianFit(fit, prior), np.random.default_rng(random_seed)
    _check_size(bayes, chains * draws, log_likelihood)
    settings: dict[str, Any] = {"tuning_steps": tune, "prior": bayes.prior, "init": init}
    if bayes.is_conjugate:
        parameters, sweeps = sample_gibbs(
            bayes, draws, tune, sweeps, init, rng.spawn(chains), cores, progressbar
        )
        statistics = xr.Dataset(attrs={"sampler": "gibbs", "sweeps": sweeps})
    else:
        from latentia.latent.posterior.nuts import sample_nuts

        if sweeps is not None or init != "fit":
            raise ValueError(
                "sweeps and init are for Gibbs sampling. Covariates and ordered leaves go to NUTS."
            )
        options: dict[str, Any] = {"target_accept": target_accept, "quiet": not progressbar}
        parameters, statistics = sample_nuts(bayes, draws, tune, chains, cores, rng, **options)
        statistics.attrs = {"sampler": "nuts"}

    pointwise = np.empty((chains, draws, bayes.n_respondents)) if log_likelihood else None
    totals, membership = _relabel(bayes, parameters, pointwise, cores, progressbar)
    if bayes.is_conjugate:
        pseudocounts = np.full(bayes.flat.size, bayes.prior)
        statistics["lp"] = (
            SAMPLE,
            totals + parameters @ (pseudocounts - 1) - bayes.flat.log_beta(pseudocounts),
        )
    statistics["total_log_likelihood"] = SAMPLE, totals
    names = bayes.names
    membership[..., ~has_answer(fit.data)] = np.nan
    by_latent = np.split(membership, np.cumsum(bayes.plan.states)[:-1], axis=1)
    by_chain = xr.Dataset(
        {
            name: (("chain", ROW, dim), part.swapaxes(1, 2))
            for name, dim, part in zip(names.membership, names.latent, by_latent, strict=True)
        }
    )
    groups = {
        "posterior": xr.Dataset(_variables(bayes, parameters)),
        "sample_stats": statistics,
        "observed_data": xr.Dataset({"y": ((RESPONDENT, ITEM), bayes.codes)}),
        "constant_data": xr.Dataset({ROW: (RESPONDENT, names.rows[bayes.respondents])}),
        "membership": by_chain.mean("chain"),
        "chain_membership": by_chain,
    }
    if pointwise is not None:
        groups["log_likelihood"] = xr.Dataset({"y": ((*SAMPLE, RESPONDENT), pointwise)})
    coords = {"chain": np.arange(chains), "draw": np.arange(draws), ROW: names.rows, **names.coords}
    settings |= {"inference_library": "latentia", "sample_dims": list(SAMPLE), **statistics.attrs}
    for name, group in groups.items():
        groups[name] = group.assign_coords({dim: coords[str(dim)] for dim in group.dims})
        groups[name].attrs = dict(settings) if "draw" in group.dims else {}
    return Roles(memberships=list(names.membership)).record(xr.DataTree.from_dict(groups))


def _check_size(bayes: BayesianFit, n_draws: int, log_likelihood: bool) -> None:
    check_trace(8.0 * n_draws * bayes.flat.size)
    try:
        check_trace(8.0 * n_draws * (bayes.flat.size + log_likelihood * bayes.n_respondents))
    except ValueError as error:
        raise ValueError(f"{error} Or pass log_likelihood=False: only LOO needs it.") from None


def _relabel(
    bayes: BayesianFit, parameters: np.ndarray, pointwise: np.ndarray | None, cores: int, progressbar: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Align the draws in place. Returns their log likelihoods, and each chain's mean state probabilities."""
    relabeller, (chains, draws, _) = Relabeller(bayes), parameters.shape
    block = int(np.clip(1e8 // relabeller.engine.work, 1, LARGEST_BLOCK))
    totals, membership = np.empty((chains, draws)), np.zeros(())

    def align(chain: int, part: slice) -> np.ndarray:
        totals[chain, part], summed = relabeller.align(
            parameters[chain, part], None if pointwise is None else pointwise[chain, part]
        )
        return summed

    with progress_bar("Relabelling", show=progressbar, total=draws) as bar:
        for first in range(0, draws, block):
            sums = thread_map(partial(align, part=slice(first, first + block)), range(chains), cores)
            membership = membership + np.array(sums)
            bar.advance(block)
    return totals, membership[..., relabeller.kinds] / draws


def _variables(bayes: BayesianFit, parameters: np.ndarray) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """The posterior's variables, with their dimensions. This turns the log tables into tables, in place."""
    names, size, sample_shape = bayes.names, bayes.flat.size, parameters.shape[:2]
    tables = bayes.flat.split(parameters[..., :size])
    effects: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    if not bayes.is_conjugate:
        from latentia.latent.posterior.nuts import baseline_and_slopes

        for node in bayes.ordered:
            baseline, slopes = baseline_and_slopes(
                tables[node].reshape(*sample_shape, -1, tables[node].shape[-1])
            )
            effects[names.slope[node]] = (names.slope_dim[node],), slopes
            effects[names.baseline[node]] = names.table_dims[node][-1:], baseline
    for table in tables:
        np.exp(table, out=table)
    if bayes.design is not None:
        logit = parameters[..., size:].reshape(*sample_shape, *bayes.fitted_logit.shape)
        against_first = bayes.standardising @ (logit[..., 1:] - logit[..., :1])
        effects["coefficients"] = (TERM, names.contrast), against_first
        effects["logit"] = (TERM, names.latent[0]), logit
        rows = bayes.distinct[0].rows
        for at in np.ndindex(sample_shape):
            tables[0][at] = softmax(logit[at].T @ rows.design, axis=0) @ rows.weights / bayes.n_respondents

    sizes = [tables[0]]
    for latent in range(1, len(bayes.latents)):
        sizes.append(np.einsum("cdp,cdpk->cdk", sizes[bayes.families[latent][0]], tables[latent]))
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {
        name: ((dim,), values) for name, dim, values in zip(names.size, names.latent, sizes, strict=True)
    }
    for node, table in enumerate(tables[1:], 1):
        if table.shape[-1] > 1:
            variables[names.table[node]] = names.table_dims[node], table
    return {name: ((*SAMPLE, *dims), values) for name, (dims, values) in (variables | effects).items()}
