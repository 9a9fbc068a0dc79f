"""Turn chains on a part of a table into a DataTree and biclusters under the table's labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from latentia.bicluster.chain.single import Draws
from latentia.bicluster.fingerprints import Fingerprint, LevelFingerprint, NormalFingerprint
from latentia.bicluster.likelihoods.base import LIKELIHOODS
from latentia.bicluster.result import BiclusterResult, FoundBicluster
from latentia.bicluster.table import BiclusterTable, Part
from latentia.diagnostics.diagnosis import diagnose, warn_of_problems


def checked(result: BiclusterResult) -> BiclusterResult:
    """Warn of any problem with the chains, and keep it among the result's notes."""
    if (diagnosis := diagnose(result)).ok:
        return result
    warn_of_problems(diagnosis)
    return replace(result, notes=(f"Warning: {diagnosis.verdict}", *result.notes))


def trace_tree(
    table: BiclusterTable, part: Part, chains: Sequence[Draws], null_log_density: float, **attributes: Any
) -> xr.DataTree:
    """The draws with their rows back in the table's order, and all that it takes to declare their model again.

    The group `conditionals` holds each chain's means of a label's conditional probability p, of p squared, and of
    p times the p before it.
    """
    order, (n, m) = np.argsort(part.rows), part.observed.shape
    lines = {"bicluster": chains[0].rows.shape[1] // n} if part.kind.startswith("joint") else {}
    sample, row_dims, column_dims = ("chain", "draw"), (*lines, "row"), (*lines, "column")

    def stack(field: str, length: int) -> np.ndarray:
        arrays = [getattr(chain, field).reshape(-1, *lines.values(), length) for chain in chains]
        return np.stack(
            [array.take(order, axis=-1) for array in arrays] if field.startswith("row") else arrays
        )

    rows, columns = stack("rows", n), stack("columns", m)
    draws, moments = rows.shape[1], ("chain", "moment")
    groups: dict[str, dict[str, Any]] = {
        "posterior": {
            "rows": ((*sample, *row_dims), rows),
            "columns": ((*sample, *column_dims), columns),
            "height": ((*sample, *lines), _sizes(rows)),
            "width": ((*sample, *lines), _sizes(columns)),
        },
        "sample_stats": {"lp": (sample, np.stack([chain.log_ratio for chain in chains]) + null_log_density)},
        "conditionals": {
            "rows": ((*moments, *row_dims), stack("row_moments", n) / draws),
            "columns": ((*moments, *column_dims), stack("column_moments", m) / draws),
        },
        "observed_data": {"x": (("row", "column"), part.observed[order])},
        "constant_data": {
            **{name: (("column", "level")[: value.ndim], value) for name, value in part.parameters.items()},
            "row_chance": ("row", part.row_chance[order]),
            "row_rate": ("outcome", np.array(part.row_rate)),
            "column_rate": ("outcome", np.array(part.column_rate)),
        },
    }
    coords = {
        "chain": np.arange(len(chains)),
        "draw": np.arange(draws),
        "row": table.data.rows[part.rows[order]].to_flat_index().rename(None),
        "column": table.data.columns[part.columns].to_flat_index().rename(None),
        "moment": ["mean", "square", "lagged"],
        "level": np.arange(table.levels),
        "outcome": ["in", "out"],
        **{dim: np.arange(size) for dim, size in lines.items()},
    }
    datasets = {name: xr.Dataset(variables) for name, variables in groups.items()}
    tree = xr.DataTree.from_dict(
        {
            name: data.assign_coords({dim: coords[str(dim)] for dim in data.dims})
            for name, data in datasets.items()
        }
    )
    tree.attrs = {"likelihood": part.kind, "starts": "dispersed", **attributes}
    return tree


def _sizes(labels: np.ndarray) -> np.ndarray:
    """Floats if a size never changes: ArviZ's rank and density plots fail on a constant integer."""
    sizes = labels.sum(axis=-1)
    return sizes if np.ptp(sizes, axis=(0, 1)).all() else sizes.astype(float)


def found_biclusters(
    table: BiclusterTable,
    part: Part,
    row_probability: np.ndarray,
    column_probability: np.ndarray,
    log_bayes_factors: Sequence[float],
    threshold: float,
    idata: xr.DataTree,
) -> list[FoundBicluster]:
    """One for each line of the probabilities, but none that the threshold leaves without rows or columns."""
    column_probability = on_own_evidence(column_probability, *part.column_rate)
    rows, columns = row_probability > threshold, column_probability > threshold
    labels = (rows, columns) if part.kind.startswith("joint") else (rows[0], columns[0])
    posterior = LIKELIHOODS[part.kind].update(*labels, part.observed, *part.parameters.values())
    return [
        FoundBicluster(
            _over_all(table.data.rows, part.rows, row_probability[k]),
            _over_all(table.data.columns, part.columns, column_probability[k]),
            threshold,
            log_bayes_factor,
            _fingerprint(table, part, posterior, k, rows[k], columns[k]),
            idata,
            k,
        )
        for k, log_bayes_factor in enumerate(log_bayes_factors)
        if rows[k].any() and columns[k].any()
    ]


def on_own_evidence(probability: np.ndarray, a: float, b: float) -> np.ndarray:
    """Each column's probability, at prior odds no better than the a / b that it had before any data were seen.

    The labels share a Beta(a, b) rate. Where most columns are members, that alone would make a member of a column
    that says nothing. So the other columns may count against a column, but never for it.
    """
    probability = probability.clip(0, 1)
    ones = probability.sum(axis=-1, keepdims=True) - probability
    lent_odds = np.maximum((a + ones) / (b + probability.shape[-1] - 1 - ones) / (a / b), 1)
    return probability / (probability + (1 - probability) * lent_odds)


def _over_all(labels: pd.Index, positions: np.ndarray, probability: np.ndarray) -> pd.Series:
    values = np.zeros(len(labels))
    values[positions] = probability.clip(0, 1)
    return pd.Series(values, index=labels, name="probability")


def _fingerprint(
    table: BiclusterTable, part: Part, posterior: Any, k: int, rows: np.ndarray, columns: np.ndarray
) -> Fingerprint:
    encoding, joint = table.data.encoding.take(part.columns[columns]), part.kind.startswith("joint")
    inside = (posterior[0][k] if joint else posterior[0])[columns]
    if not part.kind.endswith("normal"):
        exists = np.arange(table.levels) < encoding.n_levels[:, None]
        weights = inside * exists, posterior[1][columns] * exists
        return LevelFingerprint(encoding, *(weight / weight.sum(axis=1, keepdims=True) for weight in weights))
    reference = table.values[np.ix_(part.rows, part.columns[columns])]
    seen = ~np.isnan(reference)
    # Scores have mean 0, so without a known background the two sides balance.
    outside = (
        part.parameters["mean"][columns] if joint else -inside * seen[rows].sum(axis=0) / seen.sum(axis=0)
    )
    return NormalFingerprint(
        encoding, outside + inside, outside, part.parameters["sigma"][columns], reference, rows, part.scale
    )
