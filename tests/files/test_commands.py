"""``couple`` and ``rank``, from the arguments to the files that they leave."""

import doctest
import errno
import gzip
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import xarray as xr
from saved_files import frame as table

import couplingopt as co
from couplingopt._cli import couple, output
from couplingopt._io import messages

# Consistent with (.5, .3, .2), so that every exact rule must return that.
P = [0.5, 0.3, 0.2]
R = f"0.625,{5 / 7},0.6"
PAIRS = f"id,pear/äpple,pear/fig,äpple/fig\nfirst,{R}\n"
GAMES = "side_a,side_b,wins_a,wins_b\nwren,lark,6,2\n"


@pytest.mark.parametrize(
    ("text", "flags", "labels"),
    [
        (PAIRS, "", "pear äpple fig"),
        (PAIRS, "--code ovo --rule quadratic", "pear äpple fig"),
        (PAIRS, "--alpha 0.3 --mass-weighted", "pear äpple fig"),
        (f"c/b,a/c,b/a\n0.4,{5 / 7},0.375", "--labels a,b,c", "a b c"),
        (f"c.b,a.c,b.a\n0.4,{5 / 7},0.375", "--code ovo --labels a,b,c", "a b c"),
        (f"3/2,1/3,2/1\n0.4,{5 / 7},0.375", "--labels a,b,c", "a b c"),
        ("a/b,b/c\n0.625,0.6", "", "a b c"),
        ("a/b,a+b/c\n0.625,0.8", "", "a b c"),
        (f"A+/B+,A+/O,B+/O\n{R}", "", "A+ B+ O"),
        (R, "", "0 1 2"),
        (R, "--labels a,b,c", "a b c"),
        (f"V1,V2,V3\n{R}", "--labels a,b,c", "a b c"),
        ("a,b,c\n50,30,20", "--code ovr --percent", "a b c"),
        ("c,a,b\n0.2,0.5,0.3", "--code ovr --labels a,b,c", "a b c"),
        ("a/rest,b/rest,c/rest\n0.5,0.3,0.2", "", "a b c"),
        (f"a/b,b/c\n{np.log(5 / 3)},{np.log(1.5)}", "--logits", "a b c"),
    ],
)
def test_couple_heads_each_column_with_its_label(run, text, flags, labels):
    status, out, _ = run(f"couple in.csv {flags}", **{"in": text})
    result = table(out).drop(columns="id", errors="ignore")
    assert (status, result.columns.tolist()) == (0, labels.split())
    np.testing.assert_allclose(result, [P], atol=1e-6)


@pytest.mark.parametrize(
    ("code", "flags", "header"),
    [
        ("a,b,c\n1,-1,0\n1,1,-1\n0,1,-1", "--code-rows classifiers", ""),
        ("1,1,0\n-1,1,1\n0,-1,-1", "--code-rows labels --labels a,b,c", ""),
        (",V1,V2,V3\na,1,1,0\nb,-1,1,1\nc,0,-1,-1", "--code-rows labels", "V1,V2,V3\n"),
        (",a,b,c\nb/c,0,1,-1\na/b,1,-1,0\na+b/c,1,1,-1", "", "a.b,a.b.c,b.c\n"),
        (",z,x,y\na,0,1,1\nb,1,-1,1\nc,-1,0,-1", "--code-rows labels", "x,y,z\n"),
    ],
)
def test_a_code_comes_from_a_file_either_way_round(run, code, flags, header):
    command = f"couple r.csv --code code.csv {flags}"
    status, out, _ = run(command, r=header + "0.625,0.8,0.6", code=code)
    assert (status, table(out).columns.tolist()) == (0, ["a", "b", "c"])
    np.testing.assert_allclose(table(out), [P], atol=1e-6)


def test_weights_are_matched_by_name(run):
    files = {"r": "a/b,a/c,b/c\n0.9,0.4,0.7", "w": "b/c,a/c,b/a\n10,10,100"}
    _, out, _ = run("couple r.csv --weights w.csv", **files)
    np.testing.assert_allclose(table(out), [[0.681, 0.107, 0.211]], atol=1e-3)


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.csv.gz", "o.xlsx", "o.nc"])
def test_each_output_holds_the_same_result(run, name, monkeypatch):
    monkeypatch.setattr(couple, "_PART_CELLS", 3)
    text = PAIRS + "zwei ü,NA,NA,NA\nthird,0.9,0.4,0.7\n"
    status, out, err = run(f"couple r.csv -o {name}", r=text)
    assert (status, out) == (0, "")
    assert "1 row, such as sample 'zwei ü': left empty" in err
    expected = co.couple(co.read_predictions("r.csv"), "ovo")
    if name.endswith(".nc"):
        xr.testing.assert_equal(xr.load_dataset(name), expected)
    else:
        written = co.read_predictions(name).rename(classifier="label")
        xr.testing.assert_allclose(written, expected["probability"].drop_vars("rule"))


@pytest.mark.parametrize("name", ["o.csv", "o.xlsx"])
def test_no_rows_give_an_empty_result(run, name):
    assert run(f"couple r.csv -o {name}", r="a/b,a/c,b/c\n")[0] == 0
    assert co.read_predictions(name).shape == (0, 3)


def test_formulas_stay_text(run):
    text = "id,=SUM(A1)/-1,=SUM(A1)/@b,-1/@b\n+cmd," + R
    _, out, _ = run("couple r.csv", r=text)
    assert out.startswith("id,'=SUM(A1),-1,'@b\n'+cmd,")
    back = co.read_predictions(io.StringIO(out))
    assert back["classifier"].values.tolist() == ["=SUM(A1)", "-1", "@b"]
    run("couple r.csv -o o.xlsx")
    cell = openpyxl.load_workbook("o.xlsx").active["B1"]
    assert (cell.value, cell.data_type) == ("=SUM(A1)", "s")
    _, out, _ = run("rank g.csv -o -", g=GAMES.replace("wren", "=SUM(A1)"))
    assert "\n'=SUM(A1)," in out


def test_a_failed_write_leaves_the_old_file(run, tmp_path, monkeypatch):
    def fill_the_disk(file, *_):
        file.write("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(output, "_write_text", fill_the_disk)
    status, _, err = run("couple r.csv -o old.csv", r=PAIRS, old="precious")
    assert (status, err) == (
        2,
        "couplingopt: error: old.csv: No space left on device.\n",
    )
    assert (tmp_path / "old.csv").read_text() == "precious"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.csv", "r.csv"]


def test_verify_passes_a_right_answer_and_fails_a_wrong_one(run):
    text = "a/b,a/c,b/c\n0.9,0.4,0.7\nNA,NA,NA\n0.2,0.6,0.99\n"
    status, _, err = run("couple r.csv --verify", r=text)
    assert (status, "Verified 2 of 2 rows" in err) == (0, True)
    status, _, err = run("couple r.csv --verify --solver mm --tol 0.1")
    assert (status, "NOT verified is data row 1" in err) == (1, True)


def test_stopping_short_keeps_the_result_and_says_so(run):
    command = "couple r.csv --solver mm --max-iter 1 --diagnostics"
    status, out, err = run(command, r="0.9,0.4,0.7")
    assert (status, table(out)["status"].tolist()) == (1, ["MAX_ITER"])
    assert "raise --max-iter" in err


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


def test_rank_prints_a_summary_or_writes_a_table(run, tmp_path):
    status, out, _ = run("rank g.csv --plot p.PNG", g=GAMES)
    assert status == 0
    assert out.index("wren") < out.index("lark")
    assert (tmp_path / "p.PNG").read_bytes().startswith(b"\x89PNG")
    ratings = table(run("rank g.csv --reference lark -o -")[1], index_col="player")
    wren = ratings.loc["wren", ["log_strength", "log_strength_se", "strength"]]
    np.testing.assert_allclose(wren, [np.log(3), np.sqrt(1 / 6 + 1 / 2), 0.75])
    run("rank g.csv -o r.nc")
    np.testing.assert_allclose(xr.load_dataset("r.nc")["strength"], [0.25, 0.75])


def test_the_model_s_warnings_are_one_line_each(run):
    status, _, err = run("rank g.csv --pseudocount 1 -q", g=GAMES + "x,y,1,2\n")
    assert (status, err.count("\n"), err[:9]) == (0, 1, "Warning: ")


def test_a_plot_without_matplotlib_names_the_extra(run, monkeypatch):
    monkeypatch.delitem(sys.modules, "couplingopt.plotting", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    status, out, err = run("rank g.csv --plot p.png", g=GAMES)
    assert (status, out, "'plot' extra" in err) == (2, "", True)


def test_the_module_reads_a_pipe_and_writes_utf8(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    finished = subprocess.run(
        [sys.executable, "-m", "couplingopt", "couple", "-", "--rule", "pkpd"],
        input=gzip.compress(PAIRS.encode("utf-16")),
        capture_output=True,
        check=True,
    )
    result = table(finished.stdout.decode(), index_col=0)
    np.testing.assert_allclose(result.loc["first", ["pear", "äpple", "fig"]], P)


@pytest.mark.parametrize(
    ("code", "flags", "expected"),
    [
        ("x,y,z", "", {"x": 0.5, "y": 0.3, "z": 0.2}),
        ("0,1,2", "", {"0": 0.5, "1": 0.3, "2": 0.2}),
        ("a,b,c", "--labels b,a,c", {"b": 0.3, "a": 0.5, "c": 0.2}),
        ("a,b,c", "--labels B,A,C", {"B": 0.3, "A": 0.5, "C": 0.2}),
    ],
)
def test_a_code_keeps_each_label_with_its_column(run, code, flags, expected):
    command = f"couple r.csv --code code.csv --code-rows classifiers {flags}"
    _, out, _ = run(command, r=R, code=code + "\n1,-1,0\n1,0,-1\n0,1,-1")
    assert table(out).columns.tolist() == list(expected)
    assert table(out).iloc[0].to_dict() == pytest.approx(expected)


def test_labels_in_another_case_order_rather_than_rename(run):
    _, out, _ = run("couple r.csv --code ovr --labels B,C,A", r="a,b,c\n0.5,0.3,0.2")
    assert table(out).iloc[0].to_dict() == pytest.approx({"a": 0.5, "b": 0.3, "c": 0.2})


def test_one_vs_rest_is_never_a_square_table(run):
    text = ",a,b\na,0.9,0.1\nb,0.3,0.7\n"
    _, out, _ = run("couple r.csv --code ovr", r=text)
    np.testing.assert_allclose(table(out, index_col=0), [[0.9, 0.1], [0.3, 0.7]])


GUIDE = Path(__file__).parents[2] / "docs" / "command-line.md"
SESSION = r"```console\n\$ cat (\w+)\.csv\n(.*?)\$ couplingopt (.*?)\n(.*?)```"


def test_the_guide_s_sessions_print_what_they_show(run):
    sessions = re.findall(SESSION, GUIDE.read_text("utf-8"), re.DOTALL)
    assert len(sessions) == 3
    for name, content, command, shown in sessions:
        out = run(command, **{name: content})[1]
        assert doctest.OutputChecker().check_output(shown, out, doctest.ELLIPSIS), out
