"""A log gives the same result in every form, and that result is the one of the run that it records."""

import collections
import csv
import io
import itertools

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import rl_agents as rl
from rl_agents.logs import columns as columns_module
from rl_agents.logs import csv_file

pytestmark = pytest.mark.usefixtures("interpreted")
NAMES = ["state", "action", "reward", "next_state", "done"]
SPACES = spaces.Discrete(9), spaces.Discrete(3)
ROWS = [(0, 2, 0.5, 1, False), (1, 2, -1250.25, 2, False), (2, 1, 1.125, 6, True), (0, 2, 1000, 1, False)]


def agent(pair=SPACES, cls=rl.QLearning, **settings):
    return cls("TabularPolicy", pair, **{"learning_rate": 0.5, "gamma": 0.9} | settings)


def by_hand(rows):
    q = np.zeros((9, 3))
    for s, a, r, t, done in rows:
        q[s, a] += 0.5 * (r + (0 if done else 0.9 * q[t].max()) - q[s, a])
    return q


def random_episodes(random, n=6):
    """State 8 is terminal."""
    episodes = []
    for length in random.integers(1, 6, n):
        states = [*random.integers(8, size=length).tolist(), 8]
        steps = itertools.pairwise(states)
        episodes.append([(s, int(random.integers(3)), round(random.normal(), 2), t, t == 8) for s, t in steps])
    return episodes


def as_csv(rows, header=NAMES, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows([header, *rows])
    return io.StringIO(file.getvalue())


@pytest.mark.parametrize("seed", range(5))
def test_every_form_gives_what_is_worked_out_by_hand(seed):
    episodes = random_episodes(np.random.default_rng(seed))
    rows = list(itertools.chain(*episodes))
    frame, step = (
        pd.DataFrame(rows, columns=NAMES),
        collections.namedtuple("Step", "state action next_state reward over"),
    )
    forms = [
        *(episodes, rows, iter(rows), np.array(rows), list(np.array(rows)), [np.array(e) for e in episodes]),
        *([row[:4] for row in rows], [[row[:4] for row in e] for e in episodes], np.array(rows)[:, :4]),
        *(frame, frame[NAMES[::-1]], frame[NAMES[:4]], frame.astype(str), pd.DataFrame(rows), frame.convert_dtypes()),
        *(frame.to_dict("list"), frame.to_dict("records"), frame.to_records()),
        [pd.DataFrame(e, columns=NAMES) for e in episodes],
        [step(s, a, t, r, done) for s, a, r, t, done in rows],
        io.StringIO(frame.to_csv()),
        io.StringIO(frame.to_csv(sep=";", decimal=",")),
    ]
    for form in forms:
        model = agent().learn_from(form)
        assert model.q_table == pytest.approx(by_hand(rows)) and model.num_timesteps == len(rows)


class Recorder(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.rows = []

    def reset(self, **kwargs):
        self.last, info = self.env.reset(**kwargs)
        return self.last, info

    def step(self, action):
        result = self.env.step(action)
        self.rows.append((self.last, action, result[1], result[0], result[2], result[3]))
        self.last = result[0]
        return result


@pytest.mark.parametrize(
    ("cls", "policy", "env_id", "settings"),
    [
        (rl.SarsaLambda, "TabularPolicy", "FrozenLake-v1", {"policy_kwargs": {"initial_value": 1}}),
        (rl.MonteCarlo, "TabularPolicy", "Blackjack-v1", {}),
        (rl.QLearning, "LinearPolicy", "CartPole-v1", {}),
        (rl.A2C, "LinearPolicy", "CartPole-v1", {}),
    ],
)
def test_a_runs_log_teaches_what_the_run_did(cls, policy, env_id, settings, learned, tmp_path):
    env, settings = Recorder(gym.make(env_id)), settings | {"learning_rate": 0.01, "seed": 0}
    run = cls(policy, env, **settings).learn(total_episodes=4)
    header = ["obs", "action", "reward", "next_obs", "terminated", "truncated"]
    cells = [[cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in row] for row in env.rows]
    (tmp_path / "log.csv").write_text(as_csv(cells, header).getvalue())
    spread = np.array([np.hstack(row) for row in env.rows])
    for form in env.rows, spread, tmp_path / "log.csv", pd.read_csv(tmp_path / "log.csv"):
        assert learned(cls(policy, (env.observation_space, env.action_space), **settings).learn_from(form)) == learned(
            run
        )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffState , Action,REWARD,Next State,Done\r\n0,2,.5,1,no\r\n\r\n1,2,−1250.25,2,FALSE\r\n2,1,1.125,6,TRUE\r\n"
        "0,2,1e3,1,0\r\n,,,,",
        "My run\n\nsep=;\ns;a;r;s';terminal;\n-;-;[pt];-;-;\n0;2;0,5;1;0;\n"
        "1;2;-1.250,25;2;0;\n2;1;1,125;6;1;\n0;2;1.000;1;0;",
        's,a,r,sp,done\n0,2,0.5,1,0\n1.0,2,"(1,250.25)",2,0\n# note\n'
        's,a,r,sp,done\n2,1,1.125,6,1\n0,2,"1,000",1,0\n```',
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "log.csv").write_bytes(text.encode())
    assert (agent().learn_from(tmp_path / "log.csv").q_table == by_hand(ROWS)).all()


@pytest.mark.parametrize("seed", range(20))
def test_random_dialects(seed, monkeypatch):
    monkeypatch.setattr(csv_file, "CELLS_PER_BATCH", 20)
    random = np.random.default_rng(seed)
    rows, order = list(itertools.chain(*random_episodes(random))), random.permutation(6)
    header, *cells = ([(*row, "a, b")[k] for k in order] for row in [[name.upper() for name in NAMES], *rows])
    file = as_csv(cells, header, delimiter=",;\t|"[seed % 4], quoting=seed % 3, lineterminator="\r\n"[seed % 2 :])
    assert agent().learn_from(file).q_table == pytest.approx(by_hand(rows))


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("x,a,r,sp\n0,1,1,2", {"columns": {"observation": "X"}}, "no observation.*columns="),
        ("s,obs,a,r,sp\n0,5,1,1,2", {"columns": {"observation": "s"}}, "could each be.*columns="),
        ("0,1,2,1", {"columns": ["state", "action", "next_state", "reward"]}, "no header.*columns="),
        ("s;a;r;sp\n0;1;1,000;2", {"decimal": ","}, "line 2.*decimal="),
        ("s;a;r;sp\n0;1;1.000;2", {"decimal": "."}, "line 2.*decimal="),
        ("episode,s,a,r,sp\n1,0,1,1,0", {"ending": "terminated"}, "line 2.*ending="),
    ],
)
def test_an_ambiguity_names_the_argument_that_settles_it(text, settings, message):
    with pytest.raises(ValueError, match=message):
        agent().learn_from(io.StringIO(text))
    assert agent().learn_from(io.StringIO(text), **settings).q_table[0, 1] == 0.5


def test_with_no_ending_column_it_asks_where_the_ending_matters():
    def optimist():
        return agent(policy_kwargs={"initial_value": 10}, learning_rate=1)

    with pytest.raises(ValueError, match="episode 0, step 0.*ending="):
        optimist().learn_from([[(0, 1, 1.0, 8)]])
    values = [optimist().learn_from([[(0, 1, 1.0, 8)]], ending=e).q_table[0, 1] for e in ("terminated", "truncated")]
    assert values == [1, 10]


@pytest.mark.parametrize("seed", range(3))
def test_default_settings_need_no_ending_column_on_any_pass(seed):
    rows = list(itertools.chain(*random_episodes(np.random.default_rng(seed))))
    with_it, without = (
        rl.QLearning("TabularPolicy", SPACES).learn_from(log).learn_from(log) for log in (rows, [r[:4] for r in rows])
    )
    assert (with_it.q_table == without.q_table).all()


def test_done_beside_truncated_is_not_a_termination():
    log = {"s": [0, 1], "a": [0, 0], "r": [0, 0], "sp": [5, 5], "done": [1, 1], "timeout": [1, 0]}
    assert agent(policy_kwargs={"initial_value": 10}, learning_rate=1).learn_from(log).q_table[:2, 0].tolist() == [9, 0]


@pytest.mark.parametrize("cell", ["[1 2]", '"(1, 2)"', '"array([1, 2], dtype=int8)"', '"(np.int64(1), np.int64(2))"'])
def test_an_observation_in_one_cell_or_several(cell):
    pair = spaces.MultiDiscrete([3, 3]), spaces.Discrete(1)
    for text in f"s,a,r,sp,done\n{cell},0,4,,1", "obs[1],obs[0],a,r,next_obs_0,next_obs_1,done\n2,1,0,4,,,1":
        assert agent(pair).learn_from(io.StringIO(text)).value((1, 2)) == 2


def test_large_whole_numbers_stay_apart():
    log = f"s,a,r,sp\n{2**60},0,2,0\n{2**60 + 1},0,4,0"
    model = agent((spaces.Discrete(2**62), spaces.Discrete(1))).learn_from(io.StringIO(log))
    assert model.value(np.array([2**60, 2**60 + 1])).tolist() == [1, 2]


def test_masks_and_next_actions_may_be_columns():
    log = {"s": [0], "a": [0], "r": [0], "sp": [1], "mask": [[1, 0, 0]], "next_mask": [[1, 1, 0]], "next_action": [0]}
    settings = {"policy_kwargs": {"initial_value": [10, 20, 30]}, "learning_rate": 1, "action_masks": "env"}
    assert [agent(cls=cls, **settings).learn_from(log).value(0) for cls in (rl.QLearning, rl.Sarsa)] == [18, 9]
    with pytest.raises(ValueError, match="next_action_masks"):
        agent(**settings).learn_from(ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s,a,r,sp\n0,1,1,2\n\n2,1,n/a,3", "line 4: the reward 'n/a' is not a number"),
        ("s,a,r,sp\n0,1,,2", "line 2: the reward nan"),
        ("s,a,r,sp\n0,3,1,2", "line 2: the action 3 is outside"),
        ("s,a,r,sp\n0.5,1,1,2", "line 2: the observation 0.5 is outside"),
        ("s,a,r,sp,done\n0,1,1,2,", "line 2: done must be"),
        ("s,a,r,sp\n0,1,1,5,2", "line 2 has 5 cells"),
        ("s,a,r,sp\n0,1,1,2\n2,1", "line 3 has 2 cells"),
        ("ep,s,a,r,sp,done\n1,0,1,1,2,0\n2,0,1,1,2,1\n1,2,1,1,3,1", "line 2: episode 1 goes on"),
        ("s,a,r,sp\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_bad_file_is_named_by_line_and_nothing_is_learned(text, message):
    model = agent()
    with pytest.raises(ValueError, match=message):
        model.learn_from(io.StringIO(text))
    assert model.num_timesteps == 0


def test_the_limit_on_size(monkeypatch):
    monkeypatch.setattr(columns_module, "MAX_ROWS", 3)
    for log in ROWS, itertools.repeat(ROWS[0]), [ROWS[:2], ROWS[2:]], as_csv(ROWS), pd.DataFrame(ROWS):
        with pytest.raises(ValueError, match="limit of 3 rows"):
            agent().learn_from(log)


def test_an_agent_with_no_env_saves_and_later_takes_one(tmp_path):
    env = gym.make("FrozenLake-v1")
    model = agent((env.observation_space, env.action_space)).learn_from([]).learn_from(ROWS)
    with pytest.raises(ValueError, match="no env"):
        model.learn(1)
    model.save(tmp_path / "model")
    loaded = rl.QLearning.load(tmp_path / "model", env=env)
    assert loaded.value(2) == model.value(2) > 0
    assert loaded.learn(5).num_timesteps == 5
