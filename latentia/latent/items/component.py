"""The items of a dependent set, each of which shows one digit of the set's joint level.

The joint level is a node of the structure, between the items and their parents, and holds all the parameters. A row
that answers the whole set fixes it. For a row that answers a part, inference sums over the rest as over any latent.

References
----------
Hagenaars, J. A. (1988). Latent structure models with direct effects between indicators: local dependence models.
Sociological Methods and Research 16, 379-405.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.latent.items.base import ItemFamily
from latentia.latent.priors import FreeVector, Parameter


def fixing_pseudocounts(table: np.ndarray) -> np.ndarray:
    """A Dirichlet prior that keeps a table of zeros and ones as it is, to 1e-12, through a collapsed sweep."""
    return np.where(table, 1e6, 1e-6)


class JointItem(tuple):
    """The node of a dependent set. Its states run through the items' levels, the last item's fastest."""

    def __str__(self) -> str:
        return "_".join(map(str, self))


@dataclass(frozen=True)
class ComponentItems(ItemFamily):
    """The level is ``joint level // stride % levels``, so the table is fixed, and EM leaves it alone."""

    stride: int = 1
    is_conjugate = True

    def table(self, configurations: int, levels: int) -> np.ndarray:
        return np.eye(levels)[np.arange(configurations) // self.stride % levels]

    def log_table(self, configurations: int, levels: int) -> np.ndarray:
        return np.log(self.table(configurations, levels).clip(1e-300))

    def dimension(self, configurations: int, levels: int) -> int:
        return 0

    def generic_table(self, configurations: int, levels: int, rng: np.random.Generator) -> np.ndarray:
        return self.table(configurations, levels)

    def free_scores(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0, :0]

    def parameters(self, levels: int, pseudocount: float) -> tuple[Parameter, ...]:
        return ()

    def tensor(self, variables: Sequence[Any], shape: tuple[int, ...]) -> Any:
        import pytensor.tensor as pt

        return pt.as_tensor(self.table(*shape))

    def parametrise(
        self, free: FreeVector, priors: Sequence[Any], entries: np.ndarray, start: np.ndarray
    ) -> None:
        free.offsets |= dict(
            zip(entries.ravel().tolist(), self.log_table(*entries.shape).ravel(), strict=True)
        )

    def smoothed(self, table: np.ndarray, respondents: np.ndarray) -> np.ndarray:
        return table
