"""Comparisons with the results of the separate programs in `simulations/`, which say how to run them again."""

import json
import math
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def simulated():
    """The mean, standard error and number of runs of each result, by name."""
    return json.loads((Path(__file__).parent / "simulations" / "results.json").read_text())


@pytest.fixture
def agrees(simulated):
    """Check a mean over `n_runs` runs, by default as many as were simulated, within four errors of the difference."""

    def check(measured, name, n_runs=None):
        mean, error, runs = simulated[name].values()
        assert measured == pytest.approx(mean, abs=4 * error * math.sqrt(1 + runs / (n_runs or runs))), name

    return check


@pytest.fixture
def share_agrees(simulated):
    """The same for the share of runs in which something happened."""

    def check(happened, name):
        share, _, runs = simulated[name].values()
        pooled = (happened.sum() + share * runs) / (len(happened) + runs)
        error = math.sqrt(pooled * (1 - pooled) * (1 / runs + 1 / len(happened)))
        assert happened.mean() == pytest.approx(share, abs=4 * error), name

    return check
