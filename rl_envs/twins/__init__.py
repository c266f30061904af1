"""Stand-ins for an env's own `step`: compiled twins for learning, and tables for planning."""

from rl_envs.twins.admission import EnvTable, require_twin, require_vec_twins, table_of, twin_of
from rl_envs.twins.twin import NoStandIn, Twin

__all__ = ["EnvTable", "NoStandIn", "Twin", "require_twin", "require_vec_twins", "table_of", "twin_of"]
