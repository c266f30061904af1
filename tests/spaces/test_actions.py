"""A rule's actions, as envs are given them."""

import numpy as np
import pytest
from gymnasium import spaces

from rl_agents.spaces.actions import Actions


@pytest.mark.parametrize(
    ("space", "combine", "chosen", "expected"),
    [
        (spaces.Discrete(3, start=-1), False, 2, 1),
        (spaces.Box(-1, 1, (3,)), False, [-4, 0.5, 9], [-1, 0.5, 1]),
        (spaces.Box(-1, 1, (1,), np.float64), False, [0.25], [0.25]),
        (spaces.Box(0, 5, (2, 1), np.int8), False, [-3, 300], [[0], [5]]),
        (spaces.Box(-1, 1, ()), False, [7], 1),
        (spaces.MultiDiscrete([2, 3], start=[1, -1]), False, [1, 0], [2, -1]),
        (spaces.MultiDiscrete([2, 3], start=[1, -1]), True, 5, [2, 1]),
        (spaces.MultiBinary([2, 2]), True, 6, [[0, 1], [1, 0]]),
    ],
)
def test_one_action_and_a_batch(space, combine, chosen, expected):
    actions = Actions(space, combine)
    batch = np.array([chosen] * 3, actions.form.dtype)
    for action in actions.to_env(batch[0]), actions.to_env(batch)[2]:
        assert action.tolist() == expected
        assert action.dtype == space.dtype
        assert not np.shares_memory(action, batch)
