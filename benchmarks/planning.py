"""Row 6: `solve` on families of problems, beside quantecon's quickest method and form at the same error bound.

quantecon's problem is built beforehand, with its expected rewards; so are ours, by a first solve. Times are CPU times.
"""

import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from measure import Result, python

from rl_agents.planning import model_of, solve
from rl_envs import FiniteMDP

GAMMA, BOUND = 0.99, 1e-6
DENSE_ENTRIES = 10**7  # quantecon also gets the problem as dense arrays, up to this size
FACTOR_STATES = 1000  # beyond this, its policy iteration is tried only where the matrix has a narrow band


def make(name, **settings):
    return gym.make(f"rl_envs/{name}-v0", **settings)


def grid(side, walls=0.0, **settings):
    cells = np.where(np.random.default_rng(0).random((side, side)) < walls, "#", ".")
    cells[:5, :5] = cells[-5:, -5:] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    return make("GridWorld", layout=["".join(row) for row in cells], slip=0.2, **settings)


def banded(n_states, reach, branching):
    """Four actions, each with a random reward and a few random successors within `reach` of its state."""
    random, shape = np.random.default_rng(0), (n_states, 4)
    moves = random.integers(-reach, reach + 1, (*shape, branching))
    successors = (np.arange(n_states)[:, None, None] + moves).clip(0, n_states - 1)
    chances, rewards = random.dirichlet(np.ones(branching), shape), random.standard_normal((*shape, 1))
    return FiniteMDP.from_branches(np.full(n_states, 1 / n_states), chances, successors, rewards, False)


def forest(n_states):
    """Wait for the trees to grow a year older, at the risk of a fire, or cut them down."""
    ages = np.arange(n_states)
    successors = np.stack([0 * ages, np.minimum(ages + 1, n_states - 1)], axis=-1)[:, None]
    rewards = np.column_stack([4.0 * (ages == n_states - 1), np.sqrt(ages)])[..., None]
    return FiniteMDP.from_branches(ages == 0, [[0.02, 0.98], [1, 0]], successors, rewards, False)


# Each family's floor and goal, and its problems.
FAMILIES = {
    ("grids", 6, 15): {
        "300×300": partial(grid, 300),
        "200×200 with walls": partial(grid, 200, walls=0.2),
    },
    ("random", 1.2, 3): {
        "90,000 states": partial(make, "RandomMDP", n_states=90_000),
        "5,000 states, 10 successors": partial(make, "RandomMDP", n_states=5000, n_actions=8, branching=10),
        "20,000 states, ending": partial(make, "RandomMDP", n_states=20_000, termination=0.01),
    },
    ("banded", 1.2, 3): {
        "20,000 states, reach 3": partial(banded, 20_000, 3, 3),
        "10,000 states, reach 30": partial(banded, 10_000, 30, 5),
    },
    ("wide", 1.2, 3): {
        "CarRental": partial(make, "CarRental"),
        "500 actions": partial(make, "RandomMDP", n_states=500, n_actions=500, branching=5),
        "2,000 states, 100 successors": partial(make, "RandomMDP", n_states=2000, n_actions=10, branching=100),
    },
    ("chains", 1.2, 3): {
        "RiverSwim, 20,000 states": partial(make, "RiverSwim", n_states=20_000),
        "forest, 50,000 ages": partial(forest, 50_000),
    },
}


def peer_methods(problem, narrow):
    """quantecon's ways to solve the problem, the likeliest to be quick first. Each returns the values."""
    from quantecon.markov import DiscreteDP
    from scipy import sparse

    mdp = model_of(problem).mdp
    n, pairs = mdp.n_states, np.arange(mdp.n_states * mdp.n_actions)
    moves = sparse.csr_matrix((mdp.probabilities, np.where(mdp.terminated, n, mdp.next_states), mdp.offsets), copy=True)
    rewards = np.add.reduceat(mdp.probabilities * mdp.rewards, mdp.offsets[:-1])
    legal = pairs if mdp.legal is None else np.flatnonzero(mdp.legal)
    moves, rewards, (states, actions) = moves[legal], rewards[legal], np.divmod(legal, mdp.n_actions)
    if mdp.terminated.any():  # endings lead to one more state, which loops onto itself
        moves = sparse.vstack([moves, sparse.csr_matrix(([1.0], [n], [0, 1]))], format="csr")
        rewards, states, actions = np.append(rewards, 0.0), np.append(states, n), np.append(actions, 0)
    moves.resize(len(rewards), states[-1] + 1)
    moves.sum_duplicates()
    forms = {"sparse": DiscreteDP(rewards, moves, GAMMA, states, actions)}
    if np.prod(moves.shape) <= DENSE_ENTRIES:
        forms["dense"] = DiscreteDP(rewards, moves.toarray(), GAMMA, states, actions)
    # Its values are within half of epsilon. Its policy iteration need not stop where actions tie, hence the limit.
    methods = {f"modified policy iteration, k {k}": {"method": "mpi", "k": k} for k in (20, 5, 100)}
    if narrow or n <= FACTOR_STATES:
        methods["policy iteration"] = {"method": "pi", "max_iter": 30}
    return {
        f"{name}, {form}": lambda dp=dp, how=how: dp.solve(epsilon=2 * BOUND, **{"max_iter": 10**6} | how).v[:n]
        for form, dp in forms.items()
        for name, how in methods.items()
    }


def timed(job):
    start = time.process_time()
    result = job()
    return time.process_time() - start, result


def race(problem, narrow=False):
    """Our least time of three, the peer's, and the name of its method."""
    ours, times = partial(solve, problem, GAMMA, tol=BOUND), {}
    found, methods = ours(), peer_methods(problem, narrow)
    for name, method in methods.items():
        seconds, v = timed(method)
        if abs(found.v - v).max() <= 2 * BOUND:
            times[name] = seconds
    assert found.error_bound <= BOUND and times
    best = min(times, key=times.get)
    turns = [(timed(ours)[0], timed(methods[best])[0]) for _ in range(3)]
    return *np.min(turns, axis=0), best


def peak_megabytes(side):
    """Of a new process that builds the grid and solves it. The kernel's own figure starts afresh with the program."""
    code = f"import planning as p; p.solve(p.grid({side}), p.GAMMA); print(open('/proc/self/status').read())"
    return int(python("-c", code, cwd=Path(__file__).parent).split("VmHWM:")[1].split()[0]) / 1000


def row_6():
    race(grid(10))  # so that both sides have compiled
    for (family, floor, goal), problems in FAMILIES.items():
        for name, build in problems.items():
            ours, peer, method = race(build(), narrow=family in ("banded", "chains"))
            yield Result(f"`solve`, {family}: {name}", ours, peer, "s", f"quantecon, {method}", floor, goal)
    yield Result("peak memory of the process, 1000×1000 grid", peak_megabytes(1000), 1000, "MB", "the limit", 1)
