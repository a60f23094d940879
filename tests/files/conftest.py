import shlex

import pytest

from couplingopt._cli import main
from couplingopt._io import messages


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, numpy_backend):
    """Run a command in an empty folder, having written the keywords as .csv files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(messages, "_QUIET_SECONDS", float("inf"))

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
