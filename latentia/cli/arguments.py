"""The commands and their flags. Each flag has the name of the Python argument that it sets."""

import argparse
import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from latentia import __version__
from latentia.cli.messages import one_line

_KINDS = ("codes", "measurements")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, one_line(f"{self.prog}: {message} (see {self.prog} --help)") + "\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="latentia", description="Find hidden groups in a table.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"latentia {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> Any:
        own = commands.add_parser(
            name,
            help=purpose,
            description=f"Find {purpose}.",
            usage="%(prog)s FILE [options]",
            allow_abbrev=False,
        )
        _add_run_flags(own)
        analysis = own.add_argument_group("analysis")
        _add_reading_flags(own.add_argument_group("reading the file (an ordinary one needs none of these)"))
        _add_encoding_flags(analysis)
        return analysis.add_argument

    add = command("biclusters", "groups of rows that behave alike on some of the columns")
    add("--max-biclusters", type=_count, metavar="N", help="stop after this many")
    add("--draws", type=_count, metavar="N", help="of each chain, for each bicluster (default: 500)")
    add("--query", action="append", metavar="ROW", help="search only around this row; repeat for more")
    add("--threshold", type=float, metavar="P", help="members have a probability above this (default: 0.5)")
    add(
        "--likelihood",
        choices=("categorical", "normal"),
        help="normal does no binning (default: categorical)",
    )
    add(
        "--background", choices=("totals", "column", "shared"), help="the model of the rest (default: totals)"
    )

    add = command("classes", "latent classes among the rows")
    add(
        "--classes",
        type=_counts,
        default=[3],
        metavar="K",
        help="a number (default: 3), or a range such as 2-5",
    )
    add("--restarts", type=_count, metavar="N", help="runs of EM from random starts (default: 20)")
    add("--covariates", action="append", metavar="COLUMN", help="a predictor of the class; repeat for more")
    _add_latent_flags(add)

    add = command("structure", "the latent variables that explain how the columns depend on each other")
    add(
        "--max-parents",
        type=_count,
        metavar="N",
        help="latent parents of an item; 1 gives a tree (default: 2)",
    )
    add("--effort", type=_count, metavar="N", help="starts of the search (default: by the table's size)")
    add("--time-limit", type=float, metavar="SECONDS", help="then keep the best model so far")
    _add_latent_flags(add)
    return parser


def _add_run_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file", type=Path, metavar="FILE", help="CSV or TSV (gzipped or not), Excel, GCT, RES or a GEO matrix"
    )
    add("--out", type=_folder, metavar="DIR", help="write the result, CSV tables and a figure to this folder")
    add("--overwrite", action="store_true", help="replace files of the same names in that folder")
    add("--seed", type=_whole, default=0, metavar="N", help="one seed gives one result (default: 0)")
    add(
        "--transpose",
        action="store_true",
        help="group the file's columns, as for samples in an expression file",
    )
    add("--quiet", action="store_true", help="show neither progress nor the summary")


def _add_encoding_flags(group: Any) -> None:
    add = group.add_argument
    add("--levels", type=_count, metavar="N", help="quantile bins for a column of measurements (default: 3)")
    add(
        "--kind",
        action="append",
        type=_kind,
        metavar="[COLUMN=]KIND",
        help="codes or measurements: what the numbers are, in all columns or in one",
    )


def _add_latent_flags(add: Any) -> None:
    add("--weights", metavar="COLUMN", help="the column that says how many respondents each row stands for")
    add(
        "--sampling-weights",
        metavar="COLUMN",
        help="the column of a survey's weights, one respondent to a row",
    )
    add(
        "--ordered",
        action="append",
        metavar="COLUMN",
        help="a numeric item to fit as ordered; repeat for more",
    )


def _add_reading_flags(group: Any) -> None:
    add = group.add_argument
    index = group.add_mutually_exclusive_group().add_argument
    index("--index-col", metavar="COLUMN", help="the name of the column that names the rows")
    index(
        "--no-index-col", dest="index_col", action="store_const", const=False, help="number the rows from 0"
    )
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first line names the columns")
    add("--skip-lines", action="extend", type=_counts, metavar="N,N", help="lines to ignore, counted from 1")
    add("--keep-lines", action="extend", type=_counts, metavar="N,N", help="lines that are data, however odd")
    add("--sep", type=_separator, metavar="CHAR", help="the character between cells, or the word tab")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--missing", action="append", metavar="VALUE", help="marks a missing cell; repeat for more")
    add("--categorical", action="append", metavar="COLUMN", help="take a column as typed; repeat for more")
    add("--drop", action="append", metavar="COLUMN", help="leave a column out; repeat for more")
    add("--number-repeats", action="store_true", help="tell repeated names apart as NAME, NAME (2), ...")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")


def _whole(text: str, least: int = 0) -> int:
    if not text.strip().isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number, at least {least}; got {text!r}")
    return int(text)


def _count(text: str) -> int:
    return _whole(text, 1)


def _counts(text: str) -> Sequence[int]:
    """3, or 2-5, or 2,4,6."""
    numbers: set[int] = set()
    for part in text.split(","):
        ends = re.fullmatch(r"\s*(\d{1,9})\s*(?:(?:-|\N{EN DASH}|:|\.\.)\s*(\d{1,9})\s*)?", part)
        span = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)
        if not span or span[0] < 1:
            raise argparse.ArgumentTypeError(
                f"expected a count, a range or a list (3, 2-5, 2,4); got {text!r}"
            )
        if len(span) > 100_000:
            raise argparse.ArgumentTypeError(f"a range may hold 100,000 numbers at most; got {text!r}")
        numbers.update(span)
    return sorted(numbers)


def _kind(text: str) -> tuple[str, str]:
    column, _, kind = text.rpartition("=")
    if kind not in _KINDS:
        raise argparse.ArgumentTypeError(f"expected codes or measurements; got {kind!r}")
    return column, kind


def _separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"there is no text encoding {name!r}") from None
    return codecs.lookup(name).name


def _folder(text: str) -> Path:
    if not text:  # an unset shell variable, which Path would take for the current folder
        raise argparse.ArgumentTypeError("the folder's name is empty")
    return Path(text).expanduser()
