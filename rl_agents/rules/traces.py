"""Eligibility traces: accumulating, replacing and true-online. Sutton & Barto, chapter 12."""

from typing import Any

from rl_agents.approximators.base import Approximator
from rl_agents.approximators.vectors import Vector
from rl_agents.experience import State
from rl_envs.compiled import Part, Scratch

PRUNE_EVERY = 32  # steps


class Traces(Part, trusted=True):
    """Accumulating traces, z ← γλ z + ∇estimate. Eq. 12.5."""

    z: Vector
    age: int = 0

    def mark(self, f: Approximator, state: State, action: int) -> None:
        """Make this estimate eligible."""
        f.visit(state, action)
        f.add_gradient(state, action, 1.0, self.z)

    def credit(self, f: Any, state: State, action: int, error: float, next_value: float) -> None:
        """w += α δ z. Eq. 12.7."""
        f.follow(self.z, error)

    def decay(self, factor: float) -> None:
        self.z.scale(factor)
        self.age += 1
        if self.age >= PRUNE_EVERY or factor == 0:
            self.z.prune()
            self.age = 0

    def clear(self) -> None:
        self.z.clear()
        self.age = 0


class ReplacingTraces(Traces, trusted=True):
    """The trace of an active feature is set to 1. Eq. 12.12."""

    def mark(self, f: Approximator, state: State, action: int) -> None:
        f.visit(state, action)
        f.add_gradient(state, action, 1.0, self)

    def add(self, i: int, amount: float) -> None:
        self.z.values[self.z.slot(i)] = amount


class TrueOnlineTraces(Traces, trusted=True):
    """Dutch traces, with the correction that makes the updates those of the online λ-return. Section 12.5."""

    old_value: float = 0.0
    overlap: Scratch[float] = 0.0

    def mark(self, f: Any, state: State, action: int) -> None:
        """z += (1 - α z·x) x, where z has already decayed."""
        f.visit(state, action)
        self.overlap = 0.0
        f.add_gradient(state, action, 1.0, self)
        f.add_gradient(state, action, 1 - f.rate(0) * self.overlap, self.z)

    def add(self, i: int, amount: float) -> None:
        self.overlap += self.z.get(i) * amount

    def credit(self, f: Any, state: State, action: int, error: float, next_value: float) -> None:
        """w += α (δ + V - V_old) z - α (V - V_old) x."""
        change = f.value(state, action) - self.old_value
        f.follow(self.z, error + change)
        f.add_gradient(state, action, -f.rate(0) * change, f)
        self.old_value, f.last_error = next_value, error

    def clear(self) -> None:
        self.z.clear()
        self.age, self.old_value = 0, 0.0


TRACES = {"accumulating": Traces, "replacing": ReplacingTraces, "true-online": TrueOnlineTraces}
