"""The printed summary of a Bradley-Terry fit."""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_2cols, fmt_params

from .._base.status import Status

if TYPE_CHECKING:
    from .results import BradleyTerryResults


def summarise(results: "BradleyTerryResults", alpha: float) -> Summary:
    """Lay out the results as statsmodels does."""
    facts: list[list[object]] = [
        ["Players:", len(results.params), "Log-likelihood:", f"{results.llf:.3f}"],
        ["Games:", f"{results.nobs:.10g}", "AIC:", f"{results.aic:.3f}"],
        [
            "Pseudocount:",
            f"{results.model.pseudocount:g}",
            "BIC:",
            f"{results.bic:.3f}",
        ],
        ["Solver:", results.solver, "Status:", results.status.name],
        ["Ties:", results.model.ties, "Covariance:", results.cov_type],
    ]
    header = SimpleTable(
        [[a, str(b), f"     {c}", d] for a, b, c, d in facts],
        title="Bradley-Terry Results",
        txt_fmt=fmt_2cols | {"data_fmts": ["%s"], "data_aligns": "lr", "colwidths": 19},
    )
    summary = Summary()
    summary.tables.append(header)
    limits = [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    headers = ["log-strength", "std err", *limits, "strength", "std err"]
    columns = [results.params, results.bse, results.conf_int(alpha)]
    values = np.column_stack([*columns, results.strength, results.strength_se])
    order = np.argsort(-values[:, 0], kind="stable")
    rows = [[*_fixed(row[:4]), *_fixed(row[4:], "#.4g")] for row in values[order]]
    names = [str(name) for name in results.params.index[order]]
    summary.tables.append(SimpleTable(rows, headers, names, txt_fmt=fmt_params))
    if results._has_home:
        home = pd.Series({"home": results.home_advantage})
        table = _tests(results, home, results.home_advantage_se, alpha)
        summary.tables.append(_table(table, ["advantage", "std err", *limits]))
    if results.model.exog_names:
        table = _tests(results, results.exog_params, results.exog_bse, alpha)
        summary.tables.append(_table(table, ["coef", "std err", *limits], "#.4g"))
    if results._has_ties:
        # The interval is that of log ν, so that it stays above zero.
        nu, error = results.tie_parameter, results.tie_parameter_se
        with np.errstate(over="ignore"):
            factor = np.exp(results._quantile(alpha / 2) * error / nu)
        table = pd.DataFrame([[nu, error, nu / factor, nu * factor]], ["ties"])
        summary.tables.append(_table(table, ["Davidson's nu", "std err", *limits]))
    notes = _notes(results) + results._doubts
    summary.add_extra_txt([textwrap.fill(note, 78) for note in notes])
    return summary


def _tests(
    results: "BradleyTerryResults",
    effect: pd.Series,
    error: pd.Series | float,
    alpha: float,
) -> pd.DataFrame:
    margin, z = results._quantile(alpha / 2) * error, effect / error
    letter = "t" if results.use_t else "z"
    columns = dict(enumerate([effect, error, effect - margin, effect + margin]))
    return pd.DataFrame(columns | {letter: z, f"P>|{letter}|": results._pvalue(z)})


def _table(table: pd.DataFrame, headers: list[str], form: str = ".4f") -> SimpleTable:
    """Format the four columns of an estimate, then any of a test."""
    rows = [[*_fixed(row[:4], form), *_fixed(row[4:])] for row in table.to_numpy()]
    headers = [*headers, *table.columns[4:]]
    return SimpleTable(rows, headers, [*map(str, table.index)], txt_fmt=fmt_params)


def _fixed(values: Iterable[float], form: str = ".4f") -> list[str]:
    return [format(value, form) for value in values]


def _notes(results: "BradleyTerryResults") -> list[str]:
    notes = ["The finite log-strengths sum to zero."]
    if results.reference is not None:
        notes = [f"Log-strengths are relative to {results.reference}."]
    if results.status == Status.LOCAL:
        notes.append(
            f"This is a local optimum, the best from {results.n_starts} starts: with "
            "teams, a higher one may exist."
        )
    if not results.converged:
        notes.append("The solver did not converge; these are its last values.")
    if results.on_boundary.any():
        names = ", ".join(map(str, results.params.index[results.on_boundary]))
        notes.append(
            f"On the boundary, with zero strength and no standard error: {names}. The "
            "other errors take these zeros as known."
        )
    if results.tie_parameter == 0:
        notes.append(
            "No game was drawn, so Davidson's nu is 0, with no standard error."
        )
    if results.model.pseudocount:
        notes.append("The standard errors include the pseudocount's information.")
    return notes
