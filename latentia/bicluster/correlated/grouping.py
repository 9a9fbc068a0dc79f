"""From a draw's classes to groups, and from many draws to one set of groups.

A cloud that is skewed or flat takes several normal classes. They are one group, as nothing separates them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist, squareform

from latentia.bicluster.correlated.chain import Partition, by_first_appearance, class_sums
from latentia.bicluster.correlated.spec import VARIANCES, PartitionSpec
from latentia.bicluster.kernels.class_merging import ClassScatters, merge_all
from latentia.core.aligning import best_match

# Two neighbouring parts of a density with one peak are never much further apart, over the sum of their standard
# deviations, than the halves of a uniform one are.
ONE_PEAK = np.sqrt(3)
# Where there are groups, a pair stays apart if its separation is this share of the widest, or plain by itself. Less
# would count the lumps of every real group; more would merge subtypes beside a distant type.
COMPARABLE, PLAIN_VALLEY = 2 / 3, 2.3
CANDIDATES = 40  # draws that are tried as the one that the others are numbered by


def adjusted_scores(spec: PartitionSpec, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """The scores without the part that the covariates explain within classes, and its slopes."""
    weights, design = 1 / VARIANCES[partition.scales], spec.design[:, 1:]
    if not design.size:
        return spec.scores, np.zeros((0, spec.scores.shape[1]))
    # Shrunken class means, as in the model, so that a covariate that is constant within classes is no trouble.
    doubts = 1 / (1 / spec.class_variance + np.bincount(partition.classes, weights))
    centred = design - np.average(design, axis=0, weights=weights)
    within = centred - (doubts[:, None] * class_sums(partition.classes, weights, centred))[partition.classes]
    slopes = np.linalg.lstsq((within.T * weights) @ centred, (within.T * weights) @ spec.scores)[0]
    return spec.scores - design @ slopes, slopes


def distinct_groups(spec: PartitionSpec, partition: Partition, plain: float = PLAIN_VALLEY) -> np.ndarray:
    """Each row's group. The table is one cloud unless some pair of classes is further apart than one peak allows."""
    separations, pairs = _merges(spec, partition)
    if (strongest := separations.max(initial=0.0)) <= ONE_PEAK:
        return np.zeros_like(partition.classes)
    group_of = np.arange(len(pairs) + 1)
    for kept, lost in pairs[: np.argmax(separations >= min(COMPARABLE * strongest, plain))].tolist():
        group_of[group_of == lost] = kept
    return by_first_appearance(group_of)[partition.classes]


def _merges(spec: PartitionSpec, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """The separation of each pair of classes as it is merged, the least separated first, and the pairs."""
    classes, weights = partition.classes, 1 / VARIANCES[partition.scales]
    scores, sizes, masses = (
        adjusted_scores(spec, partition)[0],
        np.bincount(classes),
        np.bincount(classes, weights),
    )
    (n, d), count = scores.shape, len(sizes)
    means, freedom = class_sums(classes, weights, scores) / masses[:, None], n - spec.design.shape[1]
    residuals = ((scores - means[classes]) * np.sqrt(weights)[:, None])[np.argsort(classes, kind="stable")]
    scatters = np.array([part.T @ part for part in np.split(residuals, sizes.cumsum()[:-1])])
    solved = means @ np.linalg.inv(scatters.sum(axis=0) + 1e-9 * freedom * np.diag(scores.var(axis=0)))
    separations, pairs = np.empty(count - 1), np.empty((count - 1, 2), np.int64)
    room = np.empty(count), np.empty(d), np.empty(d)
    merge_all(ClassScatters(sizes, masses, means, scatters, solved, *room), freedom, separations, pairs)
    return separations, pairs


def ward_groups(spec: PartitionSpec, partition: Partition, count: int) -> np.ndarray:
    """Each row's group, once the classes have been merged down to `count` by Ward's criterion on the scores."""
    sizes, group_of = np.bincount(partition.classes).astype(float), np.arange(partition.classes.max() + 1)
    sums = class_sums(partition.classes, np.ones(len(spec.scores)), adjusted_scores(spec, partition)[0])
    while len(sizes) > count:
        costs = squareform(pdist(sums / sizes[:, None], "sqeuclidean")) / np.add.outer(1 / sizes, 1 / sizes)
        kept, lost = sorted(divmod(int((costs + np.diag([np.inf] * len(sizes))).argmin()), len(sizes)))
        sums[kept], sizes[kept] = sums[kept] + sums[lost], sizes[kept] + sizes[lost]
        sums, sizes = np.delete(sums, lost, axis=0), np.delete(sizes, lost)
        group_of = np.where(group_of == lost, kept, group_of - (group_of > lost))
    return group_of[partition.classes]


def numbered_alike(draws: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Draws x rows: the draws' groups under the numbers of one consensus of `count` groups, the largest first.

    It starts as the draw that disagrees with the others on the fewest pairs of rows (Binder 1978). Each group of a
    draw takes the number that most of its rows have there. Where that would let one group swallow all the others,
    the groups are paired one to one if they can be.
    """

    def spaced(some: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        return some[:: -(-len(some) // CANDIDATES)]

    def loss(candidate: np.ndarray) -> float:
        shared = np.mean([(overlaps(other, candidate) ** 2).sum() for other in spaced(draws)])
        return float((np.bincount(candidate) ** 2.0).sum() - 2 * shared)

    def numbers(table: np.ndarray, one_to_one: bool) -> np.ndarray:
        return best_match(table) if one_to_one else table.argmax(axis=1)

    def refined(consensus: np.ndarray, one_to_one: bool) -> np.ndarray:
        for _ in range(2):
            consensus = np.argsort(np.argsort(-np.bincount(consensus), kind="stable"))[consensus]
            pairs = one_to_one and most <= consensus.max() + 1
            numbered = np.array([numbers(overlaps(draw, consensus), pairs)[draw] for draw in draws], np.int16)
            consensus = by_first_appearance(shares(numbered).argmax(axis=0))
        return numbered

    start = min(spaced([draw for draw in draws if draw.max() + 1 == count]), key=loss)
    most, numbered = max(draw.max() + 1 for draw in draws), refined(start, one_to_one=False)
    is_swallowed = count > 1 and not np.ptp(shares(numbered).argmax(axis=0))
    return refined(start, one_to_one=True) if is_swallowed else numbered


def adjusted_rand_index(first: np.ndarray, second: np.ndarray) -> float:
    """1 for the same groups, and about 0 for groups that agree only by chance (Hubert and Arabie 1985)."""
    table = overlaps(first, second).astype(float)
    both, one, other = ((part * (part - 1)).sum() for part in (table, table.sum(axis=1), table.sum(axis=0)))
    chance = one * other / (len(first) * (len(first) - 1))
    return float((both - chance) / max((one + other) / 2 - chance, 1e-9))


def shares(numbered: np.ndarray) -> np.ndarray:
    """Groups x rows: in what share of the draws each row is in each group."""
    draws, n = numbered.shape
    counts = np.zeros((numbered.max() + 1, n))
    for draw in numbered:
        counts[draw, np.arange(n)] += 1
    return counts / draws


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shape = int(first.max()) + 1, int(second.max()) + 1
    return np.bincount(first.astype(np.int64) * shape[1] + second, minlength=shape[0] * shape[1]).reshape(
        shape
    )
