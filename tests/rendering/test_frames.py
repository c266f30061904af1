import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pygame
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rl_envs.registration import ENVS
from rl_envs.rendering import Heat, Layers, canvas, scene_of, style
from rl_envs.rendering.charts import ticks

IDS = [f"rl_envs/{name}-v0" for name in ENVS]
UNUSUAL = [
    ("GridWorld", {"layout": "SG"}),
    ("GridWorld", {"layout": ["S" + "." * 2000 + "G"]}),
    ("GridWorld", {"layout": ["S", *"." * 900, "G"]}),
    ("WindyGrid", {"king_moves": True, "stay": True, "stochastic_wind": True}),
    ("RandomWalk", {"n_states": 1}),
    ("RiverSwim", {"n_states": 5000}),
    ("RandomMDP", {"n_states": 1, "n_actions": 1}),
    ("RandomMDP", {"n_states": 400, "n_actions": 100}),
    ("Gambler", {"goal": 2}),
    ("Racetrack", {"layout": "S" + "." * 900 + "F", "max_speed": 1}),
    ("AccessControl", {"n_servers": 200, "payments": [1]}),
    ("CarRental", {"max_cars": 1, "max_move": 0}),
    ("Bandit", {"n_arms": 1, "std": 0.0}),
    ("Bandit", {"n_arms": 5000, "drift": 0.1}),
    ("BernoulliBandit", {"means": [0, 1]}),
    ("ContextualBandit", {"n_features": 50}),
]


def play(env, steps):
    """Each step's result, and what was rendered after it."""
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        yield (np.asarray(observation).tolist(), reward, terminated), env.render() if env.render_mode else None
        if terminated or truncated:
            env.reset()


def drawn(scene, layers=None):
    surface = canvas.blank(scene.size)
    scene.draw(surface, layers or Layers())
    return canvas.pixels(surface)


def share(pixels, colour):
    return (pixels == colour).all(axis=-1).mean()


def cell(frame, scene, row, column):
    rect = scene.lattice.cell(row, column)
    return frame[rect.top : rect.bottom, rect.left : rect.right]


@pytest.mark.parametrize("env_id", IDS)
def test_frames_follow_the_env_and_leave_it_alone(env_id):
    results, frames = zip(*play(gym.make(env_id, render_mode="rgb_array"), 20), strict=True)
    assert list(results) == [result for result, _ in play(gym.make(env_id), 20)]
    first = frames[0]
    assert first.dtype == np.uint8 and first.shape[2] == 3 and first.flags.writeable and first.flags.c_contiguous
    assert {frame.shape for frame in frames} == {first.shape}
    assert first.shape[0] % 16 == first.shape[1] % 16 == 0, "video codecs need this"
    assert len({frame.tobytes() for frame in frames}) > 1


@pytest.mark.parametrize(("name", "options"), [(name, {}) for name in ENVS] + UNUSUAL)
def test_every_layer_changes_every_scene_at_any_size(name, options):
    env = gym.make(f"rl_envs/{name}-v0", **options).unwrapped
    list(play(env, 3))
    shape = 1 if "Bandit" in name else env.mdp.n_states, env.n_actions
    random = np.random.default_rng(0)
    q, policy = random.normal(size=shape), random.dirichlet(np.full(shape[1], 0.1), shape[0])
    q[1::5] = policy[1::5] = np.nan
    by_action = Layers(Heat("q", q, style.VALUES, -1, 1), policy, estimates=q[0])
    by_state = Layers(Heat("v", q[:, 0], style.VALUES, -1, 1), policy, q[:, -1], q[0])
    for size in None, (40, 9), (333, 901):
        scene = scene_of(env, size)
        plain, *others = (drawn(scene, layers) for layers in (None, by_action, by_state))
        assert size or all((plain != other).any() for other in others)
        assert np.array_equal(plain, drawn(scene)), "a layer must leave nothing behind"


def test_the_cliff_has_gymnasiums_size_and_its_tiles_in_place():
    env = gym.make("rl_envs/Cliff-v0").unwrapped
    env.reset(seed=0)
    scene = scene_of(env)
    for action in 0, 1, 1:
        scene.track()
        env.step(action)
    frame = drawn(scene)
    assert frame.shape == (256, 768, 3)
    assert share(cell(frame, scene, 3, 5), style.RED) > 0.5
    assert share(cell(frame, scene, 3, 11), style.GREEN) > 0.5
    assert share(cell(frame, scene, 2, 2), style.ORANGE) > 0.15
    assert share(cell(frame, scene, 0, 0), style.FLOOR) > 0.95
    assert list(scene.trail) == [36, 24, 25, 26]
    env.reset()
    assert share(cell(drawn(scene), scene, 2, 1), style.FLOOR) > 0.95, "the trail ends with the episode"


def test_each_action_colours_its_own_side_of_its_own_cell():
    env = gym.make("rl_envs/FourRooms-v0").unwrapped
    env.reset(seed=0)
    scene = scene_of(env)
    for action, (down, right) in enumerate([(-1, 0), (0, 1), (1, 0), (0, -1)]):
        q = np.zeros((169, 4))
        q[2 * 13 + 9, action] = 1
        dark = (drawn(scene, Layers(Heat("q", q, style.VALUES, 0, 1))) == style.unpacked(style.VALUES[-1])).all(axis=2)
        rows, columns = np.nonzero(dark)
        offset = (np.array([columns.mean(), rows.mean()]) - scene.lattice.centre(2, 9)) / scene.lattice.side
        assert offset == pytest.approx([right / 3, down / 3], abs=0.06)


def test_arrows_point_the_way_that_the_action_moves():
    env = gym.make("rl_envs/Grid4x4-v0").unwrapped
    env.reset(seed=0)
    env.state = 1
    scene = scene_of(env)
    for action, move in enumerate(env.moves):
        policy = np.tile(np.eye(4)[action], (16, 1))
        ink = np.argwhere((cell(drawn(scene, Layers(policy=policy)), scene, 2, 2) == style.INK).all(axis=2))
        along = ink @ move
        assert np.ptp(along) > np.ptp(ink @ move[::-1])
        assert along.mean() > (along.min() + along.max()) / 2 + 1, "the head is the heavy end"


def test_walls_that_change_are_redrawn():
    env = gym.make("rl_envs/DynaMaze-v0", maze="blocking", change_at=2).unwrapped
    env.reset(seed=0)
    scene = scene_of(env)
    assert share(cell(drawn(scene), scene, 3, 0), style.WALL) > 0.9
    env.step(2), env.step(2)
    assert share(cell(drawn(scene), scene, 3, 0), style.WALL) == 0


def test_a_grid_with_more_cells_than_pixels_fits_and_shows_the_agent_and_goal():
    layout = ["S" + "." * 699, *["." * 700] * 698, "." * 699 + "G"]
    env = gym.make("rl_envs/GridWorld-v0", layout=layout, render_mode="rgb_array")
    env.reset(seed=0)
    frame = env.render()
    assert max(frame.shape) <= 768
    assert share(frame[:12, :12], style.ORANGE) > 0.1 and share(frame[-12:, -12:], style.GREEN) > 0.1


def test_the_cards_add_up_to_the_hand():
    from rl_envs.problems.blackjack import HANDS
    from rl_envs.rendering.blackjack import cards_of

    for hand in HANDS:
        cards = cards_of(hand)
        assert min(cards) >= 1 and max(cards) <= 10 and (1 in cards) == hand.usable_ace
        assert sum(cards) + 10 * hand.usable_ace == hand.total
        assert hand.natural == (hand.total == 21 and len(cards) == 2)


@pytest.mark.parametrize("scale", [style.VALUES, style.COUNTS, style.TRACES])
def test_scales_can_be_read_by_lightness_alone(scale):
    lightness = np.array([style.unpacked(colour) for colour in scale[::8]]) @ [0.2126, 0.7152, 0.0722]
    assert (np.diff(lightness) < 0).all()


@pytest.mark.parametrize(
    ("value", "words"),
    [(-13, "−13"), (-12.34, "−12.3"), (0.5, "0.5"), (-1e-9, "0"), (999.7, "1k"), (12345, "12.3k"), (2.5e6, "2.5M")],
)
def test_figures(value, words):
    assert canvas.figure(value) == words


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6), st.integers(3, 12))
def test_ticks_are_few_and_in_range(low, span, most):
    marks = ticks(low, low + span, most)
    assert 1 <= len(marks) <= most + 1
    assert low - span * 1e-6 <= marks[0] and marks[-1] <= low + span * (1 + 1e-6)


def test_an_env_that_has_rendered_can_be_copied():
    env = gym.make("rl_envs/Cliff-v0", render_mode="rgb_array")
    env.reset(seed=0)
    frame = env.render()
    for twin in copy.deepcopy(env), pickle.loads(pickle.dumps(env)):
        assert np.array_equal(twin.render(), frame)


def test_stepping_imports_no_pygame_and_rendering_prints_nothing():
    code = """
import sys, gymnasium as gym, rl_envs
env = gym.make("rl_envs/Cliff-v0", render_mode="rgb_array")
env.reset(); env.step(0)
assert "pygame" not in sys.modules
env.render()
assert not {"matplotlib", "rl_agents"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_gymnasiums_and_sb3s_video_recorders(tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

    def make():
        return gym.make("rl_envs/Cliff-v0", render_mode="rgb_array", max_episode_steps=5)

    env = gym.wrappers.RecordVideo(make(), str(tmp_path / "gym"), lambda episode: episode == 0)
    list(play(env, 5))
    env.close()
    envs = vec_env.VecVideoRecorder(vec_env.DummyVecEnv([make]), str(tmp_path / "sb3"), lambda step: step == 0, 5)
    envs.reset()
    for _ in range(6):
        envs.step(np.array([0]))
    envs.close()
    for folder in "gym", "sb3":
        (path,) = (tmp_path / folder).glob("*.mp4")
        meta, *frames = ffmpeg.read_frames(str(path))
        assert meta["size"] == (768, 256) and len(frames) >= 5


def test_a_line_has_its_width():
    surface = pygame.Surface((20, 20))
    canvas.line(surface, (2, 10), (18, 10), (255, 255, 255), 5)
    assert [surface.get_at((10, y)).r for y in range(7, 14)] == [0, 255, 255, 255, 255, 255, 0]
