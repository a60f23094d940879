"""``rank``'s models and errors, and ``couple`` on a long table."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from saved_files import frame

import couplingopt as co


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


def test_covariates_and_clusters_stay_with_their_rows():
    text = (
        '{"a": "x", "b": "y", "winner": "x", "q": 7, "meta": {"n": 1.5}}\n'
        '{"a": "x", "b": "y", "winner": null, "q": null, "meta": {}}\n'
        '{"a": "x", "b": "y", "winner": "x", "q": "z", "meta": {"n": -2}}\n'
    )
    games = co.read_games(io.StringIO(text), covariates=["meta.n"], cluster="q")
    assert (games["meta.n"].tolist(), games["q"].tolist()) == ([1.5, -2], ["7", "z"])
    with pytest.raises(ValueError, match=r"row 2, column 'meta\.n': a covariate needs"):
        co.read_games(io.StringIO(text.replace("null", '"y"')), covariates="meta.n")


LONG = (
    "query,a,b,probability\nq2,elm,oak,0.4\nq1,pear,fig,0.625\nq2,ash,elm,0.25\n"
    "q1,fig,pear,0.375\nq2,ash,oak,NA\n"
)
RANKED = [["q2", "oak"], ["q2", "elm"], ["q2", "ash"], ["q1", "pear"], ["q1", "fig"]]
SHARES = [9 / 17, 6 / 17, 2 / 17, 0.625, 0.375]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (LONG, ""),
        (LONG.replace(",", ";").replace(".", ","), "--rule quadratic --diagnostics"),
        (frame(LONG).to_parquet(), ""),
        (
            LONG.replace("a,b,probability", "x,y,z"),
            "--side-a x --side-b y --probability z",
        ),
        (LONG.replace("query", "case"), "--by case"),
    ],
    ids=range(5),
)
def test_a_long_table_gives_each_query_s_labels_best_first(run, content, flags):
    status, out, err = run(f"couple t.csv {flags}", t=content)
    assert status == 0, err
    assert frame(out).iloc[:, :2].to_numpy().tolist() == RANKED
    np.testing.assert_allclose(frame(out)["probability"], SHARES, atol=1e-6)


def test_a_long_table_takes_weights_and_several_columns_of_queries(run):
    text = "judge,qid,doc1,doc2,p,n\nj,1,x,y,0.9,3\nj,1,y,x,0.5,1\nk,1,x,y,0.25,1\n"
    command = "couple t.csv --by judge,qid --weights n"
    result = frame(run(command, t=text)[1])
    assert result["judge"].tolist() == list("jjkk")
    np.testing.assert_allclose(result["probability"], [0.8, 0.2, 0.75, 0.25], atol=1e-6)
    assert run(f"{command} -o r.nc")[0] == 0
    assert xr.load_dataset("r.nc")["judge"].values.tolist() == ["j", "k"]


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (LONG.replace("0.25", "25"), "", "row 4, column 'probability': 25 is not a"),
        (LONG.replace("ash,elm", "elm,elm"), "", "row 4, column 'b': a label is set"),
        (LONG.replace("probability", "z"), "", "name the column for --probability"),
        (LONG.replace("probability", "logit"), "", "needs --logits"),
        (LONG, "--labels a,b", "--labels does not go with"),
        (LONG.replace("query", "case"), "", "If a column names queries, pass --by"),
    ],
)
def test_a_fault_in_a_long_table_is_named(run, content, flags, message):
    assert message in run(f"couple t.csv {flags}", t=content)[2]


@pytest.mark.parametrize("names", ["H/D,H/A,D/A", "H.D,H.A,D.A", "V1,V2,V3"])
def test_sides_beside_predictions_make_no_long_table(run, names):
    _, out, _ = run("couple t.csv", t=f"home,away,{names}\nx,y,0.625,{5 / 7},0.6\n")
    np.testing.assert_allclose(frame(out).iloc[:, -3:], [[0.5, 0.3, 0.2]], atol=1e-6)


def test_two_orders_that_disagree_can_be_averaged(run):
    text = ",a,b\na,,0.9\nb,0.3,\n"
    assert "--average" in run("couple t.csv", t=text)[2]
    np.testing.assert_allclose(frame(run("couple t.csv --average")[1]), [[0.8, 0.2]])
