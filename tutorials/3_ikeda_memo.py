# %% [markdown]
# # Ikeda's memo, figure by figure
#
# Binary classifiers are usually trained one by one and combined afterwards. Is it
# better to train them *together*, so that their combination fits the data? Shiro Ikeda
# asks this in "Learning binary classifiers for multi-class problem" (2006). Here we
# redraw the memo's six figures and put its numbers beside ours.
#
# The memo gives its distribution but not its data, so we draw our own: four normal
# classes of variance 0.3, with 25 points each.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import couplingopt as co
from couplingopt.plotting import plot_decision_regions

MEANS = np.array([[2, 0], [1, -0.5], [0, 0], [-1, -0.5]])
VARIANCE = 0.3


def draw(seed, per_class=25):
    y = np.repeat([1, 2, 3, 4], per_class)
    noise = np.random.default_rng(seed).normal(size=(len(y), 2))
    return MEANS[y - 1] + np.sqrt(VARIANCE) * noise, y


class Optimal:
    """The true class probabilities, which no classifier can beat."""

    classes_ = (1, 2, 3, 4)

    def predict_proba(self, X):
        distances = ((X[:, None] - MEANS) ** 2).sum(axis=-1)
        return softmax(-distances / (2 * VARIANCE), axis=1)


X, y = draw(seed=1)


def show_regions(models):
    _, axes = plt.subplots(1, len(models), figsize=(10, 3.8), layout="constrained")
    for ax, (title, model) in zip(axes, models.items(), strict=True):
        plot_decision_regions(model, X, y, ax=ax).set_title(title)
    plt.show()


def show_base_classifiers(models):
    across, up = np.linspace(X.min(axis=0) - 0.3, X.max(axis=0) + 0.3, 70).T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    panels = [
        (f"{name} {output.classifier.item()}", sides[y - 1], output.values)
        for name, model in models.items()
        for sides, output in zip(
            model.code_.matrix, model.predict_binary(grid).T, strict=True
        )
    ]
    figure, axes = plt.subplots(2, 4, figsize=(11, 4.2))
    for ax, (title, sides, values) in zip(axes.flat, panels, strict=False):
        image = ax.pcolormesh(
            across, up, values.reshape(70, 70), cmap="coolwarm", vmin=0, vmax=1
        )
        ax.scatter(*X.T, s=9, c=np.where(sides > 0, "black", "white"), lw=0)
        ax.set_title(title, fontsize="medium")
    for ax in axes.flat:
        ax.set_axis_off()
    figure.colorbar(image, ax=axes, label="Probability of the side with black points")
    plt.show()


# %% [markdown]
# ## Figures 1 and 2: seven classifiers, coupled
#
# Four classes can be split in two in seven ways: the *exhaustive* code. With
# `joint=False`, each split gets an ordinary logistic regression. At every point, the
# seven outputs are then coupled into the four probabilities that agree with them best
# in Kullback-Leibler divergence, which is α = −1.

# %%
seven = co.JointCouplingClassifier(
    code="exhaustive", rule=co.AlphaDivergence(-1), penalty=0, joint=False
).fit(X, y)
show_regions({"Figure 1(a): optimal": Optimal(), "Figure 1(b): coupled": seven})

# %%
show_base_classifiers({"Figure 2:": seven})

# %% [markdown]
# Each base classifier has a straight boundary, yet the coupled boundaries curve:
# coupling is not multinomial regression in disguise. Some splits, such as `1+4/2+3`,
# cannot be made by a line at all. Their outputs stay near one half, and blur the
# result.
#
# ## Figures 3 and 4: training together
#
# The memo now takes the four one-vs-rest classifiers and α = 1, which are the
# defaults here, and maximises the likelihood of the *coupled* probabilities.

# %%
LOGISTIC = {"penalty": 0}
KERNEL = {"kernel": "rbf", "gamma": 1.0, "penalty": 0.001}  # σ² = 1/(2·gamma) = 0.5


def fit_both(X, y, settings):
    return {
        name: co.JointCouplingClassifier(joint=joint, **settings).fit(X, y)
        for name, joint in [("separate", False), ("joint", True)]
    }


logistic = fit_both(X, y, LOGISTIC)
show_base_classifiers({f"Figure 3, {name}:": m for name, m in logistic.items()})

# %%
show_regions({f"Figure 4: {name}": model for name, model in logistic.items()})

# %% [markdown]
# Classes 2 and 3 lie between the others, so on its own neither can be cut off by a
# line. Trained jointly, their classifiers stop trying: they grow steeper and claim a
# whole half-plane, relying on the outer classes' classifiers to outbid them there. The
# boundaries move towards the optimal ones. The price is that a jointly trained base
# classifier no longer means much by itself.
#
# ## Figures 5 and 6: kernel classifiers

# %%
kernel = fit_both(X, y, KERNEL)
show_base_classifiers({f"Figure 5, {name}:": m for name, m in kernel.items()})

# %%
show_regions({f"Figure 6: {name}": model for name, model in kernel.items()})

# %% [markdown]
# A kernel classifier can enclose a middle class unaided, so joint training has little
# left to mend.
#
# ## The memo's numbers, and ours
#
# `loss_` is the memo's eq. (9), which without a penalty is its eq. (6) with the sign
# changed. One draw of 100 points is noisy, so we repeat the experiment 20 times, and
# also score each model on fresh points.

# %%
X_new, y_new = draw(seed=100, per_class=1000)


def held_out_loss(model):
    """The log loss on the fresh points: the mean of −log p(true class)."""
    return -np.log(model.predict_proba(X_new)[np.arange(len(y_new)), y_new - 1]).mean()


records = []
for seed in range(20):
    sample = draw(seed)
    models = {
        f"{kind}, {name}": model
        for kind, settings in [("logistic", LOGISTIC), ("kernel", KERNEL)]
        for name, model in fit_both(*sample, settings).items()
    }
    models["multinomial regression"] = LogisticRegression(C=1e9).fit(*sample)
    for name, model in models.items():
        records.append((name, getattr(model, "loss_", np.nan), held_out_loss(model)))

runs = pd.DataFrame(records, columns=["model", "training", "held out"])
table = runs.groupby("model", sort=False).agg(
    ours=("training", "mean"), sd=("training", "std"), held_out=("held out", "mean")
)
table.insert(0, "memo", [0.6137, 0.4964, 0.5602, 0.5509, np.nan])
print(table.round(4).to_string(na_rep=""))
print(f"\nThe true probabilities: {held_out_loss(Optimal()):.4f}")

# %% [markdown]
# Lower is better. Each of the memo's figures is within about one standard deviation
# (`sd`) of our mean, and joint training lowers the training loss a lot for lines and a
# little for kernels, as the memo found.
#
# The last column is what the memo did not measure. On new points most of the gain is
# gone, and plain multinomial regression, which is the true model here, does slightly
# better than joint logistic training.
#
# ## Each at its own best penalty
#
# The memo fixes one penalty for both kinds of training, which may suit one of them
# better. `penalty="auto"` lets each choose its own, by cross-validation.

# %%
for name, model in fit_both(X, y, KERNEL | {"penalty": "auto"}).items():
    before, after = held_out_loss(kernel[name]), held_out_loss(model)
    print(
        f"{name:8}: penalty {model.penalty_:.0e}, log loss {before:.3f} → {after:.3f}"
    )

# %% [markdown]
# On these points the memo's value was already close to the best. On larger, real data
# sets it is far too strong, so use `"auto"` there.
#
# ## What α changes
#
# The memo leaves the choice of α open. It matters only when the classifiers
# contradict each other. Here two of three claim the point, one far more firmly.

# %%
ALPHAS = [-1, -0.5, 0, 0.5, 1]
for alpha in ALPHAS:
    result = co.couple([0.999, 0.8, 0.1], "ovr", rule=co.AlphaDivergence(alpha))
    print(f"α = {alpha:4}: {result.probability.values.round(3)}")

# %% [markdown]
# At α = −1 the classifiers meet part way, as if their probabilities were averaged. At
# α = 1 their *log-odds* move by equal amounts, so a very confident one prevails.
#
# The memo could train jointly only at α = 1. Here any α will do, so we can compare.

# %%
losses = pd.DataFrame(
    {
        alpha: {
            name: held_out_loss(model)
            for name, model in fit_both(
                X, y, {"rule": co.AlphaDivergence(alpha), "penalty": 0.001}
            ).items()
        }
        for alpha in ALPHAS
    }
).T
losses.plot(marker="o", xlabel="α", ylabel="Log loss on new points", figsize=(6, 3.8))
plt.show()

# %% [markdown]
# On this draw a larger α is better, and joint training gains most at α = 1, the
# memo's own choice. That is no law: a large α trusts confident classifiers, which
# pays only when their confidence is deserved. On your own data, choose `rule` by
# cross-validation.
