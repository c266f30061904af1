"""Run the simulations that the textbook tests compare the library with, and write `results.json`.

    python tests/textbook/simulations

They are plain NumPy and Numba, and import nothing of the library. Each yields a name and one number for each run.
Unless a simulation says otherwise: γ is 1, estimates start at 0, ε is 0.1 and explores among all actions, ties break at
random, there is no time limit, and episodes count from 1.
"""

import json
from pathlib import Path

import bandits
import control
import numba
import numpy as np
import walks


@numba.njit
def seed_numba(seed):
    np.random.seed(seed)


lines = []
for simulation in *bandits.SIMULATIONS, *walks.SIMULATIONS, *control.SIMULATIONS:
    seed_numba(0)
    for name, runs in simulation():
        mean, error = np.mean(runs), np.std(runs, ddof=1) / np.sqrt(len(runs))
        result = {"mean": float(f"{mean:.6g}"), "error": float(f"{error:.3g}"), "runs": len(runs)}
        lines.append(f"{json.dumps(name)}: {json.dumps(result)}")
        print(lines[-1])
Path(__file__).with_name("results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", newline="\n")
