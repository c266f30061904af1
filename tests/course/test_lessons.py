"""Each notebook of the course runs in a real kernel, and what its text says is true of its output."""

import ast
import inspect
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from rl_agents.course.exercises import EXERCISES

EXAMPLES = Path(__file__).parents[2] / "examples"
LESSONS = sorted(EXAMPLES.glob("*.ipynb"))
each_lesson = pytest.mark.parametrize("path, exercise", list(zip(LESSONS, EXERCISES, strict=True)), ids=list(EXERCISES))
CHECK_CLAIMS = """
import inspect, runpy
claims = runpy.run_path({file!r})["lesson_{number}"]
claims(*map(globals().get, inspect.signature(claims).parameters))
"""


@each_lesson
def test_a_lesson_is_listed_has_no_stored_output_and_sets_its_exercise(path, exercise):
    assert f"]({path.name})" in (EXAMPLES / "README.md").read_text(encoding="utf-8")
    code = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)
    stub = ast.parse(code[-1].source).body[0]
    parameters = list(inspect.signature(EXERCISES[exercise].answer).parameters)
    assert (stub.name, [argument.arg for argument in stub.args.args]) == (exercise, parameters)


@pytest.mark.slow
@each_lesson
def test_a_lesson_runs_and_its_claims_hold(path, exercise, tmp_path):
    notebook, claims = nbformat.read(path, 4), str(Path(__file__).with_name("claims.py"))
    notebook.cells.append(nbformat.v4.new_code_cell(CHECK_CLAIMS.format(file=claims, number=path.name[:2])))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2
    assert any(output.get("data", {}).get("text/plain", "").startswith("# rl_agents.") for output in outputs)
    assert outputs[-1].text.startswith(f"{exercise} returns nothing so far")
    assert list(tmp_path.iterdir()) == []
