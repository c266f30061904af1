"""CPU seconds of each feature on grids of 1,000, 10,000 and 100,000 cells, from Python and from the command line.

python benchmarks/sizes.py [a word from the names of the lines to run]
"""

import io
import os
import random
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

import gymnasium as gym
import numpy as np
from measure import python

import rl_agents as rl
import rl_envs

SIDES, STEPS = (32, 100, 316), 1_000_000
SCRATCH = tempfile.TemporaryDirectory()


class Meadow(gym.Env):
    """A hand-written grid with ponds, where one move in ten fails."""

    def __init__(self, side=10):
        self.side = side
        self.action_space, self.observation_space = gym.spaces.Discrete(4), gym.spaces.Discrete(side * side)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.y = self.steps = 0
        return 0, {}

    def step(self, action):
        if random.random() < 0.9:
            self.x = min(max(self.x + (action == 0) - (action == 1), 0), self.side - 1)
            self.y = min(max(self.y + (action == 2) - (action == 3), 0), self.side - 1)
        self.steps += 1
        reward = -5 if self.x * self.y % 7 == 3 else -1
        return self.y * self.side + self.x, reward, self.x == self.y == self.side - 1, self.steps >= 6 * self.side, {}


def maze_file(side):
    cells = np.where(np.random.default_rng(side).random((side, side)) < 0.12, "#", ".")
    cells[:3, :3] = cells[-3:, -3:] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    (path := Path(SCRATCH.name, f"{side}.txt")).write_text("\n".join(map("".join, cells)))
    return path


def maze(side):
    return gym.make("rl_envs/GridWorld-v0", layout=maze_file(side), slip=0.1, max_episode_steps=6 * side)


def learning(agent, steps=STEPS, wrap=lambda env: env, **settings):
    return lambda side: partial(agent("TabularPolicy", wrap(maze(side)), seed=0, **settings).learn, steps)


def with_agent(job):
    return lambda side: partial(job, rl.QLearning("TabularPolicy", maze(side), seed=0).learn(STEPS))


def save_and_load(model):
    model.save(file := io.BytesIO())
    rl.load(io.BytesIO(file.getvalue()))


def clipped(env):
    return gym.wrappers.ClipReward(env, -0.5, 1)


def comparing(wrap=lambda env: env):
    agents = {agent.__name__: partial(agent, "TabularPolicy") for agent in (rl.QLearning, rl.Sarsa)}
    return lambda side: lambda: str(rl.compare(agents, wrap(maze(side)), STEPS, n_seeds=5, n_jobs=1))


def from_log(side):
    """A hundred rows for each cell."""
    rows, random = 100 * side**2, np.random.default_rng(0)
    states, actions = random.integers(side**2, size=rows + 1), random.integers(4, size=rows)
    log = np.column_stack([states[:-1], actions, random.normal(size=rows), states[1:], random.random(rows) < 0.01])
    return partial(rl.QLearning("TabularPolicy", maze(side)).learn_from, log)


def to_sb3_and_back(side):
    model = rl.PPO("MlpPolicy", maze(side), seed=0)
    return lambda: rl.PPO.from_sb3(model.to_sb3())


def command(text):
    def prepare(side):
        names = {
            "maze": f"gridworld -e layout=@{maze_file(side)} -e slip=0.1",
            "own": f"{__file__}:Meadow -e side={side}",
        }
        return partial(python, "-m", "rl_agents", *text.format(**names).split(), cwd=SCRATCH.name, stderr=DEVNULL)

    return prepare


LINES = {
    "read a layout": lambda side: partial(maze, side),
    "`tabulate`": lambda side: partial(rl_envs.tabulate, Meadow(side)),
    "`diagnose`": lambda side: partial(rl.diagnose, Meadow(side)),
    "`solve`": lambda side: partial(rl.solve, maze(side), 0.99),
    "`solve`, average reward": lambda side: partial(rl.solve, maze(side), average_reward=True),
    "`QLearning`, 1M steps": learning(rl.QLearning),
    "the same under `ClipReward`": learning(rl.QLearning, wrap=clipped),
    "the same with UCB and exploring starts": learning(rl.QLearning, exploration="ucb", exploring_starts=True),
    "the same, measuring regret": learning(rl.QLearning, measure_regret=True),
    "`DynaQ`, 1M steps": learning(rl.DynaQ),
    "`PrioritizedSweeping`, 1M steps": learning(rl.PrioritizedSweeping),
    "`PosteriorSampling`, 10k steps": learning(rl.PosteriorSampling, 10_000),
    "`FittedQ`, 100k steps": learning(rl.FittedQ, 100_000),
    "`learn_from`, 100 rows a cell": from_log,
    "`PPO.to_sb3` and `from_sb3`": to_sb3_and_back,
    "`exact_return`": with_agent(lambda model: rl.exact_return(model, model.env)),
    "`save` and `load`": with_agent(save_and_load),
    "`plot_policy`": with_agent(lambda model: rl.plot_policy(model).figure.savefig(io.BytesIO())),
    "`record`, 200 steps": with_agent(lambda model: rl.record(model, path=Path(SCRATCH.name, "episode.gif"))),
    "show an agent in a notebook": with_agent(lambda model: model._repr_html_()),
    "`compare`, 2 × 5 runs of 1M steps": comparing(),
    "that comparison under `ClipReward`": comparing(clipped),
    "`rl-classics solve`": command("solve {maze} --gamma 0.99"),
    "`rl-classics train`, 1M steps": command("train {maze} --steps 1M"),
    "`rl-classics compare`, as above": command(
        "compare {maze} --agents q-learning sarsa --steps 1M --seeds 5 --jobs 1"
    ),
    "`rl-classics diagnose`": command("diagnose {own}"),
}


def cpu_seconds(prepare, side):
    try:
        job, start = prepare(side), sum(os.times()[:4])
        job()
    except ValueError:
        return "refused"
    return f"{sum(os.times()[:4]) - start:.2f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Seconds | " + " | ".join(f"{side}×{side}" for side in SIDES) + " |\n|---" + "|---" * len(SIDES) + "|")
    for name, prepare in LINES.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            prepare(SIDES[1] - 1)()  # so that it has been compiled
            print(f"| {name} | {' | '.join(cpu_seconds(prepare, side) for side in SIDES)} |", flush=True)
