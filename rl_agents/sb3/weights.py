"""The parameters of SB3's networks, under their names and in their shapes, as ours and back."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_agents.approximators.mlp import MLP
from rl_agents.spaces.readers import is_image
from rl_envs.compiled import Array

LAYERS = {  # for each of our functions, SB3's hidden layers and its last one, if that is apart
    "actor": ("mlp_extractor.policy_net", "action_net"),
    "critic": ("mlp_extractor.value_net", "value_net"),
    "q": ("q_net.q_net", None),
    "target": ("q_net_target.q_net", None),
}
PREFIXES = ("log_std", *(name.split(".")[0] for names in LAYERS.values() for name in names if name))
MOMENTS = {"exp_avg": "means", "exp_avg_sq": "squares", "square_avg": "squares"}


def is_transposed(space: Any) -> bool:
    """Whether SB3 would move this image's channels to the front."""
    return is_image(space) and np.argmin(space.shape) != 0


class Parameter(NamedTuple):
    """One of SB3's tensors."""

    function: str
    label: str
    view: Array
    """Our weights for it."""
    inputs: Array | None = None
    """For each of our inputs, which of SB3's it is, where they differ."""
    binary: bool = False
    """Whether SB3 has one logit for a bit of the action, where we have a preference for 0 and one for 1."""

    def to_sb3(self) -> Array:
        array = self.view[1::2] - self.view[::2] if self.binary else self.view.copy()
        return array if self.inputs is None else array[:, self.inputs.argsort()]

    def from_sb3(self, name: str, tensor: Any, shares: tuple[float, float] = (-0.5, 0.5)) -> Array:
        """`shares` are how much of a logit's entry goes to each of its two preferences."""
        array = np.asarray(tensor.detach().cpu() if hasattr(tensor, "detach") else tensor)
        if array.shape != (shape := (len(self.view) // (1 + self.binary), *self.view.shape[1:])):
            raise ValueError(
                f"{name} must have shape {shape}, not {array.shape}: are net_arch and the spaces the same?"
            )
        array = array if self.inputs is None else array[:, self.inputs]
        return np.stack([share * array for share in shares], 1).reshape(self.view.shape) if self.binary else array


class SB3Weights:
    """`parameters` are in the order in which SB3 gives them to its optimiser."""

    def __init__(self, learner: Any) -> None:
        self.functions, self.states = learner.functions, learner.states
        if not all(name in LAYERS and isinstance(function, MLP) for name, function in self.functions.items()):
            raise ValueError("SB3's parameters are those of an MlpPolicy, and fit only such an A2C, PPO or DQN")
        if learner.interactions[0].statistics.fields or any(f.layer_norm for f in self.functions.values()):
            raise ValueError("SB3's parameters do not fit a network that normalises: pass adaptive=False")
        named = [pair for name in LAYERS if name in self.functions for pair in self._parameters(name)]
        self.parameters = dict(sorted(named, key=lambda pair: (pair[0] != "log_std", "extractor" not in pair[0])))

    def _parameters(self, name: str) -> Iterator[tuple[str, Parameter]]:
        function, (hidden, last), actions = self.functions[name], LAYERS[name], self.states.actions
        for label, view in function.named_weights().items():
            layer, kind = label.split(".")
            is_last = int(layer) == len(function.sizes) - 2
            inputs = self._inputs() if label == "0.weight" else None
            binary = is_last and name == "actor" and isinstance(actions.space, spaces.MultiBinary)
            module = last if is_last and last else f"{hidden}.{2 * int(layer)}"  # activations take the odd places
            yield f"{module}.{kind}", Parameter(name, label, view, inputs, binary)
        if name == "actor" and actions.continuous:
            yield "log_std", Parameter(name, "log_std", function.weights[-actions.n_outputs :])

    def _inputs(self) -> Array | None:
        if not is_transposed(space := self.states.observations.space):
            return None
        return np.arange(spaces.flatdim(space)).reshape(np.roll(space.shape, 1)).transpose(1, 2, 0).ravel()

    def state_dict(self) -> dict[str, Array]:
        """Copies of our weights, as SB3's policy takes them."""
        return {name: parameter.to_sb3() for name, parameter in self.parameters.items()}

    def weights_from(self, state_dict: Mapping[str, Any]) -> dict[str, Array]:
        """The `state_dict` of SB3's policy, under our names."""
        if unknown := state_dict.keys() - self.parameters.keys():
            raise ValueError(f"this agent has nothing for SB3's {min(unknown)}: are the policy and net_arch the same?")
        given = {name: self.parameters[name] for name in state_dict}
        return {f"{p.function}.{p.label}": p.from_sb3(name, state_dict[name]) for name, p in given.items()}

    def optimizer_from(self, state: Mapping[int, Any], own: Mapping[str, Any]) -> dict[str, Any]:
        """The state of SB3's optimiser, by parameter, in the form of our `own`."""
        values = {key: value * 0 for key, value in own.items()}
        for k, (name, parameter) in enumerate(self.parameters.items()):
            prefix, view = f"{parameter.function}.optimizer.", parameter.view
            offset = view.ctypes.data - self.functions[parameter.function].weights.ctypes.data
            for moment, tensor in state.get(k, {}).items():
                if moment == "step":
                    values[f"{prefix}steps"] = int(tensor)
                elif (flat := values.get(f"{prefix}{MOMENTS.get(moment)}")) is None:
                    raise ValueError(f"this agent's optimiser has no {moment}: give it SB3's optimizer_class")
                else:
                    sign = -1 if moment == "exp_avg" else 1  # SB3 descends a loss, and we ascend an objective
                    entries = np.ndarray(view.shape, flat.dtype, flat, offset, view.strides)
                    entries[:] = sign * parameter.from_sb3(name, tensor, (sign, 1))
        return values


def in_our_terms(learner: Any, given: Mapping[str, Any], own_optimizer: Mapping[str, Any]) -> dict[str, Any]:
    """`given` has the groups of `get_parameters`. Those that are in SB3's form are translated."""
    groups = dict(given)
    if any(str(name).split(".")[0].endswith((*PREFIXES, "features_extractor")) for name in groups.get("policy", ())):
        groups["policy"] = SB3Weights(learner).weights_from(groups["policy"])
    if "param_groups" in groups.get("policy.optimizer", ()):
        state = groups["policy.optimizer"]["state"]
        groups["policy.optimizer"] = SB3Weights(learner).optimizer_from(state, own_optimizer)
    return groups
