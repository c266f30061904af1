"""Bandit agents. They maximise the next reward, so γ is 0."""

from typing import Annotated, Any, ClassVar

import numpy as np

from rl_agents import checks
from rl_agents.agents.adaptive import PLAIN_NETWORK, AdaptiveAgent
from rl_agents.agents.policy import PolicyAgent
from rl_agents.agents.settings import FIXED, NotNegative, Positive, among
from rl_agents.agents.value import ActionValueAgent, QLearning
from rl_agents.approximators.linear import DenseLinear
from rl_agents.drivers.base import Driver
from rl_agents.rules.bandits import GradientBanditRule, LinUCBRule, ThompsonRule, UCBRule
from rl_agents.rules.base import Rule
from rl_envs.compiled.random import Random
from rl_envs.wrappers import only_watches, wrappers_of

__all__ = ["EpsilonGreedy", "UCB", "GradientBandit", "ThompsonSampling", "LinUCB"]

GAUSSIAN = {"prior_mean": 0.0, "prior_std": 100.0, "noise_std": 1.0}


def no_discount(name: str, value: Any) -> float:
    if value != 0:
        raise ValueError(f"this agent maximises the next reward alone, so {name} must be 0; EpsilonGreedy takes any")
    return 0.0


class EpsilonGreedy(QLearning):
    """ε-greedy on each arm's mean reward. `policy_kwargs=dict(initial_value=5)` gives an optimistic start."""

    gamma = 0.0

    def automatic_settings(self) -> dict[str, Any]:
        # A sample average forgets the initial value at the first pull.
        averages = self._representation.is_table and not np.any(self._policy_kwargs().get("initial_value", 0))
        network = super().automatic_settings()["learning_rate"] if self.adaptive else 1e-3
        return {"learning_rate": "1/n" if averages else self.by_policy(0.1, 0.01, network), "epsilon": 0.1}


class ScoringAgent(AdaptiveAgent, ActionValueAgent):
    """Pulls the arm with the highest score. Its deterministic policy takes the best estimate."""

    gamma: Annotated[float, no_discount] = 0.0
    needs_rebuild: ClassVar[tuple[str, ...]] = ("learning_rate",)

    def automatic_settings(self) -> dict[str, Any]:
        return {"learning_rate": "1/n" if self._representation.is_table else 0.0}

    def parts(self) -> dict[str, Any]:
        if not self._representation.is_table:
            raise ValueError(f"{type(self).__name__} counts pulls, so it needs TabularPolicy; LinUCB takes features")
        return {"q": self.new_approximator()}

    def rule_and_parts(self) -> tuple[type[Rule], dict[str, Any]]:
        return self.rule, {
            "all_scores": np.zeros(self._builder.actions.n),
            "scale": self._representation.scale,
        } | self.parts()


class UCB(ScoringAgent):
    """Tries each arm once, and then takes the highest Q + c √(ln t / N).

    :param c: the weight of the confidence bound. None is 1, in units of the deviation of the rewards so far.
    """

    rule = UCBRule
    textbook_settings = ("learning_rate", "c")
    c: NotNegative | None = None

    def automatic_settings(self) -> dict[str, Any]:
        return super().automatic_settings() | {"c": 1.0 if self.adaptive else 2.0}

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"times": np.zeros(self._representation.features.size)}


class ThompsonSampling(ScoringAgent):
    """Pulls the arm whose mean is highest in one draw from each arm's posterior.

    :param likelihood: "gaussian", or "bernoulli" for rewards of 0 or 1 under a uniform prior. "auto" takes the second
        on `BernoulliBandit-v0`, unless one of the next three is given.
    :param prior_mean: the mean of the Gaussian prior on each arm's mean. These three are 0, 100 and 1 by default, and
        if none is given they are measured from the mean of the rewards so far, in units of their deviation.
    :param prior_std: its standard deviation, which is wide by default so that no arm is ruled out unseen.
    :param noise_std: the standard deviation that Gaussian rewards are taken to have.
    """

    rule = ThompsonRule
    needs_rebuild = textbook_settings = ("learning_rate", *GAUSSIAN)
    likelihood: Annotated[str, among("gaussian", "bernoulli", "auto"), FIXED] = "auto"
    prior_mean: float | None = None
    prior_std: Positive | None = None
    noise_std: Positive | None = None

    def automatic_settings(self) -> dict[str, Any]:
        return super().automatic_settings() | GAUSSIAN

    def dependent_settings(self, driver: Driver | None) -> dict[str, Any]:
        from rl_envs.bandits.arms import BernoulliBandit

        if driver is None:
            bernoulli = self.likelihood == "bernoulli"
        else:
            bernoulli = driver.is_direct and not self._gaussian_settings()
            for env in driver.singles:
                bernoulli &= isinstance(env.unwrapped, BernoulliBandit) and all(map(only_watches, wrappers_of(env)))
        return super().dependent_settings(driver) | {"likelihood": "bernoulli" if bernoulli else "gaussian"}

    def _gaussian_settings(self) -> list[str]:
        """The settings of the Gaussian prior that differ from their defaults."""
        return [name for name, usual in GAUSSIAN.items() if getattr(self, name) not in (None, usual)]

    def parts(self) -> dict[str, Any]:
        parts = super().parts()
        if self.learning_rate not in ("1/n", 0):  # 0 is how rl-zoo3 loads an agent to watch it
            raise ValueError('a posterior is made of sample averages, so learning_rate must be "1/n"')
        for name in self._gaussian_settings() if self.likelihood == "bernoulli" else ():
            raise ValueError(f'{name} is for likelihood="gaussian": a Bernoulli arm has a uniform prior')
        return parts | {"bernoulli": self.likelihood == "bernoulli", "estimator": Random()}


class LinUCB(ScoringAgent):
    """A ridge regression of reward on the context for each arm, with an upper confidence bound. Use "LinearPolicy".

    :param alpha: the weight of the confidence bound. None is 1, in units of the deviation of the rewards so far.
    :param regularization: the ridge penalty.
    """

    rule = LinUCBRule
    textbook_settings = ("learning_rate", "alpha")
    alpha: NotNegative | None = None
    regularization: Annotated[Positive, FIXED] = 1.0

    def policy_defaults(self) -> dict[str, Any]:
        return super().policy_defaults() | {"features": "raw"}

    def automatic_settings(self) -> dict[str, Any]:
        return super().automatic_settings() | {"alpha": 1.0}

    def parts(self) -> dict[str, Any]:
        q, size = self.new_approximator(), self._representation.features.size
        if type(q) is not DenseLinear:
            raise ValueError("LinUCB needs LinearPolicy, with a dense vector of features of the context")
        if self.learning_rate:
            raise ValueError("LinUCB solves a least-squares problem, so it takes no learning_rate")
        checks.size("LinUCB's matrices", q.n_outputs * size * size, checks.MAX_WEIGHTS)
        return {
            "q": q,
            "inverses": np.tile(np.eye(size) / self.regularization, (q.n_outputs, 1, 1)),
            "gain": np.zeros(size),
        }


class GradientBandit(AdaptiveAgent, PolicyAgent):
    """A softmax over the arms, moved along the gradient of the expected reward.

    :param baseline: whether to compare each reward with the mean so far.
    """

    rule = GradientBanditRule
    adaptive_network = PLAIN_NETWORK
    gamma: Annotated[float, no_discount] = 0.0
    baseline: bool = True

    def rule_and_parts(self) -> tuple[type[Rule], dict[str, Any]]:
        actor = self.new_approximator("pi", optimizer="Adam" if self._representation.is_network else "SGD")
        rate = self.by_policy(*self._representation.option("baseline_rates", ["1/n", 0.01, 1e-3]))
        return self.rule, self.policy_parts(
            actor, self._builder.approximator("vf", "the baseline's rate", rate, "direct")
        )
