"""Sutton & Barto's figures 2.2 to 2.5, against simulations/bandits.py."""

from functools import partial

import pytest

import rl_agents as rl


def greedy(epsilon, rate="1/n", start=0.0):
    options = {"epsilon": epsilon, "learning_rate": rate, "policy_kwargs": {"initial_value": start}}
    return partial(rl.EpsilonGreedy, "TabularPolicy", **options)


def gradient(rate, baseline):
    return partial(rl.GradientBandit, "TabularPolicy", learning_rate=rate, baseline=baseline)


UCB = partial(rl.UCB, "TabularPolicy", c=2, learning_rate="1/n")


AGENTS = {
    "greedy": greedy(0),
    "epsilon 0.01": greedy(0.01),
    "epsilon 0.1": greedy(0.1),
    "optimistic": greedy(0, 0.1, 5.0),
    "realistic": greedy(0.1, 0.1),
    "UCB": UCB,
    "gradient 0.1 with baseline": gradient(0.1, True),
    "gradient 0.4 with baseline": gradient(0.4, True),
    "gradient 0.1": gradient(0.1, False),
    "gradient 0.4": gradient(0.4, False),
}


@pytest.mark.parametrize("name", AGENTS)
def test_ten_armed_testbed(agrees, name):
    pulls = rl.testbed(AGENTS[name], 2000, 1000, mean=4 if "gradient" in name else 0)
    agrees(pulls.rewards.mean(), f"testbed, {name}: reward")
    agrees(pulls.rewards[900:].mean(), f"testbed, {name}: late reward")
    agrees(pulls.optimal[900:].mean(), f"testbed, {name}: late share of best pulls")


def test_ucb_spikes_once_it_has_tried_every_arm(agrees):
    pulls = rl.testbed(UCB, 2000, 11)
    agrees(pulls.rewards[10], "testbed, UCB: reward at step 11")
    assert pulls.optimal[:10].sum() == pytest.approx(1)
    # The largest of ten normal draws has this mean, and a standard error of 0.0131 over 2,000 runs.
    assert pulls.means.max(axis=1).mean() == pytest.approx(1.538753, abs=4 * 0.0131)
