"""The table in a text or a sheet, among its titles, remarks and totals.

The first rows show the layout. After them, Arrow parses each chunk of a text, and only
a chunk that may hold something other than data is gone through row by row.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._base.messages import option
from .cells import StoredNumber, UnsavedFormula, clean, is_number, readings
from .columns import raw_cells, trimmed, why_no_number
from .delimited import Delimited
from .form import MAX_CELLS, MAX_COLUMNS, SHEET_ROWS, Form, HeaderTest, Row
from .layout import MAX_TITLE_ROWS, find_layout, is_comment, usual_width
from .messages import counted, listing, log
from .source import File
from .table import Block, Table, place

HEAD_ROWS = 1000
_HEAD_CELLS = 20_000
_BLOCK_ROWS = 500
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)

_Numbered = tuple[int, Row]


class Grid:
    """Rows of cells, from delimited text or from a sheet, that hold one table."""

    def __init__(self, file: File, rows: Delimited | Iterator[Row]) -> None:
        self._file = file
        self._delimiter = rows.delimiter if isinstance(rows, Delimited) else None
        self._wanted: list[int] = []  # until these are known, nothing goes to Arrow
        self._n_rows = 0
        self._pieces = self._numbered(rows)

    def table(self, form: Form, is_header: HeaderTest) -> Table:
        """Examine the first rows, and return the table that starts among them."""
        first = self._first_rows()
        cleaned = ((number, row, list(map(clean, row))) for number, row in first)
        filled = [entry for entry in cleaned if any(entry[-1])]
        if not filled:
            raise ValueError("the file is empty.")
        numbers, rows, texts = map(list, zip(*filled, strict=True))
        header, first_data, self._names = find_layout(texts, is_header, form.header)

        self._header = None if header is None else rows[header]
        if header is not None:
            for column in range(len(rows[header])):
                self._refuse_formulas([(numbers[header], rows[header])], column)
        if above := [numbers[i] for i in range(first_data) if i != header]:
            log.info(f"Skipped {_rows_named(above)} above the data.")
        start = numbers[first_data] if first_data < len(rows) else self._n_rows + 1
        self._pieces = chain((pair for pair in first if pair[0] >= start), self._pieces)

        body = [row for row in texts[first_data:] if not is_comment(row, len(row))]
        self._usual_width = usual_width(body)
        width = len(self._names)
        self._file.chunk_size = min(max(2**20, 2**13 * width), 2**25)
        table = Table(
            self._names,
            [[row[j] for row in body if j < len(row)] for j in range(width)],
            self._blocks,
            form,
            has_header=header is not None,
            delimiter=self._delimiter,
        )
        self._numeric = [j for j, kind in enumerate(table.kinds) if kind == "number"]
        sure = header is None or form.header or is_header(texts[header])
        if not sure and not self._numeric:
            log.warning(
                f"{listing(self._names, 3)} is taken to be the header. If it is data, "
                f"pass {option('header', False)}."
            )
        return table

    def _numbered(
        self, source: Delimited | Iterator[Row]
    ) -> Iterator[_Numbered | Block]:
        """Yield each row with its number, or a whole chunk of data as a block."""
        for chunk in source.chunks if isinstance(source, Delimited) else [b""]:
            rows = source
            if isinstance(rows, Delimited):
                if block := self._whole(rows, chunk):
                    self._n_rows += len(block.rows)
                    yield block
                    continue
                rows = rows.rows(chunk, self._n_rows + 1)
            for row in rows:
                self._n_rows += 1
                yield self._n_rows, row

    def _first_rows(self) -> list[_Numbered]:
        first, n_filled, n_cells = [], 0, 0
        for piece in self._pieces:
            assert not isinstance(piece, Block)
            number, row = piece
            if len(row) > MAX_COLUMNS:
                raise ValueError(
                    f"row {number} has {len(row):,} columns, over the limit of "
                    f"{MAX_COLUMNS:,}. Samples belong in rows."
                )
            _check_unused(number - n_filled, n_filled)
            if row or number <= _HEAD_CELLS:
                first.append(piece)
            n_filled += any(row)
            n_cells += len(row)
            enough = n_cells > _HEAD_CELLS and n_filled > 2 * MAX_TITLE_ROWS
            if n_filled == HEAD_ROWS or enough or n_cells > 20 * MAX_COLUMNS:
                break
        if self._delimiter is None:
            width = max((len(row) for _, row in first), default=0)
            for _, row in first:
                row.extend([""] * (width - len(row)) if row else [])
        return first

    def _whole(self, text: Delimited, chunk: bytes) -> Block | None:
        """Return a chunk as a block, if every line of it is sure to be a data row."""
        if not self._wanted or (width := len(self._names)) > self._usual_width:
            return None
        last = text.last_row(chunk)
        if len(last) != self._usual_width or _total_in(last):
            return None
        beyond = range(width, self._usual_width)
        # A repeated header shows in any column that has a name.
        header = (self._header or [])[:width]
        named = [j for j, name in enumerate(header) if name.strip()][-1:]
        types = dict.fromkeys(
            [0, *named, width - 1, *self._wanted, *beyond], pa.binary()
        )
        parse = partial(text.parse, chunk, self._usual_width, point=self._point or ".")
        cells = parse(types | self._floats) or (self._floats and parse(types))
        if not cells or any(_filled(cells[j]).any() for j in beyond):
            return None
        if any(_may_hold(cells[j], header[j]) for j in named):
            return None
        if cells[0].type == pa.binary():
            marks = (mark for mark in "#`%" if mark.encode() in chunk)
            if any(pc.any(pc.starts_with(trimmed(cells[0]), m)).as_py() for m in marks):
                return None
        # An empty row or a lone note ends in an empty cell, and has at most one other.
        if (short := ~_filled(cells[width - 1])).any():
            places = np.flatnonzero(short)
            n_filled = sum(_filled(column.take(places)) for column in cells.values())
            if np.min(n_filled) < 2:
                return None
        rows = range(self._n_rows + 1, self._n_rows + 1 + len(cells[0]))
        return Block(rows, cells, self._file.share_read())

    def _blocks(
        self, numbers: Sequence[int], texts: Sequence[int], point: str | None
    ) -> Iterator[Block]:
        """Yield the data rows, a block at a time, and report those that are skipped."""
        self._wanted, self._point = [*numbers, *texts], point
        self._floats = dict.fromkeys(numbers if point else (), pa.float64())
        width, header = len(self._names), self._header
        # A row may end early only where no more than remarks are left out.
        needed = max([*self._wanted, *self._numeric], default=0) + 1
        waiting: list[_Numbered] = []
        skipped: list[int] = []
        gap: list[int] = []
        after_gap, n_data = False, 0
        for piece in self._pieces:
            if not isinstance(piece, Block):
                number, row = piece
                usual = len(row) == width and row[-1].strip() and row[0][:1] not in "#`"
                if not usual or row == header:
                    _check_unused(number - n_data, n_data)
                    if not any(map(clean, row)):
                        after_gap = True
                        if max(len(row), 1) >= width or self._delimiter is None:
                            gap.append(number)  # it may be a sample, all missing
                        continue
                    if row == header or self._is_remark(row, after_gap):
                        skipped.append(number)
                        continue
                    piece = number, self._fitted(number, row, needed)
            if after_gap:
                skipped += gap
                after_gap, gap = False, []
            if waiting and (isinstance(piece, Block) or len(waiting) == _BLOCK_ROWS):
                yield self._block(waiting, numbers, texts)
                self._check_size()
                waiting = []
            if isinstance(piece, Block):
                n_data += len(piece.rows)
                yield piece
                self._check_size()
            else:
                n_data += 1
                waiting.append(piece)

        total = n_data > 1 and waiting and _total_in(waiting[-1][1])
        if total and not any(total in row for _, row in waiting[:-1]):
            log.warning(f"Skipped row {waiting.pop()[0]}, which holds totals.")
        if waiting:
            yield self._block(waiting, numbers, texts)
            self._check_size()
        if skipped:
            log.warning(f"Skipped {_rows_named(skipped)}, which held no data.")

    def _block(
        self, rows: list[_Numbered], numbers: Sequence[int], texts: Sequence[int]
    ) -> Block:
        columns = list(zip(*(row for _, row in rows), strict=True))
        if self._delimiter is None:
            for column in (*numbers, *texts):
                self._refuse_formulas(rows, column)
            for column in numbers:  # no decimal mark can give this form another reading
                columns[column] = tuple(
                    f"{float(cell):.17e}" if isinstance(cell, StoredNumber) else cell
                    for cell in columns[column]
                )
        cells = {column: raw_cells(columns[column]) for column in (*numbers, *texts)}
        return Block([number for number, _ in rows], cells, self._file.share_read())

    def _refuse_formulas(self, rows: list[_Numbered], column: int) -> None:
        for number, row in rows:
            if isinstance(row[column], UnsavedFormula):
                cell = place(number, column, self._names)
                raise ValueError(f"{cell}: {why_no_number(row[column])}")

    def _is_remark(self, row: Row, after_gap: bool) -> bool:
        """Say whether a row is a comment, or a lone note such as "Source: ..."."""
        width = len(self._names)
        if is_comment(row, max(width, min(len(row), width + 1))):
            return True
        filled = [text for text in map(clean, row) if text]
        alone = len(filled) == 1 < width and not is_number(filled[0])
        return alone and (": " in filled[0] or (after_gap and " " in filled[0]))

    def _fitted(self, number: int, row: Row, needed: int) -> Row:
        width = len(self._names)
        too_long = any(map(clean, row[width:]))
        if self._delimiter is not None and (len(row) < needed or too_long):
            cell = place(number, min(len(row), width), self._names)
            cure = f" A cell that contains {self._delimiter!r} needs quotation marks."
            if len(row) == self._usual_width:
                cure = f" So have most rows: give the header a name for each.{cure}"
            raise ValueError(
                f"{cell}: the row has {counted(len(row), 'cell')} where the table has "
                f"{width}.{cure * too_long}"
            )
        return row[:width] + [""] * (width - len(row))

    def _check_size(self) -> None:
        """Refuse a table past the limit as soon as its first rows show that it is."""
        share = 1.0 if self._delimiter is None else self._file.share_read()
        check_cells(self._n_rows * len(self._names) / min(1.0, 1.5 * share + 1e-3))


def check_cells(n_cells: float) -> None:
    """Refuse a table with too many cells, empty ones included."""
    if n_cells > MAX_CELLS:
        raise ValueError(
            f"the table is over the limit of {MAX_CELLS:,} cells. Split it into parts."
        )


def _check_unused(n_unused: int, n_data: int) -> None:
    if n_unused > SHEET_ROWS + 3 * n_data:
        raise ValueError(
            f"over {SHEET_ROWS:,} rows are empty or hold no data, which is the limit. "
            "Remove them."
        )


def _filled(cells: pa.Array) -> NDArray[np.bool_]:
    if cells.type != pa.binary():
        return np.asarray(cells.is_valid())
    if pc.all(filled := pc.greater_equal(cells, b"!")).as_py():  # none starts blank
        return np.asarray(filled)
    return np.asarray(pc.not_equal(trimmed(cells), b""))


def _may_hold(cells: pa.Array, name: str) -> bool:
    if cells.type != pa.binary():
        return any(number in np.asarray(cells) for number in readings(name).values())
    return pc.any(pc.ends_with(cells, name.encode("utf-8", "surrogateescape"))).as_py()


def _rows_named(numbers: list[int]) -> str:
    shown = ", ".join(map(str, sorted(numbers)[:5]))
    more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
    return f"row{'s' * (len(numbers) > 1)} {shown}{more}"


def _total_in(row: Row) -> str | None:
    """Return a row's only word, if that is one such as "Total"."""
    if not any(map(_TOTAL.search, row)):
        return None
    words = [cell for cell in row if clean(cell) and not is_number(clean(cell))]
    return words[0] if len(words) == 1 and _TOTAL.fullmatch(clean(words[0])) else None
