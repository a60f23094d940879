"""A loss that is not convex in p, under convex constraints that are not linear.

Each step gives cvxpy a convex quadratic model of the loss, with the constraints as
they are. The model is compiled once.
"""

import numpy as np
from scipy.special import softmax

from .._base.arrays import Floats
from .._base.conic import CVXPY_LOCK, conic_settings, try_solve, value_of
from .._engine.batch import Batch
from .._engine.divergence.rule import Divergence
from .._engine.newton import MOST_HALVINGS, SUFFICIENT_DECREASE
from .._engine.newton.iteration import read
from .._engine.solution import Solution, status_of
from .._engine.solver import Settings
from .constraints import FEASIBILITY, Constraints
from .newton import START_DEPTH

_MOST_STEPS = 200
# In one step a label may fall to a twentieth, or rise twentyfold.
_MOST_FALL, _MOST_RISE = 0.95, 19.0


class _QuadraticModel:
    """Minimise slope·d + ‖root·d‖²/2, for the relative step d from p."""

    def __init__(self, constraints: Constraints) -> None:
        import cvxpy as cp

        size = constraints.linear.n_labels
        self.step, self.p = cp.Variable(size), cp.Parameter(size, nonneg=True)
        self.slope, self.root = cp.Parameter(size), cp.Parameter((size, size))
        moved = self.p + cp.multiply(self.p, self.step)
        limits = [self.p @ self.step == 0, *constraints.for_cvxpy(moved)]
        limits += [self.step >= -_MOST_FALL, self.step <= _MOST_RISE]
        model = self.slope @ self.step + cp.sum_squares(self.root @ self.step) / 2
        # A Problem keeps the compiled form for one solver only.
        self.problems = {
            name: cp.Problem(cp.Minimize(model), limits) for name in ("SCS", "CLARABEL")
        }
        self.constraints = constraints

    def solve(self, p: Floats, slope: Floats, hessian: Floats) -> Floats | None:
        """Return the step, with the Hessian's downward curves turned upward."""
        within = np.eye(len(p)) - np.outer(p, p) / (p @ p)
        curvatures, axes = np.linalg.eigh(within @ hessian @ within)
        self.root.value = np.sqrt(np.abs(curvatures))[:, None] * axes.T
        self.p.value, self.slope.value = p, slope
        with CVXPY_LOCK:
            for arguments in conic_settings(10_000):
                if try_solve(self.problems[str(arguments["solver"])], arguments):
                    step = value_of(self.step).clip(-_MOST_FALL, _MOST_RISE)
                    breach = self.constraints.violation((p + p * step)[None])[0]
                    if breach <= FEASIBILITY:
                        return step
        return None


def solve_sequentially(
    rule: Divergence,
    constraints: Constraints,
    batch: Batch,
    log_start: Floats | None,
    settings: Settings,
) -> Solution:
    """Descend from each start. The gap is what the last model promised to gain."""
    model, shape = _QuadraticModel(constraints), (len(batch), batch.structure.n_labels)
    guess = softmax(np.zeros(shape) if log_start is None else log_start, axis=1)
    inside = constraints.toward(guess, START_DEPTH).clip(1e-12)
    return Solution.join(
        [
            _descend(model, rule, sample, p, settings)
            for sample, p in zip(batch.samples(), inside, strict=True)
        ]
    )


@np.errstate(all="ignore")
def _descend(
    model: _QuadraticModel,
    rule: Divergence,
    sample: Batch,
    p: Floats,
    settings: Settings,
) -> Solution:
    structure, newton = sample.structure, rule.on_simplex(sample.structure)
    data, loss = read(sample, newton.prior), rule.loss(sample, p[None])
    scale, gain, n_iter = data.scale[0], np.inf, 0
    unit = scale / structure.n_classifiers
    while n_iter < min(settings.max_iter, _MOST_STEPS):
        point = newton.evaluate(data, p[None])
        slope = p * point.gradient[0] - newton.prior
        hessian = newton.hessian(point, newton.prior, 0 * data.scale)[0]
        if (step := model.solve(p, slope / unit, hessian / unit)) is None:
            break
        gain, n_iter = -slope @ step, n_iter + 1
        for _ in range(MOST_HALVINGS):
            moved = p * (1 + step) / (p @ (1 + step))
            reached = rule.loss(sample, moved[None])
            # The conic solver's error in a step is worth this much of the loss.
            if reached <= loss + SUFFICIENT_DECREASE * (slope @ step) + 1e-10 * scale:
                break
            step = step / 2
        distance, p, loss = np.abs(moved - p).max(), moved, reached
        if gain <= 1e-3 * settings.tol * unit and distance <= settings.tol / 10:
            break
    status = status_of(np.array([gain <= settings.tol * unit]))
    return Solution(
        p[None], loss.real, np.array([gain]), np.array([n_iter], np.int32), status
    )
