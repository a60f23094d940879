"""Where a table starts among a file's first rows, and what its columns hold."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from itertools import zip_longest
from typing import Literal, NamedTuple

from .._base.messages import option
from .cells import Quoted, is_fraction, is_missing, is_number, readings
from .form import HeaderTest, Row
from .messages import listing, log

Kind = Literal["number", "text", "empty"]

MAX_TITLE_ROWS = 50
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_REMARK = re.compile(r"```|#+ |##.*[=:]|###+$")
_INTEGER = re.compile(r"-?\d{1,18}")
_RULE = re.compile(r"[-–—:=]*")
_FILLER = re.compile(r"[-–—:=]*|\(.*\)|\[.*\]|units?", re.IGNORECASE)


class Layout(NamedTuple):
    """Positions among the rows that were examined, and the names of the columns."""

    header: int | None
    first_data: int
    names: Row


def kind_of(texts: Iterable[str]) -> Kind:
    """Say what most of a column's clean cells hold."""
    filled = [text for text in texts if text]
    if not filled:
        return "empty"
    present = [text for text in filled if not is_missing(text)]
    return "number" if 2 * sum(map(is_number, present)) >= len(present) else "text"


def is_comment(row: Row, width: int) -> bool:
    """Say whether a row is a remark or a code fence, not data such as "##ing"."""
    first = row[0].strip()
    fits = len(row) == width and any(row[1:])
    if first[:1] not in "#%`" or (fits and isinstance(row[0], Quoted)):
        return False
    if _REMARK.match(first) or _is_matlab_comment(row):
        return True
    return first[:1] == "#" and not fits and not _SPREADSHEET_ERROR.fullmatch(first)


def _is_matlab_comment(row: Row) -> bool:
    """Tell "% a remark" from a header or a row whose first cell is "% fat"."""
    first = row[0].strip()
    return first in ("%", "%%") or (first.startswith("% ") and not any(row[1:]))


def counts_up(texts: Iterable[str]) -> bool:
    """Say whether at least three texts read 0, 1, 2, ... or 1, 2, 3, ..."""
    numbers = [readings(text).get(".") for text in texts]
    start = 1 if numbers[:1] == [1] else 0
    return len(numbers) > 2 and numbers == list(range(start, start + len(numbers)))


def find_layout(rows: list[Row], is_header: HeaderTest, stated: bool | None) -> Layout:
    """Find the header and the first data among clean rows, none of them empty."""
    unremarked = [row for row in rows if not is_comment(row, len(row))] or rows
    lower = unremarked[len(unremarked) // 2 :]
    width = usual_width(lower)
    kinds = [kind_of(column) for column in zip_longest(*lower, fillvalue="")][:width]
    top = rows[:MAX_TITLE_ROWS]

    @cache
    def is_data(place: int) -> bool:
        row = top[place]
        return not is_comment(row, width) and _looks_like_data(row, kinds, rows)

    first_data = next(filter(is_data, range(len(top))), None)
    headings = [_without_hash(row) if _may_name(row, kinds) else [] for row in top]

    if stated is False:
        header = None
        shaped = [len(row) == width and _may_name(row, kinds) for row in top]
        starts = (place for place in range(len(top)) if is_data(place) or shaped[place])
        first_data = next(starts, 0)
    elif (header := _known_header(headings, is_data, kinds, is_header)) is None:
        header = _fullest(headings[:first_data], kinds)
    if header is None:
        first_data = first_data or 0
        if not (stated or (stated is None and _numbers_as_names(rows[first_data:]))):
            return Layout(None, first_data, [""] * _filled_width(rows[first_data:]))
        header = first_data

    first_data = header + 1
    if first_data < len(rows) and _is_units(rows[first_data], kinds):
        first_data += 1
    return Layout(
        header, first_data, _names(_without_hash(rows[header]), rows[first_data:])
    )


def usual_width(rows: list[Row]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _filled_width(rows: list[Row]) -> int:
    """Return the width of the usual rows, less the separators that end them all."""
    width = usual_width(rows)
    usual = [row for row in rows if len(row) == width]
    while width and not any(row[width - 1] for row in usual):
        width -= 1
    return width


def _is_value(text: str) -> bool:
    return is_number(text) or text in ("NA", "NaN", "nan")


def _looks_like_data(row: Row, kinds: list[Kind], rows: list[Row]) -> bool:
    filled = [cell for cell in row if cell]
    if all(map(_is_value, filled)):
        return True
    if 2 * len(filled) <= _n_filled(kinds):
        return False
    if "number" in kinds:
        cells = zip(row, kinds, strict=False)
        values = [_is_value(cell) for cell, kind in cells if cell and kind == "number"]
        return any(values) and 2 * sum(values) >= len(values)
    # In a table of texts, values come up again, and the names of columns do not.
    others = (other for other in rows if other != row and len(other) == len(row))
    columns = list(map(set, zip(*others, strict=True)))
    places = [{j for j, own in enumerate(columns) if cell in own} for cell in filled]
    again = list(filter(None, places))
    # But a column of winners may hold the names of the two columns of sides.
    if len(again) == 2 < len(set(row)) and len(again[0] | again[1]) == 1:
        return row[min(again[0])] in columns[min(again[0])]
    return 2 * len(again) > len(filled)


def _without_hash(row: Row) -> Row:
    """Undo the comment mark that numpy.savetxt puts before a header."""
    return row if row[0] == "#" else [row[0].lstrip("#").lstrip(), *row[1:]]


def _n_filled(kinds: list[Kind]) -> int:
    return len(kinds) - kinds.count("empty")


def _may_name(row: Row, kinds: list[Kind]) -> bool:
    """Say whether a row has the shape of a header, rather than that of a title."""
    filled = [cell for cell in row if cell and cell != "#"]
    if _is_matlab_comment(row):
        return False
    if row[0].startswith(("#", "```")):
        fits = len(row) - (row[0] == "#") == len(kinds) or len(row) == len(kinds)
        if not fits or any(": " in f"{cell} " for cell in row) or row[0][0] == "`":
            return False
    if len(filled) == 1 < _n_filled(kinds) and row[0]:
        return len(row) == 1 and len(kinds) == 2 and " " not in row[0]
    return 2 * len(filled) >= _n_filled(kinds)


def _known_header(
    headings: list[Row],
    is_data: Callable[[int], bool],
    kinds: list[Kind],
    is_header: HeaderTest,
) -> int | None:
    """Return the row that the reader recognises, unless whole rows of data precede."""
    for place, row in enumerate(headings):
        if row and is_header(row):
            return place
        if is_data(place) and sum(map(bool, row)) >= _n_filled(kinds) > 2:
            break
    return None


def _fullest(headings: list[Row], kinds: list[Kind]) -> int | None:
    """Return the row with most names, which titles, groups and units have fewer of."""

    def merit(place: int) -> tuple[bool, int, int]:
        row = headings[place]
        names = {cell for cell in row if not _FILLER.fullmatch(cell)}
        # Among numbers the header comes last; among texts, data may follow unnoticed.
        nearness = place if "number" in kinds else -place
        return abs(len(row) - len(kinds)) < 2, len(names), nearness

    places = [place for place, row in enumerate(headings) if row]
    return max(places, key=merit, default=None)


def _numbers_as_names(rows: list[Row]) -> bool:
    """Say whether a first row of numbers names the columns, as pandas writes it."""
    first, *body = rows
    if body and not first[0] and all(first[1:]) and _are_row_names(body):
        return any(row[0] not in ("0", "1") for row in body) or counts_up(first[1:])
    fractions = any(is_fraction(cell) for row in body[:20] for cell in row)
    below = [readings(cell).get(".", 0) for row in body[:20] for cell in row]
    if counts_up(filter(is_number, first)):
        return fractions or (bool(below) and set(below) <= {-1, 0, 1})
    # Labels such as 3, 5, 8, or pandas' 0, 1 over two columns.
    labels = [int(cell) for cell in first if _INTEGER.fullmatch(cell)]
    if not fractions or len(labels) < len(first) or labels != sorted(set(labels)):
        return False
    if len(body) > 1 and not {*labels} <= {0, 1} and 0 <= min(below) <= max(below) <= 1:
        return True
    if any(_INTEGER.fullmatch(cell) for row in body for cell in row):
        return False
    raise ValueError(
        f"the first row, {listing(first, 4)}, is the only one of whole numbers. Pass "
        f"{option('header', True)} if it names the columns, or "
        f"{option('header', False)} if it is data."
    )


def _are_row_names(rows: list[Row]) -> bool:
    names = [row[0] for row in rows]
    distinct = len(set(names)) == len(names)
    return distinct and all(names) and not any(map(is_fraction, names))


def _only_first_is_text(rows: list[Row]) -> bool:
    first, *rest = map(kind_of, zip(*rows, strict=True))
    return first == "text" and "text" not in rest


def _is_units(row: Row, kinds: list[Kind]) -> bool:
    """Say whether the row below a header holds units or a rule, and no data."""
    if any(map(is_number, row)):
        return False
    if "number" not in kinds:
        return all(map(_RULE.fullmatch, row))
    cells = list(zip(row, kinds, strict=False))
    units = [cell for cell, kind in cells if cell and kind == "number"]
    rest = [cell for cell, kind in cells if kind != "number"]
    no_values = all(_FILLER.fullmatch(cell) or not is_missing(cell) for cell in units)
    return no_values and all(map(_FILLER.fullmatch, rest))


def _names(header: Row, body: list[Row]) -> Row:
    """Return a name for each column, with "" where the header has none."""
    width = usual_width(body)
    usual = [row for row in body if len(row) == width]
    filled = _filled_width(usual)
    if header[0] == "#" and len(header) == width + 1:
        header = header[1:]
    # R's write.table leaves out the header's cell above the row names.
    lacks_corner = len(header) == width - 1 and (filled == width or not header[-1])
    if lacks_corner and _are_row_names(usual):
        header = ["", *header]
    elif lacks_corner and _only_first_is_text(usual):
        log.warning("The header is one name short, which is taken to be the first.")
        header = ["", *header]
    named = max((place + 1 for place, name in enumerate(header) if name), default=0)
    return header[: max(named, filled)]
