"""Bringing the contents of an older file up to the present format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rl_agents.approximators.features import FourierBasis, PolynomialBasis, RadialBasis, StateAggregation, TileCoding
from rl_agents.spaces.observations import Observations

RENAMED = {"rule/yardstick/": "rule/error_meter/", "rule/epsilon/": "rule/exploration/epsilon/"}


def values_from_format_1(values: Mapping[str, Any]) -> dict[str, Any]:
    """A file's numbers and arrays under their present paths."""
    upgraded = {}
    for key, value in values.items():
        for old, new in RENAMED.items():
            key = new + key.removeprefix(old) if key.startswith(old) else key
        column = "masks" if np.asarray(value).dtype == bool else "policies"
        upgraded[key.replace("/options/data", f"/{column}/data")] = value
    if (forbidden := upgraded.get("masks/forbidden")) is not None:  # it did not say which rows had been seen
        upgraded |= {"masks/known": np.ones(len(forbidden), bool), "masks/vary": False}
    return upgraded


def with_frequencies(values: dict[str, Any]) -> dict[str, Any]:
    """`DynaQ`'s values. Its counts may be under `rule/outcomes/`, where they are in the order of the table's rows."""
    upgraded = {key.replace("rule/outcomes/", "rule/frequencies/"): value for key, value in values.items()}
    if "rule/outcomes/totals" in values:
        n_states, visited = len(values["rule/visited"]), values["rule/visited"][: values["rule/n_visited"]]
        order = np.append(visited, np.setdiff1d(np.arange(n_states), visited))
        for name in "outcomes", "counts", "rewards", "totals":
            array = values[f"rule/outcomes/{name}"]
            upgraded[f"rule/frequencies/{name}"] = array.reshape(n_states, -1)[order].reshape(array.shape)
    return upgraded


def description_from_format_1(description: dict[str, Any], lineage: list[str]) -> dict[str, Any]:
    """Add the defaults that format 1 left out, as they were then. `lineage` names the agent's class and its bases."""
    settings, network = description["settings"], description["policy"] == "MlpPolicy"
    kwargs = settings["policy_kwargs"] or {}
    finite = 0 < Observations(description["observation_space"]).size <= 2**24
    adam_for_all = not {"A2C", "PPO", "DQN"}.isdisjoint(lineage)
    defaults = {
        "features": "raw" if network or "LinUCB" in lineage else "onehot" if finite else "tiles",
        "tiles": TileCoding(8, 8),
        "aggregation": StateAggregation(10),
        "fourier": FourierBasis(3),
        "polynomial": PolynomialBasis(2),
        "radial": RadialBasis(5, 0.7),
        "net_arch": [64, 64],
        "activation_fn": "ReLU" if "DQN" in lineage else "Tanh",
        "ortho_init": "DQN" not in lineage,
        "normalize_images": True,
        "max_grad_norm": None,
        "pi_optimizer": "Adam" if network or adam_for_all or "REINFORCE" in lineage else "SGD",
        "vf_optimizer": "Adam" if adam_for_all else "direct",
        "qf_optimizer": "Adam" if adam_for_all else "direct",
        "network_optimizer": "Adam",
        "Adam": {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8},
        "RMSprop": {"alpha": 0.99, "eps": 1e-8},
        "optimizer_kwargs": {},
        "baseline_rates": ["1/n", 0.01, 1e-3],
    }
    if "RolloutAgent" in lineage and kwargs.get("optimizer_class", "Adam") == "Adam":
        defaults["optimizer_kwargs"] = {"eps": 1e-5}
    settings = settings | {"bootstrap_truncated": True, "history_interval": 0}
    # These had no effect, and are now refused.
    if settings.get("likelihood") == "bernoulli":
        settings |= {"prior_mean": 0.0, "prior_std": 100.0, "noise_std": 1.0}
    if not {"ScoringAgent", "GradientBandit"}.isdisjoint(lineage):
        settings["gamma"] = 0.0
    if "PolicyAgent" not in lineage and "log_std_init" in kwargs:
        settings["policy_kwargs"] = {key: value for key, value in kwargs.items() if key != "log_std_init"}
    return description | {"settings": settings, "policy_defaults": defaults, "automatic": [], "attributes": {}}
