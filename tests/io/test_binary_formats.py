import gzip
import io
import sys

import anndata
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse
from scipy.io import mmwrite

import latentia as lt

SURVEY = pd.DataFrame(
    {
        "id": [101, 102, 103, 104, 105, 106],
        "trust": [3, 1, 2, 9, 1, 3],
        "scale": [1, 4, 7, 2, 4, 1],
        "age": [34, 99, 51, 28, 51, 70],
        "town": ["Köln", "", "Bonn", "Köln", "Bonn", "Bonn"],
    }
)
LABELS = {
    "trust": {1: "Low", 2: "Middle", 3: "High", 9: "Refused"},
    "scale": {1: "Never", 7: "Always"},
    "age": {99: "Refused"},
}
COUNTS = np.array([[0, 2, 0, 7], [1, 0, 0, 9], [0, 0, 5, 8]])


@pytest.fixture(params=["sav", "dta"])
def survey(request, tmp_path):
    path = tmp_path / f"survey.{request.param}"
    if request.param == "sav":
        gaps = {"trust": [9], "age": [{"lo": 97, "hi": 99}]}
        pyreadstat.write_sav(
            SURVEY,
            path,
            variable_value_labels=LABELS,
            missing_ranges=gaps,
            variable_measure={"trust": "ordinal"},
        )
    else:
        tagged = SURVEY.astype({"trust": object, "age": object}).replace({9: "a", 99: "b"})
        labels = LABELS | {"trust": LABELS["trust"] | {"a": "Refused"}}
        gaps = {"trust": ["a"], "age": ["b"]}
        pyreadstat.write_dta(tagged, path, variable_value_labels=labels, missing_user_values=gaps)
    return path


def test_value_labels_and_missing_codes(survey):
    table = lt.read_table(survey)
    assert table.index.tolist() == [str(n) for n in SURVEY["id"]] and table.index.name == "id"
    assert table["trust"].cat.categories.tolist() == ["Low", "Middle", "High"]
    assert table["trust"].cat.codes.tolist() == [2, 0, 1, -1, 0, 2]
    assert table["trust"].cat.ordered == (survey.suffix == ".sav")
    assert table["scale"].tolist() == SURVEY["scale"].tolist()
    np.testing.assert_array_equal(table["age"], [34, np.nan, 51, 28, 51, 70])
    assert table["town"].fillna("gap").tolist() == ["Köln", "gap", "Bonn", "Köln", "Bonn", "Bonn"]


def test_the_options_for_columns_apply(survey):
    table = lt.read_table(survey, index_col=False, missing=["Middle", 4], categorical="scale", drop="town")
    assert table.columns.tolist() == ["id", "trust", "scale", "age"]
    assert table["trust"].cat.categories.tolist() == ["Low", "High"]
    assert table["scale"].cat.categories.tolist() == ["Never", "2", "Always"]
    with pytest.raises(ValueError, match="skip_lines does not apply"):
        lt.read_table(survey, skip_lines=2)
    with pytest.raises(ValueError, match="no column 'sex'"):
        lt.read_table(survey, drop="sex")


def test_codes_that_share_a_label_stay_apart(tmp_path):
    labels = {"job": {1: "Cook", 2: "Other", 3: "Other"}}
    pd.DataFrame({"job": [1, 2, 3, 1]}).to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    assert lt.read_table(tmp_path / "a.dta")["job"].tolist() == ["Cook", "Other (2)", "Other (3)", "Cook"]


@pytest.mark.parametrize("index", [True, False])
def test_parquet_gives_what_csv_does(tmp_path, index):
    table = lt.datasets.golub().table.iloc[:30, :8].rename_axis(index="sample", columns=None) + 0.5
    table.iloc[2, 3] = np.nan
    table.to_csv(tmp_path / "a.csv")
    (table if index else table.reset_index()).to_parquet(tmp_path / "a.parquet")
    assert_frame_equal(lt.read_table(tmp_path / "a.parquet"), lt.read_table(tmp_path / "a.csv"))


def test_a_nested_column_is_named(tmp_path):
    pd.DataFrame({"a": [1, 1], "tags": [["x"], []]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="drop='tags'"):
        lt.read_table(tmp_path / "a.parquet")
    assert lt.read_table(tmp_path / "a.parquet", drop="tags").shape == (2, 1)


def test_an_h5ad_keeps_its_obs_and_stays_sparse(tmp_path):
    obs = pd.DataFrame({"batch": [1, 2, 2]}, list("abc"))
    anndata.AnnData(sparse.csr_matrix(COUNTS), obs).write_h5ad(tmp_path / "a.h5ad")
    adata = lt.read_table(tmp_path / "a.h5ad", drop="3")
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS[:, :3])
    assert adata.obs["batch"].to_dict() == obs["batch"].to_dict()


def write_10x(folder, prefix="", ending="", genes="features", last="Gene Expression"):
    mmwrite(matrix := io.BytesIO(), sparse.coo_array(COUNTS.T))
    lines = zip(
        ["E1", "E2", "E3", "E4"], ["NA", "TBCE", "TBCE", "CD3"], [*["Gene Expression"] * 3, last], strict=True
    )
    features = "".join("\t".join(line[: 2 if genes == "genes" else 3]) + "\n" for line in lines)
    files = {
        "matrix.mtx": matrix.getvalue(),
        "barcodes.tsv": b"A-1\nC-1\nG-1\n",
        f"{genes}.tsv": features.encode(),
    }
    for name, content in files.items():
        (folder / f"{prefix}{name}{ending}").write_bytes(gzip.compress(content) if ending else content)


@pytest.mark.parametrize("layout", [("", ".gz", "features"), ("", "", "genes"), ("GSM1_", ".gz", "genes")])
def test_a_10x_folder_has_cells_as_rows(tmp_path, layout):
    write_10x(tmp_path, *layout)
    for path in (tmp_path, *tmp_path.glob("*.mtx*")):
        adata = lt.read_table(path)
        np.testing.assert_array_equal(adata.X.toarray(), COUNTS)
        assert adata.var_names.tolist() == ["NA", "TBCE", "TBCE-1", "CD3"]
        assert adata.obs_names.tolist() == ["A-1", "C-1", "G-1"] and adata.var["gene_ids"].iloc[2] == "E3"
    adata.write_h5ad(tmp_path / "a.h5ad")


def test_antibodies_are_not_taken_for_genes(tmp_path):
    write_10x(tmp_path, last="Antibody Capture")
    with pytest.warns(UserWarning, match="Antibody Capture"):
        np.testing.assert_array_equal(lt.read_table(tmp_path).X.toarray(), COUNTS[:, :3])


def test_what_is_wrong_with_a_10x_folder_is_named(tmp_path):
    write_10x(tmp_path)
    (tmp_path / "barcodes.tsv").write_text("A-1\n")
    with pytest.raises(ValueError, match="3 barcodes, but the files beside it list 4 and 1"):
        lt.read_table(tmp_path)
    (tmp_path / "barcodes.tsv").unlink()
    with pytest.raises(ValueError, match=r"beside it, in barcodes\.tsv"):
        lt.read_table(tmp_path)
    write_10x(tmp_path, "second_")
    with pytest.raises(ValueError, match="several matrices"):
        lt.read_table(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "library", "extra"),
    [
        ("h5ad", "anndata", "anndata"),
        ("parquet", "pyarrow", "parquet"),
        ("feather", "pyarrow", "parquet"),
        ("sav", "pyreadstat", "spss"),
        ("dta", "pyreadstat", "stata"),
    ],
)
def test_a_damaged_file_and_a_missing_extra_are_named(tmp_path, monkeypatch, suffix, library, extra):
    with pytest.raises(FileNotFoundError):
        lt.read_table(path := tmp_path / f"a.{suffix}")
    path.write_bytes(bytes(range(256)))
    with pytest.raises(ValueError, match=rf"a\.{suffix}: The file cannot be read as"):
        lt.read_table(path)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"extra '{extra}': pip install {library}"):
        lt.read_table(path)


def test_another_hdf5_file_is_not_blamed_on_its_encoding(tmp_path):
    anndata.AnnData(COUNTS).write_h5ad(tmp_path / "a.h5")
    with pytest.raises(ValueError, match="HDF5"):
        lt.read_table(tmp_path / "a.h5")


def test_feather_is_read_and_a_program_s_own_format_is_named(tmp_path):
    table = pd.DataFrame({"id": ["a", "b", "c"], "x": [1.5, 2.5, 0.5], "y": [3.0, 1.0, 2.5]})
    table.to_feather(tmp_path / "a.feather")
    assert_frame_equal(lt.read_table(tmp_path / "a.feather"), table.set_index("id"))
    table.to_pickle(tmp_path / "a.pkl")
    with pytest.raises(ValueError, match="Export the table from Python"):
        lt.read_table(tmp_path / "a.pkl")
