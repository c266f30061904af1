"""How a notebook shows agents, solutions, histories and repeated runs. Showing one never changes it."""

from typing import Any

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

from rl_agents.agents.base import Agent
from rl_agents.diagnosis.report import action_name
from rl_agents.experiments import Pulls, Runs
from rl_agents.experiments.reports.tables import TextTable, escaped, figure
from rl_agents.experiments.settings import settings_of
from rl_agents.history import History
from rl_agents.planning import Solution
from rl_agents.plots import histories
from rl_agents.plots.quantities import first_env
from rl_agents.plots.style import Plot
from rl_agents.viewer.dashboard import Dashboard
from rl_agents.viewer.recording import Camera
from rl_agents.viewer.runs import Run
from rl_envs.actions import action_names
from rl_envs.notebook import as_text, can_draw, image, png

MAX_STATES_READ, MAX_ACTIONS_READ = 20_000, 200  # a picture of an agent's policy asks it about every one
STATES_LISTED = 10
RECENT = 100


def agent_html(agent: Agent) -> str:
    """What the agent has learned, how its episodes went, and its settings."""
    settings = [(name, str(value)) for name, value in settings_of(agent).items() if value is not None]
    table = TextTable("", ("setting", "value"), settings, n_names=2).html()
    picture = _values_and_policy(agent, first_env(agent)) if agent.num_timesteps else ""
    return _titled(agent, picture, _progress(agent.history), f"<details><summary>Settings</summary>{table}</details>")


def history_html(history: History) -> str:
    """The learning curve."""
    return _titled(history, _progress(history))


def solution_html(solution: Solution) -> str:
    """The values and the policy on the env's picture, or else those of the first states."""
    model = solution.model
    is_current = model.env is not None and getattr(model.env.unwrapped, "mdp", model.mdp) is model.mdp
    return _titled(solution, is_current and _values_and_policy(solution, model.env) or _first_states(solution))


def runs_html(runs: Runs) -> str:
    """The learning curve, averaged over the runs."""
    name = "returns" if runs.errors is None or np.isnan(runs.errors).all() else "errors"
    return _titled(runs, _curve(np.ma.masked_invalid(getattr(runs, name)).mean(0).filled(np.nan), name))


def pulls_html(pulls: Pulls) -> str:
    """The two curves of the testbed."""
    return _titled(pulls, _curve(pulls.rewards, "rewards", "pull"), _curve(pulls.optimal, "optimal", "pull"))


def _titled(thing: Any, *parts: str) -> str:
    return as_text(f"<p><b>{escaped(repr(thing))}</b></p>" + "".join(f"<div>{part}</div>" for part in parts))


def _progress(history: History) -> str:
    if not history.n_episodes:
        return ""
    name, recent = histories.usual_column(history), history.latest("returns", RECENT)
    words = f"<p>Mean return of the last {len(recent)} episodes: {figure(recent.mean())}</p>" if len(recent) > 1 else ""
    return _curve(getattr(history, name), name, numbers=history.episodes) + words


def _curve(values: Any, name: str, unit: str = "episode", numbers: Any = None) -> str:
    plot = Plot(figsize=(7.2, 2.4), dpi=100, layout="constrained")
    histories.draw_curve(histories.axes_in(plot), values, name, unit, numbers)
    return image(plot._repr_png_(), f"a curve of the {name}")


class Still(Run):
    """An agent and an env as they are now."""

    def __init__(self, agent: Any, env: Any) -> None:
        self.name, self.agent, self.env = "", agent, env

    def status(self) -> str:
        return ""


def _values_and_policy(agent: Any, env: Any) -> str:
    """The viewer's picture, or nothing if it would be slow, blank, or drawn by another package's code."""
    bare: Any = getattr(env, "unwrapped", None)
    is_toy = type(bare) in (CliffWalkingEnv, FrozenLakeEnv) and bare.observation_space.n <= MAX_STATES_READ
    if not (is_toy or can_draw(bare, MAX_STATES_READ) and bare.n_actions <= MAX_ACTIONS_READ):
        return ""
    dashboard = Dashboard([Still(agent, env)], "values", True, curves=False, facts=False)
    pixels, _ = Camera(dashboard, None, 1).frame(dashboard, 0)
    return image(png(pixels), "the values and the policy") if dashboard.panels[0].layers else ""


def _first_states(solution: Solution) -> str:
    model, count = solution.model, len(solution.v)
    names = None if model.env is None else action_names(model.env)
    rows = [
        (str(state), action_name(int(solution.policy[state]), names), figure(solution.v[state]))
        for state in range(min(count, STATES_LISTED))
    ]
    notes = [f"All {count:,} states are in .policy and .v."] * (count > len(rows))
    return TextTable("", ("state", "action", "value"), rows, notes, n_names=2).html()
