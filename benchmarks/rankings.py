"""Rankings, choices and player covariates: speed, memory and the coverage of intervals.

Run: python benchmarks/rankings.py [--cpu-time] [--draws 1000]
"""

import argparse
import time
import tracemalloc
from functools import partial

import choix
import numpy as np
import pandas as pd
from scipy.special import expit
from timing import best_times, print_table

import couplingopt as co

ACCURACY = 1e-6


def simulate(rng, ability, n_rows, size):
    """Sort random entrants by ability plus Gumbel noise, which is the model."""
    entrants = np.array(
        [rng.choice(len(ability), size, replace=False) for _ in range(n_rows)]
    )
    merit = ability[entrants] + rng.gumbel(size=entrants.shape)
    return np.take_along_axis(entrants, np.argsort(-merit), axis=1)


def speed(clock):
    """Time choix at the loosest tolerance that reaches the same accuracy."""
    rng = np.random.default_rng(0)
    rankings = simulate(rng, rng.normal(0, 0.7, 500), 20_000, 8).tolist()

    def ours():
        return co.BradleyTerry.from_rankings(rankings).fit().params.to_numpy()

    for tolerance in 10.0 ** -np.arange(3, 13):
        peer = partial(choix.ilsr_rankings, 500, rankings, tol=tolerance)
        if (difference := np.abs(peer() - ours()).max()) <= ACCURACY:
            break
    seconds = best_times(clock=clock, ours=ours, choix=peer)
    return {
        "Our seconds": seconds["ours"],
        "choix, times slower": seconds["choix"] / seconds["ours"],
        "Largest difference": difference,
    }


def growth(n_rows, size, top, clock):
    rng = np.random.default_rng(0)
    rankings = simulate(rng, rng.normal(0, 0.7, max(size, 500)), n_rows, size).tolist()

    def fit():
        return co.BradleyTerry.from_rankings(rankings, top=top, pseudocount=0.5).fit()

    seconds = best_times(repeats=1, clock=clock, fit=fit)["fit"]
    tracemalloc.start()
    status = fit().status
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {
        "Rows": n_rows,
        "Entrants in each": size,
        "Known places": top or "all",
        "Seconds": seconds,
        "Bytes per entry": round(peak / n_rows / size),
        "Status": status.name,
    }


def coverage(n_draws):
    """Count how often 95% intervals hold the truth, for ten players."""
    rng = np.random.default_rng(0)
    traits, coefficients = pd.DataFrame(rng.normal(size=(10, 2))), np.array([0.6, -0.3])
    ability = traits.to_numpy() @ coefficients
    from_rankings = co.BradleyTerry.from_rankings

    def rankings(n_rows, **options):
        return from_rankings(simulate(rng, ability, n_rows, 5), **options)

    def choices():
        offered = simulate(rng, ability, 1000, 4)
        return co.BradleyTerry.from_choices(offered[:, 0], np.sort(offered))

    def games(size):
        sides = np.array([rng.permutation(10)[: 2 * size] for _ in range(400)])
        a, b = np.split(sides, 2, axis=1)
        lead = np.log(np.exp(ability[a]).sum(axis=1) / np.exp(ability[b]).sum(axis=1))
        won = rng.random(400) < expit(lead)
        return co.BradleyTerry(a, b, won, ~won, player_exog=traits)

    cases = {
        "200 rankings of 5": lambda: rankings(200).fit(),
        "The same, HC0": lambda: rankings(200).fit(cov_type="HC0"),
        "400 rankings of 5, top 2": lambda: rankings(400, top=2).fit(),
        "1,000 choices among 4": lambda: choices().fit(),
        "100 rankings, player covariates": lambda: rankings(
            100, player_exog=traits
        ).fit(),
        "400 games, player covariates": lambda: games(1).fit(),
        "400 doubles, player covariates": lambda: games(2).fit(n_starts=1),
    }
    table = []
    for name, fit in cases.items():
        held = []
        for _ in range(n_draws):
            results = fit()
            error, bse = results.params - (ability - ability.mean()), results.bse
            if len(results.player_exog_params):
                error = results.player_exog_params - coefficients
                bse = results.player_exog_bse
            lower, upper = results.get_prediction(0, 1).conf_int()[0]
            holds_chance = lower < expit(ability[0] - ability[1]) < upper
            held.append([(error.abs() < 1.959964 * bse).mean(), holds_chance])
        estimates, chance = 100 * np.mean(held, axis=0)
        table.append({"Data": name, "Estimates, %": estimates, "A chance, %": chance})
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    parser.add_argument("--draws", type=int, default=1000, help="for the coverage")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print_table([speed(clock)])
    shapes = [(20_000, 8, None), (1, 20_000, None), (10, 20_000, None)]
    shapes += [(1, 5000, 1), (200, 5000, 1)]
    print_table([growth(*shape, clock) for shape in shapes])
    if arguments.draws:
        print_table(coverage(arguments.draws))


if __name__ == "__main__":
    main()
