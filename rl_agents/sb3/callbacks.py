"""Calling SB3's callbacks and plain functions as SB3 does, and skipping the steps on which they do nothing."""

from collections.abc import Callable, Iterator
from typing import Any

from rl_agents.callbacks import Every
from rl_agents.drivers.base import info_mask
from rl_envs.finite import NEVER
from rl_envs.wrappers import sb3_class


class _FunctionCallback:
    """SB3's oldest form of callback: `function(locals, globals)` on every step."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.locals: dict[str, Any] = {}

    def on_training_start(self, local_names: dict[str, Any], global_names: dict[str, Any]) -> None:
        self.locals, self.globals = local_names, global_names

    def update_locals(self, local_names: dict[str, Any]) -> None:
        self.locals.update(local_names)

    def on_step(self) -> Any:
        return self.function(self.locals, self.globals)

    def _ignore(self, *_: Any) -> None:
        pass

    init_callback = on_rollout_start = on_rollout_end = on_training_end = _ignore


def _sb3_name(callback: Any) -> str:
    """The name of one of SB3's own classes, or "" for a subclass or a patched one, which may act on any step."""
    name = type(callback).__name__
    exact = type(callback) is sb3_class(name, "callbacks")
    return name if exact and not any(hasattr(type(callback), key) for key in vars(callback)) else ""


def _members(callbacks: list[Any]) -> list[Any]:
    """The callbacks and, through SB3's lists, all that they call on every step."""
    lists = [callback for callback in callbacks if _sb3_name(callback) == "CallbackList"]
    return callbacks + [member for each in lists for member in _members(each.callbacks)]


def _descendants(callbacks: list[Any]) -> Iterator[Any]:
    """The callbacks, and all that they may ever call."""
    for callback in filter(None, callbacks):
        yield callback
        own = getattr(callback, "__dict__", {})
        yield from _descendants([*own.get("callbacks", ()), own.get("callback"), own.get("callback_on_new_best")])


class _MaskedModel:
    """The agent as an `EvalCallback` sees it: SB3's `evaluate_policy` passes no masks, so this reads them."""

    def __init__(self, model: Any, callback: Any) -> None:
        vars(self).update(model=model, callback=callback, starts=None)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("model"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.model, name, value)

    def predict(self, observation: Any, state: Any = None, episode_start: Any = None, *args: Any, **kwargs: Any) -> Any:
        env, source = self.callback.eval_env, self.model.action_masks
        if episode_start is not None and "action_masks" not in kwargs:  # as `evaluate_policy` calls it
            if source == "env" and env.has_attr("action_masks"):
                kwargs["action_masks"] = env.env_method("action_masks")
            elif source == "info" and hasattr(inner := env.unwrapped, "buf_infos"):
                began, vars(self)["starts"] = (
                    episode_start is not self.starts,
                    episode_start,
                )  # one array for each evaluation
                kwargs["action_masks"] = [
                    info_mask(first if began or "terminal_observation" in latest else latest)
                    for first, latest in zip(inner.reset_infos, inner.buf_infos, strict=True)
                ]
        return self.model.predict(observation, state, episode_start, *args, **kwargs)


EVERY_N = "EveryNTimesteps", "LogEveryNTimesteps"
FREQUENCIES = {"EvalCallback": "eval_freq", "CheckpointCallback": "save_freq"}
OCCASIONAL = {"CallbackList", "ProgressBarCallback", "StopTrainingOnMaxEpisodes", *EVERY_N, *FREQUENCIES}


class Callbacks:
    """The callbacks of one `learn` that follow SB3's protocol, and how long the loop can run before one acts."""

    def __init__(self, given: Any) -> None:
        self.periodic: list[Every] = []
        self.stepwise: list[Any] = []
        for callback in [] if given is None else given if isinstance(given, list | tuple) else [given]:
            if isinstance(callback, Every):
                self.periodic.append(callback)
            elif isinstance(callback, type) or not (hasattr(callback, "on_step") or callable(callback)):
                raise TypeError(f"a callback must be an Every, an SB3 callback or a function, not {callback!r}")
            else:
                self.stepwise.append(callback if hasattr(callback, "on_step") else _FunctionCallback(callback))
        self.members = [(_sb3_name(member), member) for member in _members(self.stepwise)]
        self.why_every_step = self._why_every_step()
        self.see_every_step, self.in_rollout = self.why_every_step is not None, False

    def _why_every_step(self) -> str | None:
        for name, member in self.members:
            if name not in OCCASIONAL:
                given = member.function if isinstance(member, _FunctionCallback) else member
                title = getattr(given, "__name__", type(given).__name__)
                return f"the callback {title} sees every step; call it from Every or EveryNTimesteps instead"
        repeated = len({id(member) for _, member in self.members}) < len(self.members)
        return "one callback is given twice" if repeated else None

    def start(self, agent: Any, local_names: dict[str, Any]) -> None:
        for callback in self.stepwise:
            callback.init_callback(agent)
        for callback in _descendants(self.stepwise) if agent.action_masks else ():
            if isinstance(callback, sb3_class("EvalCallback", "callbacks")):
                callback.model = _MaskedModel(agent, callback)
        local_names["callback"] = self.stepwise[0] if len(self.stepwise) == 1 else self.stepwise
        for callback in self.stepwise:
            callback.on_training_start(local_names, globals())

    def idle_for(self, steps: int, n_envs: int) -> tuple[int, int]:
        """From step `steps`: for how many steps of all the envs, and until how many more episodes, none will act."""
        rounds = episodes = 0 if self.see_every_step else NEVER
        for name, member in () if self.see_every_step else self.members:
            if name in EVERY_N:
                rounds = min(rounds, -int((steps - member.last_time_trigger - member.n_steps) // n_envs) - 1)
            elif name in FREQUENCIES and (frequency := getattr(member, FREQUENCIES[name])):
                rounds = min(rounds, int(-(member.n_calls + 1) % abs(frequency)))
            elif name == "StopTrainingOnMaxEpisodes":
                episodes = min(episodes, int(member._total_max_episodes - member.n_episodes - n_envs))
        return (rounds, episodes) if min(rounds, episodes) > 0 else (0, 0)

    def catch_up(self, rounds: int, steps: int, episodes: int, now: int) -> None:
        """Leave the callbacks as if they had seen those idle steps."""
        for name, member in self.members if rounds else ():
            member.n_calls, member.num_timesteps = member.n_calls + rounds, now
            if name == "ProgressBarCallback":
                member.pbar.update(steps)
            elif name == "StopTrainingOnMaxEpisodes":
                member.n_episodes += episodes

    def start_rollout(self) -> None:
        if not self.in_rollout:
            self.in_rollout = True
            for callback in self.stepwise:
                callback.on_rollout_start()

    def step(self, local_names: dict[str, Any]) -> bool:
        for callback in self.stepwise:
            callback.update_locals(local_names)
        return all([callback.on_step() for callback in self.stepwise])

    def end_rollout(self) -> None:
        if self.in_rollout:
            self.in_rollout = False
            for callback in self.stepwise:
                callback.on_rollout_end()

    def end(self) -> None:
        for callback in self.stepwise:
            callback.on_training_end()
