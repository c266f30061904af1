"""Asking an agent about observations: `predict`, values and probabilities."""

from functools import cached_property
from typing import Any

import numpy as np

from rl_agents.agents.building import Builder
from rl_agents.approximators.features import Features
from rl_agents.experience import Forms, Scalars, State, States
from rl_agents.loops.learner import Learner
from rl_agents.rules.base import Rule
from rl_envs.compiled import Array, Kernel, Part
from rl_envs.compiled.random import Random

NUMBERS_PER_BATCH = 16_384


class Questions(Part, trusted=True):
    """Answers for a batch of observations. Each method returns whether all of them were finite."""

    rule: Rule
    features: Features
    random: Random
    inbox: States
    actions: Scalars
    answers: Array

    def state(self, i: int) -> State:
        given = self.inbox.get(i)
        return State(self.features.encode(given.x), given.options)

    def predict(self, n: int, deterministic: int) -> bool:
        for i in range(n):
            if not self.inbox.xs.is_finite(i):
                return False
            state = self.state(i)
            self.actions.put_action(i, self.rule.best(state) if deterministic else self.rule.sample(state, self.random))
        return True

    def value(self, n: int) -> None:
        for i in range(n):
            self.answers[i, 0] = self.rule.value(self.state(i))

    def probabilities(self, n: int) -> None:
        for i in range(n):
            self.rule.probabilities(self.state(i), self.answers[i])

    def action_values(self, n: int) -> None:
        for i in range(n):
            values = self.rule.action_values(self.state(i))
            for action in range(len(values)):
                self.answers[i, action] = values[action]


class Oracle:
    """Python's side of `Questions`."""

    def __init__(self, learner: Learner, random: Random) -> None:
        self.learner, self.lock = learner, learner.lock
        forms = Forms(learner.reader.form, learner.options.form, learner.forms.action)
        self.capacity = max(1, NUMBERS_PER_BATCH // max(forms.x.length or 1, learner.actions.n_outputs))
        self.questions = Questions(
            rule=learner.rule,
            features=learner.view.features,
            random=random,
            inbox=States(forms, self.capacity),
            actions=forms.action.column(self.capacity),
            answers=np.empty((self.capacity, learner.actions.n or 1)),
        )
        self.inbox, self.actions = self.questions.inbox.xs.data, self.questions.actions.data
        self.first = self.inbox.data if self.inbox.ndim == 1 else self.inbox
        self.has_options = forms.options.dtype is not None
        self.plain_actions = learner.actions.n and not learner.actions.start
        self.shape = learner.observations.space.shape
        self.batch_of_one = None if self.shape is None else (1, *self.shape)
        self._calls: dict[str, Any] = {}

    def call(self, method: str) -> Any:
        if method not in self._calls:
            self._calls[method] = Kernel(self.questions, method).call
        return self._calls[method]

    def predict_one(self, observation: Any, deterministic: bool, mask: Any) -> Any:
        learner = self.learner
        with self.lock:
            self.first[0] = learner.reader.one(observation)
            if self.has_options:
                self.questions.inbox.options.data[0] = learner.options.one(observation, mask, -1)
            if not (self._calls.get("predict") or self.call("predict"))(1, 1 if deterministic else 0):
                raise learner.observations.outside(observation)
            return self.actions[0] if self.plain_actions else learner.actions.to_env(self.actions[:1])[0]

    def ask(self, method: str, observation: Any, masks: Any, *arguments: int) -> Array:
        """The answer for one observation or for each of a batch."""
        learner = self.learner
        single = not learner.observations.is_batch(observation)
        if single:
            raw = np.reshape(learner.reader.one(observation), (1, *self.inbox.shape[1:]))
            options = learner.options.one(observation, masks, -1)[None] if self.has_options else None
        else:
            raw = learner.reader.many(observation)
            options = learner.options.many(observation, len(raw), masks)
        if raw.dtype.kind == "f" and not (abs(raw) <= np.finfo(self.inbox.dtype).max).all():
            raise learner.observations.outside(observation)
        out = (
            self.actions if method == "predict" else self.questions.answers[:, 0 if method == "value" else slice(None)]
        )
        answers, call = np.empty((len(raw), *out.shape[1:]), out.dtype), self.call(method)
        with self.lock:
            for first in range(0, len(raw), self.capacity):
                n = min(self.capacity, len(raw) - first)
                self.inbox[:n] = raw[first : first + n]
                if options is not None:
                    self.questions.inbox.options.data[:n] = options[first : first + n]
                call(n, *arguments)
                answers[first : first + n] = out[:n]
        answers = learner.actions.to_env(answers) if method == "predict" else answers
        return answers[0] if single else answers


class Queries(Builder):
    @cached_property
    def _oracle(self) -> Oracle:
        return Oracle(self._learner, self._prediction_random)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The action for an observation, or for each of a batch. It never affects what is learned.

        :param observation: one observation, or a batch in the form that vector envs give.
        :param state: returned as it is, for SB3's recurrent interface.
        :param episode_start: unused, for the same interface.
        :param deterministic: whether to take the best action, the first among equals, instead of sampling the policy.
        :param action_masks: the legal actions. On a finite space, by default those that the env gave there.
        """
        if action_masks is not None and not self.action_masks:
            raise ValueError('this agent was made without masks: pass action_masks="env" or "info" to its constructor')
        oracle, kind = self._oracle, type(observation)
        if kind is int or kind is np.int64 or (kind is np.ndarray and observation.shape == oracle.shape):
            return oracle.predict_one(observation, deterministic, action_masks), state
        if kind is np.ndarray and observation.shape == oracle.batch_of_one:
            return oracle.predict_one(observation[0], deterministic, action_masks)[None], state
        if not oracle.learner.observations.is_batch(observation):
            return oracle.predict_one(observation, deterministic, action_masks), state
        return oracle.ask("predict", observation, action_masks, 1 if deterministic else 0), state

    def value(self, observation: Any, action_masks: Any = None) -> Any:
        """The estimated value of an observation, or of each of a batch: the best legal Q, or the learned V."""
        return self._oracle.ask("value", observation, action_masks)

    def action_probs(self, observation: Any, action_masks: Any = None) -> Array:
        """The chance that `predict(deterministic=False)` picks each action, for an observation or a batch."""
        if not self._actions.n:
            raise ValueError(f"action_probs needs a Discrete action space, not {self.action_space}")
        return self._oracle.ask("probabilities", observation, action_masks)

    def _table(self, name: str, function: str, values: Array | None = None) -> Array:
        """`values`, by default the function's weights, as [states] or [states, actions]."""
        if not self._view.is_table:
            raise AttributeError(f"{name} exists only where the policy is a table")
        table = self._learner.functions[function]
        flat = (table.weights if values is None else values)[: self._view.features.size * table.n_outputs]
        return flat if function in ("v", "critic") else flat.reshape(-1, table.n_outputs)

    @property
    def _estimate(self) -> str:
        """The name of the function that TD errors are about."""
        return next(name for name in ("q", "v", "critic") if name in self._learner.functions)

    @property
    def v_table(self) -> Array:
        """The value of each row of a table."""
        return self._table("v_table", self._estimate)

    @property
    def visit_counts(self) -> Array:
        """How often each entry of the table of values has been updated."""
        function = self._learner.functions[self._estimate]
        return self._table("visit_counts", self._estimate, getattr(function, "visits", None))

    @property
    def traces(self) -> Array:
        """The eligibility of each entry of the table of values, in the first env."""
        return self._table("traces", self._estimate, self._learner.rule.traces.z.dense())  # type: ignore[attr-defined]
