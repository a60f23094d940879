"""Matching the columns of predictions to the classifiers of a code."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Indices, Mask, Numbers
from .._base.messages import listing, repeated, worded
from .code import FIXED_KINDS, Code, transpose_advice
from .dialects import (
    Pair,
    against_rest,
    check_spelling,
    find_pairs,
    known_pairs,
    untupled,
)
from .names import REST, Label, parse_names, read_name, spell, spellings
from .structure import Sides, Structure, every_pair

Columns = Sequence[Label]

_SERIAL = re.compile(r"\D*\d+")


class _Place(NamedTuple):
    """The classifier that a column holds, and whether it is the other way round."""

    row: int
    flipped: bool


@dataclass(frozen=True)
class Match:
    """Where each classifier's column is, and whether it is the other way round."""

    code: Code
    columns: Columns | None
    order: Indices
    flipped: Mask
    by_name: bool = True

    @property
    def is_reordered(self) -> bool:
        """Whether the columns are in another order than the classifiers."""
        return self.by_name and bool((self.order != np.arange(len(self.order))).any())

    @cached_property
    def column_code(self) -> Code:
        """The code with its rows arranged as the columns are, which spares a copy."""
        if not self.is_reordered and not self.flipped.any():
            return self.code
        rows, labels = np.argsort(self.order), self.code.labels
        names = [str(column) for column in self.columns or ()]
        if self.code.is_pairwise:
            pairs = self.code._structure.pairs
            pairs = np.where(self.flipped, pairs[::-1], pairs)
            return Code._of_pairs(pairs[:, rows], labels, names)
        signs = np.where(self.flipped, -1, 1).astype(np.int8)[:, None]
        return Code((self.code.matrix * signs)[rows], labels, names)

    def in_code_order(self, scores: Numbers) -> Floats:
        """Return scores (..., M) in the order and the direction of the classifiers."""
        ordered = scores[..., self.order] if self.is_reordered else scores
        ordered = np.asarray(ordered, dtype=float)
        if not self.flipped.any():
            return ordered
        return np.where(self.flipped, -ordered, ordered)


def resolve_code(code: Code | str, columns: Columns | None, n_columns: int) -> Code:
    """Return the Code that ``code`` means for these columns."""
    if isinstance(code, Code):
        return code
    if not isinstance(code, str) or code not in FIXED_KINDS:
        raise ValueError(
            f"code must be a Code, 'ovo', 'ovr' or 'exhaustive', not {code!r}. Wrap "
            "a matrix as Code(matrix), or names as Code.from_names(names)."
        )
    if columns is None or set(columns) == set(range(n_columns)):
        return _default_code(code, n_columns)
    names = [column for column in columns if isinstance(column, str)]
    if len(names) < n_columns or not any("/" in name for name in names):
        if code == "ovr":
            return Code.one_vs_rest(columns)
        if code != "ovo" or not (pairs := _dialect_pairs(tuple(columns))):
            return _default_code(code, n_columns)
        named = code_of_pairs(pairs, names)
        if _position_says_the_same(named):
            return _default_code(code, n_columns)
    elif code == "ovr" and not any(name.endswith(f"/{REST}") for name in names):
        if all(name.count("/") == 1 for name in names):
            return _named_code(code, names)
        return Code.one_vs_rest(names)  # they are labels, such as 'n/a'
    elif code == "ovr" and all(name.endswith(f"/{REST}") for name in names):
        named = Code.one_vs_rest([name.removesuffix(f"/{REST}") for name in names])
    else:
        named = _named_code(code, names)
    numbers = [str(number) for number in range(named.n_labels)]
    if set(named.labels) != set(numbers):
        return named
    order = [named.labels.index(number) for number in numbers]
    return Code(named.matrix[:, order], names=named.names)


def _position_says_the_same(named: Code) -> bool:
    """Tell whether these are all the pairs in order, with any numbers ascending."""
    numbers = [int(text) for text in map(str, named.labels) if text.isdecimal()]
    in_order = len(numbers) < named.n_labels or numbers == sorted(numbers)
    return in_order and np.array_equal(
        named._structure.pairs, every_pair(named.n_labels)
    )


def code_of_pairs(
    pairs: Sequence[tuple[Label, Label]], names: Sequence[str] | None = None
) -> Code:
    """Return the code of these pairs, with its labels in order of appearance."""
    place: dict[Label, int] = {}
    ends = [place.setdefault(label, len(place)) for pair in pairs for label in pair]
    return Code._of_pairs(np.reshape(ends, (-1, 2)).T, list(place), names)


@lru_cache(maxsize=8)
def _dialect_pairs(columns: tuple[Label, ...]) -> list[Pair]:
    """Return the pairs that the columns name in any dialect; [] unless all do."""
    if not all(isinstance(column, str) for column in columns):
        return []
    found = find_pairs(dict(enumerate(map(untupled, map(str, columns)))), whole=True)
    return [found[column] for column in sorted(found)]


def _named_code(kind: str, columns: Sequence[str]) -> Code:
    try:
        named = Code.from_names(columns)
    except ValueError:
        if kind != "ovo" or not _dialect_pairs(tuple(columns)):
            raise
        named = None
    if named is None or (kind == "ovo" and not named.is_pairwise):
        # The labels themselves hold a '/' or a '+', or one of them is 'rest'.
        pairs = _dialect_pairs(tuple(columns))
        named = code_of_pairs(pairs, columns) if pairs else Code.from_names(columns)
    if kind == "ovo" and named.is_pairwise and not named.is_one_vs_one:
        ends = np.array(named.labels)[named._structure.pairs.T].tolist()
        check_spelling(dict(enumerate(map(tuple, ends))))
    fits = {
        "ovo": named.is_pairwise,
        "ovr": named.is_one_vs_rest,
        "exhaustive": named.is_full,
    }
    if not fits[kind]:
        code = worded(python="code=Code.from_names(columns)", command="no --code")
        raise ValueError(
            f"The columns {listing(columns, 4)} do not describe a {kind!r} code. Pass "
            f"{code} to use the code that they spell out."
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
        cure = worded(
            python="Put the classifiers on the last axis, or pass a Code; "
            "pairs_from_matrix reads a K × K table.",
            command="Check --code, or --drop some.",
        )
        raise ValueError(
            f"The {kind!r} code has {counts}, ... classifiers, but the predictions "
            f"have {n_columns} columns. {cure}"
        )
    return FIXED_KINDS[kind](n_labels)


def match_columns(code: Code, columns: Columns | None, n_columns: int) -> Match:
    """Match columns by name where they carry the code's names, else by position."""
    n_rows = code.n_classifiers
    in_place = np.arange(n_rows), np.zeros(n_rows, dtype=bool)
    if columns is not None and tuple(columns) == code.names:
        return Match(code, columns, *in_place)
    found = [] if columns is None else _recognise(code, columns)
    if columns is not None and any(found):
        return _match_recognised(code, columns, found)
    if n_columns != n_rows:
        advice = transpose_advice() if n_columns == code.n_labels else ""
        raise ValueError(
            f"The code has {n_rows} classifiers, but there are {n_columns} columns. "
            f"Give one column per classifier, on the last axis. {advice}".strip()
        )
    if columns is not None:
        _refuse_other_layout(code, columns)
    return Match(code, columns, *in_place, by_name=False)


def _recognise(code: Code, columns: Columns) -> list[_Place | None]:
    """Find each column's row and direction, from its name or what the name says."""
    rows, column_of = code._structure.rows(), spellings(code.labels)
    both_ways = [Sides(minus, plus) for plus, minus in rows] + rows
    places = [_Place(row, back) for back in (True, False) for row in range(len(rows))]
    by_sides = dict(zip(both_ways, places, strict=True))
    # Spelled out whole, so that labels may themselves contain '/' or '+'.
    spelled = spell(both_ways, code.labels, rest=False)
    known = dict(zip(spelled, places, strict=True))
    for unclear in repeated(spelled):
        del known[unclear]
    known |= _lone_label_columns(code, columns)
    known |= {name: _Place(row, False) for row, name in enumerate(code.names)}

    def recognise(name: str) -> _Place | None:
        if name in known:
            return known[name]
        sides = read_name(name, column_of, code.n_labels)
        return by_sides.get(sides) if sides else None

    names = [str(column) for column in columns]
    found = [recognise(name) for name in names]
    if any(found) or not all(isinstance(column, str) for column in columns):
        return found
    names = [untupled(name) for name in names]
    if code.is_pairwise and (pairs := known_pairs(names, column_of)):
        sides = (Sides((column_of[a],), (column_of[b],)) for a, b in pairs)
        paired = [by_sides.get(pair) for pair in sides]
        # A name such as svm10 is a serial number, unless all the others bear it out.
        if (all(paired) and len(names) > 1) or not all(map(_SERIAL.fullmatch, names)):
            return paired
    lone = [against_rest(name) for name in names]
    return [
        recognise(name if label is None else f"{label}/{REST}")
        for name, label in zip(names, lone, strict=True)
    ]


def _lone_label_columns(code: Code, columns: Columns) -> dict[str, _Place]:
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
        name: _Place(rows[label], not structure.lone_is_positive[rows[label]])
        for name, label in known.items()
        if not positions
    }


def _match_recognised(
    code: Code, columns: Columns, found: list[_Place | None]
) -> Match:
    rows = [place.row for place in found if place]
    absent = sorted(set(range(code.n_classifiers)) - set(rows))
    faults: dict[str, Columns] = {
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
    flipped = np.array([place.flipped for place in found if place])
    return Match(code, columns, order, flipped[order])


def _refuse_other_layout(code: Code, columns: Columns) -> None:
    """Refuse names, over other labels, unless they show that position is right."""
    named: Structure | None
    if all("/" in str(column) for column in columns):
        try:
            named = parse_names(columns, None)[0]
        except ValueError:
            named = None
    elif code.is_pairwise and (pairs := _dialect_pairs(tuple(columns))):
        named = code_of_pairs(pairs)._structure
    else:
        return
    if named is None or _codewords(named) != _codewords(code._structure):
        cure = worded(
            python="Pass a code with the columns' labels, or a plain array to match by "
            "position.",
            command="Use the same labels in every file.",
        )
        raise ValueError(
            f"The columns {listing(columns, 4)} name other labels than the code's "
            f"({listing(code.labels)}), in another layout. {cure}"
        )


def _codewords(structure: Structure) -> list[bytes]:
    return sorted(word.tobytes() for word in structure.matrix.T)
