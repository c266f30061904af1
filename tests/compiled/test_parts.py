"""Parts, kernels and the random streams."""

import copy
import gc
import pickle
import threading
import time
import weakref
from typing import Final

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from rl_envs.compiled import Array, Kernel, Part, Scratch
from rl_envs.compiled.primitives import seconds_now
from rl_envs.compiled.random import PCG64, Random, normal_quantile
from rl_envs.dynamics import TableDynamics


class Sampler(Part):
    stream: Part
    out: Array
    scale: Final[int]
    calls: int = 0

    def fill(self, shift: float) -> int:
        for i in range(len(self.out)):
            self.out[i] = self.scale * self.stream.random() + shift
        self.calls += 1
        return self.calls


def test_pcg64_continues_numpys_stream():
    generator, stream = np.random.default_rng(7), PCG64()
    stream.copy_from(generator)
    sampler = Sampler(stream=stream, out=np.zeros(1000), scale=1)
    assert Kernel(sampler, "fill").call(0.0) == sampler.calls == 1
    assert (sampler.out == np.random.default_rng(7).random(1001)[:-1]).all()
    stream.copy_to(generator)
    assert generator.random() == np.random.default_rng(7).random(1001)[-1]


def test_the_agents_streams_are_uniform_and_unrelated():
    draws = []
    for seed, purpose in (0, "agent"), (1, "agent"), (0, "predict"):
        sampler = Sampler(stream=Random().seed(seed, purpose), out=np.zeros(200_000), scale=1)
        Kernel(sampler, "fill").call(0.0)
        assert stats.kstest(sampler.out, "uniform").pvalue > 1e-4
        draws += [sampler.out[1:], sampler.out[:-1]]
    assert abs(np.corrcoef(draws) - np.eye(6)).max() < 5 / np.sqrt(200_000)


def test_normal_quantile():
    points = np.concatenate([np.linspace(0.001, 0.999, 999), 10.0 ** -np.arange(4, 11)])
    assert [normal_quantile(u) for u in points] == pytest.approx(stats.norm.ppf(points), rel=1e-7, abs=1e-12)
    assert -8.5 < normal_quantile(0.0) < -8 < 8 < normal_quantile(1 - 2.0**-53) < 8.5


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda kernel: pickle.loads(pickle.dumps(kernel))])
def test_a_copied_kernel_works_on_the_copy(clone):
    kernel = Kernel(Sampler(stream=Random(), out=np.zeros(3), scale=1), "fill")
    other = clone(kernel)
    other.call(5.0)
    assert (other.part.out >= 5).all()
    assert (kernel.part.calls, kernel.part.out.sum()) == (0, 0)


def test_a_field_can_be_pointed_elsewhere_but_keeps_its_type():
    sampler = Sampler(stream=Random(), out=np.zeros(3), scale=1)
    kernel = Kernel(sampler, "fill")
    sampler.out = np.zeros(9)
    kernel.call(1.0)
    assert sampler.out.all()
    for name, value in ("out", np.zeros(3, np.float32)), ("out", np.zeros(6)[::2]), ("stream", PCG64()), ("scale", 2):
        with pytest.raises((TypeError, AttributeError)):
            setattr(sampler, name, value)


def test_a_call_keeps_its_part_alive():
    sampler = Sampler(stream=Random(), out=np.zeros(3), scale=1)
    call, alive = Kernel(sampler, "fill").call, weakref.ref(sampler)
    del sampler
    gc.collect()
    assert alive() is not None
    assert call(0.0) == 1


class Reader(Part, trusted=True):
    values: Array
    total: Scratch[int] = 0

    def read(self, i: int) -> int:
        return self.values[i]


class UsersReader(Reader):
    def read(self, i: int) -> int:
        return self.values[i]


def test_with_checks_on_a_negative_index_is_an_error_only_in_trusted_code(bounds_checked):
    trusted, users = (Kernel(cls(values=np.arange(3)), "read").call for cls in (Reader, UsersReader))
    assert (trusted(2), users(-1)) == (2, 2)
    for read, index in (trusted, -1), (trusted, 3), (users, 3):
        with pytest.raises(IndexError):
            read(index)


def test_trust_is_not_inherited_and_fields_are_saved_unless_marked():
    class Later(Reader):
        count: "int"
        spare: "Scratch[float]"

    assert (Reader.trusted, Later.trusted, Later.saved_fields) == (True, False, {"values", "count"})


def test_a_built_in_table_checks_its_indices_when_a_user_steps_it():
    class Caller(Part):
        dynamics: TableDynamics
        random: Random

        def step(self, action: int) -> int:
            return int(self.dynamics.step(action, self.random)[0])

    cliff = TableDynamics(gym.make("rl_envs/Cliff-v0").unwrapped.mdp)
    step = Kernel(Caller(dynamics=cliff, random=Random()), "step").call
    assert step(0) == -1
    with pytest.raises(IndexError):
        step(10**9)


def test_a_call_refuses_wrong_arguments_and_being_copied():
    sampler = Sampler(stream=Random(), out=np.zeros(1), scale=1)
    call = Kernel(sampler, "fill").call
    for arguments in (), (1.0, 2.0), ("1",), (None,):
        with pytest.raises(TypeError):
            call(*arguments)
    for clone in copy.deepcopy, pickle.dumps:
        with pytest.raises((TypeError, pickle.PicklingError)):
            clone(call)
    assert sampler.calls == 0 and call(np.float32(2)) == 1 and 2 <= sampler.out[0] < 3


class Timer(Part):
    """Waits for another thread to set the flag, or until the time is up."""

    flag: Array

    def wait(self, seconds: float) -> int:
        deadline = seconds_now() + seconds
        while not self.flag[0] and seconds_now() < deadline:
            pass
        return self.flag[0]


def test_other_threads_run_during_a_long_call_and_compiled_code_can_tell_the_time():
    timer = Timer(flag=np.zeros(1, np.int64))
    wait, start = Kernel(timer, "wait", long_running=True).call, time.monotonic()
    assert wait(0.05) == 0 and time.monotonic() - start > 0.03
    threading.Timer(0.05, timer.flag.fill, [7]).start()
    assert wait(60) == 7


@pytest.mark.parametrize("chance", [0.0, 1e-3, 0.1, 0.5, 1.0])
def test_an_event_happens_when_a_uniform_draw_is_below_its_chance(chance):
    first, second = (Random().seed(3, "agent") for _ in range(2))
    with np.errstate(over="ignore"):
        assert [first.happens(chance) for _ in range(5000)] == [second.random() < chance for _ in range(5000)]
