"""The bandit testbed: many runs of one agent, each on a new task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl_agents import checks
from rl_agents.agents.base import Agent
from rl_agents.experiments.env_factories import SameEnv
from rl_agents.experiments.replicating import MAX_RESULTS, CheckingTrainer, run_seeds
from rl_agents.experiments.runner import Runner
from rl_agents.experiments.trainers import Trainer
from rl_agents.wording import counted
from rl_envs.bandits.arms import Bandit, BernoulliBandit
from rl_envs.bandits.scored import ScoredArms, Totals
from rl_envs.compiled import Array
from rl_envs.settings import numbers, task_generator


@dataclass(frozen=True)
class Pulls:
    """What `testbed` gives."""

    rewards: Array
    """[steps]: the mean reward over the runs."""
    optimal: Array
    """[steps]: the share of the runs that pulled a best arm."""
    means: Array
    """[runs, arms]: each run's task."""
    seeds: Array
    """[runs]: the seed with which a new agent repeats each run, on a bandit with that run's means."""
    regret: Array | None = None
    """[steps], if asked for: the mean over the runs of the running sum of the best arm's mean less the pulled arm's."""

    def __repr__(self) -> str:
        size = f"{counted(len(self.seeds), 'run')} of {counted(len(self.rewards), 'pull')}"
        return f"Pulls({size}, mean reward {self.rewards.mean():.4g})"

    def _repr_html_(self) -> str:
        from rl_agents.notebook import pulls_html

        return pulls_html(self)


def testbed(
    agent: Callable[..., Agent],
    n_runs: int = 2000,
    total_timesteps: int = 1000,
    seed: int = 0,
    *,
    means: ArrayLike | None = None,
    bernoulli: bool = False,
    regret: bool = False,
    **settings: Any,
) -> Pulls:
    """Train an agent from scratch on `n_runs` bandits. Sutton & Barto, section 2.3.

    :param agent: makes the agent from `env=` and `seed=`, such as `functools.partial(UCB, "TabularPolicy", c=2)`.
    :param n_runs: how many independent runs.
    :param total_timesteps: the pulls in each run.
    :param seed: decides the tasks and every run's seed. Agents given the same seed face the same tasks.
    :param means: the arms' means, as [arms] or [runs, arms]. By default each run draws its own, as the env would.
    :param bernoulli: whether the env is `BernoulliBandit-v0` instead of `Bandit-v0`.
    :param regret: whether to measure the cumulative regret.
    :param settings: the env's `n_arms`, and for Gaussian arms `mean`, `std` and `drift`.
    """
    seeds, steps = run_seeds(seed, n_runs), checks.whole("total_timesteps", total_timesteps, 1, MAX_RESULTS)
    if unknown := settings.keys() - ({"n_arms"} if bernoulli else {"n_arms", "mean", "std", "drift"}):
        raise TypeError(f"{'a Bernoulli ' if bernoulli else 'the '}testbed has no setting {min(unknown)!r}")
    given = None if means is None else np.atleast_2d(numbers("means", means))
    if given is not None and (given.ndim > 2 or len(given) not in (1, len(seeds))):
        raise ValueError(f"means must have shape (arms,) or ({len(seeds)}, arms), not {given.shape}")
    make = BernoulliBandit if checks.flag("bernoulli", bernoulli) else Bandit
    env: Any = make(means=None if given is None else given[0], **settings)
    shape, generator = (len(seeds), env.n_actions), task_generator(int(seed))
    checks.size("the tasks of all the runs", shape[0] * shape[1], MAX_RESULTS)
    if given is None:
        given = generator.random(shape) if bernoulli else generator.standard_normal(shape)
    tasks = np.ascontiguousarray(np.broadcast_to(given, shape) + settings.get("mean", 0.0))
    if bernoulli:
        BernoulliBandit(means=[tasks.min(), tasks.max()])  # it refuses what are not probabilities

    totals = Totals(tasks, steps, checks.flag("regret", regret))
    arms = env.dynamics = ScoredArms(env.dynamics, totals)

    def train(trainer: Trainer) -> bool:
        arms.time = 0
        return trainer.train_without_history()

    budget = {"total_timesteps": steps, "log_interval": None}
    any(Runner(agent, SameEnv(lambda: env), budget, CheckingTrainer, kept=[totals]).map(train, seeds.tolist()))
    regrets = totals.regrets.cumsum() / len(seeds) if regret else None
    return Pulls(totals.rewards / len(seeds), totals.optimal / len(seeds), tasks, seeds, regrets)


testbed.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it from any test that imports it
