from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

import latentia as lt
from latentia.bicluster.chain import new_chain
from latentia.bicluster.extending import MOST_SWEEPS, extend_until_mixed
from latentia.bicluster.kernels.draws import Draws, LabelDraws
from tests.bicluster_reference import spec_of, tiny_codes

SEEDED = {"random_seed": 1, "progressbar": False}


class Counter:
    """A chain whose log density is the number of its sweep. It moves to other rows at `move`."""

    def __init__(self, move=np.inf):
        self.sweeps, self.move = 0, move
        self.latest = self.draw(25)

    def draw(self, draws):
        rows = np.tile((np.arange(20) < 10) ^ (self.sweeps >= self.move), (draws, 1, 1)).astype(np.int8)
        side = LabelDraws(rows, *[rows.sum(axis=0, dtype=float)] * 4)
        self.sweeps += draws
        return Draws(side, side, np.arange(self.sweeps - draws, self.sweeps, dtype=float))


def test_extending_is_bounded_and_thins_evenly():
    chains = [Counter(), Counter()]
    assert extend_until_mixed(chains) == MOST_SWEEPS == chains[0].sweeps / 25
    assert chains[0].latest.log_ratio.tolist() == list(range(0, 25 * MOST_SWEEPS, MOST_SWEEPS))
    assert chains[0].latest.probability.rows[0] == pytest.approx([1] * 10 + [0] * 10)


def test_sweeps_in_another_bicluster_are_not_averaged_in():
    chains = [Counter(), Counter(move=50)]
    assert extend_until_mixed(chains) == 2
    assert set(chains[1].latest.probability.rows[0].round(9)) == {0, 1}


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
    spec, rng = spec_of(tiny_codes((4, 9), 1)), np.random.default_rng(1)
    chain, every = new_chain(spec, rng), np.array(list(product([0, 1], repeat=4)), dtype=np.int8)
    state, densities, widths, drawn = chain.state, [], [], []
    for rows in every:
        densities.append(chain.log_weight(rows))
        widths.append(
            np.mean([spec.columns.prior.draw_given(state.log_ratios, rng).sum() for _ in range(200)])
        )
    for flips in rng.choice(every, 8000):
        chain.try_jump(flips)
        drawn.append([*state.rows, state.columns.mean()])
    exact = softmax(densities) @ np.column_stack([every, np.array(widths) / len(state.columns)])
    assert np.mean(drawn, axis=0) == pytest.approx(exact, abs=0.04)
