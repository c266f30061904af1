"""`check` passes right answers, written here as a student might, and says what is wrong with others."""

import math

import numpy as np
import pytest

from rl_agents import Episode
from rl_agents.course import check, show
from rl_agents.course.exercises import EXERCISES


def episode_rewards(env, policy):
    state, rewards = env.reset(seed=0)[0], []
    while True:
        state, reward, terminated, truncated, info = env.step(policy(state))
        rewards += [reward]
        if terminated or truncated:
            return rewards


def discounted_return(rewards, gamma):
    total = 0
    while rewards:
        total = rewards.pop() + gamma * total
    return total


def first_visit_value(episodes, state):
    returns = []
    for episode in episodes:
        states, rewards = zip(*episode, strict=True)
        if state in states:
            returns.append(sum(rewards[states.index(state) :]))
    return sum(returns) / len(returns)


def td_update(value, reward, next_value, terminated, alpha, gamma):
    return (1 - alpha) * value + alpha * (reward + gamma * next_value * (not terminated))


def td_lambda_update(v, z, state, error, alpha, gamma, lam):
    for s in range(len(v)):
        z[s] = gamma * lam * z[s] + (s == state)
        v[s] += alpha * error * z[s]
    return v, z


def linear_td_update(w, x, reward, next_x, terminated, alpha, gamma):
    target = reward if terminated else reward + gamma * sum(w * next_x)
    return [weight + alpha * (target - sum(w * x)) * feature for weight, feature in zip(w, x, strict=True)]


def reinforce_update(theta, action, total, alpha):
    def log_chance(theta):
        return theta[action] - math.log(sum(map(math.exp, theta)))

    slopes = [(log_chance(theta + step) - log_chance(theta - step)) / 2e-5 for step in 1e-5 * np.eye(len(theta))]
    return theta + alpha * total * np.array(slopes)


def improve_policy(T, R, v, gamma):
    return [max(range(R.shape[1]), key=lambda a: R[s, a] + gamma * sum(T[s, a] * v)) for s in range(len(v))]


def q_learning_update(q, state, action, reward, next_state, terminated, alpha, gamma):
    q[state, action] += alpha * (reward + (0 if terminated else gamma * max(q[next_state])) - q[state, action])
    return q[state, action]


def actor_update(theta, action, value, reward, next_value, terminated, alpha, gamma):
    return reinforce_update(theta, action, reward + gamma * next_value * (not terminated) - value, alpha)


@pytest.fixture
def verdict(capsys):
    def of(name, function):
        def answer(*arguments):
            return function(*arguments)

        answer.__name__ = name
        check(answer)
        return capsys.readouterr().out

    return of


@pytest.mark.parametrize("name", EXERCISES)
def test_a_right_answer_passes_and_a_wrong_one_does_not(name, verdict):
    right, exercise = globals()[name], EXERCISES[name]
    for _ in range(2):  # some change their arguments
        assert verdict(name, right).startswith("Right!")
    assert verdict(name, lambda *case: np.add(right(*case), 0.001)).endswith(f"Hint: {exercise.hint}\n")
    assert "returns nothing so far" in verdict(name, lambda *case: None)
    for hint, mistake in exercise.mistakes.items():
        assert verdict(name, mistake).endswith(f"Hint: {hint}\n")


def test_a_wrong_answer_is_shown_its_case_and_its_mistake(verdict):
    assert verdict("td_update", lambda v, r, later, ends, alpha, gamma: v + alpha * (r + gamma * later - v)) == (
        "Not yet. td_update(value=2.0, reward=1.0, next_value=10.0, terminated=True, alpha=0.1, gamma=0.5)\n"
        "gave 2.4, and should give 1.9.\n"
        "Hint: nothing follows the end of an episode, so the next state is worth 0 when terminated is True.\n"
    )


def test_a_loop_that_misses_the_time_limit_is_stopped(verdict):
    def until_terminated(env, policy):
        state, terminated, rewards = env.reset()[0], False, []
        while not terminated:
            state, reward, terminated, _, _ = env.step(policy(state))
            rewards.append(reward)
        return rewards

    assert "step was called again after truncated was True" in verdict("episode_rewards", until_terminated)


@pytest.mark.parametrize("result", ["4", [4.0], [[1], [2, 3]], {0: 4}, math.nan, np.zeros((2, 2)), (1, None), print])
def test_a_result_of_any_kind_gets_a_verdict(result, verdict):
    assert verdict("discounted_return", lambda rewards, gamma: result).startswith("Not yet.")


def test_check_names_the_exercises_when_given_something_else():
    with pytest.raises(ValueError, match="not 3: episode_rewards, "):
        check(3)


def test_show_marks_the_real_source_and_notices_when_it_changes():
    listing = show(Episode.compute_returns, "gamma * tail")
    assert ["gamma * tail" in listing.code.splitlines()[number - 1] for number in listing.marked] == [True]
    assert "-&gt;" in listing._repr_html_()
    with pytest.raises(ValueError, match="no line of .*compute_returns holds 'lam'"):
        show(Episode.compute_returns, "lam")
