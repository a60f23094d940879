"""``rank``: its summary, its models and its errors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from saved_files import frame

import couplingopt as co

GAMES = "side_a,side_b,wins_a,wins_b\nwren,lark,6,2\n"


def test_rank_prints_a_summary_or_writes_a_table(run, tmp_path):
    status, out, _ = run("rank g.csv --plot p.PNG", g=GAMES)
    assert status == 0
    assert out.index("wren") < out.index("lark")
    assert (tmp_path / "p.PNG").read_bytes().startswith(b"\x89PNG")
    ratings = frame(run("rank g.csv --reference lark -o -")[1], index_col="player")
    wren = ratings.loc["wren", ["log_strength", "log_strength_se", "strength"]]
    np.testing.assert_allclose(wren, [np.log(3), np.sqrt(1 / 6 + 1 / 2), 0.75])
    run("rank g.csv -o r.nc")
    np.testing.assert_allclose(xr.load_dataset("r.nc")["strength"], [0.25, 0.75])


@pytest.fixture(scope="module")
def battles():
    random = np.random.default_rng(0)
    a = random.integers(3, size=300)
    b = (a + random.integers(1, 3, size=300)) % 3
    lengths = random.integers(1, 9, (2, 300))
    won = random.logistic(0.5 * (a - b) + 0.2 * (lengths[0] - lengths[1])) > 0
    names = np.array(["kite", "lark", "wren"])
    return pd.DataFrame(
        {
            "prompt": [f"p{row // 5}" for row in range(300)],
            "model_a": names[a],
            "model_b": names[b],
            "winner": np.where(won, "model_a", "model_b"),
            "len-a": lengths[0],
            "len_b": lengths[1],
        }
    )


@pytest.mark.parametrize("flag", ["", "--robust", "--cluster prompt"])
def test_covariates_and_errors_are_those_of_a_logit(run, battles, flag):
    sides = [
        pd.get_dummies(battles[side], dtype=float) for side in ("model_a", "model_b")
    ]
    design = (sides[0] - sides[1]).assign(kite=battles["len-a"] - battles["len_b"])
    errors = {
        "--robust": {"cov_type": "HC0"},
        "--cluster prompt": {
            "cov_type": "cluster",
            "cov_kwds": {"groups": np.arange(300) // 5},
        },
    }
    won = battles["winner"] == "model_a"
    peer = sm.GLM(won, design, sm.families.Binomial()).fit(**errors.get(flag, {}))

    command = f"rank g.csv --covariates len-a-len_b --reference kite --level 0.9 {flag}"
    status, out, err = run(f"{command} -o -", g=battles.to_csv(index=False))
    ours = frame(out, index_col=0).loc[["lark", "wren"]]
    assert status == 0
    np.testing.assert_allclose(ours["log_strength"], peer.params[1:], atol=1e-6)
    np.testing.assert_allclose(
        ours[["lower_90", "upper_90"]], peer.conf_int(0.1)[1:], atol=1e-5
    )
    assert f"'len-a-len_b' is {peer.params['kite']:.6g}"[:-1] in err


def test_the_leaderboard_is_printed_saved_and_drawn(run, battles, tmp_path):
    drawn = battles.assign(winner=battles["winner"].mask(battles.index % 7 == 0, "tie"))
    command = "rank g.csv --ties davidson --scale elo --ranks"
    _, out, _ = run(f"{command} --plot p.svg", g=drawn.to_csv(index=False))
    results = co.BradleyTerry(**co.read_games("g.csv"), ties="davidson").fit()
    board = results.leaderboard("elo")
    assert out.split()[-6:] == [board.index[-1], *(f"{v:.0f}" for v in board.iloc[-1])]
    assert "Elo" in (tmp_path / "p.svg").read_text()
    _, out, err = run(f"{command} -o -")
    columns = ["elo", "elo_lower_95", "elo_upper_95", "best_rank", "worst_rank"]
    np.testing.assert_allclose(frame(out)[columns], board)
    assert f"tie parameter is {results.tie_parameter:.6g}" in err
    run(f"{command} -o r.nc")
    np.testing.assert_allclose(
        xr.load_dataset("r.nc")["elo"], board["rating"].sort_index()
    )
