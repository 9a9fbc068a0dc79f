import gzip
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import latentia as lt

GENES = ["007", "1e5", "SEPT2", "NA", "NAN", "TP53"]
MATRIX = pd.DataFrame(
    {
        "S1": [1.5, -2.25, 1300.0, np.nan, 0.125, 7.0],
        "S2": [3, 0, 12000, 4, 4, 9],
        "S3": [0.5, 1.75, -8.5, 2.5, 6.25, np.nan],
    },
    index=pd.Index(GENES, name="gene"),
)
SURVEY = pd.DataFrame(
    {
        "smokes": ["yes", "no", "yes", "yes", "no", "no", "yes", "no"],
        "pain": ["None", "Mild", None, "Very bad", "Mild", "None", "Very bad", "Mild"],
        "visits": [1, 2, 2, 5, 1, 0, 3, 1],
        "bmi": [21.5, 30.25, 24.0, 19.75, np.nan, 26.5, 22.5, 28.0],
    }
)
TABLES = {
    "matrix": MATRIX,
    "survey": SURVEY,
    "survey with ids": SURVEY.set_axis(pd.Index([f"{n:03}" for n in range(8)], name="ID")),
    "words": SURVEY[["smokes", "pain"]].assign(sex=list("MFFMFMMF")),
}


def written(table, **options):
    return table.to_csv(index=table.index.name is not None, **options)


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


FORMS = {
    "clean": written,
    "tabs": lambda t: written(t, sep="\t"),
    "bars": lambda t: written(t, sep="|"),
    "spaces": lambda t: written(t, sep=" ", na_rep="NA"),
    "semicolons": lambda t: written(t, sep=";"),
    "decimal commas": lambda t: written(t, sep=";", decimal=","),
    "decimal commas in quotes": lambda t: written(t, decimal=","),
    "decimal commas between tabs": lambda t: written(t, sep="\t", decimal=","),
    "byte order mark": lambda t: "\ufeff" + written(t),
    "CRLF": lambda t: written(t, lineterminator="\r\n"),
    "CR": lambda t: written(t, lineterminator="\r"),
    "blank lines": lambda t: "\n" + written(t, lineterminator="\n \n"),
    "rows of separators": lambda t: written(t) + ",,,\n,,,\n",
    "title": lambda t: "Results, spring 2024\n\n" + written(t, sep="\t"),
    "title with no gap": lambda t: "Results\n" + written(t),
    "padded title": lambda t: "Results,,,\n,,,\n" + written(t),
    "export details": lambda t: "Exported by,lab\nVersion,2\n\n" + written(t),
    "comments": lambda t: "# made by a tool, v2, today\n# a, b, c, d\n" + written(t),
    "sep line": lambda t: "sep=;\n" + written(t, sep=";"),
    "trailing tabs": lambda t: each_line(written(t, sep="\t"), lambda line: line + "\t\t"),
    "trailing tab below the header": lambda t: written(t, sep="\t", lineterminator="\t\n").replace(
        "\t\n", "\n", 1
    ),
    "empty first column": lambda t: each_line(written(t), lambda line: "," + line),
    "stray spaces": lambda t: each_line(written(t), lambda line: f" {line.replace(',', ' , ')}\xa0"),
    "all quoted": lambda t: written(t, quoting=1),
    "typographic minus": lambda t: written(t).replace("-", "\N{MINUS SIGN}"),
    **{
        f"missing as {gap}": lambda t, gap=gap: written(t, na_rep=gap)
        for gap in ("NA", "n/a", "NaN", "null", "#N/A", "?", ".", "-", " NA ")
    },
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return lt.read_table(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", TABLES)
def test_a_file_as_people_save_it_gives_the_clean_table(read, name, form):
    pd.testing.assert_frame_equal(read(FORMS[form](TABLES[name])), TABLES[name])


@given(st.integers(0, 10_000), st.sampled_from(sorted(FORMS)))
@example(seed=1981, form="missing as  NA ")
def test_random_matrices_survive_any_form(tmp_path_factory, seed, form):
    rng = np.random.default_rng(seed)
    shape = rng.integers(4, 30), rng.integers(3, 8)
    table = pd.DataFrame(rng.normal(0, 500, shape).round(2)).mask(rng.random(shape) < 0.1)
    table = table.rename(index="g{}".format, columns="s{}".format).rename_axis("orf")
    path = tmp_path_factory.mktemp("forms") / "table.txt.gz"
    path.write_bytes(gzip.compress(FORMS[form](table).encode()))
    pd.testing.assert_frame_equal(lt.read_table(path), table)


@pytest.mark.parametrize("sep", ["\t", ",", " "])
@pytest.mark.parametrize("name", ["matrix", "survey with ids"])
def test_a_header_that_is_one_cell_short_names_the_other_columns(read, name, sep):
    table = TABLES[name].rename_axis(None)
    pd.testing.assert_frame_equal(read(table.to_csv(sep=sep, index_label=False, na_rep="NA")), table)
    pd.testing.assert_frame_equal(read(table.to_csv(index_label="")), table)


def test_column_names_stay_text_and_repeats_are_not_renamed(read):
    pd.testing.assert_frame_equal(read(MATRIX.T.to_csv()), MATRIX.T.rename_axis(columns=None))
    names = [*"ABCDEFGHIJKLMNOP", *"AAAB"]
    table = read("gene,a,a\n" + "".join(f"{name},{n % 5},{n % 3}\n" for n, name in enumerate(names)))
    assert (list(table.columns), list(table.index)) == (["a", "a"], names)


def test_a_word_processors_punctuation_makes_no_new_answer(read):
    text = (
        "a,b\n" + "Don't know,18-24\n" * 3 + "Don\u2019t know,18\u201324\nDon't know\u200b,18-24\nNo,25-34\n"
    )
    assert read(text).nunique().tolist() == [2, 2]


def test_spellings_of_one_answer_are_merged_but_genotypes_are_not(read):
    table = read("q,type,flag\nYes,AA,TRUE\nyes ,Aa,false\nYes,aa,True\nYES.,Aa,FALSE\nno,AA,TRUE\n")
    assert table.to_dict("list") == {
        "q": ["Yes"] * 4 + ["no"],
        "type": ["AA", "Aa", "aa", "Aa", "AA"],
        "flag": [True, False, True, False, True],
    }


@pytest.mark.parametrize(
    "text", ['a,b\n"1,200.5",1\n950,2\n', "a;b\n1.200,5;1\n950;2\n", "a;b\n1\xa0200,5;1\n950;2\n"]
)
def test_marks_between_thousands_are_read(read, text):
    assert list(read(text)["a"]) == [1200.5, 950]


def test_a_single_column_of_phrases_is_not_split(read):
    assert list(read("mood\nVery good\nVery bad\nVery good\n")["mood"]) == [
        "Very good",
        "Very bad",
        "Very good",
    ]


def test_bands_beside_numbers_are_categories(read):
    assert list(read("children,x\n0,1\n1,1\n3+,2\n2,1\n")["children"]) == ["0", "1", "3+", "2"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", range(101, 121)),
        ("PatientID", range(900, 100, -40)),
        ("SEQN", [n for n in range(7000, 7025) if n % 5]),
        ("X", [*range(10, 20), *range(10)]),
        ("isolate", [f"s{n}" for n in range(20)]),
        ("batch", [f"{n:04}" for n in range(0, 2000, 100)]),
    ],
)
def test_an_id_column_names_the_rows(read, name, values):
    text = pd.DataFrame({name: values, "a": [0, 1] * 10, "b": ["x", "y"] * 10}).to_csv(index=False)
    table = read(text)
    assert list(table.index) == [str(value) for value in values]
    assert list(table.columns) == ["a", "b"]
    assert read(text, index_col=False).shape == (20, 3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("income", [(n * 7919) % 1000 for n in range(20)]),
        ("NO", [n + 0.5 for n in range(20)]),
        ("site_id", [1, 2] * 10),
        ("colour", ["red", "green"] * 10),
    ],
)
def test_a_first_column_of_data_stays(read, name, values):
    table = pd.DataFrame({name: values, "a": [0, 1] * 10})
    pd.testing.assert_frame_equal(read(table.to_csv(index=False)), table)


def test_a_sorted_measurement_is_not_taken_for_the_index(read):
    table = pd.DataFrame({"income": 900 + np.arange(20) ** 3, "a": [0, 1] * 10})
    pd.testing.assert_frame_equal(read(table.to_csv(index=False)), table)


@pytest.mark.parametrize("gap", ["", "NA"])
@pytest.mark.parametrize(("name", "stem"), [("id", ""), ("SEQN", ""), ("who", "r")])
def test_rows_with_no_id_get_names_of_their_own(read, name, stem, gap):
    ids = [gap if n in (3, 7) else f"{stem}{n}" for n in range(1, 41)]
    table = read(pd.DataFrame({name: ids, "a": [0, 1] * 20}).to_csv(index=False))
    assert list(table.index[:4]) == [f"{stem}1", f"{stem}2", "(row 3)", f"{stem}4"]
    assert table.index.is_unique and list(table.columns) == ["a"]


@pytest.mark.parametrize("text", [b"a,b,c\r,2,3\r4,5,6\r", b"a,b,c\r\n\r,2,3\n4,5,6\r"])
def test_an_empty_cell_after_a_bare_carriage_return_keeps_its_place(read, text):
    np.testing.assert_array_equal(read(text), [[np.nan, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    "top",
    ["Nr,Sex,Do you like,", "Nr,Sex,Do you like", "Survey\n\nNr,Sex,Do you like,", "Nr,Sex,Do you like,\n"],
)
def test_a_header_on_two_lines_names_each_column_by_both(read, top):
    table = read(f"{top}\n,,tea,milk\n" + "".join(f"{n},M,yes,no\n" for n in range(20)))
    assert (list(table.columns), len(table)) == (["Sex", "Do you like tea", "Do you like milk"], 20)


def test_numbers_may_name_the_columns_beside_a_word(read):
    assert list(read("Gen,30,0,15\nTP53,1,2,3\nMYC,4,5,7\n").columns) == ["30", "0", "15"]


def test_an_id_column_is_found_anywhere_or_named(read):
    assert list(read("a,b,id\n1,1,007\n2,1,008\n1,2,010\n").index) == ["007", "008", "010"]
    for column in ("b", 1):
        assert list(read("a,b\n1,1e5\n2,NA\n", index_col=column).index) == ["1e5", "NA"]


WORDS = "a,b,c\n" + "yes,no,yes\nno,yes,no\n" * 10


@pytest.mark.parametrize(
    ("text", "message", "options", "shape"),
    [
        (
            "gene,a\nX,1.5\n\nY,oops\nZ,2\n",
            "Line 4 (row 'Y'), column 'a' has 'oops'",
            {"missing": "oops"},
            (3, 1),
        ),
        ("a,b\n1,1\n2,X\n1,3\n", "categorical='b'", {"categorical": "b"}, (3, 2)),
        ("a,b\n1.5,1\nlow,1\n2.5,1\n3,1\n4,1\n5,1\n", "Line 3, column 'a'", {"skip_lines": 3}, (5, 2)),
        ("a\tb\n1,234\t1\n950\t2\n", "decimal=", {"decimal": "."}, (2, 2)),
        ("a;b\n1.234;1\n950;2\n", "decimal=", {"decimal": ","}, (2, 2)),
        ("a;b\n1,5;1\n2.5;2\n3,5;1\n", "Line 3, column 'a' has '2.5'", {"skip_lines": [3]}, (2, 2)),
        ("1.5,2,3\n4,5,6\n", "header=False", {"header": False}, (2, 3)),
        ("TP53,1.5,0.2\nMYC,4,5\n", "header=False", {"header": False}, (2, 2)),
        ("5,1,3\n4,5,6\n", "header=True", {"header": True}, (1, 3)),
        (WORDS[6:], "header=False", {"header": False}, (20, 3)),
        ("a,b,c\n1,2,3\n4,5\n", "Line 3 has 2 cell(s)", {"skip_lines": [3]}, (1, 3)),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 cell(s)", {"skip_lines": [3]}, (2, 2)),
        ("a,b\nkg,cm\n1,2\n3,4\n", "skip_lines=[2]", {"skip_lines": [2]}, (2, 2)),
        ("a,b\n-,-\n1,2\n3,4\n", "skip_lines=[2]", {"skip_lines": [2]}, (2, 2)),
        ("g,a\nX,1\nY,2\nTotal,3\n", "skip_lines=[4]", {"skip_lines": [4]}, (2, 1)),
        ("no,no,yes\nno,yes,no\n" * 9, "header=False", {"header": False}, (18, 3)),
        (WORDS + WORDS, "Line 22 is unlike the other rows", {"skip_lines": [22]}, (40, 3)),
        ("q1,q2,q3\n" + WORDS, "second header", {"skip_lines": [2]}, (20, 3)),
        ('a,b\n1,x\n2,"y\n3,x\n', "Line 3 opens a quote", {"skip_lines": [3]}, (2, 2)),
        ("a,b\né,1\né,2\n".encode("cp1252"), "encoding='cp1252'", {"encoding": "cp1252"}, (2, 2)),
        ("a\tb\n1\t2\n".encode("utf-16"), "encoding='utf-16'", {"encoding": "utf-16"}, (1, 2)),
    ],
)
def test_an_ambiguous_file_names_the_argument_that_settles_it(read, text, message, options, shape):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(text)
    assert read(text, **options).shape == shape


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("a,b\n", "no rows"),
        ("a,b,,\n" + "x,y,x,y\ny,x,y,x\n" * 9, "Line 1 leaves columns without a name"),
        ("a,,c\n1,2,3\n4,5,6\n", "Column 2 has values but no name"),
        ("a,b,\nx,1,2\ny,3,4\n", "one cell more"),
        ("a,b\n1,2\x003\n", "Line 2 has a NUL"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 100, mtime=0)[:-12], "cut short"),
    ],
)
def test_a_broken_file_is_refused_by_name(read, content, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        read(content)


LONG = "gene,a,b\n" + "".join(f"g{n},{n % 7},{n % 3}\n" for n in range(3000))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("z,1,oops", "column 'b' has 'oops'"),
        ("z,1", "2 cell"),
        ("z,1,2,3", "4 cell"),
        ("z,1\ny,1,2,3", "2 cell"),
    ],
)
def test_a_fault_far_down_is_found(read, last, message):
    with pytest.raises(ValueError, match=f"Line 3,002.*{message}"):
        read(f"{LONG}{last}\n")


def test_oddities_far_down_are_read(read):
    table = read(LONG.replace(",", ";") + ";;\nNA;1,5;None;;\n")
    assert (table.shape, table.index[-1]) == ((3001, 2), "NA")
    np.testing.assert_array_equal(table.iloc[-1], [1.5, np.nan])


def test_a_late_word_is_found_in_a_file_that_pandas_types_piece_by_piece(read):
    text = ",".join(f"c{n}" for n in range(600)) + "\n" + ("1," * 599 + "2.5\n") * 2500 + "1," * 599
    assert read(text + "None\n")["c599"].sum() == 2.5 * 2500
    with pytest.raises(ValueError, match="Line 2,502, column 'c599' has 'oops'"):
        read(text + "oops\n")


def test_missing_codes_are_gaps(read):
    table = read("a,b\n-1,x\n2.5,refused\n-1.0,x\n", missing=[-1, "refused"])
    assert table.isna().to_dict("list") == {"a": [True, False, True], "b": [False, True, False]}


@pytest.mark.parametrize("options", [{"sep": ", "}, {"decimal": ";"}, {"sheet": 0}])
def test_bad_options_are_named(read, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        read("a,b\n1,2\n", **options)


def test_a_file_large_enough_to_be_read_in_pieces_keeps_its_names_and_finds_a_late_word(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12_000, 100)).round(3)).add_prefix("s")
    table = table.set_axis(pd.Index([*(f"{i:06d}" for i in range(11_999)), "NA"], name="gene"))
    table.to_csv(tmp_path / "large.csv", lineterminator="\r\n", encoding="utf-8-sig")
    pd.testing.assert_frame_equal(lt.read_table(tmp_path / "large.csv"), table)
    table = table.astype({"s7": object})
    table.iloc[-2, 7] = "oops"
    table.to_csv(tmp_path / "large.csv")
    with pytest.raises(ValueError, match="oops"):
        lt.read_table(tmp_path / "large.csv")
