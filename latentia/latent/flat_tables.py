"""Many tables of probabilities in one vector, so that NumPy handles them all in one call."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
from scipy.special import gammaln


class FlatTables:
    """The layout of tables of these shapes, end to end. A *row* is one distribution: a table's last axis.

    The methods act along the last axis of their argument, so it may hold many draws.
    """

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        self.shapes = list(shapes)
        levels, rows = np.array([(shape[-1], prod(shape[:-1])) for shape in shapes]).T
        self.ends, self.lengths = (rows * levels).cumsum(), levels.repeat(rows)
        self.starts, self.size = self.lengths.cumsum() - self.lengths, int(self.ends[-1])

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        """Each table, in its own shape."""
        parts = np.split(flat, self.ends[:-1], axis=-1)
        return [
            part.reshape(*flat.shape[:-1], *shape) for part, shape in zip(parts, self.shapes, strict=True)
        ]

    def sources(self, copies: Mapping[int, int]) -> np.ndarray:
        """For each entry, itself or, in a table that `copies` another, its counterpart there."""
        places = self.split(np.arange(self.size))
        return np.concatenate([places[copies.get(table, table)] for table in range(len(places))], axis=None)

    def sums(self, flat: np.ndarray) -> np.ndarray:
        """The sum of each row."""
        return np.add.reduceat(flat, self.starts, -1)

    def spread(self, by_row: np.ndarray) -> np.ndarray:
        """Each row's value, repeated for its entries."""
        return by_row.repeat(self.lengths, -1)

    def normalised(self, flat: np.ndarray) -> np.ndarray:
        return flat / self.spread(self.sums(flat))

    def log_softmax(self, logits: np.ndarray) -> np.ndarray:
        shifted = logits - self.spread(np.maximum.reduceat(logits, self.starts, -1))
        return shifted - self.spread(np.log(self.sums(np.exp(shifted))))

    def log_dirichlet(self, concentrations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The logarithms of Dirichlet draws. Tiny concentrations do not underflow."""
        logs = np.log(rng.standard_gamma(concentrations + 1))
        return self.log_softmax(logs - rng.standard_exponential(logs.shape) / concentrations)

    def log_beta(self, concentrations: np.ndarray) -> np.ndarray:
        """The sum over the rows of the log of the Dirichlet distribution's normalising constant."""
        return gammaln(concentrations).sum(axis=-1) - gammaln(self.sums(concentrations)).sum(axis=-1)


def draw_levels(
    table: np.ndarray, parents: Sequence[np.ndarray], n: int, rng: np.random.Generator
) -> np.ndarray:
    """A node's value in `n` rows, given its parents' states. `table` may lead with an axis of rows."""
    rows = [np.arange(n)] if table.ndim == len(parents) + 2 else []
    cumulative = table.cumsum(axis=-1)[(*rows, *parents)]
    return (rng.random((n, 1)) >= cumulative[..., :-1]).sum(axis=1)
