"""Exact, verified multi-class probabilities from binary classifiers."""

import sys as _sys
import typing as _typing
from importlib import import_module as _import_module

__version__ = "0.3.0"

# Names load on first use, so that importing the package pulls in no solver.
_HOMES = {
    "AlphaDivergence": "._engine.divergence",
    "BradleyTerry": "._games.model",
    "BradleyTerryResults": "._games.results",
    "Code": "._codes.code",
    "ConvergenceWarning": ".exceptions",
    "ConvexRule": "._declared.convex",
    "CoupledSVC": ".classifiers._svc",
    "CoupledSVCCV": ".classifiers._svc_cv",
    "CouplingClassifier": ".classifiers._coupling",
    "CouplingLayer": "._joint.layer",
    "CouplingProblem": "._coupling.couple",
    "IdentificationWarning": ".exceptions",
    "JointCouplingClassifier": ".classifiers._joint",
    "MarginalEffects": "._voting.margins",  # only so that pickles can name it
    "NuSVC": ".classifiers._drop_in",
    "SVC": ".classifiers._drop_in",
    "Status": "._base.status",
    "VotingFeatureLogit": "._voting.model",
    "VotingFeatureLogitResults": "._voting.results",
    "VotingFeaturesClassifier": "._voting.classifier",
    "couple": "._coupling.couple",
    "couple_comparisons": "._coupling.comparisons",
    "from_sklearn": ".classifiers._from_sklearn",
    "pairs_from_matrix": "._coupling.pairs",
    "patch_sklearn": ".classifiers._patch",
    "read_games": "._io.games",
    "read_predictions": "._io.predictions",
    "to_onnx": "._onnx",
    "unpatch_sklearn": ".classifiers._patch",
    "voting_features": "._voting.features",
}

# A pickle that holds a function or a class itself, as a FunctionTransformer does, names
# the module that defined it. Those that are gone lead here, where every name is found.
_FORMER_HOMES = (
    "_coupling.problem",
    "_learning",
    "_learning.voting",
    "_rules",
    "_rules.alpha",
    "_rules.convex",
    "classifiers._voting",
    "models",
    "models._bradley_terry",
    "models._bradley_terry_results",
    "models._voting_logit",
    "models._voting_logit_results",
    "models._voting_margins",
)
_sys.modules |= {f"{__name__}.{home}": _sys.modules[__name__] for home in _FORMER_HOMES}

_PUBLIC = [name for name in _HOMES if name != "MarginalEffects"]

# Type checkers take the public names from here.
if _typing.TYPE_CHECKING:
    from ._base.status import Status as Status
    from ._codes.code import Code as Code
    from ._coupling.comparisons import couple_comparisons as couple_comparisons
    from ._coupling.couple import CouplingProblem as CouplingProblem
    from ._coupling.couple import couple as couple
    from ._coupling.pairs import pairs_from_matrix as pairs_from_matrix
    from ._declared.convex import ConvexRule as ConvexRule
    from ._engine.divergence import AlphaDivergence as AlphaDivergence
    from ._games.model import BradleyTerry as BradleyTerry
    from ._games.results import BradleyTerryResults as BradleyTerryResults
    from ._io.games import read_games as read_games
    from ._io.predictions import read_predictions as read_predictions
    from ._joint.layer import CouplingLayer as CouplingLayer
    from ._onnx import to_onnx as to_onnx
    from ._voting.classifier import VotingFeaturesClassifier as VotingFeaturesClassifier
    from ._voting.features import voting_features as voting_features
    from ._voting.model import VotingFeatureLogit as VotingFeatureLogit
    from ._voting.results import VotingFeatureLogitResults as VotingFeatureLogitResults
    from .classifiers._coupling import CouplingClassifier as CouplingClassifier
    from .classifiers._drop_in import SVC as SVC
    from .classifiers._drop_in import NuSVC as NuSVC
    from .classifiers._from_sklearn import from_sklearn as from_sklearn
    from .classifiers._joint import JointCouplingClassifier as JointCouplingClassifier
    from .classifiers._patch import patch_sklearn as patch_sklearn
    from .classifiers._patch import unpatch_sklearn as unpatch_sklearn
    from .classifiers._svc import CoupledSVC as CoupledSVC
    from .classifiers._svc_cv import CoupledSVCCV as CoupledSVCCV
    from .exceptions import ConvergenceWarning as ConvergenceWarning
    from .exceptions import IdentificationWarning as IdentificationWarning
else:
    __all__ = _PUBLIC


def __getattr__(name: str) -> object:
    if name in ("exceptions", "plotting"):
        return _import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(_import_module(_HOMES[name], __name__), name)
    return value


def restore_pickled(name: str, *arguments: object) -> object:
    """Make an object of a public class for :mod:`pickle`; every pickle calls this."""
    cls = __getattr__(name)
    if not isinstance(cls, type):
        raise TypeError(f"couplingopt.{name} is not a class.")
    return cls(*arguments) if arguments else object.__new__(cls)


def restore_subclass(cls: type) -> object:
    """Make an object of a subclass of our ``SVC`` or ``NuSVC``, for :mod:`pickle`."""
    if not any(base in cls.__mro__ for base in map(__getattr__, ("SVC", "NuSVC"))):
        raise TypeError(
            f"This {cls.__name__} was saved as a subclass of couplingopt's SVM, and "
            "here it is not one. Call couplingopt.patch_sklearn() before loading it, "
            f"and before importing {cls.__module__}."
        )
    return object.__new__(cls)


def __dir__() -> list[str]:
    return [*_PUBLIC, "__version__", "exceptions", "plotting"]
