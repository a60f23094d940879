"""The versions of the dependencies that wrote each release's folder.

Only under those must a pickle open. As a script, this prints a line for each
environment that is needed: its folders, a colon, and its requirements.
"""

import json
import os
from importlib.metadata import version
from pathlib import Path

FOLDERS = sorted(
    Path(__file__).parent.glob("format_*"),
    key=lambda folder: int(folder.name.removeprefix("format_")),
)
# The folders that this environment was built for. Then nothing may be skipped.
PINNED = [
    Path(__file__).parent / name
    for name in os.environ.get("COUPLINGOPT_PINNED", "").split()
]


def recorded(folder):
    return json.loads((folder / "versions.json").read_text())


def differences(folder):
    return [
        f"{name} {version(name)} in place of {wanted}"
        for name, wanted in recorded(folder).items()
        if version(name) != wanted
    ]


def environments():
    """Return (folders, versions) pairs; folders whose records agree share one."""
    found = []
    for folder in FOLDERS:
        own = recorded(folder)
        for folders, versions in found:
            if own | versions == versions | own:
                folders.append(folder.name)
                versions.update(own)
                break
        else:
            found.append(([folder.name], own))
    return found


if __name__ == "__main__":
    for folders, versions in environments():
        print(*folders, ":", *map("==".join, versions.items()))
