"""Tables that divide into classes with no background: telling them, and starting from a spectral cut.

Correlated columns count the same evidence many times, so the densest mode of such a table tends to halve a
large class along a gradient. A cut through the sparsest part of the nearest-neighbour graph follows the gaps
between classes instead.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh, qr, svd

from latentia.bicluster.background import joint_spec
from latentia.bicluster.chain.base import Chain
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.spec import BiclusterSpec
from latentia.bicluster.table import BiclusterTable
from latentia.data.class_scale import ClassScale

MOST_ROWS = 1500  # the decompositions take time in its cube
MOST_CLASSES = 10  # past this many, the gaps in a graph's spectrum are noise
CLEAR_STRUCTURE = (
    1.5  # times the largest variance of independent columns; less would take chance for structure
)
NEIGHBOURS = (5, 7, 10)  # few keep small classes apart, and many keep large ones whole
CLASS_NOISE = 0.7  # the share of a typical column's variance that is taken to lie within classes
WIDE = 50  # with fewer columns, a row's mean is signal rather than its overall level


@dataclass(frozen=True)
class Partition:
    """The model in which every row has a bicluster, and the features of a sample of its rows to cut."""

    table: BiclusterTable
    spec: BiclusterSpec
    features: np.ndarray

    @classmethod
    def of(cls, table: BiclusterTable, whole: BiclusterSpec) -> "Partition":
        (n, m), spec = whole.observed.shape, joint_spec(whole, 1, overlap=False)
        spec, sample = (
            replace(spec, rows=spec.rows._replace(prior=spec.rows.prior._replace(b=0.0))),
            row_sample(n),
        )
        if not spec.likelihood.measured:
            cells, shares = spec.observed[sample, :, None], spec.parameters["background_shares"]
            centred = (cells == np.arange(shares.shape[1])) - (cells >= 0) * shares
            return cls(table, spec, centred.reshape(len(cells), -1))
        values = table.values[np.ix_(spec.rows.positions, spec.columns.positions)]
        scale = ClassScale.of(table.data.encoding.take(spec.columns.positions), values)
        # A row's overall level is a nuisance, such as an array's brightness, unless nothing else is there.
        if m >= WIDE and is_structured(scale.levelled().transform(values[sample])):
            scale = scale.levelled()
        parameters = spec.parameters | {"sigma": np.full(m, np.sqrt(CLASS_NOISE)), "mean": np.zeros(m)}
        spec = replace(spec, observed=np.ascontiguousarray(scale.transform(values)), parameters=parameters)
        return cls(replace(table, scale=scale), spec, np.nan_to_num(spec.observed[sample]))

    def cut(self, classes: int | None, features: np.ndarray | None = None) -> Assignment:
        """Labels to start from. In a tall table, the first sweep places the rows that were not sampled."""
        (n, m), features = self.spec.observed.shape, self.features if features is None else features
        placed = spectral_partition(features, classes and min(classes, len(features)))
        rows = np.zeros((len(placed), n), dtype=bool)
        rows[:, row_sample(n)] = placed
        return Assignment(rows, np.ones((len(rows), m), dtype=bool))

    def place_afresh(self, chain: Chain) -> None:
        """Move a chain to a cut of resampled columns."""
        width = self.features.shape[1]
        chain.place(self.cut(chain.spec.biclusters, self.features[:, chain.rng.integers(width, size=width)]))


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
