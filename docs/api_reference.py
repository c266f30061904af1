"""A Sphinx extension that writes `docs/reference/`: a page for each public name, from its docstring."""

import contextlib
import inspect
import re
import shutil
from importlib import import_module
from pathlib import Path

from sphinx.pycode import ModuleAnalyzer

from rl_agents import AGENTS, Agent
from rl_agents.agents import registry
from rl_envs.compiled import Part

PACKAGES = {
    "rl_agents": ["planning", "experiments", "viewer", "diagnosis", "figures", "course"],
    "rl_envs": ["grids", "problems", "bandits", "vector"],
}
"""The packages and subpackages whose `__all__` is public."""
NOT_EXPORTED = {
    "rl_agents.history": ["History"],
    "rl_agents.loops.logged": ["Update"],
    "rl_agents.approximators.base": ["Approximator"],
    "rl_envs.copying": ["copy_env"],
}
"""What else the manual speaks of."""
SECTIONS = {
    "Agents": ["rl_agents"],
    "Schedules and features": ["rl_agents.schedules", "rl_agents.approximators.features"],
    "Planning": ["rl_agents.planning"],
    "Experiments": ["rl_agents.experiments", "rl_agents.figures"],
    "Viewer, plots and lessons": ["rl_agents.viewer", "rl_agents.plots", "rl_agents.course"],
    "Built-in envs": ["rl_envs.grids", "rl_envs.problems", "rl_envs.bandits", "rl_envs.registration"],
    "Your own env": ["rl_envs", "rl_agents.diagnosis"],
    "Your own algorithm": ["rl_agents.rules", "rl_agents.experience", "rl_agents.approximators", "rl_envs.compiled"],
}
"""A name goes in the section that has the longest beginning of the module that defines it."""
INTERNAL = {"adaptive_defaults", "check_settings", "checked", "rule", "set_wrapper_attr"}
"""Members that only the library uses."""
EXAMPLE_ENVS = {"TabularPolicy": "rl_envs/Cliff-v0", "LinearPolicy": "CartPole-v1", "MlpPolicy": "CartPole-v1"}


def public_objects():
    """Each public object by its dotted name. One that two modules export goes by the shorter name."""
    modules = [*PACKAGES, *(f"{package}.{each}" for package, inner in PACKAGES.items() for each in inner)]
    first = {}
    for module, names in ({module: import_module(module).__all__ for module in modules} | NOT_EXPORTED).items():
        for name in names:
            value = getattr(import_module(module), name)
            first.setdefault(id(value), (f"{module}.{name}", value))
    return dict(sorted(first.values(), key=lambda pair: pair[0].rpartition(".")[2]))


def section_of(name, value):
    module = getattr(value, "__module__", name)
    return max((len(start), title) for title in SECTIONS for start in SECTIONS[title] if module.startswith(start))[1]


def heading(text):
    return f"{text}\n{'=' * len(text)}\n\n"


def directive(first_line, options=(), body=()):
    return "\n   ".join([f".. {first_line}", *options, "", *body]) + "\n\n"


def chosen_defaults(agent):
    """Lines that say what the settings that are left as None turn into, read from real agents."""
    left = [name for name, default in agent.defaults.items() if default is None]
    for policy, env in EXAMPLE_ENVS.items():
        with contextlib.suppress(ValueError):  # the agent does not take this policy
            settings = agent(policy, env).settings
            chosen = ", ".join(f"``{name}={settings[name]!r}``" for name in left if settings[name] not in (None, {}))
            yield from [f"With **{policy}** on {env}, the defaults of None become {chosen}.", ""]


def page_of(name, value, classes):
    """A class shows what it inherits from a private base, and links to a public one, which is among `classes`."""
    module, _, short_name = name.rpartition(".")
    text = heading(short_name) + directive("code-block:: python", body=[f"from {module} import {short_name}"])
    if inspect.isfunction(value):
        return text + directive(f"autofunction:: {name}")
    if not inspect.isclass(value):
        return text + directive(f"autodata:: {name}", [":no-value:"])
    bases = [base for base in value.__mro__[1:] if base in classes]
    if bases:
        text += f"It has the methods and attributes of {' and '.join(f'`~{classes[base]}`' for base in bases)}.\n\n"
    foreign = [base for base in value.__mro__ if base is Part or not base.__module__.startswith("rl_")]
    hidden = {name for base in bases + foreign for name in dir(base)} - vars(value).keys() | INTERNAL
    options = [":members:", ":inherited-members:", f":exclude-members: {', '.join(sorted(hidden))}"]
    return text + directive(f"autoclass:: {name}", options, chosen_defaults(value) if value in AGENTS.values() else ())


def write_reference(app):
    objects = public_objects()
    classes = {value: name for name, value in objects.items() if inspect.isclass(value)}
    pages = {name: page_of(name, value, classes) for name, value in objects.items()}
    for number, title in enumerate(SECTIONS, 1):
        names = [name for name, value in objects.items() if section_of(name, value) == title]
        table = directive("autosummary::", [":signatures: none"], [f"~{name}" for name in names])
        pages[f"section-{number}"] = heading(title) + table + directive("toctree::", [":hidden:"], names)
    folder = Path(app.confdir) / "reference"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, text in pages.items():
        (folder / f"{name}.rst").write_text(text, encoding="utf-8")


def complete_docstring(app, what, name, value, options, lines):
    """Keep |x| as text, and end each of an agent's `:param` entries with its default."""
    if value is AGENTS:  # autodoc does not follow an import to the docstring of a constant
        lines[:] = ModuleAnalyzer.for_module(registry.__name__).find_attr_docs()["", "AGENTS"]
    text = "\n".join(lines).replace("|", r"\|")
    if what == "class" and issubclass(value, Agent):
        for setting, default in value.defaults.items():
            text = re.sub(rf"^:param {setting}:.*(\n +.*)*", rf"\g<0> Default: ``{default!r}``.", text, flags=re.M)
    lines[:] = text.splitlines() + [""]


def setup(app):
    app.connect("builder-inited", write_reference)
    app.connect("autodoc-process-docstring", complete_docstring)
