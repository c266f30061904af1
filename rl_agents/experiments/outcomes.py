"""All the runs of one agent on one env, and the figures that sum them up."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from rl_agents.experiments import statistics
from rl_agents.experiments.jobs import Job
from rl_agents.experiments.runs import CRASHED, DIVERGED, FINISHED, Run
from rl_agents.experiments.statistics import Estimate

THRESHOLD_SHARE = 0.95
ROUNDING = 1e-9


class Outcome:
    """The `runs` of the agent called `agent` on one task. `key` names the file that they are stored in, if any."""

    def __init__(self, agent: str, job: Job) -> None:
        self.agent, self.job, self.task, self.settings = agent, job, job.task, job.settings
        self.key, self.runs = "", list[Run]()

    @property
    def points(self) -> tuple[int, ...]:
        """The steps after which each run was scored."""
        return self.task.points

    @property
    def exact(self) -> bool:
        """Whether the policy's returns come from the env's model."""
        return not math.isnan(self.task.baselines.optimal)

    def column(self, name: str) -> np.ndarray:
        """One field of every `Run`: [seeds], or [seeds, points] for a curve."""
        return np.array([getattr(run, name) for run in self.runs])

    @property
    def final_returns(self) -> np.ndarray:
        """The deterministic policy's return at the end of each run."""
        return np.array([run.policy[-1] for run in self.runs])

    @property
    def regrets(self) -> np.ndarray:
        """The cumulative regret [seeds, points]. It is NaN where it was not measured, or the run failed."""
        return np.array([run.regret or [math.nan] * len(self.points) for run in self.runs])

    @property
    def measured_regret(self) -> bool:
        return any(run.regret for run in self.runs)

    @cached_property
    def optimal(self) -> float:
        return float(self.column("optimal").mean())

    @cached_property
    def random(self) -> float:
        return float(self.column("random").mean())

    @cached_property
    def thresholds(self) -> np.ndarray:
        """The return that counts as success in each run. NaN if nothing says what does."""
        if not math.isnan(self.task.threshold):
            return np.full(len(self.runs), float(self.task.threshold))
        return THRESHOLD_SHARE * self.column("optimal") + (1 - THRESHOLD_SHARE) * self.column("random")

    def estimate(self, returns: np.ndarray, online: bool = False) -> Estimate:
        """The mean of returns over runs. Its interval stops at the optimum, where that bounds them."""
        value, low, high = statistics.mean(returns)
        if self.task.envs.varies or online and self.task.horizon != self.task.settings["time_limit"]:
            return Estimate(value, low, high)
        bounded = returns.max(axis=-1) <= self.optimal + ROUNDING * abs(self.optimal)
        high = np.where(bounded, np.minimum(high, np.maximum(value, self.optimal)), high)
        return Estimate(value, low, high if high.ndim else float(high))

    def _medians_to_threshold(self, succeeds: np.ndarray) -> dict[str, Any]:
        """A run that never gets there counts as infinitely slow, so the median is finite only if most do."""
        reached, first = succeeds.any(axis=1), succeeds.argmax(axis=1)
        steps, seconds = np.take(self.points, first), self.column("seconds")[np.arange(len(first)), first]
        known = not np.isnan(self.thresholds).any()
        medians = [
            float(np.median(np.where(reached, cost, np.inf))) if known else math.nan for cost in (steps, seconds)
        ]
        return {"reached": int(reached.sum()), "steps_to_threshold": medians[0], "seconds_to_threshold": medians[1]}

    @cached_property
    def statistics(self) -> dict[str, Any]:
        """A row of `Results.statistics`."""
        final, status, capped = self.final_returns, self.column("status"), self.column("capped")
        lowest = self.thresholds - ROUNDING * abs(self.thresholds)
        failed = (status != FINISHED) | (final < lowest)
        online = self.estimate(self.column("online_final"), online=True)
        regret = statistics.mean(self.regrets[:, -1]) if self.measured_regret else ()
        return {
            "env": self.task.name,
            "agent": self.agent,
            "runs": len(self.runs),
            "steps": self.points[-1],
            **dict(zip(("mean", "low", "high"), self.estimate(final), strict=True)),
            "std": float(final.std(ddof=1)) if len(final) > 1 else math.nan,
            "min": float(final.min()),
            "median": float(np.median(final)),
            "max": float(final.max()),
            **dict(zip(("online", "online_low", "online_high"), online, strict=True)),
            **dict(zip(("regret", "regret_low", "regret_high"), regret, strict=False)),
            "optimal": self.optimal,
            "random": self.random,
            "exact": self.exact,
            "threshold": float(self.thresholds.mean()),
            "failure_rate": float(failed.mean()),
            "diverged": int((status == DIVERGED).sum()),
            "crashed": int((status == CRASHED).sum()),
            "cap_rate": float(np.nanmean(capped)) if (status == FINISHED).any() else math.nan,
            **self._medians_to_threshold(self.column("policy") >= lowest[:, None]),
            "seconds": float(np.median([run.seconds[-1] for run in self.runs])),
        }
