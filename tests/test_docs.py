"""The code in the README, the docs and the examples runs, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))  # tests/course runs the notebooks
READ_FIRST = {"README.md", "getting-started.md"}


def code_of(path):
    text = path.read_text(encoding="utf-8")
    return text if path.suffix == ".py" else "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.S | re.M))


def case(path):
    return pytest.param(path, id=path.name, marks=[] if path.name in READ_FIRST else pytest.mark.slow)


@pytest.mark.parametrize("path", [case(path) for path in PAGES + EXAMPLES if code_of(path)])
def test_the_code_runs(path, tmp_path):
    (tmp_path / "page.py").write_text(code_of(path), encoding="utf-8")
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    result = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
