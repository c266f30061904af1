"""What the result of `tabulate` offers, what a search leaves alone, and what it refuses."""

import contextlib
import functools
import math
import operator
import pickle
import random
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence

import rl_envs.tabulation
from rl_agents import QLearning, TDPrediction, compare
from rl_agents.planning import NoModelError, exact_return, model_of, solve
from rl_envs import TabulationError, tabulate
from rl_envs.tabulation.branching import BRANCHER
from rl_envs.tabulation.table import Graph
from rl_envs.twins import twin_of

PRIZE = 1.0


class Walk(gym.Env):
    """Five squares. Going right works four times in five, and the last square pays."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(5)
    metadata = {"render_modes": ["ansi", "rgb_array"]}

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps, self.drawing = 0, 0, list("A....")
        return self.look(), {}

    def look(self):
        return self.x

    def move(self, action):
        return (self.np_random.random() < 0.8) if action else -1

    def finish(self, reward):
        return reward, self.x == 4, False

    def step(self, action):
        self.drawing[self.x] = "."
        self.x = min(max(self.x + self.move(action), 0), 4)
        self.drawing[self.x] = "A"
        self.steps += 1
        return self.look(), *self.finish(PRIZE * (self.x == 4)), {}

    def render(self):
        if self.render_mode == "ansi":
            return "".join(self.drawing)
        return np.full((2, 2, 3), 50 * self.x, np.uint8)


def walk(**methods):
    return type("Walk", (Walk,), methods)()


def chance_within(steps):
    return sum(math.comb(steps, k) * 0.8**k * 0.2 ** (steps - k) for k in range(4, steps + 1))


def play(env, actions):
    env.reset(seed=0)
    results = []
    for action in actions:
        results.append(env.step(action)[:4])
        if any(results[-1][2:]):
            break
    return results


ENDINGS = {
    "truncated": lambda env, reward: (reward, env.x == 4, env.steps >= 6),
    "terminated": lambda env, reward: (reward, env.x == 4 or env.steps >= 6, False),
    "both": lambda env, reward: (reward, env.x == 4 or env.steps >= 6, env.steps >= 6),
    "late": lambda env, reward: (reward, env.x == 4, env.steps > 6),
    "negated": lambda env, reward: (reward, env.x == 4, not env.steps < 6),
    "fined at a square": lambda env, reward: (reward - (env.x == 3 and env.steps >= 6), env.x == 4, env.steps >= 6),
    "paid at the end": lambda env, reward: (reward + 2 * (env.steps >= 6) * env.x, env.x == 4, env.steps >= 6),
    "fined just then": lambda env, reward: (reward - (not env.steps <= 5), env.x == 4, env.steps >= 6),
    "not at a square": lambda env, reward: (reward, env.x == 4 or env.steps >= 9, env.x in (0, 2) and env.steps == 6),
    "two limits": lambda env, reward: (reward, env.x == 4, env.x < 4 and env.steps >= (6 if env.x < 2 else 7)),
    "at a square": lambda env, reward: (reward, env.x == 4, env.x == 2 and env.steps > 2),
    "paid by time": lambda env, reward: (reward * (1 - env.steps / 10), env.x == 4, env.steps == 8),
    "only at first": lambda env, reward: (reward - (env.steps < 3), env.x == 4, False),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_table_gives_the_same_rewards_and_flags_step_by_step(ending):
    env = walk(move=lambda _, action: 2 * action - 1, finish=ENDINGS[ending])
    table = tabulate(env)
    for actions in np.random.default_rng(0).integers(2, size=(60, 12)).tolist():
        assert play(table, actions) == play(env, actions)
    rewards = [sum(step[1] for step in play(env, [0] * waits + [1] * 4)) for waits in range(4)]
    assert solve(env, horizon=table.unwrapped.time_limit).start_value == pytest.approx(max(rewards))


def test_a_counter_that_only_truncates_becomes_a_time_limit_and_adds_no_states():
    table = tabulate(walk(finish=ENDINGS["truncated"]))
    bare = table.unwrapped
    assert (bare.mdp.n_states, bare.state_names, bare.time_limit, bare.state_values(3)) == (5, ("x",), 6, {"x": 3})
    assert exact_return(lambda _: 1, table) == pytest.approx(chance_within(6), abs=1e-12)


def test_a_comparison_that_is_only_returned_as_truncated_saves_trying_the_last_step(monkeypatch):
    def calls(env):
        counts = []
        with monkeypatch.context() as patch:
            patch.setattr(rl_envs.tabulation, "Graph", lambda search: counts.append(BRANCHER.calls) or Graph(search))
            assert tabulate(env).unwrapped.time_limit == 6
        return counts[-1]

    returned, negated = (calls(walk(finish=ENDINGS[name])) for name in ("truncated", "negated"))
    assert negated - returned >= 4 * 3  # four squares, each with three outcomes


@pytest.mark.parametrize("counts", [False, True])
def test_a_solution_acts_from_observations_where_the_step_count_is_in_the_state(counts):
    env = walk(move=lambda _, action: 2 * action - 1, finish=lambda env, r: (r, env.x == 4 or env.steps >= 9, False))
    best, (observation, _), state, done = solve(env), env.reset(), None, False
    while not done:
        action, state = best.predict(observation, state if counts else None)
        observation, reward, done, _, _ = env.step(action)
    assert reward == 1


SPACES = {
    "Box": (spaces.Box(0, 1, (2,)), lambda env: np.array([env.x / 4, 1], np.float32)),
    "Tuple": (spaces.Tuple([spaces.Discrete(5), spaces.Discrete(2)]), lambda env: (env.x, 1)),
    "Dict": (spaces.Dict(x=spaces.Discrete(5), y=spaces.MultiBinary(1)), lambda e: {"x": e.x, "y": np.int8([1])}),
}


@pytest.mark.parametrize("kind", SPACES)
def test_observations_keep_their_form_in_single_and_vector_envs(kind):
    env = walk(observation_space=SPACES[kind][0], look=SPACES[kind][1], finish=ENDINGS["truncated"])
    table = tabulate(env)
    assert data_equivalence(table.reset()[0], env.reset()[0])
    check_env(table.unwrapped, skip_render_check=True)
    same_step = gym.vector.AutoresetMode.SAME_STEP
    native = table.unwrapped.make_vec(3, same_step)
    plain = gym.vector.SyncVectorEnv([lambda: pickle.loads(pickle.dumps(table))] * 3, autoreset_mode=same_step)
    assert isinstance(native, rl_envs.vector.FiniteVectorEnv)
    assert data_equivalence(native.reset(seed=1), plain.reset(seed=1))
    for _ in range(15):
        assert data_equivalence(native.step(np.ones(3, int))[:4], plain.step(np.ones(3, int))[:4])


def test_an_agent_learns_on_the_fused_loop_and_acts_in_the_original(interpreted):
    env = walk(observation_space=SPACES["Tuple"][0], look=SPACES["Tuple"][1], finish=ENDINGS["truncated"])
    table = tabulate(env)
    assert twin_of(table) is not None
    model = QLearning("TabularPolicy", table, gamma=0.9, seed=0).learn(4000)
    assert exact_return(model, env) == pytest.approx(chance_within(6))


def test_pictures_are_the_originals_even_where_they_show_what_was_left_out():
    table = pickle.loads(pickle.dumps(tabulate(Walk("ansi"))))
    table.reset(seed=0)
    while (x := table.step(1)[0]) < 4:
        assert table.render() == "." * x + "A" + "." * (4 - x)
    table.render_mode = "rgb_array"
    assert table.render().tolist() == [[[200] * 3] * 2] * 2


def test_masks_are_kept_and_an_illegal_action_may_raise():
    def move(env, action):
        assert action or env.x, "there is a wall"
        return 2 * action - 1

    with pytest.raises(TabulationError, match=r"\{'x': 0\}, step\(0\) raised AssertionError: there is a wall"):
        tabulate(walk(move=move))
    table = tabulate(walk(move=move, action_masks=lambda env: [env.x > 0, True]))
    assert table.mdp.legal[:4].tolist() == [[False, True]] + [[True, True]] * 3


def test_noise_that_reaches_only_the_reward_keeps_its_mean_and_spread():
    gaussian = tabulate(walk(finish=lambda env, r: (r + random.gauss(1, 3) - np.random.normal(0, 4), True, False))).mdp
    assert (set(gaussian.rewards[:1]), set(gaussian.reward_stds[:1])) == ({1}, {5})
    clipped = tabulate(walk(finish=lambda env, r: (max(0, env.np_random.normal()), True, False)))
    assert solve(clipped).start_value == pytest.approx(1 / math.sqrt(2 * math.pi), abs=1e-10)
    assert clipped.mdp.rewards.min() == 0


@pytest.mark.parametrize("draw", [lambda: random.random(), lambda: random.uniform(0, 1), lambda: np.random.uniform()])
@pytest.mark.parametrize(
    ("pay", "mean"),
    [
        (lambda u: u if u < 0.25 else 0, 0.25**2 / 2),
        (lambda u: 0 if u < 0.25 else u, (1 - 0.25**2) / 2),
        (lambda u: (u < 0.25) + 2 * (u < 0.75) + 4 * (u > 0.125), 0.25 + 2 * 0.75 + 4 * 0.875),
        (lambda u: (u < 0.25) * (2 * u < 0.25), 0.125),
        (lambda u: (lambda twice: (u < 0.25) * (twice < 0.25))(2 * u), 0.125),
        (lambda u: (u < 0.0) + 2 * (u < 1.0) + 4 * (u < 0.5) * int(8 * u), 2 + 4 * 6 / 8),
    ],
)
def test_a_uniform_draw_keeps_the_range_that_its_first_comparison_gave(draw, pay, mean):
    assert solve(walk(finish=lambda *_: (pay(draw()), True, False))).start_value == pytest.approx(mean, abs=1e-12)


def test_other_threads_draw_real_numbers_during_a_search(monkeypatch):
    drawn = []

    def draw_elsewhere(search):
        thread = threading.Thread(target=lambda: drawn.extend([random.random(), np.random.uniform(low=0)]))
        thread.start()
        thread.join()
        return Graph(search)

    monkeypatch.setattr(rl_envs.tabulation, "Graph", draw_elsewhere)
    with contextlib.suppress(TabulationError):  # the global generators have moved
        tabulate(Walk())
    assert set(map(type, drawn)) == {float}


def test_an_endless_tail_is_cut_below_1e_minus_12():
    def count_heads(env, _):
        heads = 0
        while random.random() < 0.5:
            heads += 1
        return heads, True, False

    outcomes = tabulate(walk(finish=count_heads)).mdp.outcomes(0, 0)
    assert sum(chance * heads for chance, _, heads, _ in outcomes) == pytest.approx(1, abs=1e-11)
    assert 0.5 ** len(outcomes) < 1e-12


def test_a_loop_that_can_run_out_of_tries_is_not_taken_for_an_endless_one():
    def try_40_times(env, _):
        tries = 0
        while tries < 40:
            tries += 1
            if random.random() < 0.05:
                return 1, True, False
        return 0, True, False

    assert solve(walk(finish=try_40_times)).start_value == pytest.approx(1 - 0.95**40, abs=1e-12)


def test_situations_in_a_loop_differ_by_what_the_caller_has_half_computed():
    def roll():
        while (value := random.randint(1, 3)) > 2:
            pass
        return value

    env = walk(finish=lambda *_: ((10 * roll() + roll()) ** 2, True, False))
    assert solve(env).start_value == pytest.approx((11**2 + 12**2 + 21**2 + 22**2) / 4, abs=1e-12)


@pytest.mark.parametrize("reseed", [lambda env: np.random.seed(3), lambda env: Walk.reset(env, seed=3)])
def test_a_fixed_seed_in_reset_makes_every_episode_the_same(reseed):
    def reset(env, seed=None, options=None):
        result = Walk.reset(env, seed=0)
        np.random.seed(0)
        reseed(env)
        return result

    def move(env, _):
        return (np.random.random() + env.np_random.random()) < 1.2

    env = walk(reset=reset, move=move, finish=ENDINGS["truncated"])
    assert tabulate(env).unwrapped.mdp.width == 1
    assert play(tabulate(env), [1] * 6) == play(env, [1] * 6)


def test_the_env_and_the_global_generators_are_left_as_they_were(tmp_path, capsys):
    def move(env, action):
        with open(tmp_path / "log.txt", "a") as file:
            file.write("moved")
        print("moved")
        return random.choice([0, 1]) * np.random.randint(2)

    env = gym.wrappers.TimeLimit(walk(move=move), 9)
    env.reset(seed=0)
    before = pickle.dumps((vars(env.unwrapped), random.getstate(), np.random.get_state()))
    functions = random.random, random.Random, np.random.default_rng, np.random.randint, open
    tabulate(env)
    assert before == pickle.dumps((vars(env.unwrapped), random.getstate(), np.random.get_state()))
    assert functions == (random.random, random.Random, np.random.default_rng, np.random.randint, open)
    assert (list(tmp_path.iterdir()), capsys.readouterr().out) == ([], "")


def endless():
    return walk(finish=lambda env, _: (env.steps % 2, False, False), look=lambda env: 0, move=lambda *_: 0)


def hoarding():
    def finish(env, _):
        env.coins = getattr(env, "coins", 0) + random.randint(0, 9)
        return env.coins, False, False

    return walk(finish=finish)


def test_ctrl_c_stops_a_search_that_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr(rl_envs.tabulation, "QUIET_SECONDS", 0)
    draw, calls = random.random, threading.local()

    def look(env):
        calls.count = getattr(calls, "count", 0) + 1
        if calls.count == 3000:
            signal.raise_signal(signal.SIGINT)
        return 0

    env = hoarding()
    type(env).look = look
    with pytest.raises(KeyboardInterrupt):
        tabulate(env)
    assert random.random is draw
    assert "Tabulating Walk: " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (hoarding, {"max_states": 500}, "more than 500 states; `coins` keeps growing"),
        (hoarding, {"max_calls": 5000}, "more than 5,000 calls; `coins` keeps growing"),
        (endless, {"max_calls": 5000}, "`steps` keeps growing"),
        (lambda: "CartPole-v1", {}, r"continuous draw .*cartpole.py, line \d+"),
        (lambda: "Pendulum-v1", {}, "its actions are Box"),
        (lambda: walk(move=lambda *_: random.shuffle(list(range(52)))), {}, "too many orders"),
        (lambda: walk(move=lambda *_: np.random.randint(9, size=20)[0]), {}, "more than 4,000,000 ways"),
        (lambda: walk(move=lambda *_: np.random.zipf(2)), {}, "`zipf` cannot be listed"),
        (lambda: walk(finish=lambda *_: (math.nan, True, False)), {}, "NaN"),
        (lambda: walk(reset=lambda env, **_: (vars(env).setdefault("x", 0), {}), step=leave_x), {}, "behind in `x`"),
        (Walk, {"state": lambda env: env.x > 1}, "`state=` leaves out `x`"),
    ],
)
def test_a_refusal_names_its_cause(make, options, cause):
    with pytest.raises(TabulationError, match=cause):
        tabulate(make(), **options)


def leave_x(env, action):
    env.x = min(env.x + action, 4)
    return env.x, 0, env.x == 4, False, {}


def test_state_leaves_out_what_cannot_be_proved_to_make_no_difference():
    def finish(env, reward):
        env.total = getattr(env, "total", 0) + env.x
        return reward + 0 * math.sqrt(env.total), env.x == 4, env.steps >= 6

    with pytest.raises(TabulationError, match="`total`"):
        tabulate(walk(finish=finish), max_states=2000)
    table = tabulate(gym.wrappers.OrderEnforcing(walk(finish=finish)), state=lambda env: env.x)
    assert exact_return(lambda _: 1, table) == pytest.approx(chance_within(6))


def test_a_rare_edit_of_a_large_constant_is_noticed():
    def finish(env, reward):
        if env.x == 3 and random.random() < 1e-6:
            env.field[77][77] = 1 - env.field[77][77]
        return reward * (1 + 1e6 * env.field[77][77]), env.x == 4, False

    def reset(env, seed=None, options=None):
        env.field[77][77] = 0
        return Walk.reset(env)

    env = walk(finish=finish, reset=reset, move=lambda _, action: 1)
    env.field = [[0] * 80 for _ in range(80)]
    assert solve(env).start_value == pytest.approx(2)


def test_planners_tabulate_once_and_again_after_any_change(monkeypatch):
    env = gym.wrappers.TimeLimit(Walk(), 6)
    first = solve(env, horizon=6)
    assert solve(gym.wrappers.TimeLimit(Walk(), 6), horizon=6).model.mdp is first.model.mdp
    assert exact_return(first, gym.wrappers.TimeLimit(Walk(), 5)) == pytest.approx(chance_within(5))
    monkeypatch.setitem(globals(), "PRIZE", 3.0)
    assert exact_return(first, env) == pytest.approx(3 * chance_within(6))
    monkeypatch.setattr(Walk, "move", lambda *_: 1)
    assert exact_return(first, env) == pytest.approx(3)
    assert exact_return(first, gym.wrappers.TransformReward(env, lambda reward: -reward)) == pytest.approx(-3)
    with pytest.raises(NoModelError, match="CartPoleEnv cannot be tabulated: a continuous draw"):
        solve("CartPole-v1")


def test_learning_and_comparing_take_the_env_as_it_is_given(monkeypatch, interpreted):
    monkeypatch.setattr(rl_envs.tabulation, "_find", None)
    env = gym.wrappers.TimeLimit(Walk(), 7)
    TDPrediction("TabularPolicy", env, seed=0).learn(100)
    assert not compare([QLearning], env, total_timesteps=100, n_seeds=1, n_jobs=1).outcomes[0].exact
    with pytest.raises(NoModelError):
        model_of(env)


def test_reports_say_whose_optimum_it_is(interpreted):
    table = tabulate(gym.wrappers.TimeLimit(walk(look=lambda env: env.x // 2), 7))
    note = "The observations hide x, so the optimum is that of a player who sees everything."
    assert table.unwrapped.hides_state
    assert note in repr(solve(table))
    results = compare([QLearning], table, total_timesteps=100, n_seeds=1, n_jobs=1)
    assert results.envs == ["Walk"]
    assert note in " ".join(str(results.summary()).split())


def test_planners_tell_apart_envs_that_differ_only_in_a_default_a_partial_or_a_table():
    def paying(reward):
        return gym.make("rl_envs/MDP-v0", T=np.ones((1, 2, 1)), R=np.full((1, 2), reward))

    variants = (
        lambda k: (paying(1), lambda r, k=k: k * r),
        lambda k: (paying(1), functools.partial(operator.mul, k)),
        lambda k: (paying(k), float),
    )
    for variant in variants:
        assert [solve(gym.wrappers.TransformReward(*variant(k)), horizon=1).start_value for k in (2, 3)] == [2, 3]


def test_a_built_in_env_under_a_wrapper_is_tabulated_too():
    env = gym.make("rl_envs/Grid4x3-v0")
    doubled = gym.wrappers.TransformReward(env, lambda reward: 2 * reward)
    assert solve(doubled).start_value == pytest.approx(2 * solve(env).start_value)


def test_the_fields_of_a_users_dynamics_name_the_state():
    class Counting(rl_envs.Dynamics):
        cell: int = 0

        def reset(self, random):
            self.cell = 0

        def step(self, action, random):
            self.cell += action
            return -1.0, self.cell == 3

        def observe(self):
            return self.cell

    table = tabulate(rl_envs.DynamicsEnv(Counting(), spaces.Discrete(4), spaces.Discrete(2))).unwrapped
    assert table.state_values(2) == {"dynamics.cell": 2}
