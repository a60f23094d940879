"""The step after coupling, a temperature or a blend with soft votes, and its fit.

The blend gives label k the logit

    a·log p_k + b·p_k + c·v_k + d·u_k + intercept_k,

where p is the coupled vector, and v and u are the label's mean soft votes, tanh(z/2)
and 4·tanh(z/8). The votes keep what coupling discards: how the classifiers that do
not involve the leading labels answered. A temperature is the first term alone.

The weights of a temperature, a blend or a stack are fitted as one penalised softmax.
They differ in their terms, and in the Gaussian prior and the bounds of their weights.
"""

from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
from scipy import linalg, optimize
from scipy.special import logsumexp

from .._base.arrays import Floats, frozen
from .._codes.code import Code
from .._jit.backend import run_on
from .out_of_fold import OutOfFold, pseudo_row_weight
from .sigmoids import ENOUGH_VALUES, MIN_SLOPE

# Precisions of the priors, against a log likelihood summed over the rows.
WEIGHT_PRECISION = 1.0
INTERCEPT_PRECISION = 5.0
_STACK_PRECISION = 10.0


class Blend(TypedDict):
    """The weights a, b, c and d with an intercept for each label, or a alone."""

    weights: Floats
    intercept: NotRequired[Floats]


def blend_terms(log_coupled: Floats, logits: Floats, code: Code) -> Floats:
    """Return log p, p and the two soft votes, (4, n, K). All but log p are bounded."""
    terms = np.empty((4, *log_coupled.shape))
    terms[0], terms[2:] = log_coupled, _soft_votes(logits, code)
    np.exp(log_coupled, out=terms[1])
    return terms


def mix_terms(blend: Blend, terms: Floats) -> Floats:
    """Return the final log probabilities from as many terms as there are weights."""
    scores = np.add.reduce(terms * blend["weights"][:, None, None])
    if "intercept" in blend:
        scores += blend["intercept"]
    return normalise_logs(scores)


def normalise_logs(scores: Floats) -> Floats:
    """Turn finite scores (n, K) into their log softmax, in place.

    SciPy's takes several times as long on one row.
    """
    scores -= np.maximum.reduce(scores, axis=1, keepdims=True)
    # NumPy's order of summing follows the layout, which must not follow the batch.
    scores -= np.log(np.add.reduce(np.exp(scores, order="C"), axis=1, keepdims=True))
    return scores


def _soft_votes(logits: Floats, code: Code) -> Floats:
    """Return both votes, (2, n, K), of logits (n, M)."""
    signs = code._structure.signs_by_label

    def in_numpy() -> Floats:
        gentle = np.tanh(logits / 8)
        squared = gentle * gentle  # the double-angle formula, twice, spares a tanh
        sharp = gentle * (1 + squared) / (1 + squared * (6 + squared))
        # Unlike BLAS, a sparse product lets no row's last digits depend on the batch.
        return 4 * np.array([(signs @ each.T).T for each in (sharp, gentle)])

    def compiled() -> Floats:
        from .blend_numba import sum_soft_votes

        sums = np.empty((2, len(logits), code.n_labels))
        sum_soft_votes(frozen(logits), (signs.indptr, signs.indices, signs.data), *sums)
        return sums

    counts = np.maximum(signs.indptr[1:] - signs.indptr[:-1], 1)
    return run_on(numpy=in_numpy, numba=compiled) / counts


class SmoothedLogLoss:
    """The weighted log loss of a softmax over the labels that have out-of-fold rows.

    A label with none is left out: its absence there is no evidence against it. As
    in Platt's method, the targets allow for one error more than was seen, which
    keeps the fit finite when the folds make no mistake.

    Attributes
    ----------
    seen : ndarray
        The labels that have out-of-fold rows.
    target : ndarray of shape (seen labels, n)
        Each row's target probabilities, times its weight.
    weight : ndarray of shape (n,)
    """

    def __init__(self, out_of_fold: OutOfFold, n_labels: int) -> None:
        n_rows = out_of_fold.label_rows(n_labels)
        self.seen, self.weight = np.flatnonzero(n_rows), out_of_fold.weight
        own, n_rows = np.searchsorted(self.seen, out_of_fold.y), n_rows[self.seen]
        mass = np.bincount(own, self.weight)
        table = pseudo_row_weight(mass[:, None], n_rows[:, None], mass, n_rows)
        table /= (mass.sum() + 2) * (len(mass) - 1)
        np.fill_diagonal(table, 0)
        np.fill_diagonal(table, 1 - table.sum(axis=0))
        self.target = table.take(own, axis=1) * self.weight

    def __call__(self, logits: Floats) -> tuple[float, Floats]:
        """Return the loss of logits (seen labels, n), and its gradient."""
        fitted, log_total = _softmax(logits.copy())
        value = self.weight @ log_total - np.vdot(self.target, logits)
        return float(value), fitted * self.weight - self.target

    def by_label(self, terms: Floats) -> Floats:
        """Return terms (T, n, K) laid out as the target is: (T, seen labels, n)."""
        return np.ascontiguousarray(terms.transpose(0, 2, 1).take(self.seen, axis=1))


class _WeightPrior(NamedTuple):
    """A Gaussian on the terms' weights, then on any intercepts, with lower bounds.

    ``lower`` bounds as many of the first weights as it has entries.
    """

    mean: Floats
    precision: Floats
    lower: Floats


def fit_blend(out_of_fold: OutOfFold, terms: Floats, prior_mean: float = 1.0) -> Blend:
    """Return the weights of the terms (4, n, K), and the intercepts.

    Of log p alone, (1, n, K), the weight is one over the temperature, and there are no
    intercepts. The prior draws the first weight toward ``prior_mean`` and the rest
    toward zero. It draws the intercepts to where that weight leaves the base rates as
    they are, since a temperature would otherwise make rare labels rarer still.
    """
    n_terms, _, n_labels = terms.shape
    loss = SmoothedLogLoss(out_of_fold, n_labels)
    seen, by_label = loss.seen, loss.by_label(terms)
    log_rate = np.empty(0)
    if n_terms > 1:
        log_rate = np.log1p(loss.target.sum(axis=1))
        log_rate -= log_rate.mean()
        by_label[0] -= log_rate[:, None]
    prior = _WeightPrior(
        mean=prior_mean * np.r_[np.eye(n_terms)[0], log_rate],
        precision=np.repeat(
            [WEIGHT_PRECISION, INTERCEPT_PRECISION], [n_terms, len(log_rate)]
        ),
        lower=np.array([MIN_SLOPE]),
    )
    best = _from_a_sample(by_label, loss.target, loss.weight, prior)
    if n_terms == 1:
        return {"weights": best}
    weights, intercept = best[:n_terms], np.zeros(n_labels)
    intercept[seen] = best[n_terms:] - weights[0] * log_rate
    if len(seen) < n_labels:
        # The folds cannot show how often such a label is missed. So it gets at least
        # what its own row and one unseen would earn it: 2 over the held-out rows.
        logits = np.tensordot(weights, terms, 1) + intercept
        odds = logits - logsumexp(logits[:, seen], axis=1, keepdims=True)
        shortfall = np.log(2) - logsumexp(odds, axis=0, b=loss.weight[:, None])
        intercept += np.where(np.isin(range(n_labels), seen), 0, shortfall.clip(0))
    return {"weights": weights, "intercept": intercept}


def fit_stack(out_of_fold: OutOfFold, log_p: Floats) -> Floats:
    """Return the weights of the models whose out-of-fold log p are (S, n, K).

    None is negative, and the models that add nothing get exactly zero.
    """
    loss, zeros = SmoothedLogLoss(out_of_fold, log_p.shape[2]), np.zeros(len(log_p))
    prior = _WeightPrior(mean=zeros, precision=zeros + _STACK_PRECISION, lower=zeros)
    terms, start = loss.by_label(log_p), zeros + 1 / len(log_p)
    return _newton(terms, loss.target, loss.weight, prior, start, atol=1e-9, rtol=1e-9)


def _from_a_sample(
    terms: Floats, target: Floats, weight: Floats, prior: _WeightPrior
) -> Floats:
    """Run Newton's method; on many rows, from its answer on a sample of them."""
    start, stride = prior.mean, target.size // ENOUGH_VALUES | 1
    if stride > 1:
        some_terms, some_target, some_weight = (
            part[..., ::stride].copy() for part in (terms, target, weight)
        )
        start = _newton(some_terms, some_target, some_weight, prior, start, atol=1e-4)
    return _newton(terms, target, weight, prior, start, atol=1e-4)


def _newton(
    terms: Floats,
    target: Floats,
    weight: Floats,
    prior: _WeightPrior,
    start: Floats,
    *,
    atol: float,
    rtol: float = 0.0,
    max_iter: int = 100,
) -> Floats:
    """Return the weights of ``terms`` (T, K, n), then any intercepts that have a prior.

    Once Newton's decrement, in squared standard errors, is below ``atol`` plus ``rtol``
    times the objective, one more step is the last.
    """
    n_terms, size = len(terms), len(start)
    flat = terms.reshape(n_terms, -1)
    observed = np.r_[flat @ target.ravel(), target.sum(axis=1)][:size]

    def evaluate(point: Floats) -> tuple[float, Floats]:
        logits = (point[:n_terms] @ flat).reshape(target.shape)
        if size > n_terms:
            logits += point[n_terms:, None]
        fitted, log_total = _softmax(logits)
        penalty = prior.precision @ (point - prior.mean) ** 2 / 2
        return weight @ log_total - observed @ point + penalty, fitted

    point, (value, fitted) = start, evaluate(start)
    for _ in range(max_iter):
        expected, covariance = _moments(terms, fitted, weight, size)
        gradient = expected - observed + prior.precision * (point - prior.mean)
        slack = point[: len(prior.lower)] - prior.lower
        step = _bounded_step(covariance + np.diag(prior.precision), gradient, slack)
        if -gradient @ step < atol + rtol * value:
            return point + step
        while (trial := evaluate(point + step))[0] > value:
            step /= 2
        point, (value, fitted) = point + step, trial
    return point


def _bounded_step(hessian: Floats, gradient: Floats, slack: Floats) -> Floats:
    """Return the best step that lowers the first parameters by at most ``slack``."""
    step, n = -np.linalg.solve(hessian, gradient).astype(float), len(slack)
    if (step[:n] >= -slack).all():
        return step
    # The others follow these linearly, which leaves non-negative least squares.
    following = -np.linalg.solve(hessian[n:, n:], hessian[n:, :n])
    root = linalg.cholesky(hessian[:n, :n] + hessian[:n, n:] @ following)
    bounded = optimize.nnls(root, root @ (step[:n] + slack), maxiter=100 * n)[0] - slack
    return np.r_[bounded, step[n:] + following @ (bounded - step[:n])]


def _moments(
    terms: Floats, fitted: Floats, weight: Floats, size: int
) -> tuple[Floats, Floats]:
    """Sum each row's mean and covariance of the terms and the labels' indicators."""
    n_terms = len(terms)
    mean = np.einsum("tkn,kn->tn", terms, fitted)
    centred = terms - mean[:, None]
    weighted = fitted * weight
    products = centred * weighted
    by_term = products.reshape(n_terms, -1) @ centred.reshape(n_terms, -1).T
    if size == n_terms:
        return mean @ weight, by_term
    mass, mixed = weighted.sum(axis=1), products.sum(axis=2)
    by_label = np.diag(mass) - weighted @ fitted.T
    return np.r_[mean @ weight, mass], np.block([[by_term, mixed], [mixed.T, by_label]])


def _softmax(logits: Floats) -> tuple[Floats, Floats]:
    """Return the softmax of logits (K, n), made in place, and its log normaliser."""
    top = logits.max(axis=0)
    logits -= top
    # Below this, exp gives subnormal numbers, on which arithmetic is slow.
    fitted = np.exp(logits.clip(-300, None, out=logits), out=logits)
    total = fitted.sum(axis=0)
    fitted /= total
    return fitted, top + np.log(total)
