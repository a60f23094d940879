"""Files that hold a code's matrix."""

from collections.abc import Sequence

import numpy as np

from .._codes.code import Code
from .._io.cells import readings
from .._io.form import Form, Source
from .._io.formats import open_table
from .._io.identifiers import are_default_names, find_row_names
from .._io.messages import listing
from .._io.table import Table


def load_code(source: Source, rows: str | None, labels: Sequence[str] | None) -> Code:
    """Read a matrix whose ``rows`` are "classifiers" or "labels".

    If that is not stated they are classifiers, unless it could as well be the reverse.
    """
    with open_table(source, Form(), lambda row: False) as table:
        filled = [j for j, kind in enumerate(table.kinds) if kind != "empty"]
        # A label may be called x or id, so a column of signs never names the rows.
        named = find_row_names(table, [j for j in filled[:1] if not _signs(table, j)])
        columns = [column for column in filled if column != named]
        read = table.read(columns, [] if named is None else [named])
        matrix = read.numbers
        if not matrix.size:
            raise ValueError("the code has no entries.")
        if (stray := ~np.isin(matrix, (-1, 0, 1))).any():
            row, place = np.argwhere(stray)[0]
            raise ValueError(
                f"{table.where(row, columns[place])}: a code holds only +1, 0 and -1, "
                f"not {matrix[row, place]:g}."
            )
        down = (
            None if named is None else list(table.texts(read, named).map(str, object))
        )
        across = [table.names[j] for j in columns] if table.has_header else None

        if rows is None and _may_be_transposed(matrix, down):
            raise ValueError(
                "say which way round the code is, with --code-rows classifiers or "
                "--code-rows labels (as MATLAB's CodingMatrix is)."
            )
        if rows == "labels":
            matrix, down, across = matrix.T, across, down
        if down is not None and are_default_names(down):
            down = None
        if labels is None:
            unnamed = across is None or (are_default_names(across) and across[0] != "1")
            return Code(matrix, None if unnamed else across, down)
        if across is not None and (order := label_order(across, labels)) is not None:
            matrix = matrix[:, order]
        elif across is not None and not are_default_names(across):
            raise ValueError(
                f"--labels has {listing(labels)}, but the code has {listing(across)}."
            )
        return Code(matrix, labels, down)


def label_order(own: Sequence[str], labels: Sequence[str]) -> list[int] | None:
    """Return where each label is among ``own``, if they differ in order and case."""
    for key in (str, str.casefold):
        keys, wanted = list(map(key, own)), list(map(key, labels))
        if sorted(keys) == sorted(wanted) and len(set(keys)) == len(keys):
            return list(map(keys.index, wanted))
    return None


def _signs(table: Table, column: int) -> bool:
    values = {readings(cell).get(".") for cell in table.head[column]}
    is_corner = table.has_header and not table.names[column]
    return values <= {-1, 0, 1} and not is_corner


def _may_be_transposed(matrix: np.ndarray, down: list[str] | None) -> bool:
    """Say whether the rows could be labels: a code has about as many classifiers."""
    if down is not None and all("/" in name for name in down):
        return False
    symmetric = np.array_equal(matrix, matrix.T) and down is None
    return len(matrix) <= matrix.shape[1] + 1 and not symmetric
