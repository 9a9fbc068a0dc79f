import numpy as np
import pytest

import latentia as lt

QUIET = {"random_seed": 1, "progressbar": False, "starts": 64}
pytestmark = pytest.mark.filterwarnings("ignore:Chains that began apart")


def table_of(*blocks, rows=300):
    """Noise on 40 columns, with each block's rows shifted in its 12."""
    rng = np.random.default_rng(0)
    cells, pattern = rng.normal(size=(rows, 40)), rng.uniform(2.5, 3.5, 12)
    for own, first, sign in blocks:
        cells[own, first : first + 12] += sign * pattern
    return cells


@pytest.mark.parametrize(
    ("analysis", "options"),
    [(lt.fit_biclusters, {}), (lt.find_biclusters, {}), (lt.fit_biclusters, {"background": "correlated"})],
    ids=["joint", "masking", "correlated"],
)
def test_twenty_up_and_twenty_down_are_one_module_and_other_biclusters_stay_apart(analysis, options):
    table = table_of((range(20), 0, 1), (range(20, 40), 0, -1), (range(40, 70), 20, -1))
    result = analysis(table, **options, **QUIET)
    modules = result.modules().reindex(range(70))
    own = modules["module"] == modules["module"].mode()[0]
    assert own[:40].sum() >= 38 and not own[40:].any()
    assert (modules["sign"][:40][own] == np.repeat([1, -1], 20)[own[:40]]).all()
    assert "mirror each other" in str(result)


@pytest.mark.parametrize(
    "blocks",
    [
        [(range(60), 0, 1)],
        [(range(55), 0, 1), (range(55, 110), 0, -1)],
        [(range(20), 0, 1), (range(20, 40), 12, 1), (range(40, 60), 24, 1)],
    ],
    ids=["two classes", "two classes and a few rows between", "four classes"],
)
def test_classes_of_patients_are_not_linked(blocks):
    result = lt.fit_biclusters(table_of(*blocks, rows=120), background="correlated", **QUIET)
    modules = result.modules()
    assert len(result) >= 2 and (modules["module"] == modules["bicluster"]).all()
    assert (modules["sign"] == 1).all() and "mirror" not in str(result)
