"""The items' side of exact inference: from packed codes to likelihoods of their parents, and back to counts.

A group's joint tables are laid out as [states // LANES, row of a pack, states % LANES].
"""

import numpy as np

from latentia.kernels.compile import kernel
from latentia.kernels.latent_program import LANES
from latentia.kernels.vector_math import exp

LOG_FLOOR = -34.5  # No probability counts as less than 1e-15, so no row is ever impossible.
index = np.uint64  # An unsigned index spares the test for a negative one.


@kernel
def join_tables(
    groups: np.ndarray, packs: np.ndarray, members: np.ndarray, parameters: np.ndarray, joint: np.ndarray
) -> None:
    """Fill in each pack's joint table: logarithms, or probabilities where the group has only one pack."""
    for group in range(len(groups)):
        size, first, end, start = groups[group, 1], groups[group, 2], groups[group, 3], groups[group, 4]
        plane = (packs[end - 1, 2] + packs[end - 1, 3]) * LANES
        for state in range(size):
            for pack in range(first, end):
                base = start + state // LANES * plane + packs[pack, 2] * LANES + state % LANES
                joint[base] = 0.0
                filled = LANES
                for member in range(packs[pack, 0], packs[pack, 1]):
                    levels, radix = members[member, 2], members[member, 3]
                    for digit in range(radix - 1, -1, -1):
                        term = 0.0
                        if digit < levels:
                            term = max(parameters[members[member, 1] + state * levels + digit], LOG_FLOOR)
                        for entry in range(base, base + filled, LANES):
                            joint[index(entry + digit * filled)] = joint[index(entry)] + term
                    filled *= radix
        if end - first == 1:
            for entry in range((size + LANES - 1) // LANES * plane):
                joint[index(start + entry)] = exp(joint[index(start + entry)])


@kernel
def split_counts(
    groups: np.ndarray, packs: np.ndarray, members: np.ndarray, joint: np.ndarray, counts: np.ndarray
) -> None:
    """Sum each pack's joint counts down to its items. This uses up `joint`."""
    for group in range(len(groups)):
        size, first, end, start = groups[group, 1], groups[group, 2], groups[group, 3], groups[group, 4]
        plane = (packs[end - 1, 2] + packs[end - 1, 3]) * LANES
        for state in range(size):
            for pack in range(first, end):
                base = start + state // LANES * plane + packs[pack, 2] * LANES + state % LANES
                filled = packs[pack, 3] * LANES
                for member in range(packs[pack, 1] - 1, packs[pack, 0] - 1, -1):
                    levels, radix = members[member, 2], members[member, 3]
                    filled //= radix
                    for digit in range(radix):
                        total = 0.0
                        for entry in range(base, base + filled, LANES):
                            count = joint[index(entry + digit * filled)]
                            total += count
                            if digit > 0:
                                joint[index(entry)] += count
                        if digit < levels:
                            counts[members[member, 1] + state * levels + digit] = total


@kernel
def look_up(
    groups: np.ndarray, packs: np.ndarray, packed: np.ndarray, joint: np.ndarray, values: np.ndarray
) -> None:
    """Add up the joint table entries of each row of a block, into the groups' registers."""
    for group in range(len(groups)):
        first, end = index(groups[group, 2]), index(groups[group, 3])
        plane = (packs[groups[group, 3] - 1, 2] + packs[groups[group, 3] - 1, 3]) * LANES
        for state in range(0, groups[group, 1], LANES):
            register = groups[group, 0] + state
            base = groups[group, 4] + state // LANES * plane
            for row in range(len(packed)):
                a = b = c = d = 0.0
                for pack in range(first, end):
                    entry = base + (packs[pack, 2] + packed[row, pack]) * LANES
                    a += joint[index(entry)]
                    b += joint[index(entry + 1)]
                    c += joint[index(entry + 2)]
                    d += joint[index(entry + 3)]
                values[index(register), row] = a
                values[index(register + 1), row] = b
                values[index(register + 2), row] = c
                values[index(register + 3), row] = d


@kernel
def tally(
    groups: np.ndarray, packs: np.ndarray, packed: np.ndarray, masses: np.ndarray, joint: np.ndarray
) -> None:
    """Add the posterior mass of each row of a block to the joint counts of its packs."""
    for group in range(len(groups)):
        first, end = index(groups[group, 2]), index(groups[group, 3])
        plane = (packs[groups[group, 3] - 1, 2] + packs[groups[group, 3] - 1, 3]) * LANES
        for state in range(0, groups[group, 1], LANES):
            register = groups[group, 0] + state
            base = groups[group, 4] + state // LANES * plane
            for row in range(len(packed)):
                a, b = masses[index(register), row], masses[index(register + 1), row]
                c, d = masses[index(register + 2), row], masses[index(register + 3), row]
                for pack in range(first, end):
                    entry = base + (packs[pack, 2] + packed[row, pack]) * LANES
                    joint[index(entry)] += a
                    joint[index(entry + 1)] += b
                    joint[index(entry + 2)] += c
                    joint[index(entry + 3)] += d
