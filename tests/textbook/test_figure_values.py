"""The curves in the figures, against exact values and the results of separate simulations.

A tolerance is four times the deviation of one run, over the root of the number of runs.
"""

from functools import cache, partial

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

import rl_agents as rl
from rl_agents import figures
from rl_agents.figures import corridor, long_walk, mazes, updates

slow = pytest.mark.slow
SLOW = "5.3 5.4 example-8.4 8.8 9.2 9.5 9.10 10.1 10.3 10.4 10.5 11.2 11.5 11.6 12.3 12.10 12.11"
RUNS = {"5.3": 200, "6.2": 400, "7.2": 20, "8.4": 40, "8.5": 10, "8.8": 2, "9.2": 10, "10.3": 5, "12.11": 3}


@cache
def drawn(name):
    return figures.draw(name, RUNS.get(name, 1) if figures.averages_runs(name) else None)


def curves(name, panel=0):
    lines = drawn(name).axes[panel].lines
    return {line.get_label(): np.array(line.get_ydata()) for line in lines if not line.get_label().startswith("_")}


def last(name, panel=0):
    return {label: values[-1] for label, values in curves(name, panel).items()}


NAMES = [name.removeprefix("figure-") for name in figures.NAMES]


@pytest.mark.parametrize("name", [pytest.param(name, marks=[slow] * (name in SLOW.split())) for name in NAMES])
def test_every_figure_has_its_title_and_shows_its_data(name):
    assert drawn(name).get_suptitle().startswith(figures.full_name(name).replace("-", " ").capitalize() + ":")
    for panel, ax in enumerate(drawn(name).axes):
        assert ax.has_data()
        for label, values in curves(name, panel).items():
            assert np.isfinite(values).any(), label


@slow
def test_importance_sampling_on_blackjack():
    ordinary, weighted = curves("5.3").values()
    assert ordinary[-1] == approx(10.156213 / 10_000, abs=4 * 0.0015 / 200**0.5)
    assert weighted[[0, -1]] == approx([0.190, 0.000971], rel=4 * 2.1 / 200**0.5)


@slow
def test_estimates_with_infinite_variance_are_mostly_too_low():
    runs = [line.get_data() for line in drawn("5.4").axes[0].lines[:10]]
    assert 0.61 < np.median([np.interp(10_000, *run) for run in runs]) < 0.83  # the quartiles of single runs


def test_batch_td_beats_batch_monte_carlo():
    td, mc = curves("6.2").values()
    for episodes, errors, deviations in (10, (0.1221, 0.1753), (0.076, 0.082)), (100, (0.0365, 0.0563), (0.02, 0.032)):
        for values, error, deviation in zip((td, mc), errors, deviations, strict=True):
            assert values[episodes - 1] == approx(error, abs=4 * deviation / 400**0.5)


def test_an_intermediate_n_is_best():
    best = {name: min(errors) for name, errors in curves("7.2").items()}
    assert min(best, key=best.get) == "n = 4" and 0.25 < best["n = 4"] < 0.28


def test_one_episode_changes_one_value_or_ten_or_all():
    arrows = [ax.collections[0] for ax in drawn("example-12.1").axes[1:]]
    one, ten, traced = (np.hypot(each.U, each.V)[::-1] / 0.8 for each in arrows)
    assert one == approx([1]) and ten == approx([1] * 10) and traced == approx(0.9 ** np.arange(17))


@pytest.mark.parametrize(
    "name, agent, reward, deviation",
    [
        ("8.4", "Dyna-Q", 73.6, 38),
        ("8.4", "Dyna-Q+", 133.2, 13),
        ("8.5", "Dyna-Q", 289.4, 29),
        ("8.5", "Dyna-Q+", 364.3, 9),
    ],
)
def test_the_changing_mazes(name, agent, reward, deviation):
    assert last(name)[agent] == approx(reward, abs=4 * deviation / RUNS[name] ** 0.5)


@slow
@pytest.mark.parametrize("agent, mean, deviation", [(rl.DynaQ, 6941, 4900), (rl.PrioritizedSweeping, 152.5, 36)])
def test_the_updates_that_solve_the_maze(agent, mean, deviation):
    assert np.mean(mazes.updates_to_solve(agent, mazes.finer_maze(0), 30)) == approx(mean, abs=4 * deviation / 30**0.5)


def test_the_error_of_sample_updates_is_that_of_a_simulation():
    random = np.random.default_rng(0)
    values = random.normal(size=(20_000, 10))
    samples = np.take_along_axis(values, random.integers(10, size=(20_000, 20)), axis=1)
    errors = samples.cumsum(axis=1) / np.arange(1, 21) - values.mean(axis=1, keepdims=True)
    assert curves("8.7")["sample updates, b = 10"][1:] == approx(np.sqrt(np.mean(errors**2, axis=0)), rel=0.03)


@slow
def test_uniform_expected_updates_reach_the_optimal_values():
    env = updates.random_task(20, 3, seed=0)
    model = updates.Planner("TabularPolicy", env, on_policy=False, learning_rate=1.0, seed=0).learn(10_000)
    assert model.q_table == approx(rl.solve(env, 1.0).q, abs=1e-6)


def test_the_share_of_time_in_each_state_of_the_long_walk():
    shares = long_walk.state_distribution(gym.make(long_walk.WALK))
    assert shares[[499, 498, 0]] == approx([0.013692, 0.001726, 0.000147], abs=5e-7)


@slow
def test_td_nears_its_fixed_point_on_ten_groups():
    exact = [-0.6932, -0.4805, -0.3033, -0.1458, -0.0009, 0.1224, 0.2497, 0.3881, 0.5437, 0.7305]
    assert curves("9.2")["semi-gradient TD(0)"][::100] == approx(exact, abs=0.03)


@slow
def test_better_features_leave_less_error():
    polynomial, fourier = np.reshape([*last("9.5").values()], (2, 3))
    one_tiling, fifty = last("9.10").values()
    assert fourier.max() < polynomial.min() and fifty < one_tiling


@slow
def test_the_mountain_car():
    one_step, eight_steps = curves("10.3").values()
    assert one_step[:50].mean() == approx(284.3, abs=4 * 5 / 5**0.5)
    assert one_step[400:].mean() == approx(117.3, abs=4 * 3.5 / 5**0.5)
    assert eight_steps[:50].mean() < one_step[:50].mean()


@slow
def test_true_online_traces_do_best_and_accumulating_ones_diverge():
    rewards = curves("12.11")
    assert max(rewards, key=lambda name: np.nanmax(rewards[name])) == "true-online traces"
    assert np.isnan(rewards["accumulating traces"][-1])


@slow
def test_access_control_earns_the_reference_gain():
    assert float(drawn("10.5").axes[1].get_title().split()[0]) == approx(2.6401, abs=4 * 0.003 + 0.005)


@slow
@pytest.mark.parametrize(
    "name, panel, sweeps, values",
    [
        ("11.2", 1, 1000, [114.4337, 6.8500, 335.0012]),
        ("11.5", 1, 1000, [2.1353, 6.6281, -2.3380, 1.9355, 0.0074]),
        ("11.6", 0, 100, [3.4285, 5.2763, -1.1620, 5.3893]),
        ("11.6", 0, 1000, [1.6974, 6.7649, -3.3781, 0.0157]),
        ("11.6", 1, 100, [2.2455, 5.7919, -3.6796, 0.9567]),
        ("11.6", 1, 1000, [22 / 13, 88 / 13, -44 / 13, 0]),
    ],
)
def test_expected_updates_on_bairds_star(name, panel, sweeps, values):
    """w₁ to w₆, w₇, w₈, and then √VE and √PBE."""
    assert [curve[sweeps] for curve in curves(name, panel).values()][: len(values)] == approx(values, abs=5e-5)


@slow
def test_sampled_td_diverges_on_bairds_star_and_tdc_does_not():
    assert last("11.2")["w₈"] > 100 and last("11.5")["√VE"] == approx(1.9374, abs=4 * 0.0126)


@slow
def test_collapsed_runs_stay_in_the_corridors_mean():
    settings = {"baseline": False, "learning_rate": 2**-12}
    env = gym.make("rl_envs/ShortCorridor-v0", max_episode_steps=1000)
    ends = rl.replicate(partial(corridor.reinforce, **settings), env, 200, 1000).returns[:, 900:].mean(axis=1)
    assert np.median(ends) == approx(-11.8, abs=0.3) and 0 < np.mean(ends < -500) < 0.023 + 4 * (0.023 / 200) ** 0.5
    plotted = corridor.learning_curves("", 200, {"α": settings}).axes[0].lines[0]
    assert plotted.get_ydata()[900:].mean() == approx(ends.mean())
