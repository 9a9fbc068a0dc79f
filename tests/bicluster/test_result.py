import numpy as np
import pytest

import latentia as lt


@pytest.mark.parametrize(
    ("analysis", "options"),
    [(lt.find_biclusters, {}), (lt.fit_biclusters, {}), (lt.fit_biclusters, {"overlap": True})],
)
def test_new_rows_go_to_their_bicluster_or_to_none(analysis, options):
    truth = lt.datasets.planted_biclusters((400, 60), [(70, 15)] * 2, likelihood="normal", random_seed=1)
    found = analysis(truth.table.iloc[:250], draws=100, random_seed=1, **options)
    assert found.predict().equals(found.labels) and found.predict_proba().equals(found.membership)
    planted = lt.match_biclusters(found, (truth.rows_[:, :250], truth.columns_)).jaccard.idxmax().to_numpy()
    expected = (planted + 1) @ truth.rows_[:, 250:] - 1
    chances = found.predict_proba(truth.table.iloc[250:])
    assert (found.predict(truth.table.iloc[250:]) == expected).mean() > 0.95
    assert options or (chances.sum(axis=1) <= 1 + 1e-9).all()
    # A row with no cells has only the biclusters' sizes to go by.
    blank = found.predict_proba(truth.table.iloc[:1] * np.nan).iloc[0]
    assert blank.to_numpy() == pytest.approx(found.membership.mean().to_numpy(), abs=0.02)
