"""Row 3: `compare` over 1,000 seeds, beside JAX's `vmap`."""

import functools
import os
import statistics
import sys
from pathlib import Path

from measure import Result, python, seconds

ENVS = {"rl_envs/Cliff-v0": "CliffWalking-v1", "Taxi-v4": "Taxi-v4", "FrozenLake8x8-v1": "FrozenLake8x8-v1"}
SEEDS, STEPS = 1000, 100_000
SETTINGS = {"learning_rate": 0.5, "epsilon": 0.1, "gamma": 0.99}
HERE = Path(__file__).parent

# It trains once and prints the mean result. The peer's own script would train four times.
JAX_ONCE = """
import sys, jax_tabular, jax, numpy as np
seeds = np.random.default_rng(0).integers(1, 2**32, {seeds}, dtype="u4")
print(np.asarray(jax.jit(jax.vmap(jax_tabular.build("q", "{env}", {steps})))(seeds)).max(-1).mean())
"""


def on_cores(n, *arguments):
    """What a new process prints, when it may use only `n` cores."""
    cores = sorted(os.sched_getaffinity(0))[-n:]
    return python(*arguments, cwd=HERE, preexec_fn=lambda: os.sched_setaffinity(0, cores))


def steady_rate(env):
    """Steps a second in a process that has compared before."""
    from rl_agents import QLearning, compare

    agents = {"q": functools.partial(QLearning, "TabularPolicy", **SETTINGS)}
    return SEEDS * STEPS / seconds(lambda: compare(agents, env, STEPS, SEEDS))[0]


def row_3():
    """Ours also keeps every episode, in float64, and scores each run exactly ten times. JAX keeps only its tables."""
    commands, steady, cores = [], [], []
    for env, peer_env in ENVS.items():
        sizes = [f"--steps={STEPS}", f"--seeds={SEEDS}"]
        command = ["compare", env, "--agents=q-learning", *sizes]
        command += [f"--set={name}={value}" for name, value in SETTINGS.items()]
        times = seconds(
            functools.partial(on_cores, 1, "-m", "rl_agents", *command),
            functools.partial(on_cores, 1, "-c", JAX_ONCE.format(env=peer_env, seeds=SEEDS, steps=STEPS)),
            repeats=2,
        )
        commands.append(Result(f"{env}, the whole command", *times, "s", "JAX with its compile", floor=1.3, goal=2))
        one = float(on_cores(1, __file__, env))
        peer = float(on_cores(1, "jax_tabular.py", "q", peer_env, *sizes).split()[-1])
        steady.append(Result(f"{env}, steady", one, peer, "steps/s", "JAX"))
        if not cores:
            two = float(on_cores(2, __file__, env))
            cores.append(Result(f"{env}, steady on two cores", two, one, "steps/s", "one core", goal=1.8))
    means = (statistics.geometric_mean(getattr(result, side) for result in steady) for side in ("ours", "peer"))
    return [*commands, *steady, Result("steady, geometric mean", *means, "steps/s", "JAX", floor=1.2, goal=2), *cores]


if __name__ == "__main__":
    print(steady_rate(sys.argv[1]))
