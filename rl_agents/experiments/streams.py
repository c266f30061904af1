"""Keeping a run's random numbers apart from the caller's, and from those of other runs."""

import contextlib
import inspect
import random
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rl_envs.compiled.random import Random
from rl_envs.global_random import GlobalRandom
from rl_envs.wrappers import wrappers_of

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)

_one_thread = threading.RLock()  # these generators belong to the whole process


@contextlib.contextmanager
def private_streams(seed: int, env: Any = None) -> Iterator[None]:
    """A block in which every shared generator starts from `seed`. Afterwards each is as it was before.

    They are the global ones of `random`, NumPy and PyTorch, and any in the classes of `env` or in their modules.
    PyTorch is also held to one thread, since its sums depend on the number.
    """
    with _one_thread, contextlib.ExitStack() as restore:
        for name, generator in _generators_in_classes(env).items():
            restore.callback(generator.__setstate__, generator.__getstate__())
            generator.__setstate__(type(generator)(seed_for(name, seed)).__getstate__())
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        restore.enter_context(GlobalRandom(seed))
        yield


def seed_for(purpose: str, seed: int) -> int:
    """A seed that depends only on `seed` and `purpose`. Different purposes give unrelated streams."""
    return int(Random().seed(seed, purpose).state) >> 32


def _generators_in_classes(env: Any) -> dict[str, Any]:
    layers = [] if env is None else [*wrappers_of(env), env.unwrapped]
    found = (item for layer in layers for scope in _scopes(type(layer)) for item in scope.items())  # type: ignore[arg-type]
    return {name: getattr(value, "bit_generator", value) for name, value in found if type(value) in GENERATORS}


def _scopes(cls: type) -> list[Mapping[str, Any]]:
    """The attributes of `cls` and its bases, and the globals of their methods."""
    attributes = [vars(base) for base in cls.__mro__]
    methods = (value for scope in attributes for value in scope.values() if inspect.isfunction(value))
    return [*attributes, *{id(method.__globals__): method.__globals__ for method in methods}.values()]
