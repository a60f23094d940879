"""How a solve ended, and how stored results describe it."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from .stored import public


@public
class Status(IntEnum):
    """How the solver finished on one sample.

    Attributes
    ----------
    OPTIMAL
        ``gap`` proves that the loss is within the tolerance of its minimum.
    LOCAL
        The best stationary point from several starts, on a problem that is not
        convex. A lower minimum may exist. Where the loss is within the tolerance
        of zero, none can, and the status is OPTIMAL.
    CLOSED_FORM
        The rule is a formula, with nothing to iterate.
    MAX_ITER
        The solver stopped short of the tolerance. Raise ``max_iter`` or ``tol``,
        or use ``solver="auto"``.
    UNIDENTIFIED
        The classifiers that answered cannot determine the probabilities, which
        are NaN. A pseudocount may make them unique.
    """

    OPTIMAL = 0
    LOCAL = 1
    CLOSED_FORM = 2
    MAX_ITER = 3
    UNIDENTIFIED = 4


def status_attrs() -> dict[str, NDArray[np.int8] | str]:
    """Return the CF attributes of a ``status`` variable."""
    return {
        "flag_values": np.array(list(Status), dtype=np.int8),
        "flag_meanings": " ".join(status.name for status in Status),
    }
