"""What a user may state about a file, and the limits on its size."""

import codecs
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO

from .._base.messages import option

Source = str | os.PathLike[str] | IO[str] | IO[bytes]
Row = list[str]
HeaderTest = Callable[[Row], bool]

MAX_BYTES = 20 * 10**9
# A compressed file may unpack to this many bytes, plus a ratio that gzip cannot reach.
FREE_BYTES, MAX_RATIO = 100 * 10**6, 1100
SHEET_ROWS = 2**20
MAX_LINE = 10**7
MAX_COLUMNS = 100_000
MAX_CELLS = 500 * 10**6

# As a delimiter, a space stands for any run of spaces and tabs.
WHITESPACE = " "
_DELIMITER_WORDS = {"tab": "\t", "\\t": "\t", "space": WHITESPACE}


@dataclass
class Form:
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
            self.delimiter = _DELIMITER_WORDS.get(self.delimiter, self.delimiter)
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
        words = [self.missing] if isinstance(self.missing, str) else self.missing
        self.missing = [str(word) for word in words]
