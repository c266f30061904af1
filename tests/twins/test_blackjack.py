"""The twin and the table of Gymnasium's Blackjack."""

from collections import Counter
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import blackjack

import rl_agents as rl
from rl_agents.planning import model_of
from rl_envs.twins import twin_of

RULES = [{"sab": sab, "natural": natural} for sab in (True, False) for natural in (False, True)]


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_the_fused_loop_deals_the_envs_own_cards(rules, learned, interpreted):
    def run(fuse):
        env = gym.make("Blackjack-v1", **rules).unwrapped
        model = rl.MonteCarlo("TabularPolicy", env, seed=2, fuse=fuse).learn(1500).learn(501, reset_num_timesteps=False)
        assert model.compiled == fuse
        picture = env.dealer_top_card_suit, env.dealer_top_card_value_str
        return learned(model), env.player, env.dealer, picture, env.np_random.bit_generator.state

    assert run(True) == run(False)


def test_the_table_gives_the_books_values():
    env = gym.make("Blackjack-v1")
    assert rl.solve(env).start_value == pytest.approx(-0.0431131054, abs=1e-9)
    assert rl.solve(gym.make("Blackjack-v1", sab=False)).start_value == pytest.approx(-0.046556, abs=1e-6)
    assert rl.exact_return(lambda hand: int(hand[0] < 20), env) == pytest.approx(-0.350111, abs=1e-6)
    assert rl.policy_evaluation(env, lambda hand: int(hand[0] < 20)).value((13, 2, 1)) == pytest.approx(
        -0.277204, abs=1e-6
    )


@pytest.mark.parametrize("rules", RULES, ids=str)
@pytest.mark.parametrize("player", [[1, 10], [1, 5, 5], [10, 6]], ids=str)
def test_the_table_lists_what_the_env_does(rules, player):
    env = gym.make("Blackjack-v1", **rules).unwrapped
    env.reset(seed=0)
    model, twin, tries = model_of(env), twin_of(env), 400
    for action in 0, 1:
        seen, listed = Counter(), Counter()
        for _ in range(tries):
            env.player, env.dealer = list(player), [10, blackjack.draw_card(env.np_random)]
            twin.pull()
            seen[env.step(action)[:3]] += 1
        for chance, state, reward, ends in model.mdp.outcomes(twin.dynamics.observe(), action):
            listed[tuple(map(int, model.observations(state))), reward, ends] += chance
        assert seen.keys() == listed.keys()
        assert all(abs(seen[key] / tries - chance) < 4.5 * np.sqrt(chance / tries) for key, chance in listed.items())


def test_another_deck_or_an_impossible_hand_is_not_taken_for_the_usual(monkeypatch):
    env = gym.make("Blackjack-v1").unwrapped
    env.reset(seed=0)
    env.player = [1] * 40
    with pytest.raises(ValueError, match="at most 21"):
        twin_of(env).pull()
    monkeypatch.setattr(blackjack, "deck", [*range(1, 11)])
    assert twin_of(env) is None


def test_runs_that_share_one_env_are_those_of_new_agents(interpreted):
    make = partial(rl.QLearning, "TabularPolicy")
    runs = rl.replicate(make, "Blackjack-v1", n_runs=6, total_episodes=30)
    for returns, seed in zip(runs.returns, runs.seeds.tolist(), strict=True):
        alone = make("Blackjack-v1", seed=seed, fuse=False).learn(total_episodes=30)
        assert returns.tolist() == alone.history.returns.tolist()
