"""One way to ask any policy for its actions, probabilities and values, whoever made it.

`as_policy` wraps what the user gave. Observations and actions are always the env's own, and a batch has the form that
vector envs give. Probabilities have a column for each action, counted from 0.
"""

import copy
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from rl_agents.written_policies import (
    UnavailableError,
    action_row,
    array_table,
    by_observation,
    checked_table,
    greedy,
    holds_q_values,
    in_numbers,
)
from rl_envs.compiled import Array
from rl_envs.wrappers import wrappers_of


def as_policy(source: Any, observation_space: Any, action_space: Any, seed: Any = None) -> "Policy":
    """`source` as a `Policy` for an env with these spaces. One that was made for other spaces is refused.

    :param source: None for uniform over the legal actions; an agent, a solution, an SB3 model or policy, or anything
        else with `predict`; a function or a dict from an observation to an action or to probabilities; an array of
        actions or of probabilities, by observation; or a Q table, as an array or a dict.
    :param seed: the seed of the draws that are made on the policy's behalf.
    """
    kind: type[Policy]
    if source is None:
        kind = UniformPolicy
    elif hasattr(source, "predict"):
        kind = SB3Policy if hasattr(getattr(source, "policy", source), "obs_to_tensor") else ModelPolicy
    elif isinstance(source, Mapping) and isinstance(action_space, spaces.Discrete):
        source = by_observation(source, observation_space)
        kind = QDictPolicy if holds_q_values(source, action_space) else FunctionPolicy
    else:
        kind = FunctionPolicy if callable(source) or isinstance(source, Mapping) else ArrayPolicy
    return kind(source, observation_space, action_space, seed)


def policy_in(env: gym.Env[Any, Any], source: Any, seed: Any = None) -> "Policy":
    """`as_policy` for `env`. If that is a copy of a `VecNormalize`, its observations are not normalized twice."""
    policy = as_policy(in_numbers(source, env), env.observation_space, env.action_space, seed)
    if any(getattr(vars(wrapper).get("func"), "__name__", "") == "normalize_obs" for wrapper in wrappers_of(env)):
        policy.normalizer = None
    return policy


def current_mask(env: gym.Env[Any, Any], info: Mapping[str, Any], *sources: str | bool) -> Any:
    """The legal actions in `env` now, from the first of `sources` that it has, or else None.

    :param info: what the last `reset` or `step` returned.
    :param sources: "env" for its `action_masks()`, and "info" for `info["action_mask"]`.
    """
    for source in sources:
        if source == "env" and env.has_wrapper_attr("action_masks"):
            return env.get_wrapper_attr("action_masks")()
        if source == "info" and "action_mask" in info:
            return info["action_mask"]
    return None


def as_probabilities(table: Array, n_actions: int) -> Array:
    """The result of `checked_table` as probabilities [states, actions]."""
    return table if table.ndim == 2 else (table[:, None] == np.arange(n_actions)).astype(float)


def array_axes(space: Any) -> tuple[Array, Array]:
    """The lengths and first values of the axes by which an array lists the observations. Empty if no array can."""
    parts: Any = space.spaces if isinstance(space, spaces.Tuple) else [space]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel(), space.start.ravel()
    parts = parts if all(isinstance(part, spaces.Discrete) for part in parts) else []
    return np.array([part.n for part in parts], int), np.array([part.start for part in parts], int)


class Policy:
    """The questions that can be put to a policy. Those it cannot answer raise `UnavailableError`."""

    mask_sources: tuple[str, ...] = ()
    """Where its masks come from, as in `current_mask`. It is empty if the policy takes none."""
    knows_probabilities = True
    """Whether `probabilities` is sure to answer, given discrete actions."""
    recurrent = False
    """Whether it is known to remember earlier steps, so that only `act` can ask it."""
    normalizer: Any = None
    """The `VecNormalize` that it learned behind. Set this to None if the observations given are normalized already."""

    def __init__(self, source: Any, observation_space: Any, action_space: Any, seed: Any) -> None:
        self.source, self.observation_space, self.action_space = source, observation_space, action_space
        self.discrete, self.seed = isinstance(action_space, spaces.Discrete), seed
        self.name = type(source).__name__ if hasattr(source, "predict") else "this policy"

    def mask(self, env: gym.Env[Any, Any], info: Mapping[str, Any]) -> Any:
        """The mask to give this policy in `env` now, where `info` is from the last `reset` or `step`."""
        return current_mask(env, info, *self.mask_sources)

    def act(self, observation: Any, deterministic: bool, mask: Any = None, state: Any = None) -> tuple[Any, Any]:
        """The action for one observation, and the `state` to pass at the episode's next step.

        `deterministic` matters only to what has `predict`. Other policies act as they are written.
        """
        empty: Any = create_empty_array(self.observation_space)
        batch = concatenate(self.observation_space, [observation], empty)
        return self._draw(self.probabilities(batch, None if mask is None else np.asarray(mask)[None])[0]), None

    def table(self, batch: Any, deterministic: bool, masks: Any = None) -> Array:
        """How `act` chooses among discrete actions at each observation, in either form of `checked_table`."""
        return self.probabilities(batch, masks)

    def probabilities(self, batch: Any, masks: Any = None) -> Array:
        """The chance of each action under `act(deterministic=False)`, as [observations, actions]."""
        raise UnavailableError(
            f"{self.name} has no action probabilities, so they are unknown: give it an "
            "`action_probs(observations)` method, pass an array, or use deterministic=True"
        )

    def values(self, batch: Any, masks: Any = None) -> Array:
        """The estimated value of each observation."""
        raise UnavailableError(f"{self.name} has no values")

    def action_values(self, batch: Any, masks: Any = None) -> Array:
        """The estimated value of each action, as [observations, actions]."""
        raise UnavailableError(f"{self.name} has no action values")

    def each(self, batch: Any) -> list[Any]:
        """The observations of a batch, one by one."""
        return list(batch if isinstance(batch, np.ndarray) else iterate(batch_space(self.observation_space), batch))

    def batch_size(self, batch: Any) -> int:
        """How many observations a batch holds."""
        return len(batch if isinstance(batch, np.ndarray) else self.each(batch))

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def _draw(self, chances: Array) -> int:
        return int(self.action_space.start + self._random.choice(len(chances), p=chances / chances.sum()))

    def _checked(self, answers: Any, n: int) -> Array:
        return checked_table(np.asarray(answers), n, self.action_space.n, self.action_space.start)


class UniformPolicy(Policy):
    """Every legal action is equally likely."""

    mask_sources = ("env",)

    @cached_property
    def _sampler(self) -> Any:
        sampler = copy.deepcopy(self.action_space)
        sampler.seed(self.seed if isinstance(self.seed, int) else int(self._random.integers(2**62)))
        return sampler

    def act(self, observation: Any, deterministic: bool, mask: Any = None, state: Any = None) -> tuple[Any, Any]:
        if mask is None or not isinstance(
            self.action_space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
        ):
            return self._sampler.sample(), None
        mask = np.asarray(mask, np.int8)
        if isinstance(self.action_space, spaces.MultiBinary):  # Gymnasium takes the only legal value, or 2 for either
            mask = (mask[1::2] * (1 + mask[::2])).reshape(self.action_space.shape)
        if isinstance(self.action_space, spaces.MultiDiscrete):  # the masks of its parts come end to end
            mask = tuple(np.split(mask, self.action_space.nvec.cumsum()[:-1]))
        return self._sampler.sample(mask), None

    def probabilities(self, batch: Any, masks: Any = None) -> Array:
        legal = np.ones((self.batch_size(batch), self.action_space.n)) if masks is None else np.asarray(masks, bool)
        return legal / legal.sum(axis=1, keepdims=True)


class ArrayPolicy(Policy):
    """An action, probabilities or action values for each observation that is made of Discrete numbers."""

    def __init__(self, source: Any, observation_space: Any, action_space: Any, seed: Any) -> None:
        super().__init__(source, observation_space, action_space, seed)
        self._shape, self._firsts = array_axes(observation_space)
        if not (self.discrete and len(self._shape)):
            raise ValueError(
                "a policy must have `predict`, or be a function or a dict; an array needs finite observations and "
                "Discrete actions"
            )
        n_states, n_actions = int(self._shape.prod()), action_space.n
        table = array_table(source, n_states, n_actions, action_space.start)
        self._rows, self._q = as_probabilities(table, n_actions), None
        if table.ndim == 1 and np.size(source) > n_states:
            self._q, self.mask_sources = np.reshape(source, (n_states, n_actions)), ("env",)

    def probabilities(self, batch: Any, masks: Any = None) -> Array:
        digits = np.stack(batch, axis=1) if isinstance(batch, tuple) else np.reshape(batch, (len(batch), -1))
        states = np.ravel_multi_index(tuple((digits - self._firsts).T), self._shape)
        if self._q is None or masks is None:
            return self._rows[states]
        return as_probabilities(greedy(self._q[states], masks), self.action_space.n)


class FunctionPolicy(Policy):
    """A function or a dict that gives, for one observation, an action or the probabilities of all actions.

    Probabilities are a row or a dict by action. The keys of a dict are numbers, or tuples of numbers.
    """

    knows_probabilities = False  # a function may draw its action at random

    def _answer(self, observation: Any) -> Any:
        if not isinstance(self.source, Mapping):
            return self.source(observation)
        numbers = np.asarray(observation)
        key = tuple(numbers.ravel().tolist()) if numbers.ndim else numbers.item()
        if key in self.source:
            return self.source[key]
        try:
            return copy.copy(self.source)[key]  # a defaultdict answers, and the user's stays as it is
        except KeyError:
            raise UnavailableError(f"the policy's dict has no entry for the observation {key}") from None

    def chances(self, observation: Any) -> Array:
        """The probabilities at one observation."""
        return self._chances(observation, self._answer(observation))

    def _chances(self, observation: Any, answer: Any) -> Array:
        space = self.action_space
        try:
            return as_probabilities(self._checked([np.squeeze(action_row(answer, space, 0.0))], 1), space.n)[0]
        except ValueError:
            raise ValueError(
                f"for the observation {observation} the policy gives {answer!r}, which is neither an action of {space} "
                f"nor {space.n} probabilities that sum to 1"
            ) from None

    def act(self, observation: Any, deterministic: bool, mask: Any = None, state: Any = None) -> tuple[Any, Any]:
        answer = self._answer(observation)
        if not self.discrete or (type(answer) in (int, np.int64) and self.action_space.contains(answer)):
            return answer, None
        return self._draw(self._chances(observation, answer)), None

    def probabilities(self, batch: Any, masks: Any = None) -> Array:
        observations = self.each(batch)

        def ask() -> Any:
            answers = [self._answer(observation) for observation in observations]
            try:  # all at once, where they are valid and of one form
                return as_probabilities(self._checked(answers, len(answers)), self.action_space.n)
            except ValueError:
                return [self._chances(*pair) for pair in zip(observations, answers, strict=True)]

        return _repeatable(ask)


class QDictPolicy(FunctionPolicy):
    """A dict that gives, for one observation, the values of the actions. It takes the first of the best legal ones."""

    mask_sources = ("env",)
    act = Policy.act

    def chances(self, observation: Any) -> Array:
        return self.probabilities([observation])[0]

    def probabilities(self, batch: Any, masks: Any = None) -> Array:
        observations = batch if isinstance(batch, list) else self.each(batch)
        q = np.array([action_row(self._answer(each), self.action_space, -np.inf) for each in observations])
        return as_probabilities(greedy(q, masks), self.action_space.n)


class ModelPolicy(Policy):
    """One of our agents, a solution, or anything else with `predict`. Each method gets only the arguments it takes."""

    def __init__(self, source: Any, observation_space: Any, action_space: Any, seed: Any) -> None:
        super().__init__(source, observation_space, action_space, seed)
        self._check_spaces()
        self._takes = _parameters(source.predict)
        masks = getattr(source, "action_masks", "action_masks" in self._takes)
        self.mask_sources = (masks,) if masks in ("env", "info") else ("env", "info") if masks is True else ()
        self.knows_probabilities = hasattr(source, "action_probs")
        self.normalizer = source.get_vec_normalize_env() if hasattr(source, "get_vec_normalize_env") else None

    def _check_spaces(self) -> None:
        """A model made for another env would answer without complaint wherever its table is large enough."""
        seen, taken = (getattr(self.source, name, None) for name in ("observation_space", "action_space"))
        given = self.observation_space
        if isinstance(seen, gym.Space) and seen != given and not _is_transposed_image(seen, given):
            raise ValueError(f"the policy observes {seen}, but the env gives {given}: it is for another env")
        if isinstance(taken, gym.Space) and taken != self.action_space:
            raise ValueError(f"the policy acts in {taken}, but the env takes {self.action_space}")

    def _normalized(self, observations: Any) -> Any:
        """Observations as the model saw them while it learned, which may have been behind SB3's `VecNormalize`."""
        return observations if self.normalizer is None else self.normalizer.normalize_obs(observations)

    def _predict(self, observations: Any, deterministic: bool, masks: Any, state: Any = None) -> tuple[Any, Any]:
        options: dict[str, Any] = {} if state is None else {"state": state}
        if "deterministic" in self._takes or "**" in self._takes:
            options["deterministic"] = deterministic
        if self.mask_sources and masks is not None:
            options["action_masks"] = np.array(masks)  # torch warns of a read-only one
        answer = self.source.predict(self._normalized(observations), **options)
        return answer if isinstance(answer, tuple) else (answer, None)

    def _ask(self, name: str, batch: Any, masks: Any) -> Array:
        method = getattr(self.source, name)
        masked = self.mask_sources and masks is not None and "action_masks" in _parameters(method)
        return np.asarray(method(self._normalized(batch), **({"action_masks": masks} if masked else {})), float)

    def act(self, observation: Any, deterministic: bool, mask: Any = None, state: Any = None) -> tuple[Any, Any]:
        if not deterministic and getattr(self.source, "stochastic", None) is not None:  # a solution has no seed
            return super().act(observation, deterministic, mask)
        action, state = self._predict(observation, deterministic, mask, state)
        return np.asarray(action).item() if self.discrete else action, state

    def table(self, batch: Any, deterministic: bool, masks: Any = None) -> Array:
        if not deterministic:
            return self.probabilities(batch, masks)
        if self.knows_probabilities:
            actions = self._memoryless(batch, masks)
        else:
            actions = _repeatable(lambda: self._one_by_one(batch, masks))
        return self._checked(actions, len(actions))

    def _memoryless(self, observations: Any, masks: Any) -> Array:
        actions, state = self._predict(observations, True, masks)
        if state is not None:
            raise UnavailableError(f"{self.name} remembers earlier steps, so it has no one action for each state")
        return np.asarray(actions)

    def _one_by_one(self, batch: Any, masks: Any) -> Any:
        """An unknown model might misread a batch without a word."""
        try:
            pairs = enumerate(self.each(batch))
            return [self._memoryless(one, None if masks is None else masks[i]).item() for i, one in pairs]
        except (TypeError, IndexError):  # it takes only batches, as `evaluate_policy` gives them
            return self._memoryless(batch, masks)

    def probabilities(self, batch: Any, masks: Any = None) -> Array:
        if not (self.discrete and self.knows_probabilities):
            return super().probabilities(batch)
        chances = self._ask("action_probs", batch, masks)
        return self._checked(chances, len(chances))

    def values(self, batch: Any, masks: Any = None) -> Array:
        return self._ask("value", batch, masks) if hasattr(self.source, "value") else super().values(batch)

    def action_values(self, batch: Any, masks: Any = None) -> Array:
        return self._ask("q_values", batch, masks) if hasattr(self.source, "q_values") else super().action_values(batch)


class SB3Policy(ModelPolicy):
    """A model of SB3 or sb3-contrib, or its bare policy. It is not left to draw from global streams."""

    def __init__(self, source: Any, observation_space: Any, action_space: Any, seed: Any) -> None:
        super().__init__(source, observation_space, action_space, seed)
        self._network, self._torch = getattr(source, "policy", source), sys.modules["torch"]
        self.recurrent = hasattr(self._network, "lstm_actor")
        self.knows_probabilities = not self.recurrent

    def _forward(self, function: Callable[..., Any], batch: Any, **options: Any) -> Any:
        if self.recurrent:
            raise UnavailableError(f"the answers of {self.name} depend on the earlier steps")
        self._network.set_training_mode(False)
        with self._torch.no_grad():
            return function(self._network.obs_to_tensor(self._normalized(batch))[0], **options)

    def act(self, observation: Any, deterministic: bool, mask: Any = None, state: Any = None) -> tuple[Any, Any]:
        if deterministic:
            return super().act(observation, True, mask, state)
        if self.discrete and self.knows_probabilities:
            return Policy.act(self, observation, False, mask)
        with self._torch.random.fork_rng([]):
            self._torch.default_generator.manual_seed(int(self._random.integers(2**62)))
            return super().act(observation, False, mask, state)

    def probabilities(self, batch: Any, masks: Any = None) -> Array:
        if not self.discrete:
            return super().probabilities(batch)
        if hasattr(self._network, "get_distribution"):
            options = {"action_masks": np.array(masks)} if self.mask_sources and masks is not None else {}
            logits = self._forward(self._network.get_distribution, batch, **options).distribution.logits
            return logits.double().softmax(-1).cpu().numpy()
        epsilon, n = getattr(self.source, "exploration_rate", 0.0), self.action_space.n
        return (1 - epsilon) * as_probabilities(self.table(batch, True, masks), n) + epsilon / n

    def values(self, batch: Any, masks: Any = None) -> Array:
        if hasattr(self._network, "predict_values"):
            return self._forward(self._network.predict_values, batch)[:, 0].cpu().numpy()
        return self.action_values(batch).max(axis=1) if hasattr(self._network, "q_net") else super().values(batch)

    def action_values(self, batch: Any, masks: Any = None) -> Array:
        if hasattr(self._network, "q_net"):
            return self._forward(self._network.q_net, batch).cpu().numpy()
        return super().action_values(batch)


def _parameters(method: Any) -> frozenset[str]:
    """The names of a method's parameters, with "**" if it takes any keyword."""
    return _read_parameters(method.__func__) if inspect.ismethod(method) else _read_parameters.__wrapped__(method)


@lru_cache(64)  # reading a signature takes longer than scoring a small table
def _read_parameters(function: Any) -> frozenset[str]:
    return frozenset(
        "**" if p.kind is p.VAR_KEYWORD else p.name for p in inspect.signature(function).parameters.values()
    )


def _is_transposed_image(seen: Any, given: Any) -> bool:
    """SB3 moves an image's channels to the front, and its `predict` takes either order."""
    return isinstance(given, spaces.Box) and len(given.shape) == 3 and seen.shape == (given.shape[2], *given.shape[:2])


def _repeatable(ask: Callable[[], Any]) -> Array:
    """The answers of `ask`, which must be the same each time: one random draw would be taken for the whole policy."""
    answers = np.asarray(ask())
    for _ in range(max(1, 256 // len(answers))):
        if not np.array_equal(answers, ask()):
            raise UnavailableError(
                "the policy gives different actions for the same observation; if it draws at random, give its "
                "probabilities instead"
            )
    return answers
