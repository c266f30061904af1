"""One reset or step of the env from a snapshot, in all the ways that it can go."""

import math
import traceback
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from random import Random
from typing import Any, NamedTuple

import numpy as np

from rl_envs.tabulation.branching import BRANCHER, NeedsMerging, Outcomes
from rl_envs.tabulation.bytecode import names_used
from rl_envs.tabulation.continuous import Continuous
from rl_envs.tabulation.deadlines import Deadlines
from rl_envs.tabulation.hand import Answers
from rl_envs.tabulation.loops import LoopWatcher
from rl_envs.tabulation.registers import Registers, Snapshot
from rl_envs.tabulation.signals import Refusal, Restart, Signal, TabulationError, is_library, place
from rl_envs.tabulation.snapshots import ATOMS, COUNTER, KEPT, LEFT_OUT, MIDWAY, Attribute, Freezer
from rl_envs.tabulation.unknown import Unknown
from rl_envs.tabulation.variables import Variables

Arrival = tuple[int, Any, bytes | None, bytes | None, int]
"""The number of a snapshot, the three parts of a `Sight`, and the ending."""
GOES_ON, TERMINATED, TRUNCATED = 0, 1, 2  # an ending may also be both
REHEARSED_STEPS = 60
LOCALS, CHOSEN = Attribute("a local variable", KEPT), Attribute("state=", KEPT)


class Sight(NamedTuple):
    """What an agent is shown: the observation, frozen, and the masks from `action_masks()` and from `info`."""

    observation: Any
    mask: bytes | None
    info_mask: bytes | None


class EnvError(TabulationError):
    """The env itself raised an exception."""


class Stepper:
    """Calls `env` from snapshots. It lasts until the next `Restart`.

    A call's result is `(node, reward)`, where the node is an index in `arrivals`. A noisy reward is a pair, as
    `Continuous.as_reward` gives it.

    :param state: the user's function from the env to its state, if there is one.
    """

    def __init__(
        self, env: Any, variables: Variables, time: Deadlines, loops: LoopWatcher, state: Callable[[Any], Any] | None
    ) -> None:
        self.env, self.variables, self.time, self.state = env, variables, time, state
        self.registers = Registers(variables, time)
        self.changing = self.registers.changing
        self.read_mask = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        self.snapshots: list[Snapshot] = []
        self.numbers: dict[Hashable, int] = {}
        self.alike: dict[int, Snapshot] = {}
        """For the number of a snapshot, another to which the user's function gives the same state."""
        self.arrivals: list[Arrival] = []
        self.live: set[int] = set()
        """The numbers of the snapshots from which an episode goes on."""
        self._nodes: dict[Hashable, int] = {}
        self.loops, self.looping, loops.freeze = loops, loops.actions, self._situation

    def attributes(self) -> list[Attribute]:
        return [each for variable in self.changing for each in variable.attribute.family()]

    def outcomes(self, snapshot: Snapshot, action: int | None) -> Outcomes:
        """The results of an action, or of a reset if that is None."""
        self.load(snapshot, action)
        try:
            return BRANCHER.outcomes(self.call, action in self.looping)
        except NeedsMerging:
            self.looping.add(action)
            return self.outcomes(snapshot, action)

    def rehearse(self, random: Random, steps: Iterator[int]) -> None:
        """Play at random. Most of what makes a search start again is met here, at less cost."""
        snapshot = first = self.registers.snapshot()
        action, self.time.now = None, 0
        for _ in steps:
            self.load(snapshot, action)
            try:
                number, *_, ending = self.arrivals[BRANCHER.sample(self.call, random)[0]]
            except (EnvError, Refusal):  # the search will find out whether it matters
                Signal.raised.clear()
                number, ending = 0, TERMINATED
            if ending or self.time.now >= REHEARSED_STEPS:
                snapshot, action, self.time.now = first, None, 0
            else:
                self.time.now += action is not None
                snapshot, action = self.snapshots[number], random.randrange(int(self.env.action_space.n))
        self.variables.check_all()
        self.variables.restore()

    def load(self, snapshot: Snapshot, action: int | None) -> None:
        """Make calls take `action` from `snapshot`."""
        self.action, self.method = action, self.env.reset if action is None else self.env.step
        if action in self.looping:
            self.method = partial(self.loops.call, self.method)
        if snapshot is not self.registers.loaded:
            self.registers.load(snapshot)

    def call(self) -> Any:
        self.registers.put()
        ending = GOES_ON
        try:
            if self.action is None:
                (observation, info), reward = self.method(), 0.0
            else:
                observation, reward, terminated, truncated, info = self.method(self.action)
                if truncated is not False and truncated is (deadline := self.time.latest).unknown:
                    truncated = False
                    self.time.returned.append(deadline.last)
                if terminated is not False or truncated is not False:
                    ending = TERMINATED * bool(_known(terminated)) + TRUNCATED * bool(_known(truncated))
                if type(reward) is not float and type(reward) is not int:
                    reward = _reward(reward)
            mask = info_mask = None
            if not ending & TERMINATED:
                mask = self.read_mask and self._mask(self.read_mask())
                if "action_mask" in info:
                    info_mask = self._mask(info["action_mask"])
            chosen = self.state and self._chosen_state()
        except Exception as error:
            self._explain(error)
        if Signal.raised:
            raise Signal.raised[0]
        snapshot = self.registers.snapshot(None if ending else 0 if self.action is None else 1)
        if type(observation) not in ATOMS:
            observation = Freezer(self.variables.shared).observation(observation)
        key = snapshot if self.state is None else self._chosen_key(chosen, ending, snapshot)
        if (node := self._nodes.get(arrival := (key, observation, mask, info_mask, ending))) is None:
            node = self._add_node(arrival, snapshot)
        return node, reward

    def _add_node(self, arrival: tuple[Any, ...], snapshot: Snapshot) -> int:
        """Number an arrival that has its snapshot's key in the place of that snapshot's number."""
        key, observation, mask, info_mask, ending = arrival
        if (number := self.numbers.setdefault(key, len(self.snapshots))) == len(self.snapshots):
            self.snapshots.append(snapshot)
        if not ending:
            self.live.add(number)
        node = self._nodes[arrival] = len(self.arrivals)
        self.arrivals.append((number, observation, mask, info_mask, ending))
        return node

    def _chosen_key(self, chosen: Any, ending: int, snapshot: Snapshot) -> Hashable:
        number = self.numbers.get(key := (chosen, bool(ending)))
        if number is not None and not ending and snapshot != self.snapshots[number]:
            self.alike[number] = snapshot
        return key

    def _situation(self, local_values: list[Any]) -> Hashable:
        """The env and some local variables in the middle of a step, or None if they cannot be compared."""
        freezer = Freezer(self.variables.shared, MIDWAY, literal=True)
        try:
            return tuple([freezer.freeze(value, LOCALS) for value in self.registers.values() + local_values])
        except Refusal as refusal:
            Signal.raised.remove(refusal)
            return None

    def _mask(self, mask: Any) -> bytes:
        array = np.asarray(_known(mask), bool)
        if array.size != self.env.action_space.n:
            raise Refusal(f"an action mask has {array.size} entries, but there are {self.env.action_space.n} actions")
        return array.tobytes()

    def _chosen_state(self) -> Any:
        assert self.state is not None
        try:
            chosen = self.state(self.env)
        except AttributeError:  # wrappers do not pass attributes on
            chosen = self.state(self.env.unwrapped)
        return Freezer(self.variables.shared, literal=True).freeze(chosen, CHOSEN)

    def _explain(self, error: Exception) -> None:
        """Raise what the exception means. A stand-in that is named where it was raised may be its cause."""
        if Signal.raised:
            raise Signal.raised[0]
        self.registers.values()
        every = list(traceback.walk_tb(error.__traceback__))
        frames = [each for each in every if not is_library(each[0].f_globals.get("__name__"))]
        in_library = not frames or frames[-1] != every[-1]
        if not BRANCHER.guessed and (in_library or isinstance(error, TypeError | AttributeError)):
            for frame, _ in frames[::-1]:
                for attribute in self.attributes():
                    if attribute.role is not KEPT and attribute.name.rpartition(".")[2] in names_used(frame.f_code):
                        attribute.need()
        what = "reset()" if self.action is None else f"step({self.action})"
        where = f" ({place(*frames[-1])})" if frames else ""
        raise EnvError(f"{what} raised {type(error).__name__}: {error}{where}") from error

    def resets(self) -> Iterator[Outcomes]:
        """The results of a reset from every snapshot. It is tried once for each value that it reads or leaves."""
        probes = [Attribute(variable.attribute.name) for variable in self.changing]
        for probe in probes * self.registers.has_repeats:
            probe.keep()
        tried, learned = set[Snapshot](), self._learned()
        for snapshot in list(self.snapshots):
            while (masked := tuple(map(_masked, snapshot, probes))) not in tried:
                try:
                    yield self.reset(masked)
                    tried.add(masked)
                except Restart:
                    if self._learned() != learned:
                        raise
                    Signal.raised.clear()

    def reset(self, snapshot: Snapshot) -> Outcomes:
        """The results of a reset. A step counter that it reads is not just a step counter."""
        self.time.now, self.time.until = 0, math.inf
        starts = self.outcomes(snapshot, None)
        for attribute in self.attributes() * (self.time.until < math.inf):
            if attribute.role is COUNTER:
                attribute.need()
        return starts

    def _learned(self) -> Any:
        """What is known about the attributes. If it changes, all results so far are void."""
        facts = [(each.role, each.holds.value, len(each.questions)) for each in self.attributes()]
        news = [fact for fact in facts if fact != (LEFT_OUT, 0, 0)]
        needed = sum(deadline.is_needed for deadline in self.time.deadlines.values())
        return news, len(self.variables.changing), self.time.is_computed_with, needed


def _masked(frozen: Any, probe: Attribute) -> Any:
    """`is` cannot be watched, so None, the booleans and objects are always given as they are."""
    is_hidden = type(frozen) in (int, float, str, np.int64, np.float64, tuple, Answers)
    return probe if is_hidden and probe.role is not KEPT else frozen


def _known(value: Any) -> Any:
    return value.need() if type(value) is Unknown else value


def _reward(value: Any) -> Any:
    value = value.item() if type(value) is np.ndarray else value
    if type(value) is Continuous:
        return value.as_reward()
    return float(_known(value))


def is_same(one: Outcomes, other: Outcomes) -> bool:
    """Whether two distributions are equal, but for rounding."""
    return all(abs(one.get(key, [0])[0] - other.get(key, [0])[0]) < 1e-13 for key in one.keys() | other.keys())
