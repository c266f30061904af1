"""How well the classic agents learn with no settings given, beside PPO. And row 21: the speed of traces on networks.

    python benchmarks/defaults.py                         # every row, five seeds: about an hour
    python benchmarks/defaults.py hopper walk --seeds 2   # a part of it
    python benchmarks/defaults.py --seeds 0               # only print what has been run

Each score is added to results/defaults.csv, and a run that is there is not made again. Delete the file to start afresh.
"""

import argparse
import csv
import functools
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from learning import score as mean_return
from measure import Result, seconds

import rl_agents as rl
from rl_envs.finite import FiniteEnv

SCORES = Path(__file__).parent / "results" / "defaults.csv"
FIRST_SEED = 100  # the defaults were tuned on seeds below this
TRACED = ["SarsaLambda", "QLambda", "ActorCritic"]
CONTROL = ["QLearning", "Sarsa", "ExpectedSarsa", "DoubleQLearning", "MonteCarlo", "REINFORCE", *TRACED]
LEFT_OUT = ("RiverSwim", "ShortCorridor", "Baird", "Bandit", "RandomWalk")  # the last three have nothing to plan


class Row(NamedTuple):
    envs: list[str]
    steps: int
    agents: list[str]
    floor: float
    policy: str = "MlpPolicy"


def finite_envs():
    ours = [name for name in gym.registry if name.startswith("rl_envs/") and not any(x in name for x in LEFT_OUT)]
    return [name for name in ours if isinstance(gym.make(name).unwrapped, FiniteEnv)]


ROWS = {
    "finite": Row(finite_envs(), 10_000_000, [*CONTROL, "DynaQ"], 0.8, "TabularPolicy"),
    "walk": Row(["rl_envs/RandomWalk19-v0"], 10_000_000, ["TDPrediction", "TDLambda"], 0.01, "TabularPolicy"),
    "acrobot": Row(["Acrobot-v1"], 300_000, [*CONTROL, "PPO"], -110),
    "acrobot-tiles": Row(["Acrobot-v1"], 300_000, ["SarsaLambda"], -110, "LinearPolicy"),
    "lander": Row(["LunarLander-v3"], 1_000_000, [*TRACED, "PPO"], 200),
    "pendulum": Row(["Pendulum-v1"], 500_000, ["ActorCritic", "PPO"], -300),
    "pendulum-long": Row(["Pendulum-v1"], 3_000_000, ["REINFORCE"], -300),
    "hopper": Row(["Hopper-v5"], 1_000_000, ["ActorCritic", "PPO"], 1500),
    "cheetah": Row(["HalfCheetah-v5"], 1_000_000, ["ActorCritic", "PPO"], 2500),
}


@functools.cache
def random_and_best(env_id):
    env = gym.make(env_id)
    random = rl.exact_return(rl.QLearning("TabularPolicy", env, epsilon=1.0), env, deterministic=False)
    return random, rl.solve(env, 1.0, env.spec.max_episode_steps).start_value


def score(name, agent, env_id, seed):
    """The RMS error; the exact share of the way from random to optimal; or the mean return of 20 episodes."""
    model = getattr(rl, agent)(ROWS[name].policy, gym.make(env_id), seed=seed).learn(ROWS[name].steps)
    if name == "walk":
        return model.rms_error()
    if name == "finite":
        random, best = random_and_best(env_id)
        return (rl.exact_return(model, env_id) - random) / (best - random)
    return mean_return(model, env_id)


def kept_scores():
    """By row and agent, then by env, then by seed."""
    scores = defaultdict(lambda: defaultdict(dict))
    for name, agent, env_id, seed, value in csv.reader(SCORES.read_text().splitlines() if SCORES.exists() else []):
        scores[name, agent][env_id][int(seed)] = float(value)
    return scores


def run(name, seeds, agents=None, envs=None):
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        for agent in (agent for agent in ROWS[name].agents if agent in (agents or [agent])):
            for env_id in (env_id for env_id in ROWS[name].envs if env_id in (envs or [env_id])):
                if seed not in kept_scores()[name, agent][env_id]:
                    line = f"{name},{agent},{env_id},{seed},{score(name, agent, env_id, seed):.5g}\n"
                    with SCORES.open("a") as file:
                        file.write(line)


def summary(name, by_env):
    """The median and the worst seed. Of several envs, those of the one with the lowest median."""
    runs = {env_id: list(by_seed.values()) for env_id, by_seed in by_env.items()}
    if not runs:
        return "–"
    env_id, form = min(runs, key=lambda key: np.median(runs[key])), {"walk": ".4f", "finite": ".2f"}.get(name, ".0f")
    worst = (max if name == "walk" else min)(value for values in runs.values() for value in values)
    where = f" on {env_id.removeprefix('rl_envs/')}" if name == "finite" else ""
    counts = sorted({len(runs.get(each, [])) for each in ROWS[name].envs})
    seeds = counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    return f"{np.median(runs[env_id]):{form}}{where} ({worst:{form}}; {seeds})"


def table():
    scores = kept_scores()
    print("| Env, steps | Agent | Median (worst seed; seeds) | Floor | PPO |\n|---|---|---|---|---|")
    for name, row in ROWS.items():
        case = f"{'finite envs' if name == 'finite' else row.envs[0]}, {row.steps / 1e6:g}M"
        for agent in (agent for agent in row.agents if agent != "PPO"):
            ours, ppo = summary(name, scores[name, agent]), summary(name, scores[name, "PPO"])
            print(f"| {case} | `{agent}`{', tiles' * (row.policy == 'LinearPolicy')} | {ours} | {row.floor} | {ppo} |")


def torch_actor_critic(steps, gamma=0.99, lam=0.8):
    """What `ActorCritic("MlpPolicy", "CartPole-v1")` does at each step, written for torch."""
    import torch
    from torch import nn

    def network(n_outputs):
        hidden = ([nn.Linear(n, 128), nn.LayerNorm(128, elementwise_affine=False), nn.LeakyReLU()] for n in (4, 128))
        return nn.Sequential(*sum(hidden, []), nn.Linear(128, n_outputs))

    torch.set_num_threads(1)
    env = gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")), gamma)
    actor, critic = network(2), network(1)
    weights = [*actor.parameters(), *critic.parameters()]
    traces, peaks = ([torch.zeros_like(w) for w in weights] for _ in range(2))
    state = torch.from_numpy(env.reset(seed=0)[0])
    for _ in range(steps):
        policy = torch.distributions.Categorical(logits=actor(state), validate_args=False)
        action, value = policy.sample(), critic(state)[0]
        observation, reward, terminated, truncated, _ = env.step(action.item())
        state = torch.from_numpy(observation)
        with torch.no_grad():
            error = float(reward + gamma * (not terminated) * critic(state) - value)
        objective = value + policy.log_prob(action) + 0.01 * np.sign(error) * policy.entropy()
        gradients = torch.autograd.grad(objective, weights)
        with torch.no_grad():
            for w, z, peak, gradient in zip(weights, traces, peaks, gradients, strict=True):
                step = error * z.mul_(gamma * lam).add_(gradient)
                torch.maximum(peak.mul_(0.99995), step.abs(), out=peak)
                w.addcdiv_(step, peak + 1e-8, value=2e-4)
        if terminated or truncated:
            state, traces = torch.from_numpy(env.reset()[0]), [z.zero_() for z in traces]


def row_21():
    model, ours, theirs = rl.ActorCritic("MlpPolicy", "CartPole-v1", seed=0), 100_000, 1000
    times = seconds(lambda: model.learn(ours), lambda: torch_actor_critic(theirs))
    return [Result("ActorCritic with traces, 128×128", ours / times[0], theirs / times[1], "steps/s", "torch", 40, 100)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--agents", nargs="+", help="only these, such as ActorCritic PPO")
    parser.add_argument("--envs", nargs="+", help="only these ids")
    options = parser.parse_args()
    for name in options.rows or ROWS:
        run(name, options.seeds, options.agents, options.envs)
    table()
