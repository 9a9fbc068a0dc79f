import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import latentia as lt
from latentia.studies.sensitivities import adjusted_rand_index

SEEDED = {"random_seed": 1, "progressbar": False}
TABLE = lt.datasets.planted_biclusters(
    (60, 20), [(20, 12)], likelihood="normal", shift=3, random_seed=1
).table


@given(st.lists(st.tuples(st.integers(-1, 2), st.integers(0, 2)), min_size=1, max_size=12))
def test_the_rand_index_equals_scikit_learns(pairs):
    first, second = (pd.Series(side) for side in zip(*pairs, strict=True))
    assert adjusted_rand_index(first, second) == pytest.approx(adjusted_rand_score(first, second))


def test_a_strong_bicluster_survives_the_usual_changes():
    study = lt.sensitivity(TABLE, starts=16, max_biclusters=1, **SEEDED)
    assert study.table.index.unique("setting").tolist() == ["pattern_prior", "background_prior", "levels"]
    assert study.table.loc[("levels", 3)].tolist() == [1, 1, 1]
    assert study.table["row_agreement"].min() > 0.8 and "hold under every change" in str(study)


def test_a_prior_that_forbids_patterns_is_named():
    study = lt.sensitivity(TABLE, vary={"pattern_prior": [1e4]}, background_prior=1e4, starts=16, **SEEDED)
    assert study.table["groups"].tolist() == [0]
    study = lt.sensitivity(TABLE, lt.fit_latent_class, {"prior": [1], "classes": [1]}, classes=2, **SEEDED)
    assert study.table["row_agreement"].tolist() == [1, 0] and "with classes=1" in str(study)


def test_changes_that_change_nothing_are_refused():
    with pytest.raises(ValueError, match="no measurements to bin"):
        lt.sensitivity(lt.datasets.values(), lt.fit_latent_class, {"levels": [2]})
    with pytest.raises(ValueError, match="must map settings to lists"):
        lt.sensitivity(TABLE, vary={"levels": 2})
    with pytest.raises(ValueError, match="no pseudocounts or levels"):
        lt.sensitivity(TABLE, likelihood="normal", starts=16, **SEEDED)
