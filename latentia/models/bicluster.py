"""The likelihood of a table of codes that holds one bicluster, with every table of probabilities summed out."""

import warnings
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete, _support_point
from pymc.logprob.abstract import _logprob
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from ..data.limits import MAX_LEVELS, check_count
from ..kernels.level_tables import (
    Background,
    LevelCells,
    level_cells,
    level_totals,
    null_log_density,
    size_terms,
)
from ..kernels.pseudocounts import check_background, check_prior, default_priors
from ..kernels.rearranging import draw_codes
from .inputs import check_codes, known_value, label_vector

# These Ops spend their time in kernels of their own, so calling them through Python costs nothing.
warnings.filterwarnings("ignore", message="Numba will use object mode to run (bicluster|SubsetMeans)")


class BiclusterRV(RandomVariable):
    """Its parameters: rows, columns, a template table for missing cells and totals, and the two priors."""

    signature = "(n),(m),(n,m),(m,l),(m,l)->(n,m)"
    dtype = "int8"
    _print_name = ("Bicluster", "\\operatorname{Bicluster}")

    @property
    def background(self) -> Background:
        return self.name.removeprefix("bicluster_")

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *parameters, size = arguments
        core = [
            np.reshape(value, value.shape[-rank:])
            for value, rank in zip(parameters, self.ndims_params, strict=True)
        ]
        tables = [draw_codes(rng, self.background, *core) for _ in range(np.prod(size or (), dtype=int))]
        return np.reshape(tables, (*(size or ()), *core[2].shape))

    def kernel_form(self, observed: np.ndarray, *priors: np.ndarray) -> tuple[LevelCells, Any, float]:
        """The cells and shared background that the kernels read, and the log density with no bicluster."""
        shape = priors[0].shape
        codes = check_codes(observed, shape[1])
        pattern_prior = check_prior("pattern_prior", priors[0], shape, self.background)
        background_prior = check_prior("background_prior", priors[1], shape, self.background)
        null = null_log_density(level_totals(codes, shape[1]), self.background, background_prior)
        return *level_cells(codes, self.background, pattern_prior, background_prior), null

    def replicate(
        self, rng: np.random.Generator, observed: np.ndarray, *parameters: np.ndarray
    ) -> np.ndarray:
        """A draw given the data, whose counts join the pseudocounts."""
        rows, columns, _, pattern_prior, background_prior = parameters
        levels = pattern_prior.shape[1]
        inside = level_totals(observed[rows == 1], levels) * columns[:, None]
        outside = level_totals(observed, levels) - inside
        if self.background == "shared":
            outside = outside.sum(axis=0)
        return draw_codes(
            rng, self.background, rows, columns, observed, pattern_prior + inside, background_prior + outside
        )


class Bicluster(Discrete):
    r"""A table of codes in which the rows labelled 1 follow a pattern of their own on the columns labelled 1.

    Write :math:`\mathrm{DM}(k; a)` for the Dirichlet-multinomial probability of a sequence with level counts
    :math:`k`. A column :math:`j` in the bicluster gains the likelihood ratio

    .. math:: R_j = \mathrm{DM}(\mathrm{in}_j; \beta)\, \mathrm{DM}(\mathrm{out}_j; \alpha) / \mathrm{DM}(N_j; \alpha)

    over one outside it. `pm.sample` assigns `BiclusterGibbs` to the labels by itself.

    Parameters
    ----------
    rows, columns : tensor of 0 and 1
        Usually `Labels`, or a vector `pm.Bernoulli`. An array holds those labels fixed.
    levels : int
        Codes run from 0 to ``levels - 1``. -1 or NaN marks a missing cell.
    background : {"totals", "column", "shared"}
        "column" gives each column a background of its own. "totals" conditions that model on each column's level
        totals, so that no bicluster means exactly that the columns are shuffled independently; its draws
        rearrange `observed`. "shared" is the model of Sheng et al. (2003), with one background for all columns.
    pattern_prior, background_prior : float, array or tensor, optional
        The pseudocounts :math:`\beta` and :math:`\alpha`: one for every level, one per level, or one per column and
        level. By default they average 0.5 and 4 per level, in proportion to each column's level frequencies
        unless the background is shared.

    Examples
    --------
    >>> import latentia as lt, pymc as pm
    >>> codes = lt.datasets.planted_biclusters(random_seed=1).table
    >>> with pm.Model():
    ...     rows, columns = lt.Labels("rows", shape=100), lt.Labels("columns", shape=30)
    ...     x = lt.Bicluster("x", rows=rows, columns=columns, levels=3, observed=codes)
    """

    def __new__(
        cls, name: str, rows: Any, columns: Any, levels: int = 3, *, observed: Any = None, **kwargs: Any
    ) -> Any:
        levels = check_count("levels", levels, 2, MAX_LEVELS)
        if isinstance(observed, Variable):
            check_codes(known_value(observed), levels)
        elif observed is not None:
            observed = check_codes(observed, levels)
        return super().__new__(
            cls, name, rows, columns, levels, template=observed, observed=observed, **kwargs
        )

    @classmethod
    def dist(
        cls,
        rows: Any,
        columns: Any,
        levels: int = 3,
        *,
        background: Background = "totals",
        pattern_prior: Any = None,
        background_prior: Any = None,
        template: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        if check_background(background) == "totals" and template is None:
            raise ValueError(
                "background='totals' rearranges the observed columns, so it needs observed=. "
                "To draw tables from nothing, use background='column' or 'shared'."
            )
        template = None if template is None else pt.as_tensor(template)
        rows, columns = label_vector("rows", rows, template, 0), label_vector("columns", columns, template, 1)
        if template is None:
            template = pt.full((rows.shape[0], columns.shape[0]), 0, dtype="int8")
            totals = pt.zeros((columns.shape[0], levels))
        else:
            totals = (
                pt.as_tensor(level_totals(template.data, levels))
                if hasattr(template, "data")
                else _one_hot(template, levels).sum(axis=0)
            )
        shape = (int(known_value(columns.shape[0])), levels)
        given = {"pattern_prior": pattern_prior, "background_prior": background_prior}
        priors = [
            default if prior is None else _prior_tensor(name, prior, shape, background)
            for (name, prior), default in zip(
                given.items(), default_priors(pt.cast(totals, "float64"), background), strict=True
            )
        ]
        return super().dist([rows, columns, template, *priors], background=background, **kwargs)

    @classmethod
    def rv_op(
        cls, *parameters: Any, background: Background, rng: Any = None, **kwargs: Any
    ) -> TensorVariable:
        rng = pt.random.shared_rng(seed=None) if rng is None else rng
        return BiclusterRV(name=f"bicluster_{background}")(
            *parameters, rng=rng, return_next_rng=True, **kwargs
        )[1]


Bicluster.register(BiclusterRV)


def _prior_tensor(name: str, prior: Any, shape: tuple[int, int], background: Background) -> TensorVariable:
    if isinstance(prior, Variable):
        return pt.broadcast_to(prior, shape)
    return pt.as_tensor(np.array(check_prior(name, prior, shape, background)))


class SubsetMeans(Op):
    """log Z_j(v), up to the factor that `_log_rising` leaves out, for every column j and size v."""

    __props__ = ()

    def make_node(self, *totals_and_priors: Any) -> Apply:
        return Apply(self, [pt.as_tensor(value) for value in totals_and_priors], [pt.dmatrix()])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        totals, pattern_prior, background_prior = inputs
        terms, starts = size_terms(totals, "totals", pattern_prior, background_prior)
        sizes = np.minimum(np.arange(totals.sum(axis=1).max() + 1), totals.sum(axis=1, keepdims=True))
        outputs[0][0] = terms[starts.astype(np.int64)[:, None] + sizes.astype(np.int64)]


@_support_point.register(BiclusterRV)
def _bicluster_support_point(op: BiclusterRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return op.dist_params(rv.owner)[2]


@_logprob.register(BiclusterRV)
def _bicluster_logp(
    op: BiclusterRV, values: list[TensorVariable], rng: Any, size: Any, *parameters: Any, **_: Any
) -> Any:
    rows, columns, template, pattern_prior, background_prior = parameters
    rows, columns, levels = pt.cast(rows, "float64"), pt.cast(columns, "float64"), pattern_prior.shape[1]
    cells = _one_hot(values[0], levels)
    totals, inside = cells.sum(axis=0), (rows[:, None, None] * cells).sum(axis=0)
    possible = pt.all((values[0] >= -1) & (values[0] < levels))
    if op.background == "shared":
        outside = (totals - columns[:, None] * inside).sum(axis=0)
        density = (columns * _log_dm(inside, pattern_prior)).sum() + _log_dm(outside, background_prior[0])
    elif op.background == "column":
        split = _log_dm(inside, pattern_prior) + _log_dm(totals - inside, background_prior)
        density = (columns * split + (1 - columns) * _log_dm(totals, background_prior)).sum()
    else:
        kept_totals = _one_hot(template, levels).sum(axis=0)
        possible &= pt.all(pt.eq(totals, kept_totals))
        means = SubsetMeans()(kept_totals, pattern_prior, background_prior)
        sizes = pt.minimum(inside.sum(axis=1), kept_totals.sum(axis=1)).astype("int64")
        split = _log_rising(inside, pattern_prior) + _log_rising(totals - inside, background_prior)
        ratios = split - _log_rising(totals, background_prior) - means[pt.arange(sizes.shape[0]), sizes]
        shufflings = pt.gammaln(totals.sum(axis=1) + 1).sum() - pt.gammaln(totals + 1).sum()
        density = (columns * ratios).sum() - shufflings
    return pt.switch(possible, density, -np.inf)


def _one_hot(codes: TensorVariable, levels: Any) -> TensorVariable:
    return pt.eq(codes[:, :, None], pt.arange(levels)).astype("float64")


def _log_rising(counts: TensorVariable, prior: TensorVariable) -> TensorVariable:
    """The factors of a Dirichlet-multinomial that depend on more than the number of cells."""
    return (pt.gammaln(counts + prior) - pt.gammaln(prior)).sum(axis=-1)


def _log_dm(counts: TensorVariable, prior: TensorVariable) -> TensorVariable:
    sums = (value.sum(axis=-1, keepdims=True) for value in (counts, prior))
    return _log_rising(counts, prior) - _log_rising(*sums)
