"""Files that are damaged, or past a limit, are refused in one line."""

import bz2
import re
from functools import partial

import pytest
from saved_files import edited_sheet, frame, unzipped, workbook, zipped

from couplingopt._io import source

PAIRS = "id,a/b,a/c,b/c\ns1,0.9,0.4,0.7\n"


def test_a_row_far_down_a_sheet_is_refused(run, monkeypatch):
    monkeypatch.setattr("couplingopt._io.workbook.SHEET_ROWS", 5000)
    content = workbook(data=[["a/b"], [0.5], [0.25]])
    far = edited_sheet(content, partial(re.sub, rb'r="(A?)3"', rb'r="\g<1>3000000000"'))
    status, _, err = run("couple f.csv", f=far)
    assert (status, "past the limit of 5,000" in err) == (2, True)


@pytest.mark.parametrize("start", ["", PAIRS + "s,.1,.2,.3\n" * 1200], ids=["", "rows"])
def test_endless_empty_rows_are_refused(run, start, monkeypatch):
    monkeypatch.setattr("couplingopt._io.grid.SHEET_ROWS", 5000)
    # bzip2 streams may follow one another, and these unpack to 24 GB.
    content = bz2.compress(start.encode()) + bz2.compress(b"\n" * 2_000_000) * 12_000
    status, _, err = run("couple f.csv", f=content)
    assert (status, "rows are empty" in err) == (2, True)


def test_the_size_limit_counts_unpacked_bytes(run, monkeypatch):
    monkeypatch.setattr(source, "_FREE_BYTES", 10**5)
    status, _, err = run("couple f.csv", f=bz2.compress(b"0.25\n" * 200_000))
    assert (status, "unpack it first" in err) == (2, True)


BOOK = workbook(data=[["a/b"], [0.5]])
ARCHIVE = zipped(p=PAIRS * 9)


@pytest.mark.parametrize(
    "content",
    [
        ARCHIVE[:40] + bytes(9) + ARCHIVE[49:],
        ARCHIVE[:-6] + b"\xff\xff\xff\x00\x00\x00",
        edited_sheet(BOOK, lambda xml: xml[:-60]),
        edited_sheet(BOOK, lambda xml: xml.replace(b"<v>0.5", b"<v>half")),
        zipped(**unzipped(BOOK) | {"xl/workbook.xml": "<a/>", "xl/styles.xml": "<"}),
        frame(PAIRS).to_parquet()[:-20],
        bz2.compress(PAIRS.encode())[:20] + bytes(40),
    ],
    ids=range(7),
)
def test_a_damaged_file_is_named_in_one_line(run, content):
    status, _, err = run("couple f.csv", f=content)
    assert (status, err.count("\n")) == (2, 1)
    assert "f.csv: the file is damaged" in err
