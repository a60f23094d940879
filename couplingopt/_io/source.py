"""From a path, a pipe or an open file to rows of cells."""

import bz2
import gzip
import lzma
import os
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

from .delimited import read_delimited
from .form import MAX_BYTES, Form, HeaderTest, Row, Source
from .messages import listing

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE = (
    EOFError,
    SyntaxError,  # what XML parsers raise
    gzip.BadGzipFile,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)


class Rows(NamedTuple):
    """A file's rows, empty ones included. A workbook has no delimiter."""

    cells: Iterator[Row]
    delimiter: str | None
    share_read: Callable[[], float]


def source_name(source: Source) -> str:
    """Return what a message calls a source."""
    if isinstance(source, str | os.PathLike):
        return "standard input" if source == "-" else os.fspath(source)
    return str(getattr(source, "name", "the file"))


@contextmanager
def open_rows(source: Source, form: Form, is_header: HeaderTest) -> Iterator[Rows]:
    """Open a file by its content, whatever its name. Errors get the file's name."""
    name = source_name(source)
    try:
        with ExitStack() as stack:
            yield _rows(_seekable(source, stack), form, is_header, stack)
    except _DAMAGE as error:
        raise ValueError(
            f"{name}: the file is damaged or cut short ({error})."
        ) from None
    except UnicodeError as error:
        raise ValueError(
            f"{name}: the file is cut short or has another --encoding ({error})."
        ) from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error.__cause__


def _seekable(source: Source, stack: ExitStack) -> IO[bytes]:
    """Open a path, or copy a stream to a temporary file, which can be read twice."""
    stream: IO[Any]
    if source == "-":
        stream = getattr(sys.stdin, "buffer", sys.stdin)
    elif isinstance(source, str | os.PathLike):
        stream = stack.enter_context(open(os.path.expanduser(source), "rb"))  # noqa: SIM115
        if stream.seekable():
            return stream
    else:
        stream = source
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    while piece := stream.read(2**20):
        copy.write(piece.encode() if isinstance(piece, str) else piece)
        _check_size(copy.tell())
    return copy


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"the file is over the limit of {MAX_BYTES / 1e9:g} GB. Split it up."
        )


def _rows(file: IO[bytes], form: Form, is_header: HeaderTest, stack: ExitStack) -> Rows:
    size = file.seek(0, os.SEEK_END)
    _check_size(size)
    file.seek(0)
    signature = file.read(8)
    file.seek(0)

    stream = file
    if signature.startswith(b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(file))
        _check_size(sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" in archive.namelist():
            from .workbook import read_workbook

            cells, share_read = read_workbook(file, form.sheet, is_header, stack)
            return Rows(cells, None, share_read)
        stream = stack.enter_context(archive.open(_only_member(archive)))
    for start, decompress in _DECOMPRESSORS.items():
        if signature.startswith(start):
            stream = stack.enter_context(decompress(file))
    if form.sheet is not None:
        raise ValueError("--sheet is for .xlsx workbooks, and this is not one.")
    cells, delimiter = read_delimited(stream, form, is_header)
    return Rows(cells, delimiter, lambda: 1.0 if file.closed else file.tell() / size)


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not member.filename.startswith(("__MACOSX", "."))
    ]
    names = [member.filename for member in members]
    if "content.xml" in names or "[Content_Types].xml" in names:
        raise ValueError("this kind of document is not read. Save it as CSV or .xlsx.")
    if len(members) != 1:
        raise ValueError(f"the archive holds {listing(names)}. Unpack the one to read.")
    encrypted = members[0].flag_bits & 1
    if encrypted or members[0].compress_type not in _ZIP_METHODS:
        raise ValueError("the archive has a password or rare compression. Unpack it.")
    return members[0]
