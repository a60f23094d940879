"""The ``couplingopt`` command. Each subcommand is a module with a ``run`` function."""

import sys
from collections.abc import Sequence
from importlib import import_module

from .._base.messages import command_options
from .._io.messages import held_notes, say
from .arguments import build_parser, file_first


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status.

    That is 2 for bad input and, as in a shell, 128 plus the number of a signal.
    """
    parser = build_parser()
    arguments = parser.parse_args(file_first(sys.argv[1:] if argv is None else argv))
    if arguments.command is None:
        parser.print_help(sys.stderr)
        return 2
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")  # a locale may lack a label's letters
    outside = command_options.set(vars(arguments))
    try:
        with held_notes(arguments.quiet):
            # Loaded this late so that --help does not wait for NumPy.
            return import_module(f".{arguments.command}", __name__).run(arguments)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return 141
    except KeyboardInterrupt:
        say("couplingopt: interrupted.")
        return 130
    except MemoryError:
        cause = "there is not enough memory. Split the file into parts."
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except (ImportError, ValueError) as error:
        cause = str(error)
    finally:
        command_options.reset(outside)
    say(f"couplingopt: error: {cause}")
    return 2
