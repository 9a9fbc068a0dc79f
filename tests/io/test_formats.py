import re

import pytest

import latentia as lt

GCT = "#1.2\n2\t2\nName\tDescription\tA\t007\nNA\tsodium\t1.5\t\n1e5\t\t3\t4\n"
GCT_3 = "#1.3\n2\t2\t0\t1\nid\tA\t007\ndose\tlow\thigh\nNA\t1.5\tNaN\n1e5\t3\t4\n"
RES = "Description\tAccession\tA\t\t007\n\n2\nsodium\tNA\t1.5\tP\t\tA\n\t1e5\t3\tA\t4\tM\n"
GEO_TOP = '!Series_title\t"A 5" screen"\n\n!series_matrix_table_begin\n"ID_REF"\t"A"\t"007"\n'
GEO = GEO_TOP + '"NA"\t1.5\tnull\n"1e5"\t3\t4\n!series_matrix_table_end\n'


def read(folder, text, name="table.txt"):
    (folder / name).write_bytes(text.encode())
    return lt.read_table(folder / name)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\t\t\n", "\n\n"])
@pytest.mark.parametrize("text", [GCT, GCT_3, RES, GEO], ids=["GCT 1.2", "GCT 1.3", "RES", "GEO"])
def test_matrix_formats_give_their_values_under_names_as_text(tmp_path, text, ending):
    table = read(tmp_path, "\ufeff" + text.replace("\n", ending))
    assert table.fillna(-1).to_dict("index") == {"NA": {"A": 1.5, "007": -1}, "1e5": {"A": 3, "007": 4}}


@pytest.mark.parametrize("labels", ["0 1 1", "1 2 2", "ALL AML AML", "x y y"])
def test_cls_labels_take_their_class_names(tmp_path, labels):
    assert list(read(tmp_path, f"3 2 1\n# ALL AML\n{labels}\n", "a.cls")["label"]) == ["ALL", "AML", "AML"]


def test_numeric_cls(tmp_path):
    assert read(tmp_path, "#numeric\n#dose\n0 2.5\n", "a.cls").to_dict("list") == {"dose": [0, 2.5]}
    wrapped = "#numeric\n#dose\n" + "0 1\n" * 1500 + "# age\n" + "2 3 4\n" * 1000
    assert read(tmp_path, wrapped, "a.cls").to_dict("list") == {
        "dose": [0, 1] * 1500,
        "age": [2, 3, 4] * 1000,
    }


def test_cls_labels_that_are_the_class_names_may_come_in_any_order(tmp_path):
    assert list(read(tmp_path, "3 2 1\n# MUT WT\nWT WT MUT\n", "a.cls")["label"]) == ["WT", "WT", "MUT"]


def test_featurecounts_gives_its_counts(tmp_path):
    text = "Geneid,Chr,Start,End,Strand,Length,a,b\nX,1;1,10;50,20;90,+;+,52,3,4\nY,2,5,9,-,5,0,7\n"
    assert read(tmp_path, text).to_dict("index") == {"X": {"a": 3, "b": 4}, "Y": {"a": 0, "b": 7}}


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (GCT.replace("2\t2", "3\t2"), "a.gct", "declares 3 rows, but has 2"),
        (GCT.replace("2\t2", "2\t5"), "a.gct", "declares 5 samples"),
        (GCT.replace("2\t2", "two"), "a.gct", "Line 2 should give the table's size"),
        (GCT.replace("\t4", "\thigh"), "a.gct", "Line 5 (row '1e5'), column '007' has 'high'"),
        (GCT[5:], "a.gct", "starts with #1.2"),
        (RES.replace("\n2\n", "\n9\n"), "a.res", "declares 9 rows"),
        (GEO[:-25], "a.txt", "cut short"),
        ("4 2 1\n# a b\n0 1 1\n", "a.cls", "declares 4 samples"),
        ("3 2 1\n# a b\n0 1 2\n", "a.cls", "3 different labels"),
        ("4 2 1\n# MUT WT\n1 1 0 0\n", "a.cls", "1 means 'WT' to GenePattern"),
        ("#numeric\n#dose\n0 1\n#age\n3\n", "a.cls", "'age' has 1 values"),
        ("#numeric\n#dose\n0 high\n", "a.cls", "'high'"),
    ],
)
def test_a_damaged_file_is_refused_for_its_fault(tmp_path, text, name, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(tmp_path, text, name)


@pytest.mark.parametrize(
    ("name", "shape", "row", "column", "value"),
    [
        ("GSE285754_series_matrix.txt.gz", (757, 18), "3", "GSM8708196", 108.5),
        ("all_aml_test.cls", (35, 1), 21, "label", "AML"),
        ("all_aml_train.cls", (38, 1), 26, "label", "ALL"),
        ("data.xlsx", (10, 14), "Dhx9", "NH2_1_E6_E06.unmapped.1", 5.412),
        ("mini_gctoo_for_testing.gct", (6, 6), *["LJP007_MCF7_24H:TRT_CP:BRD-K64857848:10"] * 2, -6),
        ("pbmc_raw.txt", (230, 80), "CD79B", "ATGCCAGAACGACT", 1),
        ("smaller.res", (11, 35), "AB002559_at", "ALL 406 TA+ (ML) Norel", 1214),
        ("test_v1point2_n5x10.gct", (10, 5), "200814_at", "LJP005_A375_24H_X1_B19:A03", 11.3819),
    ],
)
def test_files_as_their_tools_wrote_them(shared_data, name, shape, row, column, value):
    table = lt.read_table(shared_data / "formats" / name)
    assert (table.shape, table.loc[row, column]) == (shape, value)


def test_an_empty_series_matrix_points_to_the_supplementary_files(shared_data):
    with pytest.raises(ValueError, match=r"empty.*supplementary"):
        lt.read_table(shared_data / "formats" / "GSE99709_series_matrix.txt.gz")
