"""``couple`` on a table with a row for each comparison."""

import numpy as np
import pytest
import xarray as xr
from saved_files import frame

LONG = (
    "query,a,b,probability\nq2,elm,oak,0.4\nq1,pear,fig,0.625\nq2,ash,elm,0.25\n"
    "q1,fig,pear,0.375\nq2,ash,oak,NA\n"
)
RANKED = [["q2", "oak"], ["q2", "elm"], ["q2", "ash"], ["q1", "pear"], ["q1", "fig"]]
SHARES = [9 / 17, 6 / 17, 2 / 17, 0.625, 0.375]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (LONG, ""),
        (LONG.replace(",", ";").replace(".", ","), "--rule quadratic --diagnostics"),
        (frame(LONG).to_parquet(), ""),
        (
            LONG.replace("a,b,probability", "x,y,z"),
            "--side-a x --side-b y --probability z",
        ),
        (LONG.replace("query", "case"), "--by case"),
    ],
    ids=range(5),
)
def test_a_long_table_gives_each_query_s_labels_best_first(run, content, flags):
    status, out, err = run(f"couple t.csv {flags}", t=content)
    assert status == 0, err
    assert frame(out).iloc[:, :2].to_numpy().tolist() == RANKED
    np.testing.assert_allclose(frame(out)["probability"], SHARES, atol=1e-6)


def test_a_long_table_takes_weights_and_several_columns_of_queries(run):
    text = "judge,qid,doc1,doc2,p,n\nj,1,x,y,0.9,3\nj,1,y,x,0.5,1\nk,1,x,y,0.25,1\n"
    command = "couple t.csv --by judge,qid --weights n"
    result = frame(run(command, t=text)[1])
    assert result["judge"].tolist() == list("jjkk")
    np.testing.assert_allclose(result["probability"], [0.8, 0.2, 0.75, 0.25], atol=1e-6)
    assert run(f"{command} -o r.nc")[0] == 0
    assert xr.load_dataset("r.nc")["judge"].values.tolist() == ["j", "k"]


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (LONG.replace("0.25", "25"), "", "row 4, column 'probability': 25 is not a"),
        (LONG.replace("ash,elm", "elm,elm"), "", "row 4, column 'b': a label is set"),
        (LONG.replace("probability", "z"), "", "name the column for --probability"),
        (LONG.replace("probability", "logit"), "", "needs --logits"),
        (LONG, "--labels a,b", "--labels does not go with"),
        (LONG.replace("query", "case"), "", "If a column names queries, pass --by"),
    ],
)
def test_a_fault_in_a_long_table_is_named(run, content, flags, message):
    assert message in run(f"couple t.csv {flags}", t=content)[2]


@pytest.mark.parametrize("names", ["H/D,H/A,D/A", "H.D,H.A,D.A", "V1,V2,V3"])
def test_sides_beside_predictions_make_no_long_table(run, names):
    _, out, _ = run("couple t.csv", t=f"home,away,{names}\nx,y,0.625,{5 / 7},0.6\n")
    np.testing.assert_allclose(frame(out).iloc[:, -3:], [[0.5, 0.3, 0.2]], atol=1e-6)
