"""Notes, warnings and errors: a line each, in flags, with the user's own words."""

import pytest

from couplingopt._cli import couple, output
from couplingopt._io import messages

R = f"0.625,{5 / 7},0.6"
PAIRS = f"id,pear/äpple,pear/fig,äpple/fig\nfirst,{R}\n"
GAMES = "side_a,side_b,wins_a,wins_b\nwren,lark,6,2\n"


def test_a_slow_file_shows_progress_unless_quiet(run, monkeypatch):
    monkeypatch.setattr(messages, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(couple, "_PART_CELLS", 1500)
    monkeypatch.setattr(output, "_BLOCK_CELLS", 2000)
    _, out, err = run("couple r.csv", r=PAIRS + f"next,{R}\n" * 1500)
    assert out.count("\n") == 1502
    assert all(f"{task}: " in err for task in ("Reading", "Coupling", "Writing"))
    assert run("couple r.csv -q")[1:] == (out, "")


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("couple absent.csv", "", "absent.csv: No such file"),
        ("couple .", "", "irectory"),
        ("couple f.csv", "T\n" + PAIRS + "s,.1,1.2,.3", "row 4, column 'pear/fig'"),
        ("couple f.csv", "a,b,c\n" + R, "--code ovr"),
        ("couple f.csv", "0.1,0.2,0.3,0.4", "have 4 columns. Check --code"),
        ("couple f.csv", "a/b,c/d\n0.5,0.5", "'c'"),
        ("couple f.csv --code ovr", "a/b,a/c,a/d,b/c,b/d,c/d\n" + R + "," + R, "'ovr'"),
        ("couple f.csv --code ovx", PAIRS, "no file 'ovx'"),
        ("couple f.csv --code f.csv", "1,-1,0\n1,0,-1\n0,1,-1", "--code-rows"),
        ("couple f.csv --code f.csv", "1,-1\n1,2", "row 2, column 2: a code holds"),
        ("couple f.csv --labels a,b", R, "describe 3 labels"),
        ("couple f.csv --labels a,b,c", PAIRS, "'pear'"),
        ("couple f.csv --rule best", PAIRS, "quadratic"),
        ("couple f.csv --rule vote --pseudocount 1", PAIRS, "not with vote"),
        ("couple f.csv --rule normalize", PAIRS, "normalize"),
        ("couple f.csv --encoding klingon", PAIRS, "not an encoding"),
        ("couple f.csv -o f.csv", PAIRS, "is an input"),
        ("couple f.csv -o no/such.csv", PAIRS, "does not exist"),
        ("couple f.csv -o out.parquet", PAIRS, ".xlsx or .nc"),
        ("couple f.csv -o out.nc", "a/b,a/c,b/c", "no rows"),
        ("couple f.csv --unknown", PAIRS, "--help"),
        ("rank f.csv", "winner,loser\nwren,lark", "'wren'.*--pseudocount"),
        ("rank f.csv", GAMES + "x,y,1,-1", "row 3, column 'wins_b'"),
        ("rank f.csv --reference owl", GAMES, "'owl' is not among 'lark', 'wren'"),
        ("rank f.csv --winner champ", GAMES, "no column 'champ'"),
        ("rank f.csv --plot picture.doc", GAMES, ".png"),
    ],
)
def test_bad_input_is_one_line(run, command, text, message):
    status, out, err = run(command, f=text)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert all(part in err for part in message.split(".*"))


def test_the_model_s_warnings_are_one_line_each(run):
    status, _, err = run("rank g.csv --pseudocount 1 -q", g=GAMES + "x,y,1,2\n")
    assert (status, err.count("\n"), err[:9]) == (0, 1, "Warning: ")


def test_a_second_file_is_not_advised_the_first_one_s_flags(run):
    _, _, err = run("couple p.csv --weights w.csv", p=PAIRS, w="a/b;a/c;b/c\n1,234;1;1")
    assert ("w.csv: row 2" in err, "--decimal" in err) == (True, False)
