"""Names and advice for the messages about games that cannot answer."""

import numpy as np

from .._base.arrays import Indices, Mask
from .._base.messages import listing
from .games import Games

_MOST_NAMES = 12
_MOST_GROUPS = 6

PSEUDOCOUNT_CURE = "Add games, or set a pseudocount such as pseudocount=0.5."
HOME_CONFOUNDED = (
    "The home advantage cannot be told apart from the strengths, as when each pair "
    "always meets on the same ground."
)
INFINITE_HOME = "The home advantage has no finite estimate"


def listed(games: Games, chosen: Mask) -> str:
    """Name the players in a mask."""
    return listing((games.players[at] for at in np.flatnonzero(chosen)), _MOST_NAMES)


def listed_groups(games: Games, group_of: Indices, groups: Indices) -> str:
    """Name the members of each group, smallest group first."""
    first = groups[np.argsort(np.bincount(group_of)[groups], kind="stable")]
    shown = ", ".join(f"[{listed(games, group_of == g)}]" for g in first[:_MOST_GROUPS])
    hidden = len(groups) - _MOST_GROUPS
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def listed_effects(games: Games, chosen: Mask) -> str:
    """Name the effects in a mask, covariates first."""
    names = [n for at, n in enumerate(games.exog_names, 1) if chosen[at]]
    plural = "s" * (len(names) > 1)
    parts = [f"the covariate{plural} {listing(names, _MOST_NAMES)}"] if names else []
    if chosen[0]:
        parts.append("the home advantage")
    if games.draws is not None and chosen[-1]:
        parts.append("Davidson's tie parameter")
    return " and ".join(parts)


def simplification(games: Games, chosen: Mask) -> str:
    """Say how to do without one of the effects in a mask."""
    if chosen[1 : 1 + len(games.exog_names)].any():
        return "Leave out a covariate named here"
    return "Use ties='half'" if chosen[1:].any() else "Leave out `home`"
