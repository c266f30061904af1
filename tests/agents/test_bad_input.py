"""Bad input gets an error that names the cause, and nothing is lost."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rl_agents as rl

CLIFF = "rl_envs/Cliff-v0"


@pytest.mark.parametrize(
    ("agent", "settings", "message"),
    [
        (rl.QLearning, {"gamma": 1.01}, "gamma.*0 to 1"),
        (rl.QLearning, {"gamma": float("nan")}, "gamma"),
        (rl.QLearning, {"epsilon": -0.1}, "epsilon.*0 to 1"),
        (rl.QLearning, {"epsilon": rl.LinearSchedule(2, 0)}, "epsilon.*0 to 1"),
        (rl.QLearning, {"epsilon": lambda remaining: remaining - 0.5}, "epsilon.*0 to 1"),
        (rl.QLearning, {"learning_rate": 1.5}, "learning_rate"),
        (rl.QLearning, {"learning_rate": "fast"}, "learning_rate"),
        (rl.QLearning, {"seed": -1}, "seed"),
        (rl.QLearning, {"device": "cuda"}, "CPU"),
        (rl.QLearning, {"policy_kwargs": {"net_arch": [8]}}, "net_arch"),
        (rl.QLearning, {"policy_kwargs": {"initial_value": [1, 2]}}, "initial_value"),
        (rl.Sarsa, {"n_steps": 0}, "n_steps"),
        (rl.SarsaLambda, {"lam": 2}, "lam"),
        (rl.SarsaLambda, {"trace": "offline"}, "no offline form"),
        (rl.QLambda, {"trace": "true-online"}, "on-policy"),
        (rl.REINFORCE, {"baseline": "no"}, "baseline"),
        (rl.TDPrediction, {"target_policy": np.ones((48, 4))}, "sum to 1"),
        (rl.TDPrediction, {"target_policy": np.full(48, 4)}, "outside"),
        (rl.TDPrediction, {"behavior_policy": np.zeros(48, int)}, "behavior_policy must give some chance"),
    ],
)
def test_settings(agent, settings, message):
    with pytest.raises(ValueError, match=message):
        agent("TabularPolicy", CLIFF, **settings).learn(10)


def test_a_misspelt_setting_gets_a_suggestion():
    with pytest.raises(TypeError, match="no setting 'epsilion'; did you mean 'epsilon'"):
        rl.QLearning("TabularPolicy", CLIFF, epsilion=0.1)


class Faulty(gym.Env):
    """Pays 1 until its tenth step, which gives `fault`."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(4)

    def __init__(self, fault=None, **other_spaces):
        self.fault, self.steps = fault, 0
        vars(self).update(other_spaces)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.steps += 1
        return *(self.fault if self.steps == 10 else (0, 1.0)), False, False, {}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((0, float("nan")), "reward nan"),
        ((0, np.inf), "reward inf"),
        ((3, 1.0), "3 is outside"),
        ((-1, 1.0), "-1 is outside"),
    ],
)
def test_a_bad_step_is_not_learned_from(fault, message):
    model = rl.QLearning("TabularPolicy", Faulty(fault), learning_rate=1, gamma=0, seed=0)
    with pytest.raises(ValueError, match=message):
        model.learn(20)
    assert (model.num_timesteps, model.q_table.max()) == (9, 1)
    assert np.isfinite(model.learn(20).q_table).all()


@pytest.mark.parametrize(
    ("step", "message"),
    [((0, 4, 0.0, 1), "action 4 is outside"), ((48, 0, 0.0, 1), "48 is outside"), ((0, 0, np.nan, 1), "reward")],
)
def test_given_steps_are_checked(step, message):
    model = rl.QLearning("TabularPolicy", CLIFF)
    with pytest.raises(ValueError, match=message):
        model.update(*step)
    assert not model.q_table.any()


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("CartPole-v1", "finite observation space.*bins"),
        (Faulty(action_space=spaces.Box(-1, 1)), "Discrete action space"),
        (Faulty(observation_space=spaces.Sequence(spaces.Discrete(5))), "fixed size"),
        (Faulty(observation_space=spaces.MultiBinary(10**6 + 1)), "the limit is"),
    ],
)
def test_spaces(env, message):
    with pytest.raises(ValueError, match=message):
        rl.QLearning("TabularPolicy", env)


@pytest.mark.parametrize("budget", [-1, 2.5, "many"])
def test_budgets(budget):
    with pytest.raises(ValueError, match="total_timesteps"):
        rl.QLearning("TabularPolicy", CLIFF).learn(budget)


def test_a_table_that_diverges_stops():
    with pytest.raises(rl.DivergenceError, match="learning rate"):
        rl.TDLambda("TabularPolicy", "rl_envs/RandomWalk19-v0", learning_rate=1, lam=1, gamma=1, seed=0).learn(10**6)


def test_a_fraction_of_a_step():
    with rl.QLearning("TabularPolicy", CLIFF).learning(1000) as session, pytest.raises(ValueError, match="whole"):
        session.advance(1000 / 3)


def test_masks_from_an_env_that_has_none():
    with pytest.raises(ValueError, match="needs an env with `action_masks"):
        rl.QLearning("TabularPolicy", "Taxi-v4", action_masks="env")
