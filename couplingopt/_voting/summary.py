"""The printed tables of a fitted voting model."""

import textwrap
from typing import TYPE_CHECKING

from scipy import stats
from statsmodels.iolib import summary, summary2

from .feature_map import name_of
from .inference import is_material
from .softmax import MAX_HESSIAN_SIZE

if TYPE_CHECKING:
    from .results import VotingFeatureLogitResults

TITLE = "VotingFeatureLogit Results"
BIASED = (
    "The penalty biases the estimates enough for true hypotheses to be rejected too "
    "often. For tests, fit with a smaller penalty, or with penalty=0."
)
NOT_IDENTIFIED = (
    "These results were saved by an earlier couplingopt, which did not tell the shared "
    "weight from the deviations. Tests of either mislead: fit the model again."
)


def critical_value(alpha: float, df: float | None) -> float:
    """Return the half-width of an interval in standard errors; normal without df."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha!r}.")
    tail = alpha / 2
    return float(stats.norm.isf(tail) if df is None else stats.t.isf(tail, df))


def classic_summary(
    results: "VotingFeatureLogitResults", alpha: float, title: str | None
) -> summary.Summary:
    """Return the tables of ``summary``."""
    table = summary.Summary()
    left, right = (
        [(name, [value]) for name, value in part.items()]
        for part in (_settings(results), _statistics(results))
    )
    table.add_table_2cols(results, gleft=left, gright=right, title=title or TITLE)
    if _has_covariance(results):
        table.add_table_params(results, alpha=alpha, use_t=results.use_t)
    table.add_extra_txt([textwrap.fill(note, 78) for note in _notes(results)])
    return table


def frame_summary(
    results: "VotingFeatureLogitResults", alpha: float, float_format: str
) -> summary2.Summary:
    """Return the tables of ``summary2``."""
    table = summary2.Summary()
    table.add_title(TITLE)
    table.add_dict(_settings(results) | _statistics(results))
    if _has_covariance(results):
        estimates = summary2.summary_params(results, alpha=alpha, use_t=results.use_t)
        table.add_df(estimates, float_format=float_format)
    for note in _notes(results):
        table.add_text(note)
    return table


def _has_covariance(results: "VotingFeatureLogitResults") -> bool:
    return len(results.params) <= MAX_HESSIAN_SIZE


def _settings(results: "VotingFeatureLogitResults") -> dict[str, str]:
    model = results.model
    return {
        "Dep. Variable:": model.endog_names,
        "Features:": name_of(model.features),
        "Structure:": model.structure,
        "Penalty:": f"{model.penalty:g}",
        "Converged:": str(results.converged),
        "Iterations:": str(results.mle_retvals["iterations"]),
        "Covariance Type:": results.cov_type,
    }


def _statistics(results: "VotingFeatureLogitResults") -> dict[str, str]:
    has_df = _has_covariance(results)
    return {
        "No. Observations:": f"{results.nobs:.15g}",
        "No. Labels:": str(results.model.code.n_labels),
        "Effective Df Model:": f"{results.df_model:.1f}" if has_df else "",
        "Log-Likelihood:": f"{results.llf:.3f}",
        "LL-Null:": f"{results.llnull:.3f}",
        "Pseudo R-squ.:": f"{results.prsquared:.4f}",
        "LLR p-value:": f"{results.llr_pvalue:.4g}" if has_df else "",
    }


def _notes(results: "VotingFeatureLogitResults") -> list[str]:
    model = results.model
    notes = ["The intercepts sum to zero: no label is a reference."]
    if not results._is_identified:
        notes += [NOT_IDENTIFIED] * (model.structure == "local")
    elif model.structure == "local":
        notes.append("The deviations sum to zero: shared is the mean weight.")
    elif model.structure == "full":
        notes.append("Each classifier's weights sum to zero over the labels.")
    if not _has_covariance(results):
        return [
            *notes,
            f"Standard errors are limited to {MAX_HESSIAN_SIZE:,} parameters. The "
            f"{len(results.params):,} estimates are in params.",
        ]
    if results.mle_retvals["separated"]:
        return [
            *notes,
            "Separation: no maximum-likelihood estimate exists, and so no standard "
            "errors. Use a positive penalty.",
        ]
    if model.penalty > 0:
        notes.append(
            "Standard errors come from a penalised fit. The weights are shrunk, so "
            "tests and intervals are approximate."
        )
        bread, score = results.normalized_cov_params, results._inference["score"]
        bias = bread @ score - bread.diagonal() * score  # by each one's neighbours
        relative = (bias / results.bse)[results.tvalues.notna()]
        notes += [BIASED] * is_material((relative**2).max(), 1)
    if results.tvalues.isna().any():
        notes.append(
            "A parameter without a test is fixed by these conventions, or cannot be "
            "estimated: its feature never varies, or follows from others."
        )
    if results.cov_type != "nonrobust":
        notes.append("The LLR p-value assumes independent rows and a correct model.")
    return notes
