"""Turns the arguments of `watch` and `record` into the runs that they show."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import gymnasium as gym

from rl_agents import checks
from rl_agents.planning import Solution
from rl_agents.plots.quantities import copy_env_for, first_env
from rl_agents.viewer.learning import Learning
from rl_agents.viewer.overlays import DEFAULT, Overlays, slice_for
from rl_agents.viewer.planning import Planning
from rl_agents.viewer.runs import Acting, Run
from rl_envs.copying import copy_env

MAX_AGENTS = 4


def named(models: Any) -> dict[str, Any]:
    """One policy, a list of them or a dict by name, as a dict by name. A list or dict of actions is one policy."""
    members = models.values() if isinstance(models, Mapping) else models if isinstance(models, list | tuple) else None
    if members is None or (members and not any(map(_is_policy, members)) and not _has_names(models)):
        models = [models]
    if not isinstance(models, Mapping):
        seen: Counter[str] = Counter()
        listed, models = models, {}
        for model in listed:
            name = _name_of(model)
            seen[name] += 1
            models[name if seen[name] == 1 else f"{name} {seen[name]}"] = model
    checks.whole("the number of agents shown", len(models), 1, MAX_AGENTS)
    for model in models.values():
        if isinstance(model, str | os.PathLike):
            raise TypeError(f"expected an agent or another policy, not the name {model!r}: `load` opens a saved agent")
    return {str(name): model for name, model in models.items()}


def _is_policy(member: Any) -> bool:
    return member is None or callable(member) or hasattr(member, "predict") or isinstance(member, Iterator)


def _has_names(models: Any) -> bool:
    return isinstance(models, Mapping) and all(isinstance(key, str) for key in models)


def _name_of(model: Any) -> str:
    if hasattr(model, "predict"):
        return type(model).__name__
    return getattr(model, "name", "Planner") if isinstance(model, Iterator) else "Random" if model is None else "Policy"


def runs_for(
    models: Any,
    env: Any,
    sessions: ExitStack,
    total_timesteps: int | None,
    seed: int | None,
    deterministic: bool,
    overlays: Overlays = DEFAULT,
) -> list[Run]:
    """A run for each model: learning if there is a `total_timesteps`, and else acting.

    :param sessions: what ends the learning.
    :param overlays: what will be drawn, for which an env may need a slice of its observations.
    """
    agents, runs = named(models), list[Run]()
    learners = {
        name: model
        for name, model in agents.items()
        if total_timesteps is not None and not isinstance(model, Iterator | Solution)
    }
    if total_timesteps is not None and not learners:
        raise ValueError("total_timesteps needs an agent that learns")
    for model in learners.values():
        if not hasattr(model, "learning"):
            raise TypeError(f"only this package's agents can be shown while they learn, not a {type(model).__name__}")
    copies = {name: copy_env_for(model, env) for name, model in agents.items()}
    slices = [slice_for(agents[name], copies[name], overlays) for name in agents]  # before any history is restarted
    for name, model in agents.items():
        if isinstance(model, Iterator):
            runs.append(Planning(name, model, copies[name]))
        elif name not in learners:
            runs.append(Acting(name, model, copies[name], seed, deterministic))
        else:
            budget, live = checks.whole("total_timesteps", total_timesteps, 1), _live_env(model, env, runs)
            runs.append(Learning(name, model, live, budget, sessions))
    for run, cut in zip(runs, slices, strict=True):
        run.slice = cut
    return runs


def _live_env(model: Any, env: Any, others: list[Run]) -> Any:
    """The single env in which `model` will learn. Agents that learn side by side cannot share one."""
    if any(run.agent is model for run in others):
        raise ValueError("one agent cannot learn twice side by side")
    if model.env is None or not (env is None or env is model.env or env == model.env_id):
        model.set_env(env or copy_env_for(model, None))
    if any(run.env.unwrapped is getattr(model.env, "unwrapped", None) for run in others):
        model.set_env(copy_env(model.env))
    live = first_env(model)
    if not isinstance(live, gym.Env):
        raise ValueError(f"the envs inside a {type(live).__name__} cannot be shown; learn on a single env")
    return live
