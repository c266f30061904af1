"""The stand-in for Gymnasium's Blackjack: dynamics that deal the env's very cards, and its exact table."""

from collections.abc import Hashable
from functools import cache, cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import blackjack
from gymnasium.error import ResetNeeded

from rl_envs.compiled import Array, Part
from rl_envs.dynamics import Dynamics
from rl_envs.mdp import FiniteMDP
from rl_envs.problems.blackjack import CARDS, HANDS, LOST, Blackjack
from rl_envs.twins.twin import NoStandIn, Twin, require_discrete

# A state is the index of an observation (sum, dealer's card, usable ace). A natural, which looks like any other 21 with
# a usable ace, has a sum of 32 here.
NATURAL = 32
SHAPE = (NATURAL + 1, 11, 2)
DECK = [*range(1, 10), 10, 10, 10, 10]
SUITS, FACES = "CDHS", "JQK"


class Cards(Part, trusted=True):
    """One hand. `hard` counts each ace as 1."""

    cards: Array
    count: int
    hard: int
    has_ace: bool

    def __init__(self) -> None:
        self.cards = np.zeros(32, np.int64)

    def clear(self) -> None:
        self.count, self.hard, self.has_ace = 0, 0, False

    def add(self, card: int) -> None:
        self.cards[self.count] = card
        self.count, self.hard, self.has_ace = self.count + 1, self.hard + card, self.has_ace | (card == 1)

    def draw(self, random: Any) -> None:
        self.add(min(random.integers(13) + 1, 10))

    def usable_ace(self) -> bool:
        return self.has_ace & (self.hard <= 11)

    def total(self) -> int:
        return self.hard + 10 * self.usable_ace()

    def is_natural(self) -> bool:
        return (self.count == 2) & (self.total() == 21)


class Game(Dynamics, trusted=True):
    player: Cards
    dealer: Cards
    natural_wins: bool
    natural_pays: float
    suit: int = -1  # these two only decide the picture; -1 until a deal has drawn them
    face: int = -1

    def reset(self, random: Any) -> None:
        for hand in self.dealer, self.player:
            hand.clear()
            hand.draw(random)
            hand.draw(random)
        self.suit = random.integers(4)
        self.face = random.integers(3) if self.dealer.cards[0] == 10 else -1

    def step(self, action: int, random: Any) -> tuple[float, bool]:
        player, dealer = self.player, self.dealer
        if action:
            player.draw(random)
            return (-1.0, True) if player.hard > 21 else (0.0, False)
        while dealer.total() < 17:
            dealer.draw(random)
        lead = player.total() - dealer.total() * (dealer.hard <= 21)
        if player.is_natural() and (lead > 0 or (self.natural_wins and not dealer.is_natural())):
            return self.natural_pays, True
        return 1.0 * (lead > 0) - 1.0 * (lead < 0), True

    def move_to(self, state: int) -> None:
        """Change the player's cards and the dealer's first, to ones that make this state."""
        total, showing, hidden = state // (SHAPE[1] * SHAPE[2]), state // SHAPE[2] % SHAPE[1], self.dealer.cards[1]
        self.dealer.clear()
        self.dealer.add(showing)
        self.dealer.add(hidden)
        self.player.clear()
        self.player.add(1 if state % SHAPE[2] else 2)
        while self.player.total() < min(total, 21):
            self.player.add(10 if total == NATURAL else min(total - self.player.total(), 9))
        self.suit, self.face = max(self.suit, 0), max(self.face, 0)

    def observe(self) -> int:
        total = NATURAL if self.player.is_natural() else self.player.total()
        return (total * SHAPE[1] + self.dealer.cards[0]) * SHAPE[2] + self.player.usable_ace()


@cache
def _table(natural_wins: bool, natural_pays: float) -> FiniteMDP:
    """The table of `rl_envs/Blackjack-v0`, over these states. Sticking leaves the hand as it is."""
    ours = Blackjack(natural_wins).mdp
    keys = [(NATURAL if hand.natural else hand.total, hand.dealer, int(hand.usable_ace)) for hand in HANDS]
    states = np.ravel_multi_index(tuple(np.transpose(keys)), SHAPE).tolist()
    table: Any = [[[(1.0, state, 0.0, True)]] * 2 for state in range(np.prod(SHAPE))]
    for index, (hand, state) in enumerate(zip(HANDS, states, strict=True)):
        win = natural_pays if hand.natural else 1.0
        stick = [(p, state, win if reward > 0 else reward, True) for p, _, reward, _ in ours.outcomes(index, 0)]
        hit = [(p, states[after], 0.0, False) for p, after, _, ends in ours.outcomes(index, 1) if not ends]
        busts = [card for card in CARDS if not hand.usable_ace and hand.total + card > 21]
        hit += [(CARDS[card], state + card * SHAPE[1] * SHAPE[2], -1.0, True) for card in busts]
        table[state] = [stick, hit]
    return FiniteMDP.from_outcomes(table, np.bincount(states, ours.start[:LOST], len(table)))


def _observations(states: Array) -> tuple[Array, ...]:
    totals, dealers, aces = np.unravel_index(states, SHAPE)
    return np.where(totals == NATURAL, 21, totals), dealers, aces


class BlackjackTwin(Twin):
    has_table = True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        require_discrete(env.action_space, 2)
        if env.observation_space != spaces.Tuple(map(spaces.Discrete, (32, 11, 2))) or list(blackjack.deck) != DECK:
            raise NoStandIn("its observation space or its deck has been changed")
        self.source = self.rules = bool(env.sab), 1.5 if env.natural and not env.sab else 1.0
        self.mdp, self.observe = _table(*self.rules), _observations

    @cached_property
    def dynamics(self) -> Game:  # type: ignore[override]
        return Game(player=Cards(), dealer=Cards(), natural_wins=self.rules[0], natural_pays=self.rules[1])

    def signature(self) -> Hashable:
        return self.rules

    def pull(self) -> None:
        for name in "player", "dealer":
            cards, hand = getattr(self.env, name, None), getattr(self.dynamics, name)
            if cards is None:
                raise ResetNeeded("call reset() before step()")
            if not (len(cards) and all(card in CARDS for card in cards) and sum(cards) <= 21):
                raise ValueError(f"the {name}'s cards {cards} must be from 1 to 10, and add up to at most 21")
            hand.clear()
            for card in cards:
                hand.add(card)
        self.dynamics.suit = -1

    def push(self, steps: int, episodes: int) -> None:
        env, game = self.env, self.dynamics
        env.player, env.dealer = (hand.cards[: hand.count].tolist() for hand in (game.player, game.dealer))
        if game.suit >= 0:
            env.dealer_top_card_suit = SUITS[game.suit]
            env.dealer_top_card_value_str = {1: "A", 10: FACES[game.face]}.get(env.dealer[0], str(env.dealer[0]))
