"""Envs that test their step counter in many ways, against every episode that the env itself can play."""

import itertools
import random
import textwrap
from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rl_envs import tabulate
from rl_envs.tabulation import forks
from rl_envs.tabulation.search import Search

LIMIT = 4
STEP = """
def step(self, action):
    self.x = min(max(self.x + (random.random() < 0.5 if action else -1), 0), 4)
    self.steps += 1
    x, reward, terminated, truncated, info = self.x, float(self.x), self.x == 4, False, {{}}
    late = self.steps >= LIMIT
{}
    return x, reward, terminated, truncated, info
"""


class Corridor(gym.Env):
    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(5)

    def reset(self, seed=None, options=None):
        self.x, self.steps, self.copy, self.score, self.blocked = 0, 0, 0, 0.0, False
        vars(self).pop("mark", None)
        return 0, {}

    def action_masks(self):
        return [True, not self.blocked]

    def info(self, extra=None):
        return {"steps": self.steps, "extra": extra}

    def fined(self, x, reward, terminated, truncated, info):
        return x, reward - (truncated and x == 3), terminated, truncated, info


def corridor(ending):
    """A `Corridor` whose `step` has these lines before its `return`."""
    scope = {"random": random, "np": np, "LIMIT": LIMIT, "__name__": __name__}
    exec(STEP.format(textwrap.indent(ending, "    ")), scope)
    return type("Corridor", (Corridor,), {"step": scope["step"]})()


def seen(observation, reward, terminated, truncated, mask):
    return int(observation), reward, bool(terminated), None if terminated else (bool(truncated), *map(bool, mask))


def real_episodes(env, actions, monkeypatch):
    """The chance of each episode, by playing `env` with each list of coins."""
    episodes, waiting = defaultdict(float), [()]
    for coins in waiting:
        with monkeypatch.context() as patch:
            patch.setattr(random, "random", iter(coins).__next__)
            env.reset()
            episode = []
            try:
                for action in actions:
                    *result, _ = env.step(action)
                    episode.append(seen(*result, env.unwrapped.action_masks()))
                    if result[2] or result[3]:
                        break
                episodes[tuple(episode)] += 0.5 ** len(coins)
            except StopIteration:
                waiting += (*coins, 0.25), (*coins, 0.75)
    return dict(episodes)


def table_episodes(table, actions):
    episodes, waiting = defaultdict(float), [(int(table.mdp.start.argmax()), 1.0, ())]
    for state, reach, past in waiting:
        for chance, after, reward, ends in table.mdp.outcomes(state, actions[len(past)]):
            cut = table._findings.cut[after]
            truncated = cut or len(past) + 1 == table.time_limit
            episode = *past, seen(table.observe(after), reward, ends and not cut, truncated, table.mdp.legal[after])
            if ends or truncated or len(episode) == len(actions):
                episodes[episode] += reach * chance
            else:
                waiting.append((after, reach * chance, episode))
    return dict(episodes)


@pytest.fixture
def tries_last_step(monkeypatch):
    """Checks an env's table, and gives whether the search that made it tried states at a later step."""

    def check(env):
        steps, try_actions = {}, Search._try_actions

        def noting(search, snapshot, step, *earlier):
            steps.setdefault(search, set()).add(step)
            return try_actions(search, snapshot, step, *earlier)

        with monkeypatch.context() as patch:
            patch.setattr(Search, "_try_actions", noting)
            table = tabulate(env).unwrapped
        for actions in itertools.product(range(2), repeat=LIMIT + 1):
            assert table_episodes(table, actions) == pytest.approx(real_episodes(env, actions, monkeypatch), abs=1e-12)
        return list(steps.values())[-1] != {0}

    return check


ONLY_TRUNCATE = [
    "if late: truncated = True",
    "if self.steps >= LIMIT: truncated = True",
    "if late: return x, reward, terminated, True, info",
    "if not late: return x, reward, terminated, False, info\ntruncated = True",
    "if late: truncated = True\nelse: truncated = False",
    "truncated = True if late else False",
    "return x, reward, terminated, True if late else False, {}",
    "if late: return int(self.x), -reward, x > 3, True, {}\nreturn int(self.x), -reward, x > 3, False, {}",
    "if late: truncated = True\nif x == 2: reward -= 1\nself.blocked = x == 1",
    "if late: truncated = True\nreward += random.random() < 0.5",
    "if late: truncated = True\nreturn x, reward, terminated, truncated, self.info(extra=x + 1)",
    "if late: truncated = True\nreturn x, reward, terminated, truncated, {'x': x, 'steps': self.steps}",
]
DO_MORE = [
    "if late: truncated = True; reward -= x == 3",
    "if late: truncated = True; x -= x == 3",
    "if late: truncated = True; terminated = x >= 3",
    "if late: truncated = True; terminated = True",
    "if late: truncated = True; self.blocked = x == 3",
    "if late: truncated = True; reward += x == 3 and random.random() < 0.5",
    "if late: terminated = True",
    "if late: return x, 1.0, terminated, True, info\nreturn x, 2.0, terminated, False, info",
    "if late: return x, reward, True, truncated, info\nreturn x, reward, False, truncated, info",
    "if late: return x, reward, terminated, False, info\nreturn x, reward, terminated, x == 3, info",
    "if late: return self.fined(x, reward, terminated, True, info)\n"
    "return self.fined(x, reward, terminated, False, info)",
    "if late: truncated = True\nreturn self.fined(*(x, reward, terminated, truncated, info))",
    "if late: truncated = True\nif x == 3 and truncated: reward -= 1",
    "if late: truncated = True\nif x == 3: reward -= truncated",
    "if late: truncated = True\nif x == 3: truncated = False",
    "if late: truncated = True\nif x == 3: return x, reward, terminated, False, info",
    "if late: truncated = True\nif x == 3: return x, reward, truncated, truncated, info",
    "if late: truncated = True\nself.blocked = x == 3 and truncated",
    "if late: truncated = True\nreturn x, reward, terminated, truncated and x != 3, info",
    "if late: truncated = True\nreturn x, reward, terminated, not truncated, info",
    "if late: truncated = True\nreturn x, reward, terminated, truncated > (x == 3), info",
    "if late: truncated = True\n"
    "return x, reward, terminated, truncated, self.info(setattr(self, 'blocked', truncated and x == 3))",
    "if late: truncated = True\nif x == 3: reward -= locals()['truncated']",
    "if late: truncated = True\nif x == 3: reward -= (lambda: truncated)()",
    "fined = False\nif late: truncated = True; fined = True\nif x == 3: reward -= fined",
    "if late: truncated = True\nif x == 3 and late: reward -= 1",
    "if late & (x != 3): truncated = True",
    "if late and x != 3: truncated = True",
    "if x != 3 and late: truncated = True",
    "if (self.steps, x) == (LIMIT, 3): truncated = True",
    "if (self.steps, x) >= (LIMIT, 2): truncated = True",
    "if late: truncated = True\nif x == 3 and self.steps >= LIMIT - 1: truncated = True",
    "truncated = x == 2\nif late: truncated = True",
    "truncated = np.bool_(x == 2)\nif late: truncated = True",
    "try:\n    if late: truncated = True\n    reward += 1 / (x - 3)\n"
    "    return x, reward, terminated, truncated, info\nexcept ZeroDivisionError:\n    reward -= truncated",
]


@pytest.mark.parametrize("ending", ONLY_TRUNCATE)
def test_an_if_that_only_truncates_saves_trying_the_last_step(ending, tries_last_step):
    env = corridor(ending)
    step = type(env).step
    assert not tries_last_step(env)
    assert type(env).step is step


@pytest.mark.parametrize("ending", DO_MORE)
def test_a_last_step_that_differs_in_one_square_is_tried(ending, tries_last_step):
    assert tries_last_step(corridor(ending))


def test_an_instruction_that_is_not_known_has_the_last_step_tried(tries_last_step, monkeypatch):
    monkeypatch.setattr(forks, "STRAIGHT", forks.STRAIGHT - {"BINARY_OP"})
    assert tries_last_step(corridor("if late: truncated = True\nreward = reward * 17"))


class Fining(gym.Wrapper):
    def step(self, action):
        return self.unwrapped.fined(*self.env.step(action))


class Forgiving(gym.Wrapper):
    def step(self, action):
        try:
            return self.env.step(action)
        except UnboundLocalError:
            return 0, -9.0, True, False, {}


def test_the_callers_of_step_are_watched_too(tries_last_step):
    def doubled(env):
        return gym.wrappers.TransformReward(env, lambda reward: 2 * reward)

    step = gym.wrappers.TimeLimit.step
    assert not tries_last_step(doubled(corridor(ONLY_TRUNCATE[0])))
    assert not tries_last_step(doubled(gym.wrappers.TimeLimit(corridor(""), LIMIT)))
    assert tries_last_step(Fining(corridor(ONLY_TRUNCATE[0])))
    assert tries_last_step(Fining(gym.wrappers.TimeLimit(corridor(""), LIMIT)))
    assert tries_last_step(Forgiving(corridor("if x == 3: del truncated\nif late: truncated = True")))
    tries_last_step(gym.Wrapper(gym.wrappers.TimeLimit(corridor(ONLY_TRUNCATE[0]), LIMIT - 1)))
    assert gym.wrappers.TimeLimit.step is step


def test_five_values_from_another_method_are_not_a_steps_result(tries_last_step):
    def five(env):
        if env.steps >= LIMIT:
            return 0, 0, 0, True, 0
        return 0, 0, 0, False, 0

    env = corridor("reward += self.five()[3] is not False and x == 3\ntruncated = late")
    type(env).five = five
    assert tries_last_step(env)


LINES = [
    *("if late: truncated = True", "if late: flag = True", "if not late: flag = False", "truncated = flag"),
    *("if self.steps == LIMIT: truncated = True", "if self.steps > LIMIT: truncated = True", "flag = x == 3"),
    *("if x == 3: truncated = False", "if x == 2: truncated = True", "if x == 3: reward -= flag", "reward += 1"),
    *("if late: return x, reward, terminated, True, info", "if x == 3: return x, reward, terminated, flag, info"),
    *("flag, truncated = truncated, flag", "self.blocked = bool(flag and x == 3)", "terminated = x >= 3"),
]


@pytest.mark.parametrize("seed", [*range(20), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(20, 300))])
def test_random_endings_are_exact(seed, tries_last_step):
    lines = random.Random(seed).choices(LINES, [6, *[1] * (len(LINES) - 1)], k=3)
    tries_last_step(corridor("\n".join(["flag = False", *lines])))


REMEMBERED = [
    "reward += (self.steps > 1) + 2 * (self.steps > 2) + 4 * (self.steps < 2) + 8 * (self.steps == 2)",
    "reward += self.steps > (1 if x == 1 else 2)",
    "reward += (self.steps + x > 3) + 2 * (self.steps + 1 > 3)",
    "self.copy += 1\nreward += self.copy > 2",
    "self.copy = self.steps if x != 2 else self.copy + 2\nreward += self.copy > 2",
    "reward += self.copy > 1\nself.copy = self.steps if x else 0",
    "one = other = self.score\none += 1\nother += 1 + (x == 3)\nself.score = one\nreward += [one] == [other]",
    "one = other = self.score\none += 1\nother -= 1\nself.score = one\nreward += [one] == [other]",
    "self.score += reward\nreward += x == 3 and self.score > 6",
    "reward += self.copy is True\nself.copy = True if x == 2 else 1",
    "reward += hasattr(self, 'mark')\nif x == 2: self.mark = 1\nif x == 1 and hasattr(self, 'mark'): del self.mark",
]


@pytest.mark.parametrize("lines", REMEMBERED)
def test_what_a_counter_or_a_total_remembers_from_other_calls_changes_nothing(lines, tries_last_step):
    tries_last_step(corridor(lines + "\ntruncated = late"))
