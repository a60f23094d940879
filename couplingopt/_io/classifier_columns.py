"""Which columns of a table hold predictions, and which classifier each is."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from .._base.messages import option, repeated
from .._codes.dialects import (
    Pair,
    against_rest,
    check_spelling,
    find_pairs,
    lone_pair,
    untupled,
)
from .._codes.names import REST
from .cells import is_fraction, is_missing, name_key, readings
from .form import Row
from .identifiers import is_identifier
from .layout import counts_up
from .messages import counted, listing, log, quote
from .table import Table

PERCENT = re.compile(r" ?(\((in )?%\)|\[%\]|%)$")
_NUMBERED = re.compile(r"(\D*)(\d+)")
_PLAIN_PAIR = re.compile(r"([^/+]+)/([^/+]+)")
_TRUTH_NAMES = {"y", "ytrue", "label", "truelabel", "class", "truth", "target", "fold"}


class Classifiers(NamedTuple):
    """The columns that hold predictions, with their names and pairs if known."""

    columns: list[int]
    names: list[str] | None
    pairs: list[Pair] | None = None


def names_pairs(row: Row) -> bool:
    """Say whether a row has names such as ``a/b``, as a header of pairs does."""
    slashed = sum(cell.count("/") == 1 and not is_missing(cell) for cell in row)
    return slashed > min(2, sum(map(bool, row)) / 2)


def expected_classifiers(
    table: Table, free: list[int], names: Sequence[str]
) -> Classifiers | None:
    """Find a known code's columns, even if R has rewritten their punctuation."""
    for key in (str, lambda name: re.sub(r"^X(?=\W|\d)", "", re.sub(r"\W", ".", name))):
        own = [key(table.names[column]) for column in free]
        wanted = [key(name) for name in names]
        if names and not repeated(wanted) and not set(repeated(own)) & set(wanted):
            place = dict(zip(own, free, strict=True))
            if all(name in place for name in wanted):
                return Classifiers([place[name] for name in wanted], list(names))
    return None


def find_classifiers(table: Table, free: list[int]) -> Classifiers:
    """Decide which columns hold predictions, from their names if those say so."""
    hard_votes = not any(is_fraction(cell) for head in table.head for cell in head)
    numeric = [j for j in free if _may_hold_predictions(table, j, hard_votes)]
    if not table.has_header:
        if not numeric:
            raise ValueError("no column holds numbers.")
        if numeric[0] == 0 and numeric[1:] and _numbers_the_rows(table):
            del numeric[0]
        elif numeric[0] == 0 and numeric[1:] and _might_number_the_rows(table):
            log.warning(
                "Column 1 is read as predictions. If it numbers the rows, pass "
                f"{option('index', 1)}."
            )
        # Whatever lies between predictions is one too, even if its cells are wrong.
        return Classifiers([j for j in free if numeric[0] <= j <= numeric[-1]], None)

    for column in numeric:
        if not table.names[column] and table.kinds[column] != "empty":
            raise ValueError(
                f"column {column + 1} holds numbers but has no name. Name it, or pass "
                f"{option('index', column + 1)} or {option('drop', [column + 1])}."
            )
    names = {j: PERCENT.sub("", table.names[j]) for j in free if table.names[j]}
    names = {j: untupled(name) for j, name in names.items()}
    numeric = [column for column in numeric if column in names]
    if twice := repeated(names[column] for column in numeric):
        first, second, *_ = (j + 1 for j in numeric if names[j] == twice[0])
        raise ValueError(
            f"columns {first} and {second} are both named {quote(twice[0])}. "
            "Remove or rename one."
        )
    found = _numbered(names, numeric) or _named_by_sides(names, numeric)
    if found is not None:
        return found
    filled = [j for j in numeric if table.kinds[j] != "empty" or not table.head[j]]
    if not filled:
        raise ValueError(f"no column holds numbers. {table.describe()}")
    if blank := [names[column] for column in sorted(set(numeric) - set(filled))]:
        log.warning(f"Ignored {listing(blank)}, empty in the first rows.")
    return Classifiers(filled, [names[column] for column in filled])


def _might_number_the_rows(table: Table) -> bool:
    """Say whether there are too few rows to tell their numbers from certainties."""
    first, *rest = table.head
    return first in (["0"], ["1"], ["0", "1"]) and all(
        is_fraction(cell) for column in rest for cell in column
    )


def _numbers_the_rows(table: Table) -> bool:
    """Say whether distinct whole numbers, not all 0 or 1, precede probabilities."""
    first, *rest = table.head
    cells = [cell for column in rest for cell in column]
    return (
        all(map(str.isdecimal, first))
        and len(set(first)) == len(first) > 1
        and not set(first) <= {"0", "1"}
        and (any(map(is_fraction, cells)) or len(first) > 2)
        and all(0 <= min(readings(cell).values(), default=0) <= 1 for cell in cells)
    )


def _may_hold_predictions(table: Table, column: int, hard_votes: bool) -> bool:
    if any(map(is_fraction, table.head[column])):
        return True
    if table.kinds[column] == "empty":
        return table.has_header
    is_corner = table.has_header and not table.names[column]
    if hard_votes and set(table.head[column]) <= {"0", "1"} and not is_corner:
        return True  # among hard votes, a column called x or y is a label
    is_truth = name_key(table.names[column]) in _TRUTH_NAMES
    return table.kinds[column] == "number" and not (
        is_truth or is_identifier(table, column)
    )


def _numbered(names: dict[int, str], numeric: list[int]) -> Classifiers | None:
    """Put columns such as V1, V2, V3 in the order of their numbers."""
    parts = {j: m for j, name in names.items() if (m := _NUMBERED.fullmatch(name))}
    columns = sorted(parts, key=lambda column: int(parts[column][2]))
    one_stem = len({match[1] for match in parts.values()}) == 1
    if (
        one_stem
        and counts_up(parts[j][2] for j in columns)
        and set(numeric) <= {*parts}
    ):
        while numeric and columns[0] not in numeric:
            del columns[0]  # V1 may hold the row names
        return Classifiers(columns, [names[column] for column in columns])
    return None


def _named_by_sides(names: dict[int, str], numeric: list[int]) -> Classifiers | None:
    """Find the columns whose names say who is against whom."""
    pairs = find_pairs(names)
    if len(numeric) == 1 and not pairs and (pair := lone_pair(names[numeric[0]])):
        pairs = {numeric[0]: pair}
    spelt = {column: f"{left}/{right}" for column, (left, right) in pairs.items()}
    for column in (column for column in numeric if column not in pairs):
        if "/" in names[column]:
            spelt[column] = re.sub(" ?/ ?", "/", names[column])
        elif label := against_rest(names[column]):
            spelt[column] = f"{label}/{REST}"
    if not pairs and (not spelt or 2 * len(spelt) < len(numeric)):
        return None

    labels = {label for name in spelt.values() for label in re.split("[/+]", name)}
    for column in (column for column in names if column not in spelt):
        words = set(re.split(r"[\W_]+", names[column]))
        if "/" in names[column] and set(re.split("[/+]", names[column])) & labels:
            spelt[column] = names[column]  # reading it will name its first bad cell
        elif column in numeric and len(words) > 1 and words <= labels:
            raise ValueError(
                f"column {quote(names[column])} names labels, but not as "
                f"{quote(next(iter(spelt.values())))} does. Rename it, or pass "
                f"{option('drop', [column + 1])}."
            )
    columns = sorted(spelt)
    if len(pairs) < len(spelt):  # too few pairs to have been found by their pattern
        sides = {j: _PLAIN_PAIR.fullmatch(name) for j, name in spelt.items()}
        pairs = {
            j: (m[1], m[2]) for j, m in sides.items() if m and REST not in m.groups()
        }
    for column, (left, right) in pairs.items():
        if left == right:
            raise ValueError(
                f"column {quote(names[column])} sets a label against itself. Rename "
                f"it, or pass {option('drop', [column + 1])}."
            )
    found = Classifiers(columns, [spelt[column] for column in columns])
    if len(pairs) < len(spelt):
        return found
    check_spelling(pairs)
    _warn_of_absent_pairs(list(pairs.values()))
    return found._replace(pairs=[pairs[column] for column in columns])


def _warn_of_absent_pairs(pairs: list[Pair]) -> None:
    labels = list(dict.fromkeys(label for pair in pairs for label in pair))
    present = set(map(frozenset, pairs))
    if n_absent := len(labels) * (len(labels) - 1) // 2 - len(present):
        absent = (p for p in combinations(labels, 2) if frozenset(p) not in present)
        example = "/".join(next(absent))
        log.warning(
            f"The labels are {listing(labels)}. No column holds "
            f"{counted(n_absent, 'pair')} of them, such as {quote(example)}."
        )
