import numpy as np
import pytest

import latentia as lt

NAMES = ["honest", "$cheats$"]
SEEDED = {"random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def students():
    return lt.datasets.cheating().dropna()


@pytest.fixture(scope="module")
def fit(students):
    return lt.fit_latent_class(students.drop(columns="GPA"), 2, **SEEDED).named(NAMES)


def test_names_reach_every_table_and_are_saved(fit, students, tmp_path):
    fit.save(tmp_path / "fit.nc")
    fit = lt.load(tmp_path / "fit.nc")
    for states in (
        fit.class_sizes().index,
        fit.profiles().columns,
        fit.membership.columns,
        fit.labels.cat.categories,
        fit.simulate(5, latents=True)["class"].cat.categories,
        fit.estimates()["state"].unique(),
        fit.outcomes(students["GPA"])["state"],
    ):
        assert list(states) == NAMES
    assert set(fit.predictors(students["GPA"], reference="$cheats$")["state"]) == {"honest"}
    assert "honest" in repr(fit)


def test_names_reach_the_draws_and_the_plots(fit):
    idata = fit.sample(300, 2, **SEEDED)
    assert (
        idata["posterior"]["class"].to_numpy().tolist()
        == idata["membership"]["class"].to_numpy().tolist()
        == NAMES
    )
    assert len(lt.diagnose(idata).quantities)
    labels = ["honest (84%)", r"\$cheats\$ (16%)"]
    assert [axes.get_title() for axes in fit.plot().axes] == labels
    for figure in (fit.plot_estimates(), fit.plot_profiles(idata=idata)):
        assert [text.get_text() for text in figure.legends[0].texts] == labels


def test_names_follow_their_classes_when_a_prior_renumbers_them(fit):
    prior = {"class": [5.0, 20.0]}
    sizes = fit.sample(300, 2, prior=prior, **SEEDED)["posterior"]["class_size"].mean(["chain", "draw"])
    assert sizes["class"].to_numpy().tolist() == NAMES[::-1] and sizes.sel({"class": "honest"}) > 0.7


def test_studies_take_an_analysis_that_names_its_classes(students):
    def analysis(table, **options):
        return lt.fit_latent_class(table, 2, **options).named(NAMES)

    study = lt.sensitivity(students.drop(columns="GPA"), analysis, {"restarts": [5]}, **SEEDED)
    assert study.table["row_agreement"].tolist() == [1]


def test_the_figure_has_one_line_for_each_class_with_its_intervals(fit):
    (axes,) = fit.plot_estimates(level=0.9).axes
    lines = fit.estimates(0.9).query("quantity == 'probability'").iloc[1::2]
    np.testing.assert_allclose(
        [line.get_ydata() for line in axes.lines], lines["estimate"].to_numpy().reshape(2, 4)
    )
    ends = np.vstack([np.array(bars.get_segments())[:, :, 1] for bars in axes.collections])
    np.testing.assert_allclose(ends, lines[["low", "high"]])
    item, level = fit.profiles().index[2]
    (axes,) = fit.plot_estimates({item: level}).axes
    assert [text.get_text() for text in axes.get_xticklabels()] == [f"{item}: {level}"]
    with pytest.raises(ValueError, match="has no level 'often'"):
        fit.plot_estimates({item: "often"})


def test_the_waves_of_a_transition_model_share_their_names_and_show_their_own_items(students):
    table = students.drop(columns="GPA").set_axis(["a1", "a2", "b1", "b2"], axis=1)
    parents = {"T2": "T1"} | {item: f"T{item[1]}" for item in table}
    free = lt.fit_structure(table, lt.Structure({"T1": 2, "T2": 2}, parents), **SEEDED).named(NAMES)
    assert free.class_sizes("T2").index.tolist() == [0, 1]
    structure = lt.Structure({"T1": 2, "T2": 2}, parents, tied=[("a1", "a2"), ("b1", "b2")])
    fit = lt.fit_structure(table, structure, **SEEDED).named(NAMES, "T2")
    assert fit.class_sizes("T1").index.tolist() == fit.class_sizes("T2").index.tolist() == NAMES
    assert set(fit.estimates().query("quantity == 'transition'")["level"]) == set(NAMES)
    (axes,) = fit.plot_estimates(latent="T2").axes
    assert [text.get_text()[:2] for text in axes.get_xticklabels()] == ["a2", "b2"]


def test_a_mapping_renames_some_states(fit):
    assert fit.named({"honest": "a"}).named({1: "b"}).class_sizes().index.tolist() == ["a", "b"]


@pytest.mark.parametrize("names", [["a"], "ab", ["a", "a"], [1, 0], {2: "c"}, {"a", "b"}])
def test_bad_names_are_refused(fit, names):
    with pytest.raises(ValueError, match=r"names must|no state"):
        fit.named(names)
