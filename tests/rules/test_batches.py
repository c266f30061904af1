"""LSTD, batch TD, fitted Q-iteration and prioritised sweeping, against linear solves and reference values."""

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

import rl_agents as rl
from rl_agents.rules.queues import PriorityQueue

WALK, MAZE = "rl_envs/RandomWalk-v0", "rl_envs/DynaMaze-v0"


def logged(env, n_episodes, seed=0):
    """Episodes of random actions."""
    env.reset(seed=seed)
    env.action_space.seed(seed)
    episodes = [[] for _ in range(n_episodes)]
    for episode in episodes:
        state, done = env.reset()[0], False
        while not done:
            action = env.action_space.sample()
            following, reward, terminated, truncated, _ = env.step(action)
            episode.append((state, action, reward, following, terminated))
            state, done = following, terminated or truncated
    return episodes


def td_fixed_point(episodes, features, gamma, lam, ridge):
    matrix, vector = ridge * np.eye(features.shape[1]), 0.0
    for episode in episodes:
        z = 0.0
        for state, _, reward, following, terminated in episode:
            z = gamma * lam * z + features[state]
            matrix += np.outer(z, features[state] - gamma * (not terminated) * features[following])
            vector += reward * z
    return np.linalg.solve(matrix, vector)


@pytest.mark.parametrize("lam", [0, 0.7, 1])
@pytest.mark.parametrize("tabular", [True, False])
def test_lstd_is_the_fixed_point_of_batch_td(lam, tabular):
    env = gym.make(WALK)
    episodes, n = logged(env, 10), env.observation_space.n
    features = np.eye(n) if tabular else np.random.default_rng(0).normal(size=(n, 3))
    policy, kwargs = ("TabularPolicy", {}) if tabular else ("LinearPolicy", {"features": features})
    shared = {"gamma": 0.9, "lam": lam, "policy_kwargs": kwargs}
    exact = features @ td_fixed_point(episodes, features, 0.9, lam, 1e-7)
    assert rl.LSTD(policy, env, regularization=1e-7, **shared).learn_from(episodes).value(np.arange(n)) == approx(
        exact, abs=1e-6
    )
    batch = rl.TDLambda(policy, env, batch_episodes=10, learning_rate=0.002, **shared)
    assert batch.learn_from(episodes, passes="converge").value(np.arange(n)) == approx(exact, abs=1e-5)


@pytest.mark.slow
def test_lstd_gives_the_reference_weights_on_ten_groups():
    groups = {"features": np.repeat(np.eye(10), 100, axis=0)}
    env = gym.make("rl_envs/RandomWalk1000-v0")
    groups["features"] = np.pad(groups["features"], (((env.observation_space.n - 1000) // 2,) * 2, (0, 0)))
    runs = [rl.LSTD("LinearPolicy", env, gamma=1, policy_kwargs=groups, measure_errors=False, seed=s) for s in range(4)]
    weights = np.mean([run.learn(total_episodes=10_000).live_rule.v.weights for run in runs], axis=0)
    expected = [-0.6932, -0.4805, -0.3033, -0.1458, -0.0009, 0.1224, 0.2497, 0.3881, 0.5437, 0.7305]
    assert weights == approx(expected, abs=4 * 0.01 / 4**0.5)


def test_lstd_off_policy(interpreted):
    env, target = gym.make("rl_envs/RandomMDP-v0", n_states=3, n_actions=2), np.tile([0.9, 0.1], (3, 1))
    model = rl.LSTD("TabularPolicy", env, gamma=0.5, target_policy=target, behavior_policy="uniform", seed=0)
    on_policy = rl.policy_evaluation(env, None, 0.5).v - rl.policy_evaluation(env, target, 0.5).v
    assert model.learn(3000).rms_error() < 0.3 * np.sqrt(np.mean(on_policy**2))


@pytest.mark.parametrize(("lam", "rate", "expected", "error"), [(0, 0.1, 0.1308, 0.01), (0.8, 0.3, 0.1947, 0.09)])
def test_sutton_s_single_presentation(lam, rate, expected, error):
    def agent(env, seed):
        settings = {"gamma": 1, "lam": lam, "learning_rate": rate, "policy_kwargs": {"initial_value": 0.5}}
        return rl.TDLambda("TabularPolicy", env, batch_episodes=1, seed=seed, **settings)

    env = gym.make(WALK)
    errors = [agent(env, seed).learn(total_episodes=10).history.errors[-1] for seed in range(150)]
    assert np.mean(errors) == approx(expected, abs=4 * error / 150**0.5)


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "expected"), [(0, 0.1206), (1, 0.1755)])
def test_sutton_s_repeated_presentation(lam, expected):
    settings = {"gamma": 1, "lam": lam, "learning_rate": 0.01, "policy_kwargs": {"initial_value": 0.5}}
    env, errors = gym.make(WALK), []
    for seed in range(100):
        model = rl.TDLambda("TabularPolicy", env, batch_episodes=10, **settings)
        errors.append(model.learn_from(logged(env, 10, seed), passes="converge").history.errors[-1])
    assert np.mean(errors) == approx(expected, abs=4 * 0.08 / 100**0.5)


def test_passes_repeat_a_log(interpreted):
    episodes = logged(gym.make(WALK), 2)
    twice, once = (rl.TDPrediction("TabularPolicy", WALK, learning_rate=0.1) for _ in range(2))
    assert np.array_equal(twice.learn_from(episodes, passes=2).v_table, once.learn_from(episodes * 2).v_table)
    for passes in 0, "many":
        with pytest.raises((ValueError, TypeError), match="passes"):
            once.learn_from(episodes, passes=passes)


def small_mdp():
    return gym.make("rl_envs/RandomMDP-v0", n_states=4, n_actions=2, max_episode_steps=20)


@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        (rl.FittedQ, {}),
        (rl.PosteriorSampling, {}),
        (rl.PrioritizedSweeping, {"threshold": 1e-8, "planning_steps": 999}),
    ],
)
def test_a_table_solves_the_model_of_its_log(cls, settings, interpreted):
    episodes, counts, rewards = logged(small_mdp(), 4), np.zeros((4, 2, 4)), np.zeros((4, 2))
    for state, action, reward, following, _ in sum(episodes, []):
        counts[state, action, following] += 1
        rewards[state, action] += reward
    exact = rl.solve((counts / counts.sum(axis=2, keepdims=True), rewards / counts.sum(axis=2)), 0.5).q
    assert cls("TabularPolicy", small_mdp(), gamma=0.5, **settings).learn_from(episodes).q_table == approx(
        exact, abs=1e-6
    )


def test_a_linear_fit_is_least_squares(interpreted):
    episodes, features = logged(small_mdp(), 3), np.random.default_rng(0).normal(size=(4, 3)) * [1, 100, 0.01]
    states, actions, rewards, following, _ = map(np.array, zip(*sum(episodes, []), strict=True))
    weights = np.zeros((3, 2))
    for _ in range(3):
        targets = rewards + 0.9 * (features[following] @ weights).max(axis=1)
        weights = np.transpose(
            [np.linalg.lstsq(features[states[actions == a]], targets[actions == a])[0] for a in (0, 1)]
        )
    model = rl.FittedQ(
        "LinearPolicy", small_mdp(), gamma=0.9, n_iterations=3, adaptive=False, policy_kwargs={"features": features}
    )
    assert model.learn_from(episodes).q_values(np.arange(4)) == approx(features @ weights, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["LinearPolicy", "MlpPolicy"])
def test_fitted_q_balances_the_pole_from_a_log_of_random_play(policy):
    from stable_baselines3.common.evaluation import evaluate_policy

    log, seeds = logged(gym.make("CartPole-v1"), 1000), range(10 if policy == "MlpPolicy" else 1)  # one network is luck
    models = [rl.FittedQ(policy, "CartPole-v1", seed=seed).learn_from(log) for seed in seeds]
    assert np.mean([evaluate_policy(model, model.get_env(), 10)[0] for model in models]) > 100  # random play earns 22


def test_prioritized_sweeping_takes_the_reference_number_of_updates():
    env, updates = gym.make(MAZE, max_episode_steps=-1), []
    scored = gym.make(MAZE, max_episode_steps=16)
    for seed in range(30):
        model = rl.PrioritizedSweeping("TabularPolicy", env, gamma=0.95, learning_rate=1, seed=seed)
        while rl.exact_return(model.learn(total_episodes=1, reset_num_timesteps=False), scored) == 0:
            assert len(model.history) < 2000
        updates.append(model.live_rule.n_updates)
    assert np.mean(updates) == approx(152.5, abs=4 * 36 / 30**0.5)


def test_the_lists_of_predecessors_follow_a_model_that_has_run_out_of_room(interpreted):
    env = gym.make("rl_envs/MDP-v0", T=np.full((20, 1, 20), 1 / 20), R=np.zeros((20, 1)))
    rule = rl.PrioritizedSweeping("TabularPolicy", env, seed=0).learn(1500).live_rule
    for state in range(20):
        links, link = [], rule.predecessors.first[state]
        while link >= 0:
            links.append(link)
            link = rule.predecessors.following[link]
        assert (
            sorted(links) == np.flatnonzero((rule.outcomes.outcomes == 2 * state) & (rule.outcomes.counts > 0)).tolist()
        )


def test_the_queue_gives_the_highest_priority():
    random, queue, waiting = np.random.default_rng(0), PriorityQueue(12), {}
    for item, priority in random.integers(12, size=(2000, 2)).tolist():
        if priority < 8:
            queue.raise_to(item, 1.0 + priority)
            waiting[item] = max(waiting.get(item, 0), priority)
        elif waiting:
            del waiting[expected := max(sorted(waiting), key=waiting.get)]
            assert queue.pop() == expected


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rl.LSTD("MlpPolicy", WALK), "linear function"),
        (lambda: rl.LSTD("TabularPolicy", WALK, learning_rate=0.1), "least-squares"),
        (lambda: rl.LSTD("LinearPolicy", "CartPole-v1", policy_kwargs={"features": "tiles"}), "LSTD's matrix"),
        (lambda: rl.FittedQ("TabularPolicy", WALK, buffer_size=2).learn_from(logged(gym.make(WALK), 1)), "buffer_size"),
        (lambda: rl.PosteriorSampling("MlpPolicy", WALK), "needs TabularPolicy"),
        (lambda: rl.TDLambda("TabularPolicy", WALK, batch_episodes=1, trace="true-online"), "batch_episodes"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()
