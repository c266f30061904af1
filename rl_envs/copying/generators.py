"""Finding the random generators that an env keeps, and giving each a stream of its own."""

import copy
import gc
import logging
import random
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.wrappers import wrappers_of

GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
PLAIN = frozenset({int, float, bool, str, bytes, type(None), np.float64, np.int64})
TABLES, TABLE_DEPTH = PLAIN | {list, tuple, dict}, 5
RESEEDING = 0x72657365  # keeps these streams apart from any other that is made from the same seed


def global_generators() -> tuple[Any, ...]:
    """The objects behind the functions of `random` and `np.random`."""
    return random.random.__self__, np.random.rand.__self__, np.random.get_bit_generator()  # type: ignore[attr-defined]


def class_generators(env: Any) -> dict[str, Any]:
    """The spaces and generators that `env` has from its class, and so shares with every other instance."""
    found = {name: value for cls in reversed(type(env).__mro__) for name, value in vars(cls).items()}
    own, kinds = vars(env), (gym.Space, *GENERATORS)
    return {name: found[name] for name in sorted(found) if issubclass(type(found[name]), kinds) and name not in own}


def reseed(env: gym.Env[Any, Any], seed: int) -> None:
    """Give every generator that `env` or its wrappers keep an independent stream that depends only on `seed`.

    That is `np_random`, those of the spaces, and any NumPy, `random` or PyTorch generator in an attribute, container,
    helper object or closure. The global generators of `random` and `np.random` are left alone.
    """
    layers = [env.unwrapped, *reversed(wrappers_of(env))]
    shared = {id(generator): generator for generator in global_generators()}
    for layer in layers:
        vars(layer).update(copy.deepcopy(class_generators(layer), dict(shared)))
    for number, generator in enumerate(_generators(layers, shared)):
        _restart(generator, np.random.SeedSequence(seed, spawn_key=(RESEEDING, number)))


def _generators(roots: list[Any], seen: dict[int, Any]) -> Iterator[Any]:
    """Each generator that can be reached from `roots` without passing through `seen`, once, in a fixed order."""
    waiting = roots[::-1]
    while waiting:
        item = waiting.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        kind = type(item)
        if issubclass(kind, np.random.Generator):
            waiting.append(item.bit_generator)
        elif issubclass(kind, GENERATORS) or (kind.__name__ == "Generator" and kind.__module__ == "torch._C"):
            yield item
        else:
            waiting += [part for part in _parts(item) if type(part) not in PLAIN][::-1]


def _parts(item: Any) -> Any:
    """The objects that `item` holds."""
    if type(item) in (list, tuple):
        return item
    if type(item) is dict:
        return item.values()
    if isinstance(item, type | ModuleType | logging.Logger):
        return ()
    if isinstance(item, FunctionType):
        return item.__closure__, item.__defaults__, item.__kwdefaults__, vars(item), getattr(item, "own_globals", None)
    if isinstance(item, np.ndarray):
        return item.flat if item.dtype == object else ()
    if isinstance(item, gym.Space | gym.Env) and not isinstance(item, gym.Wrapper):
        if getattr(item, "_np_random", None) is None:  # it would be made at first use, from no seed
            item._np_random = np.random.default_rng(0)
        return [value for _, value in sorted(vars(item).items()) if not _is_plain_table(value)]
    return getattr(item, "__dict__", None), *gc.get_referents(item)


def _is_plain_table(value: Any) -> bool:
    """Whether it holds only numbers and text, as a `P` does. That is quicker to test than to search."""
    level = [value]
    for _ in range(TABLE_DEPTH):
        if not TABLES.issuperset(map(type, level)):
            return False
        level = gc.get_referents(*dict(zip(map(id, level), level, strict=True)).values())
    return not level


def _restart(generator: Any, seeds: np.random.SeedSequence) -> None:
    """Change `generator` in place, so that whatever else refers to it follows."""
    if isinstance(generator, np.random.BitGenerator):
        generator.__setstate__((type(generator)(seeds).state, seeds))  # type: ignore[attr-defined]
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(np.random.RandomState(type(generator._bit_generator)(seeds)).get_state(legacy=False))
    else:
        start = generator.seed if isinstance(generator, random.Random) else generator.manual_seed
        start(int(seeds.generate_state(1, np.uint64)[0]))
