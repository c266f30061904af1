"""Stand-ins for Gymnasium's CartPole, mountain cars, Pendulum and Acrobot.

Each rounds where the env rounds and in the same order, so that the two agree to the last bit.
"""

import math
from collections.abc import Hashable
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from gymnasium.envs.classic_control import (
    AcrobotEnv,
    CartPoleEnv,
    Continuous_MountainCarEnv,
    MountainCarEnv,
    PendulumEnv,
    pendulum,
)
from gymnasium.error import ResetNeeded

from rl_envs.compiled import Array, compiled, separate
from rl_envs.compiled.primitives import power
from rl_envs.dynamics import Dynamics
from rl_envs.twins.twin import NoStandIn, Twin, require_discrete, require_vector

F32 = np.float32


@compiled
def _clip(x: Any, low: Any, high: Any) -> Any:
    return low if x < low else high if x > high else x


class Physics(Dynamics, trusted=True):
    """A few real numbers that move by fixed laws. `constants` names the fields that the env has too."""

    constants: ClassVar[tuple[str, ...]]
    other_inputs: ClassVar[tuple[str, ...]] = ()  # the env's numbers from which other fields are worked out
    number_types: ClassVar[tuple[type, ...]] = (float, int, bool, np.float64, np.int64)  # others round otherwise
    sizes: ClassVar[tuple[int, int]]  # of the state and of the observation
    n_actions: ClassVar[int]  # or 0 for one real number
    state: Array
    observation: Array

    def __init__(self) -> None:
        self.state, self.observation = np.zeros(self.sizes[0]), np.zeros(self.sizes[1], F32)

    @classmethod
    def fits(cls, env: Any, state: Any) -> bool:
        """Whether these laws follow `env` from `state`, which has the right length."""
        return all(map(_is_double, state))

    def observe(self) -> Array:
        for i in range(len(self.state)):
            self.observation[i] = self.state[i]
        return self.observation

    def read(self, env: Any) -> None:
        for name in self.constants:
            setattr(self, name, getattr(env, name))
        self.state[:] = env.state

    def write(self, env: Any) -> None:
        env.state = self.state.copy()


class CartPole(Physics, trusted=True):
    """Barto, Sutton and Anderson's pole on a cart, with the equations of Florian (2007)."""

    constants = (
        *("gravity", "masspole", "total_mass", "length", "polemass_length", "force_mag", "tau"),
        *("theta_threshold_radians", "x_threshold", "_sutton_barto_reward"),
    )
    sizes, n_actions = (4, 4), 2
    gravity: float
    masspole: float
    total_mass: float
    length: float
    polemass_length: float
    force_mag: float
    tau: float
    theta_threshold_radians: float
    x_threshold: float
    _sutton_barto_reward: bool
    explicit: bool
    falls: int  # the steps of this episode that have terminated

    def reset(self, random: Any) -> None:
        for i in range(4):
            self.state[i] = random.uniform(-0.05, 0.05)
        self.falls = 0

    def step(self, action: int, random: Any) -> tuple[float, bool]:
        state, mass = self.state, self.total_mass
        speed, angle, spin = state[1], state[2], state[3]
        cos, sin = math.cos(angle), math.sin(angle)
        force = self.force_mag if action == 1 else -self.force_mag
        push = (force + self.polemass_length * (spin * spin) * sin) / mass
        inertia = self.length * (4.0 / 3.0 - self.masspole * (cos * cos) / mass)
        turning = (self.gravity * sin - cos * push) / inertia
        state[1] += self.tau * (push - self.polemass_length * turning * cos / mass)
        state[3] += self.tau * turning
        state[0] += self.tau * (speed if self.explicit else state[1])
        state[2] += self.tau * (spin if self.explicit else state[3])

        fell = abs(state[0]) > self.x_threshold or abs(state[2]) > self.theta_threshold_radians
        self.falls += fell
        if self._sutton_barto_reward:
            return -1.0 if fell else 0.0, fell
        return 0.0 if fell and self.falls > 1 else 1.0, fell

    def read(self, env: Any) -> None:
        super().read(env)
        self.explicit = env.kinematics_integrator == "euler"
        self.falls = 0 if env.steps_beyond_terminated is None else env.steps_beyond_terminated + 1

    def write(self, env: Any) -> None:
        super().write(env)
        env.steps_beyond_terminated = self.falls - 1 if self.falls else None


class MountainCar(Physics, trusted=True):
    """Sutton & Barto, example 10.1."""

    constants = ("min_position", "max_position", "max_speed", "goal_position", "goal_velocity", "force", "gravity")
    sizes, n_actions = (2, 2), 3
    min_position: float
    max_position: float
    max_speed: float
    goal_position: float
    goal_velocity: float
    force: float
    gravity: float

    def reset(self, random: Any) -> None:
        self.state[0], self.state[1] = random.uniform(-0.6, -0.4), 0.0

    def step(self, action: int, random: Any) -> tuple[float, bool]:
        acceleration = (action - 1) * self.force - math.cos(3 * self.state[0]) * self.gravity
        velocity = _clip(self.state[1] + acceleration, -self.max_speed, self.max_speed)
        position = _clip(self.state[0] + velocity, self.min_position, self.max_position)
        if position == self.min_position and velocity < 0:
            velocity = 0.0
        self.state[0], self.state[1] = position, velocity
        return -1.0, position >= self.goal_position and velocity >= self.goal_velocity


class Pendulum(Physics, trusted=True):
    """A rod to swing upright. The torque is a float32, and so is whatever the env makes of it and its constants."""

    constants, other_inputs = ("max_speed", "max_torque", "dt"), ("g", "m", "l")
    number_types = (float, int)  # with one of NumPy's, the env would not round to float32
    sizes, n_actions = (2, 3), 0
    max_speed: float
    max_torque: float
    dt: float
    pull_of_gravity: float
    pull_of_torque: float
    start_angle: float
    start_spin: float
    last_torque: float  # NaN before an episode's first step
    two: float = 2.0  # the env squares with pow(), which the compiler would turn into a product that rounds otherwise

    def reset(self, random: Any) -> None:
        self.state[0] = random.uniform(-self.start_angle, self.start_angle)
        self.state[1] = random.uniform(-self.start_spin, self.start_spin)
        self.last_torque = math.nan

    def step(self, action: Array, random: Any) -> tuple[float, bool]:
        angle, spin = self.state[0], self.state[1]
        torque = _clip(F32(action[0]), F32(-self.max_torque), F32(self.max_torque))
        from_upright = (angle + math.pi) % (2 * math.pi) - math.pi
        cost = from_upright**self.two + 0.1 * spin**self.two + F32(0.001) * torque ** F32(self.two)
        turning = self.pull_of_gravity * math.sin(angle) + np.float64(F32(self.pull_of_torque) * torque)
        spin = _clip(spin + turning * self.dt, -self.max_speed, self.max_speed)
        self.state[0], self.state[1], self.last_torque = angle + spin * self.dt, spin, torque
        return -cost, False

    def observe(self) -> Array:
        seen = self.observation
        seen[0], seen[1], seen[2] = math.cos(self.state[0]), math.sin(self.state[0]), self.state[1]
        return seen

    def read(self, env: Any) -> None:
        super().read(env)
        self.pull_of_gravity, self.pull_of_torque = 3 * env.g / (2 * env.l), 3.0 / (env.m * env.l**2)
        self.start_angle, self.start_spin = pendulum.DEFAULT_X, pendulum.DEFAULT_Y
        self.last_torque = math.nan if env.last_u is None else env.last_u

    def write(self, env: Any) -> None:
        super().write(env)
        env.last_u = None if math.isnan(self.last_torque) else F32(self.last_torque)


class MixedPhysics(Physics, trusted=True):
    """For an env whose state is float32 at some times and float64 at others."""

    number_types = (float, int)
    single: bool  # whether it is float32 now

    @classmethod
    def fits(cls, env: Any, state: Any) -> bool:
        return getattr(state, "dtype", None) in (F32, np.float64) and bool(np.isfinite(state).all())

    def read(self, env: Any) -> None:
        super().read(env)
        self.single = env.state.dtype == F32

    def write(self, env: Any) -> None:
        env.state = self.state.astype(F32 if self.single else np.float64)


class ContinuousMountainCar(MixedPhysics, trusted=True):
    """Moore's (1990) car with a throttle. Its state is float32 from an episode's first step on."""

    constants = (
        *("min_action", "max_action", "min_position", "max_position", "max_speed"),
        *("goal_position", "goal_velocity", "power"),
    )
    sizes, n_actions = (2, 2), 0
    min_action: float
    max_action: float
    min_position: float
    max_position: float
    max_speed: float
    goal_position: float
    goal_velocity: float
    power: float

    def reset(self, random: Any) -> None:
        self.state[0], self.state[1], self.single = random.uniform(-0.6, -0.4), 0.0, False

    def rounded(self, x: Any) -> Any:
        return np.float64(F32(x)) if self.single else np.float64(x)

    def step(self, action: Array, random: Any) -> tuple[float, bool]:
        throttle, slope = F32(action[0]), 0.0025 * math.cos(self.rounded(3 * self.state[0]))
        if F32(self.min_action) <= throttle <= F32(self.max_action):
            acceleration = np.float64(throttle * F32(self.power) - F32(slope))
        else:
            force = self.min_action if throttle < F32(self.min_action) else self.max_action
            acceleration = self.rounded(force * self.power - slope)
        fastest, left = self.rounded(self.max_speed), self.rounded(self.min_position)
        velocity = _clip(self.rounded(self.state[1] + acceleration), -fastest, fastest)
        position = _clip(self.rounded(self.state[0] + velocity), left, self.rounded(self.max_position))
        if position == left and velocity < 0:
            velocity = 0.0
        arrived = position >= self.rounded(self.goal_position) and velocity >= self.rounded(self.goal_velocity)
        self.state[0], self.state[1], self.single = F32(position), F32(velocity), True
        return 100.0 * arrived - np.float64(throttle) * np.float64(throttle) * 0.1, arrived


# NumPy's float32 cosine and sine near 0 are polynomials in x², highest power first, rounded after each term.
COSINE = tuple(map(float.fromhex, ("0x1.98e616p-16", "-0x1.6c06dcp-10", "0x1.55553cp-05", "-0x1p-01", "1")))
SINE = tuple(map(float.fromhex, ("0x1.7d3bbcp-19", "-0x1.a06bbap-13", "0x1.11119ap-07", "-0x1.555556p-03", "0")))
NEAR_ZERO = 0.5


@compiled
def _single_cos_sin(x: float) -> tuple[Any, Any]:
    square, cos, sin = np.float64(F32(x * x)), F32(0), F32(0)
    for k in range(len(SINE)):
        cos, sin = F32(cos * square + COSINE[k]), F32(sin * square + SINE[k])
    return cos, F32(np.float64(sin) * x + x)


@cache
def _numpy_rounds_as_expected() -> bool:
    """NumPy picks its sines and cosines to suit the processor."""
    singles, doubles = np.linspace(-NEAR_ZERO, NEAR_ZERO, 500, dtype=F32), np.linspace(-7, 7, 500)
    return all(_single_cos_sin(float(x)) == (np.cos(x), np.sin(x)) for x in singles) and all(
        (math.cos(x), math.sin(x)) == (np.cos(x), np.sin(x)) for x in doubles
    )


@compiled
def _wrap(angle: float) -> float:
    while abs(angle) > math.pi:
        angle -= math.copysign(2 * math.pi, angle)
    return angle


class Acrobot(MixedPhysics, trusted=True):
    """Sutton's (1996) two links, with one step of Runge-Kutta. Its state is float32 until an episode's first step."""

    constants = (
        *("dt", "LINK_LENGTH_1", "LINK_MASS_1", "LINK_MASS_2", "LINK_COM_POS_1", "LINK_COM_POS_2", "LINK_MOI"),
        *("MAX_VEL_1", "MAX_VEL_2", "torque_noise_max"),
    )
    sizes, n_actions = (4, 6), 3
    dt: float
    LINK_LENGTH_1: float
    LINK_MASS_1: float
    LINK_MASS_2: float
    LINK_COM_POS_1: float
    LINK_COM_POS_2: float
    LINK_MOI: float
    MAX_VEL_1: float
    MAX_VEL_2: float
    torque_noise_max: float
    as_in_paper: bool
    torques: Array
    squares: Array  # of the first link's length, and of the two distances to a centre of mass

    def __init__(self) -> None:
        Physics.__init__(self)
        self.torques, self.squares = np.zeros(3), np.zeros(3)

    @classmethod
    def fits(cls, env: Any, state: Any) -> bool:
        usual_torques = np.shape(env.AVAIL_TORQUE) == (3,) and all(map(_is_double, env.AVAIL_TORQUE))
        usual_state = super().fits(env, state) and abs(state[:2]).max() <= (NEAR_ZERO if state.dtype == F32 else 1e3)
        return usual_torques and usual_state and _numpy_rounds_as_expected()

    def reset(self, random: Any) -> None:
        for i in range(4):
            self.state[i] = F32(random.uniform(-0.1, 0.1))
        self.single = True

    def step(self, action: int, random: Any) -> tuple[float, bool]:
        state, dt, torque = self.state, self.dt, self.torques[action]
        if self.torque_noise_max > 0:
            torque += random.uniform(-self.torque_noise_max, self.torque_noise_max)
        k1 = self.rates((0.0, 0.0, 0.0, 0.0), 0.0, torque)
        k2 = self.rates(k1, dt / 2.0, torque)
        k3 = self.rates(k2, dt / 2.0, torque)
        k4 = self.rates(k3, dt, torque)
        for i in range(4):
            state[i] += dt / 6.0 * (k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i])
        state[0], state[1], self.single = _wrap(state[0]), _wrap(state[1]), False
        state[2] = min(max(state[2], -self.MAX_VEL_1), self.MAX_VEL_1)
        state[3] = min(max(state[3], -self.MAX_VEL_2), self.MAX_VEL_2)
        is_up = -math.cos(state[0]) - math.cos(state[1] + state[0]) > 1.0
        return 0.0 if is_up else -1.0, is_up

    @separate
    def rates(self, k: tuple[float, ...], time: float, torque: float) -> tuple[float, float, float, float]:
        """How fast the state changes once it has moved at the rates `k` for that time."""
        angle1, angle2 = self.state[0] + time * k[0], self.state[1] + time * k[1]
        spin1, spin2 = self.state[2] + time * k[2], self.state[3] + time * k[3]
        m1, m2, moment = self.LINK_MASS_1, self.LINK_MASS_2, self.LINK_MOI
        l1, lc1, lc2, squares = self.LINK_LENGTH_1, self.LINK_COM_POS_1, self.LINK_COM_POS_2, self.squares
        cos, sin = math.cos(angle2), math.sin(angle2)
        d1 = m1 * squares[1] + m2 * (squares[0] + squares[2] + 2 * l1 * lc2 * cos) + moment + moment
        d2 = m2 * (squares[2] + l1 * lc2 * cos) + moment
        phi2 = m2 * lc2 * 9.8 * math.cos(angle1 + angle2 - math.pi / 2)
        phi1 = -m2 * l1 * lc2 * power(spin2, 2) * sin - 2 * m2 * l1 * lc2 * spin2 * spin1 * sin
        phi1 = phi1 + (m1 * lc1 + m2 * l1) * 9.8 * math.cos(angle1 - math.pi / 2) + phi2
        swing = 0.0 if self.as_in_paper else m2 * l1 * lc2 * power(spin1, 2) * sin
        turning2 = (torque + d2 / d1 * phi1 - swing - phi2) / (m2 * squares[2] + moment - power(d2, 2) / d1)
        return spin1, spin2, -(d2 * turning2 + phi1) / d1, turning2

    def observe(self) -> Array:
        seen, state = self.observation, self.state
        for link in range(2):
            if self.single:
                seen[2 * link], seen[2 * link + 1] = _single_cos_sin(state[link])
            else:
                seen[2 * link], seen[2 * link + 1] = math.cos(state[link]), math.sin(state[link])
            seen[4 + link] = state[2 + link]
        return seen

    def read(self, env: Any) -> None:
        super().read(env)
        self.as_in_paper, self.torques[:] = env.book_or_nips == "nips", env.AVAIL_TORQUE
        self.squares[:] = env.LINK_LENGTH_1**2, env.LINK_COM_POS_1**2, env.LINK_COM_POS_2**2


PHYSICS: dict[type, type[Physics]] = {
    AcrobotEnv: Acrobot,
    CartPoleEnv: CartPole,
    Continuous_MountainCarEnv: ContinuousMountainCar,
    MountainCarEnv: MountainCar,
    PendulumEnv: Pendulum,
}


def _is_double(number: Any) -> bool:
    return type(number) in Physics.number_types and math.isfinite(number)


class PhysicsTwin(Twin):
    """Reads the constants afresh with the state, so it stays true to an env whose gravity or mass is edited."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.source = self.physics = physics = PHYSICS[type(env)]
        require_vector(env.observation_space, physics.sizes[1])
        if physics.n_actions:
            require_discrete(env.action_space, physics.n_actions)
        else:
            require_vector(env.action_space, 1)
        self.numbers: list[Any] = [getattr(env, name, None) for name in physics.constants + physics.other_inputs]
        if not all(type(number) in physics.number_types and abs(number) < 1e100 for number in self.numbers):
            raise NoStandIn("one of its constants is not an ordinary finite number")
        if (state := getattr(env, "state", None)) is None:
            state = np.zeros(physics.sizes[0])
        is_plain = isinstance(state, tuple | list) or (isinstance(state, np.ndarray) and state.ndim == 1)
        if not (is_plain and len(state) == physics.sizes[0] and physics.fits(env, state)):
            raise NoStandIn("its state or a setting is not of the usual kind")

    @cached_property
    def dynamics(self) -> Physics:  # type: ignore[override]
        return self.physics()

    def signature(self) -> Hashable:
        """The constants are read afresh, so only a change of sign, as to a mass of 0, calls for another replay."""
        return tuple([(number > 0, number < 0) for number in self.numbers])

    def pull(self) -> None:
        if getattr(self.env, "state", None) is None:
            raise ResetNeeded("call reset() before step()")
        self.dynamics.read(self.env)

    def push(self, steps: int, episodes: int) -> None:
        self.dynamics.write(self.env)
