"""What a viewer offers its user. A window and a notebook each draw these in their own way."""

from collections.abc import Callable
from typing import NamedTuple

CAPS = {"up": "↑", "right": "→", "down": "↓", "left": "←", "return": "Enter", "escape": "Esc"}

Action = Callable[[], object]


class Button(NamedTuple):
    """`key` is pygame's name for the key that presses it, or the character that this types. `cap` is written on it."""

    key: str
    cap: str
    action: Action


class Control(NamedTuple):
    """One button or two, what they are for, and whether that is switched on."""

    label: str
    buttons: list[Button]
    on: bool = False


def switch(label: str, key: str, action: Action, on: bool = False) -> Control:
    """A control with one button."""
    return Control(label, [Button(key, CAPS.get(key, key.capitalize()), action)], on)


def stepper(label: str, key: str, step: Callable[[bool], object]) -> Control:
    """A number that `step(True)` raises and `step(False)` lowers, as the letter `key` does without Shift and with."""
    return Control(label, [Button(key.upper(), "−", lambda: step(False)), Button(key, "+", lambda: step(True))])
