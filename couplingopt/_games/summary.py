"""The tables of a Bradley-Terry summary."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_2cols, fmt_params

from .._inference.results import critical_value, limit_headings, two_sided_pvalue


def summary_tables(fit: Any, alpha: float, df: float | None) -> list[SimpleTable]:
    """Return the facts of a fit, the players, and a table for each kind of effect."""
    limits, reach = limit_headings(alpha), critical_value(alpha, df)
    columns = [fit.params, fit.bse, fit.conf_int(alpha), fit.strength, fit.strength_se]
    headings = ["log-strength", "std err", *limits, "strength", "std err"]
    players = pd.DataFrame(np.column_stack(columns), fit.params.index, headings)
    players = players.iloc[np.argsort(-fit.params.to_numpy(), kind="stable")]
    tables = [_facts(fit), _table(players, [".4f"] * 4 + ["#.4g"] * 2)]

    home, letter = pd.Series({"home": fit.home_advantage}), "t" if fit.use_t else "z"
    for heading, effect, error, style in [
        ("advantage", home.dropna(), fit.home_advantage_se, ".4f"),
        ("coef", fit.exog_params, fit.exog_bse, "#.4g"),
        ("player coef", fit.player_exog_params, fit.player_exog_bse, "#.4g"),
    ]:
        if len(effect):
            z, margin = effect / error, reach * error
            tests = {heading: effect, "std err": error}
            tests |= zip(limits, [effect - margin, effect + margin], strict=True)
            tests |= {letter: z, f"P>|{letter}|": two_sided_pvalue(z, df)}
            tables.append(_table(pd.DataFrame(tests), [style] * 4 + [".4f"] * 2))
    if (nu := fit.tie_parameter) > 0:
        # The interval is that of log ν, so that it stays above zero.
        with np.errstate(over="ignore"):
            factor = np.exp(reach * fit.tie_parameter_se / nu)
        row = [nu, fit.tie_parameter_se, nu / factor, nu * factor]
        ties = pd.DataFrame([row], ["ties"], ["Davidson's nu", "std err", *limits])
        tables.append(_table(ties, [".4f"] * 4))
    return tables


def _facts(fit: Any) -> SimpleTable:
    model, unit = fit.model, fit.model.endog_names.title()
    ties = model.ties if unit == "Games" else "none"
    facts = [
        ["Players:", str(len(model.players)), "Log-likelihood:", f"{fit.llf:.3f}"],
        [f"{unit}:", f"{fit.nobs:.10g}", "AIC:", f"{fit.aic:.3f}"],
        ["Pseudocount:", f"{model.pseudocount:g}", "BIC:", f"{fit.bic:.3f}"],
        ["Solver:", fit.solver, "Status:", fit.status.name],
        ["Ties:", ties, "Covariance:", fit.cov_type],
    ]
    layout = {"data_fmts": ["%s"], "data_aligns": "lr", "colwidths": 19}
    return SimpleTable(
        [[a, b, f"     {c}", d] for a, b, c, d in facts],
        title=f"{'Bradley-Terry' if unit == 'Games' else 'Plackett-Luce'} Results",
        txt_fmt=fmt_2cols | layout,
    )


def _table(frame: pd.DataFrame, formats: list[str]) -> SimpleTable:
    """Lay out estimates as statsmodels does, with a format for each column."""
    rows = [[*map(format, row, formats)] for row in frame.to_numpy()]
    return SimpleTable(rows, [*frame], [*map(str, frame.index)], txt_fmt=fmt_params)
