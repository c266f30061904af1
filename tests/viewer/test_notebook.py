"""The widget in JupyterLab and Jupyter Notebook, in a real browser; and a notebook that is run with nobody watching."""

import base64
import io
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from importlib.metadata import distribution

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from rl_agents import QLearning
from rl_envs.rendering import style

pytestmark = pytest.mark.slow
PATIENCE = 180
CLIFF = "rl_envs/Cliff-v0"
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
SETUP = f"""
import gymnasium as gym
from rl_agents import QLearning, play, solve, watch
env = gym.make({CLIFF!r})
model = QLearning("TabularPolicy", env, learning_rate=0.5, gamma=1.0, seed=0)
"""


def notebook_of(*cells):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata={"kernelspec": kernel})


def wait_until(condition):
    end = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.1)
    return result


def area_of(colour, png):
    """Which pixels are about that colour."""
    return (abs(np.array(Image.open(io.BytesIO(png)).convert("RGB"), int) - colour) < 12).all(axis=2)


def saved_picture(cell):
    (png,) = (output.data["image/png"] for output in cell.outputs if "image/png" in output.get("data", ()))
    return base64.b64decode(png)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder for notebooks, and a Jupyter that has no display and none of the user's settings."""
    folder = tmp_path_factory.mktemp("jupyter")
    with pytest.MonkeyPatch.context() as patch:
        for name in "DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER":
            patch.delenv(name, raising=False)
        for name in "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR":
            patch.setenv(name, str(folder / name))
        prefix = distribution("notebook").locate_file("../../..")  # which may not be that of this Python
        patch.setenv("JUPYTER_PATH", str(prefix / "share/jupyter"))
        patch.setenv("JUPYTER_CONFIG_PATH", str(prefix / "etc/jupyter"))
        patch.setenv("JUPYTERLAB_DIR", str(prefix / "share/jupyter/lab"))
        yield folder


@pytest.fixture(scope="module")
def server(home):
    token = secrets.token_hex()
    options = "--no-browser --allow-root --ip=127.0.0.1 --port=0 --LabApp.extension_manager=readonly"
    offline = "--LabApp.news_url=None --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"
    command = [sys.executable, "-m", "jupyterlab", *options.split(), *offline.split()]
    command += [f"--{app}.expose_app_in_browser=True" for app in ("LabApp", "JupyterNotebookApp")]
    with subprocess.Popen(command, cwd=home, env=os.environ | {"JUPYTER_TOKEN": token}) as process:
        try:
            facts = home / f"JUPYTER_RUNTIME_DIR/jpserver-{process.pid}.json"
            port = json.loads(wait_until(lambda: facts.exists() and facts.read_text()))["port"]
            yield f"http://127.0.0.1:{port}/{{}}?token={token}"
        finally:
            process.terminate()


class OpenNotebook:
    """One notebook, open in the browser."""

    def __init__(self, page, address, path, cells):
        self.page, self.path = page, path
        nbformat.write(notebook_of(*cells), path)
        page.goto(address)
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        page.wait_for_function(f"{kernel}?.status === 'idle'")
        self.viewer = page.locator(".rl-viewer")

    def run(self, index):
        """Run a cell, and return the place of its output."""
        cell = self.page.locator(".jp-Notebook .jp-CodeCell").nth(index)
        before = (prompt := cell.locator(".jp-InputPrompt")).inner_text()
        cell.locator(".cm-content").click()
        self.page.keyboard.press("Control+Enter")
        expect(prompt).not_to_have_text(before)
        expect(prompt).to_have_text(re.compile(r"\d"))
        return cell.locator(".jp-OutputArea")

    def press(self, *keys):
        for key in keys:
            self.viewer.locator(f"button[data-key='{key}']").click()

    def shows(self, words):
        expect(self.viewer).to_contain_text(words)

    def picture(self):
        url = self.viewer.locator("canvas").evaluate("canvas => canvas.toDataURL()")
        return base64.b64decode(url.partition(",")[2])

    def click_above_the_cliff(self, column, rows):
        """The cliff is columns 1 to 10 of the last row. It is found by its colour."""
        ys, xs = np.nonzero(area_of(style.RED, self.picture()))
        side = (xs.max() - xs.min()) / 10
        place = {"x": xs.min() + (column - 0.5) * side, "y": ys.max() - (rows + 0.5) * side}
        self.viewer.locator("canvas").click(position=place)

    def save(self):
        before = self.path.read_text()
        self.viewer.press("Control+s")
        wait_until(lambda: self.path.read_text() != before and self.path.read_text().endswith("}\n"))
        return nbformat.read(self.path, 4)


@pytest.fixture
def opened(server, home, request):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert browser, "driving the widget needs Chromium"
    name = f"{request.node.name}.ipynb"
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser, args=QUIET.split())
        page = chromium.new_page(viewport={"width": 1200, "height": 1400})
        page.set_default_timeout(PATIENCE * 1000)
        yield lambda app, *cells: OpenNotebook(page, server.format(f"{app}/{name}"), home / name, cells)
        page.screenshot(path=home / f"{request.node.name}.png")
        chromium.close()


def test_steering_an_agent_while_other_cells_use_it(opened):
    notebook = opened(
        "doc/tree",
        SETUP + "watch(model, total_timesteps=20_000, paused=True)",
        "print(model.num_timesteps, model.q_table.sum(), model.gamma, model.learning_rate, model.epsilon)",
        "print(model.env.unwrapped.layout[2], env.unwrapped.layout[2], solve(model.env).start_value)",
        "model.epsilon = 0.37\nprint(model.learn(100, reset_num_timesteps=False).num_timesteps)",
        "import time\nbefore = model.num_timesteps\ntime.sleep(1)\nprint(model.num_timesteps - before, 'steps')",
    )
    output = notebook.run(0)
    notebook.shows("α 0.5")
    expect(output.locator("img")).to_be_hidden()
    notebook.press("right", "right")
    for key in "ArrowRight", "n", "Shift+D", "a", "x":  # Jupyter has uses of its own for A, D and X
        notebook.page.keyboard.press(key)
    notebook.shows("ε 0.2")
    assert area_of(style.unpacked(style.COUNTS[0]), notebook.picture()).mean() > 0.1
    expected = QLearning("TabularPolicy", CLIFF, learning_rate=0.5, gamma=1.0, seed=0).learn(3)
    expect(notebook.run(1)).to_contain_text(f"3 {expected.q_table.sum()} 0.999 0.6 0.2")

    notebook.press("w", "v")
    notebook.click_above_the_cliff(column=5, rows=1)
    notebook.shows("Your env is unchanged")
    expect(notebook.run(2)).to_contain_text(".....#...... ............ -15.0")
    expect(notebook.run(3)).to_contain_text("103")
    notebook.viewer.scroll_into_view_if_needed()
    notebook.shows("ε 0.37")

    notebook.press("space")
    expect(notebook.run(4)).to_have_text("0 steps")  # it waits for a cell, and then goes on
    notebook.press(*["up"] * 9)
    notebook.shows("learn 20k more")
    expect(notebook.run(1)).to_contain_text("20000 ")
    picture = saved_picture(notebook.save().cells[0])
    assert area_of(style.WALL, picture).sum() > 1500 and area_of(style.RED, picture).sum() > 15_000
    notebook.press("return")
    wait_until(lambda: "40000 " in notebook.run(1).inner_text())


def test_playing_in_jupyter_notebook(opened):
    notebook = opened(
        "notebooks", SETUP + "returns = play(env, model)", "print(returns, model.num_timesteps, model.epsilon)"
    )
    notebook.run(0)
    notebook.press("up")
    for key in ["x"] + ["ArrowRight"] * 11 + ["ArrowDown"]:
        notebook.page.keyboard.press(key)
    notebook.shows("next episode")
    expect(notebook.run(1)).to_contain_text("[-13.0] 13 0.2")


def test_with_nobody_watching_each_cell_ends_with_a_picture_of_the_result(home):
    notebook = notebook_of(
        SETUP + "watch(model, total_timesteps=20_000)\nprint(model.num_timesteps, model.q_table.sum())",
        "watch(model)",
        "play(env)",
        "import rl_agents.viewer.notebook as n\nn.UNWATCHED_SECONDS = 0.2\nwatch(model, total_timesteps=10**15)",
        "import sys\nsys.modules['anywidget'] = None\nwatch(model)",
    )
    NotebookClient(notebook, timeout=PATIENCE, allow_error_names=["ImportError"]).execute()
    expected = QLearning("TabularPolicy", CLIFF, learning_rate=0.5, gamma=1.0, seed=0).learn(20_000)
    assert notebook.cells[0].outputs[-1].text == f"20000 {expected.q_table.sum()}\n"
    for index, cell in enumerate(notebook.cells[:4]):
        (home / f"unwatched-{index}.png").write_bytes(picture := saved_picture(cell))
        assert area_of(style.RED, picture).sum() > 15_000
    assert "learning stopped" in notebook.cells[3].outputs[0].text
    assert "pip install anywidget" in notebook.cells[4].outputs[0].evalue


def test_policy_iteration_step_by_step_and_its_picture_in_a_reopened_notebook(opened):
    code = "watch(planning.policy_iteration_steps('rl_envs/Grid4x4-v0'), paused=True)"
    notebook = opened("doc/tree", "from rl_agents import planning, watch\n" + code)
    notebook.run(0)
    notebook.shows("back")
    pictures = [notebook.picture()]
    for key in "right", "right", "left", "r":
        notebook.press(key)
        wait_until(lambda: notebook.picture() != pictures[-1])
        pictures.append(notebook.picture())
    assert len(set(pictures)) == 3 and pictures[3:] == [pictures[1], pictures[0]]

    notebook.save()
    notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    notebook.page.reload()
    expect(notebook.page.locator(".jp-OutputArea img")).to_be_visible()
    lost = notebook.page.get_by_text("model not found")
    expect(lost).to_be_attached()
    expect(lost).to_be_hidden()
