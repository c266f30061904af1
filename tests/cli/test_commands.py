import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from rl_agents import AGENTS, LinearSchedule, QLearning, load
from rl_agents.cli import main
from rl_agents.cli.lookup import agent_factory, full_env_id, label_of
from rl_agents.cli.options import count
from rl_agents.cli.settings import parse_grid, parse_settings, parse_value

SMALL = "--steps", "2k", "--seeds", "2", "--jobs", "1"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delenv("RL_CLASSICS_TRACEBACK", raising=False)

    def run(*words, status=0):
        code, printed = main(words), capsys.readouterr()
        assert code == status, printed.err
        return printed.err if status else json.loads(printed.out) if "--json" in words else printed.out

    return run


def test_the_main_job_needs_no_display_and_no_torch(tmp_path):
    code = "import sys; from rl_agents.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and "SDL" not in name}
    command = [sys.executable, "-c", code, "compare", "rl_envs/Cliff-v0", "--out", tmp_path, "--seeds", "2"]
    lines = subprocess.check_output(command, env=environment, encoding="utf-8").splitlines()
    table = dict(line.split()[:2] for line in lines[lines.index("") + 4 :][:7])
    assert list(table) == [
        "monte-carlo",
        "sarsa",
        "q-learning",
        "sarsa-lambda",
        "reinforce",
        "actor-critic",
        "(optimal)",
    ]
    assert table["q-learning"] == table["(optimal)"] == "-13.00" and "2,000,000 steps" in lines[0]
    with Image.open(tmp_path / "curves.png") as curves, Image.open(tmp_path / "episode.gif") as episode:
        assert curves.width > 1000 and episode.n_frames > 14  # the others take longer paths than Q-learning
    assert "data:image/gif" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_files_are_written_though_nobody_reads_the_table(run, monkeypatch):
    def closed(_):
        raise BrokenPipeError

    monkeypatch.setattr(sys.stdout, "write", closed)
    run("compare", "grid4x4", "-a", "q-learning", *SMALL, "--out", "out")
    assert Path("out/report.html").is_file()


def test_the_out_folder_never_loses_a_file(run):
    def contents(folder):
        return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file() and path.suffix}

    command = "compare", "grid4x4", "-a", "q-learning", *SMALL, "--out", "out"
    Path("out").mkdir()
    Path("out/report.html").write_text("mine")
    Path("out/notes.txt").write_text("notes")
    assert run(*command) == run(*command)
    assert os.listdir("out/earlier") == ["1"] and contents("out/earlier/1") == {"report.html": b"mine"}
    first = {name: data for name, data in contents("out").items() if name not in ("notes.txt", ".written.json")}
    run("sweep", "grid4x4", "--grid", "gamma=0.5,0.9", *SMALL, "--out", "out")
    assert contents("out/earlier/2") == first and not Path("out/curves.png").exists()
    Path("out/summary.csv").write_text("edited")
    run("sweep", "grid4x4", "--grid", "gamma=0.5,0.9", *SMALL, "--out", "out")
    assert contents("out/earlier/3") == {"summary.csv": b"edited"} and Path("out/notes.txt").read_text() == "notes"


def test_compare_gives_settings_to_the_agents_that_have_them(run):
    agents = "=1+1=q-learning(epsilon=0.3)", "Sarsa_Lambda"
    settings = "-s", "lam=0.5", "-s", "epsilon=0.2", "-e", "slip=0.2"
    found = run("compare", "cliff", "windy-grid", "--agents", *agents, *settings, *SMALL, "--json")
    q, sarsa = found["results"][:2]
    assert (q["agent"], q["settings"]["epsilon"], sarsa["settings"]["lam"]) == ("=1+1", 0.3, 0.5)
    assert found["envs"]["rl_envs/WindyGrid-v0"]["slip"] == 0.2 and len(found["interquartile_means"]) == 2


def test_a_users_own_agent_from_a_file_or_a_module(run):
    Path("folder").mkdir()
    source = "from rl_agents import QLearning\nclass Mine(QLearning):\n    gamma: float = 0.5\n"
    for path in "folder/own_file.py", "own_module.py":
        Path(path).write_text(source)
    agents = "folder/own_file.py:Mine", "own_module:Mine", "q-learning(gamma=0.5)"
    rows = run("compare", "cliff", "-a", *agents, *SMALL[:4], "--jobs", "2", "--json")["results"]
    assert rows[0]["online"] == rows[1]["online"] == rows[2]["online"] and rows[0]["crashed"] == 0


def test_a_testbed_has_a_new_task_for_each_run(run):
    rows = run("compare", "bandit", "-a", "q-learning", "--new-tasks", *SMALL, "--json")["results"]
    assert len(set(rows[0]["final_returns"])) == 2


def test_sweep(run):
    found = run("sweep", "cliff", "-g", "epsilon=0.01,0.9", "--metric", "online", *SMALL, "--json")
    assert (found["best"], found["at_edge"], found["fresh_seeds"]) == ({"epsilon": 0.01}, {"epsilon": "lowest"}, [2, 3])


def test_train_resume_and_eval(run):
    first, second = (run("train", "cliff", "--steps", "100k", "-s", "epsilon=0.2", "--json") for _ in range(2))
    assert (first["return"], first["optimal"]) == (-13, -13) and first["path"] != second["path"]
    alone = QLearning("TabularPolicy", "rl_envs/Cliff-v0", epsilon=0.2, seed=0).learn(100_000)
    assert (load(first["path"]).q_table == alone.q_table).all()
    assert run("train", "cliff", "--resume", first["path"], "--steps", "5k", "-o", "more", "--json")["steps"] == 105_000
    assert "-13.00" in run("eval", "more", "cliff")
    assert run("eval", "more.zip", "cliff", "--stochastic", "--json")["return"] < -30
    assert "spaces do not match" in run("eval", "more.zip", "taxi", status=1)


def test_an_interrupted_train_is_saved_beside_the_earlier_file(run, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    QLearning("TabularPolicy", "Taxi-v4").save("model.zip")
    earlier = Path("model.zip").read_bytes()
    monkeypatch.setattr(QLearning, "learn", interrupted)
    run("train", "cliff", "-o", "model.zip", status=130)
    assert Path("model.zip").read_bytes() == earlier and isinstance(load("model-2.zip"), QLearning)


def test_solve(run):
    for method in "auto", "value-iteration", "policy-iteration":
        found = run("solve", "Taxi-v4", "--gamma", "0.99", "--method", method, "--json")
        assert found["start_value"] == pytest.approx(6.327464, abs=1e-5) and len(found["policy"]) == 500
    assert run("solve", "cliff", "--horizon", "1k", "--json")["horizon"] == 1000
    assert "pick up" in run("solve", "taxi")
    assert "gain from the start: 2 " in run("solve", "grid5x5", "--average-reward")
    Path("maze.txt").write_text("S.#\n..G\n")
    assert "from the start: -3 " in run("solve", "gridworld", "-e", "layout=@maze.txt")
    assert "write layout=@maze.txt" in run("solve", "gridworld", "-e", "layout=maze.txt", status=1)
    assert len(run("solve", "riverswim", "-e", "n_states=1e1", "--gamma", "0.9", "--json")["v"]) == 10


@pytest.mark.parametrize("what", ["envs", "agents", "sarsa"])
def test_a_list_fits_the_terminal_and_loses_no_word(run, monkeypatch, what):
    def words(text):
        return [word for word in text.split() if word.strip("-")]

    monkeypatch.setenv("COLUMNS", "1000")
    wide = run("list", what)
    monkeypatch.setenv("COLUMNS", "80")
    narrow = run("list", what)
    assert max(map(len, narrow.splitlines())) <= 80 and words(narrow) == words(wide)


def test_list(run):
    found = run("list", "--json")
    assert list(found["agents"]) == list(AGENTS) and "Cliff walking" in found["envs"]["rl_envs/Cliff-v0"]
    assert run("list", "sarsa", "--json")["n_steps"]["default"] == 1
    assert list(run("list", "cliff", "--json")) == list(run("list", "gridworld", "--json"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compare clif", "did you mean rl_envs/Cliff-v0"),
        ("compare cliff -a q-lerning", "did you mean q-learning"),
        ("compare cliff -a sb3:trpo", "Stable-Baselines3 has"),
        ("compare cliff -a absent.py:Mine", "no file"),
        ("compare cliff -a sarsa sarsa", "two agents"),
        ("compare cliff -a sarsa(0.1)", "cannot read"),
        ("compare cliff -s gama=0.9", "did you mean 'gamma'"),
        ("compare cliff -s gamma", "NAME=VALUE"),
        ("compare cliff -s seed=1", "each run is given its own"),
        ("compare cliff -e slip=2", "slip"),
        ("compare cliff -a q-learning --scheduler 127.0.0.1:x", "an address like"),
        ("compare cliff --new-tasks", "task_seed"),
        ("train cliff -s gamma=open('x','w')", "cannot call open"),
        ("compare cliff --agent sarsa,q-learning", "not commas"),
        ("solve cliff -e slipp=0.1", "has no setting 'slipp'; see `rl-classics list cliff`"),
        ("eval absent.zip cliff", "absent.zip: No such file"),
        ("solve CartPole-v1", "no model"),
        ("solve grid5x5", "--horizon 100"),
        ("list sarza", "did you mean sarsa"),
        ("figure 3.2 --runs 5", "none of those figures averages"),
        ("figure all 9.9", "there is no figure"),
        ("record cliff -a optimal --policy MlpPolicy -o a.gif", "not a planner"),
        ("record cliff -a optimal --frames 3 -o a.gif", "--steps"),
        ("record cliff -a value-iteration --stochastic -o a.gif", "play no episode"),
        ("record taxi --overlays q --dims 9 -o a.gif", "no dimension 9"),
        ("play cliff --overlays q", "need one"),
        ("train cliff -s seed=1", "seed"),
    ],
)
def test_an_error_is_one_line(run, command, message):
    [line] = run(*command.split(), status=1).splitlines()
    assert line.startswith("error: ") and message in line


@pytest.mark.parametrize("command", ["compare", "nothing", "compare cliff --steps 1.5", "compare cliff --step 5"])
def test_a_usage_error_is_one_line(run, command):
    assert len(run(*command.split(), status=2).splitlines()) == 1


def test_values_as_they_are_typed():
    typed = ["0.5", "1e-3", "TRUE", "none", "1/n", "true-online", "[64, 64]", "S.#G", "'7'", "LinearSchedule(1, end=0)"]
    meant = [0.5, 0.001, True, None, "1/n", "true-online", [64, 64], "S.#G", "7", LinearSchedule(1, 0)]
    assert list(map(parse_value, typed)) == meant
    assert parse_settings([" Learning-Rate = 1", "a.b=2", "a.c=3"]) == {"learning_rate": 1, "a": {"b": 2, "c": 3}}
    assert parse_grid(["a=1/n,0.1", "b=[1,2]", "c=[8],[8,8]"]) == {"a": ["1/n", 0.1], "b": [1, 2], "c": [[8], [8, 8]]}
    assert {count(text) for text in ("1100000", "1_100_000", "1,100,000", "1.1e6", "1100k", "1.1M")} == {1_100_000}
    assert [full_env_id(name) for name in ("blackjack", "Blackjack-v1", "taxi")] == [
        "rl_envs/Blackjack-v0",
        "Blackjack-v1",
        "Taxi-v4",
    ]
    assert label_of("<b>x</b>=sarsa(gamma=0.9)") == "<b>x</b>" and label_of("sarsa(gamma=0.9)") == "sarsa(gamma=0.9)"
    assert agent_factory("sarsa(gamma=0.9)", {"gamma": 0.5, "n_steps": 2}).settings == {"gamma": 0.9, "n_steps": 2}


def test_a_saved_agent_is_scored_on_the_env_that_it_learned(run):
    Path("maze.txt").write_text("S.#\n..G\n")
    settings = "-e", "layout=@maze.txt", "-e", "slip=0.2", "-e", "max_episode_steps=30"
    trained = run("train", "gridworld", *settings, "--steps", "20k", "--out", "maze.zip", "--json")
    Path("maze.txt").unlink()
    scored = run("eval", "maze.zip", "gridworld", "--json")
    assert (scored["return"], scored["horizon"]) == (trained["return"], 30)
    assert run("eval", "maze.zip", "gridworld", "-e", "slip=0", "--json")["return"] == -3


def test_episodes_horizon_and_seed_take_effect(run):
    run("train", "cliff", "--steps", "100k", "-o", "a.zip")
    played = run("eval", "a.zip", "cliff", "--episodes", "3", "--json")
    assert (played["exact"], played["episodes"], played["return"]) == (False, 3, -13)
    assert "max_episode_steps=9999" in run("eval", "a.zip", "cliff", "--horizon", "9999", status=1)
    resume = "train", "cliff", "--resume", "a.zip", "--steps", "2k", "--json"
    tables = [load(run(*resume, *seed)["path"]).q_table for seed in ((), ("--seed", "1"), ("--seed", "1"))]
    assert (tables[1] == tables[2]).all() and (tables[0] != tables[1]).any()


def test_eval_passes_masks(run):
    found = run("train", "taxi", "-s", "action_masks=info", "--steps", "10", "--json")
    # Taxi pays -1 for every legal action but the last, and -10 for a pick-up or drop-off that its mask forbids.
    assert -200.001 < run("eval", found["path"], "taxi", "--stochastic", "--json")["return"] < -100
