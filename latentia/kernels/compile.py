"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use, cache on disk, and release the GIL so that threads share the cores.

    Sums may be reordered so that loops vectorise; infinities and NaN keep their meaning.
    """
    return numba.njit(
        function, cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
    )
