# %% [markdown]
# # Uncertainty and scale
#
# How sure can we be of coupled probabilities, and what if there are millions of them?
# `couple` works along `classifier` and carries every other dimension through. That
# lets us check an interval by simulation in one call, and lets Dask take a raster that
# does not fit in memory.
#
# ## From counts to intervals
#
# Tasters have compared three teas in pairs. Each pair's share of wins is its
# prediction, and its number of games is its weight. `standard_error` then says how far
# the probabilities would move if the tasting were repeated. We build each interval on
# the logit scale, which keeps it between 0 and 1.

# %%
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from scipy.special import expit, logit, softmax

import couplingopt as co


def intervals(wins, games, code):
    """Return the probabilities, and the ends of their 95% intervals."""
    # A small prior on the labels gives even one that never won an interval.
    rule = co.AlphaDivergence(-1, pseudocount=0.25)
    problem = co.CouplingProblem(wins / games, code, rule=rule, weights=games)
    result = problem.solve()
    p = result.probability
    margin = 1.96 * problem.standard_error(result, games) / (p * (1 - p))
    lower, upper = expit(logit(p) - margin), expit(logit(p) + margin)
    return xr.Dataset({"probability": p, "lower": lower, "upper": upper})


teas = co.Code.one_vs_one(["assam", "sencha", "oolong"])
tasting = intervals(np.array([14, 11, 4]), np.array([20, 20, 10]), teas)
print(tasting.drop_vars("rule").to_pandas().round(2))

# %% [markdown]
# Assam is probably ahead, but fifty comparisons leave its interval overlapping
# oolong's. The probabilities alone would have hidden that.
#
# ## Do the intervals hold?
#
# A 95% interval should contain the truth in 95% of experiments. Here is a hard case:
# 20 labels, and only five games for each pair. We simulate 100 such experiments.
#
# We also try a recipe that looks just as natural. It draws each pair's probability from
# its own beta posterior, couples every draw, and takes quantiles.

# %%
rng = np.random.default_rng(0)
code, games = co.Code.one_vs_one(20), np.full(190, 5)
strength = rng.normal(size=(100, 20))
truth = xr.DataArray(softmax(strength, axis=1), dims=("sample", "label"))
wins = rng.binomial(games, expit(strength @ code.matrix.T))

found = intervals(wins, games, code)

draws = rng.beta(1 + wins, 1 + games - wins, size=(100, *wins.shape))
draws = xr.DataArray(draws, dims=("draw", "sample", "classifier"))
coupled = co.couple(draws, code, weights=games).probability
low, high = coupled.quantile([0.025, 0.975], "draw")

recipes = {"Standard errors": (found.lower, found.upper), "Beta draws": (low, high)}
for name, (lower, upper) in recipes.items():
    print(f"{name} cover {((lower <= truth) & (truth <= upper)).mean().item():.0%}")

# %%
figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
order = truth[0].argsort().values
for ax, (name, (lower, upper)) in zip(axes, recipes.items(), strict=True):
    ax.vlines(range(20), lower[0, order], upper[0, order], label="95% interval")
    ax.plot(truth[0, order], "k.", label="Truth")
    ax.set(title=name, xlabel="Labels, weakest first", xticks=[], yscale="log")
axes[0].set_ylabel("Probability, in the first experiment")
axes[0].legend()
plt.show()

# %% [markdown]
# The beta draws miss at both ends. A uniform prior adds two even games to every pair,
# which is 38 games for each label beside its 95 real ones. That pulls all the labels
# toward the middle. Put a prior on the labels instead, as the pseudocount does.
#
# Standard errors need each classifier to have had trials of its own. If one test set
# scored all the classifiers, resample its rows and couple each resample instead.
#
# ## A chunked raster
#
# Now six pairwise classifiers have scored every pixel of a map for four kinds of land
# cover. We simulate their log-odds lazily; real ones would come from
# `xr.open_zarr` or `xr.open_dataarray(..., chunks={})`. A cloud hides one patch.

# %%
cover = co.Code.one_vs_one(["water", "forest", "field", "town"])
axis = np.linspace(0, 1, 600)
y = xr.DataArray(axis, coords={"y": axis}).chunk(200)
x = xr.DataArray(axis, coords={"x": axis}).chunk(300)
north = xr.DataArray([0.2, 0.8, 0.3, 0.75], dims="label")
east = xr.DataArray([0.2, 0.25, 0.8, 0.8], dims="label")
affinity = -20 * ((y - north) ** 2 + (x - east) ** 2)
logits = xr.dot(cover.to_xarray(), affinity, dim="label")
# One classifier is faulty in the east.
logits = logits + 6 * (logits.classifier == "field/town") * (x > 0.85)
logits = logits.where((x - 0.5) ** 2 + (y - 0.15) ** 2 > 0.005)

lazy = co.couple(logits, cover, logits=True)
print(lazy.probability.data)

# %% [markdown]
# Nothing has been computed yet. `lazy.to_zarr(path)` would stream the result to disk
# a chunk at a time, on threads or on a cluster. This one is small, so we load it.

# %%
result = lazy.compute()
counts = result.status.to_series().value_counts()
print({co.Status(status).name: count for status, count in counts.items()})

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
result.probability.sel(label="field").plot(ax=left)
result.loss.plot(ax=right, cmap="magma")
left.set_title("Probability of field")
right.set_title("Disagreement between classifiers")
plt.show()

# %% [markdown]
# Under the cloud every classifier abstained, so those pixels are `UNIDENTIFIED` and
# NaN; their neighbours are unaffected. In the north-east the faulty classifier turns
# town into field. The left map cannot say whether that is real, but the map of `loss`
# lights up just there, because the other five classifiers contradict it.
#
# A lazy result cannot warn about samples that did not converge. Look at `status`, as
# we did, once it has been computed.
