"""Calling a function once for each way that its random draws can fall."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from random import Random
from typing import Any

import numpy as np

from rl_envs.tabulation.signals import Abandon, Refusal, Signal, TooLargeError

Trail = tuple[int, ...]
"""Which way each draw of one call fell."""
Outcomes = dict[Any, list[Any]]
"""For each result, its probability and one trail that leads to it."""

MAX_LOST = 1e-13  # the probability that may be cut from the endless tails of one step
MAX_GUESSES = 6
CALLS_BEFORE_MERGING, DRAWS_BEFORE_MERGING = 40, 4
CALLS_BETWEEN_ESTIMATES = 2048
LOST = object()


class Situation(int):
    """The number of a situation that a loop of draws has come to."""


class NeedsMerging(Exception):
    """There are so many trails that the function may be drawing in a loop."""


class Brancher:
    """Answers the draws of the call that is running, so that the calls together take every trail."""

    def __init__(self) -> None:
        self.start(math.inf, lambda: None)

    def start(self, max_calls: float, report: Callable[[], None]) -> None:
        """Begin a search. `report` is called now and then."""
        self.calls, self.max_calls, self.report = 0, max_calls, report
        self.follow(())

    def follow(self, trail: Trail) -> None:
        """Make the next call take `trail`."""
        self.trail, self.widths = list(trail), [0] * len(trail)
        self.position, self.chance, self.least_chance = 0, 1.0, 0.0
        self.guesses: list[bool] = []
        self.guessed: list[Any] = []
        self.explored: float = len(trail)
        self.random: Random | None = None

    def sample(self, call: Callable[[], Any], random: Random) -> Any:
        """What `call` returns on one random trail."""
        self.follow(())
        self.random, self.explored = random, math.inf
        result = self._call(call)
        self._try_other_guesses(call, result)
        return result

    def choose(self, chances: Sequence[float]) -> int:
        """The way that a draw falls, given the positive probability of each."""
        position, trail = self.position, self.trail
        self.position = position + 1
        if position == len(trail):
            index = 0 if self.random is None else self.random.choices(range(len(chances)), chances)[0]
            trail.append(index)
            self.widths.append(len(chances))
        elif self.widths[position] == len(chances) or not self.widths[position]:
            index = trail[position]
        else:
            raise Refusal("the same step from the same state draws differently, so some draw or state cannot be seen")
        self.chance = chance = self.chance * chances[index]
        if chance < self.least_chance:
            raise Abandon(LOST)
        return index

    def guess(self, unknown: Any) -> bool:
        """The truth of a value that was left out. The call is repeated with the other answer, and must end alike."""
        if len(self.guessed) == MAX_GUESSES:
            unknown.need()
        self.guessed.append(unknown)
        if len(self.guesses) < len(self.guessed):
            self.guesses.append(False)
        return self.guesses[len(self.guessed) - 1]

    def arrive(self, situation: Callable[[], Hashable]) -> None:
        """End the call at the top of a loop, unless it is on its way to the situation that is being explored."""
        if self.position > self.explored and (key := situation()) is not None:
            if key not in self.situations:
                self.situations[key] = Situation(len(self.waiting))
                self.waiting.append((tuple(self.trail[: self.position]), self.chance))
            raise Abandon(self.situations[key])

    def outcomes(self, call: Callable[[], Hashable], merging: bool) -> Outcomes:
        """The distribution of what `call` returns. Unless it is `merging` loops, this may raise `NeedsMerging`."""
        least_chance = 1e-17
        while True:
            if merging:
                outcomes = self._merged(call, least_chance)
            else:
                outcomes = self._explore(call, (), 1.0, least_chance, merging)
            if LOST not in outcomes or outcomes.pop(LOST)[0] < MAX_LOST:
                return outcomes
            if least_chance < 1e-200:
                raise Refusal("a loop of draws does not end")
            least_chance **= 2

    def _merged(self, call: Any, least_chance: float) -> Outcomes:
        self.situations: dict[Hashable, Situation] = {}
        self.waiting: list[tuple[Trail, float]] = [((), 1.0)]
        self.tries: set[Any] = set()
        found = [self._explore(call, *way, least_chance, merging=True) for way in self.waiting]
        for tries in self.tries:
            if tries.until < math.inf and not _ends_within(found, tries.until):
                tries.holds_until(0)
        return found[0] if len(found) == 1 else _absorbed(found)

    def _explore(self, call: Any, prefix: Trail, reach: float, least_chance: float, merging: bool) -> Outcomes:
        """The outcomes of all the trails that begin with `prefix`, whose own probability is `reach`."""
        self.follow(prefix)
        self.least_chance, fixed, calls = least_chance, len(prefix), 0
        trail, widths = self.trail, self.widths
        outcomes: Outcomes = {}
        while True:
            result = self._call(call)
            if self.guessed:
                self._try_other_guesses(call, result)
            if self.position != len(trail):
                raise Refusal("the same step from the same state draws less, so some draw or state cannot be seen")
            way = [self.chance / reach, tuple(trail)]
            if (first := outcomes.setdefault(result, way)) is not way:
                first[0] += way[0]
            calls += 1
            if calls > CALLS_BEFORE_MERGING:
                if not merging and len(trail) >= DRAWS_BEFORE_MERGING:
                    raise NeedsMerging
                if calls % CALLS_BETWEEN_ESTIMATES == 0:
                    self._check_size(calls, outcomes)
            while len(trail) > fixed:
                index, width = trail.pop() + 1, widths.pop()
                if index < width:
                    trail.append(index)
                    widths.append(width)
                    break
            else:
                return outcomes

    def _call(self, call: Any) -> Any:
        self.position, self.chance = 0, 1.0
        self.calls += 1
        if not self.calls & 1023:
            self.report()
        try:
            return call()
        except Abandon as signal:
            Signal.raised.clear()
            return signal.args[0]
        except (Exception, Refusal):
            if self.guessed:  # the real env may never come this way
                self.guessed[-1].need()
            raise

    def _try_other_guesses(self, call: Any, result: Any) -> None:
        expected, guesses = (result, self.position, self.chance), self.guesses
        while False in guesses:
            while guesses.pop():
                pass
            flipped, self.guessed = self.guessed[len(guesses)], []
            guesses.append(True)
            if (self._call(call), self.position, self.chance) != expected:
                flipped.need()
        self.guesses, self.guessed = [], []

    def _check_size(self, calls: int, outcomes: Outcomes) -> None:
        """Stop early if the share of the trails that is done, by count and by probability, is hopelessly small."""
        by_count = 0.0
        for index, width in zip(self.trail[::-1], self.widths[::-1], strict=True):
            by_count = (index + by_count) / width if width else by_count
        if calls > 10 * self.max_calls * max(by_count, sum(chance for chance, _ in outcomes.values())):
            raise TooLargeError(f"the draws of one call can fall in more than {self.max_calls:,} ways")


def _ends_within(found: list[Outcomes], moves: int) -> bool:
    """Whether the chain of `_absorbed` is all but certain to end within that many moves."""
    chances = {0: 1.0}
    for _ in range(min(moves, 10_000)):
        before, chances = chances, defaultdict(float)
        for situation, chance in before.items():
            for result, way in found[situation].items():
                if type(result) is Situation:
                    chances[result] += chance * way[0]
        if sum(chances.values()) < MAX_LOST:
            return True
    return False


def _absorbed(found: list[Outcomes]) -> Outcomes:
    """Where a chain ends that begins in situation 0, and goes on from situation i as `found[i]` says."""
    size = len(found)
    moves = [(j, i, way[0]) for i, each in enumerate(found) for j, way in each.items() if type(j) is Situation]
    rows, columns, chances = zip(*moves, strict=True)
    if size <= 200:
        matrix = np.eye(size)
        matrix[rows, columns] -= chances
        try:
            visits = np.linalg.solve(matrix, np.eye(1, size)[0])
        except np.linalg.LinAlgError:
            visits = np.zeros(size)
    else:
        from scipy import sparse
        from scipy.sparse.linalg import spsolve

        moving = sparse.csc_array((chances, (rows, columns)), shape=(size, size))
        visits = spsolve(sparse.eye_array(size, format="csc") - moving, np.eye(1, size)[0])
    outcomes: Outcomes = {}
    for times, each in zip(visits.tolist(), found, strict=True):
        for result, (chance, trail) in each.items():
            if type(result) is not Situation:
                outcomes.setdefault(result, [0.0, trail])[0] += max(times, 0.0) * chance
    if not abs(sum(chance for chance, _ in outcomes.values()) - 1) < 1e-9:
        raise Refusal("a loop of draws does not end")
    return outcomes


BRANCHER = Brancher()
