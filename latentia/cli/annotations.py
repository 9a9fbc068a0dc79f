"""What is known of the rows besides their values: covariates to allow for, and tracks to draw."""

from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import latentia as lt
from latentia.core.wording import some
from latentia.data.table import is_anndata, named_columns


class Annotated(NamedTuple):
    """`table` no longer has the columns that became covariates or tracks."""

    table: Any
    covariates: pd.DataFrame | None
    tracks: pd.DataFrame | None


def set_apart(table: Any, arguments: Namespace) -> Annotated:
    """A name is looked up in the file of annotations, and then in the table or an AnnData's obs."""
    own = named_columns(table)
    sheet = own[[]] if arguments.annotations is None else _read(arguments.annotations, own.index)

    def chosen(flag: str, names: list[str] | None) -> pd.DataFrame | None:
        if absent := [name for name in names or () if name not in sheet and name not in own]:
            places = [
                *(["the annotations"] if sheet.shape[1] else []),
                "obs" if own is not table else "the table",
            ]
            raise ValueError(f"--{flag} names columns that are not in {' or '.join(places)}: {some(absent)}.")
        return pd.DataFrame({n: (sheet if n in sheet else own)[n] for n in names}) if names else None

    covariates, tracks = chosen("covariates", arguments.covariates), chosen("track", arguments.track)
    if not is_anndata(table):
        table = table.drop(columns=[*(arguments.covariates or ()), *(arguments.track or ())], errors="ignore")
    return Annotated(table, covariates, sheet if tracks is None and sheet.shape[1] else tracks)


def _read(path: Path, rows: pd.Index) -> pd.DataFrame:
    """The file's lines in the order of `rows`. A row that it does not name has gaps."""
    try:
        sheet = lt.read_table(path, drop=False)
    except ValueError as error:
        raise ValueError(
            f"--annotations takes no reading flags, so correct the file itself. {error}"
        ) from None
    sheet, names = named_columns(sheet), rows.astype(str)
    if isinstance(sheet.index, pd.RangeIndex):
        shared = pd.Series({name: names.isin(column.astype(str)).sum() for name, column in sheet.items()})
        if not isinstance(rows, pd.RangeIndex) and 2 * shared.max() > len(rows):
            sheet = sheet.set_index(shared.idxmax())
        elif len(sheet) == len(rows) and (isinstance(rows, pd.RangeIndex) or path.suffix.lower() == ".cls"):
            return sheet.set_axis(rows)
        else:
            raise ValueError(
                f"{path.name} has {len(sheet):,} lines, and no column with the names of the table's {len(rows):,} "
                f"rows ({some(rows, 3)})."
            )
    if isinstance(rows, pd.RangeIndex):
        raise ValueError(f"{path.name} names its rows, but the table does not. Pass --index-col.")
    sheet = sheet.set_axis(sheet.index.astype(str))
    if (sheet := sheet[sheet.index.isin(names)]).index.empty:
        raise ValueError(
            f"{path.name} names none of the table's rows ({some(rows, 3)}). If it describes the file's columns, "
            "pass --transpose."
        )
    if not sheet.index.is_unique:
        raise ValueError(
            f"{path.name} repeats the rows {some(sheet.index[sheet.index.duplicated()].unique())}."
        )
    return sheet.reindex(names).set_axis(rows)
