"""A list that only grows, such as a hand of cards, known by the answers to what the env asks about it.

Each answer after an `append` follows from the answer before it and the new item. So two lists with the same answers
stay alike for ever, and are one state.
"""

from collections import Counter
from typing import Any, NoReturn

import numpy as np

from rl_envs.tabulation.signals import Restart
from rl_envs.tabulation.unknown import ARITHMETIC, COMPARING, StandIn

ITEMS = frozenset({int, np.int64, str})
MAX_QUESTIONS = 8


def _is_part_of(items: list[Any], whole: tuple[Any, ...]) -> Any:
    return tuple(sorted(items)) if len(items) <= len(whole) and not Counter(items) - Counter(whole) else None


QUESTIONS: dict[str, Any] = {
    "sum": lambda items, _: sum(items),
    "len": lambda items, _: len(items),
    "has": lambda items, item: item in items,
    "count": lambda items, item: items.count(item),
    "first": lambda items, count: tuple(items[:count]),
    "last": lambda items, count: tuple(items[-count:]),
    "part of": _is_part_of,
}


class Answers(tuple[Any, ...]):
    """What is known of a hand, with one list of `items` that gives these answers."""

    items: tuple[Any, ...]
    attribute: Any

    @classmethod
    def of(cls, items: list[Any], attribute: Any) -> "Answers":
        answers = cls([QUESTIONS[kind](items, about) for kind, about in attribute.questions])
        answers.items, answers.attribute = tuple(items), attribute
        return answers


class Hand(StandIn):
    """The list that the env is given. Any other use than these makes the whole list a part of the state."""

    __slots__ = ("cards", "attribute")

    def __init__(self, cards: list[Any], attribute: Any) -> None:
        self.cards, self.attribute = cards, attribute

    def need(self, *_: Any) -> NoReturn:
        self.attribute.keep()
        raise Restart

    def ask(self, kind: str, about: Any = None) -> list[Any]:
        """Make sure that the state holds the answer to this question, and return the items."""
        if not (about is None or type(about) in ITEMS or kind == "part of"):
            self.need()
        if (kind, about) not in self.attribute.questions:
            self.attribute.questions.append((kind, about))
            if len(self.attribute.questions) > MAX_QUESTIONS:
                self.need()
            raise Restart
        return self.cards

    def append(self, item: Any) -> None:
        self.cards.append(item)

    def count(self, item: Any) -> int:
        return self.ask("count", item).count(item)

    def through(self, builtin: Any) -> Any:
        if builtin is sorted:
            return SortedHand(self)
        return builtin(self.ask(builtin.__name__)) if builtin in (sum, len) else self.need()

    def __len__(self) -> int:
        self._reroute("sorted")
        return len(self.ask("len"))

    def __bool__(self) -> bool:
        return bool(self.ask("first", 1))

    def __contains__(self, item: Any) -> bool:
        return item in self.ask("has", item)

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int:
            return (self.ask("first", index + 1) if index >= 0 else self.ask("last", -index))[index]
        is_tail = type(index) is slice and index.stop is index.step is None and (index.start or 0) < 0
        return self.ask("last", -index.start)[index] if is_tail else self.need()

    def __iter__(self) -> NoReturn:
        self._reroute("sum", "sorted")
        self.need()

    def __eq__(self, other: Any) -> bool:
        return not COMPARING.on and self.need()

    def __repr__(self) -> str:
        return "?" if self._is_only_printed() else self.need()

    __getattr__ = __setitem__ = __delitem__ = __reduce_ex__ = __lt__ = __le__ = __gt__ = __ge__ = need
    __class__ = property(need)  # type: ignore[assignment]


class SortedHand(Hand):
    """What `sorted` gives. It can only be compared with a list."""

    def __init__(self, hand: Hand) -> None:
        super().__init__(list(hand.cards), hand.attribute)

    def __eq__(self, other: Any) -> bool:
        if type(other) is not list or not ITEMS.issuperset(map(type, other)):
            self.need()
        return bool(sorted(Hand.ask(self, "part of", tuple(other))) == other)

    ask = append = through = Hand.need  # type: ignore[assignment]


for _name in ARITHMETIC:
    setattr(Hand, f"__{_name}__", Hand.need)
    setattr(Hand, f"__r{_name}__", Hand.need)
