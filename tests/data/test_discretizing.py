import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentia as lt

METHODS = ["quantile", "width", "kmeans"]
cells = st.one_of(st.integers(-3, 3).map(float), st.floats(-1e6, 1e6), st.just(np.nan))


@pytest.mark.parametrize("method", METHODS)
@given(st.lists(cells, min_size=1, max_size=30).map(np.array), st.integers(2, 6))
def test_bins_keep_order_and_ties_whatever_the_row_order(method, values, levels):
    codes = lt.discretize(values[:, None], levels, method)[0].to_numpy(float)
    np.testing.assert_array_equal(np.isnan(codes), np.isnan(values))
    assert not ((values[:, None] <= values) & (codes[:, None] > codes)).any()
    assert not (codes >= levels).any()
    np.testing.assert_array_equal(lt.discretize(values[::-1, None], levels, method)[0][::-1], codes)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("quantile", [0, 0, 0, 0, 1, 1, 1, 1]),
        ("width", [0, 0, 0, 0, 0, 0, 0, 1]),
        ("kmeans", [0, 0, 0, 0, 0, 1, 1, 1]),
    ],
)
def test_each_method_cuts_where_it_should(method, expected):
    assert list(lt.discretize({"x": [0, 0.1, 0.2, 0.3, 0.4, 9, 9.5, 20]}, 2, method)["x"]) == expected


def test_quantile_bins_equal_those_of_pandas_without_ties():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 5)))
    np.testing.assert_array_equal(lt.discretize(table, 4), table.apply(pd.qcut, q=4, labels=False))


def test_a_common_value_leaves_the_other_levels_to_the_rest():
    assert list(lt.discretize({"x": [0] * 8 + [1, 2, 3, 4]})["x"]) == [0] * 8 + [1, 1, 2, 2]


def test_rows_can_be_cut_and_ids_and_missing_codes_are_left_out():
    table = pd.DataFrame({"gene": ["p", "q"], "a": [1, 9], "b": [2, 8], "c": [-1, 7]})
    codes = lt.discretize(table, 2, axis=1, missing=-1)
    assert codes.fillna(-1).to_dict("list") == {"a": [0, 1], "b": [1, 1], "c": [-1, 0]}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"levels": 200}, "levels"), ({"method": "median"}, "'median'"), ({"axis": 2}, "axis")],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        lt.discretize([[1.0], [2.0]], **options)


def test_words_cannot_be_cut():
    with pytest.raises(ValueError, match="do not hold numbers: 'b'"):
        lt.discretize({"a": [1, 2, 3], "b": ["x", "x", "y"]})
