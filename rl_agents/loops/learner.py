"""Everything compiled that one agent owns: its rule, its interaction with each env, and the loops over them."""

import copy
import math
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from rl_agents.approximators.base import Approximator
from rl_agents.approximators.features import Features
from rl_agents.approximators.statistics import Statistics
from rl_agents.experience import Forms, States
from rl_agents.history import History
from rl_agents.loops.fusing import FusedRunner
from rl_agents.loops.interaction import EpisodeLog, Interaction
from rl_agents.loops.predictor import Predictor
from rl_agents.loops.stepwise import StepwiseRunner
from rl_agents.loops.true_state import Choice, PartsFor, RandomFirstChoice, Regret, RegretSum
from rl_agents.rules.average_reward import Gain
from rl_agents.rules.base import Rule
from rl_agents.rules.prediction import PredictionRule
from rl_agents.schedules.in_use import Schedules
from rl_agents.spaces.growing import MetObservations
from rl_agents.spaces.states import StateReader
from rl_envs.compiled.random import Random

CHEAP_TO_CHECK = 20_000  # weights


class DivergenceError(FloatingPointError, ValueError):
    """Learning made a weight NaN or infinite. SB3's tuning scripts catch that as a ValueError."""


class Learner:
    """`forms` are those of what the rule is shown, and `settings` are the agent's, as they were when it was built."""

    def __init__(
        self,
        rule: Rule,
        schedules: Schedules,
        states: StateReader,
        features: Features,
        forms: Forms,
        n_envs: int,
        settings: Mapping[str, Any],
        statistics: Statistics,
        new_gain: Callable[[Approximator], Gain],
    ) -> None:
        self.functions = {name: part for name, part in vars(rule).items() if isinstance(part, Approximator)}
        self.gain, self.measures_regret = new_gain(self.estimate), settings["measure_regret"]
        self.true_state_parts: PartsFor | None = None
        """Set for exploring starts, and for measuring regret."""
        self.statistics = statistics
        self.rule, self.schedules, self.states, self.features, self.forms = rule, schedules, states, features, forms
        self.clock, self.log, self.setting_names = schedules.clock, EpisodeLog(n_envs), set(settings)
        shared: dict[str, Any] = {"features": features, "clock": self.clock, "log": self.log}
        self.interactions = [
            Interaction(
                rule=rule.for_another_env() if i else rule,
                statistics=copy.copy(statistics),
                gain=self.gain,
                choice=RandomFirstChoice() if settings.get("exploring_starts") else Choice(),
                regret=RegretSum() if self.measures_regret else Regret(),
                history_interval=settings["history_interval"],
                index=i,
                bootstrap_truncated=settings["bootstrap_truncated"],
                now=States(forms, 1),
                action=forms.action.column(1),
                **shared,
            )
            for i in range(n_envs)
        ]
        self.awaits_reset = np.zeros(n_envs, bool)
        """Which envs will spend their next step on a reset, as Gymnasium's vector envs do."""
        self.prediction_random = Random()
        self.fused: FusedRunner | None = None
        self.measures_errors = isinstance(rule, PredictionRule)
        self.lock = threading.Lock()
        """Held by whoever uses the scratch arrays while other threads can run."""
        self._checked_at = 0

    @cached_property
    def stepwise(self) -> StepwiseRunner:
        return StepwiseRunner(self)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self)

    @cached_property
    def _first_state(self) -> States:
        return States(self.states.forms, 1)

    @property
    def estimate(self) -> Approximator:
        """The function that TD errors are about."""
        return next(self.functions[name] for name in ("q", "v", "critic") if name in self.functions)

    @property
    def rows_in_use(self) -> int:
        """How many rows of a table stand for observations."""
        observations = self.states.observations
        return len(observations.rows) if isinstance(observations, MetObservations) else self.features.size

    @property
    def needs_python(self) -> bool:
        """Whether learning calls Python, for features, a policy or a schedule, or changes anything kept there."""
        policies = self.states.policies
        return bool(self.schedules.functions or not self.states.reader.pure or (policies and not policies.pure))

    def seed(self, seed: int) -> None:
        """Restart the random streams of the rule and of `predict`."""
        self.rule.random.seed(seed, "agent")
        self.prediction_random.seed(seed, "predict")

    def abandon_episodes(self, keep_batch: bool = False) -> None:
        """Drop all that belongs to episodes that will not be finished, except perhaps the batch being collected."""
        for interaction in self.interactions:
            rule = interaction.rule
            if interaction.length or rule.batch_fields or getattr(rule, "next_action", -1) >= 0:
                rule.abandon_episode()
            interaction.episode_return, interaction.length = 0.0, 0
            interaction.regret.move_to(np.empty(1), 0)
        if not keep_batch:
            self.rule.abandon_batch()
        self.awaits_reset[:] = False
        if "stepwise" in vars(self):
            self.stepwise.clear()

    def begin_episodes(self, observations: Any, masks: Any) -> None:
        """Show each env's first observation. This runs as Python, so that the stepwise loop need not be compiled."""
        states, seen = self.states, self._first_state
        for interaction, observation, mask in zip(self.interactions, observations, masks, strict=True):
            seen.xs.data[0] = states.reader.for_learning()(observation)
            if not np.isfinite(seen.xs.data).all():
                raise states.observations.outside(observation)
            if not states.only_x:
                mask = None if states.masks is None else states.masks.remember(observation, states.masks.checked(mask))
                states.put_rest(seen, 0, observation, mask, interaction.index, False)
            interaction.observe(seen.get(0))

    def move_log_to(self, history: History, log: EpisodeLog | None = None) -> None:
        """Empty the learner's log, or that of a copy of its parts."""
        log = log or self.log
        if count := log.count:
            names = (
                ["returns", "lengths", "timesteps"]
                + ["errors"] * self.measures_errors
                + ["regrets"] * self.measures_regret
            )
            log.count = 0
            history.add({name: getattr(log, name)[:count].copy() for name in names})

    def end_errors(self, history: History) -> None:
        """For prediction, have the history's errors end at the present one, unless they already do."""
        meter = getattr(self.rule, "error_meter", None)
        if meter is not None and len(meter.true_values) and meter.measured_at != self.clock.steps:
            values = self.predictor.ask("value", meter.observations)
            history.set_last_error(np.sqrt(np.mean((values - meter.true_values) ** 2)))

    def check_weights(self, thoroughly: bool = False) -> None:
        """Raise if a weight is not finite. A large table is looked at only as often as keeps the cost small."""
        self.gain.require_continuing()
        steps, n_weights = self.clock.steps, sum([len(f.weights) for f in self.functions.values()])
        affordable = n_weights < CHEAP_TO_CHECK + 4 * abs(steps - self._checked_at)
        if not (thoroughly or affordable) and all(math.isfinite(f.last_error) for f in self.functions.values()):
            return
        self._checked_at = steps
        for name, function in self.functions.items():
            if np.count_nonzero(np.isfinite(function.weights)) < len(function.weights):
                raise DivergenceError(
                    f"the weights of {name} became NaN or infinite by step {self.clock.steps:,}. The likely cause is "
                    f"too large a learning rate (now {function.optimizer.rate.at(1):g}) for the scale of the rewards "
                    "or features, or off-policy for the importance ratios"
                )
