"""Choosing a penalty by cross-validation."""

from typing import TypedDict

import numpy as np

from .._base.arrays import Floats


class PenaltyPath(TypedDict):
    """Each penalty that was tried, and its held-out log loss."""

    penalty: Floats
    log_loss: Floats


def no_path() -> PenaltyPath:
    """Return the path of a penalty that was not searched for."""
    return PenaltyPath(penalty=np.empty(0), log_loss=np.empty(0))
