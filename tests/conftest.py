import json
import os
import pickle
import signal
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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


def pytest_configure(config):
    # Otherwise NumPy would quietly pass the tests of a kernel that does not compile.
    config.addinivalue_line("filterwarnings", "error:The numba kernels are unavailable")
    # A background job starts with Ctrl-C ignored, so tests that press it would hang.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["numpy", "numba"])
def backend(request, monkeypatch):
    """Run the test once on each back end, pinned for threads and child processes."""
    monkeypatch.setenv("COUPLINGOPT_BACKEND", request.param)
    return request.param


@pytest.fixture
def numpy_backend(monkeypatch):
    """Pin NumPy, for a test of bit-identity between inputs of different sizes."""
    monkeypatch.setenv("COUPLINGOPT_BACKEND", "numpy")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds data/ and reference/."""
    folder = os.environ.get("COUPLINGOPT_DATA")
    if not folder:
        pytest.skip("set COUPLINGOPT_DATA to a folder with data/ and reference/")
    return Path(folder)


@pytest.fixture
def load_release():
    """Unpickle from tests/release. Only a failure under other versions is excused."""

    def load(path):
        path = Path(__file__).parent / "release" / path
        versions = json.loads((path.parent / "versions.json").read_text())
        try:
            return pickle.loads(path.read_bytes())
        except Exception:
            if changed := [n for n in versions if version(n) != versions[n]]:
                pytest.skip(f"the pickle needs other versions of {', '.join(changed)}")
            raise

    return load
