import hashlib
import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings


def _kernel_cache():
    # numba misses edits to a callee in another file, so key on all the kernels.
    package = Path(find_spec("couplingopt").origin).parent
    kernels = sorted(package.glob("_backends/numba/*.py"))
    paths = [package / "_base" / "precision.py", *kernels]
    source = b"".join(path.read_bytes() for path in paths)
    digest = hashlib.sha256(source).hexdigest()[:16]
    return Path(tempfile.gettempdir()) / f"couplingopt-kernels-{digest}"


os.environ.setdefault("NUMBA_CACHE_DIR", str(_kernel_cache()))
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
