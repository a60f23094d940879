# %% [markdown]
# # Replacing `SVC(probability=True)`
#
# scikit-learn 1.11 removes `SVC(probability=True)`. What should take its place, and
# can the new probabilities be trusted? We change the import, then check the result on
# handwritten digits that the model has not seen.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

import couplingopt as co
from couplingopt.plotting import plot_reliability

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X, y, train_size=500, stratify=y, random_state=0
)

# %% [markdown]
# ## Before and after
#
# `co.SVC` takes the arguments of scikit-learn's `SVC` and trains the same machines.
# Where scikit-learn lacks the old model, `calibration="sigmoid"` follows its recipe and
# stands in for it. We also try the replacement that scikit-learn suggests.

# %%
if "probability" in SVC().get_params():
    warnings.filterwarnings("ignore", ".*`probability` parameter", FutureWarning)
    before = SVC(C=10, probability=True, random_state=0)
else:
    before = co.SVC(C=10, probability=True, calibration="sigmoid")

after = co.SVC(C=10, probability=True)

models = {
    "SVC(probability=True)": before,
    "CalibratedClassifierCV": CalibratedClassifierCV(SVC(C=10), ensemble=False),
    "co.SVC": after,
}
probabilities = {
    name: model.fit(X_train, y_train).predict_proba(X_test)
    for name, model in models.items()
}
scores = {
    name: {
        "log loss": log_loss(y_test, p),
        "accuracy": accuracy_score(y_test, p.argmax(axis=1)),
        "mean confidence": p.max(axis=1).mean(),
    }
    for name, p in probabilities.items()
}
print(pd.DataFrame(scores).T.round(3))

# %% [markdown]
# All three are right about equally often. They differ in what they claim. *Mean
# confidence* is the average probability given to the predicted digit, and it should
# match the accuracy. The old model claims far less than it achieves. Log loss, where
# lower is better, charges for that.
#
# ## Reliability diagrams
#
# A reliability diagram sorts the predictions by their confidence into ten equal bins,
# and shows how often each bin was right. A trustworthy model follows the diagonal.

# %%
figure, axes = plt.subplots(1, 2, figsize=(9, 4.8), layout="constrained")
for ax, name in zip(axes, ["SVC(probability=True)", "co.SVC"], strict=True):
    plot_reliability(y_test, probabilities[name], ax=ax)
    ax.set(title=name, xlim=(0.48, 1.02), ylim=(0.48, 1.02))
plt.show()

# %% [markdown]
# On the left the curve lies far above the diagonal: when the old model says 75%, it
# is nearly always right. On the right, nine bins in ten crowd the corner, close to the
# diagonal. The least certain tenth is still a little modest, because the calibration is
# measured on machines that saw only four fifths of the rows.
#
# ## Where the gain comes from
#
# Each of the 45 pairs of digits has an SVM, and a sigmoid that turns its score into a
# probability. A sigmoid fitted to a hundred rows rightly keeps about 2% of doubt. But
# every digit has nine rivals, and coupling adds those nine doubts up.
#
# `co.SVC` therefore calibrates once more *after* coupling, on out-of-fold scores.
# `couple` shows both stages.

# %%
result = after.couple(X_test)
stages = result[["coupled_probability", "probability"]]
print(stages.isel(sample=0).drop_vars("rule").to_pandas().round(3))
print("True digit:", y_test[0])

# %% [markdown]
# `coupled_probability` is close to what the old model gave, with a little probability
# spread over every wrong digit. `probability` is `predict_proba`. Most of the step
# between them is one number, a temperature, as fitting the choices in turn shows.

# %%
for calibration in ["sigmoid", "temperature", "auto"]:
    model = co.SVC(C=10, probability=True, calibration=calibration)
    model.fit(X_train, y_train)
    loss = log_loss(y_test, model.predict_proba(X_test))
    print(f"{calibration:12} log loss {loss:.3f}  temperature {model.temperature_:.2f}")

# %% [markdown]
# A temperature below 1 sharpens the probabilities. The default, `"auto"`, also blends
# in the pairs' soft votes, which helps on most data sets, though not on every split.
#
# ## What stays the same
#
# Nothing but the probabilities has changed. The labels and the scores are
# scikit-learn's.

# %%
svc = SVC(C=10).fit(X_train, y_train)
difference = after.decision_function(X_test) - svc.decision_function(X_test)
changed = after.predict(X_test) != svc.predict(X_test)
print(f"Median difference in the scores: {np.median(abs(difference)):.0e}")
print(f"Labels that changed: {changed.sum()} of {changed.size}")

# %% [markdown]
# Those labels come from the pairs' votes, so a few contradict `predict_proba`, as they
# do in scikit-learn. `co.CoupledSVC` always predicts the most probable class instead.
#
# ## Let it tune itself
#
# We guessed `C=10`, and left the kernel's width `gamma` alone. The usual next step is a
# grid search, which keeps one setting and discards the rest. `CoupledSVCCV` fits the
# same grid, and *stacks* it: each setting gets a weight in the final probabilities.

# %%
tuned = co.CoupledSVCCV().fit(X_train, y_train)
print(f"log loss {log_loss(y_test, tuned.predict_proba(X_test)):.3f}")
print(f"best single setting: C={tuned.C_:g}, gamma={tuned.gamma_:.2g}")
print(tuned.cv_results_.weight.to_pandas().round(2))

# %% [markdown]
# The table holds the weights. Its columns are multiples of `gamma="scale"`.
#
# If you chose a threshold on the old probabilities, choose it again: 0.9 should mean
# right about nine times in ten. And if your rows come in groups, such as several images
# from one writer, pass `fit(X, y, groups=writer)`. The calibration is then measured on
# writers that the machines have not seen.
