"""What ``compare`` makes of a file's columns and rows."""

import io
import logging
import re

import numpy as np
import pandas as pd
import pytest

from couplingopt._io.datasets import hold_out, load_dataset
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


def load(frame, label="label", **options):
    text = frame if isinstance(frame, str) else frame.to_csv(index=False)
    return load_dataset(io.StringIO(text), FileOptions(), label=label, **options)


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
def test_one_bad_number_is_named(run, frame, cell, cause):
    frame = frame.astype(object)
    frame.loc[7, "width"] = cell
    status, _, err = run("compare f.csv", f=frame.to_csv(index=False))
    assert status == 2
    assert re.search(f"row 9, column 'width': .*{cause}", err)


def test_labels_that_cannot_be_compared_are_refused(run, frame):
    unlabelled = frame.rename(columns={"label": "kind"})
    for table, flags, message in (
        (frame, "--label length", "must name a column of at most 200 classes"),
        (frame.assign(label="one"), "", "needs two labels"),
        (unlabelled, "", "--label. The columns are 'length'"),
    ):
        status, _, err = run(f"compare f.csv {flags}", f=table.to_csv(index=False))
        assert (status, message in err) == (2, True), err


def test_held_out_rows_teach_nothing(frame):
    frame["subject"] = np.arange(len(frame)) % 10
    frame["width"] = frame["subject"] ** 2
    data = hold_out(load(frame, groups="subject"), 0.3, 100, 0)
    assert len(data.y_train) + len(data.y_test) == len(frame)
    assert not set(data.X_train[:, 1]) & set(data.X_test[:, 1])
    np.testing.assert_allclose(data.X_train.mean(axis=0), 0, atol=1e-12)
