"""The picture of blackjack."""

import random
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from pygame import Rect, Surface

from rl_envs.problems.blackjack import RESULTS, Hand
from rl_envs.rendering import canvas
from rl_envs.rendering.canvas import Size
from rl_envs.rendering.lattice import Lattice
from rl_envs.rendering.layers import Layers, ink_on
from rl_envs.rendering.scene import Scene
from rl_envs.rendering.style import BLUE, GREEN, INK, MUTED, ORANGE, RED, WHITE, mix

FELT = mix(GREEN, INK, 0.4)
MAX_DEALS = 10_000


def cards_of(hand: Hand) -> list[int]:
    """Cards that make the hand. The state holds only their sum, so these are one way among several."""
    if hand.usable_ace:
        return [1, 4, 6] if hand.total == 21 and not hand.natural else [1, hand.total - 11]
    first = min(10, hand.total - 2)
    return [10, 5, 6] if hand.total == 21 else [first, hand.total - first]


def total_of(cards: Sequence[int]) -> int:
    return sum(cards) + 10 * (1 in cards and sum(cards) <= 11)


@lru_cache(16)
def last_cards(hand: Hand, hit: bool, result: str, seed: int) -> tuple[list[int], list[int]]:
    """The card that the player went bust with, if any, and all the dealer's.

    The env draws only the result. These are dealt again and again until they bring that result about.
    """
    deal = partial(random.Random(seed).choice, [*range(1, 10), 10, 10, 10, 10])
    if hand.natural and result == "drawn" and hand.dealer in (1, 10):
        return [], [hand.dealer, 11 - hand.dealer]
    for _ in range(MAX_DEALS):
        mine, dealer = [deal()] * hit, [hand.dealer, deal()]
        while not hit and total_of(dealer) < 17:
            dealer.append(deal())
        lead = hand.total - total_of(dealer) * (total_of(dealer) <= 21)
        if hand.total + mine[0] > 21 if hit else result == RESULTS[1 + (lead > 0) - (lead < 0)]:
            break
    return mine, dealer


class BlackjackScene(Scene):
    """The table, and beside it every hand by the player's sum and the dealer's card."""

    policy_legend = "likeliest action: H hit, S stick"

    def __init__(self, env: Any, size: Size | None = None) -> None:
        super().__init__(env, size)
        area, unit, dealer = self.area, self.unit, np.arange(1, 11)
        self.felt = Rect(area.topleft, (area.width * 0.36, area.height))
        side = max(1, int(min((area.width * 0.64 - 6.4 * unit) / 20, (area.height - 4.4 * unit) / 18)))
        hard = env.state_of(np.arange(21, 3, -1)[:, None], dealer, False)
        soft = np.vstack(
            [env.state_of(21, dealer, True, True), env.state_of(np.arange(21, 11, -1)[:, None], dealer, True)]
        )
        self.tables = {}
        for title, states, right in ("no usable ace", hard, 10 * side + 3 * unit), ("usable ace", soft, 0):
            place = Rect(area.right - right - 10 * side, area.centery - 9 * side, 10 * side, len(states) * side)
            self.tables[title] = Lattice(states, place, directions=((0, -1), (0, 1)))

    def paint(self, surface: Surface, layers: Layers) -> None:
        self._draw_game(surface)
        for title, lattice in self.tables.items():
            self._draw_table(surface, title, lattice, layers)
        if layers.heat and layers.heat.values.ndim == 2:
            at = self.tables["usable ace"].rect.move(0, self.unit * 3).midbottom
            canvas.text(surface, "left: stick   right: hit", at, self.unit * 0.85, MUTED)

    def _draw_game(self, surface: Surface) -> None:
        felt, unit, hands = self.felt, self.unit, self.env.hands
        canvas.box(surface, felt, FELT, unit)
        played = [hands[state] for state in self.trail if state < len(hands)]
        if played:
            cards = cards_of(played[0])
            for before, after in zip(played, played[1:], strict=False):
                cards.append(after.total - 10 * after.usable_ace - before.total + 10 * before.usable_ace)
            hand, env = played[-1], self.env
            note = ", a natural" if hand.natural else ", usable ace" if hand.usable_ace else ""
            mine, theirs, dealer = f"sum {hand.total}{note}", "dealer", [hand.dealer, 0]
            if env.result:
                last, dealer = last_cards(hand, env.last_action == 1, env.result, env.total_steps)
                mine, cards = f"sum {hand.total + last[0]}, bust" if last else mine, cards + last
                theirs = f"dealer has {total_of(dealer)}" + ", bust" * (total_of(dealer) > 21)
            self._draw_cards(surface, theirs, dealer, 0.25)
            self._draw_cards(surface, mine, cards, 0.79)
        if self.env.result:
            canvas.text(
                surface,
                self.env.result.upper(),
                (felt.centerx, felt.y + felt.height * 0.48),
                unit * 1.7,
                ORANGE,
                bold=True,
            )

    def _draw_cards(self, surface: Surface, title: str, cards: list[int], level: float) -> None:
        """A row of cards, in which 0 is face down."""
        felt, unit = self.felt, self.unit
        height = min(felt.height * 0.25, felt.width * 0.4)
        card = Rect(0, felt.y + felt.height * level - height / 2, height * 0.7, height)
        pitch = min(card.width * 1.1, (felt.width - card.width - 2 * unit) / max(1, len(cards) - 1))
        canvas.text(surface, title, (felt.centerx, card.top - unit * 1.1), unit * 1.1, WHITE, bold=True)
        for index, rank in enumerate(cards):
            card.centerx = round(felt.centerx + (index - (len(cards) - 1) / 2) * pitch)
            canvas.box(surface, card, WHITE, unit / 2, FELT)
            if not rank:
                canvas.box(surface, card.inflate(-unit * 0.7, -unit * 0.7), BLUE, unit / 3)
                canvas.text(surface, "❖", card.center, height * 0.4, mix(BLUE, WHITE, 0.5))
                continue
            suit = (rank + index) % 4
            colour, name = RED if suit % 2 else INK, "A" if rank == 1 else str(rank)
            canvas.text(
                surface, name, card.move(unit * 0.35, unit * 0.2).topleft, height * 0.23, colour, "topleft", True
            )
            canvas.text(surface, "♠♥♣♦"[suit], card.move(0, height * 0.12).center, height * 0.5, colour)

    def _draw_table(self, surface: Surface, title: str, lattice: Lattice, layers: Layers) -> None:
        unit, small = self.unit, min(self.unit * 0.8, lattice.side * 0.65)
        colours = lattice.paint(surface, layers.heat)
        canvas.text(surface, title, lattice.rect.move(0, -unit * 0.4).midtop, unit, INK, "midbottom")
        for column in range(10):
            canvas.text(
                surface, str(column + 1) if column else "A", lattice.centre(len(colours) - 0.1, column), small, MUTED
            )
        canvas.text(surface, "dealer shows", lattice.rect.move(0, lattice.side).midbottom, unit * 0.85, MUTED, "midtop")
        for row, states in enumerate(lattice.entries.tolist()):
            hand = self.env.hands[states[0]]
            canvas.text(
                surface,
                "nat." if hand.natural else str(hand.total),
                lattice.centre(row, -0.7),
                small,
                MUTED,
                "midright",
            )
            for column, state in enumerate(states):
                if layers.policy is not None and (hit := layers.policy[state, 1]) == hit and hit != 0.5:
                    ink = ink_on(colours[row, column])
                    canvas.text(
                        surface, "SH"[int(hit > 0.5)], lattice.centre(row, column), small, ink, bold=bool(hit > 0.5)
                    )
                if state == self.env.state:
                    canvas.box(surface, lattice.cell(row, column).inflate(6, 6), None, unit / 3, ORANGE, unit / 4)
