"""Random numbers inside kernels.

Handing a NumPy Generator to a kernel costs more than a small sweep does. A kernel takes a stream instead: one
64-bit word of SplitMix64 state, seeded from the caller's Generator.

References
----------
Steele, Lea and Flood (2014), Fast splittable pseudorandom number generators, OOPSLA.
Marsaglia and Tsang (2000), A simple method for generating gamma variables, ACM TOMS 26.
"""

import math

import numpy as np

from latentia.core.compile import lean_kernel


def new_stream(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**64, size=1, dtype=np.uint64)


@lean_kernel
def uniform(stream: np.ndarray) -> float:
    """A draw from [0, 1)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@lean_kernel
def below(stream: np.ndarray, bound: int) -> int:
    return int(uniform(stream) * bound)


@lean_kernel
def normal(stream: np.ndarray) -> float:
    return math.sqrt(-2.0 * math.log1p(-uniform(stream))) * math.cos(2.0 * math.pi * uniform(stream))


@lean_kernel
def log_gamma_draw(stream: np.ndarray, shape: float) -> float:
    """The log of a Gamma(shape, 1) draw, by Marsaglia and Tsang's method. Tiny shapes do not underflow."""
    boost = math.log1p(-uniform(stream)) / shape
    centre = shape + 2.0 / 3.0
    while True:
        z = normal(stream)
        cube = (1.0 + z / math.sqrt(9.0 * centre)) ** 3
        if cube > 0.0 and math.log(uniform(stream)) < 0.5 * z * z + centre * (1.0 - cube + math.log(cube)):
            return math.log(centre * cube) + boost
