"""A function is followed closely at any budget, and read again when it may have changed."""

import copy
import io
import itertools
import math

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

import rl_agents as rl

CLIFF = "rl_envs/Cliff-v0"


def epsilon(model):
    return model.live_rule.exploration.epsilon.at(1)


def explorer(schedule, **settings):
    return rl.QLearning("TabularPolicy", CLIFF, epsilon=schedule, seed=0, **settings)


BUDGET = 10**7
FUNCTIONS = {
    "steep": lambda left: max(0.01, 1 - (1 - left) * 1e4),
    "exponential": lambda left: 0.01 + 0.99 * math.exp(-(1 - left) * 3000),
    "stairs": lambda left: 0.9 ** math.floor((1 - left) * 5003),
    "cycles": lambda left: 0.5 + 0.4 * math.cos(2 * math.pi * 4096 * left),
    "late jump": lambda left: 0.1 if left < 0.9123456 else 0.9,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_followed_at_every_step(name):
    model, function = explorer(FUNCTIONS[name]), FUNCTIONS[name]
    steps = np.unique(np.append(np.geomspace(1, 2e6, 200).astype(int), np.arange(876_540, 876_550)))
    with model.learning(BUDGET) as session:
        for step in steps.tolist():
            session.advance(step - model.num_timesteps)
            assert epsilon(model) == approx(function(1 - step / BUDGET), rel=2e-3, abs=1e-9)


@pytest.mark.parametrize(
    "schedule", [FUNCTIONS["cycles"], rl.EpisodeSchedule(lambda episode: 1 / math.sqrt(1 + episode))]
)
def test_neither_the_loop_nor_a_callback_changes_the_result(schedule, learned):
    plain = explorer(schedule).learn(60_000)
    assert plain.compiled and learned(plain) == learned(explorer(schedule, fuse=False).learn(60_000))
    assert learned(plain) == learned(explorer(schedule).learn(60_000, rl.Every(lambda _: None, steps=777)))


@pytest.mark.parametrize("each_step", [False, True])
def test_a_steered_function_takes_effect_at_once(each_step):
    box, tables = {"rate": 0.5}, []

    def freeze(model):
        if model.num_timesteps == 300:
            box["rate"] = 0.0
            tables.append(model.q_table.copy())
        return True

    model = explorer(0.1, learning_rate=lambda _: box["rate"])
    model.learn(1000, (lambda names, _: freeze(names["self"])) if each_step else rl.Every(freeze, steps=100))
    assert tables[0].any() and (model.q_table == tables[0]).all()


@pytest.mark.parametrize("directly", [True, False])
def test_a_function_that_reads_the_agent_is_read_at_each_step(directly):
    def steps():
        return model.num_timesteps

    model = explorer(0.1)
    model.learning_rate = (
        (lambda _: 0.5 * (model.num_timesteps < 300)) if directly else lambda _: max(0.0, 0.5 - steps() / 600)
    )
    with model.learning(2000) as session:
        session.advance(301)
        table = model.q_table.copy()
        session.advance()
    assert table.any() and (model.q_table == table).all()


def test_a_function_can_be_assigned_during_learning():
    model = explorer(0.5)
    with model.learning(1000) as session:
        model.epsilon = lambda left: left / 2
        session.advance(600)
        assert epsilon(model) == approx(0.2)


def test_a_function_of_the_episode():
    rates, seen = [0.5 / (1 + episode % 7) for episode in range(3000)], []
    model = rl.QLearning("TabularPolicy", "rl_envs/Bandit-v0", epsilon=rl.EpisodeSchedule(rates.__getitem__))
    with pytest.raises(IndexError):
        model.learn(total_episodes=3001, callback=rl.Every(lambda _: seen.append(epsilon(model)), episodes=13))
    assert seen == approx(rates[13::13])


def test_a_function_of_the_episode_resumes_from_a_file_and_a_copy(learned):
    schedule, env = rl.EpisodeSchedule(lambda episode: 0.05 + 0.9 * math.exp(-episode / 900)), gym.make(CLIFF)
    model = rl.QLearning("TabularPolicy", env, epsilon=schedule, seed=0).learn(30_000)
    model.save(file := io.BytesIO())
    whole = learned(explorer(schedule).learn(120_000))
    for cut in copy.deepcopy(model), rl.load(file, env, force_reset=False):
        assert learned(cut.learn(90_000, reset_num_timesteps=False)) == whole


@pytest.mark.parametrize(
    "function",
    [lambda episode: 0.9**episode, lambda x: math.exp(-x / 200), lambda t: 1 / (1 + t), lambda step: float(step < 99)],
)
def test_a_function_of_a_count_is_not_read_as_one_of_progress(function):
    with pytest.raises(ValueError, match="EpisodeSchedule"):
        explorer(function)


def test_a_warm_up_is_taken_and_a_function_with_a_counter_is_not():
    assert epsilon(explorer(lambda p: 1 - p).learn(10)) == 1
    calls = itertools.count(1)
    with pytest.raises(ValueError, match="new value at each call"):
        explorer(lambda _: 1 / next(calls))
