"""A table that keeps rows only for what it has met learns exactly what one that is laid out does."""

import copy
import io
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rl_agents as rl
from rl_agents.spaces import growing

pytestmark = pytest.mark.usefixtures("interpreted")
N = 200


class Ring(gym.Env):
    """Random jumps around a ring, where action 2 is legal only on even places."""

    observation_space, action_space = spaces.Discrete(N), spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = int(self.np_random.integers(N)), 0
        return self.show(self.place), {}

    def step(self, action):
        self.place, self.time = int(self.place + action + self.np_random.integers(5)) % N, self.time + 1
        return self.show(self.place), self.place % 7 - float(action), self.place % 23 == 0, self.time == 9, {}

    def action_masks(self):
        return np.array([True, True, self.place % 2 == 0])

    def show(self, place):
        return place


class Missions(gym.Space):
    """Like Minigrid's: a space of strings of a class of its own."""

    def __init__(self):
        super().__init__(dtype=str)

    def __eq__(self, other):
        return isinstance(other, Missions)

    def contains(self, x):
        return isinstance(x, str)


class HugeRing(Ring):
    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (3, 3, 3), np.uint8), direction=spaces.Discrete(4), mission=Missions()
    )

    def show(self, place):
        image = np.full((3, 3, 3), place // 8, np.uint8)
        return {"image": image, "direction": place % 4, "mission": ["go", "prends la clé"][place // 4 % 2]}


class Board(Ring):
    observation_space = spaces.Box(-1, 1, (6, 7), np.int8)

    def show(self, place):
        return np.resize(place >> np.arange(8) & 1, (6, 7)) * -1.0  # of another type than its space, as is common


@pytest.fixture(autouse=True)
def small_start(monkeypatch):
    monkeypatch.setattr(growing, "FIRST_ROWS", 8)


def answers(model, env):
    each = [env.show(place) for place in range(N)]
    batch, masks = model.learner.states.observations.stack(each), np.ones(3, bool)
    given = {"action_masks": masks} if model.action_masks else {}
    return (
        model.value(batch, **given).tolist(),
        model.action_probs(batch, **given).tolist(),
        model.history.returns.tolist(),
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("q-learning", {"policy_kwargs": {"initial_value": 3}, "epsilon": lambda remaining: remaining**2}),
        ("sarsa-lambda", {}),
        ("dyna-q", {"planning_steps": 2, "kappa": 0.01}),
        ("monte-carlo", {}),
        ("mc-prediction", {"behavior_policy": "uniform"}),
        ("ppo", {"n_steps": 50, "batch_size": 25, "n_epochs": 1}),
        ("dqn", {"buffer_size": 100, "batch_size": 2, "learning_starts": 10}),
    ],
)
def test_it_learns_what_a_laid_out_table_does(name, settings):
    small, huge = (rl.AGENTS[name]("TabularPolicy", env(), seed=1, **settings).learn(250) for env in (Ring, HugeRing))
    assert huge.learner.features.size >= 128 and answers(small, Ring()) == answers(huge, HugeRing())


def test_new_rows_start_where_centring_has_moved_the_others():
    small, huge = (rl.QLearning("TabularPolicy", env(), action_masks=False) for env in (Ring, HugeRing))
    for model, env in (small, Ring()), (huge, HugeRing()):
        for place in range(40):
            model.update(env.show(place), 0, 5.0 + place % 3, env.show(place + 1))
    assert small.value(N - 1) > 500 and answers(small, Ring()) == answers(huge, HugeRing())


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(rl.AGENTS.keys() - {"lin-ucb", "posterior-sampling"}))
def test_so_does_every_tabular_agent(name):
    settings = {"n_steps": 50, "batch_size": 25, "n_epochs": 1} if name == "ppo" else {}
    small, huge = (rl.AGENTS[name]("TabularPolicy", env(), seed=1, **settings).learn(250) for env in (Ring, Board))
    assert small.history.returns.tolist() == huge.history.returns.tolist()
    assert [small.value(s, np.ones(3)) for s in range(N)] == [huge.value(Board().show(s), np.ones(3)) for s in range(N)]


@pytest.mark.parametrize("callback", [None, lambda *_: True])
def test_with_a_vector_env(callback):
    def trained(env):
        envs = gym.vector.SyncVectorEnv([env] * 3)
        return rl.SarsaLambda("TabularPolicy", envs, seed=2).learn(240, callback=callback)

    assert answers(trained(Ring), Ring()) == answers(trained(HugeRing), HugeRing())


def test_rows_are_listed_and_predicting_adds_none():
    small, huge = (rl.QLearning("TabularPolicy", env(), seed=0).learn(100) for env in (Ring, HugeRing))
    met = huge.table_observations
    places = [int(8 * one["image"][0, 0, 0]) + 4 * (one["mission"] != "go") + one["direction"] for one in met]
    assert (huge.q_table == small.q_table[places]).all() and (huge.v_table == small.v_table[places]).all()
    assert huge.visit_counts.sum() == 100 and small.table_observations == list(range(N))
    new = HugeRing().show(0) | {"mission": "never seen"}
    assert huge.predict(new, deterministic=True, action_masks=[0, 1, 1])[0] == 1 and not huge.q_values(new).any()
    assert len(huge.q_table) == len(met)
    with pytest.raises(ValueError, match="pass action_masks"):
        huge.predict(new)
    with pytest.raises(ValueError, match="outside"):
        huge.q_values(new | {"direction": 4})


def test_it_saves_and_resumes(tmp_path):
    settings = {"seed": 3, "learning_rate": 0.1, "epsilon": 0.2}
    uncut, env = rl.SarsaLambda("TabularPolicy", HugeRing(), **settings).learn(200), HugeRing()
    first = rl.SarsaLambda("TabularPolicy", env, **settings).learn(45)
    first.save(tmp_path / "model")
    twin = copy.deepcopy(first)
    assert answers(rl.load(tmp_path / "model"), env) == answers(first, env)
    for model in twin, rl.SarsaLambda.load(tmp_path / "model", env=env, force_reset=False):
        assert answers(model.learn(155, reset_num_timesteps=False), env) == answers(uncut, env)


@pytest.mark.parametrize("ends", [[42, 42], [42, 83], np.arange(1, 85)])
def test_damaged_rows_are_refused(ends):
    model = rl.QLearning("TabularPolicy", (Board.observation_space, Board.action_space))
    model.update(Board().show(1), 0, 1.0, Board().show(2))
    model.save(whole := io.BytesIO())
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(damaged := io.BytesIO(), "w") as target:
        for name in source.namelist():
            with target.open(name, "w") as entry:
                np.save(entry, ends) if name == "observations/ends.npy" else entry.write(source.read(name))
    with pytest.raises(rl.SavedFileError, match="rows|lengths"):
        rl.QLearning.load(damaged)


def test_logs_and_single_steps_add_rows():
    env, random = HugeRing(), np.random.default_rng(0)
    rows = [(s, a, 1.0, t, False) for s, a, t in random.integers([N, 3, N], size=(60, 3)).tolist()]
    shown = [(env.show(s), a, r, env.show(t), done) for s, a, r, t, done in rows]
    small, whole, stepped = (
        rl.QLearning("TabularPolicy", (each.observation_space, each.action_space)) for each in (Ring, env, env)
    )
    for row in shown:
        stepped.update(*row)
    expected = answers(small.learn_from(rows), Ring())[:2]
    assert answers(whole.learn_from(shown), env)[:2] == answers(stepped, env)[:2] == expected


def test_what_cannot_work_is_refused():
    model = rl.QLearning("TabularPolicy", Board())
    with pytest.raises(ValueError, match="order in which it met"):
        model.set_parameters(model.get_parameters())
    with pytest.raises(ValueError, match="laid out"):
        rl.PosteriorSampling("TabularPolicy", Board())
    with pytest.raises(ValueError, match="FilterObservation"):
        rl.PPO("MlpPolicy", HugeRing())
    with pytest.raises(ValueError, match="discrete actions"):
        rl.REINFORCE("TabularPolicy", (Board.observation_space, spaces.Box(-1, 1)))
