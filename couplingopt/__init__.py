"""Exact, verified multi-class probabilities from binary classifiers."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

__version__ = "0.1.0"

# Names load on first use, so that importing the package pulls in no solver.
_HOMES = {
    "AlphaDivergence": "._rules.alpha",
    "BradleyTerry": ".models._bradley_terry",
    "BradleyTerryResults": ".models._bradley_terry_results",
    "Code": "._code",
    "ConvergenceWarning": ".exceptions",
    "CoupledSVC": ".classifiers._svc",
    "CouplingClassifier": ".classifiers._coupling",
    "CouplingProblem": "._problem",
    "IdentificationWarning": ".exceptions",
    "JointCouplingClassifier": ".classifiers._joint",
    "Status": "._status",
    "VotingFeatureLogit": ".models._voting_logit",
    "VotingFeatureLogitResults": ".models._voting_logit_results",
    "VotingFeaturesClassifier": ".classifiers._voting",
    "couple": "._problem",
    "pairs_from_matrix": "._pairs",
    "read_games": "._io.games",
    "read_predictions": "._io.predictions",
    "voting_features": "._learning.voting",
}

__all__ = [
    "AlphaDivergence",
    "BradleyTerry",
    "BradleyTerryResults",
    "Code",
    "ConvergenceWarning",
    "CoupledSVC",
    "CouplingClassifier",
    "CouplingProblem",
    "IdentificationWarning",
    "JointCouplingClassifier",
    "Status",
    "VotingFeatureLogit",
    "VotingFeatureLogitResults",
    "VotingFeaturesClassifier",
    "couple",
    "pairs_from_matrix",
    "read_games",
    "read_predictions",
    "voting_features",
]

if _TYPE_CHECKING:
    from ._code import Code
    from ._io.games import read_games
    from ._io.predictions import read_predictions
    from ._learning.voting import voting_features
    from ._pairs import pairs_from_matrix
    from ._problem import CouplingProblem, couple
    from ._rules.alpha import AlphaDivergence
    from ._status import Status
    from .classifiers._coupling import CouplingClassifier
    from .classifiers._joint import JointCouplingClassifier
    from .classifiers._svc import CoupledSVC
    from .classifiers._voting import VotingFeaturesClassifier
    from .exceptions import ConvergenceWarning, IdentificationWarning
    from .models._bradley_terry import BradleyTerry
    from .models._bradley_terry_results import BradleyTerryResults
    from .models._voting_logit import VotingFeatureLogit
    from .models._voting_logit_results import VotingFeatureLogitResults


def __getattr__(name: str) -> object:
    if name in ("exceptions", "plotting"):
        return _import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(_import_module(_HOMES[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__", "exceptions", "plotting"]
