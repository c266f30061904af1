"""What an approximator is given for an observation, by policy and `policy_kwargs`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rl_agents import checks
from rl_agents.approximators.features import BASES, Basis, StateAggregation
from rl_agents.spaces import readers
from rl_agents.spaces.actions import Actions
from rl_agents.spaces.observations import Observations

Option = Callable[[str, Any], Any]
"""Gives the entry of `policy_kwargs` with that key, or else that default."""


def choose_inputs(
    policy: str, option: Option, observations: Observations, actions: Actions
) -> tuple[readers.Reader, Basis | None]:
    """How observations are read, and the basis that makes features of the result, if there is one."""
    network = policy == "MlpPolicy"
    dtype = np.float32 if network else np.float64
    if observations.grows:
        return readers.GrowingReader(observations), None
    if observations.has_text:
        raise ValueError(
            f"observations must have a fixed size, which those of {observations.space} do not. Only a table with no "
            "bins, over whole numbers, takes text: leave it out with Gymnasium's FilterObservation"
        )
    if policy == "TabularPolicy":
        if (bins := option("bins", None)) is not None:
            features = bins if isinstance(bins, StateAggregation) else StateAggregation(bins)
        elif observations.size:
            return readers.IndexReader(observations), None
        else:
            raise ValueError(
                f"a table needs a finite observation space, not {observations.space}: pass "
                'policy_kwargs=dict(bins=10), or use "LinearPolicy" or "MlpPolicy". If a Box holds only whole numbers, '
                "give it an integer dtype"
            )
    else:
        usual = "raw" if network else "onehot" if 0 < observations.size <= 2**24 else "tiles"
        features = option("features", usual)
    if isinstance(features, str):
        checks.one_of("features", features, ["raw"] if network else ["onehot", "raw", *BASES])
        if features == "onehot" and not observations.size:
            raise ValueError(f"one-hot features need a finite observation space, not {observations.space}")
        if features == "onehot":
            return readers.SingleFeatureReader(observations), None
        if features == "raw" and network:
            return _network_reader(option, observations), None
        if features == "raw":
            return readers.VectorReader(observations, dtype, True), None
        features = option(features, BASES[features]())
    if isinstance(features, Basis):
        if network:
            raise ValueError(f"{type(features).__name__} is for LinearPolicy: a network learns its own features")
        return readers.VectorReader(observations, dtype, False), features
    if isinstance(features, type):
        raise ValueError(f"features must be an instance, such as {features.__name__}(), not the class")
    if callable(features):
        every = actions.to_env(np.arange(actions.n)) if actions.n else np.zeros(0)
        return readers.FunctionReader(
            observations, features, dtype, list(every) if every.ndim > 1 else every.tolist()
        ), None
    return readers.TableReader(observations, np.asarray(features, float), dtype, actions.n), None


def _network_reader(option: Option, observations: Observations) -> readers.Reader:
    scales = checks.flag("normalize_images", option("normalize_images", True))
    if observations.is_index:
        return readers.IndexReader(observations)
    if scales and any(readers.is_image(leaf) for _, leaf in observations.leaves):
        return readers.ImageReader(observations)
    return readers.VectorReader(observations, np.float32, True)
