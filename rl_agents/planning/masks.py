"""The action mask that an env gives in each state of its table."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.planning.model import Model, NoModelError
from rl_agents.policies import current_mask
from rl_envs.compiled import Array
from rl_envs.copying import copy_env
from rl_envs.finite import FiniteEnv
from rl_envs.global_random import GlobalRandom
from rl_envs.twins import twin_of

MAX_TRIES = 10_000  # to meet every outcome of one reset or step


def state_masks(problem: Any, model: Model, sources: tuple[str, ...]) -> Array | None:
    """Masks [states, actions] from the first of `sources` that the env has, as in `current_mask`, or else None."""
    mdp = model.mdp
    if not sources:
        return None
    env = getattr(problem, "unwrapped", problem)
    env = env.envs[0].unwrapped if hasattr(env, "envs") else env
    if not isinstance(env, gym.Env):
        return mdp.legal
    if getattr(getattr(env, "action_masks", None), "__func__", None) is FiniteEnv.action_masks:
        return np.ones((mdp.n_states, mdp.n_actions), bool) if mdp.legal is None else mdp.legal
    if "info" not in sources and not hasattr(env, "action_masks"):
        return mdp.legal
    twin = None if hasattr(env, "action_masks") else twin_of(env)
    if twin is not None and (masks := twin.masks("info")) is not None:
        return masks
    with GlobalRandom(0):
        return _search(copy_env(env).unwrapped, model, sources)


def _search(env: Any, model: Model, sources: tuple[str, ...]) -> Array | None:
    """Visit each state that legal actions lead to, in copies of `env`, and read its mask there."""
    mdp, env.render_mode = model.mdp, None
    if current_mask(env, env.reset(seed=0)[1], *sources) is None:
        return mdp.legal
    masks, copies, found = np.ones((mdp.n_states, mdp.n_actions), bool), dict[int, Any](), list[int]()
    shared = {id(part): part for part in (vars(env).get("P"), mdp, env.np_random)}

    def meet(outcomes: Array, origin: Any, action: int | None) -> None:
        """Repeat a step, or a reset if `action` is None, until it has led to each of those states."""
        missing = set(outcomes.tolist()) - copies.keys()
        for _ in range(MAX_TRIES):
            if not missing:
                return
            there = copy.deepcopy(origin, dict(shared))
            observation, *flags, info = there.reset() if action is None else there.step(action)
            state = int(there.state if isinstance(there, FiniteEnv) else observation)
            if state in missing and not (flags and flags[1]):
                missing.remove(state)
                masks[state], copies[state] = current_mask(there, info, *sources), there
                found.append(state)
        raise NoModelError(f"the action mask of state {missing.pop()} is unknown, since the env does not get there")

    meet(mdp.start_states, env, None)
    for state in found:
        for action in np.flatnonzero(masks[state]).tolist():
            span = slice(*mdp.offsets[state * mdp.n_actions + action :][:2])
            meet(mdp.next_states[span][(mdp.probabilities[span] > 0) & ~mdp.terminated[span]], copies[state], action)
    return masks
