"""Posterior sampling for reinforcement learning. Strens (2000); Osband, Russo and Van Roy (2013)."""

import math

from rl_agents.approximators.linear import Table
from rl_agents.experience import State, Transition
from rl_agents.rules.bandits import gamma_variate
from rl_agents.rules.base import ActionValueRule
from rl_agents.rules.choices import any_best, largest
from rl_agents.rules.exploration import epsilon_greedy
from rl_agents.rules.outcomes import CountedOutcomes
from rl_envs.compiled import Array, Scratch, separate
from rl_envs.compiled.random import Random, normal_quantile

TOLERANCE = 1e-9


class PosteriorSamplingRule(ActionValueRule, trusted=True):
    """Every so often draws one MDP that fits its counts, and follows that MDP's best policy until the next draw.

    `q` holds the values of the counted model itself, and `drawn_q` those of the draw.
    """

    q: Table
    drawn_q: Table
    outcomes: CountedOutcomes
    squares: Array  # the sum of each pair's squared rewards
    highest_reward: float = 0.0
    prior_std: float
    resample_interval: int
    n_sweeps: int
    steps_to_draw: int = 0
    # The draw. Besides what has been seen, each pair has a chance of one more outcome, which leads to any one state.
    weights: Scratch[Array]
    new_chances: Scratch[Array]
    new_states: Scratch[Array]
    bonuses: Scratch[Array]  # what makes up the drawn mean reward

    def sample(self, state: State, random: Random) -> int:
        return any_best(self.drawn_q.values(state), state.mask, random)

    def probabilities(self, state: State, out: Array) -> None:
        epsilon_greedy(0.0, self.drawn_q.values(state), state.mask, out)

    def update(self, step: Transition) -> None:
        pair = self.q.index(step.state, step.action)
        self.q.visit(step.state, step.action)
        self.outcomes.add(pair, step)
        self.squares[pair] += step.reward * step.reward
        self.highest_reward = max(self.highest_reward, step.reward)
        self.steps_to_draw -= 1
        if self.steps_to_draw <= 0:
            self.steps_to_draw = self.resample_interval
            self.resample()

    def expect_log(self, n_steps: int) -> None:
        """Draw after the log's last step, and not before."""
        self.steps_to_draw = n_steps

    @separate
    def resample(self) -> None:
        self.solve(self.q, False)
        for pair in range(len(self.squares)):
            self.draw(pair)
        self.drawn_q.blend(self.q, 1.0)
        self.solve(self.drawn_q, True)

    def draw(self, pair: int) -> None:
        """The prior is worth one step, to a random state and for the highest reward so far, give or take `prior_std`.

        The chances are Dirichlet: gamma variates over their sum. The mean reward is normal.
        """
        model, random, n = self.outcomes, self.random, self.outcomes.totals[pair]
        new_weight, weight, drawn_sum, seen_sum = gamma_variate(1.0, random), 0.0, 0.0, 0.0
        for k in range(model.n_outcomes(pair)):
            self.weights[pair, k] = gamma_variate(float(model.counts[pair, k]), random)
            weight += self.weights[pair, k]
            drawn_sum += self.weights[pair, k] * model.rewards[pair, k]
            seen_sum += model.counts[pair, k] * model.rewards[pair, k]
        spread = self.prior_std * self.prior_std + max(self.squares[pair] - seen_sum * seen_sum / max(n, 1), 0.0)
        mean = (seen_sum + self.highest_reward + math.sqrt(spread) * normal_quantile(random.random())) / (n + 1)
        self.bonuses[pair] = mean - drawn_sum / (weight + new_weight)
        self.new_chances[pair] = new_weight / (weight + new_weight)
        self.new_states[pair] = random.below(len(self.squares) // self.q.n_outputs)

    @separate
    def solve(self, q: Table, drawn: bool) -> None:
        """Value iteration in place, from the values that `q` has."""
        model = self.outcomes
        for _ in range(self.n_sweeps):
            change = 0.0
            for pair in range(len(self.squares)):
                before = q.weights[pair]
                if drawn:
                    q.weights[pair] = self.drawn_target(pair, q)
                elif model.totals[pair] > 0:
                    q.weights[pair] = model.expected_target(pair, model.counts[pair], q, self.gamma)
                change = max(change, abs(q.weights[pair] - before))
            if change < TOLERANCE:
                break

    def drawn_target(self, pair: int, q: Table) -> float:
        model, chance = self.outcomes, self.new_chances[pair]
        state = model.next_states.get(self.new_states[pair])
        seen = model.expected_target(pair, self.weights[pair], q, self.gamma) if model.totals[pair] > 0 else 0.0
        return self.bonuses[pair] + (1 - chance) * seen + chance * self.gamma * largest(q.values(state), state.mask)
