"""Stand-ins for Gymnasium's CartPole, MountainCar and Pendulum.

Each rounds where the env rounds and in the same order, so that the two agree to the last bit.
"""

import math
from collections.abc import Hashable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv, PendulumEnv, pendulum
from gymnasium.error import ResetNeeded

from rl_envs.compiled import Array, compiled
from rl_envs.compiled.random import Uniform
from rl_envs.dynamics import Dynamics
from rl_envs.twins.twin import NoStandIn, Twin, require_discrete, require_vector

F32 = np.float32


@compiled
def _between(low: float, high: float, random: Uniform) -> float:
    return low + (high - low) * random.random()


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

    def reset(self, random: Uniform) -> None:
        for i in range(4):
            self.state[i] = _between(-0.05, 0.05, random)
        self.falls = 0

    def step(self, action: int, random: Uniform) -> tuple[float, bool]:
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

    def reset(self, random: Uniform) -> None:
        self.state[0], self.state[1] = _between(-0.6, -0.4, random), 0.0

    def step(self, action: int, random: Uniform) -> tuple[float, bool]:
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

    def reset(self, random: Uniform) -> None:
        self.state[0] = _between(-self.start_angle, self.start_angle, random)
        self.state[1] = _between(-self.start_spin, self.start_spin, random)
        self.last_torque = math.nan

    def step(self, action: Array, random: Uniform) -> tuple[float, bool]:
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


PHYSICS: dict[type, type[Physics]] = {CartPoleEnv: CartPole, MountainCarEnv: MountainCar, PendulumEnv: Pendulum}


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
        if (state := getattr(env, "state", None)) is not None:
            is_plain = isinstance(state, tuple | list) or (isinstance(state, np.ndarray) and state.ndim == 1)
            if not (is_plain and len(state) == physics.sizes[0] and all(map(_is_double, state))):
                raise NoStandIn("its state is not a vector of finite float64")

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
