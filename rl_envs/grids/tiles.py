"""What the characters of a layout mean."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_envs.settings import flag, number, one_of

KINDS = ("floor", "start", "goal", "hole", "cliff", "wall", "custom")
FALL_REWARD = -100.0  # the default for a hole or a cliff
REWARD_SETTINGS = {"G": "goal_reward", "H": "hole_reward", "C": "cliff_reward"}
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Tile:
    """What happens when a move ends on a cell.

    :param reward: paid in place of the step reward. None keeps the step reward.
    :param terminal: whether the episode ends.
    :param teleport: the character of the tile that the agent is sent to; one of them at random if there are several.
        The tile it arrives on has no effect.
    :param on_leaving: if true, the agent can stand here, and all of the above happens in place of its next move.
    :param start: whether episodes can start here.
    :param kind: which built-in tile this is drawn as. A `"wall"` also blocks moves.
    """

    reward: float | None = None
    terminal: bool = False
    teleport: str | None = None
    on_leaving: bool = False
    start: bool = False
    kind: str = "custom"

    def __post_init__(self) -> None:
        one_of("a tile's kind", self.kind, KINDS)
        if self.reward is not None:
            number("a tile's reward" if self.kind == "custom" else f"{self.kind}_reward", self.reward)
        for name in ("terminal", "on_leaving", "start"):
            flag(f"a tile's {name}", getattr(self, name))
        if self.teleport is not None:
            if not isinstance(self.teleport, str):  # it would be taken for a state
                raise ValueError(f"teleport is the name of a tile, as text, not {self.teleport!r}")
            object.__setattr__(self, "teleport", _checked_name(self.teleport))
        if self.kind == "wall" and (self.reward is not None or self.terminal or self.teleport):
            raise ValueError("no move ends on a wall, so its tile can have no effect; for a reward, set bump_reward")
        if self.on_leaving and not (self.terminal or self.teleport):
            raise ValueError("an on_leaving tile replaces the move, so it must be terminal or teleport")
        if self.start and not self.standable:
            raise ValueError("an episode cannot start on a wall, or on a tile that ends it or teleports on entry")

    @property
    def standable(self) -> bool:
        """Whether the agent can be here with the episode still going."""
        return self.kind != "wall" and (self.on_leaving or not (self.terminal or self.teleport))


def as_number(text: str) -> float | None:
    """The finite number that `text` spells, if any."""
    text = text.strip().replace("−", "-")
    return float(text) if len(text) <= 40 and NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def name_of(cell: Any) -> str:
    """The name of a cell's tile, or "" for a blank. Letters are in upper case, and each number has one spelling."""
    if isinstance(cell, bool | np.bool_):
        cell = int(cell)
    text = "" if cell is None else cell.decode() if isinstance(cell, bytes) else str(cell)
    return text.strip().upper() if (value := as_number(text)) is None else repr(value + 0.0).removesuffix(".0").upper()


def _checked_name(given: Any) -> str:
    name = name_of(given)
    if not (len(name) == 1 and name.isprintable()) and as_number(name) is None:
        advice = "" if name else "; for blanks that are floor, pass blanks='floor'"
        raise ValueError(f"a tile is named by one visible character or a number, not {given!r}{advice}")
    return name


def tile_set(
    goal_reward: float | None, hole_reward: float | None, cliff_reward: float | None, own: Mapping[Any, Any]
) -> tuple[dict[str, Tile], dict[str, str]]:
    """The built-in tiles and the user's `own` by name, and the synonyms in `own`: names that stand for other names."""
    if not isinstance(own, Mapping) or not all(isinstance(tile, Tile | Mapping | str) for tile in own.values()):
        raise ValueError("tiles must map each character to a Tile, a dict of Tile's arguments, or another character")
    named = {_checked_name(name): tile for name, tile in own.items()}
    if len(named) < len(own):
        raise ValueError(f"letter case does not tell tiles apart, so two of {list(own)} are the same tile")
    synonyms = {name: name_of(other) for name, other in named.items() if isinstance(other, str)}
    added = {n: tile if isinstance(tile, Tile) else Tile(**tile) for n, tile in named.items() if n not in synonyms}
    changed = goal_reward is not None, hole_reward != FALL_REWARD, cliff_reward != FALL_REWARD
    for (name, setting), is_set in zip(REWARD_SETTINGS.items(), changed, strict=True):
        if is_set and name in added:
            raise ValueError(f"{setting} would be ignored, since tiles replaces {name}; give that tile the reward")
    built_in = {
        **PLAIN_TILES,
        "G": Tile(goal_reward, terminal=True, kind="goal"),
        "H": Tile(hole_reward, terminal=True, kind="hole"),
        "C": Tile(cliff_reward, teleport="S", kind="cliff"),
    }
    for name, other in synonyms.items():
        if other not in built_in | added:
            raise ValueError(f"tiles makes {name} stand for {other!r}, which is no tile")
    return built_in | added, synonyms


PLAIN_TILES = {
    ".": Tile(kind="floor"),
    "_": Tile(kind="floor"),
    "F": Tile(kind="floor"),
    "S": Tile(start=True, kind="start"),
    "#": Tile(kind="wall"),
}
