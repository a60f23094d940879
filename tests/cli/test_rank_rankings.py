"""``rank`` on weights, soft results and rankings."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_files import frame
from scipy.optimize import minimize
from scipy.special import logsumexp

import couplingopt as co

FLAGS = "--event race --player who --place at"
HEADER = "race,who,at\n"
RACES = HEADER + "A,x,1\nA,y,2\nA,z,3\nB,z,1\nB,x,2\nB,y,3\nC,y,1\nC,x,2\n"


def rated(run, flags, text):
    status, out, err = run(f"rank g.csv -o - --reference y {flags}", g=text)
    assert status == 0, err
    return frame(out, index_col=0).sort_index().iloc[:, :2], err


def plackett_luce(*events):
    """Maximise the likelihood of (placed, unplaced, weight), with y at 0."""

    def loss(free):
        theta = {"x": free[0], "y": 0, "z": free[1]}
        return sum(
            weight * (logsumexp([theta[n] for n in (placed + rest)[i:]]) - theta[name])
            for placed, rest, weight in events
            for i, name in enumerate(placed)
        )

    return np.insert(minimize(loss, [0, 0], tol=1e-9).x, 1, 0)


@pytest.mark.parametrize(
    ("text", "flags", "won", "lost"),
    [
        ("winner,loser,w\nx,y,2.5\ny,x,0.5\ny,x,0", "--weight w", 2.5, 0.5),
        ("winner;loser;count;w\nx;y;2;1,5\ny;x;4;0,5", "--weight w", 3, 2),
        ("winner,loser,count\nx,y,2\ny,x,4", "--weight count", 2, 4),
        ("a,b,wins_a,wins_b,draws,w\nx,y,3,1,2,2\nx,y,,,,", "--weight 6", 8, 4),
        ("a,b,score_a,score_b,w\nx,y,3,1,2\nx,y,1,1,3", "--weight w", 3.5, 1.5),
        ("a,b,result\nx,y,0.9\ny,x,0.25\nx,y,1\nx,y,NA", "--soft", 2.65, 0.35),
        ("a;b;p;w\nx;y;90%;2\ny;x;0,5;1", "--soft --score p --weight w", 2.3, 0.7),
        ("a,b,winner\n1,y,1\n1,y,0.2", "--soft", 1.2, 0.8),
    ],
)
def test_weights_and_soft_results_add_up_to_wins(run, text, flags, won, lost):
    wanted = np.log(won / lost), np.sqrt(1 / won + 1 / lost)
    assert_allclose(rated(run, flags, text)[0].iloc[0], wanted, atol=1e-7)


def test_a_column_of_weights_is_pointed_out_and_not_used(run):
    table, err = rated(run, "", "winner,loser,weight\nx,y,3\ny,x,1")
    assert (table.iloc[0, 0], "pass --weight weight" in err) == (0, True)


@pytest.mark.parametrize(
    "text",
    [
        RACES,
        "at;who;race\n2;x;C\n3;y;B\n1;x;A\n1;y;C\n3;z;A\n2;x;B\n1;z;B\n2;y;A\n",
        HEADER + "A,x,1st\nA,y,2nd\nA,z,10TH\nB,z,1.\nB,x,#2\nB,y,P3\nC,y,1.0\nC,x,7\n",
        RACES + "D,x,1\n",
    ],
)
def test_rankings_however_they_are_written(run, text):
    wanted = plackett_luce(("xyz", "", 1), ("zxy", "", 1), ("yx", "", 1))
    assert_allclose(rated(run, FLAGS, text)[0].log_strength, wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "last"),
    [
        ("--unplaced last", [("z", "xy", 1), ("xy", "z", 1)]),
        ("--unplaced skip", [("xy", "", 1)]),
        ("--unplaced last --outcomes dns=skip", [("z", "xy", 1), ("xy", "", 1)]),
    ],
)
def test_entrants_without_a_place(run, flags, last):
    text = RACES + "D,x,DNF\nD,y,\nD,z,1\nE,z,DNS\nE,x,1\nE,y,2\n"
    wanted = plackett_luce(("xyz", "", 1), ("zxy", "", 1), ("yx", "", 1), *last)
    table = rated(run, f"{FLAGS} {flags}", text)[0]
    assert_allclose(table.log_strength, wanted, atol=1e-5)


@pytest.mark.filterwarnings("ignore:There are only 9 clusters")
def test_events_have_weights_clusters_and_several_columns(run):
    once = frame(RACES).assign(w=[2, 2, 2, None, 0.5, None, 1, 1])
    rows = pd.concat([once.assign(year=year, w=once.w + year % 3) for year in range(9)])
    flags = f"{FLAGS} --event year --weight w --cluster year"
    table = rated(run, flags, rows.to_csv(index=False))[0]
    wanted = plackett_luce(("xyz", "", 3), ("zxy", "", 1.5), ("yx", "", 2))
    assert_allclose(table.log_strength, wanted, atol=1e-5)
    years = np.repeat(range(9), 3)
    model = co.BradleyTerry.from_rankings(
        [[*"xyz"], [*"zxy"], [*"yx"]] * 9, weights=[2, 0.5, 1] * 9 + years % 3
    )
    fit = model.fit(reference="y", cov_type="cluster", cov_kwds={"groups": years})
    assert_allclose(table.log_strength_se, fit.bse)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("a,b,result\nx,y,1\nx,y,0.9", "", "row 2.*pass --soft"),
        ("a,b,result\nx,y,90", "--soft", "row 2.*from 0 to 1"),
        ("winner,loser\nx,y", "--soft", "--soft explains a column of results"),
        ("a,b,result\nx,y,1", "--soft --outcomes 1=a", "leave out --outcomes"),
        ("winner,loser,w\nx,y,1\ny,x,", "--weight w", "row 3, column 'w': a weight"),
        ("winner,loser,w\nx,y,-1", "--weight w", "row 2, column 'w': a weight"),
        (",x,y\nx,0,1\ny,2,0", "--weight x", "a square table has only wins"),
        (RACES, "", "Rankings need --event, --player and --place"),
        (RACES, "--event race", "Add --player and --place"),
        (RACES, f"{FLAGS} --ties davidson", "--ties is for games"),
        (RACES, f"{FLAGS} --home who", "--home is for games"),
        (RACES, f"{FLAGS} --weight at", "'at' is given two roles"),
        (RACES + "A,w,=2", FLAGS, "row 10.*'w' is tied with 'y' of row 3 in.*'A'"),
        (RACES + "B,x,9", FLAGS, "row 10.*'x' is in the event 'B' twice.*row 6"),
        (RACES + "C,z,DNF", FLAGS, "row 10.*'DNF' is no place.*--unplaced last"),
        (RACES + "C,z,-1", f"{FLAGS} --unplaced last", "row 10.*'-1' is not a place"),
        (RACES + "C,z,3-4", FLAGS, "row 10.*'3-4' is not a place"),
        (RACES + ",z,3", FLAGS, "row 10, column 'race': the name is missing"),
        (RACES + "C,Z,3", FLAGS, "row 10.*'Z' occurs once"),
        (RACES + "c,z,3", FLAGS, "row 10.*'c' occurs once"),
        (RACES + "C,w,3", FLAGS, "'w'.*--pseudocount"),
        (HEADER + "A,x,1\nB,y,1", FLAGS, "no event has a place and a second entrant"),
        (HEADER, FLAGS, "no entrants"),
        ("race,who,at,w\nA,x,1,1\nA,y,2,3", f"{FLAGS} --weight w", "row 3.*differs"),
        ("race,who,at,w\nA,x,1,\nA,y,2,", f"{FLAGS} --weight w", "row 2.*a weight"),
    ],
)
def test_refusals_name_the_cause(run, text, flags, message):
    status, _, err = run(f"rank g.csv {flags}", g=text)
    assert status == 2
    assert re.search(message, err), err
