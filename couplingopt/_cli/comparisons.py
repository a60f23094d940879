"""``couplingopt couple`` on a long table, whose rows each compare two labels."""

from argparse import Namespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .._base.messages import option
from .._codes.dialects import find_pairs, lone_pair
from .._io.cells import is_number, name_key
from .._io.form import Row
from .._io.identifiers import are_default_names, without_zero_decimals
from .._io.messages import log, quote
from .._io.predictions import check_range, read_scaled
from .._io.roles import SIDES, usual_roles
from .._io.table import Table
from .output import Column

_PROBABILITIES = ("probability", "prob", "p", "pa", "proba", "pawins", "probawins", "r")
_LOG_ODDS = ("logit", "logits", "logodds")
_QUERIES = (
    *("queryid", "qid", "query", "questionid", "question", "promptid", "prompt"),
    *("by", "sampleid", "sample", "topic"),
)
_WIDE_FLAGS = ("code", "code_rows", "labels", "index", "average")


class LongTable(NamedTuple):
    """The rows, and the file's title for each of their columns that names a query."""

    rows: pd.DataFrame
    by: dict[str, str]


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


def is_long(table: Table, arguments: Namespace) -> bool:
    """Say whether the flags, or else the columns, show a row for each comparison."""
    if arguments.side_a or arguments.side_b or arguments.probability or arguments.by:
        return True
    usual = _usual(table.names)
    if arguments.code is not None or not set(SIDES) <= set(usual):
        return False
    numeric = [
        name
        for name, kind in zip(table.names, table.kinds, strict=True)
        if kind == "number"
    ]
    if any("/" in name for name in numeric) or find_pairs(dict(enumerate(numeric))):
        return False  # the sides only describe each sample
    wide = are_default_names(numeric) or any(map(lone_pair, numeric))
    named = table.kinds[usual["side_a"]] == "text"
    return names_comparisons(table.names) or (named and not wide)


def read_long(table: Table, arguments: Namespace) -> LongTable:
    """Return the columns a, b, probability, any weight, and those of the query."""
    for flag in (flag for flag in _WIDE_FLAGS if getattr(arguments, flag)):
        raise ValueError(f"{option(flag)} does not go with a row for each comparison.")
    if arguments.verify:
        raise ValueError(
            "--verify needs a column for each classifier. To check a long table, "
            "compare the result with that of --solver cvxpy."
        )
    dropped = table.find_all(arguments.drop)
    usual = {role: j for role, j in _usual(table.names).items() if j not in dropped}
    roles = {}
    for role in (*SIDES, "probability"):
        if (name := getattr(arguments, role)) is None and role not in usual:
            raise ValueError(
                f"name the column for {option(role)}: each row gives the --probability "
                f"that --side-a beats --side-b. {table.describe()}"
            )
        roles[role] = usual[role] if name is None else table.find(name)
    by = table.find_all(arguments.by) or ([usual["by"]] if "by" in usual else [])
    weight = [table.find(arguments.weights)] if arguments.weights else []
    used = [*roles.values(), *by, *weight]
    if len(set(used)) < len(used):
        twice = max(used, key=used.count)
        raise ValueError(f"column {quote(table.title(twice))} is given two roles.")
    a, b, probability = roles.values()
    if name_key(table.names[probability]) in _LOG_ODDS and not arguments.logits:
        raise ValueError(f"column {quote(table.title(probability))} needs --logits.")

    read = read_scaled(table, [probability], [a, b, *by], arguments.percent, weight)
    if not len(read.numbers):
        raise ValueError("there are no comparisons below the header.")
    if not arguments.logits:
        check_range(read.numbers[:, :1], table, [probability])
    names = {}
    for column in (a, b, *by):
        texts = table.texts(read, column)
        absent = texts.map(lambda text: text in ("", *arguments.missing), bool)
        texts.refuse(absent, "the name is missing.")
        names[column] = without_zero_decimals(np.array(texts.values, object))[
            texts.codes
        ]
    table.refuse(names[a] == names[b], b, "a label is set against itself.")
    rows = pd.DataFrame(
        {"a": names[a], "b": names[b], "probability": read.numbers[:, 0]}
    )
    for column in weight:
        rows["weight"] = values = read.numbers[:, 1]
        wrong = ~(values >= 0) | np.isinf(values)
        table.refuse(wrong, column, "a weight must be a finite number, 0 or more.")
    rows = rows.assign(**{f"by{column}": names[column] for column in by})

    table.report_unused([*used, *dropped])
    unread = set(range(len(table.names))) - {*used, *dropped}
    if by:
        titles = " and ".join(quote(table.title(column)) for column in by)
        log.info(f"Each value of {titles} is one query.")
    elif any(1 < len(set(table.head[j])) < len(table.head[j]) for j in unread):
        log.warning(
            "All the rows make one query. If a column names queries, pass --by."
        )
    return LongTable(rows, {f"by{column}": table.title(column) for column in by})


def long_columns(
    result: xr.Dataset, table: LongTable
) -> tuple[list[Column], np.ndarray]:
    """Return a row for each label of each query, best first, and each row's query."""
    is_label = np.arange(result.sizes["slot"]) < result["n_labels"].values[:, None]
    query, slot = np.nonzero(is_label)
    firsts = table.rows[list(table.by)].drop_duplicates()
    columns = [
        Column(title, firsts[name].to_numpy(object)[query])
        for name, title in table.by.items()
    ]
    for name in ("label", "probability", "log_probability"):
        columns.append(Column(name, result[name].values[query, slot]))
    return columns, query
