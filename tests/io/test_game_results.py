"""The results of games, however they are written, give the same ratings."""

import io
import re

import numpy as np
import pytest
from saved_files import frame, workbook

import couplingopt as co

LEAD = np.log(2.5 / 1.5)


def games(header, first, second, level):
    """Wren wins twice, Kite once, and one game is drawn; each plays on both sides."""
    sides = ["Wren,Kite", "Kite,Wren", "Kite,Wren", "Wren,Kite"]
    results = [first, second, first, level]
    return "\n".join([header, *map(",".join, zip(sides, results, strict=True))]) + "\n"


ARENA = games("model_a,model_b,winner", "model_a", "model_b", "tie (bothbad)")
ONE_HOT = games(
    "model_a,model_b,winner_model_a,winner_model_b,winner_tie",
    *("1,0,0", "0,1,0", "0,0,1"),
)
GOALS = games("home_team,away_team,home_score,away_score", "1,0", "2,9", "3,3")
CHESS = games("White,Black,Result", "1-0", "0-1", "1/2-1/2") + "Wren,Kite,*\n"
PGN = "".join(
    f'[Event "?"]\n[White "{a}"]\n[Black "{b}"]\n[Result "{r}"]\n\n'
    f"1. e4 {{\n[%clk 0:03:00] }} e5 {r}\n\n"
    for a, b, r in frame(CHESS).to_numpy()
)


@pytest.fixture
def lead(run):
    def lead(content, flags=""):
        status, out, err = run(f"rank g.csv -o - {flags}", g=content)
        assert status == 0, err
        ratings = frame(out, index_col=0)["log_strength"]
        assert sorted(ratings.index) == ["Kite", "Wren"]
        return ratings["Wren"] - ratings["Kite"]

    return lead


READ = {
    "goals": GOALS,
    "football-data": games("HomeTeam,AwayTeam,FTHG,FTAG", "1,0", "2,9", "3,3"),
    "visitors": games("home,visitor,hgoal,vgoal", "1,0", "2,9", "3,3"),
    "away first": games("away,home,home_points,away_points", "0,1", "9,2", "3,3"),
    "unplayed": GOALS + "Wren,Kite,,\n",
    "one cell": games("home_team,away_team,score", "2-1", "9 – 10 (aet)", "0:0"),
    "one-hot": ONE_HOT,
    "one-hot booleans": ONE_HOT.replace("1", "True").replace("0", "False"),
    "left and right": games("left,right,winner", "left", "right", "tie"),
    "right and left": games("right,left,winner", "right", "left", "tie"),
    "arena": ARENA,
    "both bad": ARENA.replace("tie (bothbad)", "both_bad"),
    "colours": games("white_id,black_id,winner", "white", "black", "draw"),
    "colours by custom": games("side_a,side_b,winner", "white", "black", "draw"),
    "chess": CHESS,
    "chess as winner": games("side_a,side_b,winner", "1-0", "0-1", "½-½"),
    "white's points": games("white,black,score", "1", "0", "0.5"),
    "pools": games("home,away,result", "1", "2", "X"),
    "numbered": games("player1,player2,winner", "1", "2", "draw"),
    "letters": games("HomeTeam,AwayTeam,FTR", "H", "A", "D"),
    "PGN": PGN,
    "JSON lines": frame(ARENA).to_json(orient="records", lines=True),
    "JSON records": frame(ARENA).to_json(orient="records"),
    "split JSON": frame(ARENA).to_json(orient="split"),
    "Black first": games("Black,White,Result", "0-1", "1-0", "½-½"),
    "wrapped JSON": '{"season": 1, "games": '
    + frame(GOALS).to_json(orient="records")
    + "}",
    "Parquet": frame(ARENA).assign(talk=[[{"role": "user"}]] * 4).to_parquet(),
    "Parquet one-hot": frame(ONE_HOT).astype({"winner_tie": bool}).to_parquet(),
    "square": ",Wren,Kite\nWren,0,2.5\nKite,1.5,0\n",
    "square in another order": "won,Kite,Wren\nWren,2.5,-\nKite,x,1.5\n",
    "square from R": '"Wren" "Kite"\n"Wren" NA 2.5\n"Kite" 1.5 NA\n',
    "with margins": "x,Wren,Kite,All\nWren,,2.5,2.5\nKite,1.5,,1.5\nAll,1.5,2.5,4",
    "square workbook": workbook(
        t=[[None, "Wren", "Kite"], ["Wren", None, 2.5], ["Kite", 1.5]]
    ),
}


@pytest.mark.parametrize("form", READ)
def test_results_are_read_as_they_come(lead, form):
    assert lead(READ[form]) == pytest.approx(LEAD)


@pytest.mark.parametrize(
    ("content", "advised", "flags"),
    [
        (
            games("home,away,ours,theirs", "1,0", "2,9", "3,3"),
            "--score-a and --score-b for goals",
            "--score-a ours --score-b theirs",
        ),
        (games("home,away,final", "1-0", "2-9", "3-3"), "--score if", "--score final"),
        (
            games("side_a,side_b,x,y,z", "1,0,0", "0,1,0", "0,0,1"),
            "--wins-a, --wins-b and --draws",
            "--wins-a x --wins-b y --draws z",
        ),
        (
            games("us,them,winner", "us", "them", "tie"),
            "sides, with --side-a and --side-b",
            "--side-a us --side-b them",
        ),
        (
            games("side_a,side_b,winner", "0", "1", "-1"),
            "--outcomes first=a,second=b",
            "--outcomes 0=a,1.0=b --outcomes=-1=draw",
        ),
        (
            games("side_a,side_b,result", "Sieg", "Niederlage", "=") + "Wren,Kite,aus",
            "--outcomes",
            "--outcomes sieg=a,Niederlage=b,==draw,aus=skip",
        ),
        (
            games("home,away,score", "1-0", "0-1", "1-1 (4-3 pens)"),
            "--outcomes",
            "--outcomes '1-1 (4-3 pens)=draw'",
        ),
        (
            games("away,home,score", "1-0", "2-9", "3-3"),
            "that side's column with --side-a",
            "--side-a away --side-b home",
        ),
        (ARENA + "Wren,Wren,model_a\n", "--skip-self-play", "--skip-self-play"),
        (
            ",Wren,Kite\nWren,7,2.5\nKite,1.5,9\n",
            "--skip-self-play",
            "--skip-self-play",
        ),
    ],
)
def test_advice_leads_to_the_right_answer(run, lead, content, advised, flags):
    status, _, err = run("rank g.csv", g=content)
    assert (status, advised in err) == (2, True), err
    assert lead(content, flags) == pytest.approx(LEAD)
    # In Python the same advice names arguments.
    with pytest.raises(
        ValueError, match=re.search(r"--([\w-]+)", advised)[1].replace("-", "_") + "="
    ) as error:
        co.read_games("g.csv")
    assert "--" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "flags", "warning"),
    [
        (GOALS, "--wins-a home_score --wins-b away_score", "For scores, use --score-a"),
        (ONE_HOT.replace("winner_tie", "z"), "", "pass --draws z"),
        (
            games("a,b,winner,score_a,score_b", "a,1,0", "b,0,1", ",2,2"),
            "",
            "--score-a",
        ),
        (games("winner,loser,WScore,LScore", "1,0", "9,2", "3,3"), "", "level scores"),
        (ARENA, "--robust", "too few for --robust"),
        (READ["colours by custom"], "", "'white' is taken to mean that side a won"),
        (",a,b\na,,0.6\nb,0.4,\n", "", "look like shares"),
    ],
)
def test_a_doubtful_reading_is_warned_of(run, content, flags, warning):
    assert warning in run(f"rank g.csv -q {flags}", g=content)[2]


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (READ["left and right"], "--loser right", "says which column won"),
        (GOALS + "Wren,Kite,1,\n", "", "row 6, column 'away_score': the score is miss"),
        (GOALS, "--side-a away_team --side-b home_team", "--score-a and --score-b"),
        (GOALS, "--score-a 3 --wins-b 4", "do not go together"),
        (GOALS, "--outcomes 1=a", "Name that column with --winner"),
        (ARENA, "--outcomes tie=x", "must mean one of 'a', 'b', 'draw', 'skip'"),
        (",a,b,c\na,0,1,\nb,1,0,2\nc,1,1,0", "", "row 2, column 'c': the count is"),
        (",a,b\na,,2-1\nb,0-0,\n", "", "List scores a game to a row"),
        (",a,b,c\na,0,1,1\nb,1,0,2\nd,1,1,0", "", "unlike 'c', 'd'"),
        (READ["JSON lines"] + '{"model_a": "Wr', "", "line 5: the JSON is wrong"),
    ],
)
def test_results_that_would_mislead_are_refused(run, content, flags, message):
    status, _, err = run(f"rank g.csv {flags}", g=content)
    assert (status, message in err) == (2, True), err


def test_neutral_ground_is_no_home_game():
    text = games("home_team,away_team,winner,neutral", "H,FALSE", "A,TRUE", "D,FALSE")
    read = co.read_games(io.StringIO(text), home="home_team")
    assert read["home"].tolist() == [1, 0, 1, 1]


def test_a_plus_in_a_name_is_explained(run):
    text = "winner,loser\nwren,wren+rag\nwren+rag,wren\n"
    assert "pass --team-separator none." in run("rank g.csv", g=text)[2]
    assert "\nwren+rag," in run("rank g.csv --team-separator none -o -")[1]


def test_a_workbook_s_escapes_are_undone(lead):
    rows = [line.split(",") for line in ARENA.splitlines()]
    rows[1][0], rows[2][0] = "Wren_x000D_", "_x0009_Kite"
    assert lead(workbook(games=rows)) == pytest.approx(LEAD)
