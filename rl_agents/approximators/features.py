"""Features: what an approximator is given in place of the observation.

Each basis first scales every dimension to [0, 1], by `low` and `high` if they are given and otherwise by the
observation space's bounds. Values outside are clipped. A dimension with no bound is squashed by x / (1 + |x|).
"""

import math
from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike

from rl_agents import checks
from rl_agents.experience import Form
from rl_agents.spec import Spec
from rl_envs.compiled import Array, Part, separate

UNBOUNDED = 1e30
MAX_DENSE_FEATURES = 1_000_000
MAX_TILES = 2**22
SCRAMBLE = 1_000_003


class Features(Part, trusted=True):
    """The base class passes on what it is given. `form` describes the result, and `size` counts the features."""

    def __init__(self, form: Form) -> None:
        self.form, self.size = form, form.limit or form.length or 1

    def encode(self, raw: Any) -> Any:
        return raw

    def squared_norm(self) -> float:
        """Roughly ‖x‖², by which default step sizes are divided."""
        return float(self.form.length or 1)


class Basis(Spec, Features, trusted=True):
    """Features of a vector of numbers."""

    origin: Array
    inverse_span: Array  # 0 for an unbounded dimension
    unit: Array
    out: Array

    def __init__(self, low: ArrayLike | None, high: ArrayLike | None) -> None:
        self.low, self.high = low, high

    def fitted(self, low: Array, high: Array) -> "Basis":
        """A copy for observations within these bounds."""
        basis = self.fresh()
        low = _per_dimension("low", low if self.low is None else self.low, len(low))
        high = _per_dimension("high", high if self.high is None else self.high, len(low))
        if not (low <= high).all():
            raise ValueError(f"low must not be above high, but they are {low} and {high}")
        bounded = (low > -UNBOUNDED) & (high < UNBOUNDED)
        basis.origin, basis.unit = np.where(bounded, low, 0.0), np.zeros(len(low))
        basis.inverse_span = np.where(bounded, 1 / np.where(bounded & (high > low), high - low, 1.0), 0.0)
        Features.__init__(basis, basis.prepare(len(low)))
        basis.out = np.zeros(basis.form.length or 1, basis.form.dtype)
        return basis

    def prepare(self, dimensions: int) -> Form:
        raise NotImplementedError

    def scaled(self, raw: Array) -> Array:
        for j in range(len(self.unit)):
            x = raw[j] - self.origin[j]
            x = x * self.inverse_span[j] if self.inverse_span[j] > 0 else 0.5 + 0.5 * x / (1 + abs(x))
            self.unit[j] = (x if x < 1.0 else 1.0) if x > 0.0 else 0.0  # NaN becomes 0, so indices stay valid
        return self.unit


def _per_dimension(name: str, values: ArrayLike, dimensions: int) -> Array:
    if np.ndim(values) > 1 or np.size(values) not in (1, dimensions):
        raise ValueError(f"{name} must be one number, or one for each of the observation's {dimensions} dimensions")
    return np.broadcast_to(np.asarray(values, np.float64), dimensions)


def _counts(name: str, values: ArrayLike, dimensions: int) -> list[int]:
    return [checks.whole(name, count, 1, 10**9) for count in _per_dimension(name, values, dimensions).tolist()]


class StateAggregation(Basis, trusted=True):
    """One active feature: the cell of a grid with `bins` equal parts in each dimension. Sutton & Barto, ex. 9.1."""

    counts: Array

    def __init__(self, bins: ArrayLike = 10, low: ArrayLike | None = None, high: ArrayLike | None = None) -> None:
        Basis.__init__(self, low, high)
        self.bins = bins

    def prepare(self, dimensions: int) -> Form:
        counts = _counts("bins", self.bins, dimensions)
        checks.size("the grid of bins", math.prod(counts), checks.MAX_WEIGHTS)
        self.counts = np.array(counts)
        return Form(np.int64, None, math.prod(counts))

    def encode(self, raw: Array) -> int:
        unit, cell = self.scaled(raw), 0
        for j in range(len(unit)):
            cell = cell * self.counts[j] + min(int(unit[j] * self.counts[j]), self.counts[j] - 1)
        return cell


class TileCoding(Basis, trusted=True):
    """`tilings` grids with `tiles` across each dimension, each shifted by a different fraction of a tile.

    Tiling k is shifted by k × (1, 3, 5, ...) / `tilings` tiles. Past about four million tiles, they are hashed.
    Sutton & Barto, section 9.5.4. `wrap` says, for all dimensions or for each, whether `high` meets `low`, as an
    angle's does: the last tile then joins the first, and values outside the bounds come round again.
    """

    counts: Array
    shifts: Array
    per_tiling: int
    hashed: bool
    wraps: Array
    any_wraps: Final[bool]

    def __init__(
        self,
        tilings: int = 8,
        tiles: ArrayLike = 8,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        wrap: ArrayLike = False,
    ) -> None:
        Basis.__init__(self, low, high)
        self.tilings, self.tiles = checks.whole("tilings", tilings, 1, 1024), tiles
        self.wrap, self.any_wraps = wrap, any([checks.flag("wrap", each) for each in np.ravel(wrap).tolist()])

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in super().arguments().items() if name != "wrap" or self.any_wraps}

    def prepare(self, dimensions: int) -> Form:
        counts = _counts("tiles", self.tiles, dimensions)
        self.counts, self.wraps = np.array(counts), _per_dimension("wrap", self.wrap, dimensions) > 0
        if (self.wraps & (self.inverse_span == 0)).any():
            raise ValueError("a dimension that wraps around needs bounds: give TileCoding its low and high")
        self.shifts = np.outer(np.arange(self.tilings), 2 * np.arange(dimensions) + 1) % self.tilings / self.tilings
        needed, room = math.prod(count + 1 for count in counts), MAX_TILES // self.tilings - 1
        self.per_tiling, self.hashed = min(needed, room), needed > room
        return Form(np.int32, self.tilings, self.tilings * self.per_tiling)

    @separate
    def encode(self, raw: Array) -> Array:
        unit = self.scaled(raw)
        for j in range(len(unit) if self.any_wraps else 0):
            turns = (raw[j] - self.origin[j]) * self.inverse_span[j]
            if self.wraps[j] and math.isfinite(turns):
                unit[j] = turns % 1.0
        for tiling in range(len(self.out)):
            tile = 0
            for j in range(len(unit)):
                along = int(unit[j] * self.counts[j] + self.shifts[tiling, j])
                if self.any_wraps and self.wraps[j] and along == self.counts[j]:
                    along = 0
                tile = (
                    (tile * SCRAMBLE + along) % self.per_tiling if self.hashed else tile * (self.counts[j] + 1) + along
                )
            self.out[tiling] = tiling * self.per_tiling + tile
        return self.out


class ProductBasis(Basis, trusted=True):
    """A feature for each way of choosing one of `count` factors in every dimension, the last varying fastest.

    The feature is the real part of their product, so no feature needs a cosine or an exponential of its own.
    """

    count: int
    imaginary: Array

    def factor(self, x: float, c: int) -> tuple[float, float]:
        """The real and imaginary parts of a dimension's factor number `c`."""
        raise NotImplementedError

    def prepare(self, dimensions: int) -> Form:
        size = self.count**dimensions
        checks.size(f"{self!r} over {dimensions} dimensions", size, MAX_DENSE_FEATURES)
        self.imaginary = np.zeros(size)
        return Form(np.float64, size)

    @separate
    def encode(self, raw: Array) -> Array:
        unit, real, imaginary, n = self.scaled(raw), self.out, self.imaginary, 1
        real[0], imaginary[0] = 1.0, 0.0
        for j in range(len(unit) - 1, -1, -1):
            for c in range(self.count - 1, -1, -1):  # the first n products are needed until the end
                a, b = self.factor(unit[j], c)
                for k in range(n):
                    real[c * n + k], imaginary[c * n + k] = (
                        a * real[k] - b * imaginary[k],
                        a * imaginary[k] + b * real[k],
                    )
            n *= self.count
        return real


class FourierBasis(ProductBasis, trusted=True):
    """cos(π c · s) for every vector c of whole numbers from 0 to `order`. Sutton & Barto, eq. 9.18."""

    def __init__(self, order: int = 3, low: ArrayLike | None = None, high: ArrayLike | None = None) -> None:
        Basis.__init__(self, low, high)
        self.order = checks.whole("order", order, 0, MAX_DENSE_FEATURES)
        self.count = self.order + 1

    def factor(self, x: float, c: int) -> tuple[float, float]:
        return math.cos(math.pi * c * x), math.sin(math.pi * c * x)


class PolynomialBasis(ProductBasis, trusted=True):
    """Every product of powers of the dimensions, each from 0 to `order`. Sutton & Barto, eq. 9.17."""

    def __init__(self, order: int = 2, low: ArrayLike | None = None, high: ArrayLike | None = None) -> None:
        Basis.__init__(self, low, high)
        self.order = checks.whole("order", order, 0, 100)
        self.count = self.order + 1

    def factor(self, x: float, c: int) -> tuple[float, float]:
        return x**c, 0.0


class RadialBasis(ProductBasis, trusted=True):
    """Gaussian bumps on a grid of `centers` in each dimension, with σ = `width` × their spacing. Section 9.5.5."""

    width: float

    def __init__(
        self, centers: int = 5, width: float = 0.7, low: ArrayLike | None = None, high: ArrayLike | None = None
    ) -> None:
        self.count = self.centers = checks.whole("centers", centers, 2, MAX_DENSE_FEATURES)
        Basis.__init__(self, low, high)
        self.width = checks.number("width", width, 1e-6)

    def factor(self, x: float, c: int) -> tuple[float, float]:
        distance = (x * (self.count - 1) - c) / self.width
        return math.exp(-0.5 * distance * distance), 0.0

    def squared_norm(self) -> float:
        along = np.exp(-(((np.arange(self.centers) - self.centers // 2) / self.width) ** 2)).sum()
        return float(along ** len(self.unit))


BASES = {
    "tiles": TileCoding,
    "aggregation": StateAggregation,
    "fourier": FourierBasis,
    "polynomial": PolynomialBasis,
    "radial": RadialBasis,
}
