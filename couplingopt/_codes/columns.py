"""Matching the columns of predictions to the classifiers of a code."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.messages import listing, repeated
from .code import FIXED_KINDS, TRANSPOSE_ADVICE, Code
from .names import parse_names, side_name, spellings


class Match(NamedTuple):
    """Where each classifier's column is, and whether it is the other way round."""

    order: NDArray[np.intp]
    flipped: NDArray[np.bool_]
    by_name: bool = True

    @property
    def is_reordered(self) -> bool:
        """Whether the columns are in another order than the classifiers."""
        return bool((self.order != np.arange(len(self.order))).any())


def resolve_code(code: Any, columns: Sequence[Any] | None, n_columns: int) -> Code:
    """Return the Code that ``code`` means for these columns."""
    if isinstance(code, Code):
        return code
    if not isinstance(code, str) or code not in FIXED_KINDS:
        raise ValueError(
            f"code must be a Code, 'ovo', 'ovr' or 'exhaustive', not {code!r}. Wrap "
            "a matrix as Code(matrix), or names as Code.from_names(names)."
        )
    if columns is None or not all(isinstance(column, str) for column in columns):
        numbered = columns is not None and set(columns) != set(range(n_columns))
        if code == "ovr" and columns is not None and numbered:
            return Code.one_vs_rest(columns)
        return _default_code(code, n_columns)
    if not any("/" in column for column in columns):
        if code == "ovr":
            return Code.one_vs_rest(columns)
        return _default_code(code, n_columns)
    if code == "ovr" and not any(column.endswith("/rest") for column in columns):
        return _lone_labels(columns)
    if code == "ovr" and all(column.endswith("/rest") for column in columns):
        named = Code.one_vs_rest([column.removesuffix("/rest") for column in columns])
    else:
        named = _named_code(code, columns)
    numbers = [str(number) for number in range(named.n_labels)]
    if set(named.labels) != set(numbers):
        return named
    order = [named.labels.index(number) for number in numbers]
    return Code(named.matrix[:, order], names=named.names)


def _lone_labels(columns: Sequence[str]) -> Code:
    """Read one-vs-rest columns that are labels, such as 'n/a', or spelled out."""
    if all(column.count("/") == 1 for column in columns):
        return _named_code("ovr", columns)
    return Code.one_vs_rest(columns)


def _named_code(kind: str, columns: Sequence[str]) -> Code:
    named = Code.from_names(columns)
    fits = {
        "ovo": named.is_pairwise,
        "ovr": named.is_one_vs_rest,
        "exhaustive": named.is_full,
    }
    if not fits[kind]:
        raise ValueError(
            f"The columns {listing(columns, 4)} do not describe a {kind!r} code. Pass "
            "code=Code.from_names(columns) to use the code that they spell out."
        )
    return named


@lru_cache(maxsize=8)
def _default_code(kind: str, n_columns: int) -> Code:
    if kind == "ovo":
        n_labels = (1 + math.isqrt(1 + 8 * n_columns)) // 2
        fits, counts = n_labels * (n_labels - 1) == 2 * n_columns, "1, 3, 6, 10, 15"
    elif kind == "exhaustive":
        n_labels = n_columns.bit_length() + 1
        fits, counts = 2 ** (n_labels - 1) - 1 == n_columns, "1, 3, 7, 15, 31"
    else:
        n_labels, fits, counts = n_columns, True, "2, 3, 4"
    if not fits or n_labels < 2:
        raise ValueError(
            f"The {kind!r} code has {counts}, ... classifiers, but the predictions "
            f"have {n_columns} columns. Put the classifiers on the last axis, or "
            "pass a Code; pairs_from_matrix reads a K × K table."
        )
    return FIXED_KINDS[kind](n_labels)


def match_columns(code: Code, columns: Sequence[Any] | None, n_columns: int) -> Match:
    """Match columns by name where they carry the code's names, else by position."""
    n_rows = code.n_classifiers
    in_place = Match(np.arange(n_rows), np.zeros(n_rows, dtype=bool))
    if columns is not None and tuple(columns) == code.names:
        return in_place
    found = [] if columns is None else _recognise(code, columns)
    if columns is not None and any(found):
        return _match_recognised(code, columns, found)
    if n_columns != n_rows:
        advice = TRANSPOSE_ADVICE if n_columns == code.n_labels else ""
        raise ValueError(
            f"The code has {n_rows} classifiers, but there are {n_columns} columns. "
            f"Give one column per classifier, on the last axis. {advice}".strip()
        )
    if columns is not None:
        _refuse_other_layout(code, columns)
    return in_place._replace(by_name=False)


def _recognise(code: Code, columns: Sequence[Any]) -> list[tuple[int, bool] | None]:
    """Find each column's row and direction, from its name or what the name says."""
    # Spelled out whole, so that labels may themselves contain '/' or '+'.
    spelled = [
        (f"{side_name(entries > 0, code.labels)}/{other}", (row, sign < 0))
        for sign in (1, -1)
        for row, entries in enumerate(sign * code.matrix)
        for other in [side_name(entries < 0, code.labels)]
    ]
    unclear = set(repeated(name for name, _ in spelled))
    known = {name: place for name, place in spelled if name not in unclear}
    known |= _lone_label_columns(code, columns)
    known |= {name: (row, False) for row, name in enumerate(code.names)}
    by_entries = {
        (sign * entries).tobytes(): (row, sign < 0)
        for sign in (-1, 1)
        for row, entries in enumerate(code.matrix)
    }

    def recognise(column: str) -> tuple[int, bool] | None:
        if column in known:
            return known[column]
        try:
            return by_entries.get(parse_names([column], code.labels)[0].tobytes())
        except ValueError:
            return None

    return [recognise(str(column)) for column in columns]


def _lone_label_columns(
    code: Code, columns: Sequence[Any]
) -> dict[str, tuple[int, bool]]:
    """Let the labels themselves name the columns of a one-vs-rest code."""
    if not code.is_one_vs_rest:
        return {}
    structure, known = code._structure, spellings(code.labels)
    # Numbers that count up from 0 or 1 are positions, unless they are the labels.
    positions = list(columns) == list(range(len(columns))) or (
        list(columns) == list(range(1, len(columns) + 1))
        and not all(str(column) in known for column in columns)
    )
    rows = np.argsort(structure.lone_label).tolist()
    return {
        name: (rows[label], not structure.lone_is_positive[rows[label]])
        for name, label in known.items()
        if not positions
    }


def _match_recognised(
    code: Code, columns: Sequence[Any], found: list[tuple[int, bool] | None]
) -> Match:
    rows = [place[0] for place in found if place]
    absent = sorted(set(range(code.n_classifiers)) - set(rows))
    faults = {
        "not in the code": [c for c, at in zip(columns, found, strict=True) if not at],
        "missing": [code.names[row] for row in absent],
        "given twice": [code.names[row] for row in repeated(rows)],
    }
    if any(faults.values()):
        details = "; ".join(f"{k}: {listing(v)}" for k, v in faults.items() if v)
        raise ValueError(
            f"The columns do not match the code's classifiers ({details}). Give each "
            "classifier one column, of NaN if it abstains."
        )
    order = np.argsort(rows)
    return Match(order, np.array([place[1] for place in found if place])[order])


def _refuse_other_layout(code: Code, columns: Sequence[Any]) -> None:
    """Refuse names, over other labels, unless they show that position is right."""
    if not all("/" in str(column) for column in columns):
        return
    try:
        codewords = sorted(word.tobytes() for word in parse_names(columns, None)[0].T)
    except ValueError:
        codewords = []
    if codewords != sorted(word.tobytes() for word in code.matrix.T):
        raise ValueError(
            f"The columns {listing(columns, 4)} name other labels than the code's "
            f"({listing(code.labels)}), in another layout. Pass a code with the "
            "columns' labels, or a plain array to match by position."
        )
