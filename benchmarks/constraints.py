"""Coupling under linear constraints, beside a parametrised cvxpy loop, on one thread.

Run ``python benchmarks/constraints.py``. The differences in p are Clarabel's error at
its default tolerance.
"""

import cvxpy as cp
import numpy as np
import xarray as xr
from scipy.special import expit, softmax
from timing import best_times, print_table

import couplingopt as co

SIZE, N_SAMPLES, N_PEER_SAMPLES = 10, 40_000, 200
RNG = np.random.default_rng(0)
MIXTURES = RNG.normal(size=(SIZE, SIZE))
CONSTRAINTS = {
    "Ordered labels": lambda p: [p[list(range(SIZE - 1))] >= p[list(range(1, SIZE))]],
    "Two bounds": lambda p: [p[0] >= 0.3, p[1] + p[2] <= 0.1],
    "Ten dense rows": lambda p: [MIXTURES @ p[:] <= MIXTURES.mean(axis=1) + 0.05],
}


def predictions(code):
    """What a random p implies, with standard normal noise on the logits."""
    p = RNG.dirichlet(np.ones(SIZE), N_SAMPLES)
    logits = np.log(p @ (code.matrix > 0).T) - np.log(p @ (code.matrix < 0).T)
    return expit(logits + RNG.normal(size=logits.shape))


def cvxpy_loop(rule, code, constrain):
    """Compile the problem once, and return the function that solves some samples."""
    n_rows = code.n_classifiers
    won, lost = cp.Parameter(n_rows, nonneg=True), cp.Parameter(n_rows, nonneg=True)
    in_logs = rule == "kl" and code.is_pairwise  # an order of p is one of log p too
    x = cp.Variable(SIZE, nonneg=not in_logs)
    plus, minus = (code.matrix > 0) @ x, (code.matrix < 0) @ x
    if in_logs:
        loss = cp.sum(cp.logistic(plus - minus)) - won @ (plus - minus)
    elif rule == "kl":
        loss = -won @ cp.log(plus) - lost @ cp.log(minus)
    else:
        loss = cp.sum_squares(cp.multiply(lost, plus) - cp.multiply(won, minus))
    problem = cp.Problem(cp.Minimize(loss), [cp.sum(x) == 1, *constrain(x)])

    def solve(r):
        answers = []
        for row in r:
            won.value, lost.value = row, 1 - row
            problem.solve(solver="CLARABEL")
            answers.append(softmax(x.value) if in_logs else x.value)
        return np.array(answers)

    return solve


def compare(rule, code_name, name):
    code = getattr(co.Code, code_name)(SIZE)
    r, options = predictions(code), {"rule": rule, "constraints": CONSTRAINTS[name]}
    lazy = xr.DataArray(r, dims=("sample", "classifier")).chunk(sample=10_000)
    peer = cvxpy_loop(rule, code, CONSTRAINTS[name])
    result, free = co.couple(r, code, **options), co.couple(r, code, rule=rule)
    assert (result.status == co.Status.OPTIMAL).all()
    difference = np.abs(peer(r[:20]) - result.probability.values[:20]).max()
    times = best_times(
        repeats=2,
        ours=lambda: co.couple(r, code, **options),
        dask=lambda: co.couple(lazy, code, **options).compute(scheduler="synchronous"),
        peer=lambda: peer(r[:N_PEER_SAMPLES]),
    )
    ours, dask = times["ours"] / N_SAMPLES, times["dask"] / N_SAMPLES
    theirs = times["peer"] / N_PEER_SAMPLES
    return {
        "Rule": f"`{rule}`, {code_name.replace('_', '-')}",
        "Constraints": name,
        "Samples bound": f"{(result.loss != free.loss).mean().item():.0%}",
        "µs a sample": 1e6 * ours,
        "cvxpy's µs": f"{1e6 * theirs:,.0f}",
        "Speed-up": f"{theirs / ours:,.0f}×",
        "On Dask": f"{theirs / dask:,.0f}×",
        "Largest difference in p": f"{difference:.0e}",
    }


if __name__ == "__main__":
    cases = [("kl", "one_vs_one", "Ordered labels")] + [
        (rule, code_name, name)
        for rule, code_name in (("quadratic", "one_vs_one"), ("kl", "one_vs_rest"))
        for name in CONSTRAINTS
    ]
    print_table([compare(*case) for case in cases])
