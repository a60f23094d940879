"""Everything that a program can name: the package's surface, as plain data."""

import inspect
import os
import re
import subprocess
import sys

from release_data import COVARIATES, GAMES, PAIRS, SCORES, X, Y, frame
from sklearn.base import BaseEstimator
from sklearn.naive_bayes import GaussianNB

import couplingopt as co

# Other packages' classes that a program may test for, or filter warnings by.
BASES = {
    *("BaseEstimator", "ClassifierMixin", "MetaEstimatorMixin", "SVC", "NuSVC"),
    *("LikelihoodModel", "LikelihoodModelResults", "IntEnum", "UserWarning"),
}


def surface():
    """Map each name to its parameters if it is a function of ours, and else to None."""
    found = dict.fromkeys({"__version__", "plotting", "exceptions"} & set(dir(co)))
    for prefix, module in [
        ("", co),
        ("plotting.", co.plotting),
        ("exceptions.", co.exceptions),
    ]:
        for name in module.__all__:
            value = getattr(module, name)
            found[prefix + name] = _parameters(value)
            if isinstance(value, type):
                found |= _of_class(prefix + name, value)
    found |= {f"Status.{status.name} is {status.value}": None for status in co.Status}
    results = co.VotingFeatureLogit(Y, SCORES[:, [0, 1, 2, 0, 1, 2]]).fit()
    margins = results.get_margeff()
    found |= _of_class("get_margeff()", type(margins))
    found |= _attributes("get_margeff()", margins)
    for made in results, results.model, *_objects():
        found |= _attributes(type(made).__name__, made)
    return dict(sorted((found | dict.fromkeys(_flags())).items()))


def _is_ours(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] == "couplingopt"


def _parameters(function):
    """Return them as they are written, such as ``["X", "*", "tol=None"]``."""
    if isinstance(function, type):
        if function.__name__.endswith("Results"):  # only a fit makes these
            return None
        function = function.__init__
    if not (_is_ours(function) and callable(function)):
        return None
    written = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in written:
            written.append("*")
        if each.kind is each.VAR_POSITIONAL:
            written += ["*args", "*"]
        elif each.kind is each.VAR_KEYWORD:
            written.append("**kwargs")
        elif each.name != "self":
            has_default = each.default is not each.empty
            written.append(each.name + f"={each.default!r}" * has_default)
    return None if written == ["*args", "*", "**kwargs"] else written


def _of_class(name, cls):
    """Return its methods and other packages' bases, less scikit-learn's own methods."""
    bases = {base.__name__ for base in cls.__mro__ if not _is_ours(base)}
    found = {f"{name} extends {base}": None for base in bases & BASES}
    for key in dir(cls):
        owner = next((each for each in cls.__mro__ if key in vars(each)), object)
        is_listed = _is_ours(owner) or owner.__module__.startswith("statsmodels")
        is_generated = re.fullmatch("set_(?!fit).*_request", key)
        if is_listed and not key.startswith("_") and not is_generated:
            member = inspect.getattr_static(cls, key)
            if key == "set_fit_request" or inspect.isdatadescriptor(member):
                found[f"{name}.{key}"] = None
            else:
                found[f"{name}.{key}"] = _parameters(getattr(cls, key))
    return found


def _objects():
    rows = frame(X)
    yield co.SVC(probability=True).fit(rows, Y)
    yield co.NuSVC(probability=True).fit(rows, Y)
    yield co.CoupledSVC().fit(rows, Y)
    yield co.CoupledSVCCV(Cs=[1], gammas=[1]).fit(rows, Y)
    yield co.CouplingClassifier(GaussianNB()).fit(rows, Y)
    yield co.JointCouplingClassifier().fit(rows, Y)
    yield co.VotingFeaturesClassifier().fit(rows, Y)
    yield (games := co.BradleyTerry(**GAMES, exog=COVARIATES))
    yield games.fit()
    yield co.CouplingProblem(PAIRS, "ovo")
    yield co.Code.one_vs_one(3)
    yield co.AlphaDivergence(0)
    yield co.ConvexRule(min)


def _attributes(name, made):
    keys = [key for key in getattr(made, "__dict__", ()) if not key.startswith("_")]
    if isinstance(made, BaseEstimator):
        keys = [key for key in keys if key.endswith("_")]
    return {f"{name}.{key}": None for key in keys}


def _flags():
    for command in [], ["compare"], ["couple"], ["rank"]:
        text = subprocess.run(
            [sys.executable, "-m", "couplingopt", *command, "--help"],
            env=os.environ | {"COLUMNS": "1000", "NO_COLOR": "1"},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        start = " ".join(["couplingopt", *command])
        for listed in re.findall(r"^  (-\S.*?)(?:  |$)", text, re.MULTILINE):
            forms = listed.split(", ")
            value = forms[-1].partition(" ")[2]
            choices = value[1:-1].split(",") if value.startswith("{") else ["VALUE"]
            for flag in (form.partition(" ")[0] for form in forms):
                for choice in choices if value else [""]:
                    yield f"{start} {flag} {choice}".strip()
