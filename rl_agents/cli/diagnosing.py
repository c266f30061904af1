"""The command `diagnose`."""

from rl_agents import diagnosis
from rl_agents.cli import options
from rl_agents.cli.printing import json_text


def diagnose(
    env_id: options.EnvId,
    horizon: options.Horizon = None,
    env_set: options.EnvSettings = None,
    json: options.Json = False,
) -> None:
    """Say what an env rewards, and what would keep an agent from learning it."""
    result = diagnosis.diagnose(lambda: options.make_env(env_id, env_set), horizon)
    records = {name: [each._asdict() for each in getattr(result, name)] for name in ("findings", "best_episode")}
    print(json_text(vars(result) | records) if json else result)
