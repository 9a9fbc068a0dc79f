"""Learn the structure from the data."""

import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from latentia.core.cancellation import check_interrupt
from latentia.core.checks import check_count, check_positive
from latentia.core.limits import check_search_levels
from latentia.core.progress import progress_bar
from latentia.latent.em import as_fit
from latentia.latent.engine import Run
from latentia.latent.result import LatentFit
from latentia.latent.sample import prepare
from latentia.latent.search.conversion import to_structure
from latentia.latent.search.fitter import Fitter
from latentia.latent.search.schedule import Search
from latentia.latent.structure import Structure


def learn_structure(
    table: Any,
    max_parents: int = 2,
    *,
    start: Literal["groups", "latent class"] | Structure | None = None,
    effort: int | None = None,
    time_limit: float | None = None,
    weights: Any = None,
    sampling_weights: Any = None,
    ordered: bool | Collection[Any] = False,
    tol: float = 1e-8,
    levels: int = 3,
    kind: Any = None,
    missing: Any = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> LatentFit:
    """Search for the latent structure with the best BIC.

    The first part searches latent trees and their numbers of states. The second gives items further parents,
    takes away those that stop paying, and revisits the states (Hua, Chen, Cheng and Youssef, 2003).

    Parameters
    ----------
    table : DataFrame, array, DataArray, sparse matrix or AnnData
    max_parents : int
        The most latent parents that an item may have. With 1, the result is a latent tree.
    start : {"groups", "latent class"} or Structure, optional
        Where to begin: groups of items with high mutual information, a single latent, or your own
        structure. By default both kinds are tried.
    effort : int, optional
        The search climbs from this many starts, and then rebuilds each part of the best tree up to
        ``effort - 1`` times. By default it is 4 for small tables and falls to 1 for large ones.
    time_limit : float, optional
        Seconds. When they are up, as on Ctrl-C, the best model so far comes back with ``finished=False``.
    tol : float
        The tolerance of the final EM run.
    weights, sampling_weights, ordered, levels, kind, missing, random_seed, progressbar
        As in `fit_latent_class`.

    Returns
    -------
    LatentFit
        Its latents are named X1, X2, ..., and the root X1 is the one that says most of its neighbours. Items
        that are unrelated to all others hang from a latent with one state.

    Examples
    --------
    >>> import latentia as lt
    >>> fit = lt.learn_structure(lt.datasets.values(), random_seed=1)
    >>> fit.structure.states
    {'X1': 2}
    """
    began = time.monotonic()
    max_parents = check_count("max_parents", max_parents, 1)
    effort = None if effort is None else check_count("effort", effort, 1)
    check_positive("tol", tol)
    if time_limit is not None:
        check_positive("time_limit", time_limit)
    sample = prepare(
        table, weights, None, ordered, sampling_weights, levels=levels, kind=kind, missing=missing
    )
    if sample.size < 2:
        raise ValueError(f"A search needs at least two respondents, but the rows count {sample.size:g}.")
    check_search_levels(int(sample.data.encoding.n_levels.sum()))
    _check_start(start, max_parents, sample.data.columns)

    fitter = Fitter(sample, began + (time_limit or np.inf))
    # The search shares out the cores itself, and BLAS on one thread always rounds the same way.
    with (
        progress_bar("Searching", show=progressbar) as bar,
        threadpool_limits(1),
        ThreadPoolExecutor(1) as pool,
    ):
        search = Search(fitter, max_parents, np.random.default_rng(random_seed), bar.describe)
        # It runs beside the main thread, which is then free to turn Ctrl-C into an orderly stop.
        try:
            running = pool.submit(search.run, start, effort, tol)
            while wait([running], timeout=0.2).not_done:
                check_interrupt()  # in a study, this is not the main thread
            running.result()
        except KeyboardInterrupt:
            pass
        finally:
            fitter.interrupted.set()

    structure, tables = to_structure(search.best, sample.data.columns)
    engine = sample.engine(structure.plan(sample.data.columns.tolist()))
    run = engine.advance(Run.at(engine.flatten(tables)), tol, max_passes=1)
    run.converged = search.converged
    path = pd.DataFrame(search.path).rename_axis("step")
    return replace(as_fit(sample, structure, engine, [run]), search_path=path, finished=search.finished)


def _check_start(start: Any, max_parents: int, columns: pd.Index) -> None:
    if not isinstance(start, Structure):
        if start is not None and not (isinstance(start, str) and start in ("groups", "latent class")):
            raise ValueError(f"start must be 'groups', 'latent class' or a Structure; got {start!r:.80}.")
        return
    start.plan(columns.tolist())
    for item in start.items:
        if len(start.parents[item]) > max_parents:
            raise ValueError(f"In start, {item!r} has more parents than max_parents={max_parents}.")
