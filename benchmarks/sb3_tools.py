"""What SB3's Monitor and callbacks cost: `QLearning` on Taxi with each, beside the same run without."""

import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
from measure import Result, seconds
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.monitor import Monitor

from rl_agents import Every, QLearning

STEPS, INTERVAL = 20_000_000, 1_000_000
TAXI, OTHER_TAXI = gym.make("Taxi-v4"), gym.make("Taxi-v4")


def learn(root, wrap=lambda env, folder: env, callback=lambda folder: None):
    folder = tempfile.mkdtemp(dir=root)
    env = wrap(TAXI, folder)
    model = QLearning("TabularPolicy", env, learning_rate=0.5, epsilon=0.1, seed=0).learn(STEPS, callback(folder))
    env.close()
    assert model.compiled and model.num_timesteps == STEPS


def monitor(env, folder):
    return Monitor(env)


def checkpoints(folder):
    return CheckpointCallback(INTERVAL, folder)


def evaluations(folder):
    return EvalCallback(Monitor(OTHER_TAXI), eval_freq=INTERVAL, verbose=0)


CASES = {
    "Monitor, and a checkpoint every 1M steps": {"wrap": monitor, "callback": checkpoints},
    "Monitor": {"wrap": monitor},
    "Monitor with a file": {"wrap": Monitor},
    "EvalCallback every 1M steps": {"callback": evaluations},
    "Every(steps=10_000)": {"callback": lambda folder: Every(lambda model: None, steps=10_000)},
}


def row_16():
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as root:  # on a real disk, which the system's folder may not be
        bare, *times = seconds(partial(learn, root), *(partial(learn, root, **tools) for tools in CASES.values()))
    return [
        Result(f"QLearning, Taxi-v4: {case}", STEPS / taken, STEPS / bare, "steps/s", "without")
        for case, taken in zip(CASES, times, strict=True)
    ]
