"""Many runs of one agent, episode by episode."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents import checks
from rl_agents.agents.base import Agent
from rl_agents.experiments.env_factories import EnvFactory, SameEnv, env_factory_of, is_restored_by_a_seed
from rl_agents.experiments.runner import Runner
from rl_agents.experiments.trainers import Trainer
from rl_agents.history import MAX_EXACT
from rl_agents.loops.learner import DivergenceError
from rl_agents.wording import counted
from rl_envs.compiled import Array
from rl_envs.wrappers import is_monitor, wrappers_of

MAX_RUNS, MAX_RESULTS = 10_000_000, 200_000_000


@dataclass(frozen=True)
class Runs:
    """What `replicate` gives. Episodes that a run did not finish are NaN, as are all those of a run that diverged."""

    returns: Array
    """[runs, episodes]: each episode's undiscounted return."""
    lengths: Array
    """[runs, episodes]: its number of steps."""
    errors: Any
    """[runs, episodes]: the RMS error after it, as in `history.errors`. None unless the agent is a prediction agent."""
    evaluations: Array | None
    """[runs, ...]: what `evaluate` gave for each run."""
    diverged: Array
    """[runs]: whether a weight became NaN or infinite."""
    seeds: Array
    """[runs]: the seed with which a new agent repeats each run."""

    def __repr__(self) -> str:
        runs, episodes = self.returns.shape
        return f"Runs({counted(runs, 'run')} of {counted(episodes, 'episode')}, {self.diverged.sum()} diverged)"

    def _repr_html_(self) -> str:
        from rl_agents.notebook import runs_html

        return runs_html(self)


def replicate(
    agent: Callable[..., Agent],
    env: Any,
    n_runs: int,
    total_episodes: int,
    total_timesteps: int | None = None,
    seed: int = 0,
    evaluate: Callable[[Any], Any] | None = None,
) -> Runs:
    """Train an agent from scratch `n_runs` times. Run i is `agent(env=env, seed=seeds[i]).learn(...)`, exactly.

    :param agent: makes the agent from `env=` and `seed=`, such as `functools.partial(Sarsa, "TabularPolicy")`.
    :param env: an id, an env, or a function that makes one. Each run starts from the env as it is now.
    :param n_runs: how many independent runs.
    :param total_episodes: each run's budget in episodes.
    :param total_timesteps: if given, a run also stops after this many steps.
    :param seed: decides every run's seed.
    :param evaluate: a function of the trained agent that gives a number or an array. It must not change or keep it.
    """
    seeds, total_episodes = run_seeds(seed, n_runs), checks.whole("total_episodes", total_episodes, 1, MAX_EXACT)
    checks.size("the returns of all the runs", len(seeds) * total_episodes, MAX_RESULTS)
    budget = {"total_timesteps": total_timesteps, "total_episodes": total_episodes, "log_interval": None}
    columns: dict[str, Array] = {}
    diverged, evaluations, runs = np.zeros(len(seeds), bool), {}, iter(range(len(seeds)))

    def train(trainer: Trainer) -> None:
        run = next(runs)
        try:
            trainer.train()
        except DivergenceError:
            diverged[run] = True
        for name in ("returns", "lengths", "errors")[: 2 + trainer.agent.learner.measures_errors]:
            if name not in columns:
                columns[name] = np.full((len(seeds), total_episodes), np.nan)
            row = () if diverged[run] else getattr(trainer.agent.history, name)[:total_episodes]
            columns[name][run, : len(row)] = row
        if evaluate is not None and not diverged[run]:
            evaluations[run] = np.array(evaluate(trainer.agent), float)

    list(Runner(agent, _envs_for(env), budget, CheckingTrainer).map(train, seeds.tolist()))
    missing = np.full_like(next(iter(evaluations.values()), 0.0), np.nan)
    evaluated = None if evaluate is None else np.array([evaluations.get(run, missing) for run in range(len(seeds))])
    return Runs(columns["returns"], columns["lengths"], columns.get("errors"), evaluated, diverged, seeds)


def _envs_for(env: Any) -> EnvFactory:
    """A new env for each run, unless one can serve them all, or the user's own is the only one that will do."""
    if callable(env):
        return env_factory_of(env)
    one = gym.make(env) if isinstance(env, str) else env
    has_monitor = any(is_monitor(w) or isinstance(w, gym.wrappers.RecordEpisodeStatistics) for w in wrappers_of(one))
    if isinstance(one, gym.Env) and not (has_monitor or is_restored_by_a_seed(one)):
        with contextlib.suppress(ValueError):  # it cannot be copied
            return env_factory_of(env)
    return SameEnv(lambda: one)


def run_seeds(seed: int, n_runs: int) -> Array:
    """One seed a run. They are drawn, so that experiments with neighbouring seeds share no runs."""
    generator = np.random.default_rng(checks.whole("seed", seed))
    return generator.integers(2**59, size=checks.whole("n_runs", n_runs, 1, MAX_RUNS))


class CheckingTrainer(Trainer):
    """Refuses an agent whose runs could not be repeated from their seeds."""

    def new_agent(self) -> Agent:
        if not callable(self.make):
            raise TypeError('agent must be a function of env= and seed=, such as partial(QLearning, "TabularPolicy")')
        if not isinstance(agent := super().new_agent(), Agent):
            raise TypeError(f"agent must make one of this package's agents, not {type(agent).__name__}")
        if agent.seed != self.seed:
            raise ValueError("agent must pass on the seed that it is given, or the runs cannot be repeated")
        return agent
