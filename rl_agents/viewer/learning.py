"""Runs in which an agent learns: from its own steps, or from a person's."""

import warnings
from contextlib import ExitStack, suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

import rl_agents
from rl_agents.approximators.features import Features
from rl_agents.plots.quantities import copy_env_for, first_env, is_prediction_agent
from rl_agents.policies import current_mask
from rl_agents.viewer.runs import BY_VISITS, Acting, Curve, Facts, Run, Setting, can_go_on, undo_changes
from rl_envs.base import DynamicsEnv
from rl_envs.compiled import Array
from rl_envs.finite import FiniteEnv
from rl_envs.grids import GridWorld
from rl_envs.rendering.canvas import figure
from rl_envs.wrappers import only_watches, wrappers_of

# The agents whose δ is about the step just taken, so that their target is the estimate before that step, plus δ.
ONE_STEP = "QLearning Sarsa ExpectedSarsa SarsaLambda QLambda DynaQ TDPrediction TDLambda ActorCritic EpsilonGreedy UCB"
NEEDS_NEXT_ACTION = "Sarsa SarsaLambda QLambda"
BINS = 1024


def _is_one_of(agent: Any, names: str) -> bool:
    return any(type(agent) is getattr(rl_agents, name) for name in names.split())


def _pays_only_at_one_goal(grid: GridWorld) -> bool:
    """Whether the only reward is at the one goal. Every return is then the same, and only the length tells."""
    endings = sum(tile.terminal and name in grid.cells for name, tile in grid.tiles.items())
    return endings == 1 and not grid.mdp.rewards[~grid.mdp.terminated].any()


def observation_of(env: gym.Env[Any, Any]) -> Any:
    """What `env` shows its agent now, or None if that cannot be told from outside."""
    bare: Any = env.unwrapped
    if not all(map(only_watches, wrappers_of(env))):
        return None
    if isinstance(bare, FiniteEnv):
        return bare.observe(bare.state)
    if isinstance(bare, DynamicsEnv):
        return bare.dynamics.observe()
    if type(bare) in (CartPoleEnv, MountainCarEnv):
        return np.array(bare.state, np.float32)
    return bare.s if type(bare) in (CliffWalkingEnv, FrozenLakeEnv, TaxiEnv) else None


def _centre(agent: Any) -> float:
    """What reward centring has added to every estimate. A step may move it, just before its update."""
    return getattr(getattr(agent.learner.statistics, "centering", None), "level", 0.0)


def estimates(agent: Any, observation: Any, mask: Any) -> Any:
    """Q(s, ·) or V(s) before an update, less the centre. None if the update's δ will not be about this estimate."""
    delayed = getattr(agent, "n_steps", 1) != 1 or str(getattr(agent, "trace", "")).startswith("offline")
    weighted = getattr(agent, "behavior_policy", None) is not None
    if observation is None or delayed or weighted or agent.n_envs > 1 or not _is_one_of(agent, ONE_STEP):
        return None
    values = agent.q_values(observation) if hasattr(agent, "q_values") else agent.value(observation, mask)
    return values - _centre(agent)


def update_facts(agent: Any, before: Any) -> Facts:
    """The numbers of the agent's latest update, given the `estimates` from before it."""
    update = agent.last_update
    if before is None:  # a rule that has no δ leaves it at 0, and in a vector env it may be another env's
        is_known = np.isfinite(update.error) and (update.error or _is_one_of(agent, ONE_STEP)) and agent.n_envs == 1
        return (("latest δ", figure(update.error, 4)),) if is_known else ()
    before = before + _centre(agent)
    name, old = ("Q", before[int(update.action)]) if np.ndim(before) else ("V", before)
    return ("target", figure(old + update.error, 4)), (f"old {name}", figure(old, 4)), ("δ", figure(update.error, 4))


def settings_of(run: Run) -> dict[str, Setting]:
    """Those of γ, α and ε that the run's agent uses. A bandit's episodes have one step, so γ is not among them."""
    agent, found = run.agent, {} if run.is_bandit else {"gamma": Setting(run.agent.gamma, run.agent.gamma)}
    for name in "learning_rate", "epsilon":
        schedules, given = agent.learner.schedules.named.get(name), getattr(agent, name, None)
        if schedules and given is not None and (given or name == "epsilon"):
            remark = "" if isinstance(given, int | float) else BY_VISITS if schedules[0].counts_visits else " now"
            found[name] = Setting(float(schedules[0].at(1)), given, remark)
    if isinstance(agent, rl_agents.DQN):
        first, last = ends = agent.exploration_initial_eps, agent.exploration_final_eps
        found["epsilon"] = Setting(last, ends) if first == last else Setting(agent.exploration_rate, ends, " now")
    return found


def assign(agent: Any, name: str, value: Any) -> None:
    """Change one of `settings_of`. As in SB3, DQN's ε is the two ends of a schedule."""
    if name == "epsilon" and isinstance(agent, rl_agents.DQN):
        agent.exploration_initial_eps, agent.exploration_final_eps = np.broadcast_to(value, 2).tolist()
    else:
        setattr(agent, name, value)


class Learning(Run):
    """An agent learning in its own env, or in the first of a vector env, for `budget` steps.

    :param sessions: what ends the learning.
    """

    learns = True

    def __init__(self, name: str, agent: Any, env: gym.Env[Any, Any], budget: int, sessions: ExitStack) -> None:
        self.name, self.agent, self.env, self.budget = name, agent, env, budget
        self._forget, self._open = agent.checkpoint(), ExitStack()
        sessions.push(self._open)
        self._start()

    def _start(self) -> None:
        self._session = self._open.enter_context(self.agent.learning(self.budget))
        self._end, self.finished, self.facts = self.budget, False, ()
        self._start_curve()

    def _start_curve(self) -> None:
        self._history, self._episodes, self._width = self.agent.history, 0, 1
        self._title, self._column = self._measure()
        self._bins = np.zeros((3, BINS))  # for each `_width` steps: episodes, and the sums of their ends and scores
        self._read_history()

    def rest(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # that nothing was learned: it is too early to say
            self._open.close()
        self._session = None

    def catch_up(self) -> None:
        """If other code has begun a new `learn`, or taken the env away, this run is over."""
        env = first_env(self.agent)
        self.env, taken_over = env if isinstance(env, gym.Env) else self.env, self.agent.history is not self._history
        self.finished |= taken_over or self.env is not env
        if taken_over or self._measure()[1] != self._column:
            self._start_curve()
        self._read_history()

    def go_on(self) -> None:
        """Learn for another budget, as `learn(budget, reset_num_timesteps=False)` would."""
        self.rest()
        self._end, self.finished = self.agent.num_timesteps + self.budget, False

    def restart(self) -> None:
        self.rest()
        self._forget()
        undo_changes(self.env)
        self._start()

    def settings(self) -> dict[str, Setting]:
        return settings_of(self)

    def change(self, name: str, value: Any) -> None:
        self.rest()
        assign(self.agent, name, value)

    def move_to(self, env: gym.Env[Any, Any]) -> None:
        if self.agent.env is not self.env:
            raise ValueError("the grids of a vector env cannot be edited; learn on a single env")
        self.rest()
        self.agent.set_env(env, force_reset=not can_go_on(env.unwrapped))
        self.catch_up()

    def greedy(self) -> Run:
        """One episode of the policy that has been learned so far, with no exploring."""
        run = Acting(f"{self.name}, greedy", self.agent, copy_env_for(self.agent, None), None, deterministic=True)
        run.limit = 1
        return run

    def _measure(self) -> tuple[str, str]:
        """The title of the curve that tells most about learning here, and its column in the history."""
        bare = self.env.unwrapped
        if is_prediction_agent(self.agent) and self.agent.measure_errors and hasattr(bare, "P"):
            return "RMS error", "errors"
        if isinstance(bare, GridWorld) and _pays_only_at_one_goal(bare):
            return "episode length", "lengths"
        return "reward" if self.is_bandit else "return while learning", "returns"

    def advance(self, steps: int) -> None:
        agent = self.agent
        if self._session is None:
            left = max(1, self._end - agent.num_timesteps)
            self._session = self._open.enter_context(agent.learning(left, reset_num_timesteps=False))
        mask = current_mask(self.env, {}, "env") if steps == 1 and agent.action_masks else None
        before = estimates(agent, observation_of(self.env), mask) if steps == 1 else None
        self.finished = not self._session.advance(steps)
        update = agent.last_update
        self.facts = self.step_facts(update.action, update.reward) + update_facts(agent, before)
        self._read_history()

    @property
    def observation(self) -> Any:  # type: ignore[override]
        learner = self.agent.learner
        if not self.steps or self.agent.get_vec_normalize_env() is not None:
            return None
        if type(learner.features) is Features:  # which passes observations on as they are
            with suppress(ValueError):
                batch = learner.states.reader.undo(learner.interactions[0].now.xs.data[:1].copy())
                return learner.states.observations.unstack(batch)[0]
        return observation_of(self.env)

    def _read_history(self) -> None:
        self.steps, self.episode = self.agent.num_timesteps, self._history.n_episodes + 1
        if new := self._history.n_episodes - self._episodes:
            self._episodes += new
            ends, scores = (self._history.latest(column, new) for column in ("timesteps", self._column))
            if self._column == "errors":
                ends, scores = ends[np.isfinite(scores)], scores[np.isfinite(scores)]
            if len(ends):
                self._add(ends, scores)

    def _add(self, ends: Array, scores: Array) -> None:
        while ends[-1] >= self._width * BINS:
            self._bins = np.pad(self._bins[:, ::2] + self._bins[:, 1::2], ((0, 0), (0, BINS // 2)))
            self._width *= 2
        firsts = np.unique(np.searchsorted(ends, np.arange(BINS) * self._width))
        firsts = firsts[firsts < len(ends)]
        sums = np.diff(firsts, append=len(ends)), np.add.reduceat(ends, firsts), np.add.reduceat(scores, firsts)
        self._bins[:, ends[firsts] // self._width] += sums

    def status(self) -> str:
        episode = "" if self.is_bandit else f"episode {self._episodes + (not self.finished):,} · "
        return f"{episode}step {self.steps:,}" + " · done" * self.finished

    def curve(self) -> Curve:
        counts, ends, scores = self._bins[:, self._bins[0] > 0]
        return Curve(self._title, "steps", ends / counts, scores / counts)


class Playing(Acting):
    """A person's episodes, from which `agent` learns if there is one."""

    _waiting: tuple[tuple[Any, ...], dict[str, Any]] | None = None  # a step, and its masks

    def __init__(self, name: str, agent: Any, env: gym.Env[Any, Any], seed: int | None, deterministic: bool) -> None:
        super().__init__(name, agent, env, seed, deterministic)
        self._forget = (lambda: None) if agent is None else agent.checkpoint()
        self.scores: list[float] = []
        """The return of every finished episode, before and after restarts."""

    def restart(self) -> None:
        self._waiting = None
        self._forget()
        super().restart()

    def settings(self) -> dict[str, Setting]:
        return settings_of(self) if self.has_agent else {}

    def change(self, name: str, value: Any) -> None:
        assign(self.agent, name, value)

    def move_to(self, env: gym.Env[Any, Any]) -> None:
        if not can_go_on(env.unwrapped):  # no next move will follow the last
            self.teach()
        super().move_to(env)

    @property
    def has_agent(self) -> bool:  # type: ignore[override]
        return self.agent is not None

    def move(self, action: int) -> None:
        """Take `action`, unless the mask forbids it. If the episode is over, this only begins the next."""
        with self._global_random:
            self._move(action)

    def _move(self, action: int) -> None:
        if self.ending:
            self.begin()
            self.facts = ()
            return
        mask = self.policy.mask(self.env, self.info)
        if mask is not None and not mask[action - self.policy.action_space.start]:
            self.facts = (("not allowed here:", self.step_facts(action, 0)[0][1]),)
            return
        earlier, before = self.teach(action), self.observation
        reward, terminated, truncated = self.take(action)
        self.scores += [self.total] * bool(self.ending)
        if self.agent is not None:
            if self.length == 1 and self.agent.learner.interactions[0].length:  # an edit or a closed window cut one off
                self.agent.learner.abandon_episodes()
            masks = {"action_masks": mask, "next_action_masks": self.policy.mask(self.env, self.info)}
            step = before, action, reward, self.observation, terminated, truncated
            self._waiting = step, {} if mask is None else masks
            if self.ending or not _is_one_of(self.agent, NEEDS_NEXT_ACTION):
                self.facts += self.teach()
            elif earlier:
                self.facts += (("the move before:", ""), *earlier)
        if self.is_bandit:
            self.begin()

    def teach(self, next_action: int | None = None) -> Facts:
        """Let the agent learn from the move that it has not yet seen. Sarsa's update waits for the move after it."""
        if self._waiting is None:
            return ()
        (step, masks), self._waiting = self._waiting, None
        before = estimates(self.agent, step[0], masks.get("action_masks"))
        self.agent.update(*step, next_action=next_action, **masks)
        return update_facts(self.agent, before)
