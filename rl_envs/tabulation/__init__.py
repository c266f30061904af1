"""An ordinary env's exact table, found by calling its `reset` and `step` in every way that their draws can fall."""

import math
import sys
import time
from collections.abc import Callable
from random import Random
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from rl_envs.copying import copy_env
from rl_envs.settings import whole
from rl_envs.tabulation.branching import BRANCHER
from rl_envs.tabulation.deadlines import Deadlines
from rl_envs.tabulation.env import Findings, TabulatedEnv
from rl_envs.tabulation.loops import LoopWatcher
from rl_envs.tabulation.replay import Replay
from rl_envs.tabulation.sandbox import sandbox
from rl_envs.tabulation.search import Search
from rl_envs.tabulation.signals import Restart, Signal, TabulationError
from rl_envs.tabulation.stepping import Stepper
from rl_envs.tabulation.table import Graph
from rl_envs.twins.original import unmodified
from rl_envs.wrappers import only_watches, time_limits, wrappers_of

__all__ = ["TabulatedEnv", "TabulationError", "tabulate"]

MAX_STATES, MAX_CALLS = 200_000, 4_000_000
REHEARSED_CALLS = 300
QUIET_SECONDS = 2.0


def tabulate(
    env: str | gym.Env[Any, Any],
    state: Callable[[Any], Any] | None = None,
    *,
    max_states: int = MAX_STATES,
    max_calls: int = MAX_CALLS,
) -> gym.Env[Any, Any]:
    """A finite env that behaves as `env` does, and has an exact table. Its `unwrapped` is a `TabulatedEnv`.

    Raises `TabulationError`, a `ValueError`, with the cause if there is no such table or it cannot be sure of one.

    :param env: an env with `Discrete` actions, or its id. Wrappers count as a part of it. It is left as it was.
    :param state: a function from the env to its state. By default the state is found from the env's attributes.
    :param max_states: the most states to find, not counting the number of steps taken.
    :param max_calls: the most calls of `reset` and `step` to make.
    """
    env = gym.make(env) if isinstance(env, str) else env
    if not isinstance(env, gym.Env):
        raise TypeError(f"env must be a single Gymnasium env or its id, not {env!r}")
    if not (state is None or callable(state)):
        raise TypeError(f"state must be a function of the env, such as lambda env: env.position, not {state!r}")
    limits = whole("max_states", max_states, 1), whole("max_calls", max_calls, 1)
    bare = env.unwrapped
    if state is None and type(bare) is TabulatedEnv and all(map(_only_watches, wrappers_of(env))):
        return copy_env(env)
    try:
        findings = _find(env, state, *limits)
    except TabulationError as refusal:
        raise TabulationError(f"{type(bare).__name__} cannot be tabulated: {refusal}") from refusal.__cause__
    return TabulatedEnv(findings, env).with_wrappers()


def _find(env: Any, state: Any, max_states: int, max_calls: int) -> Findings:
    if not (isinstance(space := env.action_space, spaces.Discrete) and space.start == 0):
        raise TabulationError(f"its actions are {space}; wrap it in TransformAction so that they are Discrete from 0")
    try:
        original, limit = _without_watchers(copy_env(env))
    except ValueError as error:
        raise TabulationError(str(error)) from error
    copy, clock, loops = copy_env(original), Deadlines(), LoopWatcher()
    for layer in (*wrappers_of(copy), copy.unwrapped):
        _unshare_keys(vars(layer))
    progress = Progress(type(env.unwrapped).__name__)
    random, rehearsed = Random(0), iter(range(REHEARSED_CALLS))
    with progress, sandbox(copy, branching=True) as variables:
        while True:
            BRANCHER.start(max_calls, progress.update)
            try:
                search = progress.search = Search(Stepper(copy, variables, clock, loops, state), limit, max_states)
                Stepper(copy, variables, clock, loops, state).rehearse(random, rehearsed)
                while search.find_starts():
                    search.follow_starts()
                    graph = Graph(search)
                break
            except Restart:
                Signal.raised.clear()
                variables.restore()
        BRANCHER.start(math.inf, lambda: None)
        findings = Findings(original, search, graph)
        del search, graph, progress.search  # before the garbage collector is let loose on them
    try:
        Replay(findings).run(original)
    except TabulationError:
        raise
    except Exception as error:
        raise TabulationError(f"playing it raised {type(error).__name__}: {error}") from error
    return findings


def _unshare_keys(attributes: dict[str, Any]) -> None:
    """Once `vars` has been read, Python finds an attribute slowly while the dict shares its keys with the class."""
    items = list(attributes.items())
    attributes.clear()
    attributes.update(items)


def _without_watchers(env: Any) -> tuple[Any, int | None]:
    """A copy's wrappers without those that change nothing, and the time limit of the outermost ones."""
    limits = []
    while isinstance(env, gym.Wrapper) and _only_watches(env):
        limits += [env._max_episode_steps] if env in time_limits(env) else []  # type: ignore[attr-defined]
        env = env.env
    for wrapper in wrappers_of(env):
        while _only_watches(wrapper.env) and wrapper.env not in time_limits(wrapper):
            wrapper.env = wrapper.env.env
    return env, min(limits, default=None)


def _only_watches(wrapper: Any) -> bool:
    same_spaces = only_watches(wrapper) and wrapper._observation_space is wrapper._action_space is None
    return same_spaces and unmodified(wrapper, type(wrapper))


class Progress:
    """Checks a search's limits as it goes, and says on `stderr` how far a long one has come."""

    search: Search

    def __init__(self, name: str) -> None:
        self.name, self.file, self.shown = name, sys.stderr, False
        self.in_place = self.file is not None and (self.file.isatty() or "ipykernel" in sys.modules)
        self.due = time.monotonic() + QUIET_SECONDS

    def update(self) -> None:
        self.search.check_size()
        if time.monotonic() > self.due and self.file is not None:
            self.due, self.shown = time.monotonic() + (0.2 if self.in_place else 5 * QUIET_SECONDS), True
            text = f"Tabulating {self.name}: {self.search.n_live:,} states, {BRANCHER.calls:,} calls"
            print(
                f"\r{text:<79}" if self.in_place else text, end="\n" * (not self.in_place), file=self.file, flush=True
            )

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self.shown and self.in_place:
            print(f"\r{'':<79}\r", end="", file=self.file, flush=True)
