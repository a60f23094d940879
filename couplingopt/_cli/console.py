"""Standard error: notes, warnings and errors, a line each."""

import logging
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._base.messages import command_options
from .._io.messages import log

# The library's messages name its arguments, which are flags here.
_FLAGS = [
    (re.compile(pattern), flag)
    for pattern, flag in (
        (r"\blogits=True", "--logits"),
        (r"\bmass_weighted(=True)?", "--mass-weighted"),
        (r"\b(solver|rule|reference|pseudocount)=", r"--\1 "),
        (r"\bcov_type='cluster'", "--cluster"),
        (r"\bcov_type='HC\d'", "--robust"),
        (r"\bcov_type='nonrobust'", "the default errors"),
        (r"\btol=", "--tol "),
        (r"\bmax_iter\b", "--max-iter"),
        (r"\baverage=True", "--average"),
        (r"\bties=['\"](\w+)['\"]", r"--ties \1"),
        (r"For counts of wins, pass wins / .*", "For counts of wins, use rank."),
        (r"`home`", "--home"),
        (r"If a label cannot occur there, rule it out with candidates=\.", ""),
        (r"`exog`", "--covariates"),
        (r"Put the classifiers on the last axis, .*", "Check --code, or --drop some."),
        (r"\bCode\.from_names\(names, labels=\[\.\.\.\]\)", "--labels"),
        (r"\bcode=Code\.from_names\(columns\)", "no --code"),
    )
]


def say(message: str) -> None:
    """Print a message on one line of standard error."""
    for pattern, flag in _FLAGS:
        message = pattern.sub(flag, message)
    if sys.stderr is not None:
        with suppress(OSError):  # the results matter more than the notes
            print(" ".join(message.split()), file=sys.stderr, flush=True)


class _Notes(logging.Handler):
    """Keeps each note until it is asked to show them."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        self._waiting[prefix + record.getMessage()] = None

    def show(self) -> None:
        for note in self._waiting:
            say(note)
        self._waiting.clear()


@contextmanager
def held_notes(arguments: Namespace) -> Iterator[None]:
    """Show notes and warnings once the work has succeeded, so an error stands alone."""
    notes = _Notes()
    level, propagate = log.level, log.propagate
    log.addHandler(notes)
    log.setLevel(logging.WARNING if arguments.quiet else logging.INFO)
    log.propagate = False
    outside = command_options.set(vars(arguments))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: log.warning(str(message))
            yield
        notes.show()
    except BrokenPipeError:
        notes.show()  # some of the results were seen, so their warnings must be
        raise
    finally:
        command_options.reset(outside)
        log.removeHandler(notes)
        log.setLevel(level)
        log.propagate = propagate


def show_notes() -> None:
    """Show the notes so far, as before a long wait."""
    for handler in log.handlers:
        if isinstance(handler, _Notes):
            handler.show()
