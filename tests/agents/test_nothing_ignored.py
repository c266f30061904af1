"""Whatever a user sets, overrides or asks to save takes effect, or is refused."""

import io

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from stable_baselines3.common.policies import ActorCriticPolicy

import rl_agents as rl

pytestmark = pytest.mark.usefixtures("interpreted")
CLIFF = "rl_envs/Cliff-v0"
SMALL = {
    "PPO": {"n_steps": 8, "batch_size": 4, "n_epochs": 2},
    "DQN": {"buffer_size": 64, "learning_starts": 4, "batch_size": 2, "target_update_interval": 10},
}
OTHER = {
    **dict(learning_rate=0.3, gamma=0.5, bootstrap_truncated=False, seed=5, epsilon=0.7, n_steps=3, lam=0.3),
    **dict(trace="true-online", first_visit=False, buffer_size=3, planning_steps=1, kappa=0.5, baseline=False),
    **dict(critic_learning_rate=0.7, whole_return=True, discount_updates=True, batch_episodes=2, step_by_step=True),
    **dict(gae_lambda=0.1, ent_coef=0.5, vf_coef=0.1, max_grad_norm=0.01, use_rms_prop=False, rms_prop_eps=1.0),
    **dict(batch_size=3, n_epochs=1, clip_range=1e-5, clip_range_vf=1e-5, target_kl=1e-11, learning_starts=20),
    **dict(train_freq=2, gradient_steps=2, target_update_interval=3, tau=0.5, exploration_fraction=0.9, c=0.01),
    **dict(exploration_initial_eps=0.0, exploration_final_eps=0.9, prior_mean=-500.0, prior_std=0.01, noise_std=99.0),
    **dict(alpha=0.0, target_policy=np.arange(10) % 2, behavior_policy=np.tile([0.7, 0.1, 0.1, 0.1], (10, 1))),
}


def make(cls, **settings):
    env = gym.make("rl_envs/RandomMDP-v0", n_states=10, n_actions=4, max_episode_steps=7)
    policy = "LinearPolicy" if cls is rl.LinUCB else "TabularPolicy"
    kwargs = {"features": "raw"} if cls is rl.LinUCB else {}
    return cls(policy, env, policy_kwargs=kwargs, **{"seed": 0} | SMALL.get(cls.__name__, {}) | settings)


@pytest.mark.parametrize("cls", rl.AGENTS.values())
def test_assigning_each_setting_equals_giving_it_or_is_refused(cls, learned):
    for name in cls.defaults.keys() & OTHER.keys():
        model = make(cls)
        chosen = {key: value for key, value in model.settings.items() if key not in (name, "policy_kwargs")}
        chosen = chosen | {"bootstrap_truncated": None} if name != "bootstrap_truncated" else chosen
        try:
            setattr(model, name, OTHER[name])
        except (AttributeError, ValueError):
            assert learned(model.learn(24)) == learned(make(cls).learn(24)), name
        else:
            assert learned(model.learn(24)) == learned(make(cls, **chosen, **{name: OTHER[name]}).learn(24)), name


@pytest.mark.parametrize("cls", rl.AGENTS.values())
def test_every_other_public_attribute_is_read_only_or_known_to_act(cls):
    model, acts = make(cls), {"env", "num_timesteps", "q_table", "lr_schedule", "exploration_rate"}
    for name in dir(model):
        if not (name.startswith("_") or name in (*cls.defaults, *acts) or callable(getattr(model, name, None))):
            with pytest.raises(AttributeError):
                setattr(model, name, None)


@pytest.mark.parametrize("name", ["exploration_schedule", "epsilon", "gama", "_last_obs", "train"])
def test_a_name_that_nothing_reads_is_refused(name):
    with pytest.raises(AttributeError, match=name):
        setattr(make(rl.DQN), name, 0.5)


def test_nothing_can_be_edited_in_place_without_effect():
    schedule, kwargs = rl.LinearSchedule(1, 0), {"net_arch": [4]}
    network, table = rl.Sarsa("MlpPolicy", CLIFF, epsilon=schedule, policy_kwargs=kwargs), make(rl.SarsaLambda)
    with pytest.raises(AttributeError, match="cannot be changed"):
        schedule.end = 0.5
    with pytest.raises((TypeError, AttributeError)):
        network.policy_kwargs["net_arch"].append(4)
    for array in (
        table.v_table,
        table.visit_counts,
        table.traces,
        make(rl.TDLambda, target_policy=[0] * 10).target_policy,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    kwargs["net_arch"].append(8)
    table.q_table += 2
    assert network.policy_kwargs == {"net_arch": [4]} and table.value(0) == 2


SB3_HOOKS = {
    name for cls in (sb3.PPO, sb3.DQN) for name in dir(cls) if callable(getattr(cls, name)) and "__" not in name
}


@pytest.mark.parametrize("name", sorted(SB3_HOOKS - set(dir(rl.DQN))))
def test_a_method_that_only_sb3_would_call_cannot_be_overridden(name):
    with pytest.raises(TypeError, match=name):
        type("Mine", (rl.PPO,), {name: lambda self: None})


@pytest.mark.parametrize(("cls", "name"), [(rl.Sarsa, "update"), (rl.DQN, "predict")])
def test_learn_refuses_an_override_that_it_would_pass_over(cls, name):
    with pytest.raises(TypeError, match=f"overrides {name}"):
        make(type("Mine", (cls,), {name: lambda self: None})).learn(1)


@pytest.mark.parametrize(
    ("cls", "settings"),
    [(rl.Sarsa, {"n_steps": 2}), (rl.ActorCritic, {"lam": 0.5}), (rl.TDLambda, {"trace": "offline"})],
)
def test_a_setting_that_a_users_rule_would_not_see_is_refused(cls, settings):
    with pytest.raises(ValueError, match="no use for"):
        make(type("Mine", (cls,), {"rule": type("MyRule", (cls.rule,), {})}), **settings)


def test_settings_with_no_meaning_are_refused():
    for cls, settings in (rl.UCB, {"gamma": 0.9}), (rl.ThompsonSampling, {"likelihood": "bernoulli", "prior_std": 2}):
        with pytest.raises(ValueError, match=list(settings)[-1]):
            make(cls, **settings)
    with pytest.raises(ValueError, match="log_std_init"):
        rl.QLearning("MlpPolicy", CLIFF, policy_kwargs={"log_std_init": -1})
    with pytest.raises(ValueError, match="policy class"):
        rl.PPO(type("MlpPolicy", (ActorCriticPolicy,), {}), CLIFF)
    assert rl.PPO(ActorCriticPolicy, CLIFF).policy == "MlpPolicy"


def test_a_users_rule_explores_by_its_own_policy_in_expected_sarsas_target():
    class Rule(rl.ExpectedSarsa.rule):
        def probabilities(self, state, out):
            out[:] = 0.1, 0.2, 0.3, 0.4

    for policy in "TabularPolicy", "MlpPolicy":
        model = type("Mine", (rl.ExpectedSarsa,), {"rule": Rule})(
            policy, CLIFF, gamma=1, policy_kwargs={"initial_value": [4, 3, 2, 1]}
        )
        expected = model.q_values(24) @ [0.1, 0.2, 0.3, 0.4] - model.q_values(36)[0]
        assert model.update(36, 0, 0.0, 24).error == pytest.approx(expected, abs=1e-5)


def test_include_and_exclude():
    model, file = make(rl.QLearning, tensorboard_log="board"), io.BytesIO()
    model.stage, model.notes, model.helper = 3, {"scores": np.arange(2.0), "best": (1, "a")}, print
    model.save(file, include=["stage", "notes"], exclude=["tensorboard_log", "helper"])
    loaded = rl.load(file, custom_objects={"stage": 4})
    np.testing.assert_equal((loaded.stage, loaded.notes, loaded.tensorboard_log), (4, model.notes, None))
    for options in {"include": ["helper"]}, {"include": ["env"]}, {"include": ["absent"]}, {"exclude": ["gamma"]}:
        with pytest.raises(ValueError, match="cannot be"):
            model.save(io.BytesIO(), **options)


def test_a_model_and_its_replay_buffer_can_share_a_dotted_name(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    model = make(rl.DQN).learn(8)
    model.save_replay_buffer("~/lr0.1"), model.save("~/lr0.1"), model.save_replay_buffer("~/lr0.1")
    rl.load("~/lr0.1").load_replay_buffer("~/lr0.1")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lr0.1", "lr0.1.pkl"]
    with pytest.raises(FileExistsError, match="holds a replay buffer"):
        model.save("~/lr0.1.pkl")
