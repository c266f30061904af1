"""The overlays that a user can ask for, and how an agent's numbers become layers that a scene can draw."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rl_agents import checks
from rl_agents.plots.quantities import Quantities, evaluates_a_policy, is_changed
from rl_agents.plots.slices import Slice, View
from rl_agents.policies import UnavailableError
from rl_agents.viewer.slice_scene import SliceReader
from rl_envs.compiled import Array
from rl_envs.rendering import Heat, Layers, style
from rl_envs.rendering.other_envs import has_map, has_picture

COLOURINGS = ("values", "q", "visits", "traces", "error")
OVERLAYS = (*COLOURINGS, "policy")
RESOLUTION = 48  # cells along a continuous dimension
FEW_DIMENSIONS = 12  # a slice of more says too little to be shown unasked
SAMPLE = 2000
OUTLYING = 2  # a value is off the scale if it is this many times (best − lower quartile) below that quartile


class Overlays(NamedTuple):
    """What is drawn of an agent.

    :param colouring: the overlay that colours the states, if any.
    :param policy: whether the policy is drawn.
    :param requested: whether the user asked for these.
    :param view: the slice of the observations to draw them on, as far as the user has chosen one.
    """

    colouring: str | None
    policy: bool
    requested: bool
    view: View = View()


DEFAULT = Overlays("values", True, requested=False)


def chosen(overlays: str | Iterable[str] | None, default: Overlays = DEFAULT) -> Overlays:
    """The overlays with those names, or `default` for None."""
    if overlays is None:
        return default
    names = [
        checks.one_of("an overlay", name, OVERLAYS) for name in ([overlays] if isinstance(overlays, str) else overlays)
    ]
    colourings = sorted(set(names) - {"policy"})
    if len(colourings) > 1:
        raise ValueError(f"only one overlay can colour the states, not {' and '.join(colourings)}")
    return Overlays(colourings[0] if colourings else None, "policy" in names, requested=bool(names))


def slice_for(model: Any, env: Any, overlays: Overlays) -> Slice | None:
    """The slice of `env`'s observations to draw beside its picture, or None if that picture is enough.

    Unasked, only a model that has values is read over a slice: a function might count the calls that it gets.
    """
    colouring, policy, requested, view = overlays
    if not view.chosen and has_map(env) and not is_changed(env):
        return None
    if requested or view.chosen or not has_picture(env):
        return Slice(env, view, RESOLUTION)
    if (colouring or policy) and (isinstance(model, Iterator) or hasattr(model, "value") or hasattr(model, "policy")):
        with suppress(ValueError):  # such observations have no slices
            cut = Slice(env, view, RESOLUTION)
            return cut if len(cut.held) <= FEW_DIMENSIONS else None
    return None


def heat_of(name: str, values: Array, goal: str = "optimal value") -> Heat:
    """The overlay `name` with its title, colours and limits. `goal` is what an error is measured against."""
    low, high = float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))
    if np.isnan(low):
        low = high = 0.0
    if name == "visits":
        return Heat("visits", values, style.COUNTS, low, max(low + 1, high), logarithmic=True)
    if name == "traces":
        return Heat("eligibility trace", values, style.TRACES, min(0.0, low), max(1.0, high), sparse=True)
    if name == "error":
        reach = max(-low, high, 1e-3)
        return Heat(f"estimate − {goal}", values, style.ERRORS, -reach, reach)
    sample = values.ravel()[:: (values.size // SAMPLE) | 1]
    if len(sample := np.sort(sample[~np.isnan(sample)])) > 20:
        lower, upper = sample[len(sample) // 4], sample[3 * len(sample) // 4]
        if lower < upper and low < (fence := lower - OUTLYING * (high - lower)):
            low = min(float(sample[sample >= fence][0]), float(lower - (high - lower) / 2))
    return Heat("value V(s)" if name == "values" else "action value Q(s, a)", values, style.VALUES, low, high)


def layers_of(
    quantities: Quantities | SliceReader, agent: Any, colouring: str | None, policy: bool, truth: bool
) -> tuple[Layers, str]:
    """The layers that `agent` has of those asked for, and why the colouring is missing, if it is.

    :param truth: whether the scene can mark the true values.
    """
    found: dict[str, Any] = {}
    missing = ""
    if quantities.is_bandit and colouring:
        with suppress(UnavailableError):
            found["estimates"] = quantities.read("q", agent)[0]
    if colouring and not (quantities.is_bandit and colouring == "values"):
        try:
            goal = "true value" if evaluates_a_policy(agent) else "optimal value"
            values = quantities.read(colouring, agent)
            found["heat"] = heat_of(colouring, values, "true mean" if quantities.is_bandit else goal)
        except UnavailableError as error:
            missing = str(error)
    with suppress(UnavailableError):
        found["policy"] = quantities.read("policy", agent) if policy else None
    with suppress(UnavailableError):
        found["truth"] = quantities.read("truth", agent) if truth and colouring == "values" and not missing else None
    return Layers(**found), missing


def on_one_scale(layers: list[Layers]) -> list[Layers]:
    """The same layers, with a colour meaning the same in all of them."""
    heats = [each.heat for each in layers if each.heat]
    if len(heats) < 2:
        return layers
    low, high = min((heat.low for heat in heats), default=0), max((heat.high for heat in heats), default=0)
    return [replace(each, heat=each.heat and replace(each.heat, low=low, high=high)) for each in layers]
