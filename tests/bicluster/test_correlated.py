"""Groups and gradients where the columns are correlated, with default settings."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import latentia as lt
from tests.correlated_simulation import CLOUDS, classes_under_gradients, one_cloud

QUIET = {"random_seed": 1, "progressbar": False}
pytestmark = pytest.mark.filterwarnings("ignore:Chains that began apart")


@pytest.fixture(scope="module")
def leukemia():
    table, diagnoses = lt.datasets.armstrong()
    logs = np.log(table.clip(lower=1))
    return logs[lt.top_variable(logs, 500)], diagnoses


@pytest.fixture(scope="module")
def classes():
    table, truth = classes_under_gradients(150, 9, 0)
    return table, truth, lt.fit_biclusters(table, **QUIET)


@pytest.mark.parametrize("analysis", [lt.fit_biclusters, lt.find_biclusters])
@pytest.mark.parametrize("kind", CLOUDS)
def test_one_cloud_has_no_groups(analysis, kind, leukemia):
    result = analysis(one_cloud(kind, 100, 0, leukemia[0].to_numpy()), **QUIET)
    assert not len(result)
    assert result.number_probability.idxmax() == 0
    assert result.number_probability.sum() == pytest.approx(1)
    assert ("only cut a gradient" in str(result)) == (analysis is lt.find_biclusters)


def test_classes_under_gradients_are_found_and_the_choice_is_recorded(classes):
    _, truth, result = classes
    assert adjusted_rand_score(truth, result.labels) > 0.95
    assert result.number_probability.idxmax() == 3
    assert result.settings["background"] == "correlated"
    assert "taken as correlated, since" in str(result)
    assert result.diagnose().ok


def test_independent_columns_keep_their_model():
    planted = lt.datasets.planted_biclusters((200, 50), [(40, 14)] * 2, random_seed=1)
    result = lt.fit_biclusters(planted.table, **QUIET)
    assert (len(result), result.settings["background"], result.number_probability) == (2, "independent", None)
    assert "taken as independent, since" in str(result)


@pytest.mark.parametrize(("shape", "size"), [((120, 40), (35, 16)), ((100, 60), (45, 25))])
def test_large_biclusters_of_codes_are_no_gradient_and_a_gradient_of_codes_is_no_bicluster(shape, size):
    for seed in range(3):
        planted = lt.datasets.planted_biclusters(shape, [size] * 2, random_seed=seed)
        assert lt.find_biclusters(planted.table, draws=100, **QUIET).number_probability is None
    rng = np.random.default_rng(0)
    codes = np.digitize(rng.normal(0, 0.5, (shape[0], 1)) + rng.normal(size=shape), [-0.5, 0.5])
    assert not len(lt.fit_biclusters(codes, **QUIET))


@pytest.mark.parametrize(
    ("rows", "columns", "correlation"), [(300, 6, 0.3), (300, 30, 0.1), (1000, 50, 0.05)]
)
def test_a_mild_correlation_makes_no_group(rows, columns, correlation):
    rng = np.random.default_rng(0)
    table = correlation**0.5 * rng.normal(size=(rows, 1)) + (1 - correlation) ** 0.5 * rng.normal(
        size=(rows, columns)
    )
    assert not len(lt.fit_biclusters(table, **QUIET))


def test_strong_gradients_do_not_hide_the_components_of_the_groups():
    rng, truth = np.random.default_rng(0), np.arange(120) % 3
    table = rng.normal(size=(120, 8)) @ rng.normal(size=(8, 60)) + rng.normal(size=(120, 60))
    table += 2.5 * (np.arange(60) // 10 == truth[:, None])
    assert adjusted_rand_score(truth, lt.fit_biclusters(table, **QUIET).labels) > 0.95


def test_words_make_no_group_of_a_gradient(classes):
    cloud = pd.DataFrame(one_cloud("uniform", 150, 1, None))
    words = cloud.apply(pd.qcut, q=3, labels=["low", "mid", "high"]).astype(str)
    assert not len(lt.fit_biclusters(words, **QUIET))
    table = pd.DataFrame(classes[0]).add_prefix("gene ").assign(site=np.resize(list("abcde"), 150))
    result = lt.fit_biclusters(table, **QUIET)
    assert adjusted_rand_score(classes[1], result.labels) > 0.95
    assert (result.predict(table) == result.labels).mean() > 0.97
    assert len(result.markers())


def test_sensitivity_varies_the_seed(classes):
    study = lt.sensitivity(classes[0], lt.fit_biclusters, chains=2, **QUIET)
    assert study.table.loc["random_seed", "row_agreement"].min() > 0.95


def test_stated_probabilities_are_about_the_share_that_is_right():
    stated, right = [], []
    for seed in range(4):
        table, truth = classes_under_gradients(300, 4, seed)
        chances = lt.fit_biclusters(table, 3, **QUIET).membership.to_numpy()
        likeliest = chances.argmax(axis=1)
        stated += [*chances.max(axis=1)]
        right += [*(pd.crosstab(likeliest, truth).idxmax(axis=1)[likeliest] == truth)]
    assert np.mean(right) > 0.9
    assert np.mean(stated) == pytest.approx(np.mean(right), abs=0.03)


def test_each_group_has_the_columns_that_it_shifts():
    rng, truth = np.random.default_rng(0), np.arange(120) % 4
    shifts = 2.5 * (np.arange(200) // 30 == truth[:, None])
    table = shifts + rng.normal(size=(120, 2)) @ rng.normal(0, 0.6, (2, 200)) + rng.normal(size=(120, 200))
    result = lt.fit_biclusters(table, **QUIET)
    assert len(result) == 4
    for found in result:
        own = set(np.flatnonzero(shifts[found.rows[0]]))
        assert len(own & set(found.columns)) / len(own | set(found.columns)) > 0.85
        assert found.pattern["mean"].to_numpy() == pytest.approx(
            table[found.rows][:, found.columns].mean(axis=0)
        )


def test_one_bicluster_is_the_smaller_side_and_a_plain_group_has_no_columns():
    rng, truth = np.random.default_rng(0), np.digitize(np.arange(150), [30, 60]) + 1
    shifts = 3.0 * (np.arange(100) // 30 + 1 == truth[:, None]) * (truth < 3)[:, None]
    table = shifts + rng.normal(size=(150, 1)) * rng.normal(0, 0.7, 100) + rng.normal(size=(150, 100))
    assert lt.fit_biclusters(table[30:], 1, **QUIET)[0].rows.tolist() == list(range(30))
    assert ((lt.fit_biclusters(table, 2, **QUIET).labels < 0) == (truth == 3)).all()
    every = lt.fit_biclusters(table, **QUIET)
    assert every.columns_.sum(axis=1).tolist() == pytest.approx([0, 30, 30], abs=2)
    assert every.plot().axes and every.plot_fingerprints().axes


def test_the_leukemias_are_found_even_with_one_row_unlogged(leukemia):
    logs, diagnoses = leukemia
    assert adjusted_rand_score(diagnoses, lt.fit_biclusters(logs, **QUIET).labels) >= 0.85
    spoiled = logs.copy()
    spoiled.iloc[5] = np.exp(logs.iloc[5])
    result = lt.fit_biclusters(spoiled, **QUIET)
    assert adjusted_rand_score(diagnoses, result.labels) >= 0.85
    assert result.labels.iloc[5] == -1
    assert f"in no group: {logs.index[5]!r}" in str(result)


def test_masking_reports_distinct_groups_and_leaves_one_as_background(classes):
    table, truth, _ = classes
    found = lt.find_biclusters(table, **QUIET)
    assert len(found)
    for bicluster in found:
        own = truth == np.bincount(truth[bicluster.rows]).argmax()
        assert ((bicluster.row_probability > 0.5) == own).mean() > 0.97
    assert (found.labels < 0).sum() >= np.bincount(truth).min() - 3
    assert (found.predict(table) == found.labels).mean() > 0.97


def test_the_paper_s_backgrounds_are_not_tested(leukemia):
    cloud = one_cloud("uniform", 100, 0, None)
    assert len(lt.find_biclusters(cloud, background="totals", max_biclusters=1, **QUIET)) == 1
    assert len(lt.fit_biclusters(cloud, 1, background="independent", **QUIET)) == 1


def test_missing_cells_make_no_group_and_hide_none(classes):
    table, truth, _ = classes
    gaps = np.random.default_rng(0).random(table.shape) < 0.2
    gaps[:60, :150] = gaps[7, 3:] = True
    labels = lt.fit_biclusters(np.where(gaps, np.nan, table), **QUIET).labels
    assert adjusted_rand_score(np.delete(truth, 7), labels.drop(7)) > 0.9
    assert labels[7] == -1
    assert not len(
        lt.fit_biclusters(np.where(gaps[:, :300], np.nan, one_cloud("uniform", 150, 1, None)), **QUIET)
    )


def test_a_sparse_table_gives_what_the_dense_one_does(classes):
    table = classes[0] * (np.abs(classes[0]) > 1)
    dense, thin = (lt.fit_biclusters(form, **QUIET) for form in (table, sparse.csr_array(table)))
    assert len(dense) == 3
    pd.testing.assert_frame_equal(dense.membership, thin.membership)


def test_a_batch_is_a_group_until_it_is_a_covariate(classes):
    table, truth, _ = classes
    rng = np.random.default_rng(2)
    batch = pd.DataFrame({"batch": rng.choice(["a", "b"], len(table))})
    shifted = table + (batch == "a").to_numpy() * rng.normal(0, 1.5, table.shape[1])
    assert adjusted_rand_score(truth, lt.fit_biclusters(shifted, **QUIET).labels) < 0.7
    fit = lt.fit_biclusters(shifted[:110], covariates=batch[:110], **QUIET)
    new = fit.predict(shifted[110:], covariates=batch[110:].reset_index(drop=True))
    assert adjusted_rand_score(truth, [*fit.labels, *new]) > 0.9
    with pytest.raises(ValueError, match="pass covariates="):
        fit.predict(shifted[110:])
    study = lt.cross_validate(
        pd.DataFrame(shifted), lt.fit_biclusters, truth, folds=3, covariates=batch, **QUIET
    )
    assert (study.rows["label"] == study.rows["predicted"]).mean() > 0.9


@pytest.mark.parametrize("analysis", [lt.fit_biclusters, lt.find_biclusters])
def test_a_query_gives_the_group_around_it(analysis, classes):
    table, truth, _ = classes
    (found,) = analysis(table, query=np.flatnonzero(truth == 1)[:4], **QUIET)
    assert ((found.row_probability > 0.5) == (truth == 1)).mean() > 0.97
    assert not len(analysis(one_cloud("skewed", 100, 0, None), query=[0, 1, 2], **QUIET))


def test_a_row_of_an_unseen_group_is_in_none():
    table, truth = classes_under_gradients(240, 20, 1)
    train = (truth < 2) & (np.arange(240) < 180)
    fit = lt.fit_biclusters(table[train], **QUIET)
    new, own = fit.predict(table[~train]).to_numpy(), truth[~train]
    assert (new[own == 2] == -1).mean() > 0.9
    assert adjusted_rand_score(own[own < 2], new[own < 2]) > 0.9


def test_there_may_be_more_groups_than_the_independent_model_holds():
    rng, truth = np.random.default_rng(0), np.arange(1400) % 70
    table = rng.normal(0, 2, (70, 40))[truth] + rng.normal(size=(1400, 1)) + rng.normal(size=(1400, 40))
    assert adjusted_rand_score(truth, lt.fit_biclusters(table, 70, chains=2, **QUIET).labels) > 0.95


def test_the_order_of_the_rows_and_the_number_of_cores_change_nothing(classes):
    table, _, result = classes
    order = np.random.default_rng(0).permutation(len(table))
    again = lt.fit_biclusters(pd.DataFrame(table).iloc[order], cores=1, **QUIET)
    pd.testing.assert_frame_equal(again.membership.sort_index(), result.membership)


@pytest.mark.usefixtures("uncompiled_graphs")
def test_the_model_gives_the_draws_their_log_density_and_samples_on(classes):
    result = classes[2]
    point = {name: result.idata["posterior"][name].values[0, -1] for name in ("classes", "scales")}
    assert result.model.compile_logp()(point) == pytest.approx(
        result.idata["sample_stats"]["lp"].values[0, -1]
    )
    more = result.sample(20, random_seed=1, quiet=True)["posterior"]["groups"].values[:, -1]
    assert (more == result.labels.to_numpy()).mean() > 0.97


def test_every_plot_draws_and_the_predictive_check_fits(classes):
    from latentia.bicluster.figures import row_likeness

    table, _, result = classes
    names = (
        "plot",
        "plot_membership",
        "plot_fingerprints",
        "plot_trace",
        "plot_label_means",
        "plot_predictive",
    )
    assert all(getattr(result, name)().axes for name in names) and result.plot_scores(table).axes
    observed, replicates = row_likeness(result[0], 200, np.random.default_rng(0))
    assert (np.abs(observed - replicates.mean(axis=0)) < 3 * replicates.std(axis=0)).mean() > 0.9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"background": "correlated", "overlap": True}, "describe independent columns"),
        ({"background": "independent", "covariates": np.arange(150.0)}, "Only background='correlated'"),
        ({"covariates": pd.DataFrame({"batch": ["a"] * 149 + ["b"]})}, "single out the rows 149"),
    ],
)
def test_arguments_that_cannot_work_are_named(options, cause, classes):
    with pytest.raises(ValueError, match=cause):
        lt.fit_biclusters(classes[0], **options, **QUIET)


def test_groups_have_no_evidence_to_compare(classes):
    with pytest.raises(ValueError, match="number_probability"):
        lt.compare({"a": classes[2], "b": classes[2]}, progressbar=False)


def test_depth_alone_makes_no_group_in_counts():
    rng = np.random.default_rng(0)
    counts = rng.poisson(
        rng.choice([1.0, 5.0], (200, 1)) * rng.lognormal(0, 0.3, (200, 1)) * rng.lognormal(0, 1, 300)
    )
    assert not len(lt.fit_biclusters(counts, **QUIET)) and not len(lt.find_biclusters(counts, **QUIET))


@pytest.mark.parametrize(("mean", "fractions"), [(0.4, 0), (20, 0.4)])
def test_depth_makes_no_group_in_low_counts_or_in_estimated_ones(mean, fractions):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.repeat([1, 3], 50)[:, None] * mean * rng.lognormal(0, 0.4, 200))
    result = lt.fit_biclusters(
        counts + rng.random(counts.shape) * (rng.random(counts.shape) < fractions), **QUIET
    )
    assert not len(result) and "at one depth" in str(result)


def test_a_fit_to_counts_refuses_logs():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(0, 0.5, (60, 1)) * rng.lognormal(2, 1, (2, 60)).repeat(30, axis=0))
    result = lt.fit_biclusters(counts, 2, **QUIET)
    with pytest.raises(ValueError, match="took raw counts"):
        result.predict(lt.normalize_counts(counts))


def test_cell_lines_are_told_apart_from_raw_counts(shared_data):
    counts = pd.read_csv(shared_data / "subtypes/cell_lines.csv.gz", index_col=0)
    lines = pd.read_csv(shared_data / "subtypes/cell_lines_labels.csv")["type"]
    assert adjusted_rand_score(lines, lt.fit_biclusters(counts, **QUIET).labels) >= 0.98


@pytest.mark.parametrize("columns", [4, 12, 40])
@pytest.mark.parametrize("shape", [5, 1e6], ids=["overdispersed", "Poisson"])
def test_depth_makes_no_group_in_a_few_columns(columns, shape):
    rng = np.random.default_rng(0)
    means = np.repeat([1, 4], 40)[:, None] * rng.lognormal(4, 0.7, columns)
    assert not len(lt.fit_biclusters(rng.poisson(rng.gamma(shape, means / shape)), chains=2, **QUIET))


def test_groups_that_the_data_do_not_settle_come_with_a_warning(shared_data):
    table = np.log(pd.read_csv(shared_data / "expression/golub.csv.gz", index_col=0).clip(100, 16000))
    with pytest.warns(UserWarning, match="do not settle these groups"):
        result = lt.fit_biclusters(table, chains=2, **QUIET)
    assert "Warning: The data do not settle" in str(result)


def test_a_lopsided_draw_does_not_swallow_the_groups():
    from latentia.bicluster.correlated.grouping import adjusted_rand_index, numbered_alike, shares

    rng, lopsided = np.random.default_rng(0), (np.arange(40) < 1).astype(int)
    halves = [(np.arange(40) + rng.normal(0, 20, 40) > 26).astype(int) for _ in range(30)]
    assert shares(numbered_alike([lopsided, *halves], 2)).argmax(axis=0).any()
    assert adjusted_rand_index(*halves[:2]) == pytest.approx(adjusted_rand_score(*halves[:2]))
