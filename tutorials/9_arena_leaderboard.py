# %% [markdown]
# # From arena battles to a leaderboard
#
# In an arena, two language models answer the same prompt, and a judge picks the better
# answer or calls a draw. We simulate 4,200 such battles, so that there is a truth to
# compare with. The simulation has two flaws that real arenas share:
#
# - The judge likes long answers, and one model, `parrot`, is wordy.
# - Each of 150 prompts is used for all 28 pairs of models. A model that answers a
#   prompt well tends to win all its battles on that prompt.

# %%
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import couplingopt as co

quality = pd.Series(
    [0.9, 0.6, 0.45, 0.1, -0.1, -0.3, -0.7, -0.95],
    index=["falcon", "heron", "kite", "parrot", "lark", "owl", "swift", "wren"],
)
rng = np.random.default_rng(2)
pairs = [*itertools.combinations(range(8), 2)]
a, b = rng.permuted(np.tile(pairs, (150, 1)), axis=1).T
prompt = np.repeat(np.arange(150), len(pairs))

# One answer for each prompt and model. Its length is in words.
merit = quality.to_numpy() + rng.gumbel(size=(150, 8))
words = rng.lognormal(
    np.log(np.where(quality.index == "parrot", 700, 200)), 0.5, (150, 8)
)
appeal = merit + np.log(words)
lead = appeal[prompt, a] - appeal[prompt, b]

battles = pd.DataFrame(
    {
        "prompt": prompt,
        "model_a": quality.index[a],
        "model_b": quality.index[b],
        "words_a": words[prompt, a].round().astype(int),
        "words_b": words[prompt, b].round().astype(int),
        "winner": np.select([lead > 0.3, lead < -0.3], ["a", "b"], "draw"),
    }
)
print(battles.head())

# %% [markdown]
# ## A first leaderboard
#
# Each row is one game, so the wins and draws are true or false. The *Elo scale* puts
# the average model at 1000, and a lead of 400 points means odds of ten to one.

# %%
games = {
    "side_a": battles.model_a,
    "side_b": battles.model_b,
    "wins_a": battles.winner == "a",
    "wins_b": battles.winner == "b",
    "draws": battles.winner == "draw",
}
naive = co.BradleyTerry(**games).fit()
print(naive.leaderboard("elo").round())

# %% [markdown]
# `parrot` comes first, although its quality is fourth. The ratings describe the
# judge's verdicts correctly, but those verdicts reward length.
#
# ## Control for length
#
# A *covariate* is a number that describes a battle and may sway its result. Ours is
# the log of the ratio of the answers' lengths. It is zero for equally long answers, so
# the ratings then compare the models *at equal length*.

# %%
exog = {"length": np.log(battles.words_a / battles.words_b)}
model = co.BradleyTerry(**games, exog=exog)
controlled = model.fit()
print(controlled.exog_params.round(2))

figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), sharex=True, layout="constrained")
for ax, results in zip(axes, [naive, controlled], strict=True):
    co.plotting.plot_strengths(results, scale="elo", ax=ax)
axes[0].set_title("As judged")
axes[1].set_title("At equal length")
plt.show()

# %% [markdown]
# The coefficient is close to the simulation's 1, and `parrot` falls to fourth place.
# Length control changed the ratings.
#
# ## Cluster by prompt
#
# Those intervals assume 4,200 independent battles. But the battles of one prompt reuse
# the same eight answers. *Clustered* errors assume only that the prompts are
# independent.

# %%
clustered = model.fit(cov_type="cluster", cov_kwds={"groups": battles.prompt})
print((clustered.bse / controlled.bse).round(2))

figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), sharex=True, layout="constrained")
for ax, results in zip(axes, [controlled, clustered], strict=True):
    co.plotting.plot_strengths(results, scale="elo", ranks=True, ax=ax)
    truth = 1000 + 400 * quality[results.leaderboard().index] / np.log(10)
    ax.plot(truth, range(8), "kx", label="truth")
axes[0].set_title("Battles taken as independent")
axes[1].set_title("Clustered by prompt")
axes[1].legend(loc="lower right")
plt.show()

# %% [markdown]
# Clustering left the ratings alone, and made the intervals about half as wide again.
# The narrow ones on the left miss the truth for three of the eight models.
#
# Beside each model is the range of ranks that it may have. With 95% confidence, *all*
# eight true ranks lie in their ranges. This is the table to publish:

# %%
print(clustered.leaderboard("elo").round())

# %% [markdown]
# ## Ask a question
#
# Overlapping intervals do not say whether two models differ, because their ratings are
# correlated. A test of the difference does. Its units are log-odds.

# %%
questions = ["falcon = parrot", "falcon = heron"]
print(clustered.t_test(questions).summary(xname=questions))

# %% [markdown]
# `falcon` is clearly above `parrot`. It is truly above `heron` too, but 150 prompts
# are too few to show that.
#
# ## Give draws a probability
#
# So far a draw has counted as half a win for each side. Davidson's model makes it a
# third result, most likely between equal sides. Here is `falcon` against `parrot`, at
# equal length and when `parrot` writes three times as much.

# %%
with_ties = co.BradleyTerry(**games, exog=exog, ties="davidson").fit()
lengths = {"length": np.log([1, 1 / 3])}
print(with_ties.predict_outcomes("falcon", "parrot", exog=lengths).round(2))
