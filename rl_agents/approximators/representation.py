"""From a policy's name and `policy_kwargs` to its reader, features and approximators."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from rl_agents import checks
from rl_agents.approximators import statistics
from rl_agents.approximators.activations import ACTIVATIONS
from rl_agents.approximators.base import Approximator
from rl_agents.approximators.features import Features
from rl_agents.approximators.inputs import choose_inputs
from rl_agents.approximators.linear import BinaryLinear, DenseLinear, SharedLinear, Table
from rl_agents.approximators.mlp import MLP, OneHotMLP
from rl_agents.approximators.optimizers import SGD, Adam, Bounded, RMSprop
from rl_agents.experience import Rows
from rl_agents.schedules import Schedule
from rl_agents.spaces.actions import Actions
from rl_agents.spaces.observations import Observations

SHARED_KEYS = ("initial_value", "log_std_init", "optimizer_class", "optimizer_kwargs", "max_grad_norm", "scale_rewards")
NETWORK_SWITCHES = ("normalize_observations", "layer_norm", "sparse_init", "state_dependent_std")
KEYS = {
    "TabularPolicy": ("bins", "center_rewards", *SHARED_KEYS),
    "LinearPolicy": ("features", "center_rewards", *SHARED_KEYS),
    "MlpPolicy": (
        "net_arch",
        "activation_fn",
        "ortho_init",
        "normalize_images",
        "features",
        *NETWORK_SWITCHES,
        *SHARED_KEYS,
    ),
}
NO_CHANGE = {  # SB3's keys that are not supported, with the values that ask for nothing
    "squash_output": (False,),
    "share_features_extractor": (False, True),  # flattening has no weights to share
}
OPTIMIZERS = {"SGD": SGD, "RMSprop": RMSprop, "Adam": Adam, "Bounded": Bounded}
OPTIMIZER_NUMBERS = ("eps", "alpha", "beta", "beta1", "beta2")
MAX_LAYERS, MAX_UNITS = 64, 65_536


def policy_name(policy: Any) -> str:
    """The name of a policy that is given as a name, or as one of SB3's own classes."""
    name = str(policy) if isinstance(policy, str) else getattr(policy, "__name__", repr(policy))
    if isinstance(policy, type) and not policy.__module__.startswith("stable_baselines3."):
        raise ValueError(
            f"the policy class {name} is not supported, as nothing here is a torch module: use policy_kwargs"
        )
    if "Cnn" in name:
        raise ValueError("CnnPolicy is not supported: use Stable-Baselines3 itself for images")
    if name in ("MultiInputPolicy", "ActorCriticPolicy", "MultiInputActorCriticPolicy", "DQNPolicy"):
        return "MlpPolicy"
    return str(checks.one_of("policy", name, KEYS))


def plain_kwargs(policy: str, given: dict[str, Any] | None) -> dict[str, Any]:
    """A checked copy of `policy_kwargs`, with torch's classes replaced by their names."""
    kwargs = {key: value for key, value in dict(given or {}).items() if value is not None}
    kwargs = {key: value for key, value in kwargs.items() if key not in NO_CHANGE or value not in NO_CHANGE[key]}
    for key in kwargs.keys() - KEYS[policy]:
        raise ValueError(f"{policy} does not support policy_kwargs[{key!r}]; it takes {', '.join(KEYS[policy])}")
    for key, known in ("activation_fn", ACTIVATIONS), ("optimizer_class", OPTIMIZERS):
        if key in kwargs:
            name = getattr(kwargs[key], "__name__", kwargs[key])
            kwargs[key] = checks.one_of(key, {k.lower(): k for k in known}.get(str(name).lower(), name), known)
    return kwargs


class Representation:
    """How one agent sees observations, and the approximators that go with that.

    `defaults` stand in for missing `policy_kwargs`. Every other default that is used is added to them, so that a
    saved agent is built the same way whatever a later version's defaults are.
    """

    def __init__(
        self,
        policy: str,
        kwargs: dict[str, Any],
        defaults: dict[str, Any],
        observations: Observations,
        actions: Actions,
    ) -> None:
        self.policy, self.given, self.defaults = policy, kwargs, dict(defaults)
        self._read: set[str] = set()
        self.reader, basis = choose_inputs(policy, self.option, observations, actions)
        self.features = (
            Features(self.reader.form) if basis is None else basis.fitted(observations.low, observations.high)
        )
        self.is_network = policy == "MlpPolicy"
        self.is_table = not self.is_network and self.features.form.length is None
        self.is_binary = not self.is_network and self.features.form.limit > 0
        if self.is_network and self.reader.n_per_action:
            raise ValueError("MlpPolicy takes features of the state alone")
        self._centered: list[Rows] = []

    def option(self, key: str, default: Any) -> Any:
        """The entry of `policy_kwargs`, or else the default in force."""
        self._read.add(key)
        return self.given[key] if key in self.given else self.defaults.setdefault(key, default)

    def switch(self, key: str) -> bool:
        """An option that is off, and cannot be given, unless the agent has a default for it."""
        return key in self.defaults and checks.flag(key, self.option(key, False))

    @cached_property
    def scale(self) -> statistics.Scale:
        """The unit of reward, which all of the agent's parts share."""
        return statistics.RewardScale() if self.switch("scale_rewards") else statistics.Scale()

    @cached_property
    def _inputs(self) -> statistics.Inputs:
        standardizes = self.features.form.length is not None and self.switch("normalize_observations")
        return statistics.StandardizedInputs(self.features.size) if standardizes else statistics.Inputs()

    def new_statistics(self) -> statistics.Statistics:
        """What keeps up the running statistics that the parts built so far use."""
        inputs, scale = vars(self).get("_inputs", statistics.Inputs()), vars(self).get("scale", statistics.Scale())
        centering = statistics.Centering()
        if self._centered:
            centering = statistics.RewardCentering(tables=self._centered, rewards=statistics.RunningMean())
        if not (inputs.fields or scale.fields or centering.fields):
            return statistics.Statistics()
        return statistics.RunningStatistics(inputs=inputs, scale=scale, centering=centering)

    def unused(self) -> list[str]:
        """The entries of `policy_kwargs` that nothing built so far has read."""
        return sorted(self.given.keys() - self._read)

    def approximator(
        self, role: str, n_outputs: int, rate: Schedule, generator: Any, optimizer: str, n_spare: int = 0
    ) -> Approximator:
        """A new function. `role` is "qf" for action values, "vf" for state values or "pi" for a policy.

        `generator` starts a network's weights, unless it is None.
        """
        size, optimizer = self.features.size, self.option(f"{role}_optimizer", optimizer)
        function: Approximator
        if self.is_network:
            if n_spare and self.switch("state_dependent_std"):
                n_outputs, n_spare = n_outputs + n_spare, 0
            function = self._network(role, n_outputs, n_spare, generator)
        elif self.is_binary:
            function = (Table if self.is_table else BinaryLinear)(size, n_outputs, n_spare)
        elif self.reader.n_per_action and role != "vf":
            function = SharedLinear(self.reader.n_per_action, n_outputs, n_spare)
        else:
            function = DenseLinear(size, n_outputs, n_spare)
        if rate.counts_visits and not (self.is_table and optimizer == "direct"):
            raise ValueError('a learning rate by visit count, such as "1/n", needs a table of values')
        if role != "pi" and (initial_value := self.option("initial_value", None)) is not None:
            self._start_at(function, initial_value)
        if role != "pi" and self.is_table and self.switch("center_rewards"):
            self._centered.append(Rows(data=function.weights[None]))
        if role == "pi":  # as in SB3, a script for several envs may give this for discrete actions too
            log_std = checks.number("log_std_init", self.option("log_std_init", 0.0), -20, 20)
            function.weights[len(function.weights) - n_spare :] = log_std
        function.optimizer = self._optimizer(function, rate, optimizer)
        return function

    def _network(self, role: str, n_outputs: int, n_spare: int, generator: Any) -> MLP:
        hidden = self.option("net_arch", [64, 64])
        if isinstance(hidden, list) and len(hidden) == 1 and isinstance(hidden[0], dict):
            hidden = hidden[0]
        if isinstance(hidden, dict):
            if hidden.keys() != {"qf"} if role == "qf" else hidden.keys() - {"pi", "vf"}:
                keys = "the key qf" if role == "qf" else "the keys pi and vf"
                raise ValueError(f"net_arch must be a list, or a dict with {keys}, not {hidden}")
            hidden = hidden.get(role, [])
        if not isinstance(hidden, list | tuple) or len(hidden) > MAX_LAYERS:
            raise ValueError(f"net_arch must list the sizes of at most {MAX_LAYERS} hidden layers, not {hidden}")
        sizes = [self.features.size, *(checks.whole("a layer in net_arch", n, 1, MAX_UNITS) for n in hidden), n_outputs]
        activation = ACTIVATIONS[self.option("activation_fn", "Tanh")]()
        kind: type[MLP] = OneHotMLP if self.features.form.length is None else MLP
        scale = None if role == "pi" else self.scale
        network = kind(sizes, activation, n_spare, self.switch("layer_norm"), self._inputs, scale)
        sparse = self.switch("sparse_init")
        orthogonal = checks.flag("ortho_init", self.option("ortho_init", True))
        if generator is not None:
            network.initialize(generator, (0.01 if role == "pi" else 1.0) if orthogonal else None)
            if sparse:
                network.thin_out(generator)
        return network

    def _start_at(self, function: Approximator, value: Any) -> None:
        weights = list(function.named_weights().values())[-1]  # a network's last bias
        if isinstance(function, MLP) and isinstance(function.scale, statistics.RewardScale):
            weights = function.offsets
        value = np.asarray(value, float)
        if not (self.is_binary or self.is_network):
            if value.any():
                raise ValueError("initial_value needs a table, binary features or a network; use set_parameters")
            return
        if value.shape == weights.shape[:1] and weights.shape[1:] == (1,):
            value = value[:, None]
        if value.shape not in ((), weights.shape, weights.shape[-1:]) or not np.isfinite(value).all():
            raise ValueError(f"initial_value must be a finite number, or an array of shape {weights.shape}")
        weights += value / (self.features.form.length or 1 if self.is_binary else 1)

    def _optimizer(self, function: Approximator, rate: Schedule, default: str) -> SGD:
        """With the default "direct", a linear function steps by the textbook's rule and a network by Adam."""
        fields: dict[str, Any] = {"weights": function.weights, "rate": rate, "gradient": function.new_vector()}
        if default == "direct" and not self.is_network:
            return SGD(**fields)
        fields["scale"] = self.scale
        name = self.option("optimizer_class", None) or (
            self.option("network_optimizer", "Adam") if default == "direct" else default
        )
        usual = {key: value for key, value in OPTIMIZERS[name].defaults.items() if key in OPTIMIZER_NUMBERS}
        given = self.option(name, usual) | dict(self.option("optimizer_kwargs", {}))
        if "betas" in given:
            if np.shape(given["betas"]) != (2,):
                raise ValueError(f"optimizer_kwargs['betas'] must be two numbers, not {given['betas']!r}")
            given["beta1"], given["beta2"] = given.pop("betas")
        for key, value in given.items():
            if key in OPTIMIZER_NUMBERS and key in OPTIMIZERS[name].fields:
                fields[key] = checks.number(
                    f"optimizer_kwargs[{key!r}]", value, 0, math.inf if key == "eps" else 1 - 1e-12
                )
            elif value:
                raise ValueError(f"optimizer_kwargs[{key!r}] is not supported for {name}")
        if (max_norm := self.option("max_grad_norm", None)) is not None:
            fields["max_norm"] = checks.number("max_grad_norm", max_norm, 0)
        return OPTIMIZERS[name](**fields)
