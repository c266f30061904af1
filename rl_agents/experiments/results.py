"""What `compare` returns."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rl_agents import checks
from rl_agents.experiments import statistics
from rl_agents.experiments.outcomes import Outcome
from rl_agents.experiments.reports import summaries
from rl_agents.experiments.reports.conclusions import conclusions
from rl_agents.experiments.reports.tables import Summary, write_csv
from rl_agents.experiments.runs import Run
from rl_agents.experiments.statistics import Estimate
from rl_agents.wording import listed

CURVE_COLUMNS = ("step", "policy_return", "online_return", "seconds", "status")
PathLike = str | os.PathLike[str]


class Results:
    """Every run of a comparison. With several envs, `results[env]` is the part for one of them.

    :param outcomes: the runs of each agent on each env.
    :param n_reused: how many runs came from the store.
    """

    def __init__(self, outcomes: list[Outcome], n_reused: int = 0) -> None:
        self.outcomes, self.n_reused = outcomes, n_reused
        self.agents = list(dict.fromkeys(outcome.agent for outcome in outcomes))
        self.envs = list(dict.fromkeys(outcome.task.name for outcome in outcomes))
        self.seeds = [run.seed for run in outcomes[0].runs]

    def __getitem__(self, env: str) -> "Results":
        checks.one_of("the env", env, self.envs)
        return Results([outcome for outcome in self.outcomes if outcome.task.name == env])

    def __repr__(self) -> str:
        return f"Results(agents={self.agents}, envs={self.envs}, n_seeds={len(self.seeds)})"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _of(self, agent: str) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.agent == agent]

    def _by_agent(self, read: Any) -> dict[str, np.ndarray]:
        stacked = {agent: np.array([read(outcome) for outcome in self._of(agent)]) for agent in self.agents}
        return {agent: rows[0] if len(rows) == 1 else rows for agent, rows in stacked.items()}

    @property
    def final_returns(self) -> dict[str, np.ndarray]:
        """For each agent, its deterministic policy's final return: [seeds], or [envs, seeds] with several envs."""
        return self._by_agent(lambda outcome: outcome.final_returns)

    @property
    def online_returns(self) -> dict[str, np.ndarray]:
        """Like `final_returns`, but the mean return of the training episodes in the last tenth of the budget."""
        return self._by_agent(lambda outcome: outcome.column("online_final"))

    @property
    def regrets(self) -> dict[str, np.ndarray]:
        """Like `final_returns`, but each run's cumulative regret at its end, or NaN if that was not measured."""
        return self._by_agent(lambda outcome: outcome.regrets[:, -1])

    @property
    def runs(self) -> dict[str, list[Run]]:
        """Each agent's runs, with their curves: env by env, in the order of the seeds."""
        return {agent: [run for outcome in self._of(agent) for run in outcome.runs] for agent in self.agents}

    def statistics(self) -> list[dict[str, Any]]:
        """The figures of `summary`, as a dict for each env and agent."""
        return [dict(outcome.statistics) for outcome in self.outcomes]

    def difference(self, first: str, second: str, online: bool = False) -> dict[str, Any]:
        """How much higher the final return of `first` is, seed by seed, with its interval and a verdict.

        :param first: an agent's name.
        :param second: another's.
        :param online: whether to compare online returns instead of the deterministic policies'.
        """
        if len(self.envs) > 1:
            raise ValueError("a difference is for one env: use results[env].difference(...)")
        one, other = (self._of(checks.one_of("the agent", name, self.agents))[0] for name in (first, second))
        gaps = statistics.gaps(
            *(each.column("online_final") if online else each.final_returns for each in (one, other))
        )
        estimate = statistics.mean(gaps)
        figures = dict(zip(("difference", "low", "high"), estimate, strict=True))
        verdict = statistics.verdict(estimate, len(gaps))
        return {"env": self.envs[0], "first": first, "second": second, **figures, "verdict": verdict}

    def differences(self, online: bool = False) -> list[dict[str, Any]]:
        """`difference` for every pair of agents on every env."""
        pairs = list(itertools.combinations(self.agents, 2))
        return [self[env].difference(first, second, online) for env in self.envs for first, second in pairs]

    def interquartile_means(self) -> dict[str, Estimate]:
        """Each agent's IQM over all envs, on a scale where random is 0 and optimal is 1.

        Without a model, 1 is the env's threshold, or else the best run. An env with nothing above random is left out.
        """
        scores: dict[str, list[np.ndarray]] = {agent: [] for agent in self.agents}
        for outcomes in (self[env].outcomes for env in self.envs):
            first, best = outcomes[0], max(outcome.final_returns.max() for outcome in outcomes)
            top = next(value for value in (first.optimal, first.task.threshold, best) if not np.isnan(value))
            if top > first.random and not np.isclose(top, first.random, rtol=1e-9, atol=0):
                for outcome in outcomes:
                    scores[outcome.agent].append((outcome.final_returns - first.random) / (top - first.random))
        return {agent: statistics.interquartile_mean(rows) for agent, rows in scores.items() if rows}

    def ranking(self) -> list[Outcome]:
        """The outcomes by mean final return, best first."""
        return sorted(self.outcomes, key=lambda outcome: -outcome.final_returns.mean())

    def summary(self) -> Summary:
        """The conclusions, the tables and then the notes, as text to print."""
        tables = summaries.comparison_tables(self)
        return Summary.of([*conclusions(self), *tables, summaries.notes(self, tables)])

    def plot(self, path: PathLike | None = None) -> Any:
        """A matplotlib figure of the learning curves and the final returns. It needs no display.

        :param path: where to save it, if anywhere. The suffix, such as `.png` or `.svg`, chooses the format.
        """
        from rl_agents.plots import comparisons, style

        return style.saved(comparisons.learning_curves(self), path)

    def to_csv(self, path: PathLike) -> Path:
        """Write a row for each env, agent, seed and evaluation point."""
        rows = ((o.task.name, o.agent, *row) for o in self.outcomes for row in curve_rows(o))
        return write_csv(path, ("env", "agent", "seed", *CURVE_COLUMNS), rows)

    def report(self, path: PathLike, episodes: dict[str, bytes] | None = None) -> Path:
        """Write one HTML file with the conclusions, plots, tables, settings, seeds and versions.

        :param path: the file.
        :param episodes: GIFs to include, by caption.
        """
        from rl_agents.experiments.reports import page

        agents = listed(self.agents) if len(self.agents) < 4 else f"{len(self.agents)} agents"
        tables = summaries.comparison_tables(self, every_pair=True)
        parts = conclusions(self), self.plot(), tables, episodes or {}, summaries.notes(self, tables).lines
        return page.write(path, f"{agents} on {listed(self.envs)}", self, *parts)

    def to_dict(self) -> dict[str, Any]:
        """The statistics, final returns, settings, seeds and versions, as plain data."""
        from rl_agents.experiments.reports.page import versions

        agents = [
            outcome.statistics | {"settings": outcome.settings, "final_returns": outcome.final_returns.tolist()}
            for outcome in self.outcomes
        ]
        means = self.interquartile_means() if len(self.envs) > 1 else {}
        return {
            "results": agents,
            "differences": self.differences() if len(self.agents) <= summaries.MAX_AGENTS_IN_PAIRS else [],
            "interquartile_means": {agent: estimate._asdict() for agent, estimate in means.items()},
            "envs": {
                o.task.name: o.task.settings | {"horizon": o.task.horizon, "average_reward": o.task.average_reward}
                for o in self.outcomes
            },
            "seeds": self.seeds,
            "versions": versions(),
        }


def curve_rows(outcome: Outcome) -> Iterator[tuple[Any, ...]]:
    """The seed and the `CURVE_COLUMNS`, for each run and evaluation point."""
    for run in outcome.runs:
        for row in zip(outcome.points, run.policy, run.online, run.seconds, strict=True):
            yield run.seed, *row, run.status
