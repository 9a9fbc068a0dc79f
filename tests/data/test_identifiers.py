import numpy as np
import pandas as pd
import pytest

import latentia as lt
from latentia.data.encoding import encode

RNG = np.random.default_rng(0)


def beside_an_item(name, values):
    return pd.DataFrame({name: values, "a": np.arange(len(values)) % 2})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("subject", np.repeat(np.arange(1, 31), 10)),
        ("patient", np.tile(np.arange(101, 201), 3)),
        ("respondent_no", RNG.choice(10**6, 300, replace=False)),
        ("Respondent", 10**5 + RNG.choice(9 * 10**5, 300, replace=False)),
        ("case", RNG.permutation(50) + 1),
    ],
)
def test_a_name_settles_numbers_that_could_be_ids(name, values):
    assert encode(beside_an_item(name, values)).encoding.left_out == (name,)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("icd", [f"F{n}" for n in RNG.integers(10, 40, 100)]),
        ("subject", RNG.integers(1, 31, 300)),
        ("income", np.sort(RNG.lognormal(10, 0.7, 100).astype(int))),
        *(("people", np.sort(RNG.lognormal(15, 1, n).astype(int))[::-1]) for n in (20, 50, 100)),
    ],
)
def test_codes_and_sorted_measurements_stay(name, values):
    assert encode(beside_an_item(name, values)).encoding.left_out == ()


@pytest.mark.parametrize("values", [np.arange(1970, 2020), RNG.permutation(16) + 1])
def test_years_and_ranks_are_never_dropped_unasked(tmp_path, values):
    table = beside_an_item("x", values)
    table.to_csv(tmp_path / "table.csv", index=False)
    pd.testing.assert_frame_equal(lt.read_table(tmp_path / "table.csv"), table)
    assert list(lt.discretize(table)) == ["x", "a"]
    with pytest.raises(ValueError, match="may be ids or measurements"):
        encode(table)
