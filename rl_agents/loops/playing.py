"""Playing episodes on an env's twin, as `predict` and `step` would, with no learning and no Python between steps."""

from typing import Any

import numpy as np

from rl_agents.experience import Scalars
from rl_agents.loops.fused import StandIn
from rl_agents.loops.fusing import FusedEnv
from rl_agents.loops.learner import Learner
from rl_agents.loops.predictor import BatchPredictor
from rl_agents.loops.twin_states import Indexed, actions_for_twin, require_fit, states_of
from rl_envs.compiled import Array, Kernel
from rl_envs.compiled.random import PCG64
from rl_envs.twins import NoStandIn, require_twin

STEPS_PER_CALL = 2048  # so that Ctrl-C is heard
GO_ON, DONE, NOT_FINITE = range(3)


class PlayLoop(StandIn, trusted=True):
    """Each episode lasts at most `horizon` steps. If it `continues`, it goes on through the env's own endings."""

    predictor: BatchPredictor
    deterministic: int
    horizon: int
    continues: bool
    action: Scalars  # to be taken next
    returns: Array
    capped: Array
    episode: int = 0
    length: int = 0

    def run(self) -> int:
        for _ in range(STEPS_PER_CALL):
            reward, terminated = self.dynamics.step(self.actions.get(self.action.get(0)), self.random)
            self.returns[self.episode] += reward
            self.elapsed, self.length = self.elapsed + 1, self.length + 1
            ended = terminated or self.elapsed >= self.limit
            if ended and self.continues:
                self.reset()
            if self.length == self.horizon or (ended and not self.continues):
                self.capped[self.episode] = not (terminated or self.continues)
                self.episode, self.length = self.episode + 1, 0
                if self.episode == len(self.returns):
                    return DONE
                self.reset()
            self.predictor.inputs.put(0, self.states.get(self.dynamics.observe()))
            if not self.predictor.predict(1, self.deterministic):
                return NOT_FINITE
            self.action.put(0, self.predictor.actions.get(0))
        return GO_ON

    def reset(self) -> None:
        self.dynamics.reset(self.random)
        self.elapsed = 0


def play_on_twin(
    learner: Learner, env: Any, first: tuple[Any, Any], episodes: int, **settings: Any
) -> tuple[Array, Array]:
    """Each episode's return, and whether it was cut short. Raises `NoStandIn`, with nothing changed, if it cannot.

    :param env: an env that has just been reset, and is of no use afterwards.
    :param first: its observation and mask.
    :param settings: `deterministic`, `horizon` and `continues`, as in `PlayLoop`.
    """
    twin, states, predictor = require_twin(env), learner.states, learner.predictor
    if twin.steps_allowed() < episodes * settings["horizon"]:
        raise NoStandIn("the env changes as it is stepped")
    require_fit(twin, states)
    fused, (dynamics, seen) = FusedEnv(env, twin), states_of(twin, states)
    loop = PlayLoop(
        dynamics=dynamics,
        random=PCG64(),
        states=seen,
        actions=actions_for_twin(states),
        predictor=predictor.batch,
        action=learner.forms.action.column(1),
        returns=np.zeros(episodes),
        capped=np.zeros(episodes, bool),
        **settings,
    )
    fused.pull(loop)
    loop.action.data[0] = predictor.ask("predict", *first, loop.deterministic)
    run, status = Kernel(loop, "run").call, GO_ON
    while status == GO_ON:
        with learner.lock:
            status = run()
        if isinstance(dynamics, Indexed):
            dynamics.require_inside(states.observations)
    if status == NOT_FINITE:
        raise states.observations.outside(np.array(dynamics.observe()))
    return loop.returns, loop.capped
