"""A file's table, whatever its format: its columns, and errors that name the cell."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._base.arrays import Floats, Mask
from .cells import (
    NumberParser,
    Row,
    TextColumn,
    clean,
    cleaned,
    kind_of,
    name_key,
    proven_mark,
    raw_cells,
    readings,
    why_no_number,
)
from .messages import counted, listing, log, progress, quote
from .source import FileOptions

# Recognises the header that a reader hopes for.
HeaderTest = Callable[[Row], bool]

HEAD_ROWS = 1000
MAX_COLUMNS = 100_000
_MAX_CELLS = 500 * 10**6
SHEET_ROWS = 2**20


class Block(NamedTuple):
    """Consecutive data rows: their numbers in the file, and their cells by column.

    Cells are bytes, or floats where the file stores numbers as such.
    """

    rows: Sequence[int]
    cells: dict[int, pa.Array]
    share_read: float


# Given the columns that are wanted as numbers and as texts, and the numbers' decimal
# mark if they share one.
_Body = Callable[[Sequence[int], Sequence[int], str | None], Iterator[Block]]


class Table:
    """A table whose first rows have been examined, and that can be read once.

    Attributes
    ----------
    names : list of str
        Each column's name, or "".
    keys : list of str
        Those names as `name_key` spells them.
    has_header : bool
    head : list of list of str
        The first clean cells of each column.
    kinds : list of {"number", "text", "empty"}
        What most of those cells hold.
    missing : sequence of str
        The further ways in which the user says that a missing value is written.
    others : dict
        By column and data row, the texts that a lenient `read` found among numbers.
    is_typed : bool
        Whether the file tells numbers from texts, so that the text 1.0 is not 1.
    has_nulls : bool
        Whether it has its own mark for no value, so that the text NA is a value.
    is_declared : bool
        Whether it declares its texts, so that each is exactly as it is meant.
    index : sequence of int
        The columns that the file itself says are the rows' names.
    """

    has_nulls = is_declared = False
    index: Sequence[int] = ()

    def __init__(
        self,
        names: Row,
        head: list[Row],
        body: _Body,
        options: FileOptions,
        *,
        has_header: bool = True,
        delimiter: str | None = None,
    ) -> None:
        self.names, self.head, self.has_header = names, head, has_header
        self.keys = list(map(name_key, names))
        self.kinds = [kind_of(column) for column in head]
        self.missing, self.is_typed = options.missing, delimiter is None
        self.others: dict[int, dict[int, str]] = defaultdict(dict)
        self._body, self._options, self._delimiter = body, options, delimiter
        self._cells: dict[int, list[pa.Array]] = defaultdict(list)
        self._rows: list[Sequence[int]] = []

    def title(self, column: int) -> str:
        """Return a column's name, or its position from 1 if it has none."""
        return self.names[column] or str(column + 1)

    def find(self, name: str | int) -> int:
        """Return the column with this name, however spelt, or position from 1."""
        name = clean(str(name))
        key = name_key(name)
        found = [j for j, own in enumerate(self.names) if own == name] or [
            j for j, own in enumerate(self.keys) if key and own == key
        ]
        if len(found) > 1:
            raise ValueError(
                f"columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{quote(name)}. Give the position of one instead, or rename it."
            )
        if found:
            return found[0]
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        raise ValueError(f"there is no column {quote(name)}. {self.describe()}")

    def find_all(self, names: Sequence[str]) -> list[int]:
        """Return the columns with these names; one text is one name."""
        return list(map(self.find, [names] if isinstance(names, str) else names))

    def filled(self) -> list[int]:
        """Return the columns that hold something, with the rows' names first."""
        filled = [j for j, kind in enumerate(self.kinds) if kind != "empty"]
        return sorted(filled, key=lambda column: column not in self.index)

    def no_names(self, *customary: str) -> list[str]:
        """Return the texts that stand for no name, given those that are customary."""
        return ["", *self.missing, *(() if self.has_nulls else customary)]

    def describe(self) -> str:
        """Return a sentence that lists the columns."""
        if not self.has_header:
            return f"There is no header, so the columns go by 1 to {len(self.names)}."
        unnamed = not self.names[0] and self.kinds[0] != "empty"
        return (
            f"The columns are {'1 (which has no name), ' * unnamed}"
            f"{listing(filter(None, self.names), 12)}."
        )

    def where(self, row: int, column: int | None = None) -> str:
        """Name a data row's cell as a spreadsheet would count it."""
        for rows in self._rows:
            if row < len(rows):
                break
            row -= len(rows)
        return cell_name(rows[row], column, self.names)

    def refuse(self, wrong: Mask, column: int, cause: str) -> None:
        """Fail on a column's first wrong row."""
        if wrong.any():
            raise ValueError(f"{self.where(int(wrong.argmax()), column)}: {cause}")

    def check_weights(self, weights: Floats, column: int, unused: Mask | bool) -> None:
        """Fail on a weight that is negative, or that is missing in a row in use."""
        wrong = (weights < 0) | np.isinf(weights) | (np.isnan(weights) > unused)
        self.refuse(wrong, column, "a weight must be a finite number, 0 or more.")

    def refuse_two_roles(self, columns: list[int]) -> None:
        """Fail if a column is among these twice."""
        if len(set(columns)) < len(columns):
            twice = max(columns, key=columns.count)
            raise ValueError(f"column {quote(self.title(twice))} is given two roles.")

    def report_unused(self, used: Collection[int]) -> None:
        """Say which columns hold something that was not read."""
        unused = sorted(set(self.filled()) - set(used))
        if titles := list(map(self.title, unused)):
            log.info(f"Ignored {counted(len(titles), 'column')}: {listing(titles)}.")

    def cells(self, column: int) -> pa.ChunkedArray:
        """Take a column out of the texts that were read, as raw cells."""
        return pa.chunked_array(self._cells.pop(column, None) or [raw_cells([])])

    def texts(self, column: int) -> TextColumn:
        """Take out a column of texts, clean it, and merge the cells that then agree."""
        encoded = self.cells(column).dictionary_encode().combine_chunks()
        distinct, codes = encoded.dictionary, encoded.indices.to_numpy()
        texts = distinct.view(pa.string()) if self.is_declared else cleaned(distinct)
        merged = texts.dictionary_encode()
        if len(values := merged.dictionary.to_pylist()) < len(distinct):
            codes = merged.indices.to_numpy()[codes]
        return TextColumn(codes, values, partial(self.where, column=column))

    def read(
        self,
        numbers: Sequence[int],
        texts: Sequence[int],
        *,
        lenient: bool = False,
        counts: bool = False,
        percent: Collection[int] = (),
    ) -> Floats:
        """Return the ``numbers``, with NaN where missing, and keep the ``texts``.

        If ``lenient``, a text among numbers is no error. ``counts`` says that the
        numbers are likely to be whole. In the ``percent`` columns, 12% is read as 12.
        """
        parsers = self._parsers(numbers, counts, percent)
        values = np.empty((0, len(numbers)))
        # Texts that come up again are kept once a block; row names seldom do.
        recur = {j for j in texts if len(set(self.head[j])) < len(self.head[j])}
        points = {parser.point for parser in parsers}
        point, n_rows = points.pop() if len(points) == 1 else None, 0
        with progress("Reading", self._options.progress) as report:
            for block in self._body(numbers, texts, point):
                self._rows.append(block.rows)
                if (end := n_rows + len(block.rows)) > len(values):
                    # Room that is never written takes no memory, so it can be ample.
                    growth = 1.5 / block.share_read if block.share_read > 0.02 else 2
                    earlier = values[:n_rows]
                    values = np.empty((int(growth * end), len(numbers)))
                    values[:n_rows] = earlier
                odd = _parse(block, numbers, parsers, out=values[n_rows:end])
                for (row, column), text in sorted(odd.items()):
                    if not lenient or readings(text):
                        cell = self.where(n_rows + row, column)
                        raise ValueError(f"{cell}: {why_no_number(text)}")
                    self.others[column][n_rows + row] = text
                for column in set(texts):
                    own = block.cells[column]
                    own = own.dictionary_encode() if column in recur else own
                    self._cells[column].append(own)
                n_rows = end
                report(block.share_read)
        values.resize((n_rows, len(numbers)), refcheck=False)
        return values

    def _parsers(
        self, columns: Sequence[int], counts: bool, percent: Collection[int]
    ) -> list[NumberParser]:
        """Give each column its own decimal mark, or else that of the others."""
        stated, missing = self._options.decimal, tuple(self.missing)
        own = [stated or proven_mark(self.head[column]) for column in columns]
        proven = set(own) - {None}
        if counts and self._delimiter == "," and not proven:
            proven = {"."}
        common = next(iter(proven)) if len(proven) == 1 else None
        # Among counts or semicolons, 1.234 is as likely to mean a thousand and more.
        trusted = not (counts or self._delimiter == ";" or "," in proven)
        marks = [mark or common for mark in own]
        return [
            NumberParser(mark, trusted or mark == ".", missing, column in percent)
            for column, mark in zip(columns, marks, strict=True)
        ]


def check_cells(n_cells: float) -> None:
    """Refuse a table with too many cells, empty ones included."""
    if n_cells > _MAX_CELLS:
        raise ValueError(
            f"the table is over the limit of {_MAX_CELLS:,} cells. Split it into parts."
        )


def check_columns(n_columns: int, owner: str) -> None:
    """Refuse a table or a row that is too wide."""
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{owner} has {n_columns:,} columns, over the limit of {MAX_COLUMNS:,}. "
            "Samples belong in rows."
        )


def cell_name(row_number: int, column: int | None, names: Row) -> str:
    """Name a row of the file, or a cell in it."""
    if column is None:
        return f"row {row_number}"
    name = names[column] if column < len(names) else ""
    return f"row {row_number}, column {quote(name) if name else column + 1}"


def _parse(
    block: Block,
    columns: Sequence[int],
    parsers: list[NumberParser],
    out: Floats,
) -> dict[tuple[int, int], str]:
    """Write a block's numbers out, and return its other texts by row and column."""
    n_rows = len(block.rows)
    others: dict[tuple[int, int], str] = {}
    # Columns that are written alike are parsed as one, or a wide table would be slow.
    alike = defaultdict(list)
    for j, (column, parser) in enumerate(zip(columns, parsers, strict=True)):
        alike[parser, block.cells[column].type.id].append(j)
    for (parser, _), group in alike.items():
        cells = pa.concat_arrays([block.cells[columns[j]] for j in group])
        values, odd = parser.parse(cells)
        whole = len(group) == len(columns)
        out[:, slice(None) if whole else group] = values.reshape(-1, n_rows).T
        others |= {(i % n_rows, columns[group[i // n_rows]]): odd[i] for i in odd}
    return others
