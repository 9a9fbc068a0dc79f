"""ArviZ takes what the analyses return, with no argument but the data."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.stats import dirichlet

import latentia as lt

pytestmark = [pytest.mark.usefixtures("uncompiled_graphs"), pytest.mark.filterwarnings("ignore")]
PLANTED = lt.datasets.planted_biclusters((120, 40), [(35, 16)] * 2, random_seed=1).table


def titles(plots):
    figure = plots.viz["figure"].item()
    plt.close(figure)
    return {axes.get_title() for axes in figure.axes} - {""}


@pytest.fixture(scope="module", params=["masked", "joint", "correlated"])
def found(request):
    if request.param == "masked":
        return lt.find_biclusters(PLANTED, background="totals", draws=100, random_seed=1)[0]
    background = "independent" if request.param == "joint" else "correlated"
    return lt.fit_biclusters(PLANTED, 2, background=background, draws=100, random_seed=1)[0]


def test_bare_calls_pass_over_the_labels(found):
    idata = found.idata
    assert (
        2 <= len(az.summary(idata)) == len(titles(az.plot_trace(idata))) == len(az.psense_summary(idata)) <= 4
    )
    assert idata["posterior"]["groups" if "number" in idata["posterior"] else "rows"].sizes["row"] == 120
    more = found.sample(5, chains=1, random_seed=1, progressbar=False)
    assert "row" not in {dim for values in more["posterior"].data_vars.values() for dim in values.dims}


def test_the_log_prior_and_likelihood_are_the_models(found):
    idata, model = found.idata, found.model
    point = {rv.name: idata["posterior"][rv.name].to_numpy()[1, 7] for rv in model.free_RVs}
    assert float(idata["log_prior"]["labels"][1, 7]) == pytest.approx(
        model.compile_logp(model.free_RVs)(point)
    )
    assert float(idata["log_likelihood"]["x"][1, 7]) == pytest.approx(model.compile_logp(model["x"])(point))


def test_replicates_of_biclusters_come_as_vectors(found):
    replicates = lt.sample_posterior_predictive(found.idata, found.model, draws=13, random_seed=1)
    seen, drawn = replicates["observed_data"], replicates["posterior_predictive"]
    assert drawn["x"].shape[2:] == seen["x"].shape
    for name, cells in seen.data_vars.items():
        assert float(drawn[name].std()) == pytest.approx(float(cells.std()), rel=0.1)
    assert titles(az.plot_ppc_dist(replicates, num_samples=5)) == set(seen.data_vars)
    if "x_inside" in seen:
        assert titles(az.plot_ppc_rootogram(replicates)) == {"x_inside", "x_outside"}
        assert len(titles(az.plot_ppc_pava(replicates, data_type="categorical"))) == 6


def test_a_saved_trace_keeps_its_labels_out_of_sight(tmp_path):
    result = lt.fit_biclusters(PLANTED, 2, background="independent", draws=100, random_seed=1)
    result.save(tmp_path / "found.nc")
    with az.from_netcdf(tmp_path / "found.nc") as idata:
        assert set(idata["posterior"].data_vars) == {"height", "width"}
        assert np.array_equal(idata["posterior"]["rows"], result.idata["posterior"]["rows"])


def test_a_latent_posterior_is_checked_item_by_item():
    table = lt.datasets.values().astype(float)
    table.iloc[:30, 1] = np.nan
    fit = lt.fit_latent_class(table, 2, random_seed=1)
    idata = fit.sample(300, prior=2, random_seed=1)
    assert len(az.summary(idata)) == len(titles(az.plot_trace(idata))) == len(az.psense_summary(idata)) == 18
    rows = [
        row for own in idata["posterior"].data_vars.values() for row in own.to_numpy()[0, 0].reshape(-1, 2)
    ]
    as_log_odds = sum(dirichlet.logpdf(row, [2, 2]) + np.log(row).sum() for row in rows)
    assert float(idata["log_prior"]["parameters"][0, 0]) == pytest.approx(as_log_odds)

    replicates = lt.sample_posterior_predictive(idata, fit.model, draws=13, random_seed=1, progressbar=False)
    gappy = replicates["posterior_predictive"][f"y_{table.columns[1]}"]
    assert (gappy.shape[2], int(gappy.min())) == (len(table) - 30, 0)
    for plot in (az.plot_ppc_rootogram, az.plot_ppc_pava, az.plot_ppc_dist):
        assert titles(plot(replicates)) == {f"y_{item}" for item in table}
