"""Agreement with R's BradleyTerry2 and hyper2."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import couplingopt as co


def read(shared, name, **options):
    return pd.read_csv(shared / "reference" / f"{name}.csv", **options)


@pytest.mark.parametrize("solver", ["auto", "mm", "cvxpy", "scipy"])
@pytest.mark.parametrize(
    ("table", "home", "abilities", "llf"),
    [
        ("citations", None, "citations", -1622.889809),
        ("baseball", None, "baseball", -172.248176),
        ("baseball", 1, "baseball_home", -169.542871),
    ],
)
def test_bradleyterry2(shared, table, home, abilities, llf, solver):
    games = read(shared, f"bt_{table}")
    expected = read(shared, f"btm_{abilities}_abilities", index_col="player")
    model = co.BradleyTerry(*(games[column] for column in games), home=home)
    results = model.fit(solver, reference=expected.index[0])

    assert results.status == co.Status.OPTIMAL
    assert_allclose(results.params[expected.index], expected["ability"], atol=1e-5)
    assert_allclose(results.bse[expected.index], expected["se"], atol=1e-5)
    assert results.llf == pytest.approx(llf, abs=1e-5)
    if home:
        assert results.home_advantage == pytest.approx(0.3022607, abs=1e-5)
        assert results.home_advantage_se == pytest.approx(0.1309437, abs=1e-5)


@pytest.mark.parametrize("solver", ["auto", "mm", "scipy"])
def test_hyper2_tennis(shared, solver):
    games = read(shared, "hyper2_tennis")
    expected = read(shared, "hyper2_tennis_strengths", index_col="player")["strength"]
    results = co.BradleyTerry(
        games.team_a.str.split("+"),
        games.team_b.str.split("+"),
        games.wins_a,
        games.wins_b,
    ).fit(solver)

    assert results.status == co.Status.LOCAL
    assert_allclose(results.strength[expected.index], expected, atol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "mm", "scipy"])
def test_hyper2_volleyball(shared, solver):
    sets = read(shared, "hyper2_volleyball")
    expected = read(shared, "hyper2_volleyball_strengths", index_col="player")
    winners, losers = (
        [set(sets.columns[row == outcome]) for row in sets.to_numpy()]
        for outcome in (1, 0)
    )
    results = co.BradleyTerry(winners, losers, 1, 0).fit(solver, n_starts=3)

    assert_allclose(results.strength[expected.index], expected["strength"], atol=1e-3)
    assert list(results.params.index[results.on_boundary]) == ["p4", "p5", "p6", "p7"]
    assert np.isnan(results.bse).equals(results.on_boundary)
