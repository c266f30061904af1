"""Training several runs at once, and then showing them one by one as if each had been alone."""

import functools
import itertools
import time
from collections.abc import Callable, Sequence

import numpy as np

from rl_agents.experiments.interleaved_loop import (
    DIVERGED,
    PAUSED,
    InterleavedLoop,
    gains,
    interleaved_form,
    learns_by_visits,
)
from rl_agents.experiments.resetting import ResettingTrainer
from rl_agents.experiments.trainers import Episodes, Evaluate
from rl_agents.history import History
from rl_agents.loops.fused import Simulator
from rl_agents.loops.learner import Learner
from rl_envs.compiled import Array, Kernel
from rl_envs.compiled.packing import Packing, SavedMemory

RUNS_AT_ONCE = 8
FEWEST_STEPS = 80_000_000  # of all the runs: about a second's work, which is what compiling a second loop takes
FEWEST_STEPS_WITHOUT_HISTORY = 250_000  # no run is then done alone, so only making the copies has to pay
MOST_BYTES, MOST_BYTES_A_STEP = 2**23, 10  # of all the states that are saved of one run


class Group:
    """Copies of an untrained agent and its env, in which runs are trained together and saved after `stops` steps."""

    runs = range(0)
    """The numbers of the latest runs."""
    _streams: Array | None = None
    histories: Sequence[History] = ()
    seconds: Sequence[float] = ()
    """Each run's share of the time from one stop to the next."""

    def __init__(self, learner: Learner, packing: Packing[Simulator], stops: Sequence[int], episodes: int) -> None:
        self._learner, self._packing, self._stops = learner, packing, stops
        self._copies = [packing.copy() for _ in range(RUNS_AT_ONCE)]
        self._loop = InterleavedLoop(self._copies, learner.functions, episodes)
        self._begin, self._run_to = Kernel(self._loop, "begin").call, Kernel(self._loop, "run_to", True).call

    def has(self, streams: Array, run: int) -> bool:
        """Whether that run is among the latest. Runs are numbered by their rows in `streams`, from `run_streams`."""
        return run in self.runs and streams is self._streams

    def train(self, streams: Array, first: int) -> bool:
        """Do the runs from that number on. Return False, with them unfinished, as soon as one has diverged."""
        runs, times = self._start(streams, first), [time.perf_counter()]
        self.histories = [History() for _ in runs]
        for stop, steps in enumerate(self._stops):
            while (status := self._run_to(steps)) == PAUSED:
                self._empty_logs()
            if status == DIVERGED:
                return False
            self._save(stop)
            times.append(time.perf_counter())
        self._empty_logs()
        self.runs, self.seconds = runs, [(end - start) / len(runs) for start, end in itertools.pairwise(times)]
        return True

    def train_without_history(self, streams: Array, first: int) -> None:
        self.runs = self._start(streams, first)
        while (status := self._run_to(self._stops[0])) == PAUSED:
            pass
        if status == DIVERGED:
            self._save(0)
            for run in self.runs:
                self.show(run, 0)
                self._learner.check_weights(thoroughly=True)

    def show(self, run: int, stop: int) -> None:
        """Put the agent and its env in the state that was saved for that run."""
        self._restore(stop * RUNS_AT_ONCE + run - self.runs.start)

    def _start(self, streams: Array, first: int) -> range:
        if streams is not self._streams:
            for snapshot in self._loop.snapshots:
                snapshot.streams = self._streams = streams
        self.runs, runs = range(0), range(first, min(first + RUNS_AT_ONCE, len(streams)))
        self._begin(first, len(runs))
        return runs

    def _empty_logs(self) -> None:
        for history, (simulator, _) in zip(self.histories, self._copies, strict=False):
            self._learner.move_log_to(history, simulator.interaction.log)

    def _save(self, stop: int) -> None:
        for row, (_, memory) in enumerate(self._copies, stop * RUNS_AT_ONCE):
            self._saved.rows[row] = memory

    @functools.cached_property
    def _saved(self) -> SavedMemory:
        rows = np.empty((len(self._stops) * RUNS_AT_ONCE, self._packing.size), np.uint8)
        return SavedMemory(blocks=self._packing.blocks(), rows=rows)

    @functools.cached_property
    def _restore(self) -> Callable[[int], int]:
        return Kernel(self._saved, "restore").call


class InterleavingTrainer(ResettingTrainer):
    """Where that is faster, the first run of a group trains them all, and each is then shown in the one agent.

    Every run must be trained in the same way, and with the same points.
    """

    n_runs = 0
    """How many the whole experiment has."""
    _group: Group | None = None
    _has_chosen = False

    def train(self, points: Sequence[int] = (), evaluate: Evaluate = lambda: None, reads_env: bool = True) -> None:
        if not self._has_chosen and self._learner.clock.steps * self.n_runs >= FEWEST_STEPS:
            with self._untimed():
                self._choose(points, keeps_history=True)
        if self._group is not None and not self._group.has(self._streams, self._run):
            with self._untimed():
                if not self._group.train(
                    self._streams, self._run
                ):  # alone, a run that diverges stops at the usual step
                    self._group = None
        if (group := self._group) is None:
            return super().train(points, evaluate)
        history = self._begin(group.histories[self._run - group.runs.start])
        for stop, seconds in enumerate(group.seconds):
            group.show(self._run, stop)
            self._offset += seconds
            if stop < len(points):
                evaluate()
        self._end(history)

    def train_without_history(self) -> bool:
        if not self._has_chosen and self._session.end_steps * self.n_runs >= FEWEST_STEPS_WITHOUT_HISTORY:
            self._choose((), keeps_history=False)
        if self._group is None:
            return super().train_without_history()
        for first in range(self._run, len(self._streams), RUNS_AT_ONCE):
            self._group.train_without_history(self._streams, first)
        return True

    def _choose(self, points: Sequence[int], keeps_history: bool) -> None:
        """Make the group, unless runs are faster alone."""
        self._has_chosen, learner, most_bytes = True, self._learner, MOST_BYTES
        if not gains(learner, self._simulator):
            return
        if self._snapshot is not None:  # a run has been done alone
            most_bytes = min(most_bytes, MOST_BYTES_A_STEP * self.steps)
            Kernel(self._snapshot.memory, "restore").call(0)
        shared = [*self._kept] if keeps_history else [*self._kept, learner.log]
        keeps_visits = self.shows_visits or learns_by_visits(learner)
        form = functools.partial(interleaved_form, learner, keeps_history, keeps_visits)
        packing = Packing(self._simulator, shared, form)
        if packing.size * (len(points) + 1) <= most_bytes:
            self._group = Group(learner, packing, [*points, self._session.end_steps], self._session.end_episodes)

    def episodes(self) -> Episodes:
        """If its scoring failed, a run counts as having stopped there."""
        steps, returns, regret = super().episodes()
        count = steps.searchsorted(self.steps, "right")
        return Episodes(steps[:count], returns[:count], None if regret is None else regret[:count])
