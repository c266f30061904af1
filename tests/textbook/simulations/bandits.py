"""The ten-armed testbed: Sutton & Barto, figures 2.2 to 2.5. Each run gives its rewards, and which pulls were best."""

import numpy as np
from choices import epsilon_greedy, greedy
from numba import njit

ARMS, STEPS, RUNS = 10, 1000, 2000


@njit
def action_values(epsilon, rate, start, c):
    """A `rate` of 0 takes sample averages. With `c`, it tries each arm and then goes by upper confidence bounds."""
    means, q, pulls = np.random.randn(ARMS), np.full(ARMS, start), np.zeros(ARMS)
    rewards, optimal = np.zeros(STEPS), np.zeros(STEPS)
    for t in range(STEPS):
        if c:
            arm = greedy(-pulls) if t < ARMS else greedy(q + c * np.sqrt(np.log(t + 1) / pulls))
        else:
            arm = epsilon_greedy(q, epsilon)
        rewards[t], optimal[t] = means[arm] + np.random.randn(), arm == means.argmax()
        pulls[arm] += 1
        q[arm] += (rate if rate else 1 / pulls[arm]) * (rewards[t] - q[arm])
    return rewards, optimal


@njit
def gradient(rate, with_baseline):
    """The means are 4 higher. The baseline is the mean reward so far, the present one included."""
    means, preferences, baseline = 4 + np.random.randn(ARMS), np.zeros(ARMS), 0.0
    rewards, optimal = np.zeros(STEPS), np.zeros(STEPS)
    for t in range(STEPS):
        policy = np.exp(preferences - preferences.max())
        policy /= policy.sum()
        arm = min(np.searchsorted(policy.cumsum(), np.random.random()), ARMS - 1)
        rewards[t], optimal[t] = means[arm] + np.random.randn(), arm == means.argmax()
        if with_baseline:
            baseline += (rewards[t] - baseline) / (t + 1)
        preferences -= rate * (rewards[t] - baseline) * policy
        preferences[arm] += rate * (rewards[t] - baseline)
    return rewards, optimal


METHODS = {
    "greedy": lambda: action_values(0.0, 0.0, 0.0, 0.0),
    "epsilon 0.01": lambda: action_values(0.01, 0.0, 0.0, 0.0),
    "epsilon 0.1": lambda: action_values(0.1, 0.0, 0.0, 0.0),
    "optimistic": lambda: action_values(0.0, 0.1, 5.0, 0.0),
    "realistic": lambda: action_values(0.1, 0.1, 0.0, 0.0),
    "UCB": lambda: action_values(0.0, 0.0, 0.0, 2.0),
    "gradient 0.1 with baseline": lambda: gradient(0.1, True),
    "gradient 0.4 with baseline": lambda: gradient(0.4, True),
    "gradient 0.1": lambda: gradient(0.1, False),
    "gradient 0.4": lambda: gradient(0.4, False),
}


def testbed():
    for name, run in METHODS.items():
        rewards, optimal = np.array([run() for _ in range(RUNS)]).swapaxes(0, 1)
        yield f"testbed, {name}: reward", rewards.mean(axis=1)
        yield f"testbed, {name}: late reward", rewards[:, 900:].mean(axis=1)
        yield f"testbed, {name}: late share of best pulls", optimal[:, 900:].mean(axis=1)
        if name == "UCB":
            yield "testbed, UCB: reward at step 11", rewards[:, 10]


SIMULATIONS = [testbed]
