"""``compare``: whether its figures are right."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, log_loss

import couplingopt as co
from couplingopt._cli import compare, main
from couplingopt._io.datasets import hold_out


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], 30)
    return pd.DataFrame(
        {
            "length": random.normal(2 * y).round(4),
            "width": random.normal(-y).round(4),
            "label": np.array(["hid", "hId", "None"])[y],
        }
    )


@pytest.fixture
def only(monkeypatch):
    """Make ``compare`` try just the given methods."""

    def only(**methods):
        monkeypatch.setattr(compare, "_methods", lambda *_: methods)
        monkeypatch.setattr(compare, "_warm_up", lambda *_: None)

    return only


def test_every_method_is_ranked_and_checked(frame, tmp_path, capsys):
    frame.loc[:2, "label"] = "rare"
    frame.to_csv(path := tmp_path / "data.csv", sep=";", decimal=",")
    plot, scores = tmp_path / "plot.svg", tmp_path / "scores.csv"
    assert main(["compare", str(path), "--plot", str(plot), "-o", str(scores)]) == 0
    out, err = capsys.readouterr()
    table = pd.read_csv(scores, index_col=0)
    assert table["log_loss"].is_monotonic_increasing
    assert sorted(table.index, key=lambda name: out.index(name + "  ")) == [
        *table.index
    ]
    for name in (
        "CoupledSVCCV",
        "CouplingClassifier",
        "Voting rule",
        "Voting features",
    ):
        assert name in out
        assert name in err
    assert "Certified optimal: 100.0%" in out
    assert float(out.split("of them: ")[1][:7]) < 1e-5
    assert "CalibratedClassifierCV (baseline)" in plot.read_text()


def test_the_scores_are_scikit_learn_s_on_digits(only, capsys):
    model = co.JointCouplingClassifier(joint=False)
    only(model=model, prior=DummyClassifier())
    assert main(["compare", "--max-rows", "200", "-o", "-"]) == 0
    out, err = capsys.readouterr()
    assert "of the 1,797 rows; --max-rows 1797" in err
    X, y = compare.load_digits(return_X_y=True)
    data = hold_out(compare.LabelledData(pd.DataFrame(X), y), 0.3, 200, 0)
    table = pd.read_csv(io.StringIO(out), index_col=0)
    expected = log_loss(data.y_test, model.predict_proba(data.X_test))
    assert table.loc["model", "log_loss"] == pytest.approx(expected)
    expected = accuracy_score(data.y_test, model.predict(data.X_test))
    assert table.loc["model", "accuracy"] == pytest.approx(expected)
    assert table.loc["prior", "brier_score"] == pytest.approx(0.9, abs=0.005)


def test_a_wrong_coupling_is_caught(only, capsys):
    class Wrong(co.JointCouplingClassifier):
        def predict_binary(self, X):
            return super().predict_binary(X) ** 2

    only(wrong=Wrong(joint=False))
    assert main(["compare", "--max-rows", "100"]) == 1
    assert "DISAGREES" in capsys.readouterr().out


def test_a_method_that_fails_does_not_stop_the_others(only, capsys):
    only(bad=co.CoupledSVC(C=-1), good=co.JointCouplingClassifier(joint=False))
    assert main(["compare", "--max-rows", "100"]) == 1
    out, err = capsys.readouterr()
    assert ("good" in out, "bad is left out" in err) == (True, True)


@pytest.mark.filterwarnings("default::couplingopt.ConvergenceWarning")
def test_a_method_s_arguments_are_not_called_flags(only, capsys):
    only(short=co.JointCouplingClassifier(max_iter=1))
    main(["compare", "--max-rows", "100"])
    assert "Raise max_iter, tol or the penalty." in capsys.readouterr().err
