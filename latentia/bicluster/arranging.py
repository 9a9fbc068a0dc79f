"""Count and place a table's biclusters by births, splits, merges and deaths.

Each move is decided by the calibrated one-bicluster test, on the cells that the other biclusters leave.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np

from latentia.bicluster.background import at_likeliest_purity, cells_left, joint_spec
from latentia.bicluster.chain.base import entropy
from latentia.bicluster.chain.joint import JointChain
from latentia.bicluster.chain.single import mean_log_bayes_factor
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.kernels.label_prior import label_prior
from latentia.bicluster.modes import best_mode
from latentia.bicluster.options import LEAST_BAYES_FACTOR, ChainOptions
from latentia.bicluster.spec import BiclusterSpec
from latentia.bicluster.table import RATE_PRIOR, BiclusterTable
from latentia.core.progress import Bar

DOUBTFUL = 0.1  # cells this likely go with a bicluster, so that what is left of it does not count as another
REFINEMENTS = 4  # rounds of moves; later ones mostly undo each other
CLEAR_GAIN = 10.0  # in log density, above the noise of `_polish`: less would exchange readings by chance
CELL_PRICE = 0.03  # in log density; enough to break a tie, and far less than a member cell gains
SMALL_BACKGROUND = 1.5  # times a bicluster's rows; a larger background is never mistaken for one
SHARED_COLUMNS = 0.6  # the least share of its columns for a bicluster to be tried as part of another
ORDERING_SWEEPS, POLISHING_SWEEPS, PRUNING_WEIGHTS = 8, 20, 100  # more of each steadies a move, and slows it

type Bicluster = tuple[np.ndarray, np.ndarray]  # probabilities over the table's rows, and over its columns


@dataclass
class Arrangement:
    """Up to `most` biclusters. The first `expected` need only be likelier than not; the rest need strong evidence."""

    table: BiclusterTable
    whole: BiclusterSpec
    rng: np.random.Generator
    bar: Bar
    overlap: bool
    expected: int
    most: int
    starts: int
    biclusters: list[Bicluster] = field(default_factory=list)
    odd_rows: list[int] = field(default_factory=list)

    @property
    def labels(self) -> Assignment:
        """Booleans, over the rows and columns of `whole`."""
        return Assignment._make(
            np.reshape([pair[side][axis.positions] for pair in self.biclusters], (-1, len(axis.positions)))
            > 0.5
            for side, axis in enumerate((self.whole.rows, self.whole.columns))
        )

    @property
    def below_limit(self) -> bool:
        return len(self.biclusters) < self.most

    def arrange(self) -> None:
        """Find the biclusters one at a time, and then undo what that gets wrong."""
        self._grow()
        if not self.biclusters or not self.below_limit:
            return
        self.bar.describe(f"Refining {len(self.biclusters)} biclusters")
        for _ in range(2):
            for _ in range(REFINEMENTS):
                self._polish()
                moves = self._split, self._merge, self._prune, self._grow
                if not self.below_limit or not any(move() for move in moves):
                    break
            else:
                self._polish()
            if not (self.below_limit and self._exchange_background()):
                return

    def place_afresh(self, chain: JointChain) -> None:
        """Move a chain to the biclusters of an arrangement that knows nothing of this one. Some may be empty."""
        other, count = replace(self, rng=chain.rng, biclusters=[], odd_rows=[]), chain.spec.biclusters
        other.arrange()
        chain.place(Assignment._make(np.pad(side, ((0, count), (0, 0)))[:count] for side in other.labels))

    def _grow(self) -> bool:
        """Add biclusters until only noise is left. Says whether any was added."""
        before = len(self.biclusters)
        while self.below_limit:
            self.bar.describe(f"Searching for bicluster {len(self.biclusters)}")
            if (found := self._search(self._residual(), self._needed(len(self.biclusters)))) is None:
                break
            if (members := np.flatnonzero(found[0] > 0.5)).size == 1:
                self.odd_rows.append(members[0])
            else:
                self.biclusters.append(found)
        return len(self.biclusters) > before

    def _needed(self, count: int) -> float:
        return 1 if count < self.expected else LEAST_BAYES_FACTOR

    def _residual(self, *spared: int, within: np.ndarray | None = None) -> BiclusterSpec | None:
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
        spec = self.table.spec(masked, hidden)
        if spec is None or (~taken[spec.rows.positions]).sum() < 2:
            return None
        row_prior = label_prior(np.where(taken[spec.rows.positions], 0.0, np.nan), *RATE_PRIOR)
        return spec.with_priors(row_prior, spec.columns.prior)

    def _search(self, spec: BiclusterSpec | None, needed: float = LEAST_BAYES_FACTOR) -> Bicluster | None:
        if spec is None:
            return None
        # Each climb begins from one row, so few rows need few climbs.
        starts = min(self.starts, 2 * int(spec.rows.prior.shares_rate.sum()) + 16)
        mode = best_mode(self.table.purities(spec), self.rng, ChainOptions(chains=2, starts=starts), needed)
        return next(iter(_biclusters(spec, mode.leader.latest.probability)), None) if mode else None

    def _polish(self, afresh: bool = False) -> float:
        """Let the biclusters trade rows and columns under the joint model, and then fix its background anew.

        With `afresh`, the first background comes from the rows in no bicluster alone. Returns the mean log density.
        """
        log_density = -math.inf
        for turn in range(2):
            if not self.biclusters:
                return -math.inf
            labels = self.labels
            left = cells_left(labels._replace(columns=labels.columns | (afresh and not turn)))
            spec = joint_spec(self.whole, len(self.biclusters), self.overlap, left)
            chain = ordered_chain(at_likeliest_purity(self.table, spec, labels), labels, self.rng)
            draws = chain.draw(POLISHING_SWEEPS)
            self.biclusters = _biclusters(spec, draws.probability)
            mean = chain.spec.form.null_log_density + draws.log_ratio.mean()
            log_density = mean + sum(map(entropy, draws.probability))
        return log_density

    def _exchange_background(self) -> bool:
        """Where the background is hardly larger than a bicluster, the two may have been taken for each other."""
        rows = self.labels.rows
        if (SMALL_BACKGROUND * rows.sum(axis=1) < (~rows.any(axis=0)).sum()).all():
            return False
        to_beat, best = self._polish() - self._bulk() + CLEAR_GAIN, None
        current = self.biclusters
        for reading in self._other_readings():
            self.biclusters = reading
            if (rating := self._polish(afresh=True) - self._bulk()) > to_beat:
                to_beat, best = rating, self.biclusters
        self.biclusters = best or current
        return best is not None

    def _other_readings(self) -> list[list[Bicluster]]:
        if self.overlap:
            disjoint = replace(self, overlap=False, biclusters=[])
            disjoint.arrange()
            return [disjoint.biclusters]
        leftover = np.prod([rows <= 0.5 for rows, _ in self.biclusters], axis=0, dtype=float)
        pairs = list(enumerate(self.biclusters))
        return [
            [(leftover if k == swapped else rows, columns) for k, (rows, columns) in pairs]
            for swapped in range(-1, len(pairs))
        ]

    def _bulk(self) -> float:
        """With overlap, a bicluster and the rows that it leaves out can fit alike. The fewer cells then win."""
        cells = sum(rows.sum() * columns.sum() for rows, columns in self.biclusters)
        return CELL_PRICE * self.overlap * cells

    def _split(self) -> bool:
        """Divide each bicluster whose own rows hold a bicluster."""
        before = len(self.biclusters)
        for k, (rows, columns) in enumerate(self.biclusters[:before]):
            found = self._search(self._residual(k, within=rows > 0.5)) if self.below_limit else None
            if found is not None and 1 < (found[0] > 0.5).sum() < (rows > 0.5).sum() - 1:
                self.biclusters[k] = rows * (found[0] <= 0.5), columns
                self.biclusters.append((found[0], np.maximum(columns, found[1])))
        return len(self.biclusters) > before

    def _merge(self) -> bool:
        """Fold a bicluster into one that has most of its columns, if their rows together hold no bicluster."""
        rows, columns = self.labels
        for small, large in permutations(range(len(rows)), 2):
            is_smaller = rows[small].sum() <= rows[large].sum()
            if is_smaller and columns[large, columns[small]].mean() > SHARED_COLUMNS:
                together = np.maximum(self.biclusters[small][0], self.biclusters[large][0])
                if self._search(self._residual(small, large, within=together > 0.5)) is None:
                    self.biclusters[large] = together, self.biclusters[large][1]
                    del self.biclusters[small]
                    return True
        return False

    def _prune(self) -> bool:
        """Drop the weakest bicluster, if the others leave too little evidence for it. The strongest go first."""
        if not self.biclusters:
            return False
        evidence = np.full(len(self.biclusters), -np.inf)
        for k, (rows, _) in enumerate(self.biclusters):
            if (spec := self._residual(k)) is not None:
                own = rows[spec.rows.positions]
                evidence[k] = mean_log_bayes_factor(self.table.purities(spec), own, self.rng, PRUNING_WEIGHTS)
        doomed = evidence.min() < math.log(self._needed(len(evidence) - 1))
        if doomed or not self.overlap or 0 < self.expected < len(evidence):
            self.biclusters = [self.biclusters[k] for k in np.argsort(-evidence)[: len(evidence) - doomed]]
        return bool(doomed)


def ordered_chain(spec: BiclusterSpec, labels: Assignment, rng: np.random.Generator) -> JointChain:
    """A chain near these labels, with those biclusters first that explain shared cells best."""
    chain = JointChain(spec, rng)
    chain.place(labels)
    for _ in range(2):
        chain.draw(ORDERING_SWEEPS)
        chain.improve_order()
    return chain


def _biclusters(spec: BiclusterSpec, probability: Assignment) -> list[Bicluster]:
    """Those that have a likely row and a likely column."""
    pairs = zip(spec.rows.spread(probability.rows), spec.columns.spread(probability.columns), strict=True)
    return [(rows, columns) for rows, columns in pairs if min(rows.max(), columns.max()) > 0.5]
