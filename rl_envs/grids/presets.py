"""The textbooks' grids. Each takes any setting of `GridWorld`, which overrides the preset's."""

from typing import Any

from rl_envs.grids.tiles import REWARD_SETTINGS, Tile, name_of
from rl_envs.grids.world import GridWorld
from rl_envs.settings import one_of, whole

ONLY_GOAL_PAYS: dict[str, Any] = {"step_reward": 0.0, "goal_reward": 1.0}


class Preset(GridWorld):
    """A grid with settings of its own, which the user's override."""

    _preset: dict[str, Any]

    def __init__(self, **settings: Any) -> None:
        own = set(map(name_of, settings.get("tiles") or ()))
        replaced = [setting for name, setting in REWARD_SETTINGS.items() if name in own]
        super().__init__(**{name: value for name, value in self._preset.items() if name not in replaced} | settings)
        if not settings.keys() & {"layout", "changes"}:
            used = set[str]().union(*self.layout)
            for name, setting in [*REWARD_SETTINGS.items(), *((name, "tiles") for name in settings.get("tiles") or ())]:
                if settings.get(setting) is not None and name_of(name) not in used:
                    raise ValueError(f"{setting} would be ignored, since {type(self).__name__} has no {name} tile")


class Cliff(Preset):
    """Cliff walking (Sutton & Barto, example 6.6): -1 a step, and -100 and back to the start for a fall."""

    _preset = {"layout": ["............"] * 3 + ["SCCCCCCCCCCG"]}


class Grid4x4(Preset):
    """Sutton & Barto, example 4.1: -1 a step from any cell until one of two corners."""

    _preset = {"layout": ["GSSS", "SSSS", "SSSS", "SSSG"]}


class Grid5x5(Preset):
    """Sutton & Barto, example 3.5: any action in A pays 10 and leads to 1, in B 5 and to 2. It never ends."""

    _preset = {
        "layout": ["SASBS", "SSSSS", "SSS2S", "SSSSS", "S1SSS"],
        "tiles": {
            "A": Tile(10.0, teleport="1", on_leaving=True, start=True),
            "B": Tile(5.0, teleport="2", on_leaving=True, start=True),
            "1": Tile(start=True),
            "2": Tile(start=True),
        },
        "step_reward": 0.0,
        "bump_reward": -1.0,
    }


class Grid4x3(Preset):
    """Russell & Norvig's slippery 4×3 world, with exits worth 1 and -1.

    :param edition: in the 3rd, the agent steps onto an exit as onto any cell, and then any action there pays its reward
        and ends the episode, so an exit's value is its reward. In the 4th, the move onto an exit pays that and ends it.
    :param step_reward: the reward of each move.
    """

    _preset = {"layout": ["...G", ".#.H", "S..."], "slip": 0.2}

    def __init__(self, edition: int = 3, step_reward: float = -0.04, **settings: Any) -> None:
        on_leaving, tiles = one_of("edition", edition, (3, 4)) == 3, dict(settings.pop("tiles", None) or {})
        for name, kind, reward in ("G", "goal", 1.0), ("H", "hole", -1.0):
            if not tiles.keys() & {name, name.lower()}:
                tiles[name] = Tile(settings.pop(f"{kind}_reward", reward), True, on_leaving=on_leaving, kind=kind)
        super().__init__(step_reward=step_reward, tiles=tiles, **settings)


class WindyGrid(Preset):
    """Sutton & Barto, example 6.5. Exercises 6.9 and 6.10 set `king_moves`, `stay` and `stochastic_wind`."""

    _preset = {
        "layout": [".........."] * 3 + ["S......G.."] + [".........."] * 3,
        "wind": (0, 0, 0, 1, 1, 1, 2, 2, 1, 0),
    }


def _barrier(wall: str) -> list[str]:
    return ["........G", ".........", ".........", wall, ".........", "...S....."]


# The first layout, the second, and the step at which the book changes them.
CHANGING_MAZES = {
    "blocking": (_barrier("########."), _barrier(".########"), 1000),
    "shortcut": (_barrier(".########"), _barrier(".#######."), 3000),
}


class DynaMaze(Preset):
    """Sutton & Barto's mazes for Dyna (examples 8.1 to 8.3): 1 at the goal and 0 elsewhere.

    :param maze: `"dyna"`; `"blocking"`, whose gap moves; or `"shortcut"`, where a second gap opens.
    :param change_at: the total number of steps after which the walls change: by default 1,000 and 3,000.
    """

    _preset = ONLY_GOAL_PAYS | {
        "layout": [".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."]
    }

    def __init__(self, maze: str = "dyna", change_at: int | None = None, **settings: Any) -> None:
        if one_of("maze", maze, ("dyna", *CHANGING_MAZES)) != "dyna":
            first, second, step = CHANGING_MAZES[maze]
            if "changes" in settings and (change_at is not None or "layout" in settings):
                raise ValueError("changes replaces the maze's own change, so maze or change_at would be ignored")
            step = step if change_at is None else whole("change_at", change_at, 1)
            self._preset = ONLY_GOAL_PAYS | {"layout": first, "changes": {step: second}}
        elif change_at is not None:
            raise ValueError("change_at needs maze='blocking' or maze='shortcut'")
        super().__init__(**settings)


class FourRooms(Preset):
    """The four rooms of Sutton, Precup and Singh (1999), from one corner to the opposite one: 1 at the goal."""

    _preset = ONLY_GOAL_PAYS | {
        "layout": """
            #############
            #S....#.....#
            #.....#.....#
            #...........#
            #.....#.....#
            #.....#.....#
            ##.####.....#
            #.....###.###
            #.....#.....#
            #.....#.....#
            #...........#
            #.....#....G#
            #############
        """
    }
