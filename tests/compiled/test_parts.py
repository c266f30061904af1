"""Parts, kernels and the random streams."""

import copy
import gc
import pickle
import weakref
from typing import Final

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from rl_envs.compiled import Array, Kernel, Part, Scratch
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
