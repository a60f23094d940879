"""Plots of predictions, solvers, codes and ratings.

Each function draws on ``ax``, or on a new figure, and returns the axes. They need
matplotlib, which the ``plot`` extra installs.
"""

try:
    import matplotlib.pyplot  # noqa: F401
except ImportError as error:
    raise ImportError(
        "Plots need matplotlib. Install couplingopt with its 'plot' extra "
        '(pip install ".[plot]" in its folder), or run: pip install matplotlib'
    ) from error

from ._problems import plot_code, plot_convergence
from ._regions import plot_decision_regions
from ._reliability import plot_reliability
from ._strengths import plot_strengths

__all__ = [
    "plot_code",
    "plot_convergence",
    "plot_decision_regions",
    "plot_reliability",
    "plot_strengths",
]
