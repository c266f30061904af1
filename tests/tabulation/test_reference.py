"""Values that were worked out from separate, hand-built models."""

import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import TaxiEnv

from rl_agents.planning import exact_return, solve
from rl_envs import tabulate


def test_the_large_frozen_lake_is_read_through_step(best_return):
    table = tabulate("FrozenLake8x8-v1")
    assert best_return(table) == pytest.approx(0.9132201502, abs=1e-10)
    assert (table.unwrapped.state_names, table.unwrapped.hidden, table.unwrapped.time_limit) == (("s",), (), 200)


def test_the_rainy_taxi_with_a_fickle_passenger(best_return):
    table = tabulate(gym.make("Taxi-v4", is_rainy=True, fickle_passenger=True))
    assert best_return(table) == pytest.approx(4.5810496629, abs=1e-10)
    assert table.unwrapped.hidden == ("fickle_step",)
    observation, info = table.reset(seed=0)
    assert np.array_equal(info["action_mask"], gym.make("Taxi-v4").unwrapped.action_mask(observation))
    assert not table.unwrapped.has_masks  # that mask is only advice


class LateTaxi(TaxiEnv):
    """Draws whether the passenger is fickle only when that matters, so that no player can know it before."""

    def reset(self, **options):
        self.undecided = True
        result, self.fickle_step = super().reset(**options), False
        return result

    def step(self, action):
        row, column, passenger, _ = self.decode(self.s)
        self.fickle_step = self.undecided and passenger == 4 and self.np_random.random() < self.fickle_probability
        result, self.fickle_step = super().step(action), False
        self.undecided &= passenger != 4 or list(self.decode(self.s))[:2] == [row, column]
        return result


@pytest.mark.slow
def test_the_fickle_taxi_for_a_player_who_cannot_see_the_flag(best_return):
    env = gym.wrappers.TimeLimit(LateTaxi(is_rainy=True, fickle_passenger=True), 200)
    assert best_return(tabulate(env)) == pytest.approx(4.5756463469, abs=1e-10)


@pytest.mark.slow
def test_blackjack_for_a_player_who_sees_the_hidden_card(best_return):
    table = tabulate("Blackjack-v1")
    assert best_return(table) == pytest.approx(0.0373099643, abs=1e-10)
    assert "dealer" in table.unwrapped.hidden


@pytest.mark.slow
def test_minigrid(best_return):
    pytest.importorskip("minigrid")
    assert best_return(tabulate("MiniGrid-DoorKey-5x5-v0")) == pytest.approx(0.9646, abs=1e-10)


@pytest.mark.filterwarnings("ignore:.*precision lowered")
def test_resource_gathering_under_a_reward_wrapper(best_return):
    mo = pytest.importorskip("mo_gymnasium")
    env = mo.wrappers.LinearReward(mo.make("resource-gathering-v0", max_episode_steps=14), weight=np.ones(3))
    assert best_return(tabulate(env)) == pytest.approx(1.7, abs=1e-10)


def test_bit_flipping(best_return):
    envs = pytest.importorskip("stable_baselines3.common.envs")
    assert best_return(tabulate(envs.BitFlippingEnv(n_bits=6))) == -2.03125


class TicTacToe(gym.Env):
    """X against an O who plays at random."""

    action_space, observation_space = spaces.Discrete(9), spaces.Box(-1, 1, (9,), np.int8)
    lines = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]

    def reset(self, seed=None, options=None):
        self.board = [0] * 9
        return np.array(self.board, np.int8), {}

    def action_masks(self):
        return [cell == 0 for cell in self.board]

    def play(self, cell, mark):
        if self.board[cell]:
            raise ValueError("that cell is taken")
        self.board[cell] = mark
        return mark * any(self.board[a] == self.board[b] == self.board[c] == mark for a, b, c in self.lines)

    def step(self, action):
        winner = self.play(action, 1)
        if not winner and 0 in self.board:
            winner = self.play(random.choice([cell for cell in range(9) if not self.board[cell]]), -1)
        return np.array(self.board, np.int8), winner, bool(winner) or 0 not in self.board, False, {}


class TwoPlayers(TicTacToe):
    def step(self, action):
        winner = self.play(action, -1 if sum(self.board) else 1)
        return np.array(self.board, np.int8), winner, bool(winner) or 0 not in self.board, False, {}


def test_tic_tac_toe_against_a_random_player():
    table = tabulate(TicTacToe())
    assert solve(table).start_value == pytest.approx(191 / 192, abs=1e-12)
    assert exact_return(None, table) == pytest.approx(737 / 1260 - 121 / 420, abs=1e-12)


def test_tic_tac_toe_has_5478_positions_and_is_a_draw():
    mdp = tabulate(TwoPlayers()).unwrapped.mdp
    finals = dict(zip(mdp.next_states[mdp.terminated], mdp.rewards[mdp.terminated], strict=True))
    results = [max(mdp.rewards[mdp.next_states == state], key=abs) for state in finals]
    assert (mdp.n_states, [results.count(result) for result in (1, -1, 0)]) == (5478, [626, 316, 16])
    values, following = np.zeros(mdp.n_states), mdp.next_states.reshape(-1, 9)
    for _ in range(9):  # each value is for the player to move
        values = np.where(mdp.terminated, abs(mdp.rewards), -values[following.ravel()]).reshape(-1, 9).max(axis=1)
    assert mdp.start @ values == 0


class Easy21(gym.Env):
    action_space, observation_space = spaces.Discrete(2), spaces.Tuple((spaces.Discrete(11), spaces.Discrete(22)))

    def card(self):
        value = random.randint(1, 10)
        return value if random.random() < 2 / 3 else -value

    def reset(self, seed=None, options=None):
        self.dealer, self.player = random.randint(1, 10), random.randint(1, 10)
        return (self.dealer, self.player), {}

    def step(self, action):
        seen = self.dealer, self.player
        if action == 1:
            self.player += self.card()
            bust = not 1 <= self.player <= 21
            return seen if bust else (self.dealer, self.player), -bust, bust, False, {}
        while 1 <= self.dealer < 17:
            card = self.card()
            self.dealer += card
        return seen, np.sign(self.player - self.dealer) if 1 <= self.dealer <= 21 else 1, True, False, {}


def test_easy21_whose_dealer_draws_in_a_loop():
    table = tabulate(Easy21())
    best = solve(table)
    assert best.start_value == pytest.approx(0.063076, abs=1e-6)
    assert exact_return(lambda _: 0, table) == pytest.approx(0.044934, abs=1e-6)
    values = [best.value(state) for state in [(1, 1), (1, 11), (5, 15), (10, 10), (10, 21)]]
    assert values == pytest.approx([0.316756, 0.449956, 0.107738, -0.078978, 0.937562], abs=1e-6)
    hits = [[player for player in range(1, 22) if best.predict((dealer, player))[0]] for dealer in range(1, 11)]
    spans = [(10, 12)] * 3 + [(9, 13)] * 3 + [(9, 14), (8, 15), (8, 16), (7, 16)]
    assert hits == [list(range(low, high + 1)) for low, high in spans]
