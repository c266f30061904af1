"""What users call: spaces, predictions, masks, schedules and settings."""

import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import rl_agents as rl
from rl_agents.spaces.observations import Observations

CLIFF = "rl_envs/Cliff-v0"


class Quiz(gym.Env):
    """Shows a random observation, and pays for the one action that goes with it."""

    action_space = spaces.Discrete(4, start=-1)

    def __init__(self, space):
        self.observation_space = space
        space.seed(0)

    def answer(self, observation):
        return int(np.flatnonzero(spaces.flatten(self.observation_space, observation)).sum() % 4) - 1

    def reset(self, *, seed=None, options=None):
        self.shown = self.observation_space.sample()
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.shown, float(action == self.answer(self.shown)), True, False, {}


FINITE_SPACES = [
    spaces.Discrete(5, start=-2),
    spaces.MultiDiscrete([2, 3], start=[4, -1]),
    spaces.MultiDiscrete([[2, 2], [1, 3]]),
    spaces.MultiBinary(3),
    spaces.Tuple([spaces.Discrete(3, start=1), spaces.Discrete(2)]),
    spaces.Dict({"b": spaces.MultiBinary(2), "a": spaces.Tuple([spaces.Discrete(3)])}),
]


@pytest.mark.parametrize("space", FINITE_SPACES, ids=str)
def test_a_table_takes_any_finite_space(space):
    env = Quiz(space)
    model = rl.QLearning("TabularPolicy", env, epsilon=1.0, seed=0).learn(1500)
    samples = [space.sample() for _ in range(30)]
    answers = [env.answer(sample) for sample in samples]
    assert [model.predict(sample, deterministic=True)[0] for sample in samples] == answers
    batch = Observations(space).stack(samples)
    assert model.predict(batch, deterministic=True)[0].tolist() == answers
    assert model.q_values(batch).shape == model.action_probs(batch).shape == (30, 4)


@pytest.mark.parametrize("space", FINITE_SPACES, ids=str)
def test_every_observation_has_a_row_of_its_own(space):
    observations = Observations(space)
    every = observations.unstack(observations.every())
    assert [observations.index(one) for one in every] == list(range(observations.size))


def test_blackjack_needs_no_wrapper():
    model = rl.MonteCarlo("TabularPolicy", "Blackjack-v1", seed=0).learn(total_episodes=20_000)
    assert model.predict([(20, 10, 0), (21, 2, 0), (20, 6, 0)], deterministic=True)[0].tolist() == [0, 0, 0]
    assert model.value((21, 6, 0)) > 0.5


def test_shapes_and_types_of_predictions():
    model = rl.QLearning("TabularPolicy", CLIFF, seed=0).learn(50_000)
    for one in 36, np.int32(36), np.array(36), 36.0:
        action, state = model.predict(one, deterministic=True)
        assert (type(action), action, state) == (np.int64, 0, None)
    for batch in [36], np.array([36]), np.arange(48).repeat(500), np.zeros(0, int):
        assert model.predict(batch)[0].shape == model.value(batch).shape == (len(batch),)
    assert model.q_values(36).tolist() == model.q_table[36].tolist()
    assert model.value(36) == model.v_table[36] == model.q_table[36].max()


@pytest.mark.parametrize("agent", [rl.QLearning, rl.ActorCritic])
def test_predict_samples_action_probs(agent):
    model = agent("TabularPolicy", CLIFF, seed=0).learn(3000)
    for state in 36, 11, 47:
        frequencies = np.bincount(model.predict(np.full(40_000, state))[0], minlength=4) / 40_000
        assert frequencies == approx(model.action_probs(state), abs=0.01)


def test_predicting_changes_neither_learning_nor_numpys_stream():
    before = np.random.get_state()[1].copy()
    plain = rl.Sarsa("TabularPolicy", CLIFF, seed=0).learn(2000)
    asked = rl.Sarsa("TabularPolicy", CLIFF, seed=0).learn(2000, rl.Every(lambda m: m.predict(36), steps=7))
    assert (plain.q_table == asked.q_table).all()
    assert (np.random.get_state()[1] == before).all()


def test_no_seed_means_a_different_run():
    assert (
        rl.QLearning("TabularPolicy", CLIFF).learn(500).q_table
        != rl.QLearning("TabularPolicy", CLIFF).learn(500).q_table
    ).any()


class Fussy(gym.Env):
    """Action 0 is illegal and must never be taken. The others pay 1, for ever."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        return 0, {"action_mask": self.action_masks()}

    def step(self, action):
        assert action != 0
        return int(action) % 2, 1.0, False, False, {"action_mask": self.action_masks()}

    def action_masks(self):
        return np.array([0, 1, 1, 1], np.int8)


@pytest.mark.parametrize(
    "name", ["q-learning", "expected-sarsa", "double-q-learning", "q-lambda", "dyna-q", "monte-carlo"]
)
def test_masked_actions_stay_out_of_choices_and_targets(name):
    env, kwargs = gym.wrappers.TimeLimit(Fussy(), 5), {"initial_value": [100, 0, 0, 0]}
    model = rl.AGENTS[name](
        "TabularPolicy", env, gamma=0.5, epsilon=0.5, learning_rate=0.5, seed=0, policy_kwargs=kwargs
    )
    assert model.learn(2000).q_table[:, 1:] == approx(2, abs=1e-3)
    assert model.v_table == approx(2, abs=1e-3)
    assert 0 not in model.predict(np.zeros(200, int))[0]
    assert model.predict(0, deterministic=True, action_masks=[1, 1, 0, 0])[0] == 0


@pytest.mark.parametrize("name", ["reinforce", "actor-critic", "td-prediction"])
def test_policies_give_masked_actions_no_chance(name):
    model = rl.AGENTS[name]("TabularPolicy", gym.wrappers.TimeLimit(Fussy(), 5), action_masks="info", seed=0).learn(500)
    assert model.action_probs([0, 1])[:, 0].tolist() == [0, 0]


def values_seen(schedule, **budget):
    """The step size at each step, read from the updates to a bandit's one arm, which pays 1."""
    env, seen = gym.make("rl_envs/Bandit-v0", means=[1.0] * 10, std=0.0), []

    def note(model):
        seen.append(model.q_table.sum())
        model.q_table[:] = 0

    rl.QLearning("TabularPolicy", env, learning_rate=schedule, seed=0).learn(callback=rl.Every(note, steps=1), **budget)
    return seen


def test_schedules():
    assert values_seen(rl.LinearSchedule(1, 0.2, 0.8), total_timesteps=5) == approx([0.8, 0.6, 0.4, 0.2, 0.2])
    assert values_seen(rl.LinearSchedule(1, 0), total_episodes=4) == approx([1, 0.75, 0.5, 0.25])
    assert values_seen(rl.EpisodeSchedule(0.8, 0.5, 0.15), total_timesteps=4) == approx([0.8, 0.4, 0.2, 0.15])
    assert values_seen(lambda remaining: remaining**2, total_timesteps=4) == approx([0.75**2, 0.25, 0.0625, 0])


def test_epsilon_by_visits():
    model = rl.QLearning("TabularPolicy", CLIFF, epsilon=rl.VisitSchedule(1.0, power=0.5))
    model.learn_from([[(0, 1, 1.0, 1, True)]] * 3)
    assert model.action_probs([0, 1]) == approx(np.array([[0.125, 0.625, 0.125, 0.125], [0.25] * 4]))


def test_assigning_to_a_setting_takes_effect():
    model = rl.SarsaLambda("TabularPolicy", CLIFF, seed=0).learn(1000)
    table = model.q_table.copy()
    model.epsilon, model.learning_rate, model.gamma, model.lam = 1.0, 1.0, 0.0, 0.0
    assert (model.q_table == table).all()
    assert model.action_probs(36) == approx([0.25] * 4)
    assert model.learn(5000).q_table[36].tolist() == approx([-1, -100, -1, -1])
    with pytest.raises(ValueError, match="epsilon"):
        model.epsilon = 2
    assert model.epsilon == 1


def test_the_signature_lists_the_settings():
    parameters = inspect.signature(rl.SarsaLambda).parameters
    assert list(parameters)[:2] == ["policy", "env"]
    assert (parameters["gamma"].default, parameters["lam"].default) == (0.99, None)


def test_errors_leave_out_unreachable_states():
    env = gym.make("rl_envs/GridWorld-v0", layout=["SG#."])
    model = rl.TDPrediction("TabularPolicy", env, gamma=1, target_policy=[1, 1, 1, 1], learning_rate=0.5)
    assert model.learn(total_episodes=3).history.errors.tolist() == [0.5, 0.25, 0.125]


class GoesRight:
    def predict(self, observation, deterministic=False):
        return 1, None


def test_prediction_evaluates_anything_with_predict():
    env = gym.make("rl_envs/GridWorld-v0", layout=["S..G"])
    for policy in GoesRight(), rl.solve(env, 1.0), rl.QLearning("TabularPolicy", env, seed=0).learn(5000):
        model = rl.MCPrediction("TabularPolicy", env, target_policy=policy, gamma=1).learn(total_episodes=2)
        assert model.v_table.tolist() == [-3, -2, -1, 0]
        assert model.predict(0)[0] == 1


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.one_of(st.integers(), st.floats(), st.text(max_size=2), st.none(), st.lists(st.integers(-2, 50), max_size=3)))
def test_no_observation_reaches_the_table_unchecked(observation):
    model = rl.QLearning("TabularPolicy", CLIFF, policy_kwargs={"initial_value": np.arange(48.0)[:, None].repeat(4, 1)})
    if all(one in range(48) for one in (observation if isinstance(observation, list) else [observation])):
        assert np.array_equal(model.value(observation), observation)
    else:
        for ask in model.value, model.predict:
            with pytest.raises(ValueError, match="outside"):
                ask(observation)


def test_a_warm_start_imports_nothing_heavy():
    code = """import sys, rl_agents
rl_agents.QLearning("TabularPolicy", "rl_envs/Cliff-v0").learn(100).predict(0)
print(*sorted({"numba", "scipy", "torch", "stable_baselines3", "pygame", "matplotlib"} & sys.modules.keys()))"""
    outputs = [
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True) for _ in range(2)
    ]
    assert outputs[1].stdout.split() == []


@pytest.mark.parametrize(
    "schedule", [rl.LinearSchedule(1, 0), rl.EpisodeSchedule(1, 0.9), rl.VisitSchedule(), lambda left: left]
)
def test_a_number_can_replace_a_schedule_during_learning(interpreted, schedule):
    model = rl.QLearning("TabularPolicy", CLIFF, learning_rate=schedule, seed=0)
    with model.learning(200) as session:
        session.advance(100)
        table, model.learning_rate = model.q_table.copy(), 0
        session.advance()
    assert table.any() and (model.q_table == table).all()


def test_a_new_schedule_keeps_the_episode_so_far():
    model = rl.MonteCarlo("TabularPolicy", CLIFF, learning_rate=1, gamma=1)
    model.update(0, 1, 2.0, 1)
    model.epsilon = rl.LinearSchedule(0.5, 0.1)
    model.update(1, 1, 3.0, 2, terminated=True)
    assert model.q_table[:2, 1].tolist() == [5, 3]


def test_assigning_a_seed_seeds_and_what_shapes_the_table_is_fixed():
    first, second = (rl.QLearning("TabularPolicy", CLIFF) for _ in range(2))
    first.seed = second.seed = 1
    assert (first.learn(500).q_table == second.learn(500).q_table).all()
    with pytest.raises(AttributeError, match="policy_kwargs is fixed"):
        first.policy_kwargs = {"initial_value": 5}


def test_predicting_from_another_thread_changes_nothing():
    def weights(ask):
        model = rl.ActorCritic("TabularPolicy", CLIFF, seed=0)
        model.predict(0)
        with ThreadPoolExecutor(1) as pool:
            learning = pool.submit(model.learn, 3_000_000)
            while ask and not learning.done():
                model.predict(np.arange(48))
        return model.get_parameters()

    np.testing.assert_equal(weights(True), weights(False))


def test_a_rollout_on_the_training_env_teaches_nothing_false():
    env = gym.make("CliffWalking-v1")  # it has no time limit

    def walk_to_the_goal(model):
        env.reset()
        for action in [0, *[1] * 11, 2]:
            env.step(action)

    model = rl.QLearning("TabularPolicy", env, seed=0).learn(20_000, rl.Every(walk_to_the_goal, steps=500))
    assert model.history.lengths.min() == 13
    assert not model.visit_counts[47].any()
