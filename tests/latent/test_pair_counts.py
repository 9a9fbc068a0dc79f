import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

import latentia as lt
from latentia.latent import pair_counts
from latentia.latent.responses import Responses
from latentia.latent.search.fitter import Fitter
from latentia.latent.search.start import _item_dependence

LEVELS = np.array([2, 4, 1, 3, 2, 5, 3])


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.integers(LEVELS, size=(600, 7))).mask(rng.random((600, 7)) < 0.1)


@pytest.mark.parametrize("cells", [1, 150, 10**6])
def test_dependence_is_mutual_information_in_strips_of_any_width(table, monkeypatch, cells):
    monkeypatch.setattr(pair_counts, "CELLS_AT_ONCE", cells)
    found = _item_dependence(Fitter(Responses.read(table)), LEVELS)
    for a, b in [(0, 1), (5, 1), (2, 3), (3, 6), (6, 5)]:
        both = table[[a, b]].dropna().astype(int)
        assert found[a, b] == pytest.approx(len(both) * mutual_info_score(both[a], both[b]), abs=1e-4)


def test_residuals_do_not_depend_on_the_strips(table, monkeypatch):
    fit = lt.fit_latent_class(table, 2, restarts=1, random_seed=0)
    whole = fit.bivariate_residuals().set_index(["first", "second"]).sort_index()
    monkeypatch.setattr(pair_counts, "CELLS_AT_ONCE", 150)
    strips = fit.bivariate_residuals().set_index(["first", "second"]).sort_index()
    pd.testing.assert_frame_equal(strips, whole)
