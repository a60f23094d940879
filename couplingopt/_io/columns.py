"""From Arrow's columns of raw cells to numbers and clean texts.

Arrow converts the plain cells. Python sees only the others, and each of them once.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._base.messages import option
from .cells import clean, decoded, is_missing, readings
from .messages import quote

_PLAIN_NUMBER = r"^-?\d*POINT\d+([eE][+-]?\d{1,3})?$"
_UNTIDY = r"[^ -~]|^[ ']|  | $"


def raw_cells(texts: Sequence[str]) -> pa.BinaryArray:
    """Return texts as bytes. What was not UTF-8 in the file stays as it was."""
    try:
        return pa.array(texts, pa.binary())
    except UnicodeEncodeError:
        return pa.array([text.encode("utf-8", "surrogateescape") for text in texts])


def trimmed(cells: pa.BinaryArray) -> pa.BinaryArray:
    """Return cells without the spaces around them."""
    return pc.ascii_trim_whitespace(cells.view(pa.string())).view(pa.binary())


def cleaned(cells: pa.Array) -> pa.StringArray:
    """Return the clean text of each cell."""
    cells = cells.cast(pa.binary())
    data = np.frombuffer(cells.buffers()[2] or b"?", np.uint8)
    if data.min() <= ord("'") or data.max() > ord("~"):
        untidy = pc.match_substring_regex(cells, _UNTIDY)
        texts = [clean(decoded(raw)) for raw in cells.filter(untidy).to_pylist()]
        cells = pc.replace_with_mask(cells, untidy, raw_cells(texts))
    return cells.view(pa.string())


class Texts(NamedTuple):
    """A column of clean texts: row i holds ``values[codes[i]]``, at ``where(i)``."""

    codes: NDArray[np.int32]
    values: list[str]
    where: Callable[[int], str]

    @classmethod
    def of(cls, cells: pa.ChunkedArray, where: Callable[[int], str]) -> "Texts":
        """Clean each distinct cell, and merge those that then agree."""
        encoded = cells.dictionary_encode().combine_chunks()
        code: dict[str, int] = {}
        merged = [
            code.setdefault(t, len(code))
            for t in cleaned(encoded.dictionary).to_pylist()
        ]
        codes = encoded.indices.to_numpy()
        if len(code) < len(merged):
            codes = np.array(merged, np.int32)[codes]
        return cls(codes, list(code), where)

    def map(self, function: Callable[[str], object], dtype: type) -> np.ndarray:
        """Return a function's value for each row."""
        return np.fromiter(map(function, self.values), dtype)[self.codes]

    def refuse(self, wrong: NDArray[np.bool_], cause: str) -> None:
        """Fail on the first wrong row, with its cell in place of {} in the cause."""
        if wrong.any():
            row = int(wrong.argmax())
            cause = cause.replace("{}", quote(self.values[self.codes[row]]), 1)
            raise ValueError(f"{self.where(row)}: {cause}")


class NumberParser(NamedTuple):
    """How a column writes its numbers.

    Attributes
    ----------
    mark : {".", ",", None}
        The decimal mark, where it is known. Only cells like ``1,234`` depend on it.
    trust_points : bool
        Whether ``1.234`` is a decimal whatever ``mark`` is.
    missing : tuple of str
        Further ways in which this file writes a missing value.
    in_percent : bool
        Whether the column's unit is percent, so that 12% is 12.
    """

    mark: str | None
    trust_points: bool
    missing: tuple[str, ...]
    in_percent: bool

    @property
    def point(self) -> str:
        """The decimal mark of plain cells; where none is safe, a mark that none has."""
        return "," if self.mark == "," else "." if self.trust_points else "\x01"

    def parse(self, cells: pa.Array) -> tuple[NDArray[np.float64], dict[int, str]]:
        """Return the numbers, and by position the texts that are not one number."""
        others = {}
        plain = self._plain(cells) if cells.type == pa.binary() else cells
        values = plain.to_numpy(zero_copy_only=False, writable=plain is not cells)
        if plain.null_count and plain is not cells:
            places = np.flatnonzero(np.isnan(values))
            odd = cells.take(places).dictionary_encode()
            texts, codes = cleaned(odd.dictionary).to_pylist(), odd.indices.to_numpy()
            numbers = list(map(self._parse_one, texts))
            values[places] = np.array(numbers, float)[codes]
            failed = np.array([number is None for number in numbers])[codes]
            others = {
                place: texts[code]
                for place, code in np.c_[places, codes][failed].tolist()
            }
        for word in self.missing:
            values = np.where(
                np.isin(values, [*readings(word).values()]), np.nan, values
            )
        return values, others

    def _plain(self, cells: pa.BinaryArray) -> pa.DoubleArray:
        """Return the cells that are plain numbers, and nulls for the others."""
        point = f"[{self.point}]?" if self.point in ".," else ""
        cells = trimmed(cells)
        plain = pc.match_substring_regex(cells, _PLAIN_NUMBER.replace("POINT", point))
        cells = pc.replace_substring(pc.if_else(plain, cells, None), ",", ".")
        return cells.cast(pa.float64())

    def _parse_one(self, text: str) -> float | None:
        if is_missing(text) or text in self.missing:
            return math.nan
        if self.in_percent and text.endswith(("%", "％")):
            text = text[:-1]
        found = readings(text)
        if len(set(found.values())) < 2:
            return next(iter(found.values()), None)
        mark = "." if self.trust_points and "." in text else self.mark
        return None if mark is None else found[mark]


def why_no_number(text: str) -> str:
    """Say why a cell was not read as a number, and what to do about it."""
    if found := readings(text):
        low, high = sorted(found.values(), key=abs)
        return (
            f"{quote(text)} could be {low:g} or {high:g}. State the decimal mark with "
            f"{option('decimal', '.')} or {option('decimal', ',')}"
        )
    if text.startswith("="):
        return (
            f"{quote(text)} is a formula with no saved value. "
            "Open the file in a spreadsheet and save it again."
        )
    kind = "a spreadsheet error" if text.startswith("#") else "not a number"
    flag = option("missing", [text] if len(text) <= 40 else ...)
    return f"{quote(text)} is {kind}. Correct it, or if it means no value, pass {flag}."
