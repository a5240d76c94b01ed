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


def _skip_generated(app, what, name, member, skip, options):
    """scikit-learn generates `set_*_request`, and a NamedTuple its fields' docstrings."""
    return skip or name.endswith("_request") or (member.__doc__ or "").startswith("Alias for field")


def setup(app):
    app.connect("autodoc-skip-member", _skip_generated)
