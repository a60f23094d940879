"""``couplingopt rank``: Bradley-Terry ratings from a file of games or rankings."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from .._base.containers import Data
from .._base.messages import option
from .._games.model import BradleyTerry
from .._games.results import BradleyTerryResults
from .._io.cells import clean
from .._io.games import read_games
from .._io.messages import counted, listing, log, quote, show_notes
from .._io.rankings import read_rankings
from .._io.source import FileOptions, source_name
from .arguments import build_parser, keywords
from .output import check_files, plot_file, standard_output, write_result

_MOST_PLOTTED = 50
_RANKED_BY = "event", "player", "place"

# What makes the model, given its pseudocount; any clusters; and how much was read.
_Input = tuple[Callable[..., BradleyTerry], Data, str]


def run(arguments: Namespace) -> int:
    """Rate the players of a file. The status is 1 if the fit did not converge."""
    check_files(arguments)
    arguments.outcomes = dict(arguments.outcomes)
    read = _read_rankings if _are_rankings(arguments) else _read_games
    build, groups, extent = read(arguments)
    try:
        results = _fit(
            build(pseudocount=arguments.pseudocount), groups, extent, arguments
        )
    except ValueError as error:
        raise ValueError(f"{source_name(arguments.file)}: {error}") from None

    alpha, scale = 1 - arguments.level, arguments.scale or "log"
    board = None
    if arguments.scale or arguments.ranks:
        board = results.leaderboard(scale, alpha)
        if not arguments.ranks:
            board = board.drop(columns=["best_rank", "worst_rank"])
    if arguments.output is None:
        report = str(results.summary(alpha))
        if board is not None:
            report += f"\n\n{_layout(board, scale, arguments.level)}"
        show_notes()
        with standard_output() as out:
            print(report, file=out)
    else:
        _write(results, board, arguments)
    if arguments.plot is not None:
        from ..plotting import plot_strengths

        height = 1.4 + 0.24 * min(len(results.params), _MOST_PLOTTED)
        with plot_file(arguments.plot, (6.5, height)) as ax:
            shown = {"ranks": arguments.ranks, "max_players": _MOST_PLOTTED}
            plot_strengths(results, scale=scale, alpha=alpha, ax=ax, **shown)
    return 0 if results.converged else 1


def _are_rankings(arguments: Namespace) -> bool:
    """Say whether the flags ask for rankings, and refuse those that then do not fit."""
    if not any(getattr(arguments, flag) for flag in (*_RANKED_BY, "unplaced")):
        return False
    if lacking := [option(flag) for flag in _RANKED_BY if not getattr(arguments, flag)]:
        raise ValueError(
            f"rankings need --event, --player and --place. Add {' and '.join(lacking)}."
        )
    usual = vars(build_parser().parse_args(["rank", "-"]))
    own = {*keywords(read_rankings, arguments), *keywords(FileOptions, arguments)}
    for flag in (*keywords(read_games, arguments), "ties"):
        if flag not in own and getattr(arguments, flag) not in (usual[flag], None):
            raise ValueError(f"{option(flag)} is for games, and not for rankings.")
    return True


def _read_rankings(arguments: Namespace) -> _Input:
    options = FileOptions(**keywords(FileOptions, arguments))
    found = read_rankings(arguments.file, options, **keywords(read_rankings, arguments))
    groups, extent = found.pop("groups", None), counted(len(found["top"]), "event")
    return partial(BradleyTerry.from_rankings, **found), groups, extent


def _read_games(arguments: Namespace) -> _Input:
    games = read_games(arguments.file, **keywords(read_games, arguments))
    exog = {name: games.pop(name) for name in dict.fromkeys(arguments.covariates)}
    groups = games.pop(arguments.cluster) if arguments.cluster else None
    build = partial(BradleyTerry, **games, exog=exog or None, ties=arguments.ties)
    return build, groups, counted(len(games), "row")


def _fit(
    model: BradleyTerry, groups: Data, extent: str, arguments: Namespace
) -> BradleyTerryResults:
    players = model.players
    reference = None if arguments.reference is None else clean(arguments.reference)
    if reference is not None and reference not in players:
        raise ValueError(
            f"--reference {quote(reference)} is not among {listing(players)}."
        )
    log.info(f"Read {extent} with {counted(len(players), 'player')}.")
    plain = "HC0" if arguments.robust else "nonrobust"
    return model.fit(
        arguments.solver,
        reference,
        tol=arguments.tol,
        max_iter=arguments.max_iter,
        cov_type=plain if groups is None else "cluster",
        cov_kwds=None if groups is None else {"groups": groups},
    )


def _layout(board: pd.DataFrame, scale: str, level: float) -> str:
    digits = 0 if scale == "elo" else 4
    title = f"Ratings on the {'Elo' if scale == 'elo' else 'log'} scale"
    table = board.rename_axis(None).to_string(float_format=f"{{:.{digits}f}}".format)
    return f"{title}, with {100 * level:g}% intervals\n{table}"


def _write(
    results: BradleyTerryResults, board: pd.DataFrame | None, arguments: Namespace
) -> None:
    """Write a row for each player, strongest first, and note the other estimates."""
    lower, upper = (f"{end}_{100 * arguments.level:g}" for end in ("lower", "upper"))
    interval = results.conf_int(1 - arguments.level)
    table = pd.DataFrame(
        {
            "log_strength": results.params,
            "log_strength_se": results.bse,
            lower: interval[0],
            upper: interval[1],
            "strength": results.strength,
            "strength_se": results.strength_se,
        }
    )
    added = pd.DataFrame(index=table.index)
    if board is not None:
        elo = {"rating": "elo", "lower": f"elo_{lower}", "upper": f"elo_{upper}"}
        board = board.rename(columns=elo) if arguments.scale == "elo" else board
        added = board.drop(columns=list(elo), errors="ignore").reindex(table.index)
    dataset = results.to_xarray().assign(
        {name: ("player", values.to_numpy()) for name, values in added.items()}
    )
    table = table.join(added).sort_values(
        "log_strength", ascending=False, kind="stable"
    )
    write_result(arguments.output, [table.reset_index(names="player")], dataset)

    others = [("home advantage", results.home_advantage, results.home_advantage_se)]
    for name, effect in results.exog_params.items():
        others.append((f"effect of {quote(name)}", effect, results.exog_bse[name]))
    others.append(("tie parameter", results.tie_parameter, results.tie_parameter_se))
    for name, value, error in others:
        if not np.isnan(value):
            unit = "" if name == "tie parameter" else " in log-odds"
            log.info(
                f"The {name} is {value:.6g}{unit}, with standard error {error:.6g}."
            )
