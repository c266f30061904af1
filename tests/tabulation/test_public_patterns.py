"""The ways in which people write envs. Each class follows the pattern of a public env, which its docstring names.

Each has its rules written out a second time, as `answer`: the starts, the rules and the horizon for `optimum`.
"""

import enum
import math
import random
import time
from dataclasses import dataclass
from itertools import permutations, product

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import EzPickle
from numpy.random import choice, rand, randint

from rl_envs import TabulationError, tabulate

MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]


def moved(cell, action, size):
    return tuple(min(max(x + dx, 0), size - 1) for x, dx in zip(cell, MOVES[action], strict=True))


def to_target(state, action, _):
    cell = moved(state[0], action, 3)
    return [(1, None, 1)] if cell == state[1] else [(1, (cell, state[1]), -0.1)]


class TargetGrid(gym.Env):
    """Gymnasium's tutorial: arrays, a Dict observation, and a target drawn again until it is elsewhere."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Dict(agent=spaces.Box(0, 2, (2,), int), target=spaces.Box(0, 2, (2,), int))
    answer = list(permutations(product(range(3), repeat=2), 2)), to_target, 20

    def look(self):
        return {"agent": self.agent, "target": self.target}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.agent = self.np_random.integers(0, 3, size=2, dtype=int)
        while np.array_equal(self.agent, self.target):
            self.target = self.np_random.integers(0, 3, size=2, dtype=int)
        return self.look(), {"distance": np.linalg.norm(self.agent - self.target, ord=1)}

    def step(self, action):
        self.agent = np.clip(self.agent + np.array(MOVES[action]), 0, 2)
        arrived = np.array_equal(self.agent, self.target)
        return self.look(), 1 if arrived else -0.1, arrived, False, {}


class Heading(enum.Enum):
    EAST, SOUTH, WEST, NORTH = range(4)


class Robot:
    def reset(self, seed=None):
        random.seed(seed)
        self.place, self.parcel = [-1, -1], [random.randint(0, 2), random.randint(0, 2)]
        while self.place == [-1, -1] or self.place == self.parcel:
            self.place = [random.randint(0, 2), random.randint(0, 2)]

    def drive(self, heading):
        self.last = heading
        self.place[0], self.place[1] = moved(self.place, heading.value, 3)
        return self.place == self.parcel


class Warehouse(gym.Env):
    """The warehouse robot tutorial: a helper object, an enum, lists edited in place, and `random.seed(seed)`."""

    action_space, observation_space = spaces.Discrete(4), spaces.Box(0, 2, (4,), np.int32)
    answer = TargetGrid.answer

    def __init__(self):
        self.robot = Robot()

    def reset(self, seed=None, options=None):
        self.robot.reset(seed)
        return np.concatenate((self.robot.place, self.robot.parcel), dtype=np.int32), {}

    def step(self, action):
        found = self.robot.drive(Heading(action))
        seen = np.concatenate((self.robot.place, self.robot.parcel), dtype=np.int32)
        return seen, 1 if found else -0.1, found, False, {}


class Shower(gym.Env):
    """The shower tutorial: an unbounded temperature, and a countdown that sets `terminated`."""

    action_space, observation_space = spaces.Discrete(3), spaces.Box(0, 100, (1,))

    def rules(heat, action, _):
        return [(1 / 3, heat + action - 1 + noise, 1 if 37 <= heat + action - 1 <= 39 else -1) for noise in (-1, 0, 1)]

    answer = range(35, 42), rules, 20

    def reset(self, seed=None, options=None):
        self.heat, self.seconds = 38 + random.randint(-3, 3), 20
        return np.array([self.heat], np.float32), {}

    def step(self, action):
        self.heat += action - 1
        self.seconds -= 1
        reward = 1 if 37 <= self.heat <= 39 else -1
        self.heat += random.randint(-1, 1)
        return np.array([self.heat], np.float32), reward, self.seconds <= 0, False, {}


class Inventory(gym.Env, EzPickle):
    """paulhendricks/gym-inventory: Poisson demand, and no ending."""

    def rules(stock, order, _):
        full = min(stock + order, 5)
        chances = [math.exp(-2) * 2**demand / math.factorial(demand) for demand in range(40)]
        return [(p, max(full - d, 0), 3 * min(d, full) - (full - stock) - 0.2 * stock) for d, p in enumerate(chances)]

    answer = [5], rules, 8

    def __init__(self, size=5):
        EzPickle.__init__(self, size)
        self.size, self.action_space, self.observation_space = size, spaces.Discrete(4), spaces.Discrete(size + 1)

    def reset(self, seed=None, options=None):
        self.stock = self.size
        return self.stock, {}

    def demand(self):
        return np.random.poisson(2)

    def step(self, action):
        assert self.action_space.contains(action)
        before, full = self.stock, min(self.stock + action, self.size)
        self.stock = max(full - self.demand(), 0)
        return self.stock, 3 * (full - self.stock) - (full - before) - 0.2 * before, False, False, {}


class LiquidInventory(Inventory):
    """fordmatt18/gym-inventory: the demand is exponential, so the stock is continuous."""

    answer = "a continuous draw reaches `stock`"

    def demand(self):
        return self.np_random.exponential(2.0)


class Ladders(gym.Env):
    """A textbook's snakes and ladders: a choice of dice, and flags that are numbers."""

    action_space, observation_space, ladders = spaces.Discrete(2), spaces.Discrete(21), {3: 11, 11: 3, 17: 6, 6: 17}

    def rules(square, die, _):
        landings = [20 - abs(20 - square - roll) for roll in range(1, 4 + 3 * die)]
        return [(1 / len(landings), *((None, 20) if s == 20 else (Ladders.ladders.get(s, s), -1))) for s in landings]

    answer = [1], rules, 30

    def reset(self, seed=None, options=None):
        self.square = 1
        return 1, {}

    def step(self, action):
        self.square += np.random.randint(1, [3, 6][action] + 1)
        if self.square == 20:
            return 20, 20, 1, 0, {}
        if self.square > 20:
            self.square = 40 - self.square
        if self.square in self.ladders:
            self.square = self.ladders[self.square]
        return self.square, -1, 0, 0, {}


class RandomPlayer:
    def play(self, left):
        return random.choice(range(1, min(left, 3) + 1))


class Nim(gym.Env):
    """AryamanReddi99/IIB-Project: an opponent that is an object, and a list of each player's rewards."""

    action_space, observation_space = spaces.Discrete(3), spaces.Discrete(13)

    def rules(left, action, _):
        left -= action + 1
        if left <= 0:
            return [(1, None, -3 if left else 3)]
        return [(1 / min(left, 3), left - k or None, -3 * (left == k)) for k in range(1, min(left, 3) + 1)]

    answer = [12], rules, 12

    def __init__(self):
        self.opponent = RandomPlayer()

    def reset(self, seed=None, options=None):
        self.left, self.turn, self.done, self.rewards = 12, 0, 0, [0, 0]
        return self.left, {}

    def take(self, count):
        self.left -= count
        if self.left <= 0:
            winner = self.turn if self.left == 0 else 1 - self.turn
            self.rewards[winner], self.rewards[1 - winner], self.done = 3, -3, 1
        self.turn = 1 - self.turn

    def step(self, action):
        self.take(action + 1)
        if not self.done:
            self.take(self.opponent.play(self.left))
        return max(self.left, 0), self.rewards[0], bool(self.done), False, {}


class Tiger(gym.Env):
    """The tiger problem: functions imported from `numpy.random`, and noisy observations."""

    action_space, observation_space = spaces.Discrete(3), spaces.Discrete(2)

    def rules(door, action, _):
        return [(1, door, -1)] if action == 2 else [(0.5, new, -100 if action == door else 10) for new in (0, 1)]

    answer = [0, 1], rules, 6

    def reset(self, seed=None, options=None):
        self.door, self.t = randint(2), 0
        return choice(2), {}

    def step(self, action):
        self.t += 1
        if action == 2:
            return self.door if rand() < 0.85 else 1 - self.door, -1, self.t == 6, False, {}
        reward, self.door = -100 if action == self.door else 10, randint(2)
        return choice(2), reward, self.t == 6, False, {}


class TMaze(gym.Env):
    """A T-maze: a cue that is shown only at the first step."""

    action_space, observation_space = spaces.Discrete(3), spaces.Box(-1, 1, (2,))

    def rules(state, action, _):
        x, side = state
        if x == 3 and action:
            return [(1, None, float(2 * action - 3 == side))]
        return [(1, (min(x + (not action), 3), side), -0.125 * bool(action))]

    answer = [(0, -1), (0, 1)], rules, 5

    def look(self):
        return np.array([self.x / 3, self.side if self.time == 0 else 0], np.float32)

    def reset(self, seed=None, options=None):
        self.x, self.time, self.side = 0, 0, np.random.choice([-1, 1])
        return self.look(), {}

    def step(self, action):
        self.time += 1
        if self.x == 3 and action:
            return self.look(), float(2 * action - 3 == self.side), True, False, {}
        self.x = min(self.x + (action == 0), 3)
        return self.look(), -0.125 * (action != 0), False, self.time >= 5, {}


class PayingBandit(gym.Env):
    """gym-bandits: an arm pays with some chance, and then a number or a Gaussian."""

    action_space, observation_space = spaces.Discrete(3), spaces.Discrete(1)
    answer = [0], lambda _, arm, __: [(1, None, [0.2 * 1, 0.5 * 3, 0.9 * 1.5][arm])], 1

    def __init__(self):
        self.chances, self.payouts = [0.2, 0.5, 0.9], [1, [3, 2], [1.5, 1]]

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        reward, payout = 0, self.payouts[action]
        if np.random.uniform() < self.chances[action]:
            reward = np.random.normal(payout[0], payout[1]) if isinstance(payout, list) else payout
        return 0, reward, True, False, {}


class OnePull(PayingBandit):
    """MatePocs/gym-basic: the noise's scale is the action, and so may be 0."""

    answer = [0], lambda _, arm, __: [(1, None, arm)], 1

    def step(self, action):
        return 0, np.random.normal(loc=action, scale=action), True, False, {}


class Chain(gym.Env):
    """Gym's NChain: a slip turns the action round."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(5)

    def rules(link, action, _):
        back = 0.8 if action else 0.2
        return [(back, 0, 2), (1 - back, min(link + 1, 4), 10 * (link == 4))]

    answer = [0], rules, 30

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.link = 0
        return 0, {}

    def step(self, action):
        if self.np_random.uniform() < 0.2:
            action = not action
        reward, self.link = (2, 0) if action else (10 * (self.link == 4), min(self.link + 1, 4))
        return self.link, reward, False, False, {}


class River(Chain):
    """A RiverSwim: `np.random.choice` of next states, and an ending that also resets the state."""

    def rules(link, action, _):
        if not action:
            return [(1, link - 1, 0)] if link else [(1, None, 0.005)]
        moves = zip((0.05, 0.6, 0.35), (max(link - 1, 0), link, link + 1), strict=True)
        return [(p, None, 1) if after == 4 else (p, after, 0) for p, after in moves]

    answer = [0], rules, 15

    def step(self, action):
        if action == 0:
            self.link, ended = max(self.link - 1, 0), self.link == 0
            return self.link, 0.005 * ended, ended, False, {}
        self.link = np.random.choice([max(self.link - 1, 0), self.link, self.link + 1], p=[0.05, 0.6, 0.35])
        if self.link == 4:
            self.link = 0
            return self.link, 1, True, False, {}
        return self.link, 0, False, False, {}


class NoisyWalk(gym.Env):
    """nczempin's random walk: it prints as it goes, and observes a 0-d array. Here it also sleeps and renders."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(7)
    answer = [1, 2, 3, 4], lambda x, a, _: [(1, (x + 2 * a - 1) % 6 or None, x + 2 * a - 1 == 6)], 3

    def reset(self, seed=None, options=None):
        self.x = np.random.randint(1, 5)
        print("starting:", self.x)
        return np.array(self.x), {}

    def step(self, action):
        self.x += 1 if action else -1
        time.sleep(5)
        self.render()
        return np.array(self.x), int(self.x >= 6), not 0 < self.x < 6, False, {}

    def render(self):
        raise AssertionError("rendered")


class Corridor(gym.Env):
    """RLlib's corridor: the prize is uniform, and the observation is a list."""

    action_space, observation_space = spaces.Discrete(2), spaces.Box(0, 9, (1,))
    answer = [0], lambda x, a, _: [(1, None, 1) if x + a == 6 else (1, max(x + 2 * a - 1, 0), -0.01)], 20

    def reset(self, seed=None, options=None):
        random.seed(seed)
        self.x = 0
        return [self.x], {}

    def step(self, action):
        self.x = max(self.x + (1 if action else -1), 0)
        return [self.x], random.uniform(0.5, 1.5) if self.x >= 6 else -0.01, self.x >= 6, False, {}


PRICES = [10.0, 12.0, 9.0, 11.0, 14.0, 13.0, 15.0]


class Trader(gym.Env):
    """Ocrim93's stock trader: a table of prices, a list of positions, a profit, and an observed history."""

    action_space, observation_space = spaces.Discrete(3), spaces.Box(-99, 99, (3,))

    def rules(held, action, day):
        if action == 2:
            return [(1, (), sum(PRICES[day] - paid for paid in held) if held else -1)]
        return [(1, held + (PRICES[day],) * action, 0)]

    answer = [()], rules, 6

    def __init__(self):
        self.data = pytest.importorskip("pandas").DataFrame({"Close": PRICES})

    def reset(self, seed=None, options=None):
        self.t, self.profit, self.held, self.changes = 0, 0, [], [0, 0]
        return np.zeros(3), {}

    def step(self, action):
        reward, price = 0, self.data.iloc[self.t, :]["Close"]
        if action == 1:
            self.held.append(price)
        elif action == 2:
            reward, self.held = sum(price - paid for paid in self.held) if len(self.held) else -1, []
            self.profit += reward
        self.t += 1
        self.changes.pop(0)
        self.changes.append(self.data.loc[self.t, "Close"] - price)
        return np.array([len(self.held), *self.changes]), reward, self.t == 6, False, {"profit": self.profit}


def flip(edge, generator):
    return 1 if generator.uniform() < edge else -1


class Kelly(gym.Env):
    """Gym's Kelly coin flip: the rounds left are observed, and the wealth is paid at the end."""

    action_space, observation_space = spaces.Discrete(6), spaces.Tuple((spaces.Box(0, 12, (1,)), spaces.Discrete(6)))

    def rules(wealth, bet, step):
        ends = [(0.6, min(wealth + min(bet, wealth), 12)), (0.4, wealth - min(bet, wealth))]
        return [(p, None, w) if step == 4 or w in (0, 12) else (p, w, 0) for p, w in ends]

    answer = [4], rules, 5

    def reset(self, seed=None, options=None):
        self.wealth, self.rounds = 4.0, 5
        return (np.array([self.wealth]), self.rounds), {}

    def step(self, action):
        self.rounds -= 1
        self.wealth = min(12, self.wealth + min(action, self.wealth) * flip(0.6, self.np_random))
        done = self.wealth < 0.01 or self.wealth == 12 or not self.rounds
        return (np.array([self.wealth]), self.rounds), self.wealth if done else 0.0, done, False, {}


class HotterColder(gym.Env):
    """Gym's guessing game: the number to guess is continuous."""

    action_space, observation_space = spaces.Discrete(10), spaces.Discrete(3)
    answer = "a continuous draw reaches `number`"

    def reset(self, seed=None, options=None):
        self.number = self.np_random.uniform(0, 9)
        return 0, {}

    def step(self, action):
        return 1 + (action > self.number), -abs(action - self.number), False, False, {}


@dataclass(frozen=True)
class Cell:
    row: int
    column: int


class OwnGenerator(gym.Env):
    """A course's grid: a seeded generator of its own, a dataclass for the state, and a counter that truncates."""

    action_space, observation_space = spaces.Discrete(4), spaces.MultiDiscrete([3, 3])

    def rules(cell, action, _):
        ends = [(0.7 if turn == 0 else 0.1, moved(cell, (action + turn) % 4, 3)) for turn in range(4)]
        return [(p, None if after == (2, 2) else after, -1) for p, after in ends]

    answer = [(0, 0)], rules, 7

    def __init__(self):
        self.rng = np.random.default_rng(seed=1)

    def reset(self, seed=None, options=None):
        self.cell, self.count = Cell(0, 0), 0
        return np.zeros(2, int), {}

    def step(self, action):
        action = (action + self.rng.choice(4, p=[0.7, 0.1, 0.1, 0.1])) % 4
        self.cell = Cell(*moved((self.cell.row, self.cell.column), action, 3))
        self.count += 1
        return np.array([self.cell.row, self.cell.column]), -1, self.cell == Cell(2, 2), self.count >= 7, {}


class Storehouse(Chain):
    """DdiavaLL/StorehouseAutomation: a list of every episode's actions, indexed by a count of episodes."""

    def __init__(self):
        self.episode, self.memory = -1, []

    def reset(self, seed=None, options=None):
        self.episode += 1
        self.memory.append([])
        return super().reset(seed=seed)

    def step(self, action):
        self.memory[self.episode].append(action)
        return super().step(action)


PATTERNS = [each for each in list(globals().values()) if isinstance(each, type) and issubclass(each, gym.Env)]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_public_pattern_is_exact_or_is_refused_for_a_continuous_state(pattern, optimum, best_return, capsys):
    if isinstance(pattern.answer, str):
        with pytest.raises(TabulationError, match=pattern.answer):
            tabulate(pattern())
        return
    env, (starts, rules, horizon) = pattern(), pattern.answer
    table = tabulate(env)
    assert (table.observation_space, table.action_space) == (env.observation_space, env.action_space)
    assert best_return(table, horizon) == pytest.approx(optimum(starts, env.action_space.n, rules, horizon), abs=1e-10)
    assert table.unwrapped.hidden == {Tiger: ("door",), TMaze: ("side",), Trader: ("held",)}.get(pattern, ())
    assert capsys.readouterr().out == ""
