"""Pictures of the envs, drawn with pygame. An env imports this package only when it is first asked to render."""

import os
import subprocess
import sys

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import pygame  # noqa: E402

if not hasattr(pygame, "IS_CE"):
    repair = subprocess.list2cmdline([sys.executable, "-m", "pip", "install", "--force-reinstall", "pygame-ce"])
    raise ImportError(f"drawing needs pygame-ce, and the package pygame has overwritten it. To repair it, run {repair}")

from rl_envs.rendering.layers import Heat, Layers  # noqa: E402
from rl_envs.rendering.renderer import Renderer, scene_of  # noqa: E402
from rl_envs.rendering.scene import Scene  # noqa: E402
from rl_envs.rendering.window import NoDisplayError, Window  # noqa: E402

__all__ = ["Heat", "Layers", "NoDisplayError", "Renderer", "Scene", "Window", "scene_of"]
