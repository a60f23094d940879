"""Labels, and the grammar of classifiers' names: ``a/b``, ``a+b/c`` and ``a/rest``."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from numbers import Integral
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.containers import decoded
from .._base.messages import listing, repeated, worded
from .structure import Sides, Structure, structure_of

if TYPE_CHECKING:
    import xarray as xr

Label: TypeAlias = Hashable
# The labels, or how many there are.
Labels: TypeAlias = int | Iterable[Label]

REST = "rest"
MOST_LABELS = 2**20


def as_labels(labels: Labels) -> tuple[Label, ...]:
    """Turn a count or a sequence into distinct builtin labels."""
    if isinstance(labels, Integral):
        labels = range(int(labels))
    if isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise ValueError(
            f"labels must be a count or an ordered sequence, not {labels!r}. "
            "Pass a list such as ['pear', 'apple', 'fig']."
        )
    if isinstance(labels, range):  # len() overflows on a long one
        too_many = bool(labels[MOST_LABELS:])
    else:
        too_many = isinstance(labels, Sized) and len(labels) > MOST_LABELS
    if too_many:
        raise ValueError(
            f"That is past the limit of {MOST_LABELS:,} labels for a code. For a "
            "sparse set of pairs, use couple_comparisons or BradleyTerry."
        )
    plain = tuple(labels) if isinstance(labels, range) else _plain_labels(labels)
    if len(plain) < 2:
        raise ValueError(f"A code needs at least two labels; got {len(plain)}.")
    return plain


def _plain_labels(labels: Iterable[Label]) -> tuple[Label, ...]:
    plain = tuple(
        label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
        for label in (np.asarray(labels) if hasattr(labels, "to_numpy") else labels)
    )
    for label in (label for label in plain if type(label) not in (str, int)):
        # pandas' NA is neither equal nor unequal to itself.
        if label is None or np.ndim(label) or str(label == label) != "True":  # type: ignore[arg-type]
            raise ValueError(f"A label must be text or a number, not {label!r}.")
    if twice := repeated(plain):
        raise ValueError(f"Labels must be distinct; repeated: {listing(twice)}.")
    return plain


def label_array(labels: Sequence[Label]) -> NDArray[np.generic]:
    """Return labels as an array, without turning numbers into text."""
    mixed = len({isinstance(label, str) for label in labels}) > 1
    return np.array(labels, dtype=object if mixed else None)


def label_coord(labels: Sequence[Label], dim: str = "label") -> "xr.Variable":
    """Return labels as a coordinate. A file holds a mix of types as text."""
    import xarray as xr

    from .._base.coordinates import written_as_text

    array = label_array(labels)
    return (written_as_text if array.dtype == object else xr.Variable)(dim, array)


def spellings(labels: Sequence[Label]) -> dict[str, int]:
    """Map each way to write a label to its position; 2 and 2.0 are one number."""
    known: dict[str, int] = {}
    for position, label in enumerate(labels):
        if isinstance(label, bytes):
            known[str(decoded(label))] = position
        elif isinstance(label, int | float) and float(label).is_integer():
            known |= {str(int(label)): position, str(float(label)): position}
    return known | {str(label): position for position, label in enumerate(labels)}


def spell(rows: Iterable[Sides], labels: Sequence[Label], rest: bool) -> list[str]:
    """Write out each row's sides. With ``rest``, all the other labels are that word."""
    texts = [str(label) for label in labels]
    others = len(labels) - 1 if rest and len(labels) > 2 else None

    def written(side: tuple[int, ...]) -> str:
        return texts[side[0]] if len(side) == 1 else "+".join(texts[j] for j in side)

    return [
        f"{written(plus)}/{REST if len(minus) == others else written(minus)}"
        for plus, minus in rows
    ]


def generate_names(rows: Iterable[Sides], labels: Sequence[Label]) -> tuple[str, ...]:
    """Name each row after its sides; a name that is taken gets a number."""
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    for stem in spell(rows, labels, rest=True):
        name = stem
        while name in names:
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem} ({copies[stem]})"
        names[name] = None
    return tuple(names)


def _split(name: object) -> list[list[str]]:
    halves = name.split("/") if isinstance(name, str) else []
    sides = [[label.strip() for label in half.split("+")] for half in halves]
    if len(sides) != 2 or not all(sides[0] + sides[1]):
        cure = worded(
            python="use Code.one_vs_one(labels) or Code(matrix, labels)",
            command="name a file with --code",
        )
        raise ValueError(
            f"The name {name!r} does not read 'a/b', 'a+b/c' or 'a/rest'. For labels "
            f"that contain '/' or '+', {cure}."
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
    labels = worded(python="Code.from_names(names, labels=[...])", command="--labels")
    raise ValueError(
        "In these names 'rest' can be a label or stand for all the other labels. "
        f"Say which with {labels}."
    )


def _sides(words: list[list[str]], column: Mapping[str, int], n_labels: int) -> Sides:
    plus, minus = ({column[word] for word in side if word in column} for side in words)
    if REST not in column:
        for side, own in zip(words, (plus, minus), strict=True):
            if REST in side:
                own |= set(range(n_labels)) - plus - minus
    if not plus or not minus or plus & minus:
        name = "/".join(map("+".join, words))
        raise ValueError(f"The name {name!r} needs different labels on its two sides.")
    return Sides(tuple(sorted(plus)), tuple(sorted(minus)))


def read_name(name: str, column: Mapping[str, int], n_labels: int) -> Sides | None:
    """Return the sides that a name spells with known labels, if it does."""
    try:
        words = _split(name)
        known = all(word in column or word == REST for word in words[0] + words[1])
        return _sides(words, column, n_labels) if known else None
    except ValueError:
        return None


def parse_names(
    names: Sequence[object], labels: tuple[Label, ...] | None
) -> tuple[Structure, tuple[Label, ...]]:
    """Return what names spell out, over these labels or those that they mention."""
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
    if not rows:
        raise ValueError("A code needs at least one classifier; there are no names.")
    sides = [_sides(row, column, len(labels)) for row in rows]
    return structure_of(sides, len(labels)), labels
