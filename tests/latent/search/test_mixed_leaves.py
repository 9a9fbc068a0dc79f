"""The search on normal, count and categorical items together."""

import numpy as np
import pandas as pd
import pytest

import latentia as lt
from latentia.data.encoding import EncodingOptions
from latentia.latent.responses import Responses
from latentia.latent.search.fitter import Fitter
from latentia.latent.search.messages import Messages
from latentia.latent.search.start import given


def mixed_tree(seed, n=1000):
    """A chain of three latents, each with a leaf of every kind, and a normal item that two of them share."""
    rng = np.random.default_rng(seed)
    a = rng.integers(2, size=n)
    b = np.where(rng.random(n) < 0.75, a, 1 - a)
    c = np.where(rng.random(n) < 0.75, b, 1 - b)
    table = {"shared": 2.0 * a + 3.0 * b + rng.normal(size=n)}
    for name, state in {"a": a, "b": b, "c": c}.items():
        table[f"{name} normal"] = 100 + 20 * state + 10 * rng.normal(size=n)
        table[f"{name} wide"] = -2.0 * state + (1 + state / 2) * rng.normal(size=n)
        table[f"{name} count"] = rng.negative_binomial(5, 5 / (5 + 2 + 6 * state))
        table[f"{name} answer"] = rng.binomial(1, 0.15 + 0.7 * state)
    table = pd.DataFrame(table)
    return table.mask(rng.random(table.shape) < 0.05), {f"{name} count": "counts" for name in "abc"}


def is_recovered(structure):
    latents = {name: structure.parents[f"{name} normal"] for name in "abc"}
    (a,), (b,), (c,) = (own[:1] for own in latents.values())
    links = {frozenset((z, *structure.parents[z])) for z in structure.latents[1:]}
    return (
        list(structure.states.values()) == [2, 2, 2]
        and links == {frozenset((a, b)), frozenset((b, c))}
        and set(structure.parents["shared"]) == {a, b}
        and all(structure.parents[item] == latents[item[0]] for item in structure.items if item != "shared")
    )


def test_the_search_recovers_mixed_leaves_with_a_shared_item():
    table, kind = mixed_tree(0)
    fit = lt.learn_structure(table, kind=kind, effort=2, random_seed=0, progressbar=False)
    assert is_recovered(fit.structure)
    assert sorted(
        fit.profiles(fit.structure.parents["a normal"][0]).loc["a normal", "mean"]
    ) == pytest.approx([100, 120], abs=2)
    assert fit.search_path["score"].iloc[-1] == pytest.approx(-fit.bic / 2)


def test_the_search_finds_nothing_in_noise():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(72, 8)))
    assert max(lt.learn_structure(table, random_seed=0, progressbar=False).structure.states.values()) == 1


def test_a_shared_item_far_from_most_states_sends_finite_messages():
    table, kind = mixed_tree(0, n=200)
    a, b = (table[f"{name} normal"].fillna(110) > 110 for name in "ab")
    table["shared"] = 100.0 * a + 300.0 * b + np.random.default_rng(0).normal(size=200)
    parents = {item: ["B" if item[0] in "bc" else "A"] for item in table} | {"B": ["A"], "shared": ["A", "B"]}
    fitter = Fitter(Responses.read(table, EncodingOptions(None, kind)))
    model = given(fitter, lt.Structure({"A": 2, "B": 2}, parents), np.random.default_rng(0))
    assert all(message.min() > 1e-60 for message in Messages(fitter, model).shared[0].values())


def correlated_rows(distance):
    rng = np.random.default_rng(0)
    state = rng.integers(2, size=300)
    noise = rng.normal(size=(300, 4)) + 2 * rng.normal(size=(300, 1))
    return pd.DataFrame(noise + distance * np.outer(state, [1, -1, 1, -1]))


@pytest.mark.parametrize(("distance", "classes"), [(0, 1), (3, 2)])
def test_a_covariance_takes_the_place_of_states_that_only_mimic_it(distance, classes):
    table, settings = correlated_rows(distance), {"random_seed": 0, "progressbar": False}
    fit = lt.learn_structure(table, effort=1, **settings)
    assert (fit.structure.states, fit.covariance) == ({"X1": classes}, "tied")
    assert fit.bic == pytest.approx(lt.fit_latent_class(table, classes, restarts=3, **settings).bic)
    assert fit.search_path["score"].iloc[-1] == pytest.approx(-fit.bic / 2)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_the_search_keeps_to_the_covariance_that_is_named(covariance):
    fit = lt.learn_structure(
        correlated_rows(3), effort=1, covariance=covariance, random_seed=0, progressbar=False
    )
    assert fit.covariance == covariance


def test_a_covariance_that_the_rows_cannot_support_is_refused():
    with pytest.raises(ValueError, match="needs at least 5 respondents"):
        lt.learn_structure(correlated_rows(0)[:4], covariance="full")


@pytest.mark.parametrize(("scales", "strays"), [(2, 0), (3, 0), (2, 1), (2, 12)])
def test_independent_scales_get_a_covariance_each_and_no_classes(scales, strays):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(500, 4 * scales + strays))
    values[:, : 4 * scales] += rng.normal(size=(500, scales)).repeat(4, axis=1)
    fit = lt.learn_structure(pd.DataFrame(values), effort=1, random_seed=0, progressbar=False)
    assert list(fit.structure.states.values()) == [1] * (scales + strays)
    assert fit.item_groups(scales).tolist() == [*np.arange(scales).repeat(4), *[-1] * strays]
