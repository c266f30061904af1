"""A model converted in either direction acts alike, and goes on learning alike."""

import copy
import functools

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces

import rl_agents as rl
from rl_agents.policies import as_policy

pytestmark = pytest.mark.usefixtures("interpreted")
VECTOR, TWO = spaces.Box(-2, 2, (3,)), spaces.Discrete(2)
PARTS = spaces.Dict(b=spaces.Discrete(3), a=spaces.Box(0, 1, (2, 2)), c=spaces.MultiBinary(2))
SMALL = {"A2C": {}, "PPO": {"n_steps": 4, "batch_size": 4, "n_epochs": 1}, "DQN": {"buffer_size": 50}}
CASES = [
    ("PPO", VECTOR, spaces.Box(-0.5, 1, (2, 2)), {"net_arch": {"pi": [5, 4], "vf": [3]}}),
    ("PPO", spaces.Discrete(5), spaces.MultiBinary(3), {"net_arch": [4], "activation_fn": torch.nn.ELU}),
    ("A2C", spaces.MultiDiscrete([2, 3]), spaces.MultiDiscrete([3, 2]), {"net_arch": []}),
    ("A2C", spaces.Box(0, 255, (4, 5, 3), np.uint8), spaces.MultiBinary(2), {"net_arch": []}),
    ("A2C", PARTS, spaces.Discrete(3), {"net_arch": [4], "activation_fn": torch.nn.LeakyReLU}),
    ("DQN", PARTS, spaces.Discrete(3), {"net_arch": [4, 4]}),
    ("DQN", spaces.Box(0, 255, (1, 3, 3), np.uint8), TWO, {"net_arch": [4], "normalize_images": False}),
]


class Noise(gym.Env):
    def __init__(self, observation_space=VECTOR, action_space=TWO):
        self.observation_space, self.action_space = copy.deepcopy(observation_space), action_space
        self.observation_space.seed(0)

    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


def make(library, name, env, **settings):
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    return getattr(library, name)(policy, env, seed=0, **SMALL[name] | copy.deepcopy(settings))


def assert_alike(ours, theirs, env):
    batch = ours.learner.states.observations.stack([env.observation_space.sample() for _ in range(20)])
    actions = [model.predict(batch, deterministic=True)[0] for model in (ours, theirs)]
    np.testing.assert_allclose(*actions, atol=1e-5)
    policies = [as_policy(model, env.observation_space, env.action_space) for model in (ours, theirs)]
    np.testing.assert_allclose(*(policy.values(batch) for policy in policies), rtol=1e-4, atol=1e-5)
    if isinstance(env.action_space, spaces.Discrete):
        np.testing.assert_allclose(*(policy.probabilities(batch) for policy in policies), atol=1e-5)
    if isinstance(env.action_space, spaces.Box):
        assert ours.policy.state_dict()["actor.log_std"].tolist() == theirs.policy.log_std.tolist()


@pytest.mark.parametrize(("name", "seen", "taken", "kwargs"), CASES)
def test_both_directions_act_alike(name, seen, taken, kwargs):
    env = Noise(seen, taken)
    theirs = make(sb3, name, env, policy_kwargs=kwargs, gamma=0.5).learn(8)
    for parameter in theirs.policy.parameters():
        torch.nn.init.normal_(parameter, std=0.6)
    ours = getattr(rl, name).from_sb3(theirs)
    assert_alike(ours, theirs, env)
    back = ours.to_sb3()
    for key, tensor in theirs.policy.state_dict().items():
        assert torch.equal(back.policy.state_dict()[key], tensor)
    assert (back.gamma, back.num_timesteps, type(back)) == (0.5, theirs.num_timesteps, type(theirs))
    own = make(rl, name, env, policy_kwargs=kwargs)
    noise = np.random.default_rng(0).normal
    own.policy.load_state_dict({key: noise(0, 0.6, array.shape) for key, array in own.policy.state_dict().items()})
    assert_alike(own, own.to_sb3(), env)
    own.policy.load_state_dict(theirs.policy.state_dict())
    assert own.value(one := env.observation_space.sample()) == ours.value(one)


def test_stored_steps_train_as_in_sb3_from_its_optimisers_state():
    theirs = make(sb3, "DQN", Noise(), learning_starts=0, learning_rate=0.01, policy_kwargs={"net_arch": [4]}).learn(20)
    ours, step = rl.DQN.from_sb3(theirs), (np.ones((1, 3)), np.zeros((1, 3)), np.array([1]), np.array([0.5]))
    before = ours.q_values(np.ones(3))
    for model in ours, theirs:
        model.replay_buffer.reset()
        model.replay_buffer.add(*step, np.array([True]), [{"TimeLimit.truncated": True}])
        model.train(gradient_steps=3, batch_size=2)
    assert_alike(ours, theirs, Noise())
    assert abs(ours.q_values(np.ones(3)) - before).max() > 1e-3 and ours.live_rule.batch_size == 32
    for own, other in zip(ours.replay_buffer.sample(2)[:5], theirs.replay_buffer.sample(2)[:5], strict=True):
        assert own.dtype == other.dtype and torch.equal(own, other)


def test_set_parameters_takes_sb3s():
    theirs, ours = make(sb3, "A2C", Noise()).learn(10), make(rl, "A2C", Noise())
    ours.set_parameters(theirs.get_parameters())
    assert_alike(ours, theirs, Noise())
    squares = theirs.policy.optimizer.state[theirs.policy.value_net.bias]["square_avg"]
    assert ours.get_parameters()["policy.optimizer"]["critic.optimizer.squares"][-1] == squares.item() > 0
    with pytest.raises(ValueError, match="net_arch"):
        make(rl, "A2C", Noise(), policy_kwargs={"net_arch": [8, 8]}).set_parameters(theirs.get_parameters())


def test_models_with_no_env_and_schedules_convert(tmp_path):
    ours = make(rl, "PPO", Noise(), learning_rate=rl.LinearSchedule(0.4, 0.2), policy_kwargs={"net_arch": [2]})
    ours.env = None
    ours.to_sb3().save(tmp_path / "model")
    theirs = sb3.PPO.load(tmp_path / "model")
    again = rl.PPO.from_sb3(theirs)
    assert again.env is None and again.clip_range == 0.2 and again.lr_schedule(0.5) == pytest.approx(0.3)
    assert rl.PPO.from_sb3(theirs, Noise(), n_steps=8).learn(1).num_timesteps == 8
    with pytest.raises(ValueError, match="spaces"):
        rl.PPO.from_sb3(theirs, Noise(spaces.Box(0, 1, (3,))))


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Noise(action_space=VECTOR), {"use_sde": True}, "use_sde"),
        (Noise(), {"policy_kwargs": {"activation_fn": torch.nn.GELU}}, "GELU"),
        (Noise(), {"policy_kwargs": {"activation_fn": functools.partial(torch.nn.LeakyReLU, 0.2)}}, "defaults"),
        (Noise(action_space=spaces.Discrete(2, start=1)), {}, "counts from 0"),
        (Noise(spaces.Dict(x=spaces.Box(0, 255, (1, 36, 36), np.uint8))), {}, "CNN"),
    ],
)
def test_what_cannot_come_from_sb3_is_refused(env, settings, message):
    with pytest.raises(ValueError, match=message):
        rl.A2C.from_sb3(make(sb3, "A2C", env, **settings))


@pytest.mark.parametrize(
    ("policy", "env", "settings", "message"),
    [
        ("LinearPolicy", Noise(), {}, "MlpPolicy"),
        ("MlpPolicy", Noise(), {"policy_kwargs": {"features": np.square}}, "features"),
        ("MlpPolicy", "Taxi-v4", {"action_masks": "info"}, "action_masks"),
        ("MlpPolicy", "Blackjack-v1", {}, "SB3 does not take"),
        ("MlpPolicy", Noise(action_space=spaces.MultiBinary(2)), {}, "SB3 does not take"),
        ("MlpPolicy", Noise(), {"learning_rate": rl.EpisodeSchedule(0.1, 0.9)}, "learning_rate="),
    ],
)
def test_what_cannot_go_to_sb3_is_refused(policy, env, settings, message):
    with pytest.raises(ValueError, match=message):
        rl.DQN(policy, env, buffer_size=9, **settings).to_sb3()


@pytest.mark.parametrize("seen", [PARTS, spaces.Discrete(5, start=2), spaces.Box(0, 255, (2, 2, 3), np.uint8)])
def test_the_buffer_gives_back_what_was_added_and_links_an_episode(seen):
    env = Noise(seen)
    model, (first, second, third) = make(rl, "DQN", env), (env.observation_space.sample() for _ in range(3))
    buffer = model.replay_buffer
    buffer.add(first, second, 1, 2.0, False, [{}])
    sampled = buffer.sample(1).next_observations
    parts = model.learner.states.observations.parts
    assert [part.ravel().tolist() for part in parts(sampled)] == [part.ravel().tolist() for part in parts(second)]
    buffer.add(second, third, 0, 1.0, True, [{}])
    buffer.add(third, first, 0, 1.0, False, [{}])
    assert model.live_rule.replay_buffer.following[:3].tolist() == [2, 0, 0] and buffer.size() == buffer.pos == 3
    with pytest.raises(ValueError, match="outside"):
        buffer.add(first, second, 2, 2.0, False, [{}])
    buffer.reset()
    with pytest.raises(ValueError, match="empty"):
        model.train(1)


def test_idioms_from_sb3s_own_tests():
    envs = sb3.common.vec_env.DummyVecEnv([Noise])
    bare = type("Bare", (sb3.common.vec_env.VecEnv,), {"__init__": lambda self: None})
    bare.__abstractmethods__ = frozenset()
    env = bare()  # as procgen's, it never ran its base's constructor
    vars(env).update(num_envs=1, observation_space=VECTOR, action_space=TWO, reset=envs.reset, step=envs.step)
    settings = {"learning_rate": lambda remaining: np.sin(remaining) / 100, "policy_kwargs": {"net_arch": []}}
    model = rl.A2C("MlpPolicy", env, stats_window_size=7, **settings).learn(10)
    assert model.logger.name_to_value["train/n_updates"] == 2 and model.ep_info_buffer.maxlen == 7
    model.env = None
    assert "train/learning_rate" in copy.deepcopy(model).logger.name_to_value
    assert type(model.lr_schedule(1.0)) is float and issubclass(rl.DivergenceError, ValueError)
    with pytest.raises(ValueError, match=r"reset gives \(observation, info\)"):
        model.predict(Noise().reset())


def test_an_assigned_exploration_rate_lasts_until_learn():
    model = make(rl, "DQN", Noise(), policy_kwargs={"net_arch": []})
    model.exploration_rate, model.n_steps, model.train_freq = 0.5, 2, 2
    assert sorted(copy.deepcopy(model).action_probs(np.ones(3))) == [0.25, 0.75]
    assert model.learn(4).exploration_rate == 0.05
    with pytest.raises(AttributeError, match="during learn"):
        model.learn(4, callback=lambda *_: setattr(model, "exploration_rate", 0))
    with pytest.raises(TypeError, match="train"):
        type("Mine", (rl.DQN,), {"train": lambda self: None})
