"""From the arguments of `watch` and `record` to runs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import gymnasium as gym

from rl_agents import checks
from rl_agents.planning import Solution
from rl_agents.saving.origin import remade_env
from rl_agents.viewer.learning import Learning
from rl_agents.viewer.runs import Acting, Planning, Run
from rl_agents.viewer.stage import require_picture
from rl_envs.copying import copy_env

MAX_AGENTS = 4


def named(models: Any) -> dict[str, Any]:
    """One model, a list of them or a dict by name, as a dict by name."""
    if not isinstance(models, Mapping):
        seen: Counter[str] = Counter()
        listed, models = models if isinstance(models, list | tuple) else [models], {}
        for model in listed:
            name = "Planner" if isinstance(model, Iterator) else type(model).__name__
            seen[name] += 1
            models[name if seen[name] == 1 else f"{name} {seen[name]}"] = model
    checks.whole("the number of agents shown", len(models), 1, MAX_AGENTS)
    for model in models.values():
        if not (hasattr(model, "predict") or isinstance(model, Iterator)):
            raise TypeError(f"expected an agent with `predict`, or a planner's sweeps, not {type(model).__name__}")
    return {str(name): model for name, model in models.items()}


def env_for(model: Any, env: Any) -> Any:
    """A private copy of `env`, or of the model's own env if that is None. It is checked against the model."""
    env = getattr(model, "env", None) if env is None else env
    env = remade_env(model) if env is None else env
    if env is None:
        raise ValueError(f"this {type(model).__name__} has no env of its own: pass one, or its id")
    spare = copy_env(env)
    for name in "observation_space", "action_space":
        own = getattr(model, name, None) or getattr(getattr(model, "model", None), name, None)
        if own is not None and own != getattr(spare, name):
            raise ValueError(f"the agent's {name.replace('_', ' ')} is {own}, but the env's is {getattr(spare, name)}")
    return spare


def cast(
    models: Any, env: Any, sessions: ExitStack, total_timesteps: int | None, seed: int | None, deterministic: bool
) -> list[Run]:
    """A run for each model: learning if there is a `total_timesteps`, and else acting. `sessions` ends the learning."""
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
        require_picture(env_for(model, env))  # before any agent's history is restarted
    for name, model in agents.items():
        if isinstance(model, Iterator):
            runs.append(Planning(name, model, env_for(model, env)))
        elif name not in learners:
            runs.append(Acting(name, model, env_for(model, env), seed, deterministic))
        else:
            budget, live = checks.whole("total_timesteps", total_timesteps, 1), _live_env(model, env, runs)
            runs.append(Learning(name, model, live, sessions.enter_context(model.learning(budget))))
    return runs


def _live_env(model: Any, env: Any, others: list[Run]) -> Any:
    """The single env in which `model` will learn. Agents that learn side by side cannot share one."""
    if any(run.agent is model for run in others):
        raise ValueError("one agent cannot learn twice side by side")
    if model.env is None or not (env is None or env is model.env or env == model.env_id):
        model.set_env(env or env_for(model, None))
    if any(run.env.unwrapped is getattr(model.env, "unwrapped", None) for run in others):
        model.set_env(copy_env(model.env))
    live = getattr(model.env, "envs", [model.env])[0]
    if not isinstance(live, gym.Env):
        raise ValueError(f"the envs inside a {type(live).__name__} cannot be shown; learn on a single env")
    return live
