"""The reference solvers on a smooth loss under constraints, by quadratic programs.

SciPy runs SLSQP on the stated loss. cvxpy takes a convex problem whole, in the engine.
For any other, each step gives it a convex quadratic model of the loss, from Newton's
own derivatives, with the constraints as they are.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize
from scipy.special import softmax

from .._base.arrays import Floats
from .._base.conic import conic_attempts, try_solve, value_of
from .._engine.batch import Batch
from .._engine.divergence import Divergence
from .._engine.newton.constants import MOST_HALVINGS, SUFFICIENT_DECREASE
from .._engine.newton.iteration import read
from .._engine.rule import Objective
from .._engine.solver import Settings, Solution, status_of
from .constraints import Constraints
from .expressions import FEASIBILITY
from .polytope import START_DEPTH, Polytope, log_ratios

_MOST_RESTARTS = 8
_LEAST_PROBABILITY = 1e-14
# The last solve sees the loss through this magnification.
_ZOOM = 1e4

_MOST_STEPS = 200
# In one step a label may fall to a twentieth, or rise twentyfold.
_MOST_FALL, _MOST_RISE = 0.95, 19.0


class SlsqpProgram:
    """One sample's problem for SLSQP, in x: p, or log p where only odds matter."""

    def __init__(
        self, rule: Objective, constraints: Constraints, sample: Batch
    ) -> None:
        self.rule, self.sample = rule, sample
        self.constraints, self.curved = constraints, constraints.curved
        self.in_logs = rule.depends_on_pair_odds(sample.structure)
        linear = constraints.linear
        self.unit = sample.total_weight[0] + rule.prior(linear.n_labels).sum()
        is_tight = linear.interior.is_tight
        self.loose = Polytope(linear.rows[~is_tight], is_tight[~is_tight])
        # SLSQP needs its equalities to be independent, so pivoting picks some.
        self.tight = linear.rows[is_tight]
        if is_tight.any():
            factor, order = linalg.qr(self.tight.T, mode="r", pivoting=True)
            self.tight = self.tight[order[: (np.abs(factor.diagonal()) > 1e-11).sum()]]
        self._seen: list[Floats] = []

    def solve(self, settings: Settings) -> Solution:
        """Descend, and start afresh from there until the answer is proven."""
        p = self.constraints.toward(softmax(self.sample.log_guess), 0.999)[0].clip(
            1e-12
        )
        x, n_iter = np.log(p) if self.in_logs else p, 0
        # At a kink SLSQP zigzags, and more steps gain less than the tangents do.
        most = 10 + 2 * len(p) if self.curved else 200
        for _ in range(_MOST_RESTARTS):
            for stage in (self._descend, self._polish):
                x, steps = stage(x, min(settings.max_iter - n_iter, most))
                n_iter += steps
            p = self.probability(x)[None]
            solution = self.rule.judge(self.sample, p, settings.tol, n_iter)
            if solution.converged[0] or n_iter >= settings.max_iter:
                break
            self._remember_tangents()
        return solution

    def probability(self, x: Floats) -> Floats:
        """Return the p that x stands for."""
        shares = softmax(x) + 1e-200 if self.in_logs else x.clip(_LEAST_PROBABILITY)
        return shares / shares.sum()

    def _remember_tangents(self) -> None:
        """Keep the tangents met so far, which show SLSQP every side of a kink."""
        if self._seen:
            distinct = np.unique(np.vstack(self._seen).round(13), axis=0)
            self.loose, self._seen = self.loose.with_rows(distinct), []

    def _chain(self, p: Floats, by_p: Floats) -> Floats:
        """Turn derivatives in p into derivatives in x."""
        centred = by_p - (by_p @ p)[..., None]
        return centred * p if self.in_logs else centred

    def _gradient(self, x: Floats) -> Floats:
        p = self.probability(x)
        return self._chain(p, self.rule.gradient(self.sample, p)) / self.unit

    def _rows(self, rows: Floats, x: Floats) -> tuple[Floats, Floats]:
        """Return linear rows' values and slopes; in logs, as the log of a ratio."""
        if self.in_logs:
            return log_ratios(rows, self.probability(x))
        return rows @ x, rows

    def _values(self, x: Floats) -> Floats:
        values = self._rows(self.loose.rows, x)[0]
        if self.curved:
            return np.append(
                values, self.curved.values(self.probability(x)).clip(max=1e6)
            )
        return values

    def _slopes(self, x: Floats) -> Floats:
        slopes = self._rows(self.loose.rows, x)[1]
        if self.curved:
            p = self.probability(x)
            self._seen.append(tangents := self.curved.tangents(p))
            return np.vstack([slopes, self._chain(p, np.nan_to_num(tangents))])
        return slopes

    def _descend(self, x: Floats, max_iter: int) -> tuple[Floats, int]:
        """Minimise the loss from x; return the point reached, and the iterations."""

        def loss(y: Floats) -> tuple[float, Floats]:
            value = self.rule.loss(self.sample, self.probability(x + y)[None])[0]
            return value / self.unit, self._gradient(x + y)

        return self._run(loss, x, 1.0, max_iter)

    def _polish(self, x: Floats, max_iter: int) -> tuple[Floats, int]:
        """Go on where the loss stops resolving, by integrating its gradient."""
        here = self._gradient(x)

        def change(y: Floats) -> tuple[float, Floats]:
            there = self._gradient(x + y / _ZOOM)
            return _ZOOM * float((here + there) @ y) / 2, _ZOOM * there

        found = self._run(change, x, _ZOOM, min(max_iter, 30))
        p, moved = self.probability(x), self.probability(found[0])
        before, after = self.rule.loss(self.sample.take([0, 0]), np.stack([p, moved]))
        breach = self.constraints.breach(np.stack([p, moved]))
        is_better = after <= before + self.unit * (1e-13 + 1e3 * breach[0])
        return found if is_better and breach[1] <= breach[0] + 1e-12 else (x, 0)

    @np.errstate(all="ignore")
    def _run(
        self,
        objective: Callable[[Floats], tuple[float, Floats]],
        x: Floats,
        zoom: float,
        max_iter: int,
    ) -> tuple[Floats, int]:
        """Minimise over y, for the point x + y/zoom."""
        ones = np.ones(len(x))
        limits = [
            {
                "type": "eq",
                "fun": lambda y: np.append(
                    zoom * self._rows(self.tight, x + y / zoom)[0], y.sum()
                ),
                "jac": lambda y: np.vstack(
                    [self._rows(self.tight, x + y / zoom)[1], ones]
                ),
            }
        ]
        if self.curved or len(self.loose.rows):
            limits.append(
                {
                    "type": "ineq",
                    "fun": lambda y: -zoom * self._values(x + y / zoom),
                    "jac": lambda y: -self._slopes(x + y / zoom),
                }
            )
        lowest = np.minimum(_LEAST_PROBABILITY - x, 0) * zoom
        fit = optimize.minimize(
            objective,
            0 * x,
            jac=True,
            method="SLSQP",
            bounds=None if self.in_logs else optimize.Bounds(lowest, np.inf),
            constraints=limits,
            options={"ftol": 1e-14, "maxiter": max(max_iter, 0)},
        )
        moved = x + fit.x / zoom
        return moved if np.isfinite(moved).all() else x, fit.nit


class _QuadraticModel:
    """Minimise slope·d + ‖root·d‖²/2, for the relative step d from p."""

    def __init__(self, constraints: Constraints) -> None:
        import cvxpy as cp

        size = constraints.linear.n_labels
        self.step, self.p = cp.Variable(size), cp.Parameter(size, nonneg=True)
        self.slope, self.root = cp.Parameter(size), cp.Parameter((size, size))
        moved = (self.p + cp.multiply(self.p, self.step))[None]
        limits = [self.p @ self.step == 0, *constraints.for_cvxpy(moved)]
        limits += [self.step >= -_MOST_FALL, self.step <= _MOST_RISE]
        model = self.slope @ self.step + cp.sum_squares(self.root @ self.step) / 2
        self.attempts = conic_attempts(model, limits, 10_000)
        self.constraints = constraints

    def solve(self, p: Floats, slope: Floats, hessian: Floats) -> Floats | None:
        """Return the step, with the Hessian's downward curves turned upward."""
        within = np.eye(len(p)) - np.outer(p, p) / (p @ p)
        curvatures, axes = np.linalg.eigh(within @ hessian @ within)
        self.root.value = np.sqrt(np.abs(curvatures))[:, None] * axes.T
        self.p.value, self.slope.value = p, slope
        for problem, arguments in self.attempts:
            if try_solve(problem, arguments):
                step = value_of(self.step).clip(-_MOST_FALL, _MOST_RISE)
                if self.constraints.breach((p + p * step)[None])[0] <= FEASIBILITY:
                    return step
        return None


def solve_sequentially(
    rule: Divergence, constraints: Constraints, batch: Batch, settings: Settings
) -> Solution:
    """Descend from each start. The gap is what the last model promised to gain."""
    model, guess = _QuadraticModel(constraints), softmax(batch.log_guess, axis=1)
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
