"""Files of binary classifiers' predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .._base.messages import option
from .._codes.columns import code_of_pairs
from .._codes.dialects import find_pairs
from .._codes.names import REST
from .._coupling.labelled import PAIR_COORDS
from .._coupling.pairs import pairs_from_matrix
from .classifier_columns import (
    PERCENT,
    Classifiers,
    expected_classifiers,
    find_classifiers,
    names_pairs,
)
from .columns import cleaned
from .form import Form, Source
from .formats import open_table
from .identifiers import are_default_names, as_row_names, find_row_names
from .messages import counted, listing, log, quote
from .table import Columns, Table

_ROUNDING = 1e-6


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
    form = Form(sheet, encoding, delimiter, decimal, header, missing, progress)
    with open_table(path, form, names_pairs) as table:
        return predictions_in(table, index=index, drop=drop, percent=percent)


def predictions_in(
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
    """Read predictions, and if they must be probabilities, name a cell that is not.

    ``expected`` holds the names of a code that is already known. ``average`` says
    that the table is square, and that its two triangles may disagree.
    """
    row_names = None if index is None else table.find(index)
    left_out = {row_names, *table.find_all(drop)}
    free = [j for j in range(len(table.names)) if j not in left_out]
    found = expected_classifiers(table, free, expected) or find_classifiers(table, free)
    if row_names is None:
        row_names = find_row_names(table, sorted(set(free) - set(found.columns)))
    texts = [] if row_names is None else [row_names]
    values, cells = read_scaled(table, found.columns, texts, percent)[:2]
    table.report_unused([*found.columns, *texts])
    samples = None if row_names is None else as_row_names(cells[row_names])
    if probabilities:
        check_range(values, table, found.columns, samples)

    if may_be_square and not found.pairs and len(values) == values.shape[1] > 1:
        down = cleaned(cells[texts[0]].combine_chunks()).to_pylist() if texts else None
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
    return xr.DataArray(values, coords, ("sample", "classifier"), "prediction")


def read_scaled(
    table: Table,
    columns: list[int],
    texts: list[int],
    stated: bool,
    others: Sequence[int] = (),
) -> Columns:
    """Read columns as fractions if they are ``stated`` or headed to be percentages.

    ``others`` are further columns of numbers, which are left as they are.
    """
    in_percent = {j for j in columns if stated or PERCENT.search(table.names[j])}
    read = table.read([*columns, *others], texts, percent=in_percent)
    if not in_percent:
        return read
    values = read.numbers
    places = [place for place, column in enumerate(columns) if column in in_percent]
    signed = any("%" in cell for column in in_percent for cell in table.head[column])
    # A spreadsheet shows 90% for the 0.9 that it stores.
    if len(values) and not signed and not any((values[:, j] > 1).any() for j in places):
        if not stated:
            log.warning(
                "The header says %, but no number is above 1, so they are read as "
                f"fractions. If they are percentages, pass {option('percent', True)}."
            )
            return read
        log.warning("No number is above 1%. Are they fractions already?")
    for place in places:
        values[:, place] /= 100
    return read


def _classifier_coords(found: Classifiers) -> dict[str, object]:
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


def check_range(
    values: NDArray[np.float64],
    table: Table,
    columns: list[int],
    samples: pd.Index | None = None,
) -> None:
    """Refuse a number that is no probability."""
    outside = (values < -_ROUNDING) | (values > 1 + _ROUNDING)
    if not outside.any():
        return
    row, place = divmod(int(outside.argmax()), len(columns))
    sample = "" if samples is None else f" (sample {quote(samples[row])})"
    raise ValueError(
        f"{table.where(row, columns[place])}{sample}: {values[row, place]:.8g} is not "
        f"a probability. Pass {option('logits', True)} for log-odds, or "
        f"{option('percent', True)} for percentages."
    )


def _as_square(
    values: NDArray[np.float64],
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


def _refuse_transposed(samples: pd.Index, found: Classifiers) -> None:
    if found.pairs or len(samples) > 5000 or not all("/" in str(s) for s in samples):
        return
    if len(find_pairs(dict(enumerate(samples)))) == len(samples) > 0:
        raise ValueError(
            f"the rows are named {listing(samples, 3)}, but classifiers belong in "
            "columns and samples in rows. Transpose the table."
        )
