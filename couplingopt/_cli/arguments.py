"""The commands and their flags."""

import argparse
import csv
import inspect
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .. import __version__

_ROLES = {
    "side-a": "the first side",
    "side-b": "the second side",
    "wins-a": "the number of games that the first side won",
    "wins-b": "the number of games that the second side won",
    "score-a": "the first side's goals or points in the row's one game",
    "score-b": "the second side's goals or points",
    "score": "both sides' goals or points, as in 2-1",
    "winner": "each game's winner",
    "loser": "each game's loser",
    "draws": "the number of draws, or what marks a game as one",
    "home": "H, A or N (or +1, -1 or 0) for the first side, or the home side's name",
    "weight": "how much each row, or each event of a ranking, counts",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if lacking := re.match(r"argument .*?(--\S+): expected one argument", message):
            message += f". Write one that starts with a dash as {lacking[1]}=-1"
        self.exit(2, f"{self.prog}: error: {message}. See {self.prog} --help.\n")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of every command."""
    parser = _Parser(
        prog="couplingopt",
        description="Exact multi-class probabilities from binary classifiers.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", title="commands")
    for name, summary, add_flags in (
        ("compare", "fit, score and rank the methods on a data set", _compare_flags),
        ("couple", "turn binary predictions into class probabilities", _couple_flags),
        ("rank", "rate players from games or rankings", _rank_flags),
    ):
        command = commands.add_parser(
            name, help=summary, description=f"{summary.capitalize()}."
        )
        add_flags(command)
        command.add_argument(
            "-o",
            "--output",
            metavar="FILE",
            help="write .csv, .tsv, .csv.gz, .xlsx or .nc; - is CSV on standard output",
        )
        command.add_argument(
            "-q", "--quiet", action="store_true", help="show no notes or progress"
        )
        _file_flags(command)
    return parser


def file_first(argv: Sequence[str]) -> list[str]:
    """Put a file before ``--position-bias``, which would take it for its number."""
    words = list(argv)
    if "--position-bias" in words[:-1]:
        at = words.index("--position-bias")
        if not re.fullmatch(r"-.+|[+.,\deE]+", words[at + 1]):
            words[at : at + 2] = words[at + 1], words[at]
    return words


def keywords(
    reader: Callable[..., object], arguments: argparse.Namespace
) -> dict[str, Any]:
    """Return a reader's optional arguments, each of which is a flag of that name."""
    stated = vars(arguments) | {"progress": not arguments.quiet}
    parameters = inspect.signature(reader).parameters.values()
    return {p.name: stated[p.name] for p in parameters if p.default is not p.empty}


def _compare_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", nargs="?", help="features and labels (default: scikit-learn's digits)")
    add("--label", metavar="COLUMN", help="the column to predict")
    add(
        "--groups",
        metavar="COLUMN",
        help="rows that share this, such as one subject's, are never split",
    )
    add("--drop", **_columns("columns to leave out"))
    add("--max-rows", **_number("use a random sample of a longer file", "N", 3000, 20))
    add(
        "--test-size", **_number("the share of rows held out", "SHARE", 0.3, 0.05, 0.95)
    )
    untuned = "the C of every SVM that does not tune its own"
    add("-C", **_number(untuned, "C", 10.0, 1e-6, 1e6))
    add("--seed", **_number("seeds the split and the folds", "SEED", 0, 0, 2**32 - 1))
    add("--plot", metavar="FILE", help="draw a reliability diagram (.png, .pdf, .svg)")
    _exact_names_flag(command)


def _couple_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "file", help="a row per sample and a column per classifier; - is standard input"
    )
    add(
        "--code",
        help="ovo, ovr, exhaustive, or a file with the code's matrix (default: what "
        "the column names spell out, or ovo without names)",
    )
    add(
        "--code-rows",
        choices=["classifiers", "labels"],
        help="what the rows of that file are; MATLAB's CodingMatrix has labels",
    )
    add("--labels", type=_names, metavar="A,B,C", help="the labels, in order")
    add(
        "--rule",
        help="kl (the default), hellinger, reverse_kl, quadratic, markov, pkpd, "
        "log_odds, vote or normalize",
    )
    add("--alpha", type=float, help="the rule is the alpha-divergence of this order")
    add("--pseudocount", type=float, default=0.0, help="keeps a divergence off zero")
    add("--mass-weighted", action="store_true", help="weight a divergence by mass")
    add(
        "--weights",
        metavar="FILE",
        help="classifiers' weights: one row, or one each; in a long table, a column",
    )
    scale = command.add_mutually_exclusive_group().add_argument
    scale("--logits", action="store_true", help="the numbers are log-odds")
    scale("--percent", action="store_true", help="the numbers run from 0 to 100")
    add(
        "--average",
        action="store_true",
        help="average the two triangles of a square table, which may then disagree",
    )
    add("--index", metavar="COLUMN", help="the column of row names")
    add("--drop", **_columns("columns to leave out"))
    _solver_flags(command, "newton, em, mm, cvxpy or scipy")
    add("--jobs", type=int, metavar="N", help="threads to use; -1 is all")
    add("--verify", action="store_true", help="check with an independent solver")
    checked = "how many rows --verify checks, evenly spread"
    add("--verify-rows", **_number(checked, "N", 200, 1))
    add(
        "--diagnostics",
        action="store_true",
        help="add the columns loss, gap, n_iter and status",
    )
    long = command.add_argument_group("a long table, with a row for each comparison")
    add = long.add_argument
    add("--side-a", metavar="COLUMN", help="the first label")
    add("--side-b", metavar="COLUMN", help="the second label")
    add("--probability", metavar="COLUMN", help="that the first beats the second")
    add("--by", **_columns("the query or sample that a row belongs to"))
    add(
        "--position-bias",
        nargs="?",
        type=float,
        const=True,
        default=False,
        metavar="LOG-ODDS",
        help="estimate the judge's liking for the first label, or fix it at a number",
    )


def _rank_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "file",
        help="two sides and a winner, scores or wins; or winner and loser; or a square "
        "table of wins; or rankings; - is standard input",
    )
    add(
        "--outcomes",
        action="extend",
        type=_meanings,
        default=[],
        metavar="CELL=MEANING,...",
        help="what words or codes for the result mean: a, b, draw or skip",
    )
    add(
        "--soft",
        action="store_true",
        help="the result is the first side's share of a win, such as 0.9",
    )
    add(
        "--skip-self-play",
        action="store_true",
        help="skip the rows in which a side meets itself",
    )
    add("--mirrored", action="store_true", help="each game is listed from both sides")
    add("--reference", metavar="PLAYER", help="the player whose log-strength is zero")
    add(
        "--pseudocount",
        type=float,
        default=0.0,
        help="shrinks strengths together, so that an unbeaten player has a finite one",
    )
    add(
        "--team-separator",
        type=lambda text: None if text.lower() == "none" else text,
        default="+",
        metavar="TEXT",
        help="what joins the players of a team, or none (default: %(default)s)",
    )
    _solver_flags(command, "newton, mm, cvxpy or scipy")
    add("--plot", metavar="FILE", help="draw the strengths (.png, .pdf, .svg)")
    _exact_names_flag(command)
    _inference_flags(command)
    columns = command.add_argument_group("columns, by name or by position from 1")
    for role, meaning in _ROLES.items():
        columns.add_argument(f"--{role}", metavar="COLUMN", help=meaning)
    add = command.add_argument_group(
        "rankings, with a row for each entrant"
    ).add_argument
    add("--event", **_columns("the race or ballot that a row belongs to"))
    add("--player", metavar="COLUMN", help="the entrant")
    add("--place", metavar="COLUMN", help="the entrant's place; the lowest is best")
    add(
        "--unplaced",
        choices=["last", "skip"],
        help="whether an entrant with no place, as for DNF, lost to all who have one "
        "or took no part; --outcomes DNS=skip makes an exception",
    )


def _inference_flags(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("the model, its errors and its scale")
    add = group.add_argument
    favouring = "numbers that favour the first side; X-Y is a difference"
    add("--covariates", **_columns(favouring))
    add(
        "--ties",
        choices=["half", "davidson"],
        default="half",
        help="a draw is half a win each (the default), or has a probability of its own",
    )
    errors = group.add_mutually_exclusive_group().add_argument
    errors("--robust", action="store_true", help="sandwich standard errors (HC0)")
    errors("--cluster", metavar="COLUMN", help="the same, for rows that share this")
    add("--scale", choices=["log", "elo"], help="add a leaderboard on this scale")
    add("--ranks", action="store_true", help="add each player's best and worst rank")
    level = "the confidence level of every interval"
    add("--level", **_number(level, "LEVEL", 0.95, 0.5, 0.999999))


def _exact_names_flag(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--exact-names",
        action="store_true",
        help="accept a name that differs from a frequent one only by case or a dot",
    )


def _solver_flags(command: argparse.ArgumentParser, solvers: str) -> None:
    command.add_argument("--solver", default="auto", help=f"auto, {solvers}")
    command.add_argument("--tol", type=float, help="the solver's tolerance")
    command.add_argument(
        "--max-iter", type=int, metavar="N", help="its most iterations"
    )


def _file_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("how the file was saved, if unclear").add_argument
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--encoding", metavar="NAME", help="such as cp1251")
    add("--delimiter", metavar="CHARACTER", help="one character, tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a row names the columns",
    )
    add(
        "--missing",
        action="append",
        default=[],
        metavar="TEXT",
        help="a further way that a missing value is written; may be repeated",
    )


def _names(text: str) -> list[str]:
    """Split at commas, except within quotation marks."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]


def _meanings(text: str) -> list[tuple[str, str]]:
    """Split ``0=a,1=b`` into cells and their meanings."""
    parts = [entry.rpartition("=") for entry in _names(text)]
    if not all(sign for _, sign, _ in parts):
        raise argparse.ArgumentTypeError("must read like 1=a,2=b,0=draw")
    return [(cell, meaning.strip().lower()) for cell, _, meaning in parts]


def _columns(meaning: str) -> dict[str, Any]:
    """Describe a flag that takes some columns, and may be repeated."""
    shown = {"metavar": "COLUMN,...", "help": meaning}
    return {"action": "extend", "type": _names, "default": [], **shown}


def _number(
    meaning: str, metavar: str, default: float, low: float, high: float = math.inf
) -> dict[str, Any]:
    """Describe a flag that takes a number within bounds, of its default's type."""

    def number(text: str) -> float:
        if not low <= (value := type(default)(text)) <= high:
            bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {bounds}, not {text}")
        return value

    shown = f"{meaning} (default: {default})"
    return {"type": number, "default": default, "metavar": metavar, "help": shown}
