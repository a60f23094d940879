"""``couplingopt compare``: fit, score and rank the methods on one data set."""

import sys
import time
import warnings
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils.validation import has_fit_parameter

from .._base.arrays import Floats, Indices
from .._base.status import Status
from .._base.stored import FORMAT_VERSION
from .._coupling.couple import CouplingProblem
from .._io.datasets import Holdout, LabelledData, hold_out, load_dataset
from .._io.messages import counted, listing, log, show_notes
from .._io.source import FileOptions, source_name
from .._jit.backend import choose_backend, using
from .._jit.costs import cost
from .._svm.fitting import training_cost
from .._svm.libsvm import SVC
from .._voting.classifier import VotingFeaturesClassifier
from ..classifiers._coupling import CouplingClassifier
from ..classifiers._joint import JointCouplingClassifier
from ..classifiers._svc import CoupledSVC
from ..classifiers._svc_cv import CoupledSVCCV
from .arguments import keywords
from .output import check_files, plot_file, standard_output, write_result

_HEADINGS = {
    "log_loss": ("Log loss", "{:.4f}"),
    "brier_score": ("Brier", "{:.4f}"),
    "accuracy": ("Accuracy", "{:.4f}"),
    "fit_seconds": ("Fit (s)", "{:.2f}"),
    "predict_seconds": ("Predict (s)", "{:.3f}"),
}
_BASELINE = "CalibratedClassifierCV (baseline)"
_MOST_LABELS_FOR_ALL = 40
# The command is often run only once, so the kernels must repay their compilation. Its
# SVMs take about as long as this many of LIBSVM's fits.
_COMPILING_SECONDS, _SVM_FITS = 18.0, 60
_SLOW = ("Voting features", "CouplingClassifier, logistic pairs")


class _Trial(NamedTuple):
    model: BaseEstimator
    probability: Floats
    scores: list[float]  # as in _HEADINGS


def run(arguments: Namespace) -> int:
    """Rank the methods. The status is 1 if one failed, or cvxpy disagrees with one."""
    check_files(arguments)
    data = _load(arguments)
    # One back end for all, so that the warm-up compiles just what the methods use.
    work = cost("comparison", len(data.y_train), int(data.y_train.max()) + 1)
    work += training_cost(data.X_train, _SVM_FITS)
    with using(backend := choose_backend(work, border=_COMPILING_SECONDS)):
        show_notes("Loading the solvers, which the first run may also compile")
        _warm_up(data, arguments)
        methods = _methods(data, arguments.C, arguments.seed)
        trials = {}
        for number, (name, model) in enumerate(methods.items(), 1):
            show_notes(f"[{number}/{len(methods)}] {name}")
            if (trial := _try(name, model, data)) is not None:
                trials[name] = trial
        if not trials:
            show_notes()  # they say why
            raise ValueError("no method could be fitted.")
        show_notes("Checking against cvxpy")
        verified, verdict = _certify(trials, data)
    if backend == "numpy":
        log.info(
            "The times are without compiled kernels. With COUPLINGOPT_BACKEND=numba, "
            "the SVMs are several times as fast."
        )
    show_notes()

    scores = {name: trial.scores for name, trial in trials.items()}
    table = pd.DataFrame(scores, list(_HEADINGS)).T.rename_axis("name")
    table = table.sort_values("log_loss", kind="stable")
    if arguments.output is not None:
        dataset = table.to_xarray().assign_coords(name=list(table.index))
        dataset.attrs["format_version"] = FORMAT_VERSION
        write_result(arguments.output, [table.reset_index()], dataset)
    # When standard output carries the CSV, the report goes with the messages.
    with standard_output() as out:
        report = sys.stderr if arguments.output == "-" else out
        print(f"\n{_layout(table)}\n\n{verdict}", file=report)
    if arguments.plot is not None:
        shown = [name for name in (*table.index[:3], _BASELINE) if name in trials]
        _plot({name: trials[name] for name in shown}, data, arguments.plot)
    return 0 if verified and len(trials) == len(methods) else 1


def _load(arguments: Namespace) -> Holdout:
    if arguments.file is not None:
        name = source_name(arguments.file)
        options = FileOptions(**keywords(FileOptions, arguments))
        stated = keywords(load_dataset, arguments)
        dataset = load_dataset(arguments.file, options, **stated)
    elif arguments.label or arguments.groups or arguments.drop:
        raise ValueError("--label, --groups and --drop need a file, so name one.")
    else:
        name = "scikit-learn's digits"
        X, y = load_digits(return_X_y=True)
        dataset = LabelledData(pd.DataFrame(X), y)
    try:
        data = hold_out(
            dataset, arguments.test_size, arguments.max_rows, arguments.seed
        )
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    log.info(
        f"{name}: {data.y_train.max() + 1} labels, "
        f"{counted(data.X_train.shape[1], 'feature')}; training on "
        f"{len(data.y_train):,} rows and scoring on {len(data.y_test):,} held out."
    )
    return data


def _methods(data: Holdout, C: float, seed: int) -> dict[str, BaseEstimator]:
    """Return unfitted models by name. All but the first SVM share one setting."""
    svm = SVC(C=C)
    seeded: dict[str, Any] = {"random_state": seed}
    tuned: dict[str, Any] = seeded | {"penalty": "auto"}
    calibrated = {"estimator": svm, "cv": _folds(data, seed), "ensemble": False}
    methods = {
        "CoupledSVCCV": CoupledSVCCV(**seeded),
        "CoupledSVC": CoupledSVC(C=C, **seeded),
        "CoupledSVC, LIBSVM's recipe": CoupledSVC(C=C, calibration="sigmoid", **seeded),
        "Voting rule": CoupledSVC(C=C, rule="vote", calibration="sigmoid", **seeded),
        "Voting features, signs": VotingFeaturesClassifier(svm, **seeded),
        "Voting features, soft": VotingFeaturesClassifier(
            svm, features="soft", **seeded
        ),
        "CouplingClassifier, one-vs-rest": CouplingClassifier(
            svm, code="ovr", **seeded
        ),
        "CouplingClassifier, logistic pairs": CouplingClassifier(
            LogisticRegression(max_iter=1000), **seeded
        ),
        "Separate training, logistic": JointCouplingClassifier(joint=False, **tuned),
        "Joint training, logistic": JointCouplingClassifier(**tuned),
        "Joint training, RBF kernel": JointCouplingClassifier(
            kernel="rbf", n_components=500, **tuned
        ),
        _BASELINE: CalibratedClassifierCV(**calibrated),
    }
    if data.y_train.max() >= _MOST_LABELS_FOR_ALL:
        slow = [name for name in methods if name.startswith(_SLOW)]
        methods = {name: model for name, model in methods.items() if name not in slow}
        log.info(
            f"Left out, as slow past {_MOST_LABELS_FOR_ALL} labels: {listing(slow)}."
        )
    if tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 8):
        methods["CalibratedClassifierCV, temperature"] = CalibratedClassifierCV(
            method="temperature", **calibrated
        )
    return methods


def _folds(data: Holdout, seed: int) -> list[tuple[Indices, Indices]]:
    """Return the baseline's folds: given a number, it would refuse a rare label."""
    n_folds = min(5, np.bincount(data.y_train).max())
    splitter = StratifiedKFold
    if data.groups is not None:
        n_folds, splitter = min(n_folds, len(set(data.groups))), StratifiedGroupKFold
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of a rare label
        folds = splitter(n_folds, shuffle=True, random_state=seed)
        return list(folds.split(data.X_train, data.y_train, data.groups))


def _warm_up(data: Holdout, arguments: Namespace) -> None:
    """Run each method on a few made-up rows, so that no time includes compilation."""
    y = np.arange(40) % min(int(data.y_train.max()) + 1, 4)
    X = np.random.default_rng(0).normal(y[:, None], size=(len(y), 2))
    few = Holdout(X, y, None, X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for model in _methods(few, arguments.C, arguments.seed).values():
            # A search runs the same code as one fit does.
            single = {"penalty": 1e-3, "Cs": (1, 10), "gammas": (1,)}
            own = single.keys() & model.get_params(deep=False).keys()
            model.set_params(**{name: single[name] for name in own})
            model.fit(X, y).predict_proba(X)


def _try(name: str, model: BaseEstimator, data: Holdout) -> _Trial | None:
    """Time a method, and put its name on whatever goes wrong."""
    makes_folds = data.groups is not None and has_fit_parameter(model, "groups")
    groups = {"groups": data.groups} if makes_folds else {}
    with warnings.catch_warnings(record=True) as caught:
        try:
            started = time.perf_counter()
            model.fit(data.X_train, data.y_train, **groups)
            fitted = time.perf_counter()
            probability = model.predict_proba(data.X_test)
            seconds = fitted - started, time.perf_counter() - fitted
        except ValueError as error:
            log.warning(f"{name} is left out: {error}")
            return None
    for warning in caught:
        log.warning(f"{name}: {warning.message}")
    truth = data.y_test[:, None] == np.arange(probability.shape[1])
    log_loss = np.log(1 / np.maximum(probability[truth], 1e-15)).mean()
    brier = np.square(probability - truth).sum(axis=1).mean()
    accuracy = np.mean(probability.argmax(axis=1) == data.y_test)
    return _Trial(model, probability, [log_loss, brier, accuracy, *seconds])


def _certify(trials: dict[str, _Trial], data: Holdout) -> tuple[bool, str]:
    """Count the proofs of every method that minimises a loss, and re-solve a few."""
    statuses, checks = [], []
    for model in (t.model for t in trials.values() if hasattr(t.model, "couple")):
        if isinstance(model, CoupledSVCCV):
            continue  # a stack of couplings is not itself the optimum of one
        result = model.couple(data.X_test)
        if (result["status"] == Status.CLOSED_FORM).all():
            continue
        statuses.append(result["status"].values)
        # The least certain rows are those where a solver has most to get wrong.
        rows = result["probability"].values.max(axis=1).argsort()[:5]
        predictions = model.predict_binary(data.X_test[rows])
        problem = CouplingProblem(predictions, model.code_, rule=model.rule_)
        checks.append(problem.verify(result.isel(sample=rows)))
    if not checks:
        return False, "No method that couples was fitted, so nothing was certified."
    certified = np.concatenate(statuses) == Status.OPTIMAL
    shown = ["difference", "verified", "reference_converged"]
    check = pd.concat([own[shown].to_dataframe() for own in checks])
    solved = check["reference_converged"].to_numpy()
    n_wrong = (~check["verified"][solved]).sum()
    verdict = (
        f"Certified optimal: {np.floor(1000 * certified.mean()) / 10:.1f}% of "
        f"{len(certified):,} coupled samples, from {len(statuses)} methods.\n"
        f"Largest difference from cvxpy on {solved.sum()} of them: "
        f"{check['difference'][solved].max():.1e}"
    )
    if n_wrong:
        verdict += f"; it DISAGREES on {n_wrong}"
    if not solved.all():
        verdict += f" (cvxpy did not reach its tolerance on {(~solved).sum()} more)"
    return solved.any() and not n_wrong, verdict + "."


def _layout(table: pd.DataFrame) -> str:
    headings, forms = zip(*map(_HEADINGS.__getitem__, table.columns), strict=True)
    shown = table.set_axis(pd.Index(headings, name="Method"), axis=1).rename_axis(None)
    return shown.to_string(formatters=[form.format for form in forms])


def _plot(trials: dict[str, _Trial], data: Holdout, path: str) -> None:
    from ..plotting import plot_reliability

    with plot_file(path, (6, 6)) as ax:
        for name, trial in trials.items():
            labels = trial.model.classes_
            plot_reliability(
                data.y_test, trial.probability, labels=labels, name=name, ax=ax
            )
