"""Random generators that ask the brancher how each draw falls."""

import math
import operator
import random
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from threading import get_ident
from types import MethodType
from typing import Any

import numpy as np

from rl_envs.tabulation.branching import BRANCHER
from rl_envs.tabulation.continuous import MAX_WAYS, NORMAL, Continuous, continuous, distribution
from rl_envs.tabulation.patches import PATCHES
from rl_envs.tabulation.signals import Refusal
from rl_envs.tabulation.unknown import PLAIN_NUMBERS, Unknown, Unseen

TAIL = 1e-15
MERGED = frozenset({int, str})


def _too_many(count: int) -> str:
    return f"one draw can fall in {count:,} ways, which is over the limit of {MAX_WAYS:,}"


@lru_cache(maxsize=256)
def _even(count: int) -> list[float]:
    if count > MAX_WAYS:
        raise Refusal(_too_many(count))
    if count < 1:
        raise ValueError("there is nothing to draw from")
    return [1 / count] * count


class WideDraw(Unseen):
    """A whole number with too many values to list. It can still be logged, or be the seed of one generator."""

    is_spent = False


def below(count: Any) -> Any:
    """One of the whole numbers from 0 up to `count`."""
    if count > MAX_WAYS:
        return Unknown(frozenset([WideDraw(_too_many(count))]))
    return BRANCHER.choose(_even(int(count)))


def pick(items: Sequence[Any], weights: Sequence[float] | None = None) -> int:
    """The index of one of `items`. Equal numbers or strings are one way to fall, so four tens are one ten."""
    kinds = tuple(items) if len(items) <= MAX_WAYS and MERGED.issuperset(map(type, items)) else range(len(items))
    indices, chances = _ways(kinds, weights and tuple(weights))
    return indices[BRANCHER.choose(chances)]


@lru_cache(maxsize=4096)
def _ways(kinds: Sequence[Any], weights: tuple[float, ...] | None) -> tuple[list[int], list[float]]:
    _even(len(kinds))
    ways: dict[Any, list[Any]] = {}
    for index, kind in enumerate(kinds):
        if weight := weights[index] if weights else 1:
            ways.setdefault(kind, [index, 0])[1] += weight
    total = sum(share for _, share in ways.values())
    return [index for index, _ in ways.values()], [share / total for _, share in ways.values()]


def sample(items: Sequence[Any], count: int, weights: Sequence[float] | None = None) -> list[int]:
    """The indices of `count` different items, in the order drawn."""
    if count > len(items):
        raise ValueError("the sample is larger than what it is drawn from")
    kinds = len({item if type(item) in MERGED else (index,) for index, item in enumerate(items)})
    if math.perm(kinds, min(count, kinds, 20)) > 10 * MAX_WAYS:
        raise Refusal(f"{count} of {len(items)} items can be drawn in too many orders; draw each when it is needed")
    left, drawn = [1.0] * len(items) if weights is None else list(weights), []
    for _ in range(count):
        drawn.append(pick(items, left))
        left[drawn[-1]] = 0
    return drawn


@cache
def _masses(*law: Any) -> tuple[list[int], list[float]]:
    each = distribution(law)
    low, high = each.ppf(TAIL), each.isf(TAIL)
    if not low <= high:
        raise ValueError(f"{law[0]}{law[1:]} is not a distribution")
    _even(int(high - low) + 1)
    values = np.arange(int(low), int(high) + 1)
    chances = each.pmf(values)
    return values[chances > 0].tolist(), chances[chances > 0].tolist()


def counted(*law: Any) -> int:
    """A draw from a discrete distribution of `scipy.stats`."""
    values, chances = _masses(*law)
    return values[BRANCHER.choose(chances)]


def _binomial(n: int, p: float) -> int:
    return pick((0, 1), (1 - float(p), float(p))) if n == 1 else counted("binom", int(n), float(p))


def _uniform(low: Any, high: Any) -> Any:
    is_standard = {type(low), type(high)} <= PLAIN_NUMBERS and (low, high) == (0, 1)
    return Continuous() if is_standard else Continuous() * (high - low) + low


def _each(draw: Callable[..., Any], size: Any, *parameters: Any, dtype: Any = object) -> Any:
    """One draw, or an array of them if there is a `size` or a parameter is an array."""
    if size is None and not any(type(each) in (list, tuple, np.ndarray) for each in parameters):
        return draw(*parameters)
    shape = np.broadcast_shapes(*map(np.shape, parameters)) if size is None else size
    result = np.empty(shape, dtype)
    columns = [np.broadcast_to(each, result.shape).ravel().tolist() for each in parameters]
    for index in range(result.size):
        result.flat[index] = draw(*(column[index] for column in columns))
    return result


def _law(draw: Callable[..., Any], dtype: Any = object, **defaults: Any) -> Any:
    """A method of NumPy's generators that takes these parameters, and then `size`."""

    def method(_: Any, *arguments: Any, **options: Any) -> Any:
        given = defaults | dict(zip([*defaults, "size"], arguments, strict=False)) | options
        return _each(draw, given.get("size"), *(given[name] for name in defaults), dtype=dtype)

    return method


def _keys(array: Any) -> Any:
    return array.tolist() if isinstance(array, np.ndarray) else array


class NumpyDraws:
    """The methods of NumPy's generators, old and new."""

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        return Continuous() if size is None else _each(Continuous, size)

    def integers(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False) -> Any:
        drawn = NumpyDraws.randint(self, low, high, size, dtype, endpoint)
        return np.dtype(dtype).type(drawn) if type(drawn) is int else drawn

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False) -> Any:
        low, high = (0, low) if high is None else (low, high)
        if size is None and type(low) is type(high) is int:
            return low + below(high - low + endpoint)
        return _each(lambda a, b: int(a) + below(int(b) - int(a) + endpoint), size, low, high, dtype=dtype)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None, *, shuffle: bool = True) -> Any:
        array = np.asarray(a)
        items = _keys(array) if array.ndim else range(operator.index(a))
        if p is not None:
            p = np.asarray(p, float).tolist()
            if len(p) != len(items) or min(p) < 0 or not abs(sum(p) - 1) < 1e-6:
                raise ValueError("p must give a probability for each item, and sum to 1")
        if size is None:
            index: Any = pick(items, p)
        elif replace:
            index = _each(partial(pick, items, p), size, dtype=int)
        else:
            index = np.array(sample(items, int(np.prod(size)), p), int).reshape(size)
        return array[index] if array.ndim else index

    def permutation(self, x: Any) -> Any:
        array = np.asarray(x) if np.ndim(x) else np.arange(x)
        return array[sample(_keys(array), len(array))]

    def shuffle(self, x: Any) -> None:
        order = sample(_keys(x), len(x))
        x[:] = x[order] if isinstance(x, np.ndarray) else [x[index] for index in order]

    def multinomial(self, n: int, pvals: Any) -> Any:
        drawn = [pick(range(len(pvals)), np.asarray(pvals, float).tolist()) for _ in range(n)]
        return np.bincount(np.array(drawn, int), minlength=len(pvals))

    def rand(self, *shape: int) -> Any:
        return NumpyDraws.random(self, shape or None)

    def randn(self, *shape: int) -> Any:
        return _each(partial(continuous, NORMAL), shape or None)

    random_sample = ranf = sample = random
    binomial = _law(_binomial, int, n=None, p=None)
    poisson = _law(lambda mean: counted("poisson", float(mean)) if mean else 0, int, lam=1.0)
    geometric = _law(lambda p: counted("geom", float(p)) if p < 1 else 1, int, p=None)
    negative_binomial = _law(partial(counted, "nbinom"), int, n=None, p=None)
    hypergeometric = _law(lambda a, b, n: counted("hypergeom", a + b, a, n), int, ngood=None, nbad=None, nsample=None)
    uniform = _law(_uniform, low=0.0, high=1.0)
    normal = _law(lambda mean, std: continuous(NORMAL) * std + mean, loc=0.0, scale=1.0)
    standard_normal = _law(partial(continuous, NORMAL))
    exponential = _law(lambda scale: continuous(("expon",)) * scale, scale=1.0)
    laplace = _law(lambda mean, scale: continuous(("laplace",)) * scale + mean, loc=0.0, scale=1.0)
    gamma = _law(lambda shape, scale: continuous(("gamma", float(shape))) * scale, shape=None, scale=1.0)
    beta = _law(lambda a, b: continuous(("beta", float(a), float(b))), a=None, b=None)
    lognormal = _law(lambda mean, std: continuous(("lognorm", float(std))) * math.exp(mean), mean=0.0, sigma=1.0)


class PythonDraws:
    """The methods of `random.Random`."""

    def random(self) -> Any:
        return Continuous()

    def uniform(self, a: float, b: float) -> Any:
        return _uniform(a, b)

    def randint(self, a: int, b: int) -> int:
        return operator.index(a) + below(b - a + 1)

    def randrange(self, start: int, stop: int | None = None, step: int = 1) -> int:
        values = range(start) if stop is None else range(start, stop, step)
        return values.start + values.step * below(len(values))

    def getrandbits(self, k: int) -> int:
        return below(2**k)

    def choice(self, seq: Sequence[Any]) -> Any:
        return seq[pick(seq)]

    def choices(self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1) -> list[Any]:
        weights = weights if cum_weights is None else np.diff(list(cum_weights), prepend=0)
        weights = None if weights is None else list(map(float, weights))
        return [population[pick(population, weights)] for _ in range(k)]

    def sample(self, population: Sequence[Any], k: int) -> list[Any]:
        return [population[index] for index in sample(population, k)]

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> Any:
        return continuous(NORMAL) * sigma + mu

    def expovariate(self, lambd: float = 1.0) -> Any:
        return continuous(("expon",)) / lambd

    def betavariate(self, alpha: float, beta: float) -> Any:
        return continuous(("beta", float(alpha), float(beta)))

    normalvariate, shuffle = gauss, NumpyDraws.shuffle


def seeded(real: Any, seed: Any) -> Any:
    """A real generator with a fixed seed, or None if there is no seed or it is itself a new draw."""
    if type(seed) is Unknown:
        for source in seed.sources:
            if type(source) is not WideDraw or source.is_spent:
                seed.need()
            source.is_spent = True
    if seed is None or type(seed) is Unknown:
        return None
    with PATCHES.suspended():  # NumPy's draws from the operating system before it takes the seed
        return real(seed)


def _refuse_bits(_: Any) -> None:
    raise Refusal("the draws of a `bit_generator` cannot be seen")


def _branching(real: type, draws: type, *arguments: Any) -> type:
    """A subclass of `real` that makes the `draws`, and refuses all others.

    Once the env gives it a fixed seed, nothing is random: the draws are those of a real generator, `seeded`, which is
    then a part of the state.
    """

    def method(name: str) -> Any:
        draw = getattr(draws, name, None)

        def call(self: Any, *arguments: Any, **options: Any) -> Any:
            if self.seeded is not None:
                return getattr(self.seeded, name)(*arguments, **options)
            if draw is None:
                raise Refusal(f"the outcomes of `{name}` cannot be listed")
            return draw(self, *arguments, **options) if arguments or options else draw(self)

        return call

    def seed(self: Any, seed: Any = None, a: Any = None) -> None:
        self.seeded = seeded(real, a if seed is None else seed)

    def __init__(self: Any) -> None:
        real.__init__(self, *arguments)  # type: ignore[misc]
        self.seeded = None

    def __reduce_ex__(self: Any, _: int) -> Any:
        return type(self), (), vars(self)

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        self.seeded = state["seeded"]

    methods = {name: method(name) for name in dir(real) if name[0] != "_" and callable(getattr(real, name))}
    methods |= {"bit_generator": property(_refuse_bits), "_draws": draws}
    methods |= {each.__name__: each for each in (seed, __init__, __reduce_ex__, __setstate__)}
    return type(real.__name__, (real,), methods)


def as_function(generator: Any, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    """A branching generator's method, to stand for a module's function. Other threads get the `original`."""
    method = getattr(generator, name, generator.random)
    draw = MethodType(getattr(generator._draws, name), generator) if hasattr(generator._draws, name) else method

    def function(*arguments: Any, **options: Any) -> Any:
        if get_ident() != PATCHES.thread:
            return original(*arguments, **options)
        if options or generator.seeded is not None:
            return method(*arguments, **options)
        return draw(*arguments) if arguments else draw()

    return function


BRANCHING: dict[type, Any] = {
    np.random.Generator: _branching(np.random.Generator, NumpyDraws, np.random.PCG64(0)),
    np.random.RandomState: _branching(np.random.RandomState, NumpyDraws, np.random.MT19937(0)),
    random.Random: _branching(random.Random, PythonDraws),
}
"""The class that takes the place of each kind of generator."""
BRANCHING[random.SystemRandom] = BRANCHING[random.Random]
