# %% [markdown]
# # From pairwise probabilities to class probabilities
#
# Three classifiers have each compared two kinds of fruit. What is the probability of
# each kind, and how do we know that the answer is right?
#
# A column `pear/apple` holds the probability of pear, given pear or apple.

# %%
import matplotlib.pyplot as plt
import pandas as pd
import xarray as xr

import couplingopt as co

pairs = pd.DataFrame(
    [[0.625, 0.714286, 0.6], [0.9, 0.4, 0.7], [0.8, None, 0.5]],
    index=["consistent", "cyclic", "incomplete"],
    columns=["pear/apple", "pear/fig", "apple/fig"],
)
result = co.couple(pairs, "ovo")
print(result.probability.to_pandas().round(3))

# %% [markdown]
# The labels came from the column names. The first row is what the probabilities
# (0.5, 0.3, 0.2) imply, and coupling gives them back. In the second, pear beats apple,
# apple beats fig, and fig beats pear: no probabilities imply that, so we get the
# closest ones. In the third a classifier abstained, and the other two were enough.
#
# ## Read the Dataset
#
# Every sample carries the evidence for its own answer.

# %%
print(result[["loss", "gap", "n_iter", "converged"]].to_pandas())
print([co.Status(status).name for status in result.status.values])

# %% [markdown]
# `loss` measures how much the classifiers contradict each other; only the cyclic row
# has any. `gap` is a proof: no probabilities have a loss lower by more than that.
#
# ## Try other rules
#
# The *rule* defines "closest". Results of different rules stack along `rule`.

# %%
rules = ["kl", "quadratic", "markov", "log_odds", "vote"]
by_rule = xr.concat([co.couple(pairs, "ovo", rule=rule) for rule in rules], "rule")
print(by_rule.probability.sel(sample="cyclic").to_pandas().round(3))

# %% [markdown]
# The rules differ a little where the classifiers disagree. Voting throws away how
# sure each classifier was, and sees only a three-way tie.
#
# ## Verify with cvxpy
#
# A `CouplingProblem` is the same question as an object. `verify` hands its objective
# to cvxpy, which shares no arithmetic with the solver that gave the result.

# %%
problem = co.CouplingProblem(pairs, "ovo")
print(problem.verify(result)[["difference", "verified"]].to_pandas())

wrong = by_rule.sel(rule="markov")
print(problem.verify(wrong)[["difference", "verified"]].to_pandas())

# %% [markdown]
# The check can fail: another rule's answer is rejected on the cyclic row, the one
# where the two rules differ.
#
# The *solver* changes the route, and not the answer. Here is Newton's method beside
# Algorithm 1 of Ikeda's memo, on the cyclic row.

# %%
routes = [problem.solve(solver, history=True) for solver in ("newton", "mm")]
co.plotting.plot_convergence(routes, sample=1)
plt.show()

# %% [markdown]
# ## Add a constraint of your own
#
# Suppose we know that this fruit is at least twice as likely to be a fig as an apple.
# `constraints` is a function of the probabilities `p`, which it indexes by label.

# %%
constrained = co.couple(
    pairs, "ovo", constraints=lambda p: [p["fig"] >= 2 * p["apple"]]
)
both = xr.concat([result, constrained], pd.Index(["free", "constrained"], name="case"))
print(both.probability.sel(sample="cyclic").to_pandas().round(3))
print(both.loss.sel(sample="cyclic").to_series().round(3))

# %% [markdown]
# Fig now has exactly twice apple's probability. The loss rose, by as much as the
# constraint contradicts the classifiers.
