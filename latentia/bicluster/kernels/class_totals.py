"""Bookkeeping for classes of rows, which a chain does after every sweep."""

import numpy as np

from latentia.core.compile import lean_kernel


@lean_kernel
def renumber(classes: np.ndarray, numbers: np.ndarray) -> None:
    """Number the classes in order of first appearance. `numbers` comes with a -1 for each."""
    count = 0
    for row in range(len(classes)):
        if numbers[classes[row]] < 0:
            numbers[classes[row]], count = count, count + 1
        classes[row] = numbers[classes[row]]


@lean_kernel
def add_by_class(classes: np.ndarray, weights: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(classes)):
        own, weight = sums[classes[row]], weights[row]
        for column in range(len(own)):
            own[column] += weight * values[row, column]
