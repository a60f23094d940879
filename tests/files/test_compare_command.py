"""``compare``: what it makes of a file, and whether its figures are right."""

import io
import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, log_loss

import couplingopt as co
from couplingopt._cli import compare, main
from couplingopt._cli.holdout import hold_out
from couplingopt._io.datasets import load_dataset
from couplingopt._io.source import FileOptions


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


def load(frame, label="label", **options):
    text = frame if isinstance(frame, str) else frame.to_csv(index=False)
    return load_dataset(io.StringIO(text), FileOptions(), label=label, **options)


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


def test_it_says_what_became_of_each_column(frame, caplog):
    caplog.set_level(logging.INFO, "couplingopt")
    n = len(frame)
    messy = frame.assign(
        number=range(101, 101 + n),
        PatientId=np.random.default_rng(0).permutation(n) * 7,
        code=[f"c{row}" for row in range(n)],
        site="here",
        blank=None,
        colour=["red", "none", None] * 30,
        doors=["2", "4", "5more"] * 30,
        mass=[f"{row % 7}.5 kg" for row in range(n)],
        age=[row * 7 % 61 if row % 9 else "unknown" for row in range(n)],
    )
    messy.loc[4, "label"] = None
    data = load(messy)
    assert set(data.labels) == {"hid", "hId", "None"}
    age, colour, doors, length, mass, _ = (data.features[j] for j in data.features)
    assert (age.isna().sum(), mass.max()) == (10, 6.5)
    assert (set(colour.dropna()), set(doors)) == ({"red", "none"}, {"2", "4", "5more"})
    np.testing.assert_array_equal(length, frame["length"].drop(4))
    for note in (
        "'number', 'PatientId': an ID",
        "'code': an ID",
        "'site': the same value",
        "'blank': no values",
        "1 row with a missing label",
        "text in 'colour', 'doors'",
        "without the unit 'kg'",
        "'unknown' counts as missing",
        "40 missing values in 'age', 'colour'",
    ):
        assert note in caplog.text


def test_a_header_of_numbers_or_none_at_all(frame):
    numbered = frame.set_axis([1100, 1102.5, "label"], axis=1)
    bare = frame.to_csv(index=False, header=False)
    for data in (load(numbered), load(numbered, None), load(bare, "3")):
        np.testing.assert_array_equal(data.features, frame[["length", "width"]])
    texts = "x,y,p\ny,y,e\nx,n,e\ny,n,p\n"
    assert load(texts, "3").labels.tolist() == ["p", "e", "e", "p"]
    assert load("cap,ring,kind\n" + texts, "3").labels.tolist() == ["p", "e", "e", "p"]


@pytest.mark.parametrize(
    ("cell", "cause"), [("about 3", "is not a number"), ("inf", "is infinite")]
)
def test_one_bad_number_is_named(frame, cell, cause):
    frame = frame.astype(object)
    frame.loc[7, "width"] = cell
    with pytest.raises(ValueError, match=f"row 9, column 'width': .*{cause}"):
        load(frame)


def test_labels_that_cannot_be_compared_are_refused(frame):
    with pytest.raises(ValueError, match="must name a column of at most 200 classes"):
        hold_out(load(frame, "length"), 0.3, 100, 0)
    with pytest.raises(ValueError, match="needs two labels"):
        hold_out(load(frame.assign(label="one")), 0.3, 100, 0)
    with pytest.raises(ValueError, match=r"label=\. The columns are 'length'"):
        load(frame.rename(columns={"label": "kind"}), None)


def test_held_out_rows_teach_nothing(frame):
    frame["subject"] = np.arange(len(frame)) % 10
    frame["width"] = frame["subject"] ** 2
    data = hold_out(load(frame, groups="subject"), 0.3, 100, 0)
    assert len(data.y_train) + len(data.y_test) == len(frame)
    assert not set(data.X_train[:, 1]) & set(data.X_test[:, 1])
    np.testing.assert_allclose(data.X_train.mean(axis=0), 0, atol=1e-12)
