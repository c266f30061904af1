from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rl_agents as rl
from rl_agents import history as module
from rl_agents.history import History

NAN = np.nan


def shares(values, n_entries):
    """The means of `n_entries` equal shares, found by cutting every value into that many pieces."""
    return np.repeat(values, n_entries).reshape(n_entries, -1).mean(axis=1)


def check(history, returns, lengths, exact):
    ends, n = history.episodes, len(returns)
    assert history.n_episodes == ends[-1] == n and len(history) == len(ends) == len(history.errors) <= 64
    assert len(history) == n if n <= 64 else np.ptp(np.diff(ends, prepend=0)) <= 1
    recent = np.arange(len(ends)) * n / len(ends) >= n - exact
    for column, values in (history.returns, returns), (history.lengths, lengths):
        assert column.mean() == pytest.approx(values.mean())
        assert column[recent] == pytest.approx(shares(values, len(ends))[recent])
    assert (history.timesteps == lengths.cumsum()[ends - 1])[recent].all() and (np.diff(history.timesteps) > 0).all()
    assert history.latest("returns", exact).tolist() == returns[-exact:].tolist()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 150), min_size=1, max_size=12), st.sampled_from([1, 300, 2**33]), st.booleans())
def test_entries_weigh_the_same_after_thinning_and_saving(sizes, longest, whole_numbers):
    generator, history, count = np.random.default_rng(0), History(), 0
    returns, lengths = generator.normal(size=sum(sizes)) * 100, generator.integers(1, longest + 1, sum(sizes))
    returns = returns.round() if whole_numbers else returns
    with mock.patch.multiple(module, MAX_EXACT=64, MAX_MERGED=8, SMALL_BLOCK=16):
        for size in sizes:
            columns = {"returns": returns, "lengths": lengths, "timesteps": lengths.cumsum()}
            history.add({name: column[count : count + size] for name, column in columns.items()})
            count += size
            check(history, returns[:count], lengths[:count], 64)
            for keep, exact, rows in (None, 64, 72), (10, 10, 10):
                saved = history.export(keep)
                assert len(saved["returns"]) <= rows and len(saved.get("old_returns", ())) <= 8
                check(History.restore(saved, False), returns[:count], lengths[:count], exact)


def test_the_mean_entry_is_the_mean_return_of_a_long_run():
    env = gym.make("rl_envs/Bandit-v0", means=[0, 1], std=0)
    history = rl.EpsilonGreedy("TabularPolicy", env, epsilon=rl.LinearSchedule(1, 0), seed=0).learn(5_000_001).history
    assert history.returns.mean() == pytest.approx(env.unwrapped.dynamics.pulls[1] / 5_000_001, abs=1e-12)
    assert history.returns[: len(history) // 2].mean() == pytest.approx(0.625, abs=0.002)  # ε is 0.75 on average


def test_old_groups_of_uneven_size_count_by_their_episodes():
    old = {"old_counts": [3, 1], "old_returns": [6.0, 10.0], "old_lengths": [6, 4], "old_timesteps": [6, 10]}
    history = History.restore(old | {"returns": [4.0, 1.0], "lengths": [1, 1], "timesteps": [11, 12]}, False)
    assert history.returns.tolist() == [2, 2, 2, 10, 4, 1] and history.lengths.tolist() == [2, 2, 2, 4, 1, 1]
    assert history.timesteps.tolist() == [2, 4, 6, 10, 11, 12] and history.episodes.tolist() == [1, 2, 3, 4, 5, 6]
    with mock.patch.object(module, "MAX_EXACT", 3):
        assert history.returns.tolist() == [2, 6, 2.5] and history.timesteps.tolist() == [4, 10, 12]


def with_errors(history, *errors):
    ones = np.ones(len(errors), int)
    timesteps = history.n_episodes + ones.cumsum()
    history.add({"returns": ones * 1.0, "lengths": ones, "timesteps": timesteps, "errors": np.array(errors, float)})
    return history


def test_errors_are_a_line_that_ends_at_the_present_error():
    history = with_errors(History(), NAN, 8, NAN, 6, NAN, NAN)
    assert history.errors.tolist() == [8, 8, 7, 6, 6, 6]
    history.set_last_error(2)
    assert history.errors.tolist() == History.restore(history.export(), True).errors.tolist() == [8, 8, 7, 6, 4, 2]
    assert History.restore(history.export(2), True).errors.tolist() == [8, 8, 7, 6, 4, 2]
    assert with_errors(history, 3).errors.tolist() == [8, 8, 7, 6, 5, 4, 3]  # as if the run had never paused
    assert np.isnan(with_errors(History(), NAN, NAN).errors).all()


def test_an_empty_history_has_empty_columns():
    history = History()
    history.set_last_error(1)
    for name in "returns", "lengths", "timesteps", "episodes", "errors":
        assert getattr(History.restore(history.export(), True), name).shape == (0,)
