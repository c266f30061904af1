"""Agents that estimate the state values of a given policy."""

import contextlib
from typing import Annotated, Any, ClassVar

import numpy as np

from rl_agents.agents.adaptive import AdaptiveAgent
from rl_agents.agents.average_reward import AverageRewardAgent
from rl_agents.agents.settings import FIXED, Count, Fraction, among, whole
from rl_agents.approximators.base import Approximator
from rl_agents.drivers.base import Driver
from rl_agents.experience import Form, States
from rl_agents.rules.base import Rule
from rl_agents.rules.prediction import (
    BatchTDLambdaRule,
    ErrorMeter,
    FrozenWeights,
    LambdaReturnRule,
    MonteCarloPredictionRule,
    NStepTDRule,
    TDLambdaRule,
    TDRule,
)
from rl_agents.rules.traces import TRACES
from rl_agents.schedules import StepSchedule, VisitSchedule
from rl_agents.spaces.actions import Actions
from rl_agents.spaces.observations import Observations
from rl_agents.spaces.policy_pair import PolicyPair, tabulated
from rl_envs.compiled import Array
from rl_envs.fixed import read_only

__all__ = ["PredictionAgent", "MCPrediction", "TDPrediction", "TDLambda"]
MAX_MEASURED_NUMBERS = 100_000  # states × features
MEASURED_EVERY_EPISODE = 64  # states


class PredictionAgent(AdaptiveAgent):
    """Base of the prediction agents. `predict` gives the target policy's action.

    Where the env has a model, `history.errors` holds the RMS error against the true values.

    :param target_policy: None for uniform, actions [states], probabilities [states, actions], a dict, a function or a
        model.
    :param behavior_policy: another policy to act by, corrected by importance sampling, or "uniform".
    :param deterministic: whether a target policy with `predict` is its deterministic one.
    :param measure_errors: whether to fill `history.errors`. It costs one exact policy evaluation at the start.
    """

    needs_rebuild: ClassVar[tuple[str, ...]] = ("gamma",)
    target_policy: Any = None
    behavior_policy: Any = None
    deterministic: Annotated[bool, FIXED] = True
    measure_errors: bool = True

    def _policy_pair(self, observations: Observations, actions: Actions) -> PolicyPair:
        """Each policy that can be is replaced by its table, which is what a file then holds."""
        sources: list[Any] = []
        for name, deterministic in ("behavior_policy", False), ("target_policy", self.deterministic):
            if isinstance(source := getattr(self, name), str) and source == "uniform":
                sources.append(None)
            elif source is not None or name == "target_policy":
                table = tabulated(name, source, observations, actions, deterministic)
                vars(self)[name] = read_only(table) if isinstance(table, np.ndarray) else table
                sources.append(getattr(self, name))
        return PolicyPair(observations, actions, sources, self.deterministic, self._entropy + 1)

    @property
    def _pair(self) -> Any:
        return self._builder.states.policies

    def safe_rate(self, usual: float, steps: int = 1) -> float:
        """A share of the error to remove, cut so that the ratios of that many steps cannot make it overshoot."""
        return min(usual, self._pair.largest_ratio() ** -steps)

    def default_rate(self, table: float, tail: float, linear: float, steps: int = 1) -> Any:
        """A TD method's step size. A table's starts at `table`, and tends to `tail` / visits."""
        table, linear = self.safe_rate(table, steps), self.safe_rate(linear, steps)
        network = StepSchedule(3e-4, delay=50_000) if self.adaptive else linear / 100
        return self.by_policy(VisitSchedule(table, delay=tail / max(table, 1e-12)), linear, network)

    def require_linear(self, method: str) -> None:
        if self._representation.is_network:
            raise ValueError(f"{method} for a linear function, so it needs TabularPolicy or LinearPolicy")

    def parts(self, v: Approximator) -> dict[str, Any]:
        """The rule's arrays and parts, besides `v`."""
        return {}

    def choose_rule(self) -> type[Rule]:
        return self.rule

    def rule_and_parts(self) -> tuple[type[Rule], dict[str, Any]]:
        v = self.new_approximator("vf")
        return self.choose_rule(), {"v": v, "n_actions": self._pair.n, "error_meter": self._error_meter()} | self.parts(
            v
        )

    def _true_values(self, limit: float = np.inf) -> tuple[Any, Array]:
        """The observations of the states that the agent can reach, and the target policy's exact values there."""
        from rl_agents.planning import NoModelError, model_of, policy_evaluation, reachable
        from rl_agents.planning.masks import masked_model, state_masks

        states = self._builder.states
        if self.env is None or not (self._pair.pure and states.reader.pure):
            raise NoModelError("true values need an env with a model, and policies and features that are tables")
        if getattr(self, "average_reward", False):
            raise NoModelError("differential values are learned only up to a constant, so no error is measured")
        model = masked_model(self.env) if states.masks else model_of(self.env)
        mdp, width = model.mdp, max(self._builder.forms.x.length or 1, len(states.observations.low))
        if mdp.n_states * width > limit:
            raise NoModelError("too large to measure while learning")
        masks = None if states.masks is None else state_masks(self.env, mdp, (states.masks.source,))
        behaviour, target = np.hsplit(self._pair.many(model.observations(), mdp.n_states, masks), 2)
        reached = np.flatnonzero(reachable(mdp, behaviour > 0))
        return model.observations(reached), policy_evaluation(model, target, self.gamma).v[reached]

    def _error_meter(self) -> ErrorMeter:
        batch, values, reader = None, np.zeros(0), self._builder.states.reader
        if self.measure_errors:
            with contextlib.suppress(ValueError):  # no model, or no finite values
                batch, values = self._true_values(MAX_MEASURED_NUMBERS)
        states = States(self._builder.forms._replace(policies=Form()), len(values))
        for i, one in enumerate(reader.many(batch).astype(reader.form.dtype) if len(values) else ()):
            states.xs.data[i] = self._representation.features.encode(one)
        spacing = 0 if len(values) <= MEASURED_EVERY_EPISODE else 4 * len(values)
        return ErrorMeter(
            batch, states=states, true_values=values, clock=self._builder.schedules.clock, spacing=spacing
        )

    def rms_error(self) -> float:
        """The root mean square of the error against the true values, over the states that it can reach."""
        batch, values = self._true_values()
        return float(np.sqrt(np.mean((self.value(batch) - values) ** 2)))

    def _training_report(self) -> dict[str, Any]:
        errors = self.history.latest("errors", self.stats_window_size)
        measured = errors[~np.isnan(errors)]
        return super()._training_report() | ({"train/rms_error": float(measured[-1])} if len(measured) else {})


class MCPrediction(PredictionAgent):
    """Monte Carlo prediction: V(s) moves toward the return that followed s. A table averages returns by default.

    :param first_visit: whether only an episode's first visit to a state counts. None is True for tables.
    :param importance_sampling: "ordinary"; "per-decision", which weights each reward only by the ratios before it; or
        "weighted", which needs a table and the learning rate "1/n". None is weighted where that is possible, since its
        variance is far lower.
    :param buffer_size: a longer episode is learned from in pieces of this many steps, each bootstrapped.
    """

    rule = MonteCarloPredictionRule
    needs_rebuild = ("gamma", "learning_rate")
    waits_for_episodes: ClassVar[bool] = True
    first_visit: bool | None = None
    importance_sampling: Annotated[str, among("ordinary", "weighted", "per-decision"), FIXED] | None = None
    buffer_size: Count = 10_000

    def automatic_settings(self) -> dict[str, Any]:
        averages = self._representation.is_table and self.learning_rate in (None, "1/n")
        return {
            "learning_rate": self.by_policy("1/n", 0.001, 1e-4),
            "first_visit": self._representation.is_table,
            "importance_sampling": "weighted" if averages and self.behavior_policy is not None else "ordinary",
        }

    def dependent_settings(self, driver: Driver | None) -> dict[str, Any]:
        return super().dependent_settings(driver) | {"bootstrap_truncated": self.gamma < 1}

    def parts(self, v: Approximator) -> dict[str, Any]:
        weighted = self.importance_sampling == "weighted"
        if weighted and not (isinstance(self.learning_rate, str) and self._representation.is_table):
            raise ValueError('weighted importance sampling is an average, so it needs a table and learning_rate="1/n"')
        return {
            "episode": self.new_episode(self.buffer_size),
            "visits": self._builder.visit_filter(v, self.first_visit),
            "weighted": weighted,
            "per_decision": self.importance_sampling == "per-decision",
            "ratios": np.zeros(self.buffer_size),
            "total_ratios": np.zeros((len(v.weights) if weighted else 1, 2)),
        }


class TDPrediction(PredictionAgent, AverageRewardAgent):
    """TD prediction: V(s) moves toward n rewards and then γⁿ V.

    :param n_steps: n, which is 1 for TD(0).
    :param target_update_interval: if given, targets use frozen weights, which are refreshed every so many steps.
    """

    rule = TDRule
    n_steps: Count = 1
    target_update_interval: Annotated[int, whole(1)] | None = None

    def automatic_settings(self) -> dict[str, Any]:
        return {"learning_rate": self.default_rate(0.2, 80 / self.n_steps, 0.1, self.n_steps)}

    def choose_rule(self) -> type[Rule]:
        return self.rule_variant(TDRule, NStepTDRule, "n_steps") if self.n_steps > 1 else self.rule

    def parts(self, v: Approximator) -> dict[str, Any]:
        interval = self.target_update_interval or 0
        parts: dict[str, Any] = {
            "targets": FrozenWeights(v=self.new_approximator("vf") if interval else v, interval=interval)
        }
        return parts | ({"episode": self.new_episode(self.n_steps)} if "episode" in self.choose_rule().fields else {})


class TDLambda(PredictionAgent, AverageRewardAgent):
    """TD(λ), by eligibility traces or by the offline λ-return.

    :param lam: λ: 0 is TD(0), and 1 is Monte Carlo. None is 0.8, or off-policy as much as keeps traces from growing.
    :param trace: "accumulating", "replacing" or "true-online". Or "offline", which after each episode computes all the
        λ-returns and then updates, or "offline-recomputed", which computes each from the values as updated so far.
    :param batch_episodes: if given, the weights are held fixed over that many episodes, and then all their increments
        are added at once, as in Sutton (1988).
    :param buffer_size: offline, a longer episode is learned from in pieces of this many steps, each bootstrapped.
    """

    rule = TDLambdaRule
    waits_for_episodes: ClassVar[bool] = True
    lam: Fraction | None = None
    trace: Annotated[str, among(*TRACES, "offline", "offline-recomputed")] | None = "accumulating"
    batch_episodes: Count | None = None
    buffer_size: Count = 10_000

    def automatic_settings(self) -> dict[str, Any]:
        one_rate_for_all = self.trace == "true-online" and self._representation.is_table
        rate = StepSchedule(0.02, delay=50_000) if one_rate_for_all else self.default_rate(0.05, 20, 0.02)
        return {"learning_rate": rate, "lam": self.safe_rate(0.8)}

    def choose_rule(self) -> type[Rule]:
        if self.average_reward and (self.batch_episodes or str(self.trace).startswith("offline")):
            raise ValueError("average_reward learns at every step, so it takes no batch_episodes and no offline trace")
        if self.batch_episodes:
            if self.trace not in (None, "accumulating", "replacing"):
                raise ValueError(f"batch_episodes needs accumulating or replacing traces, not {self.trace!r}")
            return self.rule_variant(TDLambdaRule, BatchTDLambdaRule, "batch_episodes")
        offline = str(self.trace).startswith("offline")
        return self.rule_variant(TDLambdaRule, LambdaReturnRule, "an offline trace") if offline else self.rule

    def parts(self, v: Approximator) -> dict[str, Any]:
        if issubclass(self.choose_rule(), LambdaReturnRule):
            return {"episode": self.new_episode(self.buffer_size), "recompute": self.trace == "offline-recomputed"}
        if self.trace == "true-online" and self.behavior_policy is not None:
            raise ValueError("true-online traces are derived for on-policy learning, so they take no behavior_policy")
        held = {"increments": v.new_vector()} if self.batch_episodes else {}
        return {"traces": self.new_traces(v, self.trace), **held}
