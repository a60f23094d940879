"""``compare`` reads the same data set from every format."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from couplingopt._io.datasets import hold_out, load_dataset
from couplingopt._io.source import FileOptions

Y = np.arange(24) % 3 + 1
X = np.random.default_rng(0).normal(size=(24, 3)).round(3) * (
    np.arange(72) % 5 > 0
).reshape(24, 3)
TABLE = pd.DataFrame(X, columns=list("uvw")).assign(label=Y)
ROWS = TABLE.to_csv(header=False, index=False)
DECLARED = (
    "% About the data\n@RELATION 'a test'\n@attribute u REAL\n@attribute 'v' numeric\n"
    "@attribute w real % a remark\n@attribute kind { 1, '2',\n 3 }\n\n@DATA\n"
)


def load(content, **options):
    data = content.encode() if isinstance(content, str) else content
    return load_dataset(io.BytesIO(data), FileOptions(), **options)


def libsvm(**options):
    dump_svmlight_file(X, Y, file := io.BytesIO(), **options)
    return file.getvalue()


def sparse_row(row):
    return (
        "{"
        + ", ".join(f"{j} {v:g}" for j, v in enumerate(row) if v != (j == 3))
        + "}\n"
    )


SAME = {
    "LIBSVM": libsvm(zero_based=False),
    "LIBSVM from 0": libsvm(comment="made here", query_id=Y),
    "LIBSVM, packed": gzip.compress(libsvm().replace(b"\n", b" \r\n")),
    "ARFF": DECLARED + ROWS,
    "ARFF with spaces": (DECLARED + ROWS.replace(",", ", ")).replace("\n", "\r\n"),
    "sparse ARFF": DECLARED + "".join(map(sparse_row, TABLE.to_numpy())),
    "Parquet": TABLE.astype({"label": "category"}).to_parquet(),
    "JSON lines": TABLE.to_json(orient="records", lines=True),
}


@pytest.mark.parametrize("form", SAME)
def test_every_format_gives_the_same_split(form):
    expected = hold_out(load(TABLE.to_csv(index=False)), 0.3, 100, 0)
    data = load(SAME[form])
    assert data.labels.tolist() == list(map(str, Y))
    split = hold_out(data, 0.3, 100, 0)
    np.testing.assert_allclose(split.X_train, expected.X_train, atol=1e-12)
    np.testing.assert_array_equal(split.y_test, expected.y_test)


def test_libsvm_features_are_numbers():
    features = load("1 1:-1.0 3:0.5\n-1 2:2\n+1\n").features
    assert features.toarray().tolist() == [[-1, 0, 0.5], [0, 2, 0], [0, 0, 0]]
    assert load(libsvm(query_id=2 * Y), groups="qid").groups.tolist() == list(2 * Y)
    assert (
        load("7 12:30\n8 13:45\n7 12:30\n", label="1").features[1].dtype == "category"
    )


def test_arff_keeps_its_declared_kinds():
    data = load(
        "@relation r\n@attribute 'doors, front' {2,4}\n@attribute note string\n"
        "@attribute y real\n@attribute fruit {pear,'grüne Äpfel',\"it's\"}\n@data\n"
        "2,ok,1.5,pear\n4,'a, b',?,'grüne Äpfel'\n?,ok,1e+2,'it\\'s'\n"
    )
    assert data.labels.tolist() == ["pear", "grüne Äpfel", "it's"]
    doors, note, y = (data.features[column] for column in data.features)
    assert (doors.dtype, doors.isna().sum(), note[1]) == ("category", 1, "a, b")
    np.testing.assert_array_equal(y, [1.5, np.nan, 100])


def test_a_header_may_lack_the_first_column_s_name(run):
    text = "u,v\npear,1.5,2.5\nfig,0.5,3.5\npear,2.5,0.5\n"
    _, _, err = run("compare f.csv", f=text)
    assert "--label. The columns are 1 (which has no" in err
    data = load(text, label="1")
    assert data.labels.tolist() == ["pear", "fig", "pear"]
    assert data.features.iloc[0].tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("u,v\n1,1.5,2.5\n2,0.5,3.5\n1,2.5,0.5\n", "give the header a name for each"),
        ("1 1:2 2:3\n1 1:2 2:3\n2 1:2 2;3\n", "line 3: '2;3' is not a feature"),
        ("1 1:2 2:3\n2 2:2 1:3\n", "line 2: the features' numbers must rise"),
        ("1,2 1:2 2:3\n", "line 1: the label '1,2' is not one number"),
        (DECLARED + "1,2,3,4\n", "line 10, attribute 'kind': '4' is not among"),
        (DECLARED + "1,two,3,1\n", "line 10, attribute 'v': 'two' is not a number"),
        (DECLARED + "1,2,3,1,5\n", "line 10: there are 5 values for 4 attributes"),
        (DECLARED.replace("REAL", "relational"), "line 3: the attribute's type"),
    ],
)
def test_a_refusal_names_the_real_cause(run, content, message):
    status, _, err = run("compare f.csv --label 1", f=content)
    assert (status, message in err) == (2, True), err


@pytest.mark.parametrize("form", ["LIBSVM", "ARFF"])
def test_other_commands_name_the_format(run, form):
    assert f"data set in {form} format" in run("couple f.csv", f=SAME[form])[2]
