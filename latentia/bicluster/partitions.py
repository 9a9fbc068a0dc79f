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


def row_sample(n_rows: int) -> slice:
    """Few enough rows for the functions here. Rows come in an order that is as good as random."""
    return slice(None, None, -(-n_rows // MOST_ROWS))


def is_structured(values: np.ndarray) -> bool:
    """Whether a principal axis has clearly more variance than independent columns would give it.

    An axis that rests on an odd row, or on a handful of columns, says nothing of the table as a whole.
    """
    n, m = values.shape
    centred = np.nan_to_num(
        values - np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    )
    over_columns, lengths, over_rows = svd(_unit(centred.T), full_matrices=False)
    clear = lengths**2 > CLEAR_STRUCTURE * (1 + np.sqrt(m / n)) ** 2
    n_rows, n_columns = 1 / (over_rows**4).sum(axis=1), 1 / (over_columns**4).sum(axis=0)
    return bool((clear & (n_rows >= 3) & (n_columns >= max(8, m / 10))).any())


def spectral_partition(points: np.ndarray, classes: int | None) -> np.ndarray:
    """Classes x rows booleans. Without a number of classes, the widest gap in the graph's spectrum gives it."""
    n = len(points)
    graph = _neighbour_graph(points) + _neighbour_graph(_unit(points))
    scale = graph.sum(axis=1) ** -0.5
    count = min(n, classes or MOST_CLASSES + 1)
    spectrum, vectors = eigh(graph * np.outer(scale, scale), subset_by_index=[n - count, n - 1])
    if classes is None:
        classes = 2 + int(np.argmax(-np.diff(spectrum[::-1])[1:]))
    labels = _round(_unit(vectors[:, -classes:]), vectors[:, -classes:])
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
    """Classes from eigenvectors: a start by pivoted QR, then spherical k-means."""
    classes = vectors.shape[1]
    left, _, right = svd(vectors[qr(vectors.T, mode="r", pivoting=True)[1][:classes]].T)
    labels = np.abs(vectors @ left @ right).argmax(axis=1)
    for _ in range(20):
        centres = _unit((labels == np.arange(classes)[:, None]) @ directions)
        labels = (directions @ centres.T).argmax(axis=1)
    return labels
