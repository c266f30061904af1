"""What each lesson's text says of its output. A function's parameters are variables of that lesson's notebook."""

import numpy as np
from pytest import approx

import rl_agents as rl


def lesson_01(env, totals, exact, learned, best):
    assert sorted(chance for chance, *_ in env.unwrapped.P[8][0]) == approx([0.1, 0.1, 0.8])
    assert totals.std() > 1 and totals.mean() == approx(exact, abs=0.07)
    assert best == approx(0.705, abs=5e-4) and learned == approx(best, abs=0.02)  # Russell and Norvig's value


def lesson_02(env, returns, v):
    assert max(returns) == -3 and min(returns) < -100
    assert v[3] == approx(-22) and np.mean(returns) == approx(-22, abs=1.5)
    assert -2 < rl.policy_evaluation(env, gamma=0.5).v.min() < -1.9
    assert v[5] == approx(v[[1, 4, 6, 9]].mean() - 1)


def lesson_03(errors, env, player, best, learned):
    assert 8 < errors[99] / errors[-1] < 12.5
    assert learned > best.start_value - 0.01 and best.start_value < 0
    hands = np.array([state for state, hand in enumerate(env.unwrapped.hands) if hand.total >= 12])
    assert (player.predict(hands, deterministic=True)[0] == best.policy[hands]).mean() > 0.85


def lesson_04(env, td, errors, seed):
    assert rl.policy_evaluation(env).v == approx(np.arange(1, 6) / 6)
    first = td(env=env, learning_rate=0.05, seed=seed).learn(total_episodes=1).v_table
    assert np.flatnonzero(first != 0.5).tolist() in ([0], [4])
    for alpha in 0.05, 0.15:
        assert errors["TD", alpha][-1] < errors["Monte Carlo", alpha][-1]
    for name in "TD", "Monte Carlo":
        assert errors[name, 0.15][9] < errors[name, 0.05][9] and errors[name, 0.15][-1] > errors[name, 0.05][-1]


def lesson_05(env, td_lambda, errors, alphas, seed):
    agents = [td_lambda(env=env, lam=lam, learning_rate=0.1, seed=seed) for lam in (0, 0.8, 0.95)]
    none, some, most = (abs(agent.learn(total_episodes=1).v_table) for agent in agents)
    assert len({agent.num_timesteps for agent in agents}) == 1
    assert np.count_nonzero(none) == 1 and none[9] < some[9] < most[9] and (some <= most).all()
    assert min(errors, key=lambda lam: min(errors[lam])) not in (0, 1)
    best_alphas = [alphas[np.argmin(curve)] for curve in errors.values()]
    assert best_alphas == sorted(best_alphas, reverse=True)
    assert all(errors[lam][-1] > 0.6 for lam in (0.8, 0.95, 1))


def lesson_06(agents, early, late, car):
    assert [len(agent.live_rule.v.weights) for agent in agents.values()] == [1000, 10, 6]
    assert early[0] > 0.45 and max(early[1:]) < 0.25
    assert late[0] < late[1]
    assert car.history.lengths[-100:].mean() < 150
    assert not car.q_values(np.array([0.6, -0.07])).any()


def lesson_07(hill, best, paths):
    assert best == approx(2 - 2**0.5, abs=0.005) and max(hill) == approx(-6 - 4 * 2**0.5, abs=0.01)
    assert (round(hill[0]), round(hill[-1])) == (-82, -44)
    assert abs(np.array(paths)[:, -1] - best).max() < 0.12


def lesson_08(env, evaluated, best):
    assert rl.policy_evaluation(env, sweeps=200).v == approx(evaluated[0].v, abs=0.01)
    assert (np.diff([step.v for step in evaluated], axis=0) > -1e-9).all()
    assert len(evaluated) == 1 + 4 and evaluated[-1].v == approx(best.v)
    assert evaluated[-1].policy[[9, 10, 11]].tolist() == [3, 3, 3]  # left


def lesson_09(env, agents, while_learning):
    rows, columns = np.divmod(np.arange(37), 12)
    steps_to_goal = np.append((3 - rows + 11 - columns)[:36], 13)
    assert steps_to_goal.max() == 14
    for sweeps in 2, 7, 14:
        assert rl.value_iteration(env, sweeps=sweeps).v[:37] == approx(-np.minimum(steps_to_goal, sweeps))
    assert (
        agents["Q-learning"].value(36) == approx(-13, abs=0.005) and rl.exact_return(agents["Q-learning"], env) == -13
    )
    assert -21 <= rl.exact_return(agents["Sarsa"], env) < -13
    assert while_learning["Sarsa"][100:].mean() > while_learning["Q-learning"][100:].mean() + 15


def lesson_10(actor, critic, best, random, curves):
    assert actor[0] == approx(random) and actor[-1] == approx(best, abs=0.05)
    assert critic[0] == 0 and max(np.subtract(actor, critic)) > 0.3 and critic[-1] == approx(actor[-1], abs=0.1)
    assert all(curve[-1] > (random + best) / 2 for curve in curves.values())
