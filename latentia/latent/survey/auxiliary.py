"""Variables that are related to the classes, but may not define them: what predictors and outcomes share."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.core.wording import some
from latentia.data.respondents import by_row
from latentia.data.table import as_missing
from latentia.latent.estimate import LatentEstimate
from latentia.latent.network import Network


def read_auxiliary(fit: LatentEstimate, values: Any, argument: str, missing: Any) -> pd.DataFrame:
    """The values in the order of the fit's rows, with NaN for a missing one, and for a row that they lack."""
    rows = fit.data.rows
    if isinstance(values, str) or _are_few_texts(values, rows):
        raise ValueError(
            f"A fit holds only its items, so {argument} must be the values themselves: table[{values!r}]."
        )
    if isinstance(values, pd.Series | pd.DataFrame) and _is_part(values.index, rows):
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


def _is_part(given: pd.Index, rows: pd.Index) -> bool:
    """Whether these are some of the rows. Labels 0, 1, 2, ... may have been reset, and so name other rows."""
    is_counted = given.equals(pd.RangeIndex(len(given)))
    return len(given) < len(rows) and given.is_unique and given.isin(rows).all() and not is_counted


def posteriors(fit: LatentEstimate, network: Network, latent: Any) -> np.ndarray:
    """Distinct patterns x states: the latent's posterior given the answers alone, without any covariates."""
    return network.infer(fit.spec.responses.cells, None, [latent]).latents[0].T


def counts(respondents: np.ndarray, known: np.ndarray) -> dict[str, int]:
    return {"n": round(respondents[known].sum()), "missing": round(respondents[~known].sum())}
