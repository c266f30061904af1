import subprocess
import sys

import gymnasium as gym
import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from rl_agents import QLearning, SarsaLambda, TDPrediction, plot_policy, plot_values, solve
from rl_agents.planning import reachable
from rl_agents.plots.quantities import Quantities
from rl_agents.policies import UnavailableError
from rl_agents.viewer.overlays import heat_of
from rl_envs.registration import ENVS

CLIFF = "rl_envs/Cliff-v0"


@pytest.mark.parametrize("obs_type", ["index", "coords"])
def test_each_overlay_after_two_steps_by_hand(obs_type):
    env = gym.make(CLIFF, obs_type=obs_type)
    model = SarsaLambda("TabularPolicy", env, learning_rate=0.5, gamma=1.0, lam=0.5, epsilon=0.2, seed=0)
    see, read = env.unwrapped.observe, Quantities(env).read
    model.update(see(36), 0, -1.0, see(24), next_action=1)
    model.update(see(24), 1, -1.0, see(25), next_action=1)
    assert read("q", model)[[36, 24]].tolist() == [[-0.75, 0, 0, 0], [0, -0.5, 0, 0]]
    assert read("traces", model)[[36, 24]].tolist() == [[0.25, 0, 0, 0], [0, 0.5, 0, 0]]
    assert read("visits", model)[[36, 24, 25]].tolist() == [1, 1, 0]
    assert read("policy", model)[36] == pytest.approx([0.05] + [0.05 + 0.8 / 3] * 3)
    assert read("error", model)[[36, 35]] == pytest.approx([13, 1])
    assert np.flatnonzero(np.isnan(read("values", model))).tolist() == list(range(37, 48)), "the cliff and the goal"


def test_a_predictors_error_is_against_its_target_policy():
    env = gym.make("rl_envs/Grid4x4-v0")
    model = TDPrediction("TabularPolicy", env, gamma=1.0)
    assert Quantities(env).read("error", model)[1:4] == pytest.approx([14, 20, 22])


def test_a_solution_shows_all_tied_actions_and_no_illegal_ones():
    cliff, gambler = gym.make(CLIFF), gym.make("rl_envs/Gambler-v0")
    assert Quantities(cliff).read("policy", solve(cliff))[0].tolist() == [0, 0.5, 0.5, 0]
    assert np.isfinite(Quantities(gambler).read("q", solve(gambler))[2]).nonzero()[0].tolist() == [1, 2]


def test_sb3_models():
    sb3, torch = pytest.importorskip("stable_baselines3"), pytest.importorskip("torch")
    env = gym.make(CLIFF)
    read, dqn, a2c = Quantities(env).read, sb3.DQN("MlpPolicy", env, seed=0), sb3.A2C("MlpPolicy", env, seed=0)
    assert read("q", dqn)[:37].argmax(axis=1).tolist() == dqn.predict(np.arange(37), deterministic=True)[0].tolist()
    assert read("values", dqn)[5] == read("q", dqn)[5].max()
    value, log_chance, _ = a2c.policy.evaluate_actions(torch.tensor([5]), torch.tensor([2]))
    assert read("values", a2c)[5] == pytest.approx(value.item(), abs=1e-6)
    assert read("policy", a2c)[5, 2] == pytest.approx(log_chance.exp().item(), abs=1e-6)
    with pytest.raises(UnavailableError, match="A2C has no action values"):
        read("q", a2c)


def test_what_is_missing_says_why():
    env = gym.make(CLIFF)
    model = QLearning("TabularPolicy", env)
    with pytest.raises(UnavailableError, match="QLearning has no table of traces"):
        Quantities(env).read("traces", model)
    with pytest.raises(UnavailableError, match="TransformReward may change rewards"):
        Quantities(gym.wrappers.TransformReward(env, abs)).read("error", model)
    with pytest.raises(UnavailableError, match="a wrapper changes the observations"):
        Quantities(gym.wrappers.TransformObservation(env, lambda s: 47 - s, None)).read("values", model)


def test_the_cliffs_penalties_do_not_flatten_the_colours():
    env = gym.make(CLIFF)
    heat = heat_of("q", Quantities(env).read("q", solve(env)))
    assert -30 < heat.low <= -15 and heat.high == -1


def test_plots_of_the_cliff():
    solution = solve(CLIFF)
    image = plot_values(solution, CLIFF, Figure().subplots()).images[0].get_array()
    assert image[2].tolist() == list(range(-12, 0)) and image[3, 0] == -13 and image.mask[3, 1:].all()
    (arrows,) = plot_policy(solution, CLIFF, Figure().subplots()).findobj(matplotlib.quiver.Quiver)
    (start,) = np.flatnonzero((arrows.X == 0) & (arrows.Y == 3))
    assert arrows.U[start] == 0 and arrows.V[start] < 0 and arrows.axes.yaxis_inverted()


@pytest.mark.parametrize("env", [f"rl_envs/{name}-v0" for name in ENVS if name != "ContextualBandit"] + ["Taxi-v4"])
def test_every_env_with_a_table_can_be_plotted(env):
    solution = solve(env, 0.9)
    left, right = Figure().subplots(1, 2)
    assert plot_values(solution, env, left).has_data() and plot_policy(solution, env, right).has_data()


@pytest.mark.usefixtures("interpreted")
def test_overlays_use_the_masks_of_states_that_the_agent_has_not_seen():
    env = gym.make("Taxi-v4")
    model, read = QLearning("TabularPolicy", env, action_masks="info", seed=0), Quantities(env).read
    model.q_table[:] = np.random.default_rng(0).normal(size=(500, 6))
    legal, shown = np.array([env.unwrapped.action_mask(state) for state in range(500)], bool), reachable(env)
    assert read("values", model)[shown] == pytest.approx(np.where(legal, model.q_table, -np.inf).max(axis=1)[shown])
    assert np.array_equal(np.isfinite(read("q", model))[shown], legal[shown])
    assert np.array_equal(read("policy", model)[shown] > 0, legal[shown])


def test_plots_leave_the_users_settings_alone_and_need_no_viewer():
    code = """
import sys, matplotlib, rl_agents as rl
matplotlib.use("agg")
before = dict(matplotlib.rcParams)
rl.plot_policy(lambda state: 1, "rl_envs/Cliff-v0")
assert dict(matplotlib.rcParams) == before and "rl_agents.viewer" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
