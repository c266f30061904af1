"""The pictures of Baird's star and of the example of infinite variance."""

from pygame import Rect, Surface, Vector2

from rl_envs.rendering import canvas
from rl_envs.rendering.canvas import Size
from rl_envs.rendering.chain import ChainScene
from rl_envs.rendering.layers import Layers
from rl_envs.rendering.style import FAINT, MUTED

SUBSCRIPTS = "₁₂₃₄₅₆₇₈"


class BairdScene(ChainScene):
    """The six upper states and the lower one, each with its estimate in terms of the weights."""

    def natural_size(self) -> Size:
        return 720, 400

    def paint(self, surface: Surface, layers: Layers) -> None:
        unit, area, radius = self.unit, self.area, self.radius * 0.8
        top = area.top + unit * (5 if layers else 8)
        lower = Vector2(self.x(6) if layers else self.row.centerx, top + unit * (5 if layers else 12))
        places = [Vector2(self.x(state + (0 if layers else 0.5)), top) for state in range(6)] + [lower]
        for place in places[:6]:
            corner = Vector2(place.x, lower.y) if layers else place  # the charts need each state above its column
            canvas.line(surface, place, corner, FAINT, unit / 6)
            canvas.arrow(surface, corner, lower.move_towards(corner, radius + 2), FAINT, unit / 6)
        for state, place in enumerate(places):
            self.draw_node(surface, state, place, radius, layers)
            terms = [
                f"{x:g}w{i}".removeprefix("1") for x, i in zip(self.env.features[state], SUBSCRIPTS, strict=True) if x
            ]
            canvas.text(
                surface, "+".join(terms), place + (0, (radius + unit * 0.8) * (1 if state == 6 else -1)), unit, MUTED
            )
        here = places[self.env.state]
        canvas.agent(surface, here + Vector2(radius + unit * 0.7, 0), unit)
        canvas.text(surface, self.caption(), area.topleft, unit, MUTED, "topleft")
        canvas.text(surface, "solid: to 6.  dashed: to any of 0 to 5", area.topright, unit, MUTED, "topright")
        if layers:
            top = lower.y + radius + unit * 2.2
            self.draw_charts(surface, Rect(self.row.x, top, self.row.width, max(2, area.bottom - top)), layers)


class InfiniteVarianceScene(ChainScene):
    def name(self, state: int) -> str:
        return "end" if state else "s"

    def is_end(self, state: int) -> bool:
        return state == 1

    def decorate(self, surface: Surface, y: float) -> None:
        self.note(surface, "left: 90% stay with 0, 10% end with +1", self.x(0), y)
        self.note(surface, "right: end with 0", self.x(1), y)
