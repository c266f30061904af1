"""The original env's own picture of a state, made by playing a shortest episode that leads there."""

import contextlib
import sys
from typing import Any

import numpy as np

from rl_envs.compiled import Array
from rl_envs.copying import copy_env, dumps, is_pygame, loads
from rl_envs.tabulation.branching import BRANCHER
from rl_envs.tabulation.continuous import Continuous
from rl_envs.tabulation.patches import PATCHES
from rl_envs.tabulation.sandbox import sandbox
from rl_envs.tabulation.signals import Restart, Signal
from rl_envs.tabulation.table import Graph
from rl_envs.tabulation.unknown import StandIn


class Pictures:
    """The original env, and for each state of a graph the state, action and draws that lead to it."""

    only_draws = True
    """It changes no result, so experiments leave it out when they compare envs."""

    def __init__(self, env: Any, graph: Graph, chosen: Array) -> None:
        self._env, self.chosen = env, chosen
        arrival, trails = graph.arrival, dict[Any, int]()
        self.parent = np.where(arrival < 0, -1, graph.source[arrival])
        self.action: Any = (np.searchsorted(graph.offsets, arrival, side="right") - 1) % graph.n_actions
        self.trail = np.array([trails.setdefault(graph.trails[i], len(trails)) for i in graph.entry[arrival].tolist()])
        for state, trail in graph.start_trails.items():
            self.trail[state] = trails.setdefault(trail, len(trails))
        self.trails = list(trails)

    def render(self, state: int, mode: str, handles: dict[str, Any]) -> Any:
        """What the original's `render` gives in that state of the table.

        :param handles: the windows and images that it has made so far, by attribute. New ones are added.
        """
        route, output = [max(int(self.chosen[state]), 0)], sys.stdout
        while self.parent[route[-1]] >= 0:
            route.append(self.parent[route[-1]])
        env = copy_env(self._env)
        bare = env.unwrapped
        with sandbox(env, branching=True) as variables:
            while not self._play(env, route):
                variables.restore()
            vars(bare).update({name: _typical(value) for name, value in vars(bare).items()} | handles, render_mode=mode)
            with PATCHES.suspended(), contextlib.redirect_stdout(output):
                picture = type(bare).render(bare)
            handles.update({name: value for name, value in vars(bare).items() if is_pygame(value)})
        return picture

    def _play(self, env: Any, route: list[int]) -> bool:
        try:
            for place in reversed(route):
                BRANCHER.follow(self.trails[self.trail[place]])
                env.reset() if self.parent[place] < 0 else env.step(int(self.action[place]))
        except Restart:  # a built-in function has been rerouted
            Signal.raised.clear()
            return False
        return True

    def __deepcopy__(self, memo: Any) -> "Pictures":
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_env": dumps(self._env)}  # which can send a class that was defined in a function

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _env=loads(state["_env"]))


def _typical(value: Any) -> Any:
    """A total of noisy rewards is shown at its mean."""
    if type(value) is Continuous:
        return float(np.mean(value.as_reward()[0]))
    return 0 if issubclass(type(value), StandIn) else value
