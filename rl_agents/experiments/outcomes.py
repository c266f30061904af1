"""All the runs of one agent on one env, and the figures that sum them up."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from rl_agents.experiments import statistics
from rl_agents.experiments.jobs import Job
from rl_agents.experiments.runs import CRASHED, DIVERGED, FINISHED, Run
from rl_agents.experiments.statistics import Estimate

SOLVED_WITHIN = 0.05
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

    @property
    def unit(self) -> str:
        """What the scores are counted over."""
        return "a step" if self.task.average_reward else "an episode"

    @property
    def only_predicts(self) -> bool:
        """Whether the agent evaluates a given policy, instead of seeking the best."""
        return "target_policy" in self.settings

    @property
    def every_policy_is_optimal(self) -> bool:
        return math.isclose(self.optimal, self.random, rel_tol=ROUNDING, abs_tol=ROUNDING * self.task.typical_reward)

    def column(self, name: str) -> np.ndarray:
        """One field of every `Run`: [seeds], or [seeds, points] for a curve."""
        return np.array([getattr(run, name) for run in self.runs])

    @property
    def final_returns(self) -> np.ndarray:
        """The deterministic policy's return at the end of each run."""
        return np.array([run.policy[-1] for run in self.runs])

    @property
    def finished_runs(self) -> list[Run]:
        """Those that neither diverged nor crashed."""
        return [run for run in self.runs if run.status == FINISHED]

    @property
    def median_seed(self) -> int:
        """The seed of the finished run whose final return is in the middle."""
        runs = sorted(self.finished_runs, key=lambda run: run.policy[-1])
        return runs[len(runs) // 2].seed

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
        """The return that counts as solving the task in each run. NaN if nothing says what does.

        By default it is within 5% of the optimum. That is 5% of the optimum's own size, since a random policy can be
        arbitrarily bad, but never of less than one typical reward, or of more than the optimum's lead over random.
        """
        if not math.isnan(self.task.threshold):
            return np.full(len(self.runs), float(self.task.threshold))
        optimal = self.column("optimal")
        size = np.minimum(np.maximum(abs(optimal), self.task.typical_reward), optimal - self.column("random"))
        return optimal - SOLVED_WITHIN * size

    @cached_property
    def _successes(self) -> np.ndarray:
        """[seeds, points]: whether the policy was at or above the threshold."""
        return self.column("policy") >= (self.thresholds - ROUNDING * abs(self.thresholds))[:, None]

    @property
    def first_successes(self) -> np.ndarray:
        """The index of the first of `points` at which each run was solved, or their number if it never was."""
        return np.where(self._successes.any(axis=1), self._successes.argmax(axis=1), len(self.points))

    def estimate(self, returns: np.ndarray, online: bool = False) -> Estimate:
        """The mean of returns over runs. Its interval stops at the optimum, where that bounds them."""
        value, low, high = statistics.mean(returns)
        if self.task.envs.varies or online and self.task.horizon != self.task.settings["time_limit"]:
            return Estimate(value, low, high)
        bounded = returns.max(axis=-1) <= self.optimal + ROUNDING * abs(self.optimal)
        high = np.where(bounded, np.minimum(high, np.maximum(value, self.optimal)), high)
        return Estimate(value, low, high if high.ndim else float(high))

    def _medians_to_threshold(self) -> dict[str, Any]:
        """A run that never gets there counts as infinitely slow, so the median is finite only if most do."""
        reached, first = self._successes.any(axis=1), self._successes.argmax(axis=1)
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
        solved = (status == FINISHED) & self._successes[:, -1]
        failed = np.where(np.isnan(self.thresholds), status != FINISHED, ~solved)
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
            **self._medians_to_threshold(),
            "seconds": float(np.median([run.seconds[-1] for run in self.runs])),
            "solved": int(solved.sum()),
        }
