"""Davidson's model of ties.

Side a wins, draws and loses in the ratio e^(z/2) : ν : e^(−z/2), where z is the logit.
So a game tells of two quantities, z and log ν, through its score (1, ½ or 0) and
through whether it was drawn.
"""

from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats


class Outcomes(NamedTuple):
    """A number for each of a fixture's three results."""

    a: Floats
    draw: Floats
    b: Floats


class Curvature(NamedTuple):
    """Each fixture's information about its logit and, with ties, about log ν."""

    logit: Floats
    mixed: Floats | None = None
    tie: Floats | None = None


def odds_against_favourite(logit: Floats, log_nu: float) -> tuple[Floats, Floats]:
    """Return the chances of a draw and of an upset, over the favourite's chance."""
    gap = np.abs(logit)
    return np.exp(log_nu - gap / 2), np.exp(-gap)


def outcome_chances(logit: Floats, log_nu: float) -> Outcomes:
    """Return the three chances, each to full relative accuracy."""
    draw, upset = odds_against_favourite(logit, log_nu)
    favourite = 1 / (1 + draw + upset)
    underdog, leads = upset * favourite, logit > 0
    return Outcomes(
        np.where(leads, favourite, underdog),
        draw * favourite,
        np.where(leads, underdog, favourite),
    )


def outcome_curvature(weights: Outcomes, scale: Floats) -> Curvature:
    """Add up the squared gradients of the log odds between each pair of results.

    A pair counts ``scale`` times the product of its weights. With the chances as
    weights and the number of games as the scale, this is the Fisher information.
    """
    a, draw, b = weights
    drawn = scale * draw
    tie = drawn * (a + b)
    return Curvature(scale * a * b + tie / 4, drawn * (b - a) / 2, tie)
