import arviz as az
import numpy as np
import pandas as pd
import pytest

import latentia as lt
from tests import latent_reference as reference
from tests.latent_reference import CLASSES, LOOP

SEEDED = {"random_seed": 1, "progressbar": False}
VALUES = lt.datasets.values()
MEASURED = lt.datasets.planted_biclusters((50, 16), [(18, 9)], likelihood="normal", random_seed=1).table


def classes(table, count=2, **options):
    return lt.fit_latent_class(table, count, restarts=2, **options, **SEEDED)


@pytest.mark.parametrize(("structure", "n"), [(CLASSES, 6), (LOOP, 4)])
def test_evidence_and_loo_match_exact_refits(structure, n):
    codes = np.random.default_rng(1).integers(2, size=(n, len(structure.items)))
    fit = lt.fit_structure(pd.DataFrame(codes, columns=structure.items), structure, restarts=2, **SEEDED)

    def exact(codes):
        return reference.log_evidence(structure, fit.levels.values(), codes, 1.0)

    whole = exact(fit.data.codes)
    refits = [whole - exact(np.delete(fit.data.codes, row, axis=0)) for row in range(n)]
    line = lt.compare([fit], **SEEDED).table.iloc[0]
    assert abs(line["log_evidence"] - whole) < 3.5 * line["evidence_error"] < 0.3
    assert line["elpd_loo"] == pytest.approx(sum(refits), abs=0.15)
    assert line["bic"] == fit.bic


def test_arviz_compares_our_posteriors():
    idatas = {str(count): classes(VALUES, count).sample(300, **SEEDED) for count in (1, 2)}
    theirs = az.compare(idatas, round_to="none")
    ours = lt.compare({"1": classes(VALUES, 1), "2": classes(VALUES[::-1], 2)}, "loo", **SEEDED)
    assert theirs.index[0] == ours.best["loo"] == "2"
    assert ours["elpd_loo"].to_dict() == pytest.approx(theirs["elpd"].to_dict(), abs=1)
    assert ours["loo_difference_se"].to_dict() == pytest.approx(theirs["dse"].to_dict(), abs=0.3)


def test_a_sweep_finds_the_published_number_of_classes(tmp_path):
    sweep = lt.compare_classes(lt.datasets.carcinoma(), [2, 3, 4], ["bic"], **SEEDED)
    assert sweep.best == {"bic": 3}
    assert sweep["log_likelihood"].tolist() == pytest.approx([-317.2568, -293.705, -289.2858], abs=1e-3)
    sweep.save(tmp_path / "sweep.nc")
    loaded = lt.load(tmp_path / "sweep.nc")
    assert str(loaded) == str(sweep) and loaded.fits[3].bic == sweep.fits[3].bic


def test_the_planted_number_of_biclusters_has_the_most_evidence():
    table = lt.datasets.planted_biclusters((80, 30), [(22, 12)] * 2, random_seed=1).table
    comparison = lt.compare({k: lt.fit_biclusters(table, k, starts=64, **SEEDED) for k in (1, 2)}, **SEEDED)
    assert comparison.best == {"evidence": 2} and comparison["evidence_error"].max() < 0.1


def test_order_and_the_names_of_levels_do_not_make_data_different():
    others = [VALUES.iloc[::-1, ::-1], VALUES.map({1: "yes", 2: "no"}.get)]
    assert np.ptp(lt.compare([classes(table, 1) for table in (VALUES, *others)], ["bic"])["bic"]) < 1e-6


def test_fractional_weights_leave_bic_alone():
    fits = [classes(VALUES, count, weights=np.full(len(VALUES), 0.5)) for count in (1, 2)]
    assert list(lt.compare(fits).best) == ["bic"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: classes(MEASURED, levels=4), "'c0'.* as different kinds of data"),
        (lambda: classes(MEASURED[1:]), "only one has the rows 'r0'"),
        (lambda: classes(MEASURED.iloc[:, 1:]), "only one has the columns 'c0'"),
        (lambda: classes(MEASURED.assign(c3=MEASURED["c4"])), "cells of 'c3' differ"),
        (lambda: classes(MEASURED, weights=np.arange(50) % 3), "weights differ"),
        (lambda: lt.find_biclusters(MEASURED, starts=8, **SEEDED), "only with latent fits"),
    ],
)
def test_latent_fits_of_other_data_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        lt.compare([classes(MEASURED), other()])


def test_latent_fits_of_other_bins_are_refused():
    with pytest.raises(ValueError, match="different binnings of 'c0'"):
        lt.compare([classes(MEASURED, levels=levels) for levels in (3, 4)])


@pytest.mark.parametrize(
    ("analysis", "options", "message"),
    [
        (lt.find_biclusters, {"levels": 2}, "different binnings"),
        (lt.find_biclusters, {"likelihood": "normal"}, "measurements and the other their bins"),
        (lt.fit_biclusters, {"likelihood": "categorical"}, "background as known"),
    ],
)
def test_bicluster_models_of_other_data_are_refused(analysis, options, message):
    fits = [
        lt.find_biclusters(MEASURED, starts=32, **SEEDED),
        analysis(MEASURED, starts=32, **options, **SEEDED),
    ]
    with pytest.raises(ValueError, match=message):
        lt.compare(fits)


def test_bad_arguments_are_named():
    fit = classes(VALUES)
    with pytest.raises(TypeError, match="dict from names"):
        lt.compare(fit)
    with pytest.raises(TypeError, match="not a fit"):
        lt.compare({"table": VALUES})
    with pytest.raises(ValueError, match="criteria must be one of"):
        lt.compare([fit], ["waic"])
    with pytest.raises(ValueError, match="no fits"):
        lt.compare({})
    with pytest.raises(TypeError, match=r"az\.compare"):
        lt.compare([fit.sample(200, **SEEDED)])
