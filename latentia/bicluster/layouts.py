"""Count and place a table's biclusters by births, splits, merges and deaths.

Each move is decided by the calibrated one-bicluster test, on the cells that the other biclusters leave.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.special import entr

from latentia.bicluster.background import joint_target, on_background
from latentia.bicluster.chain.joint import draw_all, improve_order, place_all
from latentia.bicluster.chain.single import mean_log_bayes_factor
from latentia.bicluster.kernels.joint_state import empty_joint_state
from latentia.bicluster.likelihoods.base import LIKELIHOODS
from latentia.bicluster.modes import LEAST_BAYES_FACTOR, best_mode
from latentia.bicluster.partitions import is_structured, row_sample
from latentia.bicluster.table import BiclusterTable, Part
from latentia.core.progress import Bar

DOUBTFUL = 0.1  # cells this likely go with a bicluster, so that what is left of it does not count as another
REFINEMENTS = 4
CLEAR_GAIN = 10.0
CELL_PRICE = 0.03


@dataclass
class Layout:
    """Biclusters as pairs of membership probabilities, over the table's rows and over its columns.

    The first `expected` need only be likelier than not; the rest need strong evidence.
    """

    table: BiclusterTable
    whole: Part
    rng: np.random.Generator
    bar: Bar
    overlap: bool
    expected: int
    most: int
    starts: int
    biclusters: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    odd_rows: list[int] = field(default_factory=list)

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Biclusters x rows and biclusters x columns booleans, over `whole`."""
        count, (n, m) = len(self.biclusters), self.whole.observed.shape
        rows = np.reshape([rows[self.whole.rows] > 0.5 for rows, _ in self.biclusters], (count, n))
        columns = np.reshape(
            [columns[self.whole.columns] > 0.5 for _, columns in self.biclusters], (count, m)
        )
        return rows.astype(bool), columns.astype(bool)

    @property
    def exhausted(self) -> bool:
        return len(self.biclusters) < self.most

    @property
    def leaves_noise(self) -> bool:
        """Whether the columns look independent among the rows of each bicluster, and among the rest."""
        sample = row_sample(len(self.whole.rows))
        cells = pd.DataFrame(self.whole.observed[sample])
        cells = cells.where(cells != LIKELIHOODS[self.whole.kind].missing)
        groups = np.unique(self.labels()[0].T[sample], axis=0, return_inverse=True)[1]
        return not is_structured((cells - cells.groupby(groups).transform("mean")).to_numpy())

    def grow(self) -> bool:
        """Add biclusters until only noise is left. Says whether any was added."""
        before = len(self.biclusters)
        while self.exhausted:
            self.bar.describe(f"Searching for bicluster {len(self.biclusters)}")
            if (found := self._search(self._residual(), self._needed(len(self.biclusters)))) is None:
                break
            if (members := np.flatnonzero(found[0] > 0.5)).size == 1:
                self.odd_rows.append(members[0])
            else:
                self.biclusters.append(found)
        return len(self.biclusters) > before

    def refine(self) -> None:
        """Undo what finding them one at a time gets wrong."""
        if not self.biclusters or not self.exhausted:
            return
        self.bar.describe(f"Refining {len(self.biclusters)} biclusters")
        for _ in range(2):
            for _ in range(REFINEMENTS):
                self._polish()
                if not self.exhausted or not (self._split() or self._merge() or self._prune() or self.grow()):
                    break
            else:
                self._polish()
            if not (self.exhausted and self._rebase()):
                return

    def afresh(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The labels of `count` biclusters from a search that knows nothing of this one. Some may be empty."""
        other = replace(self, rng=rng, biclusters=[], odd_rows=[])
        other.grow()
        other.refine()
        rows, columns = (np.pad(side, ((0, count), (0, 0)))[:count] for side in other.labels())
        return rows, columns

    def _needed(self, count: int) -> float:
        return 1 if count < self.expected else LEAST_BAYES_FACTOR

    def _residual(self, *spared: int, within: np.ndarray | None = None) -> Part | None:
        """The table without the cells of the biclusters, but for those `spared`.

        With no overlap their rows cannot join another bicluster, but still show what the background is.
        """
        masked = np.zeros(len(self.table.values), dtype=bool) if within is None else ~within
        masked[self.odd_rows] = True
        hidden, taken = np.zeros(self.table.values.shape, dtype=bool), np.zeros(len(masked), dtype=bool)
        for k, (rows, columns) in enumerate(self.biclusters):
            if k not in spared:
                hidden[np.ix_(rows > DOUBTFUL, columns > DOUBTFUL)] = True
                taken |= (rows > 0.5) & (not self.overlap)
        part = self.table.part(masked, hidden)
        if part is None or (~taken[part.rows]).sum() < 2:
            return None
        return replace(part, row_chance=np.where(taken[part.rows], 0.0, np.nan))

    def _search(self, part: Part | None, needed: float) -> tuple[np.ndarray, np.ndarray] | None:
        if part is None:
            return None
        starts = min(self.starts, 2 * int(np.isnan(part.row_chance).sum()) + 16)
        mode = best_mode(
            part.targets(), self.rng, chains=2, starts=starts, draws=0, least_bayes_factor=needed
        )
        if mode is None or min(mode.row_probability.max(), mode.column_probability.max()) <= 0.5:
            return None
        return self._spread(part, mode.row_probability, mode.column_probability)

    def _spread(
        self, part: Part, row_chances: np.ndarray, column_chances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = map(np.zeros, self.table.values.shape)
        rows[part.rows], columns[part.columns] = row_chances, column_chances
        return rows, columns

    def _polish(self, afresh: bool = False) -> float:
        """Let the biclusters trade rows and columns under the joint model, and then fix its background anew.

        With `afresh`, the first background comes from the rows in no bicluster alone. Returns the mean log density.
        """
        log_density = -math.inf
        for turn in range(2):
            if not (count := len(self.biclusters)):
                return -math.inf
            rows, columns = self.labels()
            part = on_background(self.table, self.whole, rows, columns | (afresh and not turn), True)
            target, null_log_density = joint_target(part, self.overlap)
            state = empty_joint_state(target.cells, count, self.rng)
            place_all(target, state, rows, columns)
            for _ in range(2):
                draw_all(target, state, 8)
                improve_order(target, state)
            trace = draw_all(target, state, 20)
            chances = trace.row_probability.reshape(count, -1), trace.column_probability.reshape(count, -1)
            lines = zip(*chances, strict=True)
            self.biclusters = [self._spread(self.whole, *line) for line in lines if min(map(max, line)) > 0.5]
            entropy = sum((entr(side.clip(0, 1)) + entr(1 - side.clip(0, 1))).sum() for side in chances)
            log_density = null_log_density + trace.log_ratio.mean() + entropy
        return log_density

    def _rebase(self) -> bool:
        """Where the background is no larger than a bicluster, the two may have been taken for each other."""
        rows, _ = self.labels()
        if not (rows.sum(axis=1) >= (~rows.any(axis=0)).sum() / 1.5).any() or not self.leaves_noise:
            return False
        to_beat, best = self._polish() - self._bulk() + CLEAR_GAIN, None
        current = self.biclusters
        for reading in self._other_readings():
            self.biclusters = reading
            if (rating := self._polish(afresh=True) - self._bulk()) > to_beat:
                to_beat, best = rating, self.biclusters
        self.biclusters = best or current
        return best is not None

    def _other_readings(self) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        if self.overlap:
            disjoint = replace(self, overlap=False, biclusters=[])
            disjoint.grow()
            disjoint.refine()
            return [disjoint.biclusters]
        leftover = np.prod([rows <= 0.5 for rows, _ in self.biclusters], axis=0, dtype=float)
        exchanges = [
            [
                (leftover, columns) if k == swapped else (rows, columns)
                for k, (rows, columns) in enumerate(self.biclusters)
            ]
            for swapped in range(len(self.biclusters))
        ]
        return [list(self.biclusters), *exchanges]

    def _bulk(self) -> float:
        """With overlap, a bicluster and the rows that it leaves out can fit alike. The fewer cells then win."""
        return (
            CELL_PRICE * self.overlap * sum(rows.sum() * columns.sum() for rows, columns in self.biclusters)
        )

    def _split(self) -> bool:
        """Divide each bicluster whose own rows hold a bicluster."""
        before = len(self.biclusters)
        for k in range(before):
            rows, columns = self.biclusters[k]
            found = (
                self._search(self._residual(k, within=rows > 0.5), LEAST_BAYES_FACTOR)
                if self.exhausted
                else None
            )
            if found is not None and 1 < (found[0] > 0.5).sum() < (rows > 0.5).sum() - 1:
                self.biclusters[k] = rows * (found[0] <= 0.5), columns
                self.biclusters.append((found[0], np.maximum(columns, found[1])))
        return len(self.biclusters) > before

    def _merge(self) -> bool:
        """Fold a bicluster into one that has most of its columns, if their rows together hold no bicluster."""
        rows, columns = self.labels()
        for small, large in permutations(range(len(rows)), 2):
            if rows[small].sum() <= rows[large].sum() and columns[large, columns[small]].mean() > 0.6:
                together = np.maximum(self.biclusters[small][0], self.biclusters[large][0])
                if (
                    self._search(self._residual(small, large, within=together > 0.5), LEAST_BAYES_FACTOR)
                    is None
                ):
                    self.biclusters[large] = together, self.biclusters[large][1]
                    del self.biclusters[small]
                    return True
        return False

    def _prune(self) -> bool:
        """Drop the weakest bicluster, if the others leave too little evidence for it. The strongest go first."""
        evidence = np.full(len(self.biclusters), -np.inf)
        for k, (rows, _) in enumerate(self.biclusters):
            if (part := self._residual(k)) is not None:
                evidence[k] = mean_log_bayes_factor(part.targets(), rows[part.rows].clip(0, 1), self.rng, 100)
        if not evidence.size:
            return False
        doomed = evidence.min() < math.log(self._needed(len(evidence) - 1))
        if doomed or not self.overlap or 0 < self.expected < len(evidence):
            self.biclusters = [self.biclusters[k] for k in np.argsort(-evidence)[: len(evidence) - doomed]]
        return bool(doomed)
