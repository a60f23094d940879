"""Whether the games have one finite estimate, and who is to blame if not.

Before a fit, the graph of wins settles it for the strengths of singles, and a flat
direction of the information shows what the fixtures leave open. A linear program finds
covariates that separate the games. With teams, the rest shows only after the fit.

With the players' traits in place of free strengths, the graph says nothing, and their
coefficients are judged as other covariates' are. Masks list them after the effects.
"""

from itertools import compress, permutations

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import LinAlgError
from scipy.sparse import csgraph

from .._base.arrays import Floats, Indices, Mask
from .._base.messages import listing, option, worded
from .games import Games, row_weights
from .likelihood import (
    NO_INFLUENCE,
    RESULT_SLOPES,
    Evaluation,
    Likelihood,
    assemble,
    result_curvature,
)
from .linear import Information

# A random move has size 1, so any smaller part of it is noise.
_FLAT = 1e-5
# How far the linear program may break a condition, which is scaled to size 1.
_SLACK = 1e-9
_MOST_NAMES = 12
_HOME_CONFOUNDED = (
    "The home advantage cannot be told apart from the strengths, as when each pair "
    "always meets on the same ground."
)
_INFINITE_HOME = "The home advantage has no finite estimate"


def diagnose(likelihood: Likelihood) -> str | None:
    """Raise ``ValueError`` if the fixtures or the graph of wins rule out an estimate.

    Returns
    -------
    str or None
        A warning, if only the pseudocount decides part of the estimate.
    """
    games, is_penalised = likelihood.games, bool(likelihood.pseudocount)
    _check_home_results(games)
    _check_repeats(games)
    problem = None if games.traits.names else _graph_problem(games, is_penalised)
    if (games.exog_names or games.traits.names) and (is_penalised or not problem):
        problem = " ".join(filter(None, [problem, _ridge(games, problem)]))
    elif games.has_teams and not problem:
        problem = _ridge(games, None)
    if problem and not is_penalised:
        raise ValueError(f"{problem} {_pseudocount_cure()}")
    return f"{problem} Only the pseudocount decides between them." if problem else None


def check_separation(games: Games, strengths_move: bool) -> None:
    """Raise ``ValueError`` that names the effects which separate the games.

    The games are *separated* if some move of the parameters lowers the odds of no
    observed result against any other, and raises some. The likelihood then rises for
    ever along it. Where the logits are linear in the parameters, a linear program finds
    such a move (Konis, "Linear programming algorithms for detecting separated data in
    binary logistic regression models").

    Strengths cannot help to separate if a pseudocount holds them, and with teams their
    help is judged after the fit.
    """
    for with_strengths in [False, True][: 1 + strengths_move]:
        blamed = _SeparationProgram(games, with_strengths).blame()
        if not blamed.any():
            continue
        names, cure = _listed_effects(games, blamed), _simplification(games, blamed)
        if with_strengths:
            cause = f"{'through' if games.traits.names else 'with'} the strengths"
            cure += f". {_pseudocount_cure()}"
        else:
            cause = "whatever the strengths"
            cure += ", or add games; a pseudocount acts only on the strengths."
        if games.draws is not None and not np.any(games.results()[:2]):
            raise ValueError(
                f"There is no finite estimate for {names}: every game was a draw. "
                + cure
            )
        raise ValueError(
            f"There is no finite estimate for {names}, which, {cause}, can separate "
            "the games: ever larger values explain some results perfectly and none "
            f"worse. {cure}"
        )


def check_maximum(point: Evaluation, on_boundary: Mask) -> str | None:
    """Raise ``ValueError`` if a team fit ended on a ridge or was heading to infinity.

    No graph settles this beforehand. Either way, some direction no longer changes
    the odds between any two results that are still possible.

    Returns
    -------
    str or None
        A warning, if some games were played wholly among strengths of zero.
    """
    is_kept, has_home = point.games.above_boundary(on_boundary), point.games.has_home
    games = point.games.take(is_kept)
    point = Likelihood(games, 0.0).at(point.params)
    if games.traits.names:  # what rounding leaves of a vanished player would mislead
        fall = np.where(point.influence < NO_INFLUENCE, -1e4, 0.0)
        point = point.moved(slice(len(fall)), fall)
    is_possible = (np.array(games.results()) > 0) | (point.chances >= NO_INFLUENCE)
    information = _unit_information(point, is_possible)
    is_flat = _flat_move(games, information, on_boundary) != 0
    players, effects = np.split(is_flat, [games.n_players])
    if not games.traits.names:
        # These fell to zero too, yet must stay infinitely above someone they beat.
        is_faded = information.diagonal()[: len(players)] < NO_INFLUENCE**2
        players |= is_faded & ~on_boundary
    if effects[1:].any():
        raise ValueError(
            "There is no finite estimate, or no single one, for "
            f"{_listed_effects(games, effects)}: with the strengths making up for it, "
            "the likelihood stays level or keeps rising. "
            f"{_simplification(games, effects)}. {_pseudocount_cure()}"
        )
    if effects[0] or has_home != games.has_home:
        raise ValueError(
            f"{_INFINITE_HOME}, or no single one: the strengths can make up for any "
            f"change in it. {_without_home()}. {_pseudocount_cure()}"
        )
    if players.any():
        raise ValueError(
            "There is no finite estimate, or no single one: the likelihood stays level "
            f"or keeps rising as the strengths of {_listed(games, players)} move "
            f"against the others. {_pseudocount_cure()}"
        )
    if is_kept.all():
        return None
    return (
        f"The strengths of {_listed(games, on_boundary)} fall to zero although some "
        "games were among them alone. The likelihood then has no maximum, only this "
        f"limit, which cannot rank those players. {_pseudocount_cure()}"
    )


def check_rival_maxima(best: Evaluation, equally_good: list[Evaluation]) -> str | None:
    """Raise, or with a pseudocount return a warning, if equal maxima disagree."""
    strengths = np.exp([point.log_strength for point in equally_good])
    differs = np.ptp(strengths, axis=0) > 1e-3 * strengths.max()
    if not differs.any():
        return None
    problem = (
        "Several estimates fit equally well, and they disagree about "
        f"{_listed(best.games, differs)}."
    )
    if not best.likelihood.pseudocount:
        raise ValueError(f"{problem} {_pseudocount_cure()}")
    return f"{problem} This is one of them; a larger pseudocount may leave only one."


def undetermined(games: Games) -> Floats:
    """Return a random move of the parameters that no result of these fixtures shows.

    It is zero if there is none. The effects and any traits' coefficients follow the
    players; divide them by their ``scales`` to report them.
    """
    # A ridge through a random point comes from the fixtures, not the results.
    anywhere = np.random.default_rng(0).uniform(-1, 1, games.n_params)
    every = np.ones_like(games.results())
    information = _unit_information(Likelihood(games, 0.0).at(anywhere), every)
    return _flat_move(games, information, np.zeros(games.n_players, bool))


def _check_home_results(games: Games) -> None:
    """Raise ``ValueError`` if the home side won every game, or lost every one."""
    for wins, outcome in (games.wins_b, "won"), (games.wins_a, "lost"):
        if games.has_home and not wins[games.at_home].any():
            raise ValueError(
                f"{_INFINITE_HOME}: the home side {outcome} every game. "
                f"{_without_home()}; a pseudocount acts only on the strengths."
            )


def _check_repeats(games: Games) -> None:
    """Refuse a covariate that is zero, or a sum of other covariates and ``home``."""
    traits = games.traits
    for at in np.flatnonzero(~traits.columns.any(axis=0)):
        others = np.abs(traits.mixing[:at, at]) > _FLAT
        cause = "is the same for all who played, and only differences count"
        if others.any():
            cause = (
                f"is confounded with {listing(compress(traits.names, others))}: among "
                "those who played, it follows from them and a constant"
            )
        raise ValueError(
            f"The player covariate {traits.names[at]!r} {cause}. So it has no "
            "estimate; leave it out."
        )
    for at in np.flatnonzero(~games.exog.any(axis=0)):
        name, others = games.exog_names[at], np.abs(games.mixing[:, at + 1]) > _FLAT
        others[at + 1] = False
        if not others.any():
            raise ValueError(
                f"The covariate {name!r} is zero in every game, so it has no estimate. "
                "Leave it out."
            )
        raise ValueError(
            f"The covariate {name!r} is confounded with "
            f"{_listed_effects(games, others)}: their effects cannot be told apart, "
            "because one column follows from the rest. Leave one out; a pseudocount "
            "acts only on the strengths."
        )


def _graph_problem(games: Games, is_penalised: bool) -> str | None:
    """Say what keeps free strengths from an estimate, judging by who beat whom."""
    graph = _win_graph(games)
    one_sided = _one_sided(games, graph)
    problem = (one_sided and _strangers(games, graph)) or _inseparable(games)
    if not is_penalised:
        problem = problem or one_sided
    if not problem and games.has_home and not games.has_teams:
        problem = _singles_home(games, is_penalised)
    return problem


def _win_graph(games: Games) -> sparse.csr_array:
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


def _graph(size: int, tails: Indices, heads: Indices) -> sparse.csr_array:
    where = tails.astype(np.int32), heads.astype(np.int32)
    return sparse.csr_array((np.ones(len(tails)), where), shape=(size, size))


def _strangers(games: Games, graph: sparse.csr_array) -> str | None:
    """Find groups that never met."""
    _, group_of = csgraph.connected_components(graph, directed=False)
    group_of = group_of[: games.n_players]
    groups = np.unique(group_of)
    if len(groups) == 1:
        return None
    problem = (
        f"The players form {len(groups):,} groups that never met, so the games cannot "
        f"compare them: {_listed_groups(games, group_of, groups)}."
    )
    is_idle = np.bincount(group_of)[group_of] == 1
    if is_idle.any():
        problem += f" Every count is zero for {_listed(games, is_idle)}."
    return problem


def _inseparable(games: Games) -> str | None:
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
    partners = _listed_groups(games, group_of, np.flatnonzero(sizes > 1))
    return (
        "These partners never played apart and are inseparable, so the games give "
        f"only their joint strength: {partners}."
    )


def _one_sided(games: Games, graph: sparse.csr_array) -> str | None:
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
            findings.append(f"{alone}: {_listed(games, is_alone)}.")
        # A majority is only the other side of a finding about the few.
        few = extreme[(sizes[extreme] > 1) & (2 * sizes[extreme] <= games.n_players)]
        if len(few):
            findings.append(f"{together}: {_listed_groups(games, group_of, few)}.")
    return " ".join(["There is no finite estimate of the strengths.", *findings])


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
        return _HOME_CONFOUNDED
    return (
        f"{_INFINITE_HOME}: the strengths can explain every "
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


def _ridge(games: Games, known: str | None) -> str | None:
    """Name what the fixtures leave open; after a ``known`` problem, only covariates."""
    players, effects = np.split(undetermined(games) != 0, [games.n_players])
    if games.traits.names and effects.any():
        return (
            f"The games cannot measure {_listed_effects(games, effects)}: different "
            "values give the same chances, as when a covariate is equal for all who "
            f"meet, or is confounded with another. {_simplification(games, effects)}."
        )
    if effects[1:].any():
        return (
            f"The strengths are confounded with {_listed_effects(games, effects)}: "
            "they cannot be told apart, as when a covariate depends only on who plays. "
            f"{_simplification(games, effects)}, unless it can vary between games of "
            "the same sides."
        )
    if known or not (players.any() or effects[0]):
        return None
    if effects[0]:
        return _HOME_CONFOUNDED
    return (
        f"The line-ups cannot separate the strengths of {_listed(games, players)}: "
        "different values give the same chances in every game, as in mixed doubles or "
        "with too few fixtures."
    )


def _unit_information(point: Evaluation, is_possible: np.ndarray) -> Information:
    """Return the information if every pair of possible results counted the same."""
    games = point.games
    by_player = row_weights(games.traits.columns)
    by_team = np.minimum.reduceat(by_player[games.members], games.starts[:-1])
    weight = (
        np.min([row_weights(games.exog), by_team[games.a], by_team[games.b]], 0) ** 2
    )
    return Information(assemble(point, result_curvature(1.0 * is_possible, weight)))


def _flat_move(games: Games, information: Information, ignored: Mask) -> Floats:
    """Return a move that costs nothing, against the majority of the players."""
    try:
        move = games.flat_direction(information, 1e-12)
    except LinAlgError:  # rounding has outweighed the shift
        move = games.flat_direction(information, 1e-7)
    players, effects = np.split(move, [games.n_players])
    traits = games.traits.mixing @ games.traits.coordinates @ players
    players -= np.quantile(players[~ignored], 0.5, method="lower")
    players[ignored] = 0.0
    move[(np.abs(move) <= _FLAT) | ~games.is_estimated] = 0.0
    effects[:] = games.mixing @ effects
    move = np.r_[move, traits]
    return np.where(np.abs(move) > _FLAT, move, 0.0)


class _SeparationProgram:
    """The linear program, which takes on conditions only as they are broken."""

    def __init__(self, games: Games, with_strengths: bool) -> None:
        self._conditions = _conditions(games, with_strengths)
        self._gain = self._conditions.sum(axis=0)
        n_conditions, self._n_variables = self._conditions.shape
        self._batch = 200 + 5 * self._n_variables
        self._is_active = np.zeros(n_conditions, bool)
        self._is_active[:: 1 + n_conditions // self._batch] = True
        n_traits = len(games.traits.names)
        mixing = linalg.block_diag(games.mixing, games.traits.mixing)
        mixing /= np.abs(mixing).max(axis=1, keepdims=True)
        self._effects = np.pad(mixing, ((0, 0), (self._n_variables - len(mixing), 0)))
        is_unused = ~games.is_estimated[games.n_players :]
        self._is_unused = np.r_[is_unused, np.full(n_traits, not with_strengths)]

    def blame(self) -> Mask:
        """Mark effects that separate, leaving out any that merely go along."""
        blamed = np.zeros_like(self._is_unused)
        while (move := self._move(held := blamed | self._is_unused)) is not None:
            for effect in np.flatnonzero(~held):
                trial = held | (np.arange(len(held)) == effect)
                if abs(self._effects[effect] @ move) < _SLACK:
                    held = trial
                elif (other := self._move(trial)) is not None:
                    held, move = trial, other
            if held.all():
                break
            blamed |= ~held
        return blamed

    def _move(self, held: Mask) -> Floats | None:
        """Return a separating move that leaves some effects alone, if there is one."""
        from scipy.optimize import linprog

        while True:
            active = self._conditions[np.flatnonzero(self._is_active)]
            found = linprog(
                -self._gain / max(np.abs(self._gain).max(), 1.0),
                A_ub=-active,
                b_ub=np.zeros(active.shape[0]),
                A_eq=self._effects[held],
                b_eq=np.zeros(held.sum()),
                bounds=(-1, 1),
                options={"primal_feasibility_tolerance": _SLACK / 10},
            )
            if not found.success:
                return None
            margin = self._conditions @ found.x
            if margin.max() < 1e-6:  # a gain must stand well clear of the slack
                return None
            (broken,) = np.nonzero((margin < -_SLACK) & ~self._is_active)
            if not len(broken):
                return found.x if margin.min() >= -_SLACK else None
            self._is_active[broken[np.argsort(margin[broken])[: self._batch]]] = True


def _conditions(games: Games, with_strengths: bool) -> sparse.csr_array:
    """Return the gradient of each observed result's log odds against each other one.

    Its columns are any free strengths, the effects and any traits.
    """
    players = Likelihood(games, 0.0).jacobian(np.ones(len(games.members)))
    players = sparse.csr_array(players[:, : games.n_players])
    n_free = games.n_players * (with_strengths and not games.traits.names)
    results, blocks = games.results(), []
    for seen, other in permutations(range(len(results)), 2):
        in_logit, in_log_nu = RESULT_SLOPES[seen] - RESULT_SLOPES[other]
        (rows,) = np.nonzero(results[seen] > 0)
        effects = np.c_[
            in_logit * games.design[rows],
            np.full((len(rows), len(results) - 2), in_log_nu),
            in_logit * with_strengths * (players[rows] @ games.traits.columns),
        ]
        blocks.append([in_logit * players[rows, :n_free], sparse.csr_array(effects)])
    conditions = sparse.block_array(blocks, format="csr")
    size = abs(conditions).max(axis=1).toarray().ravel()
    return (
        sparse.diags_array(1 / np.where(size > 0, size, 1), format="csr") @ conditions
    )


def _listed(games: Games, chosen: Mask) -> str:
    """Name the players in a mask."""
    return listing((games.players[at] for at in np.flatnonzero(chosen)), _MOST_NAMES)


def _listed_groups(games: Games, group_of: Indices, groups: Indices) -> str:
    """Name the members of each group, smallest group first."""
    first = groups[np.argsort(np.bincount(group_of)[groups], kind="stable")]
    shown = [f"[{_listed(games, group_of == group)}]" for group in first[:6]]
    hidden = len(groups) - len(shown)
    return ", ".join(shown) + (f" and {hidden} more" if hidden else "")


def _listed_effects(games: Games, chosen: Mask) -> str:
    """Name the effects in a mask, covariates first."""
    parts, n_effects = [], games.n_params - games.n_players
    for kind, names in (
        ("player covariate", [*compress(games.traits.names, chosen[n_effects:])]),
        ("covariate", [*compress(games.exog_names, chosen[1:])]),
    ):
        if names:
            parts.append(
                f"the {kind}{'s' * (len(names) > 1)} {listing(names, _MOST_NAMES)}"
            )
    if chosen[0]:
        parts.append("the home advantage")
    if games.draws is not None and chosen[n_effects - 1]:
        parts.append("Davidson's tie parameter")
    return " and ".join(parts)


def _simplification(games: Games, chosen: Mask) -> str:
    """Say how to do without one of the effects in a mask."""
    if "covariate" in _listed_effects(games, chosen):
        return "Leave out a covariate named here"
    return f"Use {option('ties', 'half')}" if chosen[1:].any() else _without_home()


def _without_home() -> str:
    return worded(python="Leave out `home`", command="Leave out --home")


def _pseudocount_cure() -> str:
    return f"Add games, or set a pseudocount such as {option('pseudocount', 0.5)}."
