"""What the keys, buttons and clicks of a viewer do, in a window and in a notebook alike."""

import time
from collections.abc import Callable
from functools import partial

from pygame import Surface

from rl_agents.loops.learner import DivergenceError
from rl_agents.plots.quantities import is_prediction_agent
from rl_agents.viewer.buttons import Button, Control, switch
from rl_agents.viewer.dashboard import Dashboard
from rl_agents.viewer.learning import Learning
from rl_agents.viewer.pace import Pace
from rl_agents.viewer.planning import Planning
from rl_agents.viewer.steering import Steering
from rl_envs.rendering.canvas import Point, figure

OVERLAY_KEYS = {"v": "values", "q": "q", "n": "visits", "t": "traces", "e": "error"}
SYNONYMS = {"+": "up", "=": "up", "-": "down", "enter": "return"}
BUSY = 0.7  # the share of a frame for advancing and drawing; the rest is for the screen
LEAST_WORK = 0.2  # the share for advancing, however long drawing takes


class Viewer:
    """A dashboard and its controls. A subclass says how the dashboard advances."""

    def __init__(self, dashboard: Dashboard) -> None:
        self.dashboard, self.runs = dashboard, [panel.run for panel in dashboard.panels]
        self.steering = Steering(self.runs, self.attempt)
        self.message = ""
        """What to tell the user, until they next do something."""
        self.failure: DivergenceError | None = None
        """Why learning cannot go on until a restart."""

    def update(self, elapsed: float, fps: float = 60) -> None:
        """Let `elapsed` seconds pass, working for no longer than suits `fps` frames a second."""

    @property
    def moving(self) -> bool:
        """Whether the picture changes by itself."""
        return False

    def draw(self, surface: Surface, unit: float) -> None:
        """Draw on all of `surface`, with text `unit` pixels high."""
        self.dashboard.draw(surface, unit)

    def controls(self) -> list[list[Control]]:
        """All that the user can do now, in rows: advance the runs, change them, and choose what is drawn."""
        dashboard = self.dashboard
        views = [switch("curve", "c", lambda: setattr(dashboard, "curves", not dashboard.curves), dashboard.curves)]
        if any(panel.has_overlays for panel in dashboard.panels):
            views[:0] = [
                switch(name.replace("q", "Q-values"), key, partial(self._colour, name), dashboard.colouring == name)
                for key, name in OVERLAY_KEYS.items()
            ] + [switch("policy", "p", lambda: setattr(dashboard, "policy", not dashboard.policy), dashboard.policy)]
        return [self.run_controls(), self.steering.controls(), views]

    def run_controls(self) -> list[Control]:
        return [switch("restart", "r", partial(self.attempt, self.restart))]

    def _colour(self, name: str) -> None:
        self.dashboard.colouring = None if self.dashboard.colouring == name else name

    def press(self, key: str) -> None:
        """Press the button that has this key, if there is one."""
        actions = {button.key: button.action for row in self.controls() for each in row for button in each.buttons}
        if action := actions.get(SYNONYMS.get(key, key)) or actions.get(key.lower()):
            self.message = ""
            action()

    def click(self, point: Point) -> None:
        """Edit the cell that was last drawn at `point`, if there is one."""
        for panel in self.dashboard.panels:
            if self.steering.can_edit and (cell := panel.cell_at(point)):
                return self.attempt(partial(self.steering.edit, cell, panel.run.env.unwrapped))

    def attempt(self, change: Callable[[], str]) -> None:
        """Make a change to the runs, and show the words that it returns, or why it was refused."""
        try:
            self.message = change()
        except ValueError as error:
            self.message = f"Not changed: {error}"
        else:
            self.show_runs()

    def restart(self) -> str:
        for run in self.runs:
            run.restart()
        self.failure = None
        return ""

    def show_runs(self) -> None:
        self.dashboard.show(self.runs)

    def rest(self) -> None:
        """Leave the agents free for other code to use, until `catch_up`."""
        for run in self.runs:
            run.rest()

    def catch_up(self) -> None:
        """Show whatever other code has done to the agents."""
        for run in self.runs:
            run.catch_up()
        self.dashboard.show([panel.run for panel in self.dashboard.panels])


class WatchViewer(Viewer):
    """The viewer of `watch`: the runs advance by themselves, at a speed that the user changes."""

    def __init__(self, dashboard: Dashboard, speed: float, paused: bool) -> None:
        super().__init__(dashboard)
        self.pace = self._own_pace = Pace(speed)
        self.pace.paused, self._drawing = paused, 0.0
        self.learners = [run for run in self.runs if isinstance(run, Learning)]

    @property
    def moving(self) -> bool:
        return not (self.pace.paused or self.dashboard.finished or self.failure)

    @property
    def greedy(self) -> bool:
        """Whether learning waits while the agents play an episode, which has a pace of its own."""
        return self.pace is not self._own_pace

    def update(self, elapsed: float, fps: float = 60) -> None:
        allowed = max(LEAST_WORK / fps, BUSY / fps - self._drawing)
        self._advance(lambda: self.pace.run(self.dashboard, elapsed, allowed))

    def _advance(self, how: Callable[[], None]) -> None:
        try:
            if self.failure is None:
                how()
        except DivergenceError as error:
            self.failure, self.message = error, f"Restart to go on: {error}"

    def draw(self, surface: Surface, unit: float) -> None:
        start = time.perf_counter()
        self.dashboard.draw(surface, unit, fast=self.moving and self.pace.speed > 8)
        self._drawing = time.perf_counter() - start

    def run_controls(self) -> list[Control]:
        pace, learners = self.pace, self.learners
        speeds = [Button("down", "↓", lambda: pace.change(False)), Button("up", "↑", lambda: pace.change(True))]
        controls = [switch("pause", "space", lambda: setattr(pace, "paused", not pace.paused), pace.paused)]
        if any(isinstance(run, Planning) for run in self.runs):
            controls.append(switch("back", "left", self.step_back))
        controls += [switch(f"one {self.runs[0].unit}", "right", self.step), Control(f"speed: {pace}", speeds)]
        controls += super().run_controls()
        if any(not (run.is_bandit or is_prediction_agent(run.agent)) for run in learners):
            controls.append(switch("greedy episode", "y", lambda: self.set_greedy(not self.greedy), self.greedy))
        if learners and all(run.finished for run in learners):
            controls.append(switch(f"learn {figure(learners[0].budget)} more", "return", self.go_on, on=True))
        return controls

    def step(self) -> None:
        self.pace.paused = True
        self._advance(lambda: self.dashboard.advance(1))

    def step_back(self) -> None:
        """Undo the latest step, in which a planner that had finished earlier took no part."""
        self.pace.paused, planners = True, [run for run in self.runs if isinstance(run, Planning)]
        latest = max(run.steps for run in planners)
        for run in planners:
            if run.steps == latest:
                run.back()

    def set_greedy(self, greedy: bool) -> None:
        self.pace = Pace(self.learners[0].usual_speed) if greedy else self._own_pace
        self.show_runs()

    def show_runs(self) -> None:
        self.dashboard.show([run.greedy() if self.greedy and run in self.learners else run for run in self.runs])

    def go_on(self) -> None:
        for run in self.learners:
            run.go_on()
        self._own_pace.paused = False
        self.set_greedy(False)

    def restart(self) -> str:
        self.pace = self._own_pace
        return super().restart()
