"""Running a copy of an env so that it leaves no trace, and so that none of its draws goes unseen."""

import builtins
import contextlib
import datetime
import gc
import io
import logging
import os
import pickle
import random
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial, partialmethod
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.utils import seeding

from rl_envs.compiled.random import normal_quantile
from rl_envs.copying.generators import global_generators
from rl_envs.fixed import is_built_in
from rl_envs.global_random import GlobalRandom
from rl_envs.tabulation.continuous import NORMAL, Continuous, continuous
from rl_envs.tabulation.generators import BRANCHING, as_function, seeded
from rl_envs.tabulation.patches import PATCHES
from rl_envs.tabulation.signals import ENV_PACKAGES, Refusal, Signal, TabulationError, env_frame, is_library
from rl_envs.tabulation.unknown import Unknown, Unseen
from rl_envs.tabulation.variables import Fields, Variables
from rl_envs.wrappers import wrappers_of

CLOCKS = [name + unit for name in ("time", "perf_counter", "monotonic", "process_time") for unit in ("", "_ns")]
TIME_OF_DAY = frozenset([Unseen("the time of day makes a difference")])

PICTURE = frozenset([Unseen("it uses what its own render() returns, and a search never renders")])
WAITING = {
    "time": ["sleep"],
    "pygame.time": ["wait", "delay"],
    "pygame.display": ["flip", "update"],
    "matplotlib.pyplot": ["pause", "show"],
}


class Nowhere(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


class UnknownDate(datetime.datetime):
    now = today = utcnow = staticmethod(lambda *_, **__: Unknown(TIME_OF_DAY))  # type: ignore[assignment]


@contextlib.contextmanager
def sandbox(env: Any, branching: bool) -> Iterator[Variables]:
    """Inside, `env` neither renders, prints, sleeps nor writes files. Afterwards all that it can reach is as before.

    :param branching: whether the brancher answers its draws. Otherwise they come from private, real generators.
    """
    classes = [base for layer in (*wrappers_of(env), env.unwrapped) for base in type(layer).__mro__]
    ENV_PACKAGES.update({base.__module__.partition(".")[0] for base in classes} - {"builtins", "typing", "abc"})
    with PATCHES.lock, GlobalRandom(0), PATCHES.scope(), _silence(env), _refusals(), contextlib.ExitStack() as cleanup:
        if torch := sys.modules.get("torch"):
            cleanup.callback(torch.set_rng_state, torch.get_rng_state())
        cleanup.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(200_000, 1000)  # a search keeps millions of objects, and makes hardly any cycles
        if branching and is_built_in(type(bare := env.unwrapped)):  # these only ask whether an episode has begun
            PATCHES.set(vars(bare), "episodes", 1)
            PATCHES.set(vars(bare), "_begin_episode", lambda *_: None)
        real_ones = global_generators()
        generators = _divert_draws() if branching else {id(each): each for each in real_ones}
        seeds, before = np.random.default_rng(0), _unseen_generators(*real_ones)

        def replace(generator: Any) -> Any:
            if id(generator) not in generators:
                kind, seed = type(generator), int(seeds.integers(2**32))
                real = np.random.default_rng if kind is np.random.Generator else kind
                generators[id(generator)] = BRANCHING[kind]() if branching else real(seed)
                cleanup.callback(id, generator)  # keeps it alive, so that its id is not used again
            return generators[id(generator)]

        variables = Variables(env, replace, list(generators.values()) * branching)
        cleanup.callback(variables.restore)

        def check_generators() -> None:
            for name, state in _unseen_generators(*real_ones).items():
                if branching and state != before.get(name, state):
                    raise TabulationError(f"it draws from {name} in a way that cannot be seen; use `self.np_random`")

        variables.other_checks = check_generators
        yield variables


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise TabulationError(str(refusal)) from None
    finally:
        Signal.raised.clear()


@contextlib.contextmanager
def _silence(env: Any) -> Iterator[None]:
    if env.unwrapped.render_mode is None:  # otherwise its frames are its observations
        for layer in (*wrappers_of(env), env.unwrapped):
            PATCHES.set(vars(layer), "render", lambda *_, **__: Unknown(PICTURE))
    for module, names in WAITING.items():
        for name in names * (module in sys.modules):
            PATCHES.divert(vars(sys.modules[module]), name, lambda *_, **__: None)
    PATCHES.divert(vars(builtins), "open", partial(_open, open))
    PATCHES.divert(vars(io), "open", partial(_open, io.open))
    PATCHES.set(vars(sys), "stdout", Nowhere())
    PATCHES.set(vars(sys), "stderr", Nowhere())
    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def _open(real: Callable[..., Any], file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    if not set(mode).isdisjoint("wax") and not isinstance(file, int):
        file, mode = os.devnull, mode.replace("x", "w")
    return real(file, mode, *arguments, **options)


def _divert_draws() -> dict[int, Any]:
    """Send the modules' draws to the brancher. Returns what replaces each global generator, by its id."""
    generators = {}
    for module, real in zip((random, np.random), global_generators(), strict=False):
        generator = generators[id(real)] = BRANCHING[type(real)]()
        for name in vars(module).keys() & vars(type(generator)).keys() | {"ranf", "sample"} & vars(module).keys():
            if name[0] != "_" and name != "bit_generator":
                PATCHES.replace(vars(module), name, as_function(generator, name, vars(module)[name]))
    for each in vars(sys.modules.get("scipy.stats", sys)).values():
        if id(getattr(each, "_random_state", None)) in generators:
            PATCHES.set(vars(each), "_random_state", generators[id(each._random_state)])
    new = BRANCHING[np.random.Generator]
    makers = [(np.random, "default_rng", new), (seeding, "np_random", lambda: (new(), 0))]
    makers += [(np.random, "RandomState", BRANCHING[np.random.RandomState])]
    makers += [(random, name, BRANCHING[random.Random]) for name in ("Random", "SystemRandom")]
    for module, name, unseeded in makers:
        PATCHES.divert(vars(module), name, partial(_make_generator, getattr(module, name), unseeded))
    PATCHES.set(Fields(Box, ()), "sample", partialmethod(_sample_box, Box.sample))
    PATCHES.divert(vars(os), "urandom", partial(_urandom, os.urandom))
    PATCHES.divert(vars(random), "_urandom", partial(_urandom, random._urandom))  # type: ignore[attr-defined]
    for name in CLOCKS:
        PATCHES.divert(vars(time), name, partial(_read_clock, getattr(time, name)))
    PATCHES.diverted[id(normal_quantile)] = _normal_quantile
    PATCHES.diverted[id(datetime.datetime)] = UnknownDate
    PATCHES.diverted[id(datetime)] = dates = type(datetime)("datetime")
    vars(dates).update(vars(datetime), datetime=UnknownDate)
    return generators


def _make_generator(real: Any, unseeded: Any, seed: Any = None) -> Any:
    return seeded(real, seed) or unseeded()


def _sample_box(box: Box, real: Any, *arguments: Any, **options: Any) -> Any:
    """Gymnasium draws whole numbers by way of an array of floats, which cannot hold a continuous draw."""
    if box.dtype.kind in "iu" and box.is_bounded() and type(box.np_random) in BRANCHING.values():  # type: ignore[union-attr]
        return box.np_random.integers(box.low, box.high, dtype=box.dtype, endpoint=True)  # type: ignore[arg-type]
    return real(box, *arguments, **options)


def _normal_quantile(share: Any) -> Any:
    """This package's own envs make a Gaussian draw from a new uniform one."""
    return continuous(NORMAL) if type(share) is Continuous else normal_quantile(share)


def _urandom(real: Any, size: int) -> Any:
    if env_frame() is not None:
        raise Refusal("it draws from the operating system, which cannot be seen; use `self.np_random`")
    return real(size)


def _read_clock(real: Any) -> Any:
    return real() if is_library(sys._getframe(2).f_globals.get("__name__")) else Unknown(TIME_OF_DAY)


def _unseen_generators(python: Any, _: Any, numpy: Any) -> dict[str, Any]:
    """The states of the real global generators, which move only if a draw has escaped the brancher."""
    states = {"`random`": python.getstate(), "`np.random`": pickle.dumps(numpy.state)}
    if torch := sys.modules.get("torch"):
        states["PyTorch's generator"] = torch.get_rng_state().numpy().tobytes()
    return states
