"""The ids that `gym.make` knows. Registering them imports no env."""

# Name: the subpackage that holds the class of that name, and the time limit if an episode could run for ever.
ENVS: dict[str, tuple[str, int | None]] = {
    "GridWorld": ("grids", 500),
    "Cliff": ("grids", 500),
    "Grid4x4": ("grids", 500),
    "Grid5x5": ("grids", 100),
    "Grid4x3": ("grids", 500),
    "WindyGrid": ("grids", 1000),
    "DynaMaze": ("grids", 1000),
    "FourRooms": ("grids", 1000),
    "RandomWalk": ("problems", None),
    "RandomWalk19": ("problems", None),
    "RandomWalk1000": ("problems", None),
    "ShortCorridor": ("problems", 1000),
    "MaximizationBias": ("problems", None),
    "Gambler": ("problems", None),
    "CarRental": ("problems", 100),
    "Blackjack": ("problems", None),
    "RiverSwim": ("problems", 100),
    "Racetrack": ("problems", 1000),
    "AccessControl": ("problems", 1000),
    "Baird": ("problems", 1000),
    "InfiniteVariance": ("problems", None),
    "RandomMDP": ("problems", 100),
    "MDP": ("problems", 100),
    "Bandit": ("bandits", None),
    "BernoulliBandit": ("bandits", None),
    "ContextualBandit": ("bandits", None),
}


def register_envs() -> None:
    """Add every `rl_envs/NAME-v0` to Gymnasium's registry. Calling this again does nothing."""
    import gymnasium as gym

    for name, (package, time_limit) in ENVS.items():
        if f"rl_envs/{name}-v0" not in gym.registry:
            gym.register(
                f"rl_envs/{name}-v0",
                entry_point=f"rl_envs.{package}:{name}",
                vector_entry_point=f"rl_envs.vector:{name}",
                max_episode_steps=time_limit,
            )
