"""Random small MDPs, each written as an env in a random mix of styles, against the arrays that they were made from."""

import bisect
import collections
import copy
import dataclasses
import enum
import heapq
import itertools
import logging
import math
import os
import random
import secrets
import time
import types
from datetime import datetime
from random import random as imported_random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from rl_envs import TabulationError, tabulate

N, PARTS, LIMIT = 4, 4, 5  # each chance is a multiple of 1 / PARTS
GLOBAL_GENERATOR, BOX, CURRENT = np.random.default_rng(0), {}, 0
Place = enum.Enum("Place", {f"P{number}": number for number in range(N)})
Pair = collections.namedtuple("Pair", "high low")


def redrawn(_):
    while (roll := random.randrange(6)) >= PARTS:
        pass
    return roll


def redrawn_counting(env):
    tries = 0
    while tries < 1000:
        tries += 1
        roll = env.np_random.integers(7)
        if roll < PARTS:
            return roll
    return 0


def redrawn_in_a_for(_):
    for _ in range(50):
        if (roll := np.random.randint(5)) < PARTS:
            return roll
    return 0


def redrawn_by_recursion(env):
    return roll if (roll := random.randint(0, PARTS)) < PARTS else redrawn_by_recursion(env)


def shuffled(_):
    random.shuffle(cards := list(range(PARTS)))
    return cards[1]


def compared_twice(_):
    draw = np.random.uniform(2, 4)
    return (0 if draw < 2.5 else 1) if draw <= 3 else (3 if draw > 3.5 else 2)


def swallowing(env):
    try:
        return redrawn(env)
    except:  # noqa: E722
        return 0


# Each gives 0, 1, 2 or 3 with equal chances.
DRAWS = {
    "np.random.randint": lambda _: np.random.randint(PARTS),
    "np.random.choice": lambda _: np.random.choice(PARTS, p=[0.25] * 4),
    "an array of draws": lambda _: int((np.random.rand(2) < 0.5) @ [1, 2]),
    "cumulative": lambda env: np.argmax(np.cumsum([0.25] * 4) > env.np_random.random()),
    "searchsorted": lambda env: np.searchsorted([0.25, 0.5, 0.75], env.np_random.random()),
    "bisect": lambda _: bisect.bisect([0.25, 0.5, 0.75], random.random()),
    "int": lambda _: int(imported_random() * PARTS),
    "floor": lambda _: math.floor(random.uniform(-2, 2)) + 2,
    "round": lambda env: int(np.round(env.np_random.uniform(-0.5, 3.5))),
    "normal": lambda env: sum(z < edge for z in [env.rng.normal()] for edge in stats.norm.ppf([0.25, 0.5, 0.75])),
    "choices": lambda _: random.choices("abcd", weights=[2] * 4)[0].encode()[0] - 97,
    "sample": lambda _: random.sample(range(PARTS), 2)[1],
    "permutation": lambda env: env.legacy.permutation(PARTS)[0],
    "binomial": lambda env: 2 * env.rng.binomial(1, 0.5) + env.own.getrandbits(1),
    "geometric": lambda env: 2 * (env.rng.geometric(0.5) > 1) + env.own.randrange(2),
    "poisson": lambda env: 2 * (env.rng.poisson(math.log(2)) > 0) + env.own.randrange(2),
    "multinomial": lambda env: env.rng.multinomial(1, [0.25] * 4).argmax(),
    "space": lambda env: env.die.sample(),
    "new space": lambda _: spaces.MultiDiscrete([2, 2]).sample() @ [1, 2],
    "box": lambda _: spaces.Box(0, 1, (2,), int).sample() @ [1, 2],
    "seeded by a draw": lambda env: np.random.default_rng(int(env.np_random.integers(2**32))).integers(PARTS),
    "global generator": lambda _: GLOBAL_GENERATOR.integers(PARTS),
    "new generator": lambda _: np.random.default_rng().integers(2) * 2 + random.Random().randrange(2),
    "rebuilt generator": lambda env: env.rebuilt.randint(PARTS),
    "bound method": lambda env: env.roll(PARTS),
    "scipy": lambda _: stats.randint.rvs(0, PARTS),
    "frozen scipy": lambda env: 2 * env.coin.rvs() + env.coin.rvs(),
    **{each.__name__: each for each in (redrawn, redrawn_counting, redrawn_in_a_for, redrawn_by_recursion)},
    **{each.__name__: each for each in (shuffled, compared_twice, swallowing)},
}
UNSEEN_DRAWS = {
    "urandom": lambda _: os.urandom(1)[0] % PARTS,
    "secrets": lambda _: secrets.randbelow(PARTS),
    "time": lambda _: time.time_ns() // 1000 % PARTS,
    "date": lambda _: datetime.now().microsecond % PARTS,
    "raw bits": lambda env: env.rng.bit_generator.random_raw() % PARTS,
    "hidden global": lambda _: np.random.mtrand._rand.randint(PARTS),
    "a generator in a tuple": lambda env: env.in_tuple[0].integers(PARTS),
}


@dataclasses.dataclass(slots=True)
class Slotted:
    place: int = 0


class Helper:
    def __init__(self, env=None, place=0):
        self.env, self.place, self.moves = env, place, 0


def set_global(_, place):
    global CURRENT
    CURRENT = place


def set_cell(env, place):
    env.board[:] = 0
    env.rows[place // 2][place % 2] = 1  # through a view


def move_helper(env, place):
    env.helper.place = place
    env.helper.moves += 1


def set_heap(env, place):
    heapq.heapreplace(env.items, place)


def closure():
    place = 0

    def put(_, new):
        nonlocal place
        place = new

    return put, lambda _: place


def attribute(encode, decode):
    return lambda env, place: setattr(env, "value", encode(place)), lambda env: decode(env.value)


# How to put the state, and how to get it.
STORES = {
    "int": attribute(int, int),
    "text": attribute("room {}".format, lambda text: int(text[-1])),
    "float": attribute(lambda place: place / 10, lambda value: round(value * 10)),
    "None": attribute(lambda place: place or None, lambda value: 0 if value is None else value),
    "types": attribute(
        lambda place: [5, "5", (5,), [5]][place], lambda value: [int, str, tuple, list].index(type(value))
    ),
    "isinstance": attribute(
        lambda p: [5, "5", 5.5, None][p],
        lambda v: next((i for i, t in enumerate((int, str, float)) if isinstance(v, t)), 3),
    ),
    "flags": attribute(lambda place: {"a": place > 1, "b": place % 2 == 1}, lambda d: 2 * (d["a"] is True) + d["b"]),
    "items tested with is": attribute(
        lambda p: [None if p % 2 else 1, p > 1], lambda v: (v[0] is None) + 2 * (v[1] is True)
    ),
    "keys": attribute(lambda place: {place: 1}, lambda d: next(p for p in range(N) if d.get(p) is not None)),
    "comparisons tested with is": attribute(int, lambda value: sum((value > p) is True for p in range(N))),
    "enum": attribute(Place, lambda value: value.value),
    "named tuple": attribute(lambda place: Pair(*divmod(place, 2)), lambda pair: 2 * pair.high + pair.low),
    "set": attribute(lambda place: set(range(place)), len),
    "list": attribute(lambda place: [1] * place, sum),
    "deque": attribute(lambda place: collections.deque([0, place], 2), lambda items: items[-1]),
    "array": attribute(lambda place: np.eye(N)[place], np.argmax),
    "new object": attribute(lambda place: Helper(None, place), lambda helper: helper.place),
    "new slots": attribute(Slotted, lambda helper: copy.copy(helper).place),
    "constant": (lambda env, place: setattr(env, "value", env.rooms[place]), lambda env: env.rooms.index(env.value)),
    "helper": (move_helper, lambda env: env.helper.env.helper.place),
    "slots": (lambda env, place: setattr(env.slotted, "place", place), lambda env: env.slotted.place),
    "namespace": (lambda env, place: setattr(env.space, "place", place), lambda env: env.space.place),
    "view": (set_cell, lambda env: env.board.argmax()),
    "alias": (lambda env, place: env.items.__setitem__(0, place), lambda env: env.same_items[0]),
    "heap": (set_heap, lambda env: env.items[0]),
    "global": (set_global, lambda _: CURRENT),
    "global dict": (lambda _, place: BOX.update(place=place), lambda _: BOX["place"]),
    "class": (lambda env, place: setattr(type(env), "shared", place), lambda env: env.shared),
    "closure": closure(),
}


def high_score(env, reward):
    env.score += reward
    if env.score > env.best:
        env.best = env.score
    env.worst = min(env.worst, env.score)
    return {"best": float(env.best)}


def history(env, reward):
    env.log.append({"reward": reward, "when": time.time()})
    env.visits[env.get(env)] += 1
    return {"length": len(env.log), "log": list(env.log), "mean": np.mean(env.visits)}


def chatter(env, reward):
    env.total_steps += 1
    env.score += reward
    if env.total_steps % 1000 == 0:
        print(f"{env.total_steps} steps, score {env.score:.2f}")
        logging.warning("score %s", env.score)
    return {"share": env.total_steps / 1000}


LOGS = {"none": lambda *_: {}, "high score": high_score, "history": history, "chatter": chatter}
ENDINGS = "wrapper", "inner wrapper", "truncated", "terminated", "late", "penalty", "countdown", "by length", "float"
NOISES = {"none": lambda: 0, "normal": lambda: np.random.normal(0, 2), "uniform": lambda: random.uniform(-1, 1)}


class Styled(gym.Env):
    action_space, observation_space, shared = spaces.Discrete(2), spaces.Discrete(N), 0

    def __init__(self, successors, rewards, draw, store, log, ending, noise):
        self.successors, self.rewards, self.ending = successors, rewards, ending
        self.draw, (self.put, self.get), self.keep_log, self.noise = draw, store, log, noise
        self.rng, self.legacy, self.own = np.random.default_rng(1), np.random.RandomState(2), random.Random(3)
        self.die, self.roll, self.coin = spaces.Discrete(PARTS), self.rng.integers, stats.bernoulli(0.5)
        self.in_tuple = (np.random.default_rng(4),)
        self.helper, self.slotted, self.space = Helper(self), Slotted(), types.SimpleNamespace(place=0)
        self.board, self.items, self.rooms = np.zeros((2, 2)), [0], [[place] for place in range(N)]
        self.same_items, self.best, self.worst, self.total_steps, self.visits = self.items, -9, 9, 0, np.zeros(N)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.rebuilt, self.rows = np.random.RandomState(seed), list(self.board)
        self.score, self.log, self.steps, self.fuel, self.actions, self.clock = 0, [], 0, 2 * LIMIT, [], 0.0
        self.put(self, int(self.draw(self)) % 2)
        return self.get(self), {}

    def step(self, action):
        if self.ending == "late" and self.steps >= LIMIT:
            return self.get(self), 0, False, True, {}
        place = self.get(self)
        self.put(self, after := int(self.successors[place, action, int(self.draw(self))]))
        reward, terminated = float(self.rewards[place, action, after] + self.noise()), after == N - 1
        self.steps, self.fuel, self.clock = self.steps + 1, self.fuel - 2, self.clock + 0.5
        self.actions.append(action)
        if self.ending == "terminated" and self.steps == LIMIT:
            terminated = True
        truncated = {
            "truncated": lambda: self.steps >= LIMIT,
            "penalty": lambda: self.steps > LIMIT - 1,
            "countdown": lambda: not self.fuel,
            "by length": lambda: len(self.actions) == LIMIT,
            "float": lambda: self.clock >= LIMIT / 2,
        }.get(self.ending, bool)()
        reward -= 3 if self.ending == "penalty" and truncated else 0
        return self.get(self), reward, terminated, truncated, self.keep_log(self, reward)


def styled(seed, draw, store):
    """An env, and the arguments of `optimum` that describe it."""
    generator = np.random.default_rng(seed)
    successors, rewards = generator.integers(N, size=(N, 2, PARTS)), generator.integers(-5, 6, (N, 2, N))
    log, ending, noise = (list(each)[generator.integers(len(each))] for each in (LOGS, ENDINGS, NOISES))
    env = Styled(successors, rewards, draw, store, LOGS[log], ending, NOISES[noise])
    env = gym.wrappers.TimeLimit(env, LIMIT) if "wrapper" in ending else env
    env = gym.wrappers.TransformReward(env, lambda reward: reward) if ending == "inner wrapper" else env

    def rules(place, action, step):
        cost = 3 * (ending == "penalty" and step == LIMIT - 1)
        afters = successors[place, action].tolist()
        return [(1 / PARTS, None if s == N - 1 else s, rewards[place, action, s] - cost) for s in afters]

    return env, ([0, 1], 2, rules, LIMIT)


def check(seed, draw, store, optimum, best_return):
    env, answer = styled(seed, DRAWS[draw], STORES[store])
    outside = CURRENT, dict(BOX), Styled.shared, GLOBAL_GENERATOR.bit_generator.state, STORES["closure"][1](None)
    table = tabulate(env)
    assert best_return(table) == pytest.approx(optimum(*answer), abs=1e-10)
    assert not table.unwrapped.hides_state
    assert table.unwrapped.time_limit in {"terminated": [None], "late": [LIMIT + 1]}.get(
        env.unwrapped.ending, [LIMIT, None]
    )
    assert outside == (CURRENT, BOX, Styled.shared, GLOBAL_GENERATOR.bit_generator.state, STORES["closure"][1](None))


@pytest.mark.parametrize(("seed", "styles"), list(enumerate(zip(DRAWS, itertools.cycle(STORES)))), ids=str)
def test_each_way_of_drawing_and_of_keeping_state_is_exact(seed, styles, optimum, best_return):
    check(seed, *styles, optimum, best_return)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 200))
def test_random_mixes_of_styles_are_exact(seed, optimum, best_return):
    choose = random.Random(seed).choice
    check(seed, choose(list(DRAWS)), choose(list(STORES)), optimum, best_return)


@pytest.mark.parametrize("draw", UNSEEN_DRAWS)
@pytest.mark.parametrize("chance", [1, 1e-6])
def test_a_draw_that_cannot_be_seen_is_refused_however_rarely_it_is_made(draw, chance):
    unseen = UNSEEN_DRAWS[draw]
    env, _ = styled(0, lambda env: unseen(env) if random.random() < chance else 0, STORES["int"])
    with pytest.raises(TabulationError, match="cannot be seen|time of day"):
        tabulate(env)
