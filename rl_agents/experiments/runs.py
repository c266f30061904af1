"""What one run of `compare` or `sweep` gave."""

from typing import NamedTuple

import numpy as np

FINISHED, DIVERGED, CRASHED = "finished", "diverged", "crashed"


class Run(NamedTuple):
    """What one run gave. The lists have an entry for each evaluation point.

    From where it failed, a run counts as the random policy, or as its own last score if that was lower.

    :param seed: the seed that the agent was given.
    :param status: "finished", "diverged" or "crashed".
    :param error: why it did not finish.
    :param steps: the env steps taken. Agents that learn from whole rollouts may pass the budget.
    :param policy: the deterministic policy's return.
    :param online: the mean return of the training episodes that ended since the point before.
    :param seconds: the time spent learning so far, without evaluation.
    :param online_final: the mean return of the training episodes in the last tenth of the budget.
    :param online_mean: the same over the whole budget.
    :param capped: the share of the final policy's episodes that the horizon cuts short.
    :param optimal: the optimal policy's return, or NaN if the env has no model.
    :param random: the random policy's return.
    :param sampled: whether a score came from episodes although the env has a model, as for a policy with memory.
    :param regret: if it was measured and the run finished, the regret of all the episodes that had ended.
    """

    seed: int
    status: str
    error: str
    steps: int
    policy: list[float]
    online: list[float]
    seconds: list[float]
    online_final: float
    online_mean: float
    capped: float
    optimal: float
    random: float
    sampled: bool = False
    regret: list[float] | None = None

    def agrees_with(self, other: "Run") -> bool:
        """Whether both gave the same results, but for rounding. How soon a divergence is noticed can vary."""
        names = ["policy", "optimal", "random"] + ["steps", "online", "online_mean"] * (self.status == FINISHED)
        one, two = (np.hstack([getattr(run, name) for name in names]) for run in (self, other))
        return self.status == other.status and np.allclose(one, two, rtol=1e-9, atol=0, equal_nan=True)
