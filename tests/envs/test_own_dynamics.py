"""A user's own `Dynamics`: as an env, in the fused loop and as a vector env, and with each kind of mistake."""

import copy
import math
import random as python_random
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import TimeLimit

import rl_agents as rl
from rl_envs import Dynamics, DynamicsEnv
from rl_envs.compiled import CompileError, Kernel, Part
from rl_envs.compiled.random import PCG64
from rl_envs.twins import twin_of
from rl_envs.vector import DynamicsVectorEnv

FRICTION = 0.1


def drag(speed):
    return FRICTION * speed**2 * math.copysign(1, speed)


class Puck(Dynamics):
    x: float
    speed: float
    pushes: int
    gusts: np.ndarray = np.array([0.0, 0.1, -0.1])

    def reset(self, random):
        self.x, self.speed, self.pushes = random.uniform(-1, 1), 0.0, 0

    def step(self, action, random):
        self.speed += 0.3 * action[0] - drag(self.speed) + self.gusts[random.integers(3)] + random.normal(0, 0.01)
        self.x += 0.1 * self.speed
        self.pushes += action[1] > 0
        return -(self.x**2), abs(self.x) > 2

    def observe(self):
        return self.x, self.speed, self.pushes


class PuckEnv(DynamicsEnv):
    def __init__(self, dtype=np.float32, render_mode=None):
        super().__init__(Puck(), spaces.Box(-99, 99, (3,)), spaces.Box(-0.7, 0.7, (2,), dtype), render_mode)


class Walk(Dynamics):
    cell: int

    def reset(self, random):
        self.cell = random.integers(1, 4)

    def step(self, action, random):
        self.cell += 2 * action - 1 if random.random() < 0.8 else 0
        return int(self.cell == 5), self.cell in (0, 5)

    def observe(self):
        return self.cell


class FoldedWalk(Walk):
    def observe(self):
        return np.array([self.cell // 3, self.cell % 3])


def walk(kind=Walk):
    return DynamicsEnv(
        kind(), spaces.MultiDiscrete([2, 3]) if kind is FoldedWalk else spaces.Discrete(6), spaces.Discrete(2)
    )


def run(make, fuse, learned):
    env = TimeLimit(make(), 30)
    if env.action_space.shape:
        model = rl.REINFORCE("LinearPolicy", env, seed=1, fuse=fuse)
    else:
        model = rl.QLearning("TabularPolicy", env, seed=1, fuse=fuse)
    model.learn(700).learn(301, reset_num_timesteps=False)
    assert model.compiled == fuse
    return learned(model), env.unwrapped.text(), env.np_random.bit_generator.state


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("make", [PuckEnv, walk, lambda: walk(FoldedWalk)])
def test_it_is_a_gymnasium_env_that_the_fused_loop_follows(make, learned, interpreted):
    check_env(make())
    assert run(make, True, learned) == run(make, False, learned)


@pytest.mark.slow
@pytest.mark.parametrize("make", [PuckEnv, lambda: PuckEnv(np.float64), walk, lambda: walk(FoldedWalk)])
def test_the_compiled_loop_gives_the_same_to_the_last_bit(make, learned):
    assert run(make, True, learned) == run(make, False, learned)


def assert_steps_as_sync(ours, theirs, steps):
    np.testing.assert_equal(ours.reset(seed=4), theirs.reset(seed=4))
    ours.action_space.seed(0)
    for _ in range(steps):
        actions = ours.action_space.sample() * (2 if ours.single_action_space.shape else 1)
        np.testing.assert_equal(ours.step(actions), theirs.step(actions))
    assert ours.call("text") == theirs.call("text")


def test_the_vector_env_gives_what_gymnasiums_does():
    spec = gym.envs.registration.EnvSpec("Puck-v0", PuckEnv, max_episode_steps=25, vector_entry_point=PuckEnv.vector)
    ours = gym.make_vec(spec, 8)
    assert isinstance(ours, DynamicsVectorEnv)
    assert_steps_as_sync(ours, gym.make_vec(spec, 8, "sync"), 700)
    with pytest.raises(ValueError, match="shape"):
        ours.step(np.zeros(8))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("kind", [Walk, FoldedWalk])
def test_vector_envs_of_finite_spaces(kind, mode, interpreted):
    theirs = gym.vector.SyncVectorEnv([lambda: walk(kind)] * 3, autoreset_mode=mode)
    ours = DynamicsVectorEnv(walk(kind), 3, autoreset_mode=mode)
    for envs in ours, theirs:
        envs.reset(seed=2)
    for actions in np.random.default_rng(0).integers(2, size=(50, 3)):
        np.testing.assert_equal(ours.step(actions)[:4], theirs.step(actions)[:4])


class Board(Dynamics):
    cells: np.ndarray = np.zeros((1, 1))

    def reset(self, random):
        self.cells[:] = 2

    def step(self, action, random):
        self.cells += (action + 1) ** 0.5 + action**2
        return np.sum(self.cells**2), False

    def observe(self):
        return self.cells / 2


class Number(Board):
    def observe(self):
        return self.cells[0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Board, Number])
def test_arrays_and_single_numbers_compile(kind):
    def make():
        return DynamicsEnv(kind(), spaces.Box(0, np.inf, (1, 1)), spaces.Discrete(9))

    assert_steps_as_sync(DynamicsVectorEnv(make(), 2), gym.vector.SyncVectorEnv([make] * 2), 20)


class Draws(Part):
    stream: PCG64
    out: np.ndarray

    def fill(self) -> None:
        draw_into(self.out, self.stream)


def draw_into(out, random):
    for row in out:
        row[0], row[1], row[2] = random.integers(13), random.normal(1.0, 2.0), random.uniform(-3, 0.5)
        row[3], row[4], row[5] = random.integers(-5, 3 * 2**30), random.integers(1), random.integers(3 * 2**61) % 1000
        row[6], row[7] = random.integers(2**32), random.standard_normal()


def test_compiled_draws_are_numpys():
    generator, after = np.random.default_rng(5), np.random.default_rng(5)
    draws, expected = Draws(stream=PCG64(), out=np.zeros((20_001, 8))), np.zeros((20_001, 8))
    draws.stream.copy_from(generator)
    Kernel(draws, "fill").call()
    draw_into(expected, generator)
    np.testing.assert_array_equal(draws.out, expected)
    assert (expected[:, 7] > 3.66).any() and (expected[:, 7] < -3.66).any()  # the tails are drawn in another way
    draws.stream.copy_to(after)
    assert after.bit_generator.state == generator.bit_generator.state


class Faulty(Walk):
    """Goes wrong only after so many steps that no trial meets the fault."""

    fault: int
    steps: int
    visits: np.ndarray = np.zeros(6)

    def step(self, action, random):
        self.steps += 1
        fault = self.fault * (self.steps > 1000)
        self.visits[6 if fault == 1 else -1] += 1 / (fault - 2)
        self.cell = 6 if fault == 3 else -1 if fault == 4 else 2
        return math.nan if fault == 5 else random.integers(0 if fault == 6 else 2), False


@pytest.mark.parametrize("fuse", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (1, IndexError, "out of bounds"),
        (2, ZeroDivisionError, "by zero"),
        (3, ValueError, "observe returned .* outside"),
        (4, ValueError, "observe returned .* outside"),
        (5, ValueError, "finite reward"),
        (6, ValueError, "high"),
    ],
)
def test_a_rare_fault_is_an_error_in_both_loops(fault, error, words, fuse):
    model = rl.QLearning("TabularPolicy", walk(lambda: Faulty(fault=fault)), fuse=fuse).learn(10)
    assert model.compiled == fuse
    with pytest.raises(error, match=words):
        model.learn(2000)


class Undeclared(Walk):
    def reset(self, random):
        self.cell = self.start = 2


class Choosing(Walk):
    def reset(self, random):
        self.cell = random.choice([1, 2])


class Several(Walk):
    def reset(self, random):
        self.cell = random.integers(1, 3, size=2)[0]


class NumpysGlobal(Walk):
    def reset(self, random):
        self.cell = np.random.randint(1, 3)


class PythonsGlobal(Walk):
    def reset(self, random):
        self.cell = python_random.randint(1, 3)


class Halving(Walk):
    def step(self, action, random):
        self.cell += 1
        return 2**-action, self.cell == 5


def patched():
    dynamics = Walk()
    dynamics.observe = lambda: 1
    return dynamics


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "words"),
    [
        (Undeclared, "start(.|\n)*Declare every attribute"),
        (Choosing, "choice"),
        (Halving, "negative power"),
        (Several, "'size'\n.*line"),
        (NumpysGlobal, "global generator"),
        (PythonsGlobal, "global generator"),
        (patched, "observe has been replaced"),
    ],
)
def test_what_cannot_be_compiled_is_stepped_with_a_warning(kind, words):
    with pytest.warns(UserWarning, match=words):
        model = rl.QLearning("TabularPolicy", walk(kind), seed=0).learn(500)
    assert not model.compiled and model.history.returns.max() >= 1
    with pytest.raises(CompileError, match=words):
        DynamicsVectorEnv(walk(kind), 2)


def test_a_change_to_what_a_helper_reads_calls_for_new_code(monkeypatch, interpreted):
    env = PuckEnv()
    before = twin_of(env).source
    assert twin_of(env).source == before
    monkeypatch.setitem(drag.__globals__, "FRICTION", 0.5)
    assert twin_of(env).source != before


@pytest.mark.parametrize(
    ("methods", "words"),
    [
        ({"step": lambda self, action, random: 1.0}, "must return a finite reward and then True or False"),
        ({"step": lambda self, action, random: (True, -1.0)}, "must return a finite reward"),
        ({"step": lambda self, action, random: (0, 0.0, False, False, {})}, "must return a finite reward"),
        ({"observe": lambda self: 1.5}, r"observe returned 1.5, which is outside Discrete\(6\)"),
        ({"reset": lambda self, random: setattr(self, "cell", 0.5)}, "declare it as `cell: float`"),
        ({"step": Dynamics.step}, "needs a method step"),
        ({"__annotations__": {"layout": np.ndarray}}, "cannot have a field called 'layout'"),
        ({"__annotations__": {"board": np.ndarray}}, "board was never set"),
        ({"__annotations__": {"moves": list}, "moves": [1, 2]}, "numbers, arrays.* not list"),
    ],
)
def test_mistakes_are_named(methods, words):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=words):
        env = walk(type("Mistaken", (Walk,), methods))
        env.reset(seed=0)
        env.step(0)


def test_spaces_and_actions_are_checked():
    two = spaces.Discrete(2)
    for arguments in [
        (Walk, two, two),
        (Walk(), 6, two),
        (Walk(), two, spaces.MultiBinary(2)),
        (Walk(), spaces.Discrete(6, start=1), two),
    ]:
        with pytest.raises((TypeError, ValueError), match="must be|count from 0"):
            DynamicsEnv(*arguments)
    (env := PuckEnv()).reset(seed=0)
    for action in 0.5, [0.0], [0.0, math.nan], ["a", "b"]:
        with pytest.raises(ValueError, match="is outside Box"):
            env.step(action)


def test_envs_and_their_copies_share_nothing():
    env = PuckEnv()
    env.reset(seed=0)
    others = [PuckEnv(), copy.deepcopy(env)]
    env.dynamics.gusts[0] = env.dynamics.x = 7
    assert [(other.dynamics.gusts[0], other.dynamics.x == 7) for other in others] == [(0, False)] * 2


@pytest.mark.slow
def test_a_small_one_can_be_solved():
    env = TimeLimit(walk(), 2)  # only a start in cell 3 can win, by moving twice
    assert rl.diagnose(env).optimal_return == pytest.approx(0.8**2 / 3)


class Tiring(Walk):
    episodes: int

    def step(self, action, random):
        self.episodes += 1
        return -self.episodes, True


def test_runs_do_not_share_what_outlasts_an_episode(interpreted):
    results = rl.replicate(partial(rl.QLearning, "TabularPolicy"), walk(Tiring), n_runs=3, total_episodes=4)
    assert results.returns.tolist() == [[-1, -2, -3, -4]] * 3
