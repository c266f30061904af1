import json
import os
import subprocess
import sys
import threading
import time
import types
from functools import partial

import gymnasium as gym
import pytest

from rl_agents import LinearSchedule, QLearning, Sarsa, compare
from rl_agents.experiments.fingerprint import fingerprint
from rl_agents.experiments.jobs import ScoredRuns
from rl_agents.experiments.runs import Run
from rl_agents.experiments.store import Store

Q = partial(QLearning, "TabularPolicy")


@pytest.fixture
def run(tmp_path):
    def run(agent=Q, env="rl_envs/Cliff-v0", total_timesteps=3000, n_seeds=4, store=tmp_path / "runs", **options):
        return compare({"agent": agent}, env, total_timesteps, n_seeds, n_jobs=1, store=store, **options)

    return run


def curves(results):
    return repr([(run.seed, run.policy, run.online) for run in results.runs["agent"]])


def test_an_interrupted_experiment_resumes(run, monkeypatch):
    add = Store.add

    def add_until_interrupted(store, runs):
        add(store, runs)
        if runs[-1].seed == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "add", add_until_interrupted)
        run()
    resumed = run()
    assert resumed.n_reused == 2 and curves(resumed) == curves(run(store=None))
    assert run(n_seeds=6, threshold=-20).n_reused == 4


def test_a_cut_off_or_damaged_line_costs_only_its_run(run, tmp_path):
    first = run()
    [path] = (tmp_path / "runs").iterdir()
    path.write_bytes(b"[1]\n\xff\x00\n" + path.read_bytes()[:-30])
    again = run()
    assert again.n_reused == 3 and curves(again) == curves(first) and run().n_reused == 4


@pytest.mark.parametrize(
    "change",
    [
        {"agent": partial(Q, gamma=0.9)},
        {"agent": partial(Q, epsilon=LinearSchedule(1, 0.1))},
        {"agent": partial(Sarsa, "TabularPolicy")},
        {"env": partial(gym.make, "rl_envs/Cliff-v0", slip=0.1)},
        {"env": partial(gym.make, "rl_envs/Cliff-v0", max_episode_steps=50)},
        {"total_timesteps": 3001},
        {"horizon": 20},
        {"n_evals": 3},
        {"seed": 4},
    ],
)
def test_a_changed_experiment_neither_reuses_nor_overwrites(run, change):
    first = run()
    assert run(**change).n_reused == 0 and run(**change).n_reused == 4
    assert repr(run().runs) == repr(first.runs)


def test_an_edited_layout_file_or_table_is_a_change(run, tmp_path):
    layout = tmp_path / "maze.txt"
    for text, reused in ("S.G", 0), ("S.G", 4), ("SG.", 0):
        layout.write_text(text)
        assert run(env=partial(gym.make, "rl_envs/GridWorld-v0", layout=layout)).n_reused == reused
    lake = gym.make("FrozenLake-v1")
    assert [run(env=lake).n_reused for _ in range(2)] == [0, 4]
    lake.unwrapped.P[0][0] = [(1.0, 15, 1.0, True)]
    assert run(env=lake).n_reused == 0


def test_a_crashed_run_is_tried_again(run):
    def flaky(env, seed):
        return Q(env, seed=seed) if seed else 1 / 0

    assert [run(flaky).n_reused for _ in range(2)] == [0, 3]


SOURCE = """
BONUS = 1.0
def helper(): return BONUS + 2
class Base:
    @property
    def rate(self): return 0.5
class Mine(Base):
    size = 3
    def learn(self, steps=4): return [helper() for _ in range(steps)]
def outer(x): return lambda env, seed: (Mine, x)
make = outer(7)
"""


@pytest.mark.parametrize(
    "edit", [("1.0", "1.5"), ("+ 2", "- 2"), ("0.5", "0.6"), ("= 3", "= 9"), ("=4", "=5"), ("7", "8")]
)
def test_a_fingerprint_follows_a_users_code(edit):
    def digest(source):
        exec(source, names := {"__name__": "__main__"})
        return fingerprint(names["make"])

    assert digest(SOURCE) == digest("# a comment\n" + SOURCE) != digest(SOURCE.replace(*edit))


class Gate(gym.Env):
    """Action 1 pays what the file `pay.txt` says, which no digest can see."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self):
        self.lock, self.made_at = threading.Lock(), time.perf_counter()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        with open("pay.txt") as file:
            self.pay = float(file.read())
        return 0, {}

    def step(self, action):
        return 0, self.pay * action, True, False, {}


def test_runs_are_reused_only_while_they_repeat_and_none_is_lost(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for pay, reused in (1, 0), (1, 4), (5, 0), (1, 4), (5, 4):
        (tmp_path / "pay.txt").write_text(str(pay))
        results = run(env=Gate, total_timesteps=100, n_evals=1, n_eval_episodes=1)
        assert (results.n_reused, results.final_returns["agent"].tolist()) == (reused, [pay] * 4)


def test_checking_the_store_costs_one_run(run, monkeypatch):
    run(n_seeds=20)
    done, runs = [], ScoredRuns.runs
    monkeypatch.setattr(ScoredRuns, "runs", lambda job, seeds: done.extend(seeds) or runs(job, seeds))
    assert run(n_seeds=20).n_reused == 20 and len(done) == 1


def test_an_agent_that_does_not_repeat_is_never_reused(run):
    def unseeded(env, seed):
        return Q(env)

    assert [run(unseeded).n_reused for _ in range(2)] == [0, 0]


def test_the_files_of_version_0_1_are_left_whole(run, tmp_path):
    line = (
        '\n{"seed": 0, "status": "finished", "error": "", "steps": 10, "policy": [-500.0], "online": [NaN], "seconds": '
        '[0.1], "online_final": NaN, "online_mean": NaN, "capped": 1.0, "optimal": -13.0, "random": -5000.0}'
    )
    (tmp_path / "runs").mkdir()
    (old := tmp_path / "runs" / f"{'0' * 24}.jsonl").write_text(line)
    assert [run().n_reused for _ in range(2)] == [0, 4] and old.read_text() == line
    assert Run(**json.loads(line)).policy == [-500]


def test_a_fingerprint_ignores_a_global_that_is_only_named_like_an_attribute():
    def digest(value):
        exec(f"size = {value}\ndef read(env): return env.size", names := {"__name__": "__main__"})
        return fingerprint(names["read"])

    assert digest(1) == digest(2)


def test_a_fingerprint_sees_environment_variables_and_imports_inside_functions(monkeypatch):
    def reward():
        import my_settings

        return my_settings.PAY + float(os.environ["BONUS"])

    monkeypatch.setitem(sys.modules, "my_settings", settings := types.ModuleType("my_settings"))
    digests = set()
    for settings.PAY, bonus in (1, "0"), (2, "0"), (2, "1"), (1, "0"):
        monkeypatch.setenv("BONUS", bonus)
        digests.add(fingerprint(reward))
    assert len(digests) == 3


def test_another_process_finds_the_runs(tmp_path):
    code = """if True:
        from rl_agents import QLearning, compare
        class Mine(QLearning):
            bonus: float = 0.0
        envs = ["rl_envs/Cliff-v0", "rl_envs/Bandit-v0", "FrozenLake-v1"]
        print(compare([Mine, QLearning], envs, 100, 1, n_jobs=1, store="runs").n_reused)
    """
    printed = [subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) for _ in range(2)]
    assert list(map(int, printed)) == [0, 6]
