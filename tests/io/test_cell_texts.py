"""Cells that look like numbers, comments, signatures or formulas."""

import io
import re
from functools import partial

import numpy as np
import pytest
from saved_files import edited_sheet, workbook

import couplingopt as co
from couplingopt._io.datasets import load_dataset
from couplingopt._io.source import FileOptions


@pytest.mark.parametrize("text", ["E0", "E38", "-e1", ".e5", "(E1)", "$e2", "e3%"])
def test_an_exponent_alone_is_text(text):
    content = f"{text},a/b\n{text},0.5\n"
    assert co.read_predictions(io.StringIO(content))["sample"].item() == text
    read = co.read_games(io.StringIO(f"{text},winner,loser\n{text},{text},x\n"))
    assert read["side_a"].item() == text
    data = load_dataset(
        io.StringIO(f"{text},label\n1.5,{text}\n2.5,x\n"), FileOptions()
    )
    assert data.labels.tolist() == [text, "x"]


@pytest.mark.parametrize("name", ['"##ing"', "##ing", '"# 7"', '"```"', '"%"', "##"])
@pytest.mark.parametrize("delimiter", ",\t")
def test_a_row_name_is_no_comment(name, delimiter):
    text = f"id,a/b\n{name},0.25\n## a remark\n# s0,0.75\ns2,0.5\n"
    read = co.read_predictions(io.StringIO(text.replace(",", delimiter)))
    assert read["sample"].values.tolist() == [name.strip('"'), "s2"]


@pytest.mark.parametrize("label", ["PAR1", "BZh9", "%PDF", "CDF", "@relation"])
def test_a_header_is_no_signature(label):
    read = co.read_predictions(io.StringIO(f"{label}/PAR2\n0.25\n"))
    assert (read["classifier"].item(), read.item()) == (f"{label}/PAR2", 0.25)


@pytest.mark.parametrize("formula", ["=A2", '=IF(A2="","",A2)'])
def test_a_formula_with_no_saved_value_is_refused(formula):
    for read, rows in (
        (co.read_games, [["winner", "loser"], ["x", "y"], ["y", formula]]),
        (co.read_predictions, [["a/b", "a/c"], [0.5, 0.5], [0.5, formula]]),
        (co.read_predictions, [["a", "b"], [formula] * 2, [0.5, formula]]),
    ):
        with pytest.raises(ValueError, match=r"row \d, column .* no saved value"):
            read(io.BytesIO(workbook(data=rows)))


def test_a_saved_empty_text_is_missing():
    content = workbook(data=[["a/b", "a/c"], [0.25, "=T(A2)"]])
    saved = edited_sheet(content, partial(re.sub, b'r="B2"', b'r="B2" t="str"'))
    np.testing.assert_array_equal(
        co.read_predictions(io.BytesIO(saved)), [[0.25, np.nan]]
    )
