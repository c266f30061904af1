"""Which columns of a log hold which field of a step."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rl_agents import checks
from rl_agents.spaces.states import StateReader
from rl_agents.wording import counted

MAX_ROWS, MAX_NUMBERS = 10_000_000, 250_000_000
REQUIRED = ("observation", "action", "reward", "next_observation")
BY_POSITION = (*REQUIRED, "terminated", "truncated")
NAMES = {
    "observation": "observation obs state s o",
    "action": "action act a",
    "reward": "reward rew r",
    "next_observation": "sp ns",
    "terminated": "terminated terminal termination isterminal",
    "truncated": "truncated truncation timeout",
    "done": "done isdone",
    "episode": "episode episodeid ep",
    "next_action": "",
    "action_masks": "actionmask mask",
    "next_action_masks": "",
}
"""The names that each field goes by, in lower case and without punctuation. A final s makes no difference."""
FIELDS = {name: field for field, names in NAMES.items() for name in names.split()}
FIELDS |= {
    form.format(name): f"next_{field}"
    for name, field in FIELDS.items()
    for form in ("next{}", "new{}", "{}next", "{}prime")
    if f"next_{field}" in NAMES
}


def field_of(name: Any) -> tuple[str | None, int | None]:
    """The field that a column's name stands for, if any, and the number at its end, as in obs_0."""
    plain = re.sub(r"[\W_]", "", re.sub("['′’]", "prime", str(name).lower()))
    word = plain.rstrip("0123456789")
    return FIELDS.get(word) or FIELDS.get(word.removesuffix("s")), int(plain[len(word) :]) if word != plain else None


class MissingColumnError(ValueError):
    """These are not the names of a log's columns."""


class Columns:
    """Finds the fields for one agent's spaces. `given` is the `columns` argument of `learn_from`."""

    def __init__(self, states: StateReader, given: Any) -> None:
        self.observations, actions = states.observations, states.actions
        self.widths = dict.fromkeys(NAMES, 1)
        """How many numbers each field has."""
        for field, width in ("observation", len(self.observations.low)), ("action", len(actions.low)):
            self.widths |= {field: width, f"next_{field}": width}
        if not actions.continuous:
            self.widths |= dict.fromkeys(("action_masks", "next_action_masks"), int(actions.counts.sum()))
        self.max_rows = min(MAX_ROWS, MAX_NUMBERS // sum(self.widths[field] for field in BY_POSITION))
        if not (given is None or isinstance(given, Mapping | list | tuple)):
            raise TypeError(f"columns must be a list of names, or a dict from a field to its columns, not {given!r}")
        self.chosen = given if isinstance(given, Mapping) else {}
        self.header = given if isinstance(given, list | tuple) else None
        """Names for all the columns, in place of any that the log has."""
        for field in self.chosen:
            checks.one_of("a key of columns", field, NAMES)
        for name in self.header or ():
            if name is not None and field_of(name)[0] is None:
                raise ValueError(f"columns has {name!r}, which is none of {', '.join(NAMES)}; None skips a column")

    def check_length(self, n_rows: int) -> None:
        if n_rows > self.max_rows:
            raise ValueError(f"the log is over the limit of {self.max_rows:,} rows: give it in several calls")

    def by_position(self, n_columns: int, spread: bool) -> list[str]:
        """Names for columns that have none. If they are `spread`, each number of a field has its own."""
        widths = [self.widths[field] if spread else 1 for field in BY_POSITION]
        names = [
            f"{field}_{k}" if n > 1 else field for field, n in zip(BY_POSITION, widths, strict=True) for k in range(n)
        ]
        if not len(names) - 2 <= n_columns <= len(names):
            raise ValueError(
                "each step must be (observation, action, reward, next observation), and perhaps terminated and "
                f"truncated: that is {len(names) - 2} to {len(names)} columns, not {n_columns}. Name them with columns="
            )
        return names[:n_columns]

    def find(self, header: Sequence[Any]) -> dict[str, list[int]]:
        """The places in `header` of each field that it has."""
        if self.header is not None and len(self.header) != len(header):
            raise MissingColumnError(
                f"columns has {counted(len(self.header), 'name')}, and the log {counted(len(header), 'column')}"
            )
        header = self.header or header
        places = {field: self._chosen_places(field, header) for field in self.chosen}
        taken = {place for own in places.values() for place in own}
        named = [(*field_of(name), place) for place, name in enumerate(header) if place not in taken]
        for field in [field for field in NAMES if field not in places]:
            whole = [place for own, number, place in named if own == field and number is None]
            numbered = sorted((number, place) for own, number, place in named if own == field and number is not None)
            if whole and self.header is not None:  # a name may be given once for each number
                places[field] = whole
            elif len(whole) > 1:
                both = " and ".join(repr(header[place]) for place in whole)
                raise ValueError(f"{both} could each be the {field}: choose with columns={{{field!r}: name}}")
            elif whole or len(dict(numbered)) == len(numbered) == self.widths[field]:
                places[field] = whole or [place for _, place in numbered]
        for field in REQUIRED:
            if field not in places:
                raise MissingColumnError(
                    f"the log has no {field} among its columns {list(header)[:40]}: say where it is with "
                    f"columns={{{field!r}: {'name' if self.widths[field] == 1 else '[name, ...]'}}}"
                )
        for field, own in places.items():
            if len(own) not in (1, self.widths[field]):
                raise ValueError(
                    f"the {field} has {counted(self.widths[field], 'number')}, so it cannot take "
                    f"{counted(len(own), 'column')}"
                )
        return places

    def _chosen_places(self, field: str, header: Sequence[Any]) -> list[int]:
        names, plain = self.chosen[field], [str(name).strip().lower() for name in header]
        wanted = [str(name).strip().lower() for name in (names if isinstance(names, list | tuple) else [names])]
        for name in wanted:
            if plain.count(name) != 1:
                raise MissingColumnError(f"the log must have one column {name!r}, and has {list(header)[:40]}")
        return [plain.index(name) for name in wanted]

    def fits(self, field: str, shape: tuple[int, ...], width: int) -> bool:
        """Whether a cell of that shape can hold `width` numbers of the field. Axes cannot be in another order."""
        own = self.observations.space.shape if field.endswith("observation") else None
        return math.prod(shape) == width and (len(shape) < 2 or len(own or ()) < 2 or shape == own)
