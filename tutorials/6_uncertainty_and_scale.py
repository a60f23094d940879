# %% [markdown]
# # Uncertainty and scale
#
# What if the predictions have more dimensions than samples and classifiers? `couple`
# works along `classifier` and carries every other dimension through. That turns
# posterior draws into intervals, and lets Dask take a raster that does not fit in
# memory.
#
# ## From posterior draws to intervals
#
# Tasters have compared three teas in pairs. With a uniform prior, each pair's
# probability has a beta posterior. We draw from it in the `chain` and `draw` layout
# that PyMC, Stan and ArviZ use.

# %%
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import couplingopt as co

rng = np.random.default_rng(0)
code = co.Code.one_vs_one(["assam", "sencha", "oolong"])
wins, losses = np.array([14, 11, 4]), np.array([6, 9, 6])
draws = xr.DataArray(
    rng.beta(1 + wins, 1 + losses, size=(4, 1000, 3)),
    dims=("chain", "draw", "classifier"),
    coords={"classifier": list(code.names)},
)
posterior = co.couple(draws, code, weights=wins + losses)
print(dict(posterior.probability.sizes), "converged:", bool(posterior.converged.all()))

# %%
p = posterior.probability
print(p.quantile([0.025, 0.5, 0.975], ("chain", "draw")).to_pandas().round(2))
print((p == p.max("label")).mean(("chain", "draw")).to_series().round(2))

# %%
for label in code.labels:
    plt.hist(p.sel(label=label).values.ravel(), 40, alpha=0.6, label=label)
plt.xlabel("Probability of being the favourite tea")
plt.ylabel("Draws")
plt.legend()
plt.show()

# %% [markdown]
# The first table is each tea's median and 95% interval; the second is the share of
# draws in which it leads. Assam is probably ahead, but fifty comparisons leave its
# interval overlapping oolong's. Coupling the posterior *means* would have given one
# vector and hidden that.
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
