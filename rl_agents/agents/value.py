"""Agents that learn action values and explore around the best of them."""

from typing import Annotated, Any, ClassVar

import numpy as np

from rl_agents import checks
from rl_agents.agents.adaptive import PLAIN_NETWORK, AdaptiveAgent
from rl_agents.agents.average_reward import AverageRewardAgent
from rl_agents.agents.base import Agent
from rl_agents.agents.settings import FIXED, Count, Fraction, NotNegative, among, whole
from rl_agents.approximators.base import Approximator
from rl_agents.approximators.linear import Table
from rl_agents.drivers.base import Driver
from rl_agents.experience import Transitions
from rl_agents.rules.base import Rule
from rl_agents.rules.dyna import DynaQRule
from rl_agents.rules.exploration import (
    EpsilonGreedyExploration,
    Exploration,
    GivenBehavior,
    SoftmaxExploration,
    TableEpsilonGreedy,
    UCBExploration,
)
from rl_agents.rules.lambda_control import QLambdaRule, SarsaLambdaRule
from rl_agents.rules.monte_carlo import MonteCarloRule, OffPolicyMonteCarloRule
from rl_agents.rules.outcomes import LatestOutcome
from rl_agents.rules.q_learning import DoubleQLearningRule, QLearningRule
from rl_agents.rules.sarsa import ExpectedSarsaRule, NStepSarsaRule, SarsaRule
from rl_agents.rules.traces import TRACES
from rl_agents.schedules import LinearSchedule, Rate, StepSchedule, VisitSchedule
from rl_agents.spaces.policy_pair import tabulated
from rl_envs.compiled import Array
from rl_envs.fixed import read_only

__all__ = [
    "ValueAgent",
    "MonteCarlo",
    "Sarsa",
    "ExpectedSarsa",
    "QLearning",
    "DoubleQLearning",
    "SarsaLambda",
    "QLambda",
    "DynaQ",
]
EXPLORATION_SETTINGS = {"epsilon-greedy": "epsilon", "softmax": "temperature", "ucb": "c"}
TABLE_RATE = VisitSchedule(0.7, delay=30)  # by visits, so that it suits any budget and any size of table


class ActionValueAgent(Agent):
    """An agent that has Q(s, a)."""

    def q_values(self, observation: Any) -> Array:
        """The value of each action, for an observation or for each of a batch."""
        return self.learner.predictor.ask("action_values", observation)

    @property
    def q_table(self) -> Array:
        """The table [states, actions] itself: writing to it changes the agent."""
        return self._table("q_table", self.learner.estimate)

    @q_table.setter
    def q_table(self, values: Array) -> None:
        self.q_table[:] = values

    @property
    def v_table(self) -> Array:
        """The value of the best legal action in each row of the table, as a read-only copy."""
        masks, q = self.learner.states.masks, self.q_table
        by_row = masks is not None and len(masks.forbidden) == self.learner.features.size
        forbidden = masks.forbidden[: len(q)] if by_row else False
        return read_only(np.where(forbidden, -np.inf, q).max(axis=1))


class ValueAgent(AdaptiveAgent, ActionValueAgent):
    """Base of the value agents. For an algorithm of your own, subclass it and set `rule` to a `ValueRule`.

    :param exploration: "epsilon-greedy", "softmax", or on a table "ucb".
    :param epsilon: the chance of a random action: a number, a schedule or a function of the progress remaining.
    :param temperature: for softmax, τ in exp(Q / τ), in the same forms. None is 1.
    :param c: for UCB, the weight of the bound in Q + c √(ln N(s) / N(s, a)). None is 1.
    :param exploring_starts: whether each episode of `learn` begins in a random one of the states that can be reached,
        with a random action. It needs an env with a table.
    """

    head_gain: ClassVar[float | None] = None
    """If set, the actions of an `adaptive` network all start with the first one's output weights, times this."""
    exploration: Annotated[str, among(*EXPLORATION_SETTINGS), FIXED] = "epsilon-greedy"
    epsilon: Rate | None = None
    temperature: Rate | None = None
    c: NotNegative | None = None
    exploring_starts: bool = False

    def _set_up(self, policy: Any, spaces: tuple[Any, Any], settings: dict[str, Any]) -> None:
        super()._set_up(policy, spaces, settings)
        if (name := EXPLORATION_SETTINGS[self.exploration]) != "epsilon" and getattr(self, name) is None:
            setattr(self, name, 1.0)

    def unused_settings(self) -> dict[str, str]:
        """A user's agent or rule may have a use of its own for one of them."""
        others = {name: f"it is for exploration={kind!r}" for kind, name in EXPLORATION_SETTINGS.items()}
        del others[EXPLORATION_SETTINGS[self.exploration]]
        own = {name for name in others if name in self.rule.fields or self.defaults[name] is not None}
        return super().unused_settings() | {name: why for name, why in others.items() if name not in own}

    def automatic_settings(self) -> dict[str, Any]:
        if self.adaptive and self._representation.is_network:
            return {"learning_rate": LinearSchedule(3e-4, 1e-5), "epsilon": LinearSchedule(1.0, 0.01, 0.2)}
        return {"learning_rate": self.by_policy(TABLE_RATE, 0.1, LinearSchedule(1.5e-3, 1e-4)), "epsilon": 0.1}

    def parts(self, q: Approximator) -> dict[str, Any]:
        """The rule's arrays and parts, besides `q` and `exploration`."""
        return {}

    def choose_rule(self) -> type[Rule]:
        return self.rule

    def rule_and_parts(self) -> tuple[type[Rule], dict[str, Any]]:
        q = self.new_approximator()
        if self.head_gain and self.adaptive and self._representation.is_network:
            *_, head, _ = q.named_weights().values()  # with unlike rows, learning a state's value reorders its actions
            head[:] = self.head_gain * head[0]
        return self.choose_rule(), {"q": q, "exploration": self.new_exploration(q)} | self.parts(q)

    def new_exploration(self, q: Approximator) -> Exploration:
        """The part that turns the action values into the policy that is followed."""
        if self.exploration == "softmax":
            return SoftmaxExploration(temperature=self.new_schedule("temperature"), chances=np.zeros(q.n_outputs))
        if self.exploration == "ucb":
            self._builder.require_table('exploration="ucb" counts the tries in each state')
            tries = np.zeros((self._representation.features.size, q.n_outputs), np.int64)
            return UCBExploration(c=checks.number("c", self.c), tries=tries, scores=np.zeros(q.n_outputs))
        epsilon = self.new_schedule("epsilon", 1.0)
        if isinstance(q, Table):
            return TableEpsilonGreedy(epsilon=epsilon, latest=np.zeros(q.shape[0], np.min_scalar_type(q.n_outputs)))
        return EpsilonGreedyExploration(epsilon=epsilon)

    def _training_report(self) -> dict[str, Any]:
        report, epsilon = super()._training_report(), getattr(self.live_rule.exploration, "epsilon", None)
        return (
            report if epsilon is None or epsilon.counts_visits else report | {"rollout/exploration_rate": epsilon.at(1)}
        )


class QLearning(ValueAgent, AverageRewardAgent):
    """Off-policy TD control: Q(s, a) moves toward r + γ max Q(s′, ·)."""

    rule = QLearningRule


class DoubleQLearning(ValueAgent, AverageRewardAgent):
    """Q-learning with two estimates, which removes the bias of taking a maximum of noisy values."""

    rule = DoubleQLearningRule
    adaptive_network = PLAIN_NETWORK | {"network_optimizer": "Bounded"}
    head_gain = 4.0

    def automatic_settings(self) -> dict[str, Any]:
        settings = super().automatic_settings()
        if self._representation.is_table:  # larger first steps set the two apart, which can leave a loop looking best
            settings["learning_rate"] = VisitSchedule(0.2, delay=80)
        elif self.adaptive and self._representation.is_network:  # each network learns from half the steps
            settings["learning_rate"] = LinearSchedule(1e-3, 1e-5)
        return settings

    def parts(self, q: Approximator) -> dict[str, Any]:
        q2 = self.new_approximator()
        if self.adaptive:  # networks that start apart take their differences for evidence, and stop exploring
            q2.weights[:] = q.weights
        return {"q2": q2, "means": np.zeros(q.n_outputs)}

    @property  # type: ignore[misc]
    def q_table(self) -> Array:
        """The mean of the two tables, as a read-only copy."""
        return read_only(0.5 * (self._table("q_table", self.live_rule.q) + self._table("q_table", self.live_rule.q2)))

    @property
    def visit_counts(self) -> Array:
        """How often each pair has been updated, in either table."""
        first = super().visit_counts
        return read_only(first + self.live_rule.q2.visits.reshape(first.shape))


class Sarsa(ValueAgent, AverageRewardAgent):
    """On-policy TD control: Q(s, a) moves toward r + γ Q(s′, a′).

    :param n_steps: how many rewards the target takes before it turns to Q.
    """

    rule = SarsaRule
    n_steps: Count = 1

    def choose_rule(self) -> type[Rule]:
        return self.rule_variant(SarsaRule, NStepSarsaRule, "n_steps") if self.n_steps > 1 else self.rule

    def parts(self, q: Approximator) -> dict[str, Any]:
        return {"recent": self.new_episode(self.n_steps)} if "recent" in self.choose_rule().fields else {}


class ExpectedSarsa(ValueAgent, AverageRewardAgent):
    """Sarsa with the expectation over its policy's next action in place of a sample."""

    rule = ExpectedSarsaRule

    def parts(self, q: Approximator) -> dict[str, Any]:
        return {"chances": np.zeros(q.n_outputs)}


class SarsaLambda(ValueAgent, AverageRewardAgent):
    """Sarsa with eligibility traces.

    :param lam: λ, how slowly the traces decay. None is 0.9, or 0.8 on a network if the agent is `adaptive`.
    :param trace: "accumulating", "replacing" or "true-online". None is replacing for tables and binary features,
        except over a Box with the default step size and λ up to 0.9, where accumulating learns better policies.
    """

    rule = SarsaLambdaRule
    head_gain: ClassVar[float | None] = 1.0
    lam: Fraction | None = None
    trace: Annotated[str, among(*TRACES, "offline", "offline-recomputed")] | None = None

    def automatic_settings(self) -> dict[str, Any]:
        settings = super().automatic_settings() | {"lam": 0.9}
        if self.adaptive and self._representation.is_network:
            rates = {"learning_rate": LinearSchedule(8e-4, 1e-5), "epsilon": LinearSchedule(1.0, 0.05, 0.2)}
            return settings | rates | {"lam": 0.8}
        if self.policy == "LinearPolicy" and not self._builder.states.observations.size:
            rate = 0.03 / self._representation.features.squared_norm()
            stable = self.learning_rate is None and (self.lam or 0) <= 0.9  # else accumulating traces can overshoot
            trace = "accumulating" if stable else None
            return settings | {"learning_rate": rate, "epsilon": LinearSchedule(1.0, 0.0, 0.1), "trace": trace}
        if not self._representation.is_table:
            return settings
        one_rate_for_all = self.trace == "true-online"
        falling = StepSchedule(0.02, delay=10**6) if one_rate_for_all else VisitSchedule(0.1, delay=100)
        return settings | {"learning_rate": falling}

    def parts(self, q: Approximator) -> dict[str, Any]:
        return {"traces": self.new_traces(q, self.trace)}


class QLambda(SarsaLambda):
    """Watkins's Q(λ): Q-learning with traces that are cut at each exploratory action. It has no true-online form."""

    rule = QLambdaRule
    head_gain = None

    def parts(self, q: Approximator) -> dict[str, Any]:
        if self.trace == "true-online":
            raise ValueError("true-online traces are derived for on-policy learning, so QLambda has no such form")
        return super().parts(q)


class MonteCarlo(ValueAgent):
    """Monte Carlo control: after each episode, Q(s, a) moves toward the return that followed.

    :param behavior_policy: if given, a table learns the greedy policy's values off-policy, by weighted importance
        sampling. It acts by this: "uniform", probabilities [states, actions], a dict, a function or a model, or
        "exploration" for its own ε-greedy or softmax policy.
    :param first_visit: whether only an episode's first visit to a pair counts. None is True for tables, on-policy.
    :param buffer_size: a longer episode is learned from in pieces of this many steps, each bootstrapped.
    """

    rule = MonteCarloRule
    adaptive_network = PLAIN_NETWORK | {"learn_backward": True}
    head_gain = 4.0
    waits_for_episodes: ClassVar[bool] = True
    behavior_policy: Annotated[Any, FIXED] = None
    first_visit: bool | None = None
    buffer_size: Count = 10_000

    def automatic_settings(self) -> dict[str, Any]:
        network = StepSchedule(2e-4, delay=3000, end=1e-6) if self.adaptive else LinearSchedule(5e-4, 2e-5)
        rate, epsilon = self.by_policy(VisitSchedule(0.3, delay=25), 0.01, network), LinearSchedule(1.0, 0.05, 0.5)
        if self.adaptive and self._representation.is_table:
            epsilon = LinearSchedule(0.5, 0.01)
        elif self.adaptive and self._representation.is_network:
            epsilon = LinearSchedule(1.0, 0.05, 0.3)
        return {"learning_rate": rate, "epsilon": epsilon, "first_visit": self._representation.is_table}

    @property
    def _follows_given_policy(self) -> bool:
        return not (self.behavior_policy is None or str(self.behavior_policy) == "exploration")

    def unused_settings(self) -> dict[str, str]:
        unused = super().unused_settings()
        if self.behavior_policy is not None:
            unused |= dict.fromkeys(("learning_rate", "first_visit"), "off-policy, it averages over every visit")
        if self._follows_given_policy:
            unused |= dict.fromkeys(EXPLORATION_SETTINGS.values(), "it acts by behavior_policy")
        return unused

    def policy_defaults(self) -> dict[str, Any]:
        return super().policy_defaults() | ({} if self.behavior_policy is None else {"center_rewards": False})

    def dependent_settings(self, driver: Driver | None) -> dict[str, Any]:
        return super().dependent_settings(driver) | {"bootstrap_truncated": self.gamma < 1}

    def choose_rule(self) -> type[Rule]:
        if self.behavior_policy is None:
            return self.rule
        self._builder.require_table("with a behavior_policy, MonteCarlo sums each pair's importance ratios")
        if self.exploration == "ucb":
            raise ValueError('importance sampling needs a chance of every action, which exploration="ucb" lacks')
        return self.rule_variant(MonteCarloRule, OffPolicyMonteCarloRule, "behavior_policy")

    def new_exploration(self, q: Approximator) -> Exploration:
        if not self._follows_given_policy:
            return super().new_exploration(q)
        shape, states = (self._representation.features.size, q.n_outputs), self._builder.states
        if str(self.behavior_policy) == "uniform":
            return GivenBehavior(table=np.ones(shape), chances=np.zeros(q.n_outputs))
        table = tabulated("behavior_policy", self.behavior_policy, states.observations, states.actions, False)
        if not isinstance(table, np.ndarray) or table.shape != shape or "bins" in self._policy_kwargs():
            raise ValueError("behavior_policy must give the actions' probabilities in each row of a table with no bins")
        vars(self)["behavior_policy"] = read_only(table)  # which is what a file then holds
        return GivenBehavior(table=np.array(table, float), chances=np.zeros(q.n_outputs))

    def parts(self, q: Approximator) -> dict[str, Any]:
        parts = {
            "episode": self.new_episode(self.buffer_size),
            "visits": self._builder.visit_filter(q, self.first_visit),
            "backward": self._representation.switch("learn_backward"),
        }
        sizes = {"behavior_chances": self.buffer_size, "total_ratios": len(q.weights), "chances": q.n_outputs}
        return parts | {name: np.zeros(size) for name, size in sizes.items() if self.behavior_policy is not None}


class DynaQ(ValueAgent):
    """Q-learning that also replays steps from a learned model.

    :param planning_steps: how many steps are replayed after each real one.
    :param kappa: above 0 this is Dyna-Q+: a replayed reward gains κ√τ, τ steps after the pair was last tried.
    :param model: "counts" replays each outcome as often as it has happened, and "latest" is the book's, which keeps
        only the last. None is "counts", unless `kappa` or `learning_rate` is given.
    """

    rule = DynaQRule
    planning_steps: Annotated[int, whole(0, 10**5)] = 10
    kappa: NotNegative = 0.0
    model: Annotated[str, among("counts", "latest"), FIXED] | None = None

    def automatic_settings(self) -> dict[str, Any]:
        if self.kappa:  # Dyna-Q+ is for an env that changes
            return super().automatic_settings() | {"learning_rate": 0.5, "model": "latest"}
        return super().automatic_settings() | {"model": "counts" if self.adaptive else "latest"}

    def parts(self, q: Approximator) -> dict[str, Any]:
        self._builder.require_table("DynaQ's model lists states")
        shape = self._representation.features.size, q.n_outputs
        return {
            "model": Transitions(self._builder.forms, len(q.weights)),
            "frequencies": self._builder.counted_model(q) if self.model == "counts" else LatestOutcome(),
            "tried_at": np.zeros(len(q.weights), np.int64),
            "visited": np.zeros(shape[0], np.int32),
            "ranks": np.zeros(shape[0], np.int32),
            "n_tried": np.zeros(shape[0], np.int32),
            "tried": np.zeros(shape, np.int32),
        }
