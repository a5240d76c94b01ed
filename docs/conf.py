"""Sphinx's settings. `make docs` builds the site, and treats a broken link as an error."""

import densescan

project, release = "densescan", densescan.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme, html_show_copyright = "furo", False
default_role = "py:obj"
myst_heading_anchors = 3
autodoc_member_order, autodoc_typehints = "bysource", "none"
autodoc_default_options = {"members": True, "exclude-members": "get_metadata_routing"}
numpydoc_show_class_members = False


def _skip_scikit_learns(app, what, name, member, skip, options):
    """scikit-learn generates the `set_*_request` methods, with links into its own site."""
    return skip or name.endswith("_request")


def setup(app):
    app.connect("autodoc-skip-member", _skip_scikit_learns)
