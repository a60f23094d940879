"""What an estimate says of each row: its chances, their slopes, and its misfit."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from .._base.arguments import row_error
from .._base.arrays import Floats, Indices
from .input import Fixtures, Name, Scoresheet, count_games, holds_game
from .likelihood import expected_scores, log_chances, team_log_strengths
from .plackett_luce import Choices, blocks_of


class RowFit(NamedTuple):
    """Each row's fitted value, parts of the deviance and Pearson's χ², and sign."""

    fitted: Floats
    deviance: Floats
    chi_square: Floats
    sign: Floats


class Predictor(NamedTuple):
    """The log-strength of everyone who can be predicted, and the effects."""

    players: list[Name]
    log_strength: Floats
    effects: Floats
    log_nu: float | None

    def logs(self, fixtures: Fixtures) -> Floats:
        """Return `log_chances`; NaN if both sides have zero strength."""
        exog, team = fixtures["exog"], self._teams(fixtures)[1]
        shift = np.c_[fixtures["ground"], exog] @ self.effects[: 1 + exog.shape[1]]
        with np.errstate(invalid="ignore"):
            logit = team[fixtures["a"]] - team[fixtures["b"]] + shift
            return log_chances(logit, self.log_nu)

    def score_logit(
        self, fixtures: Fixtures
    ) -> tuple[Floats, sparse.csr_array, Floats]:
        """Return the logit of side a's score, and its slopes in players and effects."""
        (members, team), starts = self._teams(fixtures), fixtures["starts"]
        share = np.exp(self.log_strength[members] - np.repeat(team, np.diff(starts)))
        shape = len(team), len(self.players)
        teams = sparse.csr_array((np.nan_to_num(share), members, starts), shape)
        by_player = teams[fixtures["a"]] - teams[fixtures["b"]]
        by_effect, logs = (
            np.c_[fixtures["ground"], fixtures["exog"]],
            self.logs(fixtures),
        )
        if self.log_nu is None:
            return logs[0] - logs[1], by_player, by_effect
        scores = np.logaddexp(logs[:2], logs[2] - np.log(2))
        outright = np.exp(logs[:2] - scores)  # the part of a score that is not draws
        slope = outright.mean(axis=0)[:, None]
        by_effect = np.c_[slope * by_effect, outright[1] - outright[0]]
        return scores[0] - scores[1], sparse.csr_array(by_player * slope), by_effect

    def row_fit(self, rows: Scoresheet) -> RowFit:
        """Compare the fitted rows with their results, as a binomial GLM does."""
        if rows["places"] is not None:
            return self._ranking_fit(rows)
        seen, total = np.array([rows["wins_a"], rows["wins_b"]]), count_games(rows)
        if (draws := rows["draws"]) is not None:
            seen = seen + draws / 2 if self.log_nu is None else np.r_[seen, [draws]]
        logs = self.logs(rows)
        chances = np.exp(logs)
        excess = seen - total * chances
        with np.errstate(all="ignore"):
            deviance = np.where(seen > 0, xlogy(seen, seen / total) - seen * logs, 0)
            chi_square = np.where(excess == 0, 0, excess**2 / (total * chances))
        return RowFit(
            expected_scores(chances)[0],
            np.maximum(2 * deviance.sum(axis=0), 0),
            chi_square.sum(axis=0),
            np.where(excess[0] < excess[1], -1.0, holds_game(rows)),
        )

    def _ranking_fit(self, rows: Scoresheet) -> RowFit:
        """Add up each ranking's choices, whose results are all wins."""
        weight = rows["wins_a"]
        loss, odds = np.zeros((2, len(weight)))
        blocks = blocks_of(rows, np.ones(len(weight), bool))
        for part in Choices.of(blocks, self.log_strength):
            loss[part.block.rows], odds[part.block.rows] = (
                part.losses(),
                part.chi_squares(),
            )
        return RowFit(np.exp(-loss), 2 * weight * loss, weight * odds, holds_game(rows))

    def _teams(self, fixtures: Fixtures) -> tuple[Indices, Floats]:
        """Return each member's place in ``players``, and each team's log-strength."""
        position = {name: at for at, name in enumerate(self.players)}
        names, starts = fixtures["players"], fixtures["starts"]
        members = np.array([position.get(name, -1) for name in names], np.intp)
        members = members[fixtures["members"]]
        if (members < 0).any():
            has_stranger = np.minimum.reduceat(members, starts[:-1]) < 0
            sides = np.c_[fixtures["a"], fixtures["b"]]
            row, side = np.argwhere(has_stranger[sides])[0]
            lineup = slice(*starts[sides[row, side] :][:2])
            stranger = names[fixtures["members"][lineup][members[lineup].argmin()]]
            raise row_error(
                row,
                f"{stranger!r} is unknown, being in none of the fitted games and in no "
                f"complete row of a player_exog. Names look like {self.players[0]!r}.",
            )
        return members, team_log_strengths(self.log_strength, starts, members)
