"""An agent's env, the episodes that are under way in it, and those that have ended."""

from collections import deque
from typing import Any

import gymnasium as gym

from rl_agents.drivers import old_gym
from rl_agents.drivers.base import Driver
from rl_agents.drivers.plain import PlainDriver
from rl_agents.history import History
from rl_agents.loops.learner import Learner
from rl_agents.loops.true_state import RandomFirstChoice, TrueStateEnv
from rl_agents.sb3.vec_driver import VecEnvDriver
from rl_agents.sb3.vec_view import VecView
from rl_envs.global_random import GlobalRandom
from rl_envs.render_on_request import make_renderable
from rl_envs.wrappers import sb3_class

ENV, GIVEN = "env", "given"


def driver_of(env: Any) -> Driver:
    """The driver for an id, an env or a vector env."""
    if isinstance(env, str):
        env = make_renderable(env)
    if not isinstance(env, gym.Env):  # what `get_env` gave stands for the env inside it
        env = getattr(env, "__dict__", {}).get("only_env", env)
    if old_gym.is_old_env(env):
        env = old_gym.through_shimmy(env)
    if isinstance(env, gym.Env):
        return PlainDriver(env, [env])
    if type(env) is sb3_class("DummyVecEnv") and not vars(env).keys() & {"step", "step_async", "step_wait"}:
        return PlainDriver(env, env.envs)
    if isinstance(env, sb3_class("VecEnv")):
        return VecEnvDriver(env)
    if isinstance(env, gym.vector.VectorEnv):
        from rl_agents.drivers.vector import VectorDriver

        return VectorDriver(env)
    raise TypeError(f"env must be an id, a Gymnasium env or vector env, or an SB3 VecEnv, not {type(env).__name__}")


def is_pair_of_spaces(env: Any) -> bool:
    return isinstance(env, tuple | list) and len(env) == 2 and all(isinstance(part, gym.Space) for part in env)


def require_same_spaces(own: tuple[Any, Any], others: list[tuple[Any, Any]], owner: str) -> None:
    """Each pair is an observation space and an action space."""
    for pair in others:
        for kind, ours, theirs in zip(("observation", "action"), own, pair, strict=True):
            if ours is not theirs and ours != theirs:
                raise ValueError(f"the {kind} spaces do not match: the agent has {ours}, and {owner} {theirs}")


class Episodes:
    """Knows whether the learner's episodes are still those of the envs, and begins new ones when they are not."""

    def __init__(self, spaces: tuple[Any, Any], driver: Driver | None, env_seed: int | None) -> None:
        self.spaces, self.driver = spaces, driver
        self.env_seed = env_seed
        """A seed for the envs' next reset."""
        self.global_random: GlobalRandom | None = None
        """Since the last seeded reset, the streams that stand in for `random` and `np.random`."""
        self.source: str | None = None
        """Where the learner's unfinished episodes come from: ENV, GIVEN for `update`, or None if there are none."""
        self.position: Any = None
        """Where the envs were left."""
        self.last_given: Any = None
        """The observation that the last given step led to."""
        self.history, self.successes = History(), deque[Any]()
        self.learning = self.paused = self.fused = False
        """Whether a session is open, whether it has let the user's code run, and whether its loop is the fused one."""
        self.why_stepwise: str | None = None
        self.unlearned = 0
        """While a callback runs: how many steps the envs have taken that the rule has not yet seen."""
        self.ending: list[tuple[float, int]] = []
        """The return and length of each episode that those steps end."""
        self._vec_view: VecView | None = None

    def vec_env(self) -> Any:
        """The env with SB3's vector interface."""
        if self.driver is None or not self.driver.is_single:
            return self.driver and self.driver.env
        if self._vec_view is None or self._vec_view.env is not self.driver.env:
            self._vec_view = VecView(self.driver.env)
        return self._vec_view.up_to_date(self.history, self.ending)

    def latest_successes(self, n: int) -> deque[Any]:
        """The buffer of `info["is_success"]`, which from now on keeps the latest `n`."""
        if self.successes.maxlen != n:
            self.successes = deque(self.successes, n)
        if self.driver is not None:
            self.driver.successes = self.successes
        return self.successes

    def switch(self, driver: Driver | None) -> None:
        if self.driver is not None and self.paused:
            self.source = self.source if self.in_step() else None
            self.driver.movement.stop_watching()
        self.driver = driver

    def in_step(self) -> bool:
        """Whether the learner is in the middle of the envs' episodes, and nobody else has moved the envs since."""
        if self.source != ENV or self.driver is None or not self.driver.is_current():
            return False
        movement = self.driver.movement
        if self.paused:
            return not movement.calls and movement.position() == self.position
        return self.learning or movement.full_position() == self.position

    def pause(self) -> None:
        """Note where the envs are, before the user's code runs during `learn`."""
        if not self.paused and self.driver is not None:
            self.paused, self.position = True, self.driver.movement.position()
            self.driver.movement.watch()

    def check_envs(self, n_envs: int) -> Driver:
        """After the user's code has run: look at the envs again, and return their driver if the agent still fits."""
        if self.driver is None:
            raise ValueError("the agent's env was taken away during learn")
        self.source = ENV if self.in_step() else None
        self.driver.movement.stop_watching()
        self.paused, self.learning = False, True
        if self.source is None and not self.driver.is_current():  # `in_step` has asked that too
            self.driver = driver_of(self.driver.env)
        if self.driver.n_envs != n_envs:
            raise RuntimeError("the number of envs cannot change during learn")
        require_same_spaces(self.spaces, self.driver.spaces(), "the env")
        self.driver.successes = self.successes
        return self.driver

    def reach_true_states(self, learner: Learner) -> None:
        """Have the envs give exploring starts and measure regret, if the learner asks for that, or refuse."""
        driver, make = self.driver, learner.true_state_parts
        if driver is None:
            return
        if make is not None and not driver.is_direct:
            raise ValueError("exploring_starts and measure_regret need a single env, or SB3's DummyVecEnv of them")
        pairs = zip(driver.singles, learner.interactions, strict=True)
        driver.step_through(make and [TrueStateEnv(env, make, interaction) for env, interaction in pairs])

    def begin(self, learner: Learner, driver: Driver, keep_batch: bool) -> None:
        """Reset the envs, and begin new episodes."""
        self.source = None
        learner.abandon_episodes(keep_batch)
        with old_gym.explaining(old_gym.RESET):
            first, masks = driver.reset(self.env_seed, learner.states.mask_source)
        if isinstance(driver, PlainDriver) and isinstance(learner.interactions[0].choice, RandomFirstChoice):
            first, masks = driver.explore_starts(learner.states.mask_source)
        learner.begin_episodes(first if isinstance(first, list) else learner.states.observations.unstack(first), masks)
        self.source, self.env_seed = ENV, None

    def take_given_steps(self, learner: Learner, new_episode: bool) -> None:
        """Turn to steps that the caller gives. Unless `new_episode`, they go on from the last that were given."""
        if self.source != GIVEN or (new_episode and learner.interactions[0].length):
            learner.abandon_episodes()
        self.source = GIVEN

    def require_idle(self) -> None:
        if self.learning:
            raise RuntimeError("given steps cannot be learned from during learn")

    def resume_point(self) -> tuple[str | None, Any]:
        """The `source` and `position` by which a later `learn`, here or in a copy, can go on with these episodes."""
        if not self.learning:
            return self.source, self.position
        if self.driver is None or self.unlearned or not self.in_step():
            return None, None
        return ENV, self.driver.movement.mark()

    def close(self) -> None:
        """End a session."""
        if self.driver is not None and not self.paused:
            self.driver.movement.was_edited()
        self.source, self.position = self.resume_point()
        self.learning = self.paused = False
        if self.driver is not None:
            self.driver.movement.stop_watching()
