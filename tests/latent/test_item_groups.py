from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import latentia as lt

SEEDED = {"random_seed": 1, "progressbar": False}


def test_latents_that_depend_most_on_each_other_are_joined():
    parents = {"B": ["A"], "C": ["B"], "D": ["C"], "none": ["A"], "stray": ["none"], "shared": ["A", "D"]}
    parents |= {f"{z.lower()}{j}": [z] for z in "ABCD" for j in (1, 2)}
    structure = lt.Structure(dict.fromkeys("ABCD", 2) | {"none": 1}, parents)
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(30, 10)), columns=sorted(structure.items))
    fit = lt.fit_structure(table, structure, restarts=1, tol=1, **SEEDED)
    links = {"B": 0.9, "C": 0.6, "D": 0.8, "shared": 0.9}
    tables = {node: np.array([[same, 1 - same], [1 - same, same]]) for node, same in links.items()}
    tables |= {"A": np.full(2, 0.5), "shared": np.stack([tables["shared"]] * 2)}
    fit = replace(fit, tables={**fit.tables, **tables})
    assert fit.item_groups().tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 3, -1]
    assert fit.item_groups(3).tolist() == [0, 0, 0, 0, 1, 1, 2, 2, 2, -1]
    assert fit.item_groups(2).tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 1, -1]
    with pytest.raises(ValueError, match="4 latents with related items"):
        fit.item_groups(5)


@pytest.mark.parametrize("missing", [0, 0.4])
def test_a_latent_with_one_state_groups_the_items_that_its_covariance_relates(missing):
    rng = np.random.default_rng(0)
    homes = "AAAABBBBBNNNL"  # The last item of B is noise, as are those of N and L.
    values = rng.normal(size=(500, len(homes)))
    values[:, :8] += rng.normal(size=(500, 2)).repeat(4, axis=1)
    table = pd.DataFrame(values).mask(rng.random(values.shape) < missing)
    parents = {item: [home] for item, home in enumerate(homes)} | {latent: ["A"] for latent in "BNL"}
    structure = lt.Structure(dict.fromkeys("ABNL", 1), parents)
    fit = lt.fit_structure(table, structure, covariance="tied", restarts=1, **SEEDED)
    assert fit.item_groups().tolist() == fit.item_groups(2).tolist() == [0] * 4 + [1] * 4 + [-1] * 5
    assert fit.item_groups(1).tolist() == [0] * 8 + [-1] * 5
    uncorrelated = lt.fit_structure(table, structure, covariance="diagonal", restarts=1, **SEEDED)
    assert set(uncorrelated.item_groups()) == {-1}


def test_the_five_traits_are_found(shared_data):
    table = pd.read_csv(shared_data / "surveys" / "bfi.csv.gz").iloc[:, :25]
    groups = lt.learn_structure(table, max_parents=1, effort=1, start="groups", **SEEDED).item_groups(5)
    assert (groups.to_numpy() != np.arange(5).repeat(5)).sum() <= 1
