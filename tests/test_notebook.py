import pickle
from functools import partial
from html.parser import HTMLParser

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.figure import Figure

import rl_agents
from rl_agents import UCB, QLearning, TDPrediction, replicate, solve
from rl_agents.diagnosis.report import Diagnosis, Finding
from rl_agents.history import History
from rl_envs import GridWorld
from rl_envs.notebook import env_html

CLIFF, ODD = "rl_envs/Cliff-v0", "<script>$x$</script>"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def history_of(returns):
    history, ones = History(), np.ones(len(returns), int)
    history.add({"returns": np.array(returns, float), "lengths": ones, "timesteps": ones.cumsum()})
    return history


def test_an_agent_prints_what_it_is_and_how_far_it_has_come(interpreted):
    model = QLearning("TabularPolicy", CLIFF, gamma=1, seed=0).learn(1)
    assert repr(model) == "QLearning(TabularPolicy on rl_envs/Cliff-v0, gamma=1, 1 step, 0 episodes)"
    assert repr(model.env.unwrapped) == "Cliff(observations Discrete(48), actions Discrete(4))"
    assert "QLearning" in repr(QLearning.__new__(QLearning))


@pytest.mark.parametrize(
    "agent, policy, env, pictures",
    [
        (QLearning, "TabularPolicy", "rl_envs/Grid4x4-v0", 2),
        (QLearning, "TabularPolicy", "FrozenLake-v1", 2),
        (QLearning, "TabularPolicy", "Blackjack-v1", 1),
        (TDPrediction, "TabularPolicy", "rl_envs/RandomWalk-v0", 2),
    ],
)
def test_showing_an_agent_changes_neither_it_nor_its_env(interpreted, agent, policy, env, pictures):
    model = agent(policy, env, seed=0).learn(200)
    before = pickle.dumps((model, model.env.unwrapped))
    page = Page(model._repr_html_())
    assert pickle.dumps((model, model.env.unwrapped)) == before
    assert page.tags.count("img") == pictures and "gamma0.99" in page.text


def test_an_env_shows_its_state_actions_and_limit_and_stays_as_it_was():
    env = gym.make(CLIFF, max_episode_steps=77)
    env.reset(seed=0)
    env.unwrapped.action_names = ODD, "right", "down", "left"
    first, before = env_html(env), pickle.dumps(env.unwrapped)
    assert env_html(env) == first and pickle.dumps(env.unwrapped) == before
    page = Page(first)
    assert "img" in page.tags and "script" not in page.tags and f"0 {ODD}, 1 right" in page.text and "77" in page.text
    env.step(0)
    assert env_html(env) != first


def test_a_huge_env_is_described_and_not_drawn():
    page = Page(GridWorld(["S" + "." * 250_000 + "G"])._repr_html_())
    assert "img" not in page.tags and "Discrete(250002)" in page.text


def test_a_solution_is_drawn_on_its_env_and_a_copy_is_listed():
    solution = solve(CLIFF, 1.0)
    assert "img" in Page(solution._repr_html_()).tags
    page = Page(pickle.loads(pickle.dumps(solution))._repr_html_())
    assert "img" not in page.tags and "-14.00" in page.text and "All 48 states" in page.text


def test_a_diagnosis_keeps_the_users_words_as_text():
    page = Page(Diagnosis(name=ODD, horizon=1, random_return=0, findings=[Finding("kind", ODD, ODD)])._repr_html_())
    assert "script" not in page.tags and page.text.count(ODD) == 3


def test_the_curve_of_a_history_goes_through_the_means_of_equal_groups():
    returns = np.random.default_rng(0).normal(size=1000)
    ax = history_of(returns).plot(ax=Figure().subplots(), label="mine")
    x, y = ax.lines[0].get_data()
    assert np.allclose(y, returns.reshape(100, 10).mean(1)) and np.allclose(x, np.arange(5.5, 1000, 10))
    assert ax.get_ylabel() == "return" and ax.get_legend().get_texts()[0].get_text() == "mine"


@pytest.mark.parametrize(
    "returns, column, cause",
    [([], None, "no episode"), ([1], "regrets", "measure_regret"), ([1], "curve.png", "column")],
)
def test_a_curve_that_cannot_be_drawn_is_refused_with_the_cause(returns, column, cause):
    with pytest.raises(ValueError, match=cause):
        history_of(returns).plot(column)


def test_repeated_runs_show_their_mean_curves(interpreted):
    runs = replicate(partial(QLearning, "TabularPolicy"), "rl_envs/Grid4x4-v0", 2, 3)
    pulls = rl_agents.testbed(partial(UCB, "TabularPolicy"), 1, 20)
    assert repr(runs) == "Runs(2 runs of 3 episodes, 0 diverged)" and repr(pulls).startswith("Pulls(1 run of 20 pulls")
    assert [Page(each._repr_html_()).tags.count("img") for each in (runs, pulls)] == [1, 2]


IMPORTS = "import gymnasium as gym; from rl_agents import QLearning, compare, plot_values; "
MODEL = f"model = QLearning('TabularPolicy', '{CLIFF}', seed=0).learn(5000, progress_bar=True)"


def outputs_in_a_fresh_kernel(*cells):
    import nbclient
    import nbformat

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook).execute()
    return [[output["data"] for output in cell.outputs] for cell in notebook.cells]


@pytest.mark.slow
@pytest.mark.parametrize("first_figure", ["plot_values(model)", "model.history.plot()"])
def test_in_a_fresh_kernel_bars_finish_and_each_figure_appears_once(first_figure):
    comparison = f"results = compare([QLearning], '{CLIFF}', 2000, 3, n_jobs=1, progress_bar=True)"
    shown = "model", f"gym.make('{CLIFF}')", "gym.make('CartPole-v1')"
    figures = "results.plot()", first_figure, "plot_values(model);", "results.plot()"
    [learning], [comparing], *rest = outputs_in_a_fresh_kernel(IMPORTS + MODEL, comparison, *shown, *figures)
    assert "100%" in learning["text/html"] and "5,000 steps" in learning["text/html"]
    assert "100%" in comparing["text/html"] and "3/3" in comparing["text/html"]
    assert ["<img" in data.get("text/html", "") for [data] in rest[:3]] == [True, True, False]
    assert [sum("image/png" in data for data in cell) for cell in rest[3:]] == [1, 1, 1, 1]
