"""The speed of ``couple`` beside its peers, through the public API on one thread.

Run ``python benchmarks/coupling.py``.
"""

import os
import warnings
from unittest import mock

import choix
import cvxpy as cp
import numpy as np
from scipy.special import expit
from sklearn.svm import SVC
from timing import best_times, print_table

import couplingopt as co

RNG = np.random.default_rng(0)
# Arithmetic operations in the kernels' own exp and log.
EXP, LOG = 35, 30


def noisy_logits(code, n):
    """The logits that a random p implies, plus standard normal noise."""
    p = RNG.dirichlet(np.ones(code.n_labels), n)
    implied = np.log(p @ (code.matrix > 0).T) - np.log(p @ (code.matrix < 0).T)
    return implied + RNG.normal(size=implied.shape)


def comparison(work, ours, peer, theirs, difference):
    return {
        "Work": work,
        "µs a sample": 1e6 * ours,
        "Peer": peer,
        "Peer's µs": f"{1e6 * theirs:,.1f}",
        "Speed-up": f"{theirs / ours:,.1f}×",
        "Largest difference in p": f"{difference:.0e}",
    }


def against_libsvm(size, n):
    """LIBSVM's coupling costs what predict_proba does beyond decision_function."""
    centres = RNG.normal(size=(size, 2))
    y = np.repeat(np.arange(size), 5)
    with warnings.catch_warnings(action="ignore"):
        model = SVC(kernel="linear", probability=True, decision_function_shape="ovo")
        model.set_params(random_state=0)
        model.fit(centres[y] + 0.1 * RNG.normal(size=(len(y), 2)), y)
        X = RNG.normal(size=(n, 2))
        z = -(model.decision_function(X) * model.probA_ + model.probB_)

    def ours():
        return co.couple(z, "ovo", rule="quadratic", logits=True)

    difference = np.abs(ours().probability.values - model.predict_proba(X)).max()
    times = best_times(
        repeats=7,
        ours=ours,
        both=lambda: model.predict_proba(X),
        scores=lambda: model.decision_function(X),
    )
    theirs = (times["both"] - times["scores"]) / n
    work = f"`quadratic`, one-vs-one, K = {size}"
    return comparison(work, times["ours"] / n, "LIBSVM", theirs, difference)


def against_cvxpy(work, code, n, n_peer=100, **options):
    """The peer is the plain statement of KL on a full code, compiled once."""
    r = expit(noisy_logits(code, n))
    p, counts = cp.Variable(code.n_labels), cp.Parameter(2 * len(r.T), nonneg=True)
    sides = np.vstack([code.matrix > 0, code.matrix < 0]).astype(float)
    objective = cp.Minimize(-counts @ cp.log(sides @ p))
    problem = cp.Problem(objective, [p >= 0, cp.sum(p) == 1])

    def theirs():
        answers = []
        for row in r[:n_peer]:
            counts.value = np.r_[row, 1 - row]
            problem.solve("CLARABEL")
            answers.append(p.value)
        return answers

    def ours():
        return co.couple(r, code, **options)

    difference = np.abs(ours().probability.values[:n_peer] - theirs()).max()
    times = best_times(ours=ours, theirs=theirs)
    peer = "cvxpy, Clarabel"
    return comparison(
        work, times["ours"] / n, peer, times["theirs"] / n_peer, difference
    )


def against_choix(size, n, n_peer=100):
    code = co.Code.one_vs_one(size)
    r, upper = expit(noisy_logits(code, n)), np.triu_indices(size, 1)
    wins = np.zeros((n_peer, size, size))
    wins[:, *upper], wins[:, *upper[::-1]] = r[:n_peer], 1 - r[:n_peer]

    def theirs():
        strengths = np.exp([choix.ilsr_pairwise_dense(table) for table in wins])
        return strengths / strengths.sum(axis=1, keepdims=True)

    difference = np.abs(co.couple(r, code).probability.values[:n_peer] - theirs()).max()
    times = best_times(ours=lambda: co.couple(r, code), theirs=theirs)
    work = f"`kl`, one-vs-one, K = {size}"
    return comparison(
        work, times["ours"] / n, "choix", times["theirs"] / n_peer, difference
    )


def latency_and_threads():
    code = co.Code.one_vs_one(10)
    z = noisy_logits(code, 500_000)
    rows = []
    for rule in ("quadratic", "kl"):

        def run(values=z, n_jobs=None, rule=rule):
            co.couple(values, code, rule=rule, logits=True, n_jobs=n_jobs)

        row = best_times(repeats=200, one=lambda: run(z[:1]))["one"]
        times = best_times(repeats=5, one=run, two=lambda: run(n_jobs=2))
        rows.append(
            {
                "One-vs-one, K = 10": f"`{rule}`",
                "One row, µs": round(1e6 * row),
                "Gain from `n_jobs=2`": f"{times['one'] / times['two']:.2f}×",
            }
        )
    return rows


def back_ends():
    """Both back ends, each pinned, on work near the border between them."""
    rows = []
    for work, code, rule, n in [
        ("one-vs-one", co.Code.one_vs_one(10), "quadratic", 8000),
        ("one-vs-one", co.Code.one_vs_one(10), "kl", 1200),
        ("one-vs-rest", co.Code.one_vs_rest(10), "kl", 5000),
        ("dense", co.Code.random_dense(10, 34, random_state=0), "kl", 300),
    ]:
        z = noisy_logits(code, n)

        def run(backend, z=z, code=code, rule=rule):
            with mock.patch.dict(os.environ, COUPLINGOPT_BACKEND=backend):
                return co.couple(z, code, rule=rule, logits=True).probability.values

        difference = np.abs(run("numpy") - run("numba")).max()
        times = best_times(numpy=lambda: run("numpy"), numba=lambda: run("numba"))
        rows.append(
            {
                "K = 10": f"`{rule}`, {work}",
                "Rows": f"{n:,}",
                "NumPy, ms": 1e3 * times["numpy"],
                "numba, ms": 1e3 * times["numba"],
                "Largest difference in p": f"{difference:.0e}",
            }
        )
    return rows


def operations(kernel, size, n_rows, n_iter):
    """Count a sample's additions, multiplications and divisions, roughly."""
    if kernel == "quadratic":
        return n_rows * (EXP + 20) + size**3 / 3 + 2 * size**2
    if kernel == "pairs":
        each = n_rows * (EXP + 2 * LOG + 25) + size**3 + size * (EXP + LOG)
    elif kernel == "root":
        each = size * (EXP + 6 * LOG + 60)
    else:
        each = (
            n_rows * (size**2 / 4 + 3 * size + 2 * LOG + 20) + size**3 / 3 + 7 * size**2
        )
    return n_rows * (EXP + LOG) + (n_iter + 1) * each


def distance_from_the_limits():
    """The limits are this machine's matrix product and array copy."""
    square, source = RNG.normal(size=(1500, 1500)), np.ones(30_000_000)
    target = np.empty_like(source)
    limits = best_times(
        product=lambda: square @ square, copy=lambda: np.copyto(target, source)
    )
    peak, bandwidth = (
        2 * 1500**3 / limits["product"],
        2 * source.nbytes / limits["copy"],
    )
    print(f"\nLimits: {peak / 1e9:.0f} GFLOP/s and {bandwidth / 1e9:.0f} GB/s.")
    dense = co.Code.random_dense(10, random_state=0)
    rows = []
    for name, kernel, code, rule, n in [
        (
            "Direct solve, K = 10",
            "quadratic",
            co.Code.one_vs_one(10),
            "quadratic",
            200_000,
        ),
        (
            "Direct solve, K = 100",
            "quadratic",
            co.Code.one_vs_one(100),
            "quadratic",
            2000,
        ),
        ("Newton on pairs, K = 26", "pairs", co.Code.one_vs_one(26), "kl", 5000),
        ("One-vs-rest root, K = 26", "root", co.Code.one_vs_rest(26), "kl", 20_000),
        ("Primal-dual Newton, dense, K = 10", "simplex", dense, "kl", 10_000),
    ]:
        z = noisy_logits(code, n)

        def run(z=z, code=code, rule=rule):
            return co.couple(z, code, rule=rule, logits=True)

        result, seconds = run(), best_times(run=run)["run"]
        count = n * operations(
            kernel, *code.matrix.T.shape, result.n_iter.values.mean()
        )
        traffic = (z.nbytes + result.nbytes) / seconds
        rows.append(
            {
                "Kernel": name,
                "Mean iterations": float(result.n_iter.mean()),
                "Share of arithmetic limit": f"{count / seconds / peak:.0%}",
                "Share of memory limit": f"{traffic / bandwidth:.1%}",
            }
        )
    return rows


def main():
    dense = co.Code.random_dense(10, 34, random_state=0)
    rows = []
    if "probability" in SVC().get_params():
        rows += [
            against_libsvm(*size) for size in ((10, 100_000), (26, 20_000), (100, 1000))
        ]
    rows += [
        against_cvxpy("`kl`, dense, K = 10, M = 34", dense, 20_000),
        against_cvxpy(
            'The same, `solver="em", tol=1e-5`', dense, 200, solver="em", tol=1e-5
        ),
        against_cvxpy("`kl`, one-vs-rest, K = 10", co.Code.one_vs_rest(10), 50_000),
        against_choix(10, 20_000),
        against_choix(26, 5000),
    ]
    print_table(rows)
    print_table(latency_and_threads())
    print_table(back_ends())
    print_table(distance_from_the_limits())


if __name__ == "__main__":
    main()
