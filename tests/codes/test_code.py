import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import couplingopt as co
from couplingopt._codes.code import code_for_labels


def test_standard_codes():
    assert co.Code.one_vs_one(4).names == ("0/1", "0/2", "0/3", "1/2", "1/3", "2/3")
    assert co.Code.one_vs_rest(["b", "a"]).names == ("b/rest", "a/rest")
    assert_array_equal(co.Code.one_vs_rest(3).matrix, 2 * np.eye(3) - 1)
    exhaustive = co.Code.exhaustive(5).matrix
    assert len(np.unique(exhaustive * exhaustive[:, :1], axis=0)) == 15


@given(st.integers(2, 30), st.integers(0, 10_000), st.booleans(), st.booleans())
def test_random_codes_identify_their_labels(size, seed, with_zeros, fewest):
    make = co.Code.random_sparse if with_zeros else co.Code.random_dense
    code = make(size, size - 1 if fewest else None, random_state=seed)
    matrix = code.matrix
    assert ((matrix.max(axis=1) == 1) & (matrix.min(axis=1) == -1)).all()
    assert len(np.unique(np.vstack([matrix, -matrix]), axis=0)) == 2 * len(matrix)
    assert with_zeros or code.is_full
    p = np.random.default_rng(seed).uniform(1, 2, size)
    rows = (matrix > 0) * ((matrix < 0) @ p)[:, None]
    rows -= (matrix < 0) * ((matrix > 0) @ p)[:, None]
    assert np.linalg.matrix_rank(rows) == size - 1
    assert code == make(size, len(matrix), random_state=seed)


@pytest.mark.parametrize(
    "code",
    [
        co.Code.one_vs_one(["walk", "run", "rest"]),
        co.Code.one_vs_one(["rest", "walk", "run", "swim"]),
        co.Code.one_vs_rest(list("cab")),
        co.Code.one_vs_rest(list("ab")),
        co.Code.exhaustive(list("abcd")),
    ],
)
def test_names_arrays_and_pickles_round_trip(code):
    assert co.Code.from_names(code.names) == code
    assert co.Code(code.to_xarray()) == co.Code(code.to_xarray().T) == code
    assert hash(pickle.loads(pickle.dumps(code))) == hash(code)


def test_rest_that_could_be_either_must_be_settled():
    code = co.Code.one_vs_one(["walk", "run", "swim", "rest"])
    with pytest.raises(ValueError, match="labels="):
        co.Code.from_names(code.names)
    assert co.Code.from_names(code.names, code.labels) == code


def test_labels_with_separators_keep_names_unique():
    code = co.Code.one_vs_one(["a/b", "a", "b/c", "c"])
    assert len(set(code.names)) == 6


def test_a_code_is_immutable_and_detached():
    entries = np.array([[1, -1]], dtype=np.int8)
    code = co.Code(entries)
    entries[0] = 0
    assert_array_equal(code.matrix, [[1, -1]])
    with pytest.raises(ValueError, match="WRITEABLE"):
        code.matrix.flags.writeable = True
    with pytest.raises(AttributeError, match="immutable"):
        code.names = ("x",)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: co.Code(np.eye(3)), r"2 \* matrix - 1"),
        (lambda: co.Code(co.Code.one_vs_one(4).matrix.T), "transpose"),
        (lambda: co.Code(co.Code.one_vs_one(4).matrix.T, list("abcd")), "transpose"),
        (lambda: co.Code([[1, -2]]), "row 0, column 1 is -2"),
        (lambda: co.Code([1, -1]), "classifiers × labels"),
        (lambda: co.Code([[1, -1], [1, -1]], names=["x", "x"]), "repeated: 'x'"),
        (lambda: co.Code.one_vs_one(1), "at least two"),
        (lambda: co.Code.one_vs_one(["a", "a"]), "distinct"),
        (lambda: co.Code.one_vs_one("abc"), "Pass a list"),
        (lambda: co.Code.one_vs_one(["a", np.nan]), "text or a number"),
        (lambda: co.Code.one_vs_one(5000), "limit.*one_vs_rest"),
        (lambda: co.Code.exhaustive(26), "limit is 16.*random_dense"),
        (lambda: co.Code.random_dense(3, 4), "from 2.*to 3"),
        (lambda: co.Code.random_sparse(10, 5), "from 9"),
        (lambda: co.Code.from_names(["a-b"]), "does not read"),
        (lambda: co.Code.from_names(["a/a"]), "twice"),
    ],
)
def test_bad_codes_are_explained(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_code_is_fitted_to_labels_by_name():
    code = code_for_labels(co.Code.from_names(["2/1", "1/3"]), [1, 2, 3])
    assert code.labels == (1, 2, 3)
    assert_array_equal(code.matrix, [[-1, 1, 0], [1, 0, -1]])
    with pytest.raises(ValueError, match="data's labels"):
        code_for_labels(code, list("abc"))


@pytest.mark.parametrize("count", [10**9, 10**30, np.int64(10**9), range(10**9)])
def test_an_absurd_number_of_labels_is_refused_at_once(count):
    kinds = "one_vs_one", "one_vs_rest", "exhaustive", "random_dense", "random_sparse"
    for kind in kinds:
        with pytest.raises(ValueError, match="limit"):
            getattr(co.Code, kind)(count)
    with pytest.raises(ValueError, match="limit"):
        co.Code([[1, -1]], count)


def test_many_pairs_need_no_matrix_and_pickle_small():
    tracemalloc.start()
    code = co.Code.one_vs_one(300)
    stored = pickle.dumps(code)
    assert code.is_one_vs_one
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < code.matrix.nbytes / 2
    assert len(stored) < 2000
    # This is the call that the first release's pickles make.
    old = co.Code(code.matrix, code.labels, code.names)
    assert old == code == pickle.loads(stored)
    assert hash(old) == hash(code)
    assert pickle.dumps(old) == pickle.dumps(code) == stored


@given(st.lists(st.permutations([0, 1, 2, 3]), min_size=1, max_size=7), st.booleans())
def test_pairs_and_their_matrix_are_one_code(orders, named):
    identity = np.eye(4, dtype=int)
    matrix = [identity[a] - identity[b] for a, b, *_ in orders]
    code = co.Code(matrix, names=[*"tuvwxyz"][: len(orders)] if named else None)
    again = pickle.loads(pickle.dumps(code))
    assert (again, again.names) == (code, code.names)
    assert_array_equal(again.matrix, matrix)
    assert not again.matrix.flags.writeable
    sides = np.vstack([code.matrix > 0, code.matrix < 0])
    for structure in (code._structure, again._structure):
        assert_array_equal(structure.sides.toarray(), sides)
