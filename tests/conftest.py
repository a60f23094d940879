import os
import pickle
import shlex
import signal
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from couplingopt._cli import main

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="fail if a test is skipped"
    )
    parser.addoption("--slow", action="store_true", help="run the slow tests too")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("it takes about a minute; --slow runs it")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_configure(config):
    # Otherwise NumPy would quietly pass the tests of a kernel that does not compile.
    config.addinivalue_line("filterwarnings", "error:The numba kernels are unavailable")
    # A background job starts with Ctrl-C ignored, so tests that press it would hang.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def cold_process(monkeypatch):
    """Forget what earlier tests loaded, or their order would choose the back end."""
    monkeypatch.setattr("couplingopt._jit.backend._spent", 0.0)


@pytest.fixture(params=["numpy", "numba"])
def backend(request, monkeypatch):
    """Run the test once on each back end, pinned for threads and child processes."""
    monkeypatch.setenv("COUPLINGOPT_BACKEND", request.param)
    return request.param


@pytest.fixture
def numpy_backend(monkeypatch):
    """Pin NumPy, for a test of bit-identity between inputs of different sizes."""
    monkeypatch.setenv("COUPLINGOPT_BACKEND", "numpy")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, numpy_backend):
    """Run a command in an empty folder, having written the keywords as .csv files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("couplingopt._io.messages._QUIET_SECONDS", float("inf"))

    def run(command, **files):
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / f"{name}.csv").write_bytes(data)
        try:
            status = main(shlex.split(command))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def press_ctrl_c():
    """Return a function that sends the signal to this process after a delay."""
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread hears signals")
    timers = []

    def press(delay):
        timers.append(threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)))
        timers[-1].start()

    yield press
    for timer in timers:
        timer.cancel()


@pytest.fixture(scope="session")
def shared():
    """The folder that holds data/ and reference/."""
    folder = os.environ.get("COUPLINGOPT_DATA")
    if not folder:
        pytest.skip("set COUPLINGOPT_DATA to a folder with data/ and reference/")
    return Path(folder)


@pytest.fixture
def load_release(monkeypatch):
    """Unpickle from tests/release. Only a failure under other versions is excused."""
    release = Path(__file__).parent / "release"
    monkeypatch.syspath_prepend(release)  # some pickles name a user's own module
    from release_versions import differences

    def load(path):
        path = release / path
        try:
            return pickle.loads(path.read_bytes())
        except Exception as error:
            if changed := differences(path.parent):
                pytest.skip(f"the pickle fails with {', '.join(changed)}: {error!r}")
            raise

    return load
