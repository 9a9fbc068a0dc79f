"""The commands and their flags. Each flag has the name of the Python argument that it sets."""

import argparse
import codecs
import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from latentia import __version__
from latentia.cli.messages import one_line

MASKING_BACKGROUNDS = ("totals", "column", "shared")
_KINDS = ("codes", "measurements", "counts")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, one_line(f"{self.prog}: {message} (see {self.prog} --help)") + "\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="latentia", description="Find hidden groups in a table.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"latentia {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    purposes = {
        "biclusters": "groups of rows that behave alike on some of the columns",
        "classes": "latent classes among the rows",
        "structure": "the latent variables that explain how the columns depend on each other",
    }
    own_flags = _add_bicluster_flags, _add_class_flags, _add_search_flags
    for (name, purpose), add_own_flags in zip(purposes.items(), own_flags, strict=True):
        texts: dict[str, Any] = {"help": purpose, "description": f"Find {purpose}."}
        command = commands.add_parser(name, usage="%(prog)s FILE [options]", allow_abbrev=False, **texts)
        _add_run_flags(_Flags(command))
        analysis = _Flags(command.add_argument_group("analysis"))
        _add_encoding_flags(analysis)
        add_own_flags(analysis)
        reading = command.add_argument_group("reading the file (an ordinary one needs none of these)")
        _add_reading_flags(_Flags(reading))
    return parser


@dataclass
class _Flags:
    """Adds flags to a parser or a group, with one method for each kind of flag."""

    group: Any

    def value(self, flag: str, metavar: str, help: str, parse: Any = None, **options: Any) -> None:
        self.group.add_argument(flag, metavar=metavar, help=help, type=parse, **options)

    def count(self, flag: str, help: str) -> None:
        self.value(flag, "N", help, partial(_whole, least=1))

    def repeated(self, flag: str, metavar: str, help: str, parse: Any = None) -> None:
        self.value(flag, metavar, f"{help}; repeat for more", parse, action="append")

    def choice(self, flag: str, choices: Sequence[str], help: str) -> None:
        self.group.add_argument(flag, choices=choices, help=help)

    def switch(self, flag: str, help: str) -> None:
        self.group.add_argument(flag, action="store_true", help=help)


def _add_run_flags(add: _Flags) -> None:
    add.value(
        "file",
        "FILE",
        "CSV, TSV, Excel, Parquet, Feather, SPSS, Stata, GCT, RES, GEO, .h5ad or a 10x folder",
        Path,
    )
    add.value("--out", "DIR", "write the result, CSV tables and a figure to this folder", _folder)
    add.switch("--overwrite", "replace files of the same names in that folder")
    add.value("--seed", "N", "one seed gives one result (default: 0)", _whole, default=0)
    add.count("--cores", "the most cores to use (default: all)")
    add.switch("--transpose", "group the file's columns, as for samples in an expression file")
    add.switch("--quiet", "show neither progress nor the summary")


def _add_encoding_flags(add: _Flags) -> None:
    add.count("--levels", "quantile bins for measurements (default: 3 for biclusters, else none)")
    add.repeated("--kind", "[COLUMN=]KIND", "codes, measurements or counts, in all columns or in one", _kind)


def _add_bicluster_flags(add: _Flags) -> None:
    add.count("--biclusters", "their number (default: inferred, and it may be none)")
    add.switch("--overlap", "let a row be in several biclusters")
    add.value(
        "--background",
        "NAME",
        "independent or correlated columns (default: by a test); totals, column or shared imply --masking",
        choices=("independent", "correlated", *MASKING_BACKGROUNDS),
    )
    add.repeated("--covariates", "COLUMN", "what may shift any column without making a group, such as batch")
    add.repeated("--query", "ROW", "search only around this row")
    add.value("--annotations", "FILE", "a table about the rows, for the figure and for --covariates", _file)
    add.repeated("--track", "COLUMN", "draw this beside the rows (default: all the annotations)")
    add.switch("--masking", "find biclusters one after another, as Sheng, Moreau and De Moor did")
    add.count("--max-biclusters", "stop after this many; implies --masking")
    add.count("--draws", "of each chain (default: by the model)")
    add.value("--threshold", "P", "members have a probability above this (default: 0.5)", float)
    add.choice("--likelihood", ("categorical", "normal"), "normal does no binning (default: by the table)")


def _add_class_flags(add: _Flags) -> None:
    add.value("--classes", "K", "a number (default: 3), or a range such as 2-5", _counts, default=[3])
    add.count("--restarts", "runs of EM from random starts (default: 20)")
    add.repeated("--covariates", "COLUMN", "a predictor of the class")
    add.value(
        "--dependent",
        "COLUMN",
        "two items that go together within a class; repeat for more",
        nargs=2,
        action="append",
    )
    _add_latent_flags(add)


def _add_search_flags(add: _Flags) -> None:
    add.count("--max-parents", "latent parents of an item; 1 gives a tree (default: 2)")
    add.count("--effort", "starts of the search (default: by the table's size)")
    add.value("--time-limit", "SECONDS", "then keep the best model so far", float)
    _add_latent_flags(add)


def _add_latent_flags(add: _Flags) -> None:
    add.choice("--covariance", ("diagonal", "tied", "full"), "of normal items in a class (default: by BIC)")
    add.value("--weights", "COLUMN", "the column that says how many respondents each row stands for")
    add.value("--sampling-weights", "COLUMN", "the column of a survey's weights, one respondent to a row")
    add.value("--strata", "COLUMN", "the column of a survey's strata")
    add.value("--clusters", "COLUMN", "the column of a survey's primary sampling units, within strata")
    add.repeated("--ordered", "COLUMN", "a numeric item to fit as ordered")


def _add_reading_flags(add: _Flags) -> None:
    index = add.group.add_mutually_exclusive_group().add_argument
    index("--index-col", metavar="COLUMN", help="the name of the column that names the rows")
    index("--no-index-col", dest="index_col", action="store_false", default=None, help="number rows from 0")
    add.group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the first line names the columns"
    )
    add.value("--skip-lines", "N,N", "lines to ignore, counted from 1", _counts, action="extend")
    add.value("--keep-lines", "N,N", "lines that are data, however odd", _counts, action="extend")
    add.value("--sep", "CHAR", "the character between cells, or the word tab", _separator)
    add.value("--decimal", "MARK", "the decimal mark: . or ,", choices=(".", ","))
    add.repeated("--missing", "VALUE", "marks a missing cell")
    add.repeated("--categorical", "COLUMN", "take a column as typed")
    drop = add.group.add_mutually_exclusive_group().add_argument
    drop("--drop", metavar="COLUMN", action="append", help="leave a column out; repeat for more")
    drop("--no-drop", dest="drop", action="store_false", default=None, help="keep the places of genes")
    add.switch("--number-repeats", "tell repeated names apart as NAME, NAME (2), ...")
    add.value("--sheet", "NAME", "the sheet of a workbook")
    add.value("--layer", "NAME", "the layer of an .h5ad file (default: its X)")
    add.value("--encoding", "NAME", "such as cp1252 or utf-16 (default: UTF-8)", _encoding)


def _whole(text: str, least: int = 0) -> int:
    if not text.strip().isdecimal() or int(text) < least:
        raise ArgumentTypeError(f"expected a whole number, at least {least}; got {text!r}")
    return int(text)


def _counts(text: str) -> Sequence[int]:
    """3, or 2-5, or 2,4,6."""
    numbers: set[int] = set()
    for part in text.split(","):
        ends = re.fullmatch(r"\s*(\d{1,9})\s*(?:(?:-|\N{EN DASH}|:|\.\.)\s*(\d{1,9})\s*)?", part)
        span = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)
        if not span or span[0] < 1:
            raise ArgumentTypeError(f"expected a count, a range or a list (3, 2-5, 2,4); got {text!r}")
        if len(span) > 100_000:
            raise ArgumentTypeError(f"a range may hold 100,000 numbers at most; got {text!r}")
        numbers.update(span)
    return sorted(numbers)


def _kind(text: str) -> tuple[str, str]:
    column, _, kind = text.rpartition("=")
    if kind not in _KINDS:
        raise ArgumentTypeError(f"expected codes or measurements or counts; got {kind!r}")
    return column, kind


def _separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ArgumentTypeError(f"there is no text encoding {name!r}") from None
    return codecs.lookup(name).name


def _file(text: str) -> Path:
    return Path(text).expanduser()


def _folder(text: str) -> Path:
    if not text:  # an unset shell variable, which Path would take for the current folder
        raise ArgumentTypeError("the folder's name is empty")
    return Path(text).expanduser()
