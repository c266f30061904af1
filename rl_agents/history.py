"""The record of an agent's episodes, in bounded memory."""

import math
from collections import deque
from typing import Any

import numpy as np

from rl_agents.wording import counted
from rl_envs.compiled import Array

MAX_EXACT = 2**21  # the latest episodes that are kept one by one, and the most entries that a column shows
MAX_MERGED = 2**14  # the most groups that older episodes are summed in
SMALL_BLOCK = 1024
COLUMNS = {"returns": np.float64, "lengths": np.int64, "timesteps": np.int64, "counts": np.int64}
COLUMNS |= {"errors": np.float64, "regrets": np.float64}
SUMMED = "returns", "lengths", "regrets", "counts"

Block = dict[str, Array]


def _joined(blocks: Any, name: str) -> Array:
    return np.concatenate([np.zeros(0, COLUMNS[name]), *(block[name] for block in blocks if name in block)])


def _merged(block: Block, group: int) -> Block:
    """One row for each `group` rows: the sums of their returns and lengths, and their last timestep and error."""
    size = len(block["returns"])
    starts = np.arange(0, size, group)
    ends = np.minimum(starts + group, size)
    merged = {"counts": ends - starts, "timesteps": block["timesteps"][ends - 1]}
    merged |= {name: np.add.reduceat(block[name], starts) for name in SUMMED if name in block}
    if "errors" in block:
        last_measured = np.maximum.reduceat(np.arange(size) * ~np.isnan(block["errors"]), starts)
        merged["errors"] = block["errors"][np.maximum(last_measured, starts)]
    return merged


def _in_smallest_type(column: Array) -> Array:
    """`column` in the smallest type that holds it exactly."""
    if column.dtype.kind == "i":
        fits = 0 <= column.min(initial=0) <= (most := column.max(initial=0)) < 2**32
        return column.astype(np.min_scalar_type(most)) if fits else column
    with np.errstate(over="ignore"):
        short = column.astype(np.float32)
    return short if (short == column).all() else column


def _checked_columns(arrays: Block, prefix: str, names: list[str]) -> Block:
    """All of these columns in their full types, or none."""
    given = {name: np.asarray(arrays[prefix + name]) for name in COLUMNS if prefix + name in arrays}
    fit = all(column.ndim == 1 and np.can_cast(column.dtype, COLUMNS[name]) for name, column in given.items())
    if given and not (fit and given.keys() == set(names) and len(set(map(len, given.values()))) == 1):
        raise ValueError("the history's columns do not fit together")
    return {name: column.astype(COLUMNS[name]) for name, column in given.items()}


class History:
    """The finished episodes, oldest first. Every entry has the same weight, so `returns.mean()` is the mean return.

    Up to 2,097,152 episodes there is one entry for each. Past that, each entry is the mean of an equal share of them:
    two episodes, then three, and so on. `episodes` tells where each entry ends, and `latest` gives single episodes.

    To bound the memory, all but the latest two million episodes (in a checkpoint, 65,536) are kept only as sums over
    groups. Each of those episodes counts as the mean of its group.
    """

    def __init__(self) -> None:
        self.n_episodes = 0
        self._n_exact = 0
        self._old: Block = {}
        self._recent: deque[Block] = deque()
        self._summary: History | None = None
        self._last_error = math.nan

    def __len__(self) -> int:
        episodes_per_entry = max(1, -(-self.n_episodes // MAX_EXACT))
        return self.n_episodes // episodes_per_entry

    def __repr__(self) -> str:
        return f"History({counted(self.n_episodes, 'episode')})"

    def _repr_html_(self) -> str:
        from rl_agents.notebook import history_html

        return history_html(self)

    def plot(self, column: str | None = None, ax: Any = None, label: str | None = None) -> Any:
        """Plot the learning curve, as a line of means over dots for single episodes. Return the matplotlib axes.

        :param column: "returns", "lengths", "errors", "regrets" or "cumulative_regret". By default the errors of a
            prediction agent, and the returns of any other.
        :param ax: where to draw, such as the axes of another agent's curve. By default, a new figure.
        :param label: the curve's name in the legend.
        """
        from rl_agents.plots.histories import plot_history

        return plot_history(self, column, ax, label)

    @property
    def returns(self) -> Array:
        """Each episode's undiscounted return."""
        return self._means("returns")

    @property
    def lengths(self) -> Array:
        """Each episode's number of steps."""
        return self._means("lengths")

    @property
    def timesteps(self) -> Array:
        """`num_timesteps` at each episode's end."""
        timesteps = self._stored("timesteps")
        if self._is_exact():
            return timesteps
        start = max(0, timesteps[0] - self._stored("lengths")[0])
        return np.interp(self.episodes, self._row_edges(), np.append(start, timesteps)).round().astype(np.int64)

    @property
    def episodes(self) -> Array:
        """Each episode's number, from 1."""
        entries, (share, rest) = np.arange(1, len(self) + 1), divmod(self.n_episodes, len(self) or 1)
        return entries * share + entries * rest // (len(self) or 1)

    @property
    def errors(self) -> Array:
        """For prediction, the RMS error over the reachable states after each episode, ending at the present error.

        Where it was not measured after every episode, straight lines join the measurements. With none it is all NaN.
        """
        errors = self._stored("errors")
        if len(errors) and not math.isnan(self._last_error):
            errors[-1] = self._last_error
        measured = np.flatnonzero(~np.isnan(errors))
        if not len(measured):
            return np.full(len(self), np.nan)
        return np.interp(self.episodes, self._row_edges()[measured + 1], errors[measured])

    @property
    def regrets(self) -> Array:
        """With `measure_regret`, each episode's sum of the gaps V*(s) - Q*(s, a) of its actions. Otherwise NaN."""
        return self._means("regrets") if self._has_regrets() else np.full(len(self), np.nan)

    @property
    def cumulative_regret(self) -> Array:
        """The regret of all the episodes up to each."""
        return self.regrets.cumsum() * (self.n_episodes / (len(self) or 1))

    def _has_regrets(self) -> bool:
        return "regrets" in (self._recent[-1] if self._recent else self._old)

    def set_last_error(self, value: float) -> None:
        """End `errors` at `value` until the next episode is added, which leaves no trace of it. NaN undoes this."""
        self._last_error = float(value)

    def _is_exact(self) -> bool:
        return self._n_exact == self.n_episodes == len(self)

    def _stored(self, name: str) -> Array:
        """A column as it is kept: a row for each old group, and then for each recent episode."""
        return _joined([self._old, *self._recent], name)

    def _row_edges(self) -> Array:
        """0, and then the number of episodes up to the end of each stored row."""
        return np.concatenate([[0], self._stored("counts"), np.ones(self._n_exact, np.int64)]).cumsum()

    def _means(self, name: str) -> Array:
        if self._is_exact():
            return self._stored(name)
        if len(self) == self.n_episodes:
            counts = self._old["counts"]
            return np.concatenate([np.repeat(self._old[name] / counts, counts), _joined(self._recent, name)])
        # A share need not be a whole number of episodes, so the running total is read between them.
        edges, share = np.linspace(0, self.n_episodes, len(self) + 1, retstep=True)
        return np.diff(np.interp(edges, self._row_edges(), np.append(0, self._stored(name).cumsum()))) / share

    def latest(self, name: str, n: int) -> Array:
        """The last `n` single episodes of a column, as recorded: an error that was not measured is NaN.

        It gives fewer if fewer are kept one by one. Its cost does not grow with the history.
        """
        blocks: list[Block] = []
        missing = n
        for block in reversed(self._recent):
            if missing <= 0:
                break
            blocks.append({name: block[name][-missing:]})
            missing -= len(block[name])
        return _joined(blocks[::-1], name)

    def add(self, block: Block) -> None:
        """Append episodes: their returns, lengths and timesteps, and perhaps their errors and regrets."""
        if self.n_episodes and ("regrets" in block) != self._has_regrets():  # `measure_regret` has been changed
            self._summary = None
            for each in filter(None, (block, self._old, *self._recent)):
                each.setdefault("regrets", np.full(len(each["returns"]), np.nan))
        count, self._last_error = len(block["returns"]), math.nan
        if self._recent and len((last := self._recent[-1])["returns"]) + count <= SMALL_BLOCK:
            self._recent[-1] = {name: np.concatenate([last[name], column]) for name, column in block.items()}
        else:
            self._recent.append(block)
        self.n_episodes, self._n_exact = self.n_episodes + count, self._n_exact + count
        if self._n_exact > MAX_EXACT * 9 // 8:
            self._merge_old(MAX_EXACT)

    def _merge_old(self, keep: int) -> None:
        """Sum all but the latest `keep` episodes in groups."""
        merged, group = [self._old], max(2, 2 * self.n_episodes // MAX_MERGED)
        while self._n_exact > keep:
            block, excess = self._recent.popleft(), self._n_exact - keep
            if len(block["returns"]) > excess:
                self._recent.appendleft({name: column[excess:] for name, column in block.items()})
                block = {name: column[:excess] for name, column in block.items()}
            self._n_exact -= len(block["returns"])
            merged.append(_merged(block, group))
        self._old = {name: _joined(merged, name) for name in merged[-1]}
        while len(self._old.get("counts", ())) > MAX_MERGED:
            self._old = _merged(self._old, 2)

    def export(self, keep: int | None = None) -> Block:
        """The history as arrays of the smallest exact types. All but the latest `keep` episodes are averaged."""
        source = self if keep is None or self._n_exact <= keep else self._summarised(keep)
        columns = {name: _joined(source._recent, name) for name in (source._recent or [{}])[0]}
        columns |= {f"old_{name}": column for name, column in source._old.items()}
        if not math.isnan(self._last_error):
            columns["last_error"] = np.array([self._last_error])
        return {name: _in_smallest_type(column) for name, column in columns.items()}

    def _summarised(self, keep: int) -> "History":
        """A copy with all but `keep` episodes merged. It is kept, so that the next checkpoint merges only new ones."""
        summary = self._summary
        if summary is None or summary._n_exact != keep or self.n_episodes - summary.n_episodes > self._n_exact:
            summary = History()
            vars(summary).update(vars(self), _recent=self._recent.copy(), _summary=None)
        self._summary = None
        if new := self.n_episodes - summary.n_episodes:
            summary.add({name: self.latest(name, new) for name in self._recent[0]})
        summary._merge_old(keep)
        self._summary = summary
        return summary

    @classmethod
    def restore(cls, arrays: Block, with_errors: bool) -> "History":
        """Undo `export`, refusing columns that do not fit together."""
        names = ["returns", "lengths", "timesteps", *["errors"] * with_errors]
        names += ["regrets"] * ("regrets" in arrays or "old_regrets" in arrays)
        history = cls()
        history._old = _checked_columns(arrays, "old_", [*names, "counts"])
        if (counts := _joined([history._old], "counts")).min(initial=1) < 1 or counts.sum(dtype=float) > 2**61:
            raise ValueError("the history's groups must each hold a sensible number of episodes")
        history.n_episodes = int(counts.sum())
        if recent := _checked_columns(arrays, "", names):
            history.add(recent)
        last_error = np.asarray(arrays.get("last_error", [math.nan]))
        if last_error.shape != (1,) or last_error.dtype.kind != "f":
            raise ValueError("the history's last error must be one number")
        history.set_last_error(last_error[0])
        return history
