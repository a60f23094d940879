"""Reading a pseudocount: one number, or one for each label."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real

import numpy as np

from ..._base.arrays import Floats
from ..._base.messages import listing, option_name, repeated

Pseudocount = float | Sequence[float] | Mapping[Hashable, float]

_MOST_SHOWN = 12


def checked_pseudocount(given: object) -> Pseudocount:
    """Return a float, a tuple or a new dict, or refuse."""
    if getattr(given, "ndim", None) == 1 and getattr(given, "indexes", None):
        given = given.to_series()  # type: ignore[attr-defined]
    if hasattr(given, "items"):  # a mapping or a Series
        items = [(_plain(label), count) for label, count in given.items()]
        if twice := repeated(label for label, _ in items):
            raise ValueError(f"pseudocount names {listing(twice)} more than once.")
        return {label: _count(count) for label, count in items}
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | set):
        counts = np.asarray(given, dtype=object).tolist()
        return (
            tuple(map(_count, counts)) if isinstance(counts, list) else _count(counts)
        )
    return _count(given)


def _plain(label: Hashable) -> Hashable:
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label


def _count(value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(
            f"{option_name('pseudocount')} must be finite and at least 0, "
            f"not {value!r}."
        )
    return float(value)


def counts_by_label(pseudocount: Pseudocount, labels: Sequence[Hashable]) -> Floats:
    """Return the (K,) pseudocounts in the order of the labels."""
    if isinstance(pseudocount, Mapping):
        known = set(labels)
        if unknown := [label for label in pseudocount if label not in known]:
            raise ValueError(
                f"pseudocount names unknown labels: {listing(unknown)}. The labels are "
                f"{listing(labels)}."
            )
        if missing := [label for label in labels if label not in pseudocount]:
            raise ValueError(
                f"pseudocount has no value for {listing(missing)}. Give one for every "
                "label; 0 is allowed."
            )
        return np.array([pseudocount[label] for label in labels])
    if isinstance(pseudocount, Sequence) and len(pseudocount) != len(labels):
        raise ValueError(
            f"pseudocount has {len(pseudocount)} values, but there are {len(labels)} "
            f"labels: {listing(labels)}. Give one for each, or one number for all."
        )
    return np.full(len(labels), pseudocount)


def describe(counts: Floats) -> str:
    """Write the pseudocounts for a rule's name."""
    if (counts == counts[0]).all():
        return str(float(counts[0]))
    if len(counts) > _MOST_SHOWN:
        return f"{counts.min():g} to {counts.max():g}"
    return f"({', '.join(f'{count:g}' for count in counts)})"
