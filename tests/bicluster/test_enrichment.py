import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latentia as lt
from tests.bicluster.test_markers import QUIET, shifted

SETS = {
    "up, first": [f"g{number}" for number in range(10)] + ["g0", "not measured"],
    "down": [f"g{number}" for number in range(10, 22)],
    "mixed": [f"g{number}" for number in range(0, 60, 3)],
    "elsewhere": ["not measured"],
}


@pytest.fixture(scope="module")
def found():
    return lt.fit_biclusters(shifted(), **QUIET)


@pytest.mark.parametrize("of", ["columns", "rows"])
def test_enrichment_is_the_hypergeometric_tail_among_the_table_s_own_genes(of, found):
    sets = {
        name: [gene.replace("g", "g" if of == "columns" else "s") for gene in own]
        for name, own in SETS.items()
    }
    universe, tests = set(getattr(found.data, of)), found.enrichment(sets, of)
    assert len(tests) == 3 * len(found) == 6
    for test in tests.itertuples():
        own, named = set(getattr(found[test.bicluster], of)), set(sets[test.set]) & universe
        chance = stats.hypergeom(len(universe), len(named), len(own))
        assert (set(test.genes), test.overlap, test.set_size) == (own & named, len(own & named), len(named))
        assert test.p_value == pytest.approx(
            chance.pmf(range(test.overlap, len(named) + 1)).sum(), rel=1e-9, abs=0
        )
        assert test.fold == pytest.approx(test.overlap / chance.mean())
    ordered = tests.sort_values("p_value")
    stepped = np.minimum.accumulate((ordered["p_value"] * 6 / np.arange(1, 7))[::-1])[::-1]
    assert ordered["fdr"].tolist() == pytest.approx(stepped.tolist(), rel=1e-9, abs=0)
    assert tests.groupby("bicluster")["p_value"].is_monotonic_increasing.all()


def test_a_direction_takes_only_those_markers(found):
    for direction, best in ("up", "up, first"), ("down", "down"):
        own = found.enrichment(SETS, direction=direction).groupby("bicluster").first().loc[found.labels["s0"]]
        assert (own["set"], own["overlap"]) == (best, 10)


def test_a_gmt_file_reads_as_the_mapping_even_from_a_spreadsheet(found, tmp_path):
    lines = ["\t".join([f'"{name}"', "", *genes, "", ""]) for name, genes in SETS.items()]
    (path := tmp_path / "sets.gmt").write_bytes("\r\n".join([*lines, "\t\t", ""]).encode("utf-8-sig"))
    pd.testing.assert_frame_equal(found.enrichment(path), found.enrichment(SETS))
    for text, cause in (
        ("a,b,g1", "Line 1 of sets.gmt has no tab"),
        ("a\t\tg1\na\t\tg2", "repeats the name 'a'"),
    ):
        path.write_text(text)
        with pytest.raises(ValueError, match=cause):
            found.enrichment(str(path))


@pytest.mark.parametrize(
    ("sets", "cause"),
    [
        ({"a": ["s1"]}, "pass of='rows'"),
        ({"a": ["TP53"]}, "the sets hold 'TP53'"),
        ({"a": "g1"}, "must be a list of genes"),
        (["g1"], "must map names to genes"),
    ],
)
def test_sets_that_cannot_match_are_explained(sets, cause, found):
    with pytest.raises(ValueError, match=cause):
        found.enrichment(sets)


def test_numbers_match_as_text_and_no_bicluster_has_no_tests():
    table = shifted().set_axis(range(60), axis=1)
    assert lt.fit_biclusters(table, **QUIET).enrichment({"a": ["1", "2"]})["overlap"].max() == 2
    assert lt.fit_biclusters(table[60:], **QUIET).enrichment({"a": [1, 2]}).empty


def test_a_gmt_file_without_descriptions_keeps_each_first_gene(found, tmp_path):
    path = tmp_path / "sets.gmt"
    for description in [], ["na"], ["http://example.org"]:
        path.write_text("\n".join("\t".join([name, *description, *own]) for name, own in SETS.items()))
        pd.testing.assert_frame_equal(found.enrichment(path), found.enrichment(SETS))
    path.write_text("g1\tg1\tg2\tg3")
    assert found.enrichment(path)["set_size"].tolist() == [2, 2]


def test_names_that_hardly_match_do_not_pass_in_silence(found):
    with pytest.raises(ValueError, match="only in letter case, as 'g1' does from 'G1', and 1 match"):
        found.enrichment({"human": ["g0", "G1", "G2"]})
    with pytest.warns(UserWarning, match="only 1 of the table's 60 columns.*species") as caught:
        found.enrichment({"other": ["g0", *(f"Y{number}" for number in range(100))]})
    assert caught[0].filename == __file__
