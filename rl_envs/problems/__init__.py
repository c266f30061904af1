"""The standard finite problems that are not grids."""

from rl_envs.problems.access_control import AccessControl
from rl_envs.problems.blackjack import Blackjack
from rl_envs.problems.car_rental import CarRental
from rl_envs.problems.chains import MaximizationBias, RiverSwim, ShortCorridor
from rl_envs.problems.counterexamples import Baird, InfiniteVariance
from rl_envs.problems.gambler import Gambler
from rl_envs.problems.general import MDP, RandomMDP
from rl_envs.problems.racetrack import Racetrack
from rl_envs.problems.walks import RandomWalk, RandomWalk19, RandomWalk1000

__all__ = [
    "MDP",
    "AccessControl",
    "Baird",
    "Blackjack",
    "CarRental",
    "Gambler",
    "InfiniteVariance",
    "MaximizationBias",
    "Racetrack",
    "RandomMDP",
    "RandomWalk",
    "RandomWalk19",
    "RandomWalk1000",
    "RiverSwim",
    "ShortCorridor",
]
