import gymnasium as gym
import numpy as np
import pytest
from pytest import approx


def test_walk_values(make, solver):
    assert solver(make("RandomWalk")).evaluate() == approx(np.arange(1, 6) / 6)
    assert solver(make("RandomWalk19")).evaluate() == approx(np.arange(1, 20) / 10 - 1)
    assert [make(name).reset()[0] for name in ("RandomWalk", "RandomWalk19", "RandomWalk1000")] == [2, 9, 499]
    long = solver(make("RandomWalk1000"))
    assert long.evaluate()[[0, 99, 249, 499, 999]] == approx([-0.9220, -0.7542, -0.4727, -0.0009, 0.9220], abs=5e-5)
    long.r[:] = 1
    assert long.evaluate()[499] == approx(83.1524, abs=5e-5)


@pytest.mark.parametrize("p", [0.05, 0.5, 2 - 2**0.5, 0.95])
def test_corridor_values(p, make, solver):
    assert solver(make("ShortCorridor")).evaluate([1 - p, p])[0] == approx(-2 * (2 - p) / (p * (1 - p)))


@pytest.mark.parametrize(("aliased", "seen"), [(True, [0, 0, 0]), (False, [1, 2, 3])])
def test_corridor_observations(aliased, seen, make):
    env = make("ShortCorridor", aliased=aliased)
    env.reset()
    assert [env.step(action)[0] for action in (1, 0, 1)] == seen


def test_maximization_bias(make):
    env = make("MaximizationBias")
    assert env.reset(seed=0)[1]["action_mask"].tolist() == env.action_masks().tolist() == [1, 1] + [0] * 8
    assert list(env.P[0].values()) == [[(1, 1, 0, False)], [(1, 2, 0, True)]] * 5
    rewards = []
    for episode in range(10_000):
        env.reset()
        assert env.step(0)[:2] == (1, 0)
        rewards.append(env.step(episode % 10)[1])
    assert (np.mean(rewards), np.std(rewards)) == approx((-0.1, 1), abs=0.04)


@pytest.mark.parametrize(
    ("p", "values"),
    [
        (0.4, [0.002066, 0.043463, 0.16, 0.4, 0.403098, 0.64, 0.964333]),
        (0.25, [0.000073, 0.007085, 0.0625, 0.25, 0.250219, 0.4375, 0.837972]),
        (0.55, [0.181818, 0.865569, 0.993374, 0.999956, 0.999964, 1, 1]),
    ],
)
def test_gambler_values(p, values, make, solver):
    assert solver(make("Gambler", p_heads=p)).optimal()[[1, 10, 25, 50, 51, 75, 99]] == approx(values, abs=5e-7)


def test_an_illegal_stake_becomes_the_nearest_legal_one(make):
    env = make("Gambler", start=97)
    assert env.reset()[0] == 97 and np.flatnonzero(env.action_masks()).tolist() == [1, 2, 3]
    assert env.P[97][50] == env.P[97][3] == [(0.4, 100, 1, True), (0.6, 94, 0, False)]
    assert env.P[97][0] == env.P[97][1]


def test_car_rental_values(make, solver):
    model = solver(make("CarRental"), 0.9)
    policy, changed = np.full(441, 5), []
    while not changed or changed[-1]:
        v = model.evaluate(np.eye(11)[policy])
        better = model.q(v).argmax(axis=1)
        changed, policy = [*changed, np.sum(better != policy)], better
    assert changed == [318, 272, 79, 8, 0]
    assert v[[0, 440, 220, 420, 20]] == approx([421.4141, 636.9896, 574.9483, 554.9477, 567.7685], abs=5e-5)
    assert (policy[::21] - 5).tolist() == [0, 0, 0, 0, 0, 1, 2, 3, 3, 4, 4] + [5] * 10


def test_an_illegal_move_takes_the_cars_that_are_there(make):
    mdp = make("CarRental").mdp
    state = 2 * 21 + 1
    assert (np.flatnonzero(mdp.legal[state]) - 5).tolist() == [-1, 0, 1, 2]
    assert mdp.outcomes(state, 10) == mdp.outcomes(state, 7) and mdp.outcomes(state, 0) == mdp.outcomes(state, 4)


@pytest.mark.parametrize(("naturals", "values"), [(True, (-0.350111, -0.043113)), (False, (-0.353554, -0.046556))])
def test_blackjack_values(naturals, values, make, solver):
    env = make("Blackjack", naturals=naturals)
    model = solver(env)
    v = model.evaluate(np.eye(2)[[int(hand.total < 20) for hand in env.hands] + [0] * 3])
    assert (model.start(v), model.start(model.optimal())) == approx(values, abs=5e-7)
    assert v[env.state_of(13, 2, True)] == approx(-0.277204, abs=5e-7)


def test_blackjack_policy(make, solver):
    env = make("Blackjack")
    model = solver(env)
    sticks = model.q(model.optimal()).argmax(axis=1) == 0
    lowest = [12 + sticks[env.state_of(np.c_[12:22], np.r_[1:11], ace)].argmax(axis=0) for ace in (False, True)]
    assert lowest[0].tolist() == [17, 13, 13, 12, 12, 12, 17, 17, 17, 17]
    assert lowest[1].tolist() == [19, 18, 18, 18, 18, 18, 18, 18, 19, 19]


def test_blackjack_hands(make):
    env, theirs = make("Blackjack"), gym.make("Blackjack-v1")
    for seed in range(100):
        hand = theirs.reset(seed=seed)[0]
        assert env.mdp.start[env.state_of(*hand, natural=hand[0] == 21)] > 0
        assert env.reset(seed=seed)[0] == env.state_of(*env.hand) and env.result is None
        assert env.step(0)[1] == ["lost", "drawn", "won"].index(env.result) - 1 and env.hand is None
    with pytest.raises(ValueError, match="total=11"):
        env.state_of(11, 1, True)


def test_river_swim(make, solver):
    env = make("RiverSwim")
    assert env.P[0] == {0: [(1, 0, 0.005, False)], 1: [(0.4, 0, 0, False), (0.6, 1, 0, False)]}
    assert env.P[3] == {0: [(1, 2, 0, False)], 1: [(0.05, 2, 0, False), (0.6, 3, 0, False), (0.35, 4, 0, False)]}
    assert env.P[5][1] == [(0.4, 4, 0, False), (0.6, 5, 1, False)]
    model = solver(env, 0.95)
    assert model.q(model.optimal()).argmax(axis=1).tolist() == [1] * 6


@pytest.mark.parametrize("branching", [1, 3, 7])
def test_random_mdps(branching, make, solver):
    first, second = (
        solver(make("RandomMDP", n_states=7, branching=branching, termination=0.1, task_seed=s)) for s in (0, 1)
    )
    assert ((first.t > 0).sum(axis=2) == branching).all()
    assert first.t.sum(axis=2) == approx(0.9)
    assert (first.r != second.r).all()


def test_access_control_gains(make, solver):
    env = make("AccessControl")
    model, (free, customer) = solver(env), np.divmod(np.arange(44), 4)

    def gain(accept):
        policy = np.column_stack([1 - accept * (free > 0), accept * (free > 0)])
        chain = np.einsum("sa,sat->st", policy, model.t)
        return model.start(np.linalg.matrix_power(chain, 4096) @ (policy * model.r).sum(axis=1))

    best, learned = (free >= np.array(fewest)[customer] for fewest in ([11, 4, 1, 1], [6, 4, 2, 1]))
    assert list(map(gain, [1, 0.5, best, learned])) == approx([2.181413, 1.698242, 2.747642, 2.743948], abs=1e-6)
    assert np.array_equal(env.state_of(free, customer), np.arange(44))
    assert env.P[3][1] == env.P[3][0] and env.mdp.legal[:, 1].tolist() == (free > 0).tolist()


def test_expected_td_diverges_on_bairds_star(make, solver):
    env = make("Baird")
    model, x, w = solver(env), env.features, env.initial_weights
    behaving, target = (np.einsum("sa,sat->st", p, model.t) for p in (env.behavior_policy, env.target_policy))
    assert behaving == approx(np.full((7, 7), 1 / 7)) and not model.r.any()
    for _ in range(1000):
        w = w + 0.01 * x.T @ (0.99 * target @ x @ w - x @ w) / 7
    assert w == approx([114.4337] * 6 + [6.85, 335.0012], abs=1e-4)


def test_the_example_of_infinite_variance(make, solver):
    env = make("InfiniteVariance")
    model = solver(env)
    assert [model.evaluate(env.target_policy)[0], model.evaluate(env.behavior_policy)[0]] == approx([1, 1 / 11])
    assert env.behavior_policy[0] @ model.t[0, :, 0] == approx(0.45)
