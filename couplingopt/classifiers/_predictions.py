"""The prediction methods of every classifier that couples."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from .._base.arrays import Floats
from .._base.containers import Data, in_memory
from .._base.status import Status
from .._base.stored import FORMAT_VERSION
from .._calibration.calibration import Calibration, final_log_probability
from .._codes.names import as_labels, label_coord
from .._coupling.arrays import direct_probability, numpy_seconds, plan_for, solve_arrays
from .._declared.stated import RuleLike
from .._engine.solution import Solution
from ..exceptions import ConvergenceWarning
from ._blocks import BlockPredictions

# xarray is imported by the methods that need it, so that predicting starts sooner.
if TYPE_CHECKING:
    import xarray as xr

_SOLUTION_ARRAYS = ("probability", "loss", "gap", "n_iter", "status")
_MAX_ITER = np.int8(Status.MAX_ITER)  # NumPy is slow to compare with an enum


class CoupledPredictions(BlockPredictions):
    """Predictions coupled from a subclass's ``_logits``.

    ``fit`` also sets ``rule_`` and, if the model is calibrated, ``_calibration``.
    """

    rule_: RuleLike
    _calibration: Calibration | None = None

    def _logits(self, X: Data) -> np.ndarray:
        """Return the binary logits (n, M) of rows whose values are yet unchecked."""
        raise NotImplementedError

    def predict_binary(self, X: Data) -> xr.DataArray:
        """Return each binary classifier's probability of its +1 side.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        DataArray with dimensions (sample, classifier)
            What is coupled. ``couplingopt.couple`` takes it with ``code_``.
        """
        import xarray as xr

        from .._base.coordinates import row_coords

        X = in_memory(X)
        (values,) = self._map_blocks(
            X, lambda block: [expit(self._logits(block))], couples=False
        )
        return xr.DataArray(
            values,
            dims=("sample", "classifier"),
            coords={"classifier": list(self.code_.names)},
            name="prediction",
            attrs={"format_version": FORMAT_VERSION},
        ).assign_coords(row_coords(X))

    def couple(self, X: Data) -> xr.Dataset:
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
        from .._base.coordinates import row_coords
        from .._coupling.dataset import result_dataset

        def couple_block(block: Data) -> list[np.ndarray]:
            logits = self._logits(block)
            solved = self._solve(logits)
            log_p = self._calibrated(solved.probability, logits)
            arrays = [getattr(solved, name) for name in _SOLUTION_ARRAYS]
            return [np.exp(log_p), *arrays]

        X = in_memory(X)
        probability, *arrays = self._map_blocks(X, couple_block)
        solution = Solution(*arrays)
        _warn_if_unconverged(_count_unconverged(solution))
        plan = plan_for(self.code_, self.rule_)
        result = result_dataset(solution, plan, self.code_, coords=row_coords(X))
        if self.code_.n_labels < len(self.classes_):
            every_class = label_coord(as_labels(self.classes_))
            result = result.reindex(label=every_class.values, fill_value=0.0)
        coupled = result["probability"]
        return result.assign(
            probability=coupled.copy(data=probability),
            coupled_probability=coupled.assign_attrs(
                long_name="class probability before any temperature or blending"
            ),
        )

    def _predict(self, X: Data, finish: Callable[[Floats], np.ndarray]) -> np.ndarray:
        unconverged: list[int] = []

        def predict_block(block: Data) -> list[np.ndarray]:
            logits = self._logits(block)
            coupled = direct_probability(logits, self.code_, self.rule_)
            if coupled is None:
                solution = self._solve(logits)
                coupled = solution.probability
                unconverged.append(_count_unconverged(solution))
            return [finish(self._calibrated(coupled, logits))]

        (result,) = self._map_blocks(X, predict_block)
        _warn_if_unconverged(sum(unconverged))
        return result

    def _coupling_seconds(self, n_rows: int) -> float:
        return numpy_seconds(self.rule_, self.code_, n_rows)

    def _solve(self, logits: np.ndarray) -> Solution:
        return solve_arrays(logits, self.code_, self.rule_, logits=True)

    def _calibrated(self, coupled: Floats, logits: Floats) -> Floats:
        """Return the final log probabilities, one for each of ``classes_``."""
        log_p = final_log_probability(coupled, logits, self.code_, self._calibration)
        return self._for_classes(log_p)


def _count_unconverged(solution: Solution) -> int:
    return int(np.count_nonzero(solution.status == _MAX_ITER))


def _warn_if_unconverged(count: int) -> None:
    if count:
        warnings.warn(
            f"The coupling stopped short of its tolerance on {count} rows; "
            "couple(X).status shows which.",
            ConvergenceWarning,
            stacklevel=4,
        )
