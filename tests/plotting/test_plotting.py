"""Each plot draws the numbers that it should."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import couplingopt as co
from couplingopt import plotting


@pytest.fixture(autouse=True)
def _drawn_and_closed():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def texts(items):
    return [item.get_text() for item in items]


def test_reliability_matches_scikit_learn_in_any_column_order():
    random = np.random.default_rng(0)
    p = random.dirichlet([1, 1, 1], 500)
    labels = np.array(["pear", "apple", "fig"])
    y = labels[random.multinomial(1, p).argmax(axis=1)]
    ax = plotting.plot_reliability(y, p, labels=labels, n_bins=7, name="array")
    result = co.couple(pd.DataFrame(p, columns=labels), "ovr", rule="normalize")
    assert plotting.plot_reliability(y, result, n_bins=7, name="result", ax=ax) is ax
    share, confidence = calibration_curve(
        labels[p.argmax(axis=1)] == y, p.max(axis=1), n_bins=7, strategy="quantile"
    )
    first, _diagonal, second = ax.lines
    for curve in (first, second):
        np.testing.assert_allclose(curve.get_data(), [confidence, share])
    assert texts(ax.get_legend().get_texts()) == ["array", "result"]


def test_reliability_does_not_guess_labels():
    with pytest.raises(ValueError, match="3 columns for 2 labels"):
        plotting.plot_reliability(["a", "b"], np.eye(3)[:2])
    with pytest.raises(ValueError, match="'c', which is not among"):
        plotting.plot_reliability(["a", "c"], np.eye(2), labels=["a", "b"])


@pytest.mark.parametrize("model", [LogisticRegression(), SVC()])
def test_each_region_has_its_label_s_colour(model):
    X = pd.DataFrame({"east": [0, 9, 0], "north": [0, 0, 9]})
    y = ["$a_$", "b", "c"]
    ax = plotting.plot_decision_regions(model.fit(X, y), X, y)
    image = ax.images[0].get_array()
    corners = [image[0, 0, :3], image[0, -1, :3], image[-1, 0, :3]]
    np.testing.assert_allclose(corners, [to_rgb(f"C{k}") for k in range(3)])
    assert ax.get_xlabel() == "east"
    with pytest.raises(ValueError, match="two features"):
        plotting.plot_decision_regions(model, np.eye(3))


def test_a_point_takes_the_colour_of_the_label_with_its_index():
    X = pd.DataFrame({"east": [0, 9, 0], "north": [0, 0, 9]})
    y = pd.Series(["a", "b", "c"])
    ax = plotting.plot_decision_regions(LogisticRegression().fit(X, y), X, y[::-1])
    colours = ax.collections[-1].get_facecolors()[:, :3]
    np.testing.assert_allclose(colours, [to_rgb(f"C{k}") for k in range(3)])


def test_convergence_shows_the_gap_of_the_chosen_sample():
    problem = co.CouplingProblem([[0.3, 0.3, 0.4], [0.9, 0.6, 0.1]], "ovr")
    result = problem.solve("em", history=True)
    ax = plotting.plot_convergence(result, sample=1)
    expected = result["gap_history"][1].clip(1e-16)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), expected)
    assert texts(ax.get_legend().get_texts()) == ["em"]
    with pytest.raises(ValueError, match="history=True"):
        plotting.plot_convergence([problem.solve("em")])


def test_convergence_falls_back_on_the_loss_without_a_proof():
    problem = co.CouplingProblem([[0.99, 0.02, 0.97]], "ovo", rule="reverse_kl")
    result = problem.solve(history=True)
    ax = plotting.plot_convergence({"best start": result})
    losses = result["loss_history"][0]
    assert ax.lines[0].get_ydata()[0] == pytest.approx(losses[0] - losses.min())


def test_a_code_is_drawn_with_its_names():
    code = co.Code.one_vs_one(["pear", "apple", "fig"])
    ax = plotting.plot_code(code)
    np.testing.assert_array_equal(ax.collections[0].get_array(), code.matrix)
    assert texts(ax.get_yticklabels()) == list(code.names)
    assert ax.yaxis_inverted()


def test_strengths_are_sorted_with_their_intervals():
    results = co.BradleyTerry(["a", "b"], ["b", "c"], [2, 3], [6, 9]).fit()
    ax = plotting.plot_strengths(results, alpha=0.1, max_players=2)
    assert texts(ax.get_yticklabels()) == ["c", "b"]
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, results.conf_int(0.1).loc[["c", "b"]])
    assert ax.get_title() == "The strongest 2 of 3 players"


def test_regions_follow_the_order_of_the_columns_drawn():
    X = pd.DataFrame({"u": [-2.0, -1, 1, 2], "v": [1.0, -1, -1, 1]})
    model = LogisticRegression().fit(X, [0, 0, 1, 1])
    plain, swapped = (
        plotting.plot_decision_regions(model, X[list(order)]).images[0].get_array()
        for order in ("uv", "vu")
    )
    np.testing.assert_allclose(swapped, plain.transpose(1, 0, 2))


def test_reliability_keeps_named_columns_and_rows_together():
    frame = pd.DataFrame([[0.8, 0.2], [0.2, 0.8]], columns=["a", "b"])
    y = pd.Series(["a", "b"])
    ax = plotting.plot_reliability(y, frame, labels=["b", "a"])
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.8, 1]])
    ax = plotting.plot_reliability(y[::-1], frame)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.8, 1]])
    with pytest.warns(UserWarning, match="lacks 1.*paired by position"):
        plotting.plot_reliability(y.rename({1: 7}), frame)
    with pytest.raises(ValueError, match="scores or logits"):
        plotting.plot_reliability(y, 5 * frame)


def test_an_impossible_selection_is_refused():
    result = co.CouplingProblem([[0.9, 0.6, 0.1]], "ovr").solve("em", history=True)
    with pytest.raises(ValueError, match="sample must be below 1"):
        plotting.plot_convergence(result, sample=1)
    with pytest.raises(ValueError, match="max_players"):
        plotting.plot_strengths(co.BradleyTerry("a", "b", 2, 1).fit(), max_players=0)


def test_one_labels_reliability_matches_scikit_learn():
    random = np.random.default_rng(0)
    p, labels = random.dirichlet([1, 2, 3], 500), [10, 2, 0]
    y = np.array(labels)[random.multinomial(1, p).argmax(axis=1)]
    named = dict(zip(map(str, labels), p.T, strict=True))
    for at, label in enumerate(labels):
        share, mean = calibration_curve(
            y == label, p[:, at], n_bins=10, strategy="quantile"
        )
        for form in pd.DataFrame(p, columns=labels), pl.DataFrame(named), p[:, at]:
            ax = plotting.plot_reliability(
                pl.Series(y), form, label=label, ax=plt.gca()
            )
            curves = [line for line in ax.lines if line.get_marker() == "o"]
            np.testing.assert_allclose(curves[-1].get_data(), [mean, share])
        assert ax.get_xlabel() == f"Probability of {'the label' if at else 10}"
    with pytest.raises(ValueError, match="label=7 is not among"):
        plotting.plot_reliability(y, p, label=7)


def test_strengths_on_the_elo_scale_with_their_ranks():
    results = co.BradleyTerry(["a", "b"], ["b", "c"], [80, 52], [20, 48]).fit()
    ax = plotting.plot_strengths(results, scale="elo", ranks=True)
    board = results.leaderboard("elo")
    np.testing.assert_allclose(ax.lines[0].get_xdata(), board["rating"])
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, board[["lower", "upper"]])
    assert texts(ax.child_axes[0].get_yticklabels()) == ["1", "2–3", "2–3"]
