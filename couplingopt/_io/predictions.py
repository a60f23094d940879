"""Files of predictions: which cells hold them, and which labels each compares.

A wide table has a column for each classifier, and a long one a row for each comparison.
"""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .._base.arguments import outside_unit_interval
from .._base.arrays import Floats
from .._base.messages import option, repeated
from .._codes.columns import code_of_pairs
from .._codes.dialects import (
    Pair,
    against_rest,
    check_spelling,
    find_pairs,
    lone_pair,
    untupled,
)
from .._codes.names import REST
from .._coupling.labelled import PAIR_COORDS
from .._coupling.pairs import pairs_from_matrix
from .cells import (
    Row,
    cleaned,
    counts_up,
    is_fraction,
    is_missing,
    is_number,
    name_key,
    readings,
)
from .formats import open_table
from .identifiers import (
    are_default_names,
    as_in_r,
    as_row_names,
    find_row_names,
    has_id_name,
    places_of,
    read_names,
)
from .messages import advice, counted, listing, log, quote
from .roles import SIDES, usual_roles
from .source import FileOptions, Source
from .table import Table

_PERCENT = re.compile(r" ?(\((in )?%\)|\[%\]|%)$")
_NUMBERED = re.compile(r"(\D*)(\d+)")
_PLAIN_PAIR = re.compile(r"([^/+]+)/([^/+]+)")
_TRUTH_NAMES = {"y", "ytrue", "label", "truelabel", "class", "truth", "target", "fold"}

# The usual names of a long table's columns, the likeliest first.
_PROBABILITIES = ("probability", "prob", "p", "pa", "proba", "pawins", "probawins", "r")
_LOG_ODDS = ("logit", "logits", "logodds")
_QUERIES = (
    *("queryid", "qid", "query", "questionid", "question", "promptid", "prompt"),
    *("by", "sampleid", "sample", "topic"),
)


class _ClassifierColumns(NamedTuple):
    """The columns that hold predictions, with their names and pairs if known."""

    columns: list[int]
    names: list[str] | None
    pairs: list[Pair] | None = None


def read_predictions(
    path: Source,
    *,
    index: str | None = None,
    drop: Sequence[str] = (),
    percent: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    missing: Sequence[str] = (),
    progress: bool = False,
) -> xr.DataArray:
    r"""Read predictions or scores: a row per sample and a column per classifier.

    The file may be delimited text or JSON, compressed or not, Parquet or an .xlsx
    workbook, as R, MATLAB, pandas and spreadsheets save them. Its form is worked out
    from its content; the arguments from ``sheet`` on state it where that is ambiguous.
    Names such as R's ``pear.apple`` become ``pear/apple``. Notes on what was skipped go
    to the logger ``"couplingopt"``.

    Parameters
    ----------
    path : str, path or open file
        ``"-"`` is standard input.
    index : str, optional
        The column of row names, by name or by position from 1.
    drop : sequence of str, optional
        Columns to leave out.
    percent : bool, default False
        Whether the numbers are percentages without a % sign.
    sheet : str, optional
        The name of a workbook's sheet.
    encoding : str, optional
        Needed only for text that is not Unicode or Windows-1252.
    delimiter : str, optional
        One character, ``"tab"`` or ``"space"``.
    decimal : {".", ","}, optional
        Needed only where nothing in the file shows what ``1,234`` means.
    header : bool, optional
        Whether a row names the columns.
    missing : sequence of str, optional
        Cells to read as missing, beside empty ones, ``NA`` and the like.
    progress : bool, default False
        Whether a slow read shows its progress on standard error.

    Returns
    -------
    xarray.DataArray
        With dimensions ``sample`` and ``classifier``, and the file's row names and
        column names, where it has them, as their coordinates.

    Raises
    ------
    ValueError
        If the file is wrong or ambiguous. The message names the cell, counting rows as
        a spreadsheet does.

    Examples
    --------
    >>> import couplingopt as co
    >>> import io
    >>> file = io.StringIO("id;pear.apple;pear.fig;apple.fig\nfirst;0,9;40%;NA")
    >>> co.read_predictions(file).sel(sample="first").to_series().to_dict()
    {'pear/apple': 0.9, 'pear/fig': 0.4, 'apple/fig': nan}
    """
    options = FileOptions(
        sheet, encoding, delimiter, decimal, header, missing, progress
    )
    with open_table(path, options, names_pairs) as table:
        return read_wide(table, index=index, drop=drop, percent=percent)


def read_wide(
    table: Table,
    *,
    index: str | None = None,
    drop: Sequence[str] = (),
    percent: bool = False,
    expected: Sequence[str] = (),
    probabilities: bool = False,
    may_be_square: bool = True,
    average: bool = False,
) -> xr.DataArray:
    """Read a wide table, and if it must hold probabilities, name a cell that is not.

    ``expected`` holds the names of a code that is already known. ``average`` says
    that the table is square, and that its two triangles may disagree.
    """
    row_names = None if index is None else table.find(index)
    left_out = {row_names, *table.find_all(drop)}
    free = [j for j in range(len(table.names)) if j not in left_out]
    data = [column for column in free if column not in table.index]
    if places := places_of(expected, [table.names[j] for j in data], as_in_r):
        found = _ClassifierColumns([data[place] for place in places], list(expected))
    else:
        found = _find_columns(table, data)
    if row_names is None:
        row_names = find_row_names(table, sorted(set(free) - set(found.columns)))
    texts = [] if row_names is None else [row_names]
    values = _read_scaled(table, found.columns, texts, percent)
    table.report_unused([*found.columns, *texts])
    cells = None if row_names is None else table.cells(row_names)
    samples = None if cells is None else as_row_names(table, cells)
    if probabilities:
        _check_range(values, table, found, samples)

    if may_be_square and not found.pairs and len(values) == values.shape[1] > 1:
        down = None if cells is None else cleaned(cells.combine_chunks()).to_pylist()
        if (square := _as_square(values, down, found.names, average)) is not None:
            log.info("The file is read as one sample's square table of pairs.")
            return pairs_from_matrix(square, average=average).expand_dims("sample")
    if average:
        raise ValueError(f"{option('average', True)} is for a square table of pairs.")
    if (gaps := np.isnan(values)).any():
        row, place = divmod(int(gaps.argmax()), len(found.columns))
        log.info(
            f"Found {counted(int(gaps.sum()), 'missing value')}, where a "
            f"classifier abstains; the first is in "
            f"{table.where(row, found.columns[place])}."
        )
    coords = _classifier_coords(found)
    if samples is not None:
        _refuse_transposed(samples, found)
        coords["sample"] = ("sample", samples, {"long_name": table.names[texts[0]]})
    predictions = xr.DataArray(values, coords, ("sample", "classifier"), "prediction")
    predictions.encoding["columns"] = found.columns  # their places in the file
    return predictions


def _read_scaled(
    table: Table,
    columns: list[int],
    texts: list[int],
    stated: bool,
    others: Sequence[int] = (),
) -> Floats:
    """Read columns as fractions if they are ``stated`` or headed to be percentages.

    ``others`` are further columns of numbers, which are left as they are.
    """
    in_percent = {j for j in columns if stated or _PERCENT.search(table.names[j])}
    values = table.read([*columns, *others], texts, percent=in_percent)
    if not in_percent:
        return values
    places = [place for place, column in enumerate(columns) if column in in_percent]
    signed = any("%" in cell for column in in_percent for cell in table.head[column])
    # A spreadsheet shows 90% for the 0.9 that it stores.
    if len(values) and not signed and not any((values[:, j] > 1).any() for j in places):
        if not stated:
            log.warning(
                "The header says %, but no number is above 1, so they are read as "
                "fractions. "
                + advice(f"If they are percentages, pass {option('percent', True)}.")
            )
            return values
        log.warning("No number is above 1%. Are they fractions already?")
    for place in places:
        values[:, place] /= 100
    return values


def _classifier_coords(found: _ClassifierColumns) -> dict[str, object]:
    if found.names is None:
        return {}
    labels = list(dict.fromkeys(label for pair in found.pairs or () for label in pair))
    unclear = REST in labels or any("/" in label or "+" in label for label in labels)
    if not found.pairs or not unclear:
        return {"classifier": found.names}
    # These names cannot be parsed again, so the labels travel beside them.
    sides = zip(PAIR_COORDS, zip(*found.pairs, strict=True), strict=True)
    coords = {name: ("classifier", list(side)) for name, side in sides}
    return {"classifier": list(code_of_pairs(found.pairs).names), **coords}


def _check_range(
    values: Floats,
    table: Table,
    found: _ClassifierColumns,
    samples: pd.Index | None = None,
) -> None:
    """Refuse a number that is no probability."""
    outside = outside_unit_interval(values)
    if not outside.any():
        return
    cure = (
        f"Pass {option('logits', True)} for log-odds, or {option('percent', True)} for "
        "percentages."
    )
    wrong = np.flatnonzero(outside.any(axis=0))
    fractional = np.count_nonzero(abs(np.modf(values)[0]) > 0, axis=0)
    like_names = not (fractional[wrong].any() or (values[:, wrong] < 0).any())
    if like_names and fractional.any() and not found.pairs:
        names = option("drop", [found.columns[place] + 1 for place in wrong])
        cure = (
            f"Whole numbers may be names: leave them out with {names}. Or, if each row "
            f"compares two of them, name {option('side_a')} and {option('side_b')}."
        )
    row, place = divmod(int(outside.argmax()), len(found.columns))
    sample = "" if samples is None else f" (sample {quote(samples[row])})"
    raise ValueError(
        f"{table.where(row, found.columns[place])}{sample}: {values[row, place]:.8g} "
        f"is not a probability. {cure}"
    )


def _as_square(
    values: Floats,
    samples: list[str] | None,
    names: list[str] | None,
    stated: bool,
) -> pd.DataFrame | None:
    """Return a table of r_ij, if the names or else the numbers show that it is one."""
    labels = None if names is None or are_default_names(names) else names
    if labels is not None and samples is not None:
        same = set(samples) == set(labels)
        return pd.DataFrame(values, samples, labels) if same else None
    pairs = np.triu_indices(len(values), 1)
    upper, lower = values[pairs], values.T[pairs]
    complementary = np.allclose(upper + lower, 1, atol=1e-3)
    triangular = len(upper) > 1 and not np.nan_to_num(lower).any()
    by_chance = np.isin(upper, (0, 0.5, 1)).all() or np.isnan(upper).any()
    level_diagonal = len(np.unique(values.diagonal())) == 1
    if stated or ((complementary or triangular) and level_diagonal and not by_chance):
        return pd.DataFrame(values, labels, labels)
    return None


def _refuse_transposed(samples: pd.Index, found: _ClassifierColumns) -> None:
    if found.pairs or len(samples) > 5000 or not all("/" in str(s) for s in samples):
        return
    if len(find_pairs(dict(enumerate(samples)))) == len(samples) > 0:
        raise ValueError(
            f"the rows are named {listing(samples, 3)}, but classifiers belong in "
            "columns and samples in rows. Transpose the table."
        )


def names_pairs(row: Row) -> bool:
    """Say whether a row has names such as ``a/b``, as a header of pairs does."""
    slashed = sum(cell.count("/") == 1 and not is_missing(cell) for cell in row)
    return slashed > min(2, sum(map(bool, row)) / 2) or is_libsvm_header(row)


def is_libsvm_header(row: Row) -> bool:
    """Say whether a row reads ``labels 1 2 3``, as ``svm-predict -b 1`` writes it."""
    return len(row) > 2 and row[0] == "labels" and all(map(is_number, row[1:]))


def _find_columns(table: Table, free: list[int]) -> _ClassifierColumns:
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
                "Column 1 is read as predictions. "
                + advice(f"If it numbers the rows, pass {option('index', 1)}.")
            )
        # Whatever lies between predictions is one too, even if its cells are wrong.
        between = [j for j in free if numeric[0] <= j <= numeric[-1]]
        return _ClassifierColumns(between, None)

    for column in numeric:
        if not table.names[column] and table.kinds[column] != "empty":
            flags = f"{option('index', column + 1)} or {option('drop', [column + 1])}"
            cure = advice(f"Name it, or pass {flags}.")
            raise ValueError(
                f"column {column + 1} holds numbers but has no name. {cure}"
            )
    names = {j: _PERCENT.sub("", table.names[j]) for j in free if table.names[j]}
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
    return _ClassifierColumns(filled, [names[column] for column in filled])


def _might_number_the_rows(table: Table) -> bool:
    """Say whether there are too few rows to tell their numbers from certainties."""
    first, *rest = table.head
    fractions = all(is_fraction(cell) for column in rest for cell in column)
    return fractions and first in (["0"], ["1"], ["0", "1"])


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
    if column == 0 and is_libsvm_header(table.names):
        return False
    is_corner = table.has_header and not table.names[column]
    if hard_votes and set(table.head[column]) <= {"0", "1"} and not is_corner:
        return True  # among hard votes, a column called x or y is a label
    if table.kinds[column] == "text" or table.keys[column] in _TRUTH_NAMES:
        return False
    return not (has_id_name(table, column) or counts_up(table.head[column]))


def _numbered(names: dict[int, str], numeric: list[int]) -> _ClassifierColumns | None:
    """Put columns such as V1, V2, V3 in the order of their numbers."""
    parts = {j: m for j, name in names.items() if (m := _NUMBERED.fullmatch(name))}
    columns = sorted(parts, key=lambda column: int(parts[column][2]))
    one_stem = len({match[1] for match in parts.values()}) == 1
    in_sequence = counts_up(parts[column][2] for column in columns)
    if one_stem and in_sequence and set(numeric) <= set(parts):
        while numeric and columns[0] not in numeric:
            del columns[0]  # V1 may hold the row names
        return _ClassifierColumns(columns, [names[column] for column in columns])
    return None


def _named_by_sides(
    names: dict[int, str], numeric: list[int]
) -> _ClassifierColumns | None:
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
                f"{quote(next(iter(spelt.values())))} does. {_rename_or_drop(column)}"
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
                f"column {quote(names[column])} sets a label against itself. "
                + _rename_or_drop(column)
            )
    found = _ClassifierColumns(columns, [spelt[column] for column in columns])
    if len(pairs) < len(spelt):
        return found
    check_spelling(pairs)
    _warn_of_absent_pairs(list(pairs.values()))
    return found._replace(pairs=[pairs[column] for column in columns])


def _rename_or_drop(column: int) -> str:
    return advice(f"Rename it, or pass {option('drop', [column + 1])}.")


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


def _long_roles(row: Row) -> dict[str, int]:
    """Return the columns whose names are usual for a role in a long table."""
    keys = list(map(name_key, row))
    found = {role: j for role, j in usual_roles(keys).items() if role in SIDES}
    for role, names in (("probability", _PROBABILITIES + _LOG_ODDS), ("by", _QUERIES)):
        if places := [keys.index(name) for name in names if name in keys]:
            found[role] = places[0]
    return found


def names_comparisons(row: Row) -> bool:
    """Say whether a row names two sides and a probability."""
    has_roles = {*SIDES, "probability"} <= set(_long_roles(row))
    return has_roles and not any(map(is_number, row))


def is_long(table: Table) -> bool:
    """Say whether the columns show a row for each comparison."""
    usual = _long_roles(table.names)
    if not set(SIDES) <= set(usual):
        return False
    numeric = [table.names[j] for j, kind in enumerate(table.kinds) if kind == "number"]
    if any("/" in name for name in numeric) or find_pairs(dict(enumerate(numeric))):
        return False  # the sides only describe each sample
    wide = are_default_names(numeric) or any(map(lone_pair, numeric))
    cells = {cell for role in SIDES for cell in table.head[usual[role]]}
    numbered = all(map(str.isdecimal, cells)) and not cells <= {"0", "1"}
    numbered &= "by" in usual or table.keys[usual["side_a"]] != "a"  # or a is a label
    named = numbered or table.kinds[usual["side_a"]] == "text"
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
    usual = {
        role: j for role, j in _long_roles(table.names).items() if j not in dropped
    }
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

    read = _read_scaled(table, [r], [a, b, *queries], percent, weight)
    if not len(read):
        raise ValueError("there are no comparisons below the header.")
    if not logits:
        _check_range(read[:, :1], table, _ClassifierColumns([r], None))
    names = {column: read_names(table, column) for column in (a, b, *queries)}
    table.refuse(names[a] == names[b], b, "a label is set against itself.")
    rows = pd.DataFrame({"a": names[a], "b": names[b], "probability": read[:, 0]})
    for column in weight:
        rows["weight"] = read[:, 1]
        table.check_weights(read[:, 1], column, False)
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
