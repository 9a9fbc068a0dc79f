"""A result as tidy tables: one observation to a line, under headers that never depend on the data."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentia.bicluster.likelihoods import explains_measurements

type Tables = Iterator[tuple[str, pd.DataFrame]]

_ESTIMATES = ["quantity", "state", "item", "level", "estimate", "se", "low", "high"]
_MARKERS = ["bicluster", "column", "probability", "effect", "low", "high", "direction", "category"]
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I | re.A)


def bicluster_tables(found: Any) -> Tables:
    yield "biclusters", found.summary()["Biclusters"].reset_index()
    yield "labels", pd.DataFrame({"row": found.data.rows, "bicluster": found.labels.to_numpy()})
    for name, chances in (("row", found.membership), ("column", found.column_membership)):
        long = _long(chances.T, "bicluster", name)
        yield f"{name}s", long.assign(member=long["probability"] > found.settings["threshold"])
    level = "statistic" if explains_measurements(found.settings["likelihood"]) else "level"
    patterns = []
    for number, one in enumerate(found):
        long = _long(one.pattern, "column", level, "pattern")
        patterns.append(long.assign(background=one.background.to_numpy().ravel(), bicluster=number))
    yield "patterns", _joined(patterns, ["bicluster", "column", level, "pattern", "background"])
    yield "markers", found.markers().reindex(columns=_MARKERS)
    numbers = pd.Series() if found.number_probability is None else found.number_probability
    yield "number_probability", pd.DataFrame({"groups": numbers.index, "probability": numbers.to_numpy()})


def latent_tables(fit: Any, fits: list[Any]) -> Tables:
    labels, membership, sizes, profiles = [], [], [], []
    for latent in fit.structure.latents:
        chances = fit.predict_proba(latent=latent)
        likeliest = {"state": fit.predict(latent=latent).array, "probability": chances.max(axis=1).array}
        labels.append(pd.DataFrame({"row": chances.index, "latent": latent, **likeliest}))
        membership.append(_long(chances, "row", "state").assign(latent=latent))
        sizes.append(fit.class_sizes(latent).rename_axis("state").reset_index().assign(latent=latent))
        shares = fit.profiles(latent)
        shares = shares[shares.index.isin(fit.structure.children[latent], level="item")]
        for state, column in shares.items():
            profiles.append(column.reset_index(name="probability").assign(latent=latent, state=state))
    yield "fit", fit_figures(fits, fit)
    yield "labels", _joined(labels, ["row", "latent", "state", "probability"])
    yield "membership", _joined(membership, ["row", "latent", "state", "probability"])
    yield "sizes", _joined(sizes, ["latent", "state", "size"])
    shares = _joined(profiles, ["latent", "state", "item", "level", "probability"])
    if (is_number := shares["item"].isin(list(fit.network.measured))).any():
        values = shares["probability"]
        shares = shares.assign(probability=values.mask(is_number), value=values.where(is_number))
    yield "profiles", shares
    if fit.search_path is None:
        effects = [] if fit.coefficients is None else [_long(fit.coefficients, "term", "state", "log_odds")]
        yield "coefficients", _joined(effects, ["term", "state", "log_odds"])
        yield "estimates", _joined(_design_estimates(fit), _ESTIMATES)
    else:
        yield "edges", fit.edges().rename(columns={"mutual information": "mutual_information"})
        yield "search_path", fit.search_path.reset_index()


def _design_estimates(fit: Any) -> list[pd.DataFrame]:
    """Only for a survey, as errors can take longer than the fit. A model with none still gets its other files."""
    if fit.spec.responses.is_survey:
        try:
            return [fit.estimates()]
        except ValueError as error:
            warnings.warn(f"estimates.csv has only its header. {error}", stacklevel=1)
    return []


def fit_figures(fits: list[Any], kept: Any) -> pd.DataFrame:
    names = ("log_likelihood", "n_parameters", "aic", "bic", "entropy")
    figures = pd.DataFrame([{name: getattr(fit, name) for name in names} for fit in fits])
    if kept.search_path is not None:
        return figures.assign(latents=len(kept.structure.states), finished=kept.finished)
    figures.insert(0, "classes", [fit.structure.states[fit.structure.root] for fit in fits])
    return figures.assign(kept=[fit is kept for fit in fits])


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = {name: _as_texts(column) for name, column in table.items() if column.dtype.kind not in "biuf"}
    table.assign(**text).to_csv(path, index=False, lineterminator="\n")


def _as_texts(column: pd.Series) -> pd.Series:
    if column.dtype == "str":
        return column.map({label: _as_text(label) for label in column.dropna().unique()})
    # Mixed columns go cell by cell, since a dict would take True and 1 for one label.
    return column.astype(object).map(_as_text, na_action="ignore")


def _as_text(label: Any) -> str:
    text = str(label)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _long(wide: pd.DataFrame, rows: str, columns: str, values: str = "probability") -> pd.DataFrame:
    down, across = np.indices(wide.shape).reshape(2, -1)
    cells = wide.to_numpy().ravel()
    return pd.DataFrame({rows: wide.index[down], columns: wide.columns[across], values: cells})


def _joined(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(parts)[columns].reset_index(drop=True) if parts else pd.DataFrame(columns=columns)
