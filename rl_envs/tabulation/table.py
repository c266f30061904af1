"""From the layers of a search to a `FiniteMDP`, with no more states than can be told apart."""

import math
from itertools import chain
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_envs.compiled import Array
from rl_envs.mdp import FiniteMDP
from rl_envs.tabulation.branching import Trail
from rl_envs.tabulation.search import Row, Search
from rl_envs.tabulation.signals import TabulationError
from rl_envs.tabulation.stepping import TERMINATED, TRUNCATED, Sight

MAX_MERGING_WORK = 100_000_000  # outcomes times rounds
MAX_UNUSED_STATES = 100_000


def spans(firsts: Array, counts: Array) -> Array:
    """The indices from each of `firsts` on, as many as `counts` says, one run after another."""
    return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


class Graph:
    """A state for each node of each layer, with the outcomes of its row. A state with no row ends at once."""

    def __init__(self, search: Search) -> None:
        self.n_actions, layers = search.n_actions, search.layers
        self.sights: dict[Sight, int] = {}
        sights = [self.sights.setdefault(Sight(*arrival[1:4]), len(self.sights)) for arrival in search.arrivals]
        stop = Row(0, math.inf, [], [[(1.0, -1, 0.0, 0.0, ())]] * self.n_actions, frozenset(), {})
        distinct = list({id(layer): layer for layer in layers}.values())
        rows = {id(None): stop} | {id(row): row for layer in distinct for row in layer.values() if row}
        numbers = {key: number for number, key in enumerate(rows)}
        columns = {
            id(layer): np.array([sorted(layer), [numbers[id(layer[n])] for n in sorted(layer)]]) for layer in distinct
        }
        self.node, row_of = np.concatenate([columns[id(layer)] for layer in layers], axis=1)
        self.step = np.repeat(np.arange(len(layers), dtype=np.int32), list(map(len, layers)))
        self.sight = np.array(sights)[self.node]
        self.snapshot = np.array([arrival[0] for arrival in search.arrivals])[self.node]
        self.ending = np.array([arrival[-1] for arrival in search.arrivals], np.int8)[self.node]
        self.acts = row_of > 0

        lists = chain.from_iterable(row.actions for row in rows.values())
        fields = list(chain.from_iterable(chain.from_iterable(lists)))
        chances, nodes, rewards, stds, self.trails = (fields[field::5] for field in range(5))
        counts = np.array([list(map(len, row.actions)) for row in rows.values()])
        sizes = counts.sum(axis=1)
        self.entry = spans((np.cumsum(sizes) - sizes)[row_of], sizes[row_of])
        self.offsets = np.append(0, np.cumsum(counts[row_of]))
        self.chances, self.rewards, self.stds = (np.array(each, float)[self.entry] for each in (chances, rewards, stds))
        if not np.isfinite(self.rewards).all():
            raise TabulationError("a reward is NaN or infinite")
        self.source = np.repeat(np.arange(len(self.node), dtype=np.int32), sizes[row_of])
        self.next = self._next_states(np.array(nodes, np.int32)[self.entry], len(search.arrivals))
        starts, self.start_trails = np.zeros((len(search.starts), len(layers[0]))), dict[int, Trail]()
        for start, entries in zip(starts, search.starts, strict=True):
            for chance, node, _, _, trail in entries:
                state = int(np.searchsorted(self.node[: len(start)], node))
                start[state] = chance
                self.start_trails.setdefault(state, trail)
        self.start = np.pad(starts[0], (0, len(self.node) - len(starts[0])))
        self._find_routes(np.flatnonzero(starts.any(axis=0)))
        self.limit = self._time_limit(search.limit)
        self.cut = (self.ending == TRUNCATED) & (self.depth < (self.limit or math.inf) if self.is_level else True)
        """The states in which the env truncates an episode for another reason than time."""
        self.ends = ((self.ending & TERMINATED).astype(bool) | self.cut)[self.next] | ~self.acts[self.source]
        self.classes = self._classes()
        for index, start in enumerate(starts):
            if abs(np.bincount(self.classes[: len(start)], start - starts[0])).max() > 1e-13:
                raise search.left_behind(index)

    def _next_states(self, nodes: Array, n_nodes: int) -> Array:
        last, states, state_of = self.step[-1], self.source.copy(), np.zeros(n_nodes, np.int32)
        bounds = np.searchsorted(self.step, np.arange(last + 2))
        for step in range(last + 1):
            following = np.arange(*bounds[min(step + 1, last) :][:2])
            state_of[self.node[following]] = following
            span = slice(*self.offsets[bounds[step : step + 2] * self.n_actions])
            np.copyto(states[span], state_of[nodes[span]], where=nodes[span] >= 0)
        return states

    def _find_routes(self, frontier: Array) -> None:
        """The fewest steps to each state, and the outcome by which it is then reached."""
        self.depth, self.arrival = np.full((2, len(self.start)), -1)
        firsts, depth = self.offsets[:: self.n_actions], 0
        self.depth[frontier] = 0
        while len(frontier):
            outcomes = spans(firsts[frontier], firsts[frontier + 1] - firsts[frontier])
            outcomes = outcomes[self.depth[self.next[outcomes]] < 0][::-1]
            self.arrival[self.next[outcomes]] = outcomes
            frontier = self.next[outcomes][self.arrival[self.next[outcomes]] == outcomes]
            self.depth[frontier] = depth = depth + 1

    def _time_limit(self, known: float) -> int | None:
        """The known limit, or the step at which all episodes that are still running are truncated."""
        goes_on = self.acts[self.source] & ((self.ending & TERMINATED) == 0)[self.next]
        self.is_level = bool((self.depth[self.next] == self.depth[self.source] + 1)[goes_on].all())
        last = self.depth[self.acts].max() + 1
        at_last = self.ending[self.next[(self.acts & (self.depth == last - 1))[self.source]]]
        if self.is_level and (at_last & TRUNCATED).any() and at_last.all():
            return int(min(last, known))
        return None if known == math.inf else int(known)

    def _classes(self) -> Array:
        """Equal numbers for the states that look alike and go on looking alike, whatever the agent does."""
        kind = np.where(self.acts, 0, 1 + self.cut)
        classes = np.unique((self.step * np.int64(len(self.sights)) + self.sight) * 3 + kind, return_inverse=True)[1]
        if np.bincount(classes[self.acts]).max() == 1:
            return classes
        random = np.random.Generator(np.random.PCG64(0))
        action = np.repeat(np.arange(len(self.offsets) - 1) % self.n_actions, np.diff(self.offsets))
        label = _mixed(
            _mixed(_mixed((2 * action + self.ends).astype(np.uint64)) + (self.rewards + 0.0).view(np.uint64))
            + self.stds.view(np.uint64)
        )
        weights = (self.chances * 2.0**50).round().astype(np.uint64)
        for _ in range(MAX_MERGING_WORK // len(self.next)):
            names = random.integers(2**64, size=classes.max() + 1, dtype=np.uint64)[classes]
            futures = np.add.reduceat(weights * _mixed(label + names[self.next]), self.offsets[: -1 : self.n_actions])
            finer = np.unique(names + futures * self.acts, return_inverse=True)[1]
            if finer.max() == classes.max():
                return classes
            classes = finer
        return np.arange(len(classes))

    def numbering(self, space: Any) -> tuple[Array, Array, bool]:
        """Each state's number in the table, a state for each number, and whether the numbers are the observations."""
        classes = self.classes
        order = np.lexsort((self.depth, ~self.acts))  # first those in which the agent acts, and which come early
        firsts = order[np.sort(np.unique(classes[order], return_index=True)[1])]
        observations = [sight.observation for sight in self.sights]
        fits = type(space) is spaces.Discrete and space.start == 0 and space.n <= len(firsts) + MAX_UNUSED_STATES
        if fits and all(isinstance(each, int | np.integer) and 0 <= each < space.n for each in observations):
            seen = np.array(observations, np.int64)[self.sight]
            goes_on = self.acts | ((self.ending & TERMINATED) == 0)
            if not self.cut.any() and np.bincount(seen[firsts][goes_on[firsts]]).max() == 1:
                chosen = np.full(space.n, -1)
                chosen[seen[firsts[::-1]]] = firsts[::-1]
                return seen, chosen, True
        numbers = np.zeros(len(firsts), np.int64)
        numbers[classes[firsts]] = np.arange(len(firsts))
        return numbers[classes], firsts, False

    def mdp(self, numbers: Array, chosen: Array, legal: Array | None) -> FiniteMDP:
        """The table of the `chosen` states. Where that is -1, there is a state that is never reached."""
        pairs = (chosen[:, None] * self.n_actions + np.arange(self.n_actions)).ravel()
        counts = np.where(pairs < 0, 1, np.diff(self.offsets)[pairs])
        outcomes, offsets = spans(self.offsets[pairs.clip(0)], counts), np.append(0, np.cumsum(counts))
        chances, rewards, stds, ends = (each[outcomes] for each in (self.chances, self.rewards, self.stds, self.ends))
        following = numbers[self.next[outcomes]]
        unused = offsets[:-1][pairs < 0]
        following[unused], rewards[unused], ends[unused] = np.flatnonzero(pairs < 0) // self.n_actions, 0, True
        chances /= np.repeat(np.add.reduceat(chances, offsets[:-1]), counts)
        start = np.bincount(numbers, self.start / self.start.sum(), len(chosen))
        noise = stds if stds.any() else None
        return FiniteMDP(self.n_actions, start, offsets, chances, following, rewards, ends, noise, legal)


def _mixed(words: Array) -> Array:
    """A hash of each 64-bit word."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        words = (words ^ (words >> np.uint64(31))) * np.uint64(factor)
    return words ^ (words >> np.uint64(31))
