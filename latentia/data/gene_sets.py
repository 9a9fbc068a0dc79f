"""Named sets of genes, from a mapping or a GMT file."""

import os
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import pandas as pd


def gene_sets(sets: Any, known: Container[str]) -> dict[Any, set[str]]:
    """Genes are text, so that the numbers in a file match a table's integer labels. `known` are the table's."""
    if isinstance(sets, str | os.PathLike):
        sets = _genes_of_lines(_read_gmt(Path(sets).expanduser()), known)
    if not isinstance(sets, Mapping | pd.Series):
        raise ValueError(f"sets must map names to genes, or name a GMT file; got a {type(sets).__name__}.")
    named = dict[Any, set[str]]()
    for name, genes in sets.items():
        if not pd.api.types.is_list_like(genes):
            raise ValueError(f"The set {name!r} must be a list of genes; got {genes!r}.")
        named.setdefault(name, set()).update(map(str, genes))
    if not named:
        raise ValueError("sets is empty.")
    return named


def _genes_of_lines(lines: dict[str, list[str]], known: Container[str]) -> dict[str, list[str]]:
    """A GMT line has a description before its genes, but a file typed by hand often has none.

    It has none if the cells in that place are known genes over half as often as the other cells are, and no line
    has a blank, its name or its size there.
    """
    genes = {name: [gene for gene in cells[1:] if gene] for name, cells in lines.items()}
    firsts = {name: cells[0] for name, cells in lines.items()}
    share, usual = (
        sum(cell in known for cell in cells) / max(len(cells), 1)
        for cells in (list(firsts.values()), [gene for own in genes.values() for gene in own])
    )
    if 2 * share <= usual or any(
        first in ("", name, str(len(genes[name]))) for name, first in firsts.items()
    ):
        return genes
    return {name: [firsts[name], *own] for name, own in genes.items()}


def _read_gmt(path: Path) -> dict[str, list[str]]:
    """The cells that follow each line's name."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not UTF-8 text. Unpack it, or save it as UTF-8.") from None
    sets = dict[str, list[str]]()
    for number, line in enumerate(lines, 1):
        # A spreadsheet pads short lines with tabs, and quotes a name that has a comma.
        name, *rest = cells = [cell.strip().strip('"') for cell in line.split("\t")]
        if not any(cells):
            continue
        if not rest:
            raise ValueError(
                f"Line {number:,} of {path.name} has no tab. A GMT line holds a name, a description and the "
                "genes, with tabs between them."
            )
        if name in sets:
            raise ValueError(f"Line {number:,} of {path.name} repeats the name {name!r}.")
        sets[name] = rest
    return sets
