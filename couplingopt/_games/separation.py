"""Covariates and tie parameters that the games send to infinity.

The games are *separated* if some move of the parameters lowers the odds of no observed
result against any other, and raises some. The likelihood then rises for ever along it.
Where the logits are linear in the parameters, a linear program finds such a move
(Konis, "Linear programming algorithms for detecting separated data in binary logistic
regression models").
"""

import numpy as np
from scipy import sparse

from .._base.arrays import Floats, Mask
from .games import Games
from .likelihood import Likelihood
from .messages import PSEUDOCOUNT_CURE, listed_effects, simplification

# Moves and conditions are scaled to size 1. A gain must stand well clear of the slack.
_SLACK = 1e-9
_GAIN = 1e-6


def check_separation(games: Games, strengths_move: bool) -> None:
    """Raise ``ValueError`` that names the effects which separate the games.

    Strengths cannot help to separate if a pseudocount holds them, and with teams their
    help is judged after the fit.
    """
    for with_strengths in [False, True][: 1 + strengths_move]:
        blamed = _Program(games, with_strengths).blame()
        if not blamed.any():
            continue
        names, cure = listed_effects(games, blamed), simplification(games, blamed)
        if with_strengths:
            cause, cure = "with the strengths", f"{cure}. {PSEUDOCOUNT_CURE}"
        else:
            cause = "whatever the strengths"
            cure += ", or add games; a pseudocount acts only on the strengths."
        if games.draws is not None and not any(map(np.any, games.outright_wins())):
            raise ValueError(
                f"There is no finite estimate for {names}: every game was a draw. "
                + cure
            )
        raise ValueError(
            f"There is no finite estimate for {names}, which, {cause}, can separate "
            "the games: ever larger values explain some results perfectly and none "
            f"worse. {cure}"
        )


class _Program:
    """The linear program, which takes on conditions only as they are broken."""

    def __init__(self, games: Games, with_strengths: bool) -> None:
        self._conditions = _conditions(games, with_strengths)
        self._gain = self._conditions.sum(axis=0)
        n_conditions, self._n_variables = self._conditions.shape
        self._batch = 200 + 5 * self._n_variables
        self._is_active = np.zeros(n_conditions, bool)
        self._is_active[:: 1 + n_conditions // self._batch] = True
        mixing = games.mixing()
        mixing /= np.abs(mixing).max(axis=1, keepdims=True)
        self._effects = np.pad(mixing, ((0, 0), (self._n_variables - len(mixing), 0)))
        self._is_unused = ~games.is_estimated[games.n_players :]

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
            if margin.max() < _GAIN:
                return None
            (broken,) = np.nonzero((margin < -_SLACK) & ~self._is_active)
            if not len(broken):
                return found.x if margin.min() >= -_SLACK else None
            self._is_active[broken[np.argsort(margin[broken])[: self._batch]]] = True


def _conditions(games: Games, with_strengths: bool) -> sparse.csr_array:
    """Return the gradient of each observed result's log odds against each other one."""
    logit = sparse.csr_array(np.c_[games.at_home, games.exog])
    if with_strengths:
        jacobian = Likelihood(games, 0.0).jacobian(np.ones(games.n_players))
        players = sparse.csr_array(jacobian[:, : games.n_players])
        logit = sparse.hstack([players, logit], format="csr")
    won, lost = games.outright_wins()
    # The counts of a result, and its log odds' slopes in the logit and in log ν.
    slopes = [(won, 1.0, 0.0), (lost, -1.0, 0.0)]
    if games.draws is not None:
        slopes += [(won, 0.5, -1.0), (lost, -0.5, -1.0)]
        slopes += [(games.draws, -0.5, 1.0), (games.draws, 0.5, 1.0)]
    blocks = []
    for counts, in_logit, in_log_nu in slopes:
        block = in_logit * logit[np.flatnonzero(counts > 0)]
        if games.draws is not None:
            tie = sparse.csr_array(np.full((block.shape[0], 1), in_log_nu))
            block = sparse.hstack([block, tie], format="csr")
        blocks.append(block)
    conditions = sparse.vstack(blocks, format="csr")
    size = abs(conditions).max(axis=1).toarray().ravel()
    return (
        sparse.diags_array(1 / np.where(size > 0, size, 1), format="csr") @ conditions
    )
