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
