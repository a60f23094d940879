"""What goes in, what comes out, and what is refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from coupling_cases import noisy_predictions
from numpy.testing import assert_allclose, assert_array_equal

import couplingopt as co

CODE = co.Code.one_vs_one(["pear", "apple", "fig"])
R = noisy_predictions(CODE, 6)
FRAME = pd.DataFrame(R, index=list("uvwxyz"), columns=CODE.names)


@pytest.fixture
def expected():
    return co.couple(R, CODE).probability.values


def test_every_rule_has_one_schema():
    rules = [
        "kl",
        "hellinger",
        "quadratic",
        "vote",
        co.AlphaDivergence(0.5, 0.01, True),
    ]
    results = [co.couple(FRAME, CODE, rule=rule) for rule in rules]
    names = ["probability", "loss", "gap", "n_iter", "status", "converged", "solver"]
    assert all(list(result) == names for result in results)
    together = xr.concat(results, "rule")
    assert together.rule[-1] == "alpha=0.5, pseudocount=0.01, mass_weighted"
    assert together.probability.sel(rule="vote").dims == ("sample", "label")
    assert together.status.dtype == np.int8
    flags = together.status.attrs
    meanings = zip(flags["flag_meanings"].split(), flags["flag_values"], strict=True)
    assert dict(meanings) == {status.name: status for status in co.Status}


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
@pytest.mark.parametrize(
    "predictions",
    [
        R,
        FRAME,
        FRAME.set_axis(pd.MultiIndex.from_product([["a", "b"], [1, 2, 3]])),
        FRAME.set_axis(pd.date_range("2020", periods=6)),
        FRAME.set_axis(pd.date_range("2020", periods=6, tz="Asia/Tokyo")),
        FRAME.set_axis(pd.period_range("2020", periods=6)),
    ],
)
def test_results_round_trip_through_netcdf(predictions, engine, tmp_path):
    problem = co.CouplingProblem(predictions, CODE)
    result = problem.solve(history=True)
    for dataset in (result, problem.verify(result)):
        dataset.to_netcdf(tmp_path / "result.nc", engine=engine)
        xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), dataset)


def test_other_dimensions_and_coordinates_carry_through(expected):
    coords = {
        "classifier": list(CODE.names),
        "chain": [5, 6],
        "day": ("draw", [*"mtw"]),
    }
    cube = xr.DataArray(R.reshape(2, 3, 3), coords, ("chain", "draw", "classifier"))
    for order in (("classifier", "chain", "draw"), ("chain", "classifier", "draw")):
        result = co.couple(cube.transpose(*order).copy(), "ovo")
        assert result.probability.dims == ("chain", "draw", "label")
        assert result.day.values.tolist() == [*"mtw"]
        assert_array_equal(result.probability.sel(chain=6), expected[3:])


def test_an_input_coordinate_is_kept_when_its_name_is_needed():
    truth = xr.DataArray(
        R, {"label": ("sample", [*"abcdef"])}, ("sample", "classifier")
    )
    assert co.couple(truth, CODE).input_label.values.tolist() == [*"abcdef"]


@pytest.mark.parametrize(
    "same",
    [R.tolist(), np.asfortranarray(R), FRAME.astype("Float64"), R.astype(object)],
)
def test_containers_do_not_matter(same, expected):
    assert_array_equal(co.couple(same, CODE).probability, expected)


def test_masked_and_missing_values_abstain():
    holes = np.eye(6, 3, dtype=bool)
    wanted = co.couple(np.where(holes, np.nan, R), CODE).probability
    for form in (np.ma.array(R, mask=holes), FRAME.astype("Float64").mask(holes)):
        assert_array_equal(co.couple(form, CODE).probability, wanted)
    assert_array_equal(co.couple(R, CODE, weights=~holes).probability, wanted)


@pytest.mark.parametrize("rule", ["kl", "hellinger", "quadratic", "vote", "markov"])
def test_only_the_sample_with_too_few_answers_is_unidentified(rule):
    r = R.copy()
    r[1, :2], r[2], r[3, 0] = np.nan, np.nan, np.nan
    result = co.couple(r, CODE, rule=rule)
    assert_array_equal(result.status == co.Status.UNIDENTIFIED, [0, 1, 1, 0, 0, 0])
    assert_array_equal(result.probability.isnull().any("label"), ~result.converged)


@pytest.mark.parametrize(("rule", "code"), [("pkpd", "ovo"), ("normalize", "ovr")])
def test_rules_that_need_every_classifier(rule, code):
    result = co.couple([0.5, np.nan, 0.4], code, rule=rule)
    assert result.status == co.Status.UNIDENTIFIED


@pytest.mark.parametrize("rule", ["kl", "hellinger", "reverse_kl"])
@pytest.mark.parametrize("r", [[0.2, np.nan, 0.3], [0.9, np.nan, 0.6]])
def test_a_one_vs_rest_abstainer_gets_what_is_left(rule, r):
    problem = co.CouplingProblem(r, "ovr", rule=rule)
    result = problem.solve()
    assert_allclose(result.probability[1], max(1 - np.nansum(r), 0), atol=1e-12)
    assert problem.verify(result, atol=1e-7).verified


@pytest.mark.parametrize("solver", ["auto", "mm", "cvxpy", "scipy"])
def test_no_rows_give_an_empty_result(solver):
    problem = co.CouplingProblem(np.empty((0, 3)), CODE)
    result = problem.solve(solver)
    assert result.probability.shape == (0, 3)
    assert problem.verify(result).verified.shape == problem.loss(result).shape == (0,)


def test_rounding_and_infinite_logits_are_valid():
    edge = co.couple([1, 0, 0.5], CODE)
    assert co.couple([1 + 1e-7, -1e-9, 0.5], CODE).identical(edge)
    infinite = co.couple([np.inf, -800, 0], CODE, logits=True)
    assert_allclose(infinite.probability, edge.probability, rtol=1e-12)


def test_logits_say_more_than_probabilities_can():
    near, far = (
        co.couple(np.add([3, 1, -2], shift), "ovr", rule="reverse_kl", logits=True)
        for shift in (0, 120)
    )
    assert_allclose(far.probability, near.probability, rtol=1e-12)
    for rule in ("kl", "log_odds", "markov", "pkpd"):
        p = co.couple([50, 120, 70], "ovo", rule=rule, logits=True).probability
        assert_allclose(np.log(p), [0, -50, -120], atol=1e-9)


@pytest.mark.parametrize(
    ("code", "named"),
    [
        (co.Code.from_names(["a/b", "c/d"]), r"\('a', 'b'\), \('c', 'd'\)"),
        (co.Code.from_names(["a/rest", "b/rest"], list("abcd")), r"\('c', 'd'\)"),
    ],
)
def test_a_code_that_cannot_separate_its_labels_needs_a_pseudocount(code, named):
    with pytest.raises(ValueError, match=f"{named}.*pseudocount"):
        co.couple([0.3, 0.5], code)
    problem = co.CouplingProblem([0.3, 0.5], code, rule=co.AlphaDivergence(-1, 0.01))
    with pytest.warns(co.IdentificationWarning, match="share of 'c', 'd' open"):
        assert problem.verify(problem.solve()).verified


def test_one_vs_rest_columns_may_be_the_labels():
    frame = pd.DataFrame([[0.1, 0.7, 0.2]], columns=["fig", "pear", "n/a"])
    for code in ("ovr", co.Code.one_vs_rest(["n/a", "fig", "pear"])):
        result = co.couple(frame, code).probability
        assert_allclose(result.sel(label=list(frame)), frame)


def test_weights_follow_names_on_both_axes():
    weights = FRAME * 3 + np.arange(3)
    wanted = co.couple(R, CODE, weights=weights.to_numpy()).probability
    cube = xr.DataArray(FRAME, dims=("sample", "classifier"))
    for predictions, given in [
        (FRAME, weights.iloc[::-1, ::-1]),
        (FRAME.iloc[:, ::-1], weights),
        (cube.T, weights.to_numpy().T),
        (cube, xr.DataArray(weights, dims=cube.dims).T),
    ]:
        result = co.couple(predictions, CODE, weights=given)
        assert_allclose(result.probability, wanted, atol=1e-13)
    one_each = co.couple(FRAME.iloc[:, ::-1], CODE, weights=weights.loc["u"])
    assert_allclose(one_each.probability[0], wanted[0], atol=1e-13)


@pytest.mark.parametrize(
    ("predictions", "code", "options", "message"),
    [
        (R[:, :2], "ovo", {}, "1, 3, 6.*2 columns"),
        (R, "pairs", {}, "'ovo', 'ovr'"),
        (R, CODE.matrix, {}, "Code.matrix."),
        (R[:, :2], CODE, {}, "3 classifiers, but there are 2"),
        (np.zeros(4), co.Code.exhaustive(4), {}, "transpose"),
        (FRAME.iloc[:, :2], CODE, {}, "missing: 'apple/fig'"),
        (FRAME.assign(id=1), CODE, {}, "not in the code: 'id'"),
        (FRAME.assign(id="x"), "ovo", {}, "'id'.*not numeric"),
        (FRAME.iloc[:, [0, 2, 1]], co.Code.one_vs_one(3), {}, "another layout"),
        (FRAME, "ovr", {}, "do not describe"),
        (xr.DataArray(R), "ovo", {}, "none called 'classifier'"),
        (xr.Dataset(FRAME), "ovo", {}, "to_dataarray"),
        (R + 0j, "ovo", {}, "real numbers"),
        (R, "ovo", {"rule": "KL"}, "Unknown rule"),
        (R, "ovo", {"solver": "lbfgs"}, "Unknown solver"),
        (R, "ovo", {"tol": -1}, "tol must"),
        (R, "ovo", {"max_iter": 2.5}, "max_iter must"),
        (R, "ovo", {"n_jobs": 0}, "n_jobs must"),
        (R, CODE, {"weights": [1, -1, 1]}, "weight at.*'pear/fig' is -1"),
        (R, CODE, {"weights": [1, np.nan, 1]}, "finite"),
        (R, CODE, {"weights": np.ones(6)}, "one weight per classifier"),
        (R, CODE, {"weights": np.ones((2, 3))}, "one row for all"),
        (FRAME, CODE, {"weights": FRAME.reset_index(drop=True)}, "index of weights"),
        (FRAME.iloc[:, ::-1], CODE, {"weights": [1, 2, 3]}, "could follow either"),
    ],
)
def test_bad_input_is_explained(predictions, code, options, message):
    with pytest.raises(ValueError, match=message):
        co.couple(predictions, code, **options)


@pytest.mark.parametrize("arguments", [(2,), (np.nan,), (0, -1), (0, 0, "yes")])
def test_bad_divergences_are_refused(arguments):
    with pytest.raises(ValueError, match="must be"):
        co.AlphaDivergence(*arguments)


def test_a_problem_neither_changes_its_input_nor_follows_it(expected):
    r = R.copy()
    problem = co.CouplingProblem(r, CODE)
    assert_array_equal(r, R)
    r[:] = 0.5
    assert_array_equal(problem.solve().probability, expected)
    with pytest.raises(ValueError, match="logits=True"):
        co.CouplingProblem(r + 1, CODE)


def test_a_problem_pickles_without_private_names():
    weights = pd.Series([1.0, 2, 3], CODE.names)
    rule = co.AlphaDivergence(-1, 0.1)
    problem = co.CouplingProblem(FRAME.iloc[:, ::-1], CODE, rule=rule, weights=weights)
    stored = pickle.dumps(problem)
    assert b"couplingopt._" not in stored
    xr.testing.assert_identical(pickle.loads(stored).solve(), problem.solve())


def test_results_are_read_back_by_name():
    problem = co.CouplingProblem(FRAME, CODE)
    result = problem.solve()
    shuffled = result.isel(sample=[5, 0, 1, 2, 3, 4], label=[2, 0, 1]).transpose()
    assert problem.verify(shuffled).verified.all()
    assert_allclose(problem.loss(shuffled), result.loss, atol=1e-14)
    with pytest.raises(ValueError, match="sum to 1"):
        problem.loss([1, 1, 1])


SQUARE = np.array([[0.5, 0.9, 0.4], [0.1, 0.5, 0.7], [0.6, 0.3, 0.5]])


@pytest.mark.parametrize(
    "square",
    [
        SQUARE,
        np.triu(SQUARE),
        np.tril(SQUARE),
        np.where(np.triu(SQUARE) > 0, np.nan, SQUARE),
        pd.DataFrame(SQUARE, [*"cab"], [*"cab"]).iloc[:, ::-1],
    ],
)
def test_pairs_from_matrix(square):
    assert_allclose(co.pairs_from_matrix(square), [0.9, 0.4, 0.7])


def test_pairs_from_matrix_keeps_labels_and_dimensions():
    for labels in ([30, 10, 20], ["a/b", "rest", "c+d"]):
        pairs = co.pairs_from_matrix(np.stack([SQUARE] * 2), labels)
        result = co.couple(pairs, "ovo")
        assert result.label.values.tolist() == labels
        assert_allclose(result.probability[1], [0.48107, 0.24164, 0.27729], atol=1e-5)
    with pytest.raises(ValueError, match="do not add up to 1"):
        co.pairs_from_matrix(SQUARE * 10)


@pytest.mark.parametrize(
    ("labels", "columns"),
    [
        (["A+", "B+", "O/"], ["O//B+", "B+/A+", "O//A+"]),
        ([1.0, 2.0, 3.0], ["3/2", "2/1", "3/1"]),
        ([1, 2, 3], ["3.0/2.0", "2.0/1.0", "3.0/1.0"]),
        ([*"abc"], pd.MultiIndex.from_tuples(["cb", "ba", "ca"])),
        ([*"abc"], pd.MultiIndex.from_tuples(["rcb", "rba", "rca"])),
    ],
)
def test_awkward_pair_names_are_still_matched(labels, columns, expected):
    frame = pd.DataFrame(1 - R[:, [2, 0, 1]], columns=columns)
    result = co.couple(frame, co.Code.one_vs_one(labels))
    assert_allclose(result.probability, expected, atol=1e-13)


@pytest.mark.parametrize(
    ("columns", "code"),
    [
        ([2.0, 0.0, 1.0], "ovr"),
        ([3, 1, 2], co.Code.one_vs_rest([1.0, 2.0, 3.0])),
        ([1, 2, 3], co.Code.one_vs_rest([3, 1, 2])),
    ],
)
def test_numbers_name_one_vs_rest_columns_by_value(columns, code):
    result = co.couple(pd.DataFrame([[0.7, 0.2, 0.1]], columns=columns), code)
    assert_allclose(result.probability.sel(label=columns), [[0.7, 0.2, 0.1]])


def test_names_that_cannot_be_placed_are_not_read_by_position():
    frame = pd.DataFrame(R, columns=["x+/y+", "x+/z+", "y+/z+"])
    with pytest.raises(ValueError, match="plain array"):
        co.couple(frame, CODE)
    with pytest.raises(ValueError, match="could follow either"):
        co.couple(FRAME.iloc[0, ::-1], CODE, weights=[1, 2, 3])


def test_pairs_from_matrix_with_gaps_pivots_and_other_orders():
    gap = np.array([[0, 0.9, np.nan], [0, 0, 0.7], [0, 0, 0]])
    assert_allclose(co.pairs_from_matrix(gap), [0.9, np.nan, 0.7])
    assert_allclose(co.pairs_from_matrix(gap.T), [0.1, np.nan, 0.3])
    pivot = pd.DataFrame([[0.9, 0.4], [None, 0.7]], [0, 1], [1, 2], dtype="Float64")
    for table in (pivot, pd.DataFrame(SQUARE)[[2, 1, 0]]):
        assert_allclose(co.pairs_from_matrix(table), [0.9, 0.4, 0.7])
    triangle = pd.DataFrame(np.triu(SQUARE), [*"abc"], [*"abc"])
    assert_allclose(co.pairs_from_matrix(triangle, [*"cab"]), [0.6, 0.3, 0.9])


def test_a_dimension_called_iteration_clashes_only_with_a_history():
    problem = co.CouplingProblem(
        xr.DataArray(R, dims=("iteration", "classifier")), CODE
    )
    assert problem.solve().loss.dims == ("iteration",)
    with pytest.raises(ValueError, match="Rename"):
        problem.solve(history=True)


@pytest.mark.parametrize(
    "form",
    ["{}.{}", "{}_vs_{}", "p_{}_{}", "{}-{} prob", "('{}', '{}')", '{{"{}","{}"}}'],
)
def test_other_tools_names_are_matched_too(form, expected):
    pairs = [("fig", "apple"), ("apple", "pear"), ("fig", "pear")]
    frame = pd.DataFrame(1 - R[:, [2, 0, 1]], columns=[form.format(*p) for p in pairs])
    for code in (CODE, "ovo"):
        p = co.couple(frame, code).probability.sel(label=list(CODE.labels))
        assert_allclose(p, expected, atol=1e-13)
    with pytest.raises(ValueError, match="another layout"):
        co.couple(frame, co.Code.one_vs_one(3))


@pytest.mark.parametrize("columns", [["r12", "r13", "r23"], ["a.b", "a.c", "b.c"]])
def test_other_tools_names_in_the_usual_order_keep_numbered_labels(columns, expected):
    for code in (co.Code.one_vs_one(3), "ovo"):
        p = co.couple(pd.DataFrame(R, columns=columns), code).probability
        assert_array_equal(p.sel(label=[0, 1, 2]), expected)


def test_a_serial_number_is_no_pair():
    result = co.couple(pd.DataFrame({"svm10": [0.8]}), co.Code.one_vs_one(2))
    assert_allclose(result.probability, [[0.8, 0.2]])


@pytest.mark.parametrize("weight", [1e308, 1e-320])
def test_formulas_are_verified_at_extreme_weights(weight):
    problem = co.CouplingProblem(R, CODE, rule="markov", weights=[weight] * 3)
    assert problem.verify(co.couple(R, CODE, rule="markov")).verified.all()


def test_other_tools_names_for_one_vs_rest():
    frame = pd.DataFrame([[0.1, 0.7, 0.2]], columns=["c_vs_rest", "a.rest", "b v rest"])
    result = co.couple(frame, co.Code.one_vs_rest([*"abc"]))
    assert_allclose(result.probability, [[0.7, 0.2, 0.1]])


@pytest.mark.parametrize(
    "labels", [["A+", "B+", "O-"], ["n/a", "yes", "no"], ["sit", "walk", "run", "rest"]]
)
def test_ovo_finds_labels_that_look_like_grammar(labels):
    code = co.Code.one_vs_one(labels)
    r = noisy_predictions(code, 2)
    result = co.couple(pd.DataFrame(r, columns=code.names), "ovo")
    xr.testing.assert_allclose(result.drop_vars("sample"), co.couple(r, code))


def test_a_label_that_is_misspelt_once_is_not_a_new_label():
    columns = ["pear/apple", "pear/fig", "aple/fig"]
    with pytest.raises(ValueError, match="Spell them alike"):
        co.couple(pd.DataFrame(R, columns=columns), "ovo")


def test_two_orders_that_disagree_can_be_averaged():
    judged = np.array([[0, 0.9, 0.5], [0.3, 0, np.nan], [0.7, 0.3, 0]])
    with pytest.raises(ValueError, match="average=True"):
        co.pairs_from_matrix(judged)
    assert_allclose(co.pairs_from_matrix(judged, average=True), [0.8, 0.4, 0.7])
    assert_allclose(
        co.pairs_from_matrix(np.triu(SQUARE), average=True), [0.9, 0.4, 0.7]
    )
    for same_side_wins in (np.zeros((3, 3)), np.ones((3, 3))):
        assert_allclose(co.pairs_from_matrix(same_side_wins, average=True), 0.5)
    with pytest.raises(ValueError, match="not both probabilities"):
        co.pairs_from_matrix(SQUARE * 10, average=True)


def test_a_prediction_past_one_names_its_cell():
    frame = pd.DataFrame(
        [[0.5] * 3, [0.5, 1.2, 0.5]], ["x", "y"], ["a/b", "a/c", "b/c"]
    )
    with pytest.raises(ValueError, match=r"sample 'y'.*'a/c' is 1\.2.*logits=True"):
        co.couple(frame, "ovo")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("own_code", [False, True])
def test_labels_come_from_the_names_in_any_order_or_direction(seed, own_code):
    fruit, rng = ["pear", "apple", "fig", "kiwi"], np.random.default_rng(seed)
    code, columns = co.Code.one_vs_one(fruit), {}
    p = np.array([0.4, 0.3, 0.2, 0.1])
    pairs = [p[i] / (p[i] + p[j]) for i in range(4) for j in range(i + 1, 4)]
    for row in rng.permutation(6):
        first, second = code.names[row].split("/")
        if rng.random() < 0.5:
            columns[f"{first}/{second}"] = [pairs[row]]
        else:
            columns[f"{second}/{first}"] = [1 - pairs[row]]
    result = co.couple(pd.DataFrame(columns), code if own_code else "ovo")
    assert_allclose(result.probability.sel(label=fruit), [p], atol=1e-12)
