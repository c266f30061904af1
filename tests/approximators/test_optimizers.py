"""The optimisers against torch's."""

import numpy as np
import pytest

from rl_agents.approximators import optimizers
from rl_agents.approximators.vectors import SparseVector, Vector
from rl_agents.schedules.kinds import Clock, Constant
from rl_envs.compiled import Kernel

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("max_norm", [np.inf, 0.5])
@pytest.mark.parametrize(
    ("vector", "dtype", "tolerance"), [(Vector, np.float32, 2e-6), (SparseVector, np.float64, 1e-12)]
)
@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        ("SGD", {}, {}),
        ("RMSprop", {}, {}),
        ("RMSprop", dict(alpha=0.9, eps=1e-2), dict(alpha=0.9, eps=1e-2)),
        ("Adam", {}, {}),
        ("Adam", dict(beta1=0.5, beta2=0.8, eps=1e-2), dict(betas=(0.5, 0.8), eps=1e-2)),
    ],
)
def test_steps(name, ours, theirs, vector, dtype, tolerance, max_norm):
    random = np.random.default_rng(0)
    weights = random.normal(size=37).astype(dtype)
    parameter = torch.tensor(weights, requires_grad=True)
    reference = getattr(torch.optim, name)([parameter], lr=0.01, maximize=True, **theirs)
    rate = Constant(0.01)
    rate.clock = Clock()
    fields = dict(gradient=vector(37, dtype), rate=rate, max_norm=max_norm, **ours)
    optimizer = getattr(optimizers, name)(weights=weights, **fields)
    step = Kernel(optimizer, "step").call
    for size in 10.0 ** random.uniform(-3, 1, 30):
        gradient = (size * random.normal(size=37) * (np.arange(37) != 5)).astype(dtype)
        for i in random.permutation(37):
            optimizer.gradient.add(i, gradient[i])
        parameter.grad = torch.tensor(gradient)
        torch.nn.utils.clip_grad_norm_([parameter], max_norm)
        step(), reference.step()
    np.testing.assert_allclose(weights, parameter.detach(), rtol=0, atol=tolerance)


@pytest.mark.parametrize("max_norm", [np.inf, 1e9])  # with a limit, traces go through the gradient
@pytest.mark.parametrize("vector", [Vector, SparseVector])
def test_a_bounded_step_is_the_gradient_over_its_fading_peak(vector, max_norm):
    random, rate = np.random.default_rng(0), Constant(0.01)
    rate.clock, (weights, expected, peaks) = Clock(), np.zeros((3, 5))
    optimizer = optimizers.Bounded(weights, gradient=vector(5, float), rate=rate, beta=0.9, max_norm=max_norm)
    for error in random.normal(size=30) * 10.0 ** random.uniform(-3, 3, 30):
        traces, before = vector(5, float), weights.copy()
        for i in random.permutation(5):
            traces.add(i, random.normal())
        optimizer.follow(traces, error)
        peaks = np.maximum(0.9 * peaks, abs(error * traces.dense()))
        expected += 0.01 * error * traces.dense() / (peaks + 1e-8)
        assert abs(weights - before).max() <= 0.01 + 1e-15
    np.testing.assert_allclose(weights, expected, rtol=1e-10)
