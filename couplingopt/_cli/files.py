"""What the commands share about their input, output and plot files."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

from .._io.form import Form
from .._io.output import check_destination, replacing

_UNWRITTEN = ".xls .ods .json .parquet .mat .rds .npy .h5 .zarr .zip .bz2 .xz".split()  # noqa: SIM905


def stated_form(arguments: Namespace) -> Form:
    """Return what the flags say about how the input was saved."""
    stated: dict[str, Any] = vars(arguments) | {"progress": not arguments.quiet}
    return Form(**{field.name: stated[field.name] for field in fields(Form)})


def check_files(arguments: Namespace) -> None:
    """Refuse, before any work, files that could not be read or written."""
    if arguments.file == "-" and sys.stdin.isatty():
        raise ValueError("nothing is piped to standard input. Name a file.")
    inputs = [getattr(arguments, flag, None) for flag in ("file", "code", "weights")]
    if arguments.output not in (None, "-"):
        if Path(arguments.output).suffix.lower() in _UNWRITTEN:
            raise ValueError(
                f"{arguments.output}: results are written as .csv, .tsv, .csv.gz, "
                ".xlsx or .nc."
            )
        check_destination(arguments.output, inputs)
    if (plot := getattr(arguments, "plot", None)) is not None:
        import_module("couplingopt.plotting")  # says which extra it needs
        from matplotlib.backend_bases import FigureCanvasBase

        if (
            Path(plot).suffix.lower()[1:]
            not in FigureCanvasBase.get_supported_filetypes()
        ):
            raise ValueError(f"{plot}: name the plot .png, .pdf or .svg.")
        check_destination(plot, inputs)


@contextmanager
def plot_file(path: str, size: tuple[float, float]) -> Iterator[Any]:
    """Yield axes, and save what is drawn on them without opening a window."""
    from matplotlib.figure import Figure

    figure = Figure(size, dpi=150, layout="constrained")
    yield figure.subplots()
    with replacing(path) as draft:
        figure.savefig(draft, format=Path(path).suffix.lower()[1:])
