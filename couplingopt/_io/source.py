"""From a path, a pipe or an open file to unpacked bytes, and to decoded text."""

import bz2
import codecs
import errno
import gzip
import lzma
import os
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

from .._base.messages import option
from .cells import clean, from_utf8
from .messages import advice, listing, log, quote

Source = str | os.PathLike[str] | IO[str] | IO[bytes]

_MAX_BYTES = 20 * 10**9
# A compressed file may unpack to this many bytes, plus a ratio that gzip cannot reach.
_FREE_BYTES, _MAX_RATIO = 100 * 10**6, 1100
MAX_LINE = 10**7

# As a delimiter, a space stands for any run of spaces and tabs.
WHITESPACE = " "

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_DAMAGE = (
    EOFError,
    NotImplementedError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNDECODED_WORD = re.compile(r"\w{0,30}[\udc80-\udcff][\w\udc80-\udcff]*")


@dataclass
class FileOptions:
    """How a file was saved. Whatever is None is worked out from its content."""

    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    missing: Sequence[str] = ()
    progress: bool = False

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            words = {"tab": "\t", "\\t": "\t", "space": WHITESPACE}
            self.delimiter = words.get(self.delimiter, self.delimiter)
            if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
                raise ValueError(
                    f"{option('delimiter')} must be one character, 'tab' or 'space', "
                    f"not {self.delimiter!r}."
                )
        if self.decimal not in (None, ".", ","):
            raise ValueError(
                f"{option('decimal')} must be '.' or ',', not {self.decimal!r}."
            )
        if self.encoding is not None:
            try:
                self.encoding = codecs.lookup(self.encoding).name
                "".encode(self.encoding)
            except LookupError:
                raise ValueError(
                    f"{self.encoding!r} is not an encoding. Try utf-8 or cp1252."
                ) from None
        missing = [self.missing] if isinstance(self.missing, str) else self.missing
        self.missing = tuple(map(str, missing))


def source_name(source: Source) -> str:
    """Return what a message calls a source."""
    if isinstance(source, str | os.PathLike):
        return "standard input" if source == "-" else os.fspath(source)
    return str(getattr(source, "name", "the file"))


def damaged(error: Exception) -> ValueError:
    """Return the error for a file that a library could not unpack or parse."""
    detail = " ".join(str(error).split())[:120] or type(error).__name__
    return ValueError(f"the file is damaged or cut short ({detail}).")


@contextmanager
def open_file(source: Source, options: FileOptions) -> Iterator["File"]:
    """Open a file by its content, whatever its name. Errors within get its name."""
    name = source_name(source)
    try:
        with ExitStack() as stack:
            yield File(_seekable(source, stack), options, stack)
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise OSError(error.errno, error.strerror, name) from None
        raise ValueError(f"{name}: {damaged(error)}") from None
    except UnicodeError as error:
        raise ValueError(
            f"{name}: the file is cut short, or needs another {option('encoding')} "
            f"({error})."
        ) from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error.__cause__


def _seekable(source: Source, stack: ExitStack) -> IO[bytes]:
    """Open a path, or copy a stream to a temporary file, which can be read twice."""
    stream: IO[Any]
    if source == "-":
        if sys.stdin is None:
            raise ValueError("it is closed. Name a file.")
        stream = getattr(sys.stdin, "buffer", sys.stdin)
    elif isinstance(source, str | os.PathLike):
        stream = stack.enter_context(open(os.path.expanduser(source), "rb"))  # noqa: SIM115
        if stream.seekable():
            return stream
    else:
        stream = source
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    while copy.tell() <= _MAX_BYTES and (piece := stream.read(2**20)):
        copy.write(piece.encode() if isinstance(piece, str) else piece)
    return copy


class File:
    """An open file.

    Attributes
    ----------
    options : FileOptions
    stream : binary file
        Its content, unpacked.
    sample : bytes
        The start of that.
    is_packed, is_workbook : bool
    stack : contextlib.ExitStack
        What is closed with the file.
    chunk_size : int
        The bytes that `chunks` reads at once.
    """

    def __init__(
        self, saved: IO[bytes], options: FileOptions, stack: ExitStack
    ) -> None:
        self.options = options
        self._saved, self._size = saved, saved.seek(0, os.SEEK_END)
        self._check_size(self._size)
        saved.seek(0)
        signature = saved.read(10)
        saved.seek(0)

        self.stream, self.stack, self.is_workbook = saved, stack, False
        if signature.startswith(b"PK\x03\x04"):
            archive = stack.enter_context(zipfile.ZipFile(saved))
            self._check_size(sum(member.file_size for member in archive.infolist()))
            self.is_workbook = "xl/workbook.xml" in archive.namelist()
            if not self.is_workbook:
                self.stream = stack.enter_context(archive.open(_only_member(archive)))
        for start, decompress in _DECOMPRESSORS.items():
            if re.match(start, signature):
                self.stream = stack.enter_context(decompress(saved))
        self.is_packed = self.stream is not saved
        self.sample = self.stream.read(2**16)
        self.stream.seek(0)
        self.chunk_size = 2**20

    def share_read(self) -> float:
        """Return how much of the file has been read, from 0 to 1."""
        return self._saved.tell() / max(self._size, 1)

    def start(self) -> str:
        """Return the first of the text, in the stated encoding or the likeliest."""
        encoding = _encoding(self.sample, self.options.encoding)
        return self.sample.decode(encoding, "replace")

    def chunks(self, long_lines: bool = False) -> Iterator[bytes]:
        """Yield the text as UTF-8, in pieces that end where a line does.

        Unless the encoding is stated, other bytes stay, to be read as Windows-1252.
        """
        stated = self.options.encoding
        encoding = _encoding(self.sample, stated)
        decoder = codecs.getincrementaldecoder(encoding)()
        is_kept = unproven = stated is None and encoding.startswith("utf-8")
        self.stream.seek(len(codecs.BOM_UTF8) if encoding == "utf-8-sig" else 0)
        rest, at_end = b"", False
        while not at_end:
            piece = self.stream.read(max(self.chunk_size, len(rest)))
            piece += self.stream.readline(2**12)  # whole lines need no second copy
            self._check_size(self.stream.tell())
            at_end = not piece
            data = rest + (piece if is_kept else decoder.decode(piece, at_end).encode())
            # A last \r may be half of a line's end.
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
            chunk, rest = (data, b"") if at_end else (data[:end], data[end:])
            if len(rest) > MAX_LINE and not long_lines:
                raise ValueError(f"a line is over the limit of {MAX_LINE:,} bytes.")
            unproven = unproven and _is_utf8(chunk)
            if chunk:
                yield chunk

    def text(self) -> str:
        """Return the whole text."""
        return from_utf8(b"".join(self.chunks(long_lines=True)))

    def _check_size(self, unpacked: int) -> None:
        if unpacked > _MAX_BYTES:
            raise ValueError(
                f"the file is over the limit of {_MAX_BYTES / 1e9:g} GB. Split it up."
            )
        if unpacked > _FREE_BYTES + _MAX_RATIO * self._size:
            raise ValueError(
                f"the file unpacks to over {_MAX_RATIO:,} times its size, which is "
                "the limit. If it really is a table, unpack it first."
            )


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not re.match(r"__MACOSX|\.|.*/$|$", member.filename)
    ]
    names = [member.filename for member in members]
    if "content.xml" in names or "[Content_Types].xml" in names:
        raise ValueError("this kind of document is not read. Save it as CSV or .xlsx.")
    if len(members) != 1:
        held = listing(names) or "no file"
        raise ValueError(f"the archive holds {held}. Unpack the one to read.")
    encrypted, method = members[0].flag_bits & 1, members[0].compress_type
    if encrypted or method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("the archive has a password or rare compression. Unpack it.")
    return members[0]


def _encoding(sample: bytes, stated: str | None) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if sample.startswith(mark):
            return encoding
    if stated:
        return stated
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) / 5 and min(even, odd) < max(even, odd) / 5:
        return "utf-16-be" if even > odd else "utf-16-le"
    controls = len(re.findall(rb"[\x01-\x08\x0e-\x19]", sample))
    if controls > len(sample) / 50 or even + odd > 0.9 * len(sample):
        raise ValueError("this is not a text file. Save the table as CSV or .xlsx.")
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
    # Western words have an accent here and there; other scripts fill whole words.
    runs = [len(run) for run in re.findall("[\udc80-\udcff]+", text)]
    if sum(run for run in runs if run > 2) > sum(runs) / 2:
        cure = advice(
            f"State its encoding, as in {option('encoding', 'cp1251')} (Cyrillic), "
            "cp932 (Japanese) or gbk (Chinese)."
        )
        raise ValueError(f"the text is neither UTF-8 nor Western European. {cure}")
    return "utf-8"


def _is_utf8(chunk: bytes) -> bool:
    """Say whether a text is all UTF-8, and warn if it is not."""
    try:
        return chunk.isascii() or bool(chunk.decode())
    except UnicodeDecodeError as error:
        nearby = from_utf8(chunk[max(error.start - 30, 0) : error.end + 30])
    word, example = _UNDECODED_WORD.findall(nearby)[0], option("encoding", "cp1250")
    log.warning(
        f"The file is not UTF-8, so {quote(clean(word))} was read as Windows-1252. "
        + advice(f"If that is garbled, state another, as in {example}.")
    )
    return False
