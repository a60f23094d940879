"""Games that cannot answer must say so, and name the players."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import couplingopt as co


def model(*rows, **options):
    """Build from rows such as ("ab", "c", 3, 1), with one letter per player."""
    a, b, wins_a, wins_b = zip(*rows, strict=True)
    return co.BradleyTerry(map(tuple, a), map(tuple, b), wins_a, wins_b, **options)


UNBEATEN = ("a", "b", 2, 0), ("a", "c", 1, 0), ("b", "c", 2, 1)
TWO_CLUBS = ("a", "b", 2, 1), ("c", "d", 1, 3)
PARTNERS = ("ab", "c", 3, 2), ("ab", "d", 2, 2), ("c", "d", 1, 2)
MIXED_DOUBLES = [
    (m + w, n + v, 2 + (m == "a"), 1 + (v == "y"))
    for m, n in itertools.combinations("abc", 2)
    for w, v in itertools.permutations("xyz", 2)
]


@pytest.mark.parametrize("solver", ["auto", "mm", "cvxpy", "scipy"])
def test_an_unbeaten_player_has_no_finite_estimate(solver):
    with pytest.raises(ValueError, match=r"no finite .*Unbeaten: 'a'\. .*pseudocount"):
        model(*UNBEATEN).fit(solver)


@pytest.mark.filterwarnings("error")
def test_a_pseudocount_rates_an_unbeaten_player():
    results = model(*UNBEATEN, pseudocount=0.5).fit()
    assert list(results.params.sort_values().index) == ["c", "b", "a"]
    assert np.isfinite(results.bse).all()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", "b", 1, 1), ("b", "c", 4, 0)], r"Winless: 'c'\."),
        ([*TWO_CLUBS, ("a", "c", 1, 0)], r"Never lost .*\['a', 'b'\]"),
        ([("ab", "cd", 2, 0), ("ac", "bd", 1, 0), ("bc", "d", 1, 1)], "Unbeaten: 'a'"),
        ([("a", "b", 2, 1), ("a", "bc", 1, 0)], "Winless: 'c'"),
        ([("a", "b", 2, 1), ("a", "c", 0, 0)], "Every count is zero for 'c'"),
    ],
)
def test_one_sided_records_are_named(rows, message):
    with pytest.raises(ValueError, match=message):
        model(*rows).fit()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (TWO_CLUBS, r"never met.*\['a', 'b'\], \['c', 'd'\]"),
        ([*TWO_CLUBS, ("a", "c", 0, 0)], "never met"),
        (PARTNERS, r"inseparable.*\['a', 'b'\]"),
        ([*PARTNERS, ("a", "c", 0, 0)], r"inseparable.*\['a', 'b'\]"),
        (MIXED_DOUBLES, "line-ups cannot separate"),
        ([("ab", "cd", 3, 2), ("ac", "bd", 2, 2)], "line-ups cannot separate"),
    ],
)
def test_what_the_fixtures_leave_open_is_an_error_or_a_warning(rows, message):
    with pytest.raises(ValueError, match=message):
        model(*rows).fit()
    with pytest.warns(co.IdentificationWarning, match=message):
        results = model(*rows, pseudocount=0.5).fit()
    assert results.converged
    assert "Only the pseudocount" in " ".join(str(results.summary()).split())


def test_one_singles_match_settles_mixed_doubles():
    assert model(*MIXED_DOUBLES, ("a", "x", 3, 2)).fit().converged


def test_a_ridge_that_only_these_results_create():
    # Both pairs stand 2-1, so every mixture of them does too.
    rows = ("a", "b", 2, 1), ("c", "d", 2, 1), ("ac", "bd", 4, 2)
    with pytest.raises(ValueError, match="no single one"):
        model(*rows).fit()


@pytest.mark.parametrize(
    ("between", "their_llf"), [((2, 1), np.log(4 / 27)), ((2, 0), 0)]
)
def test_useless_partners_who_play_each_other_give_only_a_limit(between, their_llf):
    rows = ("a", "b", 6, 4), ("ac", "b", 1, 5), ("bd", "a", 1, 5), ("c", "d", *between)
    with pytest.warns(co.IdentificationWarning, match="'c', 'd' .*no maximum"):
        results = model(*rows).fit()
    without = model(("a", "b", 12, 10)).fit()
    assert results.converged
    assert_allclose(results.params, [*without.params, -np.inf, -np.inf])
    assert_allclose(results.bse, [*without.bse, np.nan, np.nan])
    assert results.llf == pytest.approx(without.llf + their_llf)
    assert np.isnan(results.predict("c", "d")).all()


def test_a_gulf_that_a_win_crosses_is_not_the_boundary():
    rows = ("a", "b", 1, 1), ("ab", "c", 2e12, 1), ("c", "d", 2, 1)
    params = model(*rows).fit(reference="c").params
    assert_allclose(params, np.log([1e12, 1e12, 1, 0.5]), atol=1e-9)


def test_mirror_image_maxima_are_not_passed_off_as_one():
    # Swapping a with b and c with d leaves these games unchanged, but not a maximum.
    rows = ("ac", "b", 30, 1), ("bd", "a", 30, 1), ("c", "ab", 1, 9), ("d", "ab", 1, 9)
    rows += (("ac", "bd", 0.01, 0.01),)
    with pytest.raises(ValueError, match="equally well"):
        model(*rows).fit()


def test_long_lists_of_names_are_cut_short():
    with pytest.raises(ValueError, match="488 more") as error:
        co.BradleyTerry(range(1, 501), 0, 1, 0).fit()
    assert len(str(error.value)) < 400


@pytest.mark.parametrize("pseudocount", [0, 1])
@pytest.mark.parametrize(("home", "outcome"), [(1, "won"), (-1, "lost")])
def test_a_perfect_home_record(home, outcome, pseudocount):
    rows = ("a", "b", 2, 0), ("b", "a", 3, 0)
    with pytest.raises(ValueError, match=f"home side {outcome} every game"):
        model(*rows, home=home, pseudocount=pseudocount).fit()


@pytest.mark.parametrize("last", [("b", "c", 1, 2), ("ab", "c", 1, 2)])
def test_home_advantage_confounded_with_strength(last):
    rows = ("a", "b", 2, 1), last
    with pytest.raises(ValueError, match="cannot be told apart"):
        model(*rows, home=1).fit()
    with pytest.warns(co.IdentificationWarning, match="cannot be told apart"):
        model(*rows, home=1, pseudocount=1).fit()


@pytest.mark.parametrize("more", [[], [("ac", "b", 3, 0), ("a", "c", 1, 1)]])
def test_home_advantage_can_be_infinite_despite_away_wins(more):
    rows = ("a", "b", 2, 0), ("b", "a", 1, 1), *more
    with pytest.raises(ValueError, match="home advantage has no finite estimate"):
        model(*rows, home=1).fit()


def test_neutral_ground_throughout_gives_no_home_advantage():
    with pytest.warns(co.IdentificationWarning, match="neutral ground"):
        results = model(("a", "b", 3, 1), home=0).fit()
    assert np.isnan(results.home_advantage)
    assert results.strength["a"] == pytest.approx(0.75)


@settings(max_examples=120)
@given(st.integers(0, 10**6))
def test_singles_are_refused_exactly_when_a_linear_program_finds_a_way_out(seed):
    rng = np.random.default_rng(seed)
    pairs = np.array([rng.permutation(4)[:2] for _ in range(rng.integers(5, 14))])
    home = np.r_[1, rng.integers(-1, 2, len(pairs) - 1)]
    eye = np.eye(4)[:, np.unique(pairs)[1:]]
    design = np.c_[eye[pairs[:, 0]] - eye[pairs[:, 1]], home]
    # The most that a direction can help the winners while hurting none.
    escape = linprog(-design.sum(axis=0), -design, 0 * home, bounds=(-1, 1))
    exists = escape.fun > -1e-9 and np.linalg.matrix_rank(design) == design.shape[1]

    games = co.BradleyTerry(pairs[:, 0], pairs[:, 1], 1, 0, home=home)
    if exists:
        assert games.fit().status == co.Status.OPTIMAL
    else:
        with pytest.raises(ValueError, match=r"no finite|never met|told apart"):
            games.fit()
