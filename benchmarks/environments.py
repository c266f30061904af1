"""How fast the envs step, one at a time and as a vector.

gymnax does not install beside this Gymnasium. Give it a virtual environment of its own, and set `GYMNAX_PYTHON` to
that environment's interpreter.
"""

import os
import statistics
import subprocess
import sys

import gymnasium as gym
import numpy as np
from measure import Result, seconds

import rl_envs  # noqa: F401

COPIES, VECTOR_STEPS = 4096, 1000

# gymnax at its best: the whole rollout is one compiled scan, with the actions drawn beforehand as ours are.
GYMNAX = f"""
import time, gymnax, jax
env, params = gymnax.make("FourRooms-misc")
key = jax.random.key(0)
_, state = jax.vmap(env.reset, (0, None))(jax.random.split(key, {COPIES}), params)
actions = jax.random.randint(key, ({VECTOR_STEPS}, {COPIES}), 0, 4)

def step(state, given):
    keys = jax.random.split(given[0], {COPIES})
    _, state, reward, *_ = jax.vmap(env.step, (0, 0, 0, None))(keys, state, given[1], params)
    return state, reward.sum()

rollout = jax.jit(lambda state, actions: jax.lax.scan(step, state, (jax.random.split(key, len(actions)), actions)))
for _ in range(4):
    start = time.perf_counter()
    jax.block_until_ready(rollout(state, actions))
    print(time.perf_counter() - start)
"""


def _stepping(id: str, steps: int):
    env = gym.make(id)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()

    def run() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return run


def row_11() -> list[Result]:
    """`gym.make(...).step`, with the wrappers that `make` adds."""
    steps, results = 100_000, []
    for ours, peer in [("Cliff-v0", "CliffWalking-v1"), ("Blackjack-v0", "Blackjack-v1")]:
        times = seconds(_stepping(f"rl_envs/{ours}", steps), _stepping(peer, steps))
        results.append(Result(f"{ours} step", steps / times[0], steps / times[1], "steps/s", peer))
    return results


def _vector_rate(id: str, **settings) -> float:
    envs = gym.make_vec(id, COPIES, **settings)
    envs.reset(seed=0)
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(VECTOR_STEPS, COPIES))

    def run() -> None:
        for batch in actions:
            envs.step(batch)

    return COPIES * VECTOR_STEPS / seconds(run)[0]


def row_12() -> list[Result]:
    """`gym.make_vec` with 4,096 grids. gymnax's four rooms are slippery, so ours are timed both ways."""
    if not (interpreter := os.environ.get("GYMNAX_PYTHON")):
        print("row 12 skipped: set GYMNAX_PYTHON to the Python of an environment with gymnax", file=sys.stderr)
        return []
    output = subprocess.run([interpreter, "-c", GYMNAX], check=True, stdout=subprocess.PIPE, text=True).stdout
    peer = COPIES * VECTOR_STEPS / statistics.median(map(float, output.split()[-3:]))
    return [
        Result(case, _vector_rate("rl_envs/FourRooms-v0", slip=slip), peer, "steps/s", "gymnax FourRooms")
        for case, slip in [("4,096 four rooms", 0.0), ("4,096 slippery four rooms", 1 / 3)]
    ]
