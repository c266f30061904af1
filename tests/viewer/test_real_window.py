"""The real window, on a virtual screen, driven by real key presses."""

import ast
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import gymnasium as gym
import numpy as np
import pytest
from PIL import ImageGrab

from rl_agents import QLearning
from rl_envs.rendering import style

needs_a_screen = pytest.mark.skipif(  # the slow tests never skip, so CI fails without these
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="driving a real window needs Xvfb and xdotool"
)
PATIENCE = 120


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, **options) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def screen(size):
    return running("Xvfb", "-displayfd", "1", "-screen", "0", size + "x24", "-nolisten", "tcp", "-noreset")


@pytest.fixture(scope="module")
def display():
    with screen("1280x720") as number:
        yield ":" + number


@pytest.fixture(scope="module")
def desktop(tmp_path_factory):
    """A larger screen, with a window manager that has its usual settings."""
    with screen("1600x900") as number:
        env = os.environ | {"DISPLAY": ":" + number, "HOME": str(tmp_path_factory.mktemp("home"))}
        with running("openbox", "--sm-disable", "--startup", "echo ready", env=env):
            yield ":" + number


class Program:
    """Python code that opens a window and prints a value once that is closed."""

    def __init__(self, display, code, **variables):
        self.display = display
        self.env = os.environ | {"DISPLAY": display, "SDL_VIDEODRIVER": "x11"} | variables
        self.process = subprocess.Popen([sys.executable, "-c", code], env=self.env, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()

    def xdotool(self, *arguments):
        return subprocess.check_output(["xdotool", *map(str, arguments)], env=self.env, timeout=PATIENCE, text=True)

    def click(self, x, y):
        self.xdotool("mousemove", round(x), round(y), "click", 1)

    def box_of(self, colour):
        """Left, top, right and bottom of all that has `colour`, or zeros."""
        ys, xs = np.nonzero((np.array(ImageGrab.grab(xdisplay=self.display)) == colour).all(axis=2))
        return (xs.min(), ys.min(), xs.max(), ys.max()) if len(xs) else (0, 0, 0, 0)

    def wait_for_width(self, width):
        """Until the viewer has drawn a window that wide. Its controls reach from side to side."""
        self.wait_until(lambda: np.ptp(self.box_of(style.FLOOR)[::2]) + 1 == width)

    def click_close_button(self):
        _, top, right, _ = self.box_of(style.PAPER)
        self.click(right - 9, top - 11)

    def wait_until(self, condition):
        end = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None and time.monotonic() < end
            time.sleep(0.05)

    def press(self, keys):
        self.xdotool("search", "--onlyvisible", "--class", ".+", "windowfocus", "--sync")
        self.xdotool("key", *keys.split())

    def wait_for(self, colour, present=True):
        """Until the screen has, or has not, a cell's worth of `colour`."""
        self.wait_until(
            lambda: ((np.array(ImageGrab.grab(xdisplay=self.display)) == colour).all(axis=2).sum() > 1500) == present
        )

    def result(self):
        output, _ = self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0
        return ast.literal_eval(output)


@needs_a_screen
def test_stepping_and_overlay_keys(display):
    code = """
from rl_agents import QLearning, watch
model = QLearning("TabularPolicy", "rl_envs/Cliff-v0", seed=0)
watch(model, total_timesteps=1000, paused=True)
print((model.num_timesteps, model.q_table.tolist()))
"""
    never_visited = style.unpacked(style.COUNTS[0])
    with Program(display, code) as program:
        program.wait_for(style.RED)
        program.press("Right Right Right Up Down Right Right n")
        program.wait_for(never_visited)
        program.xdotool("search", "--onlyvisible", "--class", ".+", "windowsize", "900", "600")
        program.press("n")
        program.wait_for(never_visited, present=False)
        program.press("Escape")
        steps, table = program.result()
    expected = QLearning("TabularPolicy", "rl_envs/Cliff-v0", seed=0)
    with expected.learning(1000) as session:
        session.advance(5)
    assert steps == 5 and np.array_equal(table, expected.q_table)


@needs_a_screen
def test_playing_the_cliff_and_then_opening_a_window_again(display):
    code = """
import gymnasium as gym
from rl_agents import play
returns = play("rl_envs/Cliff-v0")
env = gym.make("rl_envs/Cliff-v0", render_mode="human")
print((returns, env.reset()[0]))
env.close()
"""
    with Program(display, code) as program:
        program.wait_for(style.RED)
        program.press("Right Up " + "Right " * 11 + "Down Escape")
        assert program.result() == ([-113.0], gym.make("CliffWalking-v1").reset()[0])


@needs_a_screen
def test_a_press_during_a_slow_step_is_one_step_and_a_held_key_repeats(display):
    code = """
import time
from rl_agents import play
from rl_envs.grids import Cliff

class Slow(Cliff):
    actions = []
    def step(self, action):
        self.actions.append(action)
        time.sleep(1.2 * (len(self.actions) == 1))
        if self.actions.count(3) == 3:
            print(self.actions)
            raise SystemExit
        return super().step(action)

play(Slow())
"""
    with Program(display, code) as program:
        program.wait_for(style.RED)
        program.press("--delay 100 Up")
        time.sleep(1)
        program.xdotool("keydown", "Left")
        try:
            assert program.result() == [0, 3, 3, 3]
        finally:
            program.xdotool("keyup", "Left")


@pytest.mark.slow
def test_steering_with_the_mouse_at_any_size_under_a_window_manager(desktop, tmp_path):
    code = """
import gymnasium as gym
from rl_agents import QLearning, watch
env = gym.make("rl_envs/Cliff-v0")
model = QLearning("TabularPolicy", env, seed=0)
watch(model, total_timesteps=1000, paused=True)
print((model.env.unwrapped.layout[1], env.unwrapped.layout[1], model.gamma, model.epsilon, model.num_timesteps))
"""
    with Program(desktop, code) as program:

        def build_wall(column):
            left, _, right, bottom = program.box_of(style.RED)  # the cliff is columns 1 to 10 of the last row
            side, before = (right - left) / 10, program.box_of(style.WALL)
            program.click(left + (column - 0.5) * side, bottom - 2.5 * side)
            program.wait_until(lambda: program.box_of(style.WALL)[2] > max(before[2], left + (column - 0.5) * side))
            ImageGrab.grab(xdisplay=desktop).save(tmp_path / f"wall-{column}.png")

        program.wait_for_width(1280)
        program.xdotool("key", "Right", "Right", "x", "w")
        left, _, _, bottom = program.box_of(style.FLOOR)
        program.click(left + 30, bottom - 45)  # the first button of the second row lowers γ
        build_wall(2)
        program.xdotool("key", "f")
        program.wait_for_width(1600)
        build_wall(4)
        program.xdotool("key", "f")
        program.wait_for_width(1280)
        program.xdotool("getactivewindow", "windowsize", 800, 600)
        program.wait_for_width(800)
        build_wall(7)
        program.click_close_button()
        assert program.result() == ("..#.#..#....", "............", 0.95, 0.2, 2)


@pytest.mark.slow
def test_a_window_that_is_compiling_says_so_and_can_be_closed(desktop, tmp_path):
    code = f"""
import os, time
from rl_agents import QLearning, watch
from rl_envs.compiled import lowering

def held_up(*arguments, compile=lowering.machine_code):
    while not os.path.exists({str(tmp_path / "go")!r}):
        time.sleep(0.05)
    return compile(*arguments)

lowering.machine_code = held_up
model = QLearning("TabularPolicy", "rl_envs/Cliff-v0", seed=0)
watch(model, total_timesteps=1000)
print((model.num_timesteps, model.learn(7).num_timesteps))
"""
    with Program(desktop, code, NUMBA_CACHE_DIR=str(tmp_path)) as program:
        program.wait_for(style.INK)
        ImageGrab.grab(xdisplay=desktop).save(tmp_path / "compiling.png")
        program.click_close_button()
        program.wait_for(style.PAPER, present=False)
        (tmp_path / "go").touch()
        assert program.result() == (0, 7)


@pytest.mark.slow
def test_policy_iteration_goes_forwards_and_back_under_a_window_manager(desktop, tmp_path):
    code = """
from rl_agents import planning, watch
grid = "rl_envs/Grid4x3-v0"
watch([planning.policy_iteration_steps(grid), planning.value_iteration_steps(grid)], paused=True)
print(None)
"""
    with Program(desktop, code) as program:

        def picture():
            return ImageGrab.grab(xdisplay=desktop).tobytes()

        program.wait_for_width(1280)
        program.wait_for(style.GREEN)
        start, darkest = picture(), style.unpacked(style.VALUES[-1])
        program.xdotool("key", "Right", "Right")
        program.wait_for(darkest)
        ImageGrab.grab(xdisplay=desktop).save(tmp_path / "improved.png")
        program.xdotool("key", "Left", "Left")
        program.wait_until(lambda: picture() == start)
        program.xdotool("key", "Escape")
        assert program.result() is None
