"""The sessions in the guide to the command line."""

import doctest
import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "command-line.md"
SESSION = r"```console\n\$ cat (\w+)\.csv\n(.*?)\$ couplingopt (.*?)\n(.*?)```"


def test_the_guide_s_sessions_print_what_they_show(run):
    sessions = re.findall(SESSION, GUIDE.read_text("utf-8"), re.DOTALL)
    assert len(sessions) == 4
    for name, content, command, shown in sessions:
        out = run(command, **{name: content})[1]
        assert doctest.OutputChecker().check_output(shown, out, doctest.ELLIPSIS), out
