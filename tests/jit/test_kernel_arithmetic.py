"""The vectorised exp and log against the C library's."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from couplingopt._jit import elementary

RNG = np.random.default_rng(0)
SMALL = RNG.choice([-1, 1], 2000) * 10 ** RNG.uniform(-30, -0.01, 2000)
WIDE = RNG.uniform(-700, 700, 20_000)


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("exp", np.r_[SMALL, WIDE, np.nan]),
        ("expm1", np.r_[SMALL, WIDE, np.nan]),
        ("log", np.r_[1 + SMALL, np.exp(WIDE)]),
        ("log1p", np.r_[SMALL, np.exp(WIDE)]),
    ],
)
def test_good_to_a_few_units_in_the_last_place(name, x):
    ours = getattr(elementary, name)
    values = numba.njit(lambda x: [ours(value) for value in x])(x)
    assert_allclose(values, getattr(np, name)(x), rtol=4 * 2.0**-52)
