"""Scoring a policy: exactly where the env has a model, and otherwise by capped rollouts."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents.agents.base import Agent
from rl_agents.experiments.streams import private_streams, seed_for
from rl_agents.loops.playing import play_on_twin
from rl_agents.loops.predictor import Predictor
from rl_agents.planning import ExactScorer, Model, NoModelError, Score, model_of, solve
from rl_agents.policies import Policy, UnavailableError, as_policy
from rl_envs.base import ClassicEnv
from rl_envs.copying import copy_env, reseed
from rl_envs.finite import FiniteEnv
from rl_envs.twins import NoStandIn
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
    `new_env` makes an env in place of one that cannot be copied. With `average_reward`, a score is instead the gain:
    the long-run reward for each step, or without a model the mean over `horizon` steps.
    """

    def __init__(
        self,
        env: Any,
        horizon: int | None = None,
        new_env: Callable[[], Any] | None = None,
        average_reward: bool = False,
    ) -> None:
        limit, self.new_env, self.average_reward = time_limit(env), new_env, average_reward
        self.horizon = min(horizon or limit or DEFAULT_HORIZON, limit or 2**62)
        try:
            stages = _stages(env)
            own_limit = model_of(stages[0]).time_limit  # the env may count steps itself
            self.horizon = min(self.horizon, own_limit or self.horizon)
            self._scorers = {step: ExactScorer(each, 1.0, self.horizon) for step, each in stages.items()}
        except NoModelError:
            self._scorers = {}
        self.exact = bool(self._scorers)
        self._agent: Any = None
        self._best_actions: Callable[[], np.ndarray] | None = None
        self.sampled = False
        """Set when a policy had to be scored from episodes although the env has a model."""

    def play(
        self, model: Any, env: Any, episodes: int, seed: tuple[int, ...], deterministic: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's return, and whether it was cut short. A `model` of None acts at random."""
        generator = np.random.default_rng([EVALUATION_STREAM, *seed])
        first_seed = int(generator.integers(2**31))
        with private_streams(first_seed, env), contextlib.ExitStack() as cleanup:
            try:
                copy = copy_env(env)
            except ValueError:
                if self.new_env is None:
                    raise
                copy = cleanup.enter_context(self.new_env())
            reseed(copy, first_seed)
            policy = as_policy(model, copy.observation_space, copy.action_space, first_seed)
            if drifts := isinstance(copy.unwrapped, ClassicEnv):  # a reset with a seed would undo its drift
                copy.unwrapped.np_random = generator
            start = copy.reset(seed=None if drifts else first_seed)
            returns, capped = self._episodes(policy, copy, start, episodes, deterministic)
        return (returns / self.horizon if self.average_reward else returns), capped

    def _episodes(
        self, policy: Policy, env: Any, start: tuple[Any, Any], count: int, deterministic: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """`start` is what the first reset gave. The results are the same on the env's twin as on the env."""
        if predicts_by_its_rule(agent := policy.source) and agent.fuse and policy.normalizer is None:
            settings = {"deterministic": deterministic, "horizon": self.horizon, "continues": self.average_reward}
            with contextlib.suppress(NoStandIn):
                return play_on_twin(agent.learner, env, (start[0], policy.mask(env, start[1])), count, **settings)
        played = [self._episode(policy, env, env.reset() if i else start, deterministic) for i in range(count)]
        returns, capped = zip(*played, strict=True)
        return np.array(returns), np.array(capped)

    def _episode(self, policy: Policy, env: Any, start: tuple[Any, Any], deterministic: bool) -> tuple[float, bool]:
        (observation, info), state, total = start, None, 0.0
        for _ in range(self.horizon):
            action, state = policy.act(observation, deterministic, policy.mask(env, info), state)
            observation, reward, terminated, truncated, info = env.step(action)
            total += float(reward)
            if (terminated or truncated) and self.average_reward:
                (observation, info), state = env.reset(), None
            elif terminated or truncated:
                return total, not terminated
        return total, not self.average_reward

    def usual_episodes(self, env: Any) -> int:
        """How many episodes a score should take: more where they last only a few steps, as in a card game."""
        if self.exact or self.average_reward:
            return EPISODES
        cut_short = Evaluator(env, BRIEF_STEPS, self.new_env).play(None, env, EPISODES, (1,))[1]
        return EPISODES if cut_short.any() else BRIEF_EPISODES

    def _scorer(self, steps: int) -> ExactScorer:
        """For the table on which the last of that many steps was taken."""
        if len(self._scorers) == 1:
            return self._scorers[0]
        return self._scorers[max(first for first in self._scorers if first < steps or not first)]

    def _exact_score(self, steps: int, policy: Any, deterministic: bool = True) -> Score:
        scorer = self._scorer(steps)
        return (
            Score(scorer.gain(policy, deterministic), 0.0)
            if self.average_reward
            else scorer.score(policy, deterministic)
        )

    def score(self, model: Any, env: Any, steps: int, seed: int, episodes: int, deterministic: bool = True) -> Score:
        """The return of `model`, which has taken `steps` steps in `env`. `seed` and `episodes` are for rollouts."""
        if self.exact:
            try:
                if model is not self._agent:
                    self._agent, self._best_actions = model, _best_actions(model, self._scorers[0].model)
                if deterministic and self._best_actions is not None:
                    actions, scorer = self._best_actions(), self._scorer(steps)
                    return Score(scorer.gain(actions), 0.0) if self.average_reward else scorer.score_checked(actions)
                with private_streams(seed_for(f"scoring at {steps}", seed)):
                    return self._exact_score(steps, model, deterministic)
            except (UnavailableError, NoModelError):
                self.sampled = True
        returns, capped = self.play(model, env, episodes, (seed, steps), deterministic)
        return Score(float(returns.mean()), float(capped.mean()))

    def baselines(self, env: gym.Env[Any, Any], steps: int = 0) -> Baselines:
        """What the best and a random policy would score after that many steps."""
        if not self.exact:
            return Baselines(math.nan, float(self.play(None, env, 5 * self.usual_episodes(env), (0,))[0].mean()))
        scorer = self._scorer(steps)
        if self.average_reward:
            return Baselines(solve(scorer.model, average_reward=True).gain, scorer.gain(None))
        return Baselines(solve(scorer.model, 1.0, self.horizon).start_value, scorer(None))


def _stages(env: gym.Env[Any, Any]) -> dict[int, Any]:
    """The env with each of its tables in force, by the step after which that table takes over."""
    if not (isinstance(env.unwrapped, FiniteEnv) and env.unwrapped.changes):
        return {0: env}
    stages = {step: copy_env(env) for step in env.unwrapped.tables}
    for step, stage in stages.items():
        stage.get_wrapper_attr("set_total_steps")(step)
    return stages


def predicts_by_its_rule(model: Any) -> bool:
    """Whether it is one of this package's agents, with the usual `predict`."""
    return getattr(getattr(model, "predict", None), "__func__", None) is Agent.predict


def _best_actions(agent: Any, model: Model) -> Callable[[], np.ndarray] | None:
    """A function that gives the agent's action in every state, or None unless the states are plain indices to it.

    It reads the states only once. Reading them for every score would add a fifth to a tabular run.
    """
    if not predicts_by_its_rule(agent) or model.observe is not None:
        return None
    as_policy(agent, model.observation_space, gym.spaces.Discrete(model.mdp.n_actions))  # it checks the spaces
    predictor, n = Predictor(agent.learner), model.mdp.n_states
    if not (predictor.states.only_x and predictor.states.reader.unchanged and n <= predictor.capacity):
        return None
    predictor.xs[:n], predict = np.arange(n), predictor.kernel("predict")
    return lambda: predict(n, 1) and predictor.actions[:n]
