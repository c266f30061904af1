"""Classic environments for Gymnasium. Importing this package registers them as `rl_envs/NAME-v0`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rl_envs.garbage import no_garbage_collection

with no_garbage_collection(lasting=True):
    from rl_envs.registration import register_envs

if TYPE_CHECKING:
    from rl_envs.base import DynamicsEnv
    from rl_envs.dynamics import Dynamics
    from rl_envs.finite import FiniteEnv
    from rl_envs.grids import GridWorld, Tile
    from rl_envs.mdp import FiniteMDP
    from rl_envs.tabulation import TabulationError, tabulate

__all__ = [
    "Dynamics",
    "DynamicsEnv",
    "FiniteEnv",
    "FiniteMDP",
    "GridWorld",
    "TabulationError",
    "Tile",
    "register_envs",
    "tabulate",
]
_MODULES = {
    "Dynamics": "dynamics",
    "DynamicsEnv": "base",
    "FiniteEnv": "finite",
    "FiniteMDP": "mdp",
    "GridWorld": "grids",
    "TabulationError": "tabulation",
    "Tile": "grids",
    "tabulate": "tabulation",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"rl_envs.{_MODULES[name]}"), name)


register_envs()
