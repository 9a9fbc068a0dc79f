"""Chains are started in different numberings, or a draw is renumbered by hand, and must come out alike."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy.special import softmax

import latentia as lt

pytestmark = pytest.mark.usefixtures("uncompiled_graphs")
QUIET = {"cores": 1, "random_seed": 1, "compute_convergence_checks": False, "quiet": True}
ITEMS = tuple("abcde")
RNG = np.random.default_rng(0)
AGE, SCHOOL = RNG.normal(size=150), RNG.integers(6, size=150)


def classes(k):
    return lt.Structure({"class": k}, dict.fromkeys(ITEMS, "class"))


def profiles(k):
    return softmax(2.5 * np.eye(k), axis=1) * np.ones((len(ITEMS), 1, 1))


def answers(k, states=None):
    rng = np.random.default_rng(k)
    states = rng.integers(k, size=len(AGE)) if states is None else states
    return pd.DataFrame({item: rng.multinomial(1, profiles(k)[0, states]).argmax(axis=1) for item in ITEMS})


def assert_undone(model, kept, switched):
    """Two chains hold the same draws, which `switched` numbers otherwise."""
    draws = {name: np.array([[kept[name]] * 3, [switched[name]] * 3]) for name in kept}
    idata = az.from_dict({"posterior": draws})
    posterior = lt.relabel(idata, model)["posterior"]
    for name, value in kept.items():
        assert posterior[name].to_numpy() == pytest.approx(np.broadcast_to(value, draws[name].shape)), name
        assert np.array_equal(idata["posterior"][name][1, 0], switched[name])


def test_effects_against_a_reference_class_follow_it():
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, 3, shape=(2, 2))
        logits = pt.concatenate([np.zeros((len(AGE), 1)), effects[0] + AGE[:, None] * effects[1]], axis=1)
        shares = pt.special.softmax(logits, axis=1)
        pm.Deterministic("first", shares[0])
        tables = {"class": shares, ITEMS: pm.Dirichlet("profiles", np.ones((5, 3, 3)))}
        lt.LatentStructure("y", classes(3), tables, observed=answers(3))

    def numbered(order):
        whole = np.array([[0, 0.3, -0.4], [0, 0.9, 0.2]])[:, order]
        first = softmax(whole[0] + AGE[0] * whole[1])
        return {"effects": whole[:, 1:] - whole[:, :1], "profiles": profiles(3)[:, order], "first": first}

    assert_undone(model, numbered([0, 1, 2]), numbered([2, 0, 1]))


@pytest.mark.parametrize("centred", [True, False])
def test_the_log_odds_of_a_multilevel_model_change_sign_and_their_scale_does_not(centred):
    with pm.Model() as model:
        mean, scale, _ = pm.Normal("mean"), pm.HalfNormal("scale"), pm.Normal("other", shape=2)
        school = pm.Normal("school", *(mean, scale) * centred, shape=6)
        share = pm.math.sigmoid((school if centred else mean + scale * school)[SCHOOL])
        yes = pm.Beta("yes", 1, 1, shape=(5, 2))
        tables = {"class": pt.stack([1 - share, share], axis=1), ITEMS: pt.stack([1 - yes, yes], axis=-1)}
        lt.LatentStructure("y", classes(2), tables, observed=answers(2))
    same = {"scale": 0.7, "other": np.array([1.0, 2.0])}
    kept = same | {"mean": 0.4, "school": np.linspace(-1, 2, 6), "yes": profiles(2)[..., 1]}
    assert_undone(model, kept, same | {"mean": -0.4, "school": -kept["school"], "yes": kept["yes"][:, ::-1]})


@pytest.mark.parametrize("declared", [True, False])
def test_waves_that_share_a_table_are_renumbered_together(declared):
    waves = [f"T{wave}" for wave in range(5)]
    parents = dict(zip(waves[1:], waves, strict=False)) | dict(zip(ITEMS, waves, strict=True))
    structure = lt.Structure(dict.fromkeys(waves, 3), parents, [waves[1:], ITEMS] * declared)
    with pm.Model() as model:
        move, answer = (pm.Dirichlet(name, np.ones((3, 3))) for name in ("move", "answer"))
        tables = dict.fromkeys(waves[1:2] if declared else waves[1:], move)
        tables |= dict.fromkeys(ITEMS[:1] if declared else ITEMS, answer)
        lt.LatentStructure(
            "y", structure, tables | {"T0": pm.Dirichlet("start", np.ones(3))}, observed=answers(3)
        )

    def numbered(order, seed):
        noise = np.random.default_rng(seed).normal(0, 0.2, (7, 3))
        start, move, answer = np.split(softmax(noise + 2 * np.eye(3)[[0, 0, 1, 2, 0, 1, 2]], axis=1), [1, 4])
        return {"start": start[0, order], "move": move[np.ix_(order, order)], "answer": answer[order]}

    points = [[numbered(order, seed) for seed in range(3)] for order in ([0, 1, 2], [1, 2, 0])]
    draws = {name: np.array([[point[name] for point in chain] for chain in points]) for name in points[0][0]}
    for name, values in lt.relabel(az.from_dict({"posterior": draws}), model)["posterior"].items():
        assert values[1].to_numpy() == pytest.approx(draws[name][0])


def test_an_outcome_follows_the_states():
    truth = np.arange(len(AGE)) % 3
    with pm.Model() as model:
        states = lt.LatentStates("states", classes(3), n=len(AGE))
        lt.LatentItems("y", states, classes(3), observed=answers(3, truth))
        pm.Normal("income", pm.Normal("mean", 0, 5, shape=3)[states[:, 0]], observed=truth + AGE)
    kept = {"states": truth[:, None].astype("int16"), "mean": np.arange(3.0)}
    assert_undone(model, kept, {"states": (kept["states"] + 1) % 3, "mean": np.array([2.0, 0, 1])})


def test_biclusters_are_started_at_a_fit_and_renumbered():
    planted = lt.datasets.planted_biclusters((150, 60), [(45, 24)] * 2, random_seed=1)
    found = lt.fit_biclusters(planted.table, 2, random_seed=1)
    with pm.Model() as model:
        rows, columns = lt.Labels("rows", shape=(2, 150)), lt.Labels("columns", shape=(2, 60))
        lt.Biclusters("x", rows, columns, observed=found.data.codes)
        start = lt.start_at(found)
        starts = [start, {name: labels[::-1] for name, labels in start.items()}]
        idata = pm.sample(100, tune=0, chains=2, initvals=starts, **QUIET)
    assert (start["rows"] == (found.membership.T > 0.5)).all(axis=None)
    assert "switched labels" in lt.diagnose(idata).problems
    assert "switched labels" not in lt.diagnose(lt.relabel(idata, model)).problems
    means = lt.relabel(idata, model)["posterior"]["columns"].mean("draw")
    assert float(abs(means[0] - means[1]).max()) < 0.3


def test_a_prior_that_tells_the_states_apart_is_not_overruled():
    with pm.Model() as model:
        tables = {
            "class": pm.Dirichlet("sizes", np.ones(2)),
            ITEMS: pm.Dirichlet("profiles", 9 * profiles(2)),
        }
        lt.LatentStructure("y", classes(2), tables, observed=answers(2))
    draws = {
        "sizes": np.full((2, 2, 2), 0.5),
        "profiles": np.array([[profiles(2)] * 2, [profiles(2)[:, ::-1]] * 2]),
    }
    idata = az.from_dict({"posterior": draws})
    with pytest.warns(UserWarning, match="prior tells the states apart"):
        xr.testing.assert_equal(lt.relabel(idata, model), idata)


def test_a_regression_starts_at_the_fit():
    students = lt.datasets.cheating().dropna()
    fit = lt.fit_latent_class(students, 2, covariates="GPA", random_seed=1)
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, 2, shape=2)
        share = pm.math.sigmoid(effect[0] + effect[1] * students["GPA"].to_numpy(float))
        tables = {"class": pt.stack([1 - share, share], axis=1)}
        tables[fit.structure.items] = pm.Dirichlet("profiles", np.ones((4, 2, 2)))
        lt.LatentStructure("y", fit.structure, tables, observed=students.drop(columns="GPA") - 1)
    start = lt.start_at(fit, model)
    assert start["effect"] == pytest.approx(fit.coefficients[1].to_numpy(), abs=0.1)
    assert start["profiles"] == pytest.approx(
        np.array([fit.tables[i] for i in fit.structure.items]), abs=0.04
    )
    with pytest.raises(ValueError, match="differ from the fit's"):
        lt.start_at(lt.fit_latent_class(students, 3, covariates="GPA", random_seed=1), model)


@pytest.mark.filterwarnings("ignore:The chains have not mixed")
def test_measurements_and_counts_are_started_renumbered_and_replicated():
    rng, second = np.random.default_rng(1), SCHOOL < 2
    table = pd.DataFrame(
        {"mass": rng.normal(4000 + 1500 * second, 300), "visits": rng.poisson(2 + 6 * second)}
    )
    table = table.assign(cold=rng.normal(-5.0 * second), flag=answers(2, 1 * second)["a"])
    table = table.mask(rng.random(table.shape) < 0.05)
    fit = lt.fit_latent_class(table, 2, kind={"visits": "counts"}, covariance="full", random_seed=1)
    model = fit.model
    idata = fit.sample(30, 1, tune=100, random_seed=1)
    kept = {rv.name: idata["posterior"][rv.name].to_numpy()[0, 0] for rv in model.free_RVs}
    assert_undone(model, kept, {name: value[::-1] for name, value in kept.items()})
    assert lt.start_at(fit, model)["mean_mass"] == pytest.approx(fit.tables["mass"][:, 0], abs=30)
    drawn = lt.sample_posterior_predictive(idata, model, draws=3, progressbar=False)["posterior_predictive"]
    assert [drawn[f"y_{item}"].shape[2] for item in table] == table.count().tolist()
    assert [drawn[f"y_{item}"].dtype.kind for item in table] == list("fifi")
