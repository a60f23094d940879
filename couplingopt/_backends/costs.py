"""Roughly how many seconds one more sample costs each NumPy solve.

These only place the border between the back ends, so a factor of two is close enough.
"""

from .._codes.structure import Structure


def one_vs_rest(structure: Structure) -> float:
    """Cost a divergence on one-vs-rest."""
    return 4e-6 + 6e-7 * structure.n_labels


def pairwise_quadratic(structure: Structure) -> float:
    """Cost the quadratic rule on pairs."""
    size = structure.n_labels
    return 2.5e-6 + 3.5e-8 * size**2 + 1e-11 * size**3


def pairwise_divergence(structure: Structure) -> float:
    """Cost a divergence on pairs, from one start."""
    size = structure.n_labels
    return 3e-6 + 6e-7 * structure.n_classifiers + 1e-7 * size**2 + 1e-10 * size**3


def simplex(structure: Structure) -> float:
    """Cost any problem on the simplex, from one start."""
    size, n_rows = structure.n_labels, structure.n_classifiers
    return 4e-5 + 3e-6 * n_rows + 5e-9 * n_rows * size**2


def constrained(structure: Structure) -> float:
    """Cost a problem under linear constraints, from one start."""
    return 2 * simplex(structure)
