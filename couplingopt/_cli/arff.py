"""Data sets in Weka's ARFF.

SciPy reads only a plain form of it. So comments go, sparse rows are filled out, every
word is percent-encoded, and the attributes of free text are kept aside.
"""

import io
import re
from urllib.parse import quote as encode
from urllib.parse import unquote

import pandas as pd
from scipy.io import arff

from .._io.cells import clean
from .._io.form import Form, Row
from .._io.grid import check_cells
from .._io.messages import counted, quote
from .._io.records import table_of_frame
from .._io.source import File
from .._io.table import Table

_WORD = re.compile(
    r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|%.*|([{}])|([^\s,{}%][^\s,{}]*)"""
)
_NUMERIC = ("numeric", "real", "integer")


def read_arff(file: File, form: Form) -> Table:
    """Return the table. A nominal attribute is text, even if its values are digits."""
    lines = enumerate(file.text(form.encoding).splitlines(), 1)
    attributes: list[tuple[str, Row | None]] = []
    for number, line in lines:
        keyword, *words = _words(line) or [""]
        if keyword.lower() == "@data":
            break
        if keyword.lower() == "@attribute":
            attributes.append(_attribute(words, number))
        elif attributes and attributes[-1][1] and keyword:  # its values run on
            attributes[-1][1].extend(w for w in (keyword, *words) if w != "}")
    rows = {}
    for number, line in lines:
        if words := _words(line):
            rows[number] = _row(words, attributes, number)
            check_cells(len(rows) * len(attributes))
    if not rows or not attributes:
        raise ValueError("this ARFF file needs @attribute lines, @data, and then rows.")

    frame = pd.DataFrame(rows.values(), dtype=object)
    typed = [j for j, (_, values) in enumerate(attributes) if values != []]
    declared = (
        f"@attribute a{j} "
        + (f"{{{','.join(v)}}}" if (v := attributes[j][1]) else "real")
        for j in typed
    )
    data = (",".join(row[j] for j in typed) for row in rows.values())
    try:
        text = "\n".join(["@relation r", *declared, "@data", *data])
        parsed = arff.loadarff(io.StringIO(text))[0] if typed else {}
    except (ValueError, arff.ArffError) as error:
        raise ValueError(_fault(rows, attributes) or f"{error}.") from None
    columns = {}
    for j, (_, values) in enumerate(attributes):
        if values is None:
            columns[j] = pd.Series(parsed[f"a{j}"])
        else:
            columns[j] = frame[j].map({word: unquote(word) for word in set(frame[j])})
    names = [unquote(name) for name, _ in attributes]
    table = table_of_frame(pd.DataFrame(columns).set_axis(names, axis=1), form)
    table.kinds = ["number" if values is None else "text" for _, values in attributes]
    return table


def _words(line: str) -> Row:
    """Split at commas and spaces. A brace is a word, and any other is encoded."""
    return [
        m[3] or encode(clean(re.sub(r"\\(.)", r"\1", m[m.lastindex])) or "?", "@?+")
        for m in _WORD.finditer(line)
        if m.lastindex
    ]


def _attribute(words: Row, number: int) -> tuple[str, Row | None]:
    """Return a name and its values: None for numbers, and [] for any text."""
    kind = words[1].lower() if words[1:] else ""
    if kind == "{":
        return words[0], [word for word in words[2:] if word != "}"]
    if kind.startswith((*_NUMERIC, "string", "date")):
        return words[0], None if kind.startswith(_NUMERIC) else []
    raise ValueError(
        f"line {number}: the attribute's type is {quote(unquote(kind))}, but only "
        "numeric, nominal, string and date are read. A name with spaces needs quotes."
    )


def _row(words: Row, attributes: list[tuple[str, Row | None]], number: int) -> Row:
    if words[0] == "{" and words[-1] == "}" and len(words) % 2 == 0:
        given = dict(zip(words[1:-1:2], words[2:-1:2], strict=True))
        zeros = (values[0] if values else "0" for _, values in attributes)
        words = [given.pop(str(j), zero) for j, zero in enumerate(zeros)]
        if given:
            raise ValueError(f"line {number}: there is no attribute {min(given)}.")
    if len(words) != len(attributes) or "{" in words:
        raise ValueError(
            f"line {number}: there are {counted(len(words), 'value')} for "
            f"{counted(len(attributes), 'attribute')}. A value with spaces needs "
            "quotes, and rows' weights are not read."
        )
    return words


def _fault(
    rows: dict[int, Row], attributes: list[tuple[str, Row | None]]
) -> str | None:
    """Name the first value that is wrong, which SciPy does not."""
    for number, row in rows.items():
        for word, (name, values) in zip(row, attributes, strict=True):
            try:
                if word != "?" and values != []:
                    float(word) if values is None else values.index(word)
            except ValueError:
                cause = "a number" if values is None else "among its declared values"
                return (
                    f"line {number}, attribute {quote(unquote(name))}: "
                    f"{quote(unquote(word))} is not {cause}. Correct it, or write ?."
                )
    return None
