"""The printed summary of a fit."""

import textwrap
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from .._base.status import Status


def summarise(results: Any, alpha: float, doubts: list[str]) -> Any:
    """Lay out `BradleyTerryResults` as a statsmodels ``Summary``."""
    from statsmodels.iolib.summary import Summary
    from statsmodels.iolib.table import SimpleTable
    from statsmodels.iolib.tableformatting import fmt_2cols, fmt_params

    facts: list[list[Any]] = [
        ["Players:", len(results.params), "Log-likelihood:", f"{results.llf:.3f}"],
        ["Games:", f"{results.nobs:.10g}", "AIC:", f"{results.aic:.3f}"],
        [
            "Pseudocount:",
            f"{results.model.pseudocount:g}",
            "BIC:",
            f"{results.bic:.3f}",
        ],
        ["Solver:", results.solver, "Status:", results.status.name],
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
    if not np.isnan(results.home_advantage):
        effect, error = results.home_advantage, results.home_advantage_se
        margin, z = -ndtri(alpha / 2) * error, effect / error
        row = [effect, error, effect - margin, effect + margin, z, 2 * ndtr(-abs(z))]
        headers = ["advantage", "std err", *limits, "z", "P>|z|"]
        summary.tables.append(
            SimpleTable([_fixed(row)], headers, ["home"], txt_fmt=fmt_params)
        )
    summary.add_extra_txt([textwrap.fill(n, 78) for n in _notes(results) + doubts])
    return summary


def _fixed(values: Any, form: str = ".4f") -> list[str]:
    return [format(value, form) for value in values]


def _notes(results: Any) -> list[str]:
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
    if results.model.pseudocount:
        notes.append("The standard errors include the pseudocount's information.")
    return notes
