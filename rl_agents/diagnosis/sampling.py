"""The findings that random play in the env itself shows."""

import contextlib
import copy
import math
import pickle
import random
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from rl_agents.diagnosis.report import Finding, number, shown
from rl_agents.experiments.streams import private_streams
from rl_agents.policies import as_policy, current_mask
from rl_agents.wording import counted
from rl_envs.tabulation import TabulationError
from rl_envs.tabulation.sandbox import sandbox

STEPS, MOST_EPISODES, MOST_SECONDS = 10_000, 1000, 10
FEWEST_EPISODES, EPISODES_TO_CALL_RARE = 20, 100
RARE_REWARD_ADVICE = (
    "Reward progress, as in reward += progress(new state) - progress(old state), or start some episodes nearer the "
    "goal. If finding it is the point, use an agent that explores on purpose, or optimistic first values."
)


class Moment(NamedTuple):
    """What a reset or a step gave."""

    observation: Any
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


class RandomPlay:
    """Plays random episodes in `env`, and the first of them again. It stops early where the env is slow.

    :param seeks_reward: whether to go on for longer while all episodes have earned the same.
    """

    def __init__(self, env: gym.Env[Any, Any], horizon: int, seeks_reward: bool = False) -> None:
        self.env, self.horizon, self.deadline = env, horizon, time.monotonic() + MOST_SECONDS
        self.policy = as_policy(None, env.observation_space, env.action_space, 0)
        self.returns, self.lengths, self.rewards = list[float](), list[int](), set[float]()
        self.was_cut_short = False
        self.counters: list[str] | None = None
        """The env's attributes that have always held the number of steps taken."""
        self._outside: Finding | None = None
        self._unseeded: Finding | None = None
        with private_streams(0, env), contextlib.ExitStack() as cleanup:
            with contextlib.suppress(TabulationError):  # an env that cannot be looked into can still be played
                cleanup.enter_context(sandbox(env, branching=False))
            for seed in range(MOST_EPISODES):
                wants_more = seeks_reward and (seed < FEWEST_EPISODES or self._is_flat())
                if seed and (time.monotonic() > self.deadline or not (wants_more or sum(self.lengths) < STEPS)):
                    break
                self._episode(seed)

    def _moments(self, seed: int, actions: list[Any]) -> Iterator[Moment]:
        """An episode that takes `actions`, and then adds random ones to them."""
        observation, info = _unpacked(self.env.reset(seed=seed), "reset", "observation", "info")
        yield Moment(copy.deepcopy(observation))
        for step in range(self.horizon):
            if step == len(actions):
                actions.append(self.policy.act(observation, False, current_mask(self.env, info, "env", "info"))[0])
            action = actions[step].item() if isinstance(actions[step], np.generic) else copy.deepcopy(actions[step])
            observation, reward, terminated, truncated, info = _unpacked(
                self.env.step(action), "step", *Moment._fields, "info"
            )
            own = vars(self.env.unwrapped)
            names = own if self.counters is None else self.counters
            self.counters = [name for name in names if type(own.get(name)) is int and own[name] == step + 1]
            yield Moment(copy.deepcopy(observation), float(reward), bool(terminated), bool(truncated))
            if terminated or truncated:
                return
        self.was_cut_short = True

    def _episode(self, seed: int) -> None:
        actions, shared = list[Any](), _global_generators()
        moments = list(self._moments(seed, actions))
        if sum(self.lengths) < STEPS:
            for step, moment in enumerate(moments):
                when = f"After reset(seed={seed}) and {counted(step, 'random step')}, the env gives"
                self._outside = self._outside or outside_finding(moment.observation, self.env.observation_space, when)
            drawn_from = [name for name, state in _global_generators().items() if state != shared[name]]
            self._unseeded = self._unseeded or self._repeat(seed, actions, moments, drawn_from)
        self.returns.append(sum(moment.reward for moment in moments))
        self.lengths.append(len(actions))
        self.rewards.update(moment.reward for moment in moments[1:])

    def _repeat(self, seed: int, actions: list[Any], moments: list[Moment], drawn_from: list[str]) -> Finding | None:
        for step, (first, second) in enumerate(zip(moments, self._moments(seed, actions), strict=False)):
            for name, one, other in zip(Moment._fields, first, second, strict=True):
                if not (data_equivalence(one, other, exact=True) or repr(one) == repr(other)):
                    return Finding(
                        "unseeded",
                        f"reset(seed={seed}) and the same actions do not repeat an episode: after "
                        f"{counted(step, 'step')}, {name} was {shown(one)} at first, and then {shown(other)}.",
                        self._seeding_advice(seed, drawn_from),
                    )
        return None

    def _seeding_advice(self, seed: int, drawn_from: list[str]) -> str:
        advice = []
        if self.env.unwrapped.np_random_seed != seed:
            advice.append("Begin reset with super().reset(seed=seed).")
        if drawn_from:
            advice.append(f"The env draws from {' and '.join(drawn_from)}: draw from self.np_random instead.")
        else:
            advice.append(
                "Draw only from self.np_random, not from another generator or a space's sample(), and have reset set "
                "every attribute that step changes."
            )
        return " ".join(advice)

    def outside_space(self) -> Finding | None:
        return self._outside

    def unseeded(self) -> Finding | None:
        return self._unseeded

    def _is_flat(self) -> bool:
        """Whether every step has paid the same, and so has every episode."""
        return len(self.rewards) == 1 and len(set(self.returns)) == 1

    def rare_reward(self) -> Finding | None:
        if not self._is_flat() or (count := len(self.returns)) < EPISODES_TO_CALL_RARE or max(self.rewards) > 0:
            return None
        return Finding(
            "rare-reward",
            f"In {count:,} random episodes, every step earned {number(*self.rewards)} and every episode "
            f"{number(self.returns[0])}. The chance that an episode meets anything else is likely below "
            f"{3 / count:.1g}, so an agent that explores at random will have nothing to learn from.",
            RARE_REWARD_ADVICE,
        )

    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    def accuracy(self) -> str:
        count = len(self.returns)
        error = np.std(self.returns, ddof=1) / math.sqrt(count) if count > 1 else math.nan
        return f"The random return is the mean of {counted(count, 'episode')} (standard error: {number(error)})."


def _unpacked(result: Any, method: str, *names: str) -> Any:
    if not (isinstance(result, tuple | list) and len(result) == len(names) and isinstance(result[-1], dict)):
        raise ValueError(f"{method} must return ({', '.join(names)}), where info is a dict, not {shown(result)}")
    return result


def _global_generators() -> dict[str, bytes]:
    return {"`random`": pickle.dumps(random.getstate()), "`np.random`": pickle.dumps(np.random.get_state())}


def outside_finding(observation: Any, space: gym.Space[Any], when: str) -> Finding | None:
    """The finding for an observation, if it is outside its space. `when` begins the sentence that says so."""
    if space.contains(observation):
        return None
    if isinstance(space, spaces.Dict) and isinstance(observation, dict) and observation.keys() == space.keys():
        parts = (outside_finding(observation[key], part, f"{when}, as {key!r},") for key, part in space.items())
        return next(filter(None, parts), None)
    advice = "Widen observation_space, or keep the value inside it. The last step of an episode counts too."
    if isinstance(space, spaces.Discrete):
        advice += f" {space} holds the whole numbers from {space.start} to {space.start + space.n - 1}."
    elif space.shape and isinstance(observation, np.ndarray) and observation.shape != space.shape:
        advice = f"Its shape is {observation.shape}, and the space's is {space.shape}. Make them the same."
    elif isinstance(space, spaces.Box) and space.contains(np.asarray(observation).astype(space.dtype)):
        advice = f"Its numbers fit, but their type does not. Return np.array(..., dtype=np.{space.dtype})."
    return Finding("outside-space", f"{when} the observation {shown(observation)}, which is outside {space}.", advice)
