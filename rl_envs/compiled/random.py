"""Random streams for compiled code."""

import functools
import hashlib
import math
from typing import Protocol

import numpy as np

from rl_envs.compiled.functions import compiled, separate
from rl_envs.compiled.part import Array, Part, Scratch
from rl_envs.compiled.primitives import multiply_high, pick, ziggurat

U64 = np.uint64
WY_STEP, WY_MIX = U64(0xA0761D6478BD642F), U64(0xE7037ED1A0B428DB)
PCG_HIGH, PCG_LOW = U64(0x2360ED051FC65DA4), U64(0x4385DF649FCCF645)
LOW_HALF = U64(2**32 - 1)
LONGEST_JUMP = 256
INNER, WIDTH, HEIGHT = range(3)  # the tables of NumPy's ziggurat
TAIL_START, TAIL_SCALE = 3.6541528853610087963519472518, 0.27366123732975827203338247596

Wide = tuple[np.uint64, np.uint64]
"""The high and low halves of a number of 128 bits."""


class Uniform(Protocol):
    """A NumPy `Generator` or one of the streams here."""

    def random(self) -> float: ...


@compiled
def _unit_interval(bits: np.uint64) -> float:
    return float(np.int64(bits >> U64(11)) * 2.0**-53)


def first_state(seed: int, purpose: str) -> int:
    """Where a `Random` starts."""
    return int.from_bytes(hashlib.blake2b(f"{seed} {purpose}".encode(), digest_size=8).digest())


class Random(Part, trusted=True):
    """An agent's own stream: Wang Yi's wyrand, which takes one multiplication a number."""

    state: np.uint64 = U64(0)

    def seed(self, seed: int, purpose: str) -> "Random":
        """Start the stream for `seed` and `purpose`. Different purposes give unrelated streams."""
        self.state = U64(first_state(seed, purpose))
        return self

    def bits(self) -> np.uint64:
        self.state += WY_STEP
        mixed = self.state ^ WY_MIX
        return multiply_high(self.state, mixed) ^ (self.state * mixed)

    def random(self) -> float:
        """Uniform on [0, 1)."""
        return _unit_interval(self.bits())

    def happens(self, chance: float) -> bool:
        """True with that chance. It is known sooner than `random() < chance`, so a wrong guess of it costs less."""
        return int(np.int64(self.bits() >> U64(11))) < int(chance * 2.0**53)

    def below(self, n: int) -> int:
        """Uniform on 0, 1, ..., n - 1."""
        return int(np.int64(multiply_high(self.bits(), U64(n))))

    def below_if_several(self, n: int) -> int:
        """`below(n) if n > 1 else 0`, with no branch."""
        before, choice = self.state, self.below(n)
        self.state = U64(pick(n > 1, self.state, before))  # type: ignore[arg-type]
        return choice


@compiled
def _wide_product(high: np.uint64, low: np.uint64, by_high: np.uint64, by_low: np.uint64) -> Wide:
    return multiply_high(low, by_low) + (low * by_high + high * by_low), low * by_low


@functools.cache
def pcg_jumps() -> Array:
    """Row n has the halves of a and of b, where n draws take the state to a × state + b × increment."""
    factors, multiplier = [(1, 0)], int(PCG_HIGH) << 64 | int(PCG_LOW)
    for _ in range(LONGEST_JUMP):
        factors.append((factors[-1][0] * multiplier % 2**128, (factors[-1][1] * multiplier + 1) % 2**128))
    jumps = np.array([[*divmod(first, 2**64), *divmod(second, 2**64)] for first, second in factors], U64)
    jumps.flags.writeable = False
    return jumps


class PCG64(Part, trusted=True):
    """A copy of an env's `np_random` that draws the very numbers that it would, one at a time."""

    high: np.uint64 = U64(0)
    low: np.uint64 = U64(0)
    increment_high: np.uint64 = U64(0)
    increment_low: np.uint64 = U64(0)
    spare: np.uint64 = U64(0)  # the unused half of a draw, plus 2**32 until it is used

    def copy_from(self, generator: np.random.Generator) -> None:
        state, cells = generator.bit_generator.state, self._Q  # the fields above, without making NumPy scalars
        cells[1], cells[2] = divmod(state["state"]["state"], 2**64)
        cells[3], cells[4] = divmod(state["state"]["inc"], 2**64)
        cells[5] = state["has_uint32"] << 32 | state["uinteger"]

    def copy_to(self, generator: np.random.Generator) -> None:
        _, high, low, increment_high, increment_low, spare = self._Q
        generator.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": high << 64 | low, "inc": increment_high << 64 | increment_low},
            "has_uint32": spare >> 32,
            "uinteger": spare % 2**32,
        }

    def multiply_and_add(self, by_high: np.uint64, by_low: np.uint64, plus: Wide) -> None:
        high, low = _wide_product(self.high, self.low, by_high, by_low)
        self.low = low + plus[1]
        self.high = high + plus[0] + U64(self.low < plus[1])

    def skip(self, count: int, jumps: Array) -> None:
        """Go on as if that many numbers had been drawn. `jumps` is `pcg_jumps()`."""
        while count > 0:
            jump = jumps[min(count, LONGEST_JUMP)]
            plus = _wide_product(self.increment_high, self.increment_low, jump[2], jump[3])
            self.multiply_and_add(jump[0], jump[1], plus)
            count -= LONGEST_JUMP

    def bits(self) -> np.uint64:
        self.multiply_and_add(PCG_HIGH, PCG_LOW, (self.increment_high, self.increment_low))
        folded, turn = self.high ^ self.low, self.high >> U64(58)
        return (folded >> turn) | (folded << ((U64(64) - turn) & U64(63)))

    def half_bits(self) -> np.uint64:
        if self.spare > LOW_HALF:
            self.spare &= LOW_HALF
            return self.spare
        bits = self.bits()
        self.spare = bits >> U64(32) | U64(2**32)
        return bits & LOW_HALF

    def random(self) -> float:
        return _unit_interval(self.bits())

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        if high < low:
            raise ValueError("random.uniform(low, high) needs low <= high")
        return low + (high - low) * self.random()

    def integers(self, low: int, high: int | None = None) -> int:
        if high is None:
            return self.below(int(low))
        return int(low) + self.below(int(high) - int(low))

    def below(self, count: int) -> int:
        """Lemire's method (2019), which takes half a draw where that is enough."""
        if count <= 1:
            if count < 1:
                raise ValueError("random.integers(low, high) needs low < high")
            return 0
        n = U64(count)
        while count > 2**32:
            bits = self.bits()
            if bits * n >= (U64(0) - n) % n:
                return int(np.int64(multiply_high(bits, n)))
        while True:
            scaled = self.half_bits() * n
            if scaled & LOW_HALF >= n or scaled & LOW_HALF >= U64(2**32) % n:
                return int(np.int64(scaled >> U64(32)))

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        if scale < 0:
            raise ValueError("random.normal(loc, scale) needs scale >= 0")
        return loc + scale * self.standard_normal()

    def standard_normal(self) -> float:
        """Marsaglia and Tsang's ziggurat (2000)."""
        while True:
            bits = self.bits()
            layer, size = np.int64(bits & U64(255)), np.int64(bits >> U64(9) & U64(2**52 - 1))
            x = size * ziggurat(WIDTH, layer) * (1 - np.int64(bits >> U64(7) & U64(2)))
            if size < ziggurat(INNER, layer):
                return x
            if layer == 0:
                return self.normal_tail() * (1 - (size >> 7 & 2))
            bottom, top = ziggurat(HEIGHT, layer), ziggurat(HEIGHT, layer - 1)
            if (top - bottom) * self.random() + bottom < math.exp(-0.5 * x * x):
                return x

    @separate
    def normal_tail(self) -> float:
        while True:
            x = -TAIL_SCALE * math.log1p(-self.random())
            if -2 * math.log1p(-self.random()) > x * x:
                return TAIL_START + x


CENTRE_WIDTH = 0.425
AHEAD = 256
# Wichura (1988), algorithm AS 241: numerator and denominator, highest power first, for the centre and the tails.
CENTRE = (
    (2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987),
    (13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665),
    (5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597),
    (5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0),
)
TAIL = (
    (0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684),
    (3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835),
    (1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008),
    (0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0),
)


@compiled
def _cubic(c: tuple[float, ...], x: float) -> float:
    return (c[0] * x + c[1]) * (x * x) + (c[2] * x + c[3])


@compiled
def _rational(c: tuple[tuple[float, ...], ...], x: float) -> float:
    fourth = (x * x) * (x * x)
    return (_cubic(c[0], x) * fourth + _cubic(c[1], x)) / (_cubic(c[2], x) * fourth + _cubic(c[3], x))


@compiled
def _central_quantile(offset: float) -> float:
    return offset * _rational(CENTRE, 0.180625 - offset * offset)


@compiled
def _tail_depth(u: float) -> float:
    return -math.log(0.5 - abs(u - 0.5) if u > 0.0 else 2.0**-54)


@compiled
def _tail_size(depth: float) -> float:
    return _rational(TAIL, math.sqrt(depth) - 1.6)


@separate
def normal_quantile(u: float) -> float:
    """Turn one uniform draw into a standard normal one, by the same arithmetic in Python and compiled."""
    offset = u - 0.5
    if abs(offset) <= CENTRE_WIDTH:
        return _central_quantile(offset)
    return math.copysign(_tail_size(_tail_depth(u)), offset)


class NormalDraws(Part, trusted=True):
    """`normal_quantile` of each draw of a stream that nothing else reads. It works ahead, so that it can use SIMD."""

    uniforms: Scratch[Array]
    normals: Scratch[Array]
    tails: Scratch[Array]
    in_tails: Scratch[Array]
    left: int = 0

    def __init__(self) -> None:
        self.uniforms, self.normals, self.tails = (np.zeros(AHEAD) for _ in range(3))
        self.in_tails = np.zeros(AHEAD, np.int64)

    def next(self, random: Uniform) -> float:
        if self.left == 0:
            self.refill(random)
        self.left -= 1
        return self.normals[self.left]

    @separate
    def refill(self, random: Uniform) -> None:
        uniforms, normals, tails, in_tails, count = self.uniforms, self.normals, self.tails, self.in_tails, 0
        for i in range(AHEAD - 1, -1, -1):
            uniforms[i], in_tails[count] = random.random(), i
            count += abs(uniforms[i] - 0.5) > CENTRE_WIDTH
        for i in range(AHEAD):
            normals[i] = _central_quantile(uniforms[i] - 0.5)
        for k in range(count):
            tails[k] = _tail_depth(uniforms[in_tails[k]])
        for k in range(count):
            tails[k] = _tail_size(tails[k])
        for k in range(count):
            normals[in_tails[k]] = math.copysign(tails[k], uniforms[in_tails[k]] - 0.5)
        self.left = AHEAD
