"""Naming, drawing and writing figures. Their curves are checked in test_figure_values.py."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import rl_agents as rl
from rl_agents import figures
from rl_agents.cli import main
from rl_agents.figures.blackjack import HANDS, ExploringStarts


def texts(ax):
    return " ".join(text.get_text() for text in ax.texts)


def test_runs_are_refused_where_none_are_averaged():
    with pytest.raises(ValueError, match="figure-3.2 averages no runs"):
        figures.draw("3.2", runs=5)


def test_a_caption_says_what_was_chosen():
    assert "not the book's" in figures.draw("2.1").get_supxlabel()


def test_the_gallery_shows_every_figure():
    docs = Path(__file__).parents[2] / "docs"
    for name in figures.NAMES:
        assert (docs / f"images/figures/{name}.png").exists()
        assert f"(images/figures/{name}.png)" in (docs / "figures.md").read_text(encoding="utf-8")


def test_the_grids_print_the_books_values():
    assert texts(figures.draw("3.2").axes[0]).startswith("3.3 8.8 4.4 5.3 1.5 1.5 3.0 2.3 1.9 0.5")
    assert texts(figures.draw("3.5").axes[0]).startswith("22.0 24.4 22.0 19.4 17.5 19.8")
    rows = [texts(ax).split()[:4] for ax in figures.draw("4.1").axes[3:6]]
    assert [" ".join(row) for row in rows] == ["0.0 −2.4 −2.9 −3.0", "0.0 −6.1 −8.4 −9.0", "0.0 −14.0 −20.0 −22.0"]


def test_exploring_starts_find_the_exact_action_values():
    model = rl.MonteCarlo("TabularPolicy", ExploringStarts(), epsilon=0.0, learning_rate="1/n", gamma=1.0, seed=0)
    model.learn(total_episodes=4_000_000)
    states, exact = np.ravel([*HANDS.values()]), rl.solve(gym.make("rl_envs/Blackjack-v0")).q
    np.testing.assert_allclose(model.q_table[states], exact[states], atol=0.05)  # 10,000 returns or more for each


@pytest.mark.parametrize(
    "typed, name",
    [("6.5", "figure-6.5"), (" Fig. 6.5", "figure-6.5"), ("Example 6.5", "example-6.5"), ("ex6_5", "example-6.5")],
)
def test_names_as_people_type_them(typed, name):
    assert figures.full_name(typed) == name


def test_the_command_lists_the_figures(capsys):
    assert main(["figure"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == len(figures.NAMES) >= 42


def test_the_command_writes_the_same_files_in_parallel(tmp_path):
    for jobs in "1", "2":
        assert main(["figure", "3.2", "2.3", "--runs", "5", "-j", jobs, "--dpi", "50", "-o", str(tmp_path / jobs)]) == 0
    for name in "figure-3.2.png", "figure-2.3.png":
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()
    with Image.open(tmp_path / "1/figure-2.3.png") as image:
        assert image.size == (350, 210)


@pytest.mark.parametrize("words, message", [(["3.2", "6.6"], "example-6.6"), (["3.2", "--format", "doc"], "--format")])
def test_a_mistake_is_named_before_anything_is_written(tmp_path, capsys, words, message):
    assert main(["figure", *words, "--out", str(tmp_path)]) != 0
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
