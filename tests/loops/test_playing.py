"""Episodes that are played on an env's twin are those that `predict` and the env's own `step` give."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium import wrappers as w

import rl_agents as rl
import rl_envs
from rl_agents.experiments import evaluation
from rl_agents.experiments.evaluation import Evaluator


def cliff(**options):
    return gym.make("rl_envs/Cliff-v0", **{"slip": 0.2, "max_episode_steps": 12} | options)


class Slope(rl_envs.Dynamics):
    x: float

    def reset(self, random):
        self.x = random.uniform(-1.0, 1.0)

    def step(self, action, random):
        self.x += action[0] + 0.3 * random.normal()
        return -abs(self.x), abs(self.x) > 1.2

    def observe(self):
        return (self.x,)


def slope():
    return rl_envs.DynamicsEnv(Slope(), spaces.Box(-9, 9, (1,), np.float64), spaces.Box(-0.2, 0.3, (1,)))


def linear(env):
    return rl.ActorCritic("LinearPolicy", env, seed=1, policy_kwargs={"features": "raw"})


def table(env, agent=rl.QLearning, **settings):
    return agent("TabularPolicy", env, seed=1, **settings)


CASES = {
    "tiles": lambda: rl.Sarsa("LinearPolicy", gym.make("CartPole-v1", max_episode_steps=12), seed=1),
    "a Box of actions": lambda: linear(
        w.RescaleAction(gym.make("Pendulum-v1", max_episode_steps=7), *np.float32([-0.1, 0.2]))
    ),
    "cards": lambda: table(gym.make("Blackjack-v1"), rl.MonteCarlo),
    "rewards": lambda: table(w.NormalizeReward(w.RecordEpisodeStatistics(cliff()))),
    "masks": lambda: table(w.ClipReward(gym.make("Taxi-v4", max_episode_steps=9), -2, 5), action_masks="info"),
    "the time as a row": lambda: table(w.TimeAwareObservation(cliff(), flatten=False)),
    "frames": lambda: linear(w.FrameStackObservation(w.NormalizeObservation(gym.make("CartPole-v1")), 2)),
    "prediction": lambda: table(w.ClipReward(cliff(), -3, 0), rl.TDPrediction),
    "drift": lambda: table(gym.make("rl_envs/Bandit-v0", drift=0.1), rl.EpsilonGreedy),
    "a user's dynamics": lambda: linear(slope()),
}


@pytest.fixture
def on_twin(monkeypatch):
    """How many episodes each call has played on a twin."""
    counts, play = [], evaluation.play_on_twin

    def counted(*arguments, **settings):
        returns, capped = play(*arguments, **settings)
        counts.append(len(returns))
        return returns, capped

    monkeypatch.setattr(evaluation, "play_on_twin", counted)
    return counts


def played(model, fuse, episodes=5, horizon=15, deterministic=True, **options):
    model.fuse = fuse
    model.learner.prediction_random.seed(0, "predict")
    return Evaluator(model.env, horizon, **options).play(model, model.env, episodes, (3,), deterministic)


@pytest.mark.parametrize("case", CASES)
def test_the_twin_gives_the_envs_own_episodes(case, on_twin, interpreted, learned):
    model = CASES[case]().learn(60)
    before = learned(model)
    for options in {}, {"deterministic": False}, {"average_reward": True}, {"horizon": 1}:
        np.testing.assert_equal(played(model, True, **options), played(model, False, **options))
    assert on_twin == [5] * 4 and learned(model) == before


def test_so_it_does_over_many_calls_and_within_bounds(on_twin, bounds_checked):
    model = table(w.ClipReward(w.RecordEpisodeStatistics(cliff(max_episode_steps=30)), -3, 0)).learn(20_000)
    returns, capped = played(model, True, episodes=500, horizon=25)
    np.testing.assert_equal((returns, capped), played(model, False, episodes=500, horizon=25))
    assert on_twin == [500] and 0 < capped.mean() < 1


def test_the_mean_is_the_exact_return(on_twin):
    model = table(cliff(max_episode_steps=30)).learn(20_000)
    returns, _ = played(model, True, episodes=200_000, horizon=30)
    assert on_twin == [200_000]
    assert returns.mean() == pytest.approx(rl.exact_return(model, model.env), abs=4 * returns.std() / 200_000**0.5)


def test_an_overridden_predict_is_asked(on_twin, interpreted):
    class Falls(rl.QLearning):
        def predict(self, observation, **_):
            return 1, None

    returns, _ = played(table(cliff(slip=0.0), Falls), True)
    assert returns.tolist() == [-1200] * 5 and not on_twin


def test_a_wrapper_with_no_twin_is_stepped(on_twin, interpreted):
    returns, _ = played(table(w.TransformReward(cliff(), lambda reward: 2.0)), True)
    assert returns.tolist() == [24] * 5 and not on_twin


@pytest.mark.parametrize("fuse", [True, False])
def test_an_observation_that_is_not_finite_is_refused(fuse, interpreted):
    model = linear(gym.make("CartPole-v1"))
    model.env.unwrapped.gravity = 1e300
    model.env.unwrapped.x_threshold = model.env.unwrapped.theta_threshold_radians = np.inf
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="observation"):
        played(model, fuse)
