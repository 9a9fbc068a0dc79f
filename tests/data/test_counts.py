import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import latentia as lt


@given(arrays(int, (4, 5), elements=st.integers(0, 50)))
def test_rows_come_to_one_total_whether_dense_or_sparse(counts):
    logs, thin = lt.normalize_counts(counts, 100), lt.normalize_counts(sparse.csr_matrix(counts), 100)
    assert np.expm1(logs).sum(axis=1) == pytest.approx(100 * counts.any(axis=1))
    assert isinstance(thin, sparse.csr_matrix) and thin.toarray() == pytest.approx(logs)


def test_labels_and_missing_cells_stay_and_the_depth_is_the_median():
    counts = pd.DataFrame({"a": [1, 10, 19], "b": [3, np.nan, 57]}, index=list("xyz"))
    expected = pd.DataFrame({"a": [10.0] * 3, "b": [30, np.nan, 30]}, index=list("xyz"))
    pd.testing.assert_frame_equal(np.expm1(lt.normalize_counts(counts)), expected)


def test_logs_are_not_counts():
    with pytest.raises(ValueError, match="log scale"):
        lt.normalize_counts(np.array([[-1.0, 2.0], [1.0, 2.0]]))
