"""Blackjack from an infinite deck, as an exact table."""

from collections import Counter
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rl_envs.finite import FiniteEnv
from rl_envs.mdp import FiniteMDP, Outcome, cached_if_small
from rl_envs.settings import flag

CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}


class Hand(NamedTuple):
    """What the player sees. The dealer's ace is 1, and a natural is 21 from the first two cards."""

    total: int
    dealer: int
    usable_ace: bool
    natural: bool = False


HANDS = (
    *(Hand(total, dealer, False) for total in range(4, 22) for dealer in CARDS),
    *(Hand(total, dealer, True) for total in range(12, 22) for dealer in CARDS),
    *(Hand(21, dealer, True, True) for dealer in CARDS),
)
STATES = {hand: state for state, hand in enumerate(HANDS)}
RESULTS = ("lost", "drawn", "won")
LOST, DRAWN, WON = range(len(HANDS), len(HANDS) + 3)


def _add_card(total: int, usable_ace: bool, card: int) -> tuple[int, bool]:
    hard = total - 10 * usable_ace + card
    usable_ace = (usable_ace or card == 1) and hard <= 11
    return hard + 10 * usable_ace, usable_ace


@cache
def _dealer_totals(total: int, usable_ace: bool) -> dict[int, float]:
    """The distribution of the dealer's last sum, with 0 for going bust."""
    if total >= 17:
        return {total if total <= 21 else 0: 1.0}
    ends: Any = Counter()
    for card, p in CARDS.items():
        ends.update({end: p * q for end, q in _dealer_totals(*_add_card(total, usable_ace, card)).items()})
    return dict(ends)


def _stick(hand: Hand, naturals: bool) -> dict[int, float]:
    if hand.natural and naturals:
        dealer_too = CARDS[11 - hand.dealer] if hand.dealer in (1, 10) else 0.0
        return {DRAWN: dealer_too, WON: 1 - dealer_too}
    results: Any = Counter()
    for end, p in _dealer_totals(*_add_card(0, False, hand.dealer)).items():
        results[DRAWN + (hand.total > end) - (hand.total < end)] += p
    return dict(results)


def _hit(hand: Hand) -> dict[int, float]:
    results: Any = Counter()
    for card, p in CARDS.items():
        total, usable_ace = _add_card(hand.total, hand.usable_ace, card)
        results[LOST if total > 21 else STATES[Hand(total, hand.dealer, usable_ace)]] += p
    return dict(results)


def _outcomes(results: dict[int, float]) -> list[Outcome]:
    return [(p, s, float(s - DRAWN) if s >= LOST else 0.0, s >= LOST) for s, p in results.items() if p > 0]


@cached_if_small
def _table(naturals: bool) -> FiniteMDP:
    start = np.zeros(WON + 1)
    for (first, p), (second, q), (dealer, r) in product(CARDS.items(), repeat=3):
        total, usable_ace = _add_card(*_add_card(0, False, first), second)
        start[STATES[Hand(total, dealer, usable_ace, total == 21)]] += p * q * r
    playing = [[_outcomes(_stick(hand, naturals)), _outcomes(_hit(hand))] for hand in HANDS]
    return FiniteMDP.from_outcomes(playing + [[[(1.0, end, 0.0, True)]] * 2 for end in (LOST, DRAWN, WON)], start)


class Blackjack(FiniteEnv):
    """Sutton & Barto's example 5.1, with the rules of Gymnasium's `Blackjack-v1`.

    Actions: 0 stick, 1 hit. States: the index of the hand in `hands`, then three ends: lost, drawn and won.
    Rewards: -1, 0 or 1 at the end. The dealer sticks on every 17 or more.

    :param naturals: whether sticking on a natural wins unless the dealer has one too. If false it is a plain 21.
    :param render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    action_names = ("stick", "hit")
    hands = HANDS
    """The `Hand` of each state before the three ends."""

    def __init__(self, naturals: bool = True, render_mode: str | None = None) -> None:
        super().__init__(_table(flag("naturals", naturals)), render_mode)

    @staticmethod
    def state_of(total: Any, dealer: Any, usable_ace: Any, natural: Any = False) -> Any:
        """The state of a hand. Arrays broadcast, so `v[state_of(totals[:, None], cards, True)]` is the book's plot."""
        try:
            return np.vectorize(lambda *hand: STATES[Hand(*hand)], [int])(total, dealer, usable_ace, natural)[()]
        except KeyError as missing:
            raise ValueError(f"there is no {missing}") from None

    @property
    def hand(self) -> Hand | None:
        """The hand now, or None once the game is over."""
        return HANDS[self.state] if self.state < LOST else None

    @property
    def result(self) -> str | None:
        """`"lost"`, `"drawn"` or `"won"` once the game is over."""
        return RESULTS[self.state - LOST] if self.state >= LOST else None

    def text(self) -> str:
        if (hand := self.hand) is None:
            return f"{self.result}\n"
        note = " (a natural)" if hand.natural else " with a usable ace" if hand.usable_ace else ""
        return f"sum {hand.total}{note}, dealer shows {'A' if hand.dealer == 1 else hand.dealer}\n"
