"""Seeded damage to every format. COUPLINGOPT_FUZZ_ROUNDS lengthens the run."""

import bz2
import gzip
import io
import logging
import lzma
import os
import random
import re

import pytest
from saved_files import frame, unzipped, workbook, zipped

import couplingopt as co
from couplingopt._io import grid
from couplingopt._io.codes import load_code
from couplingopt._io.datasets import load_dataset
from couplingopt._io.source import File, FileOptions

ROUNDS = int(os.environ.get("COUPLINGOPT_FUZZ_ROUNDS", "12"))
PAIRS = "id,a/b,a/c,b/c\ns1,0.9,0.4,0.7\ns2,0.125,NA,1\ns3,0,0.5,0.031\n"
GAMES = "home,away,winner,n\nx,y,x,1\ny,z+w,draw,2\nz,x,1-0,3\n"
TOKENS = [
    *(bytes([byte]) for byte in b"\n\r\t ,;\"'#%{}[]:/+-.0123eE?\\\x00\xe9"),
    *b'NA inf 1e999 null "" ## ``` Total,1,2,3 1,234 99999999999999999999'.split(),
    *("²٣\u2028".encode(), b"\n\n", b"\n# note\n", b"\n,,,\n", b"\nSource: x,,,\n"),
]


def dataset(file):
    return load_dataset(file, FileOptions(), label="1")


def plain(content):
    return lambda damage: damage(
        content.encode() if isinstance(content, str) else content
    )


def part_of(book):
    def damaged(damage):
        members = unzipped(book)
        name = damage.random.choice([*members, *["xl/worksheets/sheet1.xml"] * 9])
        return zipped(**members | {name: damage(members[name])})

    return damaged


BOOK = workbook(data=[["id", "a/b", "a/c"], ["s1", 0.5, "=B2"], ["s2", 1, None]])
NESTED = frame(GAMES).assign(meta=[{"k": [1]}] * 3)
FORMATS = {
    "CSV": plain(PAIRS),
    "semicolons": plain(PAIRS.replace(",", ";").replace(".", ",")),
    "spaces": plain(PAIRS.replace(",", " ")),
    "UTF-16": plain(PAIRS.encode("utf-16")),
    "games": plain(GAMES),
    "scores": plain("home,away,home_goals,away_goals\nx,y,1,2\ny,x,0,0\n"),
    "square": plain(",x,y,z\nx,0,1,2\ny,1,-,0\nz,3,1,\n"),
    "code": plain("a,b,c\n1,-1,0\n1,0,-1\n0,1,-1\n"),
    "gzip": plain(gzip.compress(PAIRS.encode(), mtime=0)),
    "bzip2": plain(bz2.compress(PAIRS.encode())),
    "xz": plain(lzma.compress(PAIRS.encode())),
    "zip": plain(zipped(p=PAIRS)),
    "xlsx": plain(zipped(**unzipped(BOOK) | {"docProps/core.xml": "<a/>"})),
    "xlsx parts": part_of(BOOK),
    "Parquet": plain(NESTED.to_parquet(compression=None)),
    "JSON lines": plain(NESTED.to_json(orient="records", lines=True)),
    "JSON": plain(NESTED.to_json(orient="records")),
    "PGN": plain('[White "x"]\n[Black "y"]\n[Result "1-0"]\n\n1. e4 1-0\n\n' * 2),
    "LIBSVM": plain("1 1:0.5 3:2\n2 qid:1 2:-1\n1 1:1 2:1e3\n"),
    "ARFF": plain(
        "@relation r\n@attribute k {a,'b c'}\n@attribute u real\n"
        "@attribute s string\n@data\na,1,x\n'b c',?,y\n{1 2.5}\n"
    ),
}


class Damage:
    """Inserts, overwrites, removes or repeats a few pieces of some bytes."""

    def __init__(self, seed, start=0):
        self.random, self.start = random.Random(seed), start

    def __call__(self, data):
        for _ in range(self.random.randint(1, 4)):
            i = self.random.randint(min(self.start, len(data)), len(data))
            j = i + self.random.choice([0, 0, 1, 1, 3, 12])
            token = self.random.choice(TOKENS)
            byte = self.random.randbytes(j - i)
            data = (
                data[:i]
                + self.random.choice([token, token, byte, b"", data[i:j] * 2])
                + data[j:]
            )
        return data


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_is_read_or_refused_in_one_line(name):
    readers = [co.read_predictions, co.read_games, dataset]
    if name == "code":
        readers.append(lambda file: load_code(file, "classifiers", None))
    for seed in range(ROUNDS):
        content = FORMATS[name](Damage(f"{name} {seed}"))
        for read in readers:
            try:
                read(io.BytesIO(content))
            except ValueError as error:
                # Our own messages end a sentence; a stray one from a library does not.
                message = str(error)
                assert re.fullmatch(r"the file: .*([.?]|decimal=',')", message), content


@pytest.mark.parametrize("name", ["CSV", "semicolons", "spaces", "games", "scores"])
def test_arrow_reads_a_chunk_as_python_reads_its_rows(name, monkeypatch, caplog):
    """The head is cut to a few rows and the chunks to a few lines, to reach Arrow."""
    caplog.set_level(logging.INFO, "couplingopt")
    monkeypatch.setattr(grid, "HEAD_ROWS", 6)
    monkeypatch.setattr("couplingopt._io.delimited._SAMPLE_LINES", 6)
    monkeypatch.setattr(
        File, "chunk_size", property(lambda _: 60, lambda *_: None), False
    )
    header, body = FORMATS[name](bytes).split(b"\n", 1)
    start = header + b"\n" + 4 * body
    read = co.read_games if name in ("games", "scores") else co.read_predictions
    whole, taken = grid.Grid._whole, []

    def outcome(content, method):
        monkeypatch.setattr(grid.Grid, "_whole", method)
        caplog.clear()
        try:
            result = read(io.BytesIO(content))
        except ValueError:
            return None  # of several faults, either may be named
        table = result if read is co.read_games else result.to_pandas()
        return table.to_csv(), caplog.messages

    def spied(*arguments):
        taken.append(block := whole(*arguments))
        return block

    for seed in range(2 * ROUNDS):
        again = header + b"\n" if seed % 5 == 0 else b""
        content = Damage(seed, len(start))(start + 3 * body + again + 2 * body)
        assert outcome(content, spied) == outcome(content, lambda *_: None), content
    assert any(taken)
