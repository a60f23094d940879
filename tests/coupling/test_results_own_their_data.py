"""Writing to a result changes nothing but the array or dict that is written to."""

import pickle
from contextlib import suppress
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from coupling_cases import CODES, DEFINED, noisy_predictions, rule_named

import couplingopt as co

CODE = co.Code.one_vs_one([3, 5, 8])
R = noisy_predictions(CODE, 2)


def cube():
    coords = {
        "x": ("x", [10, 20], {"valid_range": np.array([0, 99])}),
        "height": ("x", [1.5, 2.5], {"units": ["m"]}),
        "site": ("x", np.array(["north", "south"], dtype=object)),
        "run": 7,
    }
    return xr.DataArray(R.copy(), coords, ("x", "classifier"))


INPUTS = {
    "vector": lambda: R[0].copy(),
    "one_row": lambda: R[:1].copy(),
    "array": lambda: R.copy(),
    "many_rows": lambda: np.tile(R, (1500, 1)),
    "frame": lambda: pd.DataFrame(R.copy(), pd.Index([10, 20], name="id")),
    "levels": lambda: pd.DataFrame(R.copy(), [[10, 20], [1.5, 2.5]]),
    "cube": cube,
    "stacked": lambda: cube().expand_dims(y=[4]).stack(cell=["y", "x"]).copy(),
}
each_input = pytest.mark.parametrize("make", INPUTS.values(), ids=INPUTS)


def variables_of(result):
    if isinstance(result, xr.DataArray):
        return {None: result.variable, **result.coords.variables}
    return dict(result.variables)


def overwrite(array):
    """Change every cell, unless the memory cannot be written to at all."""
    with suppress(ValueError):
        array.flags.writeable = True  # pandas only marks its views as read-only
        array[...] = "zz" if array.dtype.kind in "UO" else array == 0


def overwrite_attrs(attrs):
    for value in attrs.values():
        if isinstance(value, np.ndarray):
            overwrite(value)
        elif isinstance(value, list):
            value.append("zz")
    attrs["written"] = True


def overwrite_variable(variable):
    overwrite(variable.values)
    overwrite_attrs(variable.attrs)
    variable.encoding["written"] = True


def overwrite_index(index):
    for level in getattr(index, "levels", [index]):
        overwrite(np.asarray(level))
    index.name = "zz"


def overwrite_all(result):
    for variable in variables_of(result).values():
        overwrite_variable(variable)
    overwrite_attrs(result.attrs)
    for index in result.indexes.values():
        overwrite_index(index)


def contents(thing):
    """Return all that can be seen of an input or a result, as text."""
    if isinstance(thing, xr.Variable):
        return repr((thing.values.tolist(), thing.attrs, thing.encoding))
    if isinstance(thing, xr.Dataset | xr.DataArray):
        variables = {name: contents(v) for name, v in variables_of(thing).items()}
        indexes = [(index.tolist(), index.names) for index in thing.indexes.values()]
        return repr((variables, indexes, thing.attrs))
    if isinstance(thing, pd.DataFrame):
        return repr(thing.to_dict("tight"))
    return repr(thing.tolist())


def check_owns_its_data(compute, *inputs):
    earlier, result = compute(), compute()
    wanted, given = contents(earlier), list(map(contents, inputs))
    variables = variables_of(result)
    for name, variable in variables.items():
        others = [other for key, other in variables.items() if key != name]
        before = list(map(contents, others))
        if name not in result.xindexes:  # a stacked index is several variables
            overwrite_variable(variable)
        assert list(map(contents, others)) == before, name
    overwrite_all(result)
    assert contents(result) != wanted
    assert contents(earlier) == wanted
    assert contents(compute()) == wanted
    assert list(map(contents, inputs)) == given


@each_input
@pytest.mark.parametrize("rule", ["kl", "vote"])
def test_couple(make, rule):
    predictions = make()
    check_owns_its_data(lambda: co.couple(predictions, CODE, rule=rule), predictions)


@pytest.mark.parametrize(("rule", "kind"), DEFINED)
@pytest.mark.usefixtures("backend")
def test_every_rule_gives_arrays_of_their_own(rule, kind):
    r = noisy_predictions(CODES[kind], 3)
    result = co.couple(r, CODES[kind], rule=rule_named(rule))
    arrays = [variable.values for variable in result.values()]
    assert all(array.flags.writeable and array.flags.c_contiguous for array in arrays)
    assert not any(np.shares_memory(*two) for two in combinations([r, *arrays], 2))


def test_a_lazy_result_keeps_its_own_weights_and_coordinates():
    predictions, weights = cube(), np.array([1.0, 2.0, 3.0])
    lazy = co.couple(predictions.chunk(), CODE, weights=weights)
    wanted = contents(co.couple(predictions, CODE, weights=weights))
    check_owns_its_data(
        lambda: co.couple(predictions.chunk(), CODE).compute(), predictions
    )
    weights[0] = 9
    overwrite_all(predictions)
    assert contents(lazy.compute()) == wanted


METHODS = {
    "solve": lambda problem, _: problem.solve(),
    "history": lambda problem, result: problem.solve(start=result, history=True),
    "loss": lambda problem, result: problem.loss(result),
    "verify": lambda problem, result: problem.verify(result, solver="scipy"),
    "gradient": lambda problem, result: problem.log_probability_gradient(result, 3),
    "standard_error": lambda problem, result: problem.standard_error(result, 50),
}


@pytest.mark.parametrize("kind", ["one_row", "frame", "cube"])
@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_a_problems_methods(method, kind):
    predictions = INPUTS[kind]()
    problem = co.CouplingProblem(predictions, CODE)
    result = problem.solve()
    check_owns_its_data(lambda: method(problem, result), predictions, result)


@pytest.mark.parametrize("kind", ["frame", "levels", "cube", "stacked"])
def test_a_problem_does_not_follow_its_inputs_coordinates(kind):
    predictions = INPUTS[kind]()
    problem = co.CouplingProblem(predictions, CODE)
    wanted = contents(problem.solve())
    if isinstance(predictions, pd.DataFrame):
        overwrite_index(predictions.index)
    else:
        overwrite_all(predictions)
    assert contents(problem.solve()) == wanted


@pytest.mark.parametrize("by", [None, "query", ["query", "day"]])
def test_couple_comparisons(by):
    columns = {"query": [1, 1, 2], "day": 5, "a": [3, 5, 3], "b": [5, 8, 8], "p": R[0]}
    table = pd.DataFrame(columns)
    check_owns_its_data(
        lambda: co.couple_comparisons(table, a="a", b="b", probability="p", by=by),
        table,
    )


def test_pairs_from_matrix():
    square = xr.DataArray(np.triu(np.full((3, 3), 0.7), 1), dims=("row", "column"))
    square = square * xr.ones_like(cube()[:, 0])
    square = square.transpose("x", ...).assign_coords(row=[3, 5, 8], column=[3, 5, 8])
    check_owns_its_data(lambda: co.pairs_from_matrix(square), square)


@pytest.mark.parametrize("index", [[10, 20], [[10, 20], [1.5, 2.5]]])
@pytest.mark.parametrize("method", ["couple", "predict_binary"])
def test_a_classifiers_results(method, index):
    X, y = np.random.default_rng(0).normal(size=(30, 2)), np.tile([3, 5, 8], 10)
    model = co.CoupledSVC(random_state=0).fit(pd.DataFrame(X), y)
    frame = pd.DataFrame(X[:2], index)
    check_owns_its_data(lambda: getattr(model, method)(frame), frame)
    check_owns_its_data(lambda: getattr(model, method)(X[:1]), X, model.classes_)


@pytest.mark.parametrize("code", [CODE, co.Code.one_vs_rest([3, 5, 8])])
def test_a_codes_properties(code):
    check_owns_its_data(code.to_xarray, code.matrix)
    for same in (code, pickle.loads(pickle.dumps(code))):
        wanted = same.matrix.tolist()
        overwrite(same.matrix)
        assert same.matrix.tolist() == wanted
        assert type(same.labels) is type(same.names) is tuple
