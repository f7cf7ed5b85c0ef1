"""Sphinx settings. The manual builds without a network, and with warnings as errors."""

import doctest
import os
import sys
from importlib.metadata import version as installed_version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

project = "astropy_trk"
author = "The astropy_trk developers"
copyright = author
version = release = installed_version(project)

extensions = [
    "gallery",
    "matplotlib.sphinxext.plot_directive",
    "numpydoc",
    "sphinx.ext.intersphinx",
    "sphinx.ext.mathjax",
    # It copies MathJax into the built pages, which would otherwise fetch it from the web.
    "sphinx-mathjax-offline",
    "sphinx_automodapi.automodapi",
    "sphinx_copybutton",
]
exclude_patterns = ["_build"]
default_role = "py:obj"

# An inventory that cannot be read is a warning, so links to other manuals are opt-in.
intersphinx_mapping = {}
if os.environ.get("ASTROPY_TRK_INTERSPHINX"):
    intersphinx_mapping = {
        "astropy": ("https://docs.astropy.org/en/stable/", None),
        "matplotlib": ("https://matplotlib.org/stable/", None),
        "numpy": ("https://numpy.org/doc/stable/", None),
        "python": ("https://docs.python.org/3/", None),
        "scipy": ("https://docs.scipy.org/doc/scipy/", None),
    }

numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
automodapi_toctreedirnm = "api"
# Inheritance diagrams need Graphviz.
automodapi_inheritance_diagram = False
# The fitters inherit __call__, and the results most of their members.
automodsumm_inherited_members = True

plot_formats = [("png", 110)]
plot_include_source = True
plot_html_show_formats = False
plot_html_show_source_link = False
plot_rcparams = {"figure.figsize": (6.4, 4.4)}
plot_apply_rcparams = True
# The plot directive parses doctests, and rejects pytest-doctestplus's flags unless it knows them.
for flag in ("FLOAT_CMP", "IGNORE_OUTPUT", "IGNORE_WARNINGS"):
    doctest.register_optionflag(flag)

# A block that has prompts is copied without them, and without its output.
copybutton_prompt_text = r">>> ?|\.\.\. |\$ "
copybutton_prompt_is_regexp = True
copybutton_line_continuation_character = "\\"

html_theme = "pydata_sphinx_theme"
html_title = project
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_sourcelink = False
templates_path = ["_templates"]
# The pages are too many for the header, so the sidebar lists them all.
html_sidebars = {"**": ["all-pages"]}
html_theme_options = {
    "navbar_center": [],
    "secondary_sidebar_items": {"**": ["page-toc"], "index": []},
    "footer_start": ["copyright"],
    "footer_end": [],
}


def _as_plain_text(app, env, node, text):
    """Docstrings inherited from astropy link to its manual, which is out of reach offline."""
    return text if node["reftarget"].startswith("astropy:") else None


def _plot_in_build_folder(app, config):
    """Keep the files that the examples write out of the source tree."""
    folder = Path(app.doctreedir) / "examples"
    folder.mkdir(parents=True, exist_ok=True)
    config.plot_working_directory = str(folder)


def setup(app):
    app.connect("config-inited", _plot_in_build_folder)
    app.connect("missing-reference", _as_plain_text, priority=900)
