from dataclasses import replace
from itertools import pairwise

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Annotation, Text

import latentia as lt
from latentia.plots.heat_map import HeatMap
from tests.bicluster.test_markers import QUIET, shifted

TABLE = shifted(gaps=0) - 1e6


@pytest.fixture(scope="module")
def found():
    return lt.fit_biclusters(TABLE, **QUIET)


def texts(figure):
    figure.draw_without_rendering()
    return {text.get_text() for text in figure.findobj(Text)}


def rows_shown(axes):
    """By the values in the picture, which must be the table's own."""
    return TABLE.stack().reset_index().set_index(0).loc[axes.images[0].get_array()[:, 0], "level_0"].tolist()


def test_tracks_follow_the_rows_whatever_their_order(found):
    known = pd.DataFrame(
        {"$\\kind$": np.repeat(["a", "$\\b$"], [30, 120]), "age": np.arange(150.0)}, TABLE.index
    )
    figure = found.plot(annotations=known[:0:-1])
    rows, (kinds, ages) = rows_shown(figure.axes[0]), figure.axes[0].child_axes[:2]
    colours = pd.Series(map(tuple, kinds.images[0].get_array()[:, 0]), rows)
    assert colours.pop("s0") == (1, 1, 1, 1)
    assert colours.groupby(known["$\\kind$"]).nunique().tolist() == [1, 1] and colours.nunique() == 2
    darkness = pd.Series(-ages.images[0].get_array()[:, 0].sum(axis=1), rows).drop("s0")
    assert darkness.corr(known["age"], method="spearman") > 0.99
    assert {r"\$\kind\$", r"\$\b\$", "missing", "age"} <= texts(figure)
    assert "annotation" in texts(found.plot(known["age"].to_numpy()))
    with pytest.raises(ValueError, match="none of the table's rows"):
        found.plot(known.rename("other {}".format))


def test_it_names_the_groups_and_their_best_markers_at_the_size_asked_for(found):
    figure = found.plot(names={1: "MLL"}, figsize=(5, 4))
    assert figure.get_size_inches().tolist() == [5, 4]
    shown, markers = texts(figure), found.markers().groupby("bicluster")["column"]
    assert {"Bicluster 0 (n = 30)", "MLL (n = 30)", "in none (n = 90)", *markers.head(4)} <= shown
    weakest = set(markers.tail(4)) - set(markers.head(-4))
    assert weakest and not weakest & shown


def test_it_draws_into_given_axes(found):
    left, right = (figure := Figure((12, 5), layout="constrained")).subplots(1, 2)
    assert found.plot(ax=right) is figure and right.images and not left.images
    with pytest.raises(ValueError, match="figsize or ax"):
        found.plot(ax=left, figsize=(4, 4))


def test_columns_in_unlike_units_are_standardised_and_a_result_without_values_shows_bins(found):
    apart = replace(found, measurements=TABLE.to_numpy() + 100 * np.arange(60))
    assert "z-score in column" in texts(apart.plot())
    assert apart.plot(standardize=False).axes[0].images[0].get_array().max() > 5000
    assert set(replace(found, measurements=None).plot().axes[0].images[0].get_array().flat) == {0, 1, 2}


def test_like_rows_lie_together_within_a_group(found):
    table = TABLE.copy()
    table.iloc[:30:2, 40:] += 15
    is_raised = (
        replace(found, measurements=table.to_numpy())
        .plot()
        .axes[0]
        .images[0]
        .get_array()[:60, -20:]
        .mean(axis=1)
        > 7
    )
    assert is_raised.sum() == 15 == np.ptp(np.flatnonzero(is_raised)) + 1


def test_the_names_of_sixty_groups_neither_overlap_nor_leave_the_figure():
    rng = np.random.default_rng(0)
    membership = pd.get_dummies(np.repeat(range(60), 2 + 600 // np.arange(1, 61) ** 2)).astype(float)
    cells, correlation = rng.normal(size=(len(membership), 120)), rng.uniform(-1, 1, (120, 60))
    sides = membership, pd.DataFrame(np.abs(correlation)), correlation
    heat_map = HeatMap(
        lambda r, c: cells[np.ix_(r, c)], "value", None, *sides, 0.5, range(60), membership[[]]
    )
    (figure := heat_map.draw(None, None, None)).draw_without_rendering()
    boxes = [Text.get_window_extent(name) for name in figure.findobj(Annotation) if "n = " in name.get_text()]
    assert len(boxes) == 60 and min(box.x0 for box in boxes) >= 0
    assert not any(upper.overlaps(lower) for upper, lower in pairwise(boxes))


def test_markers_are_named_only_as_far_as_wide_keys_leave_room(found):
    known = pd.DataFrame({"site": [f"hospital number {k % 15}" for k in range(150)]}, TABLE.index)
    figure = found.plot(known.assign(seen=pd.date_range("2020", periods=150)), figsize=(7, 4))
    assert "2020.2" in texts(figure)
    boxes = [Text.get_window_extent(name) for name in figure.findobj(Annotation) if name.get_rotation()]
    assert len(boxes) > 4 and not any(left.overlaps(right) for left, right in pairwise(boxes))


def test_annotations_are_looked_up_by_name_in_obs(found, tmp_path):
    adata = anndata.AnnData(TABLE, pd.DataFrame({"site": ["north", "south"] * 75}, TABLE.index))
    fit = lt.fit_biclusters(adata, **QUIET)
    adata.obs["age"] = np.arange(150.0)
    assert {"site", "north", "age"} <= texts(fit.plot(["site", "age"]))
    with pytest.raises(ValueError, match=r"obs lacks: 'sex'\. It has 'site', 'age'"):
        fit.plot("sex")
    fit.save(tmp_path / "fit.nc")
    assert b"north" not in (tmp_path / "fit.nc").read_bytes()
    with pytest.raises(ValueError, match="pass the AnnData as table="):
        (loaded := lt.load(tmp_path / "fit.nc")).plot("site")
    assert "north" in texts(loaded.plot("site", table=adata))


def test_no_two_categories_share_a_colour(found):
    known = pd.DataFrame({count: np.arange(150) % count for count in (6, 7, 25)}, TABLE.index).astype(str)
    strips = found.plot(known).axes[0].child_axes[:3]
    assert len({tuple(colour) for strip in strips for colour in strip.images[0].get_array()[:, 0]}) == 38
