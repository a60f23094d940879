"""The one table of what work costs without the kernels.

A public call adds up the cost of all that it will do, and asks ``choose_backend`` once.
The figures only place the border between the back ends, so a factor of two is close
enough. They are formulas in the input's shape, never measurements.
"""

from collections.abc import Callable


def _on_simplex(K: int, M: int) -> float:
    return 4e-5 + 3e-6 * M + 5e-9 * M * K**2


# Seconds for one of each task.
_SECONDS: dict[str, Callable[..., float]] = {
    # One sample of K labels and M classifiers, from one start.
    "one_vs_rest": lambda K, M: 4e-6 + 6e-7 * K,
    "pairwise_quadratic": lambda K, M: 2.5e-6 + 3.5e-8 * K**2 + 1e-11 * K**3,
    "pairwise_divergence": lambda K, M: 3e-6 + 6e-7 * M + 1e-7 * K**2 + 1e-10 * K**3,
    "simplex": _on_simplex,
    "constrained": lambda K, M: 2 * _on_simplex(K, M),
    "joint_one_vs_rest": lambda K, M: 6e-8 * K,
    # One row's values of the Gaussian kernel, and the scores that are summed from them.
    "gaussian_scores": lambda n_vectors, n_scores: 6e-9 * (n_vectors + n_scores),
    # One fit by LIBSVM, on rows that each cost as much as this many dense features.
    "svm_fit": lambda n_rows, length: 1e-3 + (6e-9 + 2e-10 * length) * n_rows**2,
    # One training row of K labels, through every method of the command ``compare``,
    # apart from the SVMs' training.
    "comparison": lambda K: 4e-4 * K,
}


def cost(task: str, count: float, *shape: float) -> float:
    """Return the seconds that a task of this shape takes, ``count`` times over."""
    return count * _SECONDS[task](*shape)
