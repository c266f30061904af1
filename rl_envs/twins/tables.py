"""Reading an env's `P` table, and checking the table of a user's own env against what its `step` does."""

import hashlib
import math
import time
from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.compiled import Array
from rl_envs.copying import copy_env, dumps
from rl_envs.mdp import FiniteMDP
from rl_envs.twins.original import code_of
from rl_envs.twins.replay import trial_of
from rl_envs.twins.twin import NoStandIn

RESETS = 1000
STEPS_PER_PAIR, FEWEST_STEPS, MOST_STEPS = 100, 4000, 40_000
LONG_EPISODE = 5000
STEPS_OF_A_REPEAT = 100
MOST_SECONDS = 10  # for an env whose step sleeps or draws
STEPS_PER_PLAN, SWEEPS_PER_PLAN, OUTCOMES_PER_PLAN, DISCOUNT = 200, 30, 200_000, 0.97
FALSE_ALARMS = 1e-7

_recent: deque[tuple[int, Any, FiniteMDP]] = deque(maxlen=16)  # the id of a P, a copy of it, and its MDP
_passed: deque[tuple[Any, int | None]] = deque(maxlen=64)  # an env's signature, and its own time limit


def read_table(env: Any) -> FiniteMDP:
    """The table that `env` offers as `mdp` or `P` now, unchecked. Raises `NoStandIn` if it offers none."""
    name = type(env).__name__
    try:
        mdp = getattr(env, "mdp", None)
    except ValueError as refusal:
        raise NoStandIn(str(refusal)) from None
    if isinstance(mdp, FiniteMDP):
        return mdp
    if not hasattr(env, "P"):
        raise NoStandIn(f"{name} has no model: planning needs a table of transitions, such as `P`")
    return read_outcomes(env)


def read_outcomes(env: Any) -> FiniteMDP:
    """The MDP in `env.P` and `env.initial_state_distrib` or `isd`. They can be edited, so only contents count."""
    try:
        table = env.P
        if type(outcome := table[0][0][0]) is not tuple and np.ndim(outcome) != 1:
            raise ValueError("P[0][0] is not a list of outcomes")
        start = getattr(env, "initial_state_distrib", getattr(env, "isd", None))
        return _as_mdp(table, _only_start(env) if start is None else start)
    except NoStandIn:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise NoStandIn(
            f"{type(env).__name__} has no model: its `P` is not a table in which P[state][action] lists "
            f"(probability, next state, reward, terminated): {error}"
        ) from None


def _as_mdp(table: Any, start: Any) -> FiniteMDP:
    # A copy of this very P shares its tuples, and so compares several times faster than any other.
    for owner, copy, mdp in sorted(_recent, key=lambda entry: entry[0] != id(table)):
        try:
            if copy == table and mdp.start.tobytes() == np.asarray(start, float).tobytes():
                if owner == id(table):
                    return mdp
                break
        except ValueError:  # a P that holds arrays cannot be compared
            continue
    else:
        mdp = FiniteMDP.from_outcomes(table, start)
    copy = {s: {a: list(map(tuple, table[s][a])) for a in range(mdp.n_actions)} for s in range(mdp.n_states)}
    _recent.appendleft((id(table), copy, mdp))
    return mdp


def _only_start(env: Any) -> Array:
    with trial_of(env):
        copy = copy_env(env, seed=0)
        starts = [copy.reset(seed=None if sample else 0)[0] for sample in range(20)]  # `check_table` takes many more
    if np.ndim(starts) != 1 or len(set(starts)) > 1:
        raise NoStandIn(f"{type(env).__name__} needs `initial_state_distrib` or `isd`, the chance of each start")
    return np.asarray(np.arange(len(env.P)) == starts[0])


def check_table(env: Any, mdp: FiniteMDP) -> int | None:
    """Raise `NoStandIn` unless a copy of `env` steps as `mdp` says. Returns the env's own time limit, if it has one."""
    if getattr(env.step, "__func__", None) is gym.Env.step:  # the table is all that there is
        return None
    with trial_of(env):
        copy = copy_env(env, seed=0)
        copy.reset(seed=0)
        signature, replay = _signature(copy, mdp), TableReplay(copy, mdp)
        for known, limit in _passed:
            if known == signature:
                replay.limit = limit
                replay.explore(STEPS_OF_A_REPEAT)  # for a change that the signature cannot see
                return limit
        replay.explore(min(max(STEPS_PER_PAIR * mdp.n_states * mdp.n_actions, FEWEST_STEPS), MOST_STEPS))
        replay.survive(LONG_EPISODE)
        replay.restart(RESETS)
        replay.check_frequencies()
    _passed.appendleft((signature, replay.limit))
    return replay.limit


def _signature(env: Any, mdp: FiniteMDP) -> Any:
    """Equal for envs with the same code, table and attributes. `env` has just been seeded and reset."""
    table = mdp.start, mdp.offsets, mdp.probabilities, mdp.next_states, mdp.rewards, mdp.terminated, mdp.reward_stds
    try:
        return code_of(type(env), type(env)), hashlib.blake2b(dumps((table, vars(env)))).digest()
    except Exception:
        return object()


class TableReplay:
    """Plays `env`, and raises `NoStandIn` at anything that `mdp` does not allow."""

    def __init__(self, env: Any, mdp: FiniteMDP) -> None:
        self.env, self.mdp, self.deadline = env, mdp, time.monotonic() + MOST_SECONDS
        self.tries = np.zeros((mdp.n_states, mdp.n_actions))
        self.barred = np.zeros_like(self.tries) if mdp.legal is None else np.where(mdp.legal, 0.0, -np.inf)
        self.starts = np.zeros(mdp.n_states)
        self.seen: dict[tuple[int, int], tuple[list[Any], list[int]]] = {}
        """For each pair tried, its distinct outcomes and how often each came."""
        self.limit: int | None = None
        """The step at which the env itself truncates episodes."""
        self.longest = 0
        """The most steps after which an episode went on."""
        self.restart(1)

    def refuse(self, cause: str) -> NoStandIn:
        return NoStandIn(f"the table of {type(self.env).__name__} does not describe it: {cause}")

    def restart(self, times: int) -> None:
        for _ in range(times):
            state, self.elapsed = self.env.reset()[0], 0
            if not (np.ndim(state) == 0 and state in range(self.mdp.n_states) and self.mdp.start[int(state)]):
                raise self.refuse(f"reset gave the state {state}, which `initial_state_distrib` does not allow")
            self.state = int(state)
            self.starts[self.state] += 1
            if time.monotonic() > self.deadline:
                return

    def explore(self, steps: int) -> None:
        """Head for the pairs tried least, by planning in the table with a reward for novelty."""
        values = np.zeros(self.mdp.n_states)
        for step in range(steps):
            if step % STEPS_PER_PLAN == 0:
                ahead, values = self._plan((1 + self.tries) ** -2, values, restarts=True)
                if step:
                    self.restart(step % (5 * STEPS_PER_PLAN) == 0)  # in case the episode is stuck
            self.step(int((ahead[self.state] + (1 + self.tries[self.state]) ** -2).argmax()))
            if time.monotonic() > self.deadline:
                return

    def survive(self, steps: int) -> None:
        """Keep episodes going for as long as can be, to meet any counter that ends them."""
        ahead = self._plan(np.ones_like(self.tries), np.zeros(self.mdp.n_states), restarts=False)[0]
        self.restart(1)
        for _ in range(steps):
            self.step(int(ahead[self.state].argmax()))
            if time.monotonic() > self.deadline:
                return

    def _plan(self, rewards: Array, values: Array, restarts: bool) -> tuple[Array, Array]:
        """Some sweeps of value iteration. Returns the discounted value that follows each pair, and the new values."""
        mdp = self.mdp
        for _ in range(min(SWEEPS_PER_PLAN, 1 + OUTCOMES_PER_PLAN // len(mdp.rewards))):
            after = np.where(mdp.terminated, restarts * (mdp.start @ values), values[mdp.next_states])
            ahead = DISCOUNT * np.add.reduceat(mdp.probabilities * after, mdp.offsets[:-1]).reshape(rewards.shape)
            ahead += self.barred
            values = (rewards + ahead).max(axis=1)
        return ahead, values

    def step(self, action: int) -> None:
        pair = self.state, action
        state, reward, terminated, truncated, _ = self.env.step(action)
        outcomes, counts = self.seen.get(pair) or self.seen.setdefault(pair, self._outcomes(*pair))
        for index, (_, listed_state, mean, std, ends) in enumerate(outcomes):
            fits = abs(reward - mean) <= 1e-6 * max(1, abs(mean)) + 7 * std
            if fits and ends == bool(terminated) and (ends or listed_state == state):
                counts[index] += 1
                break
        else:
            raise self.refuse(
                f"action {action} in state {self.state} gave state {state}, reward {reward} and terminated="
                f"{terminated}, but the table lists {self.mdp.outcomes(*pair)}"
            )
        self.tries[pair] += 1
        self.elapsed += 1
        if not terminated:
            self.limit = self.limit or (self.elapsed if truncated else None)
            self.longest = max(self.longest, self.elapsed - bool(truncated))
            if self.limit and (self.longest >= self.limit or (truncated and self.elapsed != self.limit)):
                raise self.refuse("it truncates episodes, and not always after the same number of steps")
        if terminated or truncated:
            self.restart(1)
        else:
            self.state = int(state)

    def _outcomes(self, state: int, action: int) -> tuple[list[Any], list[int]]:
        """Outcomes that cannot be told apart are merged. Where an episode ends, the state does not matter."""
        mdp, merged = self.mdp, dict[Any, float]()
        first = mdp.offsets[state * mdp.n_actions + action]
        for index, (chance, after, reward, ends) in enumerate(mdp.outcomes(state, action), first):
            if chance:
                key = None if ends else after, reward, 0.0 if mdp.reward_stds is None else mdp.reward_stds[index], ends
                merged[key] = merged.get(key, 0.0) + chance
        return [(chance, *key) for key, chance in merged.items()], [0] * len(merged)

    def check_frequencies(self) -> None:
        """Test each outcome's count, and then the total count of all outcomes that have the same chance."""
        tests: list[tuple[Any, ...]] = []
        pooled = dict[float, Array]()
        for (state, action), (outcomes, counts) in self.seen.items():
            tries, alike = sum(counts), dict[float, Array]()
            for (chance, *_), count in zip(outcomes, counts, strict=True):
                tests.append((f"an outcome of action {action} in state {state}", chance, count, tries))
                alike[chance] = alike.get(chance, 0) + np.array([chance, count])
            for chance, count in alike.values():
                pooled[round(chance, 9)] = pooled.get(round(chance, 9), 0) + np.array([count, tries])
        tests += [("a kind of outcome", chance, *totals) for chance, totals in pooled.items()]
        starts = zip(self.mdp.start_states, self.mdp.start[self.mdp.start_states], strict=True)
        resets = self.starts.sum()
        tests += [(f"a start in state {state}", chance, self.starts[state], resets) for state, chance in starts]
        for what, chance, count, tries in tests:
            if _surprise(chance, count, tries) > math.log(2 * len(tests) / FALSE_ALARMS):
                raise self.refuse(f"{what} has probability {chance:.3g}, but came {count:.0f} times in {tries:.0f}")


def _surprise(chance: float, count: float, tries: float) -> float:
    """By Chernoff's bound, a binomial count as far out as this has a probability below exp(-surprise)."""
    sides = (count, chance), (tries - count, 1 - chance)
    return sum(k * math.log(k / (tries * max(p, 1e-12))) for k, p in sides if k)
