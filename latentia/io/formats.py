"""Formats that state their own layout: GCT, RES, GEO series matrices, featureCounts, and CLS for labels."""

import re
from dataclasses import replace

import pandas as pd

from latentia.core.limits import check_file_cells
from latentia.data.cells import as_numbers, tidy
from latentia.io.layouts import Layout
from latentia.io.sources import Record, records

_GEO_BEGIN, _GEO_END = "!series_matrix_table_begin", "!series_matrix_table_end"
_FEATURE_COUNTS = ["chr", "start", "end", "strand", "length"]


def stated_layout(head: list[str], suffix: str) -> Layout | None:
    """The layout of a GCT, RES or GEO file, or None for any other."""
    first = next((line for line in head if line.strip()), "")
    if first.lstrip('"').startswith(("!Series_", _GEO_BEGIN)):
        return _geo(head)
    if re.fullmatch(r'"?#1\.\d"?\s*', first):
        return _gct(_rows(head))
    if suffix == ".gct":
        raise ValueError(f"A GCT file starts with #1.2 or #1.3, not with {first.strip()[:20]!r}.")
    if suffix == ".res" or re.match(r"Description\tAccession\t[^\t]+\t\t", first):
        return _res(_rows(head))
    return None


def without_annotations(layout: Layout) -> Layout:
    """The table of featureCounts has five columns about each gene between its name and its counts."""
    positions = list(layout.names)
    if [layout.names[p].lower() for p in positions[1:6]] != _FEATURE_COUNTS or len(positions) < 7:
        return layout
    names = {p: layout.names[p] for p in (positions[0], *positions[6:])}
    return replace(layout, names=names, index=positions[0], is_matrix=True)


def read_cls(text: str) -> pd.DataFrame:
    """The classes of a CLS file, in the order of its samples, as the column "label"."""
    lines = [line.strip() for line in text.removeprefix("\ufeff").splitlines() if line.strip()]
    if len(lines) < 3 or not lines[1].startswith("#"):
        raise ValueError("A CLS file has a line of counts, one of class names after #, then the labels.")
    if lines[0] == "#numeric":
        return _profiles(lines[1:])
    n_samples, n_classes = _counts(Record(1, 1, lines[0].split()), 2)
    names, labels = lines[1][1:].split(), " ".join(lines[2:]).split()
    if (len(labels), len(names)) != (n_samples, n_classes):
        raise ValueError(
            f"The file declares {n_samples:,} samples in {n_classes:,} classes, but has {len(labels):,} "
            f"labels and {len(names):,} class names."
        )
    numbers, as_met = [str(number) for number in range(n_classes + 1)], list(dict.fromkeys(labels))
    for spellings in (names, numbers[:-1], numbers[1:], as_met):
        if len(spellings) == n_classes and set(labels) <= set(spellings):
            name_of = dict(zip(spellings, names, strict=True))
            for label, name in zip(as_met, names, strict=False):
                if spellings is not names and name_of[label] != name:
                    raise ValueError(
                        f"The label {label} means {name_of[label]!r} to GenePattern, which goes by its number, "
                        f"but {name!r} to GSEA, which goes by the order in which the labels first occur. Write "
                        "the class names in place of the numbers."
                    )
            return pd.DataFrame({"label": pd.Series(labels).map(name_of)})
    raise ValueError(f"The file names {n_classes:,} classes, but has {len(set(labels)):,} different labels.")


def _profiles(lines: list[str]) -> pd.DataFrame:
    """Each profile is a name after #, and then its numbers on any number of lines."""
    parts = [part.partition("\n") for part in "\n".join(["", *lines]).split("\n#")[1:]]
    names, profiles = [name.strip() for name, _, _ in parts], [cells.split() for _, _, cells in parts]
    for name, cells in zip(names, profiles, strict=True):
        if len(cells) != len(profiles[0]):
            raise ValueError(
                f"The profile {name!r} has {len(cells):,} values, but {names[0]!r} has {len(profiles[0]):,}."
            )
    columns = [pd.Series(as_numbers(pd.Series(cells), required=True)) for cells in profiles]
    return pd.concat(columns, axis=1, keys=names)


def _rows(head: list[str], start: int = 0) -> list[Record]:
    check_file_cells(0, max((line.count("\t") for line in head), default=0))
    return [row for row in records(head[start:], "\t", start) if row.extent]


def _counts(row: Record, n: int) -> list[int]:
    cells = " ".join(row.cells).split()[:n]
    if len(cells) < n or not all(cell.isdecimal() for cell in cells):
        raise ValueError(
            f"Line {row.line} should give the table's size, but has {' '.join(row.cells)[:40]!r}."
        )
    return [int(cell) for cell in cells]


def _gct(rows: list[Record]) -> Layout:
    version = rows[0].cells[0]
    if version not in ("#1.2", "#1.3"):
        raise ValueError(f"GCT versions 1.2 and 1.3 can be read; this file is {version[1:]}.")
    if len(rows) < 3:
        raise ValueError("The GCT file ends before its header.")
    sizes = _counts(rows[1], 4) if version == "#1.3" else [*_counts(rows[1], 2), 1, 0]
    n_rows, n_samples, n_row_notes, n_column_notes = sizes
    check_file_cells(n_rows, n_samples)
    header, first = rows[2], 1 + n_row_notes
    if header.extent != first + n_samples:
        raise ValueError(
            f"The file declares {n_samples:,} samples, but its header names {header.extent - first:,}."
        )
    names = {p: tidy(header.cells[p]) for p in (0, *range(first, header.extent))}
    notes = rows[3 : 3 + n_column_notes]
    start = [header, *notes][-1].last_line + n_column_notes - len(notes)
    return Layout("\t", start, names, header.extent, index=0, is_matrix=True, n_rows=n_rows)


def _res(rows: list[Record]) -> Layout:
    """Each sample has a value and then a call (present or absent). The line of sample notes may be blank."""
    count = next((row for row in rows[1:3] if row.extent == 1), None)
    if count is None or rows[0].extent < 3:
        raise ValueError("A RES file has a header, a line of sample notes, and then the number of rows.")
    header = rows[0]
    names = {p: tidy(header.cells[p]) for p in (1, *range(2, header.extent, 2))}
    return Layout(
        "\t", count.line, names, max(names) + 2, index=1, is_matrix=True, n_rows=_counts(count, 1)[0]
    )


def _geo(head: list[str]) -> Layout:
    begin = next((number for number, line in enumerate(head, 1) if line.startswith(_GEO_BEGIN)), len(head))
    rows = _rows(head, begin)
    if not rows:
        raise ValueError(f"The series matrix has no table after a line {_GEO_BEGIN}. It may be cut short.")
    if rows[0].cells[0] == _GEO_END or (rows[1:] and rows[1].cells[0] == _GEO_END):
        raise ValueError(
            "The table of this series matrix is empty. GEO keeps the values of sequencing studies in the "
            "series' supplementary files: read one of those."
        )
    header = rows[0]
    names = dict(enumerate(map(tidy, header.cells[: header.extent])))
    return Layout("\t", header.last_line, names, header.extent, index=0, is_matrix=True, last_line=_GEO_END)
