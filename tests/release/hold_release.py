"""Store what the installed release makes: ``python hold_release.py format_N``.

The new folder gets the public surface, the pickles and netCDF files, the versions that
wrote them, and the release's answers about its own pickles and every earlier one. It
never changes again.
"""

import gzip
import json
import pickle
import sys
from importlib.metadata import version
from pathlib import Path

from release_cases import RESULTS, pickles
from release_questions import answers
from release_surface import surface

import couplingopt as co

# The packages whose classes the pickles name. pandas keeps its text in pyarrow.
DEPENDENCIES = (
    *("numpy", "scipy", "pandas", "xarray", "scikit-learn", "statsmodels"),
    "pyarrow",
)


def store_surface(folder):
    lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in surface().items()]
    (folder / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def store(folder):
    folder.mkdir()
    store_surface(folder)
    for name, data in pickles().items():
        (folder / f"{name}.pickle").write_bytes(data)
    by_name = {name: getattr(co, name) for name in co.__all__}
    (folder / "by_name.pkl").write_bytes(pickle.dumps(by_name))
    for name, make in RESULTS.items():
        make().to_netcdf(folder / f"{name}.nc", engine="scipy")
    expected = {
        f"{path.parent.name}/{path.name}": answers(
            path.stem, pickle.loads(path.read_bytes())
        )
        for path in sorted(folder.parent.glob("format_*/*.pickle"))
    }
    text = json.dumps(expected, separators=(",", ":"))
    (folder / "answers.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    versions = {name: version(name) for name in DEPENDENCIES}
    (folder / "versions.json").write_text(json.dumps(versions, indent=2) + "\n")


if __name__ == "__main__":
    print(f"Holding couplingopt {co.__version__} from {co.__file__}")
    store(Path(__file__).parent / sys.argv[1])
