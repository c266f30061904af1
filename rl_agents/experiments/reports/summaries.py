"""The tables that sum up a comparison."""

import math
from collections import Counter
from typing import TYPE_CHECKING

from rl_agents.experiments.outcomes import THRESHOLD_SHARE, Outcome
from rl_agents.experiments.reports.tables import ABSENT, TextTable, figure, percent, span
from rl_agents.experiments.runs import FINISHED
from rl_agents.experiments.statistics import FEWEST_FOR_A_VERDICT

if TYPE_CHECKING:
    from rl_agents.experiments.results import Results

MAX_AGENTS_IN_PAIRS = 12
MAX_ERROR_LENGTH = 200


def comparison_tables(results: "Results", every_pair: bool = False) -> list[TextTable]:
    """Returns, reliability and differences on each env, and then the IQM across them."""
    tables = []
    for part in (results[env] for env in results.envs):
        tables += [returns_table(part.outcomes), reliability_table(part.outcomes)]
        if measured := [outcome.statistics for outcome in part.outcomes if outcome.measured_regret]:
            rows = [
                (row["agent"], figure(row["regret"]), span(row["regret_low"], row["regret_high"])) for row in measured
            ]
            note = "The expected reward that was lost to actions other than the best, over all the episodes."
            tables.append(TextTable("Cumulative regret", ("agent", "regret", "95% interval"), rows, [note]))
        if len(part.agents) > 1:
            tables.append(_differences_table(part, every_pair and len(part.agents) <= MAX_AGENTS_IN_PAIRS))
    if len(results.envs) > 1:
        means = results.interquartile_means()
        rows = [(agent, figure(value), span(low, high)) for agent, (value, low, high) in means.items()]
        note = "0 is the random policy, and 1 the optimal one (with no model: the threshold, or else the best run)."
        tables.append(TextTable("Interquartile mean across envs", ("agent", "IQM", "95% interval"), rows, [note]))
    return tables


def heading(outcome: Outcome) -> str:
    """The env, the seeds and the budget."""
    n = len(outcome.runs)
    return f"{outcome.task.name}: {n:,} seed{'s' * (n > 1)} of {outcome.points[-1]:,} steps"


def returns_table(outcomes: list[Outcome]) -> TextTable:
    """Final returns on one env, beside the optimal and the random policy's."""
    first, task = outcomes[0], outcomes[0].task
    rows = [
        [row["agent"], figure(row["mean"]), span(row["low"], row["high"]), figure(row["min"]), figure(row["max"])]
        + [figure(row["online"]), span(row["online_low"], row["online_high"])]
        for row in (outcome.statistics for outcome in outcomes)
    ]
    baselines = {"(optimal)": first.optimal, "(random)": first.random}
    rows += [[name, figure(value)] + [""] * 5 for name, value in baselines.items() if not math.isnan(value)]
    how = "exact" if first.exact else f"from {task.n_eval_episodes} episodes a run"
    notes = [
        f"policy: the final deterministic policy's return within {task.horizon:,} steps, {how}.",
        "online: the return while learning, over the last tenth of the steps.",
        *task.notes,
    ]
    if task.average_reward:
        notes = [
            f"policy: the final deterministic policy's gain, its long-run reward for each step, {how}.",
            "online: the reward for each step while learning, over the last tenth of the steps.",
        ]
    header = "agent", "policy", "95% interval", "worst", "best", "online", "95% interval"
    return TextTable(heading(first), header, rows, notes)


def reliability_table(outcomes: list[Outcome]) -> TextTable:
    """Failures, and the cost of reaching the threshold."""
    threshold, rows = outcomes[0].statistics["threshold"], []
    for row in (outcome.statistics for outcome in outcomes):
        cost = [ABSENT] * 3
        if not math.isnan(threshold):
            cost[0] = f"{row['reached']}/{row['runs']}"
        if math.isfinite(row["steps_to_threshold"]):
            cost[1:] = f"{row['steps_to_threshold']:,.0f}", f"{row['seconds_to_threshold']:.2g}"
        troubles = percent(row["failure_rate"]), str(row["diverged"]), str(row["crashed"]), percent(row["cap_rate"])
        rows.append([row["agent"], *cost, *troubles])
    notes = [
        "steps, seconds: medians, to the first evaluation at or above the threshold.",
        "failed: ended below it, diverged or crashed. capped: final episodes cut short.",
    ]
    title = f"Reaching a {'gain' if outcomes[0].task.average_reward else 'return'} of {figure(threshold)}"
    if math.isnan(outcomes[0].task.threshold):
        title += f", which is {THRESHOLD_SHARE:.0%} of the way from random to optimal"
    if math.isnan(threshold):
        title, notes = "Failures (give a threshold to count more)", ["capped: final episodes cut short."]
    header = "agent", "reached", "steps", "seconds", "failed", "diverged", "crashed", "capped"
    return TextTable(title, header, rows, notes + irregularities(outcomes))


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


def _differences_table(results: "Results", every_pair: bool) -> TextTable:
    best, *others = (outcome.agent for outcome in results.ranking())
    found = results.differences() if every_pair else [results.difference(other, best) for other in others]
    rows = [
        (row["first"], row["second"], figure(row["difference"]), span(row["low"], row["high"]), row["verdict"])
        for row in found
    ]
    notes = [f"A verdict needs {FEWEST_FOR_A_VERDICT} seeds."] * (len(results.seeds) < FEWEST_FOR_A_VERDICT)
    header = "agent", "against", "difference", "95% interval", "verdict"
    score = "gain" if results.outcomes[0].task.average_reward else "return"
    return TextTable(f"Differences in the policy's {score}", header, rows, notes, n_names=2)
