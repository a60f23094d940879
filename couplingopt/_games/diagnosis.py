"""Whether the games can determine the parameters, and who is to blame if not."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError
from scipy.sparse import csgraph

from .._base.messages import listing
from .boundary import above_boundary
from .games import Games
from .likelihood import NO_INFLUENCE, Likelihood, Point, gram
from .linear import flat_direction

_MOST_NAMES = 12
_MOST_GROUPS = 6
_CONFOUNDED = (
    "The home advantage cannot be told apart from the strengths, as when each pair "
    "always meets on the same ground."
)
_INFINITE_HOME = "The home advantage has no finite estimate"

PSEUDOCOUNT_CURE = "Add games, or set a pseudocount such as pseudocount=0.5."


def diagnose(likelihood: Likelihood) -> str | None:
    """Raise ``ValueError`` if no estimate exists.

    Returns
    -------
    str or None
        A warning, if only the pseudocount decides part of the estimate.
    """
    games = likelihood.games
    _check_home_results(games)
    graph = _win_graph(games)
    one_sided = _one_sided(games, graph)
    problem = (one_sided and _strangers(games, graph)) or _inseparable(games)
    if not likelihood.pseudocount:
        problem = problem or one_sided
    if not problem and games.has_teams:
        # A ridge through a random point comes from the fixtures, not the results.
        anywhere = np.random.default_rng(0).uniform(-1, 1, games.n_players + 1)
        problem = _ridge(likelihood.at(anywhere))
    elif not problem and games.has_home:
        problem = _singles_home(games, bool(likelihood.pseudocount))
    if problem and not likelihood.pseudocount:
        raise ValueError(f"{problem} {PSEUDOCOUNT_CURE}")
    return problem and f"{problem} Only the pseudocount decides between them."


def check_maximum(point: Point, on_boundary: np.ndarray) -> str | None:
    """Raise ``ValueError`` if a team fit ended on a ridge or was heading to infinity.

    No graph settles this beforehand. Either way, some direction no longer changes
    the chances in any fixture whose result is still in doubt.

    Returns
    -------
    str or None
        A warning, if some games were played wholly among strengths of zero.
    """
    games = above_boundary(point.games, on_boundary)
    n_void = len(point.games.a) - len(games.a)
    has_home = point.games.has_home
    point = Likelihood(games, 0.0).at(point.params)
    is_certain = ((games.wins_a == 0) & (point.chance_a < NO_INFLUENCE)) | (
        (games.wins_b == 0) & (point.chance_b < NO_INFLUENCE)
    )
    information = gram(point.jacobian, 1.0 - is_certain)
    is_flat = _flat_parameters(games, information, on_boundary)
    # These fell to zero too, yet must stay infinitely above someone they beat.
    is_flat[:-1] |= (information.diagonal()[:-2] < NO_INFLUENCE**2) & ~on_boundary
    if is_flat[-1] or has_home != games.has_home:
        raise ValueError(
            f"{_INFINITE_HOME}, or no single one: the strengths can make up for any "
            f"change in it. Leave out `home`. {PSEUDOCOUNT_CURE}"
        )
    if is_flat.any():
        raise ValueError(
            "There is no finite estimate, or no single one: the likelihood stays level "
            f"or keeps rising as the strengths of {listed(games, is_flat[:-1])} move "
            f"against the others. {PSEUDOCOUNT_CURE}"
        )
    if not n_void:
        return None
    return (
        f"The strengths of {listed(games, on_boundary)} fall to zero although some "
        "games were among them alone. The likelihood then has no maximum, only this "
        f"limit, which cannot rank those players. {PSEUDOCOUNT_CURE}"
    )


def listed(games: Games, chosen: np.ndarray) -> str:
    """Name the players in a mask."""
    return listing((games.players[at] for at in np.flatnonzero(chosen)), _MOST_NAMES)


def _groups(games: Games, group_of: np.ndarray, groups: np.ndarray) -> str:
    """Name the members of each group, smallest group first."""
    first = groups[np.argsort(np.bincount(group_of)[groups], kind="stable")]
    shown = ", ".join(f"[{listed(games, group_of == g)}]" for g in first[:_MOST_GROUPS])
    hidden = len(groups) - _MOST_GROUPS
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def _graph(size: int, tails: np.ndarray, heads: np.ndarray, weights: Any = 1.0) -> Any:
    where = tails.astype(np.int32), heads.astype(np.int32)
    return sparse.csr_array((np.full(len(tails), weights), where), shape=(size, size))


def _win_graph(games: Games) -> Any:
    """Link winners to losers; players come first among the nodes."""
    winner, loser, _ = games.victories()
    if not games.has_teams:
        return _graph(games.n_players, winner, loser)
    # Each team is two more nodes, so that large teams need no link for every pair.
    as_winner, as_loser = games.n_players, games.n_players + games.n_teams
    owner, members = games.owner, games.members
    has_won, has_lost = np.isin(owner, winner), np.isin(owner, loser)
    return _graph(
        as_loser + games.n_teams,
        np.r_[members[has_won], as_winner + winner, as_loser + owner[has_lost]],
        np.r_[as_winner + owner[has_won], as_loser + loser, members[has_lost]],
    )


def _strangers(games: Games, graph: Any) -> str | None:
    _, group_of = csgraph.connected_components(graph, directed=False)
    group_of = group_of[: games.n_players]
    groups = np.unique(group_of)
    if len(groups) == 1:
        return None
    problem = (
        f"The players form {len(groups):,} groups that never met, so the games cannot "
        f"compare them: {_groups(games, group_of, groups)}."
    )
    is_idle = np.bincount(group_of)[group_of] == 1
    if is_idle.any():
        problem += f" Every count is zero for {listed(games, is_idle)}."
    return problem


def _inseparable(games: Games) -> str | None:
    if not games.has_teams:
        return None
    # Players of the same teams have the same sum of those teams' random tags.
    tags = np.random.default_rng(0).integers(2**64, size=games.n_teams, dtype=np.uint64)
    tags[np.bincount(np.r_[games.a, games.b], minlength=games.n_teams) == 0] = 0
    signature = np.zeros(games.n_players, np.uint64)
    np.add.at(signature, games.members, tags[games.owner])
    _, group_of, sizes = np.unique(signature, return_inverse=True, return_counts=True)
    if sizes.max() == 1:
        return None
    partners = _groups(games, group_of, np.flatnonzero(sizes > 1))
    return (
        "These partners never played apart and are inseparable, so the games give "
        f"only their joint strength: {partners}."
    )


def _one_sided(games: Games, graph: Any) -> str | None:
    """Find groups that never lost to the rest, or never beat them."""
    n_groups, group_of = csgraph.connected_components(graph, connection="strong")
    groups = np.unique(group_of[: games.n_players])
    if len(groups) == 1:
        return None
    winner, loser = (group_of[nodes] for nodes in graph.nonzero())
    group_of = group_of[: games.n_players]
    sizes = np.bincount(group_of, minlength=n_groups)
    findings = []
    for linked, alone, together in (
        (loser, "Unbeaten", "Never lost to anyone outside their group"),
        (winner, "Winless", "Never beat anyone outside their group"),
    ):
        extreme = np.setdiff1d(groups, linked[winner != loser])
        is_alone = np.isin(group_of, extreme[sizes[extreme] == 1])
        if is_alone.any():
            findings.append(f"{alone}: {listed(games, is_alone)}.")
        # A majority is only the other side of a finding about the few.
        few = extreme[(sizes[extreme] > 1) & (2 * sizes[extreme] <= games.n_players)]
        if len(few):
            findings.append(f"{together}: {_groups(games, group_of, few)}.")
    return " ".join(["There is no finite estimate of the strengths.", *findings])


def _check_home_results(games: Games) -> None:
    for wins, outcome in (games.wins_b, "won"), (games.wins_a, "lost"):
        if games.has_home and not wins[games.at_home].any():
            raise ValueError(
                f"{_INFINITE_HOME}: the home side {outcome} every game. Leave out "
                "`home`; a pseudocount acts only on the strengths."
            )


def _singles_home(games: Games, is_penalised: bool) -> str | None:
    """Look for cycles of wins that bound the home advantage on each side.

    Strengths cancel around a cycle, so one with more away than home wins bounds
    it from above. Without one, strengths can make up for any increase.
    """
    winner, loser, ground = games.victories()
    if is_penalised:  # only a flat direction matters, and that ignores who won
        winner, loser = np.r_[winner, loser], np.r_[loser, winner]
        ground = np.r_[ground, -ground]
    bounded = [
        _has_negative_cycle(games.n_players, winner, loser, sign * ground)
        for sign in (1, -1)
    ]
    if all(bounded):
        return None
    if not any(bounded):
        return _CONFOUNDED
    return (
        f"{_INFINITE_HOME}: the strengths can explain every "
        f"{'home' if bounded[0] else 'away'} win, however far it goes."
    )


def _has_negative_cycle(
    size: int, tails: np.ndarray, heads: np.ndarray, weights: np.ndarray
) -> bool:
    # Nearly always there is one with no positive link, which is quick to find.
    free = _graph(size, tails[weights <= 0], heads[weights <= 0])
    _, group_of = csgraph.connected_components(free, connection="strong")
    if (group_of[tails] == group_of[heads])[weights < 0].any():
        return True
    # Bellman and Ford. Unlike SciPy's, this stops as soon as nothing changes.
    distance = np.zeros(size, int)
    for _ in range(size):
        before = distance.copy()
        np.minimum.at(distance, heads, before[tails] + weights)
        if np.array_equal(distance, before):
            return False
    return True


def _ridge(point: Point) -> str | None:
    games = point.games
    information = gram(point.jacobian, np.ones(len(games.a)))
    is_flat = _flat_parameters(games, information, np.zeros(games.n_players, bool))
    if is_flat[-1]:
        return _CONFOUNDED
    if not is_flat.any():
        return None
    return (
        f"The line-ups cannot separate the strengths of {listed(games, is_flat[:-1])}: "
        "different values give the same chances in every game, as in mixed doubles or "
        "with too few fixtures."
    )


def _flat_parameters(games: Games, information: Any, ignored: np.ndarray) -> np.ndarray:
    """Mark the parameters that can move at no cost, against the bulk of the players."""
    try:
        direction = flat_direction(information, games.n_players, 1e-12)
    except LinAlgError:  # rounding has outweighed the shift
        direction = flat_direction(information, games.n_players, 1e-7)
    direction[:-1] -= np.quantile(direction[:-1][~ignored], 0.5, method="lower")
    return (np.abs(direction) > 1e-5) & np.append(~ignored, games.has_home)
