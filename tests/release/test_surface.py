"""A program written against a release still finds every name, argument and flag."""

import json

import pytest
from release_surface import surface
from release_versions import FOLDERS

RECORDS = [path for folder in FOLDERS for path in folder.glob("surface.json")]


def takes_every_call(today, released):
    """Tell whether today's parameters accept the released calls, with their meaning."""
    if today is None:
        return False
    positional = released[: released.index("*")] if "*" in released else released
    positional = [each for each in positional if each != "**kwargs"]
    added = set(today) - set(released)
    return (
        today[: len(positional)] == positional
        and set(released) - {"*"} <= set(today)
        and all("=" in each or each.startswith("*") for each in added)
    )


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.parent.name)
def test_todays_surface_includes_the_releases(path):
    released, today = json.loads(path.read_text()), surface()
    assert [name for name in released if name not in today] == []
    changed = {
        name: (today[name], parameters)
        for name, parameters in released.items()
        if parameters is not None and not takes_every_call(today[name], parameters)
    }
    assert changed == {}


def test_the_newest_release_has_its_surface_recorded():
    assert RECORDS[-1].parent == FOLDERS[-1]


@pytest.mark.parametrize(
    ("today", "allowed"),
    [
        ("X y=None * tol=1", True),
        ("X y=None groups=None * seed=0 tol=1 **kwargs", True),
        ("X y=None tol=1", True),
        ("X groups=None y=None * tol=1", False),
        ("X * y=None tol=1", False),
        ("rows y=None * tol=1", False),
        ("X y=None * tol=2", False),
        ("X y=None * tol=1 seed", False),
        ("X y=None", False),
    ],
)
def test_only_optional_additions_keep_a_signature(today, allowed):
    assert takes_every_call(today.split(), ["X", "y=None", "*", "tol=1"]) == allowed
