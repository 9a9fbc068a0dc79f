import pickle
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.optimize import minimize
from scipy.special import gammaln, logsumexp, softmax

import latentia as lt


def transitions(items, states, same_transitions=True):
    waves = [f"T{wave}" for wave in range(1, len(items) + 1)]
    parents = dict(zip(waves[1:], waves, strict=False)) | dict(zip(items, waves, strict=True))
    return lt.Structure(dict.fromkeys(waves, states), parents, [items, *[waves[1:]] * same_transitions])


def path_probabilities(start, move, emit, codes):
    """Rows x paths, by listing every path of the hidden chain."""
    paths = np.array(list(product(range(len(start)), repeat=codes.shape[1])))
    return (
        start[paths[:, 0]]
        * move[paths[:, :-1], paths[:, 1:]].prod(axis=1)
        * emit[paths, codes[:, None]].prod(axis=2)
    )


def panel(n, seed, start=(0.7, 0.3), move=((0.75, 0.25), (0.1, 0.9)), waves=6):
    rng = np.random.default_rng(seed)
    states = [rng.random(n) < start[1]]
    for _ in range(waves - 1):
        states.append(rng.random(n) < np.array(move)[states[-1].astype(int), 1])
    return pd.DataFrame(
        {f"y{t}": (own ^ (rng.random(n) < 0.08)).astype(int) for t, own in enumerate(states, 1)}
    )


TINY = np.array([[0, 0, 1], [1, 1, 1], [0, 1, 1]])


def exact(codes):
    """Every allocation of two states to these cells, and its log probability under one table of each kind."""
    states = np.array(list(product((0, 1), repeat=codes.size))).reshape(-1, *codes.shape)

    def log_dm(given, values):
        counts = np.array([[((given == a) & (values == b)).sum(axis=(1, 2)) for b in (0, 1)] for a in (0, 1)])
        return (gammaln(counts + 1).sum(axis=1) - gammaln(counts.sum(axis=1) + 2)).sum(axis=0)

    first = states[..., :1]
    return states, log_dm(0 * first, first) + log_dm(states[..., :-1], states[..., 1:]) + log_dm(
        states, codes
    )


def test_ties_belong_to_the_structure():
    tied = transitions(["a", "b", "c"], 2)
    free = lt.Structure(tied.states, tied.parents)
    chained = lt.Structure(tied.states, tied.parents, [("T3", "T2"), ("c", "b"), ("b", "a"), ("a",)])
    assert tied == chained == pickle.loads(pickle.dumps(tied)) != free
    assert (tied.dimension(2), tied.effective_dimension(2)) == (5, 5)
    assert (free.dimension(2), free.effective_dimension(2)) == (11, 7)
    assert "One table: 'a', 'b', 'c'" in repr(tied)


@pytest.mark.parametrize(
    ("tied", "cause"),
    [
        (("a", "b"), "list of tuples"),
        ([("a", "z")], "lacks"),
        ([("X", "Y")], "root"),
        ([("Y", "a")], "one is a latent"),
        ([("a", "b")], r"\[2\] and \[3\] states"),
    ],
)
def test_tables_of_other_shapes_cannot_be_tied(tied, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        lt.Structure({"X": 2, "Y": 3}, {"Y": "X", "a": "X", "b": "Y"}, tied)


def test_the_marijuana_panel_agrees_with_brute_force(shared_data):
    table = pd.read_csv(shared_data / "surveys" / "marijuana.csv.gz")
    years = list(table.columns[:5])
    fit = lt.fit_structure(table, transitions(years, 3), weights="count", random_seed=1)
    assert (fit.n_parameters, fit.identified) == (14, True)
    codes, counts = table[years].to_numpy() - 1, table["count"].to_numpy()

    def loss(tables):
        return -counts @ np.log(path_probabilities(tables[0], tables[1:4], tables[4:], codes).sum(axis=1))

    start = np.vstack([np.zeros(3), np.eye(3), np.eye(3)]).ravel()
    best = minimize(lambda logits: loss(softmax(logits.reshape(7, 3), axis=1)), start)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-3)
    ours = np.vstack([fit.tables["T1"], fit.tables["T5"], fit.tables["year3"]])
    assert ours == pytest.approx(softmax(best.x.reshape(7, 3), axis=1), abs=1e-3)


@pytest.mark.parametrize("same_transitions", [True, False])
def test_a_state_keeps_its_number_when_it_outgrows_another(same_transitions, tmp_path):
    table = panel(3000, 1)
    fit = lt.fit_structure(table, transitions(list(table), 2, same_transitions), random_seed=1)
    user = fit.tables["y1"][:, 1].argmax()
    assert fit.class_sizes("T1")[user] < 0.4 < 0.6 < fit.class_sizes("T6")[user]
    assert [fit.tables[wave][user, user] for wave in ("T2", "T3", "T4")] == pytest.approx([0.9] * 3, abs=0.05)
    fit.save(tmp_path / "fit.nc")
    assert lt.load(tmp_path / "fit.nc").structure == fit.structure


def test_a_level_that_one_wave_lacks_keeps_its_meaning():
    table = panel(400, 2).replace({0: "never", 1: "often"})
    table.loc[:20, "y2"] = "monthly"
    fit = lt.fit_structure(table, transitions(list(table), 2), random_seed=1)
    assert fit.profiles("T1").loc["y1"].index.tolist() == ["monthly", "never", "often"]
    assert fit.log_prob(table).tolist() == fit.log_prob().tolist()
    with pytest.raises(ValueError, match="different levels"):
        lt.fit_structure(table.assign(y1=panel(400, 2)["y1"]), fit.structure)


def test_the_evidence_and_the_posterior_agree_with_enumeration():
    fit = lt.fit_structure(
        pd.DataFrame(TINY, columns=list("abc")), transitions(list("abc"), 2), random_seed=1
    )
    log_evidence = logsumexp(exact(TINY)[1])
    value, error = lt.latent_evidence(fit, effort=2, random_seed=1)
    assert error < 0.2
    assert value == pytest.approx(log_evidence, abs=3 * error)
    # The posterior mean of a row's likelihood is the evidence with that row once more, over the evidence.
    likelihood = np.exp(fit.sample(2000, random_seed=1)["log_likelihood"]["y"]).mean(("chain", "draw"))
    wanted = [np.exp(logsumexp(exact(np.vstack([TINY, row]))[1]) - log_evidence) for row in TINY]
    assert likelihood.to_numpy() == pytest.approx(wanted, abs=0.01)


@pytest.mark.usefixtures("uncompiled_graphs")
def test_the_model_and_the_trace_hold_one_table_for_each_set():
    table = panel(1000, 3)
    fit = lt.fit_structure(table, transitions(list(table), 2), random_seed=1)
    idata = fit.sample(300, random_seed=1)
    assert [rv.name for rv in fit.model.free_RVs] == ["T1_size", "p_T2", "p_y1"]
    assert lt.diagnose(idata).ok
    assert idata["posterior"]["p_T2"].mean(("chain", "draw")).to_numpy() == pytest.approx(
        fit.tables["T4"], abs=0.05
    )


@pytest.mark.usefixtures("uncompiled_graphs")
@pytest.mark.parametrize("pull", [0.0, 0.5])
def test_declared_states_follow_the_tied_posterior(pull):
    structure, (allocations, log_joint) = transitions(list("abc"), 2), exact(TINY)
    with pm.Model() as model:
        states = lt.LatentStates("states", structure, n=3)
        lt.LatentItems("y", states, structure, observed=TINY)
        if pull:
            pm.Potential("pull", pull * states.sum())
        idata = pm.sample(
            3000, tune=10, chains=1, random_seed=1, compute_convergence_checks=False, quiet=True
        )
    log_joint += pull * allocations.sum(axis=(1, 2))
    assert model.compile_logp()({"states": allocations[77].astype("int16")}) == pytest.approx(log_joint[77])

    def agreement(drawn):
        cells = drawn.reshape(len(drawn), -1)
        return cells[:, :, None] == cells[:, None]

    drawn = idata["posterior"]["states"].to_numpy()[0]
    wanted = np.average(agreement(allocations), axis=0, weights=softmax(log_joint))
    assert agreement(drawn).mean(axis=0) == pytest.approx(wanted, abs=0.05)


@pytest.mark.parametrize("kind", ["measurements", "counts"])
def test_tied_numbers_have_the_parameters_of_their_stacked_waves(kind):
    rng = np.random.default_rng(5)
    table = pd.DataFrame(rng.negative_binomial(3, 0.3, (300, 3)) + np.array([0, 1, 3]), columns=list("abc"))
    tied = lt.fit_structure(table, transitions(list("abc"), 1), kind=kind, random_seed=1)
    stacked = lt.fit_latent_class(table.melt()[["value"]], 1, kind=kind, random_seed=1)
    assert tied.n_parameters == 2
    assert tied.log_likelihood == pytest.approx(stacked.log_likelihood, abs=1e-4)
    assert tied.tables["c"] == pytest.approx(stacked.tables["value"], rel=1e-3)


def test_transitions_of_a_measurement_are_recovered():
    table = panel(1500, 4) * 4 + np.random.default_rng(4).normal(size=(1500, 6))
    fit = lt.fit_structure(table, transitions(list(table), 2), random_seed=1)
    assert np.sort(fit.tables["y6"], axis=0) == pytest.approx(np.array([[0, 1], [4, 1]]), abs=0.1)
    assert (fit.n_parameters, fit.identified) == (7, True)
