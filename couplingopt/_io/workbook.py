"""The rows of an .xlsx workbook."""

import datetime
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache
from itertools import islice
from typing import IO, Any

import openpyxl

from .cells import StoredNumber, clean
from .form import HeaderTest, Row
from .messages import listing, log, quote

_SAMPLE_ROWS = 60


def read_workbook(
    stream: IO[bytes], name: str | None, is_header: HeaderTest, stack: ExitStack
) -> tuple[Iterator[Row], Callable[[], float]]:
    """Return a sheet's rows as text, and a function that gives the share read."""
    done = 0

    @cache
    def load(saved_values: bool) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and other unread parts
            try:
                book = openpyxl.load_workbook(stream, True, data_only=saved_values)
            except (KeyError, TypeError) as error:
                raise ValueError(
                    f"the workbook cannot be read ({error}). Open it in a spreadsheet "
                    "and save it again."
                ) from None
        return stack.enter_context(closing(book))

    def values(title: str, saved_values: bool) -> Iterator[tuple[Any, ...]]:
        sheet = load(saved_values)[title]
        sheet.reset_dimensions()  # some programs state them wrongly
        return sheet.iter_rows(values_only=True)

    def rows(title: str) -> Iterator[Row]:
        nonlocal done
        # A formula that was never calculated would look empty among the saved values,
        # so those are read only for the rows that have a formula.
        saved, passed = None, 0
        for done, row in enumerate(values(title, False), 1):
            if any(map(_is_formula, row)):
                saved = saved or values(title, True)
                results = next(islice(saved, done - passed - 1, None))
                passed = done
                row = tuple(map(_result, row, results))
            yield list(map(_text, row))

    sheets = load(False).worksheets
    heights = {sheet.title: sheet.max_row or 2**20 for sheet in sheets}
    if name is None:
        visible = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
        samples = {title: list(islice(rows(title), _SAMPLE_ROWS)) for title in visible}
        name = _choose_sheet(samples, is_header)
    elif name not in heights:
        raise ValueError(f"there is no sheet {quote(name)}, only {listing(heights)}.")
    height = heights[name]
    return rows(name), lambda: done / max(height, done)


def _choose_sheet(samples: dict[str, list[Row]], is_header: HeaderTest) -> str:
    """Return the first sheet with a known header, or else the fullest."""
    sizes = {
        title: sum(bool(cell) for row in rows for cell in row)
        for title, rows in samples.items()
    }
    filled = [title for title in samples if sizes[title]]
    if not filled:
        raise ValueError("the workbook is empty.")
    known = [
        title
        for title in filled
        if any(is_header(list(map(clean, row))) for row in samples[title])
    ]
    chosen = known[0] if known else max(filled, key=sizes.__getitem__)
    if len(filled) > 1:
        say = log.info if len(known) == 1 else log.warning
        say(f"Read sheet {quote(chosen)} of {listing(filled)}; --sheet picks another.")
    return chosen


def _is_formula(value: object) -> bool:
    return hasattr(value, "ref") or (isinstance(value, str) and value.startswith("="))


def _result(formula: object, saved: object) -> object:
    # A formula that gives "" is saved as nothing too, and says so in its text.
    text = getattr(formula, "text", formula)
    return text if saved is None and '""' not in str(text) else saved


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return StoredNumber(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
