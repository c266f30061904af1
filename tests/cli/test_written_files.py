"""What the commands, plots and recordings write: whole, under `~`, and never over a file of another kind."""

import os
import signal
from pathlib import Path

import pytest

from rl_agents import QLearning, figures, load, record
from rl_agents.cli import main
from rl_agents.plots.style import saved

CLIFF = "rl_envs/Cliff-v0"
RECORD = "record cliff -a optimal --max-steps 2 --width 320 --out"
WRITERS = {
    "train cliff --steps 10 --out ~/new/a.zip": "a.zip",
    "train cliff --agent sb3:a2c --steps 5 --out ~/new/a.zip": "a.zip",
    f"{RECORD} ~/new/a.gif": "a.gif",
    f"{RECORD} ~/new/a.mp4": "a.mp4",
    **{f"figure 3.2 -j 1 --format {kind} --out ~/new": f"figure-3.2.{kind}" for kind in ("png", "svg", "pdf")},
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("RL_CLASSICS_TRACEBACK", raising=False)
    return tmp_path


@pytest.mark.parametrize(("command", "name"), WRITERS.items())
def test_a_command_replaces_only_its_own_kind_of_file(command, name, home, capsys, monkeypatch):
    for word, module in ("sb3", "stable_baselines3"), ("mp4", "imageio_ffmpeg"):
        if word in command:
            pytest.importorskip(module)
    assert [main(command.split()) for _ in range(2)] == [0, 0]
    assert os.listdir(home / "new") == [name] and not os.listdir()
    (home / "new" / name).write_text("my notes")
    monkeypatch.setattr(QLearning, "learn", lambda *_, **__: pytest.fail("it was not refused first"))
    monkeypatch.setattr(figures, "draw", lambda *_: pytest.fail("it was not refused first"))
    assert main(command.split()) == 1 and "holds text" in capsys.readouterr().err
    assert (home / "new" / name).read_text() == "my notes"


def test_saved_agents_are_found_under_home():
    QLearning("TabularPolicy", CLIFF).save(Path("~/a.zip").expanduser())
    for command in "eval ~/a cliff", "train cliff --resume ~/a.zip --steps 5", "record ~/a.zip --max-steps 1 -o a.gif":
        assert main(command.split()) == 0


def test_training_is_not_lost_if_another_file_appears_meanwhile(monkeypatch):
    monkeypatch.setattr(QLearning, "learn", lambda *_, **__: Path("a.zip").write_text("my notes"))
    assert main(["train", "cliff", "--out", "a.zip"]) == 0
    assert Path("a.zip").read_text() == "my notes" and isinstance(load("a-2.zip"), QLearning)


@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.pdf", "a.gif"])
def test_a_full_disk_leaves_the_earlier_picture_whole(name):
    resource = pytest.importorskip("resource")

    def write():
        return record(None, CLIFF, name, max_steps=1) if name == "a.gif" else saved(figures.draw("3.2"), name)

    write()
    earlier, limits = Path(name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError):
            write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert Path(name).read_bytes() == earlier and os.listdir() == [name]
