"""What an estimate says about given fixtures."""

import numpy as np
from scipy.special import xlogy

from .._base.arguments import row_error
from .._base.arrays import Floats
from .input import Fixtures, Name, Scoresheet, count_games
from .likelihood import team_log_strengths


def logits(fixtures: Fixtures, params: dict[Name, float], effects: Floats) -> Floats:
    """Return side a's log odds; NaN if both sides have zero strength.

    ``effects`` starts with the home advantage and the covariates' coefficients.
    """
    names, starts, members = (
        fixtures["players"],
        fixtures["starts"],
        fixtures["members"],
    )
    a, b, exog = fixtures["a"], fixtures["b"], fixtures["exog"]
    log_strength = np.array([params.get(name, np.nan) for name in names])
    with np.errstate(invalid="ignore"):
        team = team_log_strengths(log_strength, starts, members)
        logit = team[a] - team[b]
    for row in np.flatnonzero(np.isnan(team[a]) | np.isnan(team[b]))[:1]:
        side = a[row] if np.isnan(team[a[row]]) else b[row]
        lineup = [names[at] for at in members[starts[side] : starts[side + 1]]]
        stranger = next(name for name in lineup if name not in params)
        raise row_error(
            row,
            f"{stranger!r} is unknown, being in none of the fitted games. Names look "
            f"like {next(iter(params))!r}.",
        )
    shift = fixtures["ground"] * effects[0] + exog @ effects[1 : 1 + exog.shape[1]]
    return logit + shift


def saturated_llf(rows: Scoresheet, is_davidson: bool) -> float:
    """Return the log-likelihood if every row's chances were its own shares."""
    results, draws = [rows["wins_a"], rows["wins_b"]], rows["draws"]
    if draws is not None:
        results = [*results, draws] if is_davidson else [w + draws / 2 for w in results]
    counts = count_games(rows)
    counts[counts == 0] = 1.0
    return float(sum(xlogy(result, result / counts).sum() for result in results))
