"""Writing safely, and refusing what is not a whole, fitting saved agent."""

import errno
import io
import json
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3

import rl_agents
from rl_agents import DQN, PPO, Every, QLearning, Sarsa, SavedFileError

CLIFF = "rl_envs/Cliff-v0"
WEIGHTS = "rule/q/weights.npy"


@pytest.fixture
def model():
    return QLearning("TabularPolicy", CLIFF, seed=0).learn(1000)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model.zip"


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def header(shape):
    np.lib.format.write_array_header_1_0(
        buffer := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return buffer.getvalue()


def rewrite(path, entries=None, edit=lambda manifest: None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()} | (entries or {})
    edit(manifest := json.loads(contents["agent.json"]))
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in (contents | {"agent.json": json.dumps(manifest)}).items():
            if data is not None:
                archive.writestr(name, data)
    return path


def test_paths_follow_sb3s_rules(model, tmp_path):
    for given, made in ("a/b/c", "a/b/c.zip"), ("d.zip", "d.zip"), ("e.v2", "e.v2"), ("a", "a.zip"):
        model.save(str(tmp_path / given))
        assert (tmp_path / made).is_file() and (QLearning.load(tmp_path / given).q_table == model.q_table).all()
    with pytest.raises(FileNotFoundError, match="absent"):
        QLearning.load(tmp_path / "absent")


def test_the_file_is_json_and_plain_arrays(model, path):
    with np.load(path, allow_pickle=False) as file:
        assert (file["rule/q/weights"] == model.q_table).all()
        manifest = json.loads(file["agent.json"])
        assert set(file) == {"agent.json", *manifest["arrays"]}
    assert (manifest["format"], manifest["class"], manifest["env_id"]) == (2, "QLearning", CLIFF)


def test_a_file_that_was_zipped_again_loads(model, path):
    rewrite(path, {WEIGHTS: npy(np.asfortranarray(model.q_table).astype(">f8")), ".DS_Store": b""}, compression=8)
    assert (QLearning.load(path).q_table == model.q_table).all()


@pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX limits and signals")
@pytest.mark.parametrize("handling", ["SIG_IGN", "SIG_DFL"])
def test_a_full_disk_or_a_kill_leaves_the_earlier_file_whole(handling, path):
    """Past the limit on file size, a write fails if the signal is ignored, and otherwise the process is killed."""
    code = (
        "import resource, signal, sys, rl_agents\n"
        "model = rl_agents.QLearning('TabularPolicy', 'rl_envs/Cliff-v0')\n"
        "model.save(sys.argv[1] + '.other')\n"
        f"signal.signal(signal.SIGXFSZ, signal.{handling})\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
        "model.save(sys.argv[1])"
    )
    before = path.read_bytes()
    result = subprocess.run([sys.executable, "-B", "-c", code, path], capture_output=True, text=True)
    assert path.read_bytes() == before
    if handling == "SIG_IGN":
        assert f"Errno {errno.EFBIG}" in result.stderr and len(list(path.parent.iterdir())) == 2
    else:
        assert result.returncode == -signal.SIGXFSZ


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


def test_a_pickled_array_is_refused_and_never_run(path, tmp_path):
    with pytest.raises(SavedFileError, match="pickled objects"):
        QLearning.load(rewrite(path, {WEIGHTS: npy(np.array([Trap(tmp_path / "ran")]))}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({WEIGHTS: npy(np.zeros((4, 48)))}, r"must have shape \(48, 4\), not \(4, 48\)"),
        ({WEIGHTS: npy(np.zeros((47, 4)))}, "must have shape"),
        ({WEIGHTS: npy(np.full((48, 4), np.nan))}, "NaN or infinity"),
        ({WEIGHTS: npy(np.zeros((48, 4), complex))}, "only numbers"),
        ({WEIGHTS: header((10**9, 10**9))}, "does not hold the data"),
        ({WEIGHTS: None}, "lacks 'rule/q/weights'"),
        ({"history/returns.npy": None}, "lacks 'history/returns'"),
        ({"history/returns.npy": npy(np.zeros(999))}, "history's columns"),
        ({"rule/q/visits.npy": npy(np.zeros(192))}, "must hold int64"),
        ({"underway/0/lane/now/xs/data.npy": npy(np.array([48]))}, "below 48"),
    ],
)
def test_bad_arrays_are_named(entries, message, path):
    with pytest.raises(SavedFileError, match=message):
        QLearning.load(rewrite(path, entries))


def space(n):
    return {"type": "spaces.Discrete", "arguments": {"type": "dict", "items": [["n", n]]}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 3}, "format 3.*upgrade"),
        ({"class": "Sarsa"}, "holds a Sarsa, not a QLearning"),
        ({"observation_space": space(10**12), "policy": "MlpPolicy"}, "the limit is"),
        ({"observation_space": space(10**12)}, "lacks 'observations/"),
        ({"n_envs": 10**9}, "n_envs"),
        ({"policy": {"type": "os.system", "arguments": []}}, "not a kind of setting"),
        ({"numbers": {}}, "lacks"),
        ({"settings": {"type": "dict", "items": [["policy_kwargs", None], ["tensorboard_log", []]]}}, "must be a path"),
    ],
)
def test_a_bad_manifest_is_named(changes, message, path):
    with pytest.raises(SavedFileError, match=message):
        QLearning.load(rewrite(path, edit=lambda manifest: manifest.update(changes)))


@pytest.mark.parametrize("count", [-(2**63), 2**63 - 1, 0.5, "3"])
def test_a_count_that_would_never_be_reached_is_refused(count, path):
    PPO("TabularPolicy", CLIFF).save(path)
    with pytest.raises(SavedFileError, match="rule/n_updates cannot be"):
        PPO.load(rewrite(path, edit=lambda manifest: manifest["numbers"].update({"rule/n_updates": count})))


def test_a_small_file_cannot_ask_for_a_huge_amount_of_memory(path, tmp_path):
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("x.npy", "w") as entry,
    ):
        for _ in range(270):
            entry.write(bytes(2**20))
    with pytest.raises(SavedFileError, match="unpacking it"):
        QLearning.load(path)
    rl_agents.MonteCarlo("TabularPolicy", CLIFF).save(path)
    with pytest.raises(SavedFileError, match="episode buffers of 65,536 envs"):
        rl_agents.load(rewrite(path, edit=lambda manifest: manifest.update(n_envs=65_536)))


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.99])
def test_a_cut_off_file_is_refused(share, path):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(SavedFileError, match="model.zip: it is cut off"):
        QLearning.load(path)


def test_other_files_and_other_spaces_are_refused(path, tmp_path):
    sb3.PPO("MlpPolicy", CLIFF).save(tmp_path / "theirs")
    with pytest.raises(SavedFileError, match="saved by Stable-Baselines3"):
        PPO.load(tmp_path / "theirs")
    with pytest.raises(SavedFileError, match="holds a QLearning, not a Sarsa"):
        Sarsa.load(path)
    with pytest.raises(SavedFileError, match=r"observation spaces do not match.*Discrete\(48\).*Discrete\(500\)"):
        QLearning.load(path, gym.make("Taxi-v4"))
    with pytest.raises(TypeError, match="no setting 'gama'"):
        QLearning.load(path, gama=0.5)


def test_a_function_of_progress_is_stored_as_values_and_features_are_asked_for(tmp_path):
    def features(state):
        return [1.0, state / 48]

    options = {"learning_rate": lambda remaining: remaining**2 / 8, "policy_kwargs": {"features": features}}
    QLearning("LinearPolicy", CLIFF, **options).save(tmp_path / "model")
    with pytest.raises(SavedFileError, match=r"pass features again: load\(path, features=\.\.\.\)"):
        QLearning.load(tmp_path / "model")
    for given in {"features": features}, {"custom_objects": {"features": features, "unknown": 1}}:
        assert QLearning.load(tmp_path / "model", **given).lr_schedule(0.5) == 1 / 32


SPACES = gym.spaces


@pytest.mark.parametrize(
    "observations",
    [
        SPACES.Discrete(3, start=-1, dtype=np.int8),
        SPACES.Box(-np.inf, np.inf, ()),
        SPACES.Box(0, 255, (2, 3), np.uint8),
        SPACES.MultiBinary((2, 2)),
        SPACES.Dict([("z", SPACES.MultiDiscrete([2, 3], start=[1, 1])), ("a", SPACES.Tuple([SPACES.Box(0, 1, (2,))]))]),
    ],
)
def test_spaces_and_settings_come_back_as_they_were(observations):
    env = gym.Env()
    env.observation_space, env.action_space = observations, SPACES.MultiDiscrete([2, 3])
    kwargs = {"net_arch": {"pi": [3], "vf": ()}, "optimizer_kwargs": {"betas": (0.5, 0.5)}}
    model = PPO(
        "MlpPolicy", env, policy_kwargs=kwargs, clip_range=rl_agents.LinearSchedule(0.3, 0.1), max_grad_norm=np.inf
    )
    model.save(file := io.BytesIO())
    loaded = PPO.load(file)
    assert repr(loaded.observation_space) == repr(observations) and loaded.action_space == env.action_space
    assert loaded.settings == model.settings


def test_a_shallower_network_is_not_filled_from_a_deeper_one():
    QLearning("MlpPolicy", CLIFF, policy_kwargs={"net_arch": [4, 4]}).save(file := io.BytesIO())
    with pytest.raises(SavedFileError, match="must have shape"):
        QLearning.load(file, policy_kwargs={"net_arch": [4]})
    with pytest.raises(SavedFileError, match="must have shape"):
        QLearning("MlpPolicy", CLIFF, policy_kwargs={"net_arch": [4]}).set_parameters(file)


@pytest.mark.parametrize("capacity", [1, 7, 20, 50])
def test_a_replay_buffer_of_another_size_keeps_the_latest_steps(capacity, interpreted):
    def run(size):
        env = gym.make(CLIFF, max_episode_steps=5)
        return DQN("TabularPolicy", env, buffer_size=size, learning_starts=100, seed=0).learn(32)

    def steps(model):
        buffer = model.live_rule.replay_buffer
        states, links = buffer.steps.states.xs.data[: buffer.size()], buffer.following[: buffer.size()]
        return list(zip(states.tolist(), (states[links - 1] * (links > 0)).tolist(), strict=True))

    run(20).save(file := io.BytesIO())
    loaded = DQN.load(file, buffer_size=capacity)
    assert sorted(steps(loaded)) == sorted(steps(run(32))[-min(capacity, 20) :])
    loaded.set_env(gym.make(CLIFF))
    assert loaded.learn(60).replay_buffer.size() == capacity


def test_only_checkpoints_thin_the_history():
    files = {}

    def save(model):
        for name, options in ("brief", {}), ("whole", {"include": ["history"]}), ("none", {"exclude": "history"}):
            model.save(files.setdefault(name, io.BytesIO()), **options)

    model = QLearning("TabularPolicy", gym.make(CLIFF, max_episode_steps=1)).learn(100_000, Every(save, steps=100_000))
    brief, whole, none = (QLearning.load(file).history for file in files.values())
    assert (brief.n_episodes, len(whole), len(none)) == (100_000, 100_000, 0)
    assert len(brief.latest("returns", 100_000)) == 65_536 and len(whole.latest("returns", 100_000)) == 100_000
    assert brief.returns.mean() == pytest.approx(model.history.returns.mean())
    assert (brief.returns[-65_536:] == model.history.returns[-65_536:]).all()
