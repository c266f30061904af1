"""Editors, type checkers and `help` see each agent's real settings."""

import pydoc
import re
import subprocess
import sys
from pathlib import Path

import jedi
import pytest

import rl_agents

ROOT = Path(rl_agents.__file__).parents[1]


@pytest.mark.parametrize(
    ("call", "names"),
    [("QLearning(p, e, eps", ["epsilon="]), ("PPO(p, e, clip_range", ["clip_range=", "clip_range_vf="])],
)
def test_jedi_completes_a_setting(call, names):
    script = jedi.Script(
        f"import rl_agents\nrl_agents.{call}", project=jedi.Project(ROOT), environment=jedi.InterpreterEnvironment()
    )
    assert [completion.name for completion in script.complete()] == names


@pytest.mark.slow
def test_mypy_rejects_a_misspelt_setting(tmp_path):
    (tmp_path / "script.py").write_text(
        "from rl_agents import PPO, QLearning\n"
        'QLearning("TabularPolicy", "Taxi-v4", epsilon=0.1, gamma=1, seed=0).learn(1e5).q_table\n'
        'PPO(policy="MlpPolicy", env="CartPole-v1", learning_rate=lambda left: left, n_steps=8)\n'
        'QLearning("TabularPolicy", "Taxi-v4", epsilion=0.1)\n'
    )
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--follow-imports=silent",
        f"--cache-dir={tmp_path}",
        tmp_path / "script.py",
    ]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"script.py:(\d): error: (.{38})", said) == [("4", 'Unexpected keyword argument "epsilion"')]


def test_every_agent_is_exported():
    for cls in rl_agents.AGENTS.values():
        assert getattr(rl_agents, cls.__name__) is cls and cls.__name__ in dir(rl_agents)
    assert all(hasattr(rl_agents, name) for name in rl_agents.__all__) and not hasattr(rl_agents, "QLearner")


@pytest.mark.parametrize("cls", rl_agents.AGENTS.values())
def test_help_explains_every_setting(cls):
    text = pydoc.render_doc(cls)
    assert [name for name in ("policy", "env", *cls.defaults) if f":param {name}:" not in text] == []
