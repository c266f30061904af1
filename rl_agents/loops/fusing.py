"""Deciding whether the fused loop can stand in for some envs, and leaving them as if it had not."""

import time
from typing import TYPE_CHECKING, Any

from rl_agents.callbacks import Evaluations
from rl_agents.drivers.base import Driver
from rl_agents.loops.fused import CheckedFusedLoop, FusedLoop, Simulator, SingleFusedLoop, StandIn
from rl_agents.loops.interaction import SLICE
from rl_agents.loops.normalized import NormalizedLoop
from rl_agents.loops.true_state import Gaps, Starts
from rl_agents.loops.twin_states import Indexed, actions_for_twin, require_fit, states_of
from rl_agents.sb3.monitors import EpisodeRecorders
from rl_envs.compiled import Kernel
from rl_envs.compiled.random import PCG64
from rl_envs.compiled.users_code import users_code_in
from rl_envs.finite import NEVER
from rl_envs.twins import NoStandIn, Twin
from rl_envs.twins.wrapped.vec_env import members_of
from rl_envs.wrappers import TimeLimit, wrappers_of

if TYPE_CHECKING:
    from rl_agents.loops.learner import Learner


class FusedEnv:
    """One env with its twin. It moves the env's state, generator and time limit into a simulator and back."""

    def __init__(self, env: Any, twin: Twin) -> None:
        self.env, self.twin, self.wrappers = env, twin, wrappers_of(env)
        self.recorders = EpisodeRecorders(self.wrappers, twin)
        self.limits: list[Any] = [wrapper for wrapper in self.wrappers if isinstance(wrapper, TimeLimit)]

    def is_like(self, other: "FusedEnv") -> bool:
        return self.twin.env is other.twin.env and (self.twin.source, self.wrappers) == (
            other.twin.source,
            other.wrappers,
        )

    def records_episodes(self) -> bool:
        """Whether a wrapper records episodes, and one could end."""
        mdp = self.twin.layers()[-1].mdp
        return bool(self.recorders.wrappers and (self.limits or mdp is None or mdp.terminated.any()))

    def pull(self, simulator: StandIn) -> None:
        self.twin.pull()
        simulator.random.copy_from(self.twin.env.np_random)
        simulator.limit = min([NEVER] + [limit._max_episode_steps for limit in self.limits])
        simulator.elapsed = self.limits[0]._elapsed_steps if self.limits else 0

    def push(self, simulator: Simulator, steps: int) -> None:
        self.twin.push(steps, simulator.resets)
        simulator.random.copy_to(self.twin.env.np_random)
        for limit in self.limits:
            limit._elapsed_steps = simulator.elapsed


def _require_separate(twins: list[Twin]) -> None:
    """Each simulator works on its own copy of these."""
    if len(twins) > 1 and len({id(twin.env.np_random.bit_generator) for twin in twins}) < len(twins):
        raise NoStandIn("the envs share a random generator")
    statistics = [id(each) for twin in twins for layer in twin.layers() for each in layer.statistics]
    if len(set(statistics)) < len(statistics):
        raise NoStandIn("two wrappers share their running statistics")


class FusedRunner:
    """Runs the fused loop a slice at a time. Between slices the envs are up to date, and may be stepped by hand."""

    def __init__(self, learner: "Learner", envs: list[FusedEnv], simulators: list[Simulator]) -> None:
        self.learner, self.envs, self.simulators = learner, envs, simulators
        shared: dict[str, Any] = dict(rule=learner.rule, clock=learner.clock, log=learner.log, simulators=simulators)
        self.loop: FusedLoop
        if members := members_of([env.twin for env in envs]):
            self.loop = NormalizedLoop(members, getattr(learner.rule, "normalizer", None), **shared)
        elif len(envs) == 1:
            kind = CheckedFusedLoop if users_code_in(simulators[0].layout()) else SingleFusedLoop
            self.loop = kind(only=simulators[0], **shared)
        else:
            self.loop = FusedLoop(**shared)
        self.kernel: Kernel | None = None

    @classmethod
    def of(cls, learner: "Learner", driver: Driver) -> "FusedRunner":
        """A runner for the driver's envs as they are now, which may be the learner's last. Raises `NoStandIn` with the
        cause if they must be stepped.
        """
        twins = driver.twins()
        envs = list(map(FusedEnv, driver.singles, twins))
        _require_separate(twins)
        if learner.interactions[0].history_interval and any(env.records_episodes() for env in envs):
            raise NoStandIn("a wrapper records whole episodes, of which history_interval keeps only pieces")
        last = learner.fused
        if last is not None and learner.true_state_parts is None and all(map(FusedEnv.is_like, last.envs, envs)):
            return last
        simulators = []
        lookups: dict[int, Any] = {}  # envs with one table can share them
        for env, twin, interaction in zip(envs, twins, learner.interactions, strict=True):
            require_fit(twin, learner.states)
            key = id(twin.mdp if twin.mdp is not None and twin.observe is None else twin)
            dynamics = twin.dynamics
            if key not in lookups:
                dynamics, lookups[key] = states_of(twin, learner.states)
            parts: dict[str, Any] = {"states": lookups[key], "actions": actions_for_twin(learner.states)}
            make = learner.true_state_parts
            parts["starts"], parts["gaps"] = (Starts(), Gaps()) if make is None else make(env.env, twin)
            simulators.append(Simulator(interaction=interaction, dynamics=dynamics, random=PCG64(), **parts))
            env.recorders.make_room(learner.log)
        if len({simulator.layout() for simulator in simulators}) > 1:
            raise NoStandIn("the envs, or their wrappers, are not all of one kind")
        return cls(learner, envs, simulators)

    def observe(self) -> None:
        """Show the agent the envs' present states, as each slice does first, unless wrappers stand in between."""
        for env, simulator in zip(self.envs, self.simulators, strict=True):
            if env.twin.inner is None:
                env.pull(simulator)
                simulator.observe()

    def compile(self) -> Kernel:
        self.kernel = self.kernel or Kernel(self.loop, "run", long_running=True)
        return self.kernel

    def run(self, stop_steps: int, stop_episodes: int, evaluations: Evaluations) -> bool:
        """Run for a slice, or to either limit. Return whether this runner still fits its envs."""
        kernel = self.compile()
        clock, pairs = self.learner.clock, list(zip(self.envs, self.simulators, strict=True))
        first_step, allowed = clock.steps, min([env.twin.steps_allowed() for env in self.envs])
        stop_steps, self.loop.stop_episodes = min(stop_steps, first_step + allowed * len(pairs)), stop_episodes
        for env, simulator in pairs:
            env.pull(simulator)
            simulator.resets, simulator.keeps_observation = 0, env.twin.inner is not None
        started = time.time()
        try:
            while True:
                self.loop.stop_steps = min(stop_steps, evaluations.due)
                with self.learner.lock:
                    kernel.call()
                only_evaluation_is_due = evaluations.due <= clock.steps < stop_steps and clock.episodes < stop_episodes
                if not only_evaluation_is_due or time.time() > started + SLICE or self.loop.rule.batch_ready():
                    break
                evaluations.call_due(clock.steps)
        finally:
            steps = (clock.steps - first_step) // len(pairs)
            for env, simulator in pairs:
                env.push(simulator, steps)
                env.recorders.feed(simulator.interaction, steps, started, first_step)
        for simulator in self.simulators:
            if isinstance(simulator.dynamics, Indexed):
                simulator.dynamics.require_inside(self.learner.states.observations)
        return steps < allowed
