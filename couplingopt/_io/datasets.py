"""Files of features and labels, for classifiers to learn from."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.datasets import load_svmlight_file

from .._base.arrays import Floats
from .._base.messages import option
from .cells import Row, is_missing, is_number, name_key, readings
from .formats import find_table, format_of
from .identifiers import check_near_twins, has_id_name, without_zero_decimals
from .messages import counted, listing, log, quote
from .records import read_arff
from .source import File, FileOptions, Source, open_file
from .table import Table

_LABEL_NAMES = ("label", "class", "target", "species", "y")
_NO_LABEL = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "?")
_WITH_UNIT = re.compile(r"(.*\d) ?([^\d\s.,]\D{0,7})")
_FEATURE = re.compile(r"(\d{1,9}|qid):[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class LabelledData(NamedTuple):
    """Rows that have a label. Features are floats, or categories if they were text."""

    features: pd.DataFrame | csr_matrix
    labels: NDArray[np.object_]
    groups: NDArray[np.object_] | None = None


def load_dataset(
    source: Source,
    options: FileOptions,
    *,
    label: str | None = None,
    groups: str | None = None,
    drop: Sequence[str] = (),
    exact_names: bool = False,
) -> LabelledData:
    """Read a table, and say what becomes of each column that is not plain numbers."""
    # A lone "y" is as likely to be a value as a name.
    wanted = set(_LABEL_NAMES) - {"y"} if label is None else {name_key(label)}

    def is_header(row: Row) -> bool:
        return any(name_key(cell) in wanted and not is_number(cell) for cell in row)

    with open_file(source, options) as file:
        kind = format_of(file)
        if kind == "LIBSVM":
            return _read_libsvm(file, label, groups, drop)
        table = read_arff(file) if kind == "ARFF" else find_table(file, kind, is_header)
        target = _find_label(table, kind) if label is None else table.find(label)
        special = [target] if groups is None else [target, table.find(groups)]
        left_out = {*special, *table.find_all(drop)}
        free = [j for j in range(len(table.names)) if j not in left_out]
        numeric = [column for column in free if table.kinds[column] != "text"]
        texts = sorted({*free, *special} - set(numeric))
        read = table.read(numeric, texts, lenient=True)
        if not len(read):
            raise ValueError("there are no rows below the header.")
        words = {j: table.texts(j).map(str, object) for j in texts}

        labels = _labels(table, target, words[target], exact_names)
        known = labels != ""
        numbers = dict(zip(numeric, read.T, strict=True))
        features: dict[int, pd.Series] = {}
        reasons = defaultdict(list)
        for column in free:
            if column in numbers:
                values = _numbers(table, column, numbers[column])
            else:
                values = _categories(table, column, words[column])
            values = values[known]
            if (reason := _why_useless(table, column, values)) is None:
                features[column] = values
            elif table.names[column] or table.kinds[column] != "empty":
                reasons[reason].append(table.title(column))

        for reason, titles in reasons.items():
            log.warning(f"Dropped {listing(titles)}: {reason}.")
        if not features:
            raise ValueError("no column is left to serve as a feature.")
        # Any order of the same columns then gives the same result.
        order = sorted(features, key=lambda column: table.names[column].casefold())
        frame = pd.DataFrame({column: features[column] for column in order})
        _describe(table, frame)
        members = None if groups is None else words[special[1]][known]
        return LabelledData(frame, labels[known], members)


def _find_label(table: Table, kind: str) -> int:
    keys = table.keys
    found = [keys.index(name) for name in _LABEL_NAMES if keys.count(name) == 1]
    if kind == "ARFF":  # by custom the class comes last, and y may be a coordinate
        found = [j for j in found if table.kinds[j] == "text"] + [len(keys) - 1]
    if not found:
        raise ValueError(
            f"say which column to predict, with {option('label')}. {table.describe()}"
        )
    log.info(f"The labels are in column {quote(table.names[found[0]])}.")
    return found[0]


def _labels(
    table: Table, column: int, texts: NDArray[np.object_], exact_names: bool
) -> NDArray[np.object_]:
    """Return the labels, with "" for those that are missing."""
    absent = pd.Index(texts, dtype=object).isin([*_NO_LABEL, *table.missing])
    labels = without_zero_decimals(np.where(absent, "", texts))
    if absent.all():
        raise ValueError(f"column {quote(table.title(column))} holds no labels.")
    if absent.any():
        first = int(absent.argmax())
        log.warning(
            f"Dropped {counted(absent.sum(), 'row')} with a missing label, such as "
            f"{quote(texts[first])} in {table.where(first)}."
        )
    if not exact_names:
        check_near_twins(
            Counter(labels[~absent].tolist()),
            lambda name: table.where(int((labels == name).argmax()), column),
        )
    return labels


def _numbers(table: Table, column: int, values: Floats) -> pd.Series:
    """Return a column that starts with numbers, whatever texts turned up in it."""
    if np.isinf(values).any():
        where = table.where(int(np.isinf(values).argmax()), column)
        raise ValueError(
            f"{where}: the value is infinite. Correct it, or pass "
            f"{option('missing', values[np.isinf(values)][0])}."
        )
    if not (others := table.others[column]):
        return pd.Series(values)
    row, text = next(iter(others.items()))
    present = values[~np.isnan(values)]
    if len(others) <= max(1, len(present) / 100) and len(present):
        raise ValueError(
            f"{table.where(row, column)}: {quote(text)} is not a number. Correct it, "
            f"or pass {option('missing', text)} or {option('drop', column + 1)}."
        )
    words = set(others.values())
    if len(words) <= 3 and len(np.unique(present)) > 20:
        title = quote(table.title(column))
        log.warning(f"In column {title}, {listing(sorted(words))} counts as missing.")
        return pd.Series(values)
    texts = [
        others.get(row, None if np.isnan(value) else f"{value:.15g}")
        for row, value in enumerate(values)
    ]
    return pd.Series(texts, dtype="category")


def _categories(table: Table, column: int, texts: NDArray[np.object_]) -> pd.Series:
    """Return a column of text as categories, or as numbers if all have one unit."""
    cells = pd.Series(texts, dtype=object)
    present = [
        t for t in cells.unique() if not is_missing(t) and t not in table.missing
    ]
    parts = [_WITH_UNIT.fullmatch(text) for text in present]
    units = {part[2] if part else None for part in parts}
    if len(units) == 1 and None not in units:
        for mark in ".,":
            amounts = {p[0]: readings(p[1]).get(mark) for p in parts if p}
            if None not in amounts.values():
                title, unit = quote(table.title(column)), quote(units.pop())
                log.info(f"Column {title} is read as numbers, without the unit {unit}.")
                return cells.map(amounts).astype(float)
    # Words such as "none" and "-" are as likely to be a category as to be missing.
    return cells.mask(cells.isin([*_NO_LABEL, *table.missing])).astype("category")


def _why_useless(table: Table, column: int, values: pd.Series) -> str | None:
    n_present, n_distinct = values.count(), values.nunique()
    if n_present == 0:
        return "no values"
    if n_distinct == 1 and n_present == len(values):
        return "the same value in every row"
    if values.dtype == "category":
        if n_distinct == n_present > 2:
            return "an ID, different in every row"
        if n_distinct > min(100, max(10, n_present / 2)):
            return "text with too many different values"
        return None
    # Row numbers would give away the labels of a sorted file.
    whole = bool((values % 1 == 0).all())
    steps = values.diff().iloc[1:]
    all_differ = n_distinct == len(values) > 10
    in_sequence = all_differ and (
        (steps > 0).all() or values.max() - values.min() < 1.1 * len(values)
    )
    key = table.keys[column]
    named = has_id_name(table, column) and key != "x"
    likely = n_distinct > 0.9 * len(values) or key.endswith("id")
    return "an ID" if whole and (in_sequence or (named and likely)) else None


def _describe(table: Table, frame: pd.DataFrame) -> None:
    text = [table.title(j) for j in frame if frame[j].dtype == "category"]
    if text:
        log.info(f"One-hot encoded the text in {listing(text)}.")
    gaps = frame.isna().sum()
    if gaps.any():
        log.warning(
            f"Filled {counted(gaps.sum(), 'missing value')} in "
            f"{listing(table.title(j) for j in gaps.index[gaps > 0])}: with the "
            "training rows' median, or in text as a category of their own."
        )


def _read_libsvm(
    file: File, label: str | None, groups: str | None, drop: Sequence[str]
) -> LabelledData:
    """Read LIBSVM's format: a label, then pairs such as ``3:0.5``."""
    if (label or "1") not in ("1", "label") or groups not in (None, "qid") or drop:
        raise ValueError(
            "this is LIBSVM format, where the label comes first and columns have no "
            f"names. Leave out {option('label')} and {option('drop')}; "
            f"{option('groups')} may only be qid."
        )
    text = file.text().replace("\r\n", "\n").replace("\r", "\n")
    try:
        features, labels, queries = load_svmlight_file(
            io.BytesIO(text.encode(errors="replace")), query_id=True
        )
    except (ValueError, OverflowError) as error:
        raise ValueError(
            _libsvm_fault(text) or f"this LIBSVM file is wrong ({error})."
        ) from None
    if np.isinf(features.data).any() or not np.isfinite(labels).all():
        raise ValueError(_libsvm_fault(text) or "a value is infinite. Correct it.")
    log.info("The file is read as LIBSVM format, where a feature left out is 0.")
    if groups and len(queries) != len(labels):
        raise ValueError(f"{option('groups')} needs a qid in every line.")
    names = np.array([f"{label:.15g}" for label in labels], object)
    return LabelledData(features, names, queries.astype(object) if groups else None)


def _libsvm_fault(text: str) -> str | None:
    """Name the first line that is wrong, which scikit-learn does not."""
    for number, line in enumerate(text.split("\n"), 1):
        label, *pairs = line.partition("#")[0].split() or ["0"]
        if not _FEATURE.fullmatch(f"0:{label}"):
            return f"line {number}: the label {quote(label)} is not one number."
        if wrong := [pair for pair in pairs if not _FEATURE.fullmatch(pair)]:
            return f"line {number}: {quote(wrong[0])} is not a feature such as 3:0.5."
        places = [int(pair.partition(":")[0]) for pair in pairs if pair[0] != "q"]
        if places != sorted(set(places)):
            return f"line {number}: the features' numbers must rise. Sort them."
    return None
