"""From the same weights and the same steps, A2C, PPO and DQN must do what SB3's do."""

import inspect

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rl_agents

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")
torch.set_num_threads(1)

DISCRETE, BOX, MULTI = spaces.Discrete(2), spaces.Box(-50, 50, (2,)), spaces.MultiDiscrete([2, 3])
ARCH = dict(pi=[21, 70], vf=[9])


class Script(gym.Env):
    """Observations, rewards and endings that do not depend on the actions, which it notes."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,))

    def __init__(self, action_space, seed=0):
        self.action_space, self.random, self.taken = action_space, np.random.default_rng(seed), []

    def reset(self, *, seed=None, options=None):
        return self.random.normal(size=4).astype(np.float32), {}

    def step(self, action):
        self.taken.append(np.array(action))
        terminated, truncated = (self.random.random(2) < 0.12).tolist()
        return self.reset()[0], float(np.float32(self.random.normal(0.3, 1.5))), terminated, truncated, {}


def scripts(action_space, n_envs, normalize=None):
    envs = sb3.common.vec_env.DummyVecEnv([lambda seed=seed: Script(action_space, seed) for seed in range(n_envs)])
    return envs if normalize is None else sb3.common.vec_env.VecNormalize(envs, **normalize)


def tensors(theirs):
    """SB3's parameters under our names."""
    policy = theirs.policy
    if isinstance(theirs, sb3.DQN):
        networks = {"q": policy.q_net.q_net, "target": policy.q_net_target.q_net}
    else:
        hidden = policy.mlp_extractor
        networks = {"actor": [*hidden.policy_net, policy.action_net], "critic": [*hidden.value_net, policy.value_net]}
    named = {"actor.log_std": policy.log_std} if hasattr(policy, "log_std") else {}
    for name, modules in networks.items():
        for k, layer in enumerate(module for module in modules if isinstance(module, torch.nn.Linear)):
            named |= {f"{name}.{k}.weight": layer.weight, f"{name}.{k}.bias": layer.bias}
    return named


def pair(name, action_space, n_envs, normalize=None, **settings):
    """Our agent and SB3's, with the same weights, and a copy of those weights."""
    ours = getattr(rl_agents, name)("MlpPolicy", scripts(action_space, n_envs, normalize), seed=0, **settings)
    settings["policy_kwargs"] = dict(settings.get("policy_kwargs", {}))
    theirs = getattr(sb3, name)("MlpPolicy", scripts(action_space, n_envs, normalize), seed=0, **settings)
    start = {key: tensor.detach().numpy().copy() for key, tensor in tensors(theirs).items()}
    assert start.keys() == ours.get_parameters()["policy"].keys()
    ours.set_parameters({"policy": start}, exact_match=False)
    return ours, theirs, start


def actions_of(ours):
    return iter(np.stack([env.taken for env in ours.env.unwrapped.envs], axis=1))


def assert_same_change(ours, theirs, start):
    for key, tensor in tensors(theirs).items():
        expected = tensor.detach().numpy() - start[key]
        assert np.abs(expected).max() > 1e-5, f"{key} hardly moved, so this would prove nothing"
        change = ours.get_parameters()["policy"][key] - start[key]
        np.testing.assert_allclose(change, expected, rtol=0, atol=2e-7 + 1e-3 * np.abs(expected).max(), err_msg=key)


def learn_on_policy(ours, theirs, steps):
    """SB3 collects its own rollouts, but is made to take our actions."""
    actions = actions_of(ours.learn(steps))

    def forward(observations):
        action = torch.as_tensor(next(actions))
        return action, *theirs.policy.evaluate_actions(observations, action)[:2]

    theirs.policy.forward = forward
    theirs.learn(steps)
    assert ours.num_timesteps == theirs.num_timesteps


def assert_same_log(ours, theirs, keys):
    report, expected = ours._training_report(), theirs.logger.name_to_value
    for key in keys:
        assert report[f"train/{key}"] == pytest.approx(expected[f"train/{key}"], rel=2e-3, abs=1e-5), key


@pytest.mark.parametrize(
    ("action_space", "n_envs", "rollouts", "settings"),
    [
        (DISCRETE, 1, 1, {}),
        (DISCRETE, 3, 4, dict(n_steps=50, gae_lambda=0.9, ent_coef=0.3, vf_coef=0.2, normalize_advantage=True)),
        (DISCRETE, 2, 3, dict(max_grad_norm=100, gamma=0.8, policy_kwargs=dict(net_arch=ARCH, ortho_init=False))),
        (DISCRETE, 2, 3, dict(n_steps=1, rms_prop_eps=1e-2, policy_kwargs=dict(net_arch=[]))),
        (BOX, 2, 3, dict(n_steps=20, ent_coef=0.1, policy_kwargs=dict(log_std_init=-0.5))),
    ],
)
def test_a2c(action_space, n_envs, rollouts, settings):
    ours, theirs, start = pair("A2C", action_space, n_envs, **settings)
    learn_on_policy(ours, theirs, rollouts * ours.n_steps * n_envs - (ours.n_steps > 1))
    assert_same_change(ours, theirs, start)
    assert_same_log(ours, theirs, ["n_updates", "policy_loss", "value_loss", "entropy_loss", "explained_variance"])


PPO_LOG = ["n_updates", "policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction"]
EXPLICIT_ADAM = dict(optimizer_class=torch.optim.Adam)
TUNED_ADAM = dict(optimizer_kwargs=dict(betas=(0.5, 0.9), eps=1e-3), net_arch=ARCH)


@pytest.mark.parametrize(
    ("action_space", "n_envs", "settings"),
    [
        (DISCRETE, 1, {}),
        (DISCRETE, 1, dict(policy_kwargs=EXPLICIT_ADAM)),
        (DISCRETE, 3, dict(clip_range=0.002, clip_range_vf=0.01, ent_coef=0.1, policy_kwargs=TUNED_ADAM)),
        (DISCRETE, 2, dict(normalize_advantage=False, max_grad_norm=100, gae_lambda=0.5)),
        (BOX, 2, dict(clip_range=0.02, ent_coef=0.02)),
        (MULTI, 2, dict(clip_range=0.02, ent_coef=0.1)),
    ],
)
def test_ppo(action_space, n_envs, settings):
    """Each epoch is one batch, so the order of the samples does not matter."""
    ours, theirs, start = pair("PPO", action_space, n_envs, n_steps=50, batch_size=50 * n_envs, **settings)
    learn_on_policy(ours, theirs, 100 * n_envs)
    assert_same_change(ours, theirs, start)
    assert_same_log(ours, theirs, PPO_LOG)
    assert "clip_range" not in settings or theirs.logger.name_to_value["train/clip_fraction"] > 0.05


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
def test_ppo_in_uneven_minibatches(monkeypatch):
    ours, theirs, start = pair("PPO", DISCRETE, 1, n_steps=70, batch_size=32, n_epochs=1)
    monkeypatch.setattr(np.random, "permutation", lambda n: ours.live_rule.rollout.order[:n])
    learn_on_policy(ours, theirs, 70)
    assert_same_change(ours, theirs, start)
    assert sorted(order := ours.live_rule.rollout.order[:70].tolist()) == list(range(70)) != order


def test_ppo_stops_at_target_kl():
    ours, theirs, start = pair("PPO", DISCRETE, 1, n_steps=64, target_kl=2e-4, learning_rate=1e-3)
    learn_on_policy(ours, theirs, 64)
    assert_same_change(ours, theirs, start)
    assert_same_log(ours, theirs, ["n_updates"])
    assert 1 < theirs._n_updates < 10


def test_ppo_follows_schedules():
    settings = dict(learning_rate=lambda remaining: 1e-3 * remaining, clip_range=lambda remaining: 0.05 * remaining)
    ours, theirs, start = pair("PPO", DISCRETE, 1, n_steps=64, **settings)
    learn_on_policy(ours, theirs, 192)
    assert_same_change(ours, theirs, start)


@pytest.mark.parametrize(
    ("n_envs", "settings"),
    [
        (1, dict(target_update_interval=110)),
        (1, dict(n_steps=3, gamma=0.9, buffer_size=48, target_update_interval=7, tau=0.3, max_grad_norm=0.05)),
        (
            3,
            dict(n_steps=4, train_freq=2, batch_size=100, target_update_interval=20, policy_kwargs=dict(net_arch=[37])),
        ),
        (
            2,
            dict(
                normalize=dict(clip_obs=1.5, clip_reward=1.0),
                learning_starts=10,
                n_steps=2,
                train_freq=2,
                target_update_interval=20,
            ),
        ),
        (1, dict(normalize=dict(norm_obs=False), learning_starts=10, target_update_interval=20)),
    ],
)
def test_dqn(n_envs, settings):
    """SB3 is made to take our actions and draw our samples."""
    ours, theirs, start = pair("DQN", DISCRETE, n_envs, learning_rate=1e-3, **settings)
    rule, samples = ours.live_rule, []
    with ours.learning(132) as session:
        while ours.num_timesteps < 132:
            session.advance(n_envs)
            if rule.n_updates > len(samples):
                samples.append(rule.minibatch.places[: ours.batch_size].copy())
    actions, rows, buffer = actions_of(ours), iter(samples), theirs.replay_buffer

    def sample(batch_size, env):
        places, envs = np.divmod(next(rows), n_envs)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(np.random, "randint", lambda *args, **kwargs: envs)
            return buffer._get_samples(places, env)

    theirs._sample_action, buffer.sample = lambda *args: (next(actions),) * 2, sample
    theirs.learn(132)
    assert_same_change(ours, theirs, start)
    assert_same_log(ours, theirs, ["n_updates", "loss"])


@pytest.mark.parametrize(
    ("n_envs", "settings"),
    [
        (1, dict(train_freq=7, gradient_steps=2)),
        (1, dict(train_freq=(3, "episode"), gradient_steps=-1)),
        (4, dict(train_freq=(5, "step"), gradient_steps=-1, exploration_fraction=2.0)),
        (3, dict(gradient_steps=0)),
    ],
)
def test_dqn_trains_when_sb3_does(n_envs, settings):
    ours, theirs, _ = pair("DQN", DISCRETE, n_envs, learning_starts=20, policy_kwargs=dict(net_arch=[4]), **settings)
    ours.learn(61), theirs.learn(61)
    assert (ours.num_timesteps, ours.live_rule.n_updates) == (theirs.num_timesteps, theirs._n_updates)
    if "exploration_fraction" not in settings:
        assert ours.exploration_rate == pytest.approx(theirs.exploration_rate)


def test_a_tiny_buffer_never_links_the_steps_of_different_envs():
    model = rl_agents.DQN("MlpPolicy", scripts(DISCRETE, 3), buffer_size=2, n_steps=3)
    for _ in range(10):
        assert not model.learn(12, reset_num_timesteps=False).live_rule.replay_buffer.following.any()


@pytest.mark.parametrize("name", ["A2C", "PPO", "DQN"])
def test_settings_have_sb3s_names_and_defaults(name):
    ours = inspect.signature(getattr(rl_agents, name)).parameters
    for key, parameter in inspect.signature(getattr(sb3, name)).parameters.items():
        assert key in ("_init_setup_model", "device") or ours[key].default == parameter.default, key


@pytest.mark.parametrize(("name", "action_space"), [("PPO", BOX), ("DQN", DISCRETE)])
def test_networks_start_like_sb3s(name, action_space):
    ours = getattr(rl_agents, name)("MlpPolicy", Script(action_space), seed=0).get_parameters()["policy"]
    for key, tensor in tensors(getattr(sb3, name)("MlpPolicy", Script(action_space), seed=0)).items():
        expected = tensor.detach().numpy()
        assert ours[key].shape == expected.shape
        if name == "PPO":
            spectra = (np.linalg.svd(np.atleast_2d(a), compute_uv=False) for a in (ours[key], expected))
            np.testing.assert_allclose(*spectra, rtol=1e-4)
        elif expected.size > 50:
            assert np.abs(ours[key]).max() == pytest.approx(np.abs(expected).max(), rel=0.1)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Dict(b=spaces.Box(-1, 1, (2, 3)), a=spaces.Discrete(4), c=spaces.MultiBinary(2)),
        spaces.MultiDiscrete([3, 5]),
        spaces.Discrete(6),
        spaces.Box(0, 255, (2, 4, 5), np.uint8),
    ],
)
def test_observations_reach_the_network_as_in_sb3(space):
    env = Script(DISCRETE)
    env.observation_space = space
    policy = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"
    ours, theirs = (lib.DQN(policy, env, policy_kwargs=dict(activation_fn=torch.nn.ReLU)) for lib in (rl_agents, sb3))
    weights = {key: tensor.detach().numpy() for key, tensor in tensors(theirs).items()}
    ours.set_parameters({"policy": weights}, exact_match=False)
    space.seed(0)
    for observation in (space.sample() for _ in range(5)):
        expected = theirs.q_net(theirs.policy.obs_to_tensor(observation)[0])[0].detach()
        np.testing.assert_allclose(ours.q_values(observation), expected, atol=1e-6)
