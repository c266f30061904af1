"""The viewer's keys and pace, with no window."""

import math
from contextlib import ExitStack

import gymnasium as gym
import numpy as np
import pygame
import pytest

from rl_agents import MonteCarlo, QLearning, Sarsa, TDPrediction, play, solve, watch
from rl_agents.viewer.arguments import runs_for
from rl_agents.viewer.controls import WatchViewer
from rl_agents.viewer.dashboard import Dashboard
from rl_agents.viewer.keyboard import PlayViewer
from rl_agents.viewer.learning import Playing
from rl_envs import FiniteEnv
from rl_envs.rendering import NoDisplayError, canvas

CLIFF = "rl_envs/Cliff-v0"


@pytest.fixture
def watcher():
    def make(models, env=None, total_timesteps=None, speed=8):
        runs = runs_for(models, env, stack, total_timesteps, 0, True)
        return WatchViewer(Dashboard(runs, "values", True, curves=True, facts=True), speed, paused=False), runs[0]

    with ExitStack() as stack:
        yield make


def player(env_id, model=None):
    run = Playing("You", model, gym.make(env_id), 0, True)
    return PlayViewer(Dashboard([run], "q", False, curves=True, facts=True), run), run


def press(viewer, keys):
    for key in keys.split():
        viewer.press(key)


def picture(viewer, size=(960, 540)):
    viewer.draw(surface := canvas.blank(size), min(size[0] / 76, size[1] / 43))
    return canvas.pixels(surface)


def number(words):
    return float(words.replace("−", "-"))


def test_speed_and_pause(watcher):
    viewer, run = watcher(solve(CLIFF), CLIFF)
    for keys, steps in ("", 8), ("space", 8), ("space down down down down down", 9), ("right", 10), ("up space", 12):
        press(viewer, keys)
        for _ in range(64):
            viewer.update(1 / 64)
        assert run.steps == steps


def test_a_single_step_shows_the_updates_numbers(watcher):
    model = QLearning("TabularPolicy", CLIFF, gamma=0.9, learning_rate=0.5, seed=0)
    viewer, run = watcher(model, total_timesteps=1000)
    viewer.dashboard.advance(300)
    for _ in range(20):
        q, state = model.q_table.copy(), model.env.unwrapped.state
        viewer.press("right")
        facts, update = dict(run.facts), model.last_update
        target = update.reward + 0.9 * q[model.env.unwrapped.state].max() * (not update.terminated)
        assert facts["action"] == ("up", "right", "down", "left")[update.action]
        assert number(facts["target"]) == pytest.approx(target, rel=1e-3)
        assert number(facts["δ"]) == pytest.approx(target - q[state, update.action], rel=1e-3, abs=1e-3)


def test_a_rule_that_waits_shows_no_target(watcher):
    viewer, run = watcher(MonteCarlo("TabularPolicy", CLIFF, seed=0), total_timesteps=1000)
    viewer.dashboard.advance(600)
    viewer.press("right")
    assert list(dict(run.facts)) == ["action", "reward", "latest δ"]


def test_watching_at_any_speed_with_any_overlay_learns_the_same(watcher):
    model, plain = (Sarsa("TabularPolicy", "FrozenLake-v1", seed=0) for _ in range(2))
    viewer, run = watcher(model, total_timesteps=50_000)
    for key in ["right", "q", "right", "n", "e", "space", "up", "up", "up", "v", "p", "t", "c", "c"]:
        viewer.press(key)
        viewer.update(0.1)
        picture(viewer)
    viewer.pace.speed = math.inf
    while not run.finished:
        viewer.update(0.1)
    assert np.array_equal(model.q_table, plain.learn(50_000).q_table)
    counts, _, sums = run._bins
    assert counts.sum() == len(plain.history) and sums.sum() == plain.history.returns.sum()


def test_every_key_changes_the_picture_at_any_size(watcher):
    models = {"one\n<b>": QLearning("TabularPolicy", CLIFF, seed=0), "x" * 500: Sarsa("TabularPolicy", CLIFF, seed=0)}
    viewer, _ = watcher(models, total_timesteps=5000)
    viewer.dashboard.advance(2000)
    seen = {picture(viewer).tobytes()}
    for key in "qntepc":
        viewer.press(key)
        seen.add(picture(viewer).tobytes())
        picture(viewer, (480, 320)), picture(viewer, (480, 1000))
    assert len(seen) == 7


@pytest.mark.parametrize("kind", [QLearning, Sarsa])
def test_an_agent_learns_from_a_players_moves(kind):
    model = kind("TabularPolicy", CLIFF, learning_rate=1.0, gamma=1.0, seed=0)
    viewer, run = player(CLIFF, model)
    for _ in range(2):
        press(viewer, "up " + "right " * 11 + "down return")
    assert list(run.returns) == [-13, -13]
    # Sarsa backs up the move that the player made next, and Q-learning the best, which is one not yet tried.
    assert model.q_table[34, 1] == (-2 if kind is Sarsa else -1) and np.count_nonzero(model.q_table) == 13


@pytest.mark.parametrize(
    ("env_id", "keys", "actions"),
    [
        ("FrozenLake-v1", "left", ["left"]),
        ("Taxi-v4", "down 4 9 x", ["down", "pick up"]),
        ("rl_envs/Blackjack-v0", "s", ["stick"]),
        ("rl_envs/Bandit-v0", "7 0", ["7", "0"]),
        ("rl_envs/CarRental-v0", "1 0 1 return 1 backspace 3", ["move +5", "move -4", "move -2"]),
    ],
)
def test_keys_for_actions(env_id, keys, actions):
    viewer, run = player(env_id)
    taken = []
    for key in keys.split():
        viewer.press(key)
        picture(viewer)
        taken += [dict(run.facts)["action"]] if run.steps > len(taken) else []
    assert taken == actions


def test_with_no_display_watch_says_what_to_do_and_leaves_the_model_alone(monkeypatch):
    for name in "SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("sys.platform", "linux")
    model = QLearning("TabularPolicy", CLIFF, seed=0).learn(100)
    with pytest.raises(NoDisplayError, match="no display.*rl-classics record"):
        watch(model, total_timesteps=10)
    assert model.num_timesteps == 100


def test_closing_the_window_ends_watching_and_leaves_a_usable_model(monkeypatch):
    pygame.quit()
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    model, update = QLearning("TabularPolicy", CLIFF, seed=0), WatchViewer.update

    def update_and_close(viewer, *times):
        update(viewer, *times)
        if model.num_timesteps > 20:
            pygame.event.post(pygame.Event(pygame.QUIT))

    monkeypatch.setattr(WatchViewer, "update", update_and_close)
    for _ in range(2):
        watch(model, total_timesteps=10**9, speed=math.inf)
        assert 20 < model.num_timesteps < 1000 and not pygame.display.get_active()
    assert model.learn(7).num_timesteps == 7
    pygame.quit()


def test_play_refuses_what_it_cannot_do():
    with pytest.raises(ValueError, match="only discrete actions"):
        play("Pendulum-v1")
    with pytest.raises(ValueError, match="Solution cannot learn"):
        play(CLIFF, solve(CLIFF))


@pytest.mark.usefixtures("interpreted")
def test_a_masked_move_is_not_played_or_taught():
    env = gym.make("rl_envs/Gambler-v0", goal=8)
    model = QLearning("TabularPolicy", env, seed=0)
    run = Playing("You", model, env, 0, True)
    run.move(0)  # a stake of nothing
    assert run.steps == 0 and not model.visit_counts.any() and "not allowed" in run.facts[0][0]
    start = run.observation
    run.move(1)
    assert run.steps == 1 and model.visit_counts[start, 1] == 1


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("kind", [QLearning, Sarsa, TDPrediction])
@pytest.mark.parametrize("source", ["env", "info"])
def test_agents_that_cannot_remember_masks_are_given_them(kind, source, watcher):
    class Rich(FiniteEnv):
        """The gambler, observed as a number in a Box."""

        def observe(self, states):
            return np.asarray(states, np.float32)[..., None]

    def make():
        env = Rich(gym.make("rl_envs/Gambler-v0", goal=8).unwrapped.mdp, observation_space=gym.spaces.Box(0, 8, (1,)))
        return kind("LinearPolicy", env, action_masks=source, seed=0)

    viewer, run = watcher(make(), total_timesteps=20)
    press(viewer, "right right right")
    picture(viewer)
    assert run.steps == 3 and not viewer.dashboard.panels[0].missing
    model = make()
    run = Playing("You", model, model.env, 0, True)
    for _ in range(150):
        run.move(1)
    assert max(run.returns) == 1 and model.value(np.float32([7]), np.arange(5) == 1) > 0
