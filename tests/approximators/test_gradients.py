"""Gradients against finite differences. These run as Python; tests/deep compares the compiled code with SB3."""

import numpy as np
import pytest
from scipy import special, stats

from rl_agents.approximators.activations import ACTIVATIONS, Activation
from rl_agents.approximators.linear import BinaryLinear, DenseLinear, SharedLinear, Table
from rl_agents.approximators.mlp import MLP, OneHotMLP
from rl_agents.approximators.optimizers import SGD
from rl_agents.approximators.representation import OPTIMIZERS
from rl_agents.approximators.statistics import RewardScale, StandardizedInputs
from rl_agents.experience import Form, Forms, State, States
from rl_agents.rules.policies import Gaussian, MultiSoftmax, Softmax, StateDependentGaussian
from rl_agents.schedules.kinds import Clock, Constant
from rl_envs.compiled import Array, Kernel, Part
from rl_envs.compiled.random import Random, normal_quantile

FUNCTIONS = {
    "Tanh": np.tanh,
    "Sigmoid": special.expit,
    "ReLU": lambda x: np.maximum(x, 0),
    "LeakyReLU": lambda x: np.maximum(x, 0.01 * x),
    "ELU": lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x),
}


def ready(function, optimizer=SGD, **fields):
    function.weights[:] = np.random.default_rng(0).normal(0, 0.5, len(function.weights))
    rate = Constant(0.1)
    rate.clock = Clock()
    function.optimizer = optimizer(weights=function.weights, gradient=function.new_vector(), rate=rate, **fields)
    return function


def differences(objective, weights, step=1e-6):
    slopes = np.zeros(weights.shape)
    for i in np.ndindex(weights.shape):
        middle = weights[i]
        weights[i] = middle + step
        above = objective()
        weights[i] = middle - step
        slopes[i], weights[i] = (above - objective()) / (2 * step), middle
    return slopes


def stored(xs):
    states = States(Forms(Form(xs.dtype, xs.shape[1] if xs.ndim > 1 else None), Form(), Form()), len(xs))
    states.xs.data[:] = xs
    return states


def plain_network(named, activation, x, layer_norm=False):
    """The same network in float64, from its named weights."""
    for layer in range(len(named) // 2):
        if layer and layer_norm:
            x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
        x = (FUNCTIONS[activation](x) if layer else x) @ named[f"{layer}.weight"].T + named[f"{layer}.bias"]
    return x


@pytest.mark.parametrize(
    ("activation", "layer_norm"), [*((name, False) for name in ACTIVATIONS), ("LeakyReLU", True), ("Tanh", True)]
)
@pytest.mark.parametrize(
    ("kind", "sizes"),
    [(MLP, [3, 2]), (MLP, [1, 67, 1]), (MLP, [5, 17, 6, 9, 5]), (OneHotMLP, [4, 7, 3]), (OneHotMLP, [4, 3])],
)
def test_network(activation, layer_norm, kind, sizes):
    network, random = ready(kind(sizes, ACTIVATIONS[activation](), layer_norm=layer_norm)), np.random.default_rng(1)
    xs = random.integers(sizes[0], size=6) if kind is OneHotMLP else random.normal(size=(6, sizes[0])).astype("f")
    rows, slopes = np.array([4, 0, 2, 2, 5]), random.normal(size=(5, sizes[-1]))
    inputs = (np.eye(sizes[0])[xs] if kind is OneHotMLP else xs)[rows]
    named = {name: weights.astype(float) for name, weights in network.named_weights().items()}

    network.forward(stored(xs), rows)
    single = network.values(State(xs[1], None)).copy()  # this must leave the batch alone
    np.testing.assert_allclose(network.outputs[:5], plain_network(named, activation, inputs, layer_norm), atol=1e-5)
    network.slopes[:5] = slopes
    network.backward(stored(xs), rows)
    network.forward(stored(xs), np.array([1]))
    np.testing.assert_allclose(network.outputs[0], single, atol=1e-6)

    network.weights[:] = network.optimizer.gradient.values
    for name, gradient in network.named_weights().items():
        expected = differences(
            lambda: (plain_network(named, activation, inputs, layer_norm) * slopes).sum(), named[name]
        )
        np.testing.assert_allclose(gradient, expected, atol=2e-5, rtol=1e-4, err_msg=name)


def test_a_network_reads_standardised_inputs_and_answers_in_the_unit_of_reward():
    random, inputs, scale = np.random.default_rng(0), StandardizedInputs(3), RewardScale()
    xs, sums = random.normal([0, 500, -3], [0.01, 100, 1], (50, 3)), random.normal(7, 30, 50)
    for x, u in zip(xs, sums, strict=True):
        inputs.add(x), scale.add(u)
    network = ready(MLP([3, 6, 2], ACTIVATIONS["Tanh"](), layer_norm=True, normalizer=inputs, scale=scale))
    named = {name: weights.astype(float) for name, weights in network.named_weights().items()}

    def expected():
        return plain_network(named, "Tanh", stats.zscore(xs)[:1], layer_norm=True)[0]

    np.testing.assert_allclose(network.values(State(xs[0])), sums.std() * expected(), rtol=1e-4)
    network.add_gradient(State(xs[0]), 1, 1.0, network.optimizer.gradient)
    network.weights[:] = network.optimizer.gradient.values
    for name, gradient in network.named_weights().items():
        np.testing.assert_allclose(gradient, differences(lambda: expected()[1], named[name]), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", [MLP, OneHotMLP])
def test_a_network_reuses_its_forward_pass_only_for_the_same_state_and_weights(kind):
    network, careful = (ready(kind([2, 5, 3], ACTIVATIONS["Tanh"]())) for _ in range(2))
    states = [State(x, None) for x in (range(2) if kind is OneHotMLP else np.float32([[1, 2], [1, 3]]))]
    for evaluated, moved in [(0, 0), (None, 0), (0, 1), (None, 1), (1, 0)]:
        if evaluated is not None:
            network.values(states[evaluated])
        careful.values(states[moved])
        for function in network, careful:
            function.nudge(states[moved], 1, 0.7)
        np.testing.assert_array_equal(network.weights, careful.weights)


@pytest.mark.parametrize("optimizer", OPTIMIZERS.values())
@pytest.mark.parametrize("sizes", [[3, 2], [5, 17, 6, 3]])
def test_a_nudge_is_a_step_along_the_gradient(optimizer, sizes):
    random, scale = np.random.default_rng(0), RewardScale()
    scale.add(3.0)
    nudged, stepped = (ready(MLP(sizes, ACTIVATIONS["Tanh"]()), optimizer, scale=scale) for _ in range(2))
    for error in random.normal(size=4):
        state = State(random.normal(size=sizes[0]).astype("f"))
        nudged.nudge(state, 1, error)
        stepped.add_gradient(state, 1, error, stepped.optimizer.gradient)
        stepped.optimizer.step()
        np.testing.assert_allclose(nudged.weights, stepped.weights, atol=1e-6)
        nudged.weights[:] = stepped.weights  # steps this large would amplify a difference in rounding


@pytest.mark.parametrize(
    ("kind", "x"),
    [
        (Table, 2),
        (BinaryLinear, np.array([3, 0])),
        (DenseLinear, np.array([0.5, -1.0, 0.0, 2.0])),
        (SharedLinear, np.arange(12.0) - 5),
    ],
)
def test_linear(kind, x):
    function, state = ready(kind(4, 3)), State(x, None)
    for action in range(3):
        gradient, before = function.new_vector(), function.weights.copy()
        function.add_gradient(state, action, 2.0, gradient)
        expected = differences(lambda action=action: function.values(state)[action], function.weights)
        assert expected.any()
        np.testing.assert_allclose(gradient.dense(), 2 * expected, atol=1e-8)
        function.nudge(state, action, -3.0)
        np.testing.assert_allclose(function.weights, before - 0.1 * 3.0 * expected, atol=1e-8)


def softmax_answers(outputs, counts, action):
    logs = [special.log_softmax(part) for part in np.split(outputs, np.cumsum(counts)[:-1])]
    return sum(log[a] for log, a in zip(logs, action, strict=True)), sum(stats.entropy(np.exp(log)) for log in logs)


def gaussian_answers(outputs, weights):
    normal = stats.norm(outputs, np.exp(weights[-5:]))
    return normal.logpdf(np.linspace(-1, 2, 5)).sum(), normal.entropy().sum()


LEGAL = np.array([True, False, True, True, False])
POLICIES = {
    "softmax": (Softmax, 3, None, lambda outputs, _: softmax_answers(outputs, [5], [3])),
    "masked": (Softmax, 3, LEGAL, lambda outputs, _: softmax_answers(outputs[LEGAL], [3], [2])),
    "multi": (
        lambda actor: MultiSoftmax(actor, np.array([2, 3])),
        np.array([1, 2]),
        None,
        lambda outputs, _: softmax_answers(outputs, [2, 3], [1, 2]),
    ),
    "gaussian": (Gaussian, np.linspace(-1, 2, 5), None, gaussian_answers),
}


@pytest.mark.parametrize("name", POLICIES)
def test_policy(name):
    kind, action, legal, answers = POLICIES[name]
    actor, state = ready(DenseLinear(2, 5, n_spare=5)), State(np.array([1.0, -0.7]), legal)
    policy, gradient = kind(actor), actor.new_vector()

    def expected():
        return np.array(answers(actor.weights[:10].reshape(5, 2) @ state.x, actor.weights))

    policy.prepare_at(state)
    np.testing.assert_allclose([policy.log_probability(action), policy.entropy()], expected())
    policy.differentiate(action, 1.5, 0.3, actor.slopes[0], gradient)
    actor.add_slopes(state, gradient)
    np.testing.assert_allclose(gradient.dense(), differences(lambda: expected() @ [1.5, 0.3], actor.weights), atol=1e-7)


def test_a_gaussian_whose_deviation_depends_on_the_state():
    actor, state, action = ready(DenseLinear(2, 4)), State(np.array([1.0, -0.7])), np.array([3.0, -0.5])
    policy, gradient = StateDependentGaussian(actor, np.array([0, -np.inf]), np.array([10, 1])), actor.new_vector()

    def normal():
        means, spreads = np.split(actor.weights.reshape(4, 2) @ state.x, 2)
        return stats.norm([5, 0] + means * [5, 1], np.logaddexp(0, spreads) * [5, 1])

    policy.add_gradient(state, action, 1.5, gradient, 0.3)
    assert policy.log_probability(action) == pytest.approx(normal().logpdf(action).sum())
    assert policy.mode(actor.values(state), None) == pytest.approx(normal().mean())
    expected = differences(lambda: (1.5 * normal().logpdf(action) + 0.3 * normal().entropy()).sum(), actor.weights)
    np.testing.assert_allclose(gradient.dense(), expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore:overflow")  # the stream's arithmetic wraps round
def test_gaussian_draws():
    actor, random = ready(DenseLinear(1, 2, n_spare=2)), Random().seed(0, "test")
    policy = Gaussian(actor)
    policy.prepare_at(State(np.ones(1), None))
    draws = np.array([policy.draw(random).copy() for _ in range(4000)])
    for j in range(2):
        assert stats.kstest(draws[:, j], stats.norm(actor.weights[j], np.exp(actor.weights[2 + j])).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(draws.T)[0, 1]) < 0.06


def test_normal_quantile():
    tails = 2.0 ** -np.arange(2, 54)
    draws = np.concatenate([np.linspace(0.001, 0.999, 999), tails, 1 - tails])
    errors = np.abs([normal_quantile(u) for u in draws] - stats.norm.ppf(draws))
    assert errors[(draws > 1e-11) & (draws < 1 - 1e-11)].max() < 1e-13
    assert errors.max() < 1e-8
    assert -9 < normal_quantile(0.0) < normal_quantile(2.0**-53)


class Applying(Part):
    activation: Activation
    units: Array

    def run(self) -> None:
        self.activation.apply(self.units)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_compiled_activation(name):
    xs = np.concatenate([np.linspace(-12, 12, 100_001), [np.nan, -1e30, 1e30, 1e-30]]).astype(np.float32)
    part = Applying(activation=ACTIVATIONS[name](), units=xs.copy())
    Kernel(part, "run").call()
    np.testing.assert_allclose(part.units, FUNCTIONS[name](xs.astype(float)), atol=3e-7, rtol=1e-7)


def test_tanh_is_within_its_stated_error():
    units = np.concatenate([np.linspace(-10, 10, 400_001), [-np.inf, -1e30, 1e30, np.inf, np.nan]]).astype(np.float32)
    expected = np.tanh(units.astype(float))
    Kernel(Squash(activation=ACTIVATIONS["Tanh"](), units=units), "run").call()
    np.testing.assert_allclose(units, expected, rtol=0, atol=4e-7)
    assert abs(units[:-1]).max() <= 1


class Squash(Part):
    activation: Activation
    units: Array

    def run(self) -> None:
        self.activation.apply(self.units)
