"""A loop in which independent runs take turns, a step each, and the forms of some parts that suit it.

Each step of one run waits for the last. With several runs, the processor works on one while another waits. It then
pays to do more arithmetic in order to guess fewer branches, which would slow a single run. No result changes.
"""

import functools
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from rl_agents.approximators.linear import Table
from rl_agents.experience import Rows, State
from rl_agents.experiments.snapshot import Snapshot
from rl_agents.loops.fused import FusedLoop, Simulator
from rl_agents.loops.interaction import LOG_SIZE, Interaction
from rl_agents.loops.learner import Learner
from rl_agents.rules.bandits import GradientBanditRule, ThompsonRule, UCBRule
from rl_agents.rules.exploration import EpsilonGreedyExploration, TableEpsilonGreedy
from rl_agents.rules.prediction import TDRule
from rl_agents.rules.q_learning import QLearningRule
from rl_agents.rules.sarsa import ExpectedSarsaRule, SarsaRule
from rl_agents.schedules import Clock
from rl_envs.bandits.arms import Arms, GaussianArms
from rl_envs.compiled import Array, Part, separate
from rl_envs.compiled.primitives import count_bits, largest_bits, pick
from rl_envs.compiled.random import NormalDraws, Random, Uniform, pcg_jumps
from rl_envs.compiled.users_code import users_code_in
from rl_envs.dynamics import TableDynamics
from rl_envs.mdp import make_read_only

TD_RULES = QLearningRule, SarsaRule, ExpectedSarsaRule, TDRule
ONE_STEP_RULES = *TD_RULES, UCBRule, ThompsonRule, GradientBanditRule
MOST_ACTIONS_AS_BITS = 12
PAUSED, REACHED, DIVERGED = range(3)

P = TypeVar("P", bound=Part)


class InterleavedLoop(FusedLoop, trusted=True):
    """Each of the first `n_runs` simulators has an agent of its own. The clock counts the steps of one."""

    snapshots: list[Snapshot]
    weights: list[Rows]
    n_runs: int = 0
    running: list[Simulator]  # the `n_running` that have episodes left, twice over
    n_running: int = 0
    safe_steps: int = 0  # in so many, none can pass its last episode or fill its log

    def __init__(self, copies: Sequence[tuple[Simulator, Array]], functions: Collection[str], episodes: int) -> None:
        """`copies` are packed simulators with their memories, and `functions` name their rules' approximators."""
        self.simulators, self.clock, self.stop_episodes = [simulator for simulator, _ in copies], Clock(), episodes
        self.snapshots = [Snapshot(simulator, [memory]) for simulator, memory in copies]
        rules = [simulator.interaction.rule for simulator in self.simulators]
        self.weights = [Rows(data=getattr(rule, name).weights[None]) for rule in rules for name in functions]
        self.rule, self.log, self.running = rules[0], self.simulators[0].interaction.log, self.simulators * 2

    def begin(self, first_run: int, n_runs: int) -> None:
        self.n_runs, self.clock.steps = n_runs, 0
        for i in range(n_runs):
            self.snapshots[i].restore(first_run + i)

    def run_to(self, steps: int) -> int:
        """It is PAUSED after a slice of time, or when a log of episodes is full."""
        self.stop_steps = steps
        self.run()
        for i in range(len(self.weights)):
            if not self.weights[i].is_finite(0):
                return DIVERGED
        return REACHED if self.n_running == 0 or self.clock.steps >= steps else PAUSED

    def must_stop(self) -> bool:
        """Also see which runs go on, and how far they can."""
        self.n_running, self.safe_steps = 0, self.stop_steps - self.clock.steps
        for i in range(self.n_runs):
            each = self.simulators[i].interaction
            episodes_left = self.stop_episodes - each.clock.episodes
            if episodes_left > 0:
                self.safe_steps = min(self.safe_steps, episodes_left, LOG_SIZE - each.log.count)
                self.running[self.n_running] = self.simulators[i]
                self.n_running += 1
        for i in range(self.n_running):
            self.running[self.n_running + i] = self.running[i]
        return self.n_running == 0 or self.safe_steps <= 0

    def run_until(self, steps: int) -> None:
        """An action is chosen half a round before it is taken, so that taking it need not wait."""
        rounds, n, ahead = min(steps - self.clock.steps, self.safe_steps), self.n_running, self.n_running // 2
        self.clock.steps += rounds
        for i in range(ahead):
            self.running[i].interaction.choose()
        for left in range(rounds, 0, -1):
            to_choose = n if left > 1 else n - ahead
            for i in range(n):
                if i < to_choose:
                    self.running[i + ahead].interaction.choose()
                self.running[i].step()


class BranchlessEpsilonGreedy(EpsilonGreedyExploration, trusted=True):
    """Draws from a set of actions, which is all of them or the best. A set is a number with a bit for each action."""

    members: Array  # for each set in turn, a row that begins with its actions

    def sample(self, rule: Any, state: State, random: Random) -> int:
        explores, values = self.explores(rule, state, random), rule.action_values(state)
        actions = pick(explores, (1 << len(values)) - 1, largest_bits(values))
        return self.members[actions * len(values) + random.below_if_several(count_bits(actions))]


@functools.cache
def _members(n_actions: int) -> Array:
    holds = np.arange(2**n_actions)[:, None] >> np.arange(n_actions) & 1
    return make_read_only(np.argsort(-holds, kind="stable").astype(np.int8).ravel())[0]


class UncountedTable(Table, trusted=True):
    """For runs in which nothing reads the visits."""

    def visit(self, state: State, action: int) -> None:
        pass


class SharedRowDynamics(TableDynamics, trusted=True):
    """For a table that is known to have `shared` thresholds."""

    def outcome(self, pair: int, draw: float) -> int:
        return pair * self.width + self.passed(0, draw)


class SkippingDynamics(TableDynamics, trusted=True):
    """For certain outcomes. The draws that its steps would ignore are jumped over at the next reset."""

    jumps: Array
    ignored: int
    draw_start = TableDynamics.reset

    def draw(self, random: Uniform) -> float:
        self.ignored += 1
        return 0.0

    @separate  # which leaves more registers to the loop
    def reset(self, random: Any) -> None:
        random.skip(self.ignored, self.jumps)
        self.ignored = 0
        self.draw_start(random)


class PredrawnArms(GaussianArms, trusted=True):
    draws: NormalDraws

    def noise(self, random: Uniform) -> float:
        return self.draws.next(random)


class UnwatchedInteraction(Interaction, trusted=True):
    def note_latest(self, reward: float, terminated: bool, truncated: bool) -> None:
        pass


class UnloggedInteraction(UnwatchedInteraction, trusted=True):
    def add_to_log(self) -> None:
        pass


def gains(learner: Learner, simulator: Simulator) -> bool:
    """Whether runs are faster interleaved. Traces, models and masks add branches, which get harder to guess."""
    on_tables = isinstance(learner.estimate, Table) and isinstance(simulator.dynamics, TableDynamics | Arms)
    is_simple = type(learner.rule) in ONE_STEP_RULES and on_tables and learner.states.masks is None
    return is_simple and not users_code_in(simulator.layout())


def learns_by_visits(learner: Learner) -> bool:
    by_schedule = any(each.counts_visits for named in learner.schedules.named.values() for each in named)
    return by_schedule or type(learner.rule) not in TD_RULES


def interleaved_form(learner: Learner, keeps_history: bool, keeps_visits: bool, part: Part) -> Part:
    """`part`, or a faster one that does the same in an `InterleavedLoop`."""
    kind, n_actions = type(part), learner.states.actions.n
    if type(part) is Table and not keeps_visits:
        return _as(UncountedTable, part, visits=make_read_only(np.zeros_like(part.visits))[0])
    if type(part) is TableDynamics and part.width == 1 and part.always_draws and not part.noisy:
        return _as(SkippingDynamics, part, jumps=pcg_jumps(), ignored=0)
    if type(part) is TableDynamics and part.width > 1 and part.shared:
        return _as(SharedRowDynamics, part)
    if kind is TableEpsilonGreedy and 2 <= n_actions <= MOST_ACTIONS_AS_BITS:
        return _as(BranchlessEpsilonGreedy, part, members=_members(n_actions))
    if kind is Interaction:
        return _as(UnwatchedInteraction if keeps_history else UnloggedInteraction, part)
    return _as(PredrawnArms, part, draws=NormalDraws()) if kind is GaussianArms else part


def _as(subclass: type[P], part: Part, **more: Any) -> P:
    other: P = subclass.__new__(subclass)
    Part.__init__(other, **{name: getattr(part, name) for name in subclass.fields.keys() - more}, **more)
    return other
