"""Promises that hold across the analyses: any kind of table, labels as text, quick refusals, and Ctrl-C."""

import copy
import json
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.text import Text
from scipy import sparse

import latentia as lt
from tests.same_values import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*lt.diagnose")  # the chains are short on purpose

QUICK = {"draws": 10, "chains": 2, "starts": 32, "random_seed": 1}


def fit_two_latents(table):
    items = getattr(table, "var_names", table.columns if hasattr(table, "columns") else range(table.shape[1]))
    parents = {"B": ["A"], **{item: ["AB"[n % 2]] for n, item in enumerate(items)}}
    return lt.fit_structure(
        table, lt.Structure({"A": 2, "B": 2}, parents), restarts=1, tol=1e-3, random_seed=1
    )


ANALYSES = {
    "find": partial(lt.find_biclusters, **QUICK),
    "find normal": partial(lt.find_biclusters, likelihood="normal", **QUICK),
    "joint": partial(lt.fit_biclusters, **QUICK),
    "classes": partial(lt.fit_latent_class, classes=2, restarts=2, random_seed=1),
    "given structure": fit_two_latents,
    "search": partial(lt.learn_structure, effort=1, random_seed=1),
}
STUDIES = {
    "permutations": partial(lt.permutation_test, permutations=2, starts=16, random_seed=1),
    "folds": partial(
        lt.cross_validate, analysis=lt.fit_latent_class, folds=2, select=6, restarts=1, random_seed=1
    ),
    "sweep": partial(lt.compare_classes, classes=2, criteria=["bic"], restarts=1, random_seed=1),
    "stability": partial(lt.stability, analysis=lt.fit_latent_class, resamples=2, restarts=1, random_seed=1),
    "sensitivity": partial(
        lt.sensitivity, analysis=lt.fit_latent_class, vary={"levels": [2]}, restarts=1, random_seed=1
    ),
}


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(1)
    values = rng.poisson(1.0, (60, 8)) * rng.integers(1, 4, (60, 8)).astype(float)
    values[:20, :5] += rng.integers(30, 50, (20, 5))
    values[rng.random(values.shape) < 0.02] = np.nan
    return values


def figures(result, table):
    if isinstance(result, lt.LatentFit):
        return [result.log_likelihood, result.predict_proba(table).to_numpy()]
    if isinstance(result, lt.Comparison):  # its notes may name columns, which only some tables label
        return [result.table, len(result.notes)]
    if not isinstance(result, lt.BiclusterResult):
        return [repr(result)]
    assert len(result)
    return [result.membership.to_numpy(), result.column_membership.to_numpy(), result.score(table).to_numpy()]


def contents(table):
    table = getattr(table, "X", table)
    if sparse.issparse(table):
        return [table.data, table.indices, table.indptr]
    return [table.data, table.mask] if isinstance(table, np.ma.MaskedArray) else table


@pytest.mark.parametrize("analysis", (ANALYSES | STUDIES).values(), ids=ANALYSES | STUDIES)
def test_every_kind_of_table_gives_one_result_and_is_left_alone(analysis, counts):
    frozen = np.asfortranarray(counts, dtype=np.float32)
    frozen.flags.writeable = False
    rows, columns = [f"r{n}" for n in range(60)], list("abcdefgh")
    tables = [
        pd.DataFrame(counts, rows, columns),
        pd.DataFrame(counts).astype("Int64"),
        frozen,
        np.ma.masked_invalid(counts),
        xr.DataArray(counts, dims=("cell", "gene")),
        sparse.csc_array(counts),
        anndata.AnnData(sparse.csr_matrix(counts), pd.DataFrame(index=rows), pd.DataFrame(index=columns)),
    ]
    expected = figures(analysis(counts.copy()), counts)
    for table in tables:
        before = copy.deepcopy(table)
        assert_same(figures(analysis(table), table), expected)
        assert_same(contents(table), contents(before))


@pytest.mark.parametrize("name", ANALYSES)
def test_a_result_does_not_follow_later_changes_to_its_table(name, counts):
    table = counts.copy()
    result = ANALYSES[name](table)
    before = figures(result, counts)
    table[:] = 0
    assert_same(figures(result, counts), before)


ODD = ["=1+1", "<b>", "$x^$", "_x", "[/red]", r"\$a$", "a/b", "&amp;"]


@pytest.mark.parametrize("name", ["find", "classes", "given structure"])
def test_labels_stay_text_in_a_notebook_and_in_a_plot(name, counts):
    levels = np.array(["_low", "$x^$ <b>"])[(counts > 20).astype(int)]
    levels[np.random.default_rng(1).random(levels.shape) < 0.05] = "=2"
    result = ANALYSES[name](pd.DataFrame(levels, columns=pd.Index(ODD, name="<b>")))
    page = result._repr_html_()
    assert "<b>" not in page and "mathjax_ignore" in page
    assert "&lt;b&gt;" in page or name == "find"
    figure = result.plot()
    figure.draw_without_rendering()
    drawn = dict(text._preprocess_math(text.get_text()) for text in figure.findobj(Text))
    assert not any(drawn.values()), "some text was typeset as mathematics"
    assert drawn.keys() >= {*ODD, *([] if name == "given structure" else ["_low", "$x^$ <b>"])}


# Each call has 400 MB of memory to spare, and all together 60 s of processor time.
CAPPED = """
import json, resource, sys, time
import numpy as np, latentia as lt
from scipy import sparse
small = lt.datasets.carcinoma()
fit = lt.fit_latent_class(small, 2, restarts=1)
fit.sample(2, 1, tune=2)
lt.find_biclusters, lt.fit_biclusters, lt.learn_structure
huge = sparse.csr_array((100_000, 100_000))
many_levels = np.arange(600).reshape(200, 3)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 400 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 60,) * 2)
for call in sys.argv[1:]:
    try:
        eval(call)
        print(json.dumps("accepted"))
    except (ValueError, MemoryError) as error:
        print(json.dumps(str(error)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is set through /proc")
def test_limits_are_refused_under_a_cap_on_memory_and_time():
    expected = {
        "lt.find_biclusters(small, draws=10**9)": "fewer draws",
        "lt.fit_biclusters(small, draws=10**9)": "fewer draws",
        "lt.fit_biclusters(small, biclusters=63)": "from 1 to 62",
        "lt.find_biclusters(huge[:20_000])": "limit of 1,000,000,000",
        "lt.fit_biclusters(huge[:60_000, :20_000])": "limit of 1,000,000,000",
        "lt.fit_biclusters(np.broadcast_to(np.arange(0.5, 20_000), (30_000, 20_000)))": "limit of 400,000,000",
        "lt.fit_biclusters(huge[:5000], likelihood='normal')": "limit of 400,000,000",
        "lt.learn_structure(np.random.default_rng(1).random((20, 7000)))": "limit of 20,000 for a structure",
        "fit.sample(10**9)": "fewer draws",
        "fit.simulate(10**10)": "over the limit",
        "lt.fit_latent_class(small, classes=10**9)": "more classes than rows",
    }
    for name in ("find_biclusters", "fit_biclusters", "fit_latent_class", "learn_structure"):
        expected[f"lt.{name}(huge)"] = "Keep fewer columns or rows"
        expected[f"lt.{name}(small, levels=128)"] = "from 2 to 127"
        expected[f"lt.{name}(many_levels, kind='codes')"] = "limit of 127 levels"
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, *expected], capture_output=True, text=True, timeout=600
    )
    assert run.returncode == 0, run.stderr
    for line, (call, message) in zip(run.stdout.splitlines(), expected.items(), strict=True):
        assert message in json.loads(line), call


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one thread")
@pytest.mark.parametrize("cores", [1, 2])
def test_ctrl_c_ends_a_study_of_searches_and_its_threads(monkeypatch, cores):
    table, started, others = lt.datasets.carcinoma(), threading.Event(), set(threading.enumerate())
    monkeypatch.setattr("latentia.core.threads.available_cores", lambda: cores)

    def endless(search, *_):
        started.set()
        deadline = time.monotonic() + 30
        with pytest.raises(KeyboardInterrupt):
            while time.monotonic() < deadline:
                search.fitter.check()
                time.sleep(0.01)
        stopped.append(True)

    def press():
        if started.wait(120):
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    stopped = []
    monkeypatch.setattr("latentia.latent.search.schedule.StructureSearch.run", endless)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            lt.cross_validate(table, lt.learn_structure, folds=2)
    finally:
        for thread in set(threading.enumerate()) - others:
            thread.join()
        signal.signal(signal.SIGINT, before)
    assert stopped and all(stopped)
