"""Which known sets of genes each bicluster holds more of than chance would give it."""

from typing import Any, Literal

import pandas as pd

from latentia.bicluster.markers import contrasts
from latentia.bicluster.values import Fit, Values
from latentia.core.caller import warn_caller
from latentia.core.checks import check_choice
from latentia.core.wording import some
from latentia.data.gene_sets import gene_sets

# Of the table's genes or of the sets', whichever are fewer. Names of two kinds, or two species, seldom share more.
FEW_SHARED = 0.05


def enrichment(
    self: Fit,
    sets: Any,
    of: Literal["columns", "rows"] = "columns",
    *,
    direction: Literal["up", "down"] | None = None,
    table: Any = None,
) -> pd.DataFrame:
    """Test each bicluster against each set of genes, with the table's own genes as the universe.

    Parameters
    ----------
    sets : mapping or path
        From names to genes, or a GMT file. Genes that the table lacks are ignored, as is a set of only those.
        Names must match in letter case. A warning says if hardly any match.
    of : {"columns", "rows"}
        Where the genes are. Pass "rows" for gene modules.
    direction : {"up", "down"}, optional
        Test only the columns that `markers` gives this direction.
    table : table, optional
        As for `markers`, where there is a `direction`.

    Returns
    -------
    DataFrame
        A line for each `bicluster` and `set`, with each bicluster's best first. `overlap` counts the `genes` that they
        share, of `size` in the bicluster and `set_size` in the set, and `fold` is that count over what chance gives.
        `p_value` is the hypergeometric upper tail, and `fdr` its Benjamini-Hochberg adjustment over all the lines.

    Examples
    --------
    >>> import latentia as lt
    >>> planted = lt.datasets.planted_biclusters((200, 40), [(40, 12)], random_seed=1)
    >>> found, genes = lt.find_biclusters(planted.table, random_seed=1), planted.table.columns
    >>> found.enrichment({"every other": genes[::2], "planted": genes[planted.columns_[0]]})["set"].tolist()
    ['planted', 'every other']
    """
    from scipy import stats

    check_choice("of", of, "columns", "rows")
    sides = {"columns": self.data.columns, "rows": self.data.rows}
    genes, members = sides[of].to_flat_index(), self.columns_ if of == "columns" else self.rows_
    if direction is not None:
        check_choice("direction", direction, "up", "down")
        if of == "rows":
            raise ValueError("Only columns have a direction. For the signs of rows, see modules().")
        effect = contrasts(self, Values.of(self, table))[0].effect
        members = members & (effect > 0 if direction == "up" else effect < 0)
    places = _places(gene_sets(sets, set(map(str, genes))), sides, of)
    sizes, lines = members.sum(axis=1), []
    for name, own in places.items():
        labels = genes[own].to_numpy()
        for number, shared in enumerate(members[:, own]):
            lines.append(
                (number, name, shared.sum(), sizes[number], len(own), tuple(labels[shared].tolist()))
            )
    counts = dict.fromkeys(["bicluster", "overlap", "size", "set_size"], int)
    frame = pd.DataFrame(lines, columns=["bicluster", "set", "overlap", "size", "set_size", "genes"]).astype(
        counts
    )
    p_value = stats.hypergeom.sf(frame["overlap"] - 1, len(genes), frame["set_size"], frame["size"]).clip(
        0, 1
    )
    frame = frame.assign(
        fold=frame["overlap"] * len(genes) / (frame["size"] * frame["set_size"]),
        p_value=p_value,
        fdr=stats.false_discovery_control(p_value),
    )
    frame["genes"] = frame.pop("genes")
    return frame.sort_values(["bicluster", "p_value"], ignore_index=True)


def _places(sets: dict[Any, set[str]], sides: dict[str, pd.Index], of: str) -> dict[Any, list[int]]:
    """Where each set's genes are in the table."""
    _check_names(set[str]().union(*sets.values()), sides, of)
    position = {str(gene): place for place, gene in enumerate(sides[of])}
    places = {name: sorted(position[gene] for gene in own if gene in position) for name, own in sets.items()}
    return {name: own for name, own in places.items() if own}


def _check_names(named: set[str], sides: dict[str, pd.Index], of: str) -> None:
    """Refuse sets that name their genes otherwise than the table does, and warn if they may."""
    genes, other = list(map(str, sides[of])), "rows" if of == "columns" else "columns"
    shared, by_folded = len(named.intersection(genes)), {gene.casefold(): gene for gene in sorted(named)}
    but_for_case = [gene for gene in genes if gene not in named and gene.casefold() in by_folded]
    if len(but_for_case) > shared:
        raise ValueError(
            f"{len(but_for_case):,} of the table's {of} differ from genes of the sets only in letter case, as "
            f"{but_for_case[0]!r} does from {by_folded[but_for_case[0].casefold()]!r}, and {shared:,} match. The sets "
            "may be for another species. If they are the right ones, write the names in one case."
        )
    if shared > FEW_SHARED * min(len(genes), len(named)):
        return
    advice = (
        f"More of its {other} are: pass of={other!r}."
        if len(named.intersection(map(str, sides[other]))) > shared
        else f"They are {some(genes, 3)}, and the sets hold {some(sorted(named), 3)}. Check that both are for one "
        "species, and name the genes alike."
    )
    if not shared:
        raise ValueError(f"None of the table's {of} is in any set. {advice}")
    warn_caller(f"The sets hold only {shared:,} of the table's {len(genes):,} {of}. {advice}")
