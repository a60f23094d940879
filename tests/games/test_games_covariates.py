"""Covariates and Davidson's ties: the estimates, and the data that have none."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from arena_cases import battles, davidson_chances, davidson_terms, estimates, fit, glm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog, minimize
from scipy.special import xlogy
from statsmodels.tools.numdiff import approx_fprime

import couplingopt as co

SOLVERS = ["newton", "mm", "cvxpy", "scipy"]


def with_exog(columns, **more):
    return columns | {"exog": columns["exog"].assign(**more)}


@pytest.mark.parametrize("solver", SOLVERS)
def test_covariates_equal_a_binomial_glm(solver):
    columns = battles(0, 80, nu=0.5, n_games=4)
    results, peer = fit(columns, solver), glm(columns)
    assert results.status == co.Status.OPTIMAL
    assert_allclose(estimates(results), [peer.params, peer.bse], atol=1e-5)
    assert_allclose(results.fittedvalues, peer.fittedvalues, atol=1e-5)
    assert_allclose(results.deviance, peer.deviance)
    assert results.df_resid == peer.df_resid
    assert list(results.exog_params.index) == ["length", "bold"]
    assert np.isnan(results.tie_parameter)


@pytest.mark.parametrize("pseudocount", [0, 0.7])
@pytest.mark.parametrize("team", [1, 2])
def test_ties_equal_a_direct_maximisation(team, pseudocount):
    columns = battles(1, 60, 5, nu=0.8, n_games=12, team=team)

    def loss(free):
        return -davidson_terms(columns, free, pseudocount).sum()

    free = minimize(loss, np.zeros(8), jac="3-point", tol=1e-8).x
    for solver in SOLVERS:
        if (solver, team) != ("cvxpy", 2):
            results = fit(columns, solver, "davidson", pseudocount)
            assert results.status == (
                co.Status.LOCAL if team > 1 else co.Status.OPTIMAL
            )
            assert_allclose(estimates(results)[0], free, atol=2e-5)

    chances = davidson_chances(columns, free)
    fixtures = {key: columns[key] for key in ("side_a", "side_b", "home", "exog")}
    outcomes = results.predict_outcomes(**fixtures)
    assert_allclose(outcomes[["a", "draw", "b"]], chances, atol=1e-5)
    assert_allclose(results.predict(**fixtures), outcomes.a + outcomes.draw / 2)
    assert_allclose(results.fittedvalues, results.predict(**fixtures))
    counts = np.c_[columns["wins_a"], columns["draws"], columns["wins_b"]]
    expected = 2 * xlogy(counts, counts / 12 / chances).sum()
    assert_allclose(results.deviance, expected, rtol=1e-6)
    if not pseudocount:
        slopes = approx_fprime(
            free, lambda x: davidson_chances(columns, x).ravel(), centered=True
        )
        fisher = 12 * slopes.T @ (slopes / chances.reshape(-1, 1))
        errors = np.sqrt(np.diag(np.linalg.inv(fisher)))
        assert_allclose(estimates(results)[1], errors, rtol=1e-4)


@pytest.mark.parametrize("pseudocount", [0, 2])
def test_the_gap_of_an_early_davidson_fit_holds(pseudocount):
    def objective(results):
        return results.llf + pseudocount * np.log(results.strength).sum()

    columns = battles(2, nu=0.6)
    with pytest.warns(co.ConvergenceWarning):
        early = fit(columns, "newton", "davidson", pseudocount, max_iter=2)
    best = fit(columns, "newton", "davidson", pseudocount)
    shortfall = objective(best) - objective(early)
    assert 0 < shortfall <= early.gap < 3 * shortfall


def test_a_large_sparse_league_meets_the_likelihood_equations():
    columns = battles(0, 6000, 450, nu=0.7, n_games=3)
    results = fit(columns, ties="davidson")
    surprise = columns["wins_a"] + columns["draws"] / 2 - 3 * results.fittedvalues
    a, b, exog = columns["side_a"], columns["side_b"], columns["exog"]
    drawn = results.predict_outcomes(a, b, columns["home"], exog)["draw"]
    assert_allclose(np.bincount(a, surprise), np.bincount(b, surprise), atol=1e-8)
    assert_allclose(surprise @ exog, 0, atol=1e-8)
    assert_allclose(3 * drawn.sum(), columns["draws"].sum())


def test_without_draws_nu_is_zero():
    columns = battles(0)
    results = fit(columns, ties="davidson", cov_type="HC0")
    assert results.tie_parameter == 0
    assert np.isnan(results.tie_parameter_se)
    assert_allclose(estimates(results), estimates(fit(columns, cov_type="HC0")))
    assert not results.predict_outcomes(0, [1, 2])["draw"].any()
    with pytest.raises(ValueError, match="ties='davidson'"):
        fit(columns).predict_outcomes(0, 1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_scale_of_a_covariate_changes_only_its_coefficient(solver):
    columns, scale = battles(0, 80, nu=0.5, n_games=4), np.array([1e-200, 3e180])
    plain = fit(columns, ties="davidson", cov_type="HC0")
    columns["exog"] *= scale
    scaled = estimates(fit(columns, solver, "davidson", cov_type="HC0"))
    scaled[:, 6:8] *= scale
    assert_allclose(scaled, estimates(plain), atol=1e-5)


def test_a_timestamp_beside_a_constant():
    columns = with_exog(battles(0), first=1.0)
    plain = fit(columns)
    shifted = fit(with_exog(columns, length=1.7e9 + columns["exog"]["length"]))
    assert_allclose(shifted.params, plain.params, atol=1e-5)
    assert_allclose(shifted.exog_params[:2], plain.exog_params[:2], atol=1e-5)
    assert_allclose(shifted.exog_bse[:2], plain.exog_bse[:2], rtol=1e-5)


@pytest.mark.parametrize("ties", ["half", "davidson"])
@pytest.mark.parametrize("size", [1e4, 1e9, 1e15])
def test_an_outlier_that_agrees_with_its_result_changes_nothing(size, ties):
    columns = battles(0, nu=0.5)
    row = columns["wins_a"].argmax()
    columns["exog"].loc[row, "length"] = size
    without = columns | {"wins_a": columns["wins_a"] * (np.arange(400) != row)}
    assert_allclose(
        estimates(fit(columns, ties=ties)),
        estimates(fit(without, ties=ties)),
        atol=1e-7,
    )


@pytest.mark.parametrize("team", [1, 2])
@pytest.mark.parametrize("pseudocount", [0, 1])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda c: 0.0, "'new' is zero in every game"),
        (lambda c: 1e9 * c["home"], "'new' is confounded with the home advantage:"),
        (lambda c: c["exog"].bold / 3e7, "'new' is confounded with .* 'bold':"),
        (lambda c: c["exog"].sum(axis=1).astype("f4"), "with .* 'length', 'bold':"),
        (lambda c: c["wins_a"] - 0.5, "covariate 'new', .*separate"),
        (lambda c: 1e-9 * c["wins_b"] * (c["exog"].bold > 0.95), "'new', .*separate"),
        (lambda c: c["wins_a"] + 7 * c["exog"].bold, "'bold', 'new', .*separate"),
    ],
)
def test_a_covariate_without_an_estimate_is_named(make, message, pseudocount, team):
    columns = battles(0, team=team)
    with pytest.raises(ValueError, match=message):
        fit(with_exog(columns, new=make(columns)), pseudocount=pseudocount)


@pytest.mark.parametrize("n_players", [6, 450])
def test_a_trait_of_the_players_is_confounded_with_strength(n_players):
    columns = battles(0, 10 * n_players, n_players, nu=1, n_games=6)
    size = 1e9 * np.random.default_rng(0).random(n_players)
    columns = with_exog(columns, size=size[columns["side_a"]] - size[columns["side_b"]])
    message = "strengths are confounded with the covariate 'size':"
    with pytest.raises(ValueError, match=message):
        fit(columns)
    with pytest.warns(co.IdentificationWarning, match=message):
        results = fit(columns, pseudocount=1)
    assert_allclose(results.t_test("length").effect, results.exog_params["length"])
    with pytest.raises(ValueError, match="only the pseudocount decides"):
        results.t_test("size")


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_covariate_that_separates_with_the_strengths(solver):
    rows = ["a", "a", "a", "b"], ["b", "b", "b", "c"], [1, 1, 0, 2], [0, 1, 1, 2]
    exog = {"rest": [3, 2, 1, 0], "noise": [0, 0, 0, 0.0]}
    with pytest.raises(ValueError, match="'rest', which, with the strengths, can sep"):
        co.BradleyTerry(*rows, exog={"rest": exog["rest"]}).fit(solver)
    assert (
        co.BradleyTerry(*rows, exog=exog["rest"], pseudocount=1).fit(solver).converged
    )


def test_with_teams_a_covariate_that_separates_with_the_strengths():
    sides = [("a", "c")] * 3 + ["a", "c"], ["b", "b", "b", "c", "a"]
    rows = *sides, [1, 1, 0, 2, 1], [0, 1, 1, 2, 1]
    with pytest.raises(ValueError, match=r"no finite estimate.*covariate 'rest'"):
        co.BradleyTerry(*rows, exog={"rest": [3, 2, 1, 0, 0]}).fit(n_starts=2)


def test_with_teams_a_slow_escape_to_infinity_is_named():
    columns = battles(213, 12, 5, nu=1.0, team=2, n_games=1)
    with pytest.raises(ValueError, match="no finite estimate"):
        co.BradleyTerry(**columns, ties="davidson").fit(n_starts=1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (("a", "b", 1, 0, 1), "tie parameter, which, with the strengths"),
        (("a", "b", 0, 0, 3), "every game was a draw"),
        (([("a", "b"), "a", "b"], "c", 0, 0, 2), "every game was a draw"),
        (([("a", "b"), "a", "b"], "c", 1, 0, 1), "no finite estimate.*tie parameter"),
    ],
)
def test_a_tie_parameter_without_an_estimate_is_named(rows, message):
    with pytest.raises(ValueError, match=message):
        co.BradleyTerry(*rows[:4], draws=rows[4], ties="davidson").fit(n_starts=2)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.booleans())
def test_a_fit_is_refused_exactly_when_some_move_harms_no_result(seed, is_davidson):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(5, 14)
    a, b = rng.random((n_rows, 3)).argsort(axis=1)[:, :2].T
    exog, result = rng.integers(-2, 3, (n_rows, 2)), rng.integers(3, size=n_rows)
    eye = np.eye(3)[:, np.unique([a, b])[1:]]
    logit = np.c_[eye[a] - eye[b], exog]
    gradients = np.stack([logit / 2, 0 * logit, -logit / 2], axis=1)
    if is_davidson and (result == 1).any():
        gradients = np.dstack([gradients, np.tile([0, 1, 0], (n_rows, 1))])
    gains = gradients[np.arange(n_rows), result][:, None] - gradients
    gains = gains.reshape(-1, gains.shape[-1])
    escape = linprog(-gains.sum(axis=0), -gains, 0 * gains[:, 0], bounds=(-1, 1))
    exists = escape.fun > -1e-9 and np.linalg.matrix_rank(gains) == gains.shape[1]

    ties = "davidson" if is_davidson else "half"
    model = co.BradleyTerry(
        a, b, result == 0, result == 2, draws=result == 1, exog=exog, ties=ties
    )
    if exists:
        assert model.fit().status == co.Status.OPTIMAL
    else:
        with pytest.raises(ValueError, match=r"no finite|never met|confounded|is zero"):
            model.fit()


def as_dask(frame):
    import dask.dataframe as dd

    return dd.from_pandas(frame, npartitions=2)


@pytest.mark.parametrize(
    "form",
    [
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        dict,
        as_dask,
        xr.DataArray,
        pd.DataFrame.to_xarray,
        lambda frame: frame.to_records(index=False),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.convert_dtypes(),
    ],
)
def test_covariates_of_any_kind_are_matched_by_name(form):
    columns = battles(0, 60, 3)
    expected, exog = fit(columns), columns["exog"]
    columns["side_a"] = pd.Series(columns["side_a"])
    results = fit(columns | {"exog": form(exog)})
    pd.testing.assert_series_equal(results.exog_params, expected.exog_params)
    sides = [columns[key] for key in ("side_a", "side_b", "home")]
    predicted = results.predict(*sides, form(exog[["bold", "length"]]))
    assert_allclose(predicted, expected.fittedvalues)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, np.ndarray.tolist])
def test_unnamed_covariates(form):
    columns = battles(0, 60, 3)
    results = fit(columns | {"exog": form(columns["exog"].to_numpy())})
    assert list(results.exog_params.index) == ["x1", "x2"]
    assert_allclose(results.exog_params, fit(columns).exog_params)


def test_one_row_of_covariates_serves_every_fixture():
    results = fit(battles(0))
    logit = results.params[1] + results.exog_params @ [2, 3]
    for row in [2, 3], {"bold": 3, "length": 2}, pd.Series({"bold": 3, "length": 2}):
        assert_allclose(results.predict([1, 1], 0, exog=row), 1 / (1 + np.exp(-logit)))
    assert results.predict(1, 0) == results.predict(1, 0, exog=[[0, 0]])
    for bad, message in ({"bold": 1}, "lacks 'length'"), ([[1, 2, 3]], "it has 3"):
        with pytest.raises(ValueError, match=message):
            results.predict(1, 0, exog=bad)
    with pytest.raises(ValueError, match="No covariates"):
        co.BradleyTerry("a", "b", 2, 1).fit().predict("a", "b", exog=1)


@pytest.mark.parametrize(
    ("exog", "message"),
    [
        ({"u": [1, None]}, "row 1 .*exog 'u' is missing"),
        ([[1, 2], [3, np.inf]], "row 1 .*exog 'x2' is infinite"),
        (np.ma.array([[1], [2]], mask=[[0], [1]]), "row 1 .*missing"),
        (pd.Series(["1", "long"], name="u"), r"row 1 .*not a number \(long\)"),
        (pd.Series(pd.to_datetime(["2020", "2021"])), "row 0 .*not a number"),
        (pd.Series([None, 2], index=[1, 0]), "row 1 .*exog 'x1' is missing"),
        (xr.DataArray([[np.inf], [2]], [[1, 0], ["u"]]), "row 1 .*'u' is infinite"),
        (pd.DataFrame(np.eye(2), columns=["u", "u"]), "several columns named 'u'"),
        ([1, 2, 3], "each of the 2 rows"),
        ([[1, 2], [3]], "equally long"),
        (np.ones((2, 2, 2)), "shape"),
    ],
)
def test_bad_covariates(exog, message):
    with pytest.raises(ValueError, match=message):
        co.BradleyTerry(pd.Series(["a", "b"]), ["b", "a"], 1, 1, exog=exog)
