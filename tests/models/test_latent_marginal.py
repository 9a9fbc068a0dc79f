import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import latentia as lt
from tests import latent_reference as reference
from tests.latent_reference import CLASSES, LOOP

pytestmark = pytest.mark.usefixtures("uncompiled_graphs")


def random_tables(rng, structure, levels):
    return {
        node: rng.dirichlet(np.ones(s[-1]), s[:-1]) for node, s in reference.shapes(structure, levels).items()
    }


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_density_equals_enumeration_with_tables_that_differ_by_row(seed):
    rng = np.random.default_rng(seed)
    structure = reference.random_structure(rng)
    levels = rng.integers(1, 5, len(structure.items)).tolist()
    codes, by_row = (
        reference.random_codes(rng, 5, levels),
        [random_tables(rng, structure, levels) for _ in range(5)],
    )
    shared = {node: table for node, table in by_row[0].items() if rng.random() < 0.7}
    tables = {node: np.stack([row[node] for row in by_row]) for node in by_row[0]} | shared
    with pm.Model() as model:
        y = lt.LatentStructure(
            "y", structure, tables, observed=pd.DataFrame(codes, columns=structure.items).iloc[:, ::-1]
        )
    expected = [
        reference.row_log_prob(structure, own | shared, row) for own, row in zip(by_row, codes, strict=True)
    ]
    np.testing.assert_allclose(model.compile_logp([y], sum=False)({})[0], expected, atol=1e-10)


def test_gradient_and_stacked_tables():
    rng = np.random.default_rng(1)
    tables, codes = random_tables(rng, LOOP, [2, 3, 2, 2]), reference.random_codes(rng, 8, [2, 3, 2, 2])
    tables["a"] = np.array([[1.0, 0], [0.3, 0.7]])
    del tables["c"], tables["d"]
    with pm.Model() as model:
        tables["c", "d"] = pt.special.softmax(pm.Normal("logits", shape=(2, 2, 2)), axis=-1)
        lt.LatentStructure("y", structure=LOOP, tables=tables, observed=codes)
    density, point, direction = model.compile_logp(), rng.normal(size=(2, 2, 2)), rng.normal(size=(2, 2, 2))
    change = (
        density({"logits": point + 1e-6 * direction}) - density({"logits": point - 1e-6 * direction})
    ) / 2e-6
    assert model.compile_dlogp()({"logits": point}) @ direction.ravel() == pytest.approx(change, rel=1e-5)


def test_draws_follow_the_density():
    tables = random_tables(np.random.default_rng(1), LOOP, [2, 2, 2, 2])
    rows, counts = np.unique(
        pm.draw(lt.LatentStructure.dist(LOOP, tables, size=40_000), random_seed=1), axis=0, return_counts=True
    )
    expected = np.exp([reference.row_log_prob(LOOP, tables, row) for row in rows])
    np.testing.assert_allclose(counts / 40_000, expected, atol=0.008)


def test_draws_keep_dims_missing_cells_and_each_rows_table():
    tables = {"class": np.eye(3), ("a", "b", "c"): np.tile(np.eye(3), (3, 1, 1))}
    codes = np.array([[0, 0, 0], [1, -1, 1], [2, 2, 2]])
    with pm.Model(coords={"row": list("xyz"), "item": list("abc")}):
        lt.LatentStructure("y", CLASSES, tables, observed=codes, dims=("row", "item"))
        drawn = pm.sample_prior_predictive(3, random_seed=1)["prior_predictive"]["y"]
    assert drawn.dims[2:] == ("row", "item") and (drawn == codes).all()


def test_two_thousand_items_do_not_underflow():
    items = tuple(f"q{item}" for item in range(2000))
    structure = lt.Structure({"class": 2}, dict.fromkeys(items, ("class",)))
    tables = {"class": [0.5, 0.5], items: np.full((2000, 2, 2), 0.5)}
    density = pm.logp(lt.LatentStructure.dist(structure, tables), np.zeros(2000, "int8"))
    assert density.eval() == pytest.approx(2000 * np.log(0.5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": None}, "lacks the nodes 'a'"),
        ({"x": [1.0]}, "no such node"),
        ({"a": np.full((2, 2), 0.5)}, r"'a' must have shape \(3, 2\)"),
        ({"a": np.full((5, 3, 2), 0.5)}, "one such table for each row"),
        ({"a": np.ones((3, 2))}, "sum to 1"),
        ({"a": np.ones((3, 1))}, "from 0 to 0"),
    ],
)
def test_bad_tables_are_refused(change, message):
    tables = random_tables(np.random.default_rng(1), CLASSES, [2, 2, 2]) | change
    with pm.Model(), pytest.raises(ValueError, match=message):
        lt.LatentStructure(
            "y", CLASSES, {k: v for k, v in tables.items() if v is not None}, observed=[[1, 0, 1]] * 2
        )


def test_weights_count_as_repeated_rows():
    structure = lt.Structure({"class": 2}, {item: ["class"] for item in "abc"})
    patterns, counts = np.array([[0, 0, 1], [1, 1, -1], [1, 1, 0], [0, 1, 0]]), np.array([30, 2, 11, 0])

    def density_and_gradient(observed, weights=lambda: None):
        with pm.Model() as model:
            tables = {"class": [0.3, 0.7], ("a", "b", "c"): pm.Dirichlet("profiles", np.ones((3, 2, 2)))}
            lt.LatentStructure("y", structure, tables, observed=observed, weights=weights())
        point = {"profiles_simplex__": np.linspace(-1, 1, 6).reshape(3, 2, 1)}
        return np.r_[model.compile_logp()(point), model.compile_dlogp()(point)]

    expected = density_and_gradient(patterns.repeat(counts, axis=0))
    assert density_and_gradient(patterns, lambda: counts) == pytest.approx(expected)
    assert density_and_gradient(patterns, lambda: pm.Data("counts", counts)) == pytest.approx(expected)
    with pytest.raises(ValueError, match="one number for each row"):
        density_and_gradient(patterns, lambda: counts[:3])
    with pytest.raises(ValueError, match="row 0 has -30"):
        density_and_gradient(patterns, lambda: -counts)
