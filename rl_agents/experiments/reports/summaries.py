"""The tables that sum up a comparison, and the notes on them."""

import math
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_agents.experiments.outcomes import SOLVED_WITHIN, Outcome
from rl_agents.experiments.reports.tables import ABSENT, Sentences, TextTable, figure, percent, span
from rl_agents.experiments.runs import FINISHED
from rl_agents.experiments.statistics import FEWEST_FOR_A_VERDICT
from rl_agents.wording import counted

if TYPE_CHECKING:
    from rl_agents.experiments.results import Results

MAX_AGENTS_IN_PAIRS = 12
MAX_ERROR_LENGTH = 200
INTERVAL = "95% interval"
MEANINGS = {
    "final policy": "what the agent earns after learning, when it always takes the action it thinks best.",
    "while learning": "what it earned in the last tenth of its steps, exploration included.",
    INTERVAL: "where the mean over very many seeds is likely to lie.",
    "steps to solve": "the median over runs, as the seconds are. It is shown if most runs get there.",
    "episodes cut short": "the share of the final policy's episodes that a time limit ends.",
    "verdict": f"unclear if the interval includes 0, or if there are fewer than {FEWEST_FOR_A_VERDICT} seeds.",
    "scaled score": "the mean of the middle half of all runs. 0 is random, and 1 is optimal (where that is not known: "
    "the threshold, or else the best run).",
}


def comparison_tables(results: "Results", every_pair: bool = False) -> list[TextTable]:
    """Returns, reliability and differences on each env, and then the IQM across them."""
    tables = []
    for part in (results[env] for env in results.envs):
        tables += [_returns_table(part.outcomes), _solving_table(part.outcomes)]
        if measured := [outcome.statistics for outcome in part.outcomes if outcome.measured_regret]:
            rows = [
                (row["agent"], figure(row["regret"]), span(row["regret_low"], row["regret_high"])) for row in measured
            ]
            title = "Cumulative regret: the reward lost to actions other than the best (lower is better)"
            tables.append(TextTable(title, ("agent", "regret", INTERVAL), rows))
        if len(part.agents) > 1:
            tables.append(_differences_table(part, every_pair and len(part.agents) <= MAX_AGENTS_IN_PAIRS))
    if len(results.envs) > 1:
        means = results.interquartile_means()
        rows = [(agent, figure(value), span(low, high)) for agent, (value, low, high) in means.items()]
        tables.append(TextTable("Interquartile mean across envs", ("agent", "scaled score", INTERVAL), rows))
    return [table for table in map(_without_empty_columns, tables) if table.rows]


def heading(outcome: Outcome) -> str:
    """The env, the seeds and the budget."""
    return f"{outcome.task.name}: {counted(len(outcome.runs), 'seed')} of {counted(outcome.points[-1], 'step')}"


def goal(outcome: Outcome) -> str:
    """What counts as solved."""
    if outcome.task.envs.varies and math.isnan(outcome.task.threshold):
        return f"a score within {SOLVED_WITHIN:.0%} of the run's own optimum"
    return f"a score of {figure(outcome.statistics['threshold'])} or more"


def _without_empty_columns(table: TextTable) -> TextTable:
    columns = list(zip(table.header, *table.rows, strict=True))
    kept = columns[: table.n_names] + [each for each in columns[table.n_names :] if set(each[1:]) - {ABSENT, "", "0%"}]
    header, *rows = zip(*kept, strict=True)
    return table._replace(header=header, rows=rows if len(kept) > table.n_names else [])


def _returns_table(outcomes: list[Outcome]) -> TextTable:
    """Final returns on one env, beside the optimal and the random policy's."""
    first = outcomes[0]
    rows = [
        [row["agent"], figure(row["mean"]), span(row["low"], row["high"])]
        + [figure(row[end]) if row["runs"] > 1 else ABSENT for end in ("min", "max")]
        + [figure(row["online"]), span(row["online_low"], row["online_high"])]
        for row in (outcome.statistics for outcome in outcomes)
    ]
    baselines = {"(optimal)": first.optimal, "(random)": first.random}
    rows += [[name, figure(value)] + [""] * 5 for name, value in baselines.items() if not math.isnan(value)]
    header = "agent", "final policy", INTERVAL, "worst run", "best run", "while learning", INTERVAL
    score = "Mean reward a step (the gain)" if first.task.average_reward else "Mean return of an episode"
    return TextTable(f"{score} on {first.task.name} (higher is better)", header, rows)


def _solving_table(outcomes: list[Outcome]) -> TextTable:
    """How many runs reach the threshold, at what cost, and what went wrong."""
    threshold, rows = outcomes[0].statistics["threshold"], []
    for row in (outcome.statistics for outcome in outcomes):
        counts = [ABSENT if math.isnan(threshold) else f"{row[name]}/{row['runs']}" for name in ("solved", "reached")]
        cost = [ABSENT] * 2
        if math.isfinite(row["steps_to_threshold"]):
            seconds = np.format_float_positional(row["seconds_to_threshold"], 2, fractional=False, trim="-")
            cost = [f"{row['steps_to_threshold']:,.0f}", seconds]
        troubles = [str(row[status] or ABSENT) for status in ("diverged", "crashed")]
        rows.append([row["agent"], *counts, *cost, percent(row["cap_rate"]), *troubles])
    title = "How the runs ended" if math.isnan(threshold) else f"Solving the task: {goal(outcomes[0])}"
    solving = "solved at the end", "ever solved", "steps to solve", "seconds to solve"
    return TextTable(title, ("agent", *solving, "episodes cut short", "runs diverged", "runs crashed"), rows)


def _differences_table(results: "Results", every_pair: bool) -> TextTable:
    def cells(row: dict[str, Any]) -> tuple[str, str, str]:
        verdict = "same" if row["low"] == row["high"] == 0 else row["verdict"].replace("inconclusive", "unclear")
        return figure(row["difference"]), span(row["low"], row["high"]), verdict if row["low"] == row["low"] else ABSENT

    order = [outcome.agent for outcome in results.ranking()]
    pairs = [(other, one) for i, one in enumerate(order if every_pair else order[:1]) for other in order[i + 1 :]]
    n_names = 1 + every_pair
    rows = [
        (*pair[:n_names], *cells(results.difference(*pair)), *cells(results.difference(*pair, online=True)))
        for pair in pairs
    ]
    header = *("agent", "against")[:n_names], "final policy", INTERVAL, "verdict", "while learning", INTERVAL, "verdict"
    title = f"How much more each agent earns than {'another' if every_pair else order[0]}"
    return TextTable(title, header, rows, n_names=n_names)


def notes(results: "Results", tables: list[TextTable]) -> Sentences:
    """What the columns of `tables` mean, and then what may make them mislead."""
    columns = {name for table in tables for name in table.header}
    lines = [f"{name}: {meaning}" for name, meaning in MEANINGS.items() if name in columns]
    for env in results.envs:
        lines += [f"{env}: " * (len(results.envs) > 1) + note for note in _notes_on(results[env].outcomes)]
    return Sentences("Notes", lines)


def _notes_on(outcomes: list[Outcome]) -> list[str]:
    task, exact = outcomes[0].task, outcomes[0].exact
    how = "exact" if exact else f"estimated from {counted(task.n_eval_episodes, 'episode')} a run"
    lines = [
        f"Final scores are {how}" + f", over at most {counted(task.horizon, 'step')}" * (not task.average_reward) + "."
    ]
    if math.isnan(task.threshold):
        lines += [
            f"Solved means within {SOLVED_WITHIN:.0%} of the optimum, unless you give a threshold."
            if exact
            else "The optimum is not known. Give a threshold to say what counts as solved."
        ]
    return [*lines, *task.notes, *irregularities(outcomes)]


def irregularities(outcomes: list[Outcome]) -> list[str]:
    """Notes on runs that did not finish, or did not keep to the budget."""
    notes, any_failed = [], False
    for outcome in outcomes:
        failed = [run for run in outcome.runs if run.status != FINISHED]
        for status, count in Counter(run.status for run in failed).items():
            run = next(run for run in failed if run.status == status)
            error = " ".join(run.error.split())[:MAX_ERROR_LENGTH]
            notes.append(f"{outcome.agent}: {count} {status}, first with seed {run.seed}: {error}")
        if any(run.sampled for run in outcome.runs):
            notes.append(f"{outcome.agent} has no one action for each state, so its returns are sampled, not exact.")
        any_failed |= bool(failed)
        steps = [run.steps for run in outcome.runs if run.status == FINISHED and run.steps != outcome.points[-1]]
        if steps:
            taken = " to ".join(f"{count:,}" for count in sorted({min(steps), max(steps)}))
            notes.append(f"{outcome.agent} took {taken} steps.")
    return notes + ["A run that diverged or crashed counts as random, or as its last score if lower."] * any_failed
