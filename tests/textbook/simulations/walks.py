"""Prediction on random walks: Sutton & Barto, example 6.2 and figures 7.2, 12.3, 12.6 and 12.8.

States run from 1 to n, and 0 and n + 1 are terminal. Each method updates `v` from one episode's states and rewards.
"""

import numpy as np
from numba import njit


@njit
def episode(n_states, left_reward):
    states = [(n_states + 1) // 2]
    while 0 < states[-1] <= n_states:
        states.append(states[-1] + 2 * np.random.randint(2) - 1)
    rewards = np.zeros(len(states) - 1)
    rewards[-1] = 1.0 if states[-1] else left_reward
    return np.array(states), rewards


@njit
def n_step_td(v, states, rewards, rate, n):
    """With an n beyond the episode's length, this is every-visit Monte Carlo."""
    for t in range(len(rewards)):
        end = min(t + n, len(rewards))
        v[states[t]] += rate * (rewards[t:end].sum() + v[states[end]] - v[states[t]])


@njit
def lambda_return(v, states, rewards, lam, first):
    total = 0.0
    for t in range(len(rewards) - 1, first - 1, -1):
        total = rewards[t] + (1 - lam) * v[states[t + 1]] + lam * total
    return total


@njit
def offline(v, states, rewards, rate, lam):
    """Every target comes from the values before the episode."""
    before = v.copy()
    for t in range(len(rewards)):
        v[states[t]] += rate * (lambda_return(before, states, rewards, lam, t) - v[states[t]])


@njit
def offline_recomputed(v, states, rewards, rate, lam):
    """Each target comes from the values as updated so far."""
    for t in range(len(rewards)):
        v[states[t]] += rate * (lambda_return(v, states, rewards, lam, t) - v[states[t]])


@njit
def td_lambda(v, states, rewards, rate, lam, replacing=False):
    z = np.zeros(len(v))
    for t in range(len(rewards)):
        z *= lam
        z[states[t]] = 1 if replacing else z[states[t]] + 1
        v += rate * (rewards[t] + v[states[t + 1]] - v[states[t]]) * z


@njit
def true_online(v, states, rewards, rate, lam):
    z, old = np.zeros(len(v)), 0.0
    for t in range(len(rewards)):
        value, next_value = v[states[t]], v[states[t + 1]]
        z *= lam
        z[states[t]] += 1 - rate * z[states[t]]
        v += rate * (rewards[t] + next_value - old) * z
        v[states[t]] -= rate * (value - old)
        old = next_value


def errors(n_states, left_reward, start, episodes, method, *settings, runs=2000):
    """[runs, episodes]: the RMS error after each episode."""
    values = np.zeros((runs, episodes, n_states))
    for run in range(runs):
        v = np.pad(np.full(n_states, start), 1)
        for k in range(episodes):
            method(v, *episode(n_states, left_reward), *settings)
            values[run, k] = v[1:-1]
    return np.sqrt(((values - np.linspace(left_reward, 1, n_states + 2)[1:-1]) ** 2).mean(axis=2))


def five_states():
    for name, n, rates in ("TD", 1, (0.05, 0.1, 0.15)), ("MC", 10**9, (0.01, 0.04)):
        for rate in rates:
            curves = errors(5, 0.0, 0.5, 100, n_step_td, rate, n)
            for k in 25, 100:
                yield f"5 states, {name} at {rate}: error after episode {k}", curves[:, k - 1]


def nineteen_states():
    for n, rate in (1, 0.8), (2, 0.6), (4, 0.4), (8, 0.2), (16, 0.1), (64, 0.1):
        yield f"19 states, {n}-step TD at {rate}: error", errors(19, -1.0, 0.0, 10, n_step_td, rate, n).mean(axis=1)
    methods = {
        "offline": offline,
        "offline-recomputed": offline_recomputed,
        "accumulating": td_lambda,
        "replacing": lambda *arguments: td_lambda(*arguments, True),
        "true-online": true_online,
    }
    for lam, rate in (0.0, 0.8), (0.4, 0.6), (0.8, 0.3), (0.8, 0.4), (0.9, 0.2), (0.95, 0.1), (1.0, 0.05), (0.9, 0.8):
        for name, method in methods.items():
            curves = errors(19, -1.0, 0.0, 10, method, rate, lam)
            yield f"19 states, {name}, lambda {lam:g} at {rate}: error", curves.mean(axis=1)


SIMULATIONS = [five_states, nineteen_states]
