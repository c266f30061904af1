"""Jack's car rental."""

from collections.abc import Sequence

import numpy as np

from rl_envs.compiled import Array
from rl_envs.finite import FiniteEnv
from rl_envs.mdp import FiniteMDP, cached_if_small, check_size
from rl_envs.settings import number, numbers, whole

MAX_RATE = 500


def _capped_poisson(rate: float, cap: int) -> Array:
    """The distribution of min(X, cap), for a Poisson X."""
    below = np.exp(-rate) * np.cumprod(np.r_[1.0, rate / np.arange(1, cap + 1)])[:cap]
    return np.append(below, max(0.0, 1 - below.sum()))


def _day(max_cars: int, requests: float, returns: float) -> tuple[Array, Array]:
    """For one lot, by cars in the morning and in the evening: the probability, and the mean number rented."""
    chance, rented = np.zeros((2, max_cars + 1, max_cars + 1))
    returned = [_capped_poisson(returns, max_cars - left) for left in range(max_cars + 1)]
    for cars in range(max_cars + 1):
        for count, p in enumerate(_capped_poisson(requests, cars)):
            left = cars - count
            chance[cars, left:] += p * returned[left]
            rented[cars, left:] += p * returned[left] * count
    return chance, np.divide(rented, chance, out=rented, where=chance > 0)


@cached_if_small
def _table(
    max_cars: int, max_move: int, requests: tuple[float, ...], returns: tuple[float, ...], price: float, cost: float
) -> FiniteMDP:
    side, n_actions = max_cars + 1, 2 * max_move + 1
    check_size(side**2, side**4 * n_actions)
    states, asked = np.arange(side**2), np.arange(-max_move, max_move + 1)
    first, second = np.divmod(states[:, None], side)
    moved = asked.clip(-second, first)
    first, second = np.minimum(first - moved, max_cars), np.minimum(second + moved, max_cars)
    (chance_1, rented_1), (chance_2, rented_2) = (_day(max_cars, *lot) for lot in zip(requests, returns, strict=True))
    shape = (side**2, n_actions, side**2)
    chances = (chance_1[first][..., None] * chance_2[second][..., None, :]).reshape(shape)
    rented = (rented_1[first][..., None] + rented_2[second][..., None, :]).reshape(shape)
    rewards = price * rented - cost * abs(moved)[..., None]
    start = states == max_cars // 2 * (side + 1)
    return FiniteMDP.from_branches(start, chances, states.astype(np.int32), rewards, False, legal=moved == asked)


def _rates(name: str, values: Sequence[float]) -> tuple[float, ...]:
    if numbers(name, values).shape != (2,):
        raise ValueError(f"{name} must be two numbers, one for each lot")
    return tuple(number(name, value, 0, MAX_RATE) for value in values)


class CarRental(FiniteEnv):
    """Move cars overnight between two lots with Poisson demand (Sutton & Barto, example 4.2). It never ends.

    States: `first * (max_cars + 1) + second`, by the cars at each lot; both start half full. Actions: action a moves
    a - `max_move` cars from the first lot to the second. Asking for more cars than are there is illegal, and moves
    those that are. Rewards: the mean income of a day with that morning and evening, less the cost of the move.

    :param max_cars: how many cars a lot holds. Any more are lost.
    :param max_move: the most cars that can be moved in a night.
    :param requests: the mean number of requests a day at each lot.
    :param returns: the mean number of returns a day at each lot.
    :param rental_reward: the income from one rental.
    :param move_cost: the cost of moving one car.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    def __init__(
        self,
        max_cars: int = 20,
        max_move: int = 5,
        requests: Sequence[float] = (3.0, 4.0),
        returns: Sequence[float] = (3.0, 2.0),
        rental_reward: float = 10.0,
        move_cost: float = 2.0,
        render_mode: str | None = None,
    ) -> None:
        self.max_cars, self.max_move = whole("max_cars", max_cars, 1), whole("max_move", max_move, 0)
        rates = _rates("requests", requests), _rates("returns", returns)
        prices = number("rental_reward", rental_reward), number("move_cost", move_cost)
        super().__init__(_table(self.max_cars, self.max_move, *rates, *prices), render_mode)
        self.action_names = tuple(f"move {cars:+}" for cars in range(-self.max_move, self.max_move + 1))

    @property
    def cars(self) -> tuple[int, int]:
        """How many cars each lot has now."""
        return divmod(self.state, self.max_cars + 1)

    def text(self) -> str:
        return "".join(f"lot {lot} {'#' * n:.<{self.max_cars}} {n}\n" for lot, n in enumerate(self.cars, 1))
