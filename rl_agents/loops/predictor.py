"""Asking a rule about observations: its actions, values and probabilities."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rl_agents.approximators.features import Features
from rl_agents.experience import Scalars, State, States
from rl_agents.rules.base import ActionValueRule, Rule
from rl_envs.compiled import Array, Kernel, Part
from rl_envs.compiled.random import Random

if TYPE_CHECKING:
    from rl_agents.loops.learner import Learner

NUMBERS_PER_BATCH = 16_384


class BatchPredictor(Part, trusted=True):
    """Each method answers for the first n of `inputs`, into `actions` or `outputs`."""

    rule: Rule
    features: Features
    random: Random
    inputs: States
    actions: Scalars
    outputs: Array

    def state(self, i: int) -> State:
        seen = self.inputs.get(i)
        return State(self.features.encode(seen.x), seen.mask, seen.policies)

    def predict(self, n: int, deterministic: int) -> bool:
        """Return whether all the observations were finite."""
        for i in range(n):
            if not self.inputs.xs.is_finite(i):
                return False
            state = self.state(i)
            self.actions.put_action(i, self.rule.best(state) if deterministic else self.rule.sample(state, self.random))
        return True

    def value(self, n: int) -> None:
        for i in range(n):
            self.outputs[i, 0] = self.rule.value(self.state(i))

    def probabilities(self, n: int) -> None:
        for i in range(n):
            self.rule.probabilities(self.state(i), self.outputs[i])

    def action_values(self, n: int) -> None:
        for i in range(n):
            values = self.rule.action_values(self.state(i))
            for action in range(len(values)):
                self.outputs[i, action] = values[action]


class Predictor:
    """Python's side of a `BatchPredictor`."""

    def __init__(self, learner: "Learner") -> None:
        self.states, self.lock, actions = learner.states, learner.lock, learner.states.actions
        self.capacity = max(1, NUMBERS_PER_BATCH // max(self.states.forms.x.length or 1, actions.n_outputs))
        self.batch = BatchPredictor(
            rule=learner.rule,
            features=learner.features,
            random=learner.prediction_random,
            inputs=States(self.states.forms, self.capacity),
            actions=learner.forms.action.column(self.capacity),
            outputs=np.empty((self.capacity, actions.n or 1)),
        )
        self.xs, self.actions = self.batch.inputs.xs.data, self.batch.actions.data
        self._fast_xs = self.xs.data if self.xs.ndim == 1 else self.xs
        self._plain_actions = actions.unchanged
        self._shape = self.states.observations.space.shape
        self._batch_of_one = None if self._shape is None else (1, *self._shape)
        self._unmasked = {"action_values"} | (set() if isinstance(learner.rule, ActionValueRule) else {"value"})
        self._kernels: dict[str, Any] = {}

    def kernel(self, method: str) -> Any:
        if method not in self._kernels:
            self._kernels[method] = Kernel(self.batch, method).call
        return self._kernels[method]

    def predict(self, observation: Any, deterministic: bool, masks: Any) -> Any:
        """The action for one observation, or for each of a batch."""
        kind = type(observation)
        if self.states.chosen is not None:
            return self._ask_policy(observation, masks)
        if kind is int or kind is np.int64 or (kind is np.ndarray and observation.shape == self._shape):
            return self._predict_one(observation, deterministic, masks)
        if kind is np.ndarray and observation.shape == self._batch_of_one:
            return self._predict_one(observation[0], deterministic, masks)[None]
        if not self.states.observations.is_batch(observation):
            return self._predict_one(observation, deterministic, masks)
        return self.states.actions.to_env(self.ask("predict", observation, masks, 1 if deterministic else 0))

    def _ask_policy(self, observation: Any, masks: Any) -> Any:
        """A prediction agent's actions that are not Discrete never reach its rule."""
        states: Any = self.states
        if not states.observations.is_batch(observation):
            return states.policies.action(observation, states.mask_for(observation, masks))
        each = states.observations.unstack(observation)
        masks = states.mask_for(observation, masks, len(each))
        return np.array(
            [states.policies.action(one, None if masks is None else masks[i]) for i, one in enumerate(each)]
        )

    def _predict_one(self, observation: Any, deterministic: bool, mask: Any) -> Any:
        states = self.states
        with self.lock:
            self._fast_xs[0] = states.reader.one(observation)
            if mask is not None or not states.only_x:
                states.put_rest(self.batch.inputs, 0, observation, states.mask_for(observation, mask), None, False)
            if not (self._kernels.get("predict") or self.kernel("predict"))(1, 1 if deterministic else 0):
                raise states.observations.outside(observation)
            return self.actions[0] if self._plain_actions else states.actions.to_env(self.actions[0])

    def ask(self, method: str, observation: Any, masks: Any = None, *arguments: int) -> Array:
        """What that method of `BatchPredictor` gives, for one observation or for each of a batch."""
        states, inputs = self.states, self.batch.inputs
        single = not states.observations.is_batch(observation)
        xs = (
            np.reshape(states.reader.one(observation), (1, *self.xs.shape[1:]))
            if single
            else states.reader.many(observation)
        )
        if xs.dtype.kind == "f" and not (abs(xs) <= np.finfo(self.xs.dtype).max).all():
            raise states.observations.outside(observation)
        columns = [(self.xs, xs)]
        if method not in self._unmasked and (masks is not None or not states.only_x):
            batch = states.observations.stack([observation]) if single else observation
            masks = states.mask_for(batch, masks, len(xs))
            if states.policies is not None:
                columns.append((inputs.policies.data, states.policies.many(batch, len(xs), masks)))
            elif masks is not None:
                columns.append((inputs.masks.data, masks))
        out = self.actions if method == "predict" else self.batch.outputs[:, 0 if method == "value" else slice(None)]
        answers, kernel = np.empty((len(xs), *out.shape[1:]), out.dtype), self.kernel(method)
        with self.lock:
            for first in range(0, len(xs), self.capacity):
                n = min(self.capacity, len(xs) - first)
                for column, values in columns:
                    column[:n] = values[first : first + n]
                kernel(n, *arguments)
                answers[first : first + n] = out[:n]
        return answers[0] if single else answers
