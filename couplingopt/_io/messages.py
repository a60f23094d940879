"""Notes and progress for the person who is waiting."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from .._base import messages as base_messages

# Information says how a file was understood; a warning, that something was left out
# or guessed. Scripts see the warnings, and the command line shows both.
log = logging.getLogger("couplingopt")

_QUIET_SECONDS = 0.5
_SECONDS_BETWEEN_LINES = 5.0


def _shortened(text: object) -> str:
    text = str(text)
    return text if len(text) <= 40 else text[:37] + "..."


def quote(text: object) -> str:
    """Quote a cell or a name so that it fits in a one-line message."""
    return repr(_shortened(text))


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few cells or names, and count the rest."""
    return base_messages.listing(map(_shortened, items), most)


def counted(count: int, noun: str) -> str:
    """Return, for example, "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress(task: str, shown: bool = True) -> Iterator[Callable[[float], object]]:
    """Yield a function that reports the share done of a task, if the task is slow.

    A terminal gets a bar, and a log file gets a line now and then.
    """
    shown = shown and sys.stderr is not None
    if shown and sys.stderr.isatty():
        from tqdm import tqdm

        layout = "{l_bar}{bar}| {remaining} left"
        with tqdm(
            desc=task, total=1.0, bar_format=layout, delay=_QUIET_SECONDS, leave=False
        ) as bar:
            yield lambda share: bar.update(min(share, 1.0) - bar.n)
        return

    due = time.monotonic() + _QUIET_SECONDS

    def report(share: float) -> None:
        nonlocal due
        if shown and share < 1 and time.monotonic() > due:
            print(f"{task}: {share:.0%}", file=sys.stderr, flush=True)
            due = time.monotonic() + _SECONDS_BETWEEN_LINES

    yield report
