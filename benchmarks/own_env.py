"""A user's own env or rule beside the built-in equal, and the twins of Gymnasium's envs beside stepping them."""

import math

import gymnasium as gym
from measure import Result, seconds

import rl_agents as rl
from rl_envs import Dynamics, DynamicsEnv


class Cliff(Dynamics):
    row: int
    column: int

    def reset(self, random):
        self.row, self.column = 3, 0

    def step(self, action, random):
        self.row = min(max(self.row + (action == 2) - (action == 0), 0), 3)
        self.column = min(max(self.column + (action == 1) - (action == 3), 0), 11)
        if self.row == 3 and 0 < self.column < 11:
            self.column = 0
            return -100.0, False
        return -1.0, self.row == 3 and self.column == 11

    def observe(self):
        return 12 * self.row + self.column


class MountainCar(Dynamics):
    position: float
    velocity: float

    def reset(self, random):
        self.position, self.velocity = random.uniform(-0.6, -0.4), 0.0

    def step(self, action, random):
        self.velocity += (action - 1) * 0.001 - math.cos(3 * self.position) * 0.0025
        self.velocity = min(max(self.velocity, -0.07), 0.07)
        self.position = min(max(self.position + self.velocity, -1.2), 0.6)
        if self.position == -1.2 and self.velocity < 0:
            self.velocity = 0.0
        return -1.0, self.position >= 0.5 and self.velocity >= 0

    def observe(self):
        return self.position, self.velocity


class OwnRule(rl.ValueRule):
    def update(self, step: rl.Transition) -> None:
        best_next = 0.0 if step.terminated else self.value(step.next_state)
        error = step.reward + self.gamma * best_next - self.q.value(step.state, step.action)
        self.q.nudge(step.state, step.action, error)


class OwnQLearning(rl.ValueAgent):
    rule = OwnRule


def _rates(agent, policy, *runs):
    """Steps a second of a new agent, for each run's env, steps and `fuse`."""

    def job(env, steps, fuse):
        model = agent(policy, env, seed=0, fuse=fuse).learn(steps)
        assert model.compiled == fuse

    times = seconds(*(lambda run=run: job(*run) for run in runs))
    return [steps / time for (_, steps, _), time in zip(runs, times, strict=True)]


def row_18() -> list[Result]:
    """The same laws, written as a user would. Compiling is left out on both sides."""
    results = []
    for dynamics, id, agent, policy, steps in [
        (Cliff(), "rl_envs/Cliff-v0", rl.QLearning, "TabularPolicy", 30_000_000),
        (MountainCar(), "MountainCar-v0", rl.Sarsa, "LinearPolicy", 3_000_000),
    ]:
        built_in = gym.make(id)
        own = DynamicsEnv(dynamics, built_in.observation_space, built_in.action_space)
        own = gym.wrappers.TimeLimit(own, built_in.spec.max_episode_steps)
        rates = _rates(agent, policy, (own, steps, True), (built_in, steps, True))
        results.append(
            Result(f"{agent.__name__} on a user's {type(dynamics).__name__}", *rates, "steps/s", id, 0.7, 0.9)
        )
    cliff = gym.make("rl_envs/Cliff-v0"), 30_000_000, True
    rates = (_rates(agent, "TabularPolicy", cliff)[0] for agent in (OwnQLearning, rl.QLearning))
    return [*results, Result("A user's Q-learning rule on the cliff", *rates, "steps/s", "QLearning", 0.7, 0.9)]


def row_19() -> list[Result]:
    """Monte Carlo's steps all cost the same, so its stepped run is the shorter."""
    results = []
    for agent, policy, id, fused, stepped, *targets in [
        (rl.PPO, "MlpPolicy", "Acrobot-v1", 20_480, 20_480, 4, 7),
        (rl.MonteCarlo, "TabularPolicy", "Blackjack-v1", 5_000_000, 30_000, 50, 300),
    ]:
        rates = _rates(agent, policy, (gym.make(id), fused, True), (gym.make(id), stepped, False))
        results.append(Result(f"{agent.__name__} on {id}", *rates, "steps/s", "fuse=False", *targets))
    return results
