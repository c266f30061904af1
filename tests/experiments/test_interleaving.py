"""Runs that are trained together give exactly what each gives alone."""

import _thread
import math
import threading
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rl_agents as rl
from rl_agents.experiments import interleaving, workers
from rl_agents.experiments.evaluation import Evaluator
from rl_agents.experiments.interleaving import RUNS_AT_ONCE, Group
from rl_agents.experiments.store import Store
from rl_agents.loops.learner import DivergenceError
from rl_envs.compiled import Array, Kernel, Part
from rl_envs.compiled.packing import Packing, SavedMemory
from rl_envs.compiled.primitives import largest_bits
from rl_envs.compiled.random import LONGEST_JUMP, PCG64, pcg_jumps


def table(agent, **options):
    return partial(agent, "TabularPolicy", **options)


def grid(**options):
    return gym.make("rl_envs/Cliff-v0", **{"slip": 0.1, "max_episode_steps": 40} | options)


def bandit(name="Bandit", **options):
    return partial(gym.make, f"rl_envs/{name}-v0", **options)


@pytest.fixture
def together(monkeypatch):
    """Interleave all runs but the first, however short. It gives the sizes of the groups that were trained."""
    sizes, start = [], Group._start
    monkeypatch.setattr(interleaving, "FEWEST_STEPS", 1)
    monkeypatch.setattr(interleaving, "FEWEST_STEPS_WITHOUT_HISTORY", 1)
    monkeypatch.setattr(interleaving, "MOST_BYTES_A_STEP", math.inf)
    monkeypatch.setattr(Group, "_start", lambda *given: sizes.append(len(runs := start(*given))) or runs)
    return sizes


def alone(function, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interleaving, "gains", lambda *_: False)
        return function(*arguments, **options)


def results_of(compared):
    return repr([run._replace(seconds=[]) for outcome in compared.outcomes for run in outcome.runs])


def everything(agent):
    """All that was learned, and where the agent's random stream stands."""
    arrays = [np.ravel(value) for group in agent.get_parameters().values() for value in group.values()]
    stream = int(agent.learner.rule.random.state) % 2**50
    return np.concatenate([*arrays, [agent.num_timesteps, stream]])


Q_LEARNING = table(rl.QLearning, learning_rate=0.5, epsilon=0.2, gamma=0.99)
CASES = {
    "schedules": (table(rl.QLearning, epsilon=rl.LinearSchedule(1, 0), learning_rate="1/n"), grid),
    "defaults": (table(rl.QLearning), partial(gym.make, "rl_envs/RiverSwim-v0", max_episode_steps=9)),
    "random starts": (table(rl.Sarsa), partial(gym.make, "Taxi-v4", max_episode_steps=9)),
    "exploring starts": (table(rl.QLearning, exploring_starts=True), grid),
    "softmax": (table(rl.ExpectedSarsa, exploration="softmax"), partial(gym.make, "FrozenLake-v1")),
    "prediction": (table(rl.TDPrediction), partial(gym.make, "rl_envs/RandomWalk-v0")),
    "drift": (table(rl.EpsilonGreedy), bandit(drift=0.1, n_arms=12)),
    "many arms": (table(rl.EpsilonGreedy), bandit("BernoulliBandit", n_arms=13)),
    "one arm": (table(rl.EpsilonGreedy), bandit("BernoulliBandit", n_arms=1)),
    "UCB": (table(rl.UCB), bandit()),
    "Thompson": (table(rl.ThompsonSampling), bandit("BernoulliBandit", n_arms=3)),
    "gradient": (table(rl.GradientBandit), bandit(n_arms=3)),
}


def check_replicate(agent, make, n_runs, episodes, steps=None):
    runs = rl.replicate(agent, make(), n_runs, episodes, steps, evaluate=everything)
    for run, seed in enumerate(runs.seeds.tolist()):
        model = agent(env=make(), seed=seed).learn(steps, total_episodes=episodes)
        np.testing.assert_array_equal(runs.evaluations[run], everything(model))
        for name in ("returns", "lengths", "errors")[: 2 + model.learner.measures_errors]:
            row = getattr(runs, name)[run]
            np.testing.assert_array_equal(row[: len(model.history)], getattr(model.history, name))
            assert np.isnan(row[len(model.history) :]).all()


@pytest.mark.parametrize("case", CASES)
def test_each_run_is_a_new_agent_with_its_seed(case, together, interpreted):
    check_replicate(*CASES[case], n_runs=4, episodes=3)
    assert together == [3]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_so_it_is_compiled_and_within_bounds(case, together, bounds_checked):
    check_replicate(*CASES[case], n_runs=RUNS_AT_ONCE + 3, episodes=300)
    assert together == [RUNS_AT_ONCE, 2]


@pytest.mark.parametrize("n_runs", [3, RUNS_AT_ONCE + 1, RUNS_AT_ONCE + 2, 2 * RUNS_AT_ONCE + 4])
@pytest.mark.parametrize("steps", [None, 1, 1500])
def test_any_number_of_runs_and_either_budget(n_runs, steps, together):
    check_replicate(Q_LEARNING, grid, n_runs, 50, steps)
    assert sum(together) == n_runs - 1


def test_ignored_draws_are_jumped_over_in_episodes_of_any_length(together):
    agent = table(rl.QLearning, learning_rate=0.5, epsilon=0.9)
    check_replicate(agent, partial(gym.make, "Taxi-v4", max_episode_steps=2 * LONGEST_JUMP + 9), 3, 40)
    assert together == [2]


def test_a_jump_goes_where_numpys_does():
    for count in 0, 1, 2, LONGEST_JUMP - 1, LONGEST_JUMP, LONGEST_JUMP + 1, 1000:
        generator, stream = np.random.default_rng(count), PCG64()
        stream.copy_from(generator)
        generator.bit_generator.advance(count)
        with np.errstate(over="ignore"):
            stream.skip(count, pcg_jumps())
            assert stream.random() == generator.random()


class KeepsToTheBeatenPath(rl.QLearning):
    def predict(self, observation, **_):
        return self.visit_counts[observation].argmax(-1), None


@pytest.mark.parametrize(
    "agent",
    [
        table(rl.QLearning),
        table(rl.Sarsa, learning_rate=0.5, epsilon=rl.VisitSchedule(1.0, 0.5)),
        table(KeepsToTheBeatenPath, learning_rate=0.5),
    ],
)
def test_visits_are_counted_where_a_score_depends_on_them(agent, together, interpreted):
    compare = partial(rl.compare, {"q": agent}, grid, 300, 3, n_jobs=1, n_evals=2)
    assert results_of(compare()) == results_of(alone(compare)) and together == [2]


def test_runs_longer_than_the_episode_log(together):
    check_replicate(Q_LEARNING, partial(grid, max_episode_steps=2), 3, 70_000)
    assert together == [2]


@pytest.mark.parametrize(
    "agent, make",
    [(table(rl.SarsaLambda), grid), (table(rl.QLearning), partial(gym.make, "rl_envs/Gambler-v0", goal=8))],
)
def test_runs_that_would_not_gain_stay_alone(agent, make, together, interpreted):
    check_replicate(agent, make, 3, 2)
    assert not together


def test_compare_and_sweep(together):
    compare = partial(rl.compare, {"q": Q_LEARNING}, grid, 3000, RUNS_AT_ONCE + 3, n_jobs=1)
    results = compare()
    assert together == [RUNS_AT_ONCE, 2] and results_of(results) == results_of(alone(compare))
    assert all(run.seconds[0] > 0 and (np.diff(run.seconds) > 0).all() for run in results.runs["q"])
    sweep = partial(rl.sweep, Q_LEARNING, {"epsilon": [0.1, 0.3]}, grid, 2000, 4, n_jobs=1)
    assert results_of(sweep().search) == results_of(alone(sweep).search) and together[2:4] == [3, 3]


@pytest.mark.parametrize(
    "agent, env, options",
    [
        (Q_LEARNING, "FrozenLake-v1", {"regret": True}),
        (table(rl.Sarsa, average_reward=True), "rl_envs/RiverSwim-v0", {}),
        (table(rl.EpsilonGreedy), bandit(drift=0.1), {"n_eval_episodes": 4}),
    ],
)
def test_other_ways_of_scoring(agent, env, options, together, interpreted):
    compare = partial(rl.compare, {"q": agent}, env, 40, 3, n_jobs=1, n_evals=2, **options)
    assert results_of(compare()) == results_of(alone(compare)) and together == [2]


def test_runs_that_diverge_end_as_they_would_alone(together):
    agent = table(rl.QLearning, learning_rate=1.0, epsilon=0.2, gamma=0.99, policy_kwargs={"initial_value": 1.7e308})
    env = partial(gym.make, "rl_envs/Cliff-v0", slip=0.1, max_episode_steps=40, step_reward=1e308)
    replicate = partial(rl.replicate, agent, env, 9, 20)
    runs, expected = replicate(), alone(replicate)
    assert together == [RUNS_AT_ONCE] and runs.diverged.any()
    np.testing.assert_array_equal(runs.diverged, expected.diverged)
    np.testing.assert_array_equal(runs.returns, expected.returns)


def test_a_run_whose_scoring_fails_counts_only_its_steps_so_far(together, monkeypatch):
    score = Evaluator.score

    def failing(self, model, env, steps, seed, *rest):
        if seed == 2 and steps > 1000:
            raise FloatingPointError
        return score(self, model, env, steps, seed, *rest)

    monkeypatch.setattr(Evaluator, "score", failing)
    compare = partial(rl.compare, {"q": Q_LEARNING}, grid, 3000, 5, n_jobs=1)
    results = compare()
    assert [run.seed for run in results.runs["q"] if run.status == "diverged"] == [2]
    assert together == [4] and results_of(results) == results_of(alone(compare))


def test_an_interrupted_group_keeps_its_stored_runs(together, tmp_path, monkeypatch):
    compare, add = partial(rl.compare, {"q": Q_LEARNING}, grid, 3000, RUNS_AT_ONCE + 6, n_jobs=1), Store.add

    def add_until_interrupted(store, runs):
        add(store, runs)
        if runs[-1].seed == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "add", add_until_interrupted)
        compare(store=tmp_path)
    resumed = compare(store=tmp_path)
    assert together == [RUNS_AT_ONCE, RUNS_AT_ONCE, 1]
    assert resumed.n_reused == 4 and results_of(resumed) == results_of(alone(compare))


def test_ctrl_c_is_heard_in_a_group_that_would_never_end(together, monkeypatch):
    train, paused = Group.train, threading.Event()

    def endless(group, *arguments):
        group._stops, group._loop.stop_episodes, group._empty_logs = [2**60], 2**60, paused.set
        threading.Thread(target=lambda: paused.wait() and _thread.interrupt_main(), daemon=True).start()
        return train(group, *arguments)

    monkeypatch.setattr(Group, "train", endless)
    with pytest.raises(KeyboardInterrupt):
        rl.replicate(Q_LEARNING, grid(), 3, 5)


def test_a_worker_counts_the_runs_of_all_the_batches(together, monkeypatch):
    [outcome] = alone(rl.compare, {"q": Q_LEARNING}, grid, 3000, 16, n_jobs=1).outcomes
    monkeypatch.setattr(interleaving, "FEWEST_STEPS", 16 * 3000)
    batches = workers._batches([(outcome.job, list(range(16)))], [workers.BATCH_SECONDS / 4], 1, must_send=True)
    runs = [run._replace(seconds=[]) for batch in batches for run in workers._do(batch)[1]]
    assert together == [3, 4, 4] and repr(runs) == repr([run._replace(seconds=[]) for run in outcome.runs])


@pytest.mark.slow
def test_workers_interleave_with_the_same_results(tmp_path):
    compare = partial(rl.compare, {"q": Q_LEARNING}, grid, 1_000_000, 101)
    assert results_of(compare(n_jobs=2, store=tmp_path)) == results_of(alone(compare, n_jobs=1))


@pytest.mark.parametrize("n_runs", [3, RUNS_AT_ONCE + 1])
@pytest.mark.parametrize("options", [{}, {"drift": 0.1}])
def test_the_testbeds_sums_are_in_the_same_order(n_runs, options, together, interpreted):
    testbed = partial(rl.testbed, table(rl.EpsilonGreedy), n_runs, 30, regret=True, **options)
    pulls, expected = testbed(), alone(testbed)
    assert sum(together) == n_runs
    for name in "rewards", "optimal", "regret":
        np.testing.assert_array_equal(getattr(pulls, name), getattr(expected, name))


def test_the_testbed_reports_a_run_that_diverges(together, interpreted):
    means = np.zeros((RUNS_AT_ONCE + 2, 2))
    means[-1] = 1e308
    agent = table(rl.EpsilonGreedy, learning_rate=1.0, policy_kwargs={"initial_value": -1e308})
    with pytest.raises(DivergenceError, match="NaN or infinite"):
        rl.testbed(agent, len(means), 5, means=means)
    assert together == [RUNS_AT_ONCE, 2]


class Largest(Part):
    values: Array

    def bits(self) -> int:
        return largest_bits(self.values)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from([-math.inf, -1.0, -0.0, 0.0, 2.0, math.inf, math.nan]), min_size=1, max_size=16))
def test_the_bits_of_the_largest_values(values):
    bits = Kernel(Largest(values=np.array(values)), "bits").call()
    if np.isnan(values).any():
        assert 0 < bits < 2 ** len(values)
    else:
        assert bits == sum(2**i for i, value in enumerate(values) if value == max(values))


class Leaf(Part):
    numbers: Array
    count: int = 0


class Tree(Part):
    left: Leaf
    right: Leaf
    others: list[Leaf]

    def grow(self) -> None:
        for leaf in (self.left, self.right, self.others[0], self.others[1]):
            leaf.count += 1
            leaf.numbers[len(leaf.numbers) - 1] += 1


def test_packed_copies_are_separate_but_keep_what_their_parts_share():
    numbers = np.arange(3.0)
    left, right = Leaf(numbers=numbers), Leaf(numbers=numbers[2:])
    packing = Packing(tree := Tree(left=left, right=right, others=[left, right]), [], lambda part: part)
    (one, memory), (other, _) = packing.copy(), packing.copy()
    Kernel(one, "grow").call()
    assert (one.left.count, one.right.count, one.left.numbers.tolist()) == (2, 2, [0, 1, 6])
    assert other.left.count == left.count == 0 and other.left.numbers[2] == numbers[2] == 2
    SavedMemory(blocks=packing.blocks(), rows=memory[None]).restore(0)
    assert (tree.right.count, numbers.tolist()) == (2, [0, 1, 6])
