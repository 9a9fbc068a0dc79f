import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import latentia as lt
from latentia.diagnostics.mixing import ar1_time
from latentia.diagnostics.roles import Roles
from tests.bicluster_reference import declare, sample

SEEDED = {"random_seed": 1, "progressbar": False}
TWO = lt.datasets.planted_biclusters((120, 40), [(30, 14)] * 2, random_seed=1)


def autoregressive(shape, correlation, seed=1):
    noise = np.random.default_rng(seed).normal(size=shape)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1)


def labels(chances, draws=400, seed=1):
    """Independent draws of chains x ... probabilities."""
    chances = np.array(chances)[:, None]
    shape = len(chances), draws, *chances.shape[2:]
    return (np.random.default_rng(seed).random(shape) < chances).astype(np.int8)


def tree(lp=None, **posterior):
    return az.from_dict({"posterior": posterior, **({} if lp is None else {"sample_stats": {"lp": lp}})})


@pytest.fixture(scope="module")
def found():
    return lt.find_biclusters(TWO.table, **SEEDED)


@given(st.integers(2, 4), st.integers(40, 301), st.floats(-0.5, 0.99), st.booleans(), st.integers(0, 99))
def test_rhat_and_ess_equal_arviz(chains, draws, correlation, tied, seed):
    values = autoregressive((chains, draws), correlation, seed)
    values = (3 * values).round() if tied else values
    table = lt.diagnose(tree(x=values, constant=np.ones_like(values))).quantities[["r_hat", "ess", "mcse"]]
    assert table.loc["x"].tolist() == pytest.approx([float(f(values)) for f in (az.rhat, az.ess, az.mcse)])
    assert table.loc["constant"].isna().all()


def test_one_chain_is_compared_with_itself():
    drifting = autoregressive((1, 400), 0) + np.linspace(0, 5, 400)
    assert lt.diagnose(tree(x=drifting)).quantities.loc["x", "r_hat"] > 1.2
    assert not lt.diagnose(tree(x=drifting[:, :5])).ok


def test_recorded_roles_overrule_names_and_shapes():
    draws = tree(a=labels(np.full((2, 5), 0.5)), b=labels(np.full((2, 7), 0.5)), rows=labels([[0.5], [0.5]]))
    diagnosis = lt.diagnose(Roles(biclusters=[("a", "b")]).record(draws))
    assert diagnosis.label_counts.index.tolist() == ["a", "b"]
    assert diagnosis.quantities.index.tolist() == ["rows[0]", "height", "width"]
    del draws["posterior"]["a"]
    assert lt.diagnose(draws).label_counts.index.tolist() == ["b"]


def test_a_model_tells_rows_from_columns_in_a_square_table():
    with pm.Model() as model:
        genes, patients = lt.Labels("genes", shape=6), lt.Labels("patients", shape=6)
        lt.Bicluster("x", patients, genes, observed=np.arange(36).reshape(6, 6) % 3)
    draws = tree(genes=labels(np.full((2, 6), 0.1)), patients=labels(np.full((2, 6), 0.9)))
    sizes = lt.diagnose(draws, model=model).quantities["mean"]
    assert sizes[["height", "width"]].tolist() == pytest.approx([5.4, 0.6], abs=0.1)


def test_both_autocorrelation_times_match_an_autoregression():
    values = autoregressive((4, 20_000), 0.6)
    moments = values.mean(axis=1), (values**2).mean(axis=1), (values[:, 1:] * values[:, :-1]).mean(axis=1)
    assert ar1_time(*moments) == pytest.approx(4, rel=0.05)
    assert lt.diagnose(tree(x=values)).quantities.loc["x", "autocorrelation_time"] == pytest.approx(
        4, rel=0.1
    )


def test_label_statistics_match_arviz():
    values = (autoregressive((4, 1024, 30), 0.7) > 0.3).astype(np.int8)
    ours, theirs = lt.diagnose(tree(g=values)).labels, tree(g=values)
    assert ours["r_hat"].to_numpy() == pytest.approx(az.rhat(theirs, method="split")["g"].to_numpy())
    assert np.median(ours["ess"] / az.ess(theirs)["g"].to_numpy()) == pytest.approx(1, abs=0.2)


def test_certain_is_told_from_stuck_only_with_dispersed_starts():
    chances = np.tile([1, 1, 1, 1, 0, 0.4, 0.6, 0.5], (4, 1))
    frozen = tree(g=labels(chances))
    assert lt.diagnose(frozen).labels["status"].tolist() == ["unknown"] * 5 + ["moving"] * 3
    assert "cannot tell" in str(lt.diagnose(frozen))
    assert lt.diagnose(frozen, dispersed=True).label_counts.loc["g", "certain"] == 5
    assert lt.diagnose(frozen.sel(chain=[0]), dispersed=True).label_counts.loc["g", "unknown"] == 5
    chances[2, 0] = 0
    diagnosis = lt.diagnose(tree(g=labels(chances)), dispersed=True)
    assert list(diagnosis.problems) == ["stuck labels"]
    assert diagnosis.labels["status"].tolist()[:2] == ["stuck", "certain"]


def test_switched_states_are_told_from_other_modes():
    rng, truth = np.random.default_rng(1), np.arange(60) % 3

    def chain(classes):
        return np.where(rng.random((400, 60)) < 0.1, rng.integers(3, size=(400, 60)), classes)[..., None]

    switched = lt.diagnose(tree(states=np.array([chain(truth), chain((truth + 1) % 3)])))
    assert list(switched.problems) == ["switched labels"]
    assert switched.chains["mode"].tolist() == [0, 0] and switched.chains["agreement"].min() > 0.95
    other = lt.diagnose(tree(states=np.array([chain(truth), chain(np.arange(60) // 20)])))
    assert list(other.problems) == ["different modes"]


def test_switched_tables_are_told_from_other_modes():
    noise, lp = 0.02 * autoregressive((4, 400, 2), 0), autoregressive((4, 400), 0, seed=2)
    sizes = np.array([[0.2, 0.8]] * 3 + [[0.8, 0.2]])[:, None]
    assert list(lt.diagnose(tree(lp, size=sizes + noise)).problems) == ["switched labels"]
    sizes[3] = 0.5
    diagnosis = lt.diagnose(tree(lp - [[0], [0], [0], [9]], size=sizes + noise))
    assert list(diagnosis.problems) == ["different modes"]
    assert "chain=[0, 1, 2]" in diagnosis.verdict


@pytest.mark.parametrize("classes", [2, 3])
def test_switching_is_recognised_beside_effects_against_the_first_class(classes):
    rng, lp = np.random.default_rng(1), autoregressive((4, 400), 0)
    profiles, logits = rng.dirichlet([1, 1], (4, classes)), rng.normal(size=(2, classes))
    orders = [np.roll(range(classes), shift) for shift in (0, 1, 0, 0)]
    means = {
        "profiles": np.array([profiles[:, order] for order in orders]),
        "effect": np.array([logits[:, order[1:]] - logits[:, order[:1]] for order in orders]),
    }

    def diagnosis(lp):
        draws = {
            name: rng.normal(mean[:, None], 0.01, (4, 400, *mean.shape[1:])) for name, mean in means.items()
        }
        return lt.diagnose(tree(lp, **draws))

    switched = diagnosis(lp - [[0], [0.3], [0.3], [0.3]])
    assert list(switched.problems) == ["switched labels"]
    assert switched.chains["switched"].tolist() == [False, True, False, False]
    assert list(diagnosis(lp - [[0], [9], [0], [0]]).problems) == ["different modes"]
    means["profiles"][3] = rng.dirichlet([1, 1], (4, classes))
    modes = diagnosis(lp).chains["mode"]
    assert modes[0] == modes[1] == modes[2] != modes[3]


def test_the_chains_of_a_latent_class_regression_are_only_switched():
    students = lt.datasets.cheating().dropna()
    fit = lt.fit_latent_class(students, 2, covariates=["GPA"], **SEEDED)
    idata = fit.sample(**SEEDED)
    posterior = idata["posterior"]
    profiles = np.stack([posterior[f"p_{item}"] for item in students.columns.drop("GPA")], axis=2)
    effect = posterior["coefficients"].to_numpy()[..., 0]
    profiles[1], effect[1] = profiles[1, :, :, ::-1].copy(), -effect[1]
    switched = lt.diagnose(tree(idata["sample_stats"]["lp"].to_numpy(), profiles=profiles, effect=effect))
    assert list(switched.problems) == ["switched labels"]


def test_a_chain_that_changes_mode_is_flagged():
    first, second = (labels(np.tile(0.02 + 0.96 * rows, (2, 1))) for rows in TWO.rows_)
    assert "changed mode" in lt.diagnose(tree(g=np.concatenate([first, second], axis=1))).problems


def test_the_complement_of_a_bicluster_is_named():
    rows = labels(0.02 + 0.96 * np.array([TWO.rows_[0], ~TWO.rows_[0]]))
    columns = labels(0.02 + 0.96 * TWO.columns_[[0, 0]])
    assert list(lt.diagnose(tree(rows=rows, columns=columns)).problems) == ["mirrored bicluster"]


@pytest.mark.filterwarnings("error")
def test_labels_of_mixed_types_keep_their_order():
    names = pd.Index([n if n % 2 else ("r", n) for n in range(120)], tupleize_cols=False)
    found = lt.find_biclusters(TWO.table.set_axis(names), starts=32, **SEEDED)
    assert lt.diagnose(found).labels.loc[0].loc["rows"].index.get_level_values("label").equals(names)


def test_slow_late_and_frozen_chains_get_their_remedies():
    assert "times the draws" in lt.diagnose(tree(x=autoregressive((4, 200), 0.97))).problems["too few draws"]
    lp = autoregressive((4, 1000), 0) - np.linspace(1000, 0, 1000).clip(900) + 900
    late = lt.diagnose(tree(lp, x=autoregressive((4, 1000), 0, seed=2)))
    assert 98 <= late.burn_in <= 110 and f"slice({late.burn_in}, None)" in late.verdict
    assert list(lt.diagnose(tree(x=np.ones((4, 100)))).problems) == ["frozen"]
    assert "not finite" in lt.diagnose(tree(x=np.full((4, 100), np.nan))).problems


def test_the_worst_of_many_quantities_is_found():
    values = autoregressive((4, 200, 3000), 0)
    values[..., 1234] = autoregressive((4, 200), 0.98)
    assert "x[1234]" in lt.diagnose(tree(x=values)).problems["too few draws"]


@pytest.mark.usefixtures("uncompiled_graphs")
def test_own_chains_in_different_biclusters_are_rivals():
    model = declare(TWO.table.to_numpy())
    starts = [
        {"rows": TWO.rows_[k].astype("int8"), "columns": TWO.columns_[k].astype("int8")} for k in (0, 1, 0)
    ]
    idata = sample(model, 300, chains=3, initvals=starts)
    diagnosis = lt.diagnose(idata)
    assert list(diagnosis.problems) == ["rival biclusters"] and "has not failed" in diagnosis.verdict
    alike = lt.diagnose(idata.sel(chain=[0, 2]))
    assert alike.ok and alike.label_counts["unknown"].sum() > 0 == alike.label_counts["certain"].sum()


@pytest.mark.usefixtures("uncompiled_graphs")
def test_our_step_methods_record_that_their_chains_began_apart():
    codes = lt.datasets.planted_biclusters((80, 30), [(25, 14)], random_seed=1).table.to_numpy()
    structure = lt.Structure({"z": 2}, dict.fromkeys(range(30), ("z",)))
    with pm.Model() as latent:
        lt.LatentItems("y", lt.LatentStates("s", structure, n=80), structure, observed=codes)
    for model in declare(codes), latent:
        diagnosis = lt.diagnose(sample(model, 300, chains=2))
        assert diagnosis.ok
        assert diagnosis.label_counts["certain"].sum() > 0 == diagnosis.label_counts["unknown"].sum()


def test_results_of_every_kind_are_diagnosed(found, tmp_path):
    diagnosis = lt.diagnose(found)
    assert diagnosis.ok and diagnosis.quantities.index.get_level_values("bicluster").nunique() == 2
    assert diagnosis.label_counts["ar1_time"].between(0.8, 5).all()
    diagnosis.save(tmp_path / "diagnosis.nc")
    assert str(lt.load(tmp_path / "diagnosis.nc")) == str(diagnosis)
    assert lt.diagnose(lt.fit_biclusters(TWO.table, 2, **SEEDED)).ok
    assert lt.diagnose(lt.find_biclusters(TWO.table[~TWO.rows_.any(axis=0)], **SEEDED)).ok
    assert lt.diagnose(lt.fit_latent_class(lt.datasets.values(), 2, **SEEDED)).ok
    assert "not identified" in lt.diagnose(lt.fit_latent_class(lt.datasets.values(), 3, **SEEDED)).problems


def test_a_latent_posterior_reports_agreement_and_warns_when_short():
    fit = lt.fit_latent_class(lt.datasets.carcinoma(), 2, **SEEDED)
    idata = fit.sample(300, **SEEDED)
    diagnosis = lt.diagnose(idata)
    assert diagnosis.ok and diagnosis.chains["agreement"].min() > 0.99
    for table in idata["posterior"].data_vars.values():
        table.values[1] = table.values[1, :, ::-1].copy()
    assert list(lt.diagnose(idata).problems) == ["switched labels"]
    with pytest.warns(UserWarning, match="have not mixed") as caught:
        fit.sample(10, **SEEDED)
    assert caught[0].filename == __file__


def test_bad_input_is_named(found):
    with pytest.raises(TypeError, match="got DataFrame"):
        lt.diagnose(TWO.table)
    with pytest.raises(ValueError, match="no posterior"):
        lt.diagnose(found[0].idata["posterior"])
    with pytest.raises(ValueError, match="at least 4 draws"):
        lt.diagnose(found[0].idata.isel(draw=slice(3)))
    with pytest.raises(ValueError, match=r"chain=\[0\]"):
        lt.diagnose(found[0].idata.sel(chain=0))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["frozen bicluster", "latent"])
def test_arviz_takes_our_trees_as_they_are(kind):
    import matplotlib.pyplot as plt

    if kind == "latent":
        names = ["class_size"]
        idata = lt.fit_latent_class(lt.datasets.values(), 2, **SEEDED).sample(200, **SEEDED)
    else:
        names, planted = (
            ["height", "width"],
            lt.datasets.planted_biclusters((30, 120), [(10, 60)], random_seed=1),
        )
        idata = lt.find_biclusters(planted.table, draws=100, starts=32, **SEEDED).idata
        assert idata["posterior"]["height"].std() == 0
    assert np.isfinite(az.summary(idata)["mean"].astype(float)).all()
    assert set(az.ess(idata).data_vars) == set(az.rhat(idata).data_vars) == set(idata["posterior"].data_vars)
    for plot in az.plot_trace, az.plot_rank, az.plot_autocorr, az.plot_ess:
        assert plot(idata, var_names=names).viz["figure"].item().axes
    assert az.plot_trace(idata, var_names=["lp"], group="sample_stats").viz["figure"].item().axes
    plt.close("all")


def test_a_one_call_analysis_checks_itself_without_pymc_or_plots():
    code = (
        "import sys, latentia as lt; lt.find_biclusters(lt.datasets.planted_biclusters(random_seed=1).table);"
        "sys.exit(bool({'pymc', 'arviz', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_log_density_that_was_not_recorded_is_left_out():
    draws = np.random.default_rng(1).normal(size=(4, 500))
    diagnosis = lt.diagnose(az.from_dict({"posterior": {"x": draws}, "sample_stats": {"lp": 0 * draws}}))
    assert diagnosis.quantities.index.tolist() == ["x"]
    assert diagnosis.chains["mean_lp"].isna().all()
