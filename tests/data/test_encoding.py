import copy
import pickle
import re
import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import latentia as lt
from latentia.data.encoding import encode

seeds = st.integers(0, 10_000)
KINDS = {
    "array": lambda t: t.to_numpy(copy=True),
    "Fortran array": lambda t: np.asfortranarray(t.to_numpy(copy=True)),
    "masked array": lambda t: np.ma.array(t.fillna(77).to_numpy(), mask=t.isna().to_numpy()),
    "lists": lambda t: t.astype(object).where(t.notna(), None).to_numpy().tolist(),
    "nullable": lambda t: t.convert_dtypes(),
    "objects": lambda t: t.astype(object).where(t.notna(), pd.NA),
    "sparse columns": lambda t: t.astype(pd.SparseDtype(float, 0)),
    "DataArray": xr.DataArray,
    "csr": lambda t: sparse.csr_matrix(t.to_numpy()),
    "coo": lambda t: sparse.coo_array(t.to_numpy()),
    "AnnData": anndata.AnnData,
    "sparse AnnData": lambda t: anndata.AnnData(sparse.csc_matrix(t.to_numpy()), t[[]], t.T[[]]),
}


def numbers(seed):
    """Codes from 0, codes with gaps, counts with ties, measurements, a constant, and an empty column."""
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 60)
    columns = [
        rng.integers(0, 3, n),
        rng.choice([1, 5, 40], n),
        rng.geometric(0.1, n) - 1,
        rng.normal(size=n),
    ]
    values = np.column_stack([*columns, np.ones(n), np.full(n, np.nan)])
    values[rng.random(values.shape) < 0.1] = np.nan
    return pd.DataFrame(values, index=[f"r{i}" for i in range(n)], columns=list("abcdef"))


def mixed(seed):
    table, rng = numbers(seed), np.random.default_rng(seed)
    return table.assign(
        word=rng.choice(np.array(["x", "y", None]), len(table)),
        flag=rng.random(len(table)) < 0.5,
        grade=pd.Categorical(rng.choice(["low", "high"], len(table)), ["low", "mid", "high"], ordered=True),
    )


@given(seeds, st.booleans())
def test_every_kind_of_table_gives_the_same_codes(seed, pooled):
    table = numbers(seed)
    expected = encode(table, pooled=pooled)
    for name, convert in KINDS.items():
        encoded = encode(convert(table), pooled=pooled)
        np.testing.assert_array_equal(encoded.codes, expected.codes, name)
        assert encoded.encoding.categories == expected.encoding.categories


@pytest.mark.parametrize("kind", ["DataArray", "AnnData", "sparse AnnData"])
def test_labels_survive(kind):
    table = numbers(0)
    encoded = encode(KINDS[kind](table))
    assert (list(encoded.rows), list(encoded.columns)) == (list(table.index), list(table.columns))


@pytest.mark.parametrize("backed", [None, "r"])
@pytest.mark.parametrize("kind", ["AnnData", "sparse AnnData"])
def test_an_anndata_from_disk(kind, backed, tmp_path):
    KINDS[kind](numbers(0)).write_h5ad(tmp_path / "a.h5ad")
    loaded = anndata.read_h5ad(tmp_path / "a.h5ad", backed=backed)
    np.testing.assert_array_equal(encode(loaded).codes, encode(numbers(0)).codes)


@pytest.mark.parametrize("kind", KINDS)
def test_the_input_is_never_changed(kind):
    table = KINDS[kind](numbers(1))
    before = copy.deepcopy(table)
    for call in (encode, lt.discretize, lt.top_variable):
        call(table, missing=40)
    assert pickle.dumps(copy.deepcopy(table)) == pickle.dumps(before)


@given(seeds, st.booleans())
def test_row_order_is_irrelevant(seed, pooled):
    table = mixed(seed)
    order = np.random.default_rng(seed).permutation(len(table))
    shuffled = encode(table.iloc[order], pooled=pooled)
    np.testing.assert_array_equal(shuffled.codes, encode(table, pooled=pooled).codes[order])


@given(seeds, st.integers(2, 8))
def test_codes_keep_order_and_ties_and_gaps(seed, levels):
    table = numbers(seed)
    encoded = encode(table, levels=levels)
    np.testing.assert_array_equal(encoded.codes < 0, table.isna())
    for values, codes, n_levels in zip(
        table.to_numpy().T, encoded.codes.T, encoded.encoding.n_levels, strict=True
    ):
        assert not ((values[:, None] <= values) & (codes[:, None] > codes)).any()
        assert set(codes[codes >= 0]) in (set(), set(range(n_levels)))


@given(seeds)
def test_new_rows_get_the_codes_of_the_old_ones(seed):
    table = mixed(seed)
    encoded = encode(table, missing=40)
    encoding = pickle.loads(pickle.dumps(encoded.encoding))
    for new in (table.iloc[:1, ::-1].assign(extra=1), table[:1].astype(object), table[:1].convert_dtypes()):
        np.testing.assert_array_equal(encoding.apply(new).codes, encoded.codes[:1])


def test_a_sparse_matrix_is_not_made_dense_in_floats(monkeypatch):
    monkeypatch.setattr("latentia.data.table.BLOCK_CELLS", 20_000)
    matrix = sparse.random_array((2000, 1000), density=0.01, rng=0, format="csr")
    for call in (encode, lt.discretize):
        tracemalloc.start()
        call(matrix)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2000 * 1000 * 4


def test_twelve_whole_numbers_are_codes_and_thirteen_are_measurements():
    table = pd.DataFrame(
        {"few": np.arange(26) % 12 * 5 + 1, "many": np.arange(26) % 13, "halves": [0.5, 1] * 13}
    )
    assert list(encode(table).encoding.n_levels) == [12, 3, 2]
    assert list(encode(table).encoding.measured) == [False, True, True]
    assert encode(table, pooled=True).encoding.measured.all()
    assert list(encode(table, kind="codes").encoding.n_levels) == [12, 13, 2]
    assert list(encode(table, kind={"few": "measurements", "many": "codes"}).encoding.n_levels) == [3, 13, 2]


def test_pooled_columns_share_their_levels():
    assert encode([[1, 2], [2, 5]], pooled=True).codes.tolist() == [[0, 1], [1, 2]]


def test_categories_keep_their_own_order():
    encoding = encode(mixed(0).assign(digits=lambda t: np.resize(["10", "2"], len(t)))).encoding
    assert encoding.categories[-4:] == (("x", "y"), (False, True), ("low", "high"), ("2", "10"))
    assert list(encoding.ordered[-4:]) == [False, False, True, False]


def test_missing_names_numbers_and_words():
    table = pd.DataFrame({"a": [1, 99, 2], "b": ["x", "x", "refused"], "c": ["0.5", "refused", "1.5"]})
    assert encode(table, missing=[99, "refused", pd.NA]).codes.tolist() == [
        [0, 0, 0],
        [-1, 0, -1],
        [1, -1, 1],
    ]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", range(100, 500, 10)),
        ("SEQN", np.delete(np.arange(7000, 7050), range(1, 50, 5))),
        ("case", [np.nan, *range(1, 40)]),
        ("line", np.random.default_rng(0).permutation(40)),
        ("key", 114_000_000_000 + np.random.default_rng(0).integers(10**6, size=40)),
        ("Respondent ID", np.arange(40.0) * 3),
        ("patient", [f"p{n // 2}" for n in range(40)]),
        ("X", range(40, 0, -1)),
        ("who", [f"r{n}" for n in range(40)]),
        ("who", pd.Categorical([f"r{n}" for n in range(40)])),
        ("batch", [f"{n:03}" for n in range(40)]),
        ("when", pd.date_range("2024-01-01", periods=40)),
    ],
)
def test_an_id_column_is_never_an_item(name, values):
    table = pd.DataFrame({"a": [0, 1] * 20, name: values})
    encoded = encode(table)
    assert list(encoded.columns) == ["a"]
    assert encoded.rows.equals(table.index)
    assert f"ids, dates or free text: {name!r}" in encoded.encoding.describe()
    assert list(encode(table, kind={name: "codes"}).columns) == ["a", name]


@pytest.mark.parametrize(
    "values", [9000 + np.arange(40) * 70 + np.arange(40) % 7, np.arange(40) * 5, np.arange(40) // 2]
)
def test_numbers_that_may_be_ids_or_a_sorted_measurement_are_refused(values):
    table = pd.DataFrame({"a": [0, 1] * 20, "x": values})
    with pytest.raises(ValueError, match=re.escape("kind={'x': 'measurements'}")):
        encode(table)
    assert list(encode(table, kind={"x": "measurements"}).encoding.measured) == [False, True]


def test_measurements_stay_whatever_their_names_and_are_named_as_binned():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(100, 90_000, 200) for name in ("patient", "sample", "no")})
    table = table.assign(age=np.sort(rng.integers(18, 90, 200)), year=np.repeat(range(1980, 2020), 5), a=1)
    encoding = encode(table).encoding
    assert encoding.left_out == ()
    assert "3 quantile bins ('patient', 'sample', 'no', 'age', 'year')" in encoding.describe()


def test_items_that_resemble_ids_stay():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.permutation(40) for name in ("rank", "ID1", "paid")})
    table = table.assign(site_id=[1, 2] * 20, NO=rng.normal(size=40), text=rng.normal(size=40).astype(str))
    encoding = encode(table).encoding
    assert encoding.columns.equals(table.columns)
    assert encoding.measured[-1]


@pytest.mark.parametrize("dtype", [object, "str"])
@pytest.mark.parametrize("values", [np.arange(30) / 7, np.arange(30) % 3])
def test_a_stray_word_among_numbers_names_the_cell(values, dtype):
    table = pd.DataFrame({"dose": pd.Series([*values[:7], "oops", *values[8:]], dtype=object).astype(dtype)})
    with pytest.raises(ValueError, match="Row 7, column 'dose' has 'oops'"):
        encode(table)
    clean = pd.DataFrame({"dose": values}).drop(index=7).reindex(range(30))
    np.testing.assert_array_equal(encode(table, missing="oops").codes, encode(clean).codes)
    assert "oops" in encode(table, kind={"dose": "codes"}).encoding.categories[0]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (np.empty((0, 3)), {}, "empty"),
        ([1, 2, 3], {}, "two dimensions"),
        ("data.csv", {}, "lt.read_table('data.csv')"),
        (lt.datasets.LabelledTable(pd.DataFrame(), pd.Series()), {}, "Pass its .table"),
        ([[1.5, np.inf]], {}, "infinite value in row 0, column 1"),
        (np.ones((2, 2), complex), {}, "complex"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "repeated column labels: 'a'"),
        (pd.DataFrame([[1], [2]], index=["r", "r"]), {}, "repeated row labels: 'r'"),
        ({"a": [f"w{n % 200}" for n in range(2000)]}, {}, "200 distinct values"),
        ({"a": np.arange(200) / 2}, {"kind": "codes"}, "200 distinct values"),
        ({"id": range(20)}, {}, "nothing to model"),
        ([[1]], {"levels": 1}, "levels"),
        ([[1]], {"kind": "numbers"}, "'numbers'"),
        ([[1]], {"kind": {"b": "codes"}}, "column 'b'"),
    ],
)
def test_bad_input_names_its_cause(table, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        encode(table, **options)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"a": [3], "b": ["x"]}, "'a' has levels that the fit never saw: 3"),
        ({"a": [1], "b": ["z"]}, "'b' has levels that the fit never saw: 'z'"),
        ({"a": ["one"], "b": ["x"]}, "column 'a' has 'one'"),
        ({"a": [1]}, "lacks columns that the fit uses: 'b'"),
    ],
)
def test_new_rows_that_do_not_fit_are_refused(new, message):
    with pytest.raises(ValueError, match=message):
        encode({"a": [1, 2], "b": ["x", "y"]}).encoding.apply(new)


DAYS = pd.date_range("2024-01-01", periods=30).repeat(4)


@pytest.mark.parametrize(
    "values",
    [
        DAYS,
        DAYS.strftime("%Y-%m-%d"),
        DAYS.strftime("%d.%m.%y"),
        DAYS.strftime("%m/%d/%Y 9:30 AM"),
        [None if row % 15 else f"A remark on question {row}" for row in range(120)],
    ],
)
def test_the_dates_and_comments_of_a_survey_are_not_items(values):
    table = pd.DataFrame({"q": np.arange(120) % 2, "wave": DAYS[::40].repeat(40), "extra": values})
    assert encode(table).encoding.left_out == ("extra",)
    assert encode(table, kind={"extra": "codes"}).encoding.left_out == ()
