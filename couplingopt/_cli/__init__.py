"""The ``couplingopt`` command. Each subcommand is a module with a ``run`` function."""

import sys
from collections.abc import Sequence
from importlib import import_module

from .arguments import build_parser
from .console import held_notes, say

BAD_INPUT = 2
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.command is None:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")  # a locale may lack a label's letters
    try:
        with held_notes(arguments):
            # Loaded this late so that --help does not wait for NumPy.
            return import_module(f".{arguments.command}", __name__).run(arguments)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return _BROKEN_PIPE
    except KeyboardInterrupt:
        say("couplingopt: interrupted.")
        return _INTERRUPTED
    except MemoryError:
        cause = "there is not enough memory. Split the file into parts."
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except (ImportError, ValueError) as error:
        cause = str(error)
    say(f"couplingopt: error: {cause}")
    return BAD_INPUT
