"""Scoring a policy: exactly where the env has a model, and otherwise by capped rollouts."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents.agents.base import Agent
from rl_agents.experiments.streams import private_streams, seed_for
from rl_agents.loops.predictor import Predictor
from rl_agents.planning import ExactScorer, Model, NoModelError, Score, model_of, solve
from rl_agents.policies import Policy, UnavailableError, as_policy
from rl_envs.base import ClassicEnv
from rl_envs.copying import copy_env, reseed
from rl_envs.finite import FiniteEnv
from rl_envs.wrappers import time_limit

DEFAULT_HORIZON = 1000
EPISODES, BRIEF_EPISODES, BRIEF_STEPS = 20, 500, 10
EVALUATION_STREAM = 2**31 + 1


class Baselines(NamedTuple):
    """The returns of the optimal policy (NaN without a model) and of uniformly random legal actions."""

    optimal: float
    random: float


class Evaluator:
    """Scores policies for one env, within `horizon` steps: by default its time limit, or else 1,000.

    Rollouts are played in a copy of the env as it is then, so that drift and a wrapper's statistics carry over.
    `fresh` makes an env in place of one that cannot be copied.
    """

    def __init__(self, env: Any, horizon: int | None = None, fresh: Callable[[], Any] | None = None) -> None:
        limit, self._fresh = time_limit(env), fresh
        self.horizon = min(horizon or limit or DEFAULT_HORIZON, limit or 2**62)
        try:
            stages = _stages(env)
            own_limit = model_of(stages[0]).time_limit  # the env may count steps itself
            self.horizon = min(self.horizon, own_limit or self.horizon)
            self._scorers = {step: ExactScorer(each, 1.0, self.horizon) for step, each in stages.items()}
        except NoModelError:
            self._scorers = {}
        self.exact = bool(self._scorers)
        self.sampled = False
        """Set when a policy had to be scored from episodes although the env has a model."""

    def follow(self, model: Any, env: Any) -> tuple[Callable[[int, int, int], Score], bool]:
        """`score` for one model, as a function of `steps`, `seed` and `episodes`, and whether it reads only weights."""
        if len(self._scorers) == 1 and (actions := _all_actions(model, self._scorers[0].model)) is not None:
            return lambda *_: self._scorers[0].score(actions()), True
        return functools.partial(self.score, model, env), False

    def play(
        self, model: Any, env: Any, episodes: int, seed: tuple[int, ...], deterministic: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's return, and whether it was cut short. A `model` of None acts at random."""
        generator = np.random.default_rng([EVALUATION_STREAM, *seed])
        first_seed = int(generator.integers(2**31))
        with private_streams(first_seed, env), contextlib.ExitStack() as cleanup:
            try:
                spare = copy_env(env)
            except ValueError:
                if self._fresh is None:
                    raise
                spare = cleanup.enter_context(self._fresh())
            reseed(spare, first_seed)
            policy = as_policy(model, spare.observation_space, spare.action_space, first_seed)
            if drifts := isinstance(spare.unwrapped, ClassicEnv):  # a reset with a seed would undo its drift
                spare.unwrapped.np_random = generator
            seeds = [None if drifts else first_seed] + [None] * (episodes - 1)
            returns, capped = zip(*(self._episode(policy, spare, each, deterministic) for each in seeds), strict=True)
        return np.array(returns), np.array(capped)

    def _episode(self, policy: Policy, env: Any, seed: int | None, deterministic: bool) -> tuple[float, bool]:
        (observation, info), state, total = env.reset(seed=seed), None, 0.0
        for _ in range(self.horizon):
            action, state = policy.act(observation, deterministic, policy.mask(env, info), state)
            observation, reward, terminated, truncated, info = env.step(action)
            total += float(reward)
            if terminated or truncated:
                return total, not terminated
        return total, True

    def usual_episodes(self, env: Any) -> int:
        """How many episodes a score should take: more where they last only a few steps, as in a card game."""
        if self.exact:
            return EPISODES
        cut_short = Evaluator(env, BRIEF_STEPS, self._fresh).play(None, env, EPISODES, (1,))[1]
        return EPISODES if cut_short.any() else BRIEF_EPISODES

    def _scorer(self, steps: int) -> ExactScorer:
        """For the table on which the last of that many steps was taken."""
        return self._scorers[max(first for first in self._scorers if first < steps or not first)]

    def score(self, model: Any, env: Any, steps: int, seed: int, episodes: int, deterministic: bool = True) -> Score:
        """The return of `model`, which has taken `steps` steps in `env`. `seed` and `episodes` are for rollouts."""
        if self.exact:
            try:
                with private_streams(seed_for(f"scoring at {steps}", seed)):
                    return self._scorer(steps).score(model, deterministic)
            except (UnavailableError, NoModelError):
                self.sampled = True
        returns, capped = self.play(model, env, episodes, (seed, steps), deterministic)
        return Score(float(returns.mean()), float(capped.mean()))

    def baselines(self, env: gym.Env[Any, Any], steps: int = 0) -> Baselines:
        """What the best and a random policy would score after that many steps."""
        if not self.exact:
            return Baselines(math.nan, float(self.play(None, env, 5 * self.usual_episodes(env), (0,))[0].mean()))
        scorer = self._scorer(steps)
        return Baselines(solve(scorer.model, 1.0, self.horizon).start_value, scorer(None))


def _stages(env: gym.Env[Any, Any]) -> dict[int, Any]:
    """The env with each of its tables in force, by the step after which that table takes over."""
    if not (isinstance(env.unwrapped, FiniteEnv) and env.unwrapped.changes):
        return {0: env}
    stages = {step: copy_env(env) for step in env.unwrapped.tables}
    for step, stage in stages.items():
        stage.get_wrapper_attr("set_total_steps")(step)
    return stages


def _all_actions(agent: Any, model: Model) -> Callable[[], np.ndarray] | None:
    """A quick way to ask for `predict` in every state again and again: the states are checked and read only once.

    None unless the agent's answer depends on nothing but its weights and the state's index.
    """
    n = model.mdp.n_states
    if getattr(type(agent), "predict", None) is not Agent.predict or model.observe is not None:
        return None
    if agent.observation_space != model.observation_space or agent.learner.states.actions.n != model.mdp.n_actions:
        return None
    predictor = Predictor(agent.learner)
    if not predictor.states.only_x or n > predictor.capacity or not predictor.states.reader.unchanged:
        return None
    predictor.xs[:n], predict = np.arange(n), predictor.kernel("predict")

    def actions() -> np.ndarray:
        predict(n, 1)
        return predictor.actions[:n]

    return actions
