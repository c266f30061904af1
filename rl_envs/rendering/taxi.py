"""The map of Gymnasium's Taxi."""

from gymnasium.envs.toy_text.taxi import MAP

from rl_envs.rendering.style import BLUE, GREEN, INK, ORANGE, RED, mix

WALLS = [(row, column) for row in range(5) for column in range(4) if MAP[row + 1][2 * column + 2] == "|"]
"""The cells (row, column) that have a wall on their right."""
STOPS = ("R", (0, 0), RED), ("G", (0, 4), GREEN), ("Y", (4, 0), mix(ORANGE, INK, 0.15)), ("B", (4, 3), BLUE)
