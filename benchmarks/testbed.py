"""The ten-armed testbed beside vectorised NumPy, and the time to draw every figure."""

import tempfile
import time
from functools import partial

import numpy as np
from measure import Result, python, seconds

import rl_agents

RUNS, STEPS, ARMS = 2000, 1000, 10


def numpy_testbed(choose, seed=0):
    """Sample averages, with all the runs advancing together. Unlike ours, it gives ties to the first arm."""
    generator = np.random.default_rng(seed)
    means = generator.standard_normal((RUNS, ARMS))
    best, offsets = means.argmax(axis=1), np.arange(RUNS) * ARMS
    estimates, counts = np.zeros((RUNS, ARMS)), np.zeros((RUNS, ARMS))
    flat_means, flat_estimates, flat_counts = means.ravel(), estimates.ravel(), counts.ravel()
    rewards, optimal = np.empty(STEPS), np.empty(STEPS)
    for step in range(STEPS):
        arms = choose(estimates, counts, step, generator)
        pulled = offsets + arms
        reward = flat_means.take(pulled) + generator.standard_normal(RUNS)
        count, estimate = flat_counts.take(pulled) + 1, flat_estimates.take(pulled)
        flat_counts[pulled], flat_estimates[pulled] = count, estimate + (reward - estimate) / count
        rewards[step], optimal[step] = reward.sum(), np.count_nonzero(arms == best)
    return rewards / RUNS, optimal / RUNS


def epsilon_greedy(estimates, counts, step, generator):
    arms = estimates.argmax(axis=1)
    exploring = np.flatnonzero(generator.random(RUNS) < 0.1)
    arms[exploring] = generator.integers(ARMS, size=len(exploring))
    return arms


def upper_bound(estimates, counts, step, generator):
    if step < ARMS:
        return np.full(RUNS, step)
    return (estimates + np.sqrt(4 * np.log(step + 1) / counts)).argmax(axis=1)


def row_5():
    cases = {
        "ε-greedy": (partial(rl_agents.EpsilonGreedy, epsilon=0.1), epsilon_greedy),
        "UCB": (partial(rl_agents.UCB, c=2), upper_bound),
    }
    results = []
    for name, (agent, choose) in cases.items():
        ours = partial(rl_agents.testbed, partial(agent, "TabularPolicy", learning_rate="1/n"), RUNS, STEPS)
        peer = partial(numpy_testbed, choose)
        assert abs(ours().rewards.mean() - peer()[0].mean()) < 0.08, "the two sides must do the same work"
        rates = [RUNS * STEPS / taken for taken in seconds(ours, peer, repeats=7)]
        results.append(Result(f"testbed, {name}", *rates, "steps/s", "vectorised NumPy", floor=2, goal=3))
    return results


def all_figures():
    """Seconds for `rl-classics figure all`, once the compile cache is warm."""
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            start = time.perf_counter()
            python("-c", "from rl_agents.cli import main; main()", "figure", "all", "--out", folder)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(f"rl-classics figure all: {all_figures():.1f} s")
