"""Sphinx's settings. Build with: sphinx-build -W docs build/docs"""

project = "mlx_kernels"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
html_theme = "sphinx_book_theme"

default_role = "literal"
autodoc_mock_imports = ["mlx_lm"]
autodoc_typehints = "none"
myst_heading_anchors = 3
