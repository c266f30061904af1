"""What the notebooks in `examples/` use: `show` lists the library's own code, and `check` tries an exercise."""

from rl_agents.course.checking import check
from rl_agents.course.listing import show

__all__ = ["check", "show"]
