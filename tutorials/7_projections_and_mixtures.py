# %% [markdown]
# # Ikeda's algorithms, drawn on the simplex
#
# Shiro Ikeda's memo, *Learning Binary Classifiers for Multi-Class Problem*, couples
# classifiers by repeating two steps. **Project** the current guess onto what each
# classifier says, then **mix** the projections. That is his Algorithm 2, and
# Algorithm 3 is its limit at α = 1. With three labels we can watch it work.
#
# Three one-vs-rest classifiers look at a fruit. Their probabilities add up to 1.6, so
# they cannot all be right.

# %%
import matplotlib.pyplot as plt
import numpy as np

import couplingopt as co

code = co.Code.one_vs_rest(["pear", "apple", "fig"])
r = np.array([0.8, 0.5, 0.3])
print(dict(zip(code.names, r.tolist(), strict=True)))

# %% [markdown]
# ## Project
#
# Take one classifier. The guess p gives its two sides the totals q and 1 − q, where
# the classifier says r and 1 − r. The *projection* rescales each side to agree with
# the classifier, and keeps the proportions within the side. It is the nearest such
# point to p, whichever α-divergence measures the distance.


# %%
def project(p):
    """Return one row for each classifier."""
    plus = code.matrix > 0
    q = plus @ p
    return p * np.where(plus, (r / q)[:, None], ((1 - r) / (1 - q))[:, None])


start = np.array([0.1, 0.15, 0.75])
print(project(start).round(3))

# %% [markdown]
# The diagonal is r: each row obeys its own classifier exactly.
#
# ## Mix
#
# The next guess is a mean of the rows, scaled to sum to 1. α chooses the mean. It is
# the power mean with the exponent (1 − α)/2: the ordinary mean at α = −1, and the
# geometric mean at α = 1.


# %%
def mix(projections, alpha):
    if alpha == 1:  # Algorithm 3
        mean = np.exp(np.log(projections).mean(axis=0))
    else:  # Algorithm 2
        power = (1 - alpha) / 2
        mean = (projections**power).mean(axis=0) ** (1 / power)
    return mean / mean.sum()


def run(alpha, n_steps):
    path = [start]
    for _ in range(n_steps):
        path.append(mix(project(path[-1]), alpha))
    return np.array(path)


print(run(-1, 3).round(3))

# %% [markdown]
# ## Watch it
#
# Every p is a point of a triangle, the *simplex*, and each corner is certainty in one
# label. The points that agree with a classifier form a line. If the three lines met,
# the answer would be where they did.

# %%
CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
COLOURS = ["tab:green", "tab:red", "tab:purple"]


def draw(ax, points, *style, **options):
    ax.plot(*(np.atleast_2d(points) @ CORNERS).T, *style, **options)


def draw_simplex(ax, title):
    draw(ax, np.eye(3)[[0, 1, 2, 0]], color="0.6")
    for k, label in enumerate(code.labels):
        ends = np.delete(np.eye(3), k, axis=0) * (1 - r[k]) + np.eye(3)[k] * r[k]
        draw(ax, ends, color=COLOURS[k], label=f"{code.names[k]} = {r[k]}")
        ax.text(*CORNERS[k] + [0, 0.03 if k == 2 else -0.06], label, ha="center")
    ax.set(aspect="equal", ylim=(-0.1, 0.98), title=title)
    ax.axis("off")


def draw_step(ax, p):
    for projection, colour in zip(project(p), COLOURS, strict=True):
        draw(ax, [p, projection], ":", color=colour)
        draw(ax, projection, "o", color=colour)
    draw(ax, p, "ko", mfc="white", label="guess")
    draw(ax, mix(project(p), -1), "k*", ms=11, label="mixture")


figure, axes = plt.subplots(1, 3, figsize=(11, 4.2), layout="constrained")
draw_simplex(axes[0], "The first step, α = −1")
draw_step(axes[0], start)
draw_simplex(axes[1], "At the answer, the mixture is the guess")
draw_step(axes[1], run(-1, 60)[-1])
draw_simplex(axes[2], "Whole paths")
for alpha, style in {-1: "k.-", 1: "C1.-"}.items():
    draw(axes[2], run(alpha, 30), style, label=f"α = {alpha}")
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
axes[2].legend(handles=axes[2].lines[-2:], frameon=False)
plt.show()

# %% [markdown]
# The two paths end at slightly different points, since each α has its own loss.
#
# ## The loss and the gap
#
# `solver="em"` is this loop. It goes on until the *gap* is small: a proven bound on
# how far the loss still lies above its minimum.

# %%
figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained", sharey=True)
for ax, alpha in zip(axes, (-1, 1), strict=True):
    problem = co.CouplingProblem(r, code, rule=co.AlphaDivergence(alpha))
    result = problem.solve("em", start=start, history=True)
    ours = run(alpha, result.n_iter.item())[-1]
    print(f"α = {alpha}: {result.n_iter.item()} steps to {ours.round(4)}")
    np.testing.assert_allclose(result.probability, ours, atol=1e-12)

    excess = result.loss_history - problem.solve().loss
    ax.semilogy(result.gap_history, label="gap")
    ax.semilogy(excess.where(excess > 1e-14), label="loss above its minimum")
    ax.set(title=f"α = {alpha}", xlabel="step")
    ax.locator_params(axis="x", integer=True)
axes[0].legend()
plt.show()

# %% [markdown]
# The loss falls at every step, as the memo proves. The gap always lies above the
# excess loss, and needs no knowledge of the minimum.
#
# ## Check against cvxpy
#
# `verify` hands the same loss to cvxpy, which knows nothing of projections.

# %%
for alpha in (-1, 0, 1):
    problem = co.CouplingProblem(r, code, rule=co.AlphaDivergence(alpha))
    result = problem.solve("em")
    check = problem.verify(result)
    print(
        f"α = {alpha:2}: {check.reference_probability.values.round(4)} by cvxpy,",
        f"verified: {check.verified.item()};",
        f"steps: em {result.n_iter.item()}, newton {problem.solve().n_iter.item()}",
    )

# %% [markdown]
# The default solver, Newton's method, reaches the same answer in fewer steps. With
# many labels it needs tens where the projections need thousands.
#
# The algorithms need a *full* code, in which every classifier involves every label.
# On one-vs-one, `solver="mm"` is the memo's Algorithm 1.
