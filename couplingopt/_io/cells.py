"""What one cell holds: a text, a number, or nothing."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

FORMULA_STARTS = ("=", "+", "-", "@")
MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "missing"]
) | {"-nan", "+nan", "?", ".", "-", "--", "–", "—"}

_UNDECODED = re.compile("[\udc80-\udcff]")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\u2060\ufeff]")
_PLAIN_SIGNS = str.maketrans("−–－＋．，％’\xa0\u202f\u2009", "---+.,%'   ", "$€£¥")
_MAY_BE_NUMBER = re.compile(r"(?![a-zA-Z])|inf", re.IGNORECASE)
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)"
        rf"(?:\d*|[1-9]\d{{0,2}}([{other}' ])\d{{3}}(?:\1\d{{3}})*)"
        rf"(?:[{mark}]\d*)?(?:e[+-]?\d{{1,4}})?"
    )
    for mark, other in (".,", ",.")
}


class StoredNumber(str):
    """A workbook's number: its point is a decimal mark, and says nothing of others."""


class UnsavedFormula(str):
    """A workbook's formula that was never calculated."""


class Quoted(str):
    """A row's first cell that began with a quotation mark, and so is no comment."""


def decoded(data: bytes) -> str:
    """Return UTF-8 as text, keeping any other bytes for `clean` to read."""
    return data.decode("utf-8", "surrogateescape")


def clean(cell: str) -> str:
    """Return a cell's text, without the differences that nobody can see."""
    if type(cell) is not str:
        return type(cell)(clean(str(cell)))
    if cell.isascii() and cell.isalnum():
        return cell
    if not (cell.isascii() and cell.isprintable()):
        if _UNDECODED.search(cell):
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
    if not _MAY_BE_NUMBER.match(text):
        return {}
    if not text.isascii() or "$" in text:
        text = text.translate(_PLAIN_SIGNS)
    text = text.strip().lower()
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
    """Say whether a clean text spells a number, or is a formula that may give one."""
    if isinstance(text, UnsavedFormula):
        return True
    digits = text.removeprefix("-").replace("," if "," in text else ".", "", 1)
    return digits.isdecimal() or bool(readings(text))


def name_key(name: str) -> str:
    """Return what ``wins_a``, ``Wins A`` and R's ``wins.a`` have in common."""
    return "".join(filter(str.isalnum, name.casefold()))


def is_fraction(text: str) -> bool:
    """Say whether a clean text spells a number that is not whole."""
    values = readings(text).values()
    return bool(values) and not any(value.is_integer() for value in values)


def proven_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark of the first text that can be read in one way only."""
    for text in texts:
        if ("." in text or "," in text) and len(found := readings(text)) == 1:
            return next(iter(found))
    return None
