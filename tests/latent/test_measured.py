"""Normal and count items: likelihoods against SciPy, published maxima, and what users see of them."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latentia as lt

QUIET = {"progressbar": False, "random_seed": 0}
KIND = {"n": "counts"}
PARENTS = {
    "B": ["A"],
    "x": ["A"],
    "y": ["A"],
    "z": ["A"],
    "c": ["A"],
    "w": ["A", "B"],
    "n": ["B"],
    "o": ["B"],
}
LOOP = lt.Structure({"A": 2, "B": 2}, PARENTS)


def mixed_table(n=300, seed=0, gaps=0.15):
    rng = np.random.default_rng(seed)
    a = rng.integers(2, size=n)
    b, shared = np.where(rng.random(n) < 0.75, a, 1 - a), rng.normal(size=n)
    table = pd.DataFrame(
        {
            "x": 1000 + 50 * (3 * a + shared + rng.normal(size=n)),
            "y": -3 * a + shared + rng.normal(size=n),
            "z": (2 * a + (1 + a) * rng.normal(size=n)) / 1000,
            "c": rng.binomial(1, 0.2 + 0.6 * a),
            "w": 3 * a + 6 * b + rng.normal(size=n),
            "n": rng.negative_binomial(4, 4 / (4 + np.where(b, 200, 3))),
            "o": rng.binomial(3, 0.2 + 0.6 * b),
        }
    )
    return table.mask(rng.random(table.shape) < gaps)


def brute_force(fit, table):
    tables, matrices, total = fit.tables, fit.covariances("A"), np.zeros(len(table))
    for a, b in product(range(2), repeat=2):
        means, (mean, dispersion) = np.array([tables[item][a, 0] for item in "xyz"]), tables["n"][b]
        sds = np.sqrt(np.diag(matrices.loc[a]))
        correlations = matrices.loc[a].to_numpy() / np.outer(sds, sds)
        for line, row in enumerate(table.itertuples()):
            z = (np.array([row.x, row.y, row.z]) - means) / sds
            p, seen = tables["A"][a] * tables["B"][a, b], ~np.isnan(z)
            if seen.any():
                p *= (
                    stats.multivariate_normal.pdf(z[seen], cov=correlations[seen][:, seen]) / sds[seen].prod()
                )
            p *= 1 if np.isnan(row.c) else tables["c"][a, int(row.c)]
            p *= 1 if np.isnan(row.o) else tables["o"][b, int(row.o)]
            p *= 1 if np.isnan(row.w) else stats.norm.pdf(row.w, *tables["w"][a, b])
            p *= (
                1 if np.isnan(row.n) else stats.nbinom.pmf(row.n, 1 / dispersion, 1 / (1 + dispersion * mean))
            )
            total[line] += p
    return np.log(total)


@pytest.fixture(scope="module", params=["diagonal", "tied", "full"])
def fit(request):
    return lt.fit_structure(mixed_table(), LOOP, kind=KIND, ordered=["o"], covariance=request.param, **QUIET)


def test_likelihood_equals_brute_force(fit):
    expected = brute_force(fit, mixed_table())
    assert np.allclose(fit.network.infer(fit.data.cells).log_prob, expected)
    assert fit.log_likelihood == pytest.approx(expected.sum())
    normals = {"diagonal": 12 + 8, "tied": 6 + 6 + 4 + 1, "full": 18 + 8}[fit.covariance]
    assert fit.n_parameters == 3 + 2 + 4 + 4 + normals


def test_gradient_equals_finite_differences(fit):
    engine, parameters = fit.network.bind(fit.data.cells)
    steps = engine.program.measured.steps
    sources = np.arange(len(steps))  # A tied covariance moves in all configurations at once.
    for leaf, own in zip(engine.leaves, engine.split(sources)[len(engine.plan.states) :], strict=True):
        if getattr(leaf.family, "is_tied", False):
            own[..., 1:] = own.reshape(-1, own.shape[-1])[0, 1:]
    parameters = parameters + 0.1 * steps * np.random.default_rng(0).normal(size=len(steps))[sources]
    gradient = engine.expected_counts(parameters)[1]
    for entry in np.unique(sources[steps > 0]):
        h = 1e-5 * steps * (sources == entry)
        slope = (engine.expected_counts(parameters + h)[0] - engine.expected_counts(parameters - h)[0]) / 2e-5
        assert slope == pytest.approx(gradient @ h / 1e-5, abs=1e-3, rel=1e-5)


@pytest.mark.parametrize("items", [1, 4, 5])
def test_a_tied_covariance_on_complete_rows_climbs_as_the_textbook_step_does(items):
    rng = np.random.default_rng(items)
    values = rng.normal(size=(700, items)) @ rng.normal(size=(items, items)) + 4 * rng.integers(
        3, size=(700, 1)
    )
    fit = lt.fit_latent_class(values, 3, covariance="tied", restarts=2, random_seed=0)
    engine, parameters = fit.network.bind(fit.data.cells)
    parameters = parameters + engine.noise_units * rng.normal(size=len(parameters)) * (
        engine.program.measured.steps > 0
    )
    shares = engine.infer(parameters, [0]).latents[0]
    means = shares @ values / shares.sum(axis=1, keepdims=True)
    pooled = (
        sum((values - mean).T * own @ (values - mean) for mean, own in zip(means, shares, strict=True)) / 700
    )
    tables = engine.tables(parameters + engine.ascent(parameters)[2])[1:]
    for j, (table, line) in enumerate(zip(tables, np.linalg.cholesky(pooled), strict=True)):
        np.testing.assert_allclose(table, [[mean[j], line[j], *line[:j]] for mean in means], atol=1e-8)


def test_em_ends_where_the_gradient_vanishes(fit):
    engine, parameters = fit.network.bind(fit.data.cells)
    scores = engine.split(engine.expected_counts(parameters)[1] * engine.program.measured.steps)
    for family, own in zip(fit.spec.families, scores, strict=True):
        assert np.abs(family.free_scores(own.reshape(1, -1, own.shape[-1]))).max() < 0.01


def test_simulated_rows_follow_the_profiles_and_covariances(fit):
    rows = fit.simulate(100_000, latents=True, random_seed=0)
    profiles, groups = fit.profiles("A"), rows.groupby("A")
    for item in "xyzwn":
        sds = profiles.loc[item, "sd"]
        assert np.allclose(groups[item].mean() / sds, profiles.loc[item, "mean"] / sds, atol=0.03)
        assert np.allclose(groups[item].std(), sds, rtol=0.03)
    matrix = fit.covariances("A").loc[0]
    correlation = matrix.loc["x", "y"] / np.sqrt(matrix.loc["x", "x"] * matrix.loc["y", "y"])
    assert groups.get_group(0)[["x", "y"]].corr().iloc[0, 1] == pytest.approx(correlation, abs=0.02)


def test_a_saved_fit_predicts_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded, new = lt.load(tmp_path / "fit.nc"), mixed_table(20, seed=1)
    assert (loaded.covariance, loaded.bic) == (fit.covariance, fit.bic)
    assert loaded.log_prob(new).equals(fit.log_prob(new[new.columns[::-1]]))
    assert str(loaded.summary()) == str(fit.summary())


def test_diagnose_finds_a_correlation_only_where_the_model_lacks_it(fit):
    assert ("local dependence" in fit.diagnose().problems) <= (fit.covariance == "diagonal")
    pairs = {frozenset(pair) for pair in fit.bivariate_residuals()[["first", "second"]].to_numpy()}
    assert (frozenset("xy") in pairs) == (fit.covariance == "diagonal")


def test_each_measured_item_is_plotted_in_its_own_units(fit):
    panels = {axes.get_title(): axes for axes in fit.plot_profiles().axes}
    assert [line.get_ydata()[0] for line in panels["x"].lines] == pytest.approx(
        fit.profiles().loc["x", "mean"].tolist()
    )


MAXIMA = {"penguins": (-5344.02, -5190.15, -5150.69), "diabetes": (-3046.47, -3116.76, -2936.74)}


def measurements(shared_data, name):
    table = pd.read_csv(shared_data / "surveys" / f"{name}.csv.gz")
    numbers = table.select_dtypes("number").drop(columns="year", errors="ignore").dropna()
    return numbers, table.loc[numbers.index]


@pytest.mark.parametrize("name", MAXIMA)
def test_every_seed_reaches_the_maxima_of_scikit_learn(shared_data, name):
    table = measurements(shared_data, name)[0]
    for (covariance, best), seed in product(
        zip(("diagonal", "tied", "full"), MAXIMA[name], strict=True), range(10)
    ):
        fit = lt.fit_latent_class(table, 3, covariance=covariance, random_seed=seed, progressbar=False)
        assert fit.log_likelihood > best - 0.01, (covariance, seed)
        assert "degenerate class" not in fit.diagnose().problems


def test_seeds_agree_where_few_starts_find_a_small_outlying_class(shared_data):
    table = measurements(shared_data, "diabetes")[0]
    fits = [lt.fit_latent_class(table, 3, covariance="tied", random_seed=seed) for seed in range(10)]
    assert np.ptp([fit.log_likelihood for fit in fits]) < 0.01


def test_the_default_finds_the_penguins_species(shared_data):
    table, whole = measurements(shared_data, "penguins")
    fit = lt.fit_latent_class(table, 3, **QUIET)
    assert fit.covariance == "tied"
    assert pd.crosstab(fit.labels, whole["species"]).max(axis=1).sum() >= 337


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_a_variance_does_not_collapse_onto_tied_values(covariance):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["x", "y"])
    table.loc[:100, "x"] = 0.0
    fit = lt.fit_latent_class(table, 2, covariance=covariance, **QUIET)
    assert fit.profiles().loc["x", "sd"].min() > 0.15
    assert "degenerate class" in fit.diagnose().problems


def test_noise_has_one_class():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("xyz")).assign(
        n=rng.negative_binomial(2, 0.2, 300)
    )
    fits = [lt.fit_latent_class(table, classes, kind=KIND, **QUIET) for classes in (1, 2, 3)]
    assert np.argmin([fit.bic for fit in fits]) == 0
    assert fits[0].covariance == "diagonal"
    assert fits[0].diagnose().ok
    assert fits[0].tables["n"][0] == pytest.approx([table["n"].mean(), 0.5], rel=0.2)


def test_weights_and_covariates_work_as_with_levels():
    table = mixed_table(100, gaps=0.05).assign(age=np.arange(100) % 7)
    counts, options = (
        1 + np.arange(100) % 2,
        {"kind": KIND, "covariance": "tied", "covariates": ["age"], **QUIET},
    )
    weighted = lt.fit_latent_class(table, 2, weights=counts, **options)
    repeated = lt.fit_latent_class(table.loc[table.index.repeat(counts)].reset_index(drop=True), 2, **options)
    assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood)


def test_a_long_table_gets_the_maximum_of_all_its_rows():
    table = mixed_table(25_000)[["x", "y", "z"]]
    fit = lt.fit_latent_class(table, 2, covariance="full", **QUIET)
    engine, parameters = fit.network.bind(fit.data.cells)
    value, gradient = engine.expected_counts(parameters)
    assert value == pytest.approx(fit.log_likelihood)
    assert np.abs(gradient * engine.program.measured.steps).max() < 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": {"y": "counts"}}, "counts are whole numbers"),
        ({"covariance": "spherical"}, "covariance must be"),
        ({"covariance": "full", "levels": 3}, "no normal item"),
        ({"covariance": "full", "classes": 60}, "needs at least"),
        ({"ordered": ["x"]}, "levels=3"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        lt.fit_latent_class(mixed_table(), **options)


def test_the_studies_take_measurements_and_counts():
    table = mixed_table(150)[["x", "y", "n", "c"]]
    one, two = (lt.fit_latent_class(table, k, kind=KIND, covariance="tied", **QUIET) for k in (1, 2))
    assert lt.bootstrap_test(one, two, 9, restarts=2, **QUIET).p_value == 0.1
    study = lt.cross_validate(table, lt.fit_latent_class, classes=1, kind=KIND, covariance="tied", **QUIET)
    assert 0 < one.log_likelihood - study.log_prob < 2 * one.n_parameters


def test_fits_to_bins_and_to_values_are_not_compared():
    fits = [
        lt.fit_latent_class(mixed_table()[["x", "y", "z"]], 2, levels=levels, **QUIET) for levels in (None, 5)
    ]
    with pytest.raises(ValueError, match="different kinds"):
        lt.compare(fits, ["bic"])


@pytest.mark.parametrize("sd", [1, 2])
def test_rounding_makes_no_class(sd):
    table = (np.random.default_rng(1).normal(size=(2000, 3)) * sd).round() / 2 + 0.25
    assert lt.compare_classes(table, 3, ["bic"], random_seed=1, progressbar=False).best == {"bic": 1}
