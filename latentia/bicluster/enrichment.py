"""Which known sets of genes each bicluster holds more of than chance would give it."""

from typing import Any, Literal

import pandas as pd

from latentia.bicluster.markers import contrasts
from latentia.bicluster.values import Fit, Values
from latentia.core.checks import check_choice
from latentia.core.wording import some
from latentia.data.gene_sets import gene_sets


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
    places = _places(gene_sets(sets), sides, of)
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
    position = {str(gene): place for place, gene in enumerate(sides[of])}
    places = {name: sorted(position[gene] for gene in own if gene in position) for name, own in sets.items()}
    if any(places.values()):
        return {name: own for name, own in places.items() if own}
    named, other = set[str]().union(*sets.values()), "rows" if of == "columns" else "columns"
    advice = (
        f"Some of its {other} are: pass of={other!r}."
        if named.intersection(map(str, sides[other]))
        else f"They are {some(sides[of], 3)}, and the sets hold {some(sorted(named), 3)}. Name the genes alike."
    )
    raise ValueError(f"None of the table's {of} is in any set. {advice}")
