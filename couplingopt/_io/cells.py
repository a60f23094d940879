"""What one cell holds: a text, a number, or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from .messages import quote

FORMULA_STARTS = ("=", "+", "-", "@")
MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "missing"]
) | {"?", ".", "-", "--", "–", "—"}

_UNDECODED = re.compile("[\udc80-\udcff]")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\u2060\ufeff]")
_PLAIN_SIGNS = str.maketrans("−–－＋．，％’\xa0\u202f\u2009", "---+.,%'   ", "$€£¥")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_NUMBER = {
    mark: re.compile(
        rf"(?=\D{{0,2}}\d)[+-]?(?:\d*|[1-9]\d{{0,2}}([{other}' ])\d{{3}}(?:\1\d{{3}})*)"
        rf"(?:[{mark}]\d*)?(?:e[+-]?\d{{1,4}})?"
    )
    for mark, other in (".,", ",.")
}


class StoredNumber(str):
    """A workbook's number: its point is a decimal mark, and says nothing of others."""


def is_undecoded(cell: str) -> bool:
    """Say whether a cell holds bytes that were not UTF-8."""
    return not cell.isascii() and _UNDECODED.search(cell) is not None


def clean(cell: str) -> str:
    """Return a cell's text, without the differences that nobody can see."""
    if isinstance(cell, StoredNumber):
        return cell
    if cell.isascii() and cell.isalnum():
        return cell
    if not (cell.isascii() and cell.isprintable()):
        if is_undecoded(cell):
            saved = cell.encode("utf-8", "surrogateescape")
            try:
                cell = saved.decode("cp1252")
            except UnicodeDecodeError:
                cell = saved.decode("latin-1")
        cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell))
    cell = " ".join(cell.split())
    # An apostrophe is how a spreadsheet is told that this is not a formula.
    return cell[1:] if cell[:1] == "'" and cell[1:2] in FORMULA_STARTS else cell


def is_missing(text: str) -> bool:
    """Say whether a clean text is a way to write that there is no number."""
    return text.lower() in MISSING


@lru_cache(maxsize=4096, typed=True)
def readings(text: str) -> Mapping[str, float]:
    """Return the number that a clean text spells under each possible decimal mark."""
    if isinstance(text, StoredNumber):
        return dict.fromkeys(".,", float(text))
    text = text.translate(_PLAIN_SIGNS).strip().lower()
    if text.lstrip("+-") in ("inf", "infinity") and text[1] not in "+-":
        return dict.fromkeys(".,", float(text))
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    shift = -2 if text.endswith("%") else 0
    text = text.removesuffix("%").rstrip()
    found = {}
    for mark, pattern in _NUMBER.items():
        if match := pattern.fullmatch(text):
            digits = text.replace(match[1] or " ", "").replace(mark, ".")
            digits, _, exponent = digits.partition("e")
            # Moving the exponent keeps 12.3% exactly the number that 0.123 is.
            found[mark] = float(f"{digits}e{int(exponent or 0) + shift}")
    return found


def is_number(text: str) -> bool:
    """Say whether a clean text spells a number."""
    return text.replace(".", "", 1).isdecimal() or bool(readings(text))


def proven_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark of the first text that can be read in one way only."""
    for text in texts:
        if ("." in text or "," in text) and len(found := readings(text)) == 1:
            return next(iter(found))
    return None


class CellError(ValueError):
    """A cell that is no number, at a position in the cells that were parsed."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(cause)
        self.position = position


class NumberParser:
    """Turns the cells of one column into numbers.

    Parameters
    ----------
    mark : {".", ",", None}
        The decimal mark, where it is known. Only cells like ``1,234`` depend on it.
    trust_points : bool
        Whether ``1.234`` is a decimal whatever ``mark`` is.
    missing : sequence of str
        Further ways in which this file writes a missing value.
    in_percent : bool
        Whether the column's unit is percent, so that 12% is 12.
    """

    def __init__(
        self,
        mark: str | None,
        trust_points: bool,
        missing: Sequence[str],
        in_percent: bool,
    ) -> None:
        self._mark, self._in_percent = mark, in_percent
        self._trust_points = trust_points or mark == "."
        self._missing = frozenset(missing)
        self._missing_numbers = [
            value for word in missing for value in readings(word).values()
        ]

    def parse(
        self, cells: Sequence[str], lenient: bool = False
    ) -> tuple[NDArray[np.float64], dict[int, str]]:
        """Return the numbers and, if lenient, the other texts by their position."""
        others: dict[int, str] = {}
        numbers: list[float] = []
        plain = map(float, self._for_float(cells))
        while len(numbers) < len(cells):
            try:
                numbers.extend(plain)  # keeps what came before a cell that it refuses
            except ValueError:
                text = clean(cells[len(numbers)])
                number = self._parse_one(text, len(numbers))
                if number is None:
                    others[len(numbers)] = text
                numbers.append(math.nan if number is None else number)
        values = np.array(numbers)
        if others and not lenient:
            position, text = next(iter(others.items()))
            raise CellError(position, _why_no_number(text))
        if self._missing_numbers:
            values[np.isin(values, self._missing_numbers)] = math.nan
        return values, others

    def _for_float(self, cells: Sequence[str]) -> Sequence[str]:
        """Return texts that ``float`` reads rightly, or else refuses."""
        joined = "\0".join(cells)
        if "_" in joined or ("." in joined and not self._trust_points):
            return ["" if "_" in cell or "." in cell else cell for cell in cells]
        if self._mark == "," and joined.count("\0") == len(cells) - 1:
            return joined.replace(",", ".").split("\0")
        return cells

    def _parse_one(self, text: str, position: int) -> float | None:
        if is_missing(text) or text in self._missing:
            return math.nan
        if self._in_percent and text.endswith(("%", "％")):
            text = text[:-1]
        found = readings(text)
        if len(set(found.values())) < 2:
            return next(iter(found.values()), None)
        mark = "." if self._trust_points and "." in text else self._mark
        if mark is None:
            low, high = sorted(found.values(), key=abs)
            raise CellError(
                position,
                f"{quote(text)} could be {low:g} or {high:g}. "
                "State the decimal mark with --decimal . or --decimal ,",
            )
        return found[mark]


def _why_no_number(text: str) -> str:
    if text.startswith("="):
        return (
            f"{quote(text)} is a formula with no saved value. "
            "Open the file in a spreadsheet and save it again."
        )
    kind = "a spreadsheet error" if text.startswith("#") else "not a number"
    return f"{quote(text)} is {kind}. Correct it, or name it with --missing."
