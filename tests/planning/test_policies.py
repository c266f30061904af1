"""Every kind of policy gives the same answers, with the masks that its env would give."""

import random
from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from pytest import approx

from rl_agents import QLearning
from rl_agents.planning import NoModelError, exact_return, model_of, policy_evaluation, policy_table, reachable, solve
from rl_agents.policies import UnavailableError, as_policy, current_mask

CLIFF, LAKE, GAMBLER = "rl_envs/Cliff-v0", "FrozenLake-v1", "rl_envs/Gambler-v0"
TAXI = next(name for name in gym.registry if name.startswith("Taxi"))


def adapt(source, env, seed=0):
    return as_policy(source, env.observation_space, env.action_space, seed)


def rollout(policy, env, deterministic=True, seed=0):
    (observation, info), state, actions, total = env.reset(seed=seed), None, [], 0.0
    for _ in range(200):
        action, state = policy.act(observation, deterministic, policy.mask(env, info), state)
        observation, reward, terminated, truncated, info = env.step(action)
        actions, total = [*actions, action], total + reward
        if terminated or truncated:
            break
    return total, actions


class LastLegal:
    def predict(self, observation, action_masks=None):
        return np.flatnonzero(action_masks)[-1]


class FencedLake(FrozenLakeEnv):
    def action_masks(self):
        return np.arange(4) != self.s % 4


def forms(actions):
    rows = np.eye(4)[actions]
    return [
        actions,
        actions.tolist(),
        rows,
        dict(enumerate(actions.tolist())),
        dict(enumerate(rows)),
        {state: {action: 1.0} for state, action in enumerate(actions.tolist())},
        lambda state: actions[state],
        lambda state: rows[state],
    ]


def test_every_form_of_a_policy_acts_and_scores_alike():
    env, best = gym.make(CLIFF), solve(CLIFF)
    for source in best, *forms(best.policy):
        assert rollout(adapt(source, env), env)[0] == exact_return(source, env) == -13
    for seed in range(5):
        actions = np.random.default_rng(seed).integers(4, size=16)
        for source in forms(actions):
            assert np.array_equal(policy_table(source, LAKE), np.eye(4)[actions])


def test_a_dict_may_leave_out_only_the_states_where_nobody_acts():
    best, needed = solve(LAKE, gamma=0.99), np.flatnonzero(reachable(LAKE)).tolist()
    policy = {state: best.policy[state] for state in needed}
    assert exact_return(policy, LAKE) == exact_return(policy.__getitem__, LAKE) == approx(0.74016, abs=1e-5)
    del policy[14]
    with pytest.raises(ValueError, match="no entry for the observation 14"):
        exact_return(policy, LAKE)
    filled = defaultdict(lambda: 1, policy)
    assert exact_return(filled, LAKE) == approx(0.74016, abs=1e-5) and 14 not in filled


def test_a_dict_is_keyed_by_observations():
    hands = spaces.Tuple([spaces.Discrete(32), spaces.Discrete(11)])
    for source in {(20, 1): 0, (12, 1): 1}, lambda hand: hand[0] < 20:
        policy = as_policy(source, hands, spaces.Discrete(2))
        assert [policy.act(hand, True)[0] for hand in ((20, 1), (12, 1))] == [0, 1]
        assert policy.probabilities((np.array([20, 12]), np.array([1, 1]))).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("answer", [4, -1, 0.5, "up", None, [0.5, 0.6, 0, 0], [1, 0], {7: 1.0}])
def test_an_answer_that_is_no_action_is_refused(answer):
    with pytest.raises(ValueError, match="neither an action"):
        exact_return(lambda state: answer, LAKE)


def test_one_random_draw_is_not_taken_for_the_policy():
    draws = random.Random(0)

    class Dice:
        def predict(self, observation):
            return draws.randrange(4)

    for source in Dice(), lambda state: draws.randrange(4) if draws.random() < 0.1 else 0:
        with pytest.raises(UnavailableError, match="different actions"):
            exact_return(source, LAKE)


def test_a_policy_with_memory_gets_its_state_back_and_has_no_table():
    class Counter:
        def predict(self, observation, state=None):
            return (state or 0) % 2, (state or 0) + 1

    env = gym.make(CLIFF)
    assert rollout(adapt(Counter(), env), env)[1][:4] == [0, 1, 0, 1]
    with pytest.raises(UnavailableError, match="remembers"):
        exact_return(Counter(), env)


def test_tables_are_read_with_the_masks_of_the_env():
    assert np.array_equal(
        policy_table(LastLegal(), GAMBLER, True).argmax(axis=1),
        [np.flatnonzero(row)[-1] for row in model_of(GAMBLER).mdp.legal],
    )
    taxi = gym.make(TAXI)
    expected = [np.flatnonzero(taxi.unwrapped.action_mask(state))[-1] for state in range(500)]
    assert np.array_equal(policy_table(LastLegal(), taxi, True).argmax(axis=1), expected)


@pytest.mark.usefixtures("interpreted")
def test_an_agent_is_given_masks_for_states_that_it_has_not_seen():
    for env, source in (gym.make(TAXI), "info"), (FencedLake(), "env"):
        agent = QLearning("TabularPolicy", env, action_masks=source, seed=0)
        table = policy_evaluation(env, agent, gamma=0.9).probabilities
        for seed in range(20):
            state, info = env.reset(seed=seed)
            for _ in range(5):
                mask = np.asarray(current_mask(env, info, source), bool)
                assert table[state] == approx(mask / mask.sum())
                state, _, ended, _, info = env.step(np.random.default_rng(seed).choice(np.flatnonzero(mask)))
                if ended:
                    break


def test_the_uniform_policy_keeps_to_masks():
    lake = FencedLake()
    needed = np.flatnonzero(reachable(lake))
    assert policy_table(None, lake)[needed] == approx((np.arange(4) != needed[:, None] % 4) / 3)
    parts = as_policy(None, spaces.Discrete(1), spaces.MultiDiscrete([3, 2]), seed=0)
    assert {tuple(parts.act(0, False, [1, 0, 1, 0, 1])[0]) for _ in range(50)} == {(0, 1), (2, 1)}


def test_planners_keep_to_the_masks_of_a_users_env():
    class NoRight(FrozenLakeEnv):
        def action_masks(self):
            return np.array([True, True, self.s != 0, True])

    # With the way along the top closed, the goal is five steps away instead of three.
    desc = ["SFFG", "FFFF"]
    assert solve(FrozenLakeEnv(desc=desc, is_slippery=False), 0.5).start_value == approx(0.5**2)
    lake = NoRight(desc=desc, is_slippery=False)
    assert solve(lake, 0.5).start_value == approx(0.5**4) and solve(lake, 0.5).policy[0] == 1


def test_masks_that_the_state_does_not_fix_are_refused():
    class NoRepeat(FrozenLakeEnv):
        def action_masks(self):
            return np.arange(4) != self.lastaction

    with pytest.raises(NoModelError, match="different action masks"):
        solve(NoRepeat(), 0.9)


def test_actions_and_observations_that_do_not_start_at_zero():
    seen, taken = spaces.Discrete(2, start=5), spaces.Discrete(3, start=-1)
    for source in [1, -1], [[0, 0, 1], [1, 0, 0]], {5: 1, 6: -1}, {5: {1: 1}, 6: {-1: 1}}:
        policy = as_policy(source, seen, taken)
        assert [policy.act(observation, True)[0] for observation in (5, 6)] == [1, -1]


def test_sb3_models_and_their_bare_policies():
    sb3 = pytest.importorskip("stable_baselines3")
    import torch

    env, states = gym.make(CLIFF), np.arange(48)
    for model in sb3.A2C("MlpPolicy", env, seed=0), sb3.DQN("MlpPolicy", env, buffer_size=1, seed=0):
        for source in model, model.policy:
            policy = adapt(source, env)
            assert np.array_equal(policy.table(states, True), model.predict(states, deterministic=True)[0])
            assert np.array_equal(policy.probabilities(states).argmax(axis=1), policy.table(states, True))
            assert policy.values(states).shape == (48,)
        before = torch.get_rng_state(), np.random.get_state()[1:3]
        assert rollout(adapt(model, env), env, False) == rollout(adapt(model, env), env, False)
        assert torch.equal(before[0], torch.get_rng_state()) and before[1][1] == np.random.get_state()[2]


def test_a_model_behind_vec_normalize_takes_the_envs_own_observations():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env, normalizer = gym.make("Pendulum-v1"), VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")]))
    model = sb3.A2C("MlpPolicy", normalizer, seed=0)
    normalizer.obs_rms.mean[:], normalizer.obs_rms.var[:] = 2.0, 4.0
    observation = env.reset(seed=0)[0]
    expected = model.predict((observation - 2) / 2, deterministic=True)[0]
    assert adapt(model, env).act(observation, True)[0] == approx(expected, rel=1e-4)


def test_sb3_contrib():
    contrib = pytest.importorskip("sb3_contrib")
    env = gym.make(GAMBLER)
    model, legal = contrib.MaskablePPO("MlpPolicy", env, seed=0), model_of(env).mdp.legal
    for deterministic in True, False:
        assert policy_table(model, env, deterministic)[~legal].max() < 1e-12
    cliff = gym.make(CLIFF)
    recurrent = contrib.RecurrentPPO("MlpLstmPolicy", cliff, seed=0)
    assert adapt(recurrent, cliff).recurrent and len(rollout(adapt(recurrent, cliff), cliff, False)[1]) > 1
    with pytest.raises(UnavailableError, match="remembers"):
        exact_return(recurrent, cliff)
