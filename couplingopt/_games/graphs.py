"""What the graph of wins says about the existence of an estimate."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from .._base.arrays import Indices
from .games import Games
from .messages import HOME_CONFOUNDED, INFINITE_HOME, listed, listed_groups


def _graph(size: int, tails: Indices, heads: Indices) -> sparse.csr_array:
    where = tails.astype(np.int32), heads.astype(np.int32)
    return sparse.csr_array((np.ones(len(tails)), where), shape=(size, size))


def win_graph(games: Games) -> sparse.csr_array:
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


def strangers(games: Games, graph: sparse.csr_array) -> str | None:
    """Find groups that never met."""
    _, group_of = csgraph.connected_components(graph, directed=False)
    group_of = group_of[: games.n_players]
    groups = np.unique(group_of)
    if len(groups) == 1:
        return None
    problem = (
        f"The players form {len(groups):,} groups that never met, so the games cannot "
        f"compare them: {listed_groups(games, group_of, groups)}."
    )
    is_idle = np.bincount(group_of)[group_of] == 1
    if is_idle.any():
        problem += f" Every count is zero for {listed(games, is_idle)}."
    return problem


def inseparable(games: Games) -> str | None:
    """Find partners who never played apart."""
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
    partners = listed_groups(games, group_of, np.flatnonzero(sizes > 1))
    return (
        "These partners never played apart and are inseparable, so the games give "
        f"only their joint strength: {partners}."
    )


def one_sided(games: Games, graph: sparse.csr_array) -> str | None:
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
            findings.append(f"{together}: {listed_groups(games, group_of, few)}.")
    return " ".join(["There is no finite estimate of the strengths.", *findings])


def check_home_results(games: Games) -> None:
    """Raise ``ValueError`` if the home side won every game, or lost every one."""
    for wins, outcome in (games.wins_b, "won"), (games.wins_a, "lost"):
        if games.has_home and not wins[games.at_home].any():
            raise ValueError(
                f"{INFINITE_HOME}: the home side {outcome} every game. Leave out "
                "`home`; a pseudocount acts only on the strengths."
            )


def singles_home(games: Games, is_penalised: bool) -> str | None:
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
        return HOME_CONFOUNDED
    return (
        f"{INFINITE_HOME}: the strengths can explain every "
        f"{'home' if bounded[0] else 'away'} win, however far it goes."
    )


def _has_negative_cycle(
    size: int, tails: Indices, heads: Indices, weights: Indices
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
