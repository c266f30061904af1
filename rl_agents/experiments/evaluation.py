"""Scoring a policy: exactly where the env has a model, and otherwise by capped rollouts."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents.agents.base import Agent
from rl_agents.agents.queries import Oracle
from rl_agents.planning import ExactScorer, Model, NoModelError, Score, model_of, solve
from rl_envs.base import ClassicEnv
from rl_envs.compiled.random import Random
from rl_envs.copying import copy_env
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
            self._scorers = {step: ExactScorer(model, 1.0, self.horizon) for step, model in _models(env).items()}
        except NoModelError:
            self._scorers = {}
        self.exact = bool(self._scorers)

    def follow(self, model: Any, env: Any) -> tuple[Callable[[int, int, int], Score], bool]:
        """`score` for one model, as a function of `steps`, `seed` and `episodes`, and whether it reads only weights."""
        if len(self._scorers) == 1 and (actions := _all_actions(model, self._scorers[0].model)) is not None:
            return lambda *_: self._scorers[0].score(actions()), True
        return functools.partial(self.score, model, env), False

    def play(
        self, model: Any, env: Any, episodes: int, seed: tuple[int, ...], deterministic: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's return, and whether it was cut short. A `model` of None acts at random."""
        with contextlib.ExitStack() as cleanup:
            try:
                spare = copy_env(env)
            except ValueError:
                if self._fresh is None:
                    raise
                spare = cleanup.enter_context(self._fresh())
            return _rollouts(model, spare, episodes, self.horizon, seed, deterministic)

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
        normalizer = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
        policy = Normalized(model, normalizer) if normalizer is not None and normalizer.norm_obs else model
        if self.exact:
            return self._scorer(steps).score(policy, deterministic)
        returns, capped = self.play(policy, env, episodes, (seed, steps), deterministic)
        return Score(float(returns.mean()), float(capped.mean()))

    def baselines(self, env: gym.Env[Any, Any], steps: int = 0) -> Baselines:
        """What the best and a random policy would score after that many steps."""
        if not self.exact:
            return Baselines(math.nan, float(self.play(None, env, 5 * self.usual_episodes(env), (0,))[0].mean()))
        scorer = self._scorer(steps)
        return Baselines(solve(scorer.model, 1.0, self.horizon).start_value, scorer(None))


def _models(env: gym.Env[Any, Any]) -> dict[int, Any]:
    """The env's models, by the step after which each is in force."""
    if not (isinstance(env.unwrapped, FiniteEnv) and env.unwrapped.changes):
        return {0: model_of(env)}
    models, spare = {}, copy_env(env)
    for step in env.unwrapped.tables:
        spare.get_wrapper_attr("set_total_steps")(step)
        models[step] = model_of(spare)
    return models


def _all_actions(agent: Any, model: Model) -> Callable[[], np.ndarray] | None:
    """A quick way to ask for `predict` in every state again and again: the states are checked and read only once.

    None unless the agent's answer depends on nothing but its weights and the state's index.
    """
    n = model.mdp.n_states
    if getattr(type(agent), "predict", None) is not Agent.predict or model.observe is not None:
        return None
    if agent.observation_space != model.observation_space or agent._actions.n != model.mdp.n_actions:
        return None
    oracle = Oracle(agent._learner, Random())
    if oracle.has_options or n > oracle.capacity or not agent._learner.reader.unchanged:
        return None
    oracle.inbox[:n], predict = np.arange(n), oracle.call("predict")

    def actions() -> np.ndarray:
        predict(n, 1)
        return oracle.actions[:n]

    return actions


class Normalized:
    """A model that learned behind SB3's `VecNormalize`, made to take the env's own observations."""

    def __init__(self, model: Any, normalizer: Any) -> None:
        self.model, self.normalizer = model, normalizer

    def predict(self, observation: Any, **options: Any) -> Any:
        return self.model.predict(self.normalizer.normalize_obs(observation), **options)


def _rollouts(
    model: Any, env: Any, episodes: int, horizon: int, seed: tuple[int, ...], deterministic: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng([EVALUATION_STREAM, *seed])
    first_seed: int | None = int(generator.integers(2**31))
    env.action_space.seed(first_seed)
    if isinstance(env.unwrapped, ClassicEnv):  # a seed would undo its drift
        env.unwrapped.np_random, first_seed = generator, None
    act = _actor(model, env, deterministic)
    returns, capped = np.zeros(episodes), np.ones(episodes, bool)
    for episode in range(episodes):
        (observation, info), state, total = env.reset(seed=None if episode else first_seed), None, 0.0
        for _ in range(horizon):
            action, state = act(observation, state, info)
            observation, reward, terminated, truncated, info = env.step(action)
            total += float(reward)
            if terminated or truncated:
                capped[episode] = not terminated
                break
        returns[episode] = total
    return returns, capped


def _actor(model: Any, env: Any, deterministic: bool) -> Any:
    """A function from an observation, a recurrent state and an info to an action and the next such state."""
    space = env.action_space
    is_discrete = isinstance(space, gym.spaces.Discrete)
    masks = env.get_wrapper_attr("action_masks") if is_discrete and env.has_wrapper_attr("action_masks") else None
    if model is None:
        return lambda *_: (space.sample(np.asarray(masks(), np.int8)) if masks else space.sample(), None)
    source = getattr(model, "action_masks", None)

    def act(observation: Any, state: Any, info: Any) -> tuple[Any, Any]:
        options = (
            {"deterministic": deterministic} if state is None else {"deterministic": deterministic, "state": state}
        )
        if source in ("env", "info"):
            options["action_masks"] = masks() if masks and source == "env" else info.get("action_mask")
        answer = model.predict(observation, **options)
        action, state = answer if isinstance(answer, tuple) else (answer, None)
        return int(action) if is_discrete else action, state

    return act
