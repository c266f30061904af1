"""Input that can be read in two ways is refused, and each reading can be asked for."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse

from rl_envs import FiniteMDP, GridWorld, Tile

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def values(T, R, gamma, fixed=()):
    """Value iteration on T[s, a, s′] and R[s, a], where the `fixed` states are worth their best reward."""
    v = np.zeros(len(T))
    for _ in range(1000):
        v = (R + gamma * T @ v).max(axis=1)
        v[list(fixed)] = R.max(axis=1)[list(fixed)]
    return v


@quick
@given(
    st.integers(0, 10**6), st.integers(2, 4), st.sampled_from([np.asarray, list, np.ndarray.tolist, sparse.coo_array])
)
def test_square_arrays_need_an_order(make, solver, seed, n, form):
    random = np.random.default_rng(seed)
    T, R = random.dirichlet(np.ones(n), (n, n)), random.normal(size=(n, n, n))
    by_action = [sparse.csr_array(T[:, action]) for action in range(n)]
    for name, arrays in ("T", (form(T), R[..., 0])), ("R", (by_action, form(R))), ("R", (T.reshape(-1, n), form(R))):
        with pytest.raises(ValueError, match=rf"{name}\[s, a, s′\] or.*{name}\[a, s, s′\].*order="):
            FiniteMDP.from_arrays(*arrays)
    for env in (
        make("MDP", T=form(T), R=form(R), order="state-first"),
        make("MDP", T=form(T.swapaxes(0, 1)), R=form(R.swapaxes(0, 1)), order="action-first"),
        make("MDP", T=by_action, R=form(R.swapaxes(0, 1)), order="action-first"),
        make("MDP", T=by_action, R=(T * R).sum(axis=2)),
        make("MDP", T=T.reshape(-1, n), R=R.reshape(-1, n)),
    ):
        assert solver(env, 0.5).optimal() == approx(values(T, (T * R).sum(axis=2), 0.5))


def test_square_arrays_with_one_reading_need_none(make):
    same = np.full((2, 2, 2), 0.5)
    assert make("MDP", T=same, R=[[1, 2], [3, 4]]).P[0][1] == [(0.5, 0, 2, False), (0.5, 1, 2, False)]
    with_empty_rows = [[[1, 0], [0, 1]], [[0, 0], [0, 0]]]
    assert make("MDP", T=with_empty_rows, R=[1, 0], terminal=[1]).P[0][1] == [(1, 1, 1, True)]


def test_lists_that_may_mean_something_else(make):
    with pytest.raises(ValueError, match="both states or be a mask"):
        make("MDP", T=np.full((2, 1, 2), 0.5), R=[0, 0], start=0, terminal=[0, 1])
    with pytest.raises(ValueError, match="terminated must be true or false"):
        FiniteMDP.from_outcomes([[[(1.0, 0, False, -1.0)]]], [1])
    with pytest.raises(ValueError, match="actions, states, states"):
        make("MDP", T=np.eye(2), R=[0, 0], order="action-first")


def corridor(absorbing):
    T = np.zeros((4, 2, 4))
    T[1, 0, 0] = T[1, 1, 2] = T[2, 0, 1] = T[2, 1, 3] = 1
    T[0, :, 0] = T[3, :, 3] = absorbing
    return T


@pytest.mark.parametrize("gamma", [1, 0.9])
@pytest.mark.parametrize("absorbing", [True, False])
@pytest.mark.parametrize("shape", [(4,), (4, 2), (4, 2, 4)])
def test_a_terminal_states_own_reward_counts_or_is_refused(shape, absorbing, gamma, make, solver):
    by_state = np.array([-1, -0.04, -0.04, 1])
    arrays = {"T": corridor(absorbing), "R": np.broadcast_to(by_state, shape[::-1]).T, "terminal": [0, 3]}
    with pytest.raises(ValueError, match="terminal state 0.*pay_terminal=True.*pay_terminal=False"):
        make("MDP", **arrays)
    for pay, rewards in (True, by_state), (False, by_state * [0, 1, 1, 0]):
        env = make("MDP", **arrays, pay_terminal=pay)
        assert solver(env, gamma).optimal() == approx(values(corridor(True), rewards[:, None], gamma, fixed=(0, 3)))


def test_a_reward_for_entering_a_terminal_state_needs_no_argument(make, solver):
    R = np.broadcast_to([-1, 0, 0, 1], (4, 2, 4))
    assert solver(make("MDP", T=corridor(True), R=R, terminal=[0, 3]), 0.9).optimal() == approx([0, 0.9, 1, 0])
    with pytest.raises(ValueError, match="would be ignored"):
        make("MDP", pay_terminal=True)


@pytest.mark.parametrize("gamma", [1, 0.9, 0.5, 0])
@pytest.mark.parametrize("living", [-0.04, -2])
def test_each_edition_of_the_4x3_world_at_any_discount(gamma, living, make, solver):
    T, rewards = np.zeros((12, 4, 12)), np.full(12, float(living))
    rewards[[3, 5, 7]] = 1, 0, -1
    for row, column, action in np.ndindex(3, 4, 4):
        for turn, chance in (0, 0.8), (1, 0.1), (3, 0.1):
            y, x = row + (-1, 0, 1, 0)[(action + turn) % 4], column + (0, 1, 0, -1)[(action + turn) % 4]
            moves = 0 <= y < 3 and 0 <= x < 4 and (y, x) != (1, 1)
            T[4 * row + column, action, 4 * y + x if moves else 4 * row + column] += chance
    on_entry = T @ rewards
    on_entry[[3, 5, 7]] = 0
    for edition, R in (3, rewards[:, None]), (4, on_entry):
        env = make("Grid4x3", edition=edition, step_reward=living)
        assert solver(env, gamma).optimal() == approx(values(T, R, gamma, fixed=(3, 5, 7)))


def test_the_arrays_of_the_4x3_world_need_no_extra_state(make, solver):
    T, R, *_ = make("Grid4x3").mdp.to_arrays()
    assert values(T, R, 0.9) == approx(solver(make("Grid4x3"), 0.9).optimal())


def test_the_exits_of_the_4x3_world_can_be_changed(make, solver):
    assert solver(make("Grid4x3", goal_reward=10, hole_reward=-5)).optimal()[[3, 7]].tolist() == [10, -5]


@pytest.mark.parametrize("layout", [["####", "#SF#"], ["S..F"], ["SFFH"], ["GGF", "S.F"]])
def test_f_may_be_a_finish_line(layout):
    with pytest.raises(ValueError, match="floor, as in FrozenLake, or the finish.*tiles="):
        GridWorld(layout)
    with pytest.raises(ValueError, match="finish"):
        GridWorld([row.replace("F", ".") for row in layout], changes={5: layout})
    assert GridWorld(layout, tiles={"F": Tile(kind="floor")}).layout == tuple(layout)


@pytest.mark.parametrize("layout", ["S\n\n   G", "S   G", "S G", ["S #", "# G"], "S\n \nG", ["S.. ", " ..G"], "S \nG "])
def test_spaces_may_be_floor(layout):
    with pytest.raises(ValueError, match="spaces as floor, or without them.*blanks="):
        GridWorld(layout)
    rows = layout.split("\n") if isinstance(layout, str) else layout
    width = max(map(len, rows))
    assert GridWorld(layout, blanks="floor").layout == tuple(row.ljust(width).replace(" ", ".") for row in rows)
    assert GridWorld(layout, blanks="gaps").layout == tuple(row.replace(" ", "") for row in rows if row.strip())


@pytest.mark.parametrize(
    "layout", ["S . G", "S\tG", "\n    S#\n    CG\n    ", "S..\n    ..G", "G S S\nS S G", "S F\nH G"]
)
def test_spaces_that_can_only_be_gaps(layout):
    assert GridWorld(layout).layout == tuple("".join(line.split()) for line in layout.strip().splitlines())


@settings(quick, max_examples=300)
@given(st.data(), st.integers(1, 4), st.integers(2, 5))
def test_a_maze_with_spaces_for_floor_never_loses_cells(data, height, width):
    cells = data.draw(st.text("   #H", min_size=height * width - 2, max_size=height * width - 2))
    rows = ["".join(row) for row in np.reshape(data.draw(st.permutations("SG" + cells)), (height, width))]
    try:
        env = GridWorld(rows)
    except ValueError:
        return
    if list(env.layout) != [row.replace(" ", ".") for row in rows]:
        # Only blank lines above and below, indentation, and what is outside a border, are ever left out.
        marked = np.argwhere(np.array(list(map(list, rows))) != " ")
        (top, left), (bottom, right) = marked.min(axis=0), marked.max(axis=0) + 1
        assert list(env.layout) == [row[left:right].replace(" ", ".") for row in rows[top:bottom]]
        assert "#" in env.layout[0] or right == width
