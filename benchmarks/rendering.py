"""Frames: `rgb_array` beside Gymnasium's cliff, and the viewer on a large grid."""

import math
import os
from contextlib import ExitStack

import gymnasium as gym
import numpy as np
from measure import Result, seconds

import rl_envs  # noqa: F401
from rl_agents import SarsaLambda

FRAMES = 300
VIEWS = {
    "Q-values and policy, 1,000 steps/s": ("q", 1000),
    "values and policy, full speed": ("values", math.inf),
}


def rendering(env_id):
    env = gym.make(env_id, render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render().shape == (256, 768, 3)
    actions = np.random.default_rng(0).integers(4, size=FRAMES).tolist()

    def job():
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
            env.render()

    return job


def viewer_rate(colouring, speed):
    """The viewer's whole frame, with no wait, while an agent learns. With no display, SDL's dummy."""
    from rl_agents.viewer.arguments import runs_for
    from rl_agents.viewer.controls import WatchViewer
    from rl_agents.viewer.dashboard import Dashboard
    from rl_agents.viewer.window import FPS, open_window

    cells = np.where(np.random.default_rng(0).random((100, 100)) < 0.15, "#", ".")
    cells[:2, :2], cells[-2:, -2:], cells[0, 0], cells[-1, -1] = ".", ".", "S", "G"
    env = gym.make("rl_envs/GridWorld-v0", layout=list(map("".join, cells)), max_episode_steps=20_000)
    with ExitStack() as stack:
        window = stack.enter_context(open_window(""))
        runs = runs_for(SarsaLambda("TabularPolicy", env, seed=0), None, stack, 10**10, 0, True)
        viewer = WatchViewer(Dashboard(runs, colouring, True, curves=True, facts=True), speed, paused=False)

        def job():
            for _ in range(100):
                window.events()
                viewer.update(1 / FPS)
                window.draw(viewer, fps=0)

        return 100 / seconds(job)[0]


def row_13():
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    ours, peer = seconds(rendering("rl_envs/Cliff-v0"), rendering("CliffWalking-v1"))
    return [
        Result("rgb_array, the cliff, 768×256", FRAMES / ours, FRAMES / peer, "frames/s", "CliffWalking-v1"),
        *(
            Result(f"watch Sarsa(λ) on 100×100, {case}", viewer_rate(*settings), 60, "frames/s", "a screen")
            for case, settings in VIEWS.items()
        ),
    ]
