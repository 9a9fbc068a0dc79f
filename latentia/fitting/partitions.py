"""Tables that divide into classes with no background: telling them, and starting from a spectral cut.

Correlated columns count the same evidence many times, so the densest mode of such a table tends to halve a
large class along a gradient. A cut through the sparsest part of the nearest-neighbour graph follows the gaps
between classes instead.
"""

import numpy as np
from scipy.linalg import eigh, qr, svd

MOST_ROWS = 1500
MOST_CLASSES = 10
CLEAR_STRUCTURE = 1.5
NEIGHBOURS = (5, 7, 10)


def is_structured(values: np.ndarray) -> bool:
    """Whether the first principal axis has clearly more variance than independent columns would give it."""
    lines = values[:: -(-len(values) // MOST_ROWS)].astype(float)
    seen = ~np.isnan(lines)
    centred = np.nan_to_num(lines - np.nansum(lines, axis=0) / np.maximum(seen.sum(axis=0), 1))
    standard = _unit(centred.T)
    gram = standard @ standard.T if len(standard) < len(lines) else standard.T @ standard
    largest = eigh(gram, eigvals_only=True, subset_by_index=[len(gram) - 1] * 2)[0]
    return bool(largest > CLEAR_STRUCTURE * (1 + np.sqrt(len(standard) / len(lines))) ** 2)


def spectral_partition(features: np.ndarray, classes: int | None, rng: np.random.Generator) -> np.ndarray:
    """Classes x rows booleans. Of a tall table only a sample of the rows is placed; a sweep places the rest.

    Without a number of classes, the widest gap in the graph's spectrum gives it.
    """
    sample = np.sort(rng.permutation(len(features))[:MOST_ROWS])
    n, points = len(sample), features[sample]
    graph = _neighbour_graph(points) + _neighbour_graph(_unit(points))
    scale = graph.sum(axis=1) ** -0.5
    count = min(n, classes or MOST_CLASSES + 1)
    spectrum, vectors = eigh(graph * np.outer(scale, scale), subset_by_index=[n - count, n - 1])
    if classes is None:
        classes = 2 + int(np.argmax(-np.diff(spectrum[::-1])[1:]))
    labels = np.full(len(features), -1)
    labels[sample] = _round(_unit(vectors[:, -classes:]), vectors[:, -classes:])
    return labels == np.arange(classes)[:, None]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def _neighbour_graph(points: np.ndarray) -> np.ndarray:
    products = points @ points.T
    distances = np.diag(products) - 2 * products
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")
    links = np.full(distances.shape, 1e-3 / len(points))  # keeps the graph in one piece
    for count in NEIGHBOURS:
        links[np.arange(len(points))[:, None], nearest[:, : min(count, len(points) // 3)]] += 1
    return links + links.T


def _round(directions: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Classes from eigenvectors: the pivoted QR start of Damle, Minden and Ying (2019), then spherical k-means."""
    classes = vectors.shape[1]
    left, _, right = svd(vectors[qr(vectors.T, mode="r", pivoting=True)[1][:classes]].T)
    labels = np.abs(vectors @ left @ right).argmax(axis=1)
    for _ in range(20):
        centres = _unit((labels == np.arange(classes)[:, None]) @ directions)
        labels = (directions @ centres.T).argmax(axis=1)
    return labels
