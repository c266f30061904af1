"""The course's exercises, in its order: each one's answer, the cases that it is tried on, and the usual mistakes."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import array

from rl_envs.compiled import Array

Function = Callable[..., Any]
Episode = list[tuple[int, float]]
NO_DISCOUNT = "the discount is missing: what comes one step later is multiplied by gamma."
NO_ENDING = "nothing follows the end of an episode, so the next state is worth 0 when terminated is True."
NO_STEP_SIZE = "the whole change is multiplied by the step size, alpha."


class Exercise(NamedTuple):
    answer: Function
    cases: list[tuple[Any, ...]]
    hint: str
    """For a result that none of the mistakes gives."""
    mistakes: dict[str, Function]
    """Wrong answers, each under its hint."""


EXERCISES: dict[str, Exercise] = {}


def add(answer: Function, cases: list[tuple[Any, ...]], hint: str, mistakes: dict[str, Any]) -> None:
    """A mistake is a function, or else a dict of the arguments with which the answer would act as it does."""

    def as_if(changes: dict[str, Any]) -> Function:
        return lambda *case: answer(**inspect.signature(answer).bind(*case).arguments | changes)

    functions = {why: wrong if callable(wrong) else as_if(wrong) for why, wrong in mistakes.items()}
    EXERCISES[answer.__name__] = Exercise(answer, cases, hint, functions)


class Corridor:
    """Cells 0 to 3, with a time limit of five steps. It stops a loop that would never end."""

    cell = steps = 0

    def __repr__(self) -> str:
        return "<cells 0 to 3: a step pays -1, or 10 if it reaches cell 3; at most 5 steps>"

    def reset(self, **options: Any) -> tuple[int, dict[str, Any]]:
        self.cell, self.steps = 0, 1
        return self.cell, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self.steps == 0:
            raise RuntimeError("step was called before reset")
        if self.cell == 3 or self.steps > 5:
            raise RuntimeError(
                f"step was called again after {'terminated' if self.cell == 3 else 'truncated'} was True"
            )
        self.cell, self.steps = max(self.cell + (-1, 1)[action], 0), self.steps + 1
        return self.cell, 10.0 if self.cell == 3 else -1.0, self.cell == 3, self.steps > 5, {}


def always_right(observation: int) -> int:
    return 1


def to_and_fro(observation: int) -> int:
    return int(observation == 0)


def episode_rewards(env: Corridor, policy: Function) -> list[float]:
    observation, _ = env.reset()
    rewards, terminated, truncated = [], False, False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        rewards.append(reward)
    return rewards


add(
    episode_rewards,
    [(Corridor(), always_right), (Corridor(), to_and_fro)],
    "reset gives two things and step five. Step with policy(observation) until terminated or truncated is True.",
    {
        "return the list of the rewards, not their sum.": lambda *case: sum(episode_rewards(*case)),
        "the last step has a reward too: keep it before leaving the loop.": lambda *case: episode_rewards(*case)[:-1],
        "the policy is shown the first observation every time. Use the one that step gave.": {"policy": always_right},
    },
)


def discounted_return(rewards: list[float], gamma: float) -> float:
    return sum(gamma**k * reward for k, reward in enumerate(rewards))


add(
    discounted_return,
    [([1, 2, 8], 0.5), ([-1, -1, -1, 10], 0.9), ([3, 4], 0.0), ([5], 1.0)],
    "the reward at position k, counting from 0, is multiplied by gamma ** k.",
    {
        NO_DISCOUNT: {"gamma": 1},
        "the first reward is not discounted: powers start at 0.": lambda r, gamma: gamma * discounted_return(r, gamma),
        "it is the last reward that is discounted most.": lambda r, gamma: discounted_return(r[::-1], gamma),
    },
)


def returns_from(episode: Episode, state: int) -> list[float]:
    return [sum(reward for _, reward in episode[t:]) for t, (visited, _) in enumerate(episode) if visited == state]


def first_visit_value(episodes: list[Episode], state: int) -> float:
    return float(np.mean([first for episode in episodes for first in returns_from(episode, state)[:1]]))


add(
    first_visit_value,
    [
        ([[(0, 1), (1, 2), (1, 4)], [(1, 3)], [(0, 9)]], 1),
        ([[(2, -1), (0, -1), (2, 5)], [(0, 2), (2, 1)]], 2),
    ],
    "in each episode that visits the state, add up the rewards from its first visit on. Then average those sums.",
    {
        "that counts every visit. Only an episode's first counts here.": lambda episodes, state: np.mean(
            [each for episode in episodes for each in returns_from(episode, state)]
        ),
        "rewards from before the visit are no part of its return.": lambda episodes, state: np.mean(
            [sum(reward for _, reward in episode) for episode in episodes if returns_from(episode, state)]
        ),
        "an episode that never visits the state is left out of the average.": lambda episodes, state: np.mean(
            [[*returns_from(episode, state), 0][0] for episode in episodes]
        ),
    },
)


def td_error(value: Any, reward: float, next_value: Any, terminated: bool, gamma: float) -> float:
    return reward + (0.0 if terminated else gamma * next_value) - value


def td_update(value: float, reward: float, next_value: float, terminated: bool, alpha: float, gamma: float) -> float:
    return value + alpha * td_error(value, reward, next_value, terminated, gamma)


add(
    td_update,
    [(2.0, 1.0, 10.0, False, 0.1, 0.5), (2.0, 1.0, 10.0, True, 0.1, 0.5), (-3.0, -1.0, 4.0, False, 0.5, 0.9)],
    "the error is the target less the old value, and the new value is the old one plus alpha times the error.",
    {
        NO_DISCOUNT: {"gamma": 1},
        NO_ENDING: {"terminated": False},
        NO_STEP_SIZE: {"alpha": 1},
        "that is the change. Return the new value.": lambda value, *rest: td_update(value, *rest) - value,
        "move by the error, not the target: subtract the old value.": lambda value, *rest: value + td_update(0, *rest),
    },
)


def td_lambda_update(
    v: Array, z: Array, state: int, error: float, alpha: float, gamma: float, lam: float
) -> tuple[Array, Array]:
    z = gamma * lam * z
    z[state] += 1
    return v + alpha * error * z, z


add(
    td_lambda_update,
    [
        (array([0.0, 1, 2]), array([1.0, 2, 0]), 2, 2.0, 0.1, 0.5, 0.8),
        (array([0.0, 1, 2]), array([1.0, 2, 0]), 1, -1.0, 0.5, 0.9, 0.5),
    ],
    "first fade all of z, then add 1 at the state, then move all of v. Return the pair v, z.",
    {
        "traces fade by gamma * lam, and gamma is missing.": {"gamma": 1},
        "traces fade by gamma * lam, and lam is missing.": {"lam": 1},
        NO_STEP_SIZE: {"alpha": 1},
        "add 1 to the state's trace. Setting it to 1 is another method, called replacing traces.": (
            lambda v, z, state, *rest: td_lambda_update(v, z * (np.arange(len(z)) != state), state, *rest)
        ),
    },
)


def linear_td_update(
    w: Array, x: Array, reward: float, next_x: Array, terminated: bool, alpha: float, gamma: float
) -> Array:
    return w + alpha * td_error(w @ x, reward, w @ next_x, terminated, gamma) * x


add(
    linear_td_update,
    [(array([1.0, 2, -1]), array([1.0, 0.5, 0]), 3.0, array([0.0, 2, 1]), ends, 0.1, 0.5) for ends in (False, True)],
    "a value is one number, w @ x. So is the error. Each weight moves by alpha * error * its own feature in x.",
    {
        NO_DISCOUNT: {"gamma": 1},
        NO_ENDING: {"terminated": False},
        NO_STEP_SIZE: {"alpha": 1},
        "every weight moved alike. Multiply the change by the gradient, which is x.": (
            lambda w, x, reward, next_x, ends, alpha, gamma: (
                w + alpha * td_error(w @ x, reward, w @ next_x, ends, gamma)
            )
        ),
    },
)


def reinforce_update(theta: Array, action: int, total: float, alpha: float) -> Array:
    probabilities = np.exp(theta) / np.exp(theta).sum()
    return theta + alpha * total * (np.eye(len(theta))[action] - probabilities)


add(
    reinforce_update,
    [(array([0.0, 0]), 1, 4.0, 0.1), (array([1.0, 0, -1]), 0, -3.0, 0.5)],
    "the gradient is 1 at the action taken and 0 elsewhere, less np.exp(theta) / np.exp(theta).sum().",
    {
        "the step is in proportion to the return, total.": {"total": 1},
        NO_STEP_SIZE: {"alpha": 1},
        "this goes down the gradient. To earn more, go up it.": (
            lambda theta, *rest: 2 * theta - reinforce_update(theta, *rest)
        ),
        "the actions that were not taken move too, the other way.": lambda theta, action, *rest: np.where(
            np.arange(len(theta)) == action, reinforce_update(theta, action, *rest), theta
        ),
    },
)


def improve_policy(T: Array, R: Array, v: Array, gamma: float) -> Array:
    return (R + gamma * T @ v).argmax(axis=1)


TRANSITIONS = array([[[1.0, 0, 0], [0, 1, 0]], [[0.5, 0.5, 0], [0, 0, 1]], [[0, 0, 1], [1, 0, 0]]])
add(
    improve_policy,
    [(TRANSITIONS, array([[1.0, 0], [4, 0], [0, 9]]), array([0.0, 4, 8]), gamma) for gamma in (0.5, 0.9)],
    "R + gamma * T @ v has a row of action values for each state. Give the position of each row's largest.",
    {
        "those are the best values. A policy is the best actions: use argmax.": (
            lambda T, R, v, gamma: (R + gamma * T @ v).max(axis=1)
        ),
        "this looks only at the reward. Add the value of where the action leads.": {"gamma": 0},
        NO_DISCOUNT: {"gamma": 1},
        "this looks only at the next state. Add the reward for getting there.": {"R": 0},
    },
)


def q_learning_update(
    q: Array, state: int, action: int, reward: float, next_state: int, terminated: bool, alpha: float, gamma: float
) -> float:
    return td_update(q[state, action], reward, q[next_state].max(), terminated, alpha, gamma)


Q_TABLE = array([[2.0, 30, 0], [4, 10, -2]])
add(
    q_learning_update,
    [(Q_TABLE, 0, 0, 1.0, 1, False, 0.1, 0.5), (Q_TABLE, 1, 2, -1.0, 0, True, 0.5, 0.9)],
    "it is the TD update of q[state, action], with q[next_state].max() as the next value. Return that one number.",
    {
        NO_DISCOUNT: {"gamma": 1},
        NO_ENDING: {"terminated": False},
        NO_STEP_SIZE: {"alpha": 1},
        "the target takes the best action in the next state, not the same action again.": (
            lambda q, s, a, reward, next_s, *rest: td_update(q[s, a], reward, q[next_s, a], *rest)
        ),
        "argmax says which action is best. The target needs its value: use max.": (
            lambda q, s, a, reward, next_s, *rest: td_update(q[s, a], reward, q[next_s].argmax(), *rest)
        ),
    },
)


def actor_update(
    theta: Array,
    action: int,
    value: float,
    reward: float,
    next_value: float,
    terminated: bool,
    alpha: float,
    gamma: float,
) -> Array:
    return reinforce_update(theta, action, td_error(value, reward, next_value, terminated, gamma), alpha)


add(
    actor_update,
    [(array([0.0, 0]), 1, 2.0, 1.0, 10.0, False, 0.1, 0.5), (array([1.0, 0, -1]), 0, 2.0, -1.0, 6.0, True, 0.5, 0.9)],
    "it is REINFORCE's update, with the TD error in the place of the return.",
    {
        NO_DISCOUNT: {"gamma": 1},
        NO_ENDING: {"terminated": False},
        NO_STEP_SIZE: {"alpha": 1},
        "that is the target. Subtract the critic's value to get the error.": {"value": 0},
    },
)
