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


def outcome_chances(logit: Floats, log_nu: float) -> Outcomes:
    """Return the three chances, each to full relative accuracy."""
    gap = np.abs(logit)
    draw_lead = log_nu - gap / 2  # a draw's log odds against the favourite's win
    favourite, draw = (
        np.exp(-np.maximum(draw_lead, 0)),
        np.exp(np.minimum(draw_lead, 0)),
    )
    upset = np.exp(-gap)
    total = favourite * (1 + upset) + draw
    favourite /= total
    underdog, leads = upset * favourite, logit > 0
    return Outcomes(
        np.where(leads, favourite, underdog),
        draw / total,
        np.where(leads, underdog, favourite),
    )


def outcome_llf(counts: Outcomes, logit: Floats, log_nu: float) -> float:
    """Return the log-likelihood as a sum of terms of one sign, so that none cancel."""
    half = logit / 2
    favourite = np.abs(half)
    top = np.maximum(favourite, log_nu)
    rest = np.log1p(np.exp(-np.abs(favourite - log_nu)) + np.exp(-favourite - top))
    a, draw, b = counts
    below_top = a @ (top - half) + draw @ (top - log_nu) + b @ (top + half)
    return -float(below_top + (a + draw + b) @ rest)


def outcome_curvature(weights: Outcomes, scale: Floats) -> Curvature:
    """Add up the squared gradients of the log odds between each pair of results.

    A pair counts ``scale`` times the product of its weights. With the chances as
    weights and the number of games as the scale, this is the Fisher information.
    """
    a, draw, b = weights
    drawn = scale * draw
    tie = drawn * (a + b)
    return Curvature(scale * a * b + tie / 4, drawn * (b - a) / 2, tie)
