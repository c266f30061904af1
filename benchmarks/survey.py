"""Every agent with every policy, through each interface; then large and awkward inputs.

python benchmarks/survey.py [agents] [inputs] [defaults] [pole]
"""

import copy
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
from defaults import CONTROL
from learning import score
from measure import python, seconds
from run import figure

import rl_agents as rl

CLIFF, BANDITS = "rl_envs/Cliff-v0", ("epsilon-greedy", "ucb", "gradient-bandit", "thompson-sampling")
SCRATCH = tempfile.TemporaryDirectory()


def rate(model, duration=0.15):
    """Steps a second of `learn`, with a budget that takes about `duration`."""
    if isinstance(model, rl.FittedQ):  # it fits whenever its steps have doubled, so only a new one shows the cost
        return 4000 / seconds(lambda: copy.deepcopy(model).learn(4000), repeats=1)[0]
    steps = 2048
    model.learn(steps)
    while True:
        start = time.perf_counter()
        model.learn(steps)
        if (elapsed := time.perf_counter() - start) > duration:
            return model.num_timesteps / elapsed
        steps = int(steps * min(30, 1.5 * duration / elapsed))


def microseconds(job, calls=2000):
    return seconds(lambda: [job() for _ in range(calls)])[0] / calls * 1e6


def agents():
    print("\n| Agent | Table | Linear | Network | Stepwise table | `compare` | Command line |\n|---" + "|---" * 6 + "|")
    for name, agent in rl.AGENTS.items():
        finite = (
            "rl_envs/ContextualBandit-v0" if name == "lin-ucb" else "rl_envs/Bandit-v0" if name in BANDITS else CLIFF
        )
        box = "CartPole-v1" if finite == CLIFF else "rl_envs/ContextualBandit-v0"
        cells, first = [], None
        for policy, env in ("TabularPolicy", finite), ("LinearPolicy", box), ("MlpPolicy", box):
            try:
                model = agent(policy, env, seed=0)
            except ValueError:  # a pairing with no meaning
                cells.append("–")
                continue
            speed, observation = rate(model), model.env.reset()[0]
            cells.append(f"{figure(speed)}, {microseconds(partial(model.predict, observation)):.1f} µs")
            first = first or (policy, env, int(speed / 50))
        policy, env, steps = first
        cells.append(figure(rate(agent(policy, env, seed=0, fuse=False))))
        (elapsed,) = seconds(partial(rl.compare, {name: partial(agent, policy)}, env, steps, n_seeds=5, n_jobs=1))
        cells.append(figure(5 * steps / elapsed))
        command = ["-m", "rl_agents", "train", env, "--agent", name, "--policy", policy, "--steps", str(steps)]
        command += ["--out", os.path.join(SCRATCH.name, "agent.zip")]
        cells.append(f"{seconds(partial(python, *command, stderr=subprocess.DEVNULL), repeats=1)[0]:.2f} s")
        print(f"| `{agent.__name__}` | {' | '.join(cells)} |", flush=True)


def open_grid(side):
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    return gym.make("rl_envs/GridWorld-v0", layout=rows, slip=0.2, max_episode_steps=10 * side)


def inputs():
    general = ["q-learning", "sarsa-lambda", "monte-carlo", "dyna-q", "reinforce", "actor-critic"]
    cases = {
        "100×100 slippery grid": (open_grid(100), general),
        "1000×1000 slippery grid": (open_grid(1000), general),
        "100 actions": (gym.make("rl_envs/RandomMDP-v0", n_states=1000, n_actions=100), general),
        "One endless episode": (gym.make("rl_envs/Grid5x5-v0", max_episode_steps=-1), general),
        "1,000 arms": (gym.make("rl_envs/Bandit-v0", n_arms=1000), BANDITS),
    }
    print("\n| Input | Steps a second | `QLearning.learn(10)` again |\n|---|---|---|")
    for case, (env, names) in cases.items():
        rates = [
            f"{rl.AGENTS[name].__name__} {figure(rate(rl.AGENTS[name]('TabularPolicy', env, seed=0)))}"
            for name in names
        ]
        short = partial(rl.QLearning("TabularPolicy", env, seed=0).learn, 10, reset_num_timesteps=False)
        print(f"| {case} | {', '.join(rates)} | {microseconds(short, 300):.0f} µs |", flush=True)
    code = f"import rl_agents; rl_agents.QLearning('TabularPolicy', '{CLIFF}').learn(10**9)"
    status = python("-c", code + "; print(open('/proc/self/status').read())")
    peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
    print(f"\n`learn(10**9)` on the cliff peaks at {peak:.0f} MB.")


def defaults():
    """How well the default settings learn in 2M steps: the deterministic policy's exact return, mean and worst."""
    seeds = {CLIFF: 100, "Taxi-v4": 20, "FrozenLake-v1": 20, "FrozenLake8x8-v1": 20}
    envs = {env_id: gym.make(env_id) for env_id in seeds}
    print(f"\n| Agent | {' | '.join(envs)} |\n|---" + "|---" * len(envs) + "|")
    best = [rl.solve(env, 1.0, env.spec.max_episode_steps).start_value for env in envs.values()]
    print(f"| Optimal | {' | '.join(f'{value:.3g}' for value in best)} |")
    for agent in rl.MonteCarlo, rl.Sarsa, rl.QLearning, rl.SarsaLambda, rl.REINFORCE, rl.ActorCritic:
        cells = []
        for env_id, env in envs.items():
            models = (agent("TabularPolicy", env, seed=seed).learn(2_000_000) for seed in range(seeds[env_id]))
            returns = np.array([rl.exact_return(model, env) for model in models])
            good = f", {(returns >= -21).sum()} of 100 at −21 or better" if env_id == CLIFF else ""
            cells.append(f"{returns.mean():.3g} ({returns.min():.3g}){good}")
        print(f"| `{agent.__name__}` | {' | '.join(cells)} |", flush=True)


def pole():
    """The mean return of the default settings on CartPole, over ten seeds."""
    print('\n| Agent | `"LinearPolicy"`, 300,000 steps | `"MlpPolicy"`, 150,000 steps |\n|---|---|---|')
    for name in CONTROL:
        cells = []
        for policy, steps in ("LinearPolicy", 300_000), ("MlpPolicy", 150_000):
            models = (getattr(rl, name)(policy, "CartPole-v1", seed=seed).learn(steps) for seed in range(100, 110))
            cells.append(f"{np.mean([score(model, 'CartPole-v1') for model in models]):.0f}")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*has learned nothing yet")
    for table in sys.argv[1:] or ["agents", "inputs", "defaults", "pole"]:
        {"agents": agents, "inputs": inputs, "defaults": defaults, "pole": pole}[table]()
