"""Labels, and classifiers' names such as ``a/b``, ``a+b/c`` and ``a/rest``."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.messages import listing, repeated

REST = "rest"


def as_labels(labels: int | Iterable[Any]) -> tuple[Any, ...]:
    """Turn a count or a sequence into distinct builtin labels."""
    if isinstance(labels, Integral):
        labels = range(int(labels))
    if isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise ValueError(
            f"labels must be a count or an ordered sequence, not {labels!r}. "
            "Pass a list such as ['pear', 'apple', 'fig']."
        )
    plain = tuple(
        label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
        for label in (labels.to_numpy() if hasattr(labels, "to_numpy") else labels)
    )
    for label in plain:
        if label is None or np.ndim(label) or label != label:
            raise ValueError(f"A label must be text or a number, not {label!r}.")
    if len(plain) < 2:
        raise ValueError(f"A code needs at least two labels; got {len(plain)}.")
    if twice := repeated(plain):
        raise ValueError(f"Labels must be distinct; repeated: {listing(twice)}.")
    return plain


def label_array(labels: Sequence[Any]) -> NDArray[Any]:
    """Return labels as an array, without turning numbers into text."""
    mixed = len({isinstance(label, str) for label in labels}) > 1
    return np.array(labels, dtype=object if mixed else None)


def spellings(labels: Sequence[Any]) -> dict[str, int]:
    """Map each way to write a label to its position; 2 and 2.0 are one number."""
    known: dict[str, int] = {}
    for position, label in enumerate(labels):
        if isinstance(label, int | float) and float(label).is_integer():
            known |= {str(int(label)): position, str(float(label)): position}
    return known | {str(label): position for position, label in enumerate(labels)}


def side_name(side: NDArray[np.bool_], labels: Sequence[Any]) -> str:
    """Join the labels on one side of a row."""
    return "+".join(str(labels[column]) for column in np.flatnonzero(side).tolist())


def generate_names(matrix: NDArray[np.int8], labels: Sequence[Any]) -> tuple[str, ...]:
    """Name each row after its sides; a name that is taken gets a number."""
    names: dict[str, None] = {}
    for row in matrix:
        against_all = len(labels) > 2 and np.sum(row < 0) == len(labels) - 1
        second = REST if against_all else side_name(row < 0, labels)
        name = stem = f"{side_name(row > 0, labels)}/{second}"
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem} ({copy})"
        names[name] = None
    return tuple(names)


def _split(name: Any) -> list[list[str]]:
    halves = name.split("/") if isinstance(name, str) else []
    sides = [[label.strip() for label in half.split("+")] for half in halves]
    if len(sides) != 2 or not all(sides[0] + sides[1]):
        raise ValueError(
            f"The name {name!r} does not read 'a/b', 'a+b/c' or 'a/rest'. For labels "
            "that contain '/' or '+', use Code.one_vs_one(labels) or "
            "Code(matrix, labels)."
        )
    if twice := repeated(sides[0] + sides[1]):
        raise ValueError(f"The name {name!r} has the label {twice[0]!r} twice.")
    return sides


def _rest_is_label(rows: list[list[list[str]]], found: list[str]) -> bool:
    """Tell a label called 'rest', as in walk, run and rest, from the keyword."""
    if any(REST in side and len(side) > 1 for row in rows for side in row):
        return True
    pairs = {frozenset(first + second) for first, second in rows}
    every_pair = len(rows) == len(pairs) == len(found) * (len(found) - 1) // 2
    if REST not in found or not every_pair or any(len(pair) > 2 for pair in pairs):
        return False
    # Among three labels or fewer the keyword would only repeat a classifier.
    if len(found) <= 3 or any(first == [REST] for first, _ in rows):
        return True
    raise ValueError(
        "In these names 'rest' can be a label or stand for all the other labels. "
        "Say which with Code.from_names(names, labels=[...])."
    )


def parse_names(
    names: Sequence[str], labels: tuple[Any, ...] | None
) -> tuple[NDArray[np.int8], tuple[Any, ...]]:
    """Return the matrix and the labels that names spell out."""
    rows = [_split(name) for name in names]
    found = list(dict.fromkeys(label for row in rows for s in row for label in s))
    if labels is None:
        keep_rest = _rest_is_label(rows, found)
        labels = as_labels([label for label in found if keep_rest or label != REST])
    column = spellings(labels)
    if unknown := [label for label in found if label not in column and label != REST]:
        raise ValueError(
            f"The names mention {listing(unknown)}, but the labels are "
            f"{listing(labels)}. Correct the names, or add those labels."
        )
    matrix = np.zeros((len(rows), len(labels)), dtype=np.int8)
    for entries, row in zip(matrix, rows, strict=True):
        for sign, side in zip((1, -1), row, strict=True):
            entries[[column[label] for label in side if label in column]] = sign
        for sign, side in zip((1, -1), row, strict=True):
            if REST in side and REST not in column:
                entries[entries == 0] = sign
    return matrix, labels
