import threading
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from rl_agents import AGENTS, EpisodeSchedule, LinearSchedule, QLearning, Sarsa, compare, exact_return

CLIFF = "rl_envs/Cliff-v0"
Q = partial(QLearning, "TabularPolicy", learning_rate=0.5, epsilon=0.1)
compare = partial(compare, n_jobs=1)


class Fixed:
    """Always takes one action, and knows nothing of this package. It fails with `error` after `fails_at` steps."""

    def __init__(self, env, seed, action=0, fails_at=None, error=RuntimeError):
        self.env, self.action, self.fails_at, self.error = env, action, fails_at, error

    def learn(self, total_timesteps):
        for step in range(total_timesteps):
            if step == self.fails_at:
                raise self.error("out of luck")
            if any(self.env.step(self.action)[2:4]):
                self.env.reset()

    def predict(self, observation, deterministic=False):
        return self.action, None


class Corridor(gym.Env):
    """It has no model and no time limit. Action 1 reaches the end in three steps, and action 0 never does."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self):
        self.lock = threading.Lock()  # so it cannot be copied either

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at += action
        return self.at, -1.0, self.at == 3, False, {}


@pytest.mark.parametrize("env_id", [CLIFF, "Taxi-v4", "FrozenLake-v1", "rl_envs/Gambler-v0", "rl_envs/Bandit-v0"])
def test_each_run_is_the_one_that_its_seed_gives_alone(env_id):
    make = partial(Q, epsilon=LinearSchedule(1.0, 0.1))
    results = compare({"q": make}, env_id, 20_000, 3, seed=7)
    for seed, run, final in zip((7, 8, 9), results.runs["q"], results.final_returns["q"], strict=True):
        model = make(env_id, seed=seed).learn(20_000)
        history, env = model.history, gym.make(env_id)
        assert (run.seed, run.steps, run.status) == (seed, 20_000, "finished")
        assert final == pytest.approx(exact_return(model, env))
        assert run.online_mean == pytest.approx(history.returns.mean())
        assert run.online_final == pytest.approx(history.returns[history.timesteps > 18_000].mean())


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in ("monte-carlo", "sarsa-lambda", "reinforce", "actor-critic")),
        ("q-learning", {"learning_rate": "1/n", "epsilon": EpisodeSchedule(1.0, 0.9)}),
    ],
)
def test_an_agent_rewound_for_the_next_seed_is_as_good_as_new(name, settings):
    shared = partial(AGENTS[name], "TabularPolicy", **settings)
    runs = compare({"shared": shared, "new": lambda env, seed: shared(env, seed=seed)}, CLIFF, 12_345, 3).runs
    assert all(run.status == "finished" for run in runs["new"])
    np.testing.assert_equal(*([run._replace(seconds=None) for run in each] for each in runs.values()))


def test_the_cliff_separates_the_online_return_from_the_policy():
    sarsa = partial(Sarsa, "TabularPolicy", learning_rate=0.1, epsilon=0.1)
    results = compare({"q": Q, "sarsa": sarsa}, CLIFF, 100_000, 10)
    row = results.statistics()[0]
    assert (row["mean"], row["low"], row["high"], row["optimal"], row["failure_rate"]) == (-13, -13, -13, -13, 0)
    assert results.difference("q", "sarsa")["verdict"] == "better"
    assert results.difference("q", "sarsa", online=True)["verdict"] == "worse"
    assert results.difference("q", "q")["verdict"] == "inconclusive"


def test_baselines_are_at_the_same_horizon():
    row = compare([Fixed], "FrozenLake-v1", 10, 1).statistics()[0]
    assert (row["optimal"], row["threshold"]) == (pytest.approx(0.744190, abs=1e-6), 0.7)
    row = compare([Fixed], CLIFF, 10, 1, horizon=1).statistics()[0]
    assert (row["mean"], row["optimal"], row["random"], row["cap_rate"]) == (-1, -1, (3 * -1 - 100) / 4, 1)


def test_a_registered_threshold_is_used_only_where_it_applies():
    assert compare([Fixed], "Taxi-v4", 10, 1).statistics()[0]["threshold"] < 7.93  # 8 is registered
    row = compare([Fixed], gym.make("FrozenLake-v1", is_slippery=False), 10, 1).statistics()[0]
    assert row["threshold"] == pytest.approx(0.95 + 0.05 * row["random"])


def test_steps_to_the_threshold_is_a_median_that_counts_runs_that_never_arrive():
    results = compare({"q": Q, "never": Fixed}, CLIFF, 20_000, 3, threshold=-13, n_evals=20)
    (q, never), points = results.statistics(), results.outcomes[0].points
    assert q["steps_to_threshold"] == sorted(points[run.policy.index(-13)] for run in results.runs["q"])[1]
    assert 0 < q["seconds_to_threshold"] <= q["seconds"]
    assert (never["reached"], never["steps_to_threshold"], never["failure_rate"]) == (0, np.inf, 1)
    assert (never["mean"], never["online"], never["cap_rate"]) == (-500, -500, 1)


def test_without_a_model_rollouts_are_capped_and_counted():
    results = compare(
        {"stays": Fixed, "goes": partial(Fixed, action=1)}, Corridor, 50, 2, horizon=40, n_eval_episodes=20
    )
    stays, goes = results.statistics()
    assert (stays["mean"], stays["cap_rate"], goes["mean"], goes["cap_rate"], goes["online"]) == (-40, 1, -3, 0, -3)
    assert not goes["exact"] and np.isnan([goes["optimal"], stays["online"]]).all()
    assert goes["random"] == pytest.approx(-6, abs=1)
    assert len(results.plot().axes) == 3 and "from 20 episodes" in results.summary()


def test_brief_episodes_are_sampled_more():
    row = (results := compare([Fixed], gym.Wrapper(gym.make("Blackjack-v1")), 10, 2, n_evals=1)).statistics()[0]
    assert "from 500 episodes" in results.summary()
    assert row["mean"] == pytest.approx(-0.183, abs=0.1)  # always sticking; the standard error is 0.03


def test_failed_runs_are_kept_counted_and_never_help():
    def flaky(env, seed):
        return Fixed(env, seed, 1, [0, 40, 40, None][seed], [KeyError, KeyError, FloatingPointError, None][seed])

    def broken(env, seed):
        raise OSError("no disk")

    results = compare({"flaky": flaky, "broken": broken}, Corridor, 100, 4, n_eval_episodes=4)
    row, other = results.statistics()
    assert [run.status for run in results.runs["flaky"]] == ["crashed", "crashed", "diverged", "finished"]
    assert (row["crashed"], row["diverged"], row["failure_rate"], other["crashed"]) == (2, 1, 0.75, 4)
    assert results.final_returns["flaky"].tolist() == [row["random"]] * 3 + [-3]
    assert results.runs["flaky"][1].policy[:6] == [-3] * 6
    assert "out of luck" in results.summary() and "no disk" in results.summary()


def test_our_own_divergence_is_counted():
    wild = partial(QLearning, "LinearPolicy", learning_rate=1e6)
    assert compare({"wild": wild}, CLIFF, 20_000, 2).statistics()[0]["diverged"] == 2


def test_several_envs_give_an_interquartile_mean_of_scaled_returns():
    envs = {"cliff": CLIFF, "grid": gym.make("rl_envs/GridWorld-v0", layout="S..G")}
    results = compare({"q": Q, "up": Fixed}, envs, {"cliff": 30_000, "grid": 2000}, 4)
    assert results.final_returns["q"].tolist() == [[-13] * 4, [-3] * 4]
    assert results["grid"].final_returns["up"].tolist() == [-500] * 4
    scaled = [(-500 - row["random"]) / (row["optimal"] - row["random"]) for row in results.statistics()[1::2]]
    means = results.interquartile_means()
    assert (means["q"].value, means["up"].value) == pytest.approx((1, np.mean(scaled)))
    assert "Interquartile mean" in results.summary()


def test_a_function_of_the_seed_gives_each_run_its_own_problem():
    runs = compare([Fixed], lambda seed: gym.make("rl_envs/Bandit-v0", task_seed=seed), 5, 3).runs["Fixed"]
    means = [gym.make("rl_envs/Bandit-v0", task_seed=seed).unwrapped.means for seed in range(3)]
    np.testing.assert_allclose([(run.policy[-1], run.optimal) for run in runs], [(m[0], m.max()) for m in means])


def test_a_policy_is_scored_on_the_env_as_it_has_become():
    from rl_envs import FiniteEnv, FiniteMDP

    before, after = (FiniteMDP.from_branches([1.0], np.ones((1, 1, 1)), 0, reward, True) for reward in (1.0, 2.0))
    [run] = compare([Fixed], FiniteEnv(before, changes={25: after}), 100, 1).runs["Fixed"]
    assert (run.policy, run.optimal) == ([1] * 5 + [2] * 5, 2)

    drifting = gym.make("rl_envs/Bandit-v0", drift=1.0, std=0.0)
    finals = compare([Fixed], drifting, 5000, 4, n_eval_episodes=1).final_returns["Fixed"]
    for seed, final in enumerate(finals):
        drifting.reset(seed=seed)
        Fixed(drifting, seed).learn(5000)
        assert final == pytest.approx(drifting.unwrapped.means[0], abs=4)  # one more step, after a drift of about 70


def test_an_agent_that_edits_its_env_does_not_affect_other_runs_or_the_callers():
    env, seen = gym.make("FrozenLake-v1"), []

    def vandal(env, seed):
        seen.append(hasattr(env.unwrapped, "scratched"))
        env.unwrapped.scratched = True
        return Q(env, seed=seed)

    compare({"vandal": vandal}, env, 100, 3)
    assert len(seen) >= 3 and not any(seen) and not hasattr(env.unwrapped, "scratched")


def wrapping(env, seed):
    return Q(gym.wrappers.TransformReward(env, abs), seed=seed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agents": {}}, "at least one agent"),
        ({"agents": {"q": "QLearning"}}, "must be a class, or a callable"),
        ({"agents": [Q, Q]}, "same name"),
        ({"agents": {"q": partial(Q, gama=0.9)}}, "q: .*did you mean 'gamma'"),
        ({"agents": {"q": partial(Q, epsilon=2)}}, "q: epsilon"),
        ({"agents": {"q": lambda env, seed: 3}}, "lacks `learn`"),
        ({"agents": {"q": wrapping}}, "TransformReward"),
        ({"env": []}, "at least one env"),
        ({"env": lambda: gym.make_vec(CLIFF, 2)}, "a single env"),
        ({"env": lambda: gym.make("FrozenLake-v1", map_name=None)}, "different problem each time"),
        ({"total_timesteps": 0}, "total_timesteps"),
        ({"total_timesteps": {"lake": 5}}, "lake"),
        ({"n_seeds": 0}, "n_seeds"),
        ({"n_seeds": 10**9}, "n_seeds"),
        ({"seed": -1}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"threshold": float("nan")}, "threshold"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare(**{"agents": {"q": Q}, "env": CLIFF, "total_timesteps": 10} | arguments)


def test_sb3_learns_as_it_would_alone():
    sb3 = pytest.importorskip("stable_baselines3")
    make = partial(sb3.PPO, "MlpPolicy", n_steps=64, n_epochs=1)
    env = partial(gym.make, CLIFF, max_episode_steps=20)
    results = compare({"ppo": make}, env, 200, 1, seed=3)
    [run], model = results.runs["ppo"], make(env(), seed=3).learn(200)
    assert run.policy[-1] == exact_return(model, env())
    assert run.online_mean == pytest.approx(np.mean([episode["r"] for episode in model.ep_info_buffer][:10]))
    assert "ppo took 256 steps" in results.summary() and results.outcomes[0].settings["n_steps"] == 64


def test_an_sb3_model_behind_vec_normalize_is_shown_normalized_observations():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    shown = []

    class Spy(sb3.A2C):
        def predict(self, observation, **options):
            shown.append(abs(observation).max())
            return super().predict(observation, **options)

    def make(env, seed):
        return Spy("MlpPolicy", VecNormalize(make_vec_env("CartPole-v1", 2), clip_obs=1e-3), seed=seed)

    [run] = compare({"a2c": make}, "CartPole-v1", 100, 1, n_evals=2, n_eval_episodes=1).runs["a2c"]
    assert (run.status, run.steps) == ("finished", 100) and run.online_mean > 7 and max(shown) < 1.001e-3


class Forbidding(Corridor):
    """Only action 1 is legal."""

    def action_masks(self):
        return np.array([False, True])

    def step(self, action):
        assert action == 1
        return super().step(action)


def test_scoring_passes_masks_to_our_agents_and_to_maskable_ppo():
    contrib = pytest.importorskip("sb3_contrib")
    agents = {"q": Q, "ppo": partial(contrib.MaskablePPO, "MlpPolicy", n_steps=16, batch_size=16, n_epochs=1)}
    results = compare(
        agents, {"sampled": Forbidding, "exact": "rl_envs/Gambler-v0"}, 16, 3, n_evals=2, n_eval_episodes=2
    )
    assert {run.status for runs in results.runs.values() for run in runs} == {"finished"}
    assert [row["mean"] for row in results["sampled"].statistics()] == [-3, -3]
    assert all(row["exact"] and 0 < row["mean"] <= row["optimal"] + 1e-9 for row in results["exact"].statistics())


def test_an_env_that_keeps_its_state_in_a_native_library_can_be_scored():
    pytest.importorskip("Box2D")
    env = partial(gym.make, "LunarLander-v3", max_episode_steps=3)
    assert compare([Fixed], env, 10, 1, n_evals=1, n_eval_episodes=1).runs["Fixed"][0].status == "finished"
