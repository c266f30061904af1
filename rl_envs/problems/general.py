"""MDPs with no story: a user's own arrays, and random ones."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl_envs.finite import FiniteEnv
from rl_envs.mdp import FiniteMDP, cached_if_small, check_size
from rl_envs.settings import number, task_generator, whole

# A forest of three ages: action 0 waits, at the risk of a fire, and action 1 cuts it down.
FOREST_T = [[[0.1, 0.9, 0], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]]]
FOREST_R = [[0, 0], [0, 1], [4, 2]]


class MDP(FiniteEnv):
    """The env of your own arrays. With none it is a three-state example.

    :param T: `T[s, a, s′]`, dense or sparse, in any form that `FiniteMDP.from_arrays` takes.
    :param R: `R[s]`, `R[s, a]` or `R[s, a, s′]`. An action whose reward is -inf is illegal.
    :param start: a state, or the probability of each. By default all but the terminal states are equally likely.
    :param terminal: the states that end an episode on entry, as a list or a boolean mask.
    :param legal: a boolean mask of shape (states, actions). An illegal action acts as its state's first legal one.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    :param order: `"state-first"`, `"action-first"` or `"action-last"`. Needed with as many actions as states.
    :param pay_terminal: whether a terminal state's own reward is paid, on one last step there. Needed if it has one.
    :param P: in place of `T` and `R`, a table in which `P[s][a]` lists (probability, next state, reward, terminated).
    """

    def __init__(
        self,
        T: Any = None,
        R: Any = None,
        start: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        legal: ArrayLike | None = None,
        render_mode: str | None = None,
        *,
        order: str | None = None,
        pay_terminal: bool | None = None,
        P: Any = None,
    ) -> None:
        if P is not None:
            if any(setting is not None for setting in (T, R, terminal, order, pay_terminal)):
                raise ValueError("P is the whole table, so T, R, terminal, order and pay_terminal would be ignored")
            super().__init__(FiniteMDP.from_outcomes(P, start, legal), render_mode)
            return
        if T is None and R is None:
            T, R = FOREST_T, FOREST_R
        elif T is None or R is None:
            raise ValueError("an MDP needs both T and R")
        table = FiniteMDP.from_arrays(T, R, start, terminal, legal, order=order, pay_terminal=pay_terminal)
        super().__init__(table, render_mode)


@cached_if_small
def _random_table(n_states: int, n_actions: int, branching: int, termination: float, task_seed: int) -> FiniteMDP:
    check_size(n_states, n_states * n_actions * (branching + 1))
    random, pairs = task_generator(task_seed), (n_states, n_actions)
    distinct = np.sort(random.integers(n_states - branching + 1, size=(*pairs, branching))) + np.arange(branching)
    successors = (distinct + random.integers(n_states, size=(*pairs, 1))) % n_states
    chances = random.dirichlet(np.ones(branching), pairs) * (1 - termination)
    return FiniteMDP.from_branches(
        np.full(n_states, 1 / n_states),
        np.concatenate([chances, np.full((*pairs, 1), termination)], axis=-1),
        np.concatenate([successors, successors[..., :1]], axis=-1),
        random.standard_normal((*pairs, 1)),
        np.arange(branching + 1) == branching,
    )


class RandomMDP(FiniteEnv):
    """Each action leads to a few random states, and pays a fixed reward drawn from the standard normal distribution.

    :param n_states: how many states. An episode starts in any of them.
    :param n_actions: how many actions.
    :param branching: how many different states an action can lead to: three, or all if there are fewer.
    :param termination: the chance that any step ends the episode.
    :param task_seed: decides the MDP. The seed of `reset` never does.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    def __init__(
        self,
        n_states: int = 10,
        n_actions: int = 4,
        branching: int | None = None,
        termination: float = 0.0,
        task_seed: int = 0,
        render_mode: str | None = None,
    ) -> None:
        n_states, n_actions = whole("n_states", n_states, 1), whole("n_actions", n_actions, 1)
        branching = min(3, n_states) if branching is None else whole("branching", branching, 1, n_states)
        termination, task_seed = number("termination", termination, 0, 1), whole("task_seed", task_seed, 0)
        super().__init__(_random_table(n_states, n_actions, branching, termination, task_seed), render_mode)
