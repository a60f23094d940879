"""The shortest way from a few rows of logits to their probabilities."""

import math

import numpy as np

from ..._base.arrays import Floats, row_of_ones
from ..._codes.code import Code
from ..._declared.stated import state_rule
from ..._jit.backend import choose_backend
from ..batch import Batch
from ..chunks import chunk_size
from ..rules import RuleLike
from ..table import find_method


def direct_probability(logits: Floats, code: Code, rule: RuleLike) -> Floats | None:
    """Return exactly the p of ``solve_arrays``, in a third of its time for one row.

    This skips the certificate, so it serves only a direct solve, which cannot stop
    short. Where it does not apply, it returns None.
    """
    structure, n = code._structure, len(logits)
    method = find_method(state_rule(rule, code), structure)
    if (
        method.direct is None
        or logits.shape[1:] != (structure.n_classifiers,)
        or logits.dtype != np.float64
        or not 0 < n <= chunk_size(structure)
        or choose_backend(method.numpy_seconds(structure, n)) != "numpy"
        or math.isnan(np.minimum.reduce(logits, axis=None))
    ):
        return None
    ones = row_of_ones(structure.n_classifiers)
    return method.direct(Batch(structure, logits, True, ones, is_unweighted=True))
