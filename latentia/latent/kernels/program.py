"""An elimination plan laid out as integer arrays, and the rows that it runs on.

A *register* is one number per row of a block. A factor over some latents takes one register for each of
their joint states, so every inner loop runs along the rows and vectorises.

Items with the same parents form a *group*. Several items of a group share one byte, a *pack*, whose joint
table is built once per pass: a row then costs one look-up per pack, and not one per item.
"""

from typing import NamedTuple

import numpy as np

from latentia.core.compile import kernel


class Program(NamedTuple):
    """Each two-dimensional field has one row per thing, with the columns given beside it."""

    steps: np.ndarray  # evidence register, its size, message register, its size, first clique entry, end,
    #                    first input, end, first row of soft evidence or -1, states of the latent
    inputs: np.ndarray  # register, size, start in `maps` of the entry that each evidence entry reads
    maps: np.ndarray
    cliques: np.ndarray  # evidence register, message register
    terms: np.ndarray  # clique entry, a parameter that multiplies it
    groups: np.ndarray  # register, size, first pack, end, start of its joint tables
    packs: np.ndarray  # first member, end, first row in the group's joint table, rows
    members: np.ndarray  # column of the codes, first parameter, levels, radix (one more if cells are missing)
    tables: np.ndarray  # first parameter, parent configurations, levels, 1 if ordered
    sizes: np.ndarray  # registers, joint table entries, rows per block, register of the root's prior,
    #                    root states, first coefficient


class Rows(NamedTuple):
    packed: np.ndarray  # uint8, rows x packs
    weights: np.ndarray
    soft: np.ndarray  # states x rows: likelihoods of latent states from evidence outside the model
    design: np.ndarray  # covariates x rows; no covariates is 0 x 0


class Exports(NamedTuple):
    """What a pass writes down for each row. Empty arrays ask for nothing."""

    log_prob: np.ndarray
    targets: np.ndarray  # for each register, the row of `posterior` and `evidence` that it adds to, or -1
    posterior: np.ndarray
    evidence: np.ndarray


@kernel
def pack_codes(codes: np.ndarray, packs: np.ndarray, members: np.ndarray, packed: np.ndarray) -> None:
    """Write each pack's items as the digits of one number. A missing cell is the highest digit."""
    for row in range(codes.shape[0]):
        for pack in range(packs.shape[0]):
            number = 0
            for member in range(packs[pack, 1] - 1, packs[pack, 0] - 1, -1):
                code = codes[row, np.uint64(members[np.uint64(member), 0])]
                radix = members[np.uint64(member), 3]
                number = number * radix + (code if code >= 0 else radix - 1)
            packed[row, pack] = number


@kernel
def number_rows(words: np.ndarray, slots: np.ndarray, numbers: np.ndarray, firsts: np.ndarray) -> int:
    """Number the distinct rows of a uint64 matrix in order of appearance, and return how many there are.

    `slots` is a hash table filled with -1, whose length is a power of two above the number of rows.
    """
    found = 0
    for row in range(words.shape[0]):
        digest = np.uint64(0)
        for word in range(words.shape[1]):
            digest = (digest ^ words[row, word]) * np.uint64(0x9E3779B97F4A7C15)
            digest ^= digest >> np.uint64(32)
        slot = np.int64(digest * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(24)) & (len(slots) - 1)
        while slots[slot] >= 0:
            same = True
            for word in range(words.shape[1]):
                same &= words[row, word] == words[firsts[slots[slot]], word]
            if same:
                break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot] = found
            firsts[found] = row
            found += 1
        numbers[row] = slots[slot]
    return found
