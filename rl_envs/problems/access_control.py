"""The access-control queue."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rl_envs.finite import FiniteEnv
from rl_envs.mdp import FiniteMDP, cached_if_small, check_size
from rl_envs.settings import number, numbers, whole

MAX_SERVERS = 1000


@cached_if_small
def _table(n_servers: int, p_free: float, payments: tuple[float, ...]) -> FiniteMDP:
    kinds, side = len(payments), n_servers + 1
    check_size(side * kinds, 2 * (side * kinds) ** 2)
    freeing = np.zeros((side, side))  # by the free servers before and after some busy ones finish
    for free in range(side):
        busy = n_servers - free
        freeing[free, free:] = [math.comb(busy, k) * p_free**k * (1 - p_free) ** (busy - k) for k in range(busy + 1)]
    states = np.arange(side * kinds)
    free_now, customer = np.divmod(states[:, None], kinds)
    accepted = np.minimum([0, 1], free_now)
    chances = freeing[free_now - accepted].repeat(kinds, axis=-1) / kinds
    rewards = (accepted * np.array(payments)[customer])[..., None]
    start = (free_now.ravel() == n_servers) / kinds
    return FiniteMDP.from_branches(start, chances, states, rewards, False, legal=accepted == [0, 1])


class AccessControl(FiniteEnv):
    """Give servers to customers who pay different amounts, or keep them free (Sutton & Barto, example 10.2).

    States: `free * len(payments) + customer`, by the free servers, at first all, and the kind of customer, drawn evenly
    at each step. Actions: 0 reject; 1 accept, which takes a server and earns the payment. With none free, accepting is
    illegal and rejects. Then each busy server may become free, even the one just taken. It never ends.

    :param n_servers: how many servers there are.
    :param p_free: the chance that a busy server becomes free in a step.
    :param payments: what each kind of customer pays. The book calls this the priority.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    action_names = ("reject", "accept")

    def __init__(
        self,
        n_servers: int = 10,
        p_free: float = 0.06,
        payments: Sequence[float] = (1.0, 2.0, 4.0, 8.0),
        render_mode: str | None = None,
    ) -> None:
        self.n_servers, self.p_free = whole("n_servers", n_servers, 1, MAX_SERVERS), number("p_free", p_free, 0, 1)
        amounts = numbers("payments", payments)
        if amounts.ndim != 1 or not amounts.size:
            raise ValueError("payments must list a number for each kind of customer")
        self.payments = tuple(amounts.tolist())
        super().__init__(_table(self.n_servers, self.p_free, self.payments), render_mode)

    def state_of(self, free: Any, customer: Any) -> Any:
        """The state with that many servers free, and a customer who pays `payments[customer]`. Arrays broadcast."""
        return np.ravel_multi_index((free, customer), (self.n_servers + 1, len(self.payments)))

    @property
    def free(self) -> int:
        """How many servers are free now."""
        return self.state // len(self.payments)

    @property
    def customer(self) -> int:
        """The index in `payments` of the customer who is waiting."""
        return self.state % len(self.payments)

    def text(self) -> str:
        return f"servers {'.' * self.free:#>{self.n_servers}}  the customer pays {self.payments[self.customer]:g}\n"
