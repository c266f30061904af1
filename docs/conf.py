"""The docs site: the README, the manual, the course and the API reference.

From the top of a clone, `sphinx-build -W -c docs . build/site` writes it. The whole clone is the source, so that
the pages' links are the same here as in any Markdown viewer.
"""

import re
import shutil
import sys
from pathlib import Path

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "rl-classics"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.viewcode", "api_reference"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "examples/*.md", "examples/*.ipynb"]
exclude_patterns = [".*", "**/.*", "build"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
nb_execution_mode = "force"
nb_execution_in_temp = nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_ipywidgets_js = {}
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]  # a widget needs a kernel

default_role = "py:obj"
add_module_names = autodoc_inherit_docstrings = autosummary_generate = False
smartquotes_action = "D"  # dashes only, since quotes in docstrings are Python's
autodoc_member_order = "bysource"
autodoc_typehints = "none"
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = html_css_files = ["site.css"]
html_math_renderer = "mathml"
html_copy_source = html_show_copyright = False


def toctree(caption, pages):
    return "\n".join(["", "```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *pages, "```", ""])


def add_sidebar(app, page, source):
    """List the manual in the order of the README's table, then the course and the reference."""
    if page == root_doc:
        source[0] += toctree("Manual", re.findall(r"^\| \[.*?\]\((docs/\S+|CHANGELOG)\.md\)", source[0], re.M))
        source[0] += toctree("Course", ["examples/README", "examples/[0-9]*"])
        source[0] += toctree("API reference", ["docs/reference/section-*"])


def write_math(translator, node):
    """As MathML, which a browser draws without fetching a script."""
    translator.body.append(tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def add_index(app, error):
    if error is None and app.builder.format == "html":
        shutil.copyfile(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.add_html_math_renderer("mathml", (write_math, None), (write_math, None))
    app.connect("source-read", add_sidebar)
    app.connect("build-finished", add_index)
