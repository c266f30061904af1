"""The distribution over states under a policy, followed step by step."""

import numpy as np

from rl_agents.planning.backups import OUTCOMES_BETWEEN_INTERRUPTS
from rl_agents.planning.compiled_mdp import NEGLIGIBLE, CompiledMDP
from rl_agents.planning.local_chain import MOST_STEPS, LocalChain
from rl_envs.compiled import Array
from rl_envs.mdp import FiniteMDP

FEWEST_STATES, FEWEST_STEPS = 32, 8  # for which a `LocalChain` is made
MOST_GROWTH = 3  # in its rows, over the states that it starts from


class StateDistribution(CompiledMDP, trusted=True):
    """The chance of being in each state. Row `now` of `active` lists the `count` states whose `mass` is not zero."""

    local: LocalChain
    has_branches: bool  # whether any action has several outcomes
    gamma: float
    start: Array
    start_states: Array
    stochastic: bool = False
    actions: Array
    chances: Array
    mass: Array
    active: Array
    now: int = 0
    count: int = 0
    step: int = 0
    total: float = 0.0
    discount: float = 1.0
    running: float = 1.0
    negligible: float = NEGLIGIBLE
    # An earlier distribution. If it comes round again, whole periods can be skipped (Brent's cycle detection).
    saved_states: Array
    saved_mass: Array
    saved_count: int = -1
    saved_step: int = 0
    since_saved: float = 0.0

    def __init__(self, mdp: FiniteMDP, gamma: float) -> None:
        super().__init__(mdp)
        n, self.local, self.has_branches = mdp.n_states, LocalChain(mdp), mdp.width > 1
        self.gamma, self.start, self.start_states = gamma, mdp.start, mdp.start_states
        self.actions, self.chances = np.zeros(n, np.int64), np.zeros((0, 0))
        self.mass, self.active = np.zeros((2, n)), np.zeros((2, n + 1), np.int64)
        self.saved_states, self.saved_mass = np.zeros(n, np.int64), np.zeros(n)

    def allow_error(self, tol: float, horizon: int) -> None:
        """Each outcome, at each step, can lose a `negligible` chance of the largest reward at every later step."""
        sizes = abs(self.rewards)
        share = sizes.min(where=sizes > 0, initial=np.inf) / sizes.max() if sizes.any() else 1.0
        self.negligible = max(NEGLIGIBLE, tol * share / (len(sizes) * float(horizon) ** 2))

    def restart(self) -> None:
        for slot in range(self.count):
            self.mass[self.now, self.active[self.now, slot]] = 0.0
        self.count, self.step, self.total, self.discount = len(self.start_states), 0, 0.0, 1.0
        for slot in range(self.count):
            state = self.active[self.now, slot] = self.start_states[slot]
            self.mass[self.now, state] = self.start[state]

    def advance(self, last: int) -> bool:
        """Move toward step `last`. Return whether there is more to do, after a time in which Ctrl-C can wait."""
        moves = 1 + OUTCOMES_BETWEEN_INTERRUPTS * self.n_states // len(self.probabilities)
        longest_leap = 1 + min(MOST_STEPS - 1, 10 * moves // self.n_states)
        while self.count > 0 and self.step < last and moves > 0:
            if self.saved_count < 0 or self.step > 2 * self.saved_step:
                self.save()
            steps = min(last - self.step, self.step, longest_leap)  # never more than so far: they may all be over soon
            if (self.has_branches or self.stochastic) and self.count >= FEWEST_STATES and steps >= FEWEST_STEPS:
                moves -= self.count * (2 + steps // 10)
                self.leap(steps)
            else:
                moves -= self.count
                self.move()
            if self.repeats():
                self.skip_periods(last)
        self.running = 0.0
        for slot in range(self.count):
            self.running += self.mass[self.now, self.active[self.now, slot]]
        return self.count > 0 and self.step < last

    def move(self) -> None:
        here, reward, count = self.mass[self.now], 0.0, 0
        for slot in range(self.count):
            state = self.active[self.now, slot]
            mass, here[state] = here[state], 0.0
            if self.stochastic:
                for action in range(self.n_actions):
                    gain, count = self.spread(
                        state * self.n_actions + action, mass * self.chances[state, action], count
                    )
                    reward += gain
            else:
                gain, count = self.spread(state * self.n_actions + self.actions[state], mass, count)
                reward += gain
        self.now, self.count = 1 - self.now, count
        self.earn(reward)

    def earn(self, reward: float) -> None:
        self.total += self.discount * reward
        self.since_saved += self.discount * reward
        self.step, self.discount = self.step + 1, self.discount * self.gamma

    def spread(self, pair: int, mass: float, count: int) -> tuple[float, int]:
        """Share `mass` among the pair's outcomes. Return its reward, and the new count of states arrived at."""
        there, arrived, reward, outcome = self.mass[1 - self.now], self.active[1 - self.now], 0.0, self.offsets[pair]
        while outcome < self.offsets[pair + 1]:
            chance, following = mass * self.probabilities[outcome], self.next_states[outcome]
            reward += chance * self.rewards[outcome]
            if chance > self.negligible and not self.terminated[outcome]:
                arrived[count] = following
                count += there[following] == 0
                there[following] += chance
            outcome += 1
        return reward, count

    def leap(self, most: int) -> None:
        """Take up to `most` steps in a copy of the chain, which is made as far as they can lead."""
        local, here, active = self.local, self.mass[self.now], self.active[self.now]
        local.clear()
        for slot in range(self.count):
            local.mass[local.row_of(active[slot])], here[active[slot]] = here[active[slot]], 0.0
        steps = copied = 0
        while steps < most and local.n_rows <= MOST_GROWTH * self.count:
            first, copied = copied, local.n_rows
            for row in range(first, copied):
                self.copy_actions(row)
            local.end_step(steps)
            steps += 1
        for step in range(steps):
            self.earn(local.move(step, self.negligible))
        self.count = 0
        for row in range(local.n_rows):
            active[self.count], here[local.states[row]] = local.states[row], local.mass[row]
            self.count += local.mass[row] > 0

    def copy_actions(self, row: int) -> None:
        state = self.local.states[row]
        if self.stochastic:
            for action in range(self.n_actions):
                self.local.add_action(row, action, self.chances[state, action])
        else:
            self.local.add_action(row, self.actions[state], 1.0)

    def save(self) -> None:
        self.saved_count, self.saved_step, self.since_saved = self.count, self.step, 0.0
        for slot in range(self.count):
            state = self.saved_states[slot] = self.active[self.now, slot]
            self.saved_mass[slot] = self.mass[self.now, state]

    def repeats(self) -> bool:
        if self.count != self.saved_count:
            return False
        slot = 0
        while slot < self.count and self.mass[self.now, self.saved_states[slot]] == self.saved_mass[slot]:
            slot += 1
        return slot == self.count

    def skip_periods(self, last: int) -> None:
        period = self.step - self.saved_step
        periods, ratio = (last - self.step) // period, self.gamma ** float(period)
        shrink = ratio ** float(periods)
        self.total += self.since_saved * (periods if ratio == 1 else ratio * (1 - shrink) / (1 - ratio))
        self.step, self.discount, self.saved_count = self.step + periods * period, self.discount * shrink, -1
