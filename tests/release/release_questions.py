"""The questions that users ask of a stored object, and their answers as plain data.

Add questions freely. One that a release has answered must keep its name and meaning.
"""

import copy
import re
import warnings
from collections.abc import Mapping
from functools import partial
from operator import attrgetter

import numpy as np
import pandas as pd
import xarray as xr
from release_data import LABELS, NAMES, NEW_X, PAIRS, SCORES, X, Y, frame, wide
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

import couplingopt as co

# How a solver got there, which a later release may improve.
EFFORT = ["n_iter", "gap", "gradient_norm"]
EXPORTED = {
    *(
        "drop_in",
        "drop_in_without_probability",
        "drop_in_two_classes",
        "nu_precomputed",
    ),
    *("svc", "svc_weightless_class", "tuned_kernels", "tuned_two_classes"),
}
_ERRORS = NotFittedError, AttributeError, ValueError, TypeError, NotImplementedError


def answers(name, stored, asked=None):
    """Answer the questions that are ``asked``; by default, all that there are."""
    known = _questions(name, stored)
    if asked is None:
        asked = [*_attributes(stored), *known]
    return {key: _answer(known.get(key, attrgetter(key)), stored) for key in asked}


def _answer(question, stored):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            answer = {"value": plain(question(stored))}
        except _ERRORS as error:
            kind = next(kind for kind in _ERRORS if isinstance(error, kind))
            answer = {"raises": kind.__name__}
    return answer | {
        "warns": [
            kind.__name__
            for kind in (co.ConvergenceWarning, co.IdentificationWarning)
            if any(issubclass(each.category, kind) for each in caught)
        ]
    }


def _attributes(stored):
    if isinstance(stored, xr.Dataset | co.Status | Warning):
        return []
    names = [name for name in dir(stored) if not name.startswith("_")]
    if isinstance(stored, BaseEstimator):
        if hasattr(stored, "best_estimator_"):
            return ["best_params_", "classes_"]
        return [name for name in names if name.endswith("_")]
    return [name for name in names if not callable(getattr(type(stored), name, None))]


def _questions(name, stored):
    if isinstance(stored, BaseEstimator):
        return _of_classifier(name, stored)
    for kind, questions in [
        (co.VotingFeatureLogit, _OF_LOGIT),
        (co.VotingFeatureLogitResults, _OF_LOGIT_RESULTS),
        (co.BradleyTerry, _OF_GAMES),
        (co.BradleyTerryResults, _OF_GAMES_RESULTS),
        (co.CouplingProblem, _OF_PROBLEM),
        (co.Code, _OF_CODE),
        (co.AlphaDivergence | co.ConvexRule, _OF_RULE),
        (co.Status | Warning | xr.Dataset, {"itself": lambda itself: itself}),
    ]:
        if isinstance(stored, kind):
            return questions
    return _OF_MARGINAL_EFFECTS


def _call(method, *arguments, **keywords):
    return lambda stored: getattr(stored, method)(*arguments, **keywords)


def _solved(result):
    return result.drop_vars(EFFORT, errors="ignore")


def _rows_for(name):
    rows = NEW_X[:4]
    if name.endswith("precomputed"):
        return rows @ X.T
    if name.endswith("wide"):
        return sparse.csr_array(wide(rows))
    return frame(rows) if name.endswith("frame") else rows


def _of_classifier(name, stored):
    rows = _rows_for(name)
    methods = ["predict", "predict_proba", "predict_log_proba", "decision_function"]
    questions = {method: _call(method, rows) for method in methods}
    if name == "search":
        return questions
    questions |= {
        "pairwise_decision_function": _call("pairwise_decision_function", rows),
        "too few columns": _call("predict", NEW_X[:, :2]),
        "get_params": _call("get_params", deep=False),
        "clone": lambda model: type(clone(model)).__name__,
    }
    if not isinstance(stored, co.VotingFeaturesClassifier):
        questions["predict_binary"] = _call("predict_binary", rows)
        questions["couple"] = lambda model: _solved(model.couple(rows))
    if name.startswith("unfitted"):
        questions["fit"] = lambda model: clone(model).fit(X, Y).classes_
    if name.endswith("with_request"):
        questions["request"] = lambda model: model.get_metadata_routing().fit.requests
    if isinstance(stored, co.SVC | co.NuSVC):
        questions["_gamma"] = attrgetter("_gamma")  # scripts read it
    if name in EXPORTED:
        questions["to_onnx"] = partial(_run_exported, rows=rows)
    return questions


def _run_exported(model, rows):
    import onnxruntime

    graph = co.to_onnx(model, rows).SerializeToString()
    return onnxruntime.InferenceSession(graph).run(None, {"X": rows})


def _test(results, method, hypothesis, **keywords):
    test = getattr(results, method)(hypothesis, **keywords)
    keys = "effect", "sd", "statistic", "pvalue", "df_num", "df_denom", "distribution"
    return {key: getattr(test, key) for key in keys if hasattr(test, key)}


def _summary(results):
    """Return the numbers in each table, and whether any notes follow."""
    summary = results.summary()
    tables = [re.sub("(Date|Time):.*", "", table.as_csv()) for table in summary.tables]
    numbers = [re.findall(r"-?\d+\.?\d*(?:e[-+]\d+)?|\bnan\b", text) for text in tables]
    return {
        "tables": [list(map(float, table)) for table in numbers],
        "has notes": bool(summary.extra_txt),
    }


def _estimates(results):
    return {key: getattr(results, key) for key in ("params", "bse", "llf")}


def _stripped(results):
    """Remove the data from a copy, as a user may after loading."""
    results = copy.deepcopy(results)
    results.remove_data()
    return _estimates(results)


def _last_parameter(results):
    return np.eye(len(results.params))[-1:]


def _some_params(model):
    return np.sin(np.arange(len(model.exog_names)))


_NAMED_SCORES = pd.DataFrame(SCORES[:3], columns=NAMES)
_OF_RESULTS = {
    "conf_int": _call("conf_int", 0.1),
    "cov_params": lambda results: results.cov_params().iloc[-3:],
    "summary": _summary,
    "to_xarray": _call("to_xarray"),
    "remove_data": _stripped,
    "model.fit": lambda results: _estimates(results.model.fit()),
}
_OF_LOGIT = {
    "fit": lambda model: _estimates(model.fit()),
    "robust fit": lambda model: _estimates(model.fit(cov_type="HC0")),
    "predict": lambda model: model.predict(_some_params(model), SCORES[:3]),
    "loglike": lambda model: model.loglike(_some_params(model)),
    "score": lambda model: model.score(_some_params(model)),
    "hessian": lambda model: model.hessian(_some_params(model))[-1],
}
_OF_LOGIT_RESULTS = _OF_RESULTS | {
    "predict": _call("predict", SCORES[:3]),
    "predict by name": _call("predict", _NAMED_SCORES),
    "pred_table": _call("pred_table"),
    "t_test": lambda results: _test(results, "t_test", _last_parameter(results)),
    "wald_test": lambda results: _test(results, "wald_test", _last_parameter(results)),
    "f_test": lambda results: _test(results, "f_test", "shared = 1"),
    "get_margeff": lambda results: results.get_margeff().summary_frame().iloc[:3, :2],
    "summary2": lambda results: results.summary2().tables[1].iloc[-2:],
    "model.endog_names": attrgetter("model.endog_names"),
    "model.feature_names": attrgetter("model.feature_names"),
}
_OF_MARGINAL_EFFECTS = {
    "conf_int": _call("conf_int"),
    "summary_frame": _call("summary_frame"),
    "summary": _summary,
}
_OF_GAMES = {
    "fit": lambda model: _solved(model.fit().to_xarray()),
    "robust fit": lambda model: _estimates(model.fit(cov_type="HC0")),
    "fittedvalues": lambda model: model.fit().fittedvalues,
}
_OF_GAMES_RESULTS = _OF_RESULTS | {
    "predict": _call("predict", ["owl", ("owl", "wren")], ["kite", "kite"]),
    "predict at home": _call("predict", "owl", "kite", home=[1, -1]),
    "predict with covariates": _call("predict", "owl", "kite", exog=[[0.5, 20]]),
    "predict_outcomes": _call("predict_outcomes", "owl", "kite"),
    "leaderboard": _call("leaderboard", "elo"),
    "t_test": partial(_test, method="t_test", hypothesis="owl = kite"),
    "t_test across": partial(_test, method="t_test", hypothesis="owl = wren"),
    "wald_test": partial(_test, method="wald_test", hypothesis="owl = kite, home = 0"),
    "F test": partial(_test, method="wald_test", hypothesis="owl = kite", use_f=True),
    "model.players": attrgetter("model.players"),
}
_OF_PROBLEM = {
    "solve": lambda problem: _solved(problem.solve()),
    "loss": _call("loss", [0.5, 0.2, 0.3]),
    "verify": lambda problem: problem.verify(problem.solve()).verified,
    "standard_error": lambda problem: problem.standard_error(problem.solve(), 50),
    "gradient": lambda problem: problem.log_probability_gradient(
        problem.solve(), problem.code.labels[0]
    ),
    "to_cvxpy": lambda problem: sorted(problem.to_cvxpy().var_dict),
}
_OF_CODE = {
    "to_xarray": _call("to_xarray"),
    "equals a new one": lambda code: code in {co.Code(code.to_xarray())},
    "couple": lambda code: _solved(co.couple([0.6] * code.n_classifiers, code)),
}
_OF_RULE = {
    "couple": lambda rule: _solved(co.couple(PAIRS, "ovo", rule=rule)),
    "equals a new one": lambda rule: rule in {type(rule)(**_settings(rule))},
}


def _settings(rule):
    keys = "alpha", "pseudocount", "mass_weighted"
    if isinstance(rule, co.ConvexRule):
        keys = "function", "name"
    return {key: getattr(rule, key) for key in keys}


def plain(value):
    """Return the value as JSON can hold it, with its container's type and labels."""
    if isinstance(value, co.Status):
        return {"Status": value.name, "number": int(value)}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return float(f"{value:.10g}")
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping) and not isinstance(value, xr.Dataset):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return {_kind(value): plain(_contents(value))}


def _kind(value):
    if sparse.issparse(value):
        return "sparse"
    if isinstance(value, pd.Index):
        return "Index"
    return getattr(value, "__name__", type(value).__name__)


def _contents(value):
    if sparse.issparse(value):
        return {"shape": value.shape, "entries": value.tocsr().sorted_indices().data}
    if isinstance(value, np.ndarray):
        kind = "text" if value.dtype.kind in "OUT" else value.dtype.kind
        return {kind: value.tolist()}
    if isinstance(value, pd.Index):
        return value.tolist()
    if isinstance(value, pd.Series):
        return {"index": value.index, "values": value.tolist()}
    if isinstance(value, pd.DataFrame):
        return value.to_dict("split")
    if isinstance(value, xr.Variable):
        return {"dims": value.dims, "values": value.values}
    if isinstance(value, xr.DataArray):
        return {**value.coords.variables, "values": value.variable}
    if isinstance(value, xr.Dataset):
        attrs = {k: v for k, v in value.attrs.items() if not k.endswith("_version")}
        return {**value.variables, "attrs": attrs}
    if isinstance(value, co.Code):
        return {"labels": value.labels, "names": value.names, "matrix": value.matrix}
    if isinstance(value, co.AlphaDivergence | co.ConvexRule):
        return _settings(value)
    return value.args if isinstance(value, Warning) else None


def first_answers(name, stored):
    """Return the few numbers, by name, that ``format_1/answers.npz`` holds."""
    if isinstance(stored, co.VotingFeatureLogit | co.BradleyTerry):
        stored = stored.fit()
    if isinstance(stored, co.VotingFeatureLogitResults):
        return {"predict": stored.predict(SCORES[:4])} | _estimates(stored)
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
