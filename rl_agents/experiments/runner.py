"""The one runner under `compare`, `sweep`, `replicate` and `testbed`: it gives each seed a new agent and env."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from rl_agents.experiments.agent_factories import is_class_with_settings
from rl_agents.experiments.env_factories import EnvFactory, is_restored_by_a_seed
from rl_agents.experiments.interleaving import InterleavingTrainer
from rl_agents.experiments.streams import private_streams
from rl_agents.experiments.trainers import Trainer
from rl_envs.compiled import Part

FEWEST_RUNS_TO_RESET = 3  # getting ready to reset costs as much as making two agents

Result = TypeVar("Result")


@dataclass
class Runner:
    """Does runs that do not depend on one another. They share an env or an agent only where no result can change.

    :param make: makes an agent from `env=` and `seed=`.
    :param envs: makes each run's env.
    :param budget: the arguments of `learn`.
    :param trainer: how to train a new agent.
    :param kept: parts of the env that carry on from run to run, even if the rest is reset.
    """

    make: Callable[..., Any]
    envs: EnvFactory
    budget: dict[str, Any]
    trainer: Callable[..., Trainer] = Trainer
    kept: Collection[Part] = ()

    def map(self, run: Callable[[Trainer], Result], seeds: Sequence[int], n_runs: int = 0) -> Iterator[Result]:
        """Call `run` for each seed in turn, with a trainer whose `train` does that seed's run.

        If these are only some of an experiment's runs, `n_runs` counts them all.
        """
        if len(seeds) >= FEWEST_RUNS_TO_RESET and self._resetting is not None:
            self._resetting.n_runs = n_runs or len(seeds)
            yield from map(run, self._resetting.reset_for_each(seeds))
            return
        for seed in seeds:
            env = self.envs.make(seed) if self._shared_env is None else self._shared_env
            with private_streams(seed, env):
                result = run(self.trainer(self.make, env, seed, self.budget))
            yield result

    @cached_property
    def _shared_env(self) -> Any:
        """One env for all the runs, or None. A function that makes the agent might edit the env, but a class cannot."""
        if self.envs.varies or not is_class_with_settings(self.make):
            return None
        env = self.envs.make(0)
        return env if is_restored_by_a_seed(env) else None

    @cached_property
    def _resetting(self) -> InterleavingTrainer | None:
        if self._shared_env is None:
            return None
        with private_streams(0):
            return InterleavingTrainer.if_safe(self.make, self._shared_env, self.budget, self.kept)
