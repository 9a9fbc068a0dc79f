import re

import numpy as np
import pandas as pd
import pytest

import latentia as lt
from latentia.data.encoding import encode


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (range(1, 6), [99]),
        (range(1, 6), [8, 9]),
        (range(1, 3), [7, 9]),
        (range(1, 6), [7, 8, 9]),
        (range(1, 6), [-9, -1]),
        (range(1, 6), [94, 99]),
        (range(11), [55, 77, 88, 99]),
        ([1, 2, 3, 5], [255]),
        *((range(1, 6), [code]) for code in (90, 900, -90, 32767)),
        (range(11), [98, 99]),
        (range(1, 8), [-9, -8, 999]),
        (range(18, 90), [999]),
        (np.linspace(-3, 3, 50), [-9999]),
        (np.linspace(15, 40, 50), [999.9]),
    ],
)
def test_far_codes_are_named_with_both_remedies(values, codes, pooled):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(values, (200, 4)))
    gaps = rng.random(table.shape) < 0.05
    coded = table.mask(gaps, rng.choice(codes, table.shape))
    with pytest.raises(ValueError, match=re.escape(f"missing={codes}")) as refusal:
        encode(coded, pooled=pooled)
    clean = encode(table.mask(gaps), pooled=pooled).codes
    np.testing.assert_array_equal(encode(coded, missing=codes, pooled=pooled).codes, clean)
    kind = re.search(r"kind='(\w+)'", str(refusal.value))[1]
    assert encode(coded, kind=kind, pooled=pooled).codes.min() == 0


@pytest.mark.parametrize("dtype", [int, "Int64", "str", "category"])
def test_one_far_code_beside_a_scale_is_enough(dtype):
    table = pd.DataFrame({"a": [*[1, 2, 3, 4, 5] * 20, 99], "b": 1}).astype(dtype)
    with pytest.raises(ValueError, match=r"99 far from the other values of 'a'"):
        encode(table)
    assert encode(table, missing=99).codes[-1, 0] == -1


@pytest.mark.parametrize(
    "values",
    [
        [*[0, 1, 2, 3] * 20, 9],
        [*[0, 0, 1, 2, 5] * 20, 40, 111],
        [0, 1, 10, 100] * 20,
        [*range(18, 80), 99, 99] * 2,
        [*range(20, 60), 16_000, 16_000] * 2,
        [*range(100, 140), 0, 0] * 2,
        [-1, 1] * 20,
        [-2, -1, 1, 2] * 20,
        [1, 2, 3, 4, 6, 7] * 20,
        [*[0, 1, 2] * 20, 31, 45, 70, 150],
        [25, 31, 96, 28],
    ],
)
def test_tails_ceilings_and_old_age_are_values(values):
    assert encode({"a": values}).codes.min() == 0


@pytest.mark.parametrize("pooled", [False, True])
def test_a_matrix_of_counts_has_no_codes(pooled):
    counts = np.random.default_rng(0).negative_binomial(0.2, 0.1, (30, 5000))
    assert encode(counts, pooled=pooled).codes.shape == counts.shape


@pytest.mark.parametrize(
    ("name", "codes"), [("refusals_as_99.csv", [99]), ("scale_with_98_99.csv", [98, 99])]
)
def test_refusals_in_a_survey_stop_the_fit_until_they_are_named(shared_data, name, codes):
    table = lt.read_table(shared_data / "awkward" / name)
    with pytest.raises(ValueError, match=re.escape(f"missing={codes}")):
        lt.fit_latent_class(table, 2)
    assert not encode(table, missing=codes).encoding.measured.any()


@pytest.mark.parametrize("folder", ["surveys", "categorical", "structure", "subtypes", "expression"])
def test_real_tables_keep_all_their_columns(shared_data, folder):
    for path in (shared_data / folder).glob("*.csv.gz"):
        assert encode(lt.read_table(path)).encoding.left_out == (), path.name


def test_categories_of_digits_are_named_as_they_are_spelled():
    table = pd.DataFrame({"a": ["1", "2", "3", "99"] * 20}, dtype="category")
    with pytest.raises(ValueError, match=re.escape("missing=[99, '99']")):
        encode(table)
    assert encode(table, missing=[99, "99"]).encoding.categories == (("1", "2", "3"),)


def test_wide_scales_do_not_excuse_a_code_in_a_short_one():
    table = pd.DataFrame(np.random.default_rng(0).integers(101, size=(300, 8))).assign(
        q=[1, 2, 3, 4, 5, 99] * 50
    )
    with pytest.raises(ValueError, match="99 far from the other values of 'q',"):
        encode(table)


def test_discretize_stops_at_far_codes_too():
    table = {"age": [*range(18, 80), 999, 999] * 2}
    with pytest.raises(ValueError, match=r"missing=\[999\].*kind='measurements'"):
        lt.discretize(table)
    assert lt.discretize(table, missing=999)["age"].isna().sum() == 4
    assert lt.discretize(table, kind="measurements")["age"].iloc[-1] == 2


def test_a_digit_that_most_columns_hold_as_an_everyday_value_is_no_code():
    for seed in range(100):
        digits = np.random.default_rng(seed).integers(10, size=(20, 20))
        digits[:6, :6] = 7
        assert (encode(digits, pooled=True).codes == digits).all()
