"""Values and policies over one or two dimensions of an observation, with no model."""

from contextlib import ExitStack

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver

from rl_agents import QLearning, plot_policy, plot_values, record, solve
from rl_agents.plots.slices import Slice, View
from rl_agents.viewer.arguments import runs_for
from rl_agents.viewer.dashboard import Dashboard
from rl_agents.viewer.overlays import chosen
from rl_envs.rendering import canvas

MOVES = [(0, -1), (1, 0), (-1, 0), (0, 1)]
NAN = np.nan
STEPS_LEFT = np.array([[3, 2, 1, NAN], [4, NAN, 2, 1], [5, 4, 3, 2]])
FORMS = {
    "Discrete": (spaces.Discrete(12), lambda r, c: 4 * r + c),
    "Discrete from 1": (spaces.Discrete(12, start=1), lambda r, c: 4 * r + c + 1),
    "MultiDiscrete": (spaces.MultiDiscrete([3, 4]), lambda r, c: np.array([r, c])),
    "Tuple": (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(4)]), lambda r, c: (r, c)),
    "Box": (spaces.Box(0, 1, (2,)), lambda r, c: np.float32([r / 2, c / 3])),
    "open Box": (spaces.Box(-np.inf, np.inf, (2,)), lambda r, c: np.float32([r, c])),
    "one-hot": (spaces.MultiBinary((3, 4)), lambda r, c: np.eye(12, dtype=np.int8)[4 * r + c].reshape(3, 4)),
    "x and y": (spaces.Dict(x=spaces.Discrete(4), y=spaces.Discrete(3)), lambda r, c: {"x": c, "y": 2 - r}),
    "Dict": (
        spaces.Dict(goal=spaces.MultiDiscrete([3, 4]), me=spaces.MultiDiscrete([3, 4])),
        lambda r, c: {"goal": np.array([0, 3]), "me": np.array([r, c])},
    ),
}


class Room(gym.Env):
    """Three rows, four columns, a wall and a goal. It has no table and no picture."""

    action_space = spaces.Discrete(4)

    def __init__(self, form):
        self.observation_space, self.form = FORMS[form][0], form

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 2, 0
        return FORMS[self.form][1](*self.cell), {}

    def after(self, action):
        row, column = self.cell[0] + MOVES[action][0], self.cell[1] + MOVES[action][1]
        return (row, column) if 0 <= row < 3 and 0 <= column < 4 and (row, column) != (1, 1) else self.cell

    def step(self, action):
        self.cell = self.after(action)
        return FORMS[self.form][1](*self.cell), -1.0, self.cell == (0, 3), False, {}


class MaskedRoom(Room):
    def action_masks(self):
        return np.array([self.after(action) != self.cell for action in range(4)])


class Weighted:
    """A model whose value is a weighted sum of the observation."""

    def __init__(self, *weights):
        self.weights = weights

    def predict(self, observation):
        return int(self.value(observation) > 0), None

    def value(self, observation):
        return np.asarray(observation) @ self.weights


def axes():
    return Figure().subplots()


def cells(ax):
    """The picture's numbers from the top left, and the middles of its columns and rows."""
    values, (left, right, bottom, top) = ax.images[0].get_array().filled(NAN), ax.images[0].get_extent()
    x, y = (
        np.linspace(a, b, 2 * n + 1)[1::2] for a, b, n in ((left, right, values.shape[1]), (top, bottom, len(values)))
    )
    return values, x, y[:, None]


@pytest.mark.parametrize("form", FORMS)
def test_a_grid_of_ones_own_is_drawn_as_it_is_printed(form):
    env = Room(form)
    assert Slice(env, View(), 10).moves == MOVES
    values, *_ = cells(plot_values(solve(env), env, axes()))
    np.testing.assert_allclose(values, -STEPS_LEFT)
    (arrows,) = (ax := plot_policy(lambda _: 2, env, axes())).findobj(Quiver)
    assert len(arrows.U) == 12 and not arrows.U.any() and ((arrows.V < 0) == ax.yaxis_inverted()).all(), "all point up"


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("kind", [Room, MaskedRoom])
def test_a_table_is_blank_where_it_has_never_been(kind):
    model = QLearning("TabularPolicy", kind("Dict"), gamma=1, learning_rate=1.0, epsilon=1.0, seed=0).learn(1500)
    np.testing.assert_allclose(cells(plot_values(model, ax=axes()))[0], -STEPS_LEFT)
    with pytest.raises(ValueError, match="no observation of this slice"):
        plot_values(model, ax=axes(), at={"goal": (1, 1)})


@pytest.mark.parametrize(
    ("env_id", "options", "moves"),
    [
        ("FrozenLake-v1", {}, [(0, -1), (1, 0), (0, 1), (-1, 0)]),
        ("FrozenLake8x8-v1", {}, [(0, -1), (1, 0), (0, 1), (-1, 0)]),
        ("CliffWalking-v1", {}, [(-1, 0), (0, 1), (1, 0), (0, -1)]),
        ("rl_envs/FourRooms-v0", {"king_moves": True}, "its own"),
        ("rl_envs/WindyGrid-v0", {}, "its own"),
        ("rl_envs/RandomMDP-v0", {}, None),
        ("rl_envs/RiverSwim-v0", {}, None),
        ("rl_envs/Gambler-v0", {"goal": 11}, None),
    ],
)
def test_grids_are_told_from_other_envs_by_their_moves(env_id, options, moves):
    env = gym.make(env_id, **options)
    cut = Slice(FlattenObservation(env), View(), 10)
    assert cut.moves == (list(env.unwrapped.moves) if moves == "its own" else moves)
    assert len(cut.dims) == (2 if moves else 1)


def test_any_two_dimensions_with_the_others_held():
    model = Weighted(1, 10, 100, 1000)
    ax = plot_values(model, "CartPole-v1", axes(), dims={"Angular_Velocity": (-1, 3), 0: None}, at={1: 2, "angle": 0.1})
    values, x, y = cells(ax)
    assert values == pytest.approx(1000 * x + y + 30, abs=1e-2)
    assert ax.get_xlim() == pytest.approx((-1, 3)) and ax.get_ylim() == pytest.approx((-4.8, 4.8))
    assert ax.get_xlabel() == "angular velocity\n(at velocity = 2, angle = 0.1)"
    x, y = plot_values(model, "CartPole-v1", axes(), dims="angle", at=[1, 1, 1, 1]).lines[0].get_data()
    assert y == pytest.approx(100 * x + 1011)


def test_policies_over_continuous_observations():
    actions, _, velocity = cells(plot_policy(Weighted(0, 1), "MountainCar-v0", axes()))
    assert (actions == (velocity > 0)).all()
    torque, angle, speed = cells(plot_policy(lambda seen: seen[1:2] + seen[2:] / 8, "Pendulum-v1", axes()))
    assert torque == pytest.approx(np.sin(angle) + speed / 8, abs=1e-6)


def test_gymnasiums_blackjack_is_drawn_as_ours_is():
    ours, theirs = "rl_envs/Blackjack-v0", gym.make("Blackjack-v1", sab=True)
    for plot in plot_values, plot_policy:
        np.testing.assert_allclose(*(cells(plot(solve(env), env, axes()))[0] for env in (ours, theirs)), atol=1e-9)


def test_taxi_is_drawn_on_its_map():
    best, at = solve("Taxi-v4"), {"passenger": "in taxi", "destination": "r"}
    ax = plot_values(best, "Taxi-v4", axes(), at=at)
    assert cells(ax)[0][0].tolist() == [20, 19, 14, 13, 12], "the way from the third column leads round a wall"
    walls = {(line.get_xdata()[0], np.mean(line.get_ydata())) for line in ax.lines}
    assert walls == {(1.5, 0), (1.5, 1), (0.5, 3), (0.5, 4), (2.5, 3), (2.5, 4)}
    assert {"drop\noff", *"RGYB"} == {text.get_text() for text in plot_policy(best, "Taxi-v4", axes(), at=at).texts}


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        ("Dict", {"dims": "you"}, r"no dimension 'you'; it has 0 'goal\[0\]'"),
        ("Dict", {"dims": ("me", "goal")}, "one dimension or two"),
        ("Dict", {"dims": "me", "at": {2: 0}}, "both shown"),
        ("Dict", {"at": {"goal": 1}}, "as many values"),
        ("Dict", {"at": {"goal": (3, 0)}}, "from 0 to 2"),
        ("Box", {"dims": {0: (1, 0)}}, "must rise"),
        ("Box", {"at": 5}, "outside"),
        ("Box", {"shape": (3, 4)}, "Discrete or one-hot"),
        ("Discrete", {"shape": (3, 3)}, "multiply to the env's 12"),
        ("Discrete", {"component": 1}, "component must be"),
    ],
)
def test_a_wrong_slice_is_named(form, options, message):
    with pytest.raises(ValueError, match=message):
        plot_policy(None, Room(form), axes(), **options)


def dashboard_of(model, env, steps=None, overlays=None, **view):
    drawn = chosen(overlays)._replace(view=View(**view))
    return Dashboard(runs_for(model, env, ExitStack(), steps, 0, True, drawn), *drawn[:2], False, False)


def test_the_viewers_slice_follows_the_agent_except_where_it_is_held():
    best, env = solve("Taxi-v4"), gym.make("Taxi-v4")
    for at, passengers in (None, {3, 4}), ({"passenger": 1}, {1}):
        (panel,), seen = (dashboard := dashboard_of(best, env, at=at)).panels, set()
        for _ in range(9):
            dashboard.advance(1)
            panel.refresh("values", True, False)
            *_, passenger, destination = env.unwrapped.decode(panel.run.observation)
            seen.add(passenger := at["passenger"] if at else passenger)
            states = [env.unwrapped.encode(*divmod(cell, 5), passenger, destination) for cell in range(25)]
            assert panel.layers.heat.values.tolist() == best.v[states].tolist()
        assert seen == passengers


@pytest.mark.usefixtures("interpreted")
def test_an_env_with_no_picture_is_watched_while_it_learns():
    model = QLearning("TabularPolicy", env := Room("Tuple"), seed=0)
    (panel,) = (dashboard := dashboard_of(model, None, 100, "visits")).panels
    dashboard.advance(50)
    dashboard.draw(canvas.blank((600, 500)), 15)
    assert np.nansum(panel.layers.heat.values) == 50 and tuple(panel.quantities.trail[-1]) == env.cell


@pytest.mark.usefixtures("interpreted")
def test_a_learner_with_bins_shows_its_visits_and_its_place():
    model = QLearning("TabularPolicy", "MountainCar-v0", policy_kwargs={"bins": 4}, seed=0)
    (panel,) = (dashboard := dashboard_of(model, None, 100, "visits")).panels
    dashboard.advance(50)
    panel.refresh("visits", False, False)
    assert np.nansum(panel.layers.heat.values) == 50 * 12**2, "a bin is 12 cells wide"
    assert panel.quantities.trail[-1] == pytest.approx(model.env.unwrapped.state)


@pytest.mark.parametrize("dims", [None, 1])
def test_a_slice_is_drawn_at_any_size(dims):
    dashboard = dashboard_of(solve(Room("Box")), Room("Box"), None, ["q", "policy"], dims=dims)
    dashboard.advance(3)
    for size in (160, 120), (900, 200), (333, 901):
        dashboard.draw(surface := canvas.blank(size), 12)
    assert canvas.pixels(surface).std() > 10


def test_a_function_is_asked_only_about_its_episode_unless_overlays_are_requested():
    calls = []
    record(lambda seen: calls.append(seen) or 0, "MountainCar-v0", max_steps=2)
    assert len(calls) == 2


@pytest.mark.slow
def test_sb3_models_are_plotted_in_the_envs_own_units():
    sb3, torch = pytest.importorskip("stable_baselines3"), pytest.importorskip("torch")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    envs = VecNormalize(DummyVecEnv([lambda: gym.make("MountainCar-v0")]))
    model = sb3.A2C("MlpPolicy", envs, seed=0)
    envs.obs_rms.mean[:], envs.obs_rms.var[:] = (-0.5, 0), (0.25, 0.0004)
    for env in None, "MountainCar-v0":
        values, x, y = cells(plot_values(model, env, axes()))
        seen = torch.tensor([[(x[70] + 0.5) / 0.5, y[20, 0] / 0.02]], dtype=torch.float32)
        assert values[20, 70] == pytest.approx(model.policy.predict_values(seen).item(), abs=1e-4)


def test_access_control_is_mapped_by_free_servers_and_payment():
    env = gym.make("rl_envs/AccessControl-v0", n_servers=3, payments=(1, 8))
    exact = solve(env, 0.9)
    ax = plot_values(exact, env, Figure().subplots())
    assert ax.images[0].get_array().tolist() == [exact.v[1::2].tolist(), exact.v[::2].tolist()]
    assert {label.get_position()[1]: label.get_text() for label in ax.get_yticklabels()} == {0: "1", 1: "8"}


def test_the_racetrack_is_mapped_with_the_way_from_each_start():
    env = gym.make("rl_envs/Racetrack-v0", layout=["#####F", "S....F"], noise=0)
    exact = solve(env)
    values = plot_values(exact, env, Figure().subplots()).images[0].get_array()
    assert values.mask[0, :5].all() and values[1, :5].tolist() == [-3, -2, -2, -1, -1]
    (way,) = plot_policy(exact, env, Figure().subplots()).lines
    assert way.get_xdata()[[0, 1, -1]].tolist() == [0, 1, 5] and len(way.get_xdata()) == 4


@pytest.mark.parametrize("dims", ["position", None])
def test_dollar_signs_in_the_names_of_actions_start_no_formula(dims):
    env = gym.make("MountainCar-v0")
    env.unwrapped.action_names = "bet $^ or $2", "pass", r"$\foo$"
    ax = plot_policy(lambda observation: 0, env, Figure().subplots(), dims=dims)
    ax.figure.draw_without_rendering()
    assert (ax if dims else ax.child_axes[0]).get_yticklabels()[0].get_text() == r"bet \$^ or \$2"
