"""The rules' own methods: their two back ends agree, and serve no other rule."""

import numpy as np
import pytest
from coupling_cases import CODES, OBJECTIVES, noisy_logits
from numpy.testing import assert_allclose, assert_array_equal

import couplingopt as co
from couplingopt._coupling.sensitivity import backpropagate
from couplingopt._coupling.solving import direct_probability, solve_logits
from couplingopt._engine.quadratic import Quadratic
from couplingopt._jit.backend import using

PAIRS = co.Code.one_vs_one(4).matrix
# Beyond the usual ones: those that take another path in one back end.
MORE_CODES = {
    "many_pairs": co.Code.one_vs_one(14),
    "repeated_pairs": co.Code(np.vstack([PAIRS, -PAIRS[:2]]), names=list("abcdefgh")),
    "turned_ovr": co.Code(
        co.Code.one_vs_rest(4).matrix[[2, 0, 3, 1]] * np.c_[[1, -1, -1, 1]]
    ),
    "wide_sparse": co.Code.random_sparse(9, 30, random_state=0),
}
ALL_CODES = CODES | MORE_CODES
CROSSED = [(rule, code) for rule in OBJECTIVES for code in CODES] + [
    (rule, code)
    for rule in ("kl", "alpha_-0.4_prior", "kl_mass", "quadratic")
    for code in MORE_CODES
]


def awkward_input(code, n):
    z = noisy_logits(code, n, noise=1)
    weights = np.random.default_rng(0).uniform(0.5, 2, z.shape)
    if code.n_classifiers > 1:
        z[0, 0] = np.nan
    return z, weights


def solved(backend, z, code, rule, weights):
    """Return the solution, and the gradient of the runner-up's log p."""
    with using(backend):
        solution = solve_logits(z, code, rule, weights=weights, logs=True)
        p = solution.probability
        cotangent = np.eye(code.n_labels)[p.argsort(axis=1)[:, -2]]
        return solution, backpropagate(z, code, rule, p, cotangent, weights=weights)


@pytest.mark.parametrize(("rule_name", "code_name"), CROSSED)
def test_back_ends_agree(rule_name, code_name):
    code, rule = ALL_CODES[code_name], OBJECTIVES[rule_name]
    z, weights = awkward_input(code, 3)
    plain, plain_gradient = solved("numpy", z, code, rule, weights)
    compiled, compiled_gradient = solved("numba", z, code, rule, weights)
    assert (plain.status < co.Status.MAX_ITER).all()
    assert_array_equal(plain.status, compiled.status)
    assert_allclose(plain.probability, compiled.probability, rtol=0, atol=1e-12)
    assert_allclose(plain.loss, compiled.loss, rtol=0, atol=1e-12)
    assert_allclose(plain_gradient, compiled_gradient, rtol=0, atol=1e-10)


@pytest.mark.parametrize("rule", ["kl", "hellinger", "reverse_kl"])
@pytest.mark.parametrize("code_name", ["many_pairs", "ovr"])
def test_they_agree_on_tiny_probabilities_too(rule, code_name):
    code = ALL_CODES[code_name]
    z = noisy_logits(code, 2, spread=25, noise=1)
    plain, plain_gradient = solved("numpy", z, code, rule, None)
    compiled, compiled_gradient = solved("numba", z, code, rule, None)
    assert_allclose(plain_gradient, compiled_gradient, rtol=0, atol=1e-8)
    assert compiled.probability.min() < 1e-9
    assert_allclose(plain.log_probability, compiled.log_probability, rtol=0, atol=1e-8)


@pytest.mark.parametrize("rule", ["kl", "hellinger", "quadratic"])
@pytest.mark.parametrize("code_name", [*MORE_CODES, "ovr", "dense"])
def test_no_digit_depends_on_the_batch(backend, rule, code_name):
    code = ALL_CODES[code_name]
    z, weights = awkward_input(code, 5)
    z[1] *= 30
    weights[2, -1], weights[3] = 1e-9, 1e200 * weights[3]
    together, gradient = solved(backend, z, code, rule, weights)
    for rows in (slice(0, 1), slice(1, 2), slice(2, 5)):
        alone, own_gradient = solved(backend, z[rows], code, rule, weights[rows])
        assert_array_equal(own_gradient, gradient[rows])
        for name in ("probability", "log_probability", "loss", "gap", "n_iter"):
            assert_array_equal(getattr(alone, name), getattr(together, name)[rows])


@pytest.mark.parametrize("code_name", ["ovo", "sparse"])
def test_nor_on_how_the_starts_are_sliced(monkeypatch, code_name):
    code = CODES[code_name]
    z, weights = awkward_input(code, 2)
    whole, _ = solved("numpy", z, code, "hellinger", weights)
    monkeypatch.setattr("couplingopt._engine.newton.method._MOST_ENTRIES", 400)
    sliced, _ = solved("numpy", z, code, "hellinger", weights)
    assert_array_equal(sliced.log_probability, whole.log_probability)


def test_the_short_path_gives_the_same_digits_or_declines():
    code = CODES["ovo"]
    z = noisy_logits(code, 5, spread=20)
    expected = solve_logits(z, code, "quadratic").probability
    with using("numpy"):
        assert_array_equal(direct_probability(z, code, "quadratic"), expected)
        assert direct_probability(z, code, "kl") is None
        assert direct_probability(z[:, :4], CODES["some_pairs"], "quadratic") is None
        assert direct_probability(z * np.nan, code, "quadratic") is None
    with using("numba"):
        assert direct_probability(z, code, "quadratic") is None


class Tilted(Quadratic):
    """A rule that only looks like its parent."""

    name = "tilted"

    def loss(self, batch, p):
        return super().loss(batch, p) + p[:, 0]

    def optimality(self, batch, p):
        return np.zeros(len(p))


def test_a_subclass_inherits_no_method_and_no_gradient(backend):
    code, z = CODES["ovo"], noisy_logits(CODES["ovo"], 1)
    with pytest.raises(ValueError, match=r"'newton'.*'tilted'.*routine.*'scipy'"):
        solve_logits(z, code, Tilted(), solver="newton")
    p = solve_logits(z, code, Tilted()).probability
    assert p[0, 0] < solve_logits(z, code, "quadratic").probability[0, 0] / 2
    with pytest.raises(ValueError, match=r"'tilted' has no gradient.*'quadratic'"):
        backpropagate(z, code, Tilted(), p, np.ones_like(p))


def test_naming_a_method_gives_a_subclass_both(backend):
    class Renamed(Quadratic):
        name = "renamed"
        has_gradient = True

        def method(self, structure):
            return super().method(structure) if structure.is_pairwise else None

    code, z = CODES["ovo"], noisy_logits(CODES["ovo"], 2)
    solution, gradient = solved(backend, z, code, Renamed(), None)
    expected, expected_gradient = solved(backend, z, code, "quadratic", None)
    assert_array_equal(solution.probability, expected.probability)
    assert_array_equal(gradient, expected_gradient)
    with pytest.raises(ValueError, match="no gradient"):
        solved(backend, z[:, :4], CODES["ovr"], Renamed(), None)


def test_a_refusal_names_what_the_solver_needs_and_what_the_rule_offers():
    with pytest.raises(ValueError, match=r"needs a loss to.*offers a closed form"):
        co.couple([0.9, 0.4, 0.7], "ovo", rule="vote", solver="newton")


@pytest.mark.parametrize("spread", [1, 25])
def test_many_labels_with_a_missing_pair_keep_their_weak_links(spread, numpy_backend):
    """The two likeliest labels are compared only through the others."""
    theta = -spread * np.random.default_rng(0).uniform(1, 1.5, 40)
    theta[:2] = 0, -1
    code = co.Code.one_vs_one(40)
    z = code.matrix @ theta
    z[0] = np.nan
    p = co.couple(z, code, rule="quadratic", logits=True).probability
    assert_allclose(p, np.exp(theta) / np.exp(theta).sum(), rtol=1e-10)
