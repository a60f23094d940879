"""The package's imports point one way, and reach no dependency's private names."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import couplingopt as co

PACKAGE = Path(co.__file__).parent
# Each may import from those before it. Layers that share a line are strangers.
LAYERS = [
    "exceptions",
    "_base",
    "_jit _codes _inference",
    "_engine _games",
    "_declared",
    "_coupling",
    "_calibration",
    "_svm _joint _voting",
    "classifiers",
    "_onnx _io plotting",
    "_cli",
    "__init__ __main__",
]
LEVEL = {name: level for level, line in enumerate(LAYERS) for name in line.split()}


def imports():
    """Yield each file's layer and path, with each dotted name that it imports."""
    for path in sorted(PACKAGE.rglob("*.py")):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        package = ".".join(["couplingopt", *parts[:-1]])
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    yield parts, [*module.split("."), alias.name]


def test_every_module_has_a_layer():
    entries = {path.stem for path in PACKAGE.iterdir()} - {"__pycache__", "py"}
    assert entries <= set(LEVEL)
    loose = [path.name for path in PACKAGE.glob("_[!_]*.py")]
    assert not loose


def test_imports_point_to_earlier_layers():
    backward = [
        ("/".join(parts), ".".join(name))
        for parts, name in imports()
        if name[0] == "couplingopt"
        and len(name) > 1
        and name[1] != parts[0]
        and LEVEL.get(name[1], -1) >= LEVEL[parts[0]]
    ]
    assert not backward


def test_no_private_name_of_a_dependency_is_imported():
    private = [
        ("/".join(parts), ".".join(name))
        for parts, name in imports()
        if name[0] != "couplingopt"
        and any(part.startswith("_") and not part.endswith("__") for part in name)
    ]
    assert not private
