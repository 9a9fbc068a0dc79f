from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, logsumexp, softmax

import latentia as lt
from latentia.latent.evidence import estimating

SEEDED = {"random_seed": 1, "progressbar": False}
PAIR = [("a", "b")]


def answers(n, gaps=0.0):
    """Two classes, within which "b" mostly follows "a"."""
    rng = np.random.default_rng(0)
    state = rng.random(n) < 0.4
    table = pd.DataFrame(state[:, None] ^ (rng.random((n, 5)) < 0.15), columns=list("acdef")).astype(float)
    table["b"] = np.where(rng.random(n) < 0.7, 2 * table["a"], rng.integers(3, size=n))
    return table.mask(rng.random(table.shape) < gaps)


@pytest.fixture(scope="module")
def fit():
    return lt.fit_latent_class(answers(800, gaps=0.15), 2, dependent=PAIR, **SEEDED)


def test_complete_rows_fit_as_one_item_of_joint_levels():
    table = answers(500)
    merged = table.drop(columns=["b", "e"]).assign(a=table[["a", "b", "e"]].astype(str).agg("".join, axis=1))
    ours = lt.fit_latent_class(table, 2, dependent=[("a", "b"), ("e", "b")], **SEEDED)
    theirs = lt.fit_latent_class(merged, 2, **SEEDED)
    assert ours.dependent == (("a", "b", "e"),) and ours.tables["a", "b", "e"].shape == (2, 2, 3, 2)
    for name in (
        "log_likelihood",
        "n_parameters",
        "g_squared",
        "degrees_of_freedom",
        "identified",
        "entropy",
    ):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=1e-3)


def test_a_row_that_answers_part_of_a_set_counts_by_the_margin(fit):
    expected, total = np.zeros((2, 2, 3)), 0.0
    for row in map(dict, (zip(fit.data.columns, codes, strict=True) for codes in fit.data.codes)):
        allowed = np.outer(
            *((np.arange(n) == row[item]) | (row[item] < 0) for item, n in (("a", 2), ("b", 3)))
        )
        rest = np.prod(
            [fit.tables["class"], *(fit.tables[j][:, row[j]] for j in "cdef" if row[j] >= 0)], axis=0
        )
        joint = rest[:, None, None] * fit.tables["a", "b"] * allowed
        expected, total = expected + joint / joint.sum(), total + np.log(joint.sum())
    assert fit.log_likelihood == pytest.approx(total, abs=1e-6)
    assert fit.tables["a", "b"] == pytest.approx(
        expected / expected.sum(axis=(1, 2), keepdims=True), abs=1e-4
    )


def test_results_speak_of_the_original_items(fit, tmp_path):
    joint = fit.tables["a", "b"]
    assert fit.structure == lt.Structure({"class": 2}, dict.fromkeys("abcdef", ("class",)))
    assert fit.profiles().loc["b"].to_numpy() == pytest.approx(joint.sum(axis=1).T)
    assert fit.edges().set_index("child")["mutual information"].to_dict() == pytest.approx(
        fit.defining_items().to_dict()
    )
    assert fit.bivariate_residuals()["residual"].max() < 4 and fit.diagnose().ok
    drawn = fit.simulate(20_000, latents=True, random_seed=1)
    assert drawn.columns.tolist() == [*"acdefb", "class"]
    shares = drawn.groupby("class")[["a", "b"]].value_counts(normalize=True).sort_index()
    assert shares.to_numpy() == pytest.approx(joint.ravel(), abs=0.02)
    only_b = pd.DataFrame([dict.fromkeys("acdef", np.nan) | {"b": 2}])
    odds = fit.tables["class"] * joint[:, :, 2].sum(axis=1)
    assert fit.predict_proba(only_b).iloc[0].tolist() == pytest.approx(odds / odds.sum(), abs=0.01)
    fit.save(tmp_path / "fit.nc")
    loaded = lt.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit) and loaded.membership.equals(fit.membership) and loaded.plot().axes


def test_diagnose_names_the_remedy_and_the_criteria_prefer_it(fit):
    plain = lt.fit_latent_class(answers(800, gaps=0.15), 2, **SEEDED)
    assert "dependent=[('a', 'b')]" in lt.diagnose(plain).problems["local dependence"]
    assert lt.compare({"plain": plain, "pair": fit}, ["bic"]).ties == {"bic": ["pair"]}
    assert fit.n_parameters == plain.n_parameters + 4
    assert lt.bootstrap_test(plain, fit, 4, restarts=2, **SEEDED).null.min() > 0


def exact(codes, classes):
    """Over every class of each row and every value of each gap in the pair: the evidence, and the mean joint table."""
    ways = [
        product(range(classes), *([v] if v >= 0 else range(2) for v in row[:2]), row[2:]) for row in codes
    ]
    logs, tables = [], []
    for rows in product(*ways):
        counts = np.zeros((classes, 2, 2, 2))
        np.add.at(counts, tuple(np.transpose(rows)), 1)
        parts = [counts.sum(axis=(1, 2, 3))[None], counts.sum(axis=3).reshape(-1, 4), counts.sum(axis=(1, 2))]
        logs.append(
            sum(
                gammaln(n + 1).sum() + (gammaln(n.shape[1]) - gammaln((n + 1).sum(axis=1))).sum()
                for n in parts
            )
        )
        tables.append(
            (parts[0] + 1) / (parts[0] + 1).sum() @ ((parts[1] + 1) / (parts[1] + 1).sum(axis=1)[:, None])
        )
    return logsumexp(logs), softmax(logs) @ np.vstack(tables)


TINY = np.array([[0, 0, 0], [0, 0, 0], [1, 1, 1], [1, -1, 1], [-1, 0, 1], [1, 1, 0]])


def tiny_fit(classes):
    return lt.fit_latent_class(
        pd.DataFrame(TINY, columns=list("abc")), classes, dependent=PAIR, missing=-1, **SEEDED
    )


@pytest.mark.parametrize(("classes", "annealed"), [(1, False), (2, False), (2, True)])
def test_the_evidence_matches_enumeration(classes, annealed, monkeypatch):
    monkeypatch.setattr(estimating, "favours_distinct_rows", lambda spec: annealed)
    value, error = lt.latent_evidence(tiny_fit(classes), effort=4 if annealed else 1, **SEEDED)
    assert abs(value - exact(TINY, classes)[0]) < 3.5 * error < 0.4


def test_draws_match_enumeration_and_the_model(uncompiled_graphs):
    fit = tiny_fit(2)
    idata = fit.sample(**SEEDED)
    posterior = idata["posterior"]
    assert set(posterior.data_vars) == {"class_size", "p_a_b", "p_a", "p_b", "p_c"}
    assert posterior["a_b"].values.tolist() == ["0, 0", "0, 1", "1, 0", "1, 1"]
    overall = (posterior["class_size"] * posterior["p_a_b"]).sum("class").mean(("chain", "draw"))
    assert overall.values == pytest.approx(exact(TINY, 2)[1], abs=0.01)
    assert posterior["p_b"].values == pytest.approx(
        posterior["p_a_b"].values.reshape(4, -1, 2, 2, 2).sum(axis=3)
    )
    model, draw = fit.model, posterior.isel(chain=0, draw=0)
    assert set(model.named_vars) == {*posterior.data_vars, "y"}
    point = {
        model.rvs_to_values[rv].name: model.rvs_to_transforms[rv].forward(draw[rv.name].values).eval()
        for rv in model.free_RVs
    }
    assert model.compile_logp(jacobian=False)(point) == pytest.approx(
        idata["sample_stats"]["lp"][0, 0].item(), abs=1e-5
    )
    assert fit.plot_profiles(idata=idata).axes and fit.plot_predictive(idata, random_seed=1).axes


def test_a_set_goes_with_covariates_ordered_and_measured_items():
    table = answers(400, gaps=0.1)
    table["x"] = np.random.default_rng(1).normal(2 * table["c"].fillna(0.5))
    options = {"covariates": np.arange(400) % 2, "ordered": ["b"], **SEEDED}
    plain, pair = (lt.fit_latent_class(table, 2, dependent=own, **options) for own in (None, ("a", "b")))
    assert pair.bic < plain.bic and pair.n_parameters == plain.n_parameters + 5
    with pytest.raises(ValueError, match="items with levels"):
        lt.fit_latent_class(table, 2, dependent=[("a", "x")])


@pytest.mark.parametrize(
    ("dependent", "message"),
    [
        ([("a", "z")], "not among the items: 'z'"),
        ([("a", "a")], "two or more"),
        ("a", "two or more"),
        (True, "not among"),
    ],
)
def test_bad_sets_are_named(dependent, message):
    with pytest.raises(ValueError, match=message):
        lt.fit_latent_class(answers(20), 2, dependent=dependent)


def test_a_set_needs_one_parent_and_few_levels():
    structure = lt.Structure(
        {"X": 2, "Y": 2}, {"Y": "X"} | dict.fromkeys("abc", "X") | dict.fromkeys("def", "Y")
    )
    assert (
        lt.fit_structure(answers(200), structure, dependent=PAIR, restarts=2, **SEEDED).structure == structure
    )
    with pytest.raises(ValueError, match="same parent"):
        lt.fit_structure(answers(20), structure, dependent=[("a", "d")])
    with pytest.raises(ValueError, match="216 joint levels"):
        lt.fit_latent_class(np.arange(60).reshape(3, 20).T % 6, 2, kind="codes", dependent=[(0, 1, 2)])
