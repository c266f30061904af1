"""Each kind of finding, on ordinary envs built to have it and on near misses."""

import copy
import json
import math
import random
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformReward

import rl_agents as rl
from rl_agents.cli import main
from rl_envs import FiniteEnv, FiniteMDP

LEFT, RIGHT = 0, 1


class Corridor(gym.Env):
    """Walk from cell 0 to the last cell. It counts its own steps if `ends_by` names a flag."""

    def __init__(self, length=6, limit=30, ends_by=None, step_reward=-0.1, goal=1.0, slip=0.0):
        self.observation_space, self.action_space = spaces.Discrete(length), spaces.Discrete(2)
        self.length, self.limit, self.ends_by = length, limit, ends_by
        self.step_reward, self.goal, self.slip = step_reward, goal, slip

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps, self.has_key = 0, 0, False
        return self.observe(), {}

    def step(self, action):
        before = self.cell
        if not (self.slip and self.draw() < self.slip):
            self.move(action)
        self.steps += 1
        done, late = self.is_done(), self.ends_by is not None and self.steps >= self.limit
        reward = (self.goal if done else self.step_reward) + self.bonus(before)
        flags = (done or late, False) if self.ends_by == "terminated" else (done, late)
        return self.observe(), reward, *flags, {}

    def draw(self):
        return self.np_random.random()

    def move(self, action):
        self.cell = min(max(self.cell + (1 if action == RIGHT else -1), 0), self.length - 1)

    def is_done(self):
        return self.cell == self.length - 1

    def bonus(self, before):
        return 0.0

    def observe(self):
        return self.cell


class PaysForward(Corridor):
    def bonus(self, before):
        return 0.5 * (self.cell > before)


class PaysProgress(Corridor):
    def bonus(self, before):
        return 0.5 * (self.cell - before)


class Pit(Corridor):
    """Stepping left from cell 0 falls into the last cell but one, from which there is no way out."""

    def move(self, action):
        pit = self.length - 2
        if self.cell == pit or (self.cell == 0 and action == LEFT):
            self.cell = pit
        else:
            self.cell = self.length - 1 if self.cell == pit - 1 and action == RIGHT else self.cell + 2 * action - 1


class DeadlyPit(Pit):
    def is_done(self):
        return self.cell >= self.length - 2


class Endless(Corridor):
    def is_done(self):
        return False

    def bonus(self, before):
        return 1.0 * (self.cell == 2)


class KeyAndDoor(Corridor):
    """The key is in the last cell, and the door back in cell 0."""

    def is_done(self):
        self.has_key = self.has_key or self.cell == self.length - 1
        return self.has_key and self.cell == 0


class SeenKey(KeyAndDoor):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.observation_space = spaces.Dict(cell=self.observation_space, key=spaces.Discrete(2))

    def observe(self):
        return {"cell": self.cell, "key": int(self.has_key)}


class HiddenBonus(Corridor):
    """A hidden coin changes what the goal pays, but not what to do."""

    def reset(self, seed=None, options=None):
        result = super().reset(seed=seed)
        self.goal = self.np_random.choice([1.0, 2.0])
        return result


class Alternating(Corridor):
    """The actions swap after three steps."""

    def move(self, action):
        super().move(action if self.steps < 3 else 1 - action)

    def observe(self):
        return 0


class TakesTurns(Corridor):
    """One cell, in which the action that pays depends on the step."""

    def step(self, action):
        self.steps += 1
        return 0, float(action == self.steps % 2), self.steps == 10, False, {}


class Lock(Corridor):
    def move(self, action):
        self.cell = self.cell + 1 if action == RIGHT else 0


class GuidedLock(Lock, PaysProgress):
    pass


class EarlyExit(Corridor):
    """Stepping left at the start ends the episode with 0.6. Every other step earns a little for moving right."""

    def step(self, action):
        return (0, 0.6, True, False, {}) if self.cell == 0 and action == LEFT else super().step(action)

    def move(self, action):
        self.cell += 1


class Overshoots(Corridor):
    def observe(self):
        return self.cell + (self.cell == self.length - 1)


class LockedOvershoot(Overshoots, GuidedLock):
    """Random play never sees the observation that is outside."""


class WrongShape(Corridor):
    def observe(self):
        return np.array([self.cell])


class Told(Corridor):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.observation_space = spaces.Dict(text=spaces.Text(9))

    def observe(self):
        return {"text": f"cell{self.cell}"}


class NumpysGlobal(Corridor):
    def draw(self):
        return np.random.random()


class SeedsTheGlobal(Corridor):
    def reset(self, seed=None, options=None):
        random.seed(seed)
        return super().reset()

    def draw(self):
        return random.random()


class ForgetsTheSeed(Corridor):
    def reset(self, seed=None, options=None):
        return super().reset()


class Dice(Corridor):
    """Each roll pays, and may end the game. Quitting pays less than playing on."""

    def step(self, action):
        return 0, 4.0 if action else 10.0, not action or self.draw() < 1 / 3, False, {}


def make(kind, ends_by=None, limit=30, **settings):
    env = kind(limit=limit, ends_by=ends_by, **settings)
    return env if ends_by else TimeLimit(env, limit)


CASES = [
    (Corridor, {}, None, ""),
    (Corridor, {"slip": 0.5, "limit": 12}, None, ""),
    (Corridor, {"limit": 3}, None, ""),
    (PaysForward, {}, "reward-loop", "Each round takes 2 steps and earns 0.3"),
    (PaysForward, {"slip": 0.2}, "reward-loop", "cycle"),
    (Corridor, {"step_reward": 0.1}, "reward-loop", "takes 1 step and earns 0.1"),
    (PaysForward, {"step_reward": -0.3, "slip": 0.2}, None, ""),
    (PaysProgress, {"step_reward": 0.0}, None, ""),
    (Corridor, {"step_reward": 1.0}, None, ""),  # a task of staying alive
    (Corridor, {"step_reward": 0.1, "goal": -1.0}, None, ""),
    (Endless, {}, None, ""),
    (Dice, {}, None, ""),
    (Pit, {}, "no-ending", "from observation 0, action 0 leads to 4"),
    (DeadlyPit, {}, None, ""),
    (KeyAndDoor, {"length": 4}, "hidden-state", "with has_key=False the best action is 1"),
    (SeenKey, {"length": 4}, None, ""),
    (HiddenBonus, {}, None, ""),
    (Alternating, {}, "hidden-state", "Add cell to"),
    (TakesTurns, {}, "hidden-state", "Add steps to"),
    (Lock, {"length": 21, "limit": 20}, "rare-reward", f"{2**-20:.2g}"),
    (Lock, {"length": 21, "goal": -1.0, "step_reward": -1.0}, "rare-reward", "the ending"),
    (Lock, {"length": 8}, None, ""),
    (GuidedLock, {"length": 21, "goal": 100.0}, None, ""),
    (EarlyExit, {"length": 81, "limit": 90, "step_reward": 0.0}, "discount-changes-policy", "earns 0.6, where 1 is"),
    (EarlyExit, {"length": 31, "limit": 40, "step_reward": 0.0}, None, ""),
    (Overshoots, {}, "outside-space", r"observation 6, which is outside Discrete(6)"),
    (LockedOvershoot, {"length": 28}, "outside-space", "observation 28"),
    (WrongShape, {}, "outside-space", "observation [0]"),
    (Told, {}, None, ""),
    (NumpysGlobal, {"slip": 0.2}, "unseeded", "draws from `np.random`"),
    (ForgetsTheSeed, {"slip": 0.2}, "unseeded", "super().reset(seed=seed)"),
    (SeedsTheGlobal, {"slip": 0.2}, None, ""),
]


@pytest.fixture(autouse=True)
def brief_sampling(monkeypatch):
    monkeypatch.setattr("rl_agents.diagnosis.sampling.STEPS", 500)


@pytest.mark.parametrize(
    "ends_by", [None, *(pytest.param(flag, marks=pytest.mark.slow) for flag in ("terminated", "truncated"))]
)
@pytest.mark.parametrize(("env", "settings", "kind", "words"), CASES, ids=lambda value: getattr(value, "__name__", ""))
def test_each_kind_and_its_near_misses(env, settings, kind, words, ends_by):
    result = rl.diagnose(make(env, ends_by, **settings))
    assert [finding.kind for finding in result.findings] == [kind] * (kind is not None), result
    assert words in " ".join(str(result).split()) and not result.unchecked


@pytest.mark.parametrize("ends_by", [None, "terminated", "truncated"])
def test_the_returns_and_the_best_episode(ends_by):
    result = rl.diagnose(make(Corridor, ends_by, limit=3, length=3))
    # Random play arrives after two steps with chance 1/4, and after three with chance 1/8.
    assert (result.optimal_return, result.horizon) == (pytest.approx(0.9), 3)
    assert result.random_return == pytest.approx(0.9 / 4 + 0.8 / 8 - 0.3 * 5 / 8)
    assert result.best_episode == [(0, RIGHT, -0.1), (1, RIGHT, 1.0)] and result.terminates


def test_wrappers_and_a_horizon_count():
    env = TransformReward(make(Corridor), lambda reward: 2 * reward)
    assert rl.diagnose(env).optimal_return == pytest.approx(1.2)
    assert rl.diagnose(env, horizon=4).optimal_return == pytest.approx(-0.8)


def test_a_loop_with_no_time_limit():
    result = rl.diagnose(PaysForward)
    assert result.horizon == 1000 and [finding.kind for finding in result.findings] == ["reward-loop"]


def test_an_optimum_that_needs_hidden_state_is_marked():
    assert "a player who sees everything" in str(rl.diagnose(make(KeyAndDoor, length=4)))
    assert "sees everything" not in str(rl.diagnose(make(SeenKey, "terminated", length=4)))


@pytest.mark.slow
@pytest.mark.parametrize("id", [id for id, spec in gym.registry.items() if "rl_envs" in id or "toy_text" in str(spec)])
def test_known_envs_are_sound_but_for_the_one_built_to_hide_its_state(id):
    assert [finding.kind for finding in rl.diagnose(id).findings] == ["hidden-state"] * ("ShortCorridor" in id)


class Drift(gym.Env):
    def __init__(self, goal, dtype=np.float32):
        self.observation_space, self.action_space = spaces.Box(-99, 99, (1,)), spaces.Box(-1, 1, (1,))
        self.goal, self.dtype = goal, dtype

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = np.zeros(1, self.dtype)
        return self.x, {}

    def step(self, action):
        print("a step")
        self.x += action
        return self.x, float(self.x[0] > self.goal), self.x[0] > self.goal, False, {}


def test_without_a_table_it_samples_and_says_what_it_could_not_check(capsys):
    result = rl.diagnose(TimeLimit(Drift(0.0), 1))
    assert math.isnan(result.optimal_return) and result.random_return == pytest.approx(0.5, abs=0.08)
    assert not result.findings and "reward-loop" in result.unchecked and "were not made" in str(result)
    wrong_type, rare = rl.diagnose(TimeLimit(Drift(9.0, np.float64), 3)).findings
    assert (wrong_type.kind, rare.kind) == ("outside-space", "rare-reward") and "np.float32" in wrong_type.advice
    assert capsys.readouterr().out == ""


def test_the_env_and_the_global_generators_are_left_as_they_were():
    def everything():
        streams = random.getstate(), np.random.get_state(), env.np_random.bit_generator.state
        return copy.deepcopy((env.unwrapped.cell, env.unwrapped.steps, env._elapsed_steps, streams))

    env = make(NumpysGlobal, slip=0.2)
    env.reset(seed=1), env.step(RIGHT)
    before, first = everything(), str(rl.diagnose(env))
    np.testing.assert_equal(everything(), before)
    assert str(rl.diagnose(env)) == first


class Chatty(Corridor):
    log = []

    def step(self, action):
        time.sleep(1)
        self.log.append(action)
        return super().step(action)


def test_an_env_neither_sleeps_nor_changes_what_its_class_holds():
    assert not rl.diagnose(make(Chatty)).findings and Chatty.log == []


def test_an_old_style_step_is_named():
    class Old(Corridor):
        def step(self, action):
            return 0, 0.0, True, {}

    with pytest.raises(ValueError, match=r"step must return \(observation, reward, terminated, truncated, info\)"):
        rl.diagnose(Old())


@pytest.mark.parametrize("seed", range(12))
def test_no_ending_agrees_with_powers_of_the_transition_matrix(seed):
    generator = np.random.default_rng(seed)
    following, ends = generator.integers(7, size=(7, 2, 1)), generator.random((7, 2, 1)) < 0.15
    following[5:] = generator.integers(4, 7, size=(2, 2, 1))
    env = TimeLimit(FiniteEnv(FiniteMDP.from_branches(np.eye(7)[0], 1.0, following, -1.0, ends)), 50)
    leads = np.linalg.matrix_power(np.eye(7) + (np.eye(7)[following] * ~ends[..., None]).sum(axis=(1, 2)), 7) > 0
    can_end = (leads @ ends.any(axis=(1, 2)))[leads[0]]
    found = [finding.evidence for finding in rl.diagnose(env).findings if finding.kind == "no-ending"]
    expected = [f"From {(~can_end).sum()} of the {len(can_end)} states"] * bool(can_end.any() and not can_end.all())
    assert [text.partition(" that")[0] for text in found] == expected


def test_the_command(tmp_path, capsys):
    (file := tmp_path / "corridors.py").write_text(Path(__file__).read_text(encoding="utf-8"), encoding="utf-8")
    words = ["diagnose", f"{file}:Pit", "-e", "ends_by=truncated"]
    assert main(words) == 0 and "[no-ending]" in capsys.readouterr().out
    assert main([*words, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["findings"][0]["kind"] == "no-ending" and result["optimal_return"] == pytest.approx(0.7)
