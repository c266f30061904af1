"""Deciding whether the fused loop can stand in for some envs, and leaving them as if it had not."""

import time
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_agents.callbacks import Evaluations
from rl_agents.experience import Column, Form, Rows, Scalars, States
from rl_agents.loops.fused import Cast, Clipped, Fixed, FusedLoop, Simulator, SingleFusedLoop, Unchanged
from rl_agents.loops.interaction import SLICE
from rl_agents.loops.true_state import Gaps, Starts
from rl_agents.sb3.monitors import EpisodeRecorders
from rl_agents.spaces.states import StateReader
from rl_envs.compiled import Array, Kernel
from rl_envs.compiled.random import PCG64
from rl_envs.finite import NEVER
from rl_envs.twins import Twin, twin_of
from rl_envs.wrappers import TimeLimit, wrappers_of

if TYPE_CHECKING:
    from rl_agents.loops.learner import Learner

MAX_LOOKUP_NUMBERS = 2**25


class FusedEnv:
    """One env with its twin. It moves the env's state, generator and time limit into a simulator and back."""

    def __init__(self, env: Any, twin: Twin, wrappers: list[Any]) -> None:
        self.env, self.twin, self.wrappers, self.recorders = env, twin, wrappers, EpisodeRecorders(wrappers)
        self.limits: list[Any] = [wrapper for wrapper in wrappers if isinstance(wrapper, TimeLimit)]

    @classmethod
    def of(cls, env: Any) -> "FusedEnv | None":
        wrappers = wrappers_of(env)
        twin = twin_of(env) if EpisodeRecorders.can_feed(wrappers) else None
        return None if twin is None else cls(env, twin, wrappers)

    def is_like(self, other: "FusedEnv") -> bool:
        return (self.twin.source, self.wrappers) == (
            other.twin.source,
            other.wrappers,
        ) and self.twin.env is other.twin.env

    def records_episodes(self) -> bool:
        """Whether a wrapper records episodes, and one could end."""
        mdp = self.twin.mdp
        return bool(self.recorders.wrappers and (self.limits or mdp is None or mdp.terminated.any()))

    def pull(self, simulator: Simulator) -> None:
        self.twin.pull()
        simulator.random.copy_from(self.twin.env.np_random)
        simulator.limit = min((limit._max_episode_steps for limit in self.limits), default=NEVER)
        simulator.elapsed = self.limits[0]._elapsed_steps if self.limits else 0
        simulator.resets = 0

    def push(self, simulator: Simulator, steps: int) -> None:
        self.twin.push(steps, simulator.resets)
        simulator.random.copy_to(self.twin.env.np_random)
        for limit in self.limits:
            limit._elapsed_steps = simulator.elapsed


def _fits(twin: Twin, states: StateReader) -> bool:
    """Whether the twin's indices are within the agent's arrays, even if a space has been edited in place."""
    seen, taken, actions = twin.env.observation_space, twin.env.action_space, states.actions
    observations_fit = (
        seen.n == states.observations.size if states.observations.is_index else seen == states.observations.space
    )
    return observations_fit and not actions.start and (taken.n == actions.n if actions.n else actions.continuous)


def _column(data: Array | None, form: Form) -> Column:
    if data is None or form.dtype is None:
        return Column()
    return (Scalars if data.ndim == 1 else Rows)(data=np.array(data, form.dtype, order="C"))


def _state_lookup(twin: Twin, states: StateReader) -> States | None:
    """The states that the agent is to see, indexed by what the dynamics observe. None if only Python can tell."""
    reader, forms, policies = states.reader, states.forms, states.policies
    masks = twin.masks(states.mask_source) if states.masks else None
    if not reader.pure or (policies and not policies.pure) or (states.masks and masks is None):
        return None
    if twin.mdp is None and twin.observe is None and not reader.observations.is_index:
        fixed = Fixed(data=policies.many(None, 1, None)) if policies else Column()
        return States.of(Cast(data=reader.form.column(1).data), Column(), fixed) if reader.unchanged else None
    size = twin.mdp.n_states if twin.mdp is not None else reader.observations.size
    unchanged = reader.unchanged and twin.observe is None
    if unchanged and states.only_x:
        return States.of(Unchanged(), Column(), Column())
    if size * max(len(reader.observations.low), *(form.length or 1 for form in forms)) > MAX_LOOKUP_NUMBERS:
        return None
    batch = np.arange(size) if twin.observe is None else twin.observe(np.arange(size))
    xs = Unchanged() if unchanged else _column(reader.many(batch), forms.x)
    return States.of(
        xs, _column(masks, forms.mask), _column(policies.many(batch, size, masks) if policies else None, forms.policies)
    )


class FusedRunner:
    """Runs the fused loop a slice at a time. Between slices the envs are up to date, and may be stepped by hand."""

    def __init__(self, learner: "Learner", envs: list[FusedEnv], simulators: list[Simulator]) -> None:
        self.learner, self.envs, self.simulators = learner, envs, simulators
        shared: dict[str, Any] = dict(rule=learner.rule, clock=learner.clock, log=learner.log, simulators=simulators)
        self.loop = SingleFusedLoop(only=simulators[0], **shared) if len(envs) == 1 else FusedLoop(**shared)
        self.kernel: Kernel | None = None

    @classmethod
    def of(cls, learner: "Learner", singles: list[Any]) -> "FusedRunner | None":
        """A runner for these envs as they are now, which may be the learner's last, or None if they must be stepped."""
        envs = [env for single in singles if (env := FusedEnv.of(single)) is not None]
        generators = {id(env.twin.env.np_random.bit_generator) for env in envs}  # each simulator gets a copy of its own
        if not envs or len(generators) < len(singles):
            return None
        if learner.interactions[0].history_interval and any(env.records_episodes() for env in envs):
            return None  # the log holds only pieces of those episodes
        if (
            learner.fused is not None
            and learner.true_state_parts is None
            and all(map(FusedEnv.is_like, learner.fused.envs, envs))
        ):
            return learner.fused
        simulators, actions = [], learner.states.actions
        known: dict[int, Any] = {}
        for env, interaction in zip(envs, learner.interactions, strict=True):
            twin = env.twin
            key = id(twin.mdp if twin.mdp is not None and twin.observe is None else twin)
            known[key] = _fits(twin, learner.states) and (known.get(key) or _state_lookup(twin, learner.states))
            if not known[key]:
                return None
            bounds = np.array([actions.low, actions.low, actions.high], actions.space.dtype)
            parts: dict[str, Any] = {
                "states": known[key],
                "actions": Unchanged() if actions.n else Clipped(data=bounds),
            }
            make = learner.true_state_parts
            parts["starts"], parts["gaps"] = (Starts(), Gaps()) if make is None else make(env.env, twin)
            simulators.append(Simulator(interaction=interaction, dynamics=twin.dynamics, random=PCG64(), **parts))
        return cls(learner, envs, simulators) if len({s.layout() for s in simulators}) == 1 else None

    def observe(self) -> None:
        """Show the agent the envs' present states, as each slice does first."""
        for env, simulator in zip(self.envs, self.simulators, strict=True):
            env.pull(simulator)
            simulator.observe()

    def compile(self) -> Kernel:
        self.kernel = self.kernel or Kernel(self.loop, "run", long_running=True)
        return self.kernel

    def run(self, stop_steps: int, stop_episodes: int, evaluations: Evaluations) -> bool:
        """Run for a slice, or to either limit. Return whether this runner still fits its envs."""
        kernel = self.compile()
        clock, pairs = self.learner.clock, list(zip(self.envs, self.simulators, strict=True))
        first_step, allowed = clock.steps, min(env.twin.steps_allowed() for env in self.envs)
        stop_steps, self.loop.stop_episodes = min(stop_steps, first_step + allowed * len(pairs)), stop_episodes
        for env, simulator in pairs:
            env.pull(simulator)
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
        return steps < allowed
