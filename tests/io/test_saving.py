import datetime as dt
import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from zoneinfo import ZoneInfo

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import latentia as lt
from latentia.io import saving
from tests.same_values import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*lt.diagnose")  # the chains are short on purpose

N = 60
DAYS = pd.date_range("2020-03-01", periods=N)
LABELS = {
    "strings": pd.Index(["=1+1", "<b>", "$x^$", "a/b", "", "é\n字", *map(str, range(N - 6))], name="who"),
    "integers": pd.Index(np.arange(N)[::-1] * 7),
    "floats": pd.Index(np.arange(N) / 7),
    "mixed": pd.Index([1, "1", 2.5, ("a", 1), dt.date(2020, 1, 1), *range(5, N)]),
    "levels": pd.MultiIndex.from_product([["a", "b"], DAYS[: N // 2]], names=["site", None]),
    "dates": DAYS,
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "periods": DAYS.to_period(),
    "spans": DAYS - DAYS[0],
    "intervals": pd.interval_range(0, N),
    "categories": pd.CategoricalIndex([f"r{n}" for n in range(N)]),
    "nullable": pd.Index(range(N), dtype="Int64"),
}


@pytest.fixture(scope="module")
def table():
    return lt.datasets.planted_biclusters((N, 30), [(18, 12)] * 2, random_seed=1).table


@pytest.fixture(scope="module")
def found(table):
    found = lt.find_biclusters(table, draws=20, chains=2, random_seed=1)
    assert len(found) == 2
    return found


@pytest.fixture(scope="module")
def fit():
    return lt.fit_latent_class(lt.datasets.gss82(), 2, restarts=2, random_seed=1)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "result.nc"


def reloaded(result, path):
    result.save(path)
    return lt.load(path)


def holding(value, found):
    return replace(found, biclusters=(), settings={"value": value})


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_of_every_kind_come_back(table, labels, path):
    table = table.set_axis(labels).set_axis(labels[: table.shape[1]], axis=1)
    found = lt.find_biclusters(table, max_biclusters=1, draws=10, chains=1, starts=32, random_seed=1)
    loaded = reloaded(found, path)
    assert_same(loaded, found)
    assert_same(loaded[0].score(table), found[0].score(table))
    with az.from_netcdf(path) as tree:
        np.testing.assert_array_equal(tree.posterior["rows"], found.idata.posterior["rows"])

    fit = lt.fit_latent_class(table.iloc[:, :5], 2, restarts=1, random_seed=1)
    loaded = reloaded(fit, path)
    assert_same(loaded, fit)
    assert_same(loaded.predict_proba(table), fit.predict_proba(table))


zones = st.sampled_from([None, dt.UTC, ZoneInfo("Asia/Tokyo"), dt.timezone(dt.timedelta(hours=-3.5))])
moments = st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1), timezones=zones)
labels = st.one_of(
    st.integers(), st.text(), st.booleans(), st.floats(allow_nan=False), st.dates(), st.binary(), moments
)
scalars = st.one_of(
    labels,
    st.sampled_from(
        [None, pd.NA, pd.NaT, np.nan, -np.inf, Decimal("0.10"), np.int8(3), np.str_("a"), range(3)]
    ),
    moments.map(pd.Timestamp),
    st.timedeltas(),
    st.times(),
    arrays.arrays(
        st.sampled_from(["?", "i1", "u8", "f2", "f4", "f8", "M8[s]", "U3"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    st.lists(labels | st.tuples(labels, labels)).map(
        lambda v: pd.Index(v, dtype=object, tupleize_cols=False)
    ),
)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(labels, inner) | st.sets(labels)
    ),
    max_leaves=10,
)


@given(st.lists(values, min_size=3, max_size=6))
def test_any_settings_come_back(found, path, value):
    assert_same(reloaded(holding(value, found), path).settings["value"], value)


@given(st.integers(0, 2**32 - 1), st.integers(1, 3), st.booleans(), st.booleans())
def test_any_fit_comes_back(path, seed, classes, weighted, regressed):
    rng = np.random.default_rng(seed)
    kinds = [["no", "yes"], [1, 2, 5], [True, False], rng.normal(size=30), DAYS[:2], ["a", ("b", 1)]]
    table = pd.DataFrame(
        {f"q{n}": pd.Series(kinds[n]).sample(30, replace=True, random_state=rng).array for n in range(6)}
    )
    table = table.mask(rng.random(table.shape) < 0.1)
    extras = {
        "weights": rng.random(30) if weighted else None,
        "covariates": rng.random(30) if regressed else None,
    }
    fit = lt.fit_latent_class(table, classes, restarts=1, tol=1e-2, random_seed=seed, **extras)
    loaded = reloaded(fit, path)
    assert_same(loaded, fit)
    assert_same(*(one.log_prob(table, covariates=extras["covariates"]) for one in (loaded, fit)))


def test_tables_and_traces_of_any_types_come_back(found, path):
    frame = pd.DataFrame({name: labels.to_flat_index() for name, labels in LABELS.items()}).shift()
    trace = xr.Dataset(
        {"on": ("draw", [True, False]), "word": ("draw", ["a", "b"]), "one": 1.5, "none": ("nothing", [])},
        attrs={"flag": True, "nothing": None, "seed": 2**100},
    )
    value = [frame, frame.iloc[:0], frame["zoned"], trace["on"], xr.DataTree.from_dict({"/a/b": trace})]
    assert_same(reloaded(holding(value, found), path).settings["value"], value)
    with az.from_netcdf(path) as tree:
        xr.testing.assert_equal(tree["a/b"].to_dataset(), trace)


def test_a_shared_trace_is_stored_once_where_arviz_looks(table, path):
    table = pd.DataFrame(np.random.default_rng(1).normal(size=table.shape))
    table.iloc[:15, :10] += 3
    table.iloc[15:30, 10:20] += 3
    joint = lt.fit_biclusters(table, 2, likelihood="normal", draws=20, chains=2, random_seed=1)
    loaded = reloaded(joint, path)
    assert_same(loaded, joint)
    assert len(loaded) == 2 and loaded[0].idata is loaded[1].idata
    with az.from_netcdf(path) as tree:
        assert set(tree.children) == {*joint.idata.children, "latentia"}
        assert len(az.summary(tree, var_names="height", kind="stats")) == 2


def test_several_traces_each_have_a_group(found, path):
    found.save(path)
    with az.from_netcdf(path) as tree:
        for number, one in enumerate(found):
            xr.testing.assert_equal(
                tree[f"trace_{number}/posterior"].to_dataset(), one.idata.posterior.to_dataset()
            )
        assert len(lt.load(path)) == 2


def test_a_loaded_result_has_its_model_and_its_plot(found, path):
    loaded = reloaded(found, path)
    assert loaded[1].model.coords == found[1].model.coords
    pictures = [one.plot().axes[0].images[0].get_array() for one in (loaded, found)]
    np.testing.assert_array_equal(*pictures)


NEW_PROCESS = """
import json, sys
import latentia as lt
fit = lt.load(sys.argv[1])
draws = fit.sample(5, 1, tune=5, random_seed=1).posterior["class_size"]
print(json.dumps([fit.predict_proba(lt.datasets.gss82()).to_numpy().tolist(), draws.to_numpy().tolist()]))
"""


def test_a_new_process_predicts_and_samples_alike(fit, path):
    fit.save(path)
    draws = fit.sample(5, 1, tune=5, random_seed=1).posterior["class_size"]
    run = subprocess.run(
        [sys.executable, "-c", NEW_PROCESS, path], capture_output=True, check=True, timeout=300
    )
    assert json.loads(run.stdout) == [fit.predict_proba().to_numpy().tolist(), draws.to_numpy().tolist()]


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(fit, found, tmp_path, monkeypatch, failure):
    def fail(*_):
        raise failure

    fit.save(path := tmp_path / "result.nc")
    before = path.read_bytes()
    monkeypatch.setattr(saving, "write_pool", fail)
    with pytest.raises(failure):
        found.save(path)
    assert path.read_bytes() == before and os.listdir(tmp_path) == ["result.nc"]


FULL_DISK = """
import resource, sys
import latentia as lt
found = lt.load(sys.argv[1])
for room in (1000, int(sys.argv[2]) // 2):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
    try:
        found.save(sys.argv[1])
    except OSError:
        continue
    sys.exit("the save did not fail")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="there is no cap on the size of a file")
def test_a_full_disk_is_an_os_error_that_leaves_the_old_file(found, tmp_path):
    found.save(path := tmp_path / "result.nc")
    before = path.read_bytes()
    run = subprocess.run(
        [sys.executable, "-c", FULL_DISK, path, str(len(before))], capture_output=True, timeout=300
    )
    assert run.returncode == 0
    assert [line for line in run.stderr.splitlines() if b"is compiling" not in line] == []
    assert path.read_bytes() == before and os.listdir(tmp_path) == ["result.nc"]


def test_saving_keeps_a_link_and_the_permissions(fit, tmp_path):
    (target := tmp_path / "private.nc").touch(mode=0o600)
    (link := tmp_path / "latest.nc").symlink_to(target)
    fit.save(link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert lt.load(target).bic == fit.bic


def test_what_cannot_be_saved_is_named(found, tmp_path):
    with pytest.raises(TypeError, match="of type object, which cannot be saved"):
        holding(object(), found).save(tmp_path / "a.nc")
    with pytest.raises(ValueError, match="is a folder"):
        found.save(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        found.save(tmp_path / "absent" / "a.nc")
    assert not os.listdir(tmp_path)


def test_a_cut_file_is_refused(fit, path):
    fit.save(path)
    whole = path.read_bytes()
    for length in (0, 5, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"result\.nc is damaged or cut short"):
            lt.load(path)


@pytest.mark.parametrize("variable", ["manifest", "float64", "int8"])
def test_a_changed_byte_is_noticed(fit, path, variable):
    fit.save(path)
    with h5py.File(path) as file:
        chunk = file["latentia"][variable].id.get_chunk_info(0)
    content = bytearray(path.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        lt.load(path)


def test_foreign_files_are_refused(fit, found, path):
    for content in (b"a,b\n1,2\n", pickle.dumps(fit)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a saved latentia result"):
            lt.load(path)
    found[0].idata.to_netcdf(path)
    with pytest.raises(ValueError, match=r"not a saved latentia result.*az\.from_netcdf"):
        lt.load(path)


def test_a_newer_format_is_refused(fit, path):
    fit.save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["latentia_format"] = 2
    with pytest.raises(ValueError, match=r"file format 2.*upgrade latentia"):
        lt.load(path)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"record": ["this.s", {}]}, "type 'this.s'"),
        ({"record": ["Encoded", {"colour": 1}]}, "field 'colour'"),
        ({"eval": ["1"]}, "kind 'eval'"),
        ({"array": ["/latentia/manifest", 0, [1], "O"]}, "damaged"),
    ],
)
def test_only_listed_types_are_built(fit, path, node, message):
    fit.save(path)
    with h5py.File(path, "r+") as file:
        del file["latentia/manifest"]
        file["latentia/manifest"] = np.frombuffer(json.dumps([node]).encode(), np.uint8)
    with pytest.raises(ValueError, match=message):
        lt.load(path)
    assert "this" not in sys.modules
