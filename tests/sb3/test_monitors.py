import os
import signal
import subprocess
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor, ResultsWriter, load_results
from stable_baselines3.common.results_plotter import ts2xy

from rl_agents import Every, QLearning
from rl_agents.sb3.monitor_file import FEW_ROWS, write_rows

CLIFF = "rl_envs/Cliff-v0"


@pytest.mark.parametrize("n_envs", [1, 3])
def test_monitors_record_the_same_on_both_loops(n_envs, tmp_path):
    def run(fuse):
        folder = str(tmp_path / str(fuse))
        env = make_vec_env(CLIFF, n_envs, monitor_dir=folder, env_kwargs={"step_reward": -0.123})
        model = QLearning("TabularPolicy", env, seed=0, fuse=fuse).learn(30_000)
        assert model.compiled == fuse
        model.fuse = False  # the episode under way must come out right too
        model.learn(600, reset_num_timesteps=False)
        rows = load_results(folder)
        assert sorted(rows.l) == sorted(model.history.lengths) and ts2xy(rows, "timesteps")[0][-1] == rows.l.sum()
        assert all((np.diff(times) >= 0).all() for times in env.get_attr("episode_times"))
        files = [(tmp_path / str(fuse) / f"{i}.monitor.csv").read_bytes().splitlines(True)[1:] for i in range(n_envs)]
        lines = [(line.rpartition(b",")[0], line[-2:]) for file in files for line in file]
        returns = [np.round(own, 9).tolist() for own in env.env_method("get_episode_rewards")]
        return lines, returns, env.env_method("get_episode_lengths"), env.env_method("get_total_steps")

    assert run(True) == run(False)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(-2e9, 2e9) | st.floats(-2, 2), min_size=1, max_size=5), st.integers(1, 2**62))
def test_rows_read_back_as_the_numbers_written(tmp_path_factory, returns, length):
    path = tmp_path_factory.mktemp("rows") / "monitor.csv"
    writer, returns = ResultsWriter(str(path)), np.resize(returns, FEW_ROWS)
    write_rows(writer, returns, np.full(FEW_ROWS, length), np.arange(FEW_ROWS) / 7)
    writer.close()
    totals, lengths, times = zip(*(line.split(",") for line in path.read_text().splitlines()[2:]), strict=True)
    assert np.array(totals, float) == pytest.approx(returns, abs=7e-7, rel=0) and set(lengths) == {str(length)}
    assert np.array(times, float) == pytest.approx(np.arange(FEW_ROWS) / 7, abs=5e-7, rel=0)


def test_gymnasiums_statistics_are_the_same_on_both_loops():
    def run(fuse):
        env = RecordEpisodeStatistics(gym.make(CLIFF))
        QLearning("TabularPolicy", env, seed=0, fuse=fuse).learn(20_000)
        return list(env.return_queue), list(env.length_queue), env.episode_count, env.episode_returns

    assert run(True) == run(False)


def test_the_monitor_that_get_env_adds_knows_the_episodes():
    model = QLearning("TabularPolicy", CLIFF, seed=0)
    for _ in range(2):
        model.learn(5000, reset_num_timesteps=False)
        assert model.get_env().env_method("get_episode_rewards") == [model.history.returns.tolist()]


def test_an_endless_episode_takes_no_room_in_a_monitor():
    env = Monitor(gym.make("rl_envs/RiverSwim-v0", max_episode_steps=-1))
    QLearning("TabularPolicy", env, seed=0).learn(1_000_000)
    assert len(env.rewards) == 1_000_000 and sys.getsizeof(env.rewards) < 1000


@pytest.mark.parametrize("fuse", [False, True])
def test_ctrl_c_leaves_a_usable_model_and_a_consistent_monitor(fuse, tmp_path):
    env = Monitor(gym.make(CLIFF), str(tmp_path))
    model = QLearning("TabularPolicy", env, seed=0, fuse=fuse).learn(30_000, reset_num_timesteps=False)
    for attempt in range(1, 11):
        timer = threading.Timer(0.003 * attempt, os.kill, (os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            model.learn(10**9, reset_num_timesteps=False)
        timer.join()
        # On the stepwise loop, the env may have taken one step that the agent never saw.
        assert abs(env.total_steps - model.num_timesteps) <= (0 if fuse else attempt)
        assert abs(len(env.episode_lengths) - model.history.n_episodes) <= (0 if fuse else attempt)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    model.save(tmp_path / "model")
    model = QLearning.load(tmp_path / "model", env, force_reset=False).learn(1000, reset_num_timesteps=False)
    if fuse:
        assert load_results(str(tmp_path)).l.sum() == model.history.lengths.sum() == sum(env.episode_lengths)
        assert (model.q_table == QLearning("TabularPolicy", CLIFF, seed=0).learn(model.num_timesteps).q_table).all()


def test_learning_works_outside_the_main_thread():
    model = QLearning("TabularPolicy", CLIFF, seed=0)
    thread = threading.Thread(target=model.learn, args=(1000, Every(print, steps=10**6)))
    thread.start()
    thread.join()
    assert model.num_timesteps == 1000 and model.compiled


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_memory_stops_growing_with_the_episodes():
    """These 80 million episodes are as many as a billion steps on the cliff make."""
    code = (
        "import gymnasium as gym, rl_agents\n"
        f"env = gym.make({CLIFF!r}, max_episode_steps=1)\n"
        "model = rl_agents.QLearning('TabularPolicy', env).learn(80_000_000)\n"
        "print(model.history.episodes[-1], open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    episodes, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert episodes == 80_000_000 and kilobytes < 500_000
