"""See agents act and learn, in a window or in a recording."""

from rl_agents.viewer.recording import Recording, record
from rl_agents.viewer.watching import play, watch

__all__ = ["Recording", "play", "record", "watch"]
