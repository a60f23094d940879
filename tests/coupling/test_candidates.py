"""Candidates give the answer of the code without the other labels."""

import itertools
import pickle
import warnings

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from coupling_cases import CODES, DEFINED, noisy_logits, noisy_predictions, rule_named
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

import couplingopt as co

pytestmark = pytest.mark.filterwarnings("ignore::couplingopt.IdentificationWarning")

OVO = co.Code.one_vs_one([*"abcd"])
MORE_CODES = CODES | {
    "flipped_ovo": co.Code(OVO.matrix[::-1] * np.array([[1], [-1], [1]] * 2)),
    "both_orders": co.Code(np.vstack([OVO.matrix, -OVO.matrix[:4]])),
    "flipped_ovr": co.Code(CODES["ovr"].matrix[[2, 0, 3, 1]] * [[1], [-1], [-1], [1]]),
}
RULES = "kl", "quadratic", "kl_prior", "kl_mass", "vote", "markov", "log_odds", "pkpd"
CASES = [(rule, code) for rule, code in DEFINED if rule in (*RULES, "normalize")]
CASES = [
    case for case in CASES if case[0] not in ("kl", "kl_prior") or case[1] != "sparse"
]
CASES += [
    ("hellinger", "ovo"),
    ("reverse_kl", "ovr"),
    ("pkpd", "flipped_ovo"),
    ("kl", "both_orders"),
    ("quadratic", "both_orders"),
    ("kl", "flipped_ovr"),
]


def every_pattern(n_labels):
    return np.array(list(itertools.product([False, True], repeat=n_labels))[1:])


def without(code, mask):
    """Return the rows that keep both sides, and their code."""
    matrix = code.matrix[:, mask]
    rows = (matrix > 0).any(axis=1) & (matrix < 0).any(axis=1)
    labels = list(itertools.compress(code.labels, mask))
    return rows, co.Code(matrix[rows], labels) if rows.any() else None


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_each_pattern_is_solved_on_the_code_without_the_rest(name, kind):
    code, rule = MORE_CODES[kind], rule_named(name)
    masks = every_pattern(code.n_labels)[:: 3 if code.n_labels > 4 else 1]
    r = noisy_predictions(code, len(masks))
    weights = None if name in ("pkpd", "normalize") else 1 + r[::-1]
    problem = co.CouplingProblem(r, code, rule=rule, weights=weights, candidates=masks)
    result = problem.solve()
    p, status = result.probability.values, result.status.values
    assert (p[~masks] == 0).all()
    assert_allclose(problem.loss(result), result.loss, atol=1e-12)
    for row, mask in enumerate(masks):
        kept, own = without(code, mask)
        if mask.sum() == 1 or (own is None and name == "kl_prior"):
            assert_allclose(p[row], mask / mask.sum(), atol=1e-12)
            assert result.converged[row]
        elif own is None or (
            name != "kl_prior" and name != "vote" and own._structure.confounded
        ):
            assert status[row] == co.Status.UNIDENTIFIED
            assert np.isnan(p[row, mask]).all()
        elif name != "vote" or status[row] != co.Status.UNIDENTIFIED:
            w = None if weights is None else weights[row, kept]
            wanted = co.couple(r[row, kept], own, rule=rule, weights=w)
            assert_allclose(p[row, mask], wanted.probability, atol=1e-9)
            assert_allclose(result.loss[row], wanted.loss, atol=1e-11)
            assert status[row] == wanted.status


def test_many_candidates_of_a_dense_code():
    code = co.Code.random_dense(11, random_state=0)
    masks = np.random.default_rng(0).permutation(11) < np.array([[7], [8], [9], [10]])
    r = noisy_predictions(code, 4)
    p = co.couple(r, code, rule="quadratic", candidates=masks).probability.values
    for row, mask in enumerate(masks):
        kept, own = without(code, mask)
        wanted = co.couple(r[row, kept], own, rule="quadratic").probability
        assert_allclose(p[row, mask], wanted, atol=1e-9)


def test_a_label_that_only_the_pseudocount_decides():
    r, rule = [0.8, 0.7, np.nan, 0.6, np.nan, np.nan], co.AlphaDivergence(-1, 1e-4)
    with pytest.warns(
        co.IdentificationWarning, match="1 of 2.*sample 1.*'d'"
    ) as caught:
        co.couple([[0.5] * 6, r], OVO, rule=rule)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(co.IdentificationWarning, match="'d'"):
        co.couple(r, OVO, rule=rule, candidates=[False, True, True, True])
    with pytest.warns(co.IdentificationWarning, match="position sample 1.*'d'"):
        co.couple(da.from_array(np.array([[0.5] * 6, r]), 1), OVO, rule=rule).compute()
    with warnings.catch_warnings(action="error"):
        result = co.couple(r, OVO, rule=rule, candidates=[True, True, True, False])
        co.couple([0.8, np.nan, 0.1], "ovr", rule=rule)
    assert_allclose(result.probability, [0.600, 0.215, 0.186, 0], atol=6e-4)


def test_only_the_candidates_need_to_be_linked():
    code, masks = (
        co.Code.from_names(["a/b", "c/d"]),
        [[1, 1, 0, 0], [0, 0, 1, 1], [1] * 4],
    )
    problem = co.CouplingProblem([[0.3, 0.6]] * 3, code, candidates=masks)
    result = problem.solve()
    assert_allclose(result.probability[:2], [[0.3, 0.7, 0, 0], [0, 0, 0.6, 0.4]])
    assert_array_equal(problem.verify(result).verified, [True, True, False])


MASKS = np.array([[1, 1, 0, 1], [0, 1, 1, 1], [0, 0, 1, 0], [1, 1, 1, 1]], dtype=bool)


@pytest.mark.parametrize(
    ("rule", "kind"),
    [
        ("kl", "flipped_ovo"),
        ("quadratic", "exhaustive"),
        ("hellinger", "ovo"),
        ("vote", "ovr"),
    ],
)
def test_verify_and_loss_see_the_candidates(rule, kind):
    code = MORE_CODES[kind]
    r = noisy_predictions(code, 4)
    problem = co.CouplingProblem(r, code, rule=rule, candidates=MASKS)
    check = problem.verify(problem.solve())
    assert check.verified.all()
    assert (check.reference_probability.values[~MASKS] == 0).all()
    unrestricted = co.couple(r, code, rule=rule)
    assert_array_equal(problem.verify(unrestricted).verified, MASKS.all(axis=1))
    if rule != "vote":
        assert_array_equal(np.isinf(problem.loss(unrestricted)), ~MASKS.all(axis=1))


@pytest.mark.parametrize("rule", ["kl", "quadratic"])
def test_the_cvxpy_problem_has_every_label(rule):
    problem = co.CouplingProblem(
        noisy_predictions(OVO, 4), OVO, rule=rule, candidates=MASKS
    )
    result = problem.solve()
    for row in range(4):
        stated = problem.to_cvxpy(row)
        assert_allclose(stated.solve(cp.CLARABEL), result.loss[row], atol=1e-6)
        if rule == "kl":
            p = softmax(stated.var_dict["log_strength"].value)
        else:
            p = stated.var_dict["probability"].value
        assert_allclose(p, result.probability[row], atol=1e-3)


@pytest.mark.parametrize("kind", ["flipped_ovo", "ovr", "exhaustive"])
def test_chunks_pickles_and_companions_change_nothing(kind, numpy_backend):
    code = MORE_CODES[kind]
    r = noisy_predictions(code, 4).reshape(2, 2, -1)
    masks = MASKS.reshape(2, 2, 4).copy()
    problem = co.CouplingProblem(r, code, candidates=masks)
    lazy = co.couple(r, code, candidates=da.from_array(masks.copy(), 1))
    alone = co.couple(r[0, 1], code, candidates=masks[0, 1])
    masks[:] = True
    result = problem.solve()
    assert lazy.probability.chunks
    xr.testing.assert_identical(lazy.compute(), result)
    xr.testing.assert_identical(pickle.loads(pickle.dumps(problem)).solve(), result)
    assert_array_equal(alone.probability, result.probability[0, 1])


def test_starts_and_histories():
    problem = co.CouplingProblem(noisy_predictions(OVO, 4), OVO, candidates=MASKS)
    result = problem.solve("mm", history=True)
    assert_allclose(
        result.loss_history.min("iteration"), problem.solve().loss, atol=1e-11
    )
    assert problem.solve("mm", start=result).n_iter.max() <= 1 < result.n_iter.max()


def test_candidates_are_matched_by_name():
    r = pd.DataFrame(noisy_predictions(OVO, 4), [*"wxyz"], OVO.names)
    wanted = co.couple(r, OVO, candidates=MASKS).probability
    frame = pd.DataFrame(MASKS, r.index, OVO.labels).iloc[::-1, ::-1]
    cube = xr.DataArray(frame, dims=("sample", "label")).T
    for masks in (frame, frame.astype("boolean"), cube, sparse.csr_array(MASKS)):
        result = co.couple(r.iloc[:, ::-1], OVO, candidates=masks)
        assert_allclose(result.probability, wanted, atol=1e-13)
    shared = co.couple(r, OVO, candidates=frame.loc["w"].to_dict())
    assert_allclose(shared.probability[0], wanted[0], atol=1e-13)


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ([[1, 1, 1, 1], [0, 0, 0, 0]], "at sample 1 are all False"),
        ([0, 1, 2, 3], "hold 2 for the label 'c'"),
        ([1, 1, np.nan, 1], "hold nan"),
        (["a", "b"], "not the labels themselves"),
        ([True] * 6, "6 columns for 4 labels"),
        (np.ones((3, 4)), "one row for all"),
        (pd.Series(True, [*"abcx"]), "has the labels"),
    ],
)
def test_bad_candidates_are_explained(candidates, message):
    for state in (co.couple, co.CouplingProblem):
        with pytest.raises(ValueError, match=message):
            state(np.full((2, 6), 0.5), OVO, candidates=candidates)


@pytest.mark.parametrize(
    ("rule", "kind"),
    [
        ("kl", "flipped_ovo"),
        ("log_odds", "both_orders"),
        ("quadratic", "some_pairs"),
        ("reverse_kl", "flipped_ovr"),
        ("kl_prior", "exhaustive"),
    ],
)
def test_gradients_match_finite_differences(rule, kind):
    code, y = MORE_CODES[kind], [1, 3, 2, 0]
    masks = MASKS | (np.arange(4) == 2) if kind == "some_pairs" else MASKS
    z, options = noisy_logits(code, 4), {"rule": rule_named(rule), "logits": True}
    problem = co.CouplingProblem(z, code, candidates=masks, **options)
    labels = [code.labels[label] for label in y]
    gradient = problem.log_probability_gradient(problem.solve(), labels)
    steps = 1e-5 * np.eye(code.n_classifiers)[:, None]
    up, down = (
        co.couple(z + s, code, candidates=masks, **options).probability.values[
            :, range(4), y
        ]
        for s in (steps, -steps)
    )
    assert_allclose(gradient, np.log(up / down).T / 2e-5, atol=1e-6)
    with pytest.raises(ValueError, match="one of that sample's candidates"):
        problem.log_probability_gradient(problem.solve(), code.labels[0])


def ordered(p):
    return [p["b"] >= p["a"], p["c"] >= 1.5 * p["d"]]


def squares(r, plus, minus):
    return cp.square(cp.multiply(1 - r, plus) - cp.multiply(r, minus))


@pytest.mark.parametrize(
    "rule",
    [
        lambda: "kl",
        lambda: "quadratic",
        lambda: co.AlphaDivergence(-1, {"d": 2, "c": 1, "b": 0.5, "a": 0.1}),
        lambda: co.ConvexRule(squares, name="squares"),
    ],
    ids=["kl", "quadratic", "prior", "own"],
)
def test_declared_problems_with_candidates(rule):
    masks = np.array(
        [[1, 1, 1, 0], [0, 1, 1, 1], [0, 0, 1, 0], [1, 0, 1, 1]], dtype=bool
    )
    r = pd.DataFrame(noisy_predictions(OVO, 4, seed=3), columns=OVO.names).iloc[:, ::-1]
    options = {"rule": rule(), "candidates": masks, "constraints": ordered}
    problem = co.CouplingProblem(r, OVO, **options)
    result = problem.solve()
    p = result.probability.values
    assert (p[~masks] == 0).all()
    assert_allclose(p[3, 0], 0, atol=1e-8)  # a is at most b, which is no candidate
    check = problem.verify(result)
    assert check.verified.all()
    assert check.violation.max() < 1e-7
    assert_allclose(problem.loss(result)[:3], result.loss[:3], atol=1e-9)
    assert_allclose(problem.to_cvxpy(1).solve(cp.CLARABEL), result.loss[1], atol=1e-6)
    free = co.couple(r, OVO, **options | {"constraints": None})
    assert not problem.verify(free).verified.all()
    lazy = xr.DataArray(r, dims=("sample", "classifier")).chunk(sample=2)
    for same in (
        pickle.loads(pickle.dumps(problem)).solve(),
        co.couple(lazy, OVO, **options),
    ):
        assert_allclose(same.probability, p, atol=1e-6)


def test_a_prior_follows_its_labels():
    prior, r = {"a": 3, "b": 1, "c": 0.5, "d": 2}, noisy_predictions(OVO, 1)[0]
    result = co.couple(r, OVO, rule=co.AlphaDivergence(-1, prior), candidates=MASKS[1])
    kept, own = without(OVO, MASKS[1])
    wanted = co.couple(r[kept], own, rule=co.AlphaDivergence(-1, [1, 0.5, 2]))
    assert_allclose(result.probability[1:], wanted.probability, atol=1e-12)


def test_candidates_that_the_constraints_rule_out_name_their_sample():
    with pytest.raises(ValueError, match="at sample 1 leave no probabilities"):
        co.couple(
            np.full((2, 6), 0.5),
            OVO,
            candidates=MASKS[:2],
            constraints=lambda p: [p["a"] >= 0.1],
        )


@pytest.mark.parametrize("labels", [[0, 1, 2], [2, 0, 1]])
@pytest.mark.parametrize("keys", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_a_dict_with_whole_numbers_as_keys_is_matched_by_label(labels, keys):
    code, candidates = co.Code.one_vs_one(labels), {key: key != 2 for key in keys}
    result = co.couple([0.8, 0.7, 0.6], code, candidates=candidates)
    assert result.probability.sel(label=2) == 0


def test_a_label_forced_to_zero_is_not_left_to_the_pseudocount():
    rule, r = co.AlphaDivergence(-1, pseudocount=0.1), [0.8, 0.7, None, 0.6, None, None]
    with warnings.catch_warnings(action="error"):
        co.couple(r, OVO, rule=rule, constraints=lambda p: [p["d"] == 0])
    with pytest.warns(co.IdentificationWarning, match="share of 'c' open"):
        co.couple(
            [0.8, *[None] * 5], OVO, rule=rule, constraints=lambda p: [p["d"] == 0]
        )


def test_candidates_and_a_forced_zero_can_leave_one_sample_unidentified():
    problem = co.CouplingProblem(
        [[0.6, 0.7, 0.8, 0.5]] * 2,
        co.Code.from_names(["a/b", "b/c", "c/d", "d/a"]),
        candidates=[[1, 1, 1, 1], [1, 1, 1, 0]],
        constraints=lambda p: [p["b"] == 0],
    )
    result = problem.solve()
    assert_array_equal(result.status, [co.Status.OPTIMAL, co.Status.UNIDENTIFIED])
    assert_array_equal(problem.verify(result).verified, [True, False])
    assert_array_equal(problem.standard_error(result, 10).isnull()[:, 0], [0, 1])
