"""Every solver against exact optima, the others, and the coupling engine."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import couplingopt as co
from couplingopt._games.likelihood import Likelihood, hessian

SOLVERS = ["newton", "mm", "cvxpy", "scipy"]
TEAM_SOLVERS = ["newton", "mm", "scipy"]


def league(seed, n_players=5):
    """Return a double round robin's sides and wins."""
    a, b = np.nonzero(1 - np.eye(n_players))
    return a, b, *np.random.default_rng(seed).uniform(0.5, 9, (2, len(a)))


def doubles(n_players):
    """Return both sides of every doubles fixture."""
    pairs = itertools.combinations(itertools.combinations(range(n_players), 2), 2)
    return np.array([(a, b) for a, b in pairs if not {*a} & {*b}]).swapaxes(0, 1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_chain_of_thirty(solver):
    params = co.BradleyTerry(range(29), range(1, 30), 3, 1).fit(solver).params
    assert params[0] - params[29] == pytest.approx(29 * np.log(3), abs=1e-5)


def test_a_chain_too_long_for_strengths_outside_logs():
    results = co.BradleyTerry(range(4999), range(1, 5000), 3, 1).fit()
    assert_allclose(np.diff(results.params), -np.log(3), atol=1e-9)
    assert_allclose(results.predict([4998], [4999]), 0.75)


def test_a_long_chain_with_a_team_at_each_end():
    side_a, side_b = [*range(800), (1, 2), (799, 800)], [*range(1, 801), 0, 798]
    model = co.BradleyTerry(side_a, side_b, [3] * 800 + [4, 4], [1] * 800 + [9, 9])
    assert_allclose(np.diff(model.fit(n_starts=2).params), -np.log(3), atol=1e-8)


@pytest.mark.parametrize("solver", TEAM_SOLVERS)
def test_all_doubles_fixtures_of_five_players(solver):
    strength = np.array([0.4, 0.25, 0.15, 0.12, 0.08])
    a, b = doubles(5)
    wins = 100 * strength[a].sum(axis=1), 100 * strength[b].sum(axis=1)
    results = co.BradleyTerry(a, b, *wins).fit(solver)

    assert len(a) == 15
    assert results.status == co.Status.LOCAL
    assert np.isnan(results.gap)
    assert_allclose(results.strength, strength, atol=1e-6)
    assert_allclose(
        results.strength_se, [0.0214, 0.0201, 0.0188, 0.0184, 0.0180], atol=5e-5
    )


@pytest.mark.parametrize("solver", TEAM_SOLVERS)
def test_several_starts_escape_the_memos_local_maximum(solver):
    r = np.array([0.9, 0.1, 0.99, 0.5])
    model = co.BradleyTerry([(0, 3), 0, 1, 2], [(1, 2), 1, 2, 3], r, 1 - r)
    best = model.fit(solver)
    assert_allclose(best.strength, [0.49279, 0.49698, 0.00507, 0.00516], atol=1e-5)
    if solver == "mm":
        assert best.llf - model.fit(solver, n_starts=1).llf == pytest.approx(
            0.794874 - 0.736078, abs=1e-5
        )


@pytest.mark.parametrize("shape", ["mixed", "ladder", "mixed with a tail"])
@pytest.mark.parametrize("pseudocount", [0, 0.01])
def test_large_sparse_leagues_meet_the_likelihood_equations(shape, pseudocount):
    rng = np.random.default_rng(0)
    size = 3000
    a = np.tile(np.arange(size), 6)
    b = (a + rng.integers(1, 5 if shape == "ladder" else size, len(a))) % size
    if shape == "mixed with a tail":
        a, b = np.r_[a, size - 1 : size + 500], np.r_[b, size : size + 501]
    wins, home = rng.uniform(1, 5, (2, len(a))), rng.integers(-1, 2, len(a))
    results = co.BradleyTerry(a, b, *wins, home=home, pseudocount=pseudocount).fit()

    params = results.params.to_numpy()
    chance = expit(params[a] - params[b] + home * results.home_advantage)
    surprise = wins[0] - wins.sum(axis=0) * chance
    score = pseudocount * (1 - len(params) * results.strength.to_numpy())
    np.add.at(score, np.r_[a, b], np.r_[surprise, -surprise])
    assert results.status == co.Status.OPTIMAL
    assert_allclose([*score, surprise @ home], 0, atol=1e-8)


def test_many_doubles_players_with_exact_results():
    rng = np.random.default_rng(0)
    strength = rng.dirichlet(np.full(450, 5))
    a, b = np.hsplit(np.array([rng.permutation(450)[:4] for _ in range(3000)]), 2)
    model = co.BradleyTerry(a, b, strength[a].sum(axis=1), strength[b].sum(axis=1))
    assert_allclose(model.fit(n_starts=2).strength, strength, rtol=1e-8)


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.7]), st.sampled_from([None, 1]))
def test_singles_solvers_agree(seed, pseudocount, home):
    model = co.BradleyTerry(*league(seed), home=home, pseudocount=pseudocount)
    expected = model.fit("cvxpy")
    for solver in "newton", "mm", "scipy":
        results = model.fit(solver)
        assert (results.solver, results.status) == (solver, co.Status.OPTIMAL)
        assert_allclose(results.params, expected.params, atol=1e-6)
        assert_allclose(results.home_advantage, expected.home_advantage, atol=1e-6)


@pytest.mark.parametrize("pseudocount", [0, 0.7])
@pytest.mark.parametrize("has_teams", [False, True])
def test_coupling_with_weights_is_the_same_problem(has_teams, pseudocount):
    a, b = doubles(5) if has_teams else np.array(np.triu_indices(5, 1))[..., None]
    wins = np.random.default_rng(1).integers(5, 12, (2, len(a)))
    code = co.Code(np.eye(5, dtype=int)[a].sum(1) - np.eye(5, dtype=int)[b].sum(1))
    coupled = co.couple(
        wins[0] / wins.sum(axis=0),
        code,
        rule=co.AlphaDivergence(-1, pseudocount=pseudocount),
        weights=wins.sum(axis=0),
    )
    results = co.BradleyTerry(a, b, *wins, pseudocount=pseudocount).fit()
    assert_allclose(results.strength, coupled.probability.squeeze(), atol=1e-6)


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize("sides", [doubles(5), league(0)[:2], league(0, 40)[:2]])
def test_derivatives_match_finite_differences(sides, extended):
    rng = np.random.default_rng(0)
    n_rows = len(sides[0])
    wins, home = rng.uniform(0, 5, (2, n_rows)), rng.integers(-1, 2, n_rows)
    more = {"exog": rng.normal(size=(n_rows, 2)), "ties": "davidson", "draws": 0.7}
    model = co.BradleyTerry(*sides, *wins, home=home, **more if extended else {})
    likelihood = Likelihood(model._games, 0.3)
    params, direction = rng.normal(size=(2, likelihood.games.n_params))
    point, ahead, behind = (
        likelihood.at(params + h * direction) for h in (0, 1e-5, -1e-5)
    )
    curvature = hessian(point) @ direction

    assert_allclose(point.gradient @ direction, (ahead.loss - behind.loss) / 2e-5)
    assert_allclose(curvature, (ahead.gradient - behind.gradient) / 2e-5, atol=1e-6)


@pytest.mark.parametrize("pseudocount", [0, 2])
@pytest.mark.parametrize(
    ("solver", "max_iter"), [("newton", 1), ("mm", 3), ("scipy", 2)]
)
def test_an_early_stop_warns_and_its_gap_holds(solver, max_iter, pseudocount):
    def objective(results):
        return results.llf + pseudocount * np.log(results.strength).sum()

    model = co.BradleyTerry(*league(0), home=1, pseudocount=pseudocount)
    with pytest.warns(co.ConvergenceWarning, match="max_iter"):
        early = model.fit(solver, max_iter=max_iter)
    shortfall = objective(model.fit()) - objective(early)
    assert (early.status, early.converged) == (co.Status.MAX_ITER, False)
    assert 0 < shortfall <= early.gap < 3 * shortfall
    assert "did not converge" in str(early.summary())


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e15, 1e200])
def test_the_scale_of_the_counts_moves_only_the_errors(scale):
    a, b, wins_a, wins_b = league(0)
    plain = co.BradleyTerry(a, b, wins_a, wins_b).fit()
    scaled = co.BradleyTerry(a, b, scale * wins_a, scale * wins_b).fit()
    assert_allclose(scaled.params, plain.params, atol=1e-12)
    assert_allclose(scaled.bse * np.sqrt(scale), plain.bse)


@pytest.mark.parametrize("wins", [1e9, 1e30])
def test_a_lopsided_record(wins):
    results = co.BradleyTerry(["a"], ["b"], wins, 1).fit(reference="b")
    assert_allclose([results.params["a"], results.bse["a"]], [np.log(wins), 1])


def test_counts_too_far_apart_for_floating_point_are_not_called_optimal():
    model = co.BradleyTerry([*"abc"], [*"bcd"], [2e30, 3, 2e30], [1e30, 1, 1e30])
    with pytest.warns(co.ConvergenceWarning):
        results = model.fit()
    assert np.isnan(results.gap)
    with pytest.warns(co.IdentificationWarning, match="no standard errors"):
        assert results.bse.isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "em"}, "solver must be one of"),
        ({"solver": "cvxpy"}, "have teams.*scipy"),
        ({"tol": 0}, "tol"),
        ({"max_iter": 2.5}, "max_iter"),
        ({"n_starts": 0}, "n_starts"),
        ({"reference": "0"}, "not a player"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        co.BradleyTerry(*doubles(5), 1, 1).fit(**options)
