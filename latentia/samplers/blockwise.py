"""What the step methods share: blocks that follow the model's data, and a state from which a chain resumes."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.step_methods.state import dataclass_state
from pytensor.compile.sharedvalue import SharedVariable

Point = dict[str, np.ndarray]


@dataclass_state
class BlockwiseState(StepMethodState):
    tune: bool
    progress: list[dict[str, Any]]


class BlockwiseStep(BlockedStep):
    """A step made of blocks, each of which seeds its chain's random stream from `rng` at its first draw.

    So `rng`, the point and the attributes that each block lists as its `PROGRESS` decide what comes next.
    """

    default_tune_steps = 200
    _state_class = BlockwiseState
    model: pm.Model
    _data: list[np.ndarray] | None = None

    @abstractmethod
    def build(self) -> None:
        """Make the blocks from the model's present data."""

    @abstractmethod
    def all_blocks(self) -> list[Any]: ...

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.tune = tune > 0
        variables = (*self.model.data_vars, *self.model.dim_lengths.values())
        data = [variable.get_value() for variable in variables if isinstance(variable, SharedVariable)]
        if self._data is None or len(data) != len(self._data) or not all(map(_same, data, self._data)):
            self.build()
            self._data = data

    @property
    def progress(self) -> list[dict[str, Any]]:
        return [{name: getattr(block, name) for name in block.PROGRESS} for block in self.all_blocks()]

    @progress.setter
    def progress(self, progress: list[dict[str, Any]]) -> None:
        for block, values in zip(self.all_blocks(), progress, strict=True):
            block.written = None
            for name, value in values.items():
                setattr(block, name, value)


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and first.tobytes() == second.tobytes()
