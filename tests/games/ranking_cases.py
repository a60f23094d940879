"""Simulated rankings, and their likelihood written out choice by choice."""

import numpy as np


def draw_rankings(rng, ability, sizes):
    """Sort random entrants by ability plus Gumbel noise, which is the model."""
    rankings = []
    for size in sizes:
        entrants = rng.choice(len(ability), size, replace=False)
        merit = ability[entrants] + rng.gumbel(size=size)
        rankings.append(entrants[np.argsort(-merit)].tolist())
    return rankings


def by_definition(params, rankings, top=np.inf, weights=1.0):
    """Return each row's log-likelihood and its gradient, and the total information."""
    n_rows, n_players = len(rankings), len(params)
    llf, scores = np.zeros(n_rows), np.zeros((n_rows, n_players))
    information = np.zeros((n_players, n_players))
    top, weights = np.broadcast_to(top, n_rows), np.broadcast_to(weights, n_rows)
    for row, (ranking, weight) in enumerate(zip(rankings, weights, strict=True)):
        for place in range(int(min(top[row], len(ranking)))):
            left = ranking[place:]
            logs = params[left] - np.logaddexp.reduce(params[left])
            shares = np.exp(logs)
            llf[row] += weight * logs[0]
            scores[row, left] += weight * (np.eye(len(left))[0] - shares)
            spread = np.diag(shares) - np.outer(shares, shares)
            information[np.ix_(left, left)] += weight * spread
    return llf, scores, information


def numerical_hessian(function, point, step=1e-4):
    """Take central differences of a function that maps columns to numbers."""
    moves = step * np.eye(len(point))
    rows = [
        sum(
            sign * other * function((point + sign * move)[:, None] + other * moves)
            for sign in (1, -1)
            for other in (1, -1)
        )
        for move in moves
    ]
    return np.array(rows) / (4 * step**2)
