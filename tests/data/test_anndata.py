import anndata
import dask.array
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import latentia as lt
from latentia.data.table import as_table, named_columns

QUIET = {"random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def table():
    values = np.random.default_rng(1).integers(3, size=(60, 20)).astype(float)
    values[::3, :10] += 5
    return pd.DataFrame(values).add_prefix("r", axis=0).add_prefix("c")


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
    inside = found.labels == 0
    effects = adata.varm["latentia_effect"].loc[table.columns, "0"]
    np.testing.assert_allclose(effects, table[inside].mean() - table[~inside].mean(), atol=1e-6)
    assert adata.varm["latentia"].loc["other"].isna().all()


def test_a_result_of_the_transpose_annotates_the_variables(table, found):
    found.annotate(adata := anndata.AnnData(table.T), key="module")
    assert adata.var["module"].astype(int).tolist() == found.labels.tolist()
    np.testing.assert_array_equal(adata.obsm["module"], found.column_membership)


def test_default_names_do_not_put_genes_labels_on_cells(table):
    adata = anndata.AnnData(table.to_numpy())
    found = lt.find_biclusters(adata.T, max_biclusters=1, **QUIET)
    found.annotate(adata)
    assert adata.obs.empty and adata.var["latentia"].astype(int).tolist() == found.labels.tolist()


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


def test_named_classes_in_groups_from_obs(table, tmp_path):
    adata = anndata.AnnData(table.iloc[:, :5].copy(), pd.DataFrame({"site": ["x", "y"] * 30}, table.index))
    adata.X = np.where(np.arange(60)[:, None] == 1, np.nan, adata.X)
    fit = lt.fit_latent_class(adata, 2, groups="site", restarts=1, **QUIET).named(["low", "up/high"])
    fit.annotate(adata)
    labels = through_a_file(adata, tmp_path).obs["latentia"]
    assert labels.value_counts().to_dict() == {"low": 39, "up/high": 20} and labels.isna().iloc[1]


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


@pytest.fixture
def layered(table):
    """X holds nothing, so a result shows which matrix was read."""
    obs = pd.DataFrame({"batch": ["a", "b"] * 30, "age": np.arange(60.0) % 7}, table.index)
    layers = {"kept": sparse.csr_matrix(table.to_numpy())}
    return anndata.AnnData(np.zeros(table.shape), obs, table.T[[]], layers=layers)


@pytest.mark.parametrize(
    ("analysis", "options"),
    [
        (lt.find_biclusters, {"background": "totals"}),
        (lt.fit_biclusters, {"background": "correlated", "biclusters": 2, "covariates": ["batch", "age"]}),
        (lt.fit_latent_class, {"classes": 2, "restarts": 1, "covariates": "batch"}),
    ],
)
def test_a_layer_and_obs_serve_the_fit_and_its_predictions(table, layered, analysis, options, tmp_path):
    analysis(layered, layer="kept", **options, **QUIET).save(tmp_path / "fit.nc")
    fit = lt.load(tmp_path / "fit.nc")
    plain = table.join(layered.obs[np.atleast_1d(options.get("covariates", []))])
    expected = analysis(plain, **options, **QUIET)
    assert expected.membership.std().max() > 0.3
    np.testing.assert_allclose(fit.membership, expected.membership, atol=1e-6)
    for new in (layered[:9], plain[:9]):
        np.testing.assert_allclose(fit.predict_proba(new), expected.predict_proba(plain[:9]), atol=1e-6)
    with pytest.raises(ValueError, match="layer 'kept', which the AnnData lacks"):
        fit.predict(anndata.AnnData(table, layered.obs))


def test_a_layer_serves_the_transforms_and_the_studies(table, layered):
    assert lt.top_variable(layered, 5, layer="kept").equals(lt.top_variable(table, 5))
    batch = layered.obs["batch"]
    assert lt.select_genes(layered, batch, 3, layer="kept").equals(lt.select_genes(table, batch, 3))
    np.testing.assert_array_equal(lt.discretize(layered, layer="kept"), lt.discretize(table))
    logs = lt.normalize_counts(layered, layer="kept")
    np.testing.assert_allclose(logs.X.toarray(), lt.normalize_counts(table))
    options = {"classes": 2, "restarts": 1, "covariates": "batch", "cores": 1, **QUIET}
    ours = lt.cross_validate(layered, lt.fit_latent_class, layer="kept", **options)
    assert repr(ours) == repr(lt.cross_validate(table.join(batch), lt.fit_latent_class, **options))


def test_wrong_names_are_named(table, layered):
    for given, options, message in [
        (layered, {"layer": "counts"}, "Its layers are 'kept'"),
        (table, {"layer": "kept"}, "is for an AnnData"),
        (layered, {"covariates": ["sex"]}, "obs lacks: 'sex'"),
    ]:
        with pytest.raises(ValueError, match=message):
            lt.fit_biclusters(given, **options)


def test_sparse_dask_chunks_stay_sparse(table, layered, tmp_path):
    lazy = dask.array.from_array(layered.layers["kept"], chunks=(16, -1), asarray=False)
    for given in (lazy, anndata.AnnData(lazy)):
        np.testing.assert_array_equal(as_table(given).values.toarray(), table)
    layered.write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad") as file:
        on_disk = anndata.experimental.read_lazy(file)
        np.testing.assert_array_equal(as_table(on_disk, "kept").values.toarray(), table)
        assert named_columns(on_disk)["batch"].tolist() == layered.obs["batch"].tolist()


@pytest.mark.parametrize("form", [lambda adata: adata, lambda adata: adata.X], ids=["AnnData", "array"])
@pytest.mark.parametrize("side", ["obs", "var"])
def test_the_values_tell_the_sides_of_a_square_table_with_default_names(table, side, form):
    adata = anndata.AnnData(table.to_numpy()[:20])
    found = lt.find_biclusters(form(adata if side == "obs" else adata.T), background="totals", **QUIET)
    found.annotate(adata)
    assert getattr(adata, side)["latentia"].astype(int).tolist() == found.labels.tolist()
    assert adata.obs.empty != adata.var.empty
