"""What a release's users stored, and the questions that they then ask of it.

To hold a new release, install it and run ``python release_cases.py FOLDER``.
"""

import json
import pickle
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import couplingopt as co

DEPENDENCIES = ("numpy", "scipy", "pandas", "xarray", "scikit-learn", "statsmodels")
LABELS = np.array(["fig", "pear", "plum", "sloe"])
NAMES = ["fig/pear", "fig/plum", "pear/plum"]

# Sines stand in for random numbers, whose streams may change between versions.
POSITION = np.arange(48) % 4
X = np.sin(np.arange(1, 145).reshape(48, 3) ** 2.0) + np.eye(4, 3)[POSITION] * 1.5
Y = LABELS[POSITION]
NEW_X = X[:6] * 0.8 + 0.1
SCORES = X @ [[1, 1, 0], [-1, 0, 1], [0, -1, -1]] + np.cos(X * 40)
PAIRS = pd.DataFrame([[0.9, 0.4, 0.7], [0.2, np.nan, 0.6]], ["x", "y"], NAMES)


def _classifiers():
    two = POSITION < 2
    logistic = LogisticRegression()
    yield "svc", co.CoupledSVC(C=10).fit(X, Y)
    yield "svc_two_classes", co.CoupledSVC().fit(X[two], Y[two])
    yield "svc_linear", co.CoupledSVC(kernel="linear", calibration="joint").fit(X, Y)
    yield "svc_sparse", co.CoupledSVC(kernel="poly").fit(sparse.csr_array(X), Y)
    yield "svc_vote", co.CoupledSVC(rule="vote", calibration="temperature").fit(X, Y)
    yield "svc_weightless_class", co.CoupledSVC(class_weight={"pear": 0}).fit(X, Y)
    yield "svc_precomputed", co.CoupledSVC(kernel="precomputed").fit(X @ X.T, Y)
    for code in ("ovo", "ovr", "exhaustive", "sparse"):
        model = co.CouplingClassifier(logistic, code=code, random_state=0)
        yield f"coupling_{code}", model.fit(X, Y)
    for code in ("ovo", "ovr"):
        model = co.CouplingClassifier(logistic, code=code)
        yield f"coupling_two_classes_{code}", model.fit(X[two], Y[two])
    model = co.CouplingClassifier(GaussianNB(), calibration=None)
    yield "coupling_uncalibrated", model.fit(X, Y)
    model = co.CouplingClassifier(SVC(kernel="precomputed"))
    yield "coupling_precomputed", model.fit(X @ X.T, Y)
    yield "joint", co.JointCouplingClassifier().fit(X, Y)
    model = co.JointCouplingClassifier(kernel="rbf", code="ovo", rule="quadratic")
    yield "joint_rbf", model.fit(X, Y)
    yield "voting", co.VotingFeaturesClassifier().fit(X, Y)
    model = co.VotingFeaturesClassifier(logistic, features="soft", structure="full")
    yield "voting_logistic", model.fit(X, Y)


def _models():
    three = POSITION < 3
    for features, structure in [("sign", "local"), ("soft", "full")]:
        model = co.VotingFeatureLogit(
            Y[three], SCORES[three], features=features, structure=structure
        )
        yield f"logit_{structure}", model
        yield f"logit_{structure}_results", model.fit()
    yield "logit_results_without_data", _without_data(model.fit())
    singles = co.BradleyTerry(
        ["owl", "owl", "wren", "kite"],
        ["wren", "kite", "kite", "owl"],
        [9, 4, 7, 2],
        [1, 6, 3, 3],
        draws=[1, 0, 2, 0],
        home=[1, 0, -1, 1],
    )
    yield "games", singles
    yield "games_results", singles.fit(reference="wren")
    teams = co.BradleyTerry(
        ["wren", "wren", ("wren", "owl")],
        ["owl", "kite", "kite"],
        [6, 3, 4],
        [2, 4, 4],
        pseudocount=0.1,
    )
    results = teams.fit()
    results.summary()
    yield "games_results_of_teams", results


def _without_data(results):
    results.summary()
    results.remove_data()
    return results


def problem():
    rule = co.AlphaDivergence(-1, pseudocount=0.1)
    return co.CouplingProblem(PAIRS, "ovo", rule=rule, weights=[1, 2, 3])


def objects():
    yield from _classifiers()
    yield from _models()
    yield "problem", problem()
    yield "problem_of_logits", co.CouplingProblem(X[:3], "ovr", logits=True)
    yield "code", co.Code.from_names(["fig+pear/plum", "fig/pear"])
    yield "rule", co.AlphaDivergence(0.5, 0.01, mass_weighted=True)
    yield "status", co.Status.LOCAL


def answers(name, stored):
    """Return numbers, by name, that the object must give in every later release."""
    if isinstance(stored, co.VotingFeatureLogit | co.BradleyTerry):
        stored = stored.fit()
    if isinstance(stored, co.VotingFeatureLogitResults):
        numbers = {"predict": stored.predict(SCORES[:4])}
        return numbers | {key: getattr(stored, key) for key in ("params", "bse", "llf")}
    if isinstance(stored, co.BradleyTerryResults):
        numbers = {"predict": stored.predict(["owl"], ["kite"])}
        keys = "params", "bse", "strength_se", "llf", "aic", "home_advantage"
        return numbers | {key: getattr(stored, key) for key in keys}
    if isinstance(stored, co.CouplingProblem):
        result = stored.solve()
        return {"probability": result.probability, "loss": result.loss}
    if isinstance(stored, co.Code):
        return {"matrix": stored.matrix}
    if isinstance(stored, co.AlphaDivergence):
        return {"probability": co.couple(PAIRS, "ovo", rule=stored).probability}
    if isinstance(stored, co.Status):
        return {"value": int(stored)}
    rows = NEW_X @ X.T if name.endswith("precomputed") else NEW_X
    methods = "predict_proba", "pairwise_decision_function", "predict_binary"
    numbers = {
        key: getattr(stored, key)(rows) for key in methods if hasattr(stored, key)
    }
    return numbers | {"predict": np.searchsorted(LABELS, stored.predict(rows))}


def store(folder):
    folder.mkdir(parents=True)
    expected = {}
    for name, stored in objects():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(stored))
        numbers = answers(name, stored)
        expected |= {f"{name}.{key}": np.asarray(v) for key, v in numbers.items()}
    np.savez_compressed(folder / "answers.npz", **expected)
    problem().solve().to_netcdf(folder / "result.nc", engine="scipy")
    versions = {name: version(name) for name in DEPENDENCIES}
    (folder / "versions.json").write_text(json.dumps(versions, indent=2) + "\n")


if __name__ == "__main__":
    store(Path(sys.argv[1]))
