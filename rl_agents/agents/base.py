"""The base of every agent. It has the public methods, and hands their work to the objects that own the state."""

import contextlib
import copy
import difflib
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from rl_agents import checks
from rl_agents.agents.building import Builder, check_number_field, read_spaces
from rl_agents.agents.settings import (
    FIXED,
    OUTSIDE_THE_RULE,
    Configurable,
    Count,
    Fraction,
    among,
    argument,
    cpu,
    folder,
    whole,
)
from rl_agents.approximators.base import Approximator
from rl_agents.approximators.representation import Representation, plain_kwargs, policy_name
from rl_agents.callbacks import Every
from rl_agents.drivers.base import Driver
from rl_agents.experience import Episode
from rl_agents.history import History
from rl_agents.loops.episodes import GIVEN, Episodes, driver_of, is_pair_of_spaces, require_same_spaces
from rl_agents.loops.learner import Learner
from rl_agents.loops.logged import LoggedStep, Update, checked_step, last_update, learn_step
from rl_agents.loops.session import Request, Session
from rl_agents.rules.average_reward import Gain
from rl_agents.rules.base import Rule
from rl_agents.rules.replay import ReplayBuffer
from rl_agents.rules.traces import Traces
from rl_agents.saving import archive, codec
from rl_agents.saving.growth import move_into_larger
from rl_agents.saving.origin import env_settings
from rl_agents.saving.parameters import Parameters
from rl_agents.saving.saved_agent import OPTIONAL, SavedAgent, names
from rl_agents.saving.state import carry_over, require_finite_weights
from rl_agents.sb3.attributes import ADVICE, PolicyName, SB3Attributes, refuse_sb3_overrides
from rl_agents.sb3.copying import copyable, rejoined
from rl_agents.sb3.logger import make_logger
from rl_agents.sb3.reporting import Reporter
from rl_agents.schedules import Clock, Rate, Schedule
from rl_agents.schedules.functions import ScheduleFunction
from rl_agents.spaces.actions import Actions
from rl_agents.spaces.growing import MetObservations
from rl_agents.spaces.masks import Masks
from rl_agents.spaces.observations import Observations
from rl_agents.spaces.policy_pair import PolicyPair
from rl_agents.spaces.states import StateReader
from rl_agents.wording import counted
from rl_envs.compiled import Array
from rl_envs.compiled.part import Scalar
from rl_envs.finite import NEVER
from rl_envs.fixed import read_only

REPORTS_PER_RUN = 20
ENDLESS_INTERVAL = 1000
EPISODES_IN_A_CHECKPOINT = 65_536


class Agent(Configurable, SB3Attributes):
    """The base of every agent. A subclass names its `rule`, and supplies that rule's parts.

    :param policy: "TabularPolicy", "LinearPolicy" or "MlpPolicy".
    :param env: an id, a Gymnasium env or vector env, or an SB3 VecEnv. To learn only from given steps, the pair
        (observation_space, action_space).
    :param learning_rate: a number, a schedule, a function of the progress remaining, or "1/n". None suits the policy.
    :param gamma: the discount.
    :param bootstrap_truncated: whether a time limit is followed by the estimate (True) or by nothing (False). None is
        True, except for Monte Carlo methods at γ = 1 and REINFORCE without a baseline.
    :param policy_kwargs: `bins`, `features`, `net_arch`, `activation_fn`, `initial_value` and others, by policy.
    :param action_masks: where masks come from: "env" (its `action_masks()`), "info", False, or "auto" for "env" if any.
    :param measure_regret: whether to fill `history.regrets`, on a bandit or an env with a table.
    :param history_interval: unless it is 0, `history` also gets an entry after every so many steps of an episode. None
        is 1,000 where the env is known never to end.
    :param seed: seeds the agent, `predict` and the env, each with its own stream.
    :param verbose: 1 prints progress.
    :param tensorboard_log: a folder for TensorBoard's files.
    :param stats_window_size: how many episodes the logged means cover.
    :param device: "auto" or "cpu".
    :param fuse: whether to use the fused loop where it applies. The results are the same without.
    """

    rule: ClassVar[type[Rule]]
    waits_for_episodes: ClassVar[bool] = False
    """Whether it learns nothing until an episode ends."""
    needs_rebuild: ClassVar[tuple[str, ...]] = ()
    """Numbers from which other parts are made, so that changing one in place would not do."""
    unused_in_learning: ClassVar[tuple[str, ...]] = ("update", "learn_from")
    """Methods that a subclass might override in the belief that `learn` calls them."""

    policy: Any = argument(lambda self: PolicyName(self._policy, self), kw_only=False)
    env: Any = argument(lambda self: self._episodes.driver and self._episodes.driver.env, kw_only=False)
    learning_rate: Rate | None = None
    gamma: Fraction = 0.99
    bootstrap_truncated: bool | None = None
    policy_kwargs: Annotated[dict[str, Any], FIXED] | None = None
    action_masks: Annotated[str | bool, among("auto", "env", "info", False), FIXED] = "auto"
    measure_regret: bool = False
    history_interval: Annotated[int, whole()] | None = None
    seed: Annotated[int, whole()] | None = None
    verbose: Annotated[int, whole(-1), OUTSIDE_THE_RULE] = 0
    tensorboard_log: Annotated[Any, folder, OUTSIDE_THE_RULE] | None = None
    stats_window_size: Annotated[Count, OUTSIDE_THE_RULE] = 100
    device: Annotated[Any, cpu, OUTSIDE_THE_RULE] = "cpu"
    fuse: Annotated[bool, OUTSIDE_THE_RULE] = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        refuse_sb3_overrides(cls)

    def __init__(self, policy: Any, env: Any, **settings: Any) -> None:
        if env is None:
            raise ValueError(f"{type(self).__name__} needs an env, or in its place (observation_space, action_space)")
        driver = None if is_pair_of_spaces(env) else driver_of(env)
        self._set_up(policy, tuple(env) if driver is None else driver.spaces()[0], settings)
        self._automatic = {name for name in self.dependent_settings(driver) if getattr(self, name) in (None, "auto")}
        self._episodes.driver = driver
        self._decide_dependent_settings()
        self._build(1 if driver is None else driver.n_envs, self.policy_defaults(), blank=False)
        if driver is not None:
            self._note_env(driver)

    def _set_up(self, policy: Any, spaces: tuple[Any, Any], settings: dict[str, Any]) -> None:
        defaults = {name: getattr(self, name) for name in self.declared}
        vars(self).update(self.check_settings(defaults | settings))
        self._policy = policy_name(policy)
        vars(self)["policy_kwargs"] = read_only(plain_kwargs(self._policy, self.policy_kwargs))
        self._entropy = secrets.randbits(60) if self.seed is None else self.seed
        self._episodes, self._reporter = Episodes(spaces, None, self.seed), Reporter()
        self._origin: tuple[Any, Any] = None, None
        self._clock = Clock()

    def __repr__(self) -> str:
        if "learner" not in vars(self):
            return super().__repr__()
        problem = self.env_id or (self.observation_space if self.env is None else type(self.env.unwrapped).__name__)
        done = f"{counted(self.num_timesteps, 'step')}, {counted(self.history.n_episodes, 'episode')}"
        return f"{type(self).__name__}({self._policy} on {problem}, gamma={self.gamma:g}, {done})"

    def _repr_html_(self) -> str:
        from rl_agents.notebook import agent_html

        return agent_html(self)

    # Learning

    def learn(
        self,
        total_timesteps: float | None = None,
        callback: Any = None,
        log_interval: int | str | None = "auto",
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        total_episodes: int | None = None,
    ) -> Self:
        """Learn from the env until either budget is spent.

        :param total_timesteps: the budget in env steps.
        :param callback: an `Every`, an SB3 callback, a function of (locals, globals), or a list of them.
        :param log_interval: episodes between reports (rollouts, for A2C and PPO), or None for no reports.
        :param tb_log_name: the name of the TensorBoard run, by default the class's.
        :param reset_num_timesteps: if False, go on from the last call: its episode, counts, history and schedules.
        :param progress_bar: whether to show one.
        :param total_episodes: the budget in episodes.
        """
        options = callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        self.learning(total_timesteps, *options, total_episodes).run()
        return self

    def learning(
        self,
        total_timesteps: float | None = None,
        callback: Any = None,
        log_interval: int | str | None = "auto",
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        total_episodes: int | None = None,
    ) -> Session:
        """`learn` in pieces: in `with model.learning(...) as session`, each `session.advance(steps)` does some."""
        cls, driver = type(self), self._episodes.driver
        if driver is None:
            raise ValueError("this agent has no env to learn on: pass env= to load, or call set_env")
        refuse_sb3_overrides(cls)
        for name in self.unused_in_learning:
            if getattr(cls, name) is not getattr(Agent, name):
                raise TypeError(f"{cls.__name__} overrides {name}, which learn never calls: override its rule instead")
        if not (self._episodes.learning or driver.is_current()):
            self.set_env(driver.env)
        options = callback, log_interval, tb_log_name or cls.__name__, reset_num_timesteps, progress_bar
        request = Request(total_timesteps, *options, total_episodes)
        return Session(self, self._episodes, request, self._start_reports, self._make_room)

    def update(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool = False,
        truncated: bool = False,
        next_action: Any = None,
        action_masks: Any = None,
        next_action_masks: Any = None,
    ) -> Update:
        """Learn from one given step, by the same rule as `learn`. Successive calls form an episode until one ends it.

        `next_action` is for rules such as Sarsa's, which otherwise choose it themselves. The masks are for an agent
        that uses masks, where it does not know them.
        """
        rest = terminated, truncated, next_action, action_masks, next_action_masks
        self._episodes.require_idle()
        step = checked_step(LoggedStep(observation, action, reward, next_observation, *rest), self.learner.states)
        learn_step(step, self._make_room(2), self._episodes)
        return self.last_update

    def learn_from(
        self,
        episodes: Any,
        columns: Any = None,
        ending: str | None = None,
        decimal: str | None = None,
        passes: int | str = 1,
    ) -> Self:
        """Learn from a log of (observation, action, reward, next observation), and perhaps terminated and truncated.

        If any step is refused, none is learned.

        :param episodes: a list or array of rows, a list of such episodes, a DataFrame, a dict of columns or a CSV file.
        :param columns: a name for each column, or a dict from a field, such as "reward", to its column or columns.
        :param ending: what it means where an episode stops with no flag set: "terminated" or "truncated".
        :param decimal: "." or ",", where a file's numbers do not show which they use.
        :param passes: how many times to go through the log, or "converge" for until the weights stop changing.
        """
        from rl_agents.logs.columns import Columns
        from rl_agents.logs.loop import learn_log
        from rl_agents.logs.reading import read_log
        from rl_agents.logs.steps import Steps

        self._episodes.require_idle()
        count = None if passes == "converge" else checks.whole('passes, unless it is "converge",', passes, 1)
        if (log := read_log(episodes, Columns(self.learner.states, columns), decimal)) is not None:
            steps = Steps(log, self.learner, ending)
            learn_log(steps, steps.introduce(self._make_room), self._episodes, count)
        return self

    # What has been learned

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The action for an observation, or for each of a batch. It never affects what is learned.

        :param observation: one observation, or a batch in the form that vector envs give.
        :param state: returned as it is, for SB3's recurrent interface.
        :param episode_start: unused, for the same interface.
        :param deterministic: whether to take the best action, the first among equals, instead of sampling the policy.
        :param action_masks: the legal actions. An agent that learned with masks needs them, unless it knows them.
        """
        return self.learner.predictor.predict(observation, deterministic, action_masks), state

    def value(self, observation: Any, action_masks: Any = None) -> Any:
        """The estimated value of an observation, or of each of a batch: the best legal Q, or the learned V."""
        return self.learner.predictor.ask("value", observation, action_masks)

    def action_probs(self, observation: Any, action_masks: Any = None) -> Array:
        """The chance that `predict(deterministic=False)` picks each action, for an observation or a batch."""
        if not self.learner.states.actions.n:
            raise ValueError(f"action_probs needs a Discrete action space, not {self.action_space}")
        return self.learner.predictor.ask("probabilities", observation, action_masks)

    def _table(self, name: str, function: Approximator, entries: Any = None) -> Array:
        """The function's own weights, or a read-only view of other `entries`, as [states] or [states, actions]."""
        if not self._representation.is_table:
            raise AttributeError(f"{name} exists only where the policy is a table")
        flat = (function.weights if entries is None else entries)[: self.learner.rows_in_use * function.n_outputs]
        flat.flags.writeable = entries is None
        return flat.reshape(-1, function.n_outputs) if "q" in self.learner.functions else flat

    @property
    def table_observations(self) -> list[Any]:
        """The observation of each row of a table that has no bins."""
        return self.learner.states.observations.by_row()

    @property
    def v_table(self) -> Array:
        """The value of each row of a table."""
        return self._table("v_table", self.learner.estimate)

    @property
    def visit_counts(self) -> Array:
        """How often each entry of the table of values has been updated."""
        return self._table("visit_counts", self.learner.estimate, getattr(self.learner.estimate, "visits", None))

    @property
    def traces(self) -> Array:
        """The eligibility of each entry of the table of values, in the first env."""
        return self._table("traces", self.learner.estimate, self.live_rule.traces.z.dense())

    @property
    def last_update(self) -> Update:
        """The latest step in the first env, and its error."""
        return last_update(self.learner)

    @property
    def live_rule(self) -> Any:
        """The instance of `rule` that is learning, whose fields can be read at any time."""
        return self.learner.rule

    @property
    def history(self) -> History:
        """The returns and lengths of the finished episodes."""
        return self._episodes.history

    @property
    def compiled(self) -> bool:
        """Whether the last `learn` ran on the fused loop."""
        return self._episodes.fused

    @property
    def why_stepwise(self) -> str | None:
        """What kept the last `learn` off the fused loop, such as a wrapper or a callback, or None if nothing did."""
        return self._episodes.why_stepwise

    @property
    def num_timesteps(self) -> int:
        """How many env steps have been taken."""
        return self.learner.clock.steps + self._episodes.unlearned

    @num_timesteps.setter
    def num_timesteps(self, steps: int) -> None:
        self.learner.clock.steps = checks.whole("num_timesteps", steps)

    # The env

    @property
    def observation_space(self) -> Any:
        """The space of one env's observations."""
        return self._episodes.spaces[0]

    @property
    def action_space(self) -> Any:
        """The space of one env's actions."""
        return self._episodes.spaces[1]

    @property
    def n_envs(self) -> int:
        """How many envs it learns from at once."""
        return self._builder.n_envs

    @property
    def env_id(self) -> str | None:
        """The id of the latest env, if it had one."""
        return self._origin[0]

    @property
    def env_settings(self) -> dict[str, Any] | None:
        """What else `gym.make` was given for it, if that is known and is only numbers and text."""
        return self._origin[1]

    def get_env(self) -> Any:
        """The env with SB3's vector interface, as SB3's `get_env` gives it. `env` is the plain one."""
        return self._episodes.vec_env()

    def get_vec_normalize_env(self) -> Any:
        """The `VecNormalize` around the env, if there is one."""
        return self._episodes.driver and self._episodes.driver.vec_normalize

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Learn on another env with the same spaces.

        :param env: anything that the constructor takes. The number of envs may differ.
        :param force_reset: whether the next step begins a new episode. Pass False only for the env last learned on.
        """
        episodes, driver = self._episodes, driver_of(env)
        require_same_spaces(episodes.spaces, driver.spaces(), "the env")
        earlier = episodes.driver
        is_another = earlier is not None and not (earlier.env is driver.env and earlier.is_current())
        with self._all_or_nothing():
            episodes.switch(driver)
            if self._decide_dependent_settings() or driver.n_envs != self.n_envs:
                self._rebuild(driver.n_envs, with_episodes=False)
            elif self.learner.measures_errors and (is_another or earlier is None):  # true values come from the env
                self._rebuild(driver.n_envs, with_episodes=True)
        if is_another and self.learner.states.masks is not None:
            self.learner.states.masks.forget()
        self._note_env(driver)
        if force_reset or not (episodes.in_step() or episodes.source == GIVEN):
            episodes.source = None
            if earlier is None and self.seed is not None and episodes.env_seed is None:
                # After loading, a seeded agent's new episodes are reproducible, but are not its first ones again.
                episodes.env_seed = int(self.learner.rule.random.state) >> 33

    def _note_env(self, driver: Driver) -> None:
        self._origin = driver.env_id, env_settings(driver.singles[0]) if driver.singles else None
        if self.learner.states.masks is not None and driver.is_direct:
            self.learner.states.masks.read_tables(driver.singles)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Restart the agent's and `predict`'s streams from `seed`, and seed the env at its next reset."""
        if seed is not None:
            self.seed = seed

    # Logging

    @property
    def logger(self) -> Any:
        """Where reports go: SB3's logger if SB3 is imported, and otherwise one with the same `record` and `dump`."""
        self._reporter.logger = self._reporter.logger or make_logger(self.verbose)
        return self._reporter.logger

    def set_logger(self, logger: Any) -> None:
        """Send reports to `logger` from now on, whatever `verbose` and `tensorboard_log` say."""
        self._reporter.logger, self._reporter.is_users_logger = logger, True

    @property
    def ep_success_buffer(self) -> deque[Any]:
        """`info["is_success"]` at the end of the latest episodes that had it."""
        return self._episodes.latest_successes(self.stats_window_size)

    def dump_logs(self) -> None:
        """Report now."""
        recent = self.history, self.stats_window_size, self.ep_success_buffer
        self._reporter.dump(self.logger, self._training_report(), self.num_timesteps, *recent)

    def _start_reports(self, session: Session) -> list[Every]:
        """Open this run's logger. Return the callback that reports to it, if anyone is listening."""
        request, readers = session.request, session.callbacks.see_every_step
        self._episodes.latest_successes(self.stats_window_size)
        run = self.verbose, self.tensorboard_log, request.tb_log_name, request.reset_num_timesteps
        if not self._reporter.start(self.num_timesteps, *run, readers) or request.log_interval is None:
            return []
        return [Every(lambda model: model.dump_logs(), **self._report_interval(session, request.log_interval))]

    def _report_interval(self, session: Session, log_interval: Any) -> dict[str, Any]:
        if log_interval != "auto":
            return {"episodes": log_interval}
        unit, end = ("steps", session.end_steps) if session.end_steps < NEVER else ("episodes", session.end_episodes)
        return {unit: max((end - getattr(session.clock, unit)) // REPORTS_PER_RUN, 1)}

    def _training_report(self) -> dict[str, Any]:
        report = {"time/episodes": self.learner.clock.episodes}
        rate = next(iter(self.learner.functions.values())).optimizer.rate
        return report if rate.counts_visits else report | {"train/learning_rate": float(rate.at(1))}

    # Saving, loading and copying

    def get_parameters(self) -> dict[str, dict[str, Any]]:
        """Copies of the weights, under "policy", and of the optimisers' state, under "policy.optimizer"."""
        return Parameters(self.learner).get()

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: str = "auto") -> None:
        """Replace weights and optimiser state. If any of it does not fit, nothing changes.

        :param load_path_or_dict: what `get_parameters` gave, here or in SB3, or a saved file.
        :param exact_match: whether every parameter must be given.
        :param device: "auto" or "cpu".
        """
        cpu("device", device)
        Parameters(self.learner).set(load_path_or_dict, exact_match, type(self).__name__)

    def save(self, path: Any, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """Write all that resuming needs. An earlier file is replaced only once the new one is whole.

        :param path: a path, to which ".zip" is added if it has no suffix, or a binary buffer.
        :param exclude: "history", "replay_buffer", or a setting of the logs such as "tensorboard_log", to leave out.
        :param include: attributes of your own to keep, or "history". Without that, a save during `learn` averages all
            but the last 65,536 episodes.
        """
        include, exclude = names(include), names(exclude) - names(include)
        brief = self._episodes.learning and "history" not in include
        saved = self._export(exclude & OPTIONAL.keys(), EPISODES_IN_A_CHECKPOINT if brief else None)
        saved.leave_out(exclude, [name for name, setting in self.declared.items() if OUTSIDE_THE_RULE in setting.marks])
        saved.keep(
            include, {name: getattr(self, name) for name in dir(self) if name in include and self._is_users(name)}
        )
        saved.write(path, type(self).__name__)

    @classmethod
    def load(
        cls,
        path: Any,
        env: Any = None,
        device: str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Open a saved agent. No code is ever run from the file.

        :param path: a path, with or without ".zip", or a binary buffer.
        :param env: the env to learn on. Predicting needs none.
        :param device: "auto" or "cpu".
        :param custom_objects: settings or included attributes to replace, or `features`. As in SB3, a name that the
            file does not hold is passed over.
        :param print_system_info: whether to print the file's format and class.
        :param force_reset: whether the next `learn` begins a new episode. Pass False, with the same env, to resume.
        :param kwargs: settings to replace, or `features`.
        """
        env, custom, agent = None if env is None else driver_of(env).env, custom_objects or {}, cls.__new__(cls)
        given = {name: custom[name] for name in custom.keys() & {*cls.declared, *codec.CODE}} | kwargs
        code = {name: given.pop(name) for name in codec.CODE if name in given}
        changes = cls.check_settings(given | {"device": device})
        with archive.reading(path) as file:
            if print_system_info:
                print(f"rl-classics file of format {file.manifest['format']}, holding a {file.manifest['class']}")
            agent._import(SavedAgent.read(file, cls).changed(changes, code, custom))
            require_finite_weights(agent.learner)
            if env is not None:
                agent.set_env(env, force_reset)
        if "seed" in changes:
            agent.set_random_seed(agent.seed)
        return agent

    def checkpoint(self) -> Callable[[], None]:
        """A function that undoes all learning since this call. It keeps the settings and the env that it finds."""
        values, env_seed = copy.deepcopy(self._export().values), self._episodes.env_seed

        def restore() -> None:
            self._episodes.require_idle()
            env, reporter = self.env, self._reporter
            facts = {"settings": self.settings, "following": None, "env_seed": env_seed}
            with self._all_or_nothing():
                self._import(SavedAgent(self._export().description | facts, copy.deepcopy(values)))
                self.env, self._reporter = env, reporter

        return restore

    def _export(self, without: Iterable[str] = (), recent: int | None = None) -> SavedAgent:
        functions = {name: function.sampled() for name, function in self.learner.schedules.functions.items()}
        facts: dict[str, Any] = {
            "policy": self._policy,
            "settings": self.settings | functions,
            "automatic": sorted(self._automatic),
        }
        facts |= {"policy_defaults": self._representation.defaults, "attributes": {}}
        facts |= {"env_id": self.env_id, "env_settings": self.env_settings}
        return SavedAgent.of(facts, self.learner, self._episodes, list(without), recent)

    def _import(self, saved: SavedAgent) -> None:
        """Become the saved agent, with no env."""
        facts = saved.description
        self._set_up(facts["policy"], (facts["observation_space"], facts["action_space"]), facts["settings"])
        self._automatic = {
            name
            for name in self.dependent_settings(None)
            if name in facts["automatic"] or getattr(self, name) in (None, "auto")
        }
        self._decide_dependent_settings()
        n_envs = checks.whole("n_envs", facts["n_envs"], 1, checks.MAX_ENVS)
        self._build(n_envs, facts["policy_defaults"], blank=True, met=saved.met_observations())
        saved.put_into(self.learner, self._episodes)
        self.learner.schedules.refresh()
        if facts["env_id"] is not None:
            self._origin = str(facts["env_id"]), None if facts["env_settings"] is None else dict(facts["env_settings"])
        for name, value in facts["attributes"].items():
            if not self._is_users(name):
                raise ValueError(f"it would replace the agent's own {name}")
            vars(self)[name] = value

    def _is_users(self, name: str) -> bool:
        is_ours = name in (*self.declared, "learner", "rule") or name.startswith("_") or hasattr(Agent, name)
        return not (is_ours or hasattr(getattr(type(self), name, None), "__get__"))

    def __getstate__(self) -> dict[str, Any]:
        saved = self._export()
        saved.description["attributes"] = {name: value for name, value in vars(self).items() if self._is_users(name)}
        env = copyable(self._episodes.driver, saved.description)
        return {"agent": saved, "env": env, "compiled": self.compiled, "why_stepwise": self.why_stepwise}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._import(state["agent"])
        self._episodes.fused, self._episodes.why_stepwise = state["compiled"], state.get("why_stepwise")
        if (env := rejoined(state["env"])) is not None:
            seed = self._episodes.env_seed
            self.set_env(env, force_reset=False)
            self._episodes.env_seed = seed

    # What a subclass supplies, and the helpers that it has for that

    def rule_and_parts(self) -> tuple[type[Rule], dict[str, Any]]:
        """The class of the rule, and its fields other than the numbers that are settings."""
        raise NotImplementedError

    def automatic_settings(self) -> dict[str, Any]:
        """Values for the settings that were left as None, chosen once."""
        return {"learning_rate": self.by_policy(0.1, 0.1, 1e-3)}

    def unused_settings(self) -> dict[str, str]:
        """The settings that have no effect, given the others, each with the reason. They may be only None or 0."""
        return {}

    def dependent_settings(self, driver: Driver | None) -> dict[str, Any]:
        """Values for settings that were left to follow the env or other settings, chosen again when those change."""
        if driver is None:
            masks, interval = self.action_masks != "auto" and self.action_masks, self.history_interval or 0
            return {"bootstrap_truncated": True, "action_masks": masks, "history_interval": interval}
        interval = ENDLESS_INTERVAL * driver.is_endless(getattr(self, "average_reward", False))
        masked = not Actions(self.action_space).continuous and driver.has_masks()
        return {"bootstrap_truncated": True, "action_masks": masked and "env", "history_interval": interval}

    def policy_defaults(self) -> dict[str, Any]:
        """Defaults for `policy_kwargs`."""
        return {}

    def _policy_kwargs(self) -> dict[str, Any]:
        return self.policy_kwargs or {}

    def _policy_pair(self, observations: Observations, actions: Actions) -> PolicyPair | None:
        return None

    def _new_gain(self, estimate: Approximator) -> Gain:
        return Gain()

    def by_policy(self, table: Any, linear: Any, network: Any) -> Any:
        """A default step size. The linear one is divided by ‖x‖², so that it is the share of the error removed."""
        kind = self._representation
        return table if kind.is_table else network if kind.is_network else linear / kind.features.squared_norm()

    def rule_variant(self, usual: type[Rule], variant: type[Rule], setting: str) -> type[Rule]:
        """The rule for a `setting` that turns the `usual` rule into `variant`. A user's rule must provide for it."""
        if self.rule is usual:
            return variant
        if not (issubclass(self.rule, variant) or setting in self.rule.fields):
            raise ValueError(f"{self.rule.__name__} has no use for {setting}: derive it from {variant.__name__}")
        return self.rule

    def new_schedule(self, name: str, high: float = np.inf) -> Schedule:
        """The setting `name` as a schedule from 0 to `high`."""
        return self._builder.schedule(name, getattr(self, name), high)

    def new_approximator(
        self, role: str = "qf", rate: str = "learning_rate", optimizer: str = "direct"
    ) -> Approximator:
        """A table, linear function or network of action values ("qf"), a state value ("vf") or a policy ("pi").

        `rate` names the setting that is its step size. A "direct" function learns by `nudge` and `follow`.
        """
        if rate in self.unused_settings():
            return self._builder.approximator(role, "no step size", 0.0, optimizer)
        return self._builder.approximator(role, rate, getattr(self, rate), optimizer)

    def new_traces(self, function: Approximator, kind: str | None = "accumulating") -> Traces:
        """Eligibility traces for `function`. A `kind` of None is replacing where that has a meaning."""
        return self._builder.traces(function, kind)

    def new_episode(self, capacity: int) -> Episode:
        """A buffer for that many steps of one episode."""
        return Episode(self._builder.forms, capacity)

    def new_replay_buffer(self, capacity: int) -> ReplayBuffer:
        """A buffer for that many of the latest steps."""
        return ReplayBuffer(self._builder.forms, capacity)

    # From the settings to the learner, and changing a setting afterwards

    def _build(self, n_envs: int, policy_defaults: dict[str, Any], blank: bool, met: Any = None) -> None:
        """With `blank`, networks are left at zero because learned weights are about to be put in.

        `met` holds the observations that a growing table already has rows for.
        """
        is_table = self._policy == "TabularPolicy" and "bins" not in self._policy_kwargs()
        observations, actions = read_spaces(self._episodes.spaces, getattr(self, "rule", Rule), is_table)
        observations = met if observations.grows and met is not None else observations
        self._representation = Representation(
            self._policy, self._policy_kwargs(), policy_defaults, observations, actions
        )
        masks = Masks(observations, actions, str(self.action_masks)) if self.action_masks else None
        states = StateReader(self._representation.reader, actions, masks, self._policy_pair(observations, actions))
        seed = None if blank else self._entropy
        self._builder = Builder(type(self).__name__, self._representation, states, n_envs, seed, self._clock)
        unused = self.unused_settings()
        for name, reason in unused.items():
            if getattr(self, name) not in (None, 0):
                raise ValueError(f"{name} would have no effect on {type(self).__name__}: {reason}")
        automatic = self.automatic_settings() | dict.fromkeys(unused)
        vars(self).update({name: value for name, value in automatic.items() if getattr(self, name) is None})
        learner: Learner = self._builder.learner(*self.rule_and_parts(), self.settings, self._new_gain)
        if (starts := getattr(self, "exploring_starts", False)) or self.measure_regret:
            from rl_agents.planning.regret import TrueStateParts

            learner.true_state_parts = TrueStateParts(starts, self.measure_regret)
        self._episodes.reach_true_states(learner)
        learner.seed(self._entropy)
        vars(self)["learner"] = learner

    def _decide_dependent_settings(self) -> bool:
        """Return whether any has changed."""
        driver = self._episodes.driver
        decided = {name: value for name, value in self.dependent_settings(driver).items() if name in self._automatic}
        changed = any(getattr(self, name) != value for name, value in decided.items())
        vars(self).update(decided)
        if self.action_masks == "env" and driver is not None and not driver.offers_masks():
            raise ValueError('action_masks="env" needs an env with `action_masks()`; Taxi gives its masks as "info"')
        return changed

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """If the block fails, the agent is as it was."""
        before = [(vars(owner), dict(vars(owner))) for owner in (self, self._episodes)]
        try:
            yield
        except BaseException:
            for attributes, kept in before:
                attributes.clear()
                attributes.update(kept)
            raise

    def _rebuild(self, n_envs: int, with_episodes: bool, cause: str = "the env") -> None:
        """Make the learner again, and carry over what was learned. `with_episodes` needs the same shapes."""
        if self._episodes.learning:
            raise RuntimeError(f"{cause} cannot change like this during learn")
        old = self.learner
        self._build(n_envs, self._representation.defaults, blank=True, met=old.states.observations)
        carry_over(old, self.learner, with_episodes)
        self.learner.schedules.refresh()
        if not with_episodes:
            self._episodes.source = None

    def _make_room(self, n_observations: int) -> Learner:
        """The learner, once a table that grows has rows for that many more."""
        old, met = self.learner, self.learner.states.observations
        if isinstance(met, MetObservations) and met.free_rows < n_observations:
            with self._all_or_nothing():
                self._build(self.n_envs, self._representation.defaults, True, met.with_room_for(n_observations))
                move_into_larger(old, self.learner)
        return self.learner

    def __setattr__(self, name: str, value: Any) -> None:
        """Whatever is assigned takes effect, or is refused. Any other name is the user's own attribute."""
        if "learner" not in vars(self):
            super().__setattr__(name, value)
        elif name in self.declared:
            self._change_setting(name, self.check_settings({name: value})[name])
        elif name == "env":
            self._episodes.switch(None) if value is None else self.set_env(value)
        else:
            self._refuse_if_unread(name)
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if name in (*self.declared, "learner"):
            raise AttributeError(f"{name} cannot be deleted")
        self._episodes.switch(None) if name == "env" else super().__delattr__(name)

    def _refuse_if_unread(self, name: str) -> None:
        cls = type(self)
        if name in ADVICE:
            raise AttributeError(f"assigning to {name} would have no effect: {ADVICE[name]}")
        of_class = any("ClassVar" in str(vars(base).get("__annotations__", {}).get(name)) for base in cls.__mro__)
        if of_class or name in ("policy", "learner", "observation_space", "action_space", "n_envs"):
            raise AttributeError(f"{name} cannot be replaced: use set_parameters or set_env, or make a new agent")
        is_built_in = cls.__module__.startswith("rl_agents.agents.")
        if is_built_in and not (name.startswith("_") or name in vars(self) or hasattr(cls, name)):
            from rl_agents.agents.registry import AGENTS

            close = difflib.get_close_matches(name, self.declared, 1, 0.85)
            if close or any(name in other.declared for other in AGENTS.values()):
                raise AttributeError(
                    f"{cls.__name__} has no setting {name!r}; it takes {', '.join(close or self.declared)}"
                )

    def _change_setting(self, name: str, value: Any) -> None:
        marks = self.declared[name].marks
        if FIXED in marks:
            raise AttributeError(f"{name} is fixed when an agent is made")
        with self._all_or_nothing():
            vars(self)[name] = value
            if name == "seed" and value is not None:
                self._episodes.env_seed = value
                self.learner.seed(value)
            if name == "seed" or OUTSIDE_THE_RULE in marks:
                return
            is_dependent = name in self.dependent_settings(None)
            self._automatic = self._automatic | {name} if is_dependent and value is None else self._automatic - {name}
            if self._decide_dependent_settings() or is_dependent or not self._change_in_place(name, value):
                self._rebuild(
                    self.n_envs, name in ("gamma", "bootstrap_truncated", *self.learner.schedules.named), name
                )

    def _change_in_place(self, name: str, value: Any) -> bool:
        """Put a number where compiled code reads it, if nothing else follows from it. Return whether that was done."""
        learner, is_number = self.learner, isinstance(value, int | float) and not isinstance(value, bool)
        if name in self.needs_rebuild:
            return False
        if name in learner.schedules.named and (
            is_number or (self._episodes.learning and ScheduleFunction.takes(value))
        ):
            learner.schedules.change(name, value)
            return True
        if is_number and isinstance(field := learner.rule.fields.get(name), Scalar):
            check_number_field(type(learner.rule), field, value)
            for interaction in learner.interactions:
                setattr(interaction.rule, name, value)
            return True
        return False
