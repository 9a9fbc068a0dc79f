import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from latentia.data.normal_scores import normal_scores


@given(st.lists(st.integers(-5, 5), min_size=2, max_size=40))
def test_scores_keep_order_and_ties_and_are_centred_with_at_most_unit_variance(values):
    column = np.array([*values, np.nan])[:, None]
    scores = normal_scores(column)[:, 0]
    assert np.isnan(scores[-1])
    assert np.array_equal(
        np.sign(np.subtract.outer(scores[:-1], scores[:-1])), np.sign(np.subtract.outer(values, values))
    )
    assert abs(scores[:-1].mean()) < 1e-12
    assert scores[:-1].var() <= 1


def test_new_values_fall_between_their_neighbours_and_never_beyond_the_ends():
    reference = np.array([[1.0], [2.0], [3.0]])
    low, middle, _ = normal_scores(reference)[:, 0]
    assert np.allclose(normal_scores(np.array([[-9.0], [1.5]]), reference)[:, 0], [low, (low + middle) / 2])
