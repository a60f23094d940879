# %% [markdown]
# # Rating players from doubles results
#
# A club plays only doubles, with changing partners. How strong is each player, and
# how sure can we be? We simulate a season, so that there is a truth to compare with.
#
# The model gives each player a strength. A pair's strength is the sum of its two,
# and a pair wins with probability (its strength) / (the strength of all four).

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import couplingopt as co

truth = pd.Series(
    [0.24, 0.19, 0.15, 0.12, 0.10, 0.08, 0.06, 0.06],
    index=["falcon", "heron", "kite", "lark", "owl", "robin", "swift", "wren"],
)
rng = np.random.default_rng(0)


def play(n_matches):
    """Return the results of matches of five sets between random pairs."""
    rows = []
    for _ in range(n_matches):
        four = rng.permutation(truth.index)[:4].tolist()
        sets_won = rng.binomial(5, truth[four[:2]].sum() / truth[four].sum())
        rows.append((tuple(four[:2]), tuple(four[2:]), sets_won, 5 - sets_won))
    return pd.DataFrame(rows, columns=["side_a", "side_b", "wins_a", "wins_b"])


season = play(200)
print(season.head())

# %% [markdown]
# ## Fit the model
#
# A side is a name, or a team as a tuple, list or set of names. The columns here
# carry the names of the arguments, so the table can be unpacked directly.

# %%
results = co.BradleyTerry(**season).fit()
print(results.summary())

# %% [markdown]
# The *strength* column sums to one, and estimates `truth`. The *log-strength* is its
# logarithm, shifted to sum to zero: a difference of 0.69 between two players means
# odds of two to one in singles.
#
# The status is `LOCAL`. With teams the likelihood can have several maxima, so the fit
# tries several starts and reports the best, without claiming that none is higher.

# %%
ax = co.plotting.plot_strengths(results)
ranked = results.params.sort_values(ascending=False).index
true_params = np.log(truth) - np.log(truth).mean()
ax.plot(true_params[ranked], range(len(ranked)), "kx", label="truth")
ax.legend()
plt.show()

# %% [markdown]
# The intervals widen towards the bottom, although everyone played about as often. A
# weak player is a small part of any pair, so halving that strength hardly changes a
# result. For a strength within about two standard errors of zero, the interval on the
# log scale says little; read `strength` and its error instead.
#
# ## Is one player better than another?
#
# Overlapping intervals do not answer this, because the estimates are correlated. Make
# one of the two the reference: each interval is then for a difference from that player.

# %%
against_heron = results.model.fit(reference="heron").conf_int().drop("heron")
against_heron.columns = ["lower", "upper"]
against_heron["differs"] = (against_heron.lower > 0) | (against_heron.upper < 0)
print(against_heron.round(2))

# %% [markdown]
# Where `differs` is false, a thousand sets have not settled who is stronger.
#
# ## Pick a fair match
#
# `predict` takes two lists of sides, which need not have met, nor be of equal size.
# These are the chances of winning one set.

# %%
fixtures = pd.DataFrame(
    [
        (("falcon", "heron"), ("kite", "wren")),
        (("falcon", "wren"), ("heron", "kite")),
        ("falcon", ("swift", "wren")),
    ],
    columns=["side_a", "side_b"],
)
print(fixtures.assign(a_wins=results.predict(**fixtures).round(2)))

# %% [markdown]
# ## Early in the season
#
# After a few matches, the best fit can give a weak player no strength at all: their
# pairs did no better than the model expects of their partners alone.
# That is reported as a log-strength of minus infinity, with no standard error.
#
# A *pseudocount* expresses the belief that everyone has some strength, and pulls the
# estimates towards equality.

# %%
early = season.head(15)
plain = co.BradleyTerry(**early).fit()
smoothed = co.BradleyTerry(**early, pseudocount=0.5).fit()
comparison = {
    "truth": truth,
    "strength": plain.strength,
    "std err": plain.strength_se,
    "on boundary": plain.on_boundary,
    "with pseudocount": smoothed.strength,
}
print(pd.DataFrame(comparison).round(3))

# %% [markdown]
# ## When the games cannot answer
#
# Suppose that two newcomers only ever play together. Any split of their joint strength
# fits equally well, so the fit refuses to invent one.

# %%
newcomers = pd.DataFrame(
    [
        (("crane", "finch"), ("kite", "lark"), 3, 2),
        (("crane", "finch"), ("falcon", "owl"), 1, 4),
    ],
    columns=season.columns,
)
try:
    co.BradleyTerry(**pd.concat([season, newcomers])).fit()
except ValueError as error:
    print(error)

# %% [markdown]
# Either let them play with other partners, or enter the pair under one name and rate
# it as a unit. Unbeaten players and groups that never met are named in the same way.
