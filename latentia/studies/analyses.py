"""An analysis that a study calls many times, with what its columns hold decided once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from latentia.bicluster.joint import fit_biclusters
from latentia.bicluster.masking import find_biclusters
from latentia.data.encoding import Encoded, Encoding, encode
from latentia.data.groups import as_first_covariate
from latentia.data.respondents import take_out
from latentia.data.table import Table, as_table, in_layer
from latentia.data.weights import has_answer, take_units


@runtime_checkable
class Fit(Protocol):
    """What a study asks of a result. `LatentFit` and `BiclusterResult` both answer to it."""

    @property
    def data(self) -> Encoded:
        """The table that was fitted."""

    @property
    def labels(self) -> pd.Series:
        """Each row's group, or -1."""

    @property
    def membership(self) -> pd.DataFrame:
        """Rows x groups probabilities."""

    def predict(self, table: Any = None) -> pd.Series:
        """`labels`, for new rows."""

    def predict_proba(self, table: Any = None) -> pd.DataFrame:
        """`membership`, for new rows."""


@dataclass(frozen=True, eq=False)
class Analysis:
    """`table` holds the items alone, and `encoding` is that of all its rows."""

    function: Callable[..., Fit]
    options: dict[str, Any]
    table: Table
    encoding: Encoding
    answered: np.ndarray

    def __call__(self, table: Table, seed: int, **changes: Any) -> Fit:
        numeric = table.columns[table.numeric]
        known = dict(zip(self.encoding.columns, self.encoding.kinds, strict=True))
        kinds = {column: known[column] for column in numeric}
        options = self.options | changes | {"kind": kinds, "random_seed": seed, "progressbar": False}
        fit = self.function(plain(table), **options)
        if not isinstance(fit, Fit):
            raise TypeError(
                f"analysis must return a LatentFit or a BiclusterResult; got {type(fit).__name__}."
            )
        if not getattr(fit, "finished", True) and options.get("time_limit") is None:
            raise KeyboardInterrupt  # the search took Ctrl-C for its own, and the study must stop too
        return replace(fit, state_names=None) if getattr(fit, "state_names", None) else fit  # type: ignore[type-var]


def bind(function: Any, table: Any, options: dict[str, Any]) -> Analysis:
    """Set the weights and covariates aside, and settle which columns hold measurements."""
    if not callable(function):
        raise TypeError(
            f"analysis must be a function such as lt.fit_latent_class, not a {type(function).__name__}. Its "
            "arguments follow it: lt.fit_latent_class, classes=2."
        )
    if isinstance(function, partial) and not function.args:
        function, options = function.func, function.keywords | options
    table = in_layer(table, options.get("layer"))
    options = {name: value for name, value in options.items() if name != "layer"}
    if options.get("groups") is not None:
        table, frame = as_first_covariate(table, *map(options.get, ("groups", "covariates", "missing")))
        options = options | {
            "groups": frame.iloc[:, :1],
            "covariates": frame.iloc[:, 1:] if frame.shape[1] > 1 else None,
        }
    beside = ("weights", "sampling_weights", "covariates", "strata", "clusters")
    items, *values = take_out(table, *map(options.get, (*beside[:3], "missing")))
    table, *units = take_units(table, items, *map(options.get, beside[3:]))
    options = options | {name: v for name, v in zip(beside, values + units, strict=True) if v is not None}
    settings = {name: options[name] for name in ("levels", "kind", "missing") if name in options}
    pooled = function in (find_biclusters, fit_biclusters)
    settings.setdefault("levels", 3 if pooled else None)
    data = encode(table, pooled=pooled, **settings)
    return Analysis(function, options, as_table(table).select(data.columns), data.encoding, has_answer(data))


def plain(table: Table) -> Any:
    """A DataFrame, for functions of the user's own; a sparse table stays as it is."""
    return table.values if isinstance(table.values, pd.DataFrame) else table
