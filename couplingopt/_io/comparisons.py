"""Long tables of predictions, whose rows each compare two labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._base.messages import option
from .._codes.dialects import find_pairs, lone_pair
from .cells import Row, is_number, name_key
from .identifiers import are_default_names, without_zero_decimals
from .messages import log, quote
from .predictions import check_range, read_scaled
from .roles import SIDES, usual_roles
from .table import Table

_PROBABILITIES = ("probability", "prob", "p", "pa", "proba", "pawins", "probawins", "r")
_LOG_ODDS = ("logit", "logits", "logodds")
_QUERIES = (
    *("queryid", "qid", "query", "questionid", "question", "promptid", "prompt"),
    *("by", "sampleid", "sample", "topic"),
)


def _usual(row: Row) -> dict[str, int]:
    keys = list(map(name_key, row))
    found = {role: j for role, j in usual_roles(keys).items() if role in SIDES}
    for role, names in (("probability", _PROBABILITIES + _LOG_ODDS), ("by", _QUERIES)):
        if places := [keys.index(name) for name in names if name in keys]:
            found[role] = places[0]
    return found


def names_comparisons(row: Row) -> bool:
    """Say whether a row names two sides and a probability."""
    return {*SIDES, "probability"} <= set(_usual(row)) and not any(map(is_number, row))


def is_long(table: Table) -> bool:
    """Say whether the columns show a row for each comparison."""
    usual = _usual(table.names)
    if not set(SIDES) <= set(usual):
        return False
    numeric = [table.names[j] for j, kind in enumerate(table.kinds) if kind == "number"]
    if any("/" in name for name in numeric) or find_pairs(dict(enumerate(numeric))):
        return False  # the sides only describe each sample
    wide = are_default_names(numeric) or any(map(lone_pair, numeric))
    named = table.kinds[usual["side_a"]] == "text"
    return names_comparisons(table.names) or (named and not wide)


def read_long(
    table: Table,
    *,
    side_a: str | None = None,
    side_b: str | None = None,
    probability: str | None = None,
    by: Sequence[str] = (),
    weights: str | None = None,
    drop: Sequence[str] = (),
    percent: bool = False,
    logits: bool = False,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the rows, and the file's title for each column that names a query.

    The other columns are a, b, probability and any weight.
    """
    dropped = table.find_all(drop)
    usual = {role: j for role, j in _usual(table.names).items() if j not in dropped}
    stated = {"side_a": side_a, "side_b": side_b, "probability": probability}
    roles = []
    for role, name in stated.items():
        if name is None and role not in usual:
            raise ValueError(
                f"name the column for {option(role)}: each row gives the "
                f"{option('probability')} that {option('side_a')} beats "
                f"{option('side_b')}. {table.describe()}"
            )
        roles.append(usual[role] if name is None else table.find(name))
    queries = table.find_all(by) or ([usual["by"]] if "by" in usual else [])
    weight = [table.find(weights)] if weights else []
    table.refuse_two_roles(used := [*roles, *queries, *weight])
    a, b, r = roles
    if table.keys[r] in _LOG_ODDS and not logits:
        raise ValueError(
            f"column {quote(table.title(r))} needs {option('logits', True)}."
        )

    read = read_scaled(table, [r], [a, b, *queries], percent, weight)
    if not len(read):
        raise ValueError("there are no comparisons below the header.")
    if not logits:
        check_range(read[:, :1], table, [r])
    names = {}
    for column in (a, b, *queries):
        texts = table.texts(column)
        absent = texts.map(lambda text: text in ("", *table.missing), bool)
        texts.refuse(absent, "the name is missing.")
        distinct = without_zero_decimals(np.array(texts.values, object))
        names[column] = distinct[texts.codes]
    table.refuse(names[a] == names[b], b, "a label is set against itself.")
    rows = pd.DataFrame({"a": names[a], "b": names[b], "probability": read[:, 0]})
    for column in weight:
        rows["weight"] = values = read[:, 1]
        wrong = ~(values >= 0) | np.isinf(values)
        table.refuse(wrong, column, "a weight must be a finite number, 0 or more.")
    rows = rows.assign(**{f"by{column}": names[column] for column in queries})

    table.report_unused([*used, *dropped])
    unread = set(range(len(table.names))) - {*used, *dropped}
    if queries:
        titles = " and ".join(quote(table.title(column)) for column in queries)
        log.info(f"Each value of {titles} is one query.")
    elif any(1 < len(set(table.head[j])) < len(table.head[j]) for j in unread):
        log.warning(
            "All the rows make one query. If a column names queries, pass "
            f"{option('by')}."
        )
    return rows, {f"by{column}": table.title(column) for column in queries}
