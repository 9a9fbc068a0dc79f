import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text
from scipy import sparse

import latentia as lt
from latentia.cli import main, tables
from latentia.cli.folder import Folder

QUICK = "--classes 2 --restarts 2"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lt.datasets.carcinoma().to_csv("ratings.csv", index=False)


@pytest.fixture
def run(capsys):
    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def without_figure(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, **options: path.touch())


def written(folder, command):
    assert sorted(os.listdir(folder)) == sorted(Folder(Path(folder), command, Path(), False).names)
    return lt.load(f"{folder}/result.nc"), {p.stem: pd.read_csv(p) for p in Path(folder).glob("*.csv")}


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("likelihood", ["categorical", "normal"])
def test_biclusters_of_a_transposed_file_are_those_of_the_library(run, likelihood):
    table = lt.datasets.planted_biclusters((60, 20), [(20, 10)], likelihood=likelihood, random_seed=1).table
    table.T.assign(note="a gene").to_csv("genes.tsv", sep="\t")
    flags = f"--transpose --drop note --seed 3 --likelihood {likelihood} --max-biclusters 1"
    status, out, _ = run(f"biclusters genes.tsv {flags} --out a/b")
    assert status == 0 and out == Path("a/b/summary.txt").read_text()
    assert out.startswith("1 bicluster in 60 rows x 20 columns") and "--max-biclusters 1" in out
    loaded, csv = written("a/b", "biclusters")
    found = lt.find_biclusters(table, likelihood=likelihood, max_biclusters=1, random_seed=3)
    np.testing.assert_allclose(loaded.membership, found.membership)
    assert csv["rows"].query("member")["row"].tolist() == found[0].rows.tolist()
    assert csv["columns"].query("member")["column"].tolist() == found[0].columns.tolist()
    assert csv["labels"]["bicluster"].tolist() == found.labels.tolist()
    np.testing.assert_allclose(csv["patterns"]["pattern"], found[0].pattern.stack())
    assert imread("a/b/figure.png").std() > 0.1


def test_finding_no_bicluster_is_a_result(run, without_figure):
    pd.DataFrame(np.random.default_rng(0).normal(size=(30, 6))).to_csv("noise.csv")
    assert run("biclusters noise.csv --out out --quiet") == (0, "", "")
    found, csv = written("out", "biclusters")
    assert len(found) == 0 and csv["rows"].empty and csv["labels"]["bicluster"].eq(-1).all()
    assert csv["markers"].empty and found.settings["analysis"] == "fit_biclusters"


@pytest.fixture
def study():
    """Two groups under a gradient and a batch effect, with a sample sheet."""
    rng, names = np.random.default_rng(0), [f"s{n}" for n in range(80)]
    sheet = pd.DataFrame({"batch": ["x", "y"] * 40, "group": ["a"] * 30 + ["b"] * 50}, names)
    values = rng.normal(size=(80, 40)) + rng.normal(size=(80, 1)) * rng.normal(size=40)
    values[:30, :10] += 4
    values[::2, 20:] += 4
    return pd.DataFrame(values, names).add_prefix("=g"), sheet


@pytest.mark.parametrize("source", ["sheet", "columns", "obs"])
def test_covariates_and_tracks_come_from_a_sheet_the_table_or_obs(run, monkeypatch, study, source):
    table, sheet = study
    table.T.to_csv("genes.csv")
    sheet.assign(sample=sheet.index).iloc[::-1].to_csv("sheet.csv", index=False)
    table.join(sheet).to_parquet("joined.parquet")
    layers = {"logs": sparse.csr_matrix(table.to_numpy())}
    anndata.AnnData(None, sheet, table.T[[]], layers=layers).write_h5ad("cells.h5ad")
    line = {
        "sheet": "genes.csv --transpose --annotations sheet.csv",
        "columns": "joined.parquet --track batch --track group",
        "obs": "cells.h5ad --layer logs --track batch --track group",
    }[source]
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **_: (drawn.append(figure), path.touch()))
    assert run(f"biclusters {line} --covariates batch --out out --quiet") == (0, "", "")
    found, csv = written("out", "biclusters")
    assert found.data.columns.tolist() == table.columns.tolist()
    assert len(found) and len(set(zip(csv["labels"]["bicluster"], sheet["group"], strict=True))) == 2
    assert csv["number_probability"].set_index("groups")["probability"].idxmax() == 2
    np.testing.assert_allclose(csv["markers"]["effect"], found.markers()["effect"])
    assert set(csv["markers"]["column"]) >= {f"'=g{n}" for n in range(10)}
    assert {"batch", "group", "a", "y"} <= {text.get_text() for text in drawn[0].findobj(Text)}


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", {"analysis": "fit_biclusters", "background": "correlated"}),
        ("--query s0 --query s1 --query s2", {"analysis": "fit_biclusters", "query": ["s0", "s1", "s2"]}),
        (
            "--background independent --biclusters 2 --draws 50",
            {"background": "independent", "biclusters": 2},
        ),
        ("--masking", {"analysis": "find_biclusters", "correlated": True}),
        ("--background shared --draws 50", {"analysis": "find_biclusters", "background": "shared"}),
    ],
)
def test_the_flags_choose_the_method(run, without_figure, study, flags, settings):
    study[0].to_csv("in.csv")
    assert run(f"biclusters in.csv {flags} --out out")[0] == 0
    found, csv = written("out", "biclusters")
    assert {name: found.settings[name] for name in settings} == settings
    assert csv["number_probability"].empty == (found.number_probability is None)
    assert len(csv["markers"]) == found.columns_.sum() > 0


def test_annotations_that_do_not_fit_are_refused_and_never_replaced(run, study):
    study[0].T.to_csv("genes.csv")
    study[1].to_csv("labels.csv")
    pd.concat([study[1], study[1][:1]]).to_csv("twice.csv")
    for flags, message in [
        ("--annotations labels.csv", "pass --transpose"),
        ("--transpose --annotations twice.csv", "repeats the rows 's0'"),
        ("--transpose --annotations ratings.csv", "no column with the names"),
        (
            "--transpose --annotations labels.csv --covariates age",
            "not in the annotations or the table: 'age'",
        ),
        ("--transpose --annotations labels.csv --out . --overwrite", "is the input"),
    ]:
        status, _, err = run(f"biclusters genes.csv {flags}")
        assert status == 1 and message in err


def test_classes_of_a_labelled_file(run):
    table = lt.datasets.carcinoma().reset_index(drop=True)
    table.to_stata("a.dta", write_index=False, value_labels={name: {1: "No", 2: "Yes"} for name in table})
    assert re.search(r"-317\.3.*Yes", run("classes a.dta --classes 2")[1], re.S)


def test_profiles_of_measurements_and_counts_are_in_their_own_units(run):
    rng, state = np.random.default_rng(0), np.arange(200) % 2
    pd.DataFrame({"size": rng.normal(50 + 10 * state), "visits": rng.poisson(2 + 6 * state)}).to_csv(
        "mixed.csv"
    )
    assert (
        run("classes mixed.csv --classes 2 --kind visits=counts --covariance tied --out out --quiet")[0] == 0
    )
    profiles = pd.read_csv("out/profiles.csv")
    assert sorted(profiles.query("level == 'mean'")["value"]) == pytest.approx([2, 8, 50, 60], abs=0.6)
    assert profiles["probability"].isna().all()


def test_a_range_of_classes_keeps_the_lowest_bic(run):
    status, out, _ = run("classes ratings.csv --classes 2-4 --cores 1 --out out")
    fit, csv = written("out", "classes")
    assert status == 0 and out.startswith("Latent class model with 3 classes")
    assert csv["fit"]["log_likelihood"].round(1).tolist() == [-317.3, -293.7, -289.3]
    assert csv["fit"]["kept"].tolist() == [False, True, False]
    assert csv["labels"]["state"].tolist() == fit.predict().tolist()
    wide = csv["membership"].pivot(index="row", columns="state", values="probability")
    np.testing.assert_allclose(wide, fit.predict_proba(), atol=1e-12)
    assert csv["profiles"].groupby(["state", "item"])["probability"].sum().tolist() == pytest.approx([1] * 21)


def test_weights_covariates_and_missing_codes(run, without_figure):
    table = lt.datasets.cheating().dropna().value_counts().reset_index().astype(int)
    table.iloc[-1, 0] = -1
    table.to_csv("counts.csv", index=False)
    assert run(f"classes counts.csv {QUICK} --weights count --covariates GPA --missing -1 --out out")[0] == 0
    fit, csv = written("out", "classes")
    assert (fit.n_observations, (fit.data.codes < 0).sum()) == (315, 1)
    np.testing.assert_allclose(csv["coefficients"]["log_odds"], fit.logit.ravel())


@pytest.mark.parametrize("command", [f"classes in.csv {QUICK}", "structure in.csv --effort 1"])
def test_sampling_weights_and_a_row_with_no_answer(run, without_figure, command):
    table = lt.datasets.carcinoma().reset_index(drop=True).reindex(range(119))
    table.assign(wt=np.random.default_rng(0).uniform(1e4, 1e5, 119)).rename(index="r{}".format).to_csv(
        "in.csv"
    )
    assert run(f"{command} --sampling-weights wt --out out")[0] == 0
    fit, csv = written("out", command.split()[0])
    assert (fit.n_observations, len(fit.data.columns)) == (118, 7)
    blank = csv["labels"]["row"] == "r118"
    assert csv["labels"]["state"].eq(-1).equals(blank) and csv["labels"]["probability"].isna().equals(blank)
    assert "--sampling-weights" in run(f"{command} --weights wt --sampling-weights wt")[2]


def test_strata_and_clusters_give_estimates_with_errors(run, without_figure):
    table = lt.datasets.carcinoma().reset_index(drop=True)
    table.assign(area=table.index % 4, school=table.index % 5).to_csv("in.csv", index=False)
    assert run(f"classes in.csv {QUICK} --strata area --clusters school --out out")[0] == 0
    fit, csv = written("out", "classes")
    assert len(fit.data.columns) == 7 and "4 strata; 20 clusters" in repr(fit)
    np.testing.assert_allclose(csv["estimates"]["se"], fit.estimates()["se"])
    assert "--clusters names columns" in run("classes in.csv --clusters psu")[2]


def test_structure(run):
    assert run("structure ratings.csv --effort 1 --seed 2 --out out")[0] == 0
    fit, csv = written("out", "structure")
    assert fit.bic == pytest.approx(lt.learn_structure(lt.datasets.carcinoma(), effort=1, random_seed=2).bic)
    arrows = {(parent, child) for child, parents in fit.structure.parents.items() for parent in parents}
    assert set(zip(csv["edges"]["parent"], csv["edges"]["child"], strict=True)) == arrows


def test_labels_stay_text_in_the_tables_and_the_terminal(run, without_figure):
    table = lt.datasets.carcinoma().iloc[:, :5].replace({1: "+cmd", 2: "-x"})
    table.columns = ["=1+1", "@SUM(A1)", "<b>", "$x^$", "\x1b[2Jx"]
    table.rename(index="=A{}".format).to_csv("odd.csv")
    _, out, _ = run(f"classes odd.csv {QUICK} --out out")
    fit, csv = written("out", "classes")
    assert "\x1b" not in out and fit.data.columns[0] == "=1+1"
    assert set(csv["profiles"]["item"]) >= {"'=1+1", "'@SUM(A1)", "<b>", "$x^$"}
    assert set(csv["profiles"]["level"]) == {"'+cmd", "'-x"}
    assert csv["labels"]["row"][0] == csv["membership"]["row"][0] == "'=A0"


def test_negative_numbers_are_no_formulas():
    tables.write_csv(
        pd.DataFrame({"a": [-1, "-1.5", "-1+2", "'=", " =1", True, 1], "b": -0.5}), Path("a.csv")
    )
    assert pd.read_csv("a.csv")["a"].tolist() == ["-1", "-1.5", "'-1+2", "''=", "' =1", "True", "1"]
    assert pd.read_csv("a.csv")["b"].eq(-0.5).all()


@pytest.mark.parametrize("dtype", ["str", "string", "category", object])
def test_text_of_any_type_stays_text_and_a_gap_stays_empty(dtype):
    tables.write_csv(pd.DataFrame({"a": pd.Series(["=1", None], dtype=dtype), "b": 1}), Path("a.csv"))
    assert Path("a.csv").read_text() == "a,b\n'=1,1\n,1\n"


def test_transposed_answers_are_spelled_alike_along_each_item(run):
    table = lt.datasets.carcinoma().replace({1: "No", 2: "Yes"})
    table.iloc[50] = table.iloc[50].str.upper()
    table.rename(index="p{}".format).T.to_csv("wide.csv")
    assert "-317.3" in run("classes wide.csv --transpose --classes 2")[1]


ROWS = b"1,2\n2,1\n2,2\n" * 3


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"a,b\n" + ROWS + b"won't say,1\n", "--missing 'won'\"'\"'t say'"),
        (b"a,b\n" + ROWS + b"-x,1\n", "--missing=-x"),
        (b"a,b\n" + ROWS + b"sep=1,1\n", "--missing sep=1"),
        (b"a,b\n" + ROWS + b"x,1\n", "--categorical a"),
        (b"a,b\n" + ROWS + b"1,2,3\n", "--skip-lines 11"),
        (b"a,b\n" + ROWS * 3 + b"45,45\n", "--skip-lines 29"),
        (b"a,b\n" + ROWS * 3 + b"45,45\n", "--keep-lines 29"),
        (b"a,b\n" + b"-9,99\n" * 3 + ROWS * 3, "--missing=-9 --missing 99"),
        (b"a,b\n" + b"-9,99\n" * 3 + ROWS * 3, "--kind codes"),
        (b"a,b,c\n" + b"99,99,0.5\n1,2,1.5\n2,1,0.1\n1,1,1\n" * 9, "--kind a=codes --kind b=codes"),
        (b"a,b\n" + b"".join(b"%d,%d\n" % (n**3, n % 2) for n in range(3, 23)), "--kind a=measurements"),
        (ROWS, "--no-header"),
        (b"a,\xe9\n" + ROWS, "--encoding cp1252"),
        (b"a\tb\n1,234\t2\n5,678\t1\n1,234\t1\n", "--decimal ,"),
        (b"id,a\n" + b"".join(b"p%d,%d\n" % (n % 19, n % 2) for n in range(20)), "--number-repeats"),
        (b"a,a\n" + ROWS, "--number-repeats"),
    ],
)
def test_the_flag_that_an_error_names_settles_it(run, content, advice):
    Path("in.csv").write_bytes(content)
    status, _, err = run(f"classes in.csv {QUICK}")
    assert status == 1 and advice in err
    assert run(f"classes in.csv {QUICK} {advice}")[0] == 0


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("two_headers_matrix.csv", ""),
        ("two_headers.csv", "--skip-lines 2"),
        ("three_headers.csv", "--skip-lines 2,3"),
        ("totals_unlabelled.csv", "--skip-lines 302"),
        ("totals_labelled_all.csv", "--skip-lines 302"),
        ("mean_and_sd_rows.csv", "--skip-lines 302,303"),
    ],
)
def test_a_survey_tools_export_gives_the_clean_fit(run, shared_data, name, advice):
    line = f"classes {shlex.quote(str(shared_data / 'awkward' / name))} {QUICK}"
    if advice:
        assert f"Pass {advice} or" in run(line)[2]
    assert re.search(r"on 300 rows.* 5,?328\b", run(f"{line} {advice}")[1], re.S)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("classes absent.csv", 1, "absent.csv: No such file"),
        ("classes .", 1, "is a folder"),
        ("classes ratings.csv --classes 2-5000", 1, "more classes than rows"),
        ("classes ratings.csv --classes 4-2", 2, "a range"),
        ("classes ratings.csv --seed -1", 2, "--seed"),
        ("classes ratings.csv --cores 0", 2, "--cores"),
        ("classes ratings.csv --drop 'levels must'", 1, "no column 'levels must'"),
        ("classes ratings.csv --encoding rot13", 2, "no text encoding"),
        ("classes ratings.csv --weights n", 1, "--weights names columns that the table lacks"),
        ("classes ratings.csv --drop n", 1, "no column 'n'"),
        ("classes ratings.csv --sheet 1", 1, "--sheet is for workbooks"),
        ("classes ratings.csv --kind n=codes", 1, "--kind names the column 'n'"),
        ("biclusters ratings.csv --levels 200", 1, "--levels must be"),
        ("biclusters ratings.csv --threshold nan", 1, "--threshold must be"),
        ("biclusters ratings.csv --query x", 1, "--query names rows"),
        ("biclusters ratings.csv --max-biclusters 1 --overlap", 1, "--overlap is for fitting them together"),
        ("biclusters ratings.csv --layer counts", 1, "--layer is for an AnnData"),
        ("structure ratings.csv --time-limit 0", 1, "--time-limit must be"),
        ("structure ratings.csv --nonsense", 2, "--nonsense"),
    ],
)
def test_bad_input_gives_one_line_and_no_folder(run, line, status, message):
    outcome = run(f"{line} --out new/out")
    assert outcome[:2] == (status, "") and message in outcome[2] and outcome[2].count("\n") == 1
    assert os.listdir() == ["ratings.csv"]


def test_nothing_is_overwritten_unasked(run, without_figure):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    assert run(f"classes ratings.csv {QUICK} --out out")[0] == 0
    before = snapshot()
    for line, message in [
        ("ratings.csv --out out", "--overwrite"),
        ("out/labels.csv --out out --overwrite", "is the input"),
        ("ratings.csv --out ratings.csv/x --overwrite", "is a file"),
    ]:
        status, _, err = run(f"classes {line}")
        assert status == 1 and message in err and snapshot() == before
    assert run("classes ratings.csv --classes 1 --out out --overwrite")[0] == 0
    assert lt.load("out/result.nc").structure.states == {"class": 1}
    assert snapshot().keys() == before.keys() and Path("out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("step", ["writing", "moving", "signal"])
def test_a_failure_while_writing_leaves_things_as_they_were(run, monkeypatch, without_figure, step):
    run("classes ratings.csv --classes 1 --out out")
    before, rename = snapshot(), Path.rename

    def fail(*_):
        if step == "signal":
            signal.raise_signal(signal.SIGTERM)
        raise OSError(28, "No space left on device")

    def rename_some(source, target):
        return fail() if source.match("new/labels.csv") or source.name == "other" else rename(source, target)

    monkeypatch.setattr(*((Path, "rename", rename_some) if step == "moving" else (tables, "write_csv", fail)))
    for folder in ("out", "other/out"):
        status, _, err = run(f"classes ratings.csv {QUICK} --out {folder} --overwrite")
        assert status == (143 if step == "signal" else 1) and err.count("\n") == 1
        assert snapshot() == before


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "latentia", "classes", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--classes" in done.stdout and "argparse" in imported
    assert not imported & {"numpy", "pandas", "numba", "pymc", "matplotlib"}


ANNOUNCED = """
import sys
from latentia.cli import analyses, main
read = analyses.read
analyses.read = lambda arguments: (read(arguments), print(flush=True))[0]
sys.exit(main())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_ctrl_c_ends_a_search_with_nothing_written():
    command = [
        sys.executable,
        "-c",
        ANNOUNCED,
        *shlex.split("structure ratings.csv --effort 100000 --quiet --out out"),
    ]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30) == (b"", b"latentia: Stopped.\n")
        finally:
            process.kill()
    assert process.returncode == 130 and os.listdir() == ["ratings.csv"]
