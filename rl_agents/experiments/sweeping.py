"""`sweep`: one agent over a grid of settings."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rl_agents import checks
from rl_agents.experiments.agent_factories import AgentFactory, maker_of, merged
from rl_agents.experiments.comparing import MAX_SEED, compare
from rl_agents.experiments.outcomes import Outcome
from rl_agents.experiments.reports import summaries
from rl_agents.experiments.reports.tables import Summary, TextTable, figure, percent, span, write_csv
from rl_agents.experiments.results import CURVE_COLUMNS, PathLike, Results, curve_rows
from rl_agents.experiments.statistics import Estimate
from rl_agents.wording import counted

MAX_COMBINATIONS = 10_000
ROWS_PRINTED = 20
METRICS = {"policy": "the final deterministic policy's return", "online": "the online return over the whole run"}


def sweep(
    agent: Any,
    grid: Mapping[str, Iterable[Any]],
    env: Any,
    total_timesteps: int,
    n_seeds: int = 30,
    seed: int = 0,
    n_jobs: int = -1,
    *,
    metric: str = "policy",
    **options: Any,
) -> "SweepResults":
    """Try every combination of settings, choose the best, and score it again on seeds that had no part in the choice.

    :param agent: an agent's class, or a callable that takes `env=`, `seed=` and the settings.
    :param grid: each setting's values. A name such as "policy_kwargs.bins" reaches into a dict.
    :param env: one env, in any form that `compare` takes.
    :param total_timesteps: each run's budget in env steps.
    :param n_seeds: how many runs each combination gets. The fresh seeds are the next `n_seeds`.
    :param seed: the first seed.
    :param n_jobs: how many processes to use, as in `compare`.
    :param metric: "policy" chooses by the final deterministic policy's return, and "online" by the mean return of all
        training episodes, which rewards learning quickly. The other one breaks ties.
    :param options: the other arguments of `compare`, such as `store` and `scheduler`.
    """
    checks.one_of("metric", metric, METRICS)
    make, axes = maker_of(agent, "the agent"), _checked_grid(grid)
    n_seeds = checks.whole("n_seeds", n_seeds, 1)
    seed = checks.whole("seed", seed, 0, MAX_SEED - 2 * n_seeds + 1)
    if isinstance(env, list | tuple | Mapping) and len(env) != 1:
        raise ValueError("a sweep is over one env")
    makers = {_name(settings): _with(make, settings) for settings in _combinations(axes)}
    search = compare(makers, env, total_timesteps, n_seeds, seed, n_jobs, **options)
    best = max(search.outcomes, key=lambda outcome: _merit(outcome, metric)).agent
    fresh = compare({best: makers[best]}, env, total_timesteps, n_seeds, seed + n_seeds, n_jobs, **options)
    return SweepResults(axes, metric, search, fresh)


def _checked_grid(grid: Any) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping) or not grid:
        raise ValueError('grid must map settings to their values, such as {"learning_rate": [0.1, 0.5]}')
    axes = {}
    for name, values in grid.items():
        if name in ("env", "seed"):
            raise ValueError(f"{name} cannot be swept: it is not a setting of the agent")
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"the grid needs a list of values for {name}, not {values!r}")
        some = itertools.islice(values, MAX_COMBINATIONS + 1)
        axes[name] = [value.item() if isinstance(value, np.generic) else value for value in some]
        if not axes[name] or len(set(map(_shown, axes[name]))) < len(axes[name]):
            raise ValueError(f"the grid needs one or more different values for {name}, not {axes[name]}")
    if math.prod(map(len, axes.values())) > MAX_COMBINATIONS:
        raise ValueError(f"the grid has more than {MAX_COMBINATIONS:,} combinations")
    return axes


def _combinations(grid: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _shown(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _name(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={_shown(value)}" for name, value in settings.items())


def _with(make: Any, settings: dict[str, Any]) -> Any:
    """`make` with these settings. Entries that it already has in a dict, such as `policy_kwargs`, are kept."""
    if isinstance(make, AgentFactory):
        return functools.partial(make, **settings)
    return functools.partial(make, **merged(getattr(make, "keywords", {}), settings))


def _scores(outcome: Outcome, metric: str) -> np.ndarray:
    return outcome.final_returns if metric == "policy" else outcome.column("online_mean")


def _merit(outcome: Outcome, metric: str) -> list[float]:
    means = (_scores(outcome, name).mean() for name in sorted(METRICS, key=lambda name: name != metric))
    return [-math.inf if math.isnan(mean) else float(f"{mean:.12g}") for mean in means]


class SweepResults:
    """What `sweep` returns.

    :param grid: each setting's values.
    :param metric: what the choice went by.
    :param search: the runs of every combination, as a comparison.
    :param fresh: the runs of the chosen one on fresh seeds.
    """

    def __init__(self, grid: dict[str, list[Any]], metric: str, search: Results, fresh: Results) -> None:
        self.grid, self.metric, self.search, self.fresh = grid, metric, search, fresh
        self.measure = f"Score: {METRICS[metric]}"
        self.combinations = _combinations(grid)
        self._outcomes = {outcome.agent: outcome for outcome in search.outcomes}
        self.best: dict[str, Any] = self.combinations[search.agents.index(fresh.agents[0])]
        """The chosen settings."""

    def __repr__(self) -> str:
        return f"SweepResults(best={self.best}, of {counted(len(self.combinations), 'combination')})"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _estimate(self, outcome: Outcome) -> Estimate:
        return outcome.estimate(_scores(outcome, self.metric), self.metric == "online")

    def score(self, **settings: Any) -> Estimate:
        """A combination's score in the search, with its interval. Settings that are left out are the chosen ones."""
        return self._estimate(
            self._outcomes[checks.one_of("the settings", _name(self.best | settings), self._outcomes)]
        )

    @property
    def fresh_score(self) -> Estimate:
        """The chosen settings' score on fresh seeds. Report this one: the search's own is flattered by the choice."""
        return self._estimate(self.fresh.outcomes[0])

    def along(self, name: str) -> list[tuple[Any, Estimate]]:
        """Each value of one setting with its score, the others being held at their chosen values."""
        return [(value, self.score(**{name: value})) for value in self.grid[name]]

    def chosen_index(self, name: str) -> int:
        """Where the chosen value is in the setting's list."""
        return [*map(_shown, self.grid[name])].index(_shown(self.best[name]))

    @property
    def at_edge(self) -> dict[str, str]:
        """The numeric settings whose chosen value is the "lowest" or the "highest" tried."""
        edges: dict[str, str] = {}
        for name, values in self.grid.items():
            numbers = [value for value in values if type(value) in (int, float)]
            if len(numbers) > 1 and type(self.best[name]) in (int, float):
                ends = {min(numbers): "lowest", max(numbers): "highest"}
                edges |= {name: ends[self.best[name]]} if self.best[name] in ends else {}
        return edges

    def _ranked(self) -> list[tuple[dict[str, Any], Outcome]]:
        pairs = zip(self.combinations, self.search.outcomes, strict=True)
        return sorted(pairs, key=lambda pair: _merit(pair[1], self.metric), reverse=True)

    def statistics(self) -> list[dict[str, Any]]:
        """A dict for each combination, best first: its settings, its score and interval, and `compare`'s figures."""
        return [
            {name: value if isinstance(value, int | float | str | None) else str(value) for name, value in own.items()}
            | dict(zip(("score", "score_low", "score_high"), self._estimate(outcome), strict=True))
            | {name: value for name, value in outcome.statistics.items() if name not in own}
            for own, outcome in self._ranked()
        ]

    def _tables(self, most: int) -> list[TextTable]:
        def figures(outcome: Outcome) -> list[str]:
            (value, low, high), row = self._estimate(outcome), outcome.statistics
            return [figure(value), span(low, high), percent(row["failure_rate"]), percent(row["cap_rate"])]

        ranked, chosen = self._ranked(), self.fresh.outcomes[0]
        threshold = chosen.statistics["threshold"]
        failed = "runs failed" if math.isnan(threshold) else f"runs below {figure(threshold)}"
        header = ["score", "95% interval", failed, "episodes cut short"]
        rows = [[*map(_shown, settings.values()), *figures(outcome)] for settings, outcome in ranked[:most]]
        notes = [f"{self.measure}."] + [f"The best {most} of {len(ranked):,} are shown."] * (len(ranked) > most)
        notes += summaries.irregularities(self.search.outcomes)[-most:]
        search = TextTable(summaries.heading(ranked[0][1]), [*self.grid, *header], rows, notes, len(self.grid))
        rows = [
            [f"{outcome.runs[0].seed} to {outcome.runs[-1].seed} ({kind})", *figures(outcome)]
            for kind, outcome in (("search", ranked[0][1]), ("fresh", chosen))
        ]
        notes = [f"The optimal policy returns {figure(chosen.optimal)}."] * chosen.exact + [*chosen.task.notes]
        notes += [
            f"The best {name} is the {end} tried, at the grid's edge: a better one may lie beyond."
            for name, end in self.at_edge.items()
        ]
        notes += summaries.irregularities([chosen])
        return [search, TextTable(f"Chosen: {chosen.agent}", ["seeds", *header], rows, notes)]

    def summary(self) -> Summary:
        """The best combinations and the chosen one's fresh score, as text to print."""
        return Summary.of(self._tables(ROWS_PRINTED))

    def plot(self, path: PathLike | None = None) -> Any:
        """A matplotlib figure of the score against each setting. With a `path`, it is saved there too."""
        from rl_agents.plots import comparisons, style

        return style.saved(comparisons.sensitivity(self), path)

    def to_csv(self, path: PathLike) -> Path:
        """Write a row for each combination, seed and evaluation point. `phase` is "search" or "fresh"."""
        parts = [("search", *pair) for pair in zip(self.combinations, self.search.outcomes, strict=True)]
        rows = (
            (phase, *(value if isinstance(value, int | float) else str(value) for value in settings.values()), *row)
            for phase, settings, outcome in [*parts, ("fresh", self.best, self.fresh.outcomes[0])]
            for row in curve_rows(outcome)
        )
        return write_csv(path, ("phase", *self.grid, "seed", *CURVE_COLUMNS), rows)

    def report(self, path: PathLike) -> Path:
        """Write one HTML file with the tables, the plot, the chosen settings, the seeds and the versions."""
        from rl_agents.experiments.reports import page

        title = f"Sweep of {', '.join(self.grid)} on {self.search.envs[0]}"
        search, chosen = self._tables(MAX_COMBINATIONS)
        return page.write(path, title, self.fresh, [chosen], self.plot(), [search], {})

    def to_dict(self) -> dict[str, Any]:
        """The choice, its fresh score, every combination's statistics, the seeds and the versions, as plain data."""
        rows, fresh = self.statistics(), self.fresh.to_dict()
        return {
            "best": {name: rows[0][name] for name in self.grid},
            "metric": self.metric,
            "fresh_score": self.fresh_score._asdict(),
            "at_edge": self.at_edge,
            "results": rows,
            "settings": self.fresh.outcomes[0].settings,
            "envs": fresh["envs"],
            "seeds": self.search.seeds,
            "fresh_seeds": self.fresh.seeds,
            "versions": fresh["versions"],
        }
