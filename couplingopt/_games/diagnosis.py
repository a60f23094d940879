"""Whether the games can determine the parameters, and who is to blame if not."""

import numpy as np
from scipy.linalg import LinAlgError

from .._base.arrays import Floats, Mask
from . import graphs
from .basis import row_weights
from .boundary import above_boundary
from .games import Games
from .information import assemble
from .likelihood import NO_INFLUENCE, Likelihood, Point
from .linear import Matrix, flat_direction
from .messages import (
    HOME_CONFOUNDED,
    INFINITE_HOME,
    PSEUDOCOUNT_CURE,
    listed,
    listed_effects,
    simplification,
)
from .ties import Curvature, Outcomes, outcome_curvature

# A random move has size 1, so any smaller part of it is noise.
_FLAT = 1e-5


def diagnose(likelihood: Likelihood) -> str | None:
    """Raise ``ValueError`` if the fixtures or the graph of wins rule out an estimate.

    Returns
    -------
    str or None
        A warning, if only the pseudocount decides part of the estimate.
    """
    games, is_penalised = likelihood.games, bool(likelihood.pseudocount)
    graphs.check_home_results(games)
    _check_repeats(games)
    graph = graphs.win_graph(games)
    one_sided = graphs.one_sided(games, graph)
    problem = one_sided and graphs.strangers(games, graph)
    problem = problem or graphs.inseparable(games)
    if not is_penalised:
        problem = problem or one_sided
    if not problem and games.has_home and not games.has_teams:
        problem = graphs.singles_home(games, is_penalised)
    if games.exog_names and (is_penalised or not problem):
        problem = " ".join(filter(None, [problem, _ridge(likelihood, problem)]))
    elif games.has_teams and not problem:
        problem = _ridge(likelihood, None)
    if problem and not is_penalised:
        raise ValueError(f"{problem} {PSEUDOCOUNT_CURE}")
    return f"{problem} Only the pseudocount decides between them." if problem else None


def undetermined(likelihood: Likelihood) -> Floats:
    """Return a random move of the parameters that no result of these fixtures shows.

    It is zero if there is none, and its effects are as in `Basis.mixing`.
    """
    games = likelihood.games
    # A ridge through a random point comes from the fixtures, not the results.
    anywhere = np.random.default_rng(0).uniform(-1, 1, games.n_params)
    every = np.ones(len(games.a))
    information = _unit_information(likelihood.at(anywhere), Outcomes(*[every] * 3))
    return _flat_move(games, information, np.zeros(games.n_players, bool))


def check_maximum(point: Point, on_boundary: Mask) -> str | None:
    """Raise ``ValueError`` if a team fit ended on a ridge or was heading to infinity.

    No graph settles this beforehand. Either way, some direction no longer changes
    the odds between any two results that are still possible.

    Returns
    -------
    str or None
        A warning, if some games were played wholly among strengths of zero.
    """
    is_kept, has_home = above_boundary(point.games, on_boundary), point.games.has_home
    games = point.games.take(is_kept)
    point = Likelihood(games, 0.0).at(point.params)
    information = _unit_information(point, _possible_results(point))
    is_flat = _flat_move(games, information, on_boundary) != 0
    players, effects = np.split(is_flat, [games.n_players])
    # These fell to zero too, yet must stay infinitely above someone they beat.
    players |= (information.diagonal()[: len(players)] < NO_INFLUENCE**2) & ~on_boundary
    if effects[1:].any():
        raise ValueError(
            "There is no finite estimate, or no single one, for "
            f"{listed_effects(games, effects)}: with the strengths making up for it, "
            "the likelihood stays level or keeps rising. "
            f"{simplification(games, effects)}. {PSEUDOCOUNT_CURE}"
        )
    if effects[0] or has_home != games.has_home:
        raise ValueError(
            f"{INFINITE_HOME}, or no single one: the strengths can make up for any "
            f"change in it. Leave out `home`. {PSEUDOCOUNT_CURE}"
        )
    if players.any():
        raise ValueError(
            "There is no finite estimate, or no single one: the likelihood stays level "
            f"or keeps rising as the strengths of {listed(games, players)} move "
            f"against the others. {PSEUDOCOUNT_CURE}"
        )
    if is_kept.all():
        return None
    return (
        f"The strengths of {listed(games, on_boundary)} fall to zero although some "
        "games were among them alone. The likelihood then has no maximum, only this "
        f"limit, which cannot rank those players. {PSEUDOCOUNT_CURE}"
    )


def _check_repeats(games: Games) -> None:
    """Refuse a covariate that is zero, or a sum of other covariates and ``home``."""
    for at in np.flatnonzero(~games.exog.any(axis=0)):
        name, others = games.exog_names[at], np.abs(games.mixing()[:, at + 1]) > _FLAT
        others[at + 1] = False
        if not others.any():
            raise ValueError(
                f"The covariate {name!r} is zero in every game, so it has no estimate. "
                "Leave it out."
            )
        raise ValueError(
            f"The covariate {name!r} is confounded with "
            f"{listed_effects(games, others)}: their effects cannot be told apart, "
            "because one column follows from the rest. Leave one out; a pseudocount "
            "acts only on the strengths."
        )


def _ridge(likelihood: Likelihood, known: str | None) -> str | None:
    """Name what the fixtures leave open; after a ``known`` problem, only covariates."""
    games = likelihood.games
    players, effects = np.split(undetermined(likelihood) != 0, [games.n_players])
    if effects[1:].any():
        return (
            f"The strengths are confounded with {listed_effects(games, effects)}: "
            "they cannot be told apart, as when a covariate depends only on who plays. "
            f"{simplification(games, effects)}, unless it can vary between games of "
            "the same sides."
        )
    if known or not (players.any() or effects[0]):
        return None
    if effects[0]:
        return HOME_CONFOUNDED
    return (
        f"The line-ups cannot separate the strengths of {listed(games, players)}: "
        "different values give the same chances in every game, as in mixed doubles or "
        "with too few fixtures."
    )


def _possible_results(point: Point) -> Outcomes:
    """Give 1 to each result that was seen or still has a chance, and 0 to the rest."""
    games, nothing = point.games, np.zeros_like(point.logit)
    won, lost = games.outright_wins()
    counts = won, nothing if games.draws is None else games.draws, lost
    chances = point.outcomes or (point.chance_a, nothing, point.chance_b)
    pairs = zip(counts, chances, strict=True)
    return Outcomes(*(((n > 0) | (p >= NO_INFLUENCE)).astype(float) for n, p in pairs))


def _unit_information(point: Point, possible: Outcomes) -> Matrix:
    """Return the information if every pair of possible results counted the same."""
    weight = row_weights(point.games.exog) ** 2
    if point.outcomes is None:
        return assemble(point, Curvature(weight * possible.a * possible.b))
    return assemble(point, outcome_curvature(possible, weight))


def _flat_move(games: Games, information: Matrix, ignored: Mask) -> Floats:
    """Return a move that costs nothing, against the majority of the players."""
    try:
        move = flat_direction(information, games.n_players, 1e-12)
    except LinAlgError:  # rounding has outweighed the shift
        move = flat_direction(information, games.n_players, 1e-7)
    players, effects = np.split(move, [games.n_players])
    players -= np.quantile(players[~ignored], 0.5, method="lower")
    players[ignored] = 0.0
    move[(np.abs(move) <= _FLAT) | ~games.is_estimated] = 0.0
    effects[:] = games.mixing() @ effects
    return np.where(np.abs(move) > _FLAT, move, 0.0)
