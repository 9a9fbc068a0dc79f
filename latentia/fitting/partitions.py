"""A start for tables that divide into classes with no background: a spectral cut of the nearest-neighbour graph.

Correlated columns count the same evidence many times, so the densest mode of such a table tends to halve a large
class along a gradient. A cut through the sparsest part of the graph follows the gaps between classes instead.
"""

import numpy as np
from scipy.linalg import eigh, qr, svd

MOST_ROWS = 1500
NEIGHBOURS = (5, 7, 10)


def spectral_partition(features: np.ndarray, classes: int, rng: np.random.Generator) -> np.ndarray:
    """Classes x rows booleans. Of a tall table only a sample of the rows is placed; a sweep places the rest."""
    sample = np.sort(rng.permutation(len(features))[:MOST_ROWS])
    profiles = features[sample] - features[sample].mean(axis=1, keepdims=True)
    centred = profiles - profiles.mean(axis=0)
    graph = sum(
        _neighbour_graph(view) for view in (features[sample], centred, _unit(profiles), _unit(centred))
    )
    scale = np.sum(graph, axis=1) ** -0.5
    n = len(sample)
    vectors = eigh(graph * np.outer(scale, scale), subset_by_index=[n - classes, n - 1])[1]
    labels = np.full(len(features), -1)
    labels[sample] = _round(_unit(vectors), vectors)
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
