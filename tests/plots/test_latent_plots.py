import io

import numpy as np
import pytest
from matplotlib.collections import LineCollection

import latentia as lt
from latentia.plots.structure import plot_structure
from tests.latent_simulation import draw, three_latents


def texts(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return [text.get_text() for axes in figure.axes for text in [*axes.texts, *axes.get_yticklabels()]]


def test_edges_are_as_wide_as_their_information():
    truth = three_latents(shared=True)
    fit = lt.fit_structure(draw(truth, 500, np.random.default_rng(0)), truth, restarts=2, random_seed=0)
    figure = fit.plot()
    lines = [lines for lines in figure.axes[0].collections if isinstance(lines, LineCollection)]
    widths = np.sort(np.concatenate([each.get_linewidths() for each in lines]))
    assert np.corrcoef(widths, np.sort(fit.edges()["mutual information"]))[0, 1] > 0.999
    assert {"X2 (2)", "y9"} <= set(texts(figure)) & set(texts(truth.plot()))


def test_the_items_of_a_latent_with_one_state_are_dashed_and_no_hairlines():
    parents = {"a": ["A"], "B": ["A"], "b": ["B"]}
    figure = plot_structure({"A": 2, "B": 1}, parents, {("A", "a"): 0.2, ("A", "B"): 0, ("B", "b"): 1e-16})
    lines = figure.axes[0].collections[0]
    assert list(lines.get_linewidths()) == pytest.approx([5.3, 0.3, 1])
    assert [dashes is not None for _, dashes in lines.get_linestyles()] == [False, False, True]


def test_labels_stay_text():
    table = lt.datasets.gss82().rename(columns={"PURPOSE": r"$\bad{$"}).replace("Good", "$x^$ and $$")
    fit = lt.fit_latent_class(table, 2, restarts=2, random_seed=0)
    assert r"\$\bad{\$" in texts(fit.plot())
    assert r"\$\bad{\$" in texts(fit.plot_structure())


def test_a_search_that_finds_nothing_can_be_drawn():
    fit = lt.learn_structure(np.random.default_rng(0).integers(2, size=(200, 4)), effort=1, random_seed=0)
    assert len(fit.plot().axes) == 1
    np.testing.assert_allclose(fit.plot_search().axes[0].lines[0].get_ydata(), fit.search_path["score"])
