"""Logged steps are checked before any is learned from, and a time limit is treated as the settings say."""

import gymnasium as gym
import numpy as np
import pytest

import rl_agents as rl

pytestmark = pytest.mark.usefixtures("interpreted")
CLIFF = "rl_envs/Cliff-v0"
GOOD, APART = [(36, 0, -1.0, 24, False), (24, 1, -1.0, 25, True)], [(36, 0, -1.0, 24, False), (8, 1, -1.0, 9, True)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((0, 1, 1.0, 1, "False"), "terminated"),
        ((0, 1, 1.0, 1, False, "no"), "truncated"),
        ((0, 1, 1.0, 1, np.nan), "terminated"),
        ((0, 1, 1.0, 1, 2), "terminated"),
        ((0, 1, "1.0", 1, True), "reward"),
        ((0, 1, 1.0, 48, False), "outside"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_learned(row, message):
    model = rl.QLearning("TabularPolicy", CLIFF)
    with pytest.raises(ValueError, match=f"episode 1, step 0.*{message}"):
        model.learn_from([GOOD, [row]])
    assert model.num_timesteps == 0


@pytest.mark.parametrize("name", ["monte-carlo", "sarsa", "q-lambda", "reinforce", "td-lambda", "ppo"])
def test_rows_that_do_not_follow_on_are_refused(name):
    with pytest.raises(ValueError, match="does not follow"):
        rl.AGENTS[name]("TabularPolicy", CLIFF).learn_from([APART])


def test_update_checks_the_same_and_a_one_step_rule_takes_rows_in_any_order():
    model = rl.MonteCarlo("TabularPolicy", CLIFF)
    model.update(*APART[0])
    with pytest.raises(ValueError, match="does not follow"):
        model.update(*APART[1])
    assert rl.QLearning("TabularPolicy", CLIFF, learning_rate=1).learn_from([APART]).q_table.sum() == -2


class GoesUp:
    def predict(self, observation, deterministic=False):
        return 0, None


@pytest.mark.parametrize("policy", [np.zeros(48, int), GoesUp(), lambda _: 0])
def test_an_action_that_the_policy_never_takes_is_refused(policy):
    with pytest.raises(ValueError, match="step 1.*behavior_policy"):
        rl.MCPrediction("TabularPolicy", CLIFF, target_policy=policy).learn_from([GOOD])
    model = rl.MCPrediction("TabularPolicy", CLIFF, target_policy=policy, behavior_policy="uniform", gamma=1)
    assert model.learn_from([GOOD, [(24, 0, -3.0, 12, True)]]).v_table[24] == -3


def test_an_illegal_action_is_refused():
    with pytest.raises(ValueError, match="not legal"):
        rl.QLearning("TabularPolicy", "rl_envs/Gambler-v0").update(1, 30, 0.0, 31)


def treadmill():
    """Pays 1 for ever, in episodes of ten steps."""
    return gym.make("rl_envs/MDP-v0", T=np.ones((1, 1, 1)), R=np.ones((1, 1)), max_episode_steps=10)


@pytest.mark.parametrize("cls", [rl.MCPrediction, rl.MonteCarlo])
@pytest.mark.parametrize(
    ("gamma", "bootstrap", "value"), [(1, None, 10), (0.9, None, 10), (0.9, False, 10 * (1 - 0.9**10))]
)
def test_monte_carlo_at_a_time_limit(cls, gamma, bootstrap, value):
    model = cls("TabularPolicy", treadmill(), gamma=gamma, bootstrap_truncated=bootstrap, learning_rate=1)
    assert model.learn(total_episodes=40).value(0) == pytest.approx(value)


def test_the_choice_follows_gamma_unless_it_was_given():
    free, told = (
        rl.MCPrediction("TabularPolicy", treadmill(), learning_rate=1, bootstrap_truncated=b) for b in (None, True)
    )
    free.gamma = told.gamma = 1
    assert [model.learn(total_episodes=3).value(0) for model in (free, told)] == [10, 30]


def test_any_rule_can_treat_a_time_limit_as_the_end():
    model = rl.QLearning("TabularPolicy", CLIFF, bootstrap_truncated=False, policy_kwargs={"initial_value": 5})
    assert model.update(36, 0, -1.0, 24, truncated=True)[2:] == (-6, False, True)


@pytest.mark.parametrize("buffer_size", [4, 100])
def test_without_a_baseline_the_critic_has_no_say(buffer_size):
    def policy(start):
        settings = {"baseline": False, "buffer_size": buffer_size, "policy_kwargs": {"initial_value": start}}
        env = gym.make(CLIFF, max_episode_steps=6)
        return rl.REINFORCE("TabularPolicy", env, seed=0, **settings).learn(60).action_probs(np.arange(48))

    assert (policy(0) == policy(100)).all()


def test_the_errors_end_at_the_present_one():
    model = rl.TDPrediction("TabularPolicy", "rl_envs/RandomWalk19-v0", gamma=1, seed=0).learn(501)
    assert np.isfinite(model.history.errors).all() and model.history.errors[-1] == pytest.approx(model.rms_error())
