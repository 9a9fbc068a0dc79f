"""From a command's arguments to its table, and on to its result."""

from argparse import Namespace
from collections.abc import Container
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import latentia as lt
from latentia.cli.annotations import set_apart
from latentia.cli.arguments import MASKING_BACKGROUNDS
from latentia.cli.messages import with_flags
from latentia.cli.tables import fit_figures
from latentia.core.result import Summary
from latentia.core.wording import some
from latentia.data.cells import as_categories, parse_number
from latentia.data.table import is_anndata, named_columns


class Outcome(NamedTuple):
    """The result to keep and, for latent models, every fit that was tried. `tracks` go beside the figure's rows."""

    result: Any
    fits: list[Any]
    tracks: pd.DataFrame | None = None

    def summary(self, flags: Container[str]) -> Summary:
        """The result's summary, with its notes worded for a command that has these flags."""
        summary = self.result.summary()
        tables, notes = summary.tables, tuple(with_flags(note, flags) for note in summary.notes)
        if len(self.fits) > 1:
            tables = {"comparison": fit_figures(self.fits, self.result).set_index("classes"), **tables}
            notes = ("Of the numbers of classes compared, this has the lowest BIC.", *notes)
        return replace(summary, tables=tables, notes=notes)


def analyse(arguments: Namespace) -> Outcome:
    """Read the file, and run the command's analysis."""
    table = read(arguments)
    options = _given(arguments, "levels", "layer")
    options |= {"random_seed": arguments.seed, "progressbar": not arguments.quiet}
    if arguments.command == "biclusters":
        return _biclusters(table, arguments, options)
    options |= {"kind": _kinds(arguments.kind, table)}
    options |= _given(arguments, "weights", "sampling_weights", "strata", "clusters", "ordered")
    options |= _given(arguments, "covariance")
    if arguments.command == "structure":
        fit = lt.learn_structure(table, **_given(arguments, "max_parents", "effort", "time_limit"), **options)
        return Outcome(fit, [fit])
    options |= _given(arguments, "restarts", "covariates", "dependent")
    # The largest goes first, so that too many classes are refused at once.
    fits = [lt.fit_latent_class(table, classes, **options) for classes in reversed(arguments.classes)][::-1]
    return Outcome(min(fits, key=lambda fit: fit.bic), fits)


def _biclusters(whole: Any, arguments: Namespace, options: dict[str, Any]) -> Outcome:
    masking = _asks_for_masking(arguments)
    table, covariates, tracks = set_apart(whole, arguments)
    options |= _given(arguments, "draws", "threshold", "likelihood", "background")
    labels = {str(label): label for label in named_columns(table).index} if arguments.query else {}
    options["query"] = arguments.query and [labels.get(name, name) for name in arguments.query]
    options["kind"] = _kinds(arguments.kind, table)
    if masking:
        found = lt.find_biclusters(table, max_biclusters=arguments.max_biclusters, **options)
    else:
        found = lt.fit_biclusters(
            table, arguments.biclusters, arguments.overlap, covariates=covariates, **options
        )
    return Outcome(found, [], tracks)


def _asks_for_masking(arguments: Namespace) -> bool:
    """Each method has flags of its own, and those of the two cannot be mixed."""
    background = f"--background {arguments.background}"
    masking = {
        "--masking": arguments.masking,
        "--max-biclusters": arguments.max_biclusters,
        background: arguments.background in MASKING_BACKGROUNDS,
    }
    joint = {f"--{name}": getattr(arguments, name) for name in ("biclusters", "overlap", "covariates")}
    joint[background] = arguments.background == "independent"
    one, other = (next(filter(flags.get, flags), None) for flags in (masking, joint))
    if one and other:
        raise ValueError(
            f"{one} finds biclusters one after another, and {other} is for fitting them together."
        )
    return one is not None


def read(arguments: Namespace) -> Any:
    """The table, with the rows to be grouped as its rows."""
    options = _given(arguments, "index_col", "header", "skip_lines", "keep_lines", "sep", "decimal")
    options |= _given(arguments, "categorical", "drop", "sheet", "encoding")
    texts = arguments.missing or []
    parsed = (parse_number(text, arguments.decimal or ".") for text in texts)
    numbers = [number for number in parsed if not np.isnan(number)]
    table = lt.read_table(arguments.file, missing=[*texts, *numbers], **options)
    if is_anndata(table):
        if arguments.number_repeats:
            table.obs_names, table.var_names = _numbered(table.obs_names), _numbered(table.var_names)
        return table.T if arguments.transpose else table
    if arguments.number_repeats:
        table = table.set_axis(_numbered(table.index)).set_axis(_numbered(table.columns), axis=1)
    return _transposed(table) if arguments.transpose else table


def _numbered(labels: pd.Index) -> pd.Index:
    if labels.is_unique:
        return labels
    turns = labels.to_series().groupby(level=0).cumcount() + 1
    return pd.Index([f"{name} ({n})" if n > 1 else name for name, n in turns.items()], name=labels.name)


def _transposed(table: pd.DataFrame) -> pd.DataFrame:
    words = table.columns[[dtype.kind not in "iufb" for dtype in table.dtypes]]
    if 0 < 2 * len(words) <= len(table.columns):
        raise ValueError(
            f"With --transpose, the file's columns of words would become rows among numbers: {some(words)}. "
            "Leave each out with --drop."
        )
    table = table.T
    if len(words):  # spellings are merged along each item, and the items have only now become columns
        table = table.apply(lambda item: as_categories(item).astype("str"))
    return table


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _kinds(stated: list[tuple[str, str]] | None, table: Any) -> Any:
    by_column = dict(stated or ())
    overall = by_column.pop("", None)
    if not by_column:
        return overall
    numbers = table.var_names if is_anndata(table) else table.select_dtypes("number").columns
    return dict.fromkeys(numbers if overall else (), overall) | by_column
