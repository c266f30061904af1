"""From an env to its scene, and from the scene to an array or a window."""

from typing import Any

from rl_envs import problems
from rl_envs.bandits import BanditEnv
from rl_envs.compiled import Array
from rl_envs.finite import FiniteEnv
from rl_envs.grids import GridWorld
from rl_envs.rendering import canvas, chain
from rl_envs.rendering.access_control import AccessScene
from rl_envs.rendering.bandit import BanditScene
from rl_envs.rendering.blackjack import BlackjackScene
from rl_envs.rendering.canvas import Size
from rl_envs.rendering.car_rental import RentalScene
from rl_envs.rendering.counterexamples import BairdScene, InfiniteVarianceScene
from rl_envs.rendering.graph import GraphScene
from rl_envs.rendering.grid import GridScene
from rl_envs.rendering.racetrack import RacetrackScene
from rl_envs.rendering.scene import Scene
from rl_envs.rendering.window import NoDisplayError, Window

SCENES: dict[type, type[Scene]] = {
    GridWorld: GridScene,
    BanditEnv: BanditScene,
    problems.Blackjack: BlackjackScene,
    problems.CarRental: RentalScene,
    problems.RandomWalk: chain.WalkScene,
    problems.Gambler: chain.GamblerScene,
    problems.ShortCorridor: chain.CorridorScene,
    problems.MaximizationBias: chain.BiasScene,
    problems.RiverSwim: chain.RiverScene,
    problems.Racetrack: RacetrackScene,
    problems.AccessControl: AccessScene,
    problems.Baird: BairdScene,
    problems.InfiniteVariance: InfiniteVarianceScene,
}


def scene_of(env: Any, size: Size | None = None) -> Scene | None:
    """The scene of an unwrapped env, or None if it is not of a kind that is drawn here."""
    for kind, scene in SCENES.items():
        if isinstance(env, kind):
            return scene(env, size)
    if isinstance(env, FiniteEnv):
        return (GraphScene if env.mdp.n_states <= chain.MAX_NODES else chain.ChainScene)(env, size)
    return None


class Renderer:
    """Renders one env in its `render_mode`: `"rgb_array"` or `"human"`."""

    def __init__(self, env: Any) -> None:
        scene = scene_of(env)
        if scene is None:
            raise NotImplementedError(f"{type(env).__name__} has no picture; override render, or use 'ansi'")
        self.env, self.scene = env, scene
        self._surface = canvas.blank(scene.size)
        self._window: Window | None = None

    def render(self) -> Array | None:
        """A new frame, or None after showing it in the window. Once the user closes that, nothing more is shown."""
        if self.env.render_mode != "human":
            self.scene.draw(self._surface)
            return canvas.pixels(self._surface)
        if self._window is None or not (self._window.is_open or self._window.dismissed):
            try:
                self._window = Window(self.env.spec.id if self.env.spec else type(self.env).__name__, self.scene.size)
            except NoDisplayError as error:
                raise NoDisplayError(f"{error}; use render_mode='rgb_array' or 'ansi'") from None
        self._window.events()
        if self._window.is_open:
            surface = self._window.surface
            if surface.size != self.scene.size:
                earlier, self.scene = self.scene, type(self.scene)(self.env, surface.size)
                self.scene.follow(earlier)
            self.scene.draw(surface)
            self._window.show(self.env.metadata["render_fps"])
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None
