"""Sphinx settings for the manual."""

import shutil
from pathlib import Path

import couplingopt

project = "couplingopt"
author = copyright = "the couplingopt developers"
release = couplingopt.__version__

extensions = ["myst_nb", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "conf.py"]
templates_path = ["_templates"]
html_theme = "furo"
html_title = project
myst_heading_anchors = 3
autodoc_typehints = "none"
napoleon_use_ivar = True

# The tutorials are run as notebooks. Sphinx reads only its own folder.
nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_mode = "force"
nb_execution_timeout = 300
nb_execution_raise_on_error = True
nb_merge_streams = True
_here = Path(__file__).parent
shutil.rmtree(_here / "tutorials", ignore_errors=True)
shutil.copytree(_here.parent / "tutorials", _here / "tutorials")
