"""The finite env that `tabulate` returns."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from rl_envs.compiled import Array
from rl_envs.copying import copy_env
from rl_envs.finite import FiniteEnv
from rl_envs.tabulation.counter import Time
from rl_envs.tabulation.pictures import Pictures
from rl_envs.tabulation.search import Search
from rl_envs.tabulation.signals import TabulationError
from rl_envs.tabulation.snapshots import Thawer
from rl_envs.tabulation.table import Graph


class Findings:
    """All that a search has found out about each state of the table. It never changes, so copies of an env share it."""

    def __init__(self, original: Any, search: Search, graph: Graph) -> None:
        numbers, chosen, self.is_indexed = graph.numbering(original.observation_space)
        self.name = getattr(original.unwrapped.spec, "id", type(original.unwrapped).__name__)
        self.limit = graph.limit
        self.pictures = Pictures(original, graph, chosen)
        self.acts, self.cut, self.sight = graph.acts[chosen] & (chosen >= 0), graph.cut[chosen], graph.sight[chosen]
        steps = graph.step[chosen] if len(search.layers) > 1 else graph.depth[chosen] * graph.is_level
        time = Time()
        self.observations = [Thawer(time).thaw(sight.observation) for sight in graph.sights]
        self.batch = _stacked(original.observation_space, self.observations)
        masks, self.info_masks = (self._masks([each[i] for each in graph.sights], search.n_actions) for i in (1, 2))
        some_raise = any(row.errors for rows in search.rows.values() for row in rows)
        self.mdp = graph.mdp(numbers, chosen, self.info_masks if masks is None and some_raise else masks)
        self.is_noisy = search.is_noisy
        self.snapshot = np.where(chosen < 0, -1, graph.snapshot[chosen])
        self.values = {number: search.values(number) for number in np.unique(self.snapshot).tolist() if number >= 0}
        self.names = self._telling_names()
        looks = _numbered([sight.observation for sight in graph.sights])[self.sight]
        looks_and_steps = looks + (looks.max() + 1) * steps.astype(np.int64)
        self.hidden = self._hidden(looks_and_steps)
        tells_apart = len(np.unique(looks[self.acts])) < len(np.unique(looks_and_steps[self.acts]))
        self.steps = steps if tells_apart or len(search.layers) > 1 else None

    def _masks(self, masks: list[bytes | None], n_actions: int) -> Array | None:
        if not any(masks):
            return None
        every = b"".join(mask if mask and any(mask) else b"\1" * n_actions for mask in masks)
        return np.frombuffer(every, bool).reshape(-1, n_actions)[self.sight]

    def _telling_names(self) -> tuple[str, ...]:
        """Drop from `values` each flag that tells no states apart, such as a last action that is None at first."""
        acting = [self.values[number] for number in np.unique(self.snapshot[self.acts]).tolist()]
        names = list(dict.fromkeys(name for values in acting for name in values))

        def count(names: list[str]) -> int:
            return len({tuple([values.get(name, ...) for name in names]) for values in acting})

        for name in names[::-1]:
            others = [other for other in names if other != name]
            if all(isinstance(values.get(name), bool | None) for values in acting):
                names = others if count(others) == count(names) else names
        for number, values in self.values.items():
            if list(values) != names:
                self.values[number] = {name: values.get(name, ...) for name in names}
        return tuple(names)

    def _hidden(self, looks: Array) -> tuple[str, ...]:
        """The attributes that differ between states that look alike. A player can count steps, so those do not."""
        states = np.flatnonzero(self.acts)
        _, firsts, groups = np.unique(looks[states], return_index=True, return_inverse=True)
        one, other = self.snapshot[states], self.snapshot[states[firsts[groups]]]
        pairs = [divmod(pair, 2**32) for pair in np.unique((one * 2**32 + other)[one != other]).tolist()]
        differences = (self.values[one].items() ^ self.values[other].items() for one, other in pairs)
        names = {name for difference in differences for name, _ in difference}
        return tuple(sorted(names)) or ("the state",) * bool(pairs)

    def __deepcopy__(self, memo: Any) -> "Findings":
        return self


class TabulatedEnv(FiniteEnv):
    """An ordinary env as a table. `tabulate` makes it."""

    def __init__(self, findings: Findings, original: gym.Env[Any, Any]) -> None:
        self._findings, self._handles = findings, dict[str, Any]()
        self._original_modes = list(original.metadata.get("render_modes") or ())
        modes = dict.fromkeys([*self.metadata["render_modes"], *self._original_modes])
        self.metadata = self.metadata | original.metadata | {"render_modes": list(modes)}
        mode = original.render_mode if original.render_mode in modes else None
        super().__init__(findings.mdp, mode, None if findings.is_indexed else original.observation_space)
        self.name = findings.name
        """The original's id, or else the name of its class."""
        self.time_limit = findings.limit
        """The step at which episodes are truncated, if there is one."""
        self.hidden = findings.hidden
        """The attributes that observations hide. If there are any, planners find what a player who sees them can do."""
        self.state_names = findings.names
        """The attributes of the original that make up the state."""
        self.steps = findings.steps
        """If the number of steps taken is a part of the state, that number in each state. Otherwise None."""

    @property
    def hides_state(self) -> bool:
        """Whether some states look alike, though they differ in what follows."""
        return bool(self.hidden)

    def state_values(self, state: int) -> dict[str, Any]:
        """The values of `state_names` in a state, as numbers, text and tuples. Empty if it is never reached."""
        return dict(self._findings.values.get(int(self._findings.snapshot[state]), {}))

    def observe(self, states: Any) -> Any:
        if self.observes_index:
            return states
        if np.ndim(states):
            return _taken(self._findings.batch, self._findings.sight[states])
        return _copied(self._findings.observations[self._findings.sight[states]])

    def mask_table(self, source: str | bool) -> Array | None:
        own = self._findings.info_masks
        return own if source == "info" and own is not None else self.mdp.legal

    def _info_mask(self) -> Array:
        return self.mask_table("info")[self.state]  # type: ignore[index]

    def text(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.state_values(self.state).items()) + "\n"

    def render(self) -> Any:
        if self.render_mode in self._original_modes:
            return self._findings.pictures.render(self.state, str(self.render_mode), self._handles)
        return super().render()

    def with_wrappers(self) -> gym.Env[Any, Any]:
        """This env under the wrappers that truncate episodes as the original does."""
        env = EarlyTruncation(self) if self._findings.cut.any() else self
        return env if self.time_limit is None else wrappers.TimeLimit(env, self.time_limit)

    def make_vec(self, num_envs: int, autoreset_mode: Any = "NextStep") -> gym.vector.VectorEnv[Any, Any, Any]:
        """A vector env of `num_envs` copies with the time limit. It is a native one unless episodes are cut early."""
        from rl_envs.tabulation.vector import TabulatedVectorEnv

        if self._findings.cut.any():
            copies = [lambda: copy_env(self.with_wrappers())] * num_envs
            return gym.vector.SyncVectorEnv(copies, autoreset_mode=gym.vector.AutoresetMode(autoreset_mode))
        return TabulatedVectorEnv(self, num_envs, self.time_limit, autoreset_mode)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_handles": {}}


class EarlyTruncation(gym.Wrapper[Any, Any, Any, Any]):
    """A table knows only one way to end. This turns it into a truncation in the states where the original truncates."""

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, _, info = self.env.step(action)
        table: Any = self.env.unwrapped
        cut = bool(table._findings.cut[table.state])
        return observation, reward, terminated and not cut, cut, info


def _numbered(items: list[Any]) -> Array:
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(item, len(numbers)) for item in items])


def _stacked(space: Any, observations: list[Any]) -> Any:
    """Observations as a batch, in the form that Gymnasium's vector envs use."""
    try:
        if isinstance(space, spaces.Dict):
            return {key: _stacked(part, [each[key] for each in observations]) for key, part in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(_stacked(part, [each[i] for each in observations]) for i, part in enumerate(space))
        return np.array(observations)
    except (ValueError, LookupError, TypeError):
        raise TabulationError(f"its observations do not have the form of {space}") from None


def _taken(batch: Any, rows: Array) -> Any:
    if isinstance(batch, dict):
        return {key: _taken(part, rows) for key, part in batch.items()}
    return tuple(_taken(part, rows) for part in batch) if isinstance(batch, tuple) else batch[rows]


def _copied(observation: Any) -> Any:
    kind = type(observation)
    if kind is dict:
        return {key: _copied(part) for key, part in observation.items()}
    return (
        kind(map(_copied, observation))
        if kind in (tuple, list)
        else observation.copy()
        if kind is np.ndarray
        else observation
    )
