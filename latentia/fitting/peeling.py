"""Count and place a table's biclusters, each by the calibrated one-bicluster test on what the others leave."""

from dataclasses import dataclass

import numpy as np

from .bicluster_table import BiclusterTable
from .modes import LEAST_BAYES_FACTOR, best_mode
from .progress import Bar


@dataclass(frozen=True)
class Peel:
    """Biclusters x rows and biclusters x columns booleans, and whether only noise was left after them."""

    rows: np.ndarray
    columns: np.ndarray
    exhausted: bool


def peel(
    table: BiclusterTable,
    rng: np.random.Generator,
    bar: Bar,
    *,
    overlap: bool,
    expected: int,
    most: int,
    starts: int,
) -> Peel:
    """Each bicluster takes away its cells or, without `overlap`, its whole rows.

    The first `expected` need only be likelier than not; the rest need strong evidence.
    """
    n, m = table.values.shape
    rows, columns = np.zeros((most, n), dtype=bool), np.zeros((most, m), dtype=bool)
    masked, hidden, count = np.zeros(n, dtype=bool), np.zeros((n, m), dtype=bool), 0
    while count < most and (part := table.part(masked, hidden)) is not None:
        bar.describe(f"Searching for bicluster {count}")
        needed = 1 if count < expected else LEAST_BAYES_FACTOR
        mode = best_mode(part.target()[0], rng, chains=2, starts=starts, draws=0, least_bayes_factor=needed)
        if mode is None:
            break
        members, selected = part.rows[mode.row_probability > 0.5], part.columns[mode.column_probability > 0.5]
        if not (members.size and selected.size):
            break
        if len(members) > 1:
            rows[count, members], columns[count, selected] = True, True
            count += 1
        if overlap and len(members) > 1:
            # Doubtful cells go too: what is left of a bicluster should not count as another.
            hidden[
                np.ix_(part.rows[mode.row_probability > 0.1], part.columns[mode.column_probability > 0.1])
            ] = True
        else:
            masked[members] = True
    return Peel(rows[:count], columns[:count], count < most)
