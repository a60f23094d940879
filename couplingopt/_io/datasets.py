"""From a file of features and labels to the arrays that ``compare`` fits and scores."""

import io
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.datasets import load_svmlight_file
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .._base.arrays import Floats, Indices
from .._base.messages import option
from .arff import read_arff
from .cells import Row, is_missing, is_number, name_key, readings
from .formats import find_table, format_of
from .identifiers import check_column_of_names, has_id_name, without_zero_decimals
from .messages import counted, listing, log, quote
from .source import File, FileOptions, Source, open_file
from .table import Table

_LABEL_NAMES = ("label", "class", "target", "species", "y")
_NO_LABEL = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "?")
_WITH_UNIT = re.compile(r"(.*\d) ?([^\d\s.,]\D{0,7})")
_FEATURE = re.compile(r"(\d{1,9}|qid):[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

_MAX_LABELS = 200
_MAX_VALUES = 200 * 10**6
# Two to train on, so that one can be left out of a fold, and one to hold out.
_LEAST_ROWS = 3


class LabelledData(NamedTuple):
    """Rows that have a label. Features are floats, or categories if they were text."""

    features: pd.DataFrame | csr_matrix
    labels: NDArray[np.object_]
    groups: NDArray[np.object_] | None = None


class Holdout(NamedTuple):
    """Standardised features, and labels numbered from 0."""

    X_train: Floats
    y_train: Indices
    groups: Indices | None
    X_test: Floats
    y_test: Indices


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
        target = _find_label(table) if label is None else table.find(label)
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


def _find_label(table: Table) -> int:
    keys = table.keys
    found = [keys.index(name) for name in _LABEL_NAMES if keys.count(name) == 1]
    if table.is_declared:  # in ARFF the class comes last, and y may be a coordinate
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
    absent = pd.Index(texts, dtype=object).isin(table.no_names(*_NO_LABEL))
    labels = without_zero_decimals(table, np.where(absent, "", texts))
    if absent.all():
        raise ValueError(f"column {quote(table.title(column))} holds no labels.")
    if absent.any():
        first = int(absent.argmax())
        log.warning(
            f"Dropped {counted(absent.sum(), 'row')} with a missing label, such as "
            f"{quote(texts[first])} in {table.where(first)}."
        )
    for label in sorted(set(_NO_LABEL).intersection(labels)):
        log.info(f"{quote(label)} is a label; {option('missing', label)} drops it.")
    if not (exact_names or table.is_declared):
        check_column_of_names(table, column, labels)
    return labels


def _numbers(table: Table, column: int, values: Floats) -> pd.Series:
    """Return a column that starts with numbers, whatever texts turned up in it."""
    if (infinite := np.isinf(values)).any():
        flag = option("missing", values[infinite][0])
        cause = f"the value is infinite. Correct it, or pass {flag}."
        table.refuse(infinite, column, cause)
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
    present = [t for t in set(texts) - set(table.missing) if not is_missing(t)]
    parts = [_WITH_UNIT.fullmatch(text) for text in present]
    units = {part[2] if part else None for part in parts}
    if len(units) == 1 and None not in units and not table.is_declared:
        for mark in ".,":
            amounts = {p[0]: readings(p[1]).get(mark) for p in parts if p}
            if None not in amounts.values():
                title, unit = quote(table.title(column)), quote(units.pop())
                log.info(f"Column {title} is read as numbers, without the unit {unit}.")
                return cells.map(amounts).astype(float)
    # Words such as "none" and "-" are as likely to be a category as to be missing.
    return cells.mask(cells.isin(table.no_names(*_NO_LABEL))).astype("category")


def _why_useless(table: Table, column: int, values: pd.Series) -> str | None:
    n_present, n_distinct = values.count(), values.nunique()
    if n_present == 0:
        return "no values"
    if column in table.index:
        return "the rows' names"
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


def hold_out(data: LabelledData, test_size: float, max_rows: int, seed: int) -> Holdout:
    """Split a sample of the rows, and prepare the features from the training part."""
    classes = _usable_classes(data.labels)
    n_rows = sum(map(len, classes))
    random = np.random.default_rng(seed)
    share = min(max_rows / n_rows, 1.0)
    classes = [
        random.permutation(rows)[: max(round(share * len(rows)), _LEAST_ROWS)]
        for rows in classes
    ]
    if (n_used := sum(map(len, classes))) < n_rows:
        log.warning(
            f"Using a random {n_used:,} of the {n_rows:,} rows; "
            f"{option('max_rows', n_rows)} would use them all."
        )

    groups = None if data.groups is None else pd.factorize(data.groups)[0]
    if groups is None:
        cuts = [
            np.clip(round(test_size * len(rows)), 1, len(rows) - 2) for rows in classes
        ]
        held = np.concatenate([rows[:n] for rows, n in zip(classes, cuts, strict=True)])
    else:
        held = _held_out_groups(classes, groups, test_size, seed)
    rows = np.concatenate(classes)
    y = np.repeat(np.arange(len(classes)), list(map(len, classes)))
    order = random.permutation(len(rows))
    rows, y = rows[order], y[order]
    test = np.isin(rows, held)

    X = _dense(data.features, rows)
    prepare = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # overflow is refused below
        X_train, X_test = prepare.fit_transform(X[~test]), prepare.transform(X[test])
    if not (np.isfinite(X_train).all() and np.isfinite(X_test).all()):
        raise ValueError("some values are too large to standardise. Rescale them.")
    members = None if groups is None else groups[rows[~test]]
    return Holdout(X_train, y[~test], members, X_test, y[test])


def _usable_classes(labels: NDArray[np.object_]) -> list[Indices]:
    """Return the rows of each label that has enough, in order of appearance."""
    rows_of = pd.Series(labels).groupby(labels, sort=False).indices
    rare = [label for label, rows in rows_of.items() if len(rows) < _LEAST_ROWS]
    classes = [rows for rows in rows_of.values() if len(rows) >= _LEAST_ROWS]
    if len(classes) > _MAX_LABELS or 2 * sum(map(len, classes)) < len(labels):
        raise ValueError(
            f"the {counted(len(labels), 'row')} have {counted(len(rows_of), 'label')}, "
            f"such as {listing(rows_of, 3)}. {option('label')} must name a column of "
            f"at most {_MAX_LABELS} classes, with {_LEAST_ROWS} rows or more each."
        )
    if len(classes) < 2:
        raise ValueError(
            f"comparing needs two labels with {_LEAST_ROWS} rows or more each, and the "
            f"labels are {listing(rows_of)}."
        )
    if rare:
        log.warning(
            f"Dropped the labels with under {_LEAST_ROWS} rows: {listing(rare)}."
        )
    return sorted(classes, key=lambda rows: rows[0])


def _held_out_groups(
    classes: list[Indices], groups: Indices, test_size: float, seed: int
) -> Indices:
    """Return the rows of some groups, such that the others still teach every label."""
    rows = np.concatenate(classes)
    if len(np.unique(groups[rows])) > 2:
        splitter = GroupShuffleSplit(100, test_size=test_size, random_state=seed)
        for _, test in splitter.split(rows, groups=groups[rows]):
            held = groups[rows[test]]
            if all(len(np.setdiff1d(groups[own], held)) > 1 for own in classes):
                return rows[test]
    raise ValueError(
        f"no split of the {option('groups')} leaves two groups of every label to train "
        f"on. Lower {option('test_size')}, or merge or remove the rarest labels."
    )


def _check_size(n_values: int) -> None:
    if n_values > _MAX_VALUES:
        raise ValueError(
            f"the features have {n_values:,} values, over the limit of "
            f"{_MAX_VALUES:,}. Lower {option('max_rows')}."
        )


def _dense(features: pd.DataFrame | csr_matrix, rows: Indices) -> Floats:
    """Return the rows as numbers: text one-hot, and no sparse column that is all 0."""
    if not isinstance(features, pd.DataFrame):
        features = features[rows]
        used, columns = np.unique(features.indices, return_inverse=True)
        _check_size(len(rows) * len(used))
        shape = (len(rows), max(len(used), 1))
        return csr_matrix((features.data, columns, features.indptr), shape).toarray()
    features = features.iloc[rows]
    text = features.select_dtypes("category")
    _check_size(len(rows) * (features.shape[1] + int(text.nunique().sum())))
    parts = [features.drop(columns=text.columns).to_numpy(float)]
    for _, column in text.items():
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        parts.append(np.eye(len(levels))[codes])
    return np.hstack(parts)
