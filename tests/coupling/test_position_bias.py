"""A position bias is the intercept of one logistic regression over all the queries."""

import itertools
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from saved_files import frame
from scipy.optimize import linprog
from scipy.special import expit, logit

import couplingopt as co

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def couple(table, **options):
    by, weight = (name if name in table else None for name in "qw")
    columns = {"a": "a", "b": "b", "probability": "r", "by": by, "weight": weight}
    return co.couple_comparisons(table, **columns, **options)


def rows(text, r):
    """Make a table of pairs such as "xy yx"."""
    return pd.DataFrame(map(tuple, text.split()), columns=[*"ab"]).assign(r=r)


def judged(seed, n_queries=4, bias=1.2, noise=0.5):
    """Make linked queries of several sizes, with labels of their own."""
    rng, table = np.random.default_rng(seed), []
    for q in range(n_queries):
        merit = rng.normal(size=rng.integers(2, 7))
        pairs = [(1, 0), *itertools.pairwise(range(len(merit)))]
        pairs += [rng.choice(len(merit), 2, replace=False) for _ in range(6)]
        for a, b in pairs:
            r = expit(merit[a] - merit[b] + bias + noise * rng.normal())
            table.append((q, f"{q}.{a}", f"{q}.{b}", r, rng.uniform(0.5, 3)))
    return pd.DataFrame(table, columns=[*"qabrw"]).sample(frac=1, random_state=seed)


def design(table):
    labels = np.unique([table.a, table.b])
    a, b = (table[side].to_numpy()[:, None] == labels for side in "ab")
    return a * 1.0 - b, labels


def log_p(result, labels):
    found = (result[name].values.ravel() for name in ("log_probability", "label"))
    return pd.Series(*found)[labels].to_numpy()


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from([True, -0.7]))
def test_the_fit_is_that_of_a_glm(seed, bias):
    table = judged(seed)
    result, (X, labels) = couple(table, position_bias=bias), design(table)
    free = X[:, ~np.char.endswith(labels.astype(str), ".0")]
    model = {"exog": np.c_[free, np.ones(len(X))]}
    if bias is not True:
        model = {"exog": free, "offset": np.full(len(X), bias)}
    glm = sm.GLM(table.r, family=sm.families.Binomial(), var_weights=table.w, **model)
    peer = glm.fit(tol=1e-13)
    ours = expit(X @ log_p(result, labels) + result.position_bias.item())
    assert_allclose(ours, peer.fittedvalues, atol=1e-9)
    assert_allclose(result.loss.sum(), peer.deviance / 2, rtol=1e-10)
    assert_allclose(result.probability.sum("slot"), 1)
    assert (result.status == co.Status.OPTIMAL).all()
    assert result.gap.max() < 1e-12


@pytest.mark.parametrize("by_label", [False, True])
def test_hard_verdicts_with_a_pseudocount_against_cvxpy(by_label):
    table = judged(0, 3)
    table["r"] = 1.0 * (np.random.default_rng(0).random(len(table)) < table.r)
    X, labels = design(table)
    prior = np.linspace(0.1, 1, len(labels)) if by_label else np.full(len(labels), 0.3)
    counts = dict(zip(labels, prior, strict=True)) if by_label else 0.3
    result = couple(table, position_bias=True, rule=co.AlphaDivergence(-1, counts))
    theta, h = cp.Variable(len(labels)), cp.Variable()
    loss = table.w.to_numpy() @ cp.logistic(
        cp.multiply(1 - 2 * table.r.to_numpy(), X @ theta + h)
    )
    for own in (np.char.startswith(labels.astype(str), str(q)) for q in range(3)):
        loss += prior[own].sum() * cp.log_sum_exp(theta[own]) - prior[own] @ theta[own]
    least = cp.Problem(cp.Minimize(loss)).solve(solver="CLARABEL")
    assert_allclose(result.loss.sum(), least, rtol=1e-7)
    assert_allclose(result.position_bias, h.value, atol=1e-3)
    assert_allclose(X @ log_p(result, labels), X @ theta.value, atol=1e-3)


def test_the_true_bias_is_recovered_from_votes():
    table = judged(1, 300, bias=0.8, noise=0).drop(columns="w")
    table["r"] = np.random.default_rng(1).binomial(100, table.r) / 100
    assert abs(couple(table, position_bias=True).position_bias - 0.8) < 0.02


@pytest.mark.parametrize("shift", [0, 40])
@pytest.mark.parametrize("rule", ["kl", "quadratic", "hellinger", "markov", "pkpd"])
def test_both_orders_of_one_pair(rule, shift):
    table = rows("xy yx", [5 + shift, 3 + shift])
    result = couple(table, logits=True, position_bias=True, rule=rule)
    assert_allclose(result.position_bias, 4 + shift)
    assert_allclose(result.probability, [expit([1, -1])])


def test_the_weaker_always_shown_first(tmp_path):
    table = pd.DataFrame(itertools.combinations(range(15), 2), columns=[*"ab"])
    table["r"] = expit(0.2 * (table.a - table.b) + 6)
    plain, fair = couple(table), couple(table, position_bias=True)
    assert_array_equal(plain.label[0], range(15))
    assert_array_equal(fair.label[0], range(14, -1, -1))
    assert_allclose(fair.position_bias, 6)
    assert set(fair.variables) - set(plain.variables) == {"position_bias"}
    fair.to_netcdf(tmp_path / "fair.nc", engine="scipy")
    assert xr.load_dataset(tmp_path / "fair.nc").position_bias == fair.position_bias


def test_a_fixed_bias():
    table = judged(2)
    fitted = couple(table, position_bias=True)
    again = couple(table, position_bias=fitted.position_bias)
    assert_allclose(again.probability, fitted.probability, atol=1e-9)
    zero = couple(table, position_bias=0)
    assert zero.position_bias == 0
    assert_allclose(zero.probability, couple(table).probability, atol=1e-9)
    assert couple(table, position_bias=1).position_bias == 1  # which is not True
    assert couple(table[:0], position_bias=1).probability.shape == (0, 0)


def test_other_rules_couple_the_log_odds_less_the_bias():
    table = judged(3)
    h = couple(table, position_bias=True).position_bias.item()
    result = couple(table, position_bias=True, rule="quadratic")
    shifted = couple(table.assign(r=logit(table.r) - h), logits=True, rule="quadratic")
    assert result.position_bias == h
    assert_allclose(result.probability, shifted.probability, atol=1e-12)
    with pytest.warns(UserWarning, match="0 or 1 as it is, in 1 of 2 rows"):
        couple(rows("xy yx", [1, 0.6]), position_bias=1, rule="vote")


def test_rows_that_abstain_and_queries_that_fall_apart():
    table = rows("st ts uv tu xy xy", [*expit([5, 3, 0]), np.nan, expit(4.5), 0.1])
    table = table.assign(q=[0] * 4 + [1] * 2, w=[1] * 5 + [0])
    result = couple(table, position_bias=True)
    assert_array_equal(result.status, [co.Status.UNIDENTIFIED, co.Status.OPTIMAL])
    assert np.isnan(result.probability[0]).all()
    assert_allclose(result.position_bias, 4)
    assert_allclose(result.probability[1, :2], expit([0.5, -0.5]))


@pytest.mark.parametrize("scale", [1e-300, 1e150])
def test_the_scale_of_the_weights_is_immaterial(scale):
    table = judged(4)
    scaled = couple(table.assign(w=scale * table.w), position_bias=True)
    assert_allclose(scaled.probability, couple(table, position_bias=True).probability)


def test_unbeaten_labels_keep_their_order():
    ordered = pd.DataFrame(itertools.combinations(range(30), 2), columns=[*"ab"])
    pair = pd.DataFrame({"a": [0, 1], "b": [1, 0], "r": expit([5, 3]), "q": 1})
    result = couple(pd.concat([ordered.assign(r=0, q=0), pair]), position_bias=True)
    assert_array_equal(result.label[0], range(29, -1, -1))
    assert_allclose(result.position_bias, 4)
    assert result.converged.all()


@pytest.mark.parametrize("bias", [True, 3])
def test_a_fit_that_stops_short_claims_nothing(bias):
    with pytest.warns(co.ConvergenceWarning):
        early = couple(judged(5), position_bias=bias, max_iter=1)
    assert (early.status == co.Status.MAX_ITER).all()
    excess = early.loss.sum() - couple(judged(5), position_bias=bias).loss.sum()
    assert 0 < excess <= early.gap.sum()


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.permutations("wxyz"), st.sampled_from([0, 1, 0, 1, 0.3, np.nan])),
        min_size=2,
        max_size=9,
    ),
    st.sampled_from([0, 0.5]),
)
def test_just_the_tables_without_an_estimate_are_refused(drawn, pseudocount):
    table = pd.DataFrame([(*order[:2], r) for order, r in drawn], columns=[*"abr"])
    X = design(table)[0][table.r.notna()]
    r, free = table.r.dropna().to_numpy(), [(None, None)] * X.shape[1]

    def has_direction(first_won, second_won, sign, bounds):
        A = np.r_[-X[first_won], X[second_won], [[0] * X.shape[1]]]
        b = np.r_[[sign] * first_won.sum(), [-sign] * second_won.sum(), 0]
        return linprog(np.zeros(X.shape[1]), A, b, bounds=bounds).success

    options = {"position_bias": True, "rule": co.AlphaDivergence(-1, pseudocount)}
    bounds = (0, 0) if pseudocount else free
    if has_direction(r >= 0, r >= 0, 1, free):
        with pytest.raises(ValueError, match="cannot tell a position bias from"):
            couple(table, **options)
    elif any(has_direction(r > 0, r < 1, sign, bounds) for sign in (1, -1)):
        with pytest.raises(ValueError, match="no finite estimate"):
            couple(table, **options)
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", co.IdentificationWarning)
            assert abs(couple(table, **options).position_bias) < 10


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (rows("wx xy yz", 0.7), {}, "cannot tell.*position_bias=0.5"),
        (rows("wy wz xy xz", [0.6, 0.7, 0.8, 0.3]), {"rule": "vote"}, "cannot tell"),
        (rows("xy yx", 1), {}, "no finite.*for the first"),
        (rows("xy yx", -np.inf), {"logits": True}, "no finite.*for the second"),
        (rows("xy yx", 0.7), {"solver": "mm"}, "solver='mm' cannot fit"),
        *(
            (rows("xy yx", 0.7), {"position_bias": wrong}, "must be log-odds")
            for wrong in ("yes", None, np.nan, 1e3, [1.0])
        ),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(ValueError, match=message):
        couple(table, **{"position_bias": True} | options)


BOTH_ORDERS = " ".join(map("".join, itertools.permutations("vwxyz", 2)))


@pytest.mark.parametrize(
    "table",
    [
        rows(BOTH_ORDERS, 1),
        rows(BOTH_ORDERS, [0.9] * 19 + [0.4]),
        rows("xy yx xz zx yz zy", 0.8),
        rows("xy xy yx " * 6, [0.9] * 17 + [0.2]),
    ],
)
def test_a_judge_that_favours_the_first_gets_a_warning(table):
    with pytest.warns(UserWarning, match="position_bias=True") as caught:
        couple(table)
    assert caught[0].filename == __file__
    couple(table, position_bias=0)


@pytest.mark.parametrize("n_games", [10, 40, 100, 1000])
def test_a_list_of_winners_and_a_fair_judge_get_none(n_games):
    rng = np.random.default_rng(n_games)
    pairs = [rng.choice(8, 2, replace=False) for _ in range(n_games)]
    winners = pd.DataFrame(pairs, columns=[*"ab"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        couple(winners.assign(r=1))
        couple(winners.assign(r=rng.uniform(0.5, 1, n_games)))
        couple(judged(n_games, bias=0))
    assert not caught


def test_the_command(run):
    text = "a,b,logit\nx,y,5\ny,x,3\n"
    status, out, err = run("couple v.csv --logits --position-bias", v=text)
    assert (status, "The position bias is 4, in log-odds" in err) == (0, True)
    assert_allclose(frame(out)[["probability", "position_bias"]].iloc[0], [expit(1), 4])
    assert "position_bias" not in run("couple v.csv --logits")[1]
    run("couple v.csv --logits --position-bias -0.5 -o v.nc")
    assert xr.load_dataset("v.nc").position_bias == -0.5
    biased = rows(BOTH_ORDERS, 0.9).to_csv(index=False)
    assert "Pass --position-bias to" in run("couple v.csv", v=biased)[2]
    for command, text, message in [
        ("v.csv --position-bias", "a,b,p\nx,y,0.7", "as in --position-bias 0.5"),
        ("v.csv --position-bias 0", "x/y\n0.7", "needs a row for each comparison"),
    ]:
        status, _, err = run(f"couple {command}", v=text)
        assert (status, message in err) == (2, True), err
    assert run("couple --position-bias v.csv", v=biased)[0] == 0
