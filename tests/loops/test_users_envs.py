"""Envs that draw from global streams, that someone else moves, or that change under the agent."""

import copy
import io
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor

import rl_agents as rl


class Noisy(gym.Env):
    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.x = random.randrange(3)
        return self.x, {"start": self.x}

    def step(self, action):
        self.x += int(action)
        return self.x, np.random.normal() + random.gauss(0, 1), self.x == 3, False, {}


def test_a_seed_repeats_a_run_that_draws_from_global_streams_and_leaves_them_alone(learned):
    def run(seed, steps=301):
        return rl.QLearning("TabularPolicy", Noisy(), seed=seed).learn(steps)

    before = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    whole, cut = run(0), run(0, 101)
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2])
    assert learned(whole) != learned(run(1))
    cut.save(file := io.BytesIO())
    for resumed in copy.deepcopy(cut), rl.load(file, cut.env, force_reset=False):
        np.random.random(), random.random()
        assert learned(resumed.learn(200, reset_num_timesteps=False)) == learned(whole)


class Game:
    x = 0


class Ladder(gym.Env):
    """Each step goes up one rung and pays the rung that it left, so a step from any other state is plain to see."""

    observation_space, action_space = spaces.Discrete(8), spaces.Discrete(1)

    def __init__(self):
        self.game, self.log = Game(), []

    def reset(self, *, seed=None, options=None):
        self.game.x = 0
        return 0, {}

    def step(self, action):
        self.log.append(action)
        self.game.x += 1
        return self.game.x, self.game.x - 1.0, self.game.x == 7, False, {}


KINDS = {
    "plain": Ladder,
    "limited": lambda: gym.wrappers.TimeLimit(Ladder(), 50),
    "dummy": lambda: DummyVecEnv([Ladder]),
    "wrapped": lambda: VecMonitor(DummyVecEnv([Ladder])),
    "subprocess": lambda: SubprocVecEnv([Ladder], "fork"),
    "async": lambda: gym.vector.AsyncVectorEnv([Ladder], context="fork"),
}


def climber(env):
    return rl.QLearning("TabularPolicy", env, gamma=0, learning_rate="1/n")


@pytest.mark.parametrize("when", ["callback", "each step", "between pieces", "between calls"])
@pytest.mark.parametrize("kind", KINDS)
def test_no_false_step_after_someone_else_moves_the_env(kind, when):
    model = climber(env := KINDS[kind]())

    def move(*_):
        if model.num_timesteps % 10 == 0:
            env.reset()
            env.step(np.zeros(1, int))
        return True

    if when == "between calls":
        for _ in range(5):
            move(model.learn(10, reset_num_timesteps=False))
    else:
        with model.learning(50, {"callback": rl.Every(move, steps=5), "each step": move}.get(when)) as session:
            while session.advance(10):
                when != "between pieces" or move()
    env.close()
    assert model.q_table[:7, 0].tolist() == list(range(7))


def test_eval_callback_on_the_training_env():
    model = climber(env := Ladder())
    with pytest.warns(UserWarning, match="Monitor"):
        model.learn(50, EvalCallback(env, eval_freq=10, n_eval_episodes=1, verbose=0))
    assert model.q_table[:7, 0].tolist() == list(range(7)) and not vars(env).keys() & {"reset", "step"}


def test_editing_or_copying_an_env_in_a_callback_does_not_restart_its_episode():
    model, copies = climber(env := Ladder()), []
    model.learn(21, rl.Every(lambda _: (env.log.clear(), copies.append(copy.deepcopy(env))), steps=2))
    assert model.history.lengths.tolist() == [7] * 3
    assert copies[0].step(0)[0] == 3 and env.game.x == 0


def grid(width, pay=1):
    return gym.make("rl_envs/GridWorld-v0", layout=["S" + "." * (width - 2) + "G"], step_reward=0, goal_reward=pay)


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("during", [True, False])
def test_an_env_swapped_inside_a_vector_env_is_used_or_refused(fuse, during):
    def run(other):
        vector = DummyVecEnv([lambda: grid(2)])
        model = rl.QLearning("TabularPolicy", vector, seed=0, fuse=fuse)
        swap = rl.Every(lambda _: vector.envs.__setitem__(0, other), steps=100)
        during or swap.function(model.learn(100))
        return model.learn(200, swap).history.returns[-1]

    assert run(grid(2, pay=5)) == 5
    with pytest.raises(ValueError, match="spaces do not match"):
        run(grid(300))


def test_a_dummy_vec_envs_reset_infos_follow_each_reset():
    vector, pairs = DummyVecEnv([Noisy]), []

    def note(names, _):
        if names["dones"][0]:
            pairs.append((vector.reset_infos[0]["start"], names["new_obs"][0]))
        return True

    rl.QLearning("TabularPolicy", vector, epsilon=1.0, seed=0).learn(200, note)
    assert set(pairs) == {(0, 0), (1, 1), (2, 2)}


class Tuned(Noisy, gym.utils.EzPickle):
    def __init__(self):
        gym.utils.EzPickle.__init__(self)


def test_a_copy_of_an_agent_keeps_the_edits_to_an_ezpickle_env():
    (env := Tuned()).wind = 5
    assert copy.deepcopy(rl.QLearning("TabularPolicy", env)).env.wind == 5


class Tabled(Ladder):
    P = {x: {0: [(1.0, min(x + 1, 7), float(x), x >= 6)]} for x in range(8)}


def test_a_users_table_can_be_planned_on_from_a_callback():
    model, seen = climber(env := Tabled()), []
    model.learn(21, rl.Every(lambda model: seen.append(rl.exact_return(model, env)), steps=5))
    assert seen == [21] * 4 and model.history.lengths.tolist() == [7] * 3
