"""Marginal effects of a voting model, in the form that ``MNLogit`` gives them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.base.model import LikelihoodModel
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from .._base.arguments import check_choice
from .._base.arrays import Floats
from .._base.containers import to_pandas
from .._base.messages import listing
from .._base.stored import public
from .._codes.names import Label
from .._inference.contrasts import is_estimable
from .._inference.results import critical_value, limit_headings, two_sided_pvalue
from .identification import VotingCovariance
from .softmax import Tying, log_probability

AtExog = Mapping[int | str, float] | ArrayLike | None
_HEADINGS = {
    "dydx": "dy/dx",
    "eyex": "d(lny)/d(lnx)",
    "dyex": "dy/d(lnx)",
    "eydx": "d(lny)/dx",
}


@public
@dataclass(frozen=True)
class MarginalEffects:
    """Each feature's effect on each label's probability.

    Attributes
    ----------
    margeff : ndarray of shape (D, K), or (n, D, K) with ``at="all"``
    margeff_options : dict
        ``at`` and ``method``.
    feature_names, labels : list
        The names along the last two axes.
    """

    margeff: Floats
    margeff_options: dict[str, str]
    feature_names: list[str]
    labels: list[Label]
    endog_name: str
    # (D, K, P), and the covariance of the P parameters.
    _jacobian: Floats = field(repr=False)
    _covariance: Floats | None = field(repr=False)

    @property
    def margeff_cov(self) -> Floats:
        """The covariance of ``margeff.ravel("F")``, by the delta method."""
        jacobian = self._jacobian.swapaxes(0, 1).reshape(-1, self._jacobian.shape[2])
        return self._times_covariance(jacobian) @ jacobian.T

    @property
    def margeff_se(self) -> Floats:
        """Standard errors, (D, K); NaN for an effect that cannot be estimated."""
        variance = (self._times_covariance(self._jacobian) * self._jacobian).sum(axis=2)
        return np.sqrt(np.where(variance > 0, variance, np.nan))

    @property
    def tvalues(self) -> Floats:
        """The z values, (D, K)."""
        return self.margeff / self.margeff_se

    @property
    def pvalues(self) -> Floats:
        """Two-sided p-values from the normal distribution, (D, K)."""
        return two_sided_pvalue(self.tvalues)

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """Return the lower and upper limits, (D, 2, K), at level 1 − ``alpha``."""
        reach = critical_value(alpha) * self.margeff_se
        return np.stack([self.margeff - reach, self.margeff + reach], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return a row for each label and feature, with statsmodels' columns."""
        lower, upper = self.conf_int(alpha).swapaxes(0, 1)
        columns = {
            _HEADINGS[self.margeff_options["method"]]: self.margeff,
            "Std. Err.": self.margeff_se,
            "z": self.tvalues,
            "Pr(>|z|)": self.pvalues,
            "Conf. Int. Low": lower,
            "Cont. Int. Hi.": upper,  # sic
        }
        outcomes = [f"{self.endog_name}={label}" for label in self.labels]
        index = pd.MultiIndex.from_product(
            [outcomes, self.feature_names], names=["endog", "exog"]
        )
        return pd.DataFrame({k: v.ravel("F") for k, v in columns.items()}, index)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return :meth:`summary_frame` as statsmodels' ``Summary``."""
        frame, summary = self.summary_frame(alpha), Summary()
        method, at = self.margeff_options["method"], self.margeff_options["at"]
        summary.tables.append(
            SimpleTable(
                [[self.endog_name], [method], [at]],
                stubs=["Dep. Variable:", "Method:", "At:"],
                title="VotingFeatureLogit Marginal Effects",
            )
        )
        summary.tables.append(
            SimpleTable(
                frame.map("{:.4f}".format).to_numpy().tolist(),
                [_HEADINGS[method], "std err", "z", "P>|z|", *limit_headings(alpha)],
                [f"{outcome}  {feature}" for outcome, feature in frame.index],
            )
        )
        return summary

    def _times_covariance(self, jacobian: Floats) -> Floats:
        if self._covariance is None:
            raise ValueError(
                'at="all" gives effects without standard errors. Use at="overall".'
            )
        return jacobian @ self._covariance


def marginal_effects(
    model: LikelihoodModel,
    params: Floats,
    get_covariance: Callable[[], VotingCovariance],
    at: str,
    method: str,
    atexog: AtExog,
    *,
    dummy: bool,
    count: bool,
) -> MarginalEffects:
    """Do the work of ``get_margeff``, which with ``at="all"`` needs no covariance."""
    at, method = str(at).lower(), str(method).lower()
    check_choice("at", at, ("overall", "mean", "median", "zero", "all"))
    check_choice("method", method, tuple(_HEADINGS))
    if (dummy or count) and (method.endswith("ex") or at in ("median", "zero")):
        raise ValueError(
            f"dummy and count do not go with method={method!r} and at={at!r}. Use "
            '"dydx" or "eydx", at "overall", "mean" or "all".'
        )
    if dummy and model.features == "margin":
        raise ValueError(
            "One bin cannot go from 0 to 1 while the others stay. Leave dummy out, "
            "and compare two bins' effects."
        )
    loss, names = model._loss(), model.feature_names
    seen = loss.features[loss.weight > 0]
    is_whole = (seen % 1 == 0).all(axis=0) & (seen.min(axis=0) >= 0)
    is_whole &= np.ptp(seen, axis=0) > 0
    is_dummy = (is_whole & (seen.max(axis=0) == 1)) | (model.features == "sign")
    if isinstance(atexog, Mapping):  # a value may be a column, with one for each row
        align = partial(model._row_order.align, what="atexog", strict=False)
        atexog = {key: align(value) for key, value in atexog.items()}
    rows, weight = _place(*_replaced(loss.features, loss.weight, atexog, names), at)
    coefficients = loss.tying.coefficients(params)
    margins = _SoftmaxMargins(
        rows, weight, loss.tying, coefficients, method.startswith("ey")
    )

    def effect(feature: int) -> tuple[Floats, Floats]:
        if dummy and is_dummy[feature]:
            return margins.change(feature, 0.0, 1.0)
        if count and is_whole[feature] and not is_dummy[feature]:
            own = rows[:, feature]
            by_row, jacobian = margins.change(feature, own - 1, own + 1)
            return by_row / 2, jacobian / 2
        return margins.slope(feature, relative=method.endswith("ex"))

    values, jacobians = [], []
    for by_row, of_mean in map(effect, range(len(names))):
        values.append(by_row if at == "all" else weight @ by_row)
        jacobians.append(of_mean)
    jacobian, covariance = np.array(jacobians), None
    if at != "all":
        fitted = get_covariance()
        covariance = fitted["covariance"]
        # Where terms cancel, a derivative of zero comes out as rounding.
        is_zero = abs(jacobian) < 1e-12 * abs(jacobian).max(axis=2, keepdims=True)
        exact = np.where(is_zero, 0.0, jacobian)
        jacobian[~is_estimable(exact, fitted["undetermined"])] = np.nan
    return MarginalEffects(
        np.stack(values, axis=-2),
        {"method": method, "at": at},
        names,
        list(model.code.labels),
        model.endog_names,
        jacobian,
        covariance,
    )


def _replaced(
    rows: Floats, weight: Floats, atexog: AtExog, names: list[str]
) -> tuple[Floats, Floats]:
    """Return the rows and their weights, with the user's values put in."""
    if atexog is None:
        return rows, weight
    if isinstance(atexog, Mapping | pd.Series):
        rows = rows.copy()
        for key, value in atexog.items():
            if key not in names and key not in range(len(names)):
                raise ValueError(
                    f"atexog has the key {key!r}. Use a position below {len(names)}, "
                    f"or one of {listing(names)}."
                )
            rows[:, names.index(key) if isinstance(key, str) else int(key)] = value
    else:
        table = to_pandas(atexog)
        if isinstance(table, pd.DataFrame) and table.columns.isin(names).any():
            table = table.reindex(columns=names)
        rows = np.atleast_2d(np.array(table, dtype=float))
        weight = np.ones(len(rows)) / max(len(rows), 1)
    if rows.shape[1:] != (len(names),) or not len(rows) or not np.isfinite(rows).all():
        raise ValueError(
            f"atexog must give a finite value for each of the {len(names)} features "
            f"{listing(names)}, with no constant."
        )
    return rows, weight


def _place(rows: Floats, weight: Floats, at: str) -> tuple[Floats, Floats]:
    """Return the rows to evaluate the effects at, and their weights."""
    if at in ("overall", "all"):
        return rows, weight
    if at == "median":
        # Where the weights split evenly, it lies midway between two values.
        halves = [0.5 - 1e-12, 0.5 + 1e-12]
        point = np.quantile(rows, halves, 0, method="inverted_cdf", weights=weight)
        return point.mean(axis=0, keepdims=True), np.ones(1)
    return (weight @ rows)[None] * (at == "mean"), np.ones(1)


@dataclass(frozen=True)
class _SoftmaxMargins:
    """The effects at some rows, (n, D), on p or, with ``in_logs``, on log p.

    Each method returns one feature's effects on the labels at each row, (n, K), and
    the Jacobian of their weighted mean in the parameters, (K, P).
    """

    rows: Floats
    weight: Floats
    tying: Tying
    coefficients: Floats
    in_logs: bool

    def slope(self, feature: int, *, relative: bool) -> tuple[Floats, Floats]:
        """Return the derivative in a feature or, if ``relative``, in its log."""
        p, slopes = self._probability, self.coefficients[1 + feature]
        of_log = slopes - (p @ slopes)[:, None]
        factor = np.ones(p.shape) if self.in_logs else p
        if relative:
            factor = factor * self.rows[:, [feature]]
        values = factor * of_log
        share = self.weight[:, None]
        # The coefficients act through the mean slope, through p, and directly.
        jacobian = -self._mixed(share * factor, p * of_log, self.rows)
        if not self.in_logs:
            jacobian += self._through_log_p(share * values, p, self.rows)
        direct = np.diag(self.weight @ factor) - (share * factor).T @ p
        jacobian[:, :, 1 + feature] += direct
        return values, self._by_params(jacobian)

    def change(
        self, feature: int, low: Floats | float, high: Floats | float
    ) -> tuple[Floats, Floats]:
        """Return what changes when a feature moves from one value to another."""
        levels, jacobians = [], []
        for value in low, high:
            rows = self.rows.copy()
            rows[:, feature] = value
            log_p = log_probability(rows, self.coefficients)
            p = np.exp(log_p)
            factor = self.weight[:, None] * (np.ones(p.shape) if self.in_logs else p)
            levels.append(log_p if self.in_logs else p)
            jacobians.append(self._by_params(self._through_log_p(factor, p, rows)))
        return levels[1] - levels[0], jacobians[1] - jacobians[0]

    @cached_property
    def _probability(self) -> Floats:
        return np.exp(log_probability(self.rows, self.coefficients))

    def _through_log_p(self, factor: Floats, p: Floats, rows: Floats) -> Floats:
        """Return Σₙ factor[n, k] · ∂log p[n, k]/∂coefficients, (K, K, 1 + D)."""
        jacobian = -self._mixed(factor, p, rows)
        own = np.arange(p.shape[1])
        jacobian[own, own] += np.column_stack([factor.sum(axis=0), factor.T @ rows])
        return jacobian

    @staticmethod
    def _mixed(left: Floats, right: Floats, rows: Floats) -> Floats:
        """Return Σₙ left[n, k] · right[n, j] · (1, rows[n]), (K, K, 1 + D)."""
        products = (right.T * column for column in left.T)
        return np.array([np.c_[each.sum(axis=1), each @ rows] for each in products])

    def _by_params(self, jacobian: Floats) -> Floats:
        return jacobian.reshape(len(jacobian), -1) @ self.tying.matrix
