"""What PyMC's users expect of any step method: starts, new data, rebuilt models and a state to resume from."""

from itertools import product

import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.sampling.mcmc import assign_step_methods
from scipy import stats
from scipy.special import softmax

import latentia as lt
from tests.bicluster_reference import (
    assert_marginals,
    declare,
    enumerate_labels,
    log_likelihood,
    log_urn,
    sample,
    tiny_codes,
)

pytestmark = pytest.mark.usefixtures("uncompiled_graphs")
STRUCTURE = lt.Structure({"class": 2}, {item: ["class"] for item in range(6)})


def members(idata, name):
    return idata["posterior"][name].mean("draw").to_numpy() > 0.5


def jaccard(found, truth):
    return (found & truth).sum(axis=-1) / (found | truth).sum(axis=-1)


def model_of(kind, table, n=None):
    with pm.Model() as model:
        data = pm.Data("data", table)
        n, lines = data.shape[0] if n is None else n, (2,) if kind == "joint" else ()
        if kind == "latent":
            lt.LatentItems("x", lt.LatentStates("rows", STRUCTURE, n=n), STRUCTURE, levels=3, observed=data)
        else:
            rows = lt.Labels("rows", shape=(*lines, n))
            columns = lt.Labels("columns", shape=(*lines, data.shape[1]))
            (lt.Biclusters if lines else lt.Bicluster)("x", rows, columns, pattern_prior=0.4, observed=data)
            if kind == "delegated":
                pm.Potential("few", -rows.sum() / 4)
    return model


def step_of(kind, model):
    return (lt.LatentGibbs if kind == "latent" else lt.BiclusterGibbs)(model=model)


@pytest.mark.parametrize("side", ["rows", "columns"])
@pytest.mark.parametrize("joint", [False, True])
def test_every_chain_keeps_a_start_of_one_side(side, joint):
    """The table holds larger biclusters too, which a search would prefer."""
    planted = lt.datasets.planted_biclusters((1000, 80), [(40, 15), (40, 15), (70, 20)], random_seed=1)
    chosen = [1, 0] if joint else 0
    truth = {"rows": planted.rows_[chosen], "columns": planted.columns_[chosen]}
    with pm.Model() as model:
        labels = [lt.Labels(name, shape=labels.shape) for name, labels in truth.items()]
        (lt.Biclusters if joint else lt.Bicluster)("x", *labels, observed=planted.table)
    idata = sample(model, 30, tune=10, chains=4, initvals={side: truth[side].astype("int8")})
    assert jaccard(members(idata, "rows"), truth["rows"]).min() > 0.7
    assert not idata["sample_stats"]["searched"].any()


def test_every_chain_keeps_the_given_states():
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=(200, 1))
    table = np.where(rng.random((200, 6)) < 0.9, states, 2)
    for start in (states, 1 - states):
        idata = sample(model_of("latent", table), 20, tune=5, chains=3, initvals={"rows": np.int16(start)})
        assert (members(idata, "rows") == start).mean() > 0.98


def test_two_biclusters_sample_with_the_defaults_and_report_one_density():
    with declare(tiny_codes((5, 3), 1)) as model:
        lt.Bicluster("y", lt.Labels("g", shape=4), lt.Labels("c", shape=2), observed=tiny_codes((4, 2), 3))
        idata = pm.sample(20, chains=2, cores=1, random_seed=1, compute_convergence_checks=False)
    point = {name: values.to_numpy()[1, -1] for name, values in idata["posterior"].items()}
    assert idata["sample_stats"]["lp"][1, -1] == pytest.approx(model.compile_logp()(point))
    assert idata["sample_stats"]["height"][1, -1] == point["rows"].sum() + point["g"].sum()


LABELS = {
    "bernoulli": lambda name, **shape: pm.Bernoulli(name, 0.3, **shape),
    "categorical": lambda name, **shape: pm.Categorical(name, [0.7, 0.3], **shape),
    "copied": lambda name, **shape: pm.Deterministic(f"{name}_copy", pm.Bernoulli(name, 0.3, **shape)),
}


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("labels", LABELS)
def test_stock_labels_reach_the_kernel(labels, joint, frozen):
    planted = lt.datasets.planted_biclusters((100, 30), [(25, 12)], favoured=0.95, random_seed=1)
    lines = ("line",) if joint else ()
    with pm.Model(coords={"line": [0], "row": range(100), "column": range(30)}) as model:
        rows, columns = (LABELS[labels](f"{dim}s", dims=(*lines, dim)) for dim in ("row", "column"))
        (lt.Biclusters if joint else lt.Bicluster)("x", rows, columns, observed=planted.table)
    model = freeze_dims_and_data(model) if frozen else model
    assert set(assign_step_methods(model)[1]) == {lt.BiclusterGibbs}
    assert lt.BiclusterGibbs(model=model).delegate is None
    assert jaccard(members(sample(model, 30, tune=10), "rows"), planted.rows_).min() > 0.9


def test_categorical_labels_match_enumeration():
    codes, chances = tiny_codes((5, 3), 1), np.linspace(0.2, 0.8, 5)
    with pm.Model() as model:
        rows = pm.Categorical("rows", np.column_stack([1 - chances, chances]))
        columns = pm.Categorical("columns", [0.4, 0.6], shape=3)
        lt.Bicluster("x", rows, columns, pattern_prior=0.3, background_prior=2, observed=codes)

    def density(rows, columns):
        prior = stats.bernoulli.logpmf(rows, chances).sum() + stats.bernoulli.logpmf(columns, 0.6).sum()
        return prior + log_likelihood(codes, rows, columns, "totals", 0.3, 2)

    _, rows, columns = enumerate_labels((5, 3), density)
    assert_marginals(sample(model, 4000), rows=rows, columns=columns)


@pytest.mark.parametrize("frozen", [False, True])
def test_categorical_states_reach_the_kernel_and_match_enumeration(frozen):
    codes, chances = tiny_codes((4, 6), 1), np.linspace(0.2, 0.7, 4)
    with pm.Model() as model:
        states = pm.Categorical("states", np.column_stack([1 - chances, chances]))
        lt.LatentItems("y", states[:, None], STRUCTURE, levels=3, observed=codes)
    model = freeze_dims_and_data(model) if frozen else model
    assert set(assign_step_methods(model)[1]) == {lt.LatentGibbs}

    def density(states):
        items = sum(log_urn(item[states == state], [1, 1, 1]) for item in codes.T for state in (0, 1))
        return items + stats.bernoulli.logpmf(states, chances).sum()

    every = np.array(list(product([0, 1], repeat=4)))
    idata = sample(model, 2000)
    assert_marginals(idata, states=softmax([density(states) for states in every]) @ every)
    last = idata["posterior"]["states"].to_numpy()[0, -1]
    assert idata["sample_stats"]["lp"][0, -1] == pytest.approx(density(last), abs=1e-4)


@pytest.mark.parametrize("common", [0, 1])
def test_a_known_prior_numbers_the_states(common):
    rng = np.random.default_rng(0)
    truth = np.where(rng.random((100, 1)) < 0.8, common, 1 - common)
    with pm.Model() as model:
        states = pm.Bernoulli("states", 0.8 if common else 0.2, shape=(100, 1))
        lt.LatentItems("y", states, STRUCTURE, observed=np.where(rng.random((100, 6)) < 0.9, truth, 2))
    assert (members(sample(model, 10, tune=5, chains=2), "states") == truth).all()


def test_delegated_labels_begin_with_a_search_too():
    planted = lt.datasets.planted_biclusters((100, 30), [(20, 10)], favoured=0.95, random_seed=1)
    with declare(planted.table, background="column") as model:
        pm.Normal("outcome", model["rows"], 10, observed=np.zeros(100))
    assert jaccard(members(sample(model, 2, tune=1), "rows"), planted.rows_).min() > 0.8


def test_labels_that_the_kernels_cannot_take_are_named():
    with pm.Model():
        with pytest.raises(ValueError, match="Categorical of 3"):
            lt.Bicluster("x", pm.Categorical("z", [0.2, 0.3, 0.5], shape=2), [1, 0], observed=np.eye(2))
        with pytest.warns(UserWarning, match="behind rows .* PyMC's own steps"):
            lt.Bicluster("x", pm.Normal("u", shape=2) > 0, [1, 0], observed=np.eye(2))
        with pytest.warns(UserWarning, match="behind states .* PyMC's own steps"):
            lt.LatentItems("y", 1 - pm.Bernoulli("s", 0.5, shape=(6, 1)), STRUCTURE, observed=np.eye(6))


@pytest.mark.parametrize("kind", ["single", "joint", "latent"])
def test_new_data_of_another_size_is_sampled_even_by_an_earlier_step(kind):
    first, second = tiny_codes((12, 6), 1), tiny_codes((8, 6 if kind == "latent" else 4), 2)
    expected = sample(model_of(kind, second), 10, tune=5)["posterior"]
    step = step_of(kind, model := model_of(kind, first))
    pm.set_data({"data": second}, model)
    assert sample(model, 10, tune=5)["posterior"].equals(expected)
    assert sample(model, 10, tune=5, step=step)["posterior"].equals(expected)
    pm.set_data({"data": second}, model := model_of(kind, first, n=12))
    with pytest.raises(ValueError, match=r"has 8 rows.*12.*pm\.set_data"):
        sample(model, 10)


@pytest.mark.parametrize("kind", ["single", "joint", "delegated", "latent"])
def test_a_chain_resumes_from_its_sampling_state(kind):
    def run(step, point, draws):
        return [point := step.step(point)[0] for _ in range(draws)]

    model = model_of(kind, tiny_codes((5, 6), 1))
    step = step_of(kind, model)
    step.setup_chain(np.random.default_rng(1), 10, 10)
    point = run(step, model.initial_point(), 5)[-1]
    state = step.sampling_state
    expected = run(step, point, 10)
    for resumed in (step, step_of(kind, model)):
        resumed.sampling_state = state
        np.testing.assert_equal(run(resumed, point, 10), expected)


@pytest.mark.parametrize(
    "declaration",
    [
        lambda **extra: lt.Labels("x", shape=2, **extra),
        lambda **extra: lt.Labels("x", shape=(2, 2), exclusive=True, **extra),
        lambda **extra: lt.Bicluster("x", [1, 0], [1, 0], observed=np.eye(2), **extra),
        lambda **extra: lt.Biclusters("x", [[1, 0]], [[1, 0]], observed=np.eye(2), **extra),
        lambda **extra: lt.LatentStates("x", STRUCTURE, n=2, **extra),
        lambda **extra: lt.LatentItems("x", [[0], [1]], STRUCTURE, observed=np.eye(2, 6), **extra),
        lambda **extra: lt.LatentStructure("x", STRUCTURE, {}, observed=np.eye(2, 6), **extra),
    ],
)
def test_an_unknown_keyword_is_refused(declaration):
    with pm.Model(), pytest.raises(TypeError, match="no argument 'priors'"):
        declaration(priors=2)
