"""The commands on machines that are set up differently."""

import os
import subprocess
import sys

import pytest


def run(command, **variables):
    words = [sys.executable, "-m", "rl_agents", *command.split()]
    return subprocess.run(words, env=os.environ | variables, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(("command", "status"), [("list agents", 0), ("list γ", 1), ("--help", 0), ("solve -h", 0)])
def test_a_pipe_gets_utf_8_whatever_its_code_page(command, status):
    piped, usual = (run(command, PYTHONIOENCODING=encoding) for encoding in ("cp1252", "utf-8"))
    assert (piped.returncode, piped.stdout, piped.stderr) == (status, usual.stdout, usual.stderr)
    assert "list" not in command or "γ" in piped.stdout + piped.stderr


def test_plain_pygame_is_answered_with_the_repair(tmp_path):
    (tmp_path / "pygame.py").touch()
    result = run(f"record cliff -o {tmp_path / 'a.gif'}", PYTHONPATH=str(tmp_path))
    assert result.returncode == 1 and result.stderr.endswith(" -m pip install --force-reinstall pygame-ce\n")
