"""What the commands share about their input, output and plot files."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._io.form import Form
from .output import check_destination, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORM_ADVICE = re.compile(
    r"(?<=\. )(?:(?!\. [A-Z]).)*--(decimal|encoding|(no-)?header|missing|index|drop).*"
)
_UNWRITTEN = ".xls .ods .json .parquet .mat .rds .npy .h5 .zarr .zip .bz2 .xz".split()  # noqa: SIM905


def stated_form(arguments: Namespace) -> Form:
    """Return what the flags say about how the input was saved."""
    stated: dict[str, Any] = vars(arguments) | {"progress": not arguments.quiet}
    return Form(**{field.name: stated[field.name] for field in fields(Form)})


@contextmanager
def second_file() -> Iterator[None]:
    """Keep an error in a file of weights or of a code from advising useless flags."""
    try:
        yield
    except ValueError as error:
        cure = (
            "Flags describe only the main file, so save this one as CSV in UTF-8, with "
            "plain numbers under a header of names."
        )
        raise ValueError(_FORM_ADVICE.sub(cure, str(error))) from None


def check_files(arguments: Namespace) -> None:
    """Refuse, before any work, files that could not be read or written."""
    printed = arguments.output in (None, "-") or arguments.command == "compare"
    if printed and sys.stdout is None:
        raise ValueError("standard output is closed.")
    if arguments.file == "-" and (sys.stdin is None or sys.stdin.isatty()):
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
        places = (
            Path(path).expanduser().resolve()
            for path in (plot, arguments.output or "-")
        )
        if len(set(places)) == 1:
            raise ValueError(f"{plot}: --plot and --output need a file each.")


@contextmanager
def plot_file(path: str, size: tuple[float, float]) -> Iterator["Axes"]:
    """Yield axes, and save what is drawn on them without opening a window."""
    from matplotlib.figure import Figure

    figure = Figure(size, dpi=150, layout="constrained")
    yield figure.subplots()
    with replacing(path) as draft:
        figure.savefig(draft, format=Path(path).suffix.lower()[1:])
