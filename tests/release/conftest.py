import pytest
from release_versions import PINNED, differences


def pytest_sessionfinish(session):
    """On the recorded versions nothing has an excuse, so a skip fails the run."""
    if not PINNED:
        return
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    faults = [each for folder in PINNED for each in differences(folder)]
    faults += [
        f"{len(reporter.stats[outcome])} {outcome}"
        for outcome in ("skipped", "xfailed")
        if outcome in reporter.stats
    ]
    if faults:
        reporter.write_line(f"\nCOUPLINGOPT_PINNED forbids: {'; '.join(faults)}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
