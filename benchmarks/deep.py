"""Rows 7 to 9: A2C, PPO and DQN with SB3's defaults, beside SB3 and, if they are installed, rejax and rltools.

Those two need environments of their own. Name each one's interpreter in REJAX_PYTHON and RLTOOLS_PYTHON:

    pip install rejax "gymnax<1"
    pip install "rltools[mkl]" gymnasium

`python benchmarks/deep.py` looks for the size of network at which SB3 catches up, with all the cores it can use.
"""

import os
import subprocess
from functools import partial
from pathlib import Path

import gymnasium as gym
from measure import Result, seconds

import rl_agents

ENV = "CartPole-v1"
TARGETS = {"A2C": (50, 200), "PPO": (20, 55), "DQN": (20, 50)}
STEPS = {"A2C": (1_000_000, 2_000), "PPO": (204_800, 4_096), "DQN": (400_000, 4_000)}  # ours, and SB3's


class PythonOnly(gym.Wrapper):
    """A wrapper that nothing is known about, so every step goes through the env's own `step`."""


def beside_sb3(name, case, env=lambda: ENV, shares=(1, 1), targets=(), **settings):
    """`shares` scales the two libraries' budgets. Making the agent is not timed."""
    import stable_baselines3
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count())
    libraries = rl_agents, stable_baselines3
    models = [getattr(library, name)("MlpPolicy", env(), seed=0, device="cpu", **settings) for library in libraries]
    budgets = [int(steps * share) for steps, share in zip(STEPS[name], shares, strict=True)]
    times = seconds(*(partial(model.learn, steps) for model, steps in zip(models, budgets, strict=True)))
    ours, theirs = (model.num_timesteps / time for model, time in zip(models, times, strict=True))
    return Result(f"{name}, {case}", ours, theirs, "steps/s", "SB3", *targets)


def beside_other(peer, name, case, ours):
    """A list of one result, or of none if the peer's interpreter is not named."""
    if not (interpreter := os.environ.get(f"{peer.upper()}_PYTHON")):
        return []
    command = [interpreter, Path(__file__).with_name("deep_peers.py"), peer, name]
    rate = float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-1])
    return [Result(f"{name}, {case}", ours, rate, "steps/s", peer, None, 2)]


def width(units):
    return {"policy_kwargs": {"net_arch": [units, units]}}


def variations(name):
    from stable_baselines3.common.env_util import make_vec_env

    rollout = {n: {"n_steps": 2048 // n} if name == "PPO" else {} for n in (8, 64)}  # the same size for any n
    more = 1 if name == "PPO" else 4
    return [
        *(beside_sb3(name, f"{n} envs", partial(make_vec_env, ENV, n), (1, more), **rollout[n]) for n in (8, 64)),
        beside_sb3(name, "256×256 network", shares=(0.05, 0.5), **width(256)),
        beside_sb3(name, "an env only in Python", lambda: PythonOnly(gym.make(ENV)), (0.1, 0.5)),
    ]


def default(name):
    return beside_sb3(name, "CartPole", targets=TARGETS[name])


def row_7():
    return [default("A2C"), *variations("A2C")]


def row_8():
    first, pendulum = default("PPO"), rl_agents.PPO("MlpPolicy", PythonOnly(gym.make("Pendulum-v1")), seed=0)
    on_pendulum = STEPS["PPO"][0] / seconds(partial(pendulum.learn, STEPS["PPO"][0]))[0]
    return [
        first,
        *beside_other("rejax", "PPO", "CartPole", first.ours),
        *beside_other("rltools", "PPO", "both stepping Pendulum", on_pendulum),  # it has no discrete actions
        *variations("PPO"),
    ]


def row_9():
    first = default("DQN")
    return [first, *beside_other("rejax", "DQN", "CartPole", first.ours), *variations("DQN")]


if __name__ == "__main__":
    for units, batch_size in (256, 64), (512, 256), (1024, 256), (2048, 512):
        settings = {"n_steps": 512, "batch_size": batch_size, "n_epochs": 4, **width(units)}
        result = beside_sb3("PPO", f"{units}×{units}, batches of {batch_size}", shares=(1 / 400, 1 / 8), **settings)
        print(f"{result.case}: {result.ours:.0f} steps/s, {result.ratio:.2f}× SB3", flush=True)
