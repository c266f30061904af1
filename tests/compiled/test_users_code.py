"""A user's code is cached on disk, under a key that changes with all that goes into it."""

import os
import subprocess
import sys
import types

import pytest

from rl_envs.compiled import Kernel, cache
from rl_envs.compiled.users_code import Description

SOURCE = """
import collections, enum, math, types
import numpy as np
from rl_envs.compiled import Array, Part

SCALE, PAIR, TABLE = 2, (1, np.arange(2000)), np.array([1.0, 2.0])
Point = collections.namedtuple("Point", "x y")
settings = types.ModuleType("settings")
settings.inner = types.ModuleType("inner")
settings.inner.bonus = 100

class Move(enum.IntEnum):
    LEFT = 3

def adder(amount):
    return lambda x: x + amount

first, second = adder(10), adder(20)

def helper(x, factor=5):
    return factor * x

class Base(Part):
    def base(self):
        return 7

class Counter(Base):
    count: int = 1

    def run(self) -> int:
        total = SCALE * self.count + PAIR[1][1000] + TABLE[-1] + Point(1, 2).x + settings.inner.bonus + Move.LEFT.value
        return int(total + first(1) + 2 * second(1) + helper(1) + self.base() + 10 * math.cos(0.0))

    def draw(self):
        return COLOURS

COLOURS = {"sky": "blue"}
"""
ANSWER = 2 + 1000 + 2 + 1 + 100 + 3 + 11 + 42 + 5 + 7 + 10
EDITS = [
    ("= 2, (1,", "= 3, (1,"),
    ("= 2, (1,", "= 2.0, (1,"),
    ("np.arange(2000)", "np.arange(2000) + (np.arange(2000) == 1000)"),
    ("[1.0, 2.0]", "[1.0, 4.0]"),
    ("[1.0, 2.0]", "[1.0, 2.0], np.float32"),
    ('"x y"', '"y x"'),
    ("bonus = 100", "bonus = 200"),
    ("LEFT = 3", "LEFT = 4"),
    ("adder(10), adder(20)", "adder(20), adder(10)"),
    ("factor=5", "factor=6"),
    ("factor * x", "factor + x"),
    ("return 7", "return 8"),
    ("math.cos", "math.sin"),
    ("enum, math,", "enum, cmath as math,"),
    ("count: int", "count: float"),
]


def counter(source):
    module = types.ModuleType("lesson")
    exec(source, vars(module))
    return module.Counter()


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return lambda: len(list(cache.folder().glob("*")))


def test_each_edit_changes_the_key_and_comments_do_not():
    sources = [SOURCE, *(SOURCE.replace(old, new) for old, new in EDITS)]
    texts = [Description(counter(source).layout()).text for source in sources]
    assert len(set(texts)) == len(EDITS) + 1
    assert Description(counter("# A lesson\n" + SOURCE).layout()).text == texts[0]


def test_the_built_in_base_class_is_part_of_the_key():
    from rl_agents.rules.exploration import Exploration
    from rl_envs.compiled.part import Layout

    bases = [cls for cls in Exploration.__subclasses__() if cls.trusted]
    assert len({Description(Layout(type("Mine", (base,), {}), ())).text for base in bases}) == len(bases) > 1


def test_a_function_reloaded_in_place_is_compiled_again(entries):
    part = counter(SOURCE)
    assert Kernel(part, "run").call() == part.run() == ANSWER
    helper = type(part).run.__globals__["helper"]
    helper.__code__, helper.__defaults__ = (lambda x, factor: factor * x + 1).__code__, (50,)
    assert (Kernel(part, "run").call(), entries()) == (ANSWER + 46, 2)


@pytest.mark.parametrize(
    "extra",
    [
        "import numba\nhelper = numba.njit(helper)",
        "TABLE = np.full(1_000_000, 2.0)",  # Numba compiles in the address of a large array
        "import numba.extending\nhelper = math.fsum\nnumba.extending.overload(helper)(lambda x: lambda x: 5)",
    ],
)
def test_what_might_go_stale_is_not_kept(entries, extra):
    assert (Kernel(counter(SOURCE + extra), "run").call(), entries()) == (ANSWER, 0)


RULE = """
import sys, numpy as np, rl_agents as rl
class Rule(rl.ValueRule):
    def update(self, step):
        best = 0.0 if step.terminated else {best}
        self.q.nudge(step.state, step.action, step.reward + self.gamma * best - self.q.value(step.state, step.action))
class Mine(rl.ValueAgent):
    rule = Rule
mine, ours = (agent("TabularPolicy", "rl_envs/Cliff-v0", seed=0) for agent in (Mine, rl.QLearning))
mine.learn(2000)
print("numba" in sys.modules, mine.compiled and np.array_equal(mine.q_table, ours.learn(2000).q_table))
"""


@pytest.mark.slow
@pytest.mark.parametrize("allocates", [False, True])
def test_a_second_process_compiles_nothing(tmp_path, allocates):
    best = "np.sort(self.q.values(step.next_state))[-1]" if allocates else "self.value(step.next_state)"

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", RULE.format(best=best)]
        said = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.split()
        return said, {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    (cold, written), (warm, kept) = run(), run()
    assert (cold, warm, kept) == (["True", "True"], [str(allocates), "True"], written)
