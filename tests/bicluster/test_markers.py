"""Markers against direct calculations, for every kind of result."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import latentia as lt

QUIET = {"random_seed": 1, "progressbar": False, "starts": 32}
pytestmark = pytest.mark.filterwarnings("ignore:Chains that began apart")


def shifted(gaps=0.05):
    """Rows 0-29 are high in g0-g9 and low in g10-g19; rows 30-59 are high in g20-g39."""
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(150, 60))
    cells[:30, :10] += 3
    cells[:30, 10:20] -= 3
    cells[30:60, 20:40] += 3
    cells[rng.random(cells.shape) < gaps] = np.nan
    return pd.DataFrame(1e6 + 5 * cells).rename(index="s{}".format, columns="g{}".format)


def assert_direct(result, table, level=0.95):
    markers = result.markers(level=level)
    assert len(result)
    for number, found in enumerate(result):
        own = markers[markers["bicluster"] == number].set_index("column")
        assert set(own.index) == set(found.columns)
        if own.empty:
            continue
        inside, outside = table.loc[found.rows, own.index], table.drop(found.rows)[own.index]
        welch = stats.ttest_ind(inside, outside, equal_var=False, nan_policy="omit")
        direct = [inside.mean() - outside.mean(), *welch.confidence_interval(level)]
        assert pytest.approx(np.array(direct), abs=1e-7) == own[["effect", "low", "high"]].to_numpy().T
        assert ((own["direction"] == "up") == (direct[0] > 0)).all()
        assert own["probability"].tolist() == found.column_probability[own.index].tolist()
        strength = table[own.index].corrwith(found.row_probability > 0.5).abs()
        assert (np.diff(strength) < 1e-9).all()


@pytest.mark.parametrize("analysis", [lt.fit_biclusters, lt.find_biclusters])
@pytest.mark.parametrize(
    "options",
    [{"likelihood": "normal"}, {"likelihood": "categorical"}, {"background": "correlated"}],
    ids=str,
)
def test_effects_match_a_direct_calculation_after_loading_too(analysis, options, tmp_path):
    result = analysis(table := shifted(), **options, **QUIET)
    assert_direct(result, table, 0.9)
    result.save(tmp_path / "result.nc")
    pd.testing.assert_frame_equal(lt.load(tmp_path / "result.nc").markers(), result.markers())
    assert len(result.markers(all_columns=True)) == 60 * len(result)


def test_a_result_without_its_measurements_asks_for_the_table():
    result = lt.fit_biclusters(table := shifted(), **QUIET)
    old = replace(result, measurements=None)
    with pytest.raises(ValueError, match="Pass the table that was fitted"):
        old.markers()
    pd.testing.assert_frame_equal(old.markers(table.iloc[::-1, ::-1]), result.markers())
    with pytest.raises(ValueError, match="lacks rows that were fitted: 's0'"):
        old.markers(table[1:])
    with pytest.raises(ValueError, match="between 0 and 1"):
        result.markers(level=95)


def test_codes_keep_their_own_units_and_categories_give_shares():
    codes = lt.datasets.planted_biclusters((120, 24), [(40, 12)], random_seed=1).table
    assert_direct(lt.find_biclusters(10 * codes + 10, **QUIET), 10 * codes + 10)
    words = codes.map(["no", "maybe", "yes"].__getitem__)
    result = lt.find_biclusters(words, **QUIET)
    markers = result.markers()
    assert len(markers) >= 10
    for marker in markers.itertuples():
        shares = pd.crosstab(words[marker.column], result.rows_[marker.bicluster], normalize="columns")
        rise = shares[True] - shares[False]
        assert (marker.category, marker.effect) == (rise.idxmax(), pytest.approx(rise.max()))
        assert 0 < marker.low < marker.effect < marker.high <= 1


def test_sparse_counts_give_effects_in_logs_at_one_depth(tmp_path):
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 1, 200) * np.where((np.arange(120) < 40)[:, None] & (np.arange(200) < 30), 6, 1)
    counts = rng.poisson(rates * rng.lognormal(0, 0.4, (120, 1)))
    lt.fit_biclusters(sparse.csr_matrix(counts), **QUIET).save(tmp_path / "result.nc")
    result = lt.load(tmp_path / "result.nc")
    assert sparse.issparse(result.measurements)
    assert_direct(result, pd.DataFrame(lt.normalize_counts(counts)))


def test_effects_are_net_of_covariates():
    table, rng = shifted(), np.random.default_rng(1)
    batch = pd.Series(rng.random(150) < np.where(np.arange(150) < 30, 0.7, 0.4), table.index, name="batch")
    table += np.outer(batch, rng.normal(0, 10, 60))
    result = lt.fit_biclusters(table, covariates=batch, **QUIET)
    terms = pd.concat([batch, pd.get_dummies(result.labels)], axis=1).astype(float)
    slopes = [np.linalg.lstsq(terms[own.notna()], own.dropna())[0][0] for _, own in table.items()]
    assert_direct(result, table - np.outer(batch, slopes))


def test_a_row_on_another_scale_moves_no_effect():
    table = shifted() - 1e6
    table.iloc[100] *= 1e4
    result = lt.fit_biclusters(table, background="correlated", **QUIET)
    assert result.markers()["effect"].abs().max() < 25


def test_no_bicluster_has_no_markers():
    markers = lt.fit_biclusters(shifted()[60:], **QUIET).markers()
    assert markers.empty and {"bicluster", "column", "effect", "low", "high"} <= set(markers)


def test_another_table_than_the_fitted_one_is_refused_but_a_rounded_one_is_not():
    result = lt.fit_biclusters(table := shifted() - 1e6, **QUIET)
    swapped = table.rename(index={"s0": "s99", "s99": "s0"})
    for other in swapped, 2 * table, table.fillna(0):
        for method in result.markers, result.plot:
            with pytest.raises(ValueError, match="not the table that was fitted"):
                method(table=other)
    pd.testing.assert_frame_equal(result.markers(table.astype("float32")), result.markers(), atol=1e-4)
