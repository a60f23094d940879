"""Strengths that follow from the players' own covariates."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from ranking_cases import by_definition, draw_rankings
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import couplingopt as co
from couplingopt.exceptions import IdentificationWarning

RNG = np.random.default_rng(0)
TRAITS = pd.DataFrame(RNG.normal(size=(12, 2)), columns=["reach", "age"])
Z = TRAITS.to_numpy()
ABILITY = Z @ [0.8, -0.4]
# Players 10 and 11 never play.
A, B, C, D = np.array([RNG.permutation(10)[:4] for _ in range(200)]).T
HOME, REST = RNG.integers(-1, 2, 200), RNG.normal(size=200)
WINS = RNG.binomial(3, expit(ABILITY[A] - ABILITY[B] + 0.3 * HOME))
GAMES = {"side_a": A, "side_b": B, "wins_a": WINS, "wins_b": 3 - WINS}


@pytest.mark.parametrize("solver", ["newton", "mm", "scipy", "cvxpy"])
def test_springall_equals_a_binomial_glm(shared, solver):
    games = pd.read_csv(shared / "reference" / "bt_springall.csv")
    traits = pd.read_csv(shared / "reference" / "bt_springall_players.csv", index_col=0)
    columns = (games[name] for name in ("row", "col", "win", "loss"))
    results = co.BradleyTerry(*columns, draws=games["tie"], player_exog=traits).fit(
        solver
    )
    design = traits.loc[games["row"]].to_numpy() - traits.loc[games["col"]].to_numpy()
    glm = sm.GLM(games[["win.adj", "loss.adj"]], design, sm.families.Binomial()).fit()

    assert results.status == co.Status.OPTIMAL
    assert_allclose(results.player_exog_params, glm.params, atol=1e-6)
    assert_allclose(results.player_exog_bse, glm.bse, rtol=1e-5)
    assert results.deviance == pytest.approx(glm.deviance)
    assert results.df_resid == glm.df_resid


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_home_covariates_tests_and_newcomers_equal_a_glm(cov_type):
    model = co.BradleyTerry(**GAMES, home=HOME, exog={"rest": REST}, player_exog=TRAITS)
    results = model.fit(reference=3, cov_type=cov_type)
    design = np.c_[HOME, REST, Z[A] - Z[B]]
    glm = sm.GLM(np.c_[WINS, 3 - WINS], design, sm.families.Binomial())
    glm = glm.fit(cov_type=cov_type, tol=1e-13)
    by_player = glm.t_test(np.c_[np.zeros((3, 2)), Z[:3] - Z[3]])
    expected = glm.get_prediction(np.r_[1, 2, Z[10] - Z[0]][None]).summary_frame()
    saved = pickle.loads(pickle.dumps(results))
    saved.remove_data()

    for own in results, pickle.loads(pickle.dumps(saved)):
        assert own.params.index.tolist() == [*range(10)]
        assert_allclose(own.params[:3], by_player.effect)
        assert_allclose(own.bse[:3], by_player.sd)
        assert_allclose(own.player_exog_bse, glm.bse[2:])
        assert_allclose([own.home_advantage_se, *own.exog_bse], glm.bse[:2])
        assert_allclose(
            own.t_test("reach + age = rest").sd, glm.t_test([0, -1, 1, 1]).sd[0]
        )
        all_equal = own.wald_test(np.eye(10))
        assert all_equal.df_denom == 2
        assert_allclose(
            all_equal.statistic, glm.wald_test(np.eye(4)[2:], scalar=True).statistic
        )
        assert_allclose(own.get_prediction(10, 0, 1, [2]).summary_frame(), expected)
        assert_allclose(own.predict(10, 0, 1, [2]), expected["mean"])
    assert "reach" in str(results.summary())
    assert_allclose(results.to_xarray()["player_exog_params"], glm.params[2:])


@pytest.mark.parametrize("extra", [{}, {"draws": 0.5, "ties": "davidson"}])
def test_a_dummy_for_each_player_gives_the_free_model(extra):
    dummies = pd.get_dummies(pd.Series(range(10)), drop_first=True)
    arguments = {**GAMES, **extra, "home": HOME, "pseudocount": 0.4}
    free = co.BradleyTerry(**arguments).fit(reference=0)
    results = co.BradleyTerry(**arguments, player_exog=dummies).fit(reference=0)

    assert_allclose(results.player_exog_params, free.params[1:])
    assert_allclose(results.player_exog_bse, free.bse[1:])
    for name in "strength_se", "aic", "tie_parameter_se", "df_resid":
        assert_allclose(getattr(results, name), getattr(free, name))


@pytest.mark.parametrize("solver", ["newton", "mm", "scipy"])
def test_teams_add_the_strengths_that_the_covariates_give(solver):
    def loss(coefficients):
        strength = np.exp(Z @ coefficients)
        logit = np.log((strength[A] + strength[C]) / (strength[B] + strength[D]))
        return -WINS @ log_expit(logit) - (3 - WINS) @ log_expit(-logit)

    model = co.BradleyTerry(
        np.c_[A, C], np.c_[B, D], WINS, 3 - WINS, player_exog=TRAITS
    )
    results = model.fit(solver, n_starts=2)
    assert results.status == co.Status.LOCAL
    assert_allclose(results.player_exog_params, minimize(loss, [0, 0]).x, atol=1e-5)


@pytest.mark.parametrize("solver", ["newton", "mm", "scipy", "cvxpy"])
def test_rankings_by_covariates(solver):
    rankings = draw_rankings(np.random.default_rng(1), ABILITY, [6] * 20)
    model = co.BradleyTerry.from_rankings(rankings, top=3, player_exog=TRAITS)
    results = model.fit(solver)
    params = Z @ results.player_exog_params.to_numpy()
    _, scores, information = by_definition(params, rankings, top=3)

    assert_allclose(scores.sum(axis=0) @ Z, 0, atol=1e-3)
    variance = np.linalg.inv(Z.T @ information @ Z).diagonal()
    assert_allclose(results.player_exog_bse**2, variance)


def test_the_units_and_origins_of_covariates_do_not_matter():
    plain = co.BradleyTerry(**GAMES, player_exog=TRAITS).fit()
    units = np.array([1e-30, 1e9])
    odd = ((TRAITS + np.array([0, 1e5])) * units)[::-1]
    results = co.BradleyTerry(**GAMES, player_exog=odd).fit()
    assert_allclose(results.player_exog_params * units, plain.player_exog_params)
    assert_allclose(results.player_exog_bse * units, plain.player_exog_bse)
    assert_allclose(results.get_prediction(10, 11).se, plain.get_prediction(10, 11).se)


def test_equal_covariates_give_equal_ratings_and_ranks():
    twins = pd.DataFrame(Z[np.arange(10) % 4] + 5)
    results = co.BradleyTerry(**GAMES, player_exog=twins).fit(reference=0)
    board = results.leaderboard()[["rating", "best_rank", "worst_rank"]]
    assert (board.groupby(board.index % 4).nunique() == 1).all(axis=None)
    assert not (results.pvalues[[0, 4, 8]] < 1).any()


@pytest.mark.filterwarnings("error")
def test_robust_errors_need_rows_for_each_covariate_and_not_for_each_player():
    traits = pd.DataFrame({"reach": np.sin(np.arange(400))})
    sides = np.arange(400).reshape(2, 200)
    model = co.BradleyTerry(*sides, WINS + 1, 4 - WINS, player_exog=traits)
    assert model.fit(cov_type="HC0").converged
    traits["rare"] = traits.index < 3
    model = co.BradleyTerry(*sides, WINS + 1, 4 - WINS, player_exog=traits)
    with pytest.warns(IdentificationWarning, match="involve 'rare', so"):
        model.fit(cov_type="HC0")


def test_an_outlying_player_who_loses_as_expected_changes_nothing():
    traits = pd.concat([TRAITS, pd.DataFrame([[-1e8, 1e8]], ["x"], TRAITS.columns)])
    games = [*A, 0], [*B, "x"], [*WINS, 1], [*3 - WINS, 0]
    results = co.BradleyTerry(*games, player_exog=traits).fit()
    plain = co.BradleyTerry(**GAMES, player_exog=TRAITS).fit()
    assert_allclose(results.player_exog_params, plain.player_exog_params, rtol=1e-6)
    assert_allclose(results.player_exog_bse, plain.player_exog_bse, rtol=1e-6)


def test_an_unbeaten_player_and_strangers_are_fine():
    height = pd.Series({"a": 2.0, "b": 1, "c": 3, "x": 5, "y": 1}, name="height")
    model = co.BradleyTerry([*"aax"], [*"bcy"], 1, 0, player_exog=height)
    assert model.fit().status == co.Status.OPTIMAL


@pytest.mark.parametrize(
    ("traits", "message"),
    [
        (TRAITS.assign(one=3.7), "'one' is the same for all who played"),
        (TRAITS.assign(new=TRAITS.index > 9), "'new' is the same for all who played"),
        (TRAITS.assign(born=2020 - Z[:, 1]), "'born' is confounded with 'age'"),
        (TRAITS[2:], "no row for 0, 1"),
        (TRAITS.rename(index=str), "no row for 0.*holds '0'"),
        (TRAITS.mask(TRAITS.eq(Z[4, 1])), "'age' is missing.*for 4"),
        (TRAITS.assign(club="x"), "'club' is missing or not a finite number.*dummies"),
        (pd.concat([TRAITS, TRAITS[:1]]), "several rows or columns for 0"),
        (Z, "must be indexed by player"),
    ],
)
def test_useless_covariates_are_named(traits, message):
    with pytest.raises(ValueError, match=message):
        co.BradleyTerry(**GAMES, player_exog=traits, pseudocount=1).fit()


def test_a_newcomer_needs_a_complete_row():
    traits = TRAITS.mask(TRAITS.eq(Z[11, 0]))
    results = co.BradleyTerry(**GAMES, player_exog=traits).fit()
    with pytest.raises(ValueError, match=r"row 1.*11 is unknown"):
        results.predict([10, 11], 0)


def test_what_the_fixtures_cannot_measure_is_named():
    with pytest.raises(
        ValueError, match="player covariate 'age' and the covariate 'gap'"
    ):
        co.BradleyTerry(
            **GAMES, exog={"gap": Z[A, 1] - Z[B, 1]}, player_exog=TRAITS
        ).fit()
    within = {name: column[A % 2 == B % 2] for name, column in GAMES.items()}
    within["player_exog"] = TRAITS.assign(league=0.3 * (TRAITS.index % 2))
    with pytest.raises(
        ValueError, match="cannot measure the player covariate 'league':"
    ):
        co.BradleyTerry(**within).fit()
    with pytest.warns(IdentificationWarning, match="'league'"):
        results = co.BradleyTerry(**within, pseudocount=1).fit()
    assert results.t_test("player[0] = player[2]").sd > 0
    with pytest.raises(ValueError, match="only the pseudocount"):
        results.t_test("player[0] = player[1]")


@pytest.mark.parametrize("kind", ["singles", "teams", "rankings"])
def test_a_covariate_that_separates_is_named(kind):
    traits = TRAITS.assign(star=TRAITS.index == 0)
    wins = np.where(A == 0, 3, np.where(B == 0, 0, WINS))

    def model(**more):
        if kind == "singles":
            return co.BradleyTerry(A, B, wins, 3 - wins, **more)
        if kind == "rankings":
            rankings = [sorted(row, key=bool) for row in np.c_[A, B, C]]
            return co.BradleyTerry.from_rankings(rankings, **more)
        won = np.where(C == 0, 3, np.where(D == 0, 0, wins))
        return co.BradleyTerry(np.c_[A, C], np.c_[B, D], won, 3 - won, **more)

    with pytest.raises(ValueError, match=r"no finite.*the player covariate 'star'[,:]"):
        model(player_exog=traits).fit(n_starts=2)
    assert model(player_exog=traits, pseudocount=0.5).fit(n_starts=2).converged
