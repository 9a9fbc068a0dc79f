"""The one call and the step method drive one chain."""

import numpy as np
import pymc as pm
import pytest

import latentia as lt
from latentia.bicluster.chain import Chain

pytestmark = [
    pytest.mark.usefixtures("uncompiled_graphs"),
    pytest.mark.filterwarnings("ignore:.*lt.diagnose"),
]
CALLS = {
    "totals": (lt.find_biclusters, {"max_biclusters": 1}),
    "shared": (lt.find_biclusters, {"max_biclusters": 1, "background": "shared"}),
    "normal": (lt.find_biclusters, {"max_biclusters": 1, "likelihood": "normal"}),
    "exclusive": (lt.fit_biclusters, {"likelihood": "categorical"}),
    "overlapping": (lt.fit_biclusters, {"overlap": True}),
}


@pytest.fixture(scope="module")
def planted():
    return lt.datasets.planted_biclusters((60, 90), [(15, 20)] * 2, likelihood="normal", random_seed=1)


@pytest.mark.parametrize("name", CALLS)
def test_from_one_stream_and_start_both_doors_give_the_same_draws(name, planted, monkeypatch):
    beginnings, survey = [], Chain.survey

    def noting(chain, count=60):
        beginnings.append((chain, chain.labels, (int(chain.state.stream[0]), chain.sweeps)))
        survey(chain, count)

    monkeypatch.setattr(Chain, "survey", noting)
    monkeypatch.setattr("latentia.bicluster.modes.extend_until_mixed", lambda chains: 1)
    analysis, options = CALLS[name]
    found = analysis(planted.table, chains=1, draws=40, starts=64, random_seed=1, **options)
    chain, labels, position = beginnings[-1]

    class FromThere(lt.BiclusterGibbs):
        def setup_chain(self, *arguments):
            super().setup_chain(*arguments)
            self.blocks[0].position = position

    posterior, axes = found.idata["posterior"], (chain.spec.rows, chain.spec.columns)
    start = {
        side: axis.spread(own).reshape(posterior[side].shape[2:])
        for side, axis, own in zip(labels._fields, axes, labels, strict=True)
    }
    step = FromThere(model=found.model, sum_out_period=found.idata.attrs["sum_out_period"])
    again = pm.sample(
        40,
        tune=0,
        chains=1,
        step=step,
        initvals=start,
        model=found.model,
        quiet=True,
        compute_convergence_checks=False,
    )
    assert posterior["columns"].std("draw").any()
    for side in start:
        np.testing.assert_array_equal(again["posterior"][side], posterior[side])
    np.testing.assert_allclose(again["sample_stats"]["lp"], found.idata["sample_stats"]["lp"])


@pytest.mark.parametrize("name", ["totals", "exclusive"])
def test_a_result_samples_on_in_its_own_mode(name, planted):
    analysis, options = CALLS[name]
    found = analysis(planted.table, random_seed=1, **options)
    more = found.sample(300, random_seed=1, quiet=True)
    assert more["posterior"].sizes["draw"] == 300 and lt.diagnose(more).ok
    means = [tree["posterior"]["rows"].mean(["chain", "draw"]) for tree in (more, found.idata)]
    assert abs(means[0] - means[1]).max() < 0.1


@pytest.mark.parametrize("analysis", [lt.find_biclusters, lt.fit_biclusters])
def test_one_seed_gives_one_result_on_any_number_of_cores(analysis, planted):
    one, two = (analysis(planted.table, draws=50, starts=64, cores=cores, random_seed=1) for cores in (1, 2))
    assert one.membership.equals(two.membership)
