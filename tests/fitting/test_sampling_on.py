from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

import latentia as lt
from latentia.bicluster.chain.single import Draws, draw_columns, place, rows_log_ratio, try_jump
from latentia.bicluster.extending import MOST_SWEEPS, sample_on
from latentia.bicluster.modes import Chain
from latentia.bicluster.table import bicluster_table
from tests.bicluster_reference import tiny_codes

SEEDED = {"random_seed": 1, "progressbar": False}


class Counter:
    """A sampler whose log density is the number of its sweep. It moves to other rows at `move`."""

    def __init__(self, move=np.inf):
        self.sweeps, self.move = 0, move

    def __call__(self, draws):
        rows = np.tile((np.arange(20) < 10) ^ (self.sweeps >= self.move), (draws, 1)).astype(np.int8)
        moments = np.tile(rows.sum(axis=0, dtype=float), (3, 1))
        self.sweeps += draws
        return Draws(rows, rows, np.arange(self.sweeps - draws, self.sweeps, dtype=float), moments, moments)


def test_sampling_on_is_bounded_and_thins_evenly():
    samplers = [Counter(), Counter()]
    traces, sweeps = sample_on([sampler(25) for sampler in samplers], samplers)
    assert sweeps == MOST_SWEEPS and samplers[0].sweeps == 25 * sweeps
    assert traces[0].log_ratio.tolist() == list(range(0, 25 * sweeps, sweeps))
    assert traces[0].row_probability.tolist() == [1] * 10 + [0] * 10


def test_sweeps_in_another_bicluster_are_not_averaged_in():
    samplers = [Counter(), Counter(move=50)]
    traces, sweeps = sample_on([sampler(25) for sampler in samplers], samplers)
    assert sweeps == 2 and set(traces[1].row_probability) == {0, 1}


def test_a_default_call_reaches_an_ess_of_400():
    planted = lt.datasets.planted_biclusters((200, 40), [(40, 7), (25, 10), (35, 8)], random_seed=1)
    found = lt.find_biclusters(planted.table, **SEEDED)
    assert max(one.idata.attrs["sweeps"] for one in found) > 1
    assert {one.idata["posterior"].sizes["draw"] for one in found} == {500}
    assert lt.diagnose(found).quantities["ess"].min() >= 400


@pytest.mark.parametrize("analysis", [lt.find_biclusters, lt.fit_biclusters])
def test_a_problem_is_warned_of_and_kept_in_the_summary(analysis):
    with pytest.warns(UserWarning, match="have not mixed"):
        found = analysis(lt.datasets.planted_biclusters(random_seed=1).table, draws=10, chains=2, **SEEDED)
    assert "have not mixed" in str(found)


def test_jumps_alone_sample_the_enumerated_posterior():
    target = bicluster_table(tiny_codes((4, 9), 1), "totals", {}, {}).part().target()[0]
    rng = np.random.default_rng(1)
    state, every = Chain(target, rng).state, np.array(list(product([0, 1], repeat=4)), dtype=np.int8)
    densities, widths = [], []
    for rows in every:
        place(target, state, rows, state.columns)
        densities.append(rows_log_ratio(target, state))
        widths.append(
            np.mean([draw_columns(target.column_prior, state.log_ratios, rng).sum() for _ in range(200)])
        )
    drawn = []
    for flips in rng.choice(every, 8000):
        try_jump(target, state, flips, rng)
        drawn.append([*state.rows, state.columns.mean()])
    exact = softmax(densities) @ np.column_stack([every, np.array(widths) / len(state.columns)])
    assert np.mean(drawn, axis=0) == pytest.approx(exact, abs=0.04)
