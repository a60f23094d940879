"""Bradley-Terry from lists of names to estimates, beside other tools.

Run: python benchmarks/games.py [--cpu-time] [--million] [--arena-rank PYTHON]

``--million`` makes the arena a million battles, on which GLM needs minutes and several
copies of a 1.6 GB design. arena-rank pins its dependencies, so it needs an environment
of its own:

    python -m venv arena && arena/bin/pip install arena-rank
    python benchmarks/games.py --arena-rank arena/bin/python
"""

import argparse
import json
import subprocess
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import choix
import evalica
import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit
from timing import best_times, print_table

import couplingopt as co

N_GAMES = 200_000
ACCURACY = 1e-6
ARENA_PLAYERS = 200
STYLE = {"length": 0.25, "headers": 0.05, "lists": 0.1, "bold": -0.05}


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


def peak_bytes(work):
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def memory(n_players, n_games):
    """Measure the peak allocation of a fit, with a pseudocount for sparse records."""
    games = simulate(n_players, n_games)
    peak = peak_bytes(lambda: co.BradleyTerry(*games, 1, 0, pseudocount=0.1).fit())
    return {
        "Players": n_players,
        "Games": n_games,
        "Peak MB": round(peak / 1e6),
        "Bytes per game": round(peak / n_games),
        "One players × players matrix, MB": round(8 * n_players**2 / 1e6),
    }


def simulate_arena(n_battles):
    """Return battles between random pairs, with four covariates."""
    rng = np.random.default_rng(0)
    ability = rng.normal(0, 0.7, ARENA_PLAYERS)
    a = rng.integers(ARENA_PLAYERS, size=n_battles)
    b = (a + rng.integers(1, ARENA_PLAYERS, size=n_battles)) % ARENA_PLAYERS
    style = pd.DataFrame(rng.normal(size=(n_battles, len(STYLE))), columns=[*STYLE])
    logit = ability[a] - ability[b] + style @ pd.Series(STYLE)
    names = np.array([f"model {number:03}" for number in range(ARENA_PLAYERS)], object)
    a_won = rng.random(n_battles) < expit(logit)
    return style.assign(model_a=names[a], model_b=names[b], a_won=a_won)


def arena_with_couplingopt(battles):
    """Return the centred ratings and their HC0 errors, in the order of the names."""
    won = battles["a_won"]
    sides = battles["model_a"], battles["model_b"]
    model = co.BradleyTerry(*sides, won, ~won, exog=battles[[*STYLE]])
    results = model.fit(cov_type="HC0")
    return np.array([results.params, results.bse])


def dense_design(battles):
    """Return a column for each player but the first, then the covariates."""
    design = np.zeros((len(battles), ARENA_PLAYERS - 1 + len(STYLE)))
    for side, sign in ("model_a", 1), ("model_b", -1):
        player = pd.factorize(battles[side], sort=True)[0]
        design[np.flatnonzero(player), player[player > 0] - 1] = sign
    design[:, -len(STYLE) :] = battles[[*STYLE]]
    return design


def arena_with_glm(a_won, design):
    fit = sm.GLM(a_won, design, sm.families.Binomial()).fit(cov_type="HC0")
    centre = np.zeros((ARENA_PLAYERS, design.shape[1]))
    centre[:, : ARENA_PLAYERS - 1] = np.eye(ARENA_PLAYERS)[:, 1:] - 1 / ARENA_PLAYERS
    centred = fit.t_test(centre)
    return np.array([centred.effect, centred.sd])


def arena_with_arena_rank(battles, python, clock):
    """Return the seconds of a second, compiled run in its environment, and answers."""
    script = Path(__file__).with_name("games_arena_rank.py")
    with tempfile.TemporaryDirectory() as folder:
        battles.to_csv(path := Path(folder, "battles.csv"), index=False)
        command = [python, script, path, clock.__name__, *STYLE]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    seconds, *answers = json.loads(printed)
    return seconds, np.array(answers)


def compare_arena(n_battles, clock, arena_rank):
    """Time estimates and HC0 errors. GLM's time leaves out building its design."""
    battles, answers = simulate_arena(n_battles), {}
    exact = answers["couplingopt"] = arena_with_couplingopt(battles)
    fit = partial(arena_with_couplingopt, battles)
    seconds = best_times(clock=clock, couplingopt=fit)
    if arena_rank:
        timed = arena_with_arena_rank(battles, arena_rank, clock)
        seconds["arena-rank"], answers["arena-rank"] = timed
    a_won, design = battles["a_won"].to_numpy(float), dense_design(battles)
    seconds |= best_times(
        repeats=1,
        clock=clock,
        GLM=lambda: answers.update(GLM=arena_with_glm(a_won, design)),
    )
    return [
        {
            "Battles": n_battles,
            "Tool": name,
            "Seconds": seconds[name],
            "Time / ours": seconds[name] / seconds["couplingopt"],
            "Largest difference in a rating": abs(ratings - exact[0]).max(),
            "In a standard error, relative": abs(errors / exact[1] - 1).max(),
        }
        for name, (ratings, errors) in answers.items()
    ]


def arena_memory(n_battles):
    peak = peak_bytes(partial(arena_with_couplingopt, simulate_arena(n_battles)))
    n_columns = ARENA_PLAYERS - 1 + len(STYLE)
    return {
        "Battles": n_battles,
        "Peak MB": round(peak / 1e6),
        "Bytes per battle": round(peak / n_battles),
        "The dense design alone, MB": round(8 * n_battles * n_columns / 1e6),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    parser.add_argument("--million", action="store_true", help="the full-size arena")
    parser.add_argument("--arena-rank", metavar="PYTHON", help="one with arena-rank")
    parser.add_argument("--only-arena", action="store_true", help="skip plain fits")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    n_battles = 1_000_000 if arguments.million else 100_000
    arena_memory(10_000)  # imports would count as memory
    print_table([arena_memory(n_battles // 4), arena_memory(n_battles)])
    print_table(compare_arena(n_battles, clock, arguments.arena_rank))
    if arguments.only_arena:
        return
    print_table(compare(200, clock) + compare(5000, clock))
    sizes = (5000, N_GAMES), (50_000, N_GAMES), (50_000, 5 * N_GAMES)
    print_table([memory(*size) for size in sizes])


if __name__ == "__main__":
    main()
