import dataclasses
import os

import gymnasium as gym
import numpy as np
import pytest

if "Taxi-v4" not in gym.registry:  # the tests' name for it, which Gymnasium 1.2 lacks
    gym.registry["Taxi-v4"] = dataclasses.replace(gym.spec("Taxi-v3"), id="Taxi-v4")


@pytest.fixture
def interpreted(monkeypatch):
    """Run the rules as Python, for tests over so many agents that compiling them would take minutes.

    With `COMPILE_EVERYTHING=1` these tests run compiled, and `-m interpreted` selects them.
    """
    if not os.environ.get("COMPILE_EVERYTHING"):
        monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")


@pytest.fixture
def bounds_checked(monkeypatch):
    """Compile with every index checked. A negative one is an error then, where Python would count from the end."""
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")


def pytest_collection_modifyitems(items):
    for item in items:
        if "interpreted" in item.fixturenames:
            item.add_marker("interpreted")


@pytest.fixture
def learned():
    """Gives all that an agent has learned, in a form that `==` compares exactly."""

    def snapshot(agent):
        groups = agent.get_parameters().items()
        parameters = {(group, name): np.asarray(value).tolist() for group, own in groups for name, value in own.items()}
        history = [getattr(agent.history, column).tolist() for column in ("returns", "lengths", "timesteps")]
        return agent.num_timesteps, history, parameters

    return snapshot
