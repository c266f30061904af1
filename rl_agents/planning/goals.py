"""Tell the user when no goal can be reached, since the values then look like those of any other problem."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.planning.graph import reachable
from rl_agents.planning.problem import Problem
from rl_envs.grids import GridWorld


class NoGoalWarning(UserWarning):
    """No policy has any chance of reaching a goal from the start."""


def checked_problem(problem: Any, gamma: float) -> Problem:
    """`Problem(problem, gamma)`, with a warning if its goals are out of reach.

    A grid's goals are its exits other than holes. Elsewhere they are the endings that pay or, if none does, all the
    endings. A problem with no goal that it could name, and with rewards to collect, is meant to go on for ever.
    """
    problem = gym.make(problem) if isinstance(problem, str) else problem
    task, grid = Problem(problem, gamma), getattr(problem, "unwrapped", None)
    mdp = task.mdp
    endings = np.flatnonzero(mdp.terminated if task.pairs.any_ends else [])
    endings = endings[mdp.probabilities[endings] > 0]
    if isinstance(grid, GridWorld):
        exits = {name: tile.kind for name, tile in grid.tiles.items() if tile.terminal}
        holes, cells = [name for name, kind in exits.items() if kind == "hole"], grid.cells.ravel()
        goals = endings[~np.isin(cells, holes)[mdp.next_states[endings]]]
        has_goal = np.isin(cells, list(exits.keys() - holes)).any()
    elif not len(endings):
        return task
    else:
        has_goal = (pays := mdp.rewards[endings] > 0).any()
        goals = endings[pays] if has_goal else endings
    possible = reachable(mdp)[:, None] & task.legal
    reached = possible.ravel()[np.searchsorted(mdp.offsets, goals, side="right") - 1].any()
    if not reached and (has_goal or not (task.reward[possible] > 0).any()):
        message = "no goal can be reached from the start, so the values are those of never reaching one"
        warnings.warn(message, NoGoalWarning, stacklevel=3)
    return task
