"""The bookkeeping of prioritised sweeping: which pair to update next, and which pairs lead to a state."""

import numpy as np

from rl_agents.experience import Transition
from rl_agents.rules.outcomes import CountedOutcomes
from rl_envs.compiled import Array, Derived, Part


class PriorityQueue(Part, trusted=True):
    """A binary heap of the items whose priority is above 0. Among equals, the lowest item comes first."""

    priorities: Array
    heap: Array
    places: Array  # of each item in the heap
    count: int = 0

    def __init__(self, n_items: int) -> None:
        self.priorities = np.zeros(n_items)
        self.heap, self.places = np.zeros((2, n_items), np.int64)

    def raise_to(self, item: int, priority: float) -> None:
        """Add `item`. If it is already there, it keeps the higher priority."""
        if self.priorities[item] == 0:
            self.places[item] = self.count
            self.count += 1
        self.priorities[item], place = max(self.priorities[item], priority), self.places[item]
        while place > 0 and self.precedes(item, self.heap[(place - 1) >> 1]):
            self.put(place, self.heap[(place - 1) >> 1])
            place = (place - 1) >> 1
        self.put(place, item)

    def pop(self) -> int:
        self.count -= 1
        top, last, place = self.heap[0], self.heap[self.count], 0
        while 2 * place + 1 < self.count:
            child = 2 * place + 1
            child += child + 1 < self.count and self.precedes(self.heap[child + 1], self.heap[child])
            if self.precedes(last, self.heap[child]):
                break
            self.put(place, self.heap[child])
            place = child
        self.put(place, last)
        self.priorities[top] = 0.0
        return top

    def precedes(self, item: int, other: int) -> bool:
        mine, theirs = self.priorities[item], self.priorities[other]
        return (mine > theirs) | ((mine == theirs) & (item < other))

    def put(self, place: int, item: int) -> None:
        self.heap[place], self.places[item] = item, place

    def check_loaded(self) -> None:
        """The heap is made again from the priorities."""
        if not (self.priorities >= 0).all():
            raise ValueError("a priority must be a number, and not negative")
        self.heap[:], self.count = np.argsort(-self.priorities, kind="stable"), int(np.count_nonzero(self.priorities))
        self.places[self.heap] = np.arange(len(self.heap))


class Predecessors(Part, trusted=True):
    """For each state, a linked list of the model's outcomes that lead to it. -1 ends a list."""

    room: Derived[int]
    first: Array
    following: Array

    def __init__(self, n_states: int, model: CountedOutcomes) -> None:
        self.room = model.counts.shape[1]
        self.first, self.following = np.full(n_states, -1), np.zeros(model.counts.size, np.int64)

    def pair_of(self, link: int) -> int:
        return link // self.room

    def add(self, model: CountedOutcomes, pair: int, step: Transition) -> None:
        """Have `model` count the step, and follow what that changes."""
        place = model.place_for(pair, step)
        before = model.next_state(pair, place)
        model.count_at(pair, place, step)
        if before != model.next_state(pair, place):
            self.unlink(before, pair * self.room + place)
            self.link(model.next_state(pair, place), pair * self.room + place)

    def link(self, state: int, link: int) -> None:
        if state >= 0:
            self.following[link], self.first[state] = self.first[state], link

    def unlink(self, state: int, link: int) -> None:
        if state >= 0 and self.first[state] == link:
            self.first[state] = self.following[link]
        elif state >= 0:
            before = self.first[state]
            while self.following[before] != link:
                before = self.following[before]
            self.following[before] = self.following[link]

    def link_all(self, model: CountedOutcomes) -> None:
        """Make the lists again from `model`. This runs as Python."""
        self.first[:] = -1
        for link in np.flatnonzero(model.counts).tolist():
            self.link(model.next_state(*divmod(link, self.room)), link)
