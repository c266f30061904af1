"""What a comparison found, in plain sentences. One agent is called better only where the seeds show it."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from rl_agents.experiments import statistics
from rl_agents.experiments.outcomes import Outcome
from rl_agents.experiments.reports.summaries import goal
from rl_agents.experiments.reports.tables import Sentences, figure
from rl_agents.experiments.statistics import FEWEST_FOR_A_VERDICT
from rl_agents.wording import counted, listed

if TYPE_CHECKING:
    from rl_agents.experiments.results import Results

ONLINE = "in the last tenth of the steps, exploration included"


class Ranking:
    """The agents by their mean of a score that each run has, the highest first.

    `best` holds the first and all that equal it in every run. `close` holds those that are not clearly behind them.
    """

    def __init__(self, outcomes: list[Outcome], read: Callable[[Outcome], np.ndarray]) -> None:
        scores = {outcome.agent: read(outcome) for outcome in outcomes}
        self.scores = {agent: runs for agent, runs in scores.items() if not np.isnan(runs).any()}
        self.order = sorted(self.scores, key=self.mean, reverse=True)
        self.best = [agent for agent in self.order if not self._gaps(self.order[0], agent).any()]
        self.close = [agent for agent in self.order if agent not in self.best and not self.beats(self.order[0], agent)]

    def mean(self, agent: str) -> float:
        return float(self.scores[agent].mean())

    def beats(self, first: str, second: str) -> bool:
        gaps = self._gaps(first, second)
        return statistics.verdict(statistics.mean(gaps), len(gaps)) == "better"

    def with_means(self, agents: list[str]) -> str:
        return listed([f"{agent} ({figure(self.mean(agent))})" for agent in agents])

    def doubt(self) -> str:
        """Why the best may not be the best, if so. With too few seeds that goes for every lead, and is said once."""
        if not self.close or len(self.scores[self.order[0]]) < FEWEST_FOR_A_VERDICT:
            return ""
        return f"the lead of {self.with_means(self.best)} over {self.with_means(self.close)} could be luck"

    def _gaps(self, first: str, second: str) -> np.ndarray:
        return statistics.gaps(self.scores[first], self.scores[second])


def conclusions(results: "Results") -> list[Sentences]:
    """Across the envs, if there are several, and then on each."""
    return [*_overall(results), *(_on_one_env(results[env].outcomes) for env in results.envs)]


def _on_one_env(outcomes: list[Outcome]) -> Sentences:
    first, n_seeds = outcomes[0], len(outcomes[0].runs)
    title = (
        f"On {first.task.name}, after {counted(first.points[-1], 'step')} ({counted(n_seeds, 'run')} of each agent):"
    )
    ran = [outcome for outcome in outcomes if outcome.finished_runs]
    learners = [outcome for outcome in ran if not outcome.only_predicts]
    lines = []
    if learners and first.every_policy_is_optimal:
        lines += [f"Random actions already earn the optimal {figure(first.optimal)}, so there is nothing to improve."]
    elif learners:
        final = Ranking(learners, lambda outcome: outcome.final_returns)
        lines += [_final_policies(final, first), *_while_learning(learners, final), *_solving(learners)]
        if len(learners) > 1 and n_seeds < FEWEST_FOR_A_VERDICT:
            lines += [f"Any lead here could be luck: telling agents apart needs {FEWEST_FOR_A_VERDICT} seeds or more."]
    if predictors := [outcome.agent for outcome in ran if outcome.only_predicts]:
        lines += [
            f"{_doing(predictors, 'estimate')} the values of a fixed policy, so returns cannot show what was learned. "
            "For the errors of the estimates, use `replicate`."
        ]
    if failed := {o.agent: count for o in outcomes if (count := o.statistics["diverged"] + o.statistics["crashed"])}:
        counts = listed([f"{counted(count, 'run')} of {agent}" for agent, count in failed.items()])
        lines += [f"{counts} diverged or crashed: the notes say why."]
    return Sentences(title, lines)


def _doing(agents: list[str], verb: str) -> str:
    """As in "A ends" and "A and B end"."""
    return f"{listed(agents)} {verb}{'s' * (len(agents) == 1)}"


def _final_policies(final: Ranking, first: Outcome) -> str:
    top = final.mean(final.order[0])
    if math.isclose(top, first.optimal, rel_tol=1e-9):
        scale = "That is optimal."
    elif top <= first.random:
        scale = f"That is no better than random actions, which earn {figure(first.random)}."
    elif first.exact:
        scale = f"The optimum is {figure(first.optimal)}."
    else:
        scale = f"Random actions earn {figure(first.random)}."
    score, others = f"{figure(top)} {first.unit}", final.order[len(final.best) :]
    if not others:
        tie = "ends with a policy that earns" if len(final.best) == 1 else "tie: their final policies earn"
        return f"{listed(final.best)} {tie} {score}. {scale}"
    if final.doubt():
        return f"No agent clearly ends with the best policy: {final.doubt()}. The top score is {score}. {scale}"
    second = [agent for agent in others if math.isclose(final.mean(agent), final.mean(others[0]))]
    following = f"{_doing(second, 'come')} next, with {figure(final.mean(others[0]))}."
    return f"{_doing(final.best, 'end')} with the best policy: {score}. {scale} {following}"


def _while_learning(outcomes: list[Outcome], final: Ranking) -> list[str]:
    """Who earns the most with exploration included, and above all whether that reverses the final order."""
    online = Ranking(outcomes, lambda outcome: outcome.column("online_final"))
    if not online.order:
        return []
    winners = [agent for agent in online.order if agent in final.best][-1:]
    ahead = [
        agent for agent in online.order for winner in winners if agent not in final.best and online.beats(agent, winner)
    ]
    reversal = []
    if ahead:
        more = f"earn{'s' * (len(ahead) == 1)} more than {online.with_means(winners)}"
        reversal = [f"While learning, though, {online.with_means(ahead)} {more} {ONLINE}."]
    if online.order[0] in ahead:
        return reversal
    if online.doubt():
        return [f"While learning, none clearly earns the most: {online.doubt()}.", *reversal]
    score = f"{'the most: ' * (len(online.best) < len(online.order))}{figure(online.mean(online.order[0]))}"
    return [f"While learning, {_doing(online.best, 'earn')} {score} {outcomes[0].unit} {ONLINE}.", *reversal]


def _solving(outcomes: list[Outcome]) -> list[str]:
    """How many runs end at or above the threshold, and who is clearly the first to get there."""
    threshold, n_runs = outcomes[0].statistics["threshold"], len(outcomes[0].runs)
    if math.isnan(threshold):
        return []
    counts = {outcome.agent: outcome.statistics["solved"] for outcome in outcomes}
    shares = [
        f"{count:,} of {n_runs:,} for {listed([agent for agent in counts if counts[agent] == count])}"
        for count in sorted(set(counts.values()) - {0}, reverse=True)
    ] + ["none for the rest"] * (not all(counts.values()))
    ends = f"Runs that end there: {'; '.join(shares)}" if any(counts.values()) else "No run ends there"
    lines = [f"The task counts as solved at {goal(outcomes[0])}. {ends}."]
    solvers = [outcome for outcome in outcomes if 2 * counts[outcome.agent] > n_runs]
    steps = {outcome.agent: outcome.statistics["steps_to_threshold"] for outcome in solvers}
    speed = Ranking(solvers, lambda outcome: -outcome.first_successes)
    first, *others = speed.order or [""]
    if others and all(steps[first] < steps[other] and speed.beats(first, other) for other in others):
        lines += [f"{first} gets there first, typically within {counted(round(steps[first]), 'step')}."]
    return lines


def _overall(results: "Results") -> list[Sentences]:
    """The agents' order by their interquartile means. Intervals that overlap the best one's leave it open."""
    predictors = {outcome.agent for outcome in results.outcomes if outcome.only_predicts}
    means = results.interquartile_means() if len(results.envs) > 1 else {}
    if not (order := sorted((a for a in means if a not in predictors), key=lambda agent: -means[agent].value)):
        return []
    top = means[order[0]]
    best = [agent for agent in order if math.isclose(means[agent].value, top.value, rel_tol=1e-9)]
    few = len(results.seeds) < FEWEST_FOR_A_VERDICT
    close = [f"{a} ({figure(means[a].value)})" for a in order[len(best) :] if few or means[a].high >= top.low]
    scale = "The scale runs from 0 for random actions to 1 for the best score."
    if close:
        lead = f"the lead of {listed(best)} ({figure(top.value)}) over {listed(close)}"
        line = f"No agent is clearly the best: {lead} could be luck."
    else:
        line = f"{_doing(best, 'score')} {'the highest: ' * (len(best) < len(order))}{figure(top.value)}."
    return [Sentences(f"Across the {len(results.envs)} envs:", [f"{line} {scale}"])]
