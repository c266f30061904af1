import contextlib
import copy
import io
import os
import random

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image, ImageSequence

from rl_agents import QLearning, Sarsa, record, solve
from rl_agents.planning import value_sweeps
from rl_envs.copying import copy_env
from rl_envs.registration import ENVS
from rl_envs.rendering import style

CLIFF = "rl_envs/Cliff-v0"


class Always:
    def __init__(self, action):
        self.action, self.seen = action, []

    def predict(self, observation, deterministic):
        self.seen.append(observation)
        return self.action, None


def frames(recording):
    return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(Image.open(io.BytesIO(recording.data)))]


def agent_place(frame):
    """The middle of what is orange, as shares of the height and width."""
    return np.argwhere(np.abs(frame.astype(int) - style.ORANGE).sum(axis=2) < 12).mean(axis=0) / frame.shape[:2]


@pytest.mark.parametrize("env", [CLIFF, "CliffWalking-v1"])
def test_an_episode_has_a_frame_for_each_state(env, tmp_path):
    recording = record(solve(env), env, tmp_path / "new" / "Cliff.GIF", overlays=())
    assert (tmp_path / "new" / "Cliff.GIF").read_bytes() == recording.data and os.path.exists(recording)
    pictures = frames(recording)
    assert len(pictures) == 14
    row, column = agent_place(pictures[0])
    assert row > 0.7 and column < 0.1
    assert (np.diff([agent_place(picture)[1] for picture in pictures[1:13]]) > 0).all()


@pytest.mark.parametrize("name", ENVS)
def test_every_env_can_be_recorded_with_overlays(name):
    env = gym.make(f"rl_envs/{name}-v0")
    model = Always(0) if name in ("ContextualBandit", "ShortCorridor") else solve(env, 0.9)
    assert 2 <= len(frames(record(model, env, max_steps=2))) <= 3


@pytest.mark.parametrize(("env", "action"), [("CartPole-v1", 0), ("Pendulum-v1", np.ones(1)), ("Blackjack-v1", 1)])
def test_gymnasiums_envs_show_their_own_frames(env, action):
    pictures = frames(record(Always(action), env, max_steps=3))
    assert len(pictures) >= 2 and pictures[0].std() > 10


def test_an_endless_episode_is_capped():
    assert len(frames(record(Always(3), "CliffWalking-v1", max_steps=7))) == 8


def test_mp4(tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    recording = record(solve(CLIFF), CLIFF, tmp_path / "cliff.mp4", fps=2)
    meta, *pictures = ffmpeg.read_frames(os.fspath(recording))
    assert meta["fps"] == 2 and len(pictures) == 13 + 3
    assert recording._repr_html_().startswith("<video")


def test_a_notebook_gets_the_gif_inline_and_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert 'src="data:image/gif;base64,R0lGOD' in record(Always(0), CLIFF, max_steps=1)._repr_html_()
    assert not list(tmp_path.iterdir())


def test_a_planner_has_a_frame_for_each_sweep():
    assert len(frames(record(value_sweeps("rl_envs/Grid4x4-v0"), "rl_envs/Grid4x4-v0"))) == 3


@pytest.mark.parametrize("env_id", [CLIFF, "FrozenLake-v1", "Taxi-v4"])
def test_recording_does_not_change_what_is_learned(env_id):
    filmed, plain = (QLearning("TabularPolicy", gym.make(env_id), seed=0).learn(505) for _ in range(2))
    record(filmed, filmed.env, max_steps=3, deterministic=False)
    assert filmed.env.render_mode is None
    copy.deepcopy(filmed.env)
    for model in filmed, plain:
        model.learn(500, reset_num_timesteps=False)
    assert np.array_equal(filmed.q_table, plain.q_table)


def test_a_time_lapse_learns_exactly_as_learn_does_even_from_one_shared_env():
    env, kinds = gym.make(CLIFF), (Sarsa, QLearning)
    models = [kind("TabularPolicy", env, seed=0) for kind in kinds]
    assert len(frames(record(models, total_timesteps=30, max_steps=2))) > 20
    for kind, model in zip(kinds, models, strict=True):
        assert np.array_equal(model.q_table, kind("TabularPolicy", CLIFF, seed=0).learn(30).q_table)


def test_an_sb3_models_streams_and_monitor_file_are_left_alone(tmp_path):
    sb3, torch = pytest.importorskip("stable_baselines3"), pytest.importorskip("torch")
    from stable_baselines3.common.monitor import Monitor

    for kind, env_id in (sb3.A2C, CLIFF), (sb3.DQN, CLIFF), (sb3.A2C, "Pendulum-v1"):
        env = Monitor(gym.make(env_id, max_episode_steps=2), str(tmp_path / "log"))
        model = kind("MlpPolicy", env, seed=0)
        before = torch.get_rng_state(), np.random.get_state()[1].copy(), (tmp_path / "log.monitor.csv").read_text()
        assert len(frames(record(model, deterministic=False))) == 3
        assert torch.equal(before[0], torch.get_rng_state()) and np.array_equal(before[1], np.random.get_state()[1])
        assert before[2] == (tmp_path / "log.monitor.csv").read_text()
        env.close()


def test_the_copy_keeps_wrappers_and_edits_and_works_after_rendering():
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1", render_mode="rgb_array"), lambda reward: 7.0)
    env.unwrapped.gravity = 1.0
    env.reset(seed=0)
    env.render()
    env_copy = copy_env(env)
    env_copy.reset()
    assert env_copy.step(0)[1] == 7.0 and env_copy.unwrapped.gravity == 1.0 and env_copy.render_mode is None


@pytest.mark.parametrize("mode", [None, "sync"])
def test_the_copy_of_a_vector_env_is_one_of_its_envs(mode):
    env_copy = copy_env(gym.make_vec("rl_envs/GridWorld-v0", 2, mode, layout="S.G", max_episode_steps=1))
    env_copy.reset()
    assert env_copy.observation_space.n == 3 and env_copy.step(1)[:4] == (1, -1.0, False, True)


def test_the_copy_of_a_normalised_env_gives_normalised_observations():
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    envs = vec_env.VecNormalize(vec_env.DummyVecEnv([lambda: gym.make("CartPole-v1")]))
    envs.obs_rms.mean[:], envs.obs_rms.var[:] = 1.0, 4.0
    raw = gym.make("CartPole-v1").reset(seed=0)[0]
    assert copy_env(envs).reset(seed=0)[0] == pytest.approx((raw - 1) / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "cliff.png"}, "suffix must be one of '.gif', '.mp4'"),
        ({"max_steps": 10**6}, "max_steps must be .* 1,000"),
        ({"max_steps": 1000, "width": 1920}, "too large for memory"),
        ({"fps": 0}, "fps must be"),
        ({"overlays": "heat"}, "an overlay must be one of"),
        ({"overlays": ["q", "values"]}, "only one overlay"),
        ({"env": "rl_envs/FourRooms-v0"}, r"Discrete\(48\), but the env gives Discrete\(169\)"),
        ({"time_lapse_frames": 5}, "need total_timesteps"),
        ({"model": Always(0), "env": "CartPole-v1", "dims": "speed"}, "no dimension 'speed'; it has 0 'position'"),
        ({"model": value_sweeps("rl_envs/Grid4x4-v0")}, r"planner observes Discrete\(16\)"),
        ({"model": value_sweeps(CLIFF), "episodes": 2}, "play no episode"),
        ({"model": [0, 1, 2]}, "48 actions in a row"),
        ({"env": None}, "no env of its own"),
        ({"model": "cliff.zip"}, "expected an agent"),
        ({"total_timesteps": 10}, "needs an agent that learns"),
        ({"model": Always(0), "total_timesteps": 10}, "only this package's agents"),
    ],
)
def test_bad_arguments_are_named_and_an_older_file_survives(options, message, tmp_path):
    (older := tmp_path / "older.gif").write_text("GIF89a older")
    with pytest.raises((ValueError, TypeError), match=message):
        record(**{"model": solve(CLIFF), "env": CLIFF, "path": older} | options)
    assert older.read_text() == "GIF89a older"


@pytest.mark.parametrize("form", [np.array, list, lambda a: dict(enumerate(a)), lambda a: a.__getitem__])
def test_arrays_dicts_and_functions_are_recorded_as_the_solution_is(form):
    best = solve(CLIFF)
    policy = form(best.policy.tolist())
    assert record({"a": policy}, CLIFF, overlays=()).data == record({"a": best}, CLIFF, overlays=()).data
    assert len(frames(record(policy, CLIFF))) == 14


def test_a_function_and_the_random_policy_need_no_table():
    assert len(frames(record([None, lambda observation: -observation[2:] / 8], "Pendulum-v1", max_steps=3))) == 4


class StrictGambler(gym.Wrapper):
    def step(self, action):
        assert self.unwrapped.action_masks()[action]
        return super().step(action)


@pytest.mark.usefixtures("interpreted")
def test_recording_passes_masks():
    env = gym.make("rl_envs/Gambler-v0", goal=6)
    models = [None, QLearning("TabularPolicy", env, seed=0)]
    with contextlib.suppress(ImportError):
        from sb3_contrib import MaskablePPO

        models.append(MaskablePPO("MlpPolicy", env, seed=0))
    for deterministic in True, False:
        assert (
            len(frames(record(models, StrictGambler(env), episodes=8, max_steps=30, deterministic=deterministic))) > 8
        )


def test_observations_are_normalised_exactly_once():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    envs, seen = VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")])), []
    model = sb3.A2C("MlpPolicy", envs, seed=0)
    model.predict = lambda observation, **_: (seen.append(observation) or 0, None)
    envs.obs_rms.mean[:], envs.obs_rms.var[:] = 1.0, 4.0
    for env in None, envs, "CartPole-v1":
        record(model, env, max_steps=1)
    assert np.array(seen) == pytest.approx(np.tile((gym.make("CartPole-v1").reset(seed=0)[0] - 1) / 2, (3, 1)))


def test_a_file_of_another_kind_is_refused_before_any_learning(tmp_path):
    (notes := tmp_path / "notes.gif").write_text("notes")
    model = QLearning("TabularPolicy", CLIFF)
    with pytest.raises(FileExistsError, match="holds text, not a GIF"):
        record(model, path=notes, total_timesteps=100)
    assert model.num_timesteps == 0 and notes.read_text() == "notes"


class Gusts(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.own = random.Random()

    def action(self, action):
        return (np.random.randint(4) + random.randrange(4) + self.own.randrange(4)) % 4


def test_the_seed_repeats_an_env_that_draws_in_its_own_way():
    before = random.getstate(), np.random.get_state()[2]
    first, again, other = (
        record(Always(0), Gusts(gym.make(CLIFF)), max_steps=12, seed=seed, width=320).data for seed in (1, 1, 2)
    )
    assert first == again != other and before == (random.getstate(), np.random.get_state()[2])
