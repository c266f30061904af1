"""The things that a viewer advances: what they have in common, and an agent or a person acting."""

import secrets
from collections import deque
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents.planning import Solution, solve
from rl_agents.plots.quantities import is_prediction_agent
from rl_agents.plots.slices import Slice
from rl_agents.policies import policy_in
from rl_envs.actions import action_names
from rl_envs.bandits import BanditEnv
from rl_envs.compiled import Array
from rl_envs.copying import reseed
from rl_envs.finite import FiniteEnv
from rl_envs.global_random import GlobalRandom
from rl_envs.rendering.canvas import figure

MAX_EPISODES = 10_000  # of which returns are kept
BY_VISITS = " by visits"  # the remark on a setting that falls as a state is visited


Facts = tuple[tuple[str, str], ...]
"""What is written under an env: pairs of a name and a value, such as ("reward", "−1")."""


class Curve(NamedTuple):
    title: str
    unit: str
    x: Array
    y: Array


class Setting(NamedTuple):
    """A setting that the user can change: its value now, and what it was given as, which may be a schedule."""

    value: float
    given: Any
    remark: str = ""


def can_go_on(grid: Any) -> bool:
    """Whether an episode can go on in a grid that has been edited, perhaps under the agent's feet."""
    return bool(grid.tiles[grid.cells[grid.position]].standable)


def undo_changes(env: gym.Env[Any, Any]) -> None:
    """Put an env whose walls move back to its first layout."""
    if isinstance(env.unwrapped, FiniteEnv):
        env.unwrapped.restart()


class Run:
    """What one panel shows: a process in `env` that advances a step at a time. The overlays read `agent`."""

    agent: Any
    env: gym.Env[Any, Any]
    name: str
    has_agent = True
    learns = False
    finished = False
    steps = 0
    unit = "step"
    episode = 0
    """The number of the present episode."""
    observation: Any = None
    """What the agent sees now, if that is known."""
    slice: Slice | None = None
    """Where the overlays are drawn, if not on the env's own picture."""
    facts: Facts = ()
    """The numbers of the latest step."""

    @property
    def usual_speed(self) -> float:
        return self.env.metadata.get("render_fps") or 30

    @property
    def is_bandit(self) -> bool:
        return isinstance(self.env.unwrapped, BanditEnv)

    def advance(self, steps: int) -> None:
        raise NotImplementedError

    def settings(self) -> dict[str, Setting]:
        """Those that `change` takes."""
        return {}

    def change(self, name: str, value: Any) -> None:
        """Go on with another value of a setting. Like `move_to` and `restart`, it refuses by raising `ValueError`."""
        raise NotImplementedError

    def move_to(self, env: gym.Env[Any, Any]) -> None:
        """Go on in an edited copy of the grid, with all that has been learned."""
        raise ValueError(f"{self.name} cannot move to another grid")

    def restart(self) -> None:
        """Begin again, with the settings and the grid as they are now."""
        raise ValueError(f"{self.name} cannot begin again")

    def rest(self) -> None:
        """Leave the agent free for other code to use."""

    def catch_up(self) -> None:
        """Take note of what other code has done to the agent."""

    def status(self) -> str:
        raise NotImplementedError

    def curve(self) -> Curve:
        raise NotImplementedError

    def step_facts(self, action: Any, reward: float) -> Facts:
        facts = (("reward", figure(reward, 4)),)
        if action is None or getattr(self.env.action_space, "n", None) == 1:
            return facts
        names = action_names(self.env)
        shown = names[int(action)] if names else " ".join(figure(x, 4) for x in np.ravel(action)[:4].tolist())
        return ("action", shown), *facts


class Acting(Run):
    """Episodes of a policy that does not learn, in a copy of the env."""

    limit: int | None = None
    """It finishes after this many episodes."""

    def __init__(self, name: str, agent: Any, env: gym.Env[Any, Any], seed: int | None, deterministic: bool) -> None:
        self.name, self.seed = name, seed
        self.deterministic = deterministic and not is_prediction_agent(agent)  # that one shows its target policy
        self._use(agent, env)
        self._start()

    def _use(self, agent: Any, env: gym.Env[Any, Any]) -> None:
        self.policy = policy_in(env, agent, None if self.seed is None else [self.seed, 1])
        self.agent, self.env = agent, env

    def _start(self) -> None:
        self.returns: deque[float] = deque(maxlen=MAX_EPISODES)
        self.episodes, self.steps, self.facts, self.finished = 0, 0, (), False
        streams = secrets.randbits(32) if self.seed is None else self.seed
        self._global_random = GlobalRandom(streams)  # for an env or a policy that draws from `random` or `np.random`
        reseed(self.env, streams)
        with self._global_random:
            self.begin(self.seed)

    def restart(self) -> None:
        undo_changes(self.env)
        self._use(self.agent, self.env)
        self._start()

    def settings(self) -> dict[str, Setting]:
        solved = isinstance(self.agent, Solution) and not self.is_bandit
        return {"gamma": Setting(self.agent.gamma, self.agent.gamma)} if solved else {}

    def change(self, name: str, value: Any) -> None:
        self._use(self._solved(self.env, value), self.env)

    def move_to(self, env: gym.Env[Any, Any]) -> None:
        self._use(self._solved(env, self.agent.gamma) if isinstance(self.agent, Solution) else self.agent, env)
        if not (self.ending or can_go_on(env.unwrapped)):
            self.begin()

    def _solved(self, env: gym.Env[Any, Any], gamma: float) -> Solution:
        """The optimal solution of a changed problem, to show in place of the present one's."""
        shown = self.agent
        if not np.allclose(shown.v, solve(self.env, shown.gamma, shown.horizon).v, atol=1e-6):
            raise ValueError(f"{self.name} is not the optimal solution, so it cannot be worked out again")
        return solve(env, gamma, shown.horizon)

    def begin(self, seed: int | None = None) -> None:
        self.observation, self.info = self.env.reset(seed=seed)
        self.episode = self.episodes + 1
        self.memory, self.length, self.total, self.ending = None, 0, 0.0, ""

    def advance(self, steps: int) -> None:
        with self._global_random:
            for _ in range(steps):
                if not self.finished:
                    self._step()

    def _step(self) -> None:
        if self.ending:
            self.begin()
            if not self.is_bandit:  # the first state of an episode gets a frame of its own
                self.facts = ()
                return
        mask = self.policy.mask(self.env, self.info)
        action, self.memory = self.policy.act(self.observation, self.deterministic, mask, self.memory)
        self.take(action)

    def take(self, action: Any) -> tuple[float, bool, bool]:
        self.observation, paid, terminated, truncated, self.info = self.env.step(action)
        reward = float(paid)
        self.steps, self.length, self.total = self.steps + 1, self.length + 1, self.total + reward
        self.facts = self.step_facts(action, reward)
        if terminated or truncated:
            self.ending = "ended" if terminated else "out of time"
            self.episodes += 1
            self.returns.append(self.total)
            self.finished = self.episodes == self.limit
        return reward, terminated, truncated

    def status(self) -> str:
        if self.is_bandit:
            return f"pull {self.steps:,}" + (
                f" · mean reward {figure(sum(self.returns) / len(self.returns))}" if self.returns else ""
            )
        episode = "" if self.limit == 1 else f"episode {self.episode:,} · "
        return f"{episode}step {self.length:,} · return {figure(self.total, 5)}" + f" · {self.ending}" * bool(
            self.ending
        )

    def curve(self) -> Curve:
        numbers = np.arange(self.episodes - len(self.returns), self.episodes) + 1
        return Curve("return", "episodes", numbers, np.array(self.returns))
