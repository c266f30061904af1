"""Envs and arrays in the user's own files."""

import json
import subprocess
import sys
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from rl_agents.cli import array_files, main

SOURCE = """
import gymnasium as gym

class Walk(gym.Env):
    action_space = gym.spaces.Discrete(2)

    def __init__(self, length=3):
        self.length, self.observation_space = length, gym.spaces.Discrete(length + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += int(action)
        return self.place, -1.0, self.place == self.length, False, {}

def make(length=3):
    return Walk(length)

gym.register("Walk-v0", "own_walk:Walk", max_episode_steps=20)
"""
# pymdptoolbox's forest, with the values that its manual gives
T = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
R, VALUES = np.array([[0, 0], [0, 1], [4, 2]]), [26.244, 29.484, 33.484]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "own_walk.py").write_text(SOURCE)
    known = set(gym.registry)

    def run(command, status=0):
        code, printed = main(command.split()), capsys.readouterr()
        assert code == status, printed.err
        return json.loads(printed.out) if "--json" in command else printed.err

    yield run
    sys.modules.pop("own_walk", None)
    for name in set(gym.registry) - known:
        del gym.registry[name]


@pytest.mark.parametrize(
    "name", ["own_walk.py", "own_walk.py:Walk", "./own_walk.py:make", "own_walk:Walk", "own_walk:Walk-v0"]
)
def test_an_env_in_the_working_folder(run, name):
    assert run(f"train {name} -e length=4 --steps 1k --episodes 1 -o a.zip --json")["return"] == -4
    assert run(f"eval a.zip {name} --episodes 1 --json")["return"] == -4  # with the saved length


def test_each_command_can_tabulate(run):
    env = "own_walk.py -e length=4 --tabulate"
    assert run(f"solve {env} --json")["start_value"] == -4
    trained = run(f"train {env} --steps 1k -o a.zip --json")
    for score in trained, run("eval a.zip own_walk.py --tabulate --json"):
        assert score["exact"] and score["optimal"] == score["return"] == -4
    for command in "compare -a q-learning", "sweep -g epsilon=0.1,0.2":
        assert '"optimal": -4.0' in json.dumps(run(f"{command} --steps 1k --seeds 2 -j 1 {env} --json"))
    assert "cannot be tabulated" in run("record cartpole --tabulate -o a.gif", 1)
    assert "--new-tasks" in run(f"compare {env} --new-tasks", 1)


def test_a_name_that_the_file_lacks(run):
    assert "it has Walk-v0" in run("solve own_walk.py:Run", 1)
    assert "there is no file" in run("solve other.py:Walk", 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["own_walk.py:Walk", "own_walk:Walk-v0"])
def test_workers_find_it_too(tmp_path, name):
    (tmp_path / "own_walk.py").write_text(SOURCE)
    words = f"-P -m rl_agents compare {name} --steps 1k --seeds 2 --jobs 2 --episodes 1 --json -a q-learning"
    done = subprocess.run([sys.executable, *words.split()], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "in this process" not in done.stderr and "-3.0" in done.stdout


def test_array_files(run):
    np.save("T.npy", T)
    np.save("R.npy", R)
    np.savez_compressed("my-forest.npz", P=T, R=R, order="action-first")
    sparse.save_npz("sparse.npz", sparse.csr_array(T.swapaxes(0, 1).reshape(6, 3)))
    for env in (
        "mdp -e T=@T.npy -e r=@R.npy",
        "mdp -e T=@my-forest.npz -e R=@my-forest.npz",
        "mdp -e T=@sparse.npz -e R=@R.npy",
        "my-forest.npz",
    ):
        assert run(f"solve {env} --gamma 0.9 --json")["v"] == approx(VALUES)
    np.save("maze.npy", [[0, 1], [0, 0]])
    assert run("solve gridworld -e layout=@maze.npy -e start=0,0 -e goal=1,1 --json")["start_value"] == -2


def test_array_files_that_are_refused(run, tmp_path, monkeypatch):
    np.save("objects.npy", np.array([{}]))
    np.savez("objects.npz", T=np.array([{}]), R=R)
    np.savez("unnamed.npz", T, R)
    np.savez("outside.npz", format="csr", shape=(6, 3), data=[1.0], indices=[10**8], indptr=[0] + [1] * 6)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "unnamed.npz").read_bytes()[:100])
    with zipfile.ZipFile("large.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("T.npy", bytes(10**6))
    monkeypatch.setattr(array_files, "MAX_BYTES", 10**5)
    for env, cause in {
        "mdp -e T=@objects.npy": "not opened",
        "objects.npz": "not opened",
        "unnamed.npz": "holds arr_0, arr_1",
        "mdp -e T=@unnamed.npz": "name one of them T",
        "mdp -e T=@outside.npz": "cannot read arrays",
        "cut.npz": "cannot read arrays",
        "large.npz": "over the limit",
        "mdp -e T=objects.npy": "T=@objects.npy",
    }.items():
        assert cause in run(f"solve {env}", 1)


@pytest.mark.parametrize(("gamma", "status"), [(0.9, 0), (1, 1)])
def test_solve_says_that_no_goal_can_be_reached(run, gamma, status):
    assert "warning: no goal can be reached" in run(f"solve gridworld -e layout=S#G --gamma {gamma}", status)
