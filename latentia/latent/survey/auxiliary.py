"""Variables that are related to the classes, but may not define them: what predictors and outcomes share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.wording import some
from latentia.data.respondents import by_row
from latentia.data.table import as_missing
from latentia.latent.engine import blank_cells
from latentia.latent.estimate import LatentEstimate
from latentia.latent.network import Network
from latentia.latent.survey.design import SurveyDesign

# Where an answer would have come with this many values, chance leaves it with none about 1 time in 20,000. A lower
# mark would set items aside by chance, which costs precision, and a higher one would miss more skip patterns.
SURE_SKIP = 10


def read_auxiliary(fit: LatentEstimate, values: Any, argument: str, missing: Any) -> pd.DataFrame:
    """The values in the order of the fit's rows, with NaN for a missing one, and for a row that they lack."""
    rows = fit.data.rows
    if isinstance(values, str) or _are_few_texts(values, rows):
        raise ValueError(
            f"A fit holds only its items, so {argument} must be the values themselves: table[{values!r}]."
        )
    if isinstance(values, pd.Series | pd.DataFrame):
        if _is_counted(rows) and len(values) > len(rows):
            raise ValueError(
                f"{argument} has {len(values):,} rows, and the fit has {len(rows):,}, whose labels 0, 1, 2, ... may "
                "have been reset, and so name other rows. Pass just the rows that were fitted, in the same order."
            )
        if _is_part(values.index, rows):
            values = values.reindex(rows)
    frame = by_row(values, rows, argument).infer_objects()
    if not frame.shape[1] or not frame.columns.is_unique:
        raise ValueError(f"{argument} needs at least one column, and a different name for each.")
    if repeated := [n for n in frame.columns if isinstance(n, str) and n in fit.unsplit_data.columns]:
        raise ValueError(
            f"{argument} holds {some(repeated)}, which defined the classes, and so would count twice. See "
            "estimates() for the items. If this is another variable of the same name, rename it."
        )
    if missing is not None:
        return frame.mask(frame.isin(as_missing(missing))).infer_objects()
    for name, column in frame.items():
        if (coded := column.isin(fit.data.encoding.missing)).any():
            codes = column[coded].unique().tolist()
            raise ValueError(
                f"{name!r} holds {some(codes)}, which marked a missing cell in the items. If it does here too, "
                f"pass missing={codes!r}; if it is a real value, pass missing=[]."
            )
    return frame


def _are_few_texts(values: Any, rows: pd.Index) -> bool:
    return isinstance(values, list) and len(values) != len(rows) and all(isinstance(v, str) for v in values)


def _is_counted(labels: pd.Index) -> bool:
    return labels.equals(pd.RangeIndex(len(labels)))


def _is_part(given: pd.Index, rows: pd.Index) -> bool:
    """Whether these are some of the rows. Labels 0, 1, 2, ... may have been reset, and so name other rows."""
    return len(given) < len(rows) and given.is_unique and given.isin(rows).all() and not _is_counted(given)


def posteriors_of(fit: LatentEstimate, latent: Any, known: np.ndarray) -> Callable[[Network], np.ndarray]:
    """A function that gives distinct patterns x states: the latent's posterior given the answers alone.

    Which rows are `known` may depend on the class, but not on the answers that are used. So an item that decides
    who has a value, as a filter question does, is set aside.
    """
    responses = fit.spec.responses
    cells = np.where(_filters(fit, known), blank_cells(responses.leaves, 1), responses.cells)
    return lambda network: network.infer(cells, None, [latent]).latents[0].T


def _filters(fit: LatentEstimate, known: np.ndarray) -> np.ndarray:
    """Whether each item has an answer that never comes with a value, though its other answers often do."""
    respondents = SurveyDesign.of(fit.spec.responses).respondents

    def is_filter(codes: np.ndarray) -> bool:
        given, valued = (np.bincount(codes + 1, own, 2)[1:] for own in (respondents, respondents * known))
        return bool((given[valued == 0] * valued.sum() > SURE_SKIP * given.sum()).any())

    return np.array([is_filter(codes.astype(np.intp)) for codes in fit.data.codes.T])


def counts(respondents: np.ndarray, known: np.ndarray) -> dict[str, int]:
    return {"n": round(respondents[known].sum()), "missing": round(respondents[~known].sum())}
