"""What the summary says about runs whose scores are given."""

import io
import math
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from rl_agents import compare
from rl_agents.experiments.evaluation import Baselines
from rl_agents.experiments.outcomes import Outcome
from rl_agents.experiments.results import Results
from rl_agents.experiments.runs import Run
from rl_agents.experiments.tasks import Task
from rl_agents.viewer.runs import Acting
from rl_agents.viewer.tiling import tiled_gif
from rl_agents.wording import listed

NOISE = np.array([-2.0, 1, 0, -1, 2, 0])


def outcome(agent, final, online=-30.0, early=-500.0, n=6, env="Env", random=-5000.0, status="finished", **settings):
    task = Task(
        env, SimpleNamespace(varies=False), {"time_limit": 9}, (10, 90), 9, 20, Baselines(-13, random), math.nan
    )
    made = Outcome(agent, SimpleNamespace(task=task, settings=settings))
    for seed, (last, earned) in enumerate(zip(np.resize(final, n), np.resize(online, n), strict=True)):
        curves = [early, last], [earned] * 2, [1.0, 2.0]
        made.runs.append(Run(seed, status, "", 90, *curves, earned, earned, 0.0, -13.0, random))
    return made


def conclusion(*outcomes):
    return Results(list(outcomes)).summary().partition("\n\n")[0]


def test_the_summary_opens_with_the_best_policy_and_who_earns_more_while_learning():
    summary = Results([outcome("sarsa", -17, -21 + NOISE), outcome("q", -13, -50 - NOISE)]).summary()
    title, final, online, solved = summary.partition("\n\n")[0].splitlines()
    assert title == "On Env, after 90 steps (6 runs of each agent):"
    assert "q ends with the best policy: -13.00 an episode. That is optimal. sarsa comes next, with -17.00" in final
    assert "sarsa (-21.00) earns more than q (-50.00)" in online
    assert "-13.65 or more" in solved and "6 of 6 for q; none for the rest" in solved
    assert summary.rpartition("\n\n")[2].startswith("Notes")


@pytest.mark.parametrize(
    "outcomes, said, unsaid",
    [
        ([outcome("a", -13), outcome("b", -13)], "a and b tie", "best"),
        ([outcome("a", -13), outcome("b", -13), outcome("c", -20)], "a and b end with the best", "luck"),
        ([outcome("a", -20 + NOISE), outcome("b", -20.1 - NOISE)], "a (-20.00) over b (-20.10) could be luck", "next"),
        ([outcome("a", -13, -20 + NOISE), outcome("b", -17, -19.9 - NOISE)], "none clearly earns the most", "though"),
        ([outcome("a", -13, n=4), outcome("b", -17, n=4)], "Any lead here could be luck", "first"),
        ([outcome("a", -13, -15), outcome("b", -13, -50), outcome("c", -17, -21)], "a earns the most", "luck"),
        ([outcome("a", -20, n=1)], "The optimum is -13.00", "luck"),
        ([outcome("a", -6000)], "no better than random", "optimum"),
        ([outcome("a", -13, math.nan)], "That is optimal", "While learning"),
        ([outcome("a", -13), outcome("b", -13, early=-13)], "b gets there first, typically within 10 steps", "luck"),
        ([outcome("a", -13, random=-13)], "nothing to improve", "solved"),
        ([outcome("a", -13, target_policy=None)], "a estimates the values of a fixed policy", "optimal"),
        ([outcome("a", -5000, status="crashed")], "6 runs of a diverged or crashed", "policy"),
    ],
)
def test_the_conclusion_claims_no_more_than_the_runs_show(outcomes, said, unsaid):
    assert said in (text := conclusion(*outcomes)) and unsaid not in text


def test_a_clear_winner_is_rarely_named_among_equal_agents():
    scores = np.random.default_rng(0).normal(-100, 10, (100, 3, 6))
    texts = [conclusion(*map(outcome, "abc", each)) for each in scores]
    assert sum("No agent clearly" in text for text in texts) >= 92


@pytest.mark.parametrize(
    "second, said", [(-900, "a scores the highest: 0.983"), (-101, "No agent is clearly the best")]
)
def test_several_envs_open_with_a_conclusion_across_them(second, said):
    outcomes = [outcome(a, mean + 9 * NOISE, env=env) for env in "XY" for a, mean in (("a", -100), ("b", second))]
    assert conclusion(*outcomes).startswith(f"Across the 2 envs:\n- {said}")


def test_long_lists_are_cut_short():
    assert [listed("abc"[:n]) for n in (1, 2, 3)] == ["a", "a and b", "a, b and c"]
    assert listed(["x" * 200, "b", "c"]) == "x" * 200 + " and 2 others"


def test_the_plot_names_each_agent_beside_its_final_score():
    final = Results([outcome("a", -500), outcome("b", -15 + NOISE)]).plot().axes[2]
    assert [label.get_text() for label in final.get_yticklabels()] == ["b", "a"]
    assert [text.get_text() for text in final.texts] == ["−15.00", "−500.0"]


class Still:
    def __init__(self, env, seed):
        pass

    def learn(self, total_timesteps):
        pass

    def predict(self, observation, deterministic=False):
        return 0, None


@pytest.mark.parametrize(
    "env, settings, threshold",
    [
        ("Cliff", {}, -13 * 1.05),
        ("Cliff", {"step_reward": -0.01}, -0.13 * 1.05),
        ("GridWorld", {"layout": "S..G", "step_reward": -1, "goal_reward": 2}, 0 - 0.05),
        ("MaximizationBias", {}, 0 - 0.05 * 0.05),  # random loses only 0.05
    ],
)
def test_the_default_threshold_is_close_to_the_optimum_however_bad_random_is(env, settings, threshold):
    row = compare([Still], gym.make(f"rl_envs/{env}-v0", **settings), 1, 1, n_jobs=1).statistics()[0]
    assert row["threshold"] == pytest.approx(threshold)


@pytest.mark.parametrize("count", [1, 5])
def test_the_animation_has_a_tile_for_each_agent_and_lasts_until_the_last_has_ended(count):
    def film(actions):
        envs = [gym.make("rl_envs/GridWorld-v0", layout="S.G\n...\n...", max_episode_steps=4) for _ in actions]
        runs = [Acting("a", lambda _, a=a: a, env, 0, True) for a, env in zip(actions, envs, strict=True)]
        return Image.open(io.BytesIO(tiled_gif(runs)))

    right, down = 1, 2
    assert (same := film([right] * count)).n_frames == 3
    assert (other := film([right] * (count - 1) + [down])).n_frames == 5
    assert same.size == other.size and same.convert("RGB") != other.convert("RGB")
