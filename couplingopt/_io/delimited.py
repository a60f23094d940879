"""Delimited text: its encoding, its delimiter and its rows."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

from .cells import clean, is_number
from .form import MAX_LINE, WHITESPACE, Form, HeaderTest, Row

_SAMPLE_BYTES = 2**16
_SAMPLE_LINES = 100
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    rb"PAR1": "a Parquet file",
    rb"\x89HDF|CDF[\x01\x02\x05]": "a netCDF or HDF5 file",
    rb"MATLAB \d\.\d MAT": "a MATLAB .mat file",
    rb"RD[XA]\d\n|X\n\x00": "an R data file",
    rb"\x93NUMPY": "a NumPy file",
    rb"%PDF": "a PDF file",
    rb'\s*(\{\s*"|\[\s*[\[{])': "JSON",
    rb"\s*<(\?xml|!doctype|!DOCTYPE|html|table)": "HTML or XML",
}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t ]*[\r\n]*', re.IGNORECASE)
_WORD = re.compile(r'"((?:[^"\\]|\\.|"")*)"(?!\S)|(\S+)')


def read_delimited(
    stream: IO[bytes], form: Form, is_header: HeaderTest
) -> tuple[Iterator[Row], str]:
    """Return the rows of a text file, empty ones included, and its delimiter."""
    encoding = _encoding(stream.read(_SAMPLE_BYTES), form.encoding)
    stream.seek(0)
    # Bytes that are not UTF-8 are kept, for `clean` to read as Windows-1252.
    guessed = form.encoding is None and encoding.startswith("utf-8")
    errors = "surrogateescape" if guessed else "strict"
    lines = _lines(stream, encoding, errors)

    sample: list[str] = []
    filled = size = 0
    for line in lines:
        sample.append(line)
        filled += bool(line.strip())
        size += len(line)
        if filled == _SAMPLE_LINES or size > MAX_LINE:
            break
    delimiter = form.delimiter
    if sample and (hint := _EXCEL_HINT.fullmatch(sample[0])):
        delimiter, sample[0] = delimiter or hint[1], "\n"
    if not delimiter and _is_one_column_of_decimals(sample, form.decimal):
        delimiter = ";"
    delimiter = delimiter or _delimiter(sample, is_header)
    if delimiter == WHITESPACE:
        return map(_words, chain(sample, lines)), delimiter
    return _records(chain(sample, lines), delimiter), delimiter


def _encoding(sample: bytes, stated: str | None) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if sample.startswith(mark):
            return encoding
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, sample):
            raise ValueError(f"this is {kind}. Save the table as CSV or .xlsx.")
    if stated:
        return stated
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) / 5 and min(even, odd) < max(even, odd) / 5:
        return "utf-16-be" if even > odd else "utf-16-le"
    controls = len(re.findall(rb"[\x01-\x08\x0e-\x19]", sample))
    if controls > len(sample) / 50 or even + odd > 0.9 * len(sample):
        raise ValueError("this is not a text file. Save the table as CSV or .xlsx.")
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
    # Western words have an accent here and there; other scripts fill whole words.
    runs = [len(run) for run in re.findall("[\udc80-\udcff]+", text)]
    if sum(run for run in runs if run > 2) > sum(runs) / 2:
        raise ValueError(
            "the text is neither UTF-8 nor Western European. State its encoding, as in "
            "--encoding cp1251 (Cyrillic), cp932 (Japanese) or gbk (Chinese)."
        )
    return "utf-8"


def _lines(stream: IO[bytes], encoding: str, errors: str) -> Iterator[str]:
    with io.TextIOWrapper(stream, encoding, errors, newline="") as text:
        while line := text.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE:
                raise ValueError(
                    f"a line is over the limit of {MAX_LINE:,} characters."
                )
            yield line


def _words(line: str) -> Row:
    """Split at whitespace, as R's write.table and MATLAB's save -ascii join."""
    if '"' not in line:
        return line.split()
    return [
        bare or quoted.replace('\\"', '"').replace('""', '"')
        for quoted, bare in _WORD.findall(line)
    ]


def _records(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    held: list[str] = []

    def holding() -> Iterator[str]:
        for line in lines:
            held.append(line)
            yield line

    finished = 0
    try:
        for row in csv.reader(holding(), delimiter=delimiter, skipinitialspace=True):
            if len(held) > 1:
                # A stray quotation mark would swallow the rows that follow it.
                next(
                    csv.reader(
                        held, delimiter=delimiter, skipinitialspace=True, strict=True
                    )
                )
            held.clear()
            finished += 1
            yield row
    except csv.Error:
        cause = "a quotation mark is never closed"
        if len(held) == 1:
            cause = f"a cell is over the limit of {csv.field_size_limit():,} characters"
        raise ValueError(f"row {finished + 1}: {cause}.") from None


def _is_one_column_of_decimals(sample: list[str], decimal: str | None) -> bool:
    """Say whether each line is one number with a decimal comma, as 0,75 is."""
    if decimal == ".":
        return False
    commas = [line.strip() for line in sample if "," in line]
    number = r"-?\d+,\d+" if decimal else r"0,\d+|1,0+"
    if not all(re.fullmatch(number, line) for line in commas):
        return False
    # Unless it is stated, 0,1 and 1,0 alone are two columns of votes.
    return bool(commas if decimal else set(commas) - {"0,0", "0,1", "1,0"})


def _delimiter(sample: list[str], is_header: HeaderTest) -> str:
    """Return the delimiter that gives a known header, and most rows of one width."""
    lines = [line for line in sample if line.strip()]
    unremarked = [line for line in lines if not line.startswith(("#", "% "))]
    if len(unremarked) > len(lines) / 2:
        lines = unremarked

    def merit(delimiter: str) -> tuple[bool, bool, int, bool]:
        if delimiter == WHITESPACE:
            rows = [_words(line) for line in lines if _has_no_delimiter(line)]
        else:
            rows = [row for line in lines if len(row := _split(line, delimiter)) > 1]
        widths = Counter(map(len, rows)) or Counter({0: 0})
        width, count = widths.most_common(1)[0]
        if width == 1:
            count = len(rows)  # the name of a lone column may have spaces
        headers = (row for row in rows if len(row) > 1 and abs(len(row) - width) < 2)
        known = count > 1 and any(is_header(list(map(clean, row))) for row in headers)
        return count > len(lines) / 2, known, count, width > 1

    # On a tie the comma loses, because it may be a decimal mark.
    merits = {delimiter: merit(delimiter) for delimiter in ("\t", ";", "|", " ", ",")}
    best = max(merits, key=merits.__getitem__)
    splits_anything = merits[best][-1]
    return best if splits_anything else "\t"


def _split(line: str, delimiter: str) -> Row:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def _has_no_delimiter(line: str) -> bool:
    """Say whether commas and the like stand only within quotes and numbers."""
    words = re.sub(r'"[^"]*"|\[\d+,\]', "", line).split()  # R prints rows as [1,]
    suspects = (word for word in words if "," in word or ";" in word or "|" in word)
    return all(is_number(word) and not word.endswith(",") for word in suspects)
