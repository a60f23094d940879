"""Writing results, so that a failure never damages a file that exists."""

import csv
import gzip
import io
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import xarray as xr

from .._io.cells import FORMULA_STARTS
from .._io.form import SHEET_ROWS
from .._io.messages import progress

_BLOCK_CELLS = 50_000
_SHEET_COLUMNS = 16_384


class Column(NamedTuple):
    """A column of results."""

    name: str
    values: np.ndarray


def check_destination(path: str, sources: Sequence[str | None]) -> None:
    """Refuse, before any work, a file that cannot be written or that is an input."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise ValueError(f"{path} is a folder. Name a file in it.")
    if not target.parent.is_dir():
        raise ValueError(f"{path}: the folder {target.parent} does not exist.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise ValueError(f"{path}: there is no permission to write it.")
    if target.is_file() and any(_is_read_as(target, s) for s in filter(None, sources)):
        raise ValueError(f"{path} is an input, and would be lost. Choose another name.")


def _is_read_as(target: Path, source: str) -> bool:
    try:
        read = sys.stdin.fileno() if source == "-" else os.path.expanduser(source)
        return os.path.samestat(os.stat(read), target.stat())
    except (AttributeError, OSError):  # there is no such input
        return False


@contextmanager
def standard_output() -> Iterator[IO[str]]:
    """Yield standard output, and name it if writing fails."""
    try:
        yield sys.stdout
        sys.stdout.flush()
    except OSError as error:
        # Python would flush what is left on exit, and fail again.
        with suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        raise OSError(error.errno, error.strerror, "standard output") from None


@contextmanager
def replacing(path: str) -> Iterator[Path]:
    """Yield a path to write, which takes the place of ``path`` once it is complete."""
    target = Path(path).expanduser()
    draft = None
    try:
        if target.exists() and not target.is_file():
            yield target  # a pipe or a device is written to, never replaced
            return
        target = target.resolve()
        draft = target.with_name(f".couplingopt-{secrets.token_hex(6)}{target.suffix}")
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), path) from None
    finally:
        if draft is not None:
            draft.unlink(missing_ok=True)


def write_result(
    path: str | None, columns: Sequence[Column], dataset: xr.Dataset, shown: bool
) -> None:
    """Write the columns, or to a .nc file the dataset, as the file's name asks."""
    if path is None or path in ("-", "/dev/stdout"):
        with standard_output() as out:
            _write_text(out, columns, ",", shown and not out.isatty())
        return
    name = path.lower()
    with replacing(path) as draft:
        if name.endswith(".nc"):
            _write_netcdf(draft, dataset)
        elif name.endswith(".xlsx"):
            _write_workbook(draft, columns, shown)
        else:
            delimiter = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            opener: Callable[..., IO[str]] = gzip.open if name.endswith(".gz") else open
            with opener(draft, "wt", encoding="utf-8", newline="") as file:
                _write_text(file, columns, delimiter, shown)


def as_text_cell(text: object) -> str:
    """Mark a text that a spreadsheet would run as a formula. -1 stays a number."""
    text = str(text)
    is_signed_number = text[1:].replace(".", "", 1).isdecimal() and text[0] in "+-"
    risky = text.lstrip().startswith(FORMULA_STARTS) and not is_signed_number
    return "'" + text if risky else text


def _blocks(
    columns: Sequence[Column], as_text: Callable[[object], object], shown: bool
) -> Iterator[Iterator[tuple[object, ...]]]:
    """Yield the rows a block at a time, with None for NaN."""
    n_rows, step = len(columns[0].values), max(_BLOCK_CELLS // len(columns), 1)
    with progress("Writing", shown) as report:
        for start in range(0, n_rows, step):
            cells = []
            for _, values in columns:
                part = values[start : start + step]
                if part.dtype.kind == "f" and np.isnan(part).any():
                    part = np.where(np.isnan(part), None, part)  # type: ignore[call-overload]
                is_text = values.dtype.kind in "OU"
                cells.append(map(as_text, part) if is_text else part.tolist())
            yield zip(*cells, strict=True)
            report((start + step) / n_rows)


def _write_text(
    file: IO[str], columns: Sequence[Column], delimiter: str, shown: bool
) -> None:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(as_text_cell(name) for name, _ in columns)
    for rows in _blocks(columns, as_text_cell, shown):
        writer.writerows(rows)
    file.flush()


def _write_netcdf(path: Path, dataset: xr.Dataset) -> None:
    """Write with SciPy's backend: it is always installed, but has limits."""
    if 0 in dataset.sizes.values():
        raise ValueError("There are no rows, and a .nc file needs one. Write .csv.")
    if any(variable.nbytes >= 2**31 for variable in dataset.variables.values()):
        raise ValueError("A .nc file holds at most 2 GB of probabilities. Write .csv.")
    path.write_bytes(dataset.to_netcdf(engine="scipy"))


def _write_workbook(path: Path, columns: Sequence[Column], shown: bool) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(columns[0].values) >= SHEET_ROWS or len(columns) > _SHEET_COLUMNS:
        raise ValueError(
            f"A sheet holds at most {SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} "
            "columns. Write .csv or .nc."
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("couplingopt")

    def as_text(text: object) -> object:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", str(text)))
        cell.data_type = "s"  # openpyxl takes a leading = for a formula
        return cell

    try:
        sheet.append([as_text(name) for name, _ in columns])
        for rows in _blocks(columns, as_text, shown):
            for row in rows:
                # A workbook has no infinite numbers.
                sheet.append([as_text(v) if v in (np.inf, -np.inf) else v for v in row])
    except OSError:
        with suppress(OSError):  # or its temporary file would fail again on exit
            sheet.close()
        raise
    # A zip file that fails half way complains again when it is collected.
    book.save(content := io.BytesIO())
    path.write_bytes(content.getbuffer())
