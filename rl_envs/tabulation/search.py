"""The search outward from `reset`, and how it accounts for time.

Each state is tried with every action, and the results hold for as many steps as the env's counters allow. If the only
thing that time does is to truncate, the result is one layer of states and a time limit. Otherwise there is a layer for
each step, until all episodes have ended or time no longer matters.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from rl_envs.tabulation.branching import BRANCHER, Outcomes, Trail
from rl_envs.tabulation.registers import Snapshot
from rl_envs.tabulation.signals import Refusal, Signal, TabulationError, TooLargeError
from rl_envs.tabulation.snapshots import COUNTER, Attribute, named_values
from rl_envs.tabulation.stepping import TERMINATED, EnvError, Stepper, is_same

MAX_OUTCOMES = 30_000_000
MAX_DEPTH = 50_000
MAX_ROUNDS = 7  # of following the starts that differ only in what an episode has left behind
SPARE_STATES = 1000  # the search goes beyond a time limit until it has found as many states again, and these

Entry = tuple[float, int, float, float, Trail]
"""An outcome: its probability, its node, its reward's mean and standard deviation, and a trail that leads to it."""


class Row(NamedTuple):
    """The outcomes of each action from one snapshot, from step `first` to step `last`, the least of `lasts`."""

    first: int
    last: float
    lasts: list[float]
    actions: list[list[Entry]]
    nodes: frozenset[int]
    errors: dict[int, EnvError]
    then_truncates: bool = False
    """Whether the step after `last` is known to go in the same way, but for truncating the episode."""


Layer = dict[int, Row | None]
"""The nodes that can be met at some step, each with its row, or with None if no action is taken there."""


class Search:
    """Finds the layers of an env. A node is a distinct arrival, as `Stepper` gives them.

    :param limit: the time limit of the wrappers that were taken off the env.
    """

    def __init__(self, stepper: Stepper, limit: int | None, max_states: int) -> None:
        self.stepper, self.limit, self.max_states = stepper, limit or math.inf, max_states
        self._given_limit = self.limit
        self.n_actions = int(stepper.env.action_space.n)
        self.arrivals = stepper.arrivals
        self.rows: dict[int, list[Row]] = {}
        self.layers: list[Layer] = []
        self.starts: list[list[Entry]] = []
        self._resets: list[Outcomes] = []
        self._calls_in_rows = self._rounds = 0
        self.is_noisy = False

    def find_starts(self) -> bool:
        """Add to `starts` some other results that a reset can have after an episode. Returns whether there are any."""
        count, self._rounds = len(self._resets), self._rounds + 1
        for found in self.stepper.resets() if count else [self.stepper.reset(self.stepper.registers.snapshot())]:
            if not any(is_same(found, known) for known in self._resets):
                self._resets.append(found)
                self.starts.append(self._entries(found))
                if self._rounds > MAX_ROUNDS:
                    raise self.left_behind(-1)
                if len(self._resets) > 2 * count:
                    break
        self.stepper.registers.values()
        self.stepper.variables.check_all()
        return len(self._resets) > count

    def follow_starts(self) -> None:
        """Find the layers."""
        self.layers, self.limit = [], self._given_limit
        self._follow({entry[1] for entries in self.starts for entry in entries})
        self._check_chosen_state()

    def left_behind(self, index: int) -> TabulationError:
        """The refusal for when `starts[index]` leads to other episodes than the first."""
        one, other = (
            {pair for entry in self.starts[i] for pair in self.values(self.arrivals[entry[1]][0]).items()}
            for i in (0, index)
        )
        names = " and ".join(sorted({f"`{name}`" for name, _ in one ^ other})) or "the env"
        return TabulationError(
            f"reset() leaves state behind in {names}, so an episode depends on the one before. Set it anew in reset(), "
            "or once in __init__ if it should never change"
        )

    def _follow(self, nodes: set[int]) -> None:
        """Make a layer for each step, until one layer can stand for all the steps that are left."""
        step, retry, size, until, layer = 0, 0.0, 0, -1.0, Layer()
        while nodes:
            if retry <= step < self.limit:
                rest = self._rest(nodes, step)
                if isinstance(rest, dict):
                    self.layers.append(rest)
                    return
                retry = rest
            if step > until or step == self.limit or nodes != layer.keys():
                layer = {node: self._row(node, step) if step < self.limit else None for node in sorted(nodes)}
                rows = list(filter(None, layer.values()))
                nodes, until = set().union(*(row.nodes for row in rows)), min([math.inf, *(row.last for row in rows)])
                outcomes = sum(len(entries) for row in rows for entries in row.actions)
            self.layers.append(layer)
            step, size = step + 1, size + outcomes
            if size > MAX_OUTCOMES or step > MAX_DEPTH:
                raise self.too_large(f"with the step count in the state, it passes {size:,} outcomes by step {step:,}")

    def _rest(self, nodes: Iterable[int], step: int) -> Layer | float:
        """All that `nodes` lead to, if time now only truncates. Otherwise, the step at which to try again."""
        layer, frontier, depth, last, allowed = Layer(), sorted(nodes), step, math.inf, math.inf
        while frontier:
            if depth >= (limit := min(self.limit, last + 2)):
                allowed = min(allowed, 2 * len(layer) + SPARE_STATES)
                if len(layer) + len(frontier) > min(allowed, self.max_states / 2):
                    return math.inf
            elif depth > MAX_DEPTH:
                raise self.too_large(f"new states are still found after {MAX_DEPTH:,} steps")
            for node in frontier:
                try:
                    row = layer[node] = self._row(node, step)
                    if row is not None and row.last < self.limit - 1:
                        last = min(last, row.last)
                        if row.last != last or not (row.then_truncates or self._only_truncates(node, row, last)):
                            return last + 1
                except (TabulationError, Refusal) as error:
                    if depth < limit and (isinstance(error, TooLargeError) or not self._has_counter()):
                        raise
                    Signal.raised.clear()
                    return math.inf  # the state may not be reachable at this step
            found = set[int]().union(*(row.nodes for node in frontier if (row := layer[node])))
            frontier, depth = sorted(found.difference(layer)), depth + 1
        if last < math.inf:
            if not all(row is None or row.last == last or self._ends(row) for row in layer.values()):
                return last + 1
            self.limit = last + 2
        return layer

    def _has_counter(self) -> bool:
        return any(attribute.stride for attribute in self.stepper.attributes())

    def _ends(self, row: Row) -> bool:
        return row.last == math.inf and all(self.arrivals[node][-1] & TERMINATED for node in row.nodes)

    def _only_truncates(self, node: int, row: Row, last: float) -> bool:
        """Whether the step after `last` goes as in `row`, but for truncating the episode."""
        later = self._row(node, int(last) + 1)
        assert later is not None
        for before, after in zip(row.actions, later.actions, strict=True):
            one, other = self._seen(before), self._seen(after)
            if not (all([self.arrivals[entry[1]][-1] for entry in after]) and (one == other or is_same(one, other))):
                return False
        return True

    def _seen(self, entries: list[Entry]) -> Outcomes:
        """What an agent sees of the last step of an episode, apart from the flag `truncated`."""
        seen: Outcomes = {}
        for chance, node, reward, std, _ in entries:
            arrival = self.arrivals[node]
            seen.setdefault((arrival[1:4], arrival[4] & TERMINATED, reward, std), [0.0])[0] += chance
        return seen

    def _row(self, node: int, step: int) -> Row | None:
        number, _, mask, info_mask, ending = self.arrivals[node]
        if ending:
            return None
        rows = self.rows.setdefault(number, [])
        for row in reversed(rows):
            if row.first <= step <= row.last:
                break
        else:
            calls = BRANCHER.calls
            rows.append(row := self._try_actions(self.stepper.snapshots[number], step, *rows[-1:]))
            self._calls_in_rows += (BRANCHER.calls - calls) * (len(rows) == 1)
        for action, error in row.errors.items():
            if (mask or info_mask or b"\1" * self.n_actions)[action] or len(row.errors) == self.n_actions:
                advice = "If that action is illegal there, give the env an action_masks() method that says so"
                raise EnvError(f"in the state {self.values(number)}, {error}. {advice}") from error.__cause__
        return row

    def _try_actions(self, snapshot: Snapshot, step: int, earlier: Row | None = None) -> Row:
        time, actions, lasts, errors = self.stepper.time, [], [], {}
        truncating = []
        for action in range(self.n_actions):
            if earlier and earlier.first <= step <= earlier.lasts[action] and not earlier.errors:
                actions.append(earlier.actions[action])
                lasts.append(earlier.lasts[action])
                continue
            time.now, time.until, time.returned, calls = step, math.inf, [], BRANCHER.calls
            try:
                actions.append(self._entries(self.stepper.outcomes(snapshot, action)))
            except EnvError as error:
                actions.append([])
                errors[action] = error
            last = time.until
            if time.returned and (earliest := min(time.returned)) < last:
                last = earliest
                if time.returned.count(last) == BRANCHER.calls - calls:
                    truncating.append(last)
            lasts.append(last)
        if errors:  # as in any table, an action that cannot be taken acts as the first that can
            actions = [entries or next(filter(None, actions), []) for entries in actions]
        nodes = frozenset([entry[1] for entries in actions for entry in entries])
        return Row(step, last := min(lasts), lasts, actions, nodes, errors, truncating.count(last) == self.n_actions)

    def _entries(self, outcomes: Outcomes) -> list[Entry]:
        entries = []
        for (node, reward), (chance, trail) in outcomes.items():
            if type(reward) is tuple:
                self.is_noisy = True
                entries += [(chance / len(reward[0]), node, mean, reward[1], trail) for mean in reward[0]]
            else:
                entries.append((chance, node, reward, 0.0, trail))
        return entries

    @property
    def n_live(self) -> int:
        """The number of states found in which an episode goes on."""
        return len(self.stepper.live)

    def check_size(self) -> None:
        """Stop if a limit has been passed, or if trying the states that are already known would pass it."""
        if self.n_live > self.max_states:
            raise self.too_large(f"it has more than {self.max_states:,} states")
        calls_to_come = self._calls_in_rows * (self.n_live / len(self.rows) - 1) if len(self.rows) > 50 else 0
        if BRANCHER.calls + calls_to_come > BRANCHER.max_calls:
            raise self.too_large(f"its {self.n_live:,} states so far need more than {BRANCHER.max_calls:,} calls")

    def values(self, number: int) -> dict[str, Any]:
        """The kept values of a snapshot, by name."""
        values: dict[str, Any] = {}
        for variable, frozen in zip(self.stepper.changing, self.stepper.snapshots[number], strict=True):
            if type(frozen) is int:
                values[variable.attribute.name] = frozen
            elif type(frozen) is not Attribute:
                values.update(named_values(variable.attribute.name, frozen))
        return values

    def too_large(self, cause: str) -> TooLargeError:
        count, seen = len(self.stepper.snapshots), dict[str, set[Any]]()
        for number in range(0, count, 1 + count // 5000):
            for name, value in self.values(number).items():
                seen.setdefault(name, set()).add(value)
        sizes = {name: len(values) for name, values in seen.items()}
        sizes |= {each.name: len(self.layers) for each in self.stepper.attributes() if each.role is COUNTER}
        if sizes and max(sizes.values()) > 1:
            cause += f"; `{max(sizes, key=lambda name: sizes[name])}` keeps growing"
        return TooLargeError(f"{cause}. Bound it, or leave it out with `state=` if it makes no difference")

    def _check_chosen_state(self) -> None:
        """Snapshots to which the user's function gives one state must have the same outcomes."""
        for number, other in list(self.stepper.alike.items()):
            for row in self.rows.get(number, [])[:2]:
                tried = self._try_actions(other, row.first)
                for action, pair in enumerate(zip(row.actions, tried.actions, strict=True)):
                    if not is_same(*({entry[1:4]: [entry[0]] for entry in entries} for entries in pair)):
                        pairs = zip(self.stepper.changing, self.stepper.snapshots[number], other, strict=True)
                        names = " or ".join(str(variable.attribute) for variable, one, two in pairs if one != two)
                        raise TabulationError(f"`state=` leaves out {names}, which changes what action {action} does")
