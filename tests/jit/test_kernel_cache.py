"""The kernels' cache on disk: reused, never stale, and never the cause of an error."""

import importlib
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from couplingopt._jit.cache import guarded

CALLER = """
from couplingopt._jit.compilation import kernel
from .callee import scaled

@kernel
def entry(x):
    return scaled(x)
"""
CALLEE = """
from couplingopt._jit.compilation import helper
from .constants import FACTOR

@helper
def scaled(x):
    return FACTOR * x
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "toy_kernels"
    folder.mkdir()
    sources = {"__init__": "", "caller": CALLER, "callee": CALLEE}
    for name, source in (sources | {"constants": "FACTOR = 2"}).items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return folder


def fresh_run():
    """Import anew, as a later process would; return the answer and numba's record."""
    for name in [name for name in sys.modules if name.startswith("toy_kernels")]:
        del sys.modules[name]
    entry = importlib.import_module("toy_kernels.caller").entry
    answer = entry(1.0)
    (dispatcher,) = entry.compiled.values()
    return answer, dispatcher.stats


def test_a_later_run_reuses_the_code_until_something_that_it_imports_changes(package):
    assert fresh_run()[1].cache_misses
    (package / "unrelated.py").write_text("")
    answer, stats = fresh_run()
    assert (answer, len(stats.cache_hits), len(stats.cache_misses)) == (2, 1, 0)
    (package / "constants.py").write_text("FACTOR = 3")
    answer, stats = fresh_run()
    assert answer == 3
    assert len(list(Path(stats.cache_path).glob("*.nbc"))) == 1


def flipped(content):
    middle = len(content) // 2
    return (
        content[:middle]
        + bytes(byte ^ 255 for byte in content[middle : middle + 8])
        + content[middle + 8 :]
    )


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda content: b""),
        ("nbc", lambda content: content[: len(content) // 2]),
        ("nbc", flipped),
        ("sha256", flipped),
    ],
)
def test_a_damaged_file_is_replaced(package, suffix, damage):
    (path,) = Path(fresh_run()[1].cache_path).glob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    answer, stats = fresh_run()
    assert (answer, len(stats.cache_hits)) == (2, 0)
    assert fresh_run()[1].cache_hits


def test_a_folder_in_the_way_is_no_error(package):
    (path,) = Path(fresh_run()[1].cache_path).glob("*.nbi")
    path.unlink()
    path.mkdir()
    assert fresh_run()[0] == 2


def refuse(*args, **kwargs):
    raise PermissionError


def test_a_failed_save_is_no_error(package, monkeypatch):
    monkeypatch.setattr("os.replace", refuse)
    answer, stats = fresh_run()
    assert answer == 2
    assert not list(Path(stats.cache_path).glob("*.nbc"))


def test_kernels_run_where_no_folder_is_writable(package, monkeypatch):
    # Permissions do not stop root, so refuse numba's probe for a writable folder.
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    answer, stats = fresh_run()
    assert (answer, stats.cache_path) == (2, None)


def test_a_second_compiler_waits_for_the_first(tmp_path):
    pytest.importorskip("fcntl")
    entered = threading.Event()

    def second():
        with guarded(tmp_path, "toy", "0", "0"):
            entered.set()

    thread = threading.Thread(target=second)
    with guarded(tmp_path, "toy", "0", "0"):
        thread.start()
        assert not entered.wait(0.1)
    thread.join()
    assert entered.is_set()
