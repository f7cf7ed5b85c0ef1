"""Sphinx settings. The manual builds without a network, and with warnings as errors."""

import doctest
import os
from importlib.metadata import version as installed_version

project = "astropy_trk"
author = "The astropy_trk developers"
copyright = author
version = release = installed_version(project)

extensions = [
    "matplotlib.sphinxext.plot_directive",
    "numpydoc",
    "sphinx.ext.intersphinx",
    "sphinx_automodapi.automodapi",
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

html_theme = "alabaster"
html_title = project
html_theme_options = {
    "description": "Fit any astropy model to data with errors on every axis and intrinsic scatter",
    "page_width": "1240px",
    "sidebar_width": "240px",
    "code_font_size": "0.8em",
}


def _as_plain_text(app, env, node, text):
    """Docstrings inherited from astropy link to its manual, which is out of reach offline."""
    return text if node["reftarget"].startswith("astropy:") else None


def setup(app):
    app.connect("missing-reference", _as_plain_text, priority=900)
