"""The picture of the access-control queue."""

from typing import Any

import numpy as np
from pygame import Rect, Surface

from rl_envs.rendering import canvas
from rl_envs.rendering.canvas import Size
from rl_envs.rendering.charts import ticks
from rl_envs.rendering.lattice import Lattice
from rl_envs.rendering.layers import Layers, ink_on
from rl_envs.rendering.scene import Scene
from rl_envs.rendering.style import BLUE, FLOOR, INK, MUTED, ORANGE, packed


class AccessScene(Scene):
    """The servers and the customer, and below them every state."""

    policy_legend = "✓: likelier to accept, ×: to reject"

    def __init__(self, env: Any, size: Size | None = None) -> None:
        super().__init__(env, size)
        unit, area, n = self.unit, self.area, env.n_servers
        left, width = area.x + 4 * unit, max(2, area.width - 4 * unit)
        servers = Rect(left, area.y + 1.7 * unit, width * 0.65, 3 * unit)
        self.servers = Lattice(np.arange(n)[None], servers, square=False)
        states = np.arange(env.mdp.n_states).reshape(n + 1, -1).T[::-1]
        self.lattice = Lattice(states, Rect(left, area.y + 8 * unit, width, area.height - 10.8 * unit), square=False)

    def paint(self, surface: Surface, layers: Layers) -> None:
        unit, env, servers = self.unit, self.env, self.servers
        busy = env.n_servers - env.free
        servers.fill(surface, np.where(servers.shown < busy, packed(BLUE), packed(FLOOR)).astype(np.uint32))
        words = f"servers: {busy} busy, {env.free} free"
        canvas.text(surface, words, servers.rect.move(0, -3).topleft, unit, INK, "bottomleft", True)
        customer = (servers.rect.right + self.area.right) / 2, servers.rect.centery
        canvas.disc(surface, customer, 1.5 * unit, ORANGE)
        canvas.text(surface, canvas.figure(env.payments[env.customer]), customer, unit * 1.1, INK, bold=True)
        canvas.text(surface, "the customer pays", (customer[0], servers.rect.top - 3), unit, INK, "midbottom", True)
        if env.last_action is not None:
            words = f"last action: {env.action_names[env.last_action]}"
            canvas.text(surface, words, servers.rect.move(0, unit / 2).bottomleft, unit, MUTED, "topleft")
        self._draw_states(surface, layers)

    def _draw_states(self, surface: Surface, layers: Layers) -> None:
        unit, env, lattice = self.unit, self.env, self.lattice
        colours, bottom = lattice.paint(surface, layers.heat), len(env.payments) - 1
        if layers.heat:
            lattice.write(surface, layers.heat, low=layers.policy is not None)
        if layers.policy is not None and lattice.gap:
            for (state, centre), colour in zip(lattice.cells(), colours.ravel(), strict=True):
                if np.ptp(chances := layers.policy[state]) > 0:  # neither a tie nor unknown
                    mark = "×✓"[chances.argmax()]
                    canvas.text(surface, mark, centre - (0, lattice.side * 0.1), lattice.side * 0.45, ink_on(colour))
        for free in ticks(0, env.n_servers, min(env.n_servers, 10)):
            canvas.text(surface, f"{free:.0f}", lattice.centre(bottom + 0.5, free), unit * 0.85, MUTED, "midtop")
        canvas.text(surface, "free servers", lattice.rect.move(0, unit * 1.3).midbottom, unit * 0.85, MUTED, "midtop")
        for row, payment in enumerate(env.payments[::-1] if lattice.height >= unit else ()):
            words = f"pays {canvas.figure(payment)} "
            canvas.text(surface, words, lattice.centre(row, -0.5), unit * 0.85, MUTED, "midright")
        canvas.box(
            surface, lattice.cell(bottom - env.customer, env.free).inflate(6, 6), None, unit / 3, ORANGE, unit / 4
        )
