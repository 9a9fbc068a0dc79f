"""A NumPy function inside a PyTensor graph."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

# These functions spend their time in kernels of their own, so calling them through Python costs nothing.
warnings.filterwarnings("ignore", message="Numba will use object mode to run (NumpyOp|bicluster)")


class NumpyOp(Op):
    """`function` returns arrays of floats with these `ranks`. It is called again only when its inputs change."""

    def __init__(self, function: Callable[..., Sequence[np.ndarray]], ranks: Sequence[int]) -> None:
        self.function, self.ranks = function, ranks
        self._latest: tuple[Any, Sequence[np.ndarray]] = None, ()

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.tensor(dtype="float64", shape=(None,) * rank) for rank in self.ranks]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        key, values = self._latest
        if key != (asked := [(value.shape, value.tobytes()) for value in inputs]):
            values = self.function(*inputs)
            self._latest = asked, values
        for output, value in zip(outputs, values, strict=True):
            output[0] = np.array(value, dtype=float)
