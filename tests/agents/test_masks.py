"""An agent that learned with masks gives a legal action, or asks for the mask."""

import io
import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.callbacks import CallbackList, EvalCallback, EveryNTimesteps
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import rl_agents as rl

pytestmark = pytest.mark.usefixtures("interpreted")


class Fill(gym.Env):
    """Take each of four cells once. With `blind`, the observation does not show which are free."""

    action_space = spaces.Discrete(4)

    def __init__(self, space=None, blind=False):
        self.observation_space, self.blind = space or spaces.MultiBinary(4), blind

    def action_masks(self):
        return self.board == 0

    def seen(self):
        return (self.board * (not self.blind)).astype(self.observation_space.dtype)

    def reset(self, *, seed=None, options=None):
        self.board = np.zeros(4, np.int8)
        return self.seen(), {"action_mask": self.action_masks()}

    def step(self, action):
        assert not self.board[action], "an illegal action"
        self.board[action] = 1
        return self.seen(), float(action), bool(self.board.all()), False, {"action_mask": self.action_masks()}


def again(model, **options):
    model.save(file := io.BytesIO())
    return type(model).load(file, **options)


@pytest.mark.parametrize("name", ["q-learning", "sarsa-lambda", "reinforce", "dqn", "td-prediction", "ucb"])
def test_a_mask_is_known_or_asked_for(name):
    model = rl.AGENTS[name]("TabularPolicy", Fill(), seed=0).learn(total_episodes=2)
    outcomes = set()
    for asked, board in itertools.product((model, again(model)), list(itertools.product([0, 1], repeat=4))[:-1]):
        for observation in np.array(board), np.array([board, board]):
            try:
                assert not np.array(board)[asked.predict(observation)[0]].any()
                outcomes.add("known")
            except ValueError as error:
                assert "action_masks=" in str(error)
                outcomes.add("asked")
            assert not np.array(board)[asked.predict(observation, action_masks=np.array(board) == 0)[0]].any()
    assert outcomes == {"known", "asked"}


@pytest.mark.parametrize(
    ("env", "policy"), [(Fill(blind=True), "TabularPolicy"), (Fill(spaces.Box(0, 1, (4,))), "LinearPolicy")]
)
def test_masks_that_cannot_be_remembered_are_always_asked_for(env, policy):
    model, start = again(rl.QLearning(policy, env, seed=0).learn(40)), env.reset()[0]
    for ask in model.predict, model.value, model.action_probs:
        with pytest.raises(ValueError, match="action_masks="):
            ask(start)
    assert model.q_values(start).shape == (4,)


def test_a_critic_needs_no_mask():
    assert rl.ActorCritic("LinearPolicy", Fill(spaces.Box(0, 1, (4,)))).value(np.zeros(4)) == 0


@pytest.mark.parametrize("source", ["env", "info"])
@pytest.mark.parametrize("nested", [False, True])
def test_eval_callback_passes_masks(source, nested):
    def make():
        return Monitor(Fill(spaces.Box(0, 1, (4,))))

    watch = EvalCallback(DummyVecEnv([make] * 2), eval_freq=1 if nested else 20, n_eval_episodes=3, verbose=0)
    model = rl.A2C("LinearPolicy", make(), action_masks=source, seed=0)
    model.learn(40, CallbackList([EveryNTimesteps(20, watch)]) if nested else watch)
    assert watch.best_mean_reward == 6


class Dials(gym.Env):
    observation_space = spaces.Discrete(1)

    def __init__(self, space, mask):
        self.action_space, self.mask, self.taken = space, mask, set()

    def action_masks(self):
        return self.mask

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.taken.add(tuple(action))
        return 0, 0.0, True, False, {}


@pytest.mark.parametrize("name", ["ppo", "actor-critic", "mc-prediction"])
@pytest.mark.parametrize(
    ("space", "mask", "legal"),
    [
        (spaces.MultiDiscrete([3, 2]), [1, 0, 1, 0, 1], {(0, 1), (2, 1)}),
        (spaces.MultiDiscrete([3, 2]), ([1, 0, 1], [0, 1]), {(0, 1), (2, 1)}),
        (spaces.MultiBinary(2), [1, 1, 0, 1], {(0, 1), (1, 1)}),
    ],
)
def test_each_part_of_an_action_has_its_mask(name, space, mask, legal):
    env, settings = Dials(space, mask), {"n_steps": 32, "n_epochs": 1} if name == "ppo" else {}
    model = rl.AGENTS[name]("TabularPolicy", env, seed=0, **settings).learn(64)
    assert env.taken == legal and tuple(model.predict(0, deterministic=True)[0]) in legal


@pytest.mark.parametrize(("mask", "message"), [([0, 0, 0, 1, 1], "no action"), ([0, 1, 2, 0, 1], "only True")])
def test_bad_masks(mask, message):
    with pytest.raises(ValueError, match=message):
        rl.A2C("TabularPolicy", Dials(spaces.MultiDiscrete([3, 2]), mask)).learn(5)


def choice(legal=None):
    """Action 1 pays more."""
    T = np.zeros((3, 2, 3))
    T[..., 1] = 1
    options = {} if legal is None else {"legal": np.array([legal, [True, True], [True, True]])}
    return gym.make("rl_envs/MDP-v0", T=T, R=np.array([[0, 1.0], [0, 0], [0, 0]]), start=0, terminal=[1], **options)


@pytest.mark.parametrize("name", ["q-learning", "dyna-q", "dqn"])
def test_auto_is_decided_again_for_each_env(name):
    settings = {"learning_starts": 0, "learning_rate": 0.1, "buffer_size": 200} if name == "dqn" else {}
    model = rl.AGENTS[name]("TabularPolicy", choice(), seed=0, **settings).learn(100)
    loaded = again(model, env=choice([True, False]))
    for legal, source, best in ([True, False], "env", 0), ([False, True], "env", 1), (None, False, 1):
        model.set_env(choice(legal))
        assert (model.action_masks, model.learn(20).predict(0, deterministic=True)[0]) == (source, best)
    assert loaded.predict(0, deterministic=True)[0] == 0


def test_a_choice_of_source_is_kept():
    model = rl.QLearning("TabularPolicy", choice(), action_masks=False)
    model.set_env(choice([True, False]))
    assert model.action_masks is False
    with pytest.raises(ValueError, match="without masks"):
        model.predict(0, action_masks=[1, 0])


def test_a_policy_needs_no_mask_at_a_time_limit():
    class NoInfo(gym.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {}

    def make():
        return gym.wrappers.TimeLimit(NoInfo(Fill(spaces.Box(0, 1, (4,)))), 2)

    assert rl.A2C("LinearPolicy", VecMonitor(DummyVecEnv([make]))).learn(10).history.lengths.tolist() == [2] * 5
    with pytest.raises(ValueError, match="time limit"):
        rl.QLearning("LinearPolicy", VecMonitor(DummyVecEnv([make]))).learn(10)
