"""What the classifiers that calibrate out-of-fold scores have in common."""

from .._base.arrays import Floats
from .._base.containers import Data
from .._calibration.calibration import Calibration, fit_calibration
from .._calibration.out_of_fold import OutOfFold
from .._calibration.training_set import TrainingSet
from .._codes.code import Code
from .._declared.stated import RuleLike
from ._predictions import CoupledPredictions


class CalibratedCoupling(CoupledPredictions):
    """Coupled predictions from a subclass's raw ``_scores``."""

    calibration: str | None
    n_jobs: int | None
    _calibration: Calibration

    def _logits(self, X: Data) -> Floats:
        logits = self._scores(X)
        logits *= self.sigmoid_slope_
        logits += self.sigmoid_intercept_
        return logits

    def _calibrate(
        self, data: TrainingSet, code: Code, rule: RuleLike, held_out: OutOfFold
    ) -> None:
        self.sigmoid_slope_, self.sigmoid_intercept_, self._calibration = (
            fit_calibration(
                held_out,
                code,
                rule,
                self.calibration,
                n_rows=len(data.rows),
                n_jobs=self.n_jobs,
            )
        )
        blend = self._calibration["blend"]
        self.temperature_ = 1.0 if blend is None else float(1 / blend["weights"][0])
        self.classes_, self.class_weight_ = data.classes, data.class_weight
        self.code_, self.rule_ = code, rule
