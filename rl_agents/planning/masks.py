"""The action mask that an env gives in each state of its table."""

import copy
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.planning.model import Model, NoModelError, model_of
from rl_agents.policies import current_mask
from rl_envs.compiled import Array
from rl_envs.copying import copy_env
from rl_envs.finite import FiniteEnv
from rl_envs.global_random import GlobalRandom
from rl_envs.mdp import FiniteMDP
from rl_envs.tabulation import TabulatedEnv
from rl_envs.twins import twin_of

MAX_TRIES = 10_000  # to meet every outcome of one reset or step


def masked_model(problem: Any) -> Model:
    """`model_of`, in which the actions that an env's own `action_masks()` forbids are illegal too."""
    problem = gym.make(problem) if isinstance(problem, str) else problem
    model, env = model_of(problem), _bare_env(problem)
    if not hasattr(env, "action_masks") or getattr(env.action_masks, "__func__", None) is FiniteEnv.action_masks:
        return model
    mdp = model.mdp
    outcomes = mdp.offsets, mdp.probabilities, mdp.next_states, mdp.rewards, mdp.terminated, mdp.reward_stds
    return replace(model, mdp=FiniteMDP(mdp.n_actions, mdp.start, *outcomes, legal=_search(env, mdp, "env")))


def state_masks(problem: Any, mdp: FiniteMDP, sources: tuple[str, ...]) -> Array | None:
    """Masks [states, actions] from the first of `sources` that the env has, as in `current_mask`, or else None.

    :param mdp: the table of `masked_model(problem)`.
    """
    env = _bare_env(problem)
    if not sources:
        return None
    if isinstance(env, TabulatedEnv) and (masks := env.mask_table(sources[0])) is not None:
        return masks
    if isinstance(env, FiniteEnv) or ("env" in sources and hasattr(env, "action_masks")):
        return np.ones((mdp.n_states, mdp.n_actions), bool) if mdp.legal is None else mdp.legal
    if env is None or "info" not in sources:
        return mdp.legal
    masks = twin.masks("info") if (twin := twin_of(env)) is not None else None
    return _search(env, mdp, "info") if masks is None else masks


def _bare_env(problem: Any) -> Any:
    """The unwrapped env of a problem, the first if it is a vector env, or None if it is only a table."""
    env = getattr(problem, "unwrapped", problem)
    return env.envs[0].unwrapped if hasattr(env, "envs") else env if isinstance(env, gym.Env) else None


def _search(original: Any, mdp: FiniteMDP, source: str) -> Array | None:
    """Take every legal action in every state that can be reached, in copies of the env, and read the masks there."""
    env = copy_env(original)
    masks, copies, found = np.ones((mdp.n_states, mdp.n_actions), bool), dict[int, Any](), list[int]()

    def meet(outcomes: Array, origin: Any, action: int | None) -> None:
        """Repeat a step, or a reset if `action` is None, until it has led to each of those states."""
        shared = vars(env).get("P"), getattr(env, "mdp", None), env.np_random
        for _ in range(MAX_TRIES):
            there = copy.deepcopy(origin, {id(part): part for part in shared})
            observation, *flags, info = there.reset() if action is None else there.step(action)
            state = int(there.state if isinstance(there, FiniteEnv) else observation)
            if state in outcomes and not (flags and flags[1]):
                mask = np.asarray(current_mask(there, info, source), bool)
                if state not in copies:
                    masks[state], copies[state] = mask, there
                    found.append(state)
                elif not np.array_equal(mask, masks[state]):
                    raise NoModelError(f"the env gives different action masks in state {state}, so no table has them")
            if copies.keys() >= set(outcomes.tolist()):
                return
        raise NoModelError(f"the action masks of states {outcomes} are unknown, since the env does not reach them all")

    with GlobalRandom(0):
        if current_mask(env, env.reset(seed=0)[1], source) is None:
            return mdp.legal
        meet(mdp.start_states, env, None)
        for state in found:
            for action in np.flatnonzero(masks[state]).tolist():
                span = slice(*mdp.offsets[state * mdp.n_actions + action :][:2])
                goes_on = (mdp.probabilities[span] > 0) & ~mdp.terminated[span]
                meet(mdp.next_states[span][goes_on], copies[state], action)
    return masks
