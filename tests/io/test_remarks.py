import re
from itertools import product

import numpy as np
import pandas as pd
import pytest

import latentia as lt

RNG = np.random.default_rng(0)
TABLES = {
    "codes": RNG.integers(1, 6, (150, 6)),
    "counts": RNG.poisson(RNG.gamma(1, 50, (150, 1)), (150, 6)),
    "measurements": RNG.normal(50, 10, (150, 6)).round(2),
}


def named(values):
    return pd.DataFrame(values).add_prefix("s").rename(index="g{}".format)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


def assert_refused(path, lines, clean):
    with pytest.raises(ValueError, match=re.escape(f"skip_lines={lines} or")):
        lt.read_table(path)
    assert lt.read_table(path, skip_lines=lines).to_numpy().tolist() == clean.to_numpy().tolist()


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("statistics", [["sum"], ["mean"], ["mean", "std"], ["count", "mean", "min", "max"]])
@pytest.mark.parametrize("labelled", [True, False])
def test_summaries_at_the_foot_are_named_together(path, kind, statistics, labelled):
    table = named(TABLES[kind])
    summaries = table.agg(statistics).round(2).rename(index=lambda name: name[::-1])
    pd.concat([table, summaries]).to_csv(path, index=labelled)
    lines = list(range(152, 152 + len(statistics)))
    assert_refused(path, lines, table)
    assert len(lt.read_table(path, keep_lines=lines)) == 150 + len(lines)


def test_remarks_at_both_ends_are_named_together(path):
    table = named(TABLES["codes"])
    above = pd.DataFrame([list("abcdef"), list("uvwxyz")], ["Frage", "Einheit"], table.columns)
    pd.concat([above, table, table.agg(["min", "max", "sum"])]).to_csv(path, index_label="who")
    assert_refused(path, [2, 3, 154, 155, 156], table)


@pytest.mark.parametrize("names", [["__no_feature", "__ambiguous"], ["N_unmapped", "N_ambiguous"]])
@pytest.mark.parametrize("on_top", [True, False])
def test_a_read_counters_tallies_are_named_even_where_some_are_zero(path, names, on_top):
    table = named(TABLES["counts"]).set_axis([f"{'ABC'[n % 3]}X{'Z' * (n // 3)}" for n in range(150)])
    tallies = pd.DataFrame([np.arange(6) + 90_000, [0] * 6], names, table.columns)
    pd.concat([tallies, table] if on_top else [table, tallies]).to_csv(path)
    assert_refused(path, [2, 3] if on_top else [152, 153], table)


def test_a_footnote_is_named(path):
    table = named(TABLES["codes"])
    path.write_text(table.to_csv() + "Quelle: Mikrozensus,,,,,,\n")
    assert_refused(path, [152], table)


@pytest.mark.parametrize("row", [0, -1])
@pytest.mark.parametrize(
    ("kind", "cells"),
    [("counts", 10**6 + np.arange(6)), ("counts", 0), ("codes", 3), ("codes", 5), ("codes", np.nan)],
)
def test_an_extreme_or_a_middling_row_is_data(path, row, kind, cells):
    table = named(TABLES[kind]).astype(float)
    table.iloc[row] = cells
    table.to_csv(path)
    np.testing.assert_array_equal(lt.read_table(path), table)


@pytest.mark.parametrize("kind", TABLES)
def test_small_tables_are_data(path, kind):
    for start, n_rows in enumerate(range(2, 30)):
        named(TABLES[kind][start : start + n_rows, :3]).to_csv(path)
        assert len(lt.read_table(path)) == n_rows


def test_positions_before_the_counts_are_named(path):
    table, start = named(TABLES["counts"]), np.random.default_rng(0).integers(10**8, size=150)
    length = 500 + np.arange(150) % 7
    notes = {"seq": ["c1", "c2"] * 75, "von": start, "bis": start + length, "dir": "+", "bp": length + 1}
    pd.DataFrame(notes, table.index).join(table).to_csv(path)
    with pytest.raises(ValueError, match=re.escape(f"drop={list(notes)}")):
        lt.read_table(path)
    pd.testing.assert_frame_equal(lt.read_table(path, drop=list(notes)), table)
    assert lt.read_table(path, drop=False)["von"].tolist() == start.tolist()


def test_times_or_salaries_beside_answers_are_no_positions(path):
    start = np.random.default_rng(0).integers(16 * 10**8, 17 * 10**8, 150)
    times = pd.DataFrame({"site": ["A", "B"] * 75, "start": start, "end": start + 200 + np.arange(150)})
    times.join(pd.DataFrame(TABLES["codes"]).add_prefix("q")).assign(age=np.arange(150) % 60 + 18).to_csv(
        path, index=False
    )
    assert lt.read_table(path).shape == (150, 10)


@pytest.mark.parametrize("foot", ["Total,,,112", ",,,112", "Summe,,,"])
def test_a_bare_last_row_under_words_is_named(path, foot):
    table = pd.DataFrame(product("ny", repeat=3), columns=list("abc")).assign(n=[40, 5, 6, 7, 4, 8, 9, 33])
    path.write_text(table.to_csv(index=False) + foot)
    assert_refused(path, [10], table)


@pytest.mark.parametrize("kind", TABLES)
def test_subtotals_are_named_with_their_total(path, kind):
    table = named(TABLES[kind])
    parts = [rows for part in (table[:60], table[60:]) for rows in (part, part.agg(["sum"]))]
    pd.concat([*parts, table.agg(["sum"])]).round(2).to_csv(path)
    assert_refused(path, [62, 153, 154], table)


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("statistic", ["median", "min", "max"])
def test_a_named_median_or_extreme_is_a_summary(path, kind, statistic):
    table = named(TABLES[kind])
    pd.concat([table, table.agg([statistic])]).to_csv(path)
    assert_refused(path, [152], table)


def test_tallies_under_few_genes_are_named(path):
    table = named(TABLES["counts"][:30])
    pd.concat([table, pd.DataFrame([np.arange(6) + 90_000], ["__no_feature"], table.columns)]).to_csv(path)
    assert_refused(path, [32], table)


def test_sparse_answers_do_not_add_up_by_chance(path):
    rng = np.random.default_rng(0)
    for _ in range(40):
        table = pd.DataFrame(rng.poisson(1.5, (60, 3))).mask(rng.random((60, 3)) < 0.3).dropna(how="all")
        table.add_prefix("q").to_csv(path, index=False)
        assert len(lt.read_table(path)) == len(table)


def test_read_counters_files_give_the_clean_counts(shared_data):
    folder = shared_data / "awkward"
    clean = lt.read_table(folder / "clean_counts.tsv")
    pd.testing.assert_frame_equal(lt.read_table(folder / "featurecounts.txt"), clean)
    assert_refused(folder / "htseq.txt", [202, 203, 204, 205, 206], clean)
