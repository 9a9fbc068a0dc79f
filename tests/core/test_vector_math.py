import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentia.core.vector_math import binary_scale, exp, log


@given(st.floats(-700, 700))
def test_exp(x):
    assert exp(x) == pytest.approx(math.exp(x), rel=2e-13, abs=0)


@given(st.floats(1e-300, 1e300))
def test_log_and_scale(x):
    assert log(x) == pytest.approx(math.log(x), rel=1e-14, abs=1e-15)
    factor, log_inverse = binary_scale(x)
    assert 1 <= x * factor < 2
    assert log_inverse == pytest.approx(-math.log(factor))


def test_the_ends_stay_finite():
    assert 0 < exp(-math.inf) < 1e-300
    assert -710 < log(0.0) < -700
