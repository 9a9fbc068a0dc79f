"""Tables with correlated columns, with groups and without, for the tests and the benchmarks."""

import numpy as np

CLOUDS = "normal", "heavy-tailed", "skewed", "lognormal", "uniform"


def classes_under_gradients(rows, separation, seed, noise="normal", columns=400):
    """Three classes, `separation` standard deviations apart, under five gradients. Returns them after the table."""
    rng = np.random.default_rng(seed)
    classes, patterns = rng.integers(3, size=rows), np.zeros((3, columns))
    for pattern in patterns:
        pattern[rng.choice(columns, 60, replace=False)] = 1.5 * rng.choice([-1, 1], 60)
    loadings = [
        sd * rng.normal(size=columns) * (rng.random(columns) < 0.4) for sd in np.linspace(0.8, 0.5, 5)
    ]
    rest = rng.normal(size=(rows, 3)) * 2**0.5 / separation @ patterns + rng.normal(size=(rows, 5)) @ loadings
    cells = rng.standard_t(5, (rows, columns)) if noise == "t cells" else rng.normal(size=(rows, columns))
    scales = np.sqrt(5 / rng.chisquare(5, (rows, 1))) if noise == "t rows" else 1
    return patterns[classes] + (rest + cells) * scales, classes


def one_cloud(kind, rows, seed, like):
    """No groups: normal or t rows with the covariance of the table `like`, or one to five gradients of some shape."""
    rng = np.random.default_rng(seed)
    if kind in CLOUDS[:2]:
        table = rng.normal(size=(rows, len(like))) @ (like - like.mean(axis=0)) / len(like) ** 0.5
        return table if kind == "normal" else table * np.sqrt(5 / rng.chisquare(5, (rows, 1)))
    shape = rows, rng.choice([1, 3, 5])
    gradients = {
        "skewed": rng.exponential(size=shape),
        "lognormal": rng.lognormal(0, 0.7, shape),
        "uniform": rng.random(shape) * 12**0.5,
    }[kind]
    loadings = rng.normal(size=(shape[1], 300)) * (rng.random((shape[1], 300)) < 0.5)
    return gradients @ loadings + rng.normal(size=(rows, 300))
