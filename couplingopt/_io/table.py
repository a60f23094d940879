"""The one reader: a file's table, column by column, with errors that name the cell."""

import re
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cells import CellError, NumberParser, clean, is_number, is_undecoded, proven_mark
from .form import MAX_CELLS, MAX_COLUMNS, Form, HeaderTest, Row, Source
from .layout import MAX_TITLE_ROWS, find_layout, is_comment, kind_of
from .messages import counted, listing, log, progress, quote
from .source import Rows, open_rows

_HEAD_ROWS = 1000
_HEAD_CELLS = 20_000
# Short blocks stay in the cache, and are gone before the garbage collector counts them.
_BLOCK_ROWS = 200
_KEPT_TEXTS = 50_000
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)


class Columns(NamedTuple):
    """The columns that were read.

    ``numbers`` has a column for each that was asked for, in that order. ``texts`` and
    ``others`` are keyed by the column's position in the file; ``others`` holds, by
    data row, the texts that a lenient read found among the numbers.
    """

    numbers: NDArray[np.float64]
    texts: dict[int, NDArray[np.object_]]
    others: dict[int, dict[int, str]]


@contextmanager
def open_table(source: Source, form: Form, is_header: HeaderTest) -> Iterator["Table"]:
    """Open the table in a file. A ``ValueError`` within gets the file's name.

    ``is_header`` recognises the header that the caller hopes for. It helps to pick the
    sheet, the delimiter and the row, and a table without such a header is still found.
    """
    with open_rows(source, form, is_header) as rows:
        yield Table(rows, form, is_header)


def name_key(name: str) -> str:
    """Return what ``wins_a``, ``Wins A`` and R's ``wins.a`` have in common."""
    return "".join(filter(str.isalnum, name.casefold()))


class Table:
    """A table whose first rows have been examined, and that can be read once.

    Attributes
    ----------
    names : list of str
        Each column's name, or "".
    has_header : bool
    head : list of list of str
        The first clean cells of each column.
    kinds : list of {"number", "text", "empty"}
        What most of those cells hold.
    """

    def __init__(self, rows: Rows, form: Form, is_header: HeaderTest) -> None:
        self._rows, self._form = rows, form
        self._rest = enumerate(rows.cells, 1)
        self._row_numbers = array("q")
        self._skipped: list[int] = []
        self._guessed_text: str | None = None

        first = self._first_rows()
        filled = [(number, row) for number, row in first if any(map(clean, row))]
        if not filled:
            raise ValueError("the file is empty.")
        texts = [list(map(clean, row)) for _, row in filled]
        header, first_data, self.names = find_layout(texts, is_header, form.header)
        width = len(self.names)

        self.has_header = header is not None
        self._header = None if header is None else filled[header][1]
        for cell in self._header or ():
            self._clean(cell)
        above = [filled[place][0] for place in range(first_data) if place != header]
        if above:
            log.info(f"Skipped {_rows_named(above)} above the data.")
        start = filled[first_data][0] if first_data < len(filled) else first[-1][0] + 1
        self._rest = chain(first[start - 1 :], self._rest)  # type: ignore[assignment]

        body = [row for row in texts[first_data:] if not is_comment(row, len(row))]
        self.head = [[row[j] for row in body if j < len(row)] for j in range(width)]
        self.kinds = [kind_of(column) for column in self.head]
        sure = header is None or form.header or is_header(texts[header])
        if not sure and "number" not in self.kinds:
            log.warning(
                f"{listing(self.names, 3)} is taken to be the header. If it is data, "
                "pass --no-header."
            )

    def title(self, column: int) -> str:
        """Return a column's name, or its position from 1 if it has none."""
        return self.names[column] or str(column + 1)

    def find(self, name: str | int) -> int:
        """Return the column with this name, however spelt, or position from 1."""
        name = clean(str(name))
        key = name_key(name)
        found = [j for j, own in enumerate(self.names) if own == name] or [
            j for j, own in enumerate(self.names) if key and name_key(own) == key
        ]
        if len(found) > 1:
            raise ValueError(
                f"columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{quote(name)}. Rename one."
            )
        if found:
            return found[0]
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        raise ValueError(f"there is no column {quote(name)}. {self.describe()}")

    def find_all(self, names: Sequence[str]) -> list[int]:
        """Return the columns with these names; one text is one name."""
        return [
            self.find(name) for name in ([names] if isinstance(names, str) else names)
        ]

    def describe(self) -> str:
        """Return a sentence that lists the columns."""
        if self.has_header:
            return f"The columns are {listing(filter(None, self.names), 12)}."
        return f"There is no header, so the columns go by 1 to {len(self.names)}."

    def where(self, row: int, column: int | None = None) -> str:
        """Name a data row's cell as a spreadsheet would count it."""
        place = f"row {self._row_numbers[row]}"
        if column is None:
            return place
        name = self.names[column]
        return f"{place}, column {quote(name) if name else column + 1}"

    def report_unused(self, used: Sequence[int]) -> None:
        """Say which columns hold something that was not read."""
        unused = sorted(set(range(len(self.names))) - set(used))
        if titles := [self.title(j) for j in unused if self.kinds[j] != "empty"]:
            log.info(f"Ignored {counted(len(titles), 'column')}: {listing(titles)}.")

    def read(
        self,
        numbers: Sequence[int],
        texts: Sequence[int],
        *,
        lenient: bool = False,
        counts: bool = False,
        percent: Collection[int] = (),
    ) -> Columns:
        """Read columns as numbers, with NaN where missing, and as clean texts.

        If ``lenient``, a text among numbers is no error. ``counts`` says that the
        numbers are likely to be whole. In the ``percent`` columns, 12% is read as 12.
        """
        parsers = self._parsers(numbers, counts, percent)
        values = bytearray()  # grows in place, where joining blocks would need a copy
        words: dict[int, list[str]] = {column: [] for column in texts}
        others: dict[int, dict[int, str]] = {column: {} for column in numbers}
        cleaned: dict[str, str] = {}
        # A row may end early only where no more than remarks are left out.
        numeric = [j for j, kind in enumerate(self.kinds) if kind == "number"]
        needed = max([*numbers, *texts, *numeric], default=0) + 1

        with progress("Reading", self._form.progress) as report:
            for block in self._blocks(needed):
                start = len(self._row_numbers) - len(block)
                cells = list(zip(*block, strict=True))
                part = np.empty((len(block), len(numbers)))
                for place, column in enumerate(numbers):
                    try:
                        part[:, place], odd = parsers[place].parse(
                            cells[column], lenient
                        )
                    except CellError as error:
                        cell = self.where(start + error.position, column)
                        raise ValueError(f"{cell}: {error}") from None
                    others[column].update((start + i, text) for i, text in odd.items())
                values += part.tobytes()
                if len(cleaned) > _KEPT_TEXTS:
                    cleaned.clear()  # names that never repeat are not worth keeping
                for column, found in words.items():
                    new = set(cells[column]).difference(cleaned)
                    cleaned.update(zip(new, map(self._clean, new), strict=True))
                    found.extend(map(cleaned.__getitem__, cells[column]))
                self._check_size()
                report(self._rows.share_read())

        if self._skipped:
            log.warning(f"Skipped {_rows_named(self._skipped)}, which held no data.")
        if self._guessed_text:
            log.warning(
                f"The file is not UTF-8, so {quote(self._guessed_text)} was read as "
                "Windows-1252. If that is garbled, state the --encoding."
            )
        return Columns(
            np.frombuffer(values).reshape(len(self._row_numbers), len(numbers)),
            {column: np.array(found, dtype=object) for column, found in words.items()},
            others,
        )

    def _first_rows(self) -> list[tuple[int, Row]]:
        first, n_filled, n_cells = [], 0, 0
        for number, row in self._rest:
            if len(row) > MAX_COLUMNS:
                raise ValueError(
                    f"row {number} has {len(row):,} columns, over the limit of "
                    f"{MAX_COLUMNS:,}. Samples belong in rows."
                )
            first.append((number, row))
            n_filled += any(row)
            n_cells += len(row)
            enough = n_cells > _HEAD_CELLS and n_filled > 2 * MAX_TITLE_ROWS
            if n_filled == _HEAD_ROWS or enough or n_cells > 20 * MAX_COLUMNS:
                break
        if self._rows.delimiter is None:
            width = max((len(row) for _, row in first), default=0)
            for _, row in first:
                row.extend([""] * (width - len(row)))
        return first

    def _clean(self, cell: str) -> str:
        text = clean(cell)
        if is_undecoded(cell) and not text.isascii():
            self._guessed_text = min(text, self._guessed_text or text)
        return text

    def _parsers(
        self, columns: Sequence[int], counts: bool, percent: Collection[int]
    ) -> list[NumberParser]:
        """Give each column its own decimal mark, or else that of the others."""
        stated, delimiter = self._form.decimal, self._rows.delimiter
        marks = [stated or proven_mark(self.head[column]) for column in columns]
        proven = set(marks) - {None}
        if counts and delimiter == "," and not proven:
            proven = {"."}
        common = next(iter(proven)) if len(proven) == 1 else None
        # Among counts or semicolons, 1.234 is as likely to mean a thousand and more.
        trust_points = not (counts or delimiter == ";" or "," in proven)
        missing = self._form.missing
        return [
            NumberParser(mark or common, trust_points, missing, column in percent)
            for column, mark in zip(columns, marks, strict=True)
        ]

    def _blocks(self, needed: int) -> Iterator[list[Row]]:
        """Yield the data rows, all of the table's width, a block at a time."""
        width, header, row_numbers = len(self.names), self._header, self._row_numbers
        size = _BLOCK_ROWS if width < 1000 else _BLOCK_ROWS // 5
        block: list[Row] = []
        gap: list[int] = []
        after_gap = False
        for number, row in self._rest:
            ordinary = len(row) == width and row[-1].strip() and row[0][:1] not in "#`"
            if not ordinary or row == header:
                if not any(map(clean, row)):
                    after_gap = True
                    if max(len(row), 1) >= width:
                        gap.append(number)  # it could have been a sample, all missing
                    continue
                if row == header or self._is_remark(row, after_gap):
                    self._skipped.append(number)
                    continue
                row = self._fitted(number, row, needed)
            if after_gap:
                self._skipped += gap
                after_gap, gap = False, []
            if len(block) == size:
                yield block
                block = []
            block.append(row)
            row_numbers.append(number)
        if len(row_numbers) > 1 and _ends_in_totals(block):
            block.pop()
            log.warning(f"Skipped row {row_numbers.pop()}, which holds totals.")
        if block:
            yield block

    def _is_remark(self, row: Row, after_gap: bool) -> bool:
        """Say whether a row is a comment, or a lone note such as "Source: ..."."""
        if is_comment(row, max(len(self.names), min(len(row), len(self.names) + 1))):
            return True
        filled = [text for text in map(clean, row) if text]
        alone = len(filled) == 1 < len(self.names) and not is_number(filled[0])
        return alone and (": " in filled[0] or (after_gap and " " in filled[0]))

    def _fitted(self, number: int, row: Row, needed: int) -> Row:
        width = len(self.names)
        if self._rows.delimiter is not None:
            count = f"{counted(len(row), 'cell')} where the table has {width}"
            if len(row) < needed:
                column = quote(self.title(len(row)))
                raise ValueError(f"row {number}, column {column}: the row has {count}.")
            if any(map(clean, row[width:])):
                raise ValueError(
                    f"row {number}, column {width + 1}: the row has {count}. A cell "
                    f"that contains {self._rows.delimiter!r} needs quotation marks."
                )
        return row[:width] + [""] * (width - len(row))

    def _check_size(self) -> None:
        """Refuse a table past the limit as soon as its first rows show that it is."""
        n_cells = len(self._row_numbers) * len(self.names)
        # The height that a workbook states is too unreliable to judge by.
        share = 1.0 if self._rows.delimiter is None else self._rows.share_read()
        if n_cells > MAX_CELLS * min(1.0, 1.5 * share + 1e-3):
            raise ValueError(
                f"the table is over the limit of {MAX_CELLS:,} cells. Split it into "
                "parts, or give couplingopt.couple a dask array."
            )


def _rows_named(numbers: list[int]) -> str:
    shown = ", ".join(map(str, sorted(numbers)[:5]))
    more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
    return f"row{'s' * (len(numbers) > 1)} {shown}{more}"


def _ends_in_totals(block: list[Row]) -> bool:
    words = [cell for cell in block[-1] if clean(cell) and not is_number(clean(cell))]
    if len(words) != 1 or not _TOTAL.fullmatch(clean(words[0])):
        return False
    return not any(words[0] in row for row in block[:-1])
