"""Bradley-Terry from lists of names to estimates, beside choix and evalica.

Run: python benchmarks/games.py [--cpu-time]
"""

import argparse
import time
import tracemalloc
from functools import partial

import choix
import evalica
import numpy as np
import pandas as pd
from scipy.special import expit
from timing import best_times, print_table

import couplingopt as co

N_GAMES = 200_000
ACCURACY = 1e-6


def simulate(n_players, n_games):
    """Return the names of the winners and losers of games between random pairs."""
    rng = np.random.default_rng(0)
    ability = rng.normal(0, 0.7, n_players)
    a = rng.integers(n_players, size=n_games)
    b = (a + rng.integers(1, n_players, size=n_games)) % n_players
    a_won = rng.random(n_games) < expit(ability[a] - ability[b])
    return [
        [f"player {number}" for number in side]
        for side in (np.where(a_won, a, b), np.where(a_won, b, a))
    ]


def with_couplingopt(winners, losers):
    return co.BradleyTerry(winners, losers, 1, 0).fit().params


def with_choix(winners, losers, tolerance):
    number = {}
    pairs = [
        (number.setdefault(winner, len(number)), number.setdefault(loser, len(number)))
        for winner, loser in zip(winners, losers, strict=True)
    ]
    return pd.Series(choix.ilsr_pairwise(len(number), pairs, tol=tolerance), number)


def with_evalica(winners, losers, tolerance):
    outcomes = [evalica.Winner.X] * len(winners)
    fit = evalica.bradley_terry(
        winners, losers, outcomes, tolerance=tolerance, limit=10_000
    )
    return np.log(fit.scores)


def largest_error(estimate, exact):
    return float((estimate - estimate.mean() - exact).abs().max(skipna=False))


def compare(n_players, clock):
    """Time each peer at the loosest tolerance that reaches the same accuracy."""
    games = simulate(n_players, N_GAMES)
    exact = co.BradleyTerry(*games, 1, 0).fit("mm", tol=1e-10).params
    fits = {"couplingopt": partial(with_couplingopt, *games)}
    errors = {"couplingopt": largest_error(fits["couplingopt"](), exact)}
    seconds = {}
    for name, fit in ("choix", with_choix), ("evalica", with_evalica):
        for tolerance in 10.0 ** -np.arange(4, 13):
            started = clock()
            estimate = fit(*games, tolerance)
            seconds[name], errors[name] = (
                clock() - started,
                largest_error(estimate, exact),
            )
            if errors[name] <= ACCURACY:
                break
        if seconds[name] < 10:
            fits[name] = partial(fit, *games, tolerance)
    seconds |= best_times(repeats=7, clock=clock, **fits)
    return [
        {
            "Players": n_players,
            "Tool": name,
            "Seconds": seconds[name],
            "Time / ours": seconds[name] / seconds["couplingopt"],
            "Largest error in a log-strength": error,
        }
        for name, error in errors.items()
    ]


def memory(n_players, n_games):
    """Measure the peak allocation of a fit, with a pseudocount for sparse records."""
    games = simulate(n_players, n_games)
    tracemalloc.start()
    co.BradleyTerry(*games, 1, 0, pseudocount=0.1).fit()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {
        "Players": n_players,
        "Games": n_games,
        "Peak MB": round(peak / 1e6),
        "Bytes per game": round(peak / n_games),
        "One players × players matrix, MB": round(8 * n_players**2 / 1e6),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    clock = time.process_time if parser.parse_args().cpu_time else time.perf_counter
    print_table(compare(200, clock) + compare(5000, clock))
    sizes = (5000, N_GAMES), (50_000, N_GAMES), (50_000, 5 * N_GAMES)
    print_table([memory(*size) for size in sizes])


if __name__ == "__main__":
    main()
