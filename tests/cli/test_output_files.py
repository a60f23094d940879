"""What the commands write, and what they never overwrite."""

import contextlib
import errno
import gzip
import io
import os
import subprocess
import sys

import numpy as np
import openpyxl
import pytest
import xarray as xr
from saved_files import frame

import couplingopt as co
from couplingopt._cli import couple, output

# Consistent with (.5, .3, .2), so that every exact rule must return that.
P = [0.5, 0.3, 0.2]
R = f"0.625,{5 / 7},0.6"
PAIRS = f"id,pear/äpple,pear/fig,äpple/fig\nfirst,{R}\n"
GAMES = "side_a,side_b,wins_a,wins_b\nwren,lark,6,2\n"


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.csv.gz", "o.xlsx", "o.nc"])
def test_each_output_holds_the_same_result(run, name, monkeypatch):
    monkeypatch.setattr(couple, "_BLOCK_CELLS", 3)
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
    result = frame(finished.stdout.decode(), index_col=0)
    np.testing.assert_allclose(result.loc["first", ["pear", "äpple", "fig"]], P)


needs_full_device = pytest.mark.skipif(
    not os.path.exists("/dev/full"), reason="needs /dev/full"
)


@pytest.mark.parametrize(
    "command",
    [
        "couple ~/p.csv -o p.csv",
        "couple p.csv -o ~/p.csv",
        "couple r.csv --weights=~/p.csv -o p.csv",
        "couple r.csv --code=~/p.csv -o p.csv",
        "couple - -o p.csv",
        "couple r.csv --weights - -o p.csv",
    ],
)
def test_an_input_is_never_overwritten(run, command, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (path := tmp_path / "p.csv").write_text(PAIRS)
    with path.open() as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        status, _, err = run(command, r=PAIRS)
    assert (status, "is an input" in err, path.read_text()) == (2, True, PAIRS)


@needs_full_device
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ["o.csv", "o.csv.gz", "o.xlsx", "o.nc"])
def test_a_full_disk_is_named_in_one_line(run, tmp_path, name):
    (tmp_path / name).symlink_to("/dev/full")
    status, _, err = run(f"couple p.csv -o {name}", p=PAIRS)
    assert (status, err) == (
        2,
        f"couplingopt: error: {name}: No space left on device.\n",
    )


@needs_full_device
@pytest.mark.parametrize("command", ["couple p.csv", "rank g.csv"])
def test_standard_output_that_is_full_or_closed_is_named(run, command):
    with open("/dev/full", "w") as full:
        for stream in (full, None):
            with contextlib.redirect_stdout(stream):
                status, _, err = run(f"{command} -q", p=PAIRS, g=GAMES)
            assert (status, err.count("\n"), "standard output" in err) == (2, 1, True)
