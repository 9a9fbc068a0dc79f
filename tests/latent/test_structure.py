import pickle
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentia as lt

SHARED = lt.Structure({"X1": 2, "X2": 3}, {"X2": ["X1"], "a": ["X1"], "b": ["X1", "X2"], "c": ["X2"]})


def latent_class(classes, items):
    return lt.Structure({"X": classes}, {item: ["X"] for item in range(items)})


@pytest.mark.parametrize(
    ("states", "parents", "message"),
    [
        ({"X": 2}, {"a": ["X"], "b": []}, "condition 1.*'b' has no parent"),
        ({}, {}, "condition 1.*no latent"),
        ({"X": 2, "Y": 2}, {"a": ["X"], "Y": ["X"]}, "condition 2.*nothing depends on the latent 'Y'"),
        ({"X": 2, "Y": 2}, {"a": ["X"], "Y": ["a"], "b": ["Y"]}, "condition 2.*item 'a' is a parent"),
        ({"X": 2}, {"a": ["Z"]}, "condition 2.*'Z'"),
        ({"X": 2, "Y": 2}, {"a": ["X", "Y"]}, "condition 3.*all lack a parent"),
        ({"X": 2, "Y": 2}, {"X": ["Y"], "Y": ["X"], "a": ["X"]}, "condition 3.*own ancestor"),
        (
            {"X": 2, "Y": 2, "Z": 2},
            {"Y": ["X"], "Z": ["X", "Y"], "a": ["Z"]},
            "condition 3.*'Z' has the parents",
        ),
        ({"X": 2}, {"a": ["X"], "b": ["X", "a"]}, "condition 4.*'a' is a parent of the item 'b'"),
        ({"X": 0}, {"a": ["X"]}, "states of 'X'"),
        ({"X": 2}, {"a": ["X", "X"]}, "same parent twice"),
    ],
)
def test_a_broken_condition_is_named(states, parents, message):
    with pytest.raises(ValueError, match=message):
        lt.Structure(states, parents)


def test_it_is_an_immutable_value():
    same = lt.Structure({"X2": 3, "X1": 2}, {"c": "X2", "b": ("X2", "X1"), "a": "X1", "X2": "X1", "X1": []})
    assert same == SHARED == pickle.loads(pickle.dumps(SHARED)) != latent_class(2, 3)
    assert len({same, SHARED}) == 1
    with pytest.raises(TypeError, match="cannot be changed"):
        SHARED.states["X1"] = 5
    with pytest.raises(AttributeError):
        SHARED.parents = {}


def test_it_prints_as_a_tree():
    assert repr(SHARED).splitlines()[1:3] == ["X1 (2 states): a, b*", "└─ X2 (3 states): b*, c"]


def test_core_and_internal_tree():
    assert [core.parents["b"] for core in SHARED.core()] == [("X1",), ("X2",)]
    assert SHARED.internal() == ({"X1": 2, "X2": 3}, {"X2": ("X1",)})
    lonely = lt.Structure({"X": 2, "Y": 2}, {"Y": ["X"], "a": ["X", "Y"]})
    assert [set(core.states) for core in lonely.core()] == [{"X"}, {"X", "Y"}]


def test_standard_dimension():
    assert SHARED.dimension({"a": 2, "b": 3, "c": 4}) == 1 + 2 * 2 + 2 * 1 + 6 * 2 + 3 * 3
    assert latent_class(3, 5).dimension(8, ordered=range(5)) == 2 + 5 * (7 + 2)
    with pytest.raises(ValueError, match="'c'"):
        SHARED.dimension({"a": 2, "b": 3})


@pytest.mark.parametrize(
    ("classes", "items", "levels", "effective"),
    [(3, 4, 2, 13), (2, 3, 2, 7), (2, 2, 3, 7), (4, 3, 3, 25), (1, 3, 2, 3), (5, 40, 3, 404)],
)
def test_effective_dimension_of_latent_class_models(classes, items, levels, effective):
    assert latent_class(classes, items).effective_dimension(levels) == effective


def test_a_long_chain_and_ordered_leaves_are_identified():
    states = {f"X{n}": 2 + n % 2 for n in range(12)}
    parents = {f"X{n}": [f"X{n - 1}"] for n in range(1, 12)} | {j: [f"X{j // 3}"] for j in range(36)}
    chain = lt.Structure(states, parents)
    assert chain.effective_dimension(3) == chain.dimension(3)
    assert latent_class(3, 4).effective_dimension(6, range(4)) == latent_class(3, 4).dimension(6, range(4))


def test_regular_form():
    assert latent_class(9, 3).regular(2) == latent_class(4, 3)
    chain = lt.Structure({"X": 2, "Y": 5}, {"Y": ["X"], "a": ["X"], "b": ["X"], "c": ["Y"]})
    assert chain.regular(2) == lt.Structure({"X": 2}, dict.fromkeys("abc", "X"))
    assert SHARED.regular(2) == SHARED


@given(st.integers(0, 10**6))
def test_the_regular_form_of_a_tree_loses_no_dimension(seed):
    rng = np.random.default_rng(seed)
    states = {f"X{n}": int(rng.integers(2, 5)) for n in range(rng.integers(1, 5))}
    parents = {f"X{n}": f"X{rng.integers(n)}" for n in range(1, len(states))}
    ends = [latent for latent in states if latent not in parents.values()]
    tree = lt.Structure(states, parents | dict(enumerate([*ends, *rng.choice(list(states), 2).tolist()])))
    regular = tree.regular(2)
    assert regular.regular(2) == regular
    assert regular.effective_dimension(2) == tree.effective_dimension(2) <= regular.dimension(2)


def test_a_structure_that_is_too_large_is_refused():
    states = {f"X{n}": 6 for n in range(9)}
    parents = {f"X{n}": ["X0"] for n in range(1, 9)} | dict(enumerate(combinations(states, 2)))
    with pytest.raises(ValueError, match="limit is 1,000,000"):
        lt.fit_structure(np.eye(36, dtype=int), lt.Structure(states, parents))
