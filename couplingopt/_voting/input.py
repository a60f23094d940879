"""The arguments of a voting model, from any container, with their rows matched."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .._base.arguments import read_numbers
from .._base.arrays import Floats, Indices
from .._base.containers import Data, as_column, row_index, to_pandas
from .._codes.code import Code, code_for_labels
from .._coupling.tables import as_numbers


class Labels(NamedTuple):
    """The code, and each row's position among its labels."""

    code: Code
    target: Indices


def read_labels(endog: Data, code: Code | str) -> Labels:
    """Read the true labels, and put the code on them."""
    # As objects, so that a NaN in a list of text does not become the label "nan".
    observed = np.asarray(as_column(endog), dtype=object)
    if observed.shape[1:] == (1,):
        observed = observed[:, 0]
    if observed.ndim != 1:
        raise ValueError(
            f"endog must hold one label for each row, but has shape {observed.shape}."
        )
    is_missing = pd.isna(observed)
    if np.ma.isMaskedArray(endog):
        is_missing |= np.ma.getmaskarray(endog).ravel()
    if is_missing.any():
        raise ValueError(
            f"endog has no label in row {is_missing.argmax()}. Drop such rows."
        )
    labels = pd.factorize(observed, sort=True)[1].tolist()
    if len(labels) < 2:
        raise ValueError(f"endog needs at least two labels, but has only {labels}.")
    if isinstance(code, Code) and set(labels) < set(code.labels):
        unseen = [label for label in code.labels if label not in labels]
        raise ValueError(
            f"endog never has the labels {unseen}, so their intercepts have no "
            f"estimate. Add rows, or leave them out of the code."
        )
    if not isinstance(code, Code) or set(labels) != set(code.labels):
        code = code_for_labels(code, labels)
    return Labels(code, pd.Index(code.labels, dtype=object).get_indexer(observed))


def read_frequencies(freq_weights: Data, labels: Labels) -> Floats:
    """Read how many times each row occurs."""
    code, target = labels
    weight = read_numbers(freq_weights, "freq_weights", len(target))
    if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
        raise ValueError(
            f"freq_weights must be finite and not negative; row {bad.argmax()} has "
            f"{weight[bad][0]}."
        )
    totals = np.bincount(target, weight)
    if not np.isfinite(totals.sum()):
        raise ValueError("freq_weights are counts of rows, but their sum overflows.")
    if not totals.all():
        raise ValueError(
            f"freq_weights is zero on every row of the label "
            f"{code.labels[totals.argmin()]!r}, so its intercept has no estimate. "
            "Drop those rows, and the label's classifiers."
        )
    return weight


def as_table(scores: Data, code: Code) -> Data:
    """Give a lone classifier's scores, which come flat, their column."""
    if code.n_classifiers > 1:
        return scores
    if isinstance(scores, xr.DataArray):
        has_column = scores.ndim != 1 or "classifier" in scores.dims
        return scores if has_column else scores.expand_dims("classifier", -1)
    column = to_pandas(scores)
    if np.ndim(column) != 1:
        return scores
    if isinstance(column, pd.Series) and row_index(scores) is not None:
        return column if len(column) == 1 else column.to_frame()
    return as_numbers(column, "decision_values").reshape(-1, 1)


def common_index(index: pd.Index | None, **others: Data) -> pd.Index | None:
    """Return the labels of the rows, and refuse arguments that disagree on them."""
    for name, values in others.items():
        own = row_index(values)
        if index is None:
            index = own
        elif own is not None and not own.equals(index):
            raise ValueError(
                f"{name} and the other arguments have different indexes. Align them, "
                f"or pass {name}.to_numpy() to match the rows by position."
            )
    return index
