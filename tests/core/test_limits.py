import gzip
import json
import subprocess
import sys
import zipfile

import openpyxl
import pytest
from scipy import sparse

import latentia as lt
from latentia.core import limits
from latentia.core.checks import check_count
from latentia.data.encoding import encode

# Reads each file with 400 MB of memory to spare and 40 s of processor time in all.
CAPPED = """
import json, resource, sys
import latentia as lt, openpyxl
read = lt.read_table
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 400 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
for path in sys.argv[1:]:
    try:
        print(json.dumps(str(read(path).shape)))
    except ValueError as error:
        print(json.dumps(str(error)))
"""


def packed(path, top, piece, n_pieces):
    """A small gzip file that unpacks to a huge one."""
    path.write_bytes(gzip.compress(top) + gzip.compress(piece) * n_pieces)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is set through /proc")
def test_huge_files_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    header = ",".join(f"c{n}" for n in range(1000)).encode() + b"\n"
    row = b"0," * 999 + b"0\n"
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    (tmp_path / "declared.gct").write_text("#1.2\n900000000\t1\nName\tDescription\tA\nx\ty\t1\n")
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "far.xlsx")
    expected = {
        tmp_path / "large.csv": "limit of 2 GiB",
        tmp_path / "declared.gct": "limit of 500,000,000 cells",
        tmp_path / "far.xlsx": "limit of 500,000,000 cells",
        packed(tmp_path / "cells.gz", header, row * 1000, 5000): "limit of 500,000,000 cells",
        packed(tmp_path / "zeros.gz", b"", bytes(2**20), 5000): "NUL",
        packed(
            tmp_path / "line.gz", b"a,b\n" + b"1,2\n" * 2000, b"1" * 2**20, 5000
        ): "A line is over the limit",
        packed(tmp_path / "wide.gz", b"", b"1," * 2**20, 5): "limit of 1,000,000 columns",
        packed(tmp_path / "memory.gz", header, row * 1000, 80): "does not fit in memory",
    }
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, *expected], capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 0, run.stderr
    for line, message in zip(run.stdout.splitlines(), expected.values(), strict=True):
        assert message in json.loads(line)


def test_the_size_that_counts_is_the_unpacked_one(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**21))
    for path in (tmp_path / "book.xlsx", packed(tmp_path / "a.gz", b"a,b\n", b"1,2\n" * 2**18, 2)):
        with pytest.raises(ValueError, match=r"Unpacked, the file is over the limit.*Split it"):
            lt.read_table(path)


@pytest.mark.parametrize("call", [encode, lt.discretize])
def test_too_many_cells_are_refused_before_any_is_read(call):
    with pytest.raises(ValueError, match="Keep fewer columns or rows"):
        call(sparse.csc_array((100_000, 100_000)))


def test_too_long_a_trace_is_refused():
    limits.check_trace(limits.MAX_TRACE_BYTES)
    with pytest.raises(ValueError, match="fewer draws"):
        limits.check_trace(limits.MAX_TRACE_BYTES + 1)


@pytest.mark.parametrize("value", [0, 2.0, True, "3", None, 6])
def test_a_count_must_be_a_whole_number_in_range(value):
    with pytest.raises(ValueError, match="n must be a whole number, from 1 to 5"):
        check_count("n", value, 1, 5)
