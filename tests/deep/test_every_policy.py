"""Changing the policy's name is all that it takes: each pairing works, alike on both loops, or is refused."""

import gymnasium as gym
import numpy as np
import pytest

import rl_agents as rl

CARTPOLE = "CartPole-v1"
CLASSIC = [
    *(rl.MCPrediction, rl.TDPrediction, rl.TDLambda, rl.MonteCarlo, rl.Sarsa, rl.ExpectedSarsa, rl.QLearning),
    *(rl.DoubleQLearning, rl.SarsaLambda, rl.QLambda, rl.REINFORCE, rl.ActorCritic),
]
EACH_KIND = [rl.TDLambda, rl.QLearning, rl.ActorCritic, rl.PPO, rl.DQN]


def weights_of(model):
    return np.concatenate([np.ravel(array) for array in model.get_parameters()["policy"].values()])


def assert_same_on_both_loops(cls, policy, env, **settings):
    models = [cls(policy, env, seed=0, fuse=fuse, **settings) for fuse in (True, False)]
    start = weights_of(models[0])
    fused, stepwise = (model.learn(450).learn(350, reset_num_timesteps=False) for model in models)
    assert fused.compiled and not stepwise.compiled
    assert len(fused.history.returns) > 2 and (weights_of(fused) != start).any()
    np.testing.assert_array_equal(weights_of(fused), weights_of(stepwise))
    np.testing.assert_array_equal(fused.history.returns, stepwise.history.returns)
    np.testing.assert_array_equal(*(model.env.unwrapped.state for model in models))


@pytest.mark.parametrize("policy", ["LinearPolicy", "MlpPolicy"])
@pytest.mark.parametrize(
    "cls",
    [*EACH_KIND, *(pytest.param(cls, marks=pytest.mark.slow) for cls in [*CLASSIC, rl.A2C] if cls not in EACH_KIND)],
)
def test_cartpole(cls, policy):
    assert_same_on_both_loops(cls, policy, CARTPOLE, **({"n_steps": 128} if cls is rl.PPO else {}))


@pytest.mark.parametrize(
    ("cls", "policy", "env", "settings"),
    [
        (rl.DynaQ, "TabularPolicy", CARTPOLE, dict(policy_kwargs=dict(bins=[2, 3, 6, 4]))),
        (
            rl.SarsaLambda,
            "LinearPolicy",
            "MountainCar-v0",
            dict(trace="true-online", policy_kwargs=dict(features="fourier")),
        ),
        (rl.ActorCritic, "LinearPolicy", "Pendulum-v1", dict(lam=0.8)),
        (rl.A2C, "MlpPolicy", "Pendulum-v1", dict(policy_kwargs=dict(log_std_init=1.0))),
    ],
)
def test_other_forms(cls, policy, env, settings):
    assert_same_on_both_loops(cls, policy, env, **settings)


@pytest.mark.parametrize(
    ("cls", "features", "settings"),
    [
        (rl.SarsaLambda, "onehot", dict(epsilon=0.2)),
        (rl.ActorCritic, "onehot", dict(critic_learning_rate=0.2)),
        (rl.QLearning, np.eye(48), dict(epsilon=0.2)),
        (rl.QLearning, np.eye(192).reshape(48, 4, 192), dict(epsilon=0.2)),
        (rl.QLearning, lambda state: np.arange(48) == state, dict(epsilon=0.2)),
        (rl.QLearning, lambda state, action: np.arange(192) == 4 * state + action, dict(epsilon=0.2)),
    ],
)
def test_one_hot_features_give_the_table(cls, features, settings):
    table, linear = (
        cls(policy, "rl_envs/Cliff-v0", seed=0, learning_rate=0.1, policy_kwargs=kwargs, **settings).learn(3000)
        for policy, kwargs in [("TabularPolicy", {}), ("LinearPolicy", {"features": features})]
    )
    np.testing.assert_array_equal(linear.history.returns, table.history.returns)
    weights = [np.sort(weights_of(model)) for model in (linear, table)]
    np.testing.assert_array_equal(*weights)
    np.testing.assert_array_equal(linear.value(np.arange(48)), table.v_table)


def test_editing_the_env_between_calls_reaches_the_fused_loop():
    def returns(fuse, gravity):
        model = rl.QLearning("LinearPolicy", CARTPOLE, seed=0, fuse=fuse).learn(300)
        model.env.unwrapped.gravity = gravity
        return model.learn(300, reset_num_timesteps=False).history.returns.tolist()

    assert returns(True, 30.0) == returns(False, 30.0) != returns(True, 9.8)


class Cue(gym.Env):
    """Shows a sign, then a blank; the reward is for recalling the sign."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.shown = int(self.np_random.integers(2)), True
        return np.float32([2 * self.cue - 1]), {}

    def step(self, action):
        over, self.shown = not self.shown, False
        return np.float32([0]), float(over and action == self.cue), over, False, {}


@pytest.mark.parametrize("policy", ["LinearPolicy", "MlpPolicy"])
def test_stacked_frames_give_a_memory(policy):
    def score(env):
        return rl.QLearning(policy, env, epsilon=0.1, seed=0).learn(4000).history.returns[-500:].mean()

    assert score(gym.wrappers.FrameStackObservation(Cue(), 2)) > 0.9 > 0.6 > score(Cue())


def test_a_feature_function_may_remember():
    seen = []

    def features(observation):
        seen.append(observation[0])
        return [seen[-2:][0] > 0, seen[-2:][0] < 0]

    model = rl.QLearning("LinearPolicy", Cue(), epsilon=0.1, policy_kwargs={"features": features}, seed=0).learn(4000)
    assert model.history.returns[-500:].mean() > 0.9
    assert len(seen) == 1 + 2000 * 3 + 1  # a probe for its length, then each observation once


@pytest.mark.parametrize("policy", ["LinearPolicy", "MultiInputPolicy"])
def test_dict_observations(policy):
    space = gym.spaces.Dict(noise=gym.spaces.Discrete(2), frames=gym.spaces.Box(-1, 1, (2, 1)))
    stacked = gym.wrappers.FrameStackObservation(Cue(), 2)
    env = gym.wrappers.TransformObservation(stacked, lambda frames: {"frames": frames, "noise": 1}, space)
    model = rl.QLearning(policy, env, seed=0).learn(4000)
    batch = {"frames": np.float32([[[-1], [0]], [[1], [0]]]), "noise": np.array([1, 1])}
    assert model.predict(batch, deterministic=True)[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("cls", "policy", "settings", "reason"),
    [
        (rl.QLearning, "TabularPolicy", {}, "finite observation space.*bins"),
        (rl.DynaQ, "LinearPolicy", {}, "lists states"),
        (rl.DynaQ, "MlpPolicy", {}, "lists states"),
        (rl.SarsaLambda, "MlpPolicy", dict(trace="true-online"), "linear function"),
        (rl.TDLambda, "MlpPolicy", dict(trace="true-online"), "linear function"),
        (rl.SarsaLambda, "MlpPolicy", dict(trace="replacing"), "binary features"),
        (rl.MonteCarlo, "MlpPolicy", dict(first_visit=True), "needs a table"),
        (rl.QLearning, "LinearPolicy", dict(learning_rate="1/n"), "needs a table"),
        (rl.PPO, "CnnPolicy", {}, "CnnPolicy is not supported"),
        (rl.PPO, "MlpPolicy", dict(use_sde=True), "use_sde is not supported"),
        (rl.A2C, "MlpPolicy", dict(device="cuda"), "CPU"),
        (rl.DQN, "MlpPolicy", dict(optimize_memory_usage=True), "not supported"),
        (rl.DQN, "MlpPolicy", dict(train_freq=(1, "hour")), "train_freq"),
        (rl.DQN, "MlpPolicy", dict(train_freq=(1,)), "train_freq"),
        (rl.PPO, "MlpPolicy", dict(batch_size=1), "at least 2"),
        (rl.PPO, "MlpPolicy", dict(clip_range_vf=0), "clip_range_vf"),
    ],
)
def test_refused_settings(cls, policy, settings, reason):
    with pytest.raises(ValueError, match=reason):
        cls(policy, CARTPOLE, **settings)


@pytest.mark.parametrize(
    ("cls", "policy", "kwargs", "reason"),
    [
        (rl.PPO, "MlpPolicy", dict(features_extractor_class=object), "features_extractor_class"),
        (rl.PPO, "MlpPolicy", dict(squash_output=True), "squash_output"),
        (rl.PPO, "MlpPolicy", dict(activation_fn="Mish"), "activation_fn"),
        (rl.PPO, "MlpPolicy", dict(optimizer_kwargs=dict(weight_decay=0.1)), "weight_decay"),
        (rl.PPO, "MlpPolicy", dict(optimizer_kwargs=dict(betas=0.9)), "betas"),
        (rl.PPO, "MlpPolicy", dict(net_arch=[64, 0]), "net_arch"),
        (rl.PPO, "MlpPolicy", dict(net_arch=64), "net_arch"),
        (rl.PPO, "MlpPolicy", dict(net_arch=[64, dict(pi=[8])]), "net_arch"),
        (rl.PPO, "MlpPolicy", dict(net_arch=dict(pi=[8], qf=[8])), "pi and vf"),
        (rl.DQN, "MlpPolicy", dict(net_arch=dict(pi=[8], qf=[8])), "the key qf"),
        (rl.PPO, "MlpPolicy", dict(net_arch=[60_000, 60_000]), "limit"),
        (rl.PPO, "MlpPolicy", dict(max_grad_norm=1), "setting of PPO itself"),
        (rl.QLearning, "MlpPolicy", dict(features=rl.TileCoding()), "for LinearPolicy"),
        (rl.QLearning, "MlpPolicy", dict(features=lambda state, action: state), "state alone"),
        (rl.QLearning, "LinearPolicy", dict(net_arch=[8]), "net_arch"),
        (rl.QLearning, "LinearPolicy", dict(optimizer_class="Adam"), "for networks"),
        (rl.QLearning, "LinearPolicy", dict(features="onehot"), "finite observation space"),
        (rl.QLearning, "LinearPolicy", dict(features=np.eye(4)), "finite observation space"),
        (rl.QLearning, "LinearPolicy", dict(features=rl.TileCoding), "an instance"),
        (rl.QLearning, "LinearPolicy", dict(features=lambda state: None), "feature function"),
        (rl.QLearning, "LinearPolicy", dict(features=lambda state: {"x": 1}), "feature function"),
        (rl.QLearning, "LinearPolicy", dict(features="fourier", initial_value=1), "initial_value"),
    ],
)
def test_refused_policy_kwargs(cls, policy, kwargs, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        cls(policy, CARTPOLE, policy_kwargs=kwargs)


def test_sb3s_defaults_may_be_spelled_out():
    spelled = dict(net_arch=None, normalize_images=True, share_features_extractor=False, squash_output=False)
    models = (rl.PPO("MlpPolicy", CARTPOLE, policy_kwargs=kwargs, seed=0) for kwargs in (None, spelled))
    np.testing.assert_array_equal(*map(weights_of, models))


@pytest.mark.parametrize("cls", [rl.QLearning, rl.DQN])
def test_action_values_need_discrete_actions(cls):
    with pytest.raises(ValueError, match="Discrete action space"):
        cls("MlpPolicy", "Pendulum-v1")


@pytest.mark.parametrize(
    ("features", "reason"),
    [
        (lambda state: np.ones(2 + (abs(state[2]) < 0.05)), "numbers at first"),
        (lambda state: [np.nan if abs(state[2]) < 0.05 else 1.0], "NaN"),
    ],
)
def test_bad_features_while_learning(features, reason):
    with pytest.raises(ValueError, match=reason):
        rl.QLearning("LinearPolicy", CARTPOLE, policy_kwargs={"features": features}, seed=0).learn(1000)


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize(
    ("cls", "policy", "env", "rate"),
    [
        (rl.QLearning, "LinearPolicy", CARTPOLE, 50.0),
        (rl.DQN, "MlpPolicy", CARTPOLE, 1e20),
        (rl.A2C, "MlpPolicy", "Pendulum-v1", 1e3),
    ],
)
def test_divergence_stops_learning_and_names_the_cause(cls, policy, env, rate, fuse):
    model = cls(policy, env, learning_rate=rate, fuse=fuse, seed=0)
    with pytest.raises(rl.DivergenceError, match="learning rate"):
        model.learn(10**9)
