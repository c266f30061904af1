"""Networks compiled for this processor's vectors, and for the narrower ones that it can also run."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rl_agents
from rl_envs.compiled import Kernel, Part
from rl_envs.compiled.kernel import processor
from rl_envs.compiled.simd import lanes, target_lanes

HERE = Path(__file__).parent
NARROWER = [
    pytest.param({"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "LANES": str(width)}, id=name)
    for width, name, features in [(8, "haswell", "+avx2,+fma"), (4, "nehalem", "+sse4.2")]
    if width < target_lanes() and set(features.split(",")) <= set(processor()[2].split(","))
]


class Probe(Part, trusted=True):
    def width(self) -> int:
        return lanes()


def run_tests(variables, *names):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *names]
    subprocess.run(command, cwd=HERE, env=os.environ | variables, check=True)


def test_code_has_the_width_asked_for():
    """Every width shares one cache, so this also shows that none is served another's code."""
    assert Kernel(Probe(), "width").call() == int(os.environ.get("LANES", target_lanes()))


@pytest.mark.parametrize("variables", NARROWER)
def test_narrower_products(variables):
    run_tests(variables, "test_widths.py::test_code_has_the_width_asked_for", "test_matrices.py::test_compiled")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("PPO", dict(n_steps=39, batch_size=13, n_epochs=2)),
        ("QLearning", dict(policy_kwargs=dict(optimizer_kwargs=dict(eps=1e-3)))),  # or rounding could flip a whole step
    ],
)
def test_awkward_networks_learn_as_in_python(agent, settings, monkeypatch):
    def weights(sizes, steps):
        kwargs = settings.get("policy_kwargs", {}) | {"net_arch": sizes}
        model = getattr(rl_agents, agent)("MlpPolicy", "CartPole-v1", seed=0, **settings | {"policy_kwargs": kwargs})
        network = model.learner.rule.q if agent == "QLearning" else model.learner.rule.actor
        start = network.weights.copy()
        model.learn(steps)
        return network.weights - start

    shapes = [[1], [7, 3], [33, 18], [50, 141, 5]]
    compiled = [weights(sizes, 39) for sizes in shapes]
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    for sizes, changes in zip(shapes, compiled, strict=True):
        np.testing.assert_allclose(changes, weights(sizes, 39), atol=1e-3 * abs(changes).max(), err_msg=str(sizes))


@pytest.mark.slow
@pytest.mark.parametrize("variables", NARROWER)
def test_narrower_networks(variables):
    run_tests(variables, "-m", "slow", "test_widths.py::test_awkward_networks_learn_as_in_python")
