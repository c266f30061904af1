"""Random steps in an env, which show what its spaces do not say: where its observations lie, and how actions move."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.policies import current_mask, policy_in
from rl_agents.spaces.observations import Observations
from rl_envs.compiled import Array
from rl_envs.copying import copy_env, reseed
from rl_envs.global_random import GlobalRandom

STEPS = 2000
SECONDS = 2  # a slow env takes fewer steps
MOSTLY = 0.7  # on a grid, at least this share of the moves go to a neighbouring cell
Move = tuple[int, int]


class Sample:
    """The uniform policy's steps in a copy of `env`. They are the same each time."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        env, reader, stop = copy_env(env), Observations(env.observation_space), time.process_time() + SECONDS
        policy, rows = policy_in(env, None, 0), list[Any]()
        reseed(env, 0)
        with GlobalRandom(0):
            (observation, info), taken = env.reset(seed=0), -1
            while not rows or (len(rows) < STEPS and time.process_time() < stop):
                mask = current_mask(env, info, "env", "info")
                numbers = np.concatenate([part.ravel() for part in reader.parts(observation)], dtype=float)
                rows.append((numbers, taken, None if mask is None else np.array(mask, bool)))
                action, _ = policy.act(observation, False, mask)
                try:
                    observation, _, terminated, truncated, info = env.step(action)
                except Exception:  # an env may refuse a move that no agent of its own would make
                    terminated = True
                taken = int(action - policy.action_space.start) if policy.discrete else 0
                if terminated or truncated:
                    (observation, info), taken = env.reset(), -1
        seen, actions, self.masks = zip(*rows, strict=True)
        self.numbers = np.array(seen)
        """[steps, numbers] of each observation at which an action was taken."""
        self.actions = np.array(actions)
        """The action that led to each, or -1 at an episode's start."""
        self.n_actions = int(policy.action_space.n) if policy.discrete else 0

    def changes(self, points: Array) -> Array:
        """What each step within an episode adds to `points`, which has a row for each observation."""
        return np.diff(points, axis=0)[self.actions[1:] >= 0]

    def moves(self, cells: Array) -> list[Move] | None:
        """Where each action leads, if the agent walks over `cells` [steps, 2] as on a grid. Some may lead nowhere."""
        changes, actions = self.changes(cells).round(), self.actions[1:][self.actions[1:] >= 0]
        reach = abs(changes).max(axis=1)
        if not reach.any() or (reach == 1).sum() < MOSTLY * (reach > 0).sum():
            return None
        moves, drift = [(0, 0)] * self.n_actions, changes[reach == 1].mean(axis=0)
        for action in np.unique(actions[reach == 1]) if self.n_actions else ():
            seen = changes[(reach == 1) & (actions == action)]
            kinds, counts = np.unique(seen, axis=0, return_counts=True)
            kinds = kinds[counts * 3 >= counts.max()]  # the agent may slip, so take the one nearest to their mean
            first, second = kinds[np.argmax(kinds @ (seen.mean(axis=0) - drift) / np.hypot(*kinds.T))]
            moves[action] = int(first), int(second)
        going = [move for move in moves if any(move)]
        return moves if len(set(going)) == len(going) > 1 and np.any(going, axis=0).all() else None

    def grid_width(self, states: Array, count: int) -> int | None:
        """The width of the grid whose cells these `states` number row by row, if they do. One more may be its end."""
        jumps, counts = np.unique(abs(changes := self.changes(states)), return_counts=True)
        for width in jumps[np.argsort(-counts)][:12].astype(int).tolist():
            if 1 < width <= count // 2 and count % width <= 1:
                cells = np.transpose(np.divmod(states, width))
                wraps = self.changes(cells)[abs(changes) == 1, 0].any()
                if not wraps and self.moves(cells):
                    return int(width)
        return None
