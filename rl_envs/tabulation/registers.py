"""Putting a snapshot into the variables that change, and taking the next one from them."""

from typing import Any

from rl_envs.tabulation.counter import Time
from rl_envs.tabulation.hand import Answers
from rl_envs.tabulation.patches import MISSING, assign
from rl_envs.tabulation.snapshots import ATOMS, KEPT, LEFT_OUT, Freezer, Thawer, is_plain
from rl_envs.tabulation.unknown import Unknown
from rl_envs.tabulation.variables import Variables

Snapshot = tuple[Any, ...]
"""The frozen value of each variable that changes."""
NEVER_LEFT_OUT = frozenset({bool, type(None)})


class Registers:
    """The variables that are known to change. It lasts until the next `Restart`.

    This runs around every call of the env, so it leaves to a `Freezer` only the values that need one.
    """

    def __init__(self, variables: Variables, time: Time) -> None:
        self.variables, self.time = variables, time
        self.changing = list(variables.changing.values())
        self.has_repeats = False
        """Whether some snapshot holds one object in two places."""
        self.loaded: Snapshot | None = None
        self._fixed: list[tuple[Any, str, Any]] = []
        self._fresh: list[tuple[Any, str, Any]] = []
        self._places = [
            (live, name, expected, each, ATOMS if each.role is KEPT else NEVER_LEFT_OUT)
            for live, name, expected, each in self.changing
        ]
        self._freezer = Freezer(variables.shared)

    def load(self, snapshot: Snapshot) -> None:
        """Choose the snapshot for `put`. Values that cannot be edited are thawed here, only once."""
        self.loaded, self._fixed, self._fresh, thaw = snapshot, [], [], Thawer(self.time).thaw
        for (live, name, _, _, _), frozen in zip(self._places, snapshot, strict=True):
            kind = type(frozen)
            if frozen is MISSING or kind is Answers or (kind is tuple and not is_plain(frozen)):
                self._fresh.append((live, name, frozen))
            else:
                self._fixed.append((live, name, frozen if kind in ATOMS else thaw(frozen)))

    def put(self) -> None:
        """Give the variables the values of the loaded snapshot."""
        for live, name, value in self._fixed:
            live[name] = value
        if self._fresh:
            thaw = Thawer(self.time).thaw
            for live, name, frozen in self._fresh:
                assign(live, name, thaw(frozen))

    def values(self) -> list[Any]:
        """The variables' values, after a check that no others have changed."""
        values = [live.get(name, MISSING) for live, name, _, _ in self.changing]
        for (_, name, expected, _), value in zip(self.changing, values, strict=True):
            assign(expected, name, value)
        self.variables.check()
        return values

    def snapshot(self, steps: int | None = None) -> Snapshot:
        """The variables now, after the same check. `steps` is as for a `Freezer`."""
        values: list[Any] = []
        unfrozen: tuple[int, ...] = ()
        for live, name, expected, attribute, plain_kinds in self._places:
            try:
                value = expected[name] = live[name]
            except KeyError:
                assign(expected, name, value := MISSING)
            if type(value) in plain_kinds:
                values.append(value)
            elif (value is attribute.stepped and steps) or (
                type(value) is Unknown and value.sources is attribute.sources and attribute.role is LEFT_OUT
            ):
                values.append(attribute)
            else:
                unfrozen += (len(values),)
                values.append(value)
        self.variables.check()
        if unfrozen:
            self._freeze(values, unfrozen, steps)
        return tuple(values)

    def _freeze(self, values: list[Any], indices: tuple[int, ...], steps: int | None) -> None:
        freezer = self._freezer
        freezer.steps = steps
        try:
            for index in indices:
                values[index] = freezer.attribute(values[index], self._places[index][3])
            if freezer.left_out:
                freezer.finish()
        finally:
            if freezer.seen or freezer.left_out:
                self.has_repeats |= freezer.repeats
                freezer.forget()
