"""Formats that name their own columns: Parquet, JSON, PGN and ARFF."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from urllib.parse import quote as encode
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Row, clean, cleaned, from_utf8
from .messages import counted, quote
from .source import File, damaged
from .table import HEAD_ROWS, Block, Table, check_cells

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_SPLIT_JSON = re.compile(r'\s*\{\s*"columns"\s*:\s*\[[^]]*\]\s*,\s*"(index|data)"')
_PGN_TAG = re.compile(r'^\[(\w+) +"(.*)"\][ \t]*\r?$|^[ \t]*[^\s\[]', re.MULTILINE)
_ARFF_WORD = re.compile(
    r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|%.*|([{}])|([^\s,{}%][^\s,{}]*)"""
)

# Given the names of the wanted columns, and the most rows in a batch.
_Batches = Callable[[list[str], int], Iterable[pa.RecordBatch]]


def read_parquet(file: File) -> Table:
    """Return a Parquet file's table. Only the columns in use are read in full."""
    import pyarrow.parquet

    if file.is_packed:
        raise ValueError("this is a Parquet file within an archive. Unpack it.")
    try:
        parquet = pyarrow.parquet.ParquetFile(file.stream)
        schema = parquet.schema_arrow
    except (pa.ArrowException, UnicodeError) as error:
        raise damaged(error) from None

    def batches(names: list[str], size: int) -> Iterator[pa.RecordBatch]:
        try:
            for batch in parquet.iter_batches(size, columns=names, use_threads=False):
                batch.validate(full=True)
                yield batch
        except pa.ArrowException as error:
            raise damaged(error) from None

    return _table(schema, parquet.metadata.num_rows, batches, file)


def read_json(file: File) -> Table:
    """Return the table in JSON lines, or in one JSON document of records or columns."""
    lines = file.start().strip().split("\n")
    if lines[0].startswith("{") and lines[1:] and lines[0].rstrip().endswith("}"):
        frames, n_lines = [], 0
        for chunk in map(from_utf8, file.chunks()):
            frames.append(_json_lines(chunk, n_lines))
            n_lines += chunk.count("\n")
        return _table_of_frame(pd.concat(frames, ignore_index=True), file)
    text = file.text()
    try:
        frame = _parse_json(text, lines=False)
    except ValueError:
        if not re.match(r"\s*\{.*\}\s*(\n\s*\{|$)", text):
            raise _json_fault(text, 0) from None
        frame = _json_lines(text, 0)  # a lone record, or a very long first one
    # The records may be wrapped, as in {"season": 2024, "matches": [{...}, ...]}.
    nested = [name for name in frame if frame[name].map(type).eq(dict).all()]
    if len(nested) == 1 and re.search(r":\s*\[\s*\{", text) and text.lstrip()[0] == "{":
        frame = pd.DataFrame(frame[nested[0]].tolist())
    return _table_of_frame(frame, file)


def _parse_json(text: str, lines: bool) -> pd.DataFrame:
    try:
        return pd.read_json(
            io.StringIO(text),
            orient="split" if not lines and _SPLIT_JSON.match(text) else None,
            lines=lines,
            dtype=False,
            convert_axes=False,
            precise_float=True,
        )
    except (AttributeError, TypeError) as error:  # valid JSON that is no table
        raise ValueError(error) from None


def _json_lines(chunk: str, n_before: int) -> pd.DataFrame:
    try:
        return _parse_json(chunk, lines=True)
    except ValueError as error:
        for number, line in enumerate(chunk.split("\n"), n_before):
            try:
                if line.strip() and not isinstance(json.loads(line), dict):
                    raise ValueError
            except (ValueError, RecursionError):
                raise _json_fault(line, number) from None
        raise ValueError(f"the JSON cannot be read ({error}).") from None


def _json_fault(text: str, n_before: int) -> ValueError:
    """Say where a text stops being JSON, which pandas does not."""
    line, cause = 1, 'this JSON is no table. Give each row a record, as in {"name": 1}'
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        line = error.lineno
        cause = (
            f"the JSON is wrong or cut short at character {error.colno} ({error.msg})"
        )
    except RecursionError:
        cause = "the JSON is nested too deeply"
    return ValueError(f"line {n_before + line}: {cause}.")


def read_pgn(file: File) -> Table:
    """Return a row of tags, such as White, Black and Result, for each game of chess."""
    games: list[dict[str, str]] = []
    in_moves = True
    for chunk in map(from_utf8, file.chunks()):
        for name, value in _PGN_TAG.findall(chunk):
            if name and (in_moves or name in games[-1]):
                games.append({})
            if name:
                games[-1][name] = clean(re.sub(r"\\(.)", r"\1", value))
            in_moves = not name
    return _table_of_frame(pd.DataFrame(games), file)


def read_arff(file: File) -> Table:
    """Return a Weka table. A nominal attribute is text, even if its values are digits.

    SciPy reads only a plain form of ARFF. So comments go, sparse rows are filled out,
    every word is percent-encoded, and the attributes of free text are kept aside.
    """
    from scipy.io import arff

    lines = enumerate(file.text().splitlines(), 1)
    attributes: list[tuple[str, Row | None]] = []
    for number, line in lines:
        keyword, *words = _arff_words(line) or [""]
        if keyword.lower() == "@data":
            break
        if keyword.lower() == "@attribute":
            attributes.append(_arff_attribute(words, number))
        elif attributes and attributes[-1][1] and keyword:  # its values run on
            attributes[-1][1].extend(w for w in (keyword, *words) if w != "}")
    rows = {}
    for number, line in lines:
        if words := _arff_words(line):
            rows[number] = _arff_row(words, attributes, number)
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
        raise ValueError(_arff_fault(rows, attributes) or f"{error}.") from None
    columns = {}
    for j, (_, values) in enumerate(attributes):
        if values is None:
            columns[j] = pd.Series(parsed[f"a{j}"])
        else:
            columns[j] = frame[j].map({word: unquote(word) for word in set(frame[j])})
    names = [unquote(name) for name, _ in attributes]
    table = _table_of_frame(pd.DataFrame(columns).set_axis(names, axis=1), file)
    table.kinds = ["number" if values is None else "text" for _, values in attributes]
    return table


def _arff_words(line: str) -> Row:
    """Split at commas and spaces. A brace is a word, and any other is encoded."""
    return [
        m[3] or encode(clean(re.sub(r"\\(.)", r"\1", m[m.lastindex])) or "?", "@?+")
        for m in _ARFF_WORD.finditer(line)
        if m.lastindex
    ]


def _arff_attribute(words: Row, number: int) -> tuple[str, Row | None]:
    """Return a name and its values: None for numbers, and [] for any text."""
    numeric = ("numeric", "real", "integer")
    kind = words[1].lower() if words[1:] else ""
    if kind == "{":
        return words[0], [word for word in words[2:] if word != "}"]
    if kind.startswith((*numeric, "string", "date")):
        return words[0], None if kind.startswith(numeric) else []
    raise ValueError(
        f"line {number}: the attribute's type is {quote(unquote(kind))}, but only "
        "numeric, nominal, string and date are read. A name with spaces needs quotes."
    )


def _arff_row(words: Row, attributes: list[tuple[str, Row | None]], number: int) -> Row:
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


def _arff_fault(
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


def _table_of_frame(frame: pd.DataFrame, file: File) -> Table:
    """Return the table of a frame. A column of mixed kinds becomes text."""
    arrays = []
    for _, column in frame.items():
        try:
            arrays.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError, UnicodeError):
            arrays.append(_as_text(column.astype(object).where(column.notna(), None)))
    table = pa.table(arrays, list(map(str, frame.columns)))
    return _table(
        table.schema,
        len(table),
        lambda names, size: table.select(names).to_batches(size),
        file,
    )


def _table(schema: pa.Schema, n_rows: int, batches: _Batches, file: File) -> Table:
    if len(set(schema.names)) < len(schema):
        raise ValueError("two columns have the same name. Rename one.")
    paths = sorted(_paths(schema), key=lambda p: not _PANDAS_INDEX.fullmatch(p[0]))
    if not paths:
        raise ValueError("the file is empty.")
    check_cells(n_rows * len(paths))

    def blocks(
        numbers: Sequence[int],
        texts: Sequence[int],
        point: str | None = None,
        size: int = 2**16,
    ) -> Iterator[Block]:
        done, wanted = 0, [*numbers, *texts]
        for batch in batches(sorted({paths[j][0] for j in wanted}), size):
            cells = {j: _cells(batch, paths[j], j in numbers) for j in wanted}
            if len(batch):
                done += len(batch)
                rows = range(done - len(batch) + 1, done + 1)
                yield Block(rows, cells, done / max(n_rows, done))

    first = next(blocks([], range(len(paths)), size=HEAD_ROWS), None)
    head: list[Row] = [
        cleaned(first.cells[j]).to_pylist() if first else [] for j in range(len(paths))
    ]
    names = [clean(_PANDAS_INDEX.sub("", ".".join(path))) for path in paths]
    return Table(names, head, blocks, file.options)


def _paths(fields: Iterable[pa.Field]) -> Iterator[list[str]]:
    """Yield the names that lead to each column, within records that are nested."""
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from ([field.name, *path] for path in _paths(field.type))
        else:
            yield [field.name]


def _cells(batch: pa.RecordBatch, path: list[str], as_numbers: bool) -> pa.Array:
    array = batch.column(path[0])
    for name in path[1:]:
        array = pc.struct_field(array, array.type.get_field_index(name))
    if as_numbers and (
        pa.types.is_floating(array.type) or pa.types.is_integer(array.type)
    ):
        return array.cast(pa.float64(), safe=False)
    try:
        return array.cast(pa.string()).cast(pa.binary()).fill_null(b"")
    except pa.ArrowException:  # a list, which may be a team
        return _as_text(array.to_pylist())


def _as_text(values: Iterable[object]) -> pa.BinaryArray:
    texts = ("" if value is None else str(value) for value in values)
    return pa.array([text.encode("utf-8", "replace") for text in texts], pa.binary())
