"""The commands on machines that are set up differently."""

import os
import subprocess
import sys

import pytest


def run(command, **variables):
    words = [sys.executable, "-m", "rl_agents", *command.split()]
    return subprocess.run(words, env=os.environ | variables, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "status", "text"), [("list agents", 0, "TD(λ)"), ("list γ", 1, "γ"), ("solve --help", 0, "--gamma")]
)
def test_a_pipe_gets_utf_8_whatever_its_code_page(command, status, text):
    result = run(command, PYTHONIOENCODING="cp1252")
    assert result.returncode == status and text in (result.stderr if status else result.stdout)


def test_plain_pygame_is_answered_with_the_repair(tmp_path, monkeypatch):
    (tmp_path / "pygame.py").touch()
    monkeypatch.chdir(tmp_path)
    result = run("record cliff -o a.gif", PYTHONPATH=str(tmp_path))
    assert result.returncode == 1 and result.stderr.endswith(" -m pip install --force-reinstall pygame-ce\n")
