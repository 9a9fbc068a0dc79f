"""Files that an earlier version wrote still open, and still give the right answers."""

import ast
from dataclasses import is_dataclass
from pathlib import Path

import arviz as az
import numpy as np
import pytest

import latentia as lt
from latentia.io.saved_types import SAVED_TYPES, saved_type
from tests.results.format_1.write import EXAMPLES, FOLDER, blocks


def opened(name):
    return lt.load(FOLDER / f"{name}.nc")


def test_every_type_of_result_has_a_file_that_arviz_opens_too():
    declared = {
        node.name
        for path in Path(lt.__file__).parent.rglob("*.py")
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ClassDef) and "Result" in map(ast.unparse, node.bases)
    }
    assert {type(opened(name)).__name__ for name in EXAMPLES} == declared
    assert all(is_dataclass(saved_type(name)) for name in SAVED_TYPES)
    for name in EXAMPLES:
        with az.from_netcdf(FOLDER / f"{name}.nc") as tree:
            assert tree.attrs["latentia_format"] == 1


@pytest.mark.parametrize("name", ["masked", "joint"])
def test_biclusters(name):
    found, table = opened(name), blocks()
    assert {tuple(one.rows) for one in found} == {tuple(table.index[:12]), tuple(table.index[12:24])}
    for one in found:
        assert set(one.score(table).nlargest(12).index) == set(one.rows)
        assert one.idata.posterior["rows"].sel(row=one.rows).mean() > 0.45
        assert {variable.name for variable in one.model.free_RVs} == {"rows", "columns"}
    assert "2 biclusters in 48 rows x 16 columns" in repr(found) and found.plot().axes


def test_the_joint_chains_of_the_first_release_are_known_to_be_copies():
    assert "lone mode" in lt.diagnose(opened("joint")).problems


def test_classes_with_weights_and_a_covariate():
    fit = opened("classes")
    # poLCA's figures for this model.
    assert (fit.n_observations, fit.n_parameters) == (315, 10)
    assert fit.log_prob() @ fit.weights == pytest.approx(-429.64, abs=0.5)
    assert fit.log_likelihood == pytest.approx(-429.6384, abs=1e-3)
    assert fit.coefficients.loc["GPA", 1] == pytest.approx(-0.8425, abs=1e-3)


def test_structure():
    fit = opened("structure")
    assert fit.structure == lt.Structure({"X1": 2}, {item: ["X1"] for item in lt.datasets.values()})
    assert fit.log_likelihood == pytest.approx(-504.4677, abs=1e-3)
    np.testing.assert_allclose(fit.predict_proba(lt.datasets.values()).mean(), [0.72, 0.28], atol=0.01)
    assert fit.search_path["score"].iloc[-1] == pytest.approx(-fit.bic / 2, abs=0.01)


def test_diagnosis():
    diagnosis = opened("diagnosis")
    assert len(diagnosis.chains) == 2 and len(diagnosis.labels) == 48 + 16
    assert (diagnosis.labels["probability"] > 0.9).sum() >= 12 + 8
    assert diagnosis.verdict in repr(diagnosis)


def test_comparison():
    comparison = opened("comparison")
    assert comparison.best == {"bic": 3}
    assert comparison["bic"].tolist() == pytest.approx([706.07, 697.14], abs=0.01)
    assert comparison.fits[3].log_likelihood == pytest.approx(-293.705, abs=1e-3)


def test_monte_carlo_test():
    test = opened("test")
    assert (test.p_value, len(test.null)) == (0.05, 19) and "p = 0.05" in repr(test)


def test_cross_validation():
    study = opened("folds")
    assert study.rows.index.equals(blocks().index) and study.folds["rows"].tolist() == [16] * 3
    assert study.rows["label"].tolist() == ["a"] * 12 + ["b"] * 12 + ["c"] * 24 and study.accuracy > 0.9


def test_sensitivity():
    study = opened("sensitivity")
    assert study.table["row_agreement"].to_dict() == {("classes", 1): 0, ("classes", 3): 1}
    assert study.labels["baseline"].value_counts().tolist() == [24, 12, 12]


def test_stability():
    study = opened("stability")
    assert study.groups["size"].sum() == 118 and study.together().shape == (118, 118)
    assert "Every group is stable" in repr(study) and study.plot().axes
