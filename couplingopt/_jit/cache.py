"""Keeping numba's cache on disk honest.

numba looks only at a kernel's own file to tell whether its cache is fresh, trusts
whatever it finds there, and lets every process compile at once. So a kernel's files
are named after all the source that it rests on, sealed with a checksum, and written
under a lock.
"""

import ast
import hashlib
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

# A process that holds the lock for longer than any compile takes has been suspended.
_MOST_WAIT_SECONDS = 120.0


def short_digest(content: bytes) -> str:
    """Return a digest that is short enough for a file's name."""
    return hashlib.sha256(content).hexdigest()[:12]


@cache
def _imports(path: Path, source: bytes) -> tuple[Path, ...]:
    """Return the modules that this one imports relatively."""
    imported = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(
                *(node.module or "").split(".")
            )
            names = [
                base,
                base / "__init__",
                *(base / name.name for name in node.names),
            ]
            imported += [name.with_suffix(".py") for name in names]
    return tuple(module for module in imported if module.is_file())


def source_digest(path: Path) -> str:
    """Digest a module with everything that it imports from its own package."""
    sources, waiting = {}, [path]
    while waiting:
        if (module := waiting.pop()) not in sources:
            sources[module] = module.read_bytes()
            waiting += _imports(module, sources[module])
    return short_digest(b"".join(sources[module] for module in sorted(sources)))


@contextmanager
def guarded(folder: Path, kernel: str, version: str, variant: str) -> Iterator[None]:
    """Let numba load or save the files whose names begin ``kernel_version_variant``.

    On entry any that are damaged are gone. If the body succeeds, the rest are sealed.
    """
    name = f"{kernel}_{version}_{variant}"
    seal = folder / f"{name}.sha256"
    with _locked(folder / f"{name}.lock"):
        sealed = _contents(seal)
        if sealed != _checksum(folder, name):
            sealed = b""
            for path in _files(folder, name):
                path.unlink(missing_ok=True)
        yield
        if (checksum := _checksum(folder, name)) != sealed:
            seal.write_bytes(checksum)
            _remove_other_versions(folder, kernel, version)


def _files(folder: Path, name: str) -> list[Path]:
    return sorted(folder.glob(f"{name}-*.nb[ic]"))


def _contents(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _checksum(folder: Path, name: str) -> bytes:
    return hashlib.sha256(b"".join(map(_contents, _files(folder, name)))).digest()


def _remove_other_versions(folder: Path, kernel: str, version: str) -> None:
    any_digest = "[0-9a-f]" * len(version)
    for path in folder.glob(f"{kernel}_{any_digest}_*"):
        if not path.name.startswith(f"{kernel}_{version}_"):
            with suppress(OSError):
                path.unlink()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Wait for other processes, where the system has locks; they only save work."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            stack.enter_context(_holding(stack.enter_context(path.open("ab"))))
        yield


@contextmanager
def _holding(file: IO[bytes]) -> Iterator[None]:
    import fcntl

    deadline = time.monotonic() + _MOST_WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        time.sleep(0.05)
    try:
        yield
    finally:
        # A child forked meanwhile shares the file, so closing it would not unlock it.
        fcntl.flock(file, fcntl.LOCK_UN)
