"""Declare a table that holds one bicluster, or several."""

from typing import Any, Literal

from pymc.distributions.distribution import Distribution
from pytensor.tensor import TensorVariable

from latentia.bicluster.likelihoods import choose_likelihood
from latentia.models.bicluster_variable import call_op, observed_tensor, op_parameters
from latentia.models.inputs import check_keywords

Family = Literal["categorical", "normal"]


class _Table(Distribution):
    def __new__(
        cls,
        name: str,
        rows: Any,
        columns: Any,
        levels: int = 3,
        *,
        likelihood: Family = "categorical",
        observed: Any = None,
        **kwargs: Any,
    ) -> Any:
        data = observed_tensor(observed, choose_likelihood(likelihood, "totals"), levels)
        return super().__new__(
            cls, name, rows, columns, levels, likelihood=likelihood, template=data, observed=data, **kwargs
        )


class Bicluster(_Table):
    r"""A table in which the rows labelled 1 follow a pattern of their own on the columns labelled 1.

    Write :math:`\mathrm{DM}(k; a)` for the Dirichlet-multinomial probability of a sequence with level counts
    :math:`k`. A column :math:`j` in the bicluster gains the likelihood ratio

    .. math::
        R_j = \mathrm{DM}(\mathrm{in}_j; \beta)\, \mathrm{DM}(\mathrm{out}_j; \alpha) / \mathrm{DM}(N_j; \alpha)

    over one outside it. `pm.sample` assigns `BiclusterGibbs` to the labels by itself.

    Parameters
    ----------
    rows, columns : vector of 0 and 1
        Usually `Labels`, a `pm.Bernoulli` or a `pm.Categorical` of two. An array holds those labels fixed.
    levels : int
        Codes run from 0 to ``levels - 1``. -1 or NaN marks a missing cell.
    background : {"totals", "column", "shared"}
        "column" gives each column a background of its own. "totals" conditions that model on each column's
        level totals, so that no bicluster means exactly that the columns are shuffled independently; its draws
        rearrange `observed`. "shared" is the model of Sheng et al. (2003): one background for all columns.
    pattern_prior, background_prior : float, array or tensor, optional
        The pseudocounts :math:`\beta` and :math:`\alpha`: one for every level, one per level, or one per column
        and level. By default they average 0.5 and 4 per level, in proportion to each column's level frequencies
        unless the background is shared. Under "totals", if one is given the other takes its proportions.
    likelihood : {"categorical", "normal"}
        With "normal", `observed` holds measurements, NaN where missing, and the bicluster shifts the mean of each
        of its columns. The columns are taken to be normal; `find_biclusters` makes them so by rank.
    sigma, shift : float, array or tensor, optional
        For "normal": each column's noise, by default its standard deviation, and the prior standard deviation
        of the shift in units of that noise, by default 1.5.

    Examples
    --------
    >>> import latentia as lt, pymc as pm
    >>> codes = lt.datasets.planted_biclusters(random_seed=1).table
    >>> with pm.Model():
    ...     rows, columns = lt.Labels("rows", shape=100), lt.Labels("columns", shape=30)
    ...     x = lt.Bicluster("x", rows=rows, columns=columns, levels=3, observed=codes)
    """

    rv_op = staticmethod(call_op)

    @classmethod
    def dist(
        cls,
        rows: Any,
        columns: Any,
        levels: int = 3,
        *,
        background: Literal["totals", "column", "shared"] = "totals",
        pattern_prior: Any = None,
        background_prior: Any = None,
        likelihood: Family = "categorical",
        sigma: Any = None,
        shift: Any = None,
        template: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        check_keywords(cls, kwargs)
        chosen = choose_likelihood(likelihood, background)
        given = {"pattern_prior": pattern_prior, "background_prior": background_prior}
        given |= {"sigma": sigma, "shift": shift}
        parameters = op_parameters(chosen, rows, columns, levels, template, given)
        return super().dist(parameters, likelihood=chosen, **kwargs)


class Biclusters(_Table):
    """A table with several biclusters, each with its own rows, columns and pattern, on a known background.

    A cell that lies in several biclusters follows the first of them. `pm.sample` assigns `BiclusterGibbs` to the
    labels by itself.

    Parameters
    ----------
    rows, columns : matrix of 0 and 1
        Biclusters x rows and biclusters x columns; usually `Labels`. Rows from ``Labels(exclusive=True)`` are in
        one bicluster at most.
    levels, likelihood, pattern_prior, sigma, shift
        As for `Bicluster`.
    background_shares, mean : array or tensor, optional
        The background: each column's level probabilities or, for "normal", its mean. By default it is
        estimated, as `sigma` is, from the cells that the biclusters leave in a short run of its own.

    Examples
    --------
    >>> import latentia as lt, pymc as pm
    >>> codes = lt.datasets.planted_biclusters((100, 30), [(25, 10), (25, 10)], random_seed=1).table
    >>> with pm.Model():
    ...     rows = lt.Labels("rows", shape=(2, 100), exclusive=True)
    ...     columns = lt.Labels("columns", shape=(2, 30))
    ...     x = lt.Biclusters("x", rows=rows, columns=columns, levels=3, observed=codes)
    """

    rv_op = staticmethod(call_op)

    @classmethod
    def dist(
        cls,
        rows: Any,
        columns: Any,
        levels: int = 3,
        *,
        pattern_prior: Any = None,
        background_shares: Any = None,
        likelihood: Family = "categorical",
        sigma: Any = None,
        shift: Any = None,
        mean: Any = None,
        template: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        check_keywords(cls, kwargs)
        chosen = choose_likelihood(likelihood, joint=True)
        given = {"pattern_prior": pattern_prior, "background_shares": background_shares}
        given |= {"sigma": sigma, "shift": shift, "mean": mean}
        parameters = op_parameters(chosen, rows, columns, levels, template, given)
        return super().dist(parameters, likelihood=chosen, **kwargs)
