"""One call of `learn`: its budget, the choice of loop, and the stops for callbacks and logging."""

import contextlib
import math
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from rl_agents import checks
from rl_agents.callbacks import Evaluations, Every, PeriodicCalls
from rl_agents.drivers import old_gym
from rl_agents.drivers.base import VectorStep
from rl_agents.history import History
from rl_agents.loops.episodes import ENV, Episodes
from rl_agents.loops.fusing import FusedRunner
from rl_agents.loops.interrupts import uninterrupted
from rl_agents.loops.learner import Learner
from rl_agents.loops.progress import progress_bar
from rl_agents.loops.stepwise import CHOOSE, STEPPED, UPDATE
from rl_agents.sb3.callbacks import Callbacks
from rl_agents.spaces.growing import MetObservations
from rl_agents.wording import counted
from rl_envs.finite import NEVER
from rl_envs.global_random import GlobalRandom
from rl_envs.twins import NoStandIn

STEPS_PER_CHECK = 256  # of the weights, while callbacks see every step
SPARE_ROWS = 8  # of a growing table, for each env: resets need some, and a limit on steps can be overshot


class Request(NamedTuple):
    """The arguments of `learn`."""

    total_timesteps: float | None
    callback: Any
    log_interval: Any
    tb_log_name: str
    reset_num_timesteps: bool
    progress_bar: bool
    total_episodes: int | None


class Session:
    """Learning under one budget, a piece at a time. `Agent.learning` makes one; use it in a `with` block.

    The session pauses whenever the user's code is to run: a callback, or whatever comes between calls of `advance`.
    That code may change anything, so on resuming it checks the envs, the choice of loop and the schedules again.
    """

    def __init__(
        self,
        model: Any,
        episodes: Episodes,
        request: Request,
        start_reports: Callable[["Session"], list[Every]],
        make_room: Callable[[int], Learner],
    ) -> None:
        """`model` is the agent that callbacks are given. `start_reports` opens its logger, and `make_room` gives its
        learner once that has room for so many new observations.
        """
        steps, count = request.total_timesteps, request.total_episodes
        if steps is None and count is None:
            raise TypeError("give total_timesteps or total_episodes")
        if request.log_interval not in ("auto", None):
            request = request._replace(log_interval=checks.whole("log_interval", request.log_interval, 1))
        self.steps = None if steps is None else checks.whole("total_timesteps", steps)
        self.n_episodes = None if count is None else checks.whole("total_episodes", count)
        self.model, self.episodes, self.request, self._start_reports = model, episodes, request, start_reports
        self.callbacks, self.evaluations = Callbacks(request.callback), Evaluations()
        self.stopped, self._fused_is_stale, self.in_pieces = False, False, True
        self._make_room = make_room
        self._streams: GlobalRandom | None = None

    def __enter__(self) -> Self:
        episodes, self.learner = self.episodes, self.model.learner
        if episodes.learning:
            raise RuntimeError("this agent is already learning")
        self.clock = clock = self.learner.clock
        if self.request.reset_num_timesteps:
            clock.steps = clock.episodes = 0
            episodes.history, episodes.source = History(), None
            episodes.successes.clear()
        self.first_step, self.started = clock.steps, time.time()
        self.end_steps = NEVER if self.steps is None else clock.steps + self.steps
        self.end_episodes = NEVER if self.n_episodes is None else clock.episodes + self.n_episodes
        clock.step_share = 0.0 if self.steps is None else 1 / max(self.end_steps, 1)
        clock.episode_share = 0.0 if self.n_episodes is None else 1 / max(self.end_episodes, 1)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(episodes.close)
            try:
                self._resume(keep_batch=False)
                bar = progress_bar(type(self.model).__name__, clock) if self.request.progress_bar else None
                self._show_progress = None if bar is None else cleanup.enter_context(bar)
                self.reports = PeriodicCalls(self._start_reports(self), clock)
                self.periodic = PeriodicCalls(self.callbacks.periodic, clock)
                if self.callbacks.stepwise:
                    self._pause()
                    self.callbacks.start(self.model, self._locals())
            finally:
                self._use_streams(None)
            self._cleanup = cleanup.pop_all()
        if self.in_pieces:
            self._pause()
        return self

    def run(self) -> None:
        """Spend the whole budget. No user's code then runs but the callbacks, which saves two pauses."""
        self.in_pieces = False
        with self:
            self.advance()

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if error is None and not self.stopped:
                self.callbacks.end_rollout()
        if error is None:
            self.learner.end_errors(self.episodes.history)
            if self.learner.states.masks is not None and self.driver.is_direct:
                self.learner.states.masks.read_tables(self.driver.singles)
            self.callbacks.end()
            self._warn_if_nothing_was_learned()

    def _locals(self) -> dict[str, Any]:
        return self.request._asdict() | {
            "self": self.model,
            "env": self.episodes.vec_env(),
            "total_timesteps": math.inf if self.steps is None else self.end_steps,
        }

    def _pause(self) -> None:
        if not self.episodes.paused:
            self._refresh_schedules(steered=False)
            self.episodes.pause()

    def _resume(self, keep_batch: bool = True) -> None:
        """Go on with the envs' episodes if the learner is still in step with them, and otherwise begin new ones."""
        self.driver = driver = self.episodes.check_envs(len(self.learner.interactions))
        self._steps_with_room()
        episodes, learner = self.episodes, self.learner
        driver.connect(getattr(learner.rule, "normalizer", None))
        episodes.reach_true_states(learner)
        self._choose_loop()
        begins = episodes.source != ENV or learner.states.chosen == {}  # actions chosen in Python are never saved
        if seeds := begins and episodes.env_seed is not None:
            episodes.global_random = GlobalRandom(episodes.env_seed or 0)
        self._use_streams(episodes.global_random if learner.fused is None else None)
        if begins:
            episodes.begin(learner, driver, keep_batch)
        if seeds or (begins and learner.fused is None):  # a reset can restore a table, or settle a wrapper's types
            self._choose_loop()
        if not begins and learner.fused is None and driver.is_direct and driver.movement.was_edited():
            with contextlib.suppress(NoStandIn):
                FusedRunner.of(learner, driver).observe()
        self._refresh_schedules(steered=True)

    def _steps_with_room(self) -> int:
        """How many steps a growing table is sure to have rows for. If that is few, it grows first."""
        observations, spare = self.learner.states.observations, SPARE_ROWS * self.driver.n_envs
        if not isinstance(observations, MetObservations):
            return NEVER
        wanted = 2 * spare + observations.n_rows // 8
        if observations.free_rows < wanted and not self.learner.rule.batch_ready():
            self.learner = self._make_room(wanted)
            self.driver.connect(getattr(self.learner.rule, "normalizer", None))
            return self._steps_with_room()
        return (observations.free_rows - spare) // 2  # an episode's last step also meets the next one's start

    def _choose_loop(self) -> None:
        fused, cause = None, self.callbacks.why_every_step if self.model.fuse else "fuse is False"
        if cause is None:
            try:
                fused = FusedRunner.of(self.learner, self.driver)
            except NoStandIn as refusal:
                cause = str(refusal)
        self.learner.fused, self._fused_is_stale = fused, False
        self.episodes.fused, self.episodes.why_stepwise = fused is not None, cause

    def _use_streams(self, streams: GlobalRandom | None) -> None:
        """Have `random` and `np.random` draw from `streams`, or with None from the caller's own again."""
        if streams is not self._streams:
            if self._streams is not None:
                self._streams.__exit__()
            self._streams = streams and streams.__enter__()

    def _refresh_schedules(self, steered: bool) -> None:
        n_envs = len(self.learner.interactions)
        self._schedules_due = self.learner.schedules.refresh(n_envs, steered, self.callbacks.see_every_step)

    @property
    def finished(self) -> bool:
        """Whether the budget is spent, or a callback has asked to stop."""
        return self.stopped or (self._steps_left() <= 0 and not self.learner.rule.batch_ready())

    def _steps_left(self) -> int:
        """As in SB3, agents that learn from batches finish the one that they have begun."""
        if self.clock.episodes >= self.end_episodes:
            return 0
        left = self.end_steps - self.clock.steps
        return left if left > 0 or self.clock.steps == self.first_step else self.learner.rule.steps_to_fill_batch()

    def advance(self, steps: int | None = None) -> bool:
        """Learn for that many more steps, or to the end of the budget. Return whether any budget is left."""
        clock = self.clock
        goal = NEVER if steps is None else min(clock.steps + checks.whole("steps", steps, -NEVER, NEVER), NEVER)
        try:
            while not self.finished and (clock.steps < goal or self.learner.rule.batch_ready()):
                before = clock.steps
                with old_gym.explaining(old_gym.STEP):
                    self._advance_once(goal)
                checks_due = clock.steps // STEPS_PER_CHECK > before // STEPS_PER_CHECK or self.finished
                if checks_due or not self.callbacks.see_every_step:
                    self.learner.check_weights()
                    if self._show_progress is not None:
                        self._show_progress()
                if not self.learner.rule.batch_ready():
                    self.evaluations.call_due(clock.steps)
                    self.reports.call_due(self.model)
                    if self.periodic.any_due():
                        self._pause()
                        self.stopped |= not self.periodic.call_due(self.model)
            if self.in_pieces:
                self._pause()
        finally:
            self._use_streams(None)
        return not self.finished

    def _advance_once(self, goal: int) -> None:
        """Go as far as the next thing that Python must do, or for a slice of time."""
        if self.episodes.paused or self._fused_is_stale or self.episodes.source != ENV:
            self._resume()
        else:
            self._refresh_schedules(steered=False)
            self._use_streams(self.episodes.global_random if self.learner.fused is None else None)
        room = self._steps_with_room()  # which may make a new learner
        clock, callbacks, learner = self.clock, self.callbacks, self.learner
        steps, episodes, n_envs = clock.steps, clock.episodes, self.driver.n_envs
        uneven = callbacks.stepwise and not self.driver.steps_evenly
        idle_rounds, idle_episodes = (0, 0) if uneven else callbacks.idle_for(steps, n_envs)
        if not (idle_rounds or learner.rule.batch_ready()):
            self._step_with_callbacks()
            return
        stop_steps = min(goal, steps + min(room, self._steps_left(), idle_rounds * n_envs), *self._due("steps"))
        stop_episodes = min(self.end_episodes, episodes + idle_episodes, *self._due("episodes"))
        fused = learner.fused
        if fused is not None:
            fused.compile()
        with contextlib.nullcontext() if fused is None else uninterrupted():
            self.episodes.source = None  # after an error, an env may have stepped without the agent
            try:
                if fused is None:
                    learner.stepwise.run(self.driver, min(stop_steps, self.evaluations.due), stop_episodes)
                else:
                    self._fused_is_stale = not fused.run(stop_steps, stop_episodes, self.evaluations)
            finally:
                learner.move_log_to(self.episodes.history)
                if callbacks.members:
                    taken = clock.steps - steps
                    callbacks.catch_up(taken // n_envs, taken, clock.episodes - episodes, clock.steps)
            self.episodes.source = ENV

    def _due(self, unit: str) -> tuple[int, int, int]:
        return self.reports.soonest(unit), self.periodic.soonest(unit), self._schedules_due[unit == "episodes"]

    def _step_with_callbacks(self) -> None:
        """One step of every env, shown to the callbacks before the rule learns from it."""
        episodes, runner, rule, ended = self.episodes, self.learner.stepwise, self.learner.rule, self.clock.episodes
        if not self.callbacks.in_rollout:
            self._pause()
            self.callbacks.start_rollout()
            return
        runner.loop.stop_steps = runner.loop.stop_episodes = NEVER
        episodes.source = None
        runner.work(CHOOSE)
        actions, step = runner.actions(), self.driver.step(runner, True)
        assert step is not None
        rewards, episodes.source = step.rewards.tolist(), ENV
        try:
            episodes.pause()
            self._announce(step)
            self.stopped = not self.callbacks.step({"actions": actions, "clipped_actions": actions, **step._asdict()})
            self._reshape_rewards(rewards, step.rewards.tolist())
        finally:
            source, episodes.source, episodes.unlearned, episodes.ending = episodes.source, None, 0, []
            self._refresh_schedules(steered=True)
            runner.work(UPDATE)
            self.learner.move_log_to(episodes.history)
            episodes.source = source
        if not self.stopped and (rule.batch_ready() if rule.batch_fields else self.clock.episodes > ended):
            self.callbacks.end_rollout()

    def _announce(self, step: VectorStep) -> None:
        """Let callbacks see the step as done, with what `Monitor` would add had SB3 wrapped the env in one."""
        runner = self.learner.stepwise
        self.episodes.unlearned = sum(event & STEPPED for event in runner.events)
        for i in np.flatnonzero(step.dones).tolist():
            interaction, seconds = self.learner.interactions[i], round(time.time() - self.started, 6)
            total, length = interaction.episode_return + runner.rewards[i], interaction.length + 1
            self.episodes.ending.append((total, length))
            step.infos[i].setdefault("episode", {"r": round(total, 6), "l": length, "t": seconds})

    def _reshape_rewards(self, given: list[float], edited: list[float]) -> None:
        """As in SB3, the rule learns from rewards that a callback has edited. The history keeps the env's."""
        runner = self.learner.stepwise
        for i in range(len(given)) if edited != given else ():
            if edited[i] != given[i] and runner.events[i] & STEPPED:
                reward = self.driver.reward_for_rule(edited[i])
                runner.add_to_return(i, runner.rewards[i] - reward)
                runner.rewards[i] = reward

    def _warn_if_nothing_was_learned(self) -> None:
        steps, held = self.clock.steps - self.first_step, getattr(self.learner.rule, "episode", None)
        waits = self.model.waits_for_episodes and held is not None
        if waits and 1 < self.clock.steps == steps <= held.count * self.driver.n_envs:  # type: ignore[union-attr]
            warnings.warn(
                f"{type(self.model).__name__} has learned nothing yet: no episode ended in {counted(steps, 'step')}. "
                f"Learn for longer, give the env a time limit, or lower buffer_size (now {self.model.buffer_size:,})",
                stacklevel=4,
            )
