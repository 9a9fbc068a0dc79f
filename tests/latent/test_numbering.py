import numpy as np
import pandas as pd
import pytest

import latentia as lt

SEEDED = {"restarts": 5, "random_seed": 1, "progressbar": False}
STATES = np.repeat([0, 1, 2], [100, 300, 200])
MEASURED = pd.DataFrame(
    np.random.default_rng(0).normal(3 * STATES[:, None], size=(600, 4)), columns=list("abcd")
)
CODES = (MEASURED / 1.5).round().clip(0, 4)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (MEASURED, {}),
        (MEASURED, {"levels": 6}),
        (MEASURED.assign(a=-1000 * MEASURED["a"]), {}),
        (CODES, {"ordered": list("abcd")}),
        (CODES.astype(pd.CategoricalDtype(ordered=True)), {"dependent": [("a", "b")]}),
        ((4 * MEASURED + 12).clip(0).round(), {"kind": "counts"}),
    ],
)
def test_states_run_from_low_to_high(table, options):
    assert (lt.fit_latent_class(table, 3, **options, **SEEDED).labels == STATES).mean() > 0.9


@pytest.mark.parametrize("ordered", [False, ["a"]])
def test_the_largest_comes_first_where_most_items_have_no_order(ordered):
    assert lt.fit_latent_class(CODES, 3, ordered=ordered, **SEEDED).class_sizes().is_monotonic_decreasing


def test_each_latent_of_a_structure_follows_its_own_items():
    structure = lt.Structure({"X": 3, "Y": 3}, {"Y": "X", "a": "X", "b": "X", "c": "Y", "d": "Y"})
    fit = lt.fit_structure(MEASURED * [1, 1, -1, -1], structure, covariance="diagonal", **SEEDED)
    assert (fit.predict() == STATES).mean() > 0.9 and (fit.predict(latent="Y") == 2 - STATES).mean() > 0.9
