"""Many runs over many seeds: comparisons, sweeps, and the textbook's averaged experiments."""

from rl_agents.experiments.bandit_testbed import Pulls, testbed
from rl_agents.experiments.comparing import compare
from rl_agents.experiments.replicating import Runs, replicate
from rl_agents.experiments.results import Results
from rl_agents.experiments.sweeping import SweepResults, sweep

__all__ = ["Pulls", "Results", "Runs", "SweepResults", "compare", "replicate", "sweep", "testbed"]
