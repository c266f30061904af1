"""Chapter 8: which updates to spend computation on."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rl_agents import State, Transition, ValueAgent, ValueRule, policy_evaluation
from rl_agents.figures.training import snapshots, tabular
from rl_agents.plots.panels import label, panels, shades
from rl_agents.plots.style import GREY, SERIES
from rl_agents.wording import counted
from rl_envs import FiniteEnv, FiniteMDP
from rl_envs.compiled import Array

ENDING = 0.1  # the chance that a step ends the episode


def figure_8_7() -> Figure:
    """Expected and sample updates.

    These are exact: with b equally likely next states, t sample updates leave an error of √((b − 1) / bt).
    """
    figure, ax = panels("Figure 8.7: the efficiency of expected and sample updates")
    ax.plot([0, 1, 1, 2], [1, 1, 0, 0], color=GREY, label="an expected update")
    for b, colour in zip((2, 10, 100, 1000, 10_000), shades(5), strict=True):
        t = np.arange(1, 2 * b + 1)
        ax.plot([0, *t / b], [1, *np.sqrt((b - 1) / (b * t))], color=colour, label=f"sample updates, b = {b:,}")
    ticks = {"xticks": [0, 1, 2], "xticklabels": ["0", "b", "2b"]}
    label(ax, "computations of max Q(s′, ·)", "RMS error in the value estimate", "upper right", **ticks)
    return figure


class ExpectedUpdateRule(ValueRule, trusted=True):
    """One expected update a step, from a given model: of the pair just taken, or of each pair in turn. Section 8.6."""

    on_policy: bool
    successors: Array  # for each pair, its equally likely next states
    mean_rewards: Array
    turn: int = 0

    def update(self, step: Transition) -> None:
        pair = self.q.index(step.state, step.action) if self.on_policy else self.turn % len(self.mean_rewards)
        self.turn += 1
        total = 0.0
        for successor in self.successors[pair]:
            total += self.value(State(successor, None, None))
        self.q.weights[pair] = self.mean_rewards[pair] + (1 - ENDING) * total / self.successors.shape[1]


class Planner(ValueAgent):
    """Plans on a task from `random_task`.

    :param on_policy: whether it updates along its own episodes, instead of sweeping.
    """

    rule = ExpectedUpdateRule
    on_policy: bool = True

    def parts(self, q: Any) -> dict[str, Any]:
        mdp, by_pair = self.env.unwrapped.mdp, (len(q.weights), -1)
        successors = mdp.next_states.reshape(by_pair)[:, :-1].astype(np.int64)
        return {"successors": successors, "mean_rewards": (mdp.probabilities * mdp.rewards).reshape(by_pair).sum(1)}


def random_task(n_states: int, b: int, seed: int) -> FiniteEnv:
    """From state 0, each of two actions leads to one of b random states or to the end, with a Gaussian reward."""
    random, shape, ends = np.random.default_rng(seed), (n_states, 2, b + 1), np.arange(b + 1) == b
    outcomes = (
        np.where(ends, ENDING, (1 - ENDING) / b),
        random.integers(n_states, size=shape),
        random.normal(size=shape),
    )
    return FiniteEnv(FiniteMDP.from_branches(np.arange(n_states) == 0, *outcomes, ends))


def start_values(env: FiniteEnv, on_policy: bool, updates: Array, seed: int) -> Array:
    """The value of the start under the greedy policy, after each number of updates."""
    model = tabular(Planner, 1.0, on_policy=on_policy)(env=env, seed=seed)
    policies = snapshots(model, updates, lambda model: model.q_table.argmax(axis=1), "timesteps")
    return np.array([policy_evaluation(env, policy, horizon=40).start_value for policy in policies])


def figure_8_8(runs: int = 20) -> Figure:
    """Updates along on-policy trajectories, and uniform sweeps.

    The book averages 200 tasks. Each greedy policy is valued here over its first 40 steps, by which 98.5% of episodes
    have ended.
    """
    figure, axes = panels(f"Figure 8.8: on-policy and uniform updates ({runs:,} random tasks)", 1, 2, (10, 4.4))
    for ax, n_states, branchings in zip(axes, (1000, 10_000), ((1, 3, 10), (1,)), strict=True):
        updates = np.array([0, 0.25, 1, 2, 4, 7, 12, 20]) * n_states
        for b, colour in zip(branchings, SERIES, strict=False):
            tasks = [random_task(n_states, b, seed) for seed in range(runs)]
            for name, dashes in ("on-policy", "-"), ("uniform", "--"):
                values = [start_values(env, name == "on-policy", updates, seed) for seed, env in enumerate(tasks)]
                ax.plot(updates, np.mean(values, axis=0), dashes, color=colour, label=f"b = {b}, {name}")
        label(ax, "expected updates", "the greedy policy's value", None, title=counted(n_states, "state"))
        ax.locator_params("x", nbins=5)
        ax.legend(loc="lower right", ncols=3, fontsize="x-small")
    return figure
