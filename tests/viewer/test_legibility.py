"""What is written in a picture can be read, and is true."""

import io
from contextlib import ExitStack
from itertools import combinations

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

from rl_agents import plot_values, solve, value_iteration
from rl_agents.planning import policy_iteration_steps, value_iteration_steps
from rl_agents.viewer import video
from rl_agents.viewer.arguments import runs_for
from rl_agents.viewer.dashboard import Dashboard
from rl_envs.mdp import FiniteMDP
from rl_envs.rendering import Heat, Layers, canvas, scene_of, style
from rl_envs.rendering.tiles import tile_picture


@pytest.fixture
def written(monkeypatch):
    """The words and the place of everything that `canvas.text` writes."""
    found, text = [], canvas.text

    def spy(surface, words, *rest, **options):
        found.append((words, place := text(surface, words, *rest, **options), surface))
        return place

    monkeypatch.setattr(canvas, "text", spy)
    return found


def drawn(scene, layers):
    scene.draw(surface := canvas.blank(scene.size), layers)
    return canvas.pixels(surface)


@pytest.mark.parametrize("side", [50, 64, 90, 150])
@pytest.mark.parametrize("by_action", [True, False])
def test_numbers_stay_in_their_cells_and_nothing_covers_them(side, by_action, monkeypatch):
    env = gym.make("rl_envs/GridWorld-v0", layout=["....", "....", "S..G"]).unwrapped
    env.reset(seed=0)
    env.state, random = 5, np.random.default_rng(side)
    values = -(10 ** random.uniform(-3, 7, (12, 4) if by_action else 12))
    heat, scene = Heat("q", values, style.VALUES, 0, 1), scene_of(env, (4 * side + 8, 3 * side + 8))
    numbers, stamp, number = [], canvas.stamp, canvas.number
    monkeypatch.setattr(canvas, "number", lambda *given: numbers.append([image := number(*given)]) or image)
    monkeypatch.setattr(
        canvas,
        "stamp",
        lambda *given: (numbers and given[1] is numbers[-1][0] and numbers[-1].append(given[2])) or stamp(*given),
    )
    scene.shows_agent = False
    alone = drawn(scene, Layers(heat, np.zeros((12, 4))))
    places = [image.get_bounding_rect(128).move(image.get_rect(center=at).topleft) for image, at in numbers]
    assert len(places) == values.size and not any(a.colliderect(b) for a, b in combinations(places, 2))
    for index, place in enumerate(places):
        assert scene.lattice.cell(*divmod(index * 12 // values.size, 4)).contains(place)
    scene.shows_agent = True
    for policy in [*np.eye(4), np.full(4, 0.25), [0.5, 0, 0.5, 0]]:
        changed = (drawn(scene, Layers(heat, np.tile(policy, (12, 1)))) != alone).any(axis=2)
        assert changed.any() and not any(changed[at.top : at.bottom, at.left : at.right].any() for at in places)


@pytest.mark.parametrize("naturals", [True, False])
def test_blackjacks_cards_are_face_up_at_the_end_and_give_its_result(naturals, monkeypatch):
    def total(cards):
        points = sum(cards) + 10 * (1 in cards and sum(cards) < 12)
        return points if points <= 21 else 0

    env, rows, results = gym.make("rl_envs/Blackjack-v0", naturals=naturals).unwrapped, [], set()
    scene, random = scene_of(env), np.random.default_rng(0)
    monkeypatch.setattr(scene, "_draw_cards", lambda surface, title, cards, level: rows.append(cards))
    for seed in range(300):
        env.reset(seed=seed)
        while not env.result:
            scene.track()
            env.step(int(random.random() < 0.3))
        scene.track()
        scene._draw_game(canvas.blank((1, 1)))
        dealer, player = rows[-2:]
        assert 0 not in dealer + player
        if total(player):
            assert not 0 < total(dealer) < 17 and (len(dealer) == 2 or 0 < total(dealer[:-1]) < 17)
        lead = total(player) - total(dealer) if total(player) else -1
        assert env.result == ("won" if lead > 0 else "lost" if lead < 0 else "drawn")
        results.add(env.result)
    assert len(results) == 3


@pytest.mark.parametrize("edition", [3, 4])
def test_the_exits_of_the_4x3_world_read_one_and_minus_one(edition, written):
    env = gym.make("rl_envs/Grid4x3-v0", edition=edition, render_mode="rgb_array")
    env.reset(seed=0)
    tile_picture.cache_clear()
    env.render()
    assert {words for words, *_ in written} == {"S", "+1", "−1"}
    texts = plot_values(solve(env), env, Figure().subplots()).texts
    assert [text.get_text() for text in texts if text.get_position() in ((3, 0), (3, 1))] == ["+1", "−1"]


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("colouring", ["q", "error"])
def test_no_words_of_a_dashboard_overprint(count, colouring, written):
    env = "rl_envs/Cliff-v0"
    planners = [policy_iteration_steps, value_iteration_steps] * 2
    models = {f"a planner with quite a long name, number {i}": planners[i](env, 0.99) for i in range(count)}
    dashboard = Dashboard(runs_for(models, env, ExitStack(), None, 0, True), colouring, True, True, True)
    dashboard.advance(2)
    for size in (560, 500), (900, 400), (1280, 720):
        written.clear()
        dashboard.draw(surface := canvas.blank(size), 15)
        places = [(words, at.inflate(-2, -6)) for words, at, on in written if on is surface and words not in "●■▲◆"]
        assert len(places) > 4 * count and all(surface.get_rect().contains(at) for _, at in places)
        assert [(a[0], b[0]) for a, b in combinations(places, 2) if a[1].colliderect(b[1])] == []


@pytest.mark.parametrize("fps", [0.3, 3, 7, 24, 30, 40, 45, 50])
def test_a_gif_keeps_time(fps):
    frames = [(np.eye(16, dtype=np.uint8)[[i % 16] * 4, :, None].repeat(3, 2) * 255, 1) for i in range(60)]
    gif = Image.open(io.BytesIO(video.gif(frames, fps, True)))
    durations = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert np.cumsum(durations) == pytest.approx(np.arange(1, 61) * 1000 / fps, abs=5.001)
    assert min(durations) >= 20, "browsers slow a shorter frame down"


def test_one_of_anything_is_singular(written):
    assert value_iteration("rl_envs/Cliff-v0", sweeps=1).reason == "made the 1 sweep asked for"
    assert repr(FiniteMDP.from_outcomes([[[(1.0, 0, 0.0, True)]]], [1.0])) == "FiniteMDP(1 state, 1 action, 1 outcome)"
    env = gym.make("rl_envs/CarRental-v0", max_cars=2, max_move=1, render_mode="rgb_array").unwrapped
    env.reset(seed=0)
    env.state = 5
    env.render()
    assert {"lot 1: 1 car", "lot 2: 2 cars"} <= {words for words, *_ in written}
