import re
import zipfile

import openpyxl
import pytest

import latentia as lt

ROWS = [["gene", "a", 2024], ["007", 1.234, 1], ["NA", None, "2"], [15, 3.0, 4]]
EXPECTED = {"a": {"007": 1.234, "NA": -1, "15": 3}, "2024": {"007": 1, "NA": 2, "15": 4}}


@pytest.fixture
def save(tmp_path):
    def save(hidden=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": ROWS},
        {"data": [["Results"], [], *([None, *row] for row in ROWS)]},
        {"notes": [["Read me"], ["Made in spring"]], "data": ROWS, "empty": []},
        {"data": ROWS, "lists": ROWS, "hidden": ["lists"]},
    ],
)
def test_the_table_is_found(save, sheets):
    assert lt.read_table(save(**sheets)).fillna(-1).to_dict() == EXPECTED


def test_several_tables_need_a_sheet(save):
    path = save(first=[["x", "y"], [1, 2], [3, 4]], second=ROWS)
    with pytest.raises(ValueError, match=r"'first', 'second'.*sheet="):
        lt.read_table(path)
    with pytest.raises(ValueError, match="no sheet 'third'"):
        lt.read_table(path, sheet="third")
    assert lt.read_table(path, sheet="second").equals(lt.read_table(path, sheet=1))


def test_a_stray_cell_is_named_by_its_row_in_the_sheet(save):
    with pytest.raises(ValueError, match=re.escape("Line 6 (row 'X'), column 'a' has '#DIV/0!'")):
        lt.read_table(save(data=[*ROWS, [], ["X", "#DIV/0!", 1]]))


def test_numbers_typed_as_text_do_not_change_real_numbers(save):
    path = save(data=[["a", "b"], [1.234, "14.206"], [2.5, "950"]])
    with pytest.raises(ValueError, match="decimal="):
        lt.read_table(path)
    assert lt.read_table(path, decimal=",").to_dict("list") == {"a": [1.234, 2.5], "b": [14206, 950]}


def test_a_damaged_workbook_and_a_plain_archive_are_refused(save):
    path = save(data=ROWS)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged"):
        lt.read_table(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("table.csv", "a,b\n1,2\n")
    with pytest.raises(ValueError, match="not an Excel workbook"):
        lt.read_table(path)
