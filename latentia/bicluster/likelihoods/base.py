"""What the rest of the library asks of a bicluster likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from latentia.bicluster.kernels.cells import Cells
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.kernels.shared_background import SharedBackground
from latentia.data.encoding import Encoded, Encoding
from latentia.data.table import Table

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

type Tensor = TensorVariable
type Posterior = tuple[np.ndarray, ...]
type Parameters = dict[str, np.ndarray]

PRIOR_CELLS = 5  # the weight of a whole column in its background; it decides where few cells are left


class KernelForm(NamedTuple):
    """A table as the kernels read it, and its log density with no bicluster."""

    cells: Cells
    null_log_density: float
    shared: SharedBackground | None = None


class Source(NamedTuple):
    """What a fingerprint is made from: a bicluster's columns as they were read, and which rows are its own."""

    encoding: Encoding
    values: np.ndarray
    members: np.ndarray


@dataclass(frozen=True, eq=False)
class Fingerprint(ABC):
    """What a bicluster's rows look like on its columns, and what the other rows look like there."""

    encoding: Encoding
    inside: np.ndarray
    outside: np.ndarray

    @property
    @abstractmethod
    def pattern(self) -> pd.DataFrame: ...

    @property
    @abstractmethod
    def background(self) -> pd.DataFrame: ...

    @abstractmethod
    def score(self, table: Any) -> pd.Series:
        """Each row's log likelihood ratio, pattern against background, from raw values."""

    def likeness(self, cells: np.ndarray) -> np.ndarray:
        """A measure that grows as rows resemble the pattern, from cells as the model observes them."""
        return np.nansum(cells * np.sign(self.inside - self.outside), axis=1)


class Likelihood(ABC):
    """The distribution of a table given its labels, with the patterns summed out."""

    name: str  # as traces record it
    family: str  # the value of likelihood= that asks for it
    background: str  # and that of background=
    parameters: tuple[str, ...]
    parameter_dims: tuple[str, ...]
    background_parameters: tuple[str, ...] = ()  # those that `fit_background` estimates
    missing: np.generic  # a missing cell, in the table's type
    most_cells: int
    purities: tuple[float, ...] = (1.0,)  # multiples of the default pattern prior; the data choose one
    signed_parameters: tuple[str, ...] = ()  # the others must be positive
    measured = False  # whether it explains measurements, and not codes
    joint = False  # whether it holds several biclusters
    keeps_totals = False  # whether it is conditioned on the observed columns' totals
    ties_columns = False  # whether the columns depend on each other, given the labels

    @abstractmethod
    def seen(self, values: np.ndarray) -> np.ndarray:
        """Which cells are not missing."""

    @abstractmethod
    def defaults(self, values: np.ndarray, levels: int) -> Parameters: ...

    def complete(self, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """All the parameters, in their order. They may be arrays or tensors."""
        return {name: given.get(name, defaults[name]) for name in self.parameters}

    @abstractmethod
    def kernel_form(self, values: np.ndarray, *parameters: np.ndarray) -> KernelForm: ...

    @abstractmethod
    def log_density(self, values: Tensor, rows: Tensor, columns: Tensor, *parameters: Tensor) -> Tensor:
        """In PyTensor. The parameters begin with the table that the model was declared with."""

    def log_probability_of_totals(self, values: np.ndarray, *parameters: np.ndarray) -> float:
        """What the density leaves unexplained, beside that of a likelihood that does not keep the totals."""
        return 0.0

    @abstractmethod
    def update(self, labels: Assignment, values: np.ndarray, *parameters: np.ndarray) -> Posterior:
        """The posterior of what is summed out: first the patterns', by bicluster and column, then the rest.

        A table of missing cells leaves the prior.
        """

    @abstractmethod
    def draw(
        self, rng: np.random.Generator, labels: Assignment, template: np.ndarray, *posterior: np.ndarray
    ) -> np.ndarray:
        """A table from what `update` gave, with the missing cells of `template`."""

    @abstractmethod
    def read(self, table: Table, data: Encoded) -> np.ndarray:
        """The values that a one-call analysis takes from a table."""

    @abstractmethod
    def describe(self, encoding: Encoding) -> str:
        """What a one-call analysis does to the columns."""

    @abstractmethod
    def prepare(
        self, values: np.ndarray, levels: int, given: Parameters, masked: np.ndarray
    ) -> tuple[np.ndarray, Parameters]:
        """What one round of a one-call analysis observes of some rows, and its parameters. `masked` are the others."""

    @abstractmethod
    def fingerprint(self, source: Source, pattern: np.ndarray, rest: Posterior) -> Fingerprint:
        """From what `update` gave for one bicluster's columns."""

    def fit_background(self, values: np.ndarray, weights: np.ndarray, whole: Parameters) -> Parameters:
        """For a joint likelihood: the parameters for `whole` columns, with the background of the weighted cells."""
        raise NotImplementedError

    def check_observed(self, observed: Any, levels: int) -> np.ndarray:
        """The cells that a user declared, as the kernels may safely read them."""
        if np.ndim(observed) != 2:
            raise ValueError(
                f"observed must have two dimensions, rows and columns; got shape {np.shape(observed)}."
            )
        try:
            values = pd.DataFrame(observed).to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError):
            raise ValueError("observed must hold numbers. Turn categories into codes from 0 first.") from None
        if not values.size:
            raise ValueError(f"observed is empty: it has {len(values)} rows and {values.shape[1]} columns.")
        if len(values) == 1:
            raise ValueError("observed has one row; a bicluster sets some rows apart from others.")
        if np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise ValueError(f"observed has an infinite value in row {row}, column {column}.")
        return values

    def check_parameter(self, name: str, value: Any, columns: int, levels: int) -> np.ndarray:
        """A number, or an array over the last of `parameter_dims` or over all of them, in full."""
        shape = (columns, levels)[: len(self.parameter_dims)]
        if name not in self.parameters:
            raise ValueError(
                f"{name} has no meaning here; this likelihood takes {', '.join(self.parameters)}."
            )
        try:
            values = np.asarray(value, dtype=float)
        except (TypeError, ValueError):
            raise ValueError(f"{name} must hold numbers; got {value!r}.") from None
        if values.shape not in ((), shape[-1:], shape):
            by_level = f"one per level {shape[1:]}, or one per column and level"
            forms = by_level if shape[1:] else "or one per column"
            raise ValueError(f"{name} must be a number, {forms} {shape}; got shape {values.shape}.")
        positive = name not in self.signed_parameters
        if (bad := ~np.isfinite(values) | ((values <= 0) & positive)).any():
            raise ValueError(
                f"{name} must be {'positive and ' if positive else ''}finite; got {values[bad][0]}."
            )
        return np.array(np.broadcast_to(values, shape))

    @staticmethod
    def owned_cells(labels: Any) -> Any:
        """Biclusters x rows x columns: the cells of each that no earlier one covers. Arrays or tensors."""
        inside = (labels.rows[:, :, None] > 0) & (labels.columns[:, None, :] > 0)
        return inside & (inside.astype("int8").cumsum(axis=0) < 2)
