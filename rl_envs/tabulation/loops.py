"""Noticing that a loop of draws has come back to a situation that it has been in.

Two trails are in the same situation if they entered the loop by the same draws, and are now at its top with equal
local variables and an equal env. All that Python holds out of sight, such as the callers' half-computed expressions,
dates from before the loop, and so is equal too. A `for` loop must also have made as many rounds.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any

from rl_envs.tabulation.branching import BRANCHER
from rl_envs.tabulation.bytecode import Loop, loops_in
from rl_envs.tabulation.counter import Counter, Time
from rl_envs.tabulation.signals import Restart, is_library

FEWEST_TRIES = 30


class Tries(Time):
    """The rounds of a loop that counts its tries, as in `while tries < 1000`.

    Every round is run as if it were the first. That is right up to round `until`, and the brancher makes sure that the
    loop is all but certain to end before then. If not, the count is `exact` from then on.
    """

    exact = False

    def keep(self) -> None:
        self.exact = True

    def holds_until(self, step: float) -> None:
        super().holds_until(step)
        if step < FEWEST_TRIES:
            self.keep()
            raise Restart


class LoopWatcher:
    """Traces a call of the env, and tells the brancher each time that it is at the top of a loop."""

    def __init__(self) -> None:
        self.freeze: Callable[[list[Any]], Hashable] = lambda _: None
        """Gives the env and some local values in a form that can be compared, or None if there is none."""
        self.actions: set[int | None] = set()
        """The actions that need to be traced. None stands for a reset."""
        self.tries: dict[tuple[Any, str], Tries] = defaultdict(Tries)
        self.loops: dict[Any, dict[int, Loop]] = {}

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        earlier, self.entries, self.opaque = sys.gettrace(), 0, set[FrameType]()
        sys.settrace(self._on_call)
        try:
            return function(*arguments)
        finally:
            sys.settrace(earlier)

    def _on_call(self, frame: FrameType, *_: Any) -> Any:
        if (loops := self.loops.get(code := frame.f_code)) is None:
            loops = self.loops[code] = {} if is_library(frame.f_globals.get("__name__")) else loops_in(code)
        if (caller := frame.f_back) and (loop := self.loops.get(caller.f_code, {}).get(caller.f_lasti)):
            self.opaque.update([caller] * loop.counted)  # it runs over a generator, which has variables of its own
        return self._tracer(loops) if loops else None

    def _tracer(self, loops: dict[int, Loop]) -> Any:
        inside: dict[int, list[int]] = {}  # for each loop: the draws and loops before it began, and its rounds

        counts: dict[str, tuple[Counter, int]] = {}  # each count of tries, and the draws before this round

        def on_line(frame: FrameType, event: str, _: Any) -> Any:
            here = frame.f_lasti
            for top in [top for top in inside if not top <= here <= loops[top].end]:
                del inside[top]
            if event == "line" and here in loops and frame not in self.opaque:
                if here not in inside:
                    self.entries += 1
                    inside[here] = [BRANCHER.position, self.entries, 0]
                inside[here][2] += loops[here].counted
                variables = frame.f_locals  # reading this again would undo changes to it
                for name in loops[here].tries:
                    self._forget_count(self.tries[frame.f_code, name], variables, name, counts)
                if BRANCHER.position > inside[here][0]:
                    BRANCHER.arrive(lambda: self._situation(variables, loops[here], *inside[here]))
            return on_line

        return on_line

    def _forget_count(self, tries: Tries, variables: Any, name: str, counts: dict[str, tuple[Counter, int]]) -> None:
        value = variables.get(name)
        if type(value) is int and not tries.exact:
            variables[name] = Counter(tries, value, 1)
        elif type(value) is not Counter or value.time is not tries:
            return
        elif BRANCHER.position > counts[name][1]:
            if value.start != counts[name][0].start + 1:  # it counts something else than rounds
                tries.holds_until(0)
            variables[name] = counts[name][0]
            BRANCHER.tries.add(tries)
        counts[name] = variables[name], BRANCHER.position

    def _situation(self, variables: Any, loop: Loop, draws: int, entry: int, rounds: int) -> Hashable:
        frozen = self.freeze([variables.get(name, ...) for name in loop.live])
        return None if frozen is None else (tuple(BRANCHER.trail[:draws]), entry, rounds, frozen)
