"""Names in a table: of its rows, of its columns, of players and of labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._base.messages import option, repeated
from .cells import cleaned, counts_up, is_fraction
from .messages import log, quote
from .table import Table

_ID_NAME = re.compile(
    r"(?i:|x|#|no\.?|nr\.?|index|idx|name|key|uuid|obs|case|sample|row(.?names?)?"
    r"|unnamed: \d+|\.\.\.\d+|(.*[\W_])?id)|.*[a-z](Id|ID)"
)
_DEFAULT_NAME = re.compile(r"(V|X|Var|Var1_|Col(?:umn)? ?|)(\d{1,9})", re.IGNORECASE)
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_PLAIN_PUNCTUATION = str.maketrans("’‘–—", "''--", " ")
_SMALL_INTEGER = r"^(0|-?[1-9]\d{0,8})$"


def are_default_names(names: Sequence[str]) -> bool:
    """Say whether names only count, as R's V1, V2, V3 and pandas' 0, 1, 2 do."""
    matches = [_DEFAULT_NAME.fullmatch(name) for name in names]
    numbers = [int(match[2]) for match in matches if match]
    return numbers in (list(range(len(names))), list(range(1, len(names) + 1)))


def as_in_r(name: str) -> str:
    """Return what a name has in common with the column's name that R makes of it."""
    return re.sub(r"^X(?=\W|\d)", "", re.sub(r"\W", ".", name))


def places_of(
    wanted: Sequence[str], names: Sequence[str], loosely: Callable[[str], str]
) -> list[int]:
    """Find each wanted name once, as spelt or else ``loosely``; or else find none."""
    for spell in (str, loosely):
        keys, own = list(map(spell, wanted)), list(map(spell, names))
        if not repeated(keys) and set(keys) <= set(own) - set(repeated(own)):
            place = {key: j for j, key in enumerate(own)}
            return [place[key] for key in keys]
    return []


def has_id_name(table: Table, column: int) -> bool:
    """Say whether a column is headed as identifiers are, and holds no fractions."""
    named = table.has_header and _ID_NAME.fullmatch(table.names[column]) is not None
    return named and not any(map(is_fraction, table.head[column]))


def find_row_names(table: Table, candidates: Iterable[int]) -> int | None:
    """Return the likeliest column of row names, if any is likely."""
    filled = [column for column in candidates if table.kinds[column] != "empty"]
    first = next(iter(table.filled()), None)
    texts = [column for column in filled if table.kinds[column] == "text"]
    distinct = [j for j in texts if _all_differ(table.head[j], 3)]
    ranked = [
        *(j for j in filled if table.names[j] and has_id_name(table, j)),
        *(j for j in filled if j in table.index),
        *(j for j in filled if has_id_name(table, j)),
        *(j for j in texts if j == first),
        *distinct,
        *(j for j in filled if counts_up(table.head[j])),
        *(j for j in filled if j == first and _all_differ(table.head[j])),
    ]
    return ranked[0] if ranked else None


def _all_differ(texts: list[str], at_least: int = 2) -> bool:
    return len(set(texts)) == len(texts) >= at_least


def without_zero_decimals(
    table: Table, texts: NDArray[np.object_]
) -> NDArray[np.object_]:
    """Write 12.0 as 12, where `zero_decimal_spellings` would."""
    names = set() if table.is_typed else set(texts) - {"", "NA"}
    spelling = zero_decimal_spellings(names, names)
    return np.array([spelling.get(text, text) for text in texts], dtype=object)


def read_names(table: Table, column: int) -> NDArray[np.object_]:
    """Take out a column in which every row needs a name."""
    texts = table.texts(column)
    texts.refuse(texts.among(table.no_names()), "the name is missing.")
    return without_zero_decimals(table, np.array(texts.values, object))[texts.codes]


def zero_decimal_spellings(names: Iterable[str], players: set[str]) -> dict[str, str]:
    """Map 12.0 to 12 if that is a player too, or if all players are whole numbers."""
    all_whole = all(_WHOLE.fullmatch(p) or p.lstrip("-").isdecimal() for p in players)
    wholes = filter(None, map(_WHOLE.fullmatch, names))
    return {m[0]: m[1] for m in wholes if all_whole or m[1] in players}


def as_row_names(table: Table, cells: pa.ChunkedArray) -> pd.Index:
    """Return integers if that loses nothing, as it would with 007, and else texts."""
    texts = pa.chunked_array(map(cleaned, cells.chunks), pa.string())

    def all_match(pattern: str) -> bool:
        parts = (pc.match_substring_regex(part, pattern) for part in (texts[:9], texts))
        return all(pc.all(part, min_count=0).as_py() for part in parts)

    small = all_match(_SMALL_INTEGER)
    if not (small or table.is_typed) and all_match(r"^(-?\d+([.,]0+)?|NA|)$"):
        texts = pc.replace_substring_regex(texts, r"[.,]0+$", "")
        small = all_match(_SMALL_INTEGER)
    return pd.Index((texts.cast(pa.int64()) if small else texts).to_pandas())


def check_column_of_names(
    table: Table, column: int, names: NDArray[np.object_]
) -> None:
    """Look for slips among a column's names, of which "" is none."""
    check_near_twins(
        Counter(filter(None, names.tolist())),
        lambda name: table.where(int((names == name).argmax()), column),
    )


def check_near_twins(counts: Counter[str], locate: Callable[[str], str]) -> None:
    """Refuse a name that looks like a slip for another, and warn of other twins.

    ``locate`` returns the first cell that holds a name.
    """
    usual: dict[str, str] = {}
    twins = []
    for name, count in counts.most_common():
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        plain = whole[1] if (whole := _WHOLE.fullmatch(plain)) else plain
        twin = usual.setdefault(plain.translate(_PLAIN_PUNCTUATION), name)
        if twin != name and count == 1 and counts[twin] > 1:
            raise ValueError(
                f"{locate(name)}: {quote(name)} occurs once and {quote(twin)} "
                f"{counts[twin]:,} times. Spell them alike, or pass "
                f"{option('exact_names', True)}."
            )
        if twin != name:
            twins.append(f"{quote(twin)} and {quote(name)}")
    if twins:
        more = f", as are {len(twins) - 1:,} more such names" if twins[1:] else ""
        log.warning(f"{twins[0]} are spelt differently, so they are kept apart{more}.")
