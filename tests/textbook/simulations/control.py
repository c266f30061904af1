"""Control: Sutton & Barto, examples 6.5 to 6.7 and figures 6.3, 8.2, 10.2, 13.1 and 13.2."""

import numpy as np
from choices import epsilon_greedy, greedy
from numba import njit

MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1), (-1, 1), (1, 1), (1, -1), (-1, -1)]
SARSA, Q_LEARNING, EXPECTED_SARSA = range(3)


def grid(shape, start, goal, n_moves=4, wind=None, walls=(), cliff=(), step_reward=-1.0, goal_reward=-1.0):
    """The next state and the reward of each state and action, and then the start and the goal."""
    next_states, rewards = np.zeros((*shape, n_moves), int), np.zeros((*shape, n_moves))
    for row, column, action in np.ndindex(next_states.shape):
        down, right = MOVES[action]
        blown = wind[column] if wind else 0
        cell = min(max(row + down - blown, 0), shape[0] - 1), min(max(column + right, 0), shape[1] - 1)
        rewards[row, column, action] = -100 if cell in cliff else goal_reward if cell == goal else step_reward
        cell = start if cell in cliff else (row, column) if cell in walls else cell
        next_states[row, column, action] = np.ravel_multi_index(cell, shape)
    ends = (int(np.ravel_multi_index(cell, shape)) for cell in (start, goal))
    return next_states.reshape(-1, n_moves), rewards.reshape(-1, n_moves), *ends


@njit
def greedy_path(q, next_states, state, goal):
    """The steps to the goal, or infinity if they are over 200."""
    for steps in range(1, 201):
        state = next_states[state, q[state].argmax()]
        if state == goal:
            return float(steps)
    return np.inf


@njit
def one_step_td(next_states, rewards, start, goal, method, rate, episodes):
    """Each episode's return, and the greedy path. Sarsa chooses its next action before its update, the others after."""
    q, returns = np.zeros(rewards.shape), np.zeros(episodes)
    for episode in range(episodes):
        state, action = start, epsilon_greedy(q[start])
        while state != goal:
            after, reward = next_states[state, action], rewards[state, action]
            next_action = epsilon_greedy(q[after])
            if method == SARSA:
                value = q[after, next_action]
            elif method == Q_LEARNING:
                value = q[after].max()
            else:
                value = 0.9 * q[after].max() + 0.1 * q[after].mean()
            q[state, action] += rate * (reward + value - q[state, action])
            state, action = after, next_action if method == SARSA else epsilon_greedy(q[after])
            returns[episode] += reward
    return returns, greedy_path(q, next_states, start, goal)


def repeat(runs, function, *arguments):
    """Each of `function`'s results as an array over the runs."""
    return map(np.array, zip(*(function(*arguments) for _ in range(runs)), strict=True))


def windy():
    for n_moves, shortest in (4, 15), (8, 7):
        world = grid((7, 10), (3, 0), (3, 7), n_moves, wind=(0, 0, 0, 1, 1, 1, 2, 2, 1, 0))
        returns, paths = repeat(500, one_step_td, *world, SARSA, 0.5, 500)
        yield f"windy, {n_moves} moves: episodes by step 8000", (-returns.cumsum(axis=1) <= 8000).sum(axis=1)
        yield f"windy, {n_moves} moves: late length", -returns[:, 400:].mean(axis=1)
        for steps in shortest, np.inf:
            yield f"windy, {n_moves} moves: greedy path of {steps}", paths == steps


def cliff():
    world = grid((4, 12), (3, 0), (3, 11), cliff=[(3, column) for column in range(1, 11)])
    for method, (name, lengths) in enumerate({"Sarsa": (17, np.inf), "QLearning": [13], "ExpectedSarsa": [15]}.items()):
        returns, paths = repeat(1000, one_step_td, *world, method, 0.5, 500)
        yield f"cliff, {name}: late return", returns[:, 400:].mean(axis=1)
        for steps in lengths:
            yield f"cliff, {name}: greedy path of {steps}", paths == steps
        for runs, episodes, rates in (500, 100, (0.1, 0.5, 1.0)), (20, 100_000, (0.1, 0.5)):
            for rate in rates:
                returns, _ = repeat(runs, one_step_td, *world, method, rate, episodes)
                yield f"cliff, {name} at {rate}: return over {episodes} episodes", returns.mean(axis=1)


@njit
def bias_run(double):
    """Whether each episode went left. A has two actions and B ten. Q-learning uses only the first of the two tables."""
    a, b, left = np.zeros((2, 2)), np.zeros((2, 10)), np.zeros(300)
    for episode in range(300):
        if epsilon_greedy(a[0] + a[1]) == 0:  # going right pays 0 and ends, so its value stays 0
            left[episode] = 1
            i = np.random.randint(2) if double else 0
            a[i, 0] += 0.1 * (b[1 - i if double else i, greedy(b[i])] - a[i, 0])
            action, i = epsilon_greedy(b[0] + b[1]), np.random.randint(2) if double else 0
            b[i, action] += 0.1 * (np.random.normal(-0.1, 1.0) - b[i, action])
    return left


def maximization_bias():
    for name, double in ("QLearning", False), ("DoubleQLearning", True):
        left = np.array([bias_run(double) for _ in range(10_000)])
        for first, last in (1, 1), (25, 25), (100, 100), (300, 300), (251, 300):
            yield f"bias, {name}: left in episodes {first} to {last}", left[:, first - 1 : last].mean(axis=1)


@njit
def dyna_q(next_states, rewards, start, goal, planning_steps):
    """Each episode's length, and the greedy path. Planning draws a visited state, then an action tried there."""
    q, tried, lengths = np.zeros(rewards.shape), np.zeros(rewards.shape, np.bool_), np.zeros(50)
    visited = [start]
    for episode in range(50):
        state = start
        while state != goal:
            s, a = state, epsilon_greedy(q[state])
            if s != start and not tried[s].any():
                visited.append(s)
            tried[s, a], state = True, next_states[s, a]
            for _ in range(1 + planning_steps):
                q[s, a] += 0.1 * (rewards[s, a] + 0.95 * q[next_states[s, a]].max() - q[s, a])
                s = visited[np.random.randint(len(visited))]
                a = greedy(tried[s])
            lengths[episode] += 1
    return lengths, greedy_path(q, next_states, start, goal)


def dyna_maze():
    walls = [(1, 2), (2, 2), (3, 2), (4, 5), (0, 7), (1, 7), (2, 7)]
    world = grid((6, 9), (2, 0), (0, 8), walls=walls, step_reward=0.0, goal_reward=1.0)
    for n in 0, 5, 50:
        lengths, paths = repeat(300, dyna_q, *world, n)
        for first, last in (2, 2), (3, 3), (5, 5), (10, 10), (25, 25), (41, 50):
            yield f"maze, {n} planning steps: episodes {first} to {last}", lengths[:, first - 1 : last].mean(axis=1)
        yield f"maze, {n} planning steps: greedy path of 14", paths == 14


@njit
def tiles(x, v):
    """Eight tilings of 9 by 9 tiles, each an eighth of the range. Tiling k is shifted by (k, 3k mod 8) eighths."""
    across, up, active = (x + 1.2) / 1.7 * 8, (v + 0.07) / 0.14 * 8, np.empty(8, np.int64)
    for k in range(8):
        active[k] = 81 * k + 9 * int(across + k / 8) + int(up + 3 * k % 8 / 8)
    return active


@njit
def car_run(rate):
    """Each episode's length under semi-gradient Sarsa with ε = 0."""
    w, lengths = np.zeros((8 * 81, 3)), np.zeros(500)
    for episode in range(500):
        x, v = np.random.uniform(-0.6, -0.4), 0.0
        active = tiles(x, v)
        action = greedy(w[active].sum(axis=0))
        while x < 0.5:
            v = min(max(v + 0.001 * (action - 1) - 0.0025 * np.cos(3 * x), -0.07), 0.07)
            x, v = (x + v, v) if x + v > -1.2 else (-1.2, 0.0)
            next_active = tiles(min(x, 0.5), v)
            next_values = w[next_active].sum(axis=0)
            next_action = greedy(next_values)
            error = -1 + (next_values[next_action] if x < 0.5 else 0.0) - w[active, action].sum()
            w[active, action] += rate / 8 * error
            active, action = next_active, next_action
            lengths[episode] += 1
    return lengths


def mountain_car():
    for rate in 0.1, 0.2, 0.5:
        lengths = np.array([car_run(rate) for _ in range(50)])
        for first, last in (1, 1), (1, 50), (91, 110), (401, 500):
            yield f"car at {rate}: episodes {first} to {last}", lengths[:, first - 1 : last].mean(axis=1)


@njit
def corridor_run(rate, critic_rate):
    """REINFORCE from P(right) = 0.05: the returns, the last P(right), and whether an episode took 10,000 steps."""
    theta, baseline, returns = np.log(np.array([0.95, 0.05])), 0.0, np.zeros(1000)
    went_right = np.zeros(10_000)
    for episode in range(1000):
        state, length, p = 0, 0, 1 / (1 + np.exp(theta[0] - theta[1]))
        while state < 3:
            went_right[length] = np.random.random() < p
            state = max(0, state + (1 if went_right[length] != (state == 1) else -1))
            length += 1
            if length == 10_000:
                return returns, p, True
        returns[episode] = -length
        for t in range(length):
            error, p = t - length - baseline, 1 / (1 + np.exp(theta[0] - theta[1]))
            baseline += critic_rate * error
            theta[1] += rate * error * (went_right[t] - p)
            theta[0] -= rate * error * (went_right[t] - p)
    return returns, 1 / (1 + np.exp(theta[0] - theta[1])), False


def short_corridor():
    """Runs that collapse are left out of the means."""
    for power, critic_rate in (-12, 0.0), (-13, 0.0), (-14, 0.0), (-9, 2.0**-6):
        returns, right, collapsed = repeat(500, corridor_run, 2.0**power, critic_rate)
        yield f"corridor at 2**{power}: collapsed", collapsed
        yield f"corridor at 2**{power}: last chance of right", right[~collapsed]
        for first, last in (91, 110), (491, 510), (901, 1000):
            means = returns[~collapsed, first - 1 : last].mean(axis=1)
            yield f"corridor at 2**{power}: episodes {first} to {last}", means


SIMULATIONS = [windy, cliff, maximization_bias, dyna_maze, mountain_car, short_corridor]
