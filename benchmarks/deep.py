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
from deep_peers import pendulum
from measure import Result, python, seconds

import rl_agents
from rl_envs.compiled.kernel import processor

ENV = "CartPole-v1"
HERE = Path(__file__).parent
TARGETS = {"A2C": (300, 600), "PPO": (75, 150), "DQN": (90, 200)}
STEPS = {"A2C": (1_000_000, 2_000), "PPO": (102_400, 4_096), "DQN": (400_000, 4_000)}  # ours, and SB3's

# What holds each library to a width of vector. XLA's limit does not reach the matrix products of YNNPACK, which is
# therefore turned off, or those of oneDNN, which has its own. On AMD's processors MKL ignores its limit and uses AVX2.
NO_YNNPACK = "--xla_cpu_experimental_ynn_fusion_type="
LIMITS = {
    "AVX2": dict(
        NUMBA_CPU_NAME="haswell",
        NUMBA_CPU_FEATURES="+avx2,+fma",
        XLA_FLAGS=f"--xla_cpu_max_isa=AVX2 {NO_YNNPACK}",
        ONEDNN_MAX_CPU_ISA="AVX2",
        ATEN_CPU_CAPABILITY="avx2",
        MKL_ENABLE_INSTRUCTIONS="AVX2",
    ),
    "128 bits": dict(
        NUMBA_CPU_NAME="nehalem",
        NUMBA_CPU_FEATURES="+sse4.2",
        XLA_FLAGS=f"--xla_cpu_max_isa=SSE4_2 {NO_YNNPACK}",
        ONEDNN_MAX_CPU_ISA="SSE41",
        ATEN_CPU_CAPABILITY="default",
        MKL_ENABLE_INSTRUCTIONS="SSE4_2",
    ),
}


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


def beside_other(peer, name, case, ours, targets=(), **options):
    """A list of one result, or of none if the peer's interpreter is not named."""
    if not (interpreter := os.environ.get(f"{peer.upper()}_PYTHON")):
        return []
    command = [interpreter, HERE / "deep_peers.py", peer, name]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout
    return [Result(f"{name}, {case}", ours, float(output.split()[-1]), "steps/s", peer, *targets)]


def held_to(limit, targets=()):
    """PPO beside rejax and SB3 with narrower vectors, which libraries only take up in a new process."""
    if "+avx2" not in processor()[2]:
        return []
    case, variables = f"both held to {limit}", os.environ | LIMITS[limit]
    code = "import deep; result = deep.beside_sb3('PPO', '', shares=(0.25, 0.5)); print(result.ours, result.peer)"
    ours, sb3 = map(float, python("-c", code, cwd=HERE, env=variables).split())
    return [
        *beside_other("rejax", "PPO", case, ours, targets, env=variables),
        Result(f"PPO, {case}", ours, sb3, "steps/s", "SB3"),
    ]


def width(units):
    return {"policy_kwargs": {"net_arch": [units, units]}}


def variations(name):
    from stable_baselines3.common.env_util import make_vec_env

    rollout = {n: {"n_steps": 2048 // n} if name == "PPO" else {} for n in (8, 64)}  # the same size for any n
    more = 1 if name == "PPO" else 4
    return [
        *(beside_sb3(name, f"{n} envs", partial(make_vec_env, ENV, n), (1, more), **rollout[n]) for n in (8, 64)),
        beside_sb3(name, "256×256 network", shares=(0.05, 0.5), targets=(9, 15) if name == "PPO" else (), **width(256)),
        beside_sb3(name, "an env only in Python", lambda: PythonOnly(gym.make(ENV)), (0.1, 0.5)),
    ]


def default(name):
    return beside_sb3(name, "CartPole", targets=TARGETS[name])


def row_7():
    return [default("A2C"), *variations("A2C")]


def beside_rltools(steps=20_480):
    """The two take five turns each, since the peer has a process of its own. This is the pair with the median ratio."""
    model, results = rl_agents.PPO("MlpPolicy", pendulum(), seed=0, fuse=False), []
    for _ in range(5):
        ours = steps / seconds(partial(model.learn, steps))[0]
        results += beside_other("rltools", "PPO", "both stepping Python's Pendulum", ours, (1.2, 2))
    return sorted(results, key=lambda result: result.ratio)[2:3]


def row_8():
    first = default("PPO")
    return [
        first,
        *beside_other("rejax", "PPO", "CartPole", first.ours),
        *held_to("AVX2", (2, 4)),
        *held_to("128 bits"),
        *beside_rltools(),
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
