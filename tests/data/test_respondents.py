import numpy as np
import pandas as pd
import pytest

from latentia.data.respondents import encode_covariates
from latentia.data.weights import check_weights

ROWS = pd.Index(["a", "b", "c"])


def test_labelled_values_are_matched_by_label():
    np.testing.assert_array_equal(check_weights(pd.Series({"c": 3, "a": 1, "b": 2}), ROWS), [1, 2, 3])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 2], "negative in rows 'b'"),
        ([1, np.nan, 2], "missing or infinite in rows 'b'"),
        ([0, 0, 0], "all zero"),
        ([1, 2], "2 rows, but the table has 3"),
        (pd.Series([1, 2, 3]), "row labels"),
        (["x", "y", "z"], "one number"),
        (3, "one entry for each row"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        check_weights(weights, ROWS)


def test_categories_become_terms_and_new_rows_get_the_same():
    frame = pd.DataFrame({"age": [20, 30, 40], "town": ["x", "z", "y"]}, ROWS)
    covariates = encode_covariates(frame, ROWS)
    assert covariates.terms == ["intercept", "age", "town[y]", "town[z]"]
    np.testing.assert_array_equal(covariates.apply(frame[["town", "age"]], ROWS[1:2]), [[1, 30, 0, 1]])
    with pytest.raises(ValueError, match="never saw: 'w'"):
        covariates.apply(frame.assign(town="w"), ROWS)
    with pytest.raises(ValueError, match="'age' is missing or infinite in 1 rows: 'b'"):
        encode_covariates(frame.assign(age=[1, None, 3]), ROWS)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.date_range("2020", periods=200), "dates or times"),
        ([f"p{n % 20}" for n in range(20)], "20 different texts"),
        ([str(n % 150) for n in range(600)], "150 different texts"),
        ([*map(str, range(30)), "old"], "'old' in row 30, where a number should be"),
    ],
)
def test_a_covariate_is_not_cut_into_a_term_for_each_value(values, message):
    with pytest.raises(ValueError, match=message):
        encode_covariates(pd.Series(values, name="z"), pd.RangeIndex(len(values)))
