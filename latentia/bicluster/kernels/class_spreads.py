"""The scatter of many classes, each along a direction of its own."""

import numpy as np

from latentia.core.compile import kernel


@kernel
def scatter_along(scatters: np.ndarray, classes: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """``directions[i] @ scatters[classes[i]] @ directions[i]``, for which NumPy would copy each matrix."""
    totals = np.zeros(len(classes))
    for i in range(len(classes)):
        scatter, direction = scatters[classes[i]], directions[i]
        for j in range(len(direction)):
            line = 0.0
            for k in range(len(direction)):
                line += scatter[j, k] * direction[k]
            totals[i] += direction[j] * line
    return totals
