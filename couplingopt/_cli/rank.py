"""``couplingopt rank``: Bradley-Terry ratings from a file of games."""

from argparse import Namespace
from typing import Any

import numpy as np

from .._io.cells import clean
from .._io.fixtures import GameOptions
from .._io.games import load_games
from .._io.messages import counted, listing, log, quote
from .._io.roles import ROLES
from .._io.source import source_name
from ..models._bradley_terry import BradleyTerry
from .console import show_notes
from .files import check_files, plot_file, stated_form
from .output import Column, standard_output, write_result

_MOST_PLOTTED = 50


def run(arguments: Namespace) -> int:
    """Rate the players of a file. The status is 1 if the fit did not converge."""
    check_files(arguments)
    games = load_games(arguments.file, stated_form(arguments), _options(arguments))
    model = BradleyTerry(**games, pseudocount=arguments.pseudocount)
    players = model.players
    reference = None if arguments.reference is None else clean(arguments.reference)
    if reference is not None and reference not in players:
        raise ValueError(
            f"--reference {quote(reference)} is not among {listing(players)}."
        )
    log.info(
        f"Read {counted(len(games), 'row')} with {counted(len(players), 'player')}."
    )
    try:
        results = model.fit(
            arguments.solver, reference, tol=arguments.tol, max_iter=arguments.max_iter
        )
    except ValueError as error:
        raise ValueError(f"{source_name(arguments.file)}: {error}") from None

    if arguments.output is None:
        summary = results.summary()
        show_notes()
        with standard_output() as out:
            print(summary, file=out)
    else:
        write_result(
            arguments.output,
            _columns(results),
            results.to_xarray(),
            not arguments.quiet,
        )
        if not np.isnan(results.home_advantage):
            log.info(
                f"The home advantage is {results.home_advantage:.6f} in log-odds, with "
                f"standard error {results.home_advantage_se:.6f}."
            )
    if arguments.plot is not None:
        from ..plotting import plot_strengths

        height = 1.4 + 0.24 * min(len(players), _MOST_PLOTTED)
        with plot_file(arguments.plot, (6.5, height)) as ax:
            plot_strengths(results, max_players=_MOST_PLOTTED, ax=ax)
    return 0 if results.converged else 1


def _options(arguments: Namespace) -> GameOptions:
    stated, separator = vars(arguments), arguments.team_separator
    return GameOptions(
        columns={role: stated[role] for role in ROLES if stated[role] is not None},
        outcomes=dict(arguments.outcomes),
        team_separator=None if separator.lower() == "none" else separator,
        exact_names=arguments.exact_names,
        skip_self_play=arguments.skip_self_play,
    )


def _columns(results: Any) -> list[Column]:
    """Return the estimates, strongest player first."""
    interval = results.conf_int()
    columns = {
        "player": results.params.index.astype(object),
        "log_strength": results.params,
        "log_strength_se": results.bse,
        "lower_95": interval[0],
        "upper_95": interval[1],
        "strength": results.strength,
        "strength_se": results.strength_se,
    }
    order = np.argsort(-results.params.to_numpy(), kind="stable")
    return [Column(name, values.to_numpy()[order]) for name, values in columns.items()]
