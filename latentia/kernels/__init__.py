"""Pure Numba functions of arrays. They know nothing of PyMC, pandas or labels."""
