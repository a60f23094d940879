"""The prediction methods of every classifier that couples."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit

from .._learning.calibration import Calibration, final_log_probability
from .._solvers import solve_arrays
from .._status import FORMAT_VERSION, Status
from ..exceptions import ConvergenceWarning
from ._blocks import BlockPredictions


class CoupledPredictions(BlockPredictions):
    """Predictions coupled from a subclass's ``_logits``.

    ``fit`` also sets ``rule_`` and, if the model is calibrated, ``_calibration``.
    """

    rule_: Any
    _calibration: Calibration | None = None

    def _logits(self, X: Any) -> np.ndarray:
        """Return the binary logits (n, M) of rows whose values are yet unchecked."""
        raise NotImplementedError

    def predict_binary(self, X: Any) -> xr.DataArray:
        """Return each binary classifier's probability of its +1 side.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        DataArray with dimensions (sample, classifier)
            What is coupled. ``couplingopt.couple`` takes it with ``code_``.
        """
        (values,) = self._map_blocks(X, lambda block: [expit(self._logits(block))])
        return xr.DataArray(
            values,
            dims=("sample", "classifier"),
            coords={"classifier": list(self.code_.names), **_row_coords(X)},
            name="prediction",
            attrs={"format_version": FORMAT_VERSION},
        )

    def couple(self, X: Any) -> xr.Dataset:
        """Return the probabilities, labelled, with each sample's certificate.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        Dataset
            The variables of :func:`couplingopt.couple`. ``probability`` equals
            :meth:`predict_proba`. ``coupled_probability`` is the vector before any
            temperature or blending: the one that ``loss``, ``gap`` and ``status``
            describe.
        """
        raise NotImplementedError

    def _predict(self, X: Any, finish: Callable[[np.ndarray], Any]) -> np.ndarray:
        unconverged = []

        def predict_block(block: Any) -> list[np.ndarray]:
            solution, log_p = self._couple_block(block)
            unconverged.append(np.count_nonzero(solution.status == Status.MAX_ITER))
            return [finish(log_p)]

        (result,) = self._map_blocks(X, predict_block)
        _warn_if_unconverged(sum(unconverged))
        return result

    def _couple_block(self, block: Any) -> tuple[Any, np.ndarray]:
        """Return the engine's solution and the final log probabilities."""
        logits = self._logits(block)
        solution = solve_arrays(logits, self.code_, self.rule_, logits=True)
        log_p = final_log_probability(
            solution.probability, logits, self.code_, self._calibration
        )
        return solution, self._for_classes(log_p)


def _row_coords(X: Any) -> dict[str, Any]:
    return {}


def _warn_if_unconverged(count: int) -> None:
    if count:
        warnings.warn(
            f"The coupling stopped short of its tolerance on {count} rows; "
            "couple(X).status shows which.",
            ConvergenceWarning,
            stacklevel=4,
        )
