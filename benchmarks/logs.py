"""CPU seconds for Q-learning to learn from a log of a million rows, in each of its forms."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from gymnasium.spaces import Box, Discrete

import rl_agents as rl

ROWS = 1_000_000


def time_forms(policy, space, observations, folder):
    random = np.random.default_rng(0)
    cells = observations.tolist()
    columns = {"obs": cells[:-1], "action": random.integers(4, size=ROWS), "reward": random.normal(size=ROWS)}
    frame = pd.DataFrame(columns | {"next_obs": cells[1:], "done": random.random(ROWS) < 0.05})
    frame.to_csv(folder / "log.csv")
    array = np.column_stack([observations[:-1], frame.action, frame.reward, observations[1:], frame.done])
    rows = list(frame.itertuples(index=False, name=None))
    model = rl.QLearning(policy, (space, Discrete(4))).learn_from(rows[:10])
    for name, log in {"array": array, "DataFrame": frame, "list": rows, "CSV": folder / "log.csv"}.items():
        started = time.process_time()
        model.learn_from(log)
        print(f"{policy:14} {name:10} {time.process_time() - started:6.2f} s")


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as scratch:
        time_forms("TabularPolicy", Discrete(500), generator.integers(500, size=ROWS + 1), Path(scratch))
        time_forms("LinearPolicy", Box(0, 1, (4,)), generator.random((ROWS + 1, 4)), Path(scratch))
