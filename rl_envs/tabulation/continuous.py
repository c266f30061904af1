"""A continuous draw. It has no value, only a range, which narrows each time that the env compares it with a number."""

import math
from bisect import bisect_right
from functools import cache
from typing import Any, NoReturn

import numpy as np

from rl_envs.tabulation.branching import BRANCHER
from rl_envs.tabulation.counter import Counter
from rl_envs.tabulation.patches import PATCHES
from rl_envs.tabulation.signals import Refusal
from rl_envs.tabulation.unknown import ARITHMETIC, StandIn, Unknown, Unseen

NEGLIGIBLE = 2e-15  # as when the running totals of some probabilities end a rounding error short of 1
NEARLY_ONE = 1 - NEGLIGIBLE
MAX_WAYS = 100_000
REWARD_LEVELS = 32
NUMBERS = (int, float, np.number, np.bool_)
NOT_FINITE = "a continuous draw may be compared, rounded or added to the reward, but here it is used in another way"

Law = tuple[Any, ...]
"""The name of a distribution in `scipy.stats`, and its shape parameters."""
UNIFORM, NORMAL = ("uniform",), ("norm",)


@cache
def distribution(law: Law) -> Any:
    with PATCHES.suspended():
        from scipy import stats

        return getattr(stats, law[0])(*law[1:])


def share_below(law: Law, value: float) -> float:
    return math.erfc(-value / math.sqrt(2)) / 2 if law is NORMAL else float(distribution(law).cdf(value))


def quantile(law: Law, share: float) -> float:
    return share if law is UNIFORM else float(distribution(law).ppf(min(max(share, NEGLIGIBLE), 1 - NEGLIGIBLE)))


@cache
def levels(law: Law, low: float, high: float) -> Any:
    """The means of equally likely slices of a distribution between two of its quantiles."""
    edges = np.linspace(low, high, REWARD_LEVELS + 1)
    if law is UNIFORM:
        return (edges[1:] + edges[:-1]) / 2
    each, edges = distribution(law), distribution(law).ppf(edges)
    if not np.isfinite(each.var()):
        raise Refusal("the noise in the reward has no finite variance")
    slices = zip(edges[:-1], edges[1:], strict=True)
    return np.array([each.expect(lb=a, ub=b, conditional=True, epsabs=1e-13, epsrel=1e-13) for a, b in slices])


class Draw:
    """One draw from `law`, known to lie between the quantiles `low` and `high`."""

    __slots__ = ("law", "low", "high")

    def __init__(self, law: Law, low: float = 0.0, high: float = 1.0) -> None:
        self.law, self.low, self.high = law, low, high

    def is_below(self, value: float) -> bool:
        share, low, high = value if self.law is UNIFORM else share_below(self.law, value), self.low, self.high
        if not low + NEGLIGIBLE < share < high - NEGLIGIBLE:
            return share > low + NEGLIGIBLE
        if BRANCHER.choose(((share - low) / (high - low), (high - share) / (high - low))):
            self.low = share
            return False
        self.high = share
        return True


class Continuous(StandIn):
    """`offset`, plus each draw in `terms` times its factor there.

    Most uniform draws are compared once and dropped. So with no `terms` it is a new one, and until they are asked for
    it holds only its range.
    """

    __array_priority__ = 1  # so that an array leaves its comparisons to this class
    _terms: dict[Draw, float] | None = None
    _range: tuple[float, ...] = ()
    offset = 0.0

    @staticmethod
    def of(terms: dict[Draw, float], offset: float = 0.0) -> "Continuous":
        made = Continuous()
        made._terms, made.offset = terms, offset
        return made

    @property
    def terms(self) -> dict[Draw, float]:
        if self._terms is None:
            self._terms = {Draw(UNIFORM, *self._range): 1.0}
        return self._terms

    def as_reward(self) -> tuple[tuple[float, ...], float]:
        """Equally likely means, and the standard deviation of the Gaussian noise around them."""
        means, variance = np.array([self.offset]), 0.0
        for draw, factor in self.terms.items():
            if draw.law is NORMAL and (draw.low, draw.high) == (0, 1):
                variance += factor**2
            else:
                sums = np.add.outer(means, factor * levels(draw.law, draw.low, draw.high))
                means = np.sort(sums, axis=None).reshape(REWARD_LEVELS, -1).mean(axis=1)
        return tuple(means.tolist()), math.sqrt(variance)

    def _only_term(self) -> tuple[Draw, float]:
        if len(self.terms) > 1:
            raise Refusal("the sum or difference of two continuous draws is compared or rounded")
        return next(iter(self.terms.items()))

    def __lt__(self, other: Any) -> Any:
        if self._terms is None and not self._range and type(other) is float and NEGLIGIBLE < other < NEARLY_ONE:
            is_above = BRANCHER.choose((other, 1.0 - other))
            self._range = (other, 1.0) if is_above else (0.0, other)
            return not is_above
        if type(other) is float and len(self.terms) == 1:
            ((draw, factor),) = self.terms.items()
            return draw.is_below((other - self.offset) / factor) == (factor > 0)
        if type(other) is Continuous:
            return self - other < 0
        if type(other) is np.ndarray:
            limits = np.unique(other)
            above = bisect_right(limits, self)
            return other >= limits[above] if above < len(limits) else np.zeros(other.shape, bool)
        if not _is_number(other):
            return NotImplemented
        self._only_term()
        return self < float(other)

    def __gt__(self, other: Any) -> Any:
        if type(other) is Continuous:
            return self - other > 0
        below = self.__lt__(other)
        return below if below is NotImplemented else below ^ True

    def __le__(self, other: Any) -> Any:
        return self - other <= 0 if type(other) is Continuous else self.__lt__(other)

    def __ge__(self, other: Any) -> Any:
        return self - other >= 0 if type(other) is Continuous else self.__gt__(other)

    def __eq__(self, other: Any) -> Any:
        return type(other) is Continuous and (self.terms, self.offset) == (other.terms, other.offset)

    def __add__(self, other: Any) -> Any:
        if type(other) is Continuous:
            sums = {draw: self.terms.get(draw, 0) + other.terms.get(draw, 0) for draw in self.terms | other.terms}
            return _linear(sums, self.offset + other.offset)
        if not _is_number(other):
            return np.add(np.array(self, object), other) if type(other) is np.ndarray else NotImplemented
        return Continuous.of(self.terms, self.offset + float(other))

    def __mul__(self, other: Any) -> Any:
        if type(other) is np.ndarray:
            return np.multiply(np.array(self, object), other)
        if not _is_number(other):
            return self._other_use() if type(other) is Continuous else NotImplemented
        return _linear({draw: factor * float(other) for draw, factor in self.terms.items()}, self.offset * float(other))

    def __sub__(self, other: Any) -> Any:
        return self + -1 * other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Any:
        return self * -1

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other)

    def __floordiv__(self, other: Any) -> float:
        return float(math.floor(self / other))

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __floor__(self) -> int:
        draw, factor = self._only_term()
        ends = sorted(self.offset + factor * quantile(draw.law, share) for share in (draw.low, draw.high))
        low, high = math.floor(ends[0]), math.floor(ends[1]) + 1
        if high - low > MAX_WAYS:
            raise Refusal(f"a continuous draw is rounded to one of more than {MAX_WAYS:,} values")
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self < middle else (middle, high)
        return low

    def __ceil__(self) -> int:
        return math.floor(self) + 1

    def __int__(self) -> int:
        return (floor := math.floor(self)) + (floor < 0)

    def __round__(self, digits: int | None = None) -> Any:
        return math.floor(self + 0.5) if digits is None else round(round(self * 10**digits) / 10**digits, digits)

    def rint(self) -> float:
        """What `np.round` calls."""
        return float(round(self))

    def through(self, builtin: Any) -> Any:
        return self if builtin is float else float if builtin is type else builtin(self)

    def __float__(self) -> NoReturn:
        self._reroute("float")
        raise Refusal(NOT_FINITE)

    def __repr__(self, *_: Any) -> str:
        return "?" if self._is_only_printed() else self._other_use().need()

    def _other_use(self, *_: Any) -> Unknown:
        return Unknown(frozenset([Unseen(NOT_FINITE)]))

    def item(self, *_: Any) -> "Continuous":
        return self

    __radd__, __rmul__, __trunc__, __format__ = __add__, __mul__, __int__, __repr__
    __pos__ = __deepcopy__ = item
    exp = log = sqrt = sin = cos = tanh = _other_use  # what NumPy's functions call
    __class__ = property(lambda _: float)  # type: ignore[assignment]


def _is_number(value: Any) -> bool:
    return type(value) is Counter or issubclass(type(value), NUMBERS)


def _linear(terms: dict[Draw, float], offset: float) -> Any:
    terms = {draw: factor for draw, factor in terms.items() if factor}
    return Continuous.of(terms, offset) if terms else offset


def continuous(law: Law) -> Continuous:
    """A new draw."""
    return Continuous.of({Draw(law): 1.0})


for _name in [f"__{side}{name}__" for name in ARITHMETIC for side in ("", "r")]:
    if _name not in vars(Continuous):
        setattr(Continuous, _name, Continuous._other_use)
