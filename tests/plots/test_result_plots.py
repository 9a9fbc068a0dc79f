import io

import numpy as np
import pandas as pd
import pytest

import latentia as lt
from latentia.bicluster.figures import row_likeness
from latentia.latent.posterior.trace import drawn_networks
from latentia.latent.replicates import pair_dependence
from latentia.plots.chains import windowed_spread

SEEDED = {"random_seed": 1, "progressbar": False}
PLANTED = lt.datasets.planted_biclusters(
    (60, 24), [(20, 12)] * 2, likelihood="normal", shift=3, random_seed=1
)
TABLE = PLANTED.table.rename(columns="$\\bad{}$".format, index="$\\bad{}$".format)


def drawn(figure):
    """Drawing fails on a label that is taken for mathematics."""
    figure.savefig(io.BytesIO(), dpi=20)
    return figure.axes


@pytest.mark.parametrize(
    ("analysis", "table", "count"),
    [
        (lt.find_biclusters, TABLE, 2),
        (lt.fit_biclusters, TABLE, 2),
        (lt.find_biclusters, TABLE[~PLANTED.rows_.any(axis=0)], 0),
    ],
    ids=["masked", "joint", "empty"],
)
def test_every_bicluster_plot_draws(analysis, table, count):
    found = analysis(table, starts=32, **SEEDED)
    assert len(found) == count
    assert len(drawn(found.plot_trace())) == (3 * count or 1)
    assert len(drawn(found.plot_label_means())) == (2 * count or 1)
    assert len(drawn(found.plot_predictive(5, random_seed=1))) == (count or 1)
    assert len(drawn(found.plot_fingerprints())) >= (count or 1)
    assert drawn(found.plot_membership())[0].images[0].get_array().max() == pytest.approx(
        min(count, 1), abs=0.01
    )
    panels = drawn(found.plot_scores(table, table[:3].rename("new {}".format), ["$\\x$"] * (len(table) + 3)))
    if count:
        assert panels[1].lines[1].get_ydata() == pytest.approx(found[0].score(table[:3]).to_numpy())


def test_windowed_means_follow_the_paper():
    labels = np.random.default_rng(1).integers(2, size=(500, 7)).astype(np.int8)
    means = pd.DataFrame(labels).rolling(50).mean().dropna()
    assert windowed_spread(labels, 50) == pytest.approx((means - means[-100:].mean()).std(axis=1, ddof=0))


def test_the_bicluster_check_tells_a_group_from_a_gradient():
    rng = np.random.default_rng(1)
    noise, outside = rng.normal(size=(100, 40)), {}
    for name, levels in {"group": 2.0 * (np.arange(100) < 33), "gradient": np.linspace(-2, 2, 100)}.items():
        found = lt.find_biclusters(
            noise + levels[:, None], max_biclusters=1, background="totals", starts=32, **SEEDED
        )
        observed, replicates = row_likeness(found[0], 50, rng)
        outside[name] = ((observed < replicates.min(axis=0)) | (observed > replicates.max(axis=0))).mean()
    assert outside["group"] < 0.3 and outside["gradient"] > 0.5


def test_the_latent_check_shows_what_one_class_misses():
    table, beyond = lt.datasets.carcinoma().rename(columns="$\\bad{}$".format), {}
    for classes in 1, 3:
        fit = lt.fit_latent_class(table, classes, **SEEDED)
        idata = fit.sample(200, **SEEDED)
        observed, replicates = pair_dependence(fit, idata, np.random.default_rng(1))
        beyond[classes] = (observed > replicates.max(axis=0)).mean()
    assert beyond[1] > 0.8 and beyond[3] < 0.2
    expected = idata["posterior"]["p_$\\badA$"].mean(["chain", "draw"]).to_numpy().T
    profiles = np.array([own.profiles("class") for own in drawn_networks(fit.spec, idata, 400)])
    assert profiles.mean(axis=0)[:2] == pytest.approx(expected, abs=0.02)
    assert len(drawn(fit.plot_profiles(idata=idata, items=4))) == 4
    assert len(drawn(fit.plot_predictive(idata, random_seed=1))[0].get_yticks()) == 21
    with pytest.raises(ValueError, match="does not come from this fit"):
        lt.fit_latent_class(table, 2, **SEEDED).plot_predictive(idata)


def test_every_study_plot_draws():
    fits = {f"$\\bad{k}$": lt.fit_latent_class(TABLE, k, restarts=2, **SEEDED) for k in (1, 2)}
    options = {"classes": 2, "restarts": 2, **SEEDED}
    assert len(drawn(lt.compare(fits, ["bic"]).plot())) == 1
    assert (
        sum(
            bar.get_height()
            for bar in drawn(lt.permutation_test(TABLE, 5, starts=8, **SEEDED).plot())[0].patches
        )
        == 5
    )
    assert len(drawn(lt.cross_validate(TABLE, lt.fit_latent_class, PLANTED.rows_[0], **options).plot())) == 2
    assert len(drawn(lt.sensitivity(TABLE, lt.fit_latent_class, {"levels": [2]}, **options).plot())) == 1
