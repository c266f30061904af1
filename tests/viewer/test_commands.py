import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import rl_agents
from rl_agents import QLearning, Sarsa
from rl_agents.cli import main

SMALL = "--width 480 --max-steps 2 --out out.gif"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def watched(monkeypatch):
    """The arguments that the command gives to `watch`."""
    given = {}
    monkeypatch.setitem(vars(rl_agents), "watch", lambda **arguments: given.update(arguments))
    return given


@pytest.mark.parametrize(
    ("words", "frames"),
    [
        ("cliff --agents sarsa q-learning optimal --steps 2k --frames 3", 6),
        ("bandit --frames 3", 6),
        ("grid4x4 --agent value-iteration --overlays q,policy", 3),
        ("grid4x4 --agent policy-evaluation", 3),
        ("Taxi-v4 --agent value-iteration --dims column,row --at passenger=R --at destination=3", 3),
        ("grid4x3 --agent policy-iteration --set gamma=0.9 --overlays none", 3),
    ],
)
def test_record(words, frames, capsys):
    assert main(f"record {words} {SMALL}".split()) == 0
    with Image.open("out.gif") as image:
        assert (image.n_frames, image.width) == (frames, 480)
    assert capsys.readouterr().out == "wrote out.gif\n"


def test_watch_makes_the_agents_that_are_named(watched):
    words = "watch cliff -a sarsa sarsa slow=q-learning(epsilon=0.5) -e slip=0.1 --steps 2M --speed inf"
    assert main(words.split()) == 0
    assert {name: type(model) for name, model in watched["model"].items()} == {
        "sarsa 1": Sarsa,
        "sarsa 2": Sarsa,
        "slow": QLearning,
    }
    assert (watched["total_timesteps"], watched["speed"], watched["env"].unwrapped.slip) == (2_000_000, np.inf, 0.1)


@pytest.mark.parametrize("words", ["mine.zip", "cliff --model mine"])
def test_a_saved_agent_acts_in_its_env(words, watched, capsys):
    saved = QLearning("TabularPolicy", gym.make("rl_envs/Cliff-v0", slip=0.1), seed=0).learn(500)
    saved.save("mine")
    assert main(["watch", *words.split()]) == 0
    assert np.array_equal(watched["model"]["mine"].q_table, saved.q_table)
    assert watched["env"].spec.id == "rl_envs/Cliff-v0" and watched["total_timesteps"] is None
    assert watched["env"].unwrapped.slip == 0.1 and "Using the saved slip" in capsys.readouterr().err
    assert main(f"record {words} {SMALL}".split()) == 0


def test_a_saved_file_cannot_name_a_module_to_import(monkeypatch, capsys):
    model = QLearning("TabularPolicy", "rl_envs/Cliff-v0")
    with monkeypatch.context() as patch:
        patch.setattr(QLearning, "env_id", "some_module:rl_envs/Cliff-v0")
        model.save("mine")
    monkeypatch.setattr(gym, "make", lambda *_, **__: pytest.fail("the id was used"))
    assert main(f"record mine.zip {SMALL}".split()) == 1
    assert "names no env that is registered" in capsys.readouterr().err
    with pytest.raises(ValueError, match="no env of its own"):
        rl_agents.record(rl_agents.load("mine"))


@pytest.mark.parametrize("command", ["watch", "play"])
def test_with_no_display_the_error_is_one_line(command, monkeypatch, capfd):
    for name in "SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("sys.platform", "linux")
    assert main([command, "cliff"]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith("error: there is no display") and "without one" in line


def test_gymnasiums_own_frames_are_recorded_quietly_with_no_display():
    hidden = "DISPLAY", "SDL", "XDG_RUNTIME"
    environment = {name: value for name, value in os.environ.items() if not any(word in name for word in hidden)}
    command = [sys.executable, "-m", "rl_agents", *f"record Taxi-v4 --steps 10 {SMALL}".split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("wrote out.gif\n", "")


def test_what_is_taught_in_play_is_not_lost(monkeypatch, capsys):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setitem(vars(rl_agents), "play", interrupted)
    Sarsa("TabularPolicy", "rl_envs/Cliff-v0").save("taught.zip")
    play = ["play", "cliff", "--agent", "q-learning", "--out"]
    assert main([*play, "taught.zip/inside.zip"]) == 1  # refused before the first move
    assert main([*play, "taught.zip"]) == 130
    assert isinstance(rl_agents.load("taught.zip"), Sarsa) and isinstance(rl_agents.load("taught-2.zip"), QLearning)
