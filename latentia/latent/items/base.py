"""What the rest of the library asks of an item family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from latentia.data.encoding import Encoding
from latentia.latent.flat_tables import draw_levels
from latentia.latent.priors import FreeVector, Parameter

# In one log probability. A longer leap of EM gains more, but is slow to mend if it threw a probability to zero.
LONGEST_LEAP = 2.0


@dataclass(frozen=True)  # so that a family equals its pickled copy
class ItemFamily(ABC):
    """The distribution of an item given its parents' states.

    A *configuration* is one joint state of the parents, and a *table* has a row for each. A method that has a
    body here suits any family whose rows are probabilities of levels.

    Attributes
    ----------
    is_conjugate
        Whether the table can be summed out under its prior. Gibbs sampling needs that of every item.
    is_measured
        Whether it is a `MeasuredFamily`, whose cells are numbers. The next three are for the other families.
    project, maximise, shorten
        Kernels ``(table, parameters, other)`` that change the part of the flat `parameters` which the record
        `table` locates. `project` moves it to the nearest member of the family. `maximise` is the M step, where
        `other` holds the expected counts. `shorten` bounds an extrapolation away from `other`.
    """

    is_conjugate: ClassVar[bool] = False
    is_measured: ClassVar[bool] = False
    project: ClassVar[Callable[..., None]]
    maximise: ClassVar[Callable[..., None]]
    shorten: ClassVar[Callable[..., None]]

    def simplest(self, configurations: int, levels: int) -> "ItemFamily":
        """The family to compute with at this size, where a simpler one holds the same distributions."""
        return self

    def width(self, levels: int) -> int:
        """The length of a row of the table, for an item with this many levels or bins."""
        return levels

    def probabilities(self, table: np.ndarray) -> np.ndarray:
        """The table of the item's levels or, if it is measured, of its bins."""
        return table

    @abstractmethod
    def dimension(self, configurations: int, levels: int) -> int:
        """The number of free parameters."""

    @abstractmethod
    def generic_table(self, configurations: int, levels: int, rng: np.random.Generator) -> np.ndarray:
        """Random rows, up to a factor, that differ clearly, so that evidence carries along a chain of latents."""

    @abstractmethod
    def free_scores(self, scores: np.ndarray) -> np.ndarray:
        """From derivatives in the logits, [line, configuration, level], to those in the free parameters."""

    @abstractmethod
    def parameters(self, levels: int, pseudocount: float) -> tuple[Parameter, ...]:
        """The random variables behind the table, with their priors. All samplers and the PyMC model read these."""

    @abstractmethod
    def tensor(self, variables: Sequence[Any], shape: tuple[int, ...]) -> Any:
        """The table in PyTensor, from a variable for each of the `parameters`."""

    @abstractmethod
    def parametrise(
        self, free: FreeVector, priors: Sequence[Any], entries: np.ndarray, start: np.ndarray
    ) -> None:
        """Give NUTS coordinates for the table at `entries`, beginning at `start`; both [configuration, level]."""

    def read(self, log_tables: np.ndarray) -> dict[str, np.ndarray]:
        """By prefix, the `parameters` other than the table itself, from draws [..., configuration, level]."""
        return {}

    def smoothed(self, table: np.ndarray, respondents: np.ndarray) -> np.ndarray:
        """The table with one more respondent in each configuration, spread evenly over the levels."""
        return (respondents[..., None] * table + 1 / table.shape[-1]) / (respondents[..., None] + 1)

    def draw(
        self, table: np.ndarray, parents: Sequence[np.ndarray], n: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The item in `n` rows, given each parent's state in each."""
        return draw_levels(table, parents, n, rng).astype(np.min_scalar_type(-table.shape[-1]))

    def decode(self, encoding: Encoding, column: int, drawn: np.ndarray) -> Any:
        """Draws in the column's own values. A bin is its middle, and an outer bin a value beyond its edge."""
        if (categories := encoding.categories[column]) is None:
            edges = encoding.edges[column][np.isfinite(encoding.edges[column])]
            if not len(edges):
                return np.zeros(len(drawn))
            margin = np.diff(edges).mean() / 2 if len(edges) > 1 else max(abs(edges[0]), 1.0) / 2
            return np.r_[edges[0] - margin, (edges[:-1] + edges[1:]) / 2, edges[-1] + margin][drawn]
        if not categories:
            return np.full(len(drawn), np.nan)
        if encoding.ordered[column]:
            return pd.Categorical.from_codes(drawn, categories, ordered=True)
        return pd.Index(categories, tupleize_cols=False)[drawn].array
