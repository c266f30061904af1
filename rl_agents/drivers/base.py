"""What the loops ask of any kind of env."""

from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents import checks
from rl_agents.drivers.movement import MovementDetector
from rl_agents.rules.replay import Normalizer
from rl_envs.finite import FiniteEnv
from rl_envs.twins import NoStandIn, Twin
from rl_envs.wrappers import only_watches, time_limit, wrappers_of

if TYPE_CHECKING:
    from rl_agents.loops.stepwise import StepwiseRunner


class VectorStep(NamedTuple):
    """One step of all the envs, in the form that SB3 shows to callbacks."""

    new_obs: Any
    rewards: Any
    dones: Any
    infos: Any


def info_mask(info: Any) -> Any:
    if "action_mask" not in info:
        raise ValueError('action_masks="info" needs the env to put "action_mask" in every info')
    return info["action_mask"]


def has_masks(env: gym.Env[Any, Any]) -> bool:
    """Whether a single env ever restricts actions through `action_masks()`."""
    if not env.has_wrapper_attr("action_masks"):
        return False
    return bool(getattr(getattr(env.get_wrapper_attr("action_masks"), "__self__", None), "has_masks", True))


class Driver:
    """Resets and steps `env`, which holds `n_envs` envs."""

    is_direct = False
    """Whether nothing stands between the agent and `singles`."""
    steps_evenly = True
    """Whether every env takes a step on every call."""
    vec_normalize: Any = None

    def __init__(self, env: Any, n_envs: int, singles: list[Any]) -> None:
        """`singles` are the single envs inside `env`, where they can be reached."""
        self.env, self.n_envs = env, checks.whole("the number of envs", n_envs, 1, checks.MAX_ENVS)
        self.singles, self.is_single = singles, isinstance(env, gym.Env)
        spec = singles[0].unwrapped.spec if singles else getattr(env.unwrapped, "__dict__", {}).get("spec")
        self.env_id = getattr(spec, "id", None)
        self.successes: deque[Any] = deque(maxlen=0)
        self.movement = MovementDetector(env.unwrapped, singles)

    def spaces(self) -> list[tuple[Any, Any]]:
        """Each pair of an observation space and an action space that must be the agent's. The first is the env's."""
        return [(self.env.observation_space, self.env.action_space)]

    def is_current(self) -> bool:
        """Whether `env` still holds the envs and wrappers that it did."""
        return self.movement.has_same_layers(self.singles)

    def twins(self) -> list[Twin]:
        """A twin for each of `singles`, with all that is around it, or else `NoStandIn` with the cause."""
        raise NoStandIn(f"the vector env {type(self.env).__name__} has no compiled twin; SB3's DummyVecEnv has")

    def has_masks(self) -> bool:
        """Whether the env ever restricts actions through `action_masks()`."""
        return any(map(has_masks, self.singles))

    def offers_masks(self) -> bool:
        """Whether the env has `action_masks()`, as far as can be seen."""
        return all(single.has_wrapper_attr("action_masks") for single in self.singles)

    def connect(self, normalizer: Normalizer | None) -> None:
        """Take note of the part by which a rule rescales its stored steps, if it has one."""
        if normalizer is not None:
            normalizer.active = False

    def step_through(self, stand_ins: list[Any] | None) -> None:
        """From now on step these `TrueStateEnv`s in place of `singles`, or with None `singles` themselves."""

    def is_endless(self, has_no_end: bool) -> bool:
        """Whether the envs have no time limit, and their tables or `has_no_end` say that they never terminate."""
        for env in self.singles:
            bare = env.unwrapped
            known = isinstance(bare, FiniteEnv) and all(map(only_watches, wrappers_of(env)))
            if time_limit(env) or not (has_no_end or (known and not bare.mdp.terminated.any())):
                return False
        return bool(self.singles)

    def reward_for_rule(self, shown: float) -> float:
        """What the rule is to get for a reward in the form that callbacks see."""
        return shown

    def reset(self, seed: int | None, mask_source: Any) -> tuple[Any, list[Any]]:
        """Reset all the envs. Return their observations, one by one or as a batch, and their masks."""
        raise NotImplementedError

    def step(self, runner: "StepwiseRunner", report: bool) -> VectorStep | None:
        """Take the runner's actions, and give it the results. With `report`, also return them."""
        raise NotImplementedError

    def run(self, runner: "StepwiseRunner") -> int:
        """Step, and have the runner learn and choose, until it does not go on. Return its status."""
        while True:
            self.step(runner, False)
            if status := runner.learn_and_choose():
                return status

    def read_last_info(self, runner: "StepwiseRunner", i: int, info: Any) -> None:
        """Take what the last `info` of an episode says. As in SB3, a wrapper's record of the return comes first."""
        if info.get("is_success") is not None:
            self.successes.append(info["is_success"])
        if isinstance(episode := info.get("episode"), dict) and "r" in episode and np.size(episode["r"]) == 1:
            runner.correct_return(i, episode["r"])
