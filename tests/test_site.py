"""The docs site builds with no warning, and its reference is whole."""

import html
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sphinx.util.inventory import InventoryFile

import rl_agents
import rl_envs
from rl_agents import course, diagnosis, experiments, figures, planning, viewer
from rl_envs import bandits, grids, problems, vector

ROOT = Path(__file__).parents[1]
PUBLIC_MODULES = [rl_agents, course, diagnosis, experiments, figures, planning, viewer]
PUBLIC_MODULES += [rl_envs, bandits, grids, problems, vector]


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site"
    lessons_not_run = "-Dnb_execution_mode=off"  # tests/course runs them
    command = [sys.executable, "-m", "sphinx", "-q", "-W", "-c", "docs", lessons_not_run, ".", folder]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return folder


def text_of(page):
    return " ".join(html.unescape(re.sub("<.*?>", "", page.read_text(encoding="utf-8"), flags=re.S)).split())


@pytest.mark.slow
def test_the_site_is_whole(site):
    inventory = InventoryFile.loads((site / "objects.inv").read_bytes(), uri="").data
    documented = {name.rpartition(".")[2] for kind in ("class", "function", "data") for name in inventory[f"py:{kind}"]}
    for module in PUBLIC_MODULES:
        assert set(module.__all__) - documented == set()
        assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []
    assert {"rl_agents.Agent.learn", "rl_agents.ValueAgent.q_values"} <= inventory["py:method"].keys()

    for agent in rl_agents.AGENTS.values():
        text = text_of(site / f"docs/reference/rl_agents.{agent.__name__}.html")
        for name, default in agent.defaults.items():
            assert f"{name}={default!r}" in text
            assert re.search(rf" {name} – .*? Default: (\S+?)\. ", text)[1] == repr(default)
    assert re.search(r"None become .* epsilon=0\.1\b", text_of(site / "docs/reference/rl_agents.QLearning.html"))

    assert "Classic reinforcement learning" in text_of(site / "index.html")
    for page in site.rglob("*.html"):
        assert not re.search(r'<(script|link|img)[^>]*"(https?:)?//', page.read_text(encoding="utf-8")), page
