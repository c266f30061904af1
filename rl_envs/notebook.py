"""How a notebook shows an env, and the pieces of HTML that other displays share."""

import base64
import html
import inspect
import io
import sys
from typing import Any

from rl_envs.actions import action_names
from rl_envs.wrappers import RENDERERS, WATCHERS, time_limit

MAX_STATES_DRAWN = 250_000
MAX_TEXT = 2000


def as_text(markup: str) -> str:
    """HTML in which a notebook does not take what stands between two dollar signs for a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


def image(data: bytes, description: str, kind: str = "png") -> str:
    """An HTML element that holds a picture's file."""
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img alt="{html.escape(description)}" style="max-width: 100%" src="{source}">'


def png(pixels: Any) -> bytes:
    """An RGB frame as a file."""
    from PIL import Image

    Image.fromarray(pixels).save(file := io.BytesIO(), "png", compress_level=3)
    return file.getvalue()


def can_draw(bare: Any, max_states: int = MAX_STATES_DRAWN) -> bool:
    """Whether an unwrapped env is drawn by this package's code alone, and soon."""
    from rl_envs.base import ClassicEnv

    is_ours = getattr(type(bare), "render", None) is ClassicEnv.render and "rgb_array" in bare.metadata["render_modes"]
    return is_ours and getattr(getattr(bare, "mdp", None), "n_states", 0) <= max_states


def env_html(env: Any) -> str:
    """One of our envs, perhaps under wrappers: what it is, its present state, its spaces and its time limit."""
    bare, limit, names = env.unwrapped, time_limit(env), action_names(env)
    name = bare.spec.id if bare.spec else getattr(bare, "name", type(bare).__name__)
    summary = inspect.cleandoc(type(bare).__doc__ or "").partition("\n\n")[0]
    facts = {
        "Observations": env.observation_space,
        "Actions": ", ".join(f"{i} {name}" for i, name in enumerate(names)) if names else env.action_space,
        "Time limit": "none" if limit is None else f"{limit:,} steps",
    }
    lines = "<br>".join(f"<b>{fact}:</b> {html.escape(str(value)[:MAX_TEXT])}" for fact, value in facts.items())
    return as_text(f"<p><b>{html.escape(str(name))}</b><br>{html.escape(summary)}</p>{_state(bare)}<p>{lines}</p>")


def _state(bare: Any) -> str:
    if can_draw(bare):
        from rl_envs.rendering import canvas, scene_of

        if scene := scene_of(bare):
            scene.draw(surface := canvas.blank(scene.size))
            return image(png(canvas.pixels(surface)), "the env as it is now")
    return ""


def show_through_wrappers() -> None:
    """Tell IPython that the wrappers of `gym.make` look like the env inside, where that is one of ours."""
    if (ipython := sys.modules["IPython"].get_ipython()) is not None:
        for wrapper in (*WATCHERS, *RENDERERS):
            ipython.display_formatter.formatters["text/html"].for_type(wrapper, _wrapped_html)


def _wrapped_html(env: Any) -> str | None:
    from rl_envs.base import ClassicEnv

    return env_html(env) if isinstance(env.unwrapped, ClassicEnv) else None
