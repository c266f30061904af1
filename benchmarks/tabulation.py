"""Row 17: tabulating a hand-written env and then learning on the table, against stepping that env.

Each side is a whole process: this file, run as a script.
"""

import random
import resource
import sys

import gymnasium as gym
import numpy as np
from gymnasium import spaces

STEPS, STEPPED = 20_000_000, 500_000


class Field(gym.Env):
    """A 100×100 grid with rocks, where one move in five goes astray. It keeps a score, and counts its own steps."""

    action_space, observation_space = spaces.Discrete(4), spaces.Discrete(10_000)
    moves = [(0, 1), (1, 0), (0, -1), (-1, 0)]

    def __init__(self, max_steps=None):
        self.max_steps, self.rocks = max_steps, {(row, row * 37 % 100) for row in range(5, 95)}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column, self.steps, self.score = 0, 0, 0, 0.0
        return 0, {}

    def step(self, action):
        if random.random() < 0.2:
            action = (action + random.choice([1, 3])) % 4
        down, right = self.moves[action]
        self.row, self.column = min(max(self.row + down, 0), 99), min(max(self.column + right, 0), 99)
        arrived = self.row == self.column == 99
        reward = -10.0 if (self.row, self.column) in self.rocks else -1.0
        self.steps += 1
        self.score += reward
        late = self.max_steps is not None and self.steps >= self.max_steps
        return self.row * 100 + self.column, reward, arrived, late, {"score": self.score}


class ArrayField(Field):
    """A grid of that size in the style of Gymnasium's tutorial, with NumPy. One move in five has no effect."""

    moves = np.array(Field.moves)

    def reset(self, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.position, self.goal = np.array([0, 0]), np.array([99, 99])
        return 0, {}

    def step(self, action):
        if self.np_random.random() < 0.8:
            self.position = np.clip(self.position + self.moves[action], 0, 99)
        arrived = np.array_equal(self.position, self.goal)
        return int(self.position[0] * 100 + self.position[1]), -1.0, arrived, False, {}


class BranchingField(Field):
    """It tests its step counter with `if`."""

    def step(self, action):
        observation, reward, arrived, late, info = super().step(action)
        if late:
            return observation, reward, arrived, True, info
        return observation, reward, arrived, False, info


CASES = {
    "NumPy, under TimeLimit": lambda: gym.wrappers.TimeLimit(ArrayField(), 1000),
    "plain Python, under TimeLimit": lambda: gym.wrappers.TimeLimit(Field(), 1000),
    "plain Python, with its own step counter": lambda: Field(1000),
    "plain Python, branching on its step counter": lambda: BranchingField(1000),
}


def processor_seconds(*arguments):
    from measure import python

    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    python(__file__, *map(str, arguments))
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def row_17():
    from measure import Result

    for case in CASES:
        ours = min(processor_seconds(case, "table", STEPS) for _ in range(2))  # the first may compile
        start = min(processor_seconds(case, "env", 1) for _ in range(2))
        stepping = start + (processor_seconds(case, "env", STEPPED) - start) * STEPS / STEPPED
        yield Result(f"10,000 states, {case}", ours, stepping, "s", "stepping it, scaled up from 500k steps", 20, 50)


if __name__ == "__main__":
    from rl_agents import QLearning
    from rl_envs import tabulate

    env = CASES[sys.argv[1]]()
    QLearning("TabularPolicy", tabulate(env) if sys.argv[2] == "table" else env, seed=0).learn(int(sys.argv[3]))
