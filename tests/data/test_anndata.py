import anndata
import numpy as np
import pandas as pd
import pytest

import latentia as lt

QUIET = {"random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def table():
    return lt.datasets.planted_biclusters((60, 20), [(20, 10)], random_seed=1).table.astype(float)


@pytest.fixture(scope="module")
def found(table):
    return lt.find_biclusters(table, background="totals", **QUIET)


def through_a_file(adata, folder):
    adata.write_h5ad(folder / "a.h5ad")
    return anndata.read_h5ad(folder / "a.h5ad")


def test_annotations_go_by_name_and_survive_a_file(table, found, tmp_path):
    adata = anndata.AnnData(table.iloc[::-1, ::-1].reindex([*table.index[::-1], "new"]).assign(other=0.0))
    found.annotate(adata)
    adata = through_a_file(adata, tmp_path)
    labels = adata.obs["latentia"]
    assert list(labels.cat.categories) == ["0", "-1"] and labels.index[labels.isna()].tolist() == ["new"]
    assert labels[table.index].astype(int).tolist() == found.labels.tolist()
    np.testing.assert_array_equal(adata.obsm["latentia"].loc[table.index], found.membership)
    np.testing.assert_array_equal(adata.varm["latentia"].loc[table.columns], found.column_membership)
    assert adata.varm["latentia"].loc["other"].isna().all()


def test_a_result_of_the_transpose_annotates_the_variables(table, found):
    found.annotate(adata := anndata.AnnData(table.T), key="module")
    assert adata.var["module"].astype(int).tolist() == found.labels.tolist()
    np.testing.assert_array_equal(adata.obsm["module"], found.column_membership)


def test_no_bicluster_can_be_written_too(table, tmp_path):
    adata = anndata.AnnData(pd.DataFrame(np.random.default_rng(0).normal(size=(60, 20)), *table.axes))
    lt.find_biclusters(adata.X, background="totals", **QUIET).annotate(adata)
    adata = through_a_file(adata, tmp_path)
    assert set(adata.obs["latentia"]) == {"-1"} and adata.obsm["latentia"].shape == (60, 0)


def test_every_latent_is_annotated(table, found, tmp_path):
    adata = anndata.AnnData(table)
    found.annotate(adata)
    items = table.columns[:6]
    parents = {"b/c": ["a"]} | {item: ["a" if j < 3 else "b/c"] for j, item in enumerate(items)}
    fit = lt.fit_structure(adata[:, items], lt.Structure({"a": 2, "b/c": 2}, parents), restarts=1, **QUIET)
    fit.annotate(adata)
    adata = through_a_file(adata, tmp_path)
    assert adata.obs["latentia"].astype(int).tolist() == fit.labels.tolist() and not adata.varm
    np.testing.assert_array_equal(adata.obsm["latentia_b_c"], fit.predict_proba(latent="b/c"))


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_what_cannot_be_annotated_is_left_as_it_was(table, found):
    for other, message in [
        (table.add_prefix("x", axis=0), "use predict"),
        (table.iloc[:, [0, 0]], "repeats"),
    ]:
        with pytest.raises(ValueError, match=message):
            found.annotate(adata := anndata.AnnData(other))
        assert adata.obs.empty and not adata.obsm
    with pytest.raises(TypeError, match="not a DataFrame"):
        found.annotate(table)
