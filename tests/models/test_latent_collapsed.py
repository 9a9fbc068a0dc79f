import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import latentia as lt
from tests import latent_reference as reference
from tests.latent_reference import CLASSES, LOOP, TREE

pytestmark = pytest.mark.usefixtures("uncompiled_graphs")
CODES = np.array([[0, 1, 2], [1, -1, 0], [0, 0, 0], [1, 1, 2]])


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_density_equals_the_urn(seed):
    rng = np.random.default_rng(seed)
    structure = reference.random_structure(rng)
    levels = rng.integers(1, 5, len(structure.items)).tolist()
    priors = {node: rng.uniform(0.2, 3, shape) for node, shape in reference.shapes(structure, levels).items()}
    codes = reference.random_codes(rng, 6, levels)
    drawn = rng.integers([structure.states[z] for z in structure.latents], size=(6, len(structure.latents)))
    shuffled = pd.DataFrame(codes, columns=structure.items).replace(-1, np.nan).iloc[:, ::-1]
    with pm.Model() as model:
        states = lt.LatentStates("states", structure, n=6, prior={z: priors[z] for z in structure.latents})
        lt.LatentItems(
            "y",
            states,
            structure,
            observed=shuffled,
            levels=dict(zip(structure.items, levels, strict=True)),
            prior={item: priors[item] for item in structure.items},
        )
    density = model.compile_logp()
    assert density({"states": drawn.astype("int16")}) == pytest.approx(
        reference.log_joint(structure, priors, drawn, codes)
    )
    assert density({"states": np.full(drawn.shape, 3, "int16")}) == -np.inf
    assert density({"states": np.full(drawn.shape, -1, "int16")}) == -np.inf


def test_prior_draws_follow_the_density():
    structure = lt.Structure({"X": 2, "Y": 2}, {"Y": ["X"], "a": ["Y", "X"]})
    priors = {
        "X": np.array([1.0, 3]),
        "Y": np.array([[2, 0.5], [1, 1]]),
        "a": np.arange(1.0, 9).reshape(2, 2, 2) / 4,
    }
    states = lt.LatentStates.dist(structure, 2, prior={z: priors[z] for z in "XY"}, size=6000)
    items = pm.draw(
        lt.LatentItems.dist(
            np.array([[0, 1], [0, 1]]), structure, levels=2, prior={"a": priors["a"]}, size=6000
        ),
        random_seed=1,
    )
    drawn = pm.draw(states, random_seed=1)
    for allocation, log_prior in zip(
        *reference.enumerate_states(structure, priors, [[-1], [-1]]), strict=True
    ):
        assert (drawn == allocation).all(axis=(1, 2)).mean() == pytest.approx(np.exp(log_prior), abs=0.02)
    first, second = priors["a"][1, 0]
    assert (items == 1).all(axis=(1, 2)).mean() == pytest.approx(
        second * (second + 1) / ((first + second) * (first + second + 1)), abs=0.02
    )


def test_dims_and_missing_cells_in_the_prior_predictive():
    with pm.Model(coords={"row": list("wxyz"), "latent": ["class"], "item": list("abc")}):
        states = lt.LatentStates("states", CLASSES, dims=("row", "latent"))
        lt.LatentItems(
            "y", states=states, structure=CLASSES, observed=pm.Data("codes", CODES), dims=("row", "item")
        )
        prior = pm.sample_prior_predictive(20, random_seed=1)
    replicates = prior["prior_predictive"]["y"]
    assert replicates.dims == ("chain", "draw", "row", "item")
    assert ((replicates == -1) == (CODES == -1)).all()
    assert replicates.max(["chain", "draw", "row"]).values.tolist() == [1, 1, 2]


def test_replicates_come_from_the_posterior_tables():
    drawn = np.repeat([0, 1], 50)[:, None]
    with pm.Model():
        states = lt.LatentStates("states", CLASSES, n=100)
        lt.LatentItems("y", states, CLASSES, observed=drawn.repeat(3, axis=1))
        posterior = xr.Dataset(
            {"states": (("chain", "draw", "row", "latent"), np.tile(drawn, (1, 100, 1, 1)))}
        )
        replicates = lt.sample_posterior_predictive(
            xr.DataTree.from_dict({"posterior": posterior}), random_seed=1
        )
    assert (replicates["posterior_predictive"]["y"].values == drawn).mean() == pytest.approx(
        51 / 52, abs=0.005
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observed": CODES[:, :2]}, "one column for each of the 3 items"),
        ({"observed": CODES[:3]}, "states must have shape"),
        ({"observed": np.abs(CODES) + 1}, "subtract 1"),
        ({"observed": CODES / 2}, "holds 0.5 in row 0, item 'b'"),
        ({"observed": np.full((4, 3), "yes")}, "must hold numbers"),
        ({"observed": pd.DataFrame(CODES, columns=list("abx"))}, "lacks items of the structure: 'c'"),
        ({"levels": 2}, "from 0 to 1"),
        ({"observed": None}, "give levels="),
        ({"prior": 0}, "pseudocounts from"),
        ({"prior": {"class": 1}}, "prior names 'class'"),
        ({"prior": {"a": [1, 1, 1]}}, "does not fit a table of shape"),
        ({"states": np.full((4, 1), 3)}, "run from 0 to 2"),
        ({"structure": lt.Structure({"class": 2}, CLASSES.parents)}, "other latents"),
    ],
)
def test_bad_items_are_refused(arguments, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        usual = {"states": lt.LatentStates("states", CLASSES, n=4), "structure": CLASSES, "observed": CODES}
        lt.LatentItems("y", **usual | arguments)


@pytest.mark.parametrize(
    ("structure", "arguments", "message"),
    [(TREE, {}, "number of rows"), (TREE, {"n": 0}, "n must be"), (LOOP, {"shape": (4, 2)}, "by 3 latents")],
)
def test_bad_states_are_refused(structure, arguments, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        lt.LatentStates("states", structure, **arguments)


def test_items_named_by_number_are_the_columns_of_an_array():
    structure = lt.Structure({"U": 2, "V": 2}, {"V": ["U"], 2: ["V"], 0: ["U"], 1: ["U"]})
    states, densities = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), []
    for observed in (CODES, pd.DataFrame(CODES)[[1, 2, 0]]):
        with pm.Model() as model:
            lt.LatentItems("y", states, structure, observed=observed)
        densities.append(model.compile_logp()({}))
    assert densities[0] == pytest.approx(densities[1])
