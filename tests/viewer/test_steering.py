"""Changing settings, editing the grid, restarting and going on, with no window."""

import math
from contextlib import ExitStack

import gymnasium as gym
import numpy as np
import pytest

from rl_agents import DQN, MonteCarlo, QLearning, Sarsa, TDPrediction, solve
from rl_agents.planning import policy_evaluation, policy_iteration_steps, value_iteration_steps
from rl_agents.viewer.arguments import runs_for
from rl_agents.viewer.controls import WatchViewer
from rl_agents.viewer.curves import limits
from rl_agents.viewer.dashboard import Dashboard
from rl_agents.viewer.keyboard import PlayViewer
from rl_agents.viewer.learning import Playing
from rl_envs.grids import GridWorld, Tile
from rl_envs.rendering import canvas

CLIFF, GRID = "rl_envs/Cliff-v0", "rl_envs/GridWorld-v0"


@pytest.fixture
def watcher():
    def make(models, env=None, total_timesteps=None):
        runs = runs_for(models, env, stack, total_timesteps, 0, True)
        return WatchViewer(Dashboard(runs, "values", True, curves=True, facts=True), math.inf, paused=False)

    with ExitStack() as stack:
        yield make


def learner(kind=QLearning, env=CLIFF, **settings):
    return kind("TabularPolicy", env, **{"seed": 0} | settings)


def press(viewer, keys):
    for key in keys.split():
        viewer.press(key)


def draw(viewer, size=(960, 540)):
    viewer.draw(canvas.blank(size), 12)


def click(viewer, row, column, panel=0):
    draw(viewer)
    shown = viewer.dashboard.panels[panel]
    viewer.click(shown.scene.lattice.centre(row, column) + shown._corner)


def labels(viewer):
    return [control.label for row in viewer.controls() for control in row]


def finish(viewer):
    while viewer.moving:
        viewer.update(0.25)


def test_settings_take_effect_as_if_they_were_assigned(watcher, learned):
    model, plain = learner(), learner()
    viewer = watcher(model, total_timesteps=3000)
    assert {"γ 0.99", "α 0.7 by visits", "ε 0.1"} <= set(labels(viewer))
    viewer.dashboard.advance(1000)
    press(viewer, "D D A A x")
    assert {"γ 0.9", "α 0.5", "ε 0.2"} <= set(labels(viewer))
    finish(viewer)
    plain.learn(1000)
    plain.gamma, plain.learning_rate, plain.epsilon = 0.9, 0.5, 0.2
    assert learned(model) == learned(plain.learn(2000, reset_num_timesteps=False))


@pytest.mark.usefixtures("interpreted")
def test_a_change_that_one_agent_refuses_is_made_in_none(watcher):
    models = [learner(gamma=1.0), learner(average_reward=True, exploration="softmax", learning_rate=0.1)]
    viewer = watcher(models, total_timesteps=100)
    viewer.press("D")
    assert "average_reward has no discount" in viewer.message and [model.gamma for model in models] == [1, 1]
    press(viewer, "x a")
    assert {"ε 0.2", "α 0.8 | 0.2"} <= set(labels(viewer)) and not viewer.message


def test_an_agent_learns_the_edited_grid_and_the_users_env_is_unchanged(watcher):
    env = gym.make(GRID, layout=["S...", "....", "...G"])
    model = learner(env=env, learning_rate=1.0, epsilon=1.0, gamma=0.9)
    viewer = watcher(model, total_timesteps=30_000)
    viewer.dashboard.advance(5000)
    before, state = model.q_table.copy(), env.unwrapped.state
    click(viewer, 0, 3)
    assert "first choose" in viewer.message and model.env is env
    press(viewer, "B B B B B")
    click(viewer, 0, 3)
    assert np.array_equal(model.q_table, before) and model.env.unwrapped.state == state
    for key, row, column in ("w", 1, 1), ("g", 2, 0), ("h", 1, 3), ("s", 0, 2):
        viewer.press(key)
        click(viewer, row, column)
    finish(viewer)
    exact = solve(GridWorld(["S.SX", ".#.H", "G..G"], tiles={"X": Tile(-0.5)}), 0.9)
    assert model.v_table[[0, 1, 2, 3, 4, 6]] == pytest.approx(exact.v[[0, 1, 2, 3, 4, 6]])
    assert model.compiled and model.env_id is None and model.env.spec is None
    assert env.unwrapped.layout == ("S...", "....", "...G") and solve(env).start_value == -5
    viewer.press("e")
    draw(viewer)
    assert np.nanmax(abs(viewer.dashboard.panels[0].layers.heat.values[:7])) < 1e-6


@pytest.mark.parametrize("name", ["Cliff", "Grid4x3", "Grid5x5", "WindyGrid", "DynaMaze"])
def test_a_grid_with_another_tile_is_the_one_that_its_layout_makes(name):
    settings = {"maze": "blocking"} if name == "DynaMaze" else {"slip": 0.1}
    original, random = gym.make(f"rl_envs/{name}-v0", **settings).unwrapped, np.random.default_rng(0)
    grid, cells = original, {step: [list(row) for row in rows] for step, rows in original._layouts.items()}
    for letter, tile in ("#", "#"), ("G", "g"), ("Z", Tile(-3.0, kind="floor")):
        row, column = random.integers(2), random.integers(3)
        grid = grid.with_tile(row, column, tile)
        for rows in cells.values():
            rows[row][column] = letter
    rules, tiles = original._rules, {**original.tiles, "Z": Tile(-3.0, kind="floor")}
    same = {name: getattr(rules, name) for name in ("slip", "step_reward", "bump_reward", "wind")}
    made = GridWorld(cells.pop(0), tiles=tiles, changes=cells, **same)
    for steps in 0, 5000:
        grid.total_steps = made.total_steps = steps
        assert dict(grid.P) == dict(made.P) != dict(original.P)
    assert original.layout == gym.make(f"rl_envs/{name}-v0", **settings).unwrapped.layout


def test_edits_under_the_agent_twice_and_of_the_last_start(watcher):
    models = [learner(), learner(Sarsa)]
    viewer = watcher(models, total_timesteps=5000)
    viewer.press("w")
    click(viewer, 3, 0, panel=1)
    assert "no start" in viewer.message and all(model.env_id == CLIFF for model in models)
    while (cell := models[0].env.unwrapped.position) == (3, 0):
        viewer.press("right")
    click(viewer, *cell, panel=1)
    viewer.press("right")
    for model in models:
        assert model.env.unwrapped.cells[cell] == "#" and model.env.unwrapped.position != cell
    click(viewer, *cell)
    assert solve(models[1].env).start_value == -13


@pytest.mark.usefixtures("interpreted")
def test_a_prediction_agents_error_follows_the_discount_and_the_grid(watcher):
    model = learner(TDPrediction, gym.make(GRID, layout=["S..G"]), gamma=1.0)
    viewer = watcher(model, total_timesteps=300)
    viewer.dashboard.advance(50)
    press(viewer, "D D D D g")
    click(viewer, 0, 2)
    finish(viewer)
    viewer.rest()
    truth = policy_evaluation(GridWorld(["S.GG"]), None, 0.9).v
    assert model.history.errors[-1] == pytest.approx(np.sqrt(np.mean((model.v_table - truth)[:2] ** 2)))


def test_the_optimal_solution_is_worked_out_again_and_another_is_not_passed_off_as_right(watcher):
    viewer = watcher(solve(CLIFF), CLIFF)
    viewer.press("w")
    click(viewer, 2, 5)
    press(viewer, "D D D D")
    assert viewer.runs[0].agent.start_value == pytest.approx(-(1 - 0.9**15) / 0.1)
    viewer = watcher(policy_evaluation(CLIFF, None, 0.9), CLIFF)
    viewer.press("d")
    assert "not the optimal" in viewer.message and viewer.runs[0].agent.gamma == 0.9


def test_a_planner_steps_back_and_plans_again_after_an_edit(watcher):
    viewer = watcher(value_iteration_steps(CLIFF, 1.0), CLIFF)
    press(viewer, "right right right left")
    assert viewer.runs[0].agent.start_value == -2
    viewer.press("m")
    click(viewer, 0, 0)  # +1 for ever
    assert "unbounded" in viewer.message and viewer.runs[0].agent.start_value == -2
    press(viewer, "w space")
    click(viewer, 2, 5)
    finish(viewer)
    assert viewer.runs[0].agent.start_value == -15


def test_a_restart_is_a_new_agent_with_the_present_settings_and_grid(watcher, learned):
    model = learner()
    viewer = watcher(model, total_timesteps=2000)
    viewer.dashboard.advance(700)
    press(viewer, "x w")
    click(viewer, 1, 1)
    plain = learner(env=gym.make(CLIFF, layout=model.env.unwrapped.layout), epsilon=0.2).learn(2000)
    for _ in range(2):
        viewer.press("r")
        assert not model.q_table.any() and not len(viewer.runs[0].curve().x)
        finish(viewer)
        assert learned(model) == learned(plain)


def test_a_restart_keeps_what_was_learned_before_watching(watcher):
    model = learner().learn(500)
    before, viewer = model.q_table.copy(), watcher(model, total_timesteps=500)
    finish(viewer)
    viewer.press("r")
    assert np.array_equal(model.q_table, before)


def test_when_learning_is_done_the_greedy_episode_is_played_and_learning_goes_on(watcher, learned):
    model, plain = learner(), learner()
    viewer = watcher(model, total_timesteps=30_000)
    viewer.press("return")
    finish(viewer)
    viewer.press("y")
    finish(viewer)
    assert list(viewer.dashboard.panels[0].run.returns) == [-13] and learned(model) == learned(plain.learn(30_000))
    viewer.press("return")
    finish(viewer)
    assert learned(model) == learned(plain.learn(30_000, reset_num_timesteps=False))


@pytest.mark.usefixtures("interpreted")
def test_resting_between_steps_changes_nothing_and_a_new_learn_ends_the_run(watcher, learned):
    model, plain = (learner(MonteCarlo, gym.make(GRID, layout=["S.G"])) for _ in range(2))
    viewer = watcher(model, total_timesteps=100)
    while viewer.moving:
        viewer.dashboard.advance(3)
        viewer.rest()
        viewer.catch_up()
    assert learned(model) == learned(plain.learn(100))
    viewer.press("r")
    viewer.rest()
    model.learn(30)
    viewer.catch_up()
    assert not viewer.moving and "step 30 " in viewer.runs[0].status()


@pytest.mark.usefixtures("interpreted")
def test_after_divergence_a_restart_goes_on(watcher):
    model = QLearning("LinearPolicy", gym.make(GRID, layout=["S.G"]), learning_rate=1e9, seed=0)
    viewer = watcher(model, total_timesteps=300)
    finish(viewer)
    assert "too large a learning rate" in viewer.message
    press(viewer, "A r")
    finish(viewer)
    assert model.num_timesteps == 300 and model.value(0) == pytest.approx(-1.99)


def test_the_first_steps_show_the_true_target_though_the_whole_table_is_being_centred(watcher):
    model = learner(policy_kwargs={"center_rewards": True})
    viewer = watcher(model, total_timesteps=10)
    shifts = []
    for _ in range(4):
        before = model.q_table.copy()
        viewer.press("right")
        shifts.append(model.q_table[0, 3] - before[0, 3])  # of a state that has not been visited
        target = model.last_update.reward + 0.99 * (before[model.env.unwrapped.state].max() + shifts[-1])
        assert float(dict(viewer.runs[0].facts)["target"].replace("−", "-")) == pytest.approx(target, rel=1e-3)
    assert any(shifts)


def test_a_player_edits_and_restarts():
    model = learner(learning_rate=0.5)
    run = Playing("You", model, gym.make(CLIFF), 0, True)
    viewer = PlayViewer(Dashboard([run], "q", False, curves=True, facts=True), run)
    press(viewer, "a g")
    click(viewer, 2, 0)
    viewer.press("up")
    assert run.scores == [-1] and model.q_table[36, 0] == -0.6
    viewer.press("r")
    assert not model.q_table.any() and run.env.unwrapped.position == (3, 0)


@pytest.mark.parametrize(
    ("env_id", "count", "curves", "size", "least"),
    [(CLIFF, 2, False, (1280, 960), 0.5), (CLIFF, 4, True, (1280, 720), 0.4), (GRID, 2, False, (600, 1200), 0.6)],
)
def test_boards_fill_the_space(watcher, env_id, count, curves, size, least):
    viewer = watcher([None] * count, env_id)
    viewer.dashboard.curves = curves
    draw(viewer, size)
    boards = [panel.scene.lattice.rect.move(panel._corner) for panel in viewer.dashboard.panels]
    assert all(len(board.collidelistall(boards)) == 1 for board in boards)
    assert sum(board.width * board.height for board in boards) > least * math.prod(size)


@pytest.mark.usefixtures("interpreted")
def test_dqns_exploration_is_shown_and_changed_and_it_shows_no_error_that_it_never_computed(watcher):
    model = DQN("TabularPolicy", CLIFF, exploration_fraction=0.5, exploration_final_eps=0.2, seed=0)
    viewer = watcher(model, total_timesteps=80)
    viewer.dashboard.advance(25)
    assert "ε 0.5 now" in labels(viewer) and list(dict(viewer.runs[0].facts)) == ["action", "reward"]
    press(viewer, "x x")
    finish(viewer)
    assert f"ε {model.exploration_rate}" in labels(viewer) and 0.55 < model.exploration_rate < 0.75


def test_a_return_in_the_thousands_is_shown_in_full(watcher):
    viewer = watcher(lambda state: 1, CLIFF)
    viewer.dashboard.advance(123)
    assert viewer.runs[0].status().endswith("return −12300")


def test_planners_side_by_side_go_back_as_they_came_and_keep_their_place_if_nothing_changes(watcher):
    viewer, seen = watcher([policy_iteration_steps(CLIFF), value_iteration_steps(CLIFF)]), []
    while not viewer.dashboard.finished:
        seen.append([run.status() for run in viewer.runs])
        viewer.press("right")
    viewer.press("d")  # γ is 1 already
    for statuses in reversed(seen):
        viewer.press("left")
        assert [run.status() for run in viewer.runs] == statuses
    assert seen[-1][1] == seen[-2][1], "value iteration had finished"


@pytest.mark.usefixtures("interpreted")
def test_a_players_unfinished_episode_is_not_joined_to_the_next():
    model = learner(MonteCarlo, gym.make(GRID, layout=["S.G", "..."]), gamma=1.0, learning_rate=1.0)
    for _ in range(2):  # the first game is closed in the middle of an episode
        run = Playing("You", model, gym.make(GRID, layout=["S.G", "..."]), 0, True)
        viewer = PlayViewer(Dashboard([run], "q", False, curves=True, facts=True), run)
        viewer.press("down")
    viewer.press("w")
    click(viewer, 1, 0)  # under the player, who begins again
    press(viewer, "right right")
    assert run.scores == model.history.returns.tolist() == [-2] and model.q_table[0].tolist() == [0, -2, 0, 0]


def test_the_chart_leaves_out_a_bad_start_but_not_a_later_fall():
    steady = np.linspace(-20, -13, 30)
    assert limits([np.r_[-5000, steady]])[0] > -50 and limits([np.r_[-5000, steady, -500]])[0] == pytest.approx(
        -500, 0.1
    )
