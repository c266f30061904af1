"""Many runs of one agent, episode by episode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents import checks
from rl_agents.history import MAX_EXACT
from rl_agents.replicas.seeding import run_seeds
from rl_agents.replicas.trainers import AgentFactory, trainer_for
from rl_envs.compiled import Array

MAX_RESULTS = 200_000_000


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


def replicate(
    agent: AgentFactory,
    env: Any,
    n_runs: int,
    total_episodes: int,
    total_timesteps: int | None = None,
    seed: int = 0,
    evaluate: Callable[[Any], Any] | None = None,
) -> Runs:
    """Train an agent from scratch `n_runs` times. Run i is `agent(env=env, seed=seeds[i]).learn(...)`, exactly.

    :param agent: makes the agent from `env=` and `seed=`, such as `functools.partial(Sarsa, "TabularPolicy")`.
    :param env: an env or an id.
    :param n_runs: how many independent runs.
    :param total_episodes: each run's budget in episodes.
    :param total_timesteps: if given, a run also stops after this many steps.
    :param seed: decides every run's seed.
    :param evaluate: a function of the trained agent that gives a number or an array. It must not change or keep it.
    """
    seeds, total_episodes = run_seeds(seed, n_runs), checks.whole("total_episodes", total_episodes, 1, MAX_EXACT)
    checks.size("the returns of all the runs", len(seeds) * total_episodes, MAX_RESULTS)
    env = gym.make(env) if isinstance(env, str) else env
    trainer = trainer_for(agent, env, seeds, total_timesteps=total_timesteps, total_episodes=total_episodes)
    columns: dict[str, Array] = {}
    diverged, evaluations = np.zeros(len(seeds), bool), {}
    for run in range(len(seeds)):
        diverged[run] = not trainer.train(run, with_history=True)
        if not columns:
            names = ("returns", "lengths", "errors")[: 2 + trainer.agent.learner.measures_errors]
            columns = {name: np.full((len(seeds), total_episodes), np.nan) for name in names}
        if not diverged[run]:
            for name, column in columns.items():
                row = getattr(trainer.agent.history, name)[:total_episodes]
                column[run, : len(row)] = row
            if evaluate is not None:
                evaluations[run] = np.array(evaluate(trainer.agent), float)
    missing = np.full_like(next(iter(evaluations.values()), 0.0), np.nan)
    evaluated = None if evaluate is None else np.array([evaluations.get(run, missing) for run in range(len(seeds))])
    return Runs(columns["returns"], columns["lengths"], columns.get("errors"), evaluated, diverged, seeds)
