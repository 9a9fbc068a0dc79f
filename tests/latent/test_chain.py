"""The one call and the step method drive one chain."""

from copy import deepcopy

import numpy as np
import pymc as pm
import pytest

import latentia as lt
from latentia.latent.flat_tables import FlatTables
from latentia.latent.posterior.chain import StatesChain

pytestmark = [
    pytest.mark.usefixtures("uncompiled_graphs"),
    pytest.mark.filterwarnings("ignore:.*lt.diagnose"),
]
DRAWS = 40
STRUCTURES = {
    "classes": lt.Structure({"X": 2}, dict.fromkeys("ABCDEFG", ("X",))),
    "tree": lt.Structure({"X": 2, "Y": 2}, dict.fromkeys("YABCD", ("X",)) | dict.fromkeys("EFG", ("Y",))),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_from_one_stream_and_start_both_doors_give_the_same_draws(name, monkeypatch):
    beginnings, generators, run, draw_tables = [], [], StatesChain.run, FlatTables.log_dirichlet

    def noting_start(chain, *schedule):
        beginnings.append((chain.collapsed, chain.states.copy(), int(chain.stream[0])))
        return run(chain, *schedule)

    def noting_generator(flat, counts, rng):
        generators.append(deepcopy(rng))
        return draw_tables(flat, counts, rng)

    fit = lt.fit_structure(lt.datasets.carcinoma(), STRUCTURES[name], restarts=4, random_seed=1)
    monkeypatch.setattr(StatesChain, "run", noting_start)
    monkeypatch.setattr(FlatTables, "log_dirichlet", noting_generator)
    posterior = fit.sample(DRAWS, 1, tune=20, sweeps=1, prior=0.7, random_seed=1)["posterior"]
    collapsed, start, position = beginnings[-1]

    class FromThere(lt.LatentGibbs):
        def setup_chain(self, *arguments):
            super().setup_chain(*arguments)
            self.blocks[0].position = position

    with pm.Model():
        states = lt.LatentStates("states", fit.structure, n=len(start), prior=0.7)
        lt.LatentItems("y", states, fit.structure, observed=collapsed.codes, prior=0.7)
        options = {"initvals": {"states": start}, "quiet": True, "compute_convergence_checks": False}
        drawn = pm.sample(DRAWS, tune=0, chains=1, step=FromThere(), **options)["posterior"]["states"].values[
            0
        ]
    counts = np.array([collapsed.count(own.copy())[collapsed.entries] for own in drawn])
    tables = collapsed.flat.split(np.exp(draw_tables(collapsed.flat, counts, generators[-1])))
    assert (drawn[0] != drawn[-1]).any()
    for node, table in zip(["X_size", *(f"p_{node}" for node in fit.spec.nodes[1:])], tables, strict=True):
        np.testing.assert_allclose(posterior[node][0], table)
