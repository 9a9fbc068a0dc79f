"""Where the table lies in a delimited file: its separator, its header, and the column that names its rows."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from latentia.core.limits import check_file_cells
from latentia.core.wording import Argument, input_error
from latentia.data.cells import MISSING, looks_numeric, parse_number, tidy
from latentia.data.identifiers import are_names, says_id, stands_apart
from latentia.io.sources import Record, records

_SEPARATORS = "\t;,|"


@dataclass(frozen=True)
class Layout:
    """What the first lines of a file say about the rest.

    Attributes
    ----------
    start : int
        The number of lines above the first row of data.
    names : dict
        The columns to read: their names, by position in a line.
    width : int
        The number of cells in a row, not counting empty ones after the last column.
    index : int or None
        The position of the row names, where the layout itself shows it.
    is_matrix : bool
        Whether the format allows numbers only.
    n_rows : int or None
        The number of rows that the file declares.
    last_line : str or None
        The mark that the format ends with.
    """

    sep: str
    start: int
    names: dict[int, str]
    width: int
    index: int | None = None
    is_matrix: bool = False
    n_rows: int | None = None
    last_line: str | None = None


def delimited_layout(head: list[str], sep: str | None, header: bool | None) -> Layout:
    if head[0].lower().strip('"').startswith("sep=") and len(head[0].strip('"\n')) == 5:
        sep, head = sep or head[0].strip('"\n')[-1], ["\n", *head[1:]]
    check_file_cells(0, max(line.count(mark) for line in head for mark in sep or _SEPARATORS))
    sep = sep or _separator(head)
    rows = [row for row in records(head, sep) if row.extent]
    if not rows:
        raise ValueError("The file holds no table: it is empty.")
    top, *body = rows[_first_row(rows) :]
    if header is False:
        width = Counter(row.extent for row in [top, *body]).most_common(1)[0][0]
        width = max(width, min(len(row.cells) for row in [top, *body]))
        used = [p for p in range(width) if any(any(row.cells[p : p + 1]) for row in [top, *body])]
        return Layout(sep, top.line - 1, {p: str(n) for n, p in enumerate(used)}, used[-1] + 1)
    if not body:
        raise ValueError(f"The file has a header (line {top.line}) but no rows of data.")

    names = [tidy(cell) for cell in top.cells[: top.extent]]
    if _is_split_header(top, body[0], body[1:]):
        names, top, body = _joined_names(top, body[0]), body[0], body[1:]
    elif _lacks_corner(top, body):
        names.insert(0, "")
    elif all(row.extent == len(names) + 1 for row in body):
        raise ValueError(
            f"The rows have one cell more than line {top.line} has names. Name the last column or, if the "
            "first holds the row names, start that line with a separator."
        )
    used = [p for p, name in enumerate(names) if name or any(_cells(body, p))]
    if unnamed := [p + 1 for p in used[1:] if not names[p]]:
        raise input_error(
            f"Column {unnamed[0]} has values but no name on line {top.line}. Name it or, if that line is "
            "not the header, pass ",
            Argument("skip_lines", [top.line]),
            ".",
        )
    if header is None and _looks_like_data(names, used, body):
        is_gapped = rows[0] is not top and rows[0].extent > 1
        raise input_error(
            f"Line {rows[0].line} leaves columns without a name; if it is the header, name them. "
            * is_gapped,
            f"Line {top.line} looks like data, not like column names. Pass ",
            Argument("header", False),
            " if the file has no header, or ",
            Argument("header", True),
            " if that line is one.",
        )
    index = None if names[used[0]] else used[0]
    return Layout(sep, top.last_line, {p: names[p] for p in used}, len(names), index)


def _cells(rows: list[Record], position: int) -> list[str]:
    return [row.cells[position] for row in rows if position < len(row.cells)]


def _separator(head: list[str]) -> str:
    """The mark that splits most lines alike. Commas and spaces occur inside cells, so they lose ties."""
    lines = [line for line in head if line.strip()]
    lines = [line for line in lines if not line.startswith("#")][:100] or lines

    def agreement(sep: str) -> int:
        if not any(sep in line for line in lines):
            return 0
        try:
            widths = Counter(len(row.cells) for row in records(lines, sep) if len(row.cells) >= 2)
        except ValueError:  # split at the wrong mark, a wide line is one huge cell
            return 0
        return max(widths.values(), default=0)

    scores = {sep: agreement(sep) for sep in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    spaced = 2 * scores[best] < len(lines) and all(" " in line.strip() for line in lines)
    if spaced and agreement(" ") >= len(lines) - 1:
        return " "
    return best if scores[best] else ","


def _first_row(rows: list[Record]) -> int:
    """The place of the header: below any titles, notes and comments, which fill fewer cells than it does."""
    filled = [len(row.cells) - row.cells.count("") for row in rows]
    is_comment = [row.cells[0].startswith("#") for row in rows]
    plain = [count for count, comment in zip(filled, is_comment, strict=True) if not comment] or filled
    usual = sorted(plain)[len(plain) // 2]
    for place, (row, below) in enumerate(pairwise(rows)):
        if not is_comment[place] and _is_split_header(row, below, rows[place + 2 : place + 100]):
            return place
        if filled[place] < usual - 1 or (is_comment[place] and is_comment[place + 1]):
            continue
        set_apart = below.line > row.last_line + 1
        is_full = filled[place] >= usual and not is_comment[place]
        if is_full and not (set_apart and filled[place] == filled[place + 1] == 2):  # "Exported by: lab"
            return place
        # This is a header with no cell for the row names, or one that starts with #, or else a title.
        is_lone = filled[place] == 1 and row.cells[0] and not is_full
        if is_lone and not looks_numeric(below.cells[below.extent - 1]):
            continue
        if not _reads_as_header(below, rows[place + 2 : place + 100]):
            return place
    return len(rows) - 1


def _reads_as_header(row: Record, body: list[Record]) -> bool:
    """Whether the row has words above every column of numbers, and new ones above every column of answers."""
    signs = []
    for position, cell in enumerate(row.cells):
        column = [below for below in _cells(body, position) if below not in MISSING]
        if column and looks_numeric(column[0]):
            signs.append(any(map(str.isalpha, cell)) and cell not in MISSING and not looks_numeric(cell))
        elif column and 2 * len(set(column)) <= len(column):
            signs.append(cell not in MISSING and cell not in column)
    return bool(signs) and all(signs)


def _is_split_header(upper: Record, lower: Record, body: list[Record]) -> bool:
    """Whether it takes both lines to name the columns, as when one question spans several statements."""
    is_title = lower.line > upper.last_line + 1 or bool(lower.cells[0])
    if is_title if len(upper.cells) < len(lower.cells) else all(upper.cells[1:]):
        return False
    used = [p for p in range(1, len(lower.cells)) if any(_cells(body, p))]
    gaps_above, gaps_below = ({p for p in used if not any(row.cells[p : p + 1])} for row in (upper, lower))
    if not gaps_above or not gaps_below or gaps_above & gaps_below:
        return False
    names = {p: lower.cells[p] for p in used if p not in gaps_below}
    return not any(looks_numeric(name) or name in _cells(body, p) for p, name in names.items())


def _joined_names(upper: Record, lower: Record) -> list[str]:
    names, heading = [], ""
    for above, below in zip_longest(upper.cells, lower.cells, fillvalue=""):
        heading = above or heading
        names.append(tidy(f"{heading} {below}" if below else above))
    return names[: max(upper.extent, lower.extent)]


def _lacks_corner(top: Record, body: list[Record]) -> bool:
    """Whether this is R's header, which has no cell above the row names. Those never repeat."""
    longer = all(len(row.cells) > len(top.cells) for row in body)
    one_more = 2 * sum(row.extent == top.extent + 1 for row in body) > len(body)
    return longer and one_more and bool(top.cells[0]) and len(set(_cells(body, 0))) == len(body)


def _looks_like_data(names: list[str], used: list[int], body: list[Record]) -> bool:
    """Whether every name is a number, a gap or one of its column's values, and not just a time or a count."""
    corner = names[used[0]]
    below = [cell for cell in _cells(body, used[0]) if cell]
    is_word = corner not in MISSING and not any(map(str.isdigit, corner))
    if not corner or says_id(corner) or (is_word and stands_apart(corner, below)):
        return False
    others = [row for row in body if row.cells[: len(names)] != names]
    body = others if len(others) > 0.9 * len(body) else body  # a header that is repeated proves nothing
    answers = [p for p in used if names[p] not in MISSING and not looks_numeric(names[p])]
    if len(answers) > 2 and 2 * sum(_cells(body, p).count(names[p]) > 1 for p in answers) > len(answers):
        return True  # whatever its dates and ids say
    for position in used[1:] or used:
        name = names[position]
        if not (name in MISSING or looks_numeric(name) or name in _cells(body, position)):
            return False
    labels = [names[position] for position in used[1:]]
    if len(set(labels)) == len(labels) > 1 and all(map(looks_numeric, labels)) and are_names(labels):
        return False
    rising = all(a < b for a, b in pairwise(map(parse_number, labels)))
    return not (rising and len(labels) > 3)
