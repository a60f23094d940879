"""The examples in the README, the manual, the docstrings and the tutorials run."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

import couplingopt as co

plt = pytest.importorskip("matplotlib.pyplot")

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = {name: getattr(co, name) for name in co.__all__} | {
    f"plotting.{name}": getattr(co.plotting, name) for name in co.plotting.__all__
}


def examples_of(name):
    return doctest.DocTestFinder().find(PUBLIC[name], name, module=False, globs={})


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_python_blocks_run(page):
    blocks, namespace = BLOCK.findall(page.read_text("utf-8")), {}
    exec(compile("\n".join(blocks), page.name, "exec"), namespace)
    assert len(namespace) > 1


@pytest.mark.parametrize(
    "name", [name for name in PUBLIC if any(t.examples for t in examples_of(name))]
)
def test_docstring_examples_give_what_they_show(name):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for test in examples_of(name):
        assert runner.run(test).failed == 0


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("tutorials/*.py")), ids=lambda script: script.stem
)
def test_tutorials_run_draw_and_leave_no_files(script, tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.close(plt.gcf())))
    runpy.run_path(str(script), run_name="__main__")
    assert shown
    assert not list(tmp_path.iterdir())


def test_the_reference_lists_exactly_the_public_names():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert set(re.findall(r"^   ([\w.]+)$", page, re.MULTILINE)) == set(PUBLIC)
