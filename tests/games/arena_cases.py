"""Simulated battles, and the same models written out for statsmodels and SciPy."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import softmax

import couplingopt as co


def battles(seed, n_rows=400, n_players=6, nu=0.0, n_games=1, team=1, equal=False):
    """Return the columns of a model with home advantage and two covariates."""
    rng = np.random.default_rng(seed)
    strength = np.exp(np.linspace(0, 0 if equal else 1.2, n_players))
    order = rng.random((n_rows, n_players)).argsort(axis=1)
    a, b = order[:, :team], order[:, team : 2 * team]
    exog = pd.DataFrame({"length": rng.normal(size=n_rows), "bold": rng.random(n_rows)})
    home = rng.integers(-1, 2, n_rows)
    logit = np.log(strength[a].sum(axis=1) / strength[b].sum(axis=1))
    logit += 0.3 * home + 0.5 * exog["length"].to_numpy()
    odds = np.c_[np.exp(logit / 2), np.full(n_rows, nu), np.exp(-logit / 2)]
    wins_a, draws, wins_b = rng.multinomial(n_games, odds / odds.sum(1)[:, None]).T
    if team == 1:
        a, b = a[:, 0], b[:, 0]
    sides = {"side_a": a, "side_b": b, "home": home, "exog": exog}
    return sides | {"wins_a": wins_a, "wins_b": wins_b, "draws": draws}


def glm(columns, **options):
    """Fit singles on the dense design, with player 0 as the reference."""
    eye = np.eye(columns["side_a"].max() + 1)[:, 1:]
    design = np.c_[eye[columns["side_a"]] - eye[columns["side_b"]], columns["home"]]
    if columns["exog"] is not None:
        design = np.c_[design, columns["exog"]]
    wins = np.c_[columns["wins_a"], columns["wins_b"]] + columns["draws"][:, None] / 2
    endog = wins[:, 0] if (wins.sum(axis=1) == 1).all() else wins
    return sm.GLM(endog, design, sm.families.Binomial()).fit(tol=1e-13, **options)


def davidson_chances(columns, free):
    """Take log-strengths from player 1 on, home, two coefficients and log ν."""
    strength = np.exp(np.r_[0, free[:-4]])
    q_a, q_b = (
        strength[columns[side]].reshape(len(columns["home"]), -1).sum(axis=1)
        for side in ("side_a", "side_b")
    )
    q_a = q_a * np.exp(np.c_[columns["home"], columns["exog"]] @ free[-4:-1])
    odds = np.c_[q_a, np.exp(free[-1]) * np.sqrt(q_a * q_b), q_b]
    return odds / odds.sum(axis=1)[:, None]


def davidson_terms(columns, free, pseudocount=0.0):
    """Return each row's log-likelihood, then the pseudocount's term."""
    counts = np.c_[columns["wins_a"], columns["draws"], columns["wins_b"]]
    rows = (counts * np.log(davidson_chances(columns, free))).sum(axis=1)
    return np.r_[rows, pseudocount * np.log(softmax(np.r_[0, free[:-4]])).sum()]


def estimates(results):
    """Return the estimates and their errors in the order of the designs above."""
    rows = [
        np.c_[results.params, results.bse][1:],
        [[results.home_advantage, results.home_advantage_se]],
        np.c_[results.exog_params, results.exog_bse],
    ]
    if (nu := results.tie_parameter) > 0:
        rows.append([[np.log(nu), results.tie_parameter_se / nu]])
    return np.concatenate(rows).T


def fit(columns, solver="auto", ties="half", pseudocount=0.0, **options):
    model = co.BradleyTerry(**columns, ties=ties, pseudocount=pseudocount)
    return model.fit(solver, reference=0, n_starts=2, **options)
