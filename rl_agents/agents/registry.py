"""Every agent by its command-line name, and opening a saved file of any of them."""

import re
from importlib import import_module
from typing import Any

from rl_agents.agents import FAMILIES
from rl_agents.agents.base import Agent
from rl_agents.saving import archive

AGENTS: dict[str, type[Agent]] = {
    re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", name).lower(): getattr(family, name)
    for family in [import_module(f"rl_agents.agents.{family}") for family in FAMILIES]
    for name in family.__all__
    if hasattr(getattr(family, name), "rule")
}
"""Every built-in agent's class, by its name on the command line, such as "double-q-learning".

They are the classes in each family's `__all__` that have a rule.
"""


def load(path: Any, env: Any = None, **kwargs: Any) -> Agent:
    """Open a saved agent of any built-in class. The arguments are those of `Agent.load`."""
    with archive.reading(path) as file:
        name, classes = file.manifest["class"], {cls.__name__: cls for cls in AGENTS.values()}
        if name not in classes:
            raise ValueError(f"it holds a {name}, which is not built in: call that class's own `load`")
    return classes[name].load(path, env, **kwargs)
