"""What the characters of a layout mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rl_envs.settings import flag, number, one_of

KINDS = ("floor", "start", "goal", "hole", "cliff", "wall", "custom")
FALL_REWARD = -100.0  # the default for a hole or a cliff
REWARD_SETTINGS = {"G": "goal_reward", "H": "hole_reward", "C": "cliff_reward"}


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
            object.__setattr__(self, "teleport", _character(self.teleport))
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


def _character(name: Any) -> str:
    if not (isinstance(name, str) and len(name.upper()) == 1 and name.isprintable() and name != " "):
        raise ValueError(f"a tile is named by one visible character, not {name!r}")
    return name.upper()


def tile_set(
    goal_reward: float | None, hole_reward: float | None, cliff_reward: float | None, own: Mapping[str, Any]
) -> dict[str, Tile]:
    """The built-in tiles and the user's `own`, by upper-case character."""
    if not isinstance(own, Mapping) or not all(isinstance(tile, Tile | Mapping) for tile in own.values()):
        raise ValueError("tiles must map each character to a Tile, or to a dict of Tile's arguments")
    added = {_character(name): tile if isinstance(tile, Tile) else Tile(**tile) for name, tile in own.items()}
    if len(added) < len(own):
        raise ValueError(f"letter case does not tell tiles apart, so two of {list(own)} are the same tile")
    changed = goal_reward is not None, hole_reward != FALL_REWARD, cliff_reward != FALL_REWARD
    for (name, setting), is_set in zip(REWARD_SETTINGS.items(), changed, strict=True):
        if is_set and name in added:
            raise ValueError(f"{setting} would be ignored, since tiles replaces {name}; give that tile the reward")
    return {
        **PLAIN_TILES,
        "G": Tile(goal_reward, terminal=True, kind="goal"),
        "H": Tile(hole_reward, terminal=True, kind="hole"),
        "C": Tile(cliff_reward, teleport="S", kind="cliff"),
        **added,
    }


PLAIN_TILES = {
    ".": Tile(kind="floor"),
    "F": Tile(kind="floor"),
    "S": Tile(start=True, kind="start"),
    "#": Tile(kind="wall"),
}
